"""How a sweep chooses its trials: a grid, or Optuna's search."""

import json
import math
from abc import ABC, abstractmethod
from collections.abc import Mapping
from typing import Any

from ...core.errors import UserError
from .records import Trial
from .spaces import Range

# A trial is stopped where it is below the median of those that finished, once there are so many of them.
TRIALS_BEFORE_PRUNING = 5
RANDOM_TRIALS = 10


class Chooser(ABC):
    @abstractmethod
    def choose(self, number: int) -> dict[str, Any]:
        """A new trial's settings."""

    def recall(self, trial: Trial) -> None:  # noqa: B027
        """Takes in a trial that an earlier command began."""

    def is_hopeless(self, trial: Trial) -> bool:
        """Asked whenever it has new evaluations."""
        return False

    def learn(self, trial: Trial) -> None:  # noqa: B027
        """The trial has ended."""


class Grid(Chooser):
    """The last setting changes fastest."""

    def __init__(self, choices: Mapping[str, list[Any]]) -> None:
        self._choices, self.size = choices, math.prod(map(len, choices.values()))

    def choose(self, number: int) -> dict[str, Any]:
        settings, span = {}, self.size
        for key, values in self._choices.items():
            span //= len(values)
            settings[key] = values[number // span % len(values)]
        return settings


class Search(Chooser):
    """The study lives in memory. It is made anew from the sweep's own record, the one thing that is stored."""

    def __init__(self, spaces: Mapping[str, Range | list[Any]], seed: int) -> None:
        try:
            import optuna
        except ModuleNotFoundError as error:
            raise UserError("--search needs Optuna. In miai's folder: pip install '.[tune]'") from error
        optuna.logging.set_verbosity(optuna.logging.WARNING)
        self._optuna, self._spaces = optuna, spaces
        self._study = optuna.create_study(
            direction="maximize",
            sampler=optuna.samplers.TPESampler(n_startup_trials=RANDOM_TRIALS, seed=seed % 2**32),
            pruner=optuna.pruners.MedianPruner(TRIALS_BEFORE_PRUNING, n_warmup_steps=1),
        )
        self._distributions = {key: self._distribution(space) for key, space in spaces.items()}
        self._open: dict[int, Any] = {}
        self._reported: dict[int, int] = {}

    def choose(self, number: int) -> dict[str, Any]:
        self._open[number], self._reported[number] = self._study.ask(self._distributions), 0
        drawn = self._open[number].params
        return {key: json.loads(each) if isinstance(each, str) else each for key, each in drawn.items()}

    def recall(self, trial: Trial) -> None:
        ranged = {key for key, space in self._spaces.items() if isinstance(space, Range)}
        self._study.enqueue_trial({key: v if key in ranged else json.dumps(v) for key, v in trial.settings.items()})
        self.choose(trial.number)
        self._report(trial)
        if trial.state != "unfinished":
            self.learn(trial)

    def is_hopeless(self, trial: Trial) -> bool:
        self._report(trial)
        return self._open[trial.number].should_prune()

    def learn(self, trial: Trial) -> None:
        self._report(trial)
        states = self._optuna.trial.TrialState
        state = {"finished": states.COMPLETE, "pruned": states.PRUNED, "failed": states.FAIL}[trial.state]
        self._study.tell(self._open.pop(trial.number), trial.score.iqm if trial.score else None, state)

    def _report(self, trial: Trial) -> None:
        for index in range(self._reported[trial.number], len(trial.evaluations)):
            self._open[trial.number].report(trial.evaluations[index], index)
            self._reported[trial.number] += 1

    def _distribution(self, space: Range | list[Any]) -> Any:
        kinds = self._optuna.distributions
        if not isinstance(space, Range):
            # As text, because Optuna's choices cannot be lists.
            return kinds.CategoricalDistribution([json.dumps(value) for value in space])
        if isinstance(space.low, int) and isinstance(space.high, int):
            return kinds.IntDistribution(space.low, space.high, space.log)
        return kinds.FloatDistribution(space.low, space.high, space.log)
