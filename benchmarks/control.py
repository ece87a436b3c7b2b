"""iLQG, guided policy search and grasping, with the default presets. Run `grasp` and `pixels` apart from the others."""

import argparse
import math
import statistics
import tempfile
import time
from functools import partial
from pathlib import Path

import gymnasium
import numpy as np
from common import HERE

import miai

KNOWN_PENDULUM = HERE.parent / "examples" / "known_pendulum.py"
REACHER, GOAL = "Reacher-v5", -6
NEW_STARTS, NEW_SCENES = 100, 500


class Masses(gymnasium.Env):
    """Two masses on a spring, with a force on each, and a quadratic cost."""

    A = np.eye(4) + 0.1 * np.array([[0, 0, 1, 0], [0, 0, 0, 1], [-1, 1, 0, 0], [1, -1, 0, 0]])
    B, STEPS = 0.1 * np.eye(4, 2, -2), 40
    observation_space, action_space = gymnasium.spaces.Box(-np.inf, np.inf, (4,)), gymnasium.spaces.Box(-5, 5, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.state, self.steps = self.np_random.uniform(-1, 1, 4), 0
        return self.state, {}

    def step(self, action):
        (self.state, reward), self.steps = self.dynamics(self.state, action), self.steps + 1
        return self.state, reward, self.steps == self.STEPS, False, {}

    def dynamics(self, states, actions):
        return states @ self.A.T + actions @ self.B.T, -np.vecdot(states, states) - np.vecdot(actions, actions)


def train(label, algorithm, env, seed, folder, **options):
    place, started = Path(tempfile.mkdtemp(dir=folder)), time.process_time()
    result = miai.train(algorithm, env, seed=seed, out=place / "run", push_to=place, progress_bar=False, **options)
    seconds = time.process_time() - started
    print(f"{label}, seed {seed}: score {result.score:.2f}, {result.steps:,} steps, {seconds:.0f} s of CPU", flush=True)
    return result


def riccati(seeds, train):
    value, gains, a, b = np.zeros((4, 4)), [], Masses.A, Masses.B
    for _ in range(Masses.STEPS):
        gains.insert(0, -np.linalg.solve(np.eye(2) + b.T @ value @ b, b.T @ value @ a))
        value = np.eye(4) + a.T @ value @ (a + b @ gains[0])
    for dynamics in ("known", "fitted"):
        for seed in seeds:
            settings = {"agent.dynamics": dynamics, "agent.detour": 1e6}
            model = miai.load(train(dynamics, "ilqg", Masses, seed, steps=30_000, settings=settings).model)
            states, errors = np.random.default_rng(seed).uniform(-1, 1, (NEW_STARTS, 4)), []
            for step, gain in enumerate(gains):
                actions = model.predict({"observation": states, "state": np.full((NEW_STARTS, 1), step)})["action"]
                errors.append(np.abs(actions - states @ gain.T).max())
            print(f"  largest difference from the Riccati action: {max(errors):.1e}")


def ends_upright(model, seed=None):
    """Within 0.1 rad for the last 20 steps. Without a seed, it starts hanging at rest."""
    env, angles = gymnasium.make("Pendulum-v1"), []
    observation, _ = env.reset(seed=seed)
    if seed is None:
        env.unwrapped.state, observation = np.array([np.pi, 0]), np.array([-1, 0, 0])
    model.reset()
    for _ in range(200):
        observation = env.step(model.act(observation))[0]
        angles.append(abs(math.atan2(observation[1], observation[0])))
    return max(angles[-20:]) < 0.1


def pendulum(seeds, train):
    for label, module in (("known", KNOWN_PENDULUM), ("fitted", None)):
        for seed in seeds:
            model = miai.load(train(label, "ilqg", "Pendulum-v1", seed, module=module).model)
            upright = sum(ends_upright(model, start) for start in range(NEW_STARTS))
            print(f"  upright from {upright} of {NEW_STARTS} new starts; from hanging at rest: {ends_upright(model)}")


def reacher(seeds, train):
    stopping = {"every": 250, "periodic_episodes": 100, "solved_score": GOAL, "settling": 0.01}
    racers = {"ddpg": ("ddpg", {}), "ddpg, starting early": ("ddpg", {"learning_starts": 500}), "gps": ("gps", {})}
    medians = {}
    for label, (algorithm, agent) in racers.items():
        runs = (train(label, algorithm, REACHER, s, settings={"evaluation": stopping, "agent": agent}) for s in seeds)
        curves = (miai.inspect(result.run).evaluations for result in runs)
        steps = [next((each.steps for each in curve if each.mean >= GOAL), math.inf) for curve in curves]
        medians[label] = statistics.median(steps)
        print(f"{label} first scores {GOAL} after {steps} steps")
    for label in ("ddpg", "ddpg, starting early"):
        for seed in seeds:
            train(f"gps with a third of the steps of {label}", "gps", REACHER, seed, steps=medians[label] // 15 * 5)


def pixels(seeds, train):
    for seed in seeds:
        train("gps", "gps", "PixelReacher-v0", seed)


def random_grasps(moves):
    env, successes = gymnasium.make("Grasp-v0", moves=moves), 0
    env.action_space.seed(0)
    for seed in range(NEW_SCENES):
        env.reset(seed=seed)
        successes += sum(env.step(env.action_space.sample())[1] for _ in range(moves))
    return successes / NEW_SCENES


def grasp(seeds, train):
    print(f"random grasps: {random_grasps(4):.1%} after four moves, {random_grasps(1):.1%} after one")
    for seed in seeds:
        score = partial(miai.evaluate, train("grasp", "grasp", "Grasp-v0", seed).model, episodes=NEW_SCENES, seed=seed)
        print(f"  servoing: {score().mean:.1%}; open loop: {score(settings={'env.moves': 1}).mean:.1%}")


CASES = {case.__name__: case for case in (riccati, pendulum, reacher, pixels, grasp)}

if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--seeds", type=int, nargs="+", default=[104, 105, 106])
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs and models in")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            CASES[case](options.seeds, partial(train, folder=options.keep or scratch))
