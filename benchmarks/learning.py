"""Scores of the default presets through the command line. Run it on an otherwise idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path

from common import miai, miai_in_this_process

PONG = "PongNoFrameskip-v4"
CHEETAH = "HalfCheetah-v5"
IMAGINING = ["--set", "agent.imagination_steps=5"]
# Pendulum has no threshold at which a run would stop.
BRIEF_PENDULUM, LONG_PENDULUM = (["Pendulum-v1", "--steps", steps] for steps in (20_000, 150_000))

# Name: the arguments of `miai train`, and the number of seeds.
CASES = {
    "dqn-cartpole": (["dqn", "CartPole-v1"], 5),
    "reinforce-cartpole": (["reinforce", "CartPole-v1"], 5),
    "acrobot": (["dqn", "Acrobot-v1"], 3),
    "mountaincar": (["dqn", "MountainCar-v0"], 3),
    "lunarlander": (["dqn", "LunarLander-v3"], 3),
    "pong": (["dqn", PONG, "--minutes", "5"], 3),
    "pong-nature-cnn": (["dqn", PONG, "--minutes", "20", "--set", "network.cnn=nature"], 1),
    "ppo-pong": (["ppo", PONG, "--minutes", "20"], 1),
    "boxing": (["dqn", "BoxingNoFrameskip-v4", "--minutes", "20"], 1),
    "breakout": (["dqn", "BreakoutNoFrameskip-v4", "--minutes", "20"], 1),
    "freeway": (["dqn", "FreewayNoFrameskip-v4", "--minutes", "20"], 1),
    "pong-v5": (["dqn", "ALE/Pong-v5", "--minutes", "20"], 1),
    **{f"{name}-cartpole": ([name, "CartPole-v1"], 3) for name in ("a2c", "a3c", "ppo", "trpo")},
    **{f"{name}-pendulum": ([name, *BRIEF_PENDULUM], 3) for name in ("ddpg", "sac", "svg", "naf")},
    "td3-pendulum": (["ddpg", *BRIEF_PENDULUM, "--preset", "td3"], 3),
    "svg1-pendulum": (["svg", *BRIEF_PENDULUM, "--set", "agent.model_steps=1"], 3),
    **{f"{name}-pendulum": ([name, *LONG_PENDULUM], 3) for name in ("ppo", "trpo", "q-prop")},
    **{f"{name}-inverted": ([name, "InvertedPendulum-v5"], 3) for name in ("ddpg", "trpo", "q-prop")},
    "trpo-cheetah": (["trpo", CHEETAH, "--steps", 1_000_000], 1),
    "ddpg-cheetah": (["ddpg", CHEETAH, "--steps", 200_000], 1),
    **{f"{name}-cheetah-early": ([name, CHEETAH, "--steps", 200_000], 3) for name in ("trpo", "q-prop")},
    **{f"{name}-mountaincar": ([name, "MountainCar-v0"], 3) for name in ("q-learning", "sarsa", "td-lambda")},
    "naf-pendulum-early": (["naf", "Pendulum-v1", "--steps", 8_000], 3),
    "naf-pendulum-early-imagining": (["naf", "Pendulum-v1", "--steps", 8_000, *IMAGINING], 3),
}


def measure(name, first_seed, folder, run):
    arguments, count = CASES[name]
    scores = []
    for seed in range(first_seed, first_seed + count):
        place = folder / f"{name}-{seed}"
        # A push folder each, so that no run spends time on scoring another's model.
        result = run("train", *arguments, "--seed", seed, "--out", place / "run", "--push-to", place / "models")
        scores.append(result["score"])
        print(
            f"{name} seed {seed}: score {result['score']:.1f}, {result['steps']:,} steps, "
            f"{result['train_seconds']:.0f} s training, {result['command_seconds']:.0f} s in all",
            flush=True,
        )
    print(f"{name}: median {statistics.median(scores):.1f}, lowest {min(scores):.1f}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("cases", nargs="+", choices=CASES)
    parser.add_argument("--first-seed", type=int, default=104)
    parser.add_argument("--keep", type=Path, help="a folder to keep the runs and models in")
    parser.add_argument(
        "--one-process", action="store_true", help="start TensorFlow once; only for cases without images"
    )
    options = parser.parse_args()
    run = miai_in_this_process if options.one_process else miai
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            measure(case, options.first_seed, options.keep or Path(scratch), run)
