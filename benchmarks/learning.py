"""Scores of the default presets through the command line. Run it on an otherwise idle machine."""

import argparse
import statistics
import tempfile
from pathlib import Path

from common import miai

PONG = "PongNoFrameskip-v4"

# Name: the arguments of `miai train`, and the number of seeds.
CASES = {
    "dqn-cartpole": (["dqn", "CartPole-v1"], 5),
    "reinforce-cartpole": (["reinforce", "CartPole-v1"], 5),
    "acrobot": (["dqn", "Acrobot-v1"], 3),
    "mountaincar": (["dqn", "MountainCar-v0"], 3),
    "lunarlander": (["dqn", "LunarLander-v3"], 3),
    "pong": (["dqn", PONG, "--minutes", "5"], 3),
    "pong-nature-cnn": (["dqn", PONG, "--minutes", "20", "--set", "network.cnn=nature"], 1),
    "boxing": (["dqn", "BoxingNoFrameskip-v4", "--minutes", "20"], 1),
    "breakout": (["dqn", "BreakoutNoFrameskip-v4", "--minutes", "20"], 1),
    "freeway": (["dqn", "FreewayNoFrameskip-v4", "--minutes", "20"], 1),
    "pong-v5": (["dqn", "ALE/Pong-v5", "--minutes", "20"], 1),
}


def measure(name, first_seed, folder):
    arguments, count = CASES[name]
    scores = []
    for seed in range(first_seed, first_seed + count):
        place = folder / f"{name}-{seed}"
        # A push folder each, so that no run spends time on scoring another's model.
        result = miai("train", *arguments, "--seed", seed, "--out", place / "run", "--push-to", place / "models")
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
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as scratch:
        for case in options.cases:
            measure(case, options.first_seed, options.keep or Path(scratch))
