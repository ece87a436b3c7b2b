import json
import os
import re
import shutil
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest
from helpers import ROOT, quick_arguments
from readiness import check_ready_for_tf_serving

import miai

SHIPPED = {
    "dqn-cartpole": 475,
    "reinforce-cartpole": 475,
    "dqn-pong": 18,
    "alphazero-connect4": 0,
    "alphazero-go9": 0.9,
    "alphago-go19": 0.9,
    "alphazero-chess": 0.5,
    "alphazero-shogi": 0.5,
}


def tracked_files():
    return subprocess.check_output(["git", "ls-files"], cwd=ROOT, text=True).splitlines()


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_plays_as_its_card_says(name):
    card = miai.inspect(name).card
    score = miai.evaluate(name, episodes=2, seed=card.seed)
    assert card.score.mean >= SHIPPED[name] and card.command.startswith("miai train")
    assert score.mean >= SHIPPED[name]


@pytest.mark.parametrize("name", SHIPPED)
def test_a_shipped_model_is_ready_for_tf_serving(name):
    check_ready_for_tf_serving(ROOT / "saved_models" / name / "1")


def test_the_shipped_models_are_small():
    assert 0 < sum((ROOT / name).stat().st_size for name in tracked_files() if name.startswith("saved_models/")) < 25e6


def test_the_docs_list_every_setting():
    import msgspec

    from miai.pipelines.algorithms import all_algorithms
    from miai.pipelines.overrides import flatten
    from miai.serving.server.limits import Limits

    algorithms = [each for name, each in all_algorithms().items() if name != "alphago"]
    configs = [each.job_type().configure(each, each.preset(next(iter(each.presets)))) for each in algorithms]
    settings = {key for config in configs for key in flatten(msgspec.to_builtins(config)) if "env." not in key}
    settings |= set(Limits.__struct_fields__)
    pages = "".join(page.read_text(encoding="utf-8") for page in (ROOT / "docs").glob("*.md"))
    assert settings <= set(re.findall(r"`([\w.]+)`", pages))


@pytest.mark.slow
def test_the_wheel_is_whole_and_runs_the_main_job():
    for name in tracked_files():
        Path("source", name).parent.mkdir(parents=True, exist_ok=True)
        shutil.copy(ROOT / name, Path("source", name))
    subprocess.run([sys.executable, "-m", "build", "--outdir", "dist", "source"], check=True, capture_output=True)
    with zipfile.ZipFile(next(Path("dist").glob("*.whl"))) as wheel:
        wheel.extractall("site")
        packed = {name.removeprefix("miai/") for name in wheel.namelist() if ".dist-info/" not in name}
    outside = ("tests/", "benchmarks/", "docs/", "examples/", ".")
    product = [name for name in tracked_files() if not name.startswith(outside)]
    assert packed == {name for name in product if "/" in name or name.endswith((".py", ".typed"))}

    def run(*arguments):
        environment = os.environ | {"PYTHONPATH": str(Path("site").resolve())}
        return json.loads(
            subprocess.check_output([sys.executable, "-m", "miai", *arguments, "--json"], env=environment)
        )

    shipped = run("list")["shipped_models"]
    assert shipped.keys() == SHIPPED.keys() and Path(shipped["dqn-pong"]["path"]).is_relative_to(Path("site").resolve())
    assert run("train", "dqn", "CartPole-v1", "--steps", "400", *quick_arguments())["pushed"]
