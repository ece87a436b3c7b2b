"""The memory of a full Atari replay, its sampling time beside a small one's, and its checkpoints' cost."""

import tempfile
import time
from contextlib import closing
from pathlib import Path

import numpy as np
import psutil

from miai.agents.prioritized_replay import PrioritizedReplay
from miai.agents.uniform_replay import UniformReplay
from miai.environments.sources import find_source
from miai.pipelines.checkpoints import Checkpoints, TrainingState

ENVS = 16


def recorded_steps(source, rng):
    with closing(source.open(ENVS)) as games:
        first = games.reset(range(ENVS))
        actions = rng.integers(source.task.action_count, size=(250, ENVS))
        return first, [(action, games.step(action)) for action in actions]


def fill(replay, steps, count):
    for index in range(count // ENVS):
        action, step = steps[index % len(steps)]
        replay.add(action, step, step.terminated)


def seconds(function, *arguments, repeats=1):
    started = time.perf_counter()
    for _ in range(repeats):
        function(*arguments)
    return (time.perf_counter() - started) / repeats


def main():
    source, rng = find_source("PongNoFrameskip-v4"), np.random.default_rng(0)
    first, steps = recorded_steps(source, rng)
    for kind, extra in ((UniformReplay, ()), (PrioritizedReplay, (0.6,))):
        for capacity in (10_000, 1_000_000):
            before = psutil.Process().memory_info().rss
            replay = kind(source.task, ENVS, capacity, 5, 0.99, rng, *extra)
            replay.start(first)
            fill(replay, steps, capacity + 1000)
            grown = psutil.Process().memory_info().rss - before
            replay.sample(1, 32)
            sample = seconds(replay.sample, 1, 32, repeats=2000)
            print(f"{kind.__name__} of {capacity:,}: {grown / 1e9:.2f} GB, {sample * 1e6:.0f} µs a batch of 32")
            if kind is UniformReplay and capacity == 1_000_000:
                with tempfile.TemporaryDirectory() as folder:
                    save = Checkpoints(Path(folder)).save
                    whole = seconds(save, TrainingState(), {}, replay)
                    fill(replay, steps, 30_000)
                    new = seconds(save, TrainingState(), {}, replay)
                    print(f"  checkpoint: {whole:.2f} s for all of it, {new:.2f} s for 30,000 new steps")
            del replay


if __name__ == "__main__":
    main()
