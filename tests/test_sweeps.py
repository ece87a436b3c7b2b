import json
import signal
import subprocess
import time
import tomllib
from concurrent.futures import Future
from pathlib import Path

import pytest
from helpers import QUICK, QUICK_AGENT, TASKS, command, quick_arguments
from hypothesis import given
from hypothesis import strategies as st

import miai
from miai.core.errors import WorkerDied
from miai.pipelines.config import convert_config
from miai.pipelines.jobs.game_config import GameConfig
from miai.pipelines.overrides import flatten, merge
from miai.pipelines.scaling import cluster
from miai.pipelines.sweeps.records import as_toml
from miai.pipelines.sweeps.run_worker import News
from miai.pipelines.sweeps.spaces import parse_spaces


class Pretender(cluster.Link):
    """Scores −(x − 3)² + seed, in four evaluations. It fails on a negative x, and dies on an x of 99."""

    begun, stopped, patience = [], [], None

    def call(self, method, *arguments):
        future = Future()
        try:
            future.set_result(None if method == "start" else getattr(self, method)(*arguments))
        except WorkerDied as death:
            future.set_exception(death)
        return future

    def begin(self, run, settings, seed):
        if len(self.begun) == self.patience:
            raise KeyboardInterrupt
        self.begun.append((settings, seed))
        if (x := settings.get("x", 0)) < 0:
            return News([], True, error="x is negative.")
        run.mkdir(parents=True, exist_ok=True)
        self.x, self.score, self.reports = x, seed - (x - 3) ** 2, 0
        return News([])

    def report(self, stop):
        self.reports += 1
        if self.x == 99:
            raise WorkerDied("Out of memory.")
        if stop:
            self.stopped.append(self.reports)
            return News([], True)
        return News([self.score] * self.reports, self.reports == 4, self.score if self.reports == 4 else None)

    def close(self, patient):
        pass


@pytest.fixture
def pretend(monkeypatch):
    monkeypatch.setattr(cluster.Processes, "start", lambda self: Pretender())
    monkeypatch.setattr(Pretender, "begun", [])
    monkeypatch.setattr(Pretender, "stopped", [])
    return lambda workers=2, **options: miai.sweep("dqn", "CartPole-v1", workers=workers, **options)


def test_values_are_read_as_lists_and_ranges():
    lines = ["a=1,2.5", "b=huber, squared", "c=[64],[64,64]", "d=none,3", "e=1e-4:.1:log", "f=1:9", "g=7"]
    expected = [[1, 2.5], ["huber", "squared"], [[64], [64, 64]], [None, 3], (1e-4, 0.1, "log"), (1, 9), [7]]
    assert list(parse_spaces("--search", lines).values()) == expected


TEXT = st.text("a é😀\"'\\\n\x00\x7f=#[")
PLAIN = st.booleans() | st.integers(-(2**62), 2**62) | st.floats(allow_nan=False, allow_infinity=False) | TEXT


@given(TEXT.filter(bool), st.recursive(PLAIN, st.lists, max_leaves=4))
def test_a_config_file_reads_back_as_it_was(key, value):
    assert flatten(merge(tomllib.loads(as_toml({f"env.{key}": value})))) == {f"env.{key}": value}


def test_a_config_file_can_say_none():
    assert convert_config(GameConfig(), tomllib.loads(as_toml({"agent.gate": None}))).agent.gate is None


def test_a_grid_runs_each_combination_once_through_a_stop_and_more_seeds(pretend, monkeypatch):
    options = {"grid": {"x": [1, 3, 4], "y": ["a", "b"]}, "settings": {"agent": {"discount": 0.5}, "x": 7}}
    monkeypatch.setattr(Pretender, "patience", 5)
    with pytest.raises(KeyboardInterrupt):
        pretend(seeds=2, workers=1, **options)
    monkeypatch.setattr(Pretender, "patience", None)
    assert pretend(seeds=2, **options).best.score.iqm == 0.5
    result = pretend(seeds=3, **options)
    runs = sorted((settings["x"], settings["y"], seed) for settings, seed in Pretender.begun)
    assert runs == [(x, y, seed) for x in (1, 3, 4) for y in "ab" for seed in range(3)]
    assert result.best.scores == {0: 0, 1: 1, 2: 2}
    assert tomllib.loads(Path(result.config).read_text()) == {"agent": {"discount": 0.5}, "x": 3, "y": "a"}
    with pytest.raises(miai.UserError, match="with the grid"):
        pretend(out=result.sweep, **options | {"grid": {"x": [2]}})


