"""Whole episodes of a fixed policy, for scores and pictures."""

from collections.abc import Callable, Iterator, Sequence
from contextlib import closing
from dataclasses import dataclass
from typing import TypeAlias

import numpy as np

from ..core.recall import Recall
from ..core.records import Arrays, Step, concatenate, take
from ..core.scores import Score
from ..environments.batch import EnvironmentBatch
from ..environments.sources import Source

MAX_EPISODES = 1_000_000
# For an environment with no time limit of its own.
DEFAULT_CAP = 10_000

# From a batch of observations to outputs that hold `action`.
Decide: TypeAlias = Callable[[Arrays], Arrays]
# Takes an episode's number, an observation, the action and its step, as batches of one, and whether it is the last.
OnStep: TypeAlias = Callable[[int, Arrays, np.ndarray, Step, bool], None]


def step_cap(source: Source, setting: int | None, default: int = DEFAULT_CAP) -> int:
    return setting or source.time_limit or default


@dataclass(slots=True)
class Lane:
    environment: EnvironmentBatch
    # None once no episode is left for it.
    episode: int | None
    observation: Arrays


class Arena:
    """Separate environments that play seeded episodes side by side, and share each call of the policy.

    An episode depends on its seed alone, and all are played out, so short ones are not favoured.
    """

    def __init__(self, source: Source, fixed_batch: bool = False) -> None:
        """With `fixed_batch`, idle environments stay in the batch, so that a compiled policy sees one shape."""
        self._source, self._fixed_batch = source, fixed_batch
        self._environments: list[EnvironmentBatch] = []

    def score(self, decide: Decide, seeds: Sequence[int], max_steps: int, on_step: OnStep | None = None) -> Score:
        width = min(len(seeds), self._source.lanes())
        while len(self._environments) < width:
            self._environments.append(self._source.open(1))
        lanes = [Lane(each, n, each.reset([seeds[n]])) for n, each in enumerate(self._environments[:width])]
        waiting, recall = iter(range(width, len(seeds))), Recall()
        returns, lengths, capped = [0.0] * len(seeds), [0] * len(seeds), 0
        while playing := [(row, lane, lane.episode) for row, lane in enumerate(lanes) if lane.episode is not None]:
            actions = recall.decide(decide, concatenate([lane.observation for lane in lanes]))["action"]
            for row, lane, _ in playing:
                lane.environment.send(actions[row : row + 1])
            for row, lane, episode in playing:
                step = lane.environment.receive()
                returns[episode] += step.reward.item()
                lengths[episode] += 1
                ended = step.terminated.item() or step.truncated.item()
                last = ended or lengths[episode] >= max_steps
                if on_step is not None:
                    on_step(episode, lane.observation, actions[row : row + 1], step, last)
                lane.observation = step.observation
                if last:
                    capped += not ended
                    recall.forget(row)
                    lane.episode = next(waiting, None)
                    if lane.episode is not None:
                        lane.observation = lane.environment.reset([seeds[lane.episode]])
            if not self._fixed_batch:
                rows = [row for row, lane in enumerate(lanes) if lane.episode is not None]
                lanes, recall.inputs = [lanes[row] for row in rows], take(recall.inputs, np.array(rows, int))
        return Score.of(returns, capped)

    def close(self) -> None:
        for environment in self._environments:
            environment.close()


def film_episode(
    source: Source, decide: Decide, seed: int, max_steps: int, stride: int = 1
) -> Iterator[tuple[np.ndarray, float]]:
    """Every `stride`-th picture of an episode, with the return once its step is taken; none if it cannot draw."""
    with closing(source.open_to_draw()) as environment:
        observation, total, recall = environment.reset([seed]), 0.0, Recall()
        for index in range(max_steps):
            picture = environment.render() if index % stride == 0 else None
            if index == 0 and picture is None:
                return
            step = environment.step(recall.decide(decide, observation)["action"])
            observation, total = step.observation, total + step.reward.item()
            if picture is not None:
                yield picture, total
            if step.ended.item():
                return


def trace_episode(source: Source, decide: Decide, seed: int, max_steps: int) -> Arrays:
    """A row a step: the observation, all that the policy made of it, and the `reward`."""
    with closing(source.open_here(1)) as environment:
        observation, recall, rows = environment.reset([seed]), Recall(), []
        for _ in range(max_steps):
            outputs = recall.decide(decide, observation)
            step = environment.step(outputs["action"])
            rows.append(observation | outputs | {"reward": step.reward})
            if step.ended.item():
                break
            observation = step.observation
    return concatenate(rows)
