"""The user's file is the one that runs, whatever else has its name."""

import pickle
import shutil
import subprocess
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from helpers import paying_module

from miai import UserError
from miai.core.user_module import load_module
from miai.environments.sources import find_source
from miai.pipelines.scaling.parcels import UserCode


def pay(file, workers=0):
    with closing(find_source("Pay-v0", module=load_module(file), workers=workers).open(1)) as batch:
        batch.reset([0])
        return batch.step(np.array([0])).reward.item()


@pytest.mark.parametrize("workers", [0, 1])
def test_files_of_one_name_each_get_their_own_code_and_helpers(workers):
    first, second = paying_module("first", 10, 1), paying_module("second", 20, 2)
    assert [pay(file, workers) for file in (first, second, first)] == [11, 22, 11]


@pytest.mark.parametrize("workers", [0, 1])
def test_a_file_named_as_an_installed_module_hides_nothing_and_gets_its_own_entry_points(workers):
    assert pay(paying_module("home", 30, 3, stem="pickle"), workers) == 33
    assert sys.modules["pickle"] is pickle


def test_a_helper_that_the_programs_own_would_stand_in_for_is_refused(monkeypatch):
    for folder in ("programs", "home"):
        Path(folder).mkdir()
        Path(folder, "shared_name.py").touch()
    Path("home/importing.py").write_text("import os, shared_name")
    monkeypatch.syspath_prepend(Path("programs").resolve())
    with pytest.raises(UserError, match=r"programs.shared_name\.py and not .*home.shared_name\.py"):
        load_module("home/importing.py")


def test_a_module_arrives_where_its_name_is_free_though_it_was_taken_here(monkeypatch):
    monkeypatch.syspath_prepend(paying_module("programs", 10, stem="taken").parent)
    module = load_module(paying_module("home", 20, stem="taken"))
    assert module.__name__ != "taken"
    script = """
import pathlib, pickle, sys
pickle.load(sys.stdin.buffer).load(pathlib.Path("spare"))
print(pickle.load(sys.stdin.buffer)().step(0)[1])
"""
    sent = pickle.dumps(UserCode.of(module)) + pickle.dumps(module.Pay)
    assert float(subprocess.check_output([sys.executable, "-c", script], input=sent)) == 20


def test_a_module_travels_with_the_files_that_it_imports(tmp_path):
    (home := tmp_path / "home").mkdir()
    (home / "travelling.py").write_text("from travelling_helper import ANSWER")
    (home / "travelling_helper.py").write_text("ANSWER = 42")
    (home / "unrelated.py").touch()
    code = UserCode.of(load_module(home / "travelling.py"))
    assert sorted(map(str, code.parcel.files)) == ["travelling.py", "travelling_helper.py"]
    assert code.parcel.unpack(tmp_path / "spare") == home
    shutil.rmtree(home)
    script = "import pickle, sys, pathlib; print(pickle.load(sys.stdin.buffer).load(pathlib.Path('spare')).ANSWER)"
    assert subprocess.check_output([sys.executable, "-c", script], input=pickle.dumps(code)).split() == [b"42"]
