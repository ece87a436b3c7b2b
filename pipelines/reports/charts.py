"""The report's pictures, as PNG."""

from collections.abc import Mapping, Sequence
from typing import Any

import matplotlib
import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import EngFormatter

from ...core.aggregates import Estimate, bootstrap_interval, interquartile_mean
from ..plots.png import as_png
from .curves import Curve

STYLE: dict[Any, Any] = {
    "text.parse_math": False,  # Labels are the user's text.
    "figure.constrained_layout.use": True,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.grid": True,
    "grid.alpha": 0.25,
    "legend.frameon": False,
}
WIDTH, DPI, POINTS = 10, 130, 100


@matplotlib.rc_context(STYLE)
def learning_curves(title: str, measure: str, variants: Mapping[str, Sequence[Curve]]) -> bytes:
    """By steps and by time. A variant keeps its colour from one picture to the next, even where it has no curve."""
    shown = sum(map(bool, variants.values()))
    figure = Figure((WIDTH, 3.8 + 0.22 * -(-shown // 2)))
    by_steps, by_time = figure.subplots(1, 2, sharey=True)
    longest = max(curve.seconds[-1] for curves in variants.values() for curve in curves)
    unit, seconds = ("Hours", 3600) if longest > 18_000 else ("Minutes", 60) if longest > 300 else ("Seconds", 1)
    for number, (label, curves) in enumerate(variants.items()):
        if curves:
            _draw(by_steps, [(curve.steps, curve.values) for curve in curves], number, label)
            _draw(by_time, [(curve.seconds / seconds, curve.values) for curve in curves], number, None)
    by_steps.set(xlabel="Steps", ylabel=measure, xlim=(0, None))
    by_steps.xaxis.set_major_formatter(EngFormatter(sep=""))
    by_time.set(xlabel=f"{unit} of training", xlim=(0, None))
    figure.suptitle(title)
    figure.legend(loc="outside lower center", ncols=2)
    return as_png(figure, DPI)


@matplotlib.rc_context(STYLE)
def intervals(title: str, measure: str, estimates: Mapping[str, Estimate | None]) -> bytes:
    known = [(number, label, each) for number, (label, each) in enumerate(estimates.items()) if each]
    figure = Figure((WIDTH, 1.2 + 0.3 * len(known)))
    axes = figure.subplots()
    for row, (number, _, each) in enumerate(known):
        if each.interval is not None:
            axes.hlines(row, *each.interval, color=f"C{number % 10}", linewidth=10, alpha=0.4)
        axes.plot(each.iqm, row, "D", color=f"C{number % 10}")
    axes.set_yticks(range(len(known)), [label for _, label, _ in known])
    axes.set(xlabel=measure, ylim=(len(known) - 0.4, -0.6))
    figure.suptitle(title)
    return as_png(figure, DPI)


def _draw(axes: Axes, runs: list[tuple[np.ndarray, np.ndarray]], number: int, label: str | None) -> None:
    """From where all the runs have begun. One that has ended keeps its last value."""
    color, dashes = f"C{number % 10}", ("-", "--", ":", "-.")[number // 10 % 4]
    grid, middle = runs[0]
    if len(runs) > 1:
        grid = np.unique(np.linspace(max(x[0] for x, _ in runs), max(x[-1] for x, _ in runs), POINTS))
        values = np.transpose([np.interp(grid, *run) for run in runs])
        middle = interquartile_mean(values)
        low, high = np.transpose([bootstrap_interval([at_point]) for at_point in values])
        axes.fill_between(grid, low, high, color=color, alpha=0.18, linewidth=0)
    axes.plot(grid, middle, color=color, linestyle=dashes, marker="o", markersize=4, markevery=[-1], label=label)
