"""Pictures of a MuJoCo scene by its own ray casting, which needs no OpenGL and no screen."""

from collections.abc import Sequence
from numbers import Integral
from typing import Any

import gymnasium.envs.mujoco  # noqa: F401  Without MuJoCo, its error names what to install.
import mujoco
import numpy as np

from ...core.errors import UserError

LIGHT = np.array([0.2, -0.4, 1.0]) / np.linalg.norm([0.2, -0.4, 1.0])
AMBIENT, SKY = 0.45, (0.75, 0.8, 0.85)
# Beyond this many metres, a ray sees the sky.
RANGE = 10.0
# A camera's axes are the columns: right, up and backwards.
LOOKING_DOWN = np.eye(3)


def whole_option(name: str, value: Any, least: int, most: int) -> int:
    if not isinstance(value, Integral) or not least <= int(value) <= most:
        raise UserError(f"env.{name} must be a whole number from {least} to {most}, not {value!r}.")
    return int(value)


def turned(about_z: float, from_down: float = 0.0) -> np.ndarray:
    """The axes of a camera that is raised from looking down by one angle, and then swung round by another."""
    (cos, sin), (up_cos, up_sin) = ((np.cos(angle), np.sin(angle)) for angle in (about_z, from_down))
    swing = np.array([[cos, -sin, 0], [sin, cos, 0], [0, 0, 1]])
    return swing @ np.array([[1, 0, 0], [0, up_cos, -up_sin], [0, up_sin, up_cos]])


class Camera:
    """A pinhole with a square picture, whose edge is `half_width` from its middle at a distance of 1."""

    def __init__(self, side: int, half_width: float) -> None:
        across = half_width * ((2 * np.arange(side) + 1) / side - 1)
        rays = np.stack([*np.meshgrid(across, -across), -np.ones((side, side))], axis=-1).reshape(-1, 3)
        self._side, self._rays = side, rays / np.linalg.norm(rays, axis=1, keepdims=True)

    def picture(self, model: Any, data: Any, position: Sequence[float] | np.ndarray, axes: np.ndarray) -> np.ndarray:
        count = len(self._rays)
        geoms, distances, normals = np.empty(count, np.int32), np.empty(count), np.zeros(3 * count)
        origin, rays = np.asarray(position, float), (self._rays @ axes.T).ravel()
        mujoco.mj_multiRay(model, data, origin, rays, None, True, -1, geoms, distances, normals, count, RANGE)
        # A miss is geom −1, which is the last colour.
        colours = 255 * np.vstack([model.geom_rgba[:, :3], SKY])
        brightness = np.where(geoms < 0, 1, AMBIENT + (1 - AMBIENT) * (normals.reshape(-1, 3) @ LIGHT).clip(0, 1))
        pixels = colours.take(geoms, axis=0) * brightness[:, None]
        return pixels.astype(np.uint8).reshape(self._side, self._side, 3)
