"""Actions as networks and replays hold them."""

import math

import numpy as np
from keras import ops

from ..core.errors import UserError
from ..core.records import (
    BoxActions,
    DiscreteActions,
    Task,
)
from ..networks.encoders import Tensor


class ActionScale:
    """Networks work on flat unit actions, in which −1 and 1 are a Box's bounds."""

    def __init__(self, actions: BoxActions) -> None:
        self.shape, self.size = actions.shape, math.prod(actions.shape)
        low, high = (bound.reshape(self.size) for bound in actions.bounds())
        # Some environments write the largest float for "no bound".
        bounded = high - low < 1e9
        width = np.where(bounded, high - low, 2.0)
        centre = np.where(bounded, low + width / 2, np.clip(0.0, low, high))
        self.bounded = bool(bounded.all())
        self.centre, self.radius = centre.astype(np.float32), np.maximum(width / 2, 1e-8).astype(np.float32)
        self._low, self._high = low.astype(np.float32), high.astype(np.float32)

    def to_unit(self, action: Tensor) -> Tensor:
        return (ops.reshape(action, (-1, self.size)) - self.centre) / self.radius

    def array_to_unit(self, action: np.ndarray) -> np.ndarray:
        """`to_unit` outside a compiled function."""
        return (action.reshape(-1, self.size) - self.centre) / self.radius

    def from_unit(self, unit: np.ndarray) -> np.ndarray:
        return (unit * self.radius + self.centre).astype(np.float32, copy=False).reshape(-1, *self.shape)

    def within_bounds(self, unit: Tensor) -> Tensor:
        """`from_unit` in a compiled function, clipped."""
        return self.shaped(ops.minimum(ops.maximum(unit * self.radius + self.centre, self._low), self._high))

    def shaped(self, flat: Tensor) -> Tensor:
        return ops.reshape(flat, (-1, *self.shape))


def box_of(task: Task) -> BoxActions:
    assert isinstance(task.actions, BoxActions)
    return task.actions


def action_layout(task: Task) -> tuple[tuple[int, ...], str]:
    if isinstance(task.actions, DiscreteActions):
        return (), "int32"
    return task.actions.shape, "float32" if isinstance(task.actions, BoxActions) else "int32"


def bounded_scale(task: Task) -> ActionScale:
    if not (scale := ActionScale(box_of(task))).bounded:
        raise UserError(
            "This algorithm works between the actions' bounds, and the action space has none. "
            "Give the Box finite bounds, or use ppo or trpo."
        )
    return scale
