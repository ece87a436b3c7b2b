"""Each training loop, killed at random moments, under a disk that fills, and with damaged checkpoints."""

import errno
import itertools
import json
import os
import random
import re
import shutil
import signal
import subprocess
import sys
import time
import traceback
from collections import Counter, defaultdict
from contextlib import suppress
from pathlib import Path

import loops
import psutil
import pytest
from clients import eventually
from loops import LOOPS, PHASES, arguments_for, go_on, watch
from tiny_runs import tiny_run

import miai
from miai.core.files import STAGING_PREFIX, numbered_folders
from miai.pipelines.summaries import RecordWriter

pytestmark = [pytest.mark.slow, pytest.mark.usefixtures("no_validator_process")]

KILLS = 30
# What is aimed at in each run, in order.
AIMS = ["set-up"] * 2 + ["training", "checkpoint"] * 3 + ["export"] * 2 + ["evaluation"] * 2 + ["push"] * 3


class Ledger:
    """Holds each start to the last checkpoint that was written whole."""

    def __init__(self):
        self.saved = defaultdict(int)

    def note(self, folder=None, saved=None, loaded=None, skipped=(), **_):
        if folder is not None:
            steps = loaded if saved is None else saved
            assert steps >= self.saved[folder] and not skipped
            self.saved[folder] = steps


def served_versions():
    """Each one loads and answers."""
    versions = sorted(Path("saved_models").glob("*/[0-9]*"))
    for version in versions:
        model = miai.load(version)
        outputs = model.predict(model.signatures["serving_default"].example(2, {}))
        assert model.card.score and outputs and all(len(rows) == 2 for rows in outputs.values())
    return [version.name for version in versions]


def leftovers():
    return list(Path().rglob(STAGING_PREFIX + "*"))


class Victims:
    def __init__(self, process, temporary):
        self.process, self.temporary = process, temporary

    def run(self, arguments, run, strike):
        """All that it told. At each phase, `strike` gives the seconds until the kill, or None to let it be."""
        print(json.dumps({"folder": str(Path.cwd()), "arguments": arguments, "run": run}), file=self.process.stdin)
        self.process.stdin.flush()
        told, struck = [], False
        while not told or "exit_code" not in told[-1]:
            told.append(news := json.loads(self.process.stdout.readline()))
            assert "error" not in news, news["error"]
            if "phase" in news and not struck and (seconds := strike(news["phase"])) is not None:
                struck = True
                with suppress(psutil.NoSuchProcess):
                    victim = psutil.Process(told[0]["pid"])
                    time.sleep(seconds)
                    victim.kill()
        return told

    def strays(self):
        """Orphans stay in the server's session."""
        found = []
        for process in psutil.process_iter():
            with suppress(OSError, psutil.Error):
                if os.getsid(process.pid) == self.process.pid != process.pid and process.status() != "zombie":
                    found.append(process)
        return found


@pytest.fixture(scope="module")
def victims(tmp_path_factory):
    temporary = tmp_path_factory.mktemp("temporary")
    options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
    with subprocess.Popen(
        [sys.executable, loops.__file__], env=os.environ | {"TMPDIR": temporary}, **options
    ) as process:
        try:
            yield Victims(process, temporary)
        finally:
            os.killpg(process.pid, signal.SIGKILL)


def lengths_of_phases(told):
    begun, lengths = [news for news in told if "phase" in news], defaultdict(list)
    for news, following in itertools.pairwise(begun):
        lengths[news["phase"]].append(following["time"] - news["time"])
    return lengths


