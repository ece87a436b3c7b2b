"""Reads the commands and Python blocks of the README and docs, and runs them with small budgets.

`python tests/manual.py PAGE...` runs pages in a temporary folder, against whichever miai that Python has.
"""

import re
import shlex
import shutil
import socket
import subprocess
import sys
import tempfile
import time
from contextlib import ExitStack, chdir
from functools import partial
from pathlib import Path
from unittest import mock

import msgspec
from typer.testing import CliRunner

import miai
from miai.cli.commands import app
from miai.pipelines.algorithms import find_algorithm
from miai.pipelines.overrides import flatten
from miai.pipelines.user_inputs import optional_module

ROOT = Path(__file__).resolve().parents[1]
PAGES = {page.stem: page for page in (ROOT / "README.md", *sorted((ROOT / "docs").glob("*.md")))}
# They install packages, need Docker or a cluster, or are measurements.
NOT_RUN = re.compile(r"^(make|pip|docker|python benchmarks/)|--ray-address auto")
# The options that choose each server's ports, with their defaults.
SERVERS = {
    "miai serve": {"--grpc-port": "8500", "--rest-port": "8501"},
    "miai play": {"--port": "8000"},
    "tensorboard": {"--port": "6006"},
}
STEPS = {"alphazero": 48, "alphago": 2_000, "td-gammon": 2_000, "maxent-irl": 1}
# For whichever algorithm has them.
SMALL = {
    "num_envs": 4,
    "agent.learning_starts": 32,
    "agent.rollout_steps": 8,
    "agent.batch_size": 16,
    "agent.replay_size": 2_000,
    "agent.updates": 2,
    "agent.starts": 2,
    "agent.episodes": 2,
    "search.batch": 4,
    "search.simulations": 4,
    "games.batch_size": 16,
    "reinforce.batch_size": 2,
    "evaluation.max_steps": 20,
    "evaluation.periodic_max_steps": 20,
} | {
    f"evaluation.{prefix}{key}": 2
    for prefix in ("", "periodic_")
    for key in ("episodes", "games", "simulations", "rollouts")
}


def blocks(page):
    """The language and text of each fenced block that can be run."""
    return re.findall(r"^```(sh|python)\n(.*?)^```", page.read_text(encoding="utf-8"), re.MULTILINE | re.DOTALL)


def command_lines(block):
    """An indented line goes on from the one before."""
    lines = re.sub(r"\s*\\?\n +", " ", block).replace(" && ", "\n").splitlines()
    return [command for line in lines if (command := re.sub(r"(^|\s+)#.*", "", line))]


def _can_run(line):
    return not NOT_RUN.search(line) and all(map(shutil.which, re.findall(r"/usr/games/\w+", line)))


def settings_of(algorithm, preset=None):
    chosen = find_algorithm(algorithm)
    defaults = chosen.preset(preset or next(iter(chosen.presets)))
    return flatten(msgspec.to_builtins(chosen.job_type().configure(chosen, defaults)))


def _train(real, algorithm, env, *, settings=None, module=None, **options):
    optional_module(module)
    small = {key: SMALL[key] for key in SMALL.keys() & settings_of(algorithm).keys()}
    if "agent.starts" in small:
        del small["num_envs"]
    options |= {"steps": STEPS.get(algorithm, 256), "minutes": None}
    options |= {key: min(options[key], most) for key, most in (("seeds", 1), ("trials", 2)) if options.get(key)}
    options |= {"grid": {key: values[:2] for key, values in options["grid"].items()}} if options.get("grid") else {}
    return real(algorithm, env, settings=small | flatten(settings or {}), module=module, **options)


def _at_most(real, limits, *arguments, **options):
    return real(*arguments, **options | {key: min(options.get(key) or most, most) for key, most in limits.items()})


def _match(real, game, *players, **options):
    # AlphaGo learns from the records, and holds some of them out.
    games = 150 if options.get("records") and options["games"] > 150 else 2
    limits = {"games": games} | ({} if game == "backgammon" else {"simulations": 2})
    return _at_most(real, limits, game, *players, **options)


class Reader:
    """Follows a page from its top, as someone who has only installed miai and copied the examples."""

    def __init__(self, stack):
        self._stack, self._ports, self._names = stack, {}, {"__name__": "page"}
        shutil.copytree(ROOT / "examples", "examples")
        # As at Python's prompt, the folder that it runs in can be imported from.
        stack.enter_context(mock.patch.object(sys, "path", [str(Path.cwd()), *sys.path]))
        smaller = {
            "train": partial(_train, miai.train),
            "sweep": partial(_train, miai.sweep),
            "resume": partial(_at_most, miai.resume, {"steps": 512}),
            "evaluate": partial(_at_most, miai.evaluate, {"episodes": 2}),
            "match": partial(_match, miai.match),
        }
        stack.enter_context(mock.patch.multiple(miai, **smaller))

    def follow(self, page):
        """Yields each command or block with what it printed."""
        for language, block in blocks(page):
            if language == "python":
                exec(compile(self._on_our_ports(block), str(page), "exec"), self._names)
                yield block, ""
            else:
                yield from ((line, self._run(line)) for line in command_lines(block) if _can_run(line))

    def _on_our_ports(self, text):
        return re.sub(r"(?<=localhost:)\d+", lambda port: self._ports[port[0]], text)

    def _run(self, line):
        # `miai` must be this Python's, and TensorBoard too.
        shell = re.sub(r"(^|(?<=[ |]))miai ", f"{shlex.quote(sys.executable)} -m miai ", line)
        shell = re.sub(r"^tensorboard", f"{shlex.quote(sys.executable)} -m tensorboard.main", shell)
        for program, options in SERVERS.items():
            if line.startswith(program):
                return self._start(shlex.split(shell.rstrip("& ")), options)
        if line.startswith("miai "):
            result = CliRunner().invoke(app, shlex.split(self._on_our_ports(line))[1:], catch_exceptions=False)
            assert result.exit_code == 0, f"{line}\n{result.output}"
            return result.stdout
        process = subprocess.run(self._on_our_ports(shell), shell=True, capture_output=True, text=True, timeout=600)
        assert process.returncode == 0 and '"error"' not in process.stdout, f"{line}\n{process.stdout}{process.stderr}"
        return process.stdout

    def _start(self, words, options):
        """On free ports, until the page ends."""
        for option, default in options.items():
            with socket.create_server(("127.0.0.1", 0)) as free:
                self._ports[default] = port = str(free.getsockname()[1])
            words += [option, port]
        server = self._stack.enter_context(subprocess.Popen(words, stdout=subprocess.DEVNULL))
        self._stack.callback(server.terminate)
        while server.poll() is None:
            with socket.socket() as client:
                if client.connect_ex(("127.0.0.1", int(port))) == 0:
                    return ""
            time.sleep(0.2)
        raise AssertionError(f"{shlex.join(words)} ended with {server.returncode}")


if __name__ == "__main__":
    for name in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as folder, chdir(folder), ExitStack() as resources:
            for command, _ in Reader(resources).follow(PAGES[name]):
                print(f"{name}, {time.process_time():.0f} s: {command.splitlines()[0]}", flush=True)
