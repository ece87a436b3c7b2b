"""The Trainer for an agent that acts in environments."""

from collections.abc import Callable, Generator, Iterable
from contextlib import closing
from functools import partial
from typing import TYPE_CHECKING, Any

import numpy as np
from msgspec.structs import replace

from ...agents.base import UNCHANGED, Agent, Context, Rewards
from ...agents.compiled import make_compiler
from ...agents.placement import Placement, place
from ...agents.uniform_replay import longest_excerpt
from ...core.records import Arrays, Task
from ...core.schedules import Budget
from ...core.seeds import Purpose, seeds_for
from ...networks.torsos import NetworkBuilder, UserNetwork
from ..checkpoints import Evaluation
from ..config import Config
from ..episodes import Arena, Decide, film_episode, step_cap
from ..loops.clock import Clock, Outcome
from ..loops.interact import interact
from ..scaling.acting import Recipe
from ..scaling.actors import learn_from_actors
from ..summaries import SummaryWriter
from ..trainer import Trainer
from .rewards import rewards_for

if TYPE_CHECKING:
    from .environment_job import EnvironmentJob

PERIODIC_CAP = 2_000
ANIMATION_STEPS, ANIMATION_STRIDE = 400, 4


def build_agent(
    make_agent: Callable[[Context, Any], Agent],
    config: Config[Any],
    task: Task,
    user_network: UserNetwork | None,
    placement: Placement,
    rng: np.random.Generator,
    rewards: Rewards = UNCHANGED,
) -> Any:
    networks = NetworkBuilder(task, config.network, user_network, placement.bfloat16)
    context = Context(task, networks, config.optimizer, config.num_envs, placement.xla, rng, rewards)
    return make_agent(context, config.agent)


def build_for_worker(
    agent_type: type[Agent],
    config: Config[Any],
    task: Task,
    user_network: UserNetwork | None,
    rng: np.random.Generator,
    rewards: Rewards = UNCHANGED,
) -> Any:
    placement = place(config.hardware.of_a_worker(), task, config.network, 0)
    if agent_type.off_policy:
        # It holds one order at a time.
        held = config.num_envs * (2 * config.order_steps + 8)
        config = replace(config, agent=replace(config.agent, replay_size=min(held, config.agent.replay_size)))
    return build_agent(agent_type, config, task, user_network, placement, rng, rewards)


class EnvironmentTrainer(Trainer):
    agent: Agent

    def __init__(self, job: "EnvironmentJob", **agent_arguments: Any) -> None:
        self._job, config, task = job, job.config, job.source.task
        # First, because TensorFlow fixes its threads when it starts.
        self._placement = place(config.hardware, task, config.network, job.source.busy_cores)
        super().__init__(job.record, config.checkpoint_seconds, config.evaluation.every)
        self._rewards = rewards_for(job.source, config.agent.reward)
        make_agent = partial(job.agent_type, **agent_arguments)
        self.agent = build_agent(make_agent, config, task, job.user_network, self._placement, self._rng, self._rewards)
        self._arena = self._resources.enter_context(closing(Arena(job.source, fixed_batch=True)))

    def _loop(self, clock: Clock) -> Generator[Outcome, None, None]:
        config, workers = self._job.config, self._job.workers
        if workers.asked_for:
            order_steps = min(config.order_steps, longest_excerpt(config.agent.replay_size, config.num_envs))
            yield from learn_from_actors(self.agent, self._recipe(), workers, order_steps, clock)
        else:
            with closing(self._job.source.open(config.num_envs)) as environments:
                yield from interact(self.agent, environments, self._draw_seeds(config.num_envs), clock)

    def _recipe(self) -> Recipe:
        job = self._job
        build = partial(
            build_for_worker, job.agent_type, job.config, job.source.task, job.user_network, rewards=self._rewards
        )
        return Recipe(build, job.source, job.config.num_envs, self._draw_seeds)

    def _budget(self) -> Budget:
        """Once the task is solved, a run that may stop runs its schedules out soon, which settles the policy."""
        budget, solved_at = self._record.budget, self.state.solved_at()
        if not budget.stop_when_solved or budget.steps is None or solved_at is None:
            return budget
        return Budget(min(budget.steps, round(solved_at * (1 + self._job.config.evaluation.settling))))

    def _decide(self, observation: Arrays) -> Arrays:
        return self._unless_stopped(self.agent.decide, observation)

    def _unless_stopped(self, decide: Decide, observation: Arrays) -> Arrays:
        self._stop.check()
        return decide(observation)

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        seeds = seeds_for(Purpose.SELECTION, self._record.seed, self._job.config.evaluation.periodic_episodes)
        score = self._arena.score(self._decide, seeds, self._periodic_cap())
        return self._verdict(steps, score.mean, (score.interval or [score.mean])[0], summaries)

    def _periodic_cap(self) -> int:
        settings = self._job.config.evaluation
        return step_cap(self._job.source, settings.periodic_max_steps or settings.max_steps, PERIODIC_CAP)

    def _verdict(self, steps: int, mean: float, at_least: float, summaries: SummaryWriter) -> Evaluation:
        given = self._job.config.evaluation.solved_score
        goal = self._job.source.solved_score if given is None else given
        summaries.scalars(steps, {"evaluation/return": mean})
        return Evaluation(steps, mean, goal is not None and steps > 0 and at_least >= goal)

    def _pictures(self) -> tuple[Iterable[np.ndarray], float]:
        source, (seed,) = self._job.source, seeds_for(Purpose.SELECTION, self._record.seed, 1)
        # For one episode, XLA would take longer to compile than it saves.
        plain = make_compiler(self.agent.variables, xla=False).compile(self.agent.policy)
        film = film_episode(source, partial(self._unless_stopped, plain), seed, ANIMATION_STEPS, ANIMATION_STRIDE)
        return (picture for picture, _ in film), source.frames_per_second / ANIMATION_STRIDE
