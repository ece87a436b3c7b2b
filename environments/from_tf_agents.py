"""A TF-Agents PyEnvironment as a Gymnasium environment."""

import contextlib
import itertools
import math
import sys
from collections.abc import Callable, Mapping
from typing import Any

import gymnasium
import numpy as np
from gymnasium import spaces

from ..core.errors import UserError
from ..core.quiet import import_quietly
from ..core.records import MASK, OBSERVATION

# A lone integer with more values than this is a quantity, and not a category.
MAX_CATEGORIES = 10_000
# A masked environment's observation is a dict of these two.
MASKED_KEYS = {OBSERVATION, MASK}


def is_py_environment(candidate: Any) -> bool:
    """None can exist unless the user's code has imported TF-Agents."""
    module = sys.modules.get("tf_agents.environments.py_environment")
    return module is not None and isinstance(candidate, module.PyEnvironment)


def make_gymnasium(create: Callable[..., Any], /, **arguments: Any) -> Any:
    environment = create(**arguments)
    return FromPyEnvironment(environment) if is_py_environment(environment) else environment


def plain(nest: Any, leaf: Callable[[Any], Any] = lambda value: value) -> Any:
    """A nest as dicts and tuples, which is how Gymnasium's spaces have it."""
    nest = nest._asdict() if hasattr(nest, "_fields") else nest
    if isinstance(nest, Mapping):
        return {key: plain(value, leaf) for key, value in nest.items()}
    return tuple(plain(value, leaf) for value in nest) if isinstance(nest, list | tuple) else leaf(nest)


def split_off_mask(observation: Any) -> tuple[Any, Any]:
    """The observation and its mask, or None. It suits TF-Agents' `observation_and_action_constraint_splitter`."""
    if isinstance(observation, Mapping) and observation.keys() == MASKED_KEYS:
        return observation[OBSERVATION], observation[MASK]
    return observation, None


def pack_action(spec: Any, flat: Any, convert: Callable[[Any, Any], Any]) -> Any:
    """Cuts the last axis into the spec's leaves. `convert` gives a piece its leaf's shape and type."""
    nest = import_quietly("tensorflow").nest
    leaves = nest.flatten(spec)
    edges = itertools.pairwise(itertools.accumulate((math.prod(leaf.shape) for leaf in leaves), initial=0))
    pieces = [convert(flat[..., start:end], leaf) for leaf, (start, end) in zip(leaves, edges, strict=True)]
    return nest.pack_sequence_as(spec, pieces)


class FromPyEnvironment(gymnasium.Env[Any, Any]):
    """Of a batched environment, it plays the first row, and gives the others the same action."""

    render_mode = "rgb_array"

    def __init__(self, environment: Any) -> None:
        self.py_environment = environment
        self._action_spec = environment.action_spec()
        self._rows = (environment.batch_size,) if environment.batched else ()
        reward = environment.time_step_spec().reward
        if math.prod(getattr(reward, "shape", (0,))) != 1:
            raise UserError(f"The reward must be one number, not {reward}. Wrap the environment to add its parts up.")
        self.observation_space = _space(split_off_mask(plain(environment.observation_spec()))[0])
        self.action_space = _action_space(import_quietly("tensorflow").nest.flatten(self._action_spec))

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[Any, dict[str, Any]]:
        super().reset(seed=seed)
        if seed is not None:
            with contextlib.suppress(NotImplementedError):
                self.py_environment.seed(seed)
        return self._observe(self.py_environment.reset())

    def step(self, action: Any) -> tuple[Any, float, bool, bool, dict[str, Any]]:
        def convert(piece: np.ndarray, leaf: Any) -> np.ndarray:
            return np.full((*self._rows, *leaf.shape), piece.reshape(leaf.shape), leaf.dtype)

        step = self.py_environment.step(pack_action(self._action_spec, np.ravel(action), convert))
        observation, info = self._observe(step)
        last, discount, reward = (np.ravel(field)[0] for field in (step.is_last(), step.discount, step.reward))
        # A last step that keeps its discount is a time limit.
        return observation, float(reward), bool(last and discount == 0), bool(last and discount != 0), info

    def render(self) -> Any:
        with contextlib.suppress(NotImplementedError):
            return self.py_environment.render("rgb_array")

    def close(self) -> None:
        self.py_environment.close()

    def _observe(self, step: Any) -> tuple[Any, dict[str, Any]]:
        whole = plain(step.observation, lambda value: value[0]) if self._rows else plain(step.observation)
        observation, mask = split_off_mask(whole)
        return observation, {} if mask is None else {MASK: mask}


def _bounds(spec: Any) -> tuple[np.ndarray, np.ndarray]:
    """TF-Agents writes the type's limits where there are no bounds."""
    if spec.dtype.kind not in "fiub":
        raise UserError(f"Only numbers can be observed or chosen, not {spec}.")
    if spec.dtype.kind == "b":
        return np.zeros(spec.shape, bool), np.ones(spec.shape, bool)
    limits: Any = np.finfo(spec.dtype) if spec.dtype.kind == "f" else np.iinfo(spec.dtype)
    low = np.full(spec.shape, getattr(spec, "minimum", limits.min), spec.dtype)
    high = np.full(spec.shape, getattr(spec, "maximum", limits.max), spec.dtype)
    if spec.dtype.kind == "f":
        low[low == limits.min], high[high == limits.max] = -np.inf, np.inf
    return low, high


def _space(spec: Any) -> spaces.Space[Any]:
    if isinstance(spec, dict):
        return spaces.Dict({key: _space(value) for key, value in spec.items()})
    if isinstance(spec, tuple):
        return spaces.Tuple(map(_space, spec))
    low, high = _bounds(spec)
    if spec.dtype.kind in "iu" and not spec.shape and int(high) - int(low) < MAX_CATEGORIES:
        dtype = np.int32 if spec.dtype == np.int32 else np.int64
        return spaces.Discrete(int(high) - int(low) + 1, start=int(low), dtype=dtype)
    return spaces.Box(low, high, spec.shape, spec.dtype.type)


def _action_space(leaves: list[Any]) -> spaces.Space[Any]:
    low, high = (np.concatenate([np.ravel(b) for b in side]) for side in zip(*map(_bounds, leaves), strict=True))
    if all(leaf.dtype.kind == "f" for leaf in leaves):
        return _space(leaves[0]) if len(leaves) == 1 else spaces.Box(low, high, dtype=low.dtype.type)
    if low.dtype.kind == "f" or (high.astype(float) - low).max() >= MAX_CATEGORIES:
        raise UserError(f"Actions must be all floats, or all integers with up to {MAX_CATEGORIES:,} values: {leaves}.")
    sizes = high.astype(int) - low.astype(int) + 1
    if len(sizes) == 1:
        return spaces.Discrete(int(sizes[0]), start=int(low[0]))
    return spaces.MultiDiscrete(sizes, start=low.astype(int))