def test_a_search_prunes_poor_trials_and_goes_on_with_what_it_learned(pretend):
    search = {"x": (0.0, 10.0), "n": (1, 64, "log"), "sizes": [[8], [8, 8], None]}
    first = pretend(search=search, trials=12, seeds=2, workers=1).trials
    result = pretend(search=search, trials=40, seeds=2, workers=1)
    assert result.trials[:12] == first and len({trial.settings["x"] for trial in result.trials}) == 40
    pruned = [trial for trial in result.trials if trial.state == "pruned"]
    assert len(pruned) == len(Pretender.stopped) > 5 and len(Pretender.begun) == 80 - len(pruned)
    assert min(trial.number for trial in pruned) >= 5 and all(len(trial.evaluations) == 2 for trial in pruned)
    assert abs(result.best.settings["x"] - 3) < 0.3 and isinstance(result.best.settings["n"], int)


def test_a_trial_that_fails_or_kills_its_workers_costs_only_itself(pretend):
    trials = pretend(grid={"x": [-1, 2]}).trials + pretend(grid={"x": [99, 2, 2, 2]}, workers=3).trials
    assert [trial.state for trial in trials] == ["failed", "finished", "failed", "finished", "finished", "finished"]
    assert (trials[0].error, trials[2].error) == ("x is negative.", "Its worker died 3 times.")


def test_a_mistake_in_every_trial_ends_the_sweep_early_and_leaves_it_open(pretend):
    with pytest.raises(miai.UserError, match="x is negative"):
        pretend(search={"x": (-2.0, -1.0)}, out="sweep", workers=1)
    assert len(Pretender.begun) == 3 and pretend(out="sweep").best.score.iqm == -9


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ({"grid": {"x": [1]}, "search": {"y": [1]}}, "not both"),
        ({"trials": 3}, "give --seeds"),
        ({"grid": {"x": []}}, "needs a list"),
        ({"grid": {"x": [float("nan")]}}, "can store"),
        ({"search": {"x": (0, 1, "log")}}, "LOW above 0"),
        ({"search": {"x": (2, 1)}}, "LOW:HIGH"),
        ({"search": {"x": (1, 10**400)}}, "LOW:HIGH"),
        ({"grid": dict.fromkeys("abcdefghij", range(100))}, "at most 10,000 runs"),
        ({"workers": 0}, "workers must be"),
        ({"ray_address": "ray://head:10001"}, "HOST:PORT"),
        ({"out": ".."}, "neither a sweep"),
    ],
)
def test_a_mistake_is_refused_before_anything_is_written(pretend, options, message):
    with pytest.raises(miai.UserError, match=message):
        pretend(**options)
    assert not list(Path().iterdir())


@pytest.mark.slow
def test_a_real_sweep_checkpoints_at_a_signal_goes_on_and_feeds_a_report():
    settings = [*quick_arguments(), "--set", "evaluation.max_steps=20", "--module", TASKS, "--steps", 6000]
    grid = ["--grid", "agent.n_steps=2,0", "--workers", 1, "--out", "sweep", "--json"]
    line = command("sweep", "dqn", "Counter-v0", *settings, "--set", "env.delay=0.0002", *grid)
    run = Path("sweep/trial-000/seed-0")
    with subprocess.Popen(line, stderr=subprocess.PIPE, text=True) as process:
        while not (run / "tensorboard").exists() and process.poll() is None:
            time.sleep(0.05)
        process.send_signal(signal.SIGINT)
        assert "The same command" in process.communicate(timeout=120)[1] and process.returncode == 130
    result = json.loads(subprocess.check_output(line, timeout=300))
    assert [trial["state"] for trial in result["trials"]] == ["finished", "failed"]
    assert "agent.n_steps cannot be 0" in result["trials"][1]["error"] and result["best"]["evaluations"]
    assert result["best"]["scores"] == {"0": miai.inspect(run).evaluator.score.mean}
    assert len(list((run / "tensorboard").iterdir())) == 2 and not Path("saved_models").exists()
    wanted = merge(QUICK, {"agent": QUICK_AGENT["dqn"]}, {"agent.n_steps": 2})
    assert flatten(wanted).items() <= flatten(tomllib.loads(Path(result["config"]).read_text())).items()
    assert miai.report("sweep").variants[0].score.iqm == result["best"]["score"]["iqm"]
