"""Times every algorithm and command from start to end, at a small size and at ten times that.

The first command has an empty cache of Numba's kernels, as after an install, and fills it for the others. Python
then calls the same functions in a process that has already trained once, as in a notebook.
"""

import argparse
import itertools
import json
import os
import shutil
import subprocess
import sys
import tempfile
import time
import urllib.request
from concurrent.futures import ProcessPoolExecutor
from multiprocessing import get_context
from pathlib import Path

TENFOLD = 10
TITLES = ["Case", "First command", "Command, 1×", "Its parts", "10×", "Python, 1×", "10×"]
ACROBOT, HOPPER, SEAQUEST = "Acrobot-v1", "Hopper-v5", "ALE/Seaquest-v5"
EARLY = {"settings": {"agent.learning_starts": 500}}
# The environment, the small budget in steps, and any further options.
ALGORITHMS = {
    "dqn": (ACROBOT, 5_000),
    "reinforce": (ACROBOT, 10_000),
    "a2c": (ACROBOT, 10_000),
    "a3c": (ACROBOT, 10_000),
    "ppo": (HOPPER, 5_000),
    "trpo": (HOPPER, 5_000),
    "q-prop": (HOPPER, 5_000),
    "ddpg": (HOPPER, 1_500, EARLY),
    "sac": (HOPPER, 1_500, EARLY),
    "svg": (HOPPER, 1_500, EARLY),
    "naf": (HOPPER, 1_500, EARLY),
    "ilqg": ("Pusher-v5", 2_000),
    "gps": ("Pusher-v5", 1_000),
    "grasp": ("Grasp-v0", 800, EARLY),
    "bandit": ("Bandit-v0", 5_000),
    "q-learning": ("FrozenLake-v1", 2_000_000),
    "sarsa": ("Blackjack-v1", 20_000),
    "td-lambda": (ACROBOT, 10_000),
    "value-iteration": ("FrozenLake-v1", 1_000),
    "bc": (ACROBOT, 200_000, {"data": "acrobot.npz"}),
    "gail": (ACROBOT, 5_000, {"data": "acrobot.npz"}),
    "maxent-irl": ("FrozenLake-v1", 2, {"data": "lake.npz"}),
    "apprenticeship": ("FrozenLake-v1", 20, {"data": "lake.npz"}),
    "td-gammon": ("backgammon", 100_000),
    "alphazero": ("go7", 3_000),
    "alphago-zero": ("go7", 3_000),
    "alphago": ("go7", 20_000, {"data": "games-1"}),
}
# TensorFlow fixes its threads once a process, so each kind of network has its own.
TOWERS = ("alphazero", "alphago-zero", "alphago")


def training(algorithm, env, steps, options=None):
    places = {"out": "new/run", "push_to": "new/m"}
    return lambda n: ("train", [algorithm, env], {"steps": n * steps} | places | (options or {}))


# From the size, 1 or 10, to a function of `miai`, its arguments and its options.
CASES = {name: training(name, *case) for name, case in ALGORITHMS.items()} | {
    "dqn-atari": training("dqn", SEAQUEST, 6_000),
    "resume": lambda n: ("resume", ["new/run"], {"steps": 5_000 + n * 5_000, "push_to": "new/m"}),
    "sweep": lambda n: ("sweep", ["ppo", "CartPole-v1"], {"steps": 4_000, "seeds": n, "out": "new/sweep"}),
    "report": lambda n: ("report", [f"runs/{number}" for number in range(n)], {"out": "new/report"}),
    "evaluate": lambda n: ("evaluate", ["runs/0"], {"episodes": n * 100}),
    "evaluate-atari": lambda n: ("evaluate", ["dqn-pong"], {"episodes": n * 2}),
    "watch": lambda n: ("watch", ["dqn-pong"], {"out": "new/a.gif", "settings": {"evaluation.max_steps": n * 150}}),
    "record": lambda n: ("record", ["runs/0"], {"episodes": n * 20, "out": "new/steps.csv"}),
    "match": lambda n: (
        "match",
        ["connect4", "alphazero-connect4", "rollouts:100"],
        {"games": n * 4, "simulations": 50},
    ),
    "analyze": lambda n: ("analyze", ["alphazero-go9"], {"position": "E5 C3", "simulations": n * 800}),
    "perft": lambda n: ("perft", ["connect4", 9 if n == 1 else 10], {}),
    "inspect": lambda n: ("inspect", [f"games-{n}"], {}),
    "list": lambda n: ("catalog", [], {}),
    "engine": lambda n: ("engine", ["alphazero-go9"], {"simulations": 100}),
    "serve": lambda n: ("serve", ["runs/0"], {"rest_port": 0, "grpc_port": 0}),
    "play": lambda n: ("play", ["alphazero-connect4"], {"port": 0}),
}
# They run until they are stopped, so they are timed as processes only.
SERVERS = ("engine", "serve", "play")


def prepare():
    """What the cases read."""
    import miai

    quiet = {"push_to": "models", "progress_bar": False}
    miai.train("dqn", ACROBOT, steps=5_000, out="runs/0", **quiet)
    for number in range(1, TENFOLD):
        shutil.copytree("runs/0", f"runs/{number}")
    miai.record("runs/0", out="acrobot.npz")
    miai.record(miai.train("value-iteration", "FrozenLake-v1", out="lake", **quiet).run, episodes=50, out="lake.npz")
    for size in (1, TENFOLD):
        miai.match("go7", "random", "random", games=size * 500, records=f"games-{size}", progress_bar=False)


