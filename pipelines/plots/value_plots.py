"""Pictures of what a classical method has learned, as PNG files."""

import math
from typing import Any

import numpy as np
from matplotlib import colormaps
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from ...agents.features import FeatureSettings, element_ranges
from ...core.records import Arrays
from ...environments.mdp import Mdp
from ...environments.ranges import box_ranges
from ...environments.sources import Source
from ..episodes import Decide
from .png import as_png

SAMPLES, MAX_DISCRETE_SAMPLES = 64, 1_000
# On a wider map, arrows and letters would be specks.
MAX_MARKED_SIDE = 64
UNREACHED = "#30343b"


def paint_map(axes: Any, mdp: Mdp, values: np.ndarray, shown: np.ndarray, title: str) -> None:
    """`values` by state, with the map's letters on the cells where episodes begin or end."""
    assert mdp.layout is not None
    cells = np.ma.array(values, mask=~shown).reshape(mdp.layout.shape)
    image = axes.imshow(cells, cmap=colormaps["viridis"].with_extremes(bad=UNREACHED))
    axes.figure.colorbar(image, ax=axes, shrink=0.8)
    axes.set(title=title, xticks=[], yticks=[])
    marked = np.isin(mdp.layout, list("SGXH~")) & (max(mdp.layout.shape) <= MAX_MARKED_SIDE)
    for row, column in np.argwhere(marked):
        size = min(9, 200 / max(mdp.layout.shape))
        axes.text(column - 0.45, row - 0.45, mdp.layout[row, column], color="white", fontsize=size, va="top")


def paint_policy(axes: Any, mdp: Mdp, actions: np.ndarray) -> None:
    """An action's arrow points the way that it most often leads."""
    assert mdp.layout is not None
    if max(mdp.layout.shape) > MAX_MARKED_SIDE:
        return
    (state, action), width = np.divmod(mdp.pair, mdp.task.action_count), mdp.layout.shape[1]
    shifts = np.subtract(np.divmod(mdp.successor, width), np.divmod(state, width))
    weights = mdp.probability * (np.abs(shifts).max(axis=0) == 1)
    ways = np.array([np.bincount(action, weights * shift, mdp.task.action_count) for shift in shifts])
    ways = np.sign(ways) * (np.abs(ways) > np.abs(ways).max(axis=0) / 2)
    states = np.flatnonzero(mdp.reachable())
    (rows, columns), (down, right) = np.divmod(states, width), ways[:, actions[states] - mdp.first_action]
    style = {"pivot": "middle", "angles": "xy", "scale_units": "xy", "scale": 1.8, "units": "xy", "width": 0.09}
    axes.quiver(columns, rows, right, down, color="white", edgecolor="black", linewidth=0.4, **style)


def map_figure(mdp: Mdp, panels: int = 1) -> tuple[Figure, Any]:
    assert mdp.layout is not None
    height = float(np.clip(5.5 * mdp.layout.shape[0] / mdp.layout.shape[1], 2, 9))
    figure = Figure((7 * panels, height + 0.5), layout="constrained")
    return figure, figure.subplots(1, panels)


def draw_map(mdp: Mdp, values: np.ndarray, actions: np.ndarray) -> bytes:
    figure, axes = map_figure(mdp)
    paint_map(axes, mdp, values, mdp.reachable(), "Values and policy")
    paint_policy(axes, mdp, actions)
    return as_png(figure)


def draw_slice(source: Source, decide: Decide, settings: FeatureSettings | None) -> bytes:
    """Over the first two elements of the observation, with any others in the middle of their ranges."""
    task, settings = source.task, settings or FeatureSettings()
    if settings.low is None and not all(part.sizes for part in task.parts):
        settings = FeatureSettings(**dict(zip(("low", "high"), map(tuple, box_ranges(source)), strict=True)))  # type: ignore[arg-type]
    low, high, whole = element_ranges(task, settings)
    most = MAX_DISCRETE_SAMPLES if len(low) == 1 else SAMPLES
    counts = np.where(whole, np.minimum(high - low + 1, most), SAMPLES).astype(int)
    lines = [np.linspace(low[index], high[index], counts[index]) for index in range(min(2, len(low)))]
    points = np.tile((low + high) / 2, (math.prod(map(len, lines)), 1))
    points[:, : len(lines)] = np.stack(np.meshgrid(*lines), axis=-1).reshape(len(points), -1)
    columns = np.split(np.where(whole, points.round(), points), np.cumsum([math.prod(p.shape) for p in task.parts]), 1)
    batch: Arrays = {
        part.name: column.reshape(-1, *part.shape).astype(part.working_dtype)
        for part, column in zip(task.parts, columns, strict=False)
    }
    outputs = decide(batch)
    names = [
        part.name + f"[{index}]" * bool(part.shape) for part in task.parts for index in range(math.prod(part.shape))
    ]
    figure = Figure((11, 4.2), layout="constrained")
    for axes, name in zip(figure.subplots(1, 2), ("value", "action"), strict=True):
        axes.set(title=name.title(), xlabel=names[0])
        ticks = MaxNLocator(integer=name == "action")
        if len(lines) == 1:
            axes.plot(lines[0], outputs[name], ".")
            axes.yaxis.set_major_locator(ticks)
        else:
            mesh = axes.pcolormesh(*lines, outputs[name].reshape(len(lines[1]), -1), shading="nearest")
            figure.colorbar(mesh, ax=axes, ticks=ticks)
            axes.set(ylabel=names[1])
    if len(low) > 2:
        figure.suptitle("With the other elements in the middle of their ranges")
    return as_png(figure)


def draw_regret(pulls: np.ndarray, estimates: np.ndarray, means: np.ndarray | None) -> bytes:
    """`pulls` is [moments, arms]. Without the true `means`, regret is reckoned by the estimates."""
    figure = Figure((11, 4), layout="constrained")
    regret, arms = figure.subplots(1, 2)
    truth = estimates if means is None else means
    regret.plot(pulls.sum(axis=1), pulls @ (truth[pulls[-1] > 0 if means is None else slice(None)].max() - truth))
    regret.set(title="Regret, by the last estimates" if means is None else "Regret", xlabel="pulls")
    sizes = 12 + 300 * np.sqrt(pulls[-1] / pulls[-1].sum())
    arms.scatter(range(len(estimates)), estimates, sizes, alpha=0.6, label="estimate, sized by pulls")
    if means is not None:
        arms.plot(means, "k_", markersize=16, label="true mean")
    arms.set(title="Arms", xlabel="arm")
    arms.xaxis.set_major_locator(MaxNLocator(integer=True))
    arms.legend()
    return as_png(figure)
