"""A first look at an environment: what task it is, and whether it keeps to Gymnasium's interface."""

import logging
import re
import statistics
import time
from collections.abc import Mapping
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..core.records import MASK, DiscreteActions, Task
from .gymnasium_batch import Environment
from .spaces import allowed_action, describe_actions, describe_observations, stack_observations

log = logging.getLogger("miai")

TRIAL_STEPS = 5
LIKE_A_MASK = re.compile(r"mask|(legal|valid|avail\w*)_?(actions|moves)", re.IGNORECASE)


def examine(environment: Environment) -> tuple[Task, float]:
    """Takes a few steps to learn whether there are masks, and how long a step takes."""
    parts = describe_observations(environment.observation_space)
    actions = describe_actions(environment.action_space)
    discrete = isinstance(actions, DiscreteActions)
    environment.action_space.seed(0)
    observation, info = _unpack("reset", environment.reset(seed=0), "observation", "info")
    stack_observations(parts, [observation])
    masked, seconds = MASK in info, []
    if discrete and not masked:
        _warn_of_an_unread_mask(environment, observation, info)
    for _ in range(TRIAL_STEPS):
        action = allowed_action(environment.action_space, info)
        started = time.perf_counter()
        result = environment.step(action)
        seconds.append(time.perf_counter() - started)
        _, reward, *ends, info = _unpack("step", result, "observation", "reward", "terminated", "truncated", "info")
        if reward is None or np.size(reward) != 1:
            raise UserError(f"step must return one number as the reward, not {reward!r}.")
        masked |= MASK in info
        if any(ends):
            _, info = environment.reset()
    return Task(parts, actions, masked and discrete), statistics.median(seconds)


def _unpack(method: str, result: Any, *names: str) -> Any:
    if not (isinstance(result, tuple | list) and len(result) == len(names) and isinstance(result[-1], Mapping)):
        items = f"({', '.join(type(each).__name__ for each in result)})" if isinstance(result, tuple) else None
        raise UserError(
            f"{method} must return ({', '.join(names)}) as in Gymnasium, with a dict for info. "
            f"The environment's returned {items or type(result).__name__}."
        )
    return result


def _warn_of_an_unread_mask(environment: Environment, observation: Any, info: Mapping[str, Any]) -> None:
    """Other libraries keep masks in other places, and training would go on without them."""
    named = {"info": info, "observation": observation if isinstance(observation, Mapping) else {}}
    places = [f"{owner}[{key!r}]" for owner, keys in named.items() for key in keys if LIKE_A_MASK.search(str(key))]
    places += ["The method action_masks"] * environment.has_wrapper_attr("action_masks")
    if places:
        log.warning('%s is not used as a mask. To forbid actions, return their flags as info["%s"].', places[0], MASK)
