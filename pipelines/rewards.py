"""What an agent learns from beside the environment's rewards, or in their place."""

import math
from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from ..agents.base import Rewards
from ..core.errors import UserError
from ..core.records import Arrays, Task
from ..core.user_module import describe_failure
from ..environments.sources import Source
from ..environments.spaces import unstack_observations

POTENTIAL = "reward_potential"


def rewards_for(source: Source) -> Rewards:
    function = source.user_functions.get(POTENTIAL)
    return Rewards(potential=None if function is None else partial(_potentials, function, source.task))


def _potentials(function: Callable[[Any], Any], task: Task, batch: Arrays) -> np.ndarray:
    values = []
    for observation in unstack_observations(task.parts, batch):
        try:
            values.append(float(np.asarray(function(observation)).item()))
        except Exception as error:
            raise UserError(
                f"{POTENTIAL} must give one number for an observation: {describe_failure(error)}"
            ) from error
        if not math.isfinite(values[-1]):
            raise UserError(f"{POTENTIAL} gave {values[-1]} for the observation {observation}.")
    return np.array(values)
