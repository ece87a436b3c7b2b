"""What an agent learns from beside the environment's rewards, or in their place."""

from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...agents.base import Rewards
from ...core.errors import UserError
from ...core.records import Arrays, Task
from ...core.user_module import describe_failure
from ...environments.sources import Source
from ...environments.spaces import unstack_observations
from ...serving.model import Model
from ...serving.signatures import REWARD
from ..models import load_for

POTENTIAL, REWARD_FEATURES = "reward_potential", "reward_features"


class ExportedReward:
    """A worker process that is handed one loads the model for itself."""

    def __init__(self, path: Path) -> None:
        self._model = Model(path)

    def __call__(self, steps: Arrays) -> np.ndarray:
        return self._model.reward(steps)

    def __reduce__(self) -> tuple[Any, ...]:
        return ExportedReward, (self._model.path,)


def rewards_for(source: Source, learned: str | None) -> Rewards:
    """`learned` names a model whose reward takes the place of the environment's."""
    function = source.user_functions.get(POTENTIAL)
    potential = None if function is None else partial(_potentials, function, source.task)
    if learned is None:
        return Rewards(potential)
    if REWARD not in (model := load_for("agent.reward", learned, source)).signatures:
        raise UserError(f"agent.reward must name a model of gail, maxent-irl or apprenticeship, and {learned} is none.")
    return Rewards(potential, ExportedReward(model.path.resolve()))


def user_numbers(function: Callable[[Any], Any], name: str, task: Task, batch: Arrays) -> np.ndarray:
    """[rows, numbers], from a function in the user's module that takes one observation."""
    observations = unstack_observations(task.parts, batch)
    try:
        values = np.array([function(each) for each in observations], float).reshape(len(observations), -1)
    except Exception as error:
        raise UserError(f"{name} must give as many numbers for every observation: {describe_failure(error)}") from error
    for row in np.flatnonzero(~np.isfinite(values).all(axis=1)):
        raise UserError(f"{name} gave {values[row]} for the observation {observations[row]}.")
    return values


def _potentials(function: Callable[[Any], Any], task: Task, batch: Arrays) -> np.ndarray:
    values = user_numbers(function, POTENTIAL, task, batch)
    if values.shape[1] != 1:
        raise UserError(f"{POTENTIAL} must give one number for an observation, and gave {values.shape[1]}.")
    return values[:, 0]
