"""Gymnasium's spaces as miai's records."""

import math
import re
from collections.abc import Iterator, Sequence
from typing import Any

import numpy as np
from gymnasium import spaces

from ..core.errors import UserError
from ..core.records import MASK, Arrays, BoxActions, DiscreteActions, MultiDiscreteActions, Part

MAX_CATEGORIES = 100_000


def describe_observations(space: spaces.Space[Any]) -> tuple[Part, ...]:
    parts = tuple(_leaves(space, ()))
    names = [part.name for part in parts]
    if not parts:
        raise UserError("The observation space is empty.")
    if len(set(names)) < len(names):
        raise UserError(f"Two keys of the observation give the same input name, in {names}. Rename one.")
    if sum(sum(part.sizes) for part in parts) > MAX_CATEGORIES:
        raise UserError(
            f"The observation has over {MAX_CATEGORIES:,} discrete values, too many to encode one-hot. "
            "Describe it with a Box."
        )
    return parts


def input_name(path: str) -> str:
    """TensorFlow rewrites any other character in a signature's input names."""
    return re.sub(r"[^a-z0-9_]", "_", path.lower())


def _leaves(space: spaces.Space[Any], path: tuple[str | int, ...]) -> Iterator[Part]:
    name = input_name("_".join(["observation", *map(str, path)]))
    if isinstance(space, spaces.Dict):
        for key, child in space.spaces.items():
            yield from _leaves(child, (*path, key))
    elif isinstance(space, spaces.Tuple):
        for index, child in enumerate(space.spaces):
            yield from _leaves(child, (*path, index))
    elif isinstance(space, spaces.Discrete | spaces.MultiDiscrete):
        sizes = np.ravel(space.n if isinstance(space, spaces.Discrete) else space.nvec).tolist()
        starts = np.ravel(space.start).tolist()
        yield Part(name, space.shape or (), str(space.dtype), path, None, tuple(sizes), tuple(starts))
    elif isinstance(space, spaces.MultiBinary):
        yield Part(name, space.shape, str(space.dtype), path, 1.0)
    elif isinstance(space, spaces.Box):
        bound = float(np.abs(np.array([space.low, space.high], np.float64)).max())
        yield Part(name, space.shape, str(space.dtype), path, bound if 0 < bound < 1e9 else None)
    else:
        raise UserError(
            f"Observations of {space} are not supported. Wrap the environment to give Box, Discrete, "
            "MultiDiscrete or MultiBinary observations, or a Dict or Tuple of them."
        )


def describe_actions(space: spaces.Space[Any]) -> DiscreteActions | MultiDiscreteActions | BoxActions:
    if isinstance(space, spaces.Discrete):
        return DiscreteActions(int(space.n), int(space.start))
    if isinstance(space, spaces.MultiDiscrete):
        counts, starts = (tuple(array.ravel().tolist()) for array in (space.nvec, space.start))
        return MultiDiscreteActions(space.shape, str(space.dtype), counts, starts)
    if isinstance(space, spaces.Box) and np.issubdtype(space.dtype, np.floating):
        return BoxActions(space.shape, str(space.dtype), _finite(space.low), _finite(space.high))
    raise UserError(
        f"No algorithm takes actions of {space}. Wrap the environment to take Discrete or MultiDiscrete actions, "
        "or a Box of floats."
    )


def allowed_action(space: spaces.Space[Any], info: dict[str, Any]) -> Any:
    """Any action that the environment takes now."""
    if isinstance(space, spaces.Discrete) and MASK in info:
        return int(np.argmax(info[MASK]) + space.start)
    return space.sample()


def _finite(bounds: np.ndarray) -> tuple[float | None, ...]:
    return tuple(value if math.isfinite(value) else None for value in bounds.ravel().tolist())


def stack_observations(parts: Sequence[Part], observations: Sequence[Any]) -> Arrays:
    """Copies observations, as environments give them, into one array a part."""
    batch = {}
    for part in parts:
        values = observations
        try:
            for key in part.path:
                values = [value[key] for value in values]
            array = np.array(values, dtype=part.working_dtype)
        except KeyError as error:
            raise UserError(f"An observation lacks the key {error}, which the observation space has.") from error
        except (IndexError, TypeError, ValueError) as error:
            raise UserError(f"{part.name} does not fit the observation space: {error!r}") from error
        if array.shape[1:] != part.shape:
            raise UserError(
                f"{part.name} has the shape {array.shape[1:]}, but the observation space says {part.shape}."
            )
        batch[part.name] = array
    return batch


def unstack_observations(parts: Sequence[Part], batch: Arrays) -> list[Any]:
    """The rows of a batch, as environments give them."""

    def rebuild(leaves: Sequence[Part], depth: int) -> list[Any]:
        if len(leaves[0].path) == depth:
            array = batch[leaves[0].name].astype(leaves[0].dtype, copy=False)
            return array.tolist() if leaves[0].sizes and not leaves[0].shape else list(array)
        keys = list(dict.fromkeys(leaf.path[depth] for leaf in leaves))
        rows = zip(
            *(rebuild([leaf for leaf in leaves if leaf.path[depth] == key], depth + 1) for key in keys), strict=True
        )
        return [row if keys == list(range(len(keys))) else dict(zip(keys, row, strict=True)) for row in rows]

    return rebuild(parts, 0)
