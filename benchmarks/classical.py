"""Q-learning beside value iteration and a plain NumPy loop, the cliff's paths, bandits, and TD-Gammon's strength."""

import argparse
import statistics
import tempfile
import time

import gymnasium
import numpy as np
from common import exact_return, train_in

import miai

TABLES = ("FrozenLake8x8-v1", "CliffWalking-v1", "Taxi-v4")
CLIFF_GOAL, CLIFF_WIDTH = 47, 12


def plain_rate(env_id, steps=100_000):
    """Steps a second of the textbook's Q-learning."""
    env, rng = gymnasium.make(env_id), np.random.default_rng(0)
    table, (state, _) = np.zeros((env.observation_space.n, env.action_space.n)), env.reset(seed=0)
    started = time.process_time()
    for _ in range(steps):
        action = int(rng.integers(table.shape[1]) if rng.random() < 0.1 else table[state].argmax())
        successor, reward, terminated, truncated, _ = env.step(action)
        table[state, action] += 0.1 * (reward + 0.99 * (not terminated) * table[successor].max() - table[state, action])
        state = env.reset()[0] if terminated or truncated else successor
    return steps / (time.process_time() - started)


def tables(folder, options):
    """The rate is over the whole Trainer, with its evaluations, checkpoints and logs, up to its last report."""
    for env in TABLES:
        best, plain, returns, rates = (
            exact_return(train_in(folder, "value-iteration", env).model, env),
            plain_rate(env),
            [],
            [],
        )
        for seed in options.seeds:
            reports, started = [], time.process_time()
            result = train_in(
                folder, "q-learning", env, seed, on_progress=lambda _, to=reports: to.append(time.process_time())
            )
            returns.append(exact_return(result.model, env))
            rates.append(result.steps / (reports[-1] - started))
        rate = statistics.median(rates)
        print(
            f"{env}: value iteration {best:.4f}, Q-learning {np.round(returns, 4)}; {rate:,.0f} steps a CPU second, "
            f"the plain loop {plain:,.0f}, ratio {rate / plain:.0f}",
            flush=True,
        )


def cliff(folder, options):
    env = gymnasium.make("CliffWalking-v1")
    for algorithm in ("q-learning", "sarsa"):
        for seed in options.seeds:
            model, path = miai.load(train_in(folder, algorithm, "CliffWalking-v1", seed).model), [env.reset(seed=0)[0]]
            while path[-1] != CLIFF_GOAL and len(path) < 100:
                path.append(env.step(model.act(path[-1]))[0])
            above = sorted({3 - cell // CLIFF_WIDTH for cell in path if 2 <= cell % CLIFF_WIDTH <= 9})
            print(f"{algorithm} seed {seed}: {len(path) - 1} steps, {above} rows above the cliff's middle", flush=True)


def bandits(folder, options):
    """Each seed has ten arms of its own."""
    for rule in ("ucb", "greedy"):
        for seed in options.seeds:
            result = train_in(
                folder, "bandit", "Bandit-v0", seed, settings={"env.testbed": seed, "agent.exploration": rule}
            )
            means = gymnasium.make("Bandit-v0", testbed=seed).unwrapped.means
            chosen = means[miai.load(result.model).act(0)]
            print(f"{rule} seed {seed}: its arm pays {means.max() - chosen:.2f} less than the best", flush=True)


def gammon(folder, options):
    for seed in options.seeds:
        started = time.process_time()
        result = train_in(folder, "td-gammon", "backgammon", seed, steps=options.steps)
        seconds = f"{result.train_seconds:.0f} s training, {time.process_time() - started:.0f} s of CPU in all"
        print(f"seed {seed}: {result.steps:,} plays, {seconds}")
        for rival in ("random", f"gnubg:{options.gnubg}"):
            match = miai.match("backgammon", result.model, rival, games=options.games, opening=0, seed=seed)
            print(f"  against {rival}: {match}", flush=True)


if __name__ == "__main__":
    cases = {case.__name__: case for case in (tables, cliff, bandits, gammon)}
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=cases)
    parser.add_argument("--seeds", type=int, nargs="+", default=[104, 105, 106])
    parser.add_argument("--steps", type=float, help="TD-Gammon's budget, in place of its preset's")
    parser.add_argument("--games", type=int, default=1000)
    parser.add_argument("--gnubg", default="/usr/games/gnubg", metavar="COMMAND")
    arguments = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for name in arguments.cases:
            cases[name](scratch, arguments)
