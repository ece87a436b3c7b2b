import base64
import io
import json
import re
import subprocess
import sys
import time
from pathlib import Path

import numpy as np
import pytest
import scipy.stats
from helpers import ROOT
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image

import miai
from miai.core.aggregates import estimate
from miai.core.schedules import Budget, Position
from miai.core.scores import Score
from miai.pipelines.artifacts import Blessing, Trained
from miai.pipelines.overrides import merge
from miai.pipelines.reports.atari_scores import RANDOM_AND_HUMAN, human_normalized
from miai.pipelines.reports.curves import read_curves
from miai.pipelines.runs import Run, RunRecord
from miai.pipelines.summaries import SummaryWriter
from miai.serving.cards import EnvironmentRecord, read_card

CARD = read_card(ROOT / "saved_models/dqn-cartpole/1")


def write_run(path, env, score, seed=0, settings=None, tag="evaluation/return", algorithm="dqn"):
    run = Run(Path(path))
    unused = {"name": "", "preset": "", "command": "", "versions": {}, "push_to": None, "module": None}
    given = {"algorithm": algorithm, "seed": seed, "config": merge(CARD.config, settings or {}), "budget": Budget(200)}
    run.write(RunRecord(environment=EnvironmentRecord(env, {}), task=CARD.task, user_network=False, **given, **unused))
    summaries = SummaryWriter(run.tensorboard, 0)
    for step in (100, 200):
        summaries.scalars(step, {tag: step + seed})
    summaries.close()
    if score is not None:
        stage = run.artifacts_at(200)
        stage.trainer.publish(Trained(position=Position(200, 1.0, 1.0), solved=False, updates=1, chosen_at_step=200))
        stage.evaluator.publish(Blessing(blessed=True, reason="", score=Score.of([score])))


@given(st.lists(st.floats(-1e6, 1e6), min_size=2, max_size=30))
def test_the_interquartile_mean_is_scipys_trimmed_mean(scores):
    found = estimate(scores)
    assert found.iqm == pytest.approx(scipy.stats.trim_mean(scores, 0.25), abs=1e-6)
    assert min(scores) - 1e-6 <= found.interval[0] <= found.interval[1] <= max(scores) + 1e-6


def test_the_interval_is_scipys_bootstrap_and_draws_within_each_task():
    scores = np.random.default_rng(0).normal(size=40)
    theirs = scipy.stats.bootstrap(
        [scores], lambda drawn, axis: scipy.stats.trim_mean(drawn, 0.25, axis), method="percentile", random_state=1
    )
    assert estimate(scores).interval == pytest.approx(theirs.confidence_interval, abs=0.03)
    assert estimate([0, 0], [1, 1]).interval == (0.5, 0.5) and estimate([0], [1]).interval is None


def test_every_atari_game_is_normalised_under_each_of_its_ids():
    import ale_py  # noqa: F401
    import gymnasium

    assert len(RANDOM_AND_HUMAN) == 57 and all(f"ALE/{name}-v5" in gymnasium.registry for name in RANDOM_AND_HUMAN)
    assert human_normalized("ALE/Pong-v5", -20.7) == 0 and human_normalized("PongNoFrameskip-v4", 14.6) == 1
    assert human_normalized("CartPole-v0", 1) is None


def test_a_curve_leaves_out_lost_work_pauses_and_a_torn_record(monkeypatch):
    def log(resumed_from, started, points):
        monkeypatch.setattr(time, "time", lambda: started)
        summaries = SummaryWriter(Path("board"), resumed_from)
        for step, seconds in points:
            monkeypatch.setattr(time, "time", lambda seconds=seconds: started + seconds)
            summaries.scalars(step, {"score": step + seconds})
        summaries.close()

    log(0, 1000, [(10, 1), (20, 2), (30, 3)])
    log(20, 5000, [(30, 5), (40, 6)])
    last = max(Path("board").iterdir())
    last.write_bytes(last.read_bytes()[:-7])
    assert np.array(read_curves(Path("board"))["score"]).tolist() == [[10, 20, 30], [1, 2, 7], [11, 22, 35]]


def test_a_report_groups_seeds_and_stands_alone():
    hostile = "<script>$\\frac{$"
    for seed, score in enumerate([-100, 1, 3, 100]):
        write_run(f"runs/a{seed}", "CartPole-v1", score, seed, {"env.name": "plain"})
    write_run("runs/deep/er/b", "CartPole-v1", None, settings={"env.name": hostile})
    write_run("runs/go", "go9", 0.5, tag="evaluation/elo", algorithm="alphazero")
    for seed in range(2):
        write_run(f"runs/pong{seed}", "PongNoFrameskip-v4", 14.6, seed)
        write_run(f"runs/freeway{seed}", "ALE/Freeway-v5", 0.0, seed)
    command = [sys.executable, "-X", "importtime", "-m", "miai", "report", "runs", "runs/a0", "--json"]
    process = subprocess.run(command, capture_output=True, text=True, check=True)
    assert not re.search(r"\| +(tensorflow|keras)$", process.stderr, re.MULTILINE)
    result = json.loads(process.stdout)
    rows = {(row["environment"], row["label"]): row for row in result["variants"]}
    plain, other = (rows["CartPole-v1", f"dqn name={name}"] for name in ("plain", hostile))
    assert (plain["score"]["iqm"], len(plain["runs"]), plain["settings"]) == (2, 4, {"env.name": "plain"})
    assert other["score"] is None and rows["PongNoFrameskip-v4", "dqn"]["human_normalized"]["iqm"] == 1
    assert rows[None, "dqn"]["human_normalized"] == {"iqm": 0.5, "interval": [0.5, 0.5], "runs": 4}
    page = Path(result["page"]).read_text(encoding="utf-8")
    assert "<script" not in page and "&lt;script&gt;" in page and not re.search(r'(src|href)="(?!data:)', page)
    embedded = [base64.b64decode(each) for each in re.findall(r'base64,([^"]+)"', page)]
    assert embedded == [Path(path).read_bytes() for path in result["pictures"]]
    assert all(Image.open(io.BytesIO(png)).width > 1000 for png in embedded)
    assert {"go9-elo-above-the-start.png", "atari-human-normalised.png"} <= {Path(p).name for p in result["pictures"]}


def test_a_report_can_be_named_and_refuses_what_is_no_run():
    write_run("run", "CartPole-v1", 1.0)
    assert Path(miai.report("run", out="results/first.html").pictures[0]).parent == Path("results/first")
    assert Path("results/first.html").is_file()
    with pytest.raises(miai.UserError, match="results is not a run"):
        miai.report("run", "results")
    with pytest.raises(miai.UserError, match="Nothing can be written"):
        miai.report("run", out="run/run.json")
