"""A gripper with a camera between its fingers, over objects on a table. Lengths are in metres."""

import colorsys
from typing import Any

import gymnasium
import gymnasium.envs.mujoco  # Without MuJoCo, its error names what to install.
import mujoco
import numpy as np
from gymnasium import spaces

from .camera import Camera, turned, whole_option

# Objects lie within this of the table's middle, and an action of 1 moves the gripper as far.
REACH = 0.12
START_WITHIN, OBJECT_GAP = 0.03, 0.06
# Heights of the fingertips, and of an object that counts as lifted.
HOVERING, APPROACHING, GRIPPING, LIFTING, LIFTED = 0.19, 0.045, 0.003, 0.1, 0.05
# How far a finger travels, and the physics' steps for going down, closing and lifting.
FINGER_TRAVEL, STEPS_A_PHASE = 0.035, 30
# The camera's height above the fingertips. In each scene it is twisted by up to this angle, and that much out of place.
CAMERA_HEIGHT, TWIST, MISPLACEMENT = 0.058, 0.3, (0, 0, 0.005)

# Type, size, and the height at which it rests.
SHAPES = (("box", "0.015 0.015 0.015", 0.015), ("cylinder", "0.017 0.014", 0.014), ("box", "0.019 0.012 0.012", 0.012))
SCENE = """
<mujoco>
  <option timestep="0.008" integrator="implicitfast" cone="elliptic" impratio="10"/>
  <default>
    <joint type="slide" armature="0.1"/>
    <geom solref="0.016 1"/>
    <default class="finger">
      <geom type="box" size="0.003 0.012 0.034" rgba="0.2 0.2 0.22 1" friction="1.5"/>
      <position kp="300" kv="12" forcerange="-5 5"/>
    </default>
  </default>
  <worldbody>
    <geom type="plane" size="0 0 1" rgba="0.6 0.58 0.55 1"/>
    <body name="hand" gravcomp="1">
      <joint axis="1 0 0" damping="1000"/>
      <joint axis="0 1 0" damping="1000"/>
      <joint name="lift" axis="0 0 1"/>
      <geom type="box" size="0.045 0.014 0.006" pos="0 0 0.074" rgba="0.3 0.3 0.33 1"/>
      <geom type="cylinder" size="0.01 0.1" pos="0 0 0.18" rgba="0.7 0.7 0.72 1" mass="0.01"/>
      <body pos="-0.038 0 0.034" gravcomp="1"><joint name="left" axis="1 0 0"/><geom class="finger"/></body>
      <body pos="0.038 0 0.034" gravcomp="1"><joint name="right" axis="-1 0 0"/><geom class="finger"/></body>
    </body>
    {objects}
  </worldbody>
  <contact><exclude body1="world" body2="hand"/></contact>
  <equality><joint joint1="left" joint2="right"/></equality>
  <actuator>
    <position joint="lift" kp="400" kv="22" forcerange="-15 15"/>
    <position class="finger" joint="left"/>
    <position class="finger" joint="right"/>
  </actuator>
</mujoco>
"""
# In qpos: x, y, lift and two fingers, and then each object's position and quaternion.
HAND_JOINTS = 5


class Grasp(gymnasium.Env[Any, Any]):
    """An action moves the gripper over the table. After the last move it grasps, and earns 1 if it lifts an object."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 2}

    def __init__(self, objects: int = 3, moves: int = 4, side: int = 40, render_mode: str | None = None) -> None:
        self._objects, self._moves = whole_option("objects", objects, 1, 6), whole_option("moves", moves, 1, 100)
        side, self.render_mode = whole_option("side", side, 16, 512), render_mode
        self._shapes = [SHAPES[index % len(SHAPES)] for index in range(self._objects)]
        bodies = (f'<body><freejoint/><geom type="{kind}" size="{size}"/></body>' for kind, size, _ in self._shapes)
        self.model = mujoco.MjModel.from_xml_string(SCENE.format(objects="".join(bodies)))
        self.data = mujoco.MjData(self.model)
        self._camera, self._onlooker = Camera(side, 0.65), Camera(240, 0.33)
        self.action_space = spaces.Box(-1, 1, (2,))
        self.observation_space = spaces.Box(0, 255, (side, side, 3), np.uint8)

    @property
    def gripper(self) -> np.ndarray:
        """Its x and y, as a view."""
        return self.data.qpos[:2]

    @property
    def poses(self) -> np.ndarray:
        """Each object's position and quaternion, as a view."""
        return self.data.qpos[HAND_JOINTS:].reshape(-1, 7)

    def reset(self, *, seed: int | None = None, options: Any = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        rng = self.np_random
        mujoco.mj_resetData(self.model, self.data)
        self.data.qpos[:3] = *rng.uniform(-START_WITHIN, START_WITHIN, 2), HOVERING
        for index, (_, _, height) in enumerate(self._shapes):
            place, half_turn = rng.uniform(-REACH, REACH, 2), rng.uniform(0, np.pi)
            while (np.linalg.norm(self.poses[:index, :2] - place, axis=1) < OBJECT_GAP).any():
                place = rng.uniform(-REACH, REACH, 2)
            self.poses[index] = *place, height, np.cos(half_turn), 0, 0, np.sin(half_turn)
            colour = colorsys.hsv_to_rgb(rng.random(), rng.uniform(0.6, 1), rng.uniform(0.6, 1))
            self.model.geom_rgba[index - self._objects, :3] = colour
        self._axes, self._moved = turned(rng.uniform(-TWIST, TWIST)), 0
        self._mount = (0, 0, CAMERA_HEIGHT) + rng.uniform(-1, 1, 3) * MISPLACEMENT
        return self._observe(), {}

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        # It hovers clear of everything, so a move needs no physics.
        self.gripper[:] += REACH * np.clip(action, -1, 1)
        self._moved += 1
        if self._moved < self._moves:
            return self._observe(), 0.0, False, False, {}
        self.data.qpos[2] = APPROACHING
        for height, closed in ((GRIPPING, 0), (GRIPPING, FINGER_TRAVEL), (LIFTING, FINGER_TRAVEL)):
            self.data.ctrl[:] = height, closed, closed
            mujoco.mj_step(self.model, self.data, STEPS_A_PHASE)
        success = bool((self.poses[:, 2] > LIFTED).any())
        return self._observe(), float(success), True, False, {"is_success": success}

    def render(self) -> Any:
        return self._onlooker.picture(self.model, self.data, (0, -0.55, 0.47), turned(0, 0.95))

    def _observe(self) -> np.ndarray:
        mujoco.mj_fwdPosition(self.model, self.data)
        return self._camera.picture(self.model, self.data, self.data.qpos[:3] + self._mount, self._axes)