def striker(aim, lengths, rng):
    """For a random moment in one of a phase's first stretches, or in a later phase if the run is past that."""
    to_pass = rng.randrange(1 + len(lengths[aim]) // 4)
    seen = Counter()

    def strike(phase):
        seen[phase] += 1
        past = PHASES.index(phase) > max(PHASES.index(aim), PHASES.index("checkpoint") * (aim == "training"))
        if phase == "end" or not (past or (phase == aim and seen[phase] > to_pass)):
            return None
        return rng.uniform(0, lengths[phase][seen[phase] - 1])

    return strike


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing TensorFlow")
@pytest.mark.parametrize("algorithm", LOOPS)
def test_a_run_that_is_killed_at_random_moments_resumes_and_is_pushed_once(victims, algorithm):
    arguments, rng, ledger, fell = arguments_for(algorithm), random.Random(algorithm), Ledger(), Counter()
    lengths, runs = lengths_of_phases(victims.run(arguments, "runs/0/run", lambda phase: None)), 1
    stages = Counter()

    def has_enough():
        return fell.total() >= KILLS and fell.keys() >= set(AIMS) and (stages["supervised"] or algorithm != "alphago")

    while not has_enough():
        assert runs < 12, f"The kills do not reach each phase: {fell}"
        # Folders of their own keep AlphaGo from taking another run's stages.
        run, aims = f"runs/{runs}/run", iter(AIMS)
        while True:
            aim = None if has_enough() else next(aims, None)
            told = victims.run(arguments, run, striker(aim, lengths, rng) if aim else lambda phase: None)
            for news in told:
                ledger.note(**news)
            # The machine's load changes, and the very first run may have had to compile kernels.
            for phase, found in lengths_of_phases(told).items():
                lengths[phase][0] = found[0]
            assert len(served_versions()) in (runs, runs + 1)
            if not told[-1]["exit_code"]:
                break
            assert told[-1]["exit_code"] == -signal.SIGKILL
            fell[phase := [news["phase"] for news in told if "phase" in news][-1]] += 1
            if phase in ("training", "checkpoint"):
                stages.update(re.findall(r"stages/(\w+)", json.dumps(told))[-1:])
        runs += 1
        assert Path(told[-2]["pushed"]).name == str(runs) and len(served_versions()) == runs and not leftovers()
        assert miai.inspect(run).pushed == told[-2]["pushed"]
    print(f"{algorithm}: {fell.total()} kills in {runs - 1} runs: {dict(fell)}", dict(stages) or "")
    eventually(lambda: not victims.strays())
    assert not list(victims.temporary.iterdir())


@pytest.mark.skipif(sys.platform != "linux", reason="forks after importing TensorFlow")
@pytest.mark.parametrize(("algorithm", "settings"), [("dqn", {"env_workers": 1}), ("a3c", {})])
def test_workers_end_with_a_killed_run_and_its_temporary_files_go_when_it_resumes(victims, algorithm, settings):
    arguments = tiny_run(algorithm, "CartPole-v1", settings | {"checkpoint_seconds": 0.05, "hardware.xla": False})

    def once_it_has_stepped(phase):
        reached = miai.inspect("run").checkpoint if phase == "checkpoint" else None
        if reached and reached.steps:
            assert len(victims.strays()) > 1
            return 0
        return None

    told = victims.run(arguments | {"steps": 4_000, "progress_bar": False}, "run", once_it_has_stepped)
    assert told[-1]["exit_code"] == -signal.SIGKILL
    eventually(lambda: not victims.strays())
    assert victims.run(arguments, "run", lambda phase: None)[-2]["pushed"]
    assert not victims.strays() and not list(victims.temporary.iterdir())


class Disk:
    """Fills at the first write that it has not yet filled at, and stays full until it is cleared."""

    def __init__(self, monkeypatch):
        self.full, self.filled_at, self.has_checkpoint = False, set(), False
        sync, record, make = os.fsync, RecordWriter.write, os.mkdir

        def fsync(descriptor):
            """Every stored file passes here, whoever wrote it."""
            if self.refuses(Path(os.readlink(f"/proc/self/fd/{descriptor}")).name):  # noqa: PTH115
                os.ftruncate(descriptor, os.fstat(descriptor).st_size // 2)
                raise self.error()
            sync(descriptor)

        def write(writer, data):
            if self.refuses("event"):
                writer._writer.write(data[:5])
                raise self.error()
            record(writer, data)

        def mkdir(path, *arguments, **options):
            if Path(path).resolve().is_relative_to(Path.cwd()) and not Path(path).exists() and self.refuses("folder"):
                raise self.error()
            make(path, *arguments, **options)

        monkeypatch.setattr(os, "fsync", fsync)
        monkeypatch.setattr(os, "mkdir", mkdir)
        monkeypatch.setattr(RecordWriter, "write", write)

    def refuses(self, name):
        """A write is known by its file's name and by the lines in the pipeline that led to it."""
        lines = [(frame.filename, frame.lineno) for frame in traceback.extract_stack()]
        ours = [line for line in lines if re.search(r"pipelines.(?!summaries|artifacts)", line[0])]
        write = name.startswith(STAGING_PREFIX) or name, ours[-1], self.has_checkpoint and "checkpoints" in ours[-1][0]
        if not self.full and write not in self.filled_at:
            self.full = True
            self.filled_at.add(write)
        return self.full

    def error(self):
        return OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))


@pytest.mark.skipif(sys.platform != "linux", reason="reads /proc")
@pytest.mark.parametrize("algorithm", LOOPS)
def test_a_disk_that_fills_at_each_write_in_turn_leaves_a_run_that_resumes(monkeypatch, algorithm):
    arguments, ledger, disk = arguments_for(algorithm), Ledger(), Disk(monkeypatch)

    def note(**news):
        ledger.note(**news)
        disk.has_checkpoint |= "saved" in news

    watch(monkeypatch.setattr, note)
    while True:
        disk.full = False
        try:
            result = go_on(arguments, "run")
            break
        except miai.MiaiError as error:
            mend = "miai resume run" if Path("run/run.json").exists() else "repeat the command"
            assert disk.full and "No space left" in str(error) and mend in str(error)
            assert STAGING_PREFIX not in str(error) and not leftovers() and served_versions() in ([], ["1"])
    print(f"{algorithm}: {len(disk.filled_at)} writes")
    assert not disk.full and len(disk.filled_at) > 25
    assert Path(result.pushed).name == "1" and served_versions() == ["1"]


