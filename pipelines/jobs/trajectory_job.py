"""The job of the agents that optimise controllers along whole episodes."""

import itertools
from collections.abc import Generator, Iterator, Mapping
from contextlib import closing
from typing import Any

import msgspec

from ...agents.ilqg import Ilqg
from ...agents.trajectories import TrajectoryAgent
from ...core.errors import UserError
from ...core.records import concatenate, take
from ...core.seeds import Purpose, seeds_for
from ...environments.rounds import Rounds, examine
from ...networks.convolutional import feature_points, locate_points
from ..algorithms import Algorithm
from ..config import Config
from ..episodes import trace_episode
from ..loops.clock import Clock, Outcome
from ..loops.interact import interact
from ..plots.control_plots import COLUMNS, draw_points, draw_trajectories
from .environment_job import EnvironmentJob
from .environment_trainer import EnvironmentTrainer

MOST_PLANS_DRAWN = 32


class TrajectoryJob(EnvironmentJob):
    agent_type: type[TrajectoryAgent]

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> Config[Any]:
        config = super().configure(algorithm, settings)
        if "num_envs" in settings and config.num_envs != config.agent.starts:
            raise UserError("This algorithm has one environment for each start. Set agent.starts, and not num_envs.")
        return msgspec.structs.replace(config, num_envs=config.agent.starts)


class TrajectoryTrainer(EnvironmentTrainer):
    agent: TrajectoryAgent

    def __init__(self, job: TrajectoryJob) -> None:
        super().__init__(job, plant=examine(job.source, job.config.agent.horizon, job.agent_type.may_hide_state))

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        seeds = self._starts()
        with closing(Rounds(self._job.source, self.agent.plant, self.agent.settings.starts, seeds)) as rounds:
            yield from interact(self.agent, rounds, next(seeds), clock)

    def _starts(self) -> Iterator[list[int]]:
        first = 0 if self.agent.fixed_starts else self.resumed_from
        for offset in itertools.count(first, not self.agent.fixed_starts):
            yield seeds_for(Purpose.TRAINING, self._record.seed, self.agent.settings.starts, offset)


class IlqgTrainer(TrajectoryTrainer):
    agent: Ilqg

    def _figures(self) -> dict[str, bytes]:
        plans = self.agent.episodes()[:MOST_PLANS_DRAWN]
        return {"plans": draw_trajectories("The plan from each start", plans)} if plans else {}


class GpsTrainer(TrajectoryTrainer):
    def _figures(self) -> dict[str, bytes]:
        agent, source = self.agent, self._job.source
        seeds = seeds_for(Purpose.SELECTION, self._record.seed, COLUMNS)
        episodes = [trace_episode(source, self._decide, seed, agent.plant.horizon) for seed in seeds]
        images = [part for part in source.task.parts if part.is_image]
        names = ["reward", "action", *(part.name for part in source.task.parts if part not in images)]
        lines = [{name: episode[name] for name in names} for episode in episodes]
        figures = {"episodes": draw_trajectories("The policy, from new starts", lines)}
        if feature_points(agent.policy.network):
            firsts = concatenate([take(episode, slice(1)) for episode in episodes])
            points = locate_points(agent.policy.network, firsts)
            figures["points"] = draw_points(images[0], firsts[images[0].name], points)
        return figures
