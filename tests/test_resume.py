import copy
import errno
import json
import os
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pytest
from helpers import TASKS, command, quick_arguments, quick_train, run_cli

import miai
from miai import MiaiError, NotFinite, UserError
from miai.agents.ring import Ring
from miai.core import files
from miai.core.scratch import scratch_folder
from miai.pipelines.checkpoints import Checkpoints, TrainingState
from miai.pipelines.jobs.environment_trainer import EnvironmentTrainer
from miai.pipelines.runs import Run

pytestmark = pytest.mark.usefixtures("no_validator_process")

OFTEN = {"checkpoint_seconds": 1e-6}


@pytest.fixture
def checkpoint_at_every_step(monkeypatch):
    monkeypatch.setattr("miai.pipelines.trainer.LONGEST_CHECKPOINT_GAP", 0.0)


def snapshot(trainer):
    replay = trainer.agent.replay
    return {
        "variables": [variable.numpy().copy() for variable in trainer.agent.variables],
        "replay": [replay.state(), [(start, columns) for start, _, columns in replay.rows_since(0)]],
        "random": trainer.agent.context.rng.bit_generator.state,
        "counters": (trainer.state.episodes, trainer.state.updates, trainer.state.position.fraction),
        "best": (trainer.state.evaluations, trainer._best_weights),
    }


@pytest.mark.parametrize(
    ("algorithm", "agent"),
    [("dqn", {"prioritized": True, "replay_size": 300}), ("reinforce", {"episodes_per_update": 17})],
)
def test_a_resumed_trainer_is_the_one_that_was_stopped(monkeypatch, algorithm, agent):
    snapshots = []

    class Spy(EnvironmentTrainer):
        def _checkpoint(self, *arguments):
            super()._checkpoint(*arguments)
            snapshots.append(copy.deepcopy(snapshot(self)))

        def _restore(self, run):
            checkpoints = super()._restore(run)
            snapshots.append(copy.deepcopy(snapshot(self)))
            return checkpoints

    monkeypatch.setattr("miai.pipelines.jobs.environment_trainer.EnvironmentTrainer", Spy)
    result = quick_train(algorithm, settings={"agent": agent}, steps=1000)
    stopped = snapshots[-1]
    snapshots.clear()
    miai.resume(result.run, steps=1100)
    assert stopped["replay"][0]
    np.testing.assert_equal(snapshots[0], stopped)


def test_resuming_a_finished_run_does_nothing_twice():
    first = quick_train()
    again = miai.resume(first.run)
    assert (again.pushed, again.score, again.train_seconds) == (first.pushed, first.score, first.train_seconds)
    assert again.resumed_from == 400
    assert miai.resume(first.run, push_to="elsewhere").pushed == str(Path("elsewhere/dqn-cartpole-v1/1").resolve())


def test_nothing_is_overwritten_and_a_run_is_not_shared():
    Path("notes").mkdir()
    Path("notes/mine.txt").write_text("mine")
    quick_train(out="run")
    for out, message in (("run", "miai resume"), ("notes", "not an empty folder"), ("notes/mine.txt", "not an empty")):
        with pytest.raises(UserError, match=message):
            quick_train(out=out)
    with Run(Path("run")).locked():
        other = run_cli("resume", "run")
    assert other.returncode == 2 and "Another process" in other.stderr


def test_a_damaged_checkpoint_gives_way_to_the_one_before(checkpoint_at_every_step):
    quick_train(settings=OFTEN | {"hardware.xla": False}, steps=100, out="whole")
    miai.resume("whole", steps=104)
    for index, pattern in enumerate(("*/arrays.zst", "*/state.json", "*/manifest.json", "replay/*")):
        run = Path(shutil.copytree("whole", f"run{index}"))
        newest = max(Path("whole/checkpoints").glob(pattern), key=lambda path: path.stat().st_mtime_ns)
        victim = run / newest.relative_to("whole")
        victim.write_bytes(victim.read_bytes()[:-9])
        assert miai.resume(run, steps=108).resumed_from == 100

    for path in Path("whole/checkpoints").glob("*/arrays.zst"):
        path.write_bytes(b"")
    with pytest.raises(UserError, match="No checkpoint of this run is sound"):
        miai.resume("whole", steps=108)


def saved_ring(*counts):
    """With a checkpoint at each count of rows. A row holds its own number."""
    ring, checkpoints = Ring({"number": ((), "int64")}, 8, ""), Checkpoints(Path("checkpoints"))
    checkpoints.load(ring)
    for count in counts:
        ring.append({"number": np.arange(ring.count, count)})
        checkpoints.save(TrainingState(updates=count), {}, ring)
    return ring


def test_any_change_to_a_manifest_is_noticed():
    saved_ring(2, 4)
    path = Path("checkpoints/2/manifest.json")
    whole, fields = path.read_bytes(), json.loads(path.read_bytes())
    changed = [
        whole[:at] + bytes([whole[at] ^ bit]) + whole[at + 1 :] for at in range(len(whole)) for bit in (1, 2, 128)
    ]
    for text in (*changed, b"", b"[]", json.dumps(fields | {"segments": fields["segments"][:1]}).encode()):
        path.write_bytes(text)
        assert Checkpoints(Path("checkpoints")).latest_state().updates == 2, text
    path.write_text(json.dumps({key: fields[key] for key in ("format", "sha256", "segments")}))
    assert saved_ring().count == 4


