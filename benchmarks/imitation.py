"""How near the methods that learn from demonstrations come to their expert."""

import argparse
import tempfile
from contextlib import closing
from pathlib import Path

import numpy as np
from common import exact_return, train_in

import miai
from miai.core.seeds import Purpose, seeds_for
from miai.environments.sources import find_source
from miai.pipelines.episodes import Arena

ANYWHERE = {"start_anywhere": True}
# The environment, and its expert's algorithm and steps.
CONTROL = {
    "cartpole": ("CartPole-v1", "ppo", None),
    "pendulum": ("Pendulum-v1", "sac", 20_000),
    "acrobot": ("Acrobot-v1", "dqn", None),
}


def recorded(folder, expert, episodes, seed, settings=None):
    out = Path(tempfile.mkdtemp(dir=folder), "demos.npz")
    return miai.record(expert, out=out, episodes=episodes, seed=seed, settings=settings).out


def maze(folder, seeds):
    """Exact returns, as shares of the expert's: from the maze's start, and averaged over every cell as a start."""
    brief = {"evaluation.episodes": 10}
    expert = train_in(folder, "value-iteration", "Maze-v0", settings=brief).model

    def returns(model):
        return np.array([exact_return(model, "Maze-v0", starts) for starts in ({}, ANYWHERE)])

    best = returns(expert)
    # From S alone, every seed gives the same demonstrations.
    for seed, starts in (*((seed, ANYWHERE) for seed in seeds), (seeds[0], {})):
        data = recorded(folder, expert, 20, seed, {"env": starts})
        for algorithm in ("maxent-irl", "apprenticeship"):
            result = train_in(folder, algorithm, "Maze-v0", seed, data=data, settings=brief)
            shares = returns(result.model) / best
            print(
                f"{algorithm}, demonstrations from {'anywhere' if starts else 'S'}, seed {seed}: "
                f"{shares[0]:.1%} from S, {shares[1]:.1%} from anywhere; {result.train_seconds:.0f} s training",
                flush=True,
            )


def random_score(env, seed):
    source = find_source(env)
    (space := source.make(False).action_space).seed(seed)

    def decide(batch):
        return {"action": np.array([space.sample() for _ in batch["observation"]])}

    with closing(Arena(source)) as arena:
        return arena.score(decide, seeds_for(Purpose.SCORING, seed, 100), source.time_limit).mean


def control(folder, options, env, expert_algorithm, expert_steps):
    """Shares of the way from random play to the expert, all on the same 100 episodes."""
    expert = options.expert or train_in(folder, expert_algorithm, env, steps=expert_steps).model
    for seed in options.seeds:
        data = recorded(folder, expert, 10, seed)
        low, high = random_score(env, seed), miai.evaluate(expert, seed=seed).mean
        print(f"{env} seed {seed}: random {low:.1f}, expert {high:.1f}")
        results = {name: train_in(folder, name, env, seed, data=data) for name in ("bc", "gail")}
        if options.pupil:
            # With no periodic evaluations, the environment's rewards do not choose the weights.
            settings = {"agent.reward": results["gail"].model, "evaluation.every": 10**9}
            pupil = train_in(folder, expert_algorithm, env, seed, settings=settings, steps=expert_steps)
            results[f"{expert_algorithm} on gail's reward"] = pupil
        for name, result in results.items():
            share = (result.score - low) / (high - low)
            print(f"  {name}: {result.score:.1f}, {share:.1%}; {result.train_seconds:.0f} s training", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=["maze", *CONTROL])
    parser.add_argument("--seeds", type=int, nargs="+", default=[104, 105, 106])
    parser.add_argument("--expert", metavar="MODEL", help="in place of one that is trained first")
    parser.add_argument("--pupil", action="store_true", help="also train the expert's algorithm on GAIL's reward")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            maze(scratch, options.seeds) if case == "maze" else control(scratch, options, *CONTROL[case])
