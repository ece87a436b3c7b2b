"""The Trainer for TRPO, which may branch its environments."""

from collections.abc import Generator
from contextlib import closing
from functools import partial

from ...agents.trpo import Trpo
from ..loops.clock import Clock, Outcome
from ..loops.interact import interact
from ..loops.vines import grow_vines
from .environment_job import EnvironmentJob
from .environment_trainer import EnvironmentTrainer


class TrpoTrainer(EnvironmentTrainer):
    agent: Trpo

    def __init__(self, job: EnvironmentJob) -> None:
        super().__init__(job)
        if self.agent.uses_vines:
            job.source.check_branches()

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        return self._with_vines(clock) if self.agent.uses_vines else super()._loop(clock)

    def _with_vines(self, clock: Clock) -> Generator[Outcome, None, None]:
        agent, count = self.agent, self._job.config.num_envs
        with closing(self._job.source.open_here(count)) as trunk:
            yield from interact(agent, trunk, self._draw_seeds(count), clock, partial(grow_vines, agent, trunk, clock))