def test_damage_to_rows_that_both_checkpoints_need_costs_only_the_rows_up_to_there():
    saved_ring(2, 4, 6, 7)
    Path("checkpoints/replay/2-4.zst").unlink()
    assert saved_ring().held()["number"].tolist() == [4, 5, 6]
    saved_ring(9, 10)
    assert saved_ring().held()["number"].tolist() == [4, 5, 6, 7, 8, 9]
    assert sorted(saved_ring(14).held()["number"]) == list(range(6, 14))


def test_learning_waits_for_a_replay_that_was_lost_whole():
    def updates():
        return Checkpoints(Path("run/checkpoints")).latest_state().updates

    quick_train(settings={"agent.prioritized": True, "hardware.xla": False}, steps=100, out="run")
    before = updates()
    shutil.rmtree("run/checkpoints/replay")
    assert miai.resume("run", steps=140).resumed_from == 100 and updates() == before
    assert miai.resume("run", steps=200).resumed_from == 140 and updates() > before


def test_a_push_that_was_not_recorded_is_not_made_again():
    first = quick_train(steps=40, out="run")
    shutil.rmtree("run/artifacts/40/pusher")
    assert miai.resume("run").pushed == miai.inspect("run").pushed == first.pushed


def test_the_scratch_folder_of_a_killed_process_goes_when_the_next_is_made(monkeypatch, tmp_path):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    script = "from miai.core.scratch import scratch_folder\nwith scratch_folder() as f: print(f, flush=True); input()"
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "env": os.environ | {"TMPDIR": str(tmp_path)}}
    with subprocess.Popen([sys.executable, "-c", script], text=True, **options) as process:
        theirs = Path(process.stdout.readline().strip())
        with scratch_folder() as ours, scratch_folder():
            assert theirs.is_dir() and ours.is_dir()
        process.kill()
    with scratch_folder():
        assert not theirs.exists()
    assert not list(tmp_path.iterdir())


def test_checkpoints_write_only_new_rows_and_drop_old_ones(checkpoint_at_every_step):
    quick_train(settings=OFTEN | {"agent.replay_size": 64}, steps=400, out="run")
    spans = sorted(tuple(map(int, path.stem.split("-"))) for path in Path("run/checkpoints/replay").iterdir())
    assert max(stop - start for start, stop in spans) <= 16 and spans[0][0] > 250
    assert len(files.numbered_folders(Path("run/checkpoints"))) == 2


def test_a_nan_stops_the_run_and_its_last_checkpoint_stays(checkpoint_at_every_step):
    with pytest.raises(NotFinite, match="reward"):
        quick_train("dqn", "Counter-v0", OFTEN | {"env.bad_step": 30}, out="run")
    assert miai.inspect("run").checkpoint.steps == 29 * 4
    assert miai.resume("run", steps=140).resumed_from == 29 * 4


def test_a_disk_that_fills_leaves_a_run_that_resumes(monkeypatch):
    """test_mishaps.py tries each write, under each loop."""
    sync, writes_left = os.fsync, 0

    def sync_until_full(descriptor):
        nonlocal writes_left
        writes_left -= 1
        if writes_left == -1:
            raise OSError(errno.ENOSPC, "No space left on device")
        sync(descriptor)

    monkeypatch.setattr(files.os, "fsync", sync_until_full)
    for allowed in range(1, 100, 9):
        writes_left, run, served = allowed, f"run{allowed}", Path(f"served{allowed}")
        try:
            quick_train(steps=40, out=run, push_to=served)
        except MiaiError as error:
            assert "No space left" in str(error) and f"miai resume {run}" in str(error)
        else:
            break
        assert all(miai.load(version).card.score for version in served.glob("*/[0-9]*"))
        assert miai.resume(run).pushed
    assert 15 < allowed < 90


def start_training(run, *extra):
    arguments = ["train", "dqn", "Counter-v0", "--module", TASKS, "--out", run, *quick_arguments(), *extra]
    return subprocess.Popen(command(*arguments), stderr=subprocess.PIPE, text=True, start_new_session=True)


def wait_for(process, folder, pattern):
    while not any(Path(folder).glob(pattern)):
        assert process.poll() is None, process.stderr.read()
        time.sleep(0.02)


@pytest.mark.skipif(os.name != "posix", reason="sends POSIX signals")
@pytest.mark.parametrize(("number", "workers"), [(signal.SIGINT, 2), (signal.SIGTERM, 0)])
def test_a_signal_checkpoints_the_run(number, workers):
    settings = ["--set", "checkpoint_seconds=0.5", "--set", f"env_workers={workers}"]
    process = start_training("run", "--steps", "1e9", *settings)
    wait_for(process, "run/checkpoints", "[0-9]*")
    os.killpg(process.pid, number)
    message = process.communicate(timeout=120)[1]
    assert process.returncode == 128 + number and "miai resume run" in message and "Traceback" not in message
    assert len(files.numbered_folders(Path("run/checkpoints"))) == 2
    steps = miai.inspect("run").checkpoint.steps
    result = miai.resume("run", steps=steps + 100, module=TASKS)
    assert (result.resumed_from, result.steps) == (steps, steps + 100)
