"""The Trainers that learn from demonstrations. The environment's rewards give the score, and choose nothing."""

from collections.abc import Generator
from typing import Any

import numpy as np
from scipy import sparse

from ...agents.bc import Cloning
from ...agents.gail import Gail
from ...agents.inverse_rl import InverseRl
from ...core.files import read_arrays
from ...core.records import ACTION
from ...environments.maze import START
from ..artifacts import Artifact
from ..checkpoints import Evaluation
from ..loops.clock import Clock, Outcome
from ..loops.fit import fit
from ..plots import imitation_plots
from ..runs import Run
from ..summaries import SummaryWriter
from .environment_trainer import EnvironmentTrainer
from .imitation_job import STEPS, Demonstrated, ImitationJob
from .rewards import REWARD_FEATURES, user_numbers


class ImitationTrainer(EnvironmentTrainer):
    agent: Any

    def _open(self, run: Run) -> None:
        Artifact(run.examples, Demonstrated).read()
        self._demonstrations = read_arrays(run.examples / STEPS)
        self.agent.study(self._demonstrations)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        """The latest weights are kept, as the expert may be after something else than the environment pays for."""
        return Evaluation(steps, super()._assess(steps, summaries).mean, solved=False, promoted=True)

    def _figures(self) -> dict[str, bytes]:
        task, shown = self._job.source.task, imitation_plots.some_of(self._demonstrations)
        observation = {name: shown[name] for name in task.input_names}
        rewards = self.agent.rewards_of(shown) if isinstance(self.agent, Gail) else None
        actions = {"The expert's action": shown[ACTION], "The policy's action": self._decide(observation)[ACTION]}
        return {"imitation": imitation_plots.draw_actions(task, shown, actions, rewards)}


class CloningTrainer(ImitationTrainer):
    agent: Cloning

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        settings = self.agent.settings
        return fit(lambda _: (self.agent.learn(clock.position), settings.updates * settings.batch_size), clock)


class InverseTrainer(ImitationTrainer):
    agent: InverseRl

    def __init__(self, job: ImitationJob) -> None:
        super().__init__(job)
        assert job.mdp is not None
        self._mdp = job.mdp
        self.agent.plan_on(job.mdp, self._features())

    def _features(self) -> Any:
        mdp, function = self._mdp, self._job.source.user_functions.get(REWARD_FEATURES)
        if function is not None:
            return user_numbers(function, REWARD_FEATURES, mdp.task, mdp.observations())
        kinds = states = np.arange(len(mdp.start))
        if self.agent.settings.reward_features == "letters" and mdp.layout is not None and mdp.layout.flat[0]:
            kinds = np.unique(mdp.layout.ravel(), return_inverse=True)[1]
            # A start is plain ground. With a weight of its own, it could be made a place to stay for ever.
            kinds[mdp.layout.ravel() == START] = np.bincount(kinds[mdp.reachable()]).argmax()
        return sparse.csr_array((np.ones(len(states)), (states, kinds)))

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        return fit(lambda _: (self.agent.learn(clock.position), 1), clock)

    def _update_variables(self) -> None:
        self.agent.publish()

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        return Evaluation(steps, super()._assess(steps, summaries).mean, self.agent.converged, promoted=True)

    def _figures(self) -> dict[str, bytes]:
        mdp, demonstrations = self._mdp, self._demonstrations
        (rewards,), actions = self.agent.table.network.get_weights(), self._decide(mdp.observations())[ACTION]
        return {"reward": imitation_plots.draw_reward(mdp, mdp.numbers_of(demonstrations)[0], rewards[:, 0], actions)}