def afresh(function):
    shutil.rmtree("new", ignore_errors=True)
    if function == "resume":
        shutil.copytree("runs/0", "new/run")


def as_words(function, arguments, options):
    words = [sys.executable, "-m", "miai", "list" if function == "catalog" else function, *arguments]
    for key, value in options.items():
        values = [f"{name}={each}" for name, each in value.items()] if key == "settings" else [value]
        words += [word for each in values for word in ("--set" if key == "settings" else f"--{key}", each)]
    return [str(word).replace("_", "-") if str(word).startswith("--") else str(word) for word in words]


def ask(url, body):
    request = urllib.request.Request(url, json.dumps(body).encode(), {"Content-Type": "application/json"})
    with urllib.request.urlopen(request) as reply:
        return json.load(reply)


def use_server(function, process, size):
    """Ten moves, or a thousand predictions, for each unit of size."""
    if function == "engine":
        points = [f"{column}{row}" for column in "ABCDEFGHJ" for row in range(1, 10)]
        openings = list(itertools.permutations(points, 2))[: 10 * size]
        process.communicate("".join(f"clear_board\nplay b {b}\nplay w {w}\ngenmove b\n" for b, w in openings))
        return
    line = process.stdout.readline()
    if function == "serve":
        for _ in range(1_000 * size):
            ask(f"{line.split()[1]}/v1/models/dqn-acrobot-v1:predict", {"instances": [[0.5] * 6]})
    else:
        for _ in range(10 * size):
            ask(f"{line.split()[1]}api/analysis", {"model": "alphazero-connect4", "simulations": 100})
    process.terminate()


def by_command(case, size, environment=None):
    """The wall time, and for training the parts before and after the Trainer."""
    function, arguments, options = CASES[case](size)
    afresh(function)
    began, pipe = time.time(), subprocess.PIPE
    with tempfile.TemporaryFile("w+") as errors:
        with subprocess.Popen(
            as_words(function, arguments, options), stdin=pipe, stdout=pipe, stderr=errors, text=True, env=environment
        ) as process:
            use_server(function, process, size) if function in SERVERS else process.communicate()
        ended = time.time()
        if process.returncode:
            errors.seek(0)
            raise RuntimeError(f"{case} failed: {errors.read()}")
    if function != "train":
        return {"seconds": ended - began}
    (manifest,) = Path("new/run/artifacts").glob("*/trainer/manifest.json")
    trained, exported = (path.stat().st_mtime for path in (manifest, manifest.parents[1] / "exporter/manifest.json"))
    training_seconds = json.loads(manifest.read_text())["position"]["seconds"]
    parts = {"trainer": training_seconds, "export": exported - trained, "scoring": ended - exported}
    return {"seconds": ended - began, "other": ended - began - sum(parts.values())} | parts


def by_python(case, size):
    import miai

    function, arguments, options = CASES[case](size)
    afresh(function)
    options |= {"progress_bar": False} if function in ("train", "resume", "match") else {}
    began = time.monotonic()
    getattr(miai, function)(*arguments, **options)
    return time.monotonic() - began


def warm_up(case):
    """Starts TensorFlow with the threads that the case would choose."""
    import miai

    arguments, options = (
        CASES[case](1)[1:] if case else (["dqn", "CartPole-v1"], {"out": "new/run", "push_to": "new/m"})
    )
    afresh("train")
    miai.train(*arguments, **options | {"steps": 2_000, "progress_bar": False})


def python_process():
    return ProcessPoolExecutor(1, get_context("spawn"))


def measure(cases):
    """A row of cells for each case."""
    python, warmed = None, None
    for case in cases:
        with tempfile.TemporaryDirectory() as cache:
            first = by_command(case, 1, os.environ | {"NUMBA_CACHE_DIR": cache})
            shutil.copytree(cache, os.environ["NUMBA_CACHE_DIR"], dirs_exist_ok=True)
        small, large = (by_command(case, size) for size in (1, TENFOLD))
        cells = [f"{each.pop('seconds'):.1f}" for each in (first, small, large)]
        cells.insert(2, " + ".join(f"{seconds:.1f}" for seconds in small.values()))
        if case in SERVERS:
            yield [f"`{case}`", *cells, "", ""]
            continue
        if (kind := "tower" if case in TOWERS else case if case in ("dqn-atari", "grasp") else "mlp") != warmed:
            python, warmed = python_process(), kind
            python.submit(warm_up, case if kind != "mlp" else None).result()
        yield [f"`{case}`", *cells, *(f"{python.submit(by_python, case, n).result():.1f}" for n in (1, TENFOLD))]


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    parser.add_argument("cases", nargs="*", choices=[[], *CASES], metavar="CASE", help="by default, all")
    options = parser.parse_args()
    with tempfile.TemporaryDirectory() as folder:
        os.chdir(folder)
        os.environ["NUMBA_CACHE_DIR"] = str(Path(folder, "cache"))
        with python_process() as process:
            process.submit(prepare).result()
        for row in itertools.chain([TITLES], measure(options.cases or CASES)):
            print(f"| {' | '.join(row)} |", flush=True)
