"""Pictures of what was learned from demonstrations, as PNG files."""

import numpy as np
from matplotlib.figure import Figure

from ...core.records import ACTION, Arrays, Task, take
from ...environments.mdp import Mdp
from .png import as_png
from .value_plots import map_figure, paint_map, paint_policy

MOST_STEPS, MOST_ELEMENTS = 1_000, 256


def some_of(steps: Arrays) -> Arrays:
    return take(steps, np.random.default_rng(0).permutation(len(steps[ACTION]))[:MOST_STEPS])


def draw_actions(task: Task, steps: Arrays, actions: dict[str, np.ndarray], rewards: np.ndarray | None) -> bytes:
    """A panel for each of `actions`, and one for the `rewards`, with a dot at each demonstrated observation."""
    panels = {title: each.reshape(len(each), -1)[:, 0] for title, each in actions.items()}
    limits = dict.fromkeys(panels, (min(map(np.min, panels.values())), max(map(np.max, panels.values()))))
    panels |= {} if rewards is None else {"The learned reward of the expert's action": rewards}
    points, labels = _plane(task, steps)
    figure = Figure((4.8 * len(panels), 4), layout="constrained")
    for axes, (title, values) in zip(figure.subplots(1, len(panels)), panels.items(), strict=True):
        dots = axes.scatter(*points.T, c=values, s=9, cmap="coolwarm" if title in limits else "viridis")
        dots.set_clim(*limits.get(title, ()))
        figure.colorbar(dots, ax=axes)
        axes.set(title=title + ", element 0" * (title in limits and steps[ACTION][0].size > 1), **labels)
    return as_png(figure)


def _plane(task: Task, steps: Arrays) -> tuple[np.ndarray, dict[str, str]]:
    """Two coordinates for each observation, and their names."""
    flat = np.hstack([steps[part.name].reshape(len(steps[ACTION]), -1) for part in task.parts])
    if flat.shape[1] <= 2:
        return np.pad(flat, ((0, 0), (0, 2 - flat.shape[1]))), {"xlabel": "observation"}
    flat = flat[:, np.argsort(-np.ptp(flat, axis=0).astype(float))[:MOST_ELEMENTS]].astype(float)
    flat = (flat - flat.mean(axis=0)) / (flat.std(axis=0) + 1e-9)
    directions = np.linalg.eigh(flat.T @ flat)[1][:, :-3:-1]
    return flat @ directions, {"xlabel": "the observation's first principal component", "ylabel": "its second"}


def draw_reward(mdp: Mdp, demonstrated: np.ndarray, rewards: np.ndarray, actions: np.ndarray) -> bytes:
    """`demonstrated` lists the states that the expert was in. `rewards` and `actions` are by state."""
    visits, entered = np.bincount(demonstrated, minlength=len(rewards)), mdp.entered()
    titles = "The expert's visits", "The recovered reward of entering a state"
    if mdp.layout is None:
        figure = Figure((11, 4), layout="constrained")
        for axes, values, title in zip(figure.subplots(1, 2), (visits, rewards), titles, strict=True):
            axes.plot(np.flatnonzero(entered) + mdp.task.parts[0].starts[0], values[entered], ".")
            axes.set(title=title, xlabel="state")
    else:
        figure, (left, right) = map_figure(mdp, 2)
        paint_map(left, mdp, visits, entered | mdp.reachable(), titles[0])
        paint_map(right, mdp, rewards, entered, f"{titles[1]}, and its policy")
        paint_policy(right, mdp, actions)
    return as_png(figure)
