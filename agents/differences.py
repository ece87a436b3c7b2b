"""The expansion of known dynamics, by finite differences."""

from collections.abc import Callable
from typing import TypeAlias

import numpy as np

from .lqr import Expansion

# From rows of states and unit actions to their successors and costs.
Model: TypeAlias = Callable[[np.ndarray, np.ndarray], tuple[np.ndarray, np.ndarray]]

# Wide enough for second differences of a model that computes in float32.
STEP = 1e-2


def differentiate(model: Model, states: np.ndarray, actions: np.ndarray) -> Expansion:
    """Central differences: along each axis for slopes, and along each pair's diagonal for curvature."""
    size, width = states.shape[1], states.shape[1] + actions.shape[1]
    # A model that clips its actions would have half its slope on a bound.
    points = np.hstack([states, actions.clip(-1 + STEP, 1 - STEP)], dtype=np.float64)
    steps = STEP * np.concatenate([np.minimum(states.std(axis=0) + 0.01, 1), np.ones(width - size)])
    moves, middle = np.diag(steps), model(points[:, :size], points[:, size:])[1]

    def across(move: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        (ahead, dearer), (behind, cheaper) = (model(*np.hsplit(points + each, [size])) for each in (move, -move))
        return (ahead - behind) / 2, (dearer - cheaper) / 2, dearer + cheaper - 2 * middle

    changes, slopes, bends = (np.stack(each, axis=-1) for each in zip(*map(across, moves), strict=True))
    hessian = bends[..., None] * np.eye(width)
    for first, second in zip(*np.triu_indices(width, 1), strict=True):
        both = across(moves[first] + moves[second])[2]
        hessian[:, first, second] = hessian[:, second, first] = (both - bends[:, first] - bends[:, second]) / 2
    hessian /= np.outer(steps, steps)
    moved = np.hstack([states, actions]) - points
    return Expansion(changes / steps, slopes / steps + np.matvec(hessian, moved), hessian)
