"""What the benchmarks share."""

import contextlib
import io
import json
import subprocess
import sys
import tempfile
import time
import venv
from pathlib import Path

HERE = Path(__file__).resolve().parent
WARM_UP_REPORTS = 4


def run_json(command):
    """The JSON on a command's last line of output, with its wall time as `command_seconds`."""
    started = time.monotonic()
    output = subprocess.run([str(word) for word in command], stdout=subprocess.PIPE, text=True, check=True).stdout
    return json.loads(output.splitlines()[-1]) | {"command_seconds": time.monotonic() - started}


def miai(*arguments):
    return run_json([sys.executable, "-m", "miai", *arguments, "--json"])


def miai_in_this_process(*arguments):
    """The same command, without the seconds that starting Python and TensorFlow takes."""
    from miai.cli.commands import app

    started = time.monotonic()
    with contextlib.redirect_stdout(io.StringIO()) as output:
        app([*map(str, arguments), "--json"], standalone_mode=False)
    return json.loads(output.getvalue()) | {"command_seconds": time.monotonic() - started}


def train_in(folder, algorithm, env, seed=0, **options):
    """With a push folder of its own, so that no run spends time on scoring another's model."""
    from miai import train

    place = Path(tempfile.mkdtemp(dir=folder))
    return train(algorithm, env, seed=seed, out=place / "run", push_to=place / "models", progress_bar=False, **options)


def exact_return(model, env, options=None):
    """Of an exported policy, by the environment's model, within its time limit or 1,000 steps."""
    from miai import load
    from miai.environments.mdp_reading import read_mdp
    from miai.environments.sources import find_source

    source = find_source(env, options)
    mdp = read_mdp(source)
    return mdp.expected_return(load(model).predict(mdp.observations())["action"], source.time_limit or 1000)


class Timed(Exception):
    pass


def training_rate(algorithm, env, settings, seconds):
    """Steps a second through `miai.train`, so with its logging and checkpoints, after some reports of progress."""
    from miai import train

    reports = []

    def watch(progress):
        if progress.steps > (reports[-1].steps if reports else 0):
            reports.append(progress)
        if len(reports) > WARM_UP_REPORTS and progress.seconds - reports[WARM_UP_REPORTS].seconds >= seconds:
            raise Timed

    settings = settings | {"evaluation.every": 10**9}
    with tempfile.TemporaryDirectory() as folder, contextlib.suppress(Timed):
        train(
            algorithm, env, settings=settings, steps=10**9, progress_bar=False, out=f"{folder}/run", on_progress=watch
        )
    first, last = reports[WARM_UP_REPORTS], reports[-1]
    return (last.steps - first.steps) / (last.seconds - first.seconds)


def peer_python(name):
    """The interpreter of a peer's own virtual environment, made from peers/NAME.txt on first use."""
    folder, requirements = HERE / ".peers" / name, HERE / "peers" / f"{name}.txt"
    python = folder / ("Scripts" if sys.platform == "win32" else "bin") / "python"
    installed = folder / "installed.txt"
    if not installed.exists() or installed.read_text() != requirements.read_text():
        venv.create(folder, with_pip=True)
        subprocess.run([python, "-m", "pip", "install", "--quiet", "-r", requirements], check=True, cwd=HERE.parent)
        installed.write_text(requirements.read_text())
    return python
