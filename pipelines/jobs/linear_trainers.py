"""The Trainers of the classical methods."""

from collections.abc import Generator
from contextlib import closing
from typing import Any

import numpy as np

from ...agents.bandit import MultiArmed
from ...agents.temporal_difference import Sarsa
from ...agents.value_iteration import ValueIteration
from ...core.errors import UserError
from ...core.records import STATE
from ...environments.mdp_reading import NoMdp, find_mdp, read_mdp
from ...serving.signatures import DEFAULT
from ..checkpoints import Evaluation
from ..loops.clock import Clock, Outcome
from ..loops.on_model import interact_on_model
from ..models import load_for
from ..plots import value_plots
from ..summaries import SummaryWriter
from .environment_trainer import EnvironmentTrainer
from .linear_job import LinearJob


class LinearTrainer(EnvironmentTrainer):
    """Its agent learns outside its variables, and publishes to them before they are read."""

    agent: Any

    def __init__(self, job: LinearJob) -> None:
        super().__init__(job)
        self._mdp = find_mdp(job.source)

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        self.agent.begin()
        return self._steps(clock)

    def _steps(self, clock: Clock) -> Generator[Outcome, None, None]:
        return super()._loop(clock)

    def _update_variables(self) -> None:
        self.agent.publish()

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """On a model, the mean return is worked out exactly."""
        if self._mdp is None:
            return super()._assess(steps, summaries)
        actions = self._decide(self._mdp.observations())["action"] - self._mdp.first_action
        mean = self._mdp.expected_return(actions, self._periodic_cap())
        return self._verdict(steps, mean, mean, summaries)

    def _figures(self) -> dict[str, bytes]:
        if self._mdp is not None and self._mdp.layout is not None:
            outputs = self.agent.decide(self._mdp.observations())
            return {"values": value_plots.draw_map(self._mdp, outputs["value"], outputs["action"])}
        settings = getattr(self._job.config.agent, "features", None)
        return {"values": value_plots.draw_slice(self._job.source, self.agent.decide, settings)}


class TdTrainer(LinearTrainer):
    agent: Sarsa

    def __init__(self, job: LinearJob) -> None:
        super().__init__(job)
        self._mdp = self._mdp if job.config.agent.use_model else None
        self._predicted: str | None = getattr(job.config.agent, "predict", None)
        if self._predicted not in (None, "random"):
            model = load_for("agent.predict", self._predicted, job.source)
            if STATE in model.signatures[DEFAULT].inputs:
                raise UserError(f"{self._predicted} has a memory, so a state has no one value under it.")
            self.agent.followed = lambda observation: model.predict(observation)["action"]

    def _steps(self, clock: Clock) -> Generator[Outcome, None, None]:
        if self._mdp is None:
            return super()._steps(clock)
        return interact_on_model(self.agent, self._mdp, self._job.source.time_limit, clock)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """A prediction only gets better, whatever the policy scores."""
        evaluation = super()._assess(steps, summaries)
        return evaluation if self._predicted is None else Evaluation(steps, evaluation.mean, False, promoted=True)


class PlanningTrainer(LinearTrainer):
    agent: ValueIteration

    def __init__(self, job: LinearJob) -> None:
        try:
            mdp = read_mdp(job.source)
        except NoMdp as error:
            raise UserError(f"{error} Use q-learning, which needs none.") from error
        super().__init__(job)
        self.agent.plan_on(mdp)

    def _steps(self, clock: Clock) -> Generator[Outcome, None, None]:
        while True:
            metrics = self.agent.learn(clock.tick(1))
            yield Outcome(metrics, [], [])

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        return Evaluation(steps, super()._assess(steps, summaries).mean, self.agent.converged, promoted=True)


class BanditTrainer(LinearTrainer):
    agent: MultiArmed

    def __init__(self, job: LinearJob) -> None:
        super().__init__(job)
        with closing(job.source.make(draw=False)) as environment:
            means = getattr(environment.unwrapped, "means", ())
        self._means = np.array(means, float) if np.shape(means) == (job.source.task.action_count,) else None

    def _steps(self, clock: Clock) -> Generator[Outcome, None, None]:
        with closing(super()._steps(clock)) as outcomes:
            for outcome in outcomes:
                if self._means is not None:
                    outcome.metrics["bandit/regret"] = float(self.agent.pulls.total @ (self._means.max() - self._means))
                yield outcome

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """The last estimates are the best, and trying earlier ones would be pulls outside the budget."""
        return Evaluation(steps, super()._assess(steps, summaries).mean, False, promoted=True)

    def _figures(self) -> dict[str, bytes]:
        (estimates,) = self._best_weights[0]
        return {"regret": value_plots.draw_regret(self.agent.pulls.state()["pulls"], estimates, self._means)}
