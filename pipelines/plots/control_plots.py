"""Pictures of plans, of what a policy looks at, and of a command's chance of success, as PNG files."""

from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
from keras import ops
from matplotlib.figure import Figure

from ...agents.actions import ActionScale
from ...core.records import Arrays, Part, take
from ...networks.encoders import encode_image
from .png import as_png

COLUMNS, MOST_ELEMENTS = 4, 8
# Commands along each side of a map of chances.
GRID = 41


def draw_trajectories(title: str, episodes: Sequence[Arrays]) -> bytes:
    """A panel for each of the first elements of each array, and in it a line for each episode."""
    flat = [{name: array.reshape(len(array), -1) for name, array in episode.items()} for episode in episodes]
    panels = [(name, index) for name, array in flat[0].items() for index in range(array.shape[1])[:MOST_ELEMENTS]]
    rows = -(-len(panels) // COLUMNS)
    figure = Figure((3 * COLUMNS, 0.5 + 2.3 * rows), layout="constrained")
    figure.suptitle(title)
    for place, (name, index) in enumerate(panels, 1):
        axes = figure.add_subplot(rows, min(len(panels), COLUMNS), place)
        axes.set(title=f"{name}[{index}]" if flat[0][name].shape[1] > 1 else name, xlabel="step")
        for episode in flat:
            axes.plot(episode[name][:, index], linewidth=1, marker="." if len(episode[name]) < 10 else None)
    return as_png(figure)


def draw_points(part: Part, images: np.ndarray, points: np.ndarray) -> bytes:
    """`points` is [images, points, 2], in pixels from the middle. A point has the same colour in every image."""
    figure = Figure((3 * len(images), 3.4), layout="constrained")
    figure.suptitle("The spatial softmax's feature points, at the start of new episodes")
    for axes, image, places in zip(figure.subplots(1, len(images)), images, points, strict=True):
        _show(axes, part, image)
        axes.scatter(*places.T, c=range(len(places)), cmap="tab20", marker="+", s=90)
    return as_png(figure)


def draw_chances(
    parts: Sequence[Part], scale: ActionScale, steps: Arrays, chances: Callable[[Arrays, np.ndarray], np.ndarray]
) -> bytes:
    """For each step: any image, and the `chances` of unit commands that differ from the chosen in two elements."""
    count, varied = len(steps["action"]), min(2, scale.size)
    images, line = [part for part in parts if part.is_image][:1], np.linspace(-1, 1, GRID)
    figure = Figure((3 * count + 1, 0.5 + 3 * (1 + len(images))), layout="constrained")
    figure.suptitle("Each command's chance of success")
    panels, ticks = figure.subplots(1 + len(images), count, squeeze=False), np.outer(scale.radius, line)
    ticks += scale.centre[:, None]
    for step, axes in enumerate(panels[-1]):
        for part in images:
            _show(panels[0, step], part, steps[part.name][step])
        chosen = steps["action"][step].ravel()
        commands = np.tile(scale.array_to_unit(chosen), (GRID**varied, 1))
        commands[:, :varied] = np.stack(np.meshgrid(*[line] * varied), axis=-1).reshape(-1, varied)
        found = chances(take(steps, slice(step, step + 1)), commands)
        axes.set(title=f"Step {step + 1}", xlabel="action[0]")
        if varied == 1:
            axes.plot(ticks[0], found)
            axes.axvline(chosen[0], color="red")
            axes.set(ylim=(0, 1))
        else:
            mesh = axes.pcolormesh(*ticks[:2], found.reshape(GRID, GRID), vmin=0, vmax=1)
            axes.plot(*chosen[:2], "r+", markersize=14)
            axes.set(ylabel=None if step else "action[1]", box_aspect=1)
    if varied == 2:
        figure.colorbar(mesh, ax=panels[-1])
    return as_png(figure)


def _show(axes: Any, part: Part, image: np.ndarray) -> None:
    """With its middle at the origin. Of a stack of frames, the newest."""
    pixels = np.asarray(ops.convert_to_numpy(encode_image(part, image[None])))[0]
    pixels = pixels[..., -1] if pixels.shape[2] % 3 else pixels[..., -3:]
    bottom, right = np.array(pixels.shape[:2]) / 2
    pixels = (pixels / (part.bound or max(pixels.max(), 1))).clip(0, 1)
    axes.imshow(pixels, cmap="gray", extent=(-right, right, bottom, -bottom))
    axes.set(xticks=[], yticks=[])
