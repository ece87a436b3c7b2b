"""A Gymnasium environment as a TF-Agents PyEnvironment. Importing this needs the extra `tf-agents`."""

from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.errors import UserError
from ..core.quiet import import_tf_agents
from ..core.records import MASK, OBSERVATION
from .from_tf_agents import split_off_mask
from .gymnasium_batch import Environment

tf_agents = import_tf_agents()
PyEnvironment: Any = tf_agents.environments.PyEnvironment
time_step, BoundedArraySpec = tf_agents.trajectories.time_step, tf_agents.specs.BoundedArraySpec


class ToPyEnvironment(PyEnvironment):
    """A step after the last one of an episode starts the next, as TF-Agents' drivers expect."""

    split_off_mask = staticmethod(split_off_mask)

    def __init__(self, environment: Environment, masked: bool) -> None:
        super().__init__(handle_auto_reset=True)
        self.environment, self._masked = environment, masked
        self._actions, self._observations = environment.action_space, environment.observation_space
        self._seed: int | None = None
        self._info: dict[str, Any] = {}

    def observation_spec(self) -> Any:
        spec = _spec(self._observations, OBSERVATION)
        if self._masked:
            assert isinstance(self._actions, spaces.Discrete)
            return {OBSERVATION: spec, MASK: BoundedArraySpec((int(self._actions.n),), np.int32, 0, 1, MASK)}
        return spec

    def action_spec(self) -> Any:
        return _spec(self._actions, "action")

    def seed(self, seed: int) -> None:
        """For the next reset, and through it for all later ones."""
        self._seed = int(seed)

    def get_info(self) -> dict[str, Any]:
        return self._info

    def render(self, mode: str = "rgb_array") -> Any:
        if self.environment.render_mode != mode:
            raise UserError('It draws only in the mode "rgb_array", and if it was opened with render=True.')
        return self.environment.render()

    def close(self) -> None:
        self.environment.close()

    def _reset(self) -> Any:
        observation, self._info = self.environment.reset(seed=self._seed)
        self._seed = None
        return time_step.restart(self._observe(observation))

    def _step(self, action: Any) -> Any:
        action = np.asarray(action, self._actions.dtype).reshape(self._actions.shape or ())
        action = action.item() if isinstance(self._actions, spaces.Discrete) else action
        observation, reward, terminated, truncated, self._info = self.environment.step(action)
        kind = time_step.StepType.LAST if terminated or truncated else time_step.StepType.MID
        discount = np.array(not terminated, np.float32)
        return time_step.TimeStep(kind, np.array(reward, np.float32), discount, self._observe(observation))

    def _observe(self, observation: Any) -> Any:
        arrays = _arrays(self._observations, observation)
        if not self._masked:
            return arrays
        assert isinstance(self._actions, spaces.Discrete)
        # An episode's last step may have no mask, or an empty one, from which a policy could not choose.
        mask = np.asarray(self._info.get(MASK, ()), bool)
        return {OBSERVATION: arrays, MASK: (mask if mask.any() else np.ones(self._actions.n)).astype(np.int32)}


def _spec(space: Any, name: str) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _spec(child, f"{name}/{key}") for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(_spec(child, f"{name}/{index}") for index, child in enumerate(space))
    if space.dtype == bool:
        return tf_agents.specs.ArraySpec(space.shape, bool, name)
    if isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        bounds = space.start, space.start + (space.n if isinstance(space, spaces.Discrete) else space.nvec) - 1
    else:
        bounds = (0, 1) if isinstance(space, spaces.MultiBinary) else (space.low, space.high)
    # Equal bounds are written once, because PolicySaver stores them as text. Pixels' keep an axis: under NumPy 2,
    # TF-Agents overflows on a scalar 255 when it builds a network.
    once = (1,) if space.shape and space.dtype == np.uint8 else ()
    low, high = (np.unique(bound).reshape(once) if len(np.unique(bound)) == 1 else bound for bound in bounds)
    return BoundedArraySpec(space.shape, _dtype(space), low, high, name)


def _arrays(space: Any, value: Any) -> Any:
    if isinstance(space, spaces.Dict):
        return {key: _arrays(child, value[key]) for key, child in space.items()}
    if isinstance(space, spaces.Tuple):
        return tuple(map(_arrays, space, value))
    return np.array(value, _dtype(space))


def _dtype(space: Any) -> Any:
    """TF-Agents builds networks from a sample of the spec, and cannot sample these types."""
    return np.int32 if space.dtype in (np.int8, np.int16, np.uint16) else space.dtype
