import json
import subprocess
import sys
from pathlib import Path

import pytest
from helpers import quick_arguments, run_cli
from typer.testing import CliRunner

from miai.cli.commands import app


def invoke(*arguments):
    return CliRunner().invoke(app, list(arguments))


@pytest.mark.parametrize("arguments", [["--help"], ["list"], ["inspect", "dqn-cartpole"]])
def test_light_commands_import_no_framework(arguments):
    process = subprocess.run(
        [sys.executable, "-X", "importtime", "-m", "miai", *arguments], capture_output=True, text=True
    )
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "typer" in imported and not imported & {"tensorflow", "keras", "jax"}


def test_the_main_job_prints_only_its_result():
    Path("talkative.py").write_text("import keras\ndef on_progress(progress):\n    print('at', progress.steps)\n")
    Path("small.toml").write_text("[agent]\ndiscount = 0.5\nn_steps = 2\n")
    options = ["--config", "small.toml", "--set", "agent.n_steps=4", "--module", "talkative.py", "--out", "run"]
    process = run_cli("train", "dqn", "CartPole-v1", "--steps", "400", "--json", *options, *quick_arguments())
    result = json.loads(process.stdout)
    assert (result["steps"], result["resumed_from"]) == (400, 0) and result["train_seconds"] > 0
    assert Path(result["pushed"], "saved_model.pb").is_file() and Path(result["model"], "saved_model.pb").is_file()
    assert "at 400" in process.stderr
    assert [line for line in process.stderr.splitlines() if not (line.startswith("at ") or "steps" in line)] == []

    record = json.loads(invoke("inspect", "run", "--json").stdout)["record"]
    assert (record["config"]["agent"]["discount"], record["config"]["agent"]["n_steps"]) == (0.5, 4)
    assert record["seed"] == 0 and "tensorflow" in record["versions"]
    score = json.loads(invoke("evaluate", "dqn-cartpole-v1", "--json").stdout)
    assert score["mean"] == result["score"] and len(score["returns"]) == 4
    assert "95% interval" in invoke("evaluate", "run", "--episodes", "3").stdout
    assert "Wrote episode.gif" in invoke("watch", "run", "--out", "episode.gif").stdout
    assert result["pushed"] in invoke("resume", "run", "--module", "talkative.py").stdout
    assert "agent.n_steps" in invoke("inspect", "run", result["pushed"]).stdout
    assert "dqn-cartpole-v1" in invoke("list").stdout


@pytest.mark.parametrize(
    ("line", "message"),
    [
        ("train dqm CartPole-v1", "Did you mean dqn"),
        ("train dqn cartpole-v1", "Did you mean CartPole-v1"),
        ("train dqn Pendulum-v1", "ddpg, "),
        ("train dqn CartPole-v1 --preset natur", "Did you mean nature"),
        ("train dqn CartPole-v1 --set lr=0.1", "optimizer.learning_rate"),
        ("train dqn CartPole-v1 --set env.gravity=3", "gravity"),
        ("train dqn CartPole-v1 --set env=3", "env.KEY=VALUE"),
        ("train dqn CartPole-v1 --set agent.replay_size=1e13", "memory is free"),
        ("train dqn ALE/Pong-v5 --set env.frameskp=2", "Did you mean env.frameskip"),
        ("train dqn CartPole-v1 --steps 0", "steps must be"),
        ("train dqn CartPole-v1 --minutes nan", "minutes must be"),
        ("train dqn CartPole-v1 --seed -1", "seed must be"),
        ("train dqn CartPole-v1 --name ../up", "cannot name a model"),
        ("train dqn CartPole-v1 --config missing.toml", "cannot be read"),
        ("train dqn CartPole-v1 --module missing.py", "does not exist"),
        ("train dqn CartPole-v1 --module broken.py", "ZeroDivisionError: division by zero (broken.py, line 1)"),
        ("train dqn CartPole-v1 --push-to broken.py", "Nothing can be written"),
        ("resume nowhere", "not a run"),
        ("evaluate dqn-cartpol", "Did you mean dqn-cartpole"),
        ("evaluate dqn-cartpole --episodes 0", "episodes must be"),
        ("evaluate dqn-cartpole --env Acrobot-v1", "The spaces differ"),
        ("watch dqn-cartpole --out film.mp4", ".gif"),
        ("evaluate dqn-cartpole --server ftp://localhost:21", "grpc://HOST:8500"),
        ("serve nowhere", "Unknown model or folder"),
        ("serve --rest-port 70000", "--rest-port must be"),
        ("serve --pin dqn-pong", "NAME=VERSION"),
        ("serve --pin dqn-pong=7", "no version 7"),
        ("serve --pin dqn-pomg=1", "Did you mean dqn-pong"),
        ("serve --set max_row=5", "Did you mean max_rows"),
        ("serve --set max_rows=0", "max_rows"),
        ("export dqn-cartpole --out .", "already exists"),
        ("export dqn-cartpole --out policy", "pip install '.[tf-agents]'"),
        ("inspect broken.py", "not a run"),
    ],
)
def test_a_mistake_exits_2_with_its_cause_and_leaves_nothing(line, message):
    Path("broken.py").write_text("1 / 0")
    result = invoke(*line.split())
    assert result.exit_code == 2 and message in result.stderr and not result.stdout
    assert {path.name for path in Path().iterdir()} <= {"broken.py", "__pycache__"}
