"""How far the numbers in an observation range."""

from collections.abc import Sequence
from contextlib import closing
from functools import reduce
from operator import getitem
from typing import Any

import numpy as np

from ..core.records import Part, concatenate
from .sources import Source
from .spaces import allowed_action, stack_observations

TRIAL_STEPS = 2_000
# Some environments write the largest float for "no bound".
NO_BOUND = 1e9
# A good policy goes further than a random one.
MARGIN = 0.25


def declared_bounds(source: Source, parts: Sequence[Part]) -> list[tuple[np.ndarray, np.ndarray]]:
    """Each part's least and greatest values by the observation space, in the part's shape."""
    with closing(source.make(draw=False)) as environment:
        whole: Any = environment.observation_space

    def bounds(part: Part) -> tuple[Any, Any]:
        if part.sizes:
            return part.discrete_bounds()
        space = reduce(getitem, part.path, whole)
        return getattr(space, "low", 0), getattr(space, "high", 1)

    return [(np.full(p.shape, low, float), np.full(p.shape, high, float)) for p in parts for low, high in [bounds(p)]]


def box_ranges(source: Source) -> tuple[np.ndarray, np.ndarray]:
    """The flat bounds of the parts that are not Discrete. Where the space has none, random play gives one."""
    parts = [part for part in source.task.parts if not part.sizes]
    low, high = (np.concatenate(ends, axis=None) for ends in zip(*declared_bounds(source, parts), strict=True))
    if low.min() > -NO_BOUND and high.max() < NO_BOUND:
        return low, high
    with closing(source.make(draw=False)) as environment:
        environment.action_space.seed(0)
        (observation, info), seen = environment.reset(seed=0), []
        for _ in range(TRIAL_STEPS):
            seen.append(stack_observations(parts, [observation]))
            observation, _, terminated, truncated, info = environment.step(
                allowed_action(environment.action_space, info)
            )
            if terminated or truncated:
                observation, info = environment.reset()
    values = np.hstack([array.reshape(TRIAL_STEPS, -1) for array in concatenate(seen).values()]).astype(float)
    least, most, margin = values.min(axis=0), values.max(axis=0), MARGIN * np.ptp(values, axis=0)
    return np.where(low > -NO_BOUND, low, least - margin), np.where(high < NO_BOUND, high, most + margin)