def rows_of(checkpoint):
    segments = json.loads((checkpoint / "manifest.json").read_text())["segments"]
    return {checkpoint.parent / "replay" / "{start}-{stop}.zst".format(**each) for each in segments}


def truncate(path):
    path.write_bytes(path.read_bytes()[:-9])


def alter(path):
    """JSON stays well-formed: its last digit is changed."""
    data = bytearray(path.read_bytes())
    data[[*re.finditer(rb"\d", data)][-1].start() if path.suffix == ".json" else len(data) // 2] ^= 1
    path.write_bytes(data)


@pytest.mark.parametrize("algorithm", LOOPS)
def test_each_damaged_file_of_a_checkpoint_is_noticed_and_the_run_goes_on(monkeypatch, caplog, algorithm):
    arguments, told = arguments_for(algorithm), []

    def stop_when(enough):
        def tell(**news):
            # AlphaGo is stopped in its second stage, the supervised one.
            if "folder" in news and "stages/rollout" not in news["folder"]:
                told.append(news)
                if "saved" in news and enough(Path(news["folder"])):
                    raise KeyboardInterrupt

        return tell

    def has_enough(folder):
        """With a log, there is a file of rows that both checkpoints need, and one that only the newer does."""
        if len(told) < 9 or algorithm not in ("dqn", "alphazero"):
            return len(told) >= 9
        older, newer = map(rows_of, numbered_folders(folder))
        return older & newer and newer - older

    listeners = [stop_when(has_enough)]
    watch(monkeypatch.setattr, lambda **news: listeners[-1](**news))
    with pytest.raises(KeyboardInterrupt):
        go_on(arguments, "whole/run")
    folder, before, last = Path(told[-1]["folder"]), told[-2]["saved"], told[-1]["saved"]
    older, newer = numbered_folders(folder)
    own, shared = sorted(rows_of(newer) - rows_of(older))[:1], sorted(rows_of(newer) & rows_of(older))[:1]
    # Where both need the file, its rows are lost, and the latest checkpoint is kept.
    expected = dict.fromkeys([*newer.iterdir(), *own], before) | dict.fromkeys(shared, last)
    assert before < last

    listeners.append(stop_when(lambda _: True))
    for number, ((file, steps), damage) in enumerate(itertools.product(expected.items(), (truncate, alter))):
        shutil.copytree("whole", copy := str(number))
        damage(victim := Path(copy, file.relative_to("whole")))
        told.clear()
        with pytest.raises(KeyboardInterrupt):
            go_on(arguments, f"{copy}/run")
        assert told[0]["loaded"] == steps < told[1]["saved"]
        assert re.search(f"{victim} is damaged.* step {steps}", caplog.text)
    listeners.append(lambda **news: told.append(news))
    told.clear()
    assert go_on(arguments, f"{copy}/run").pushed and not any(news.get("skipped") for news in told)


@pytest.mark.parametrize(
    ("algorithm", "victims"),
    [
        ("dqn", {"artifacts/*/trainer/weights.zst": alter}),
        (
            "alphago",
            {
                "artifacts/*/trainer/manifest.json": truncate,
                "stages/rollout-*/manifest.json": truncate,
                "stages/supervised-*/artifacts/*/trainer/weights.zst": alter,
                "stages/games-*/rounds/*/games.zst": truncate,
            },
        ),
    ],
)
def test_what_a_finished_stage_handed_on_is_made_again_if_damaged(monkeypatch, caplog, algorithm, victims):
    arguments = arguments_for(algorithm)
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr("miai.pipelines.exporter.export", lambda *_: signal.raise_signal(signal.SIGINT))
        go_on(arguments, "run")
    damaged = {max(Path("run").glob(pattern)): damage for pattern, damage in victims.items()}
    weights = {file: file.read_bytes() for file in damaged if file.name == "weights.zst"}
    for file, damage in damaged.items():
        damage(file)
    assert go_on(arguments, "run").pushed and all(f"{file} is damaged" in caplog.text for file in damaged)
    assert weights == {file: file.read_bytes() for file in weights}


@pytest.mark.parametrize(("name", "damage"), [("games.zst", alter), ("manifest.json", truncate)])
def test_a_damaged_round_of_alphagos_games_is_played_again(monkeypatch, caplog, name, damage):
    def stop_after_two(*_):
        if len(rounds := list(Path("run").glob("stages/games-*/rounds/[0-9]*"))) == 2:
            raise KeyboardInterrupt(max(rounds, key=lambda path: int(path.name)))

    arguments = arguments_for("alphago")
    arguments["settings"]["games"]["steps"] = 300
    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt) as stop:
        patch.setattr("miai.pipelines.monitor.Monitor.record", stop_after_two)
        go_on(arguments, "run")
    damage(victim := stop.value.args[0] / name)
    assert go_on(arguments, "run").pushed and f"{victim} is damaged" in caplog.text
