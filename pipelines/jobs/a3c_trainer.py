"""The Trainer for A3C, whose workers do all the acting and learning."""

from collections.abc import Generator

from ...agents.a3c import A3c
from ..loops.clock import Clock, Outcome
from ..scaling.asynchronous import interact_asynchronously
from .environment_trainer import EnvironmentTrainer


class A3cTrainer(EnvironmentTrainer):
    agent: A3c

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        given = self._job.workers
        workers = given.or_else(self.agent.settings.workers if given.on_ray else self.agent.workers)
        return interact_asynchronously(self.agent, self._recipe(), workers, clock)
