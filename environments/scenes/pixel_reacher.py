"""Gymnasium's Reacher, with a target that only a camera shows."""

from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces
from gymnasium.envs.mujoco.reacher_v5 import ReacherEnv

from .camera import LOOKING_DOWN, Camera, whole_option

# In Reacher's observation: the joints' cosines and sines, and their velocities.
JOINTS = [0, 1, 2, 3, 6, 7]
ABOVE, HALF_WIDTH = (0, 0, 1), 0.24


class PixelReacher(gymnasium.Env[Any, Any]):
    """Its physics, starts and rewards are Reacher-v5's, whose observation is `info["state"]`."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 50}

    def __init__(self, side: int = 48, render_mode: str | None = None) -> None:
        side = whole_option("side", side, 16, 512)
        self._reacher, self.render_mode = ReacherEnv(), render_mode
        self._camera, self._onlooker = Camera(side, HALF_WIDTH), Camera(240, 0.33)
        self.action_space = self._reacher.action_space
        image, joints = spaces.Box(0, 255, (side, side, 3), np.uint8), spaces.Box(-np.inf, np.inf, (len(JOINTS),))
        self.observation_space = spaces.Dict(image=image, joints=joints)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        state, _ = self._reacher.reset(seed=seed)
        return self._observe(state), {"state": state}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        state, reward, terminated, truncated, info = self._reacher.step(action)
        return self._observe(state), float(reward), terminated, truncated, info | {"state": state}

    def render(self) -> Any:
        return self._look(self._onlooker)

    def _observe(self, state: np.ndarray) -> dict[str, np.ndarray]:
        return {"image": self._look(self._camera), "joints": state[JOINTS].astype(np.float32)}

    def _look(self, camera: Camera) -> np.ndarray:
        return camera.picture(self._reacher.model, self._reacher.data, ABOVE, LOOKING_DOWN)
