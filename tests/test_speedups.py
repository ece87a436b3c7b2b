"""What saves time must change no result."""

import subprocess
import sys
from contextlib import closing
from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest
from keras import ops

from miai.agents import compiled, local_models
from miai.environments.sources import find_source
from miai.pipelines.episodes import Arena

AFTER_THE_IMPORT = """
import gc, sys
import miai.agents
assert gc.isenabled() and not {"scipy.signal", "matplotlib.pyplot"} & set(sys.modules)
from keras.src.utils.audio_dataset_utils import signal
import scipy.signal
assert signal.resample is scipy.signal.resample
"""


@pytest.mark.slow
def test_what_keras_imports_late_still_works():
    subprocess.run([sys.executable, "-c", AFTER_THE_IMPORT], check=True)


def test_a_file_that_the_users_module_leaves_open_is_flushed():
    Path("notes.py").write_text(
        "class Notes:\n    file = open('notes', 'wb', buffering=4096)\n    file.write(b'kept')\n"
    )
    subprocess.run([sys.executable, "-m", "miai", "list", "--module", "notes.py"], check=True, capture_output=True)
    assert Path("notes").read_text() == "kept"


def test_a_compiled_graph_is_shared_just_where_it_computes_the_same(monkeypatch):
    called, first_alike = [], compiled.first_alike
    monkeypatch.setattr(compiled, "first_alike", lambda graph: called.append(first_alike(graph)) or called[-1])

    def run(start, gain=2.0, combine=ops.subtract, swapped=False):
        """Two steps of a ← gain × combine(a, b) + x, inside a loop, where the differences are hardest to see."""
        a, b = keras.Variable([start]), keras.Variable([1.0])
        compiler = compiled.make_compiler([a, b], xla=True)

        def step(inputs):
            values = [a.value + 0, b.value + 0]
            a.assign(gain * combine(*values[:: -1 if swapped else 1]) + inputs["x"])
            return {"a": a.value + 0}

        compiler.compile(lambda stacked: compiler.repeat(step, stacked))({"x": np.ones((2, 1), np.float32)})
        return a

    results = [run(3.0), run(4.0), run(3.0, gain=3.0), run(3.0, combine=ops.add), run(3.0, swapped=True)]
    assert [each.numpy().item() for each in results] == [9, 13, 19, 21, 9]
    assert [each is called[0] for each in called] == [True, True, False, False, False]


def test_an_evaluation_drops_idle_environments_and_keeps_each_memory_with_its_own():
    def plain_return(seed):
        env, total, over = gymnasium.make("CartPole-v1"), 0, False
        env.reset(seed=seed)
        while not over:
            over, total = any(env.step(int(total % 3 == 0))[2:4]), total + 1
        return total

    def decide(inputs):
        sizes.append(len(inputs["observation"]))
        steps = inputs.get("state", np.zeros((sizes[-1], 1)))
        return {"action": (steps[:, 0] % 3 == 0).astype(int), "state": steps + 1}

    seeds = list(range(70))
    for fixed_batch in (False, True):
        sizes = []
        with closing(Arena(find_source("CartPole-v1", workers=0), fixed_batch)) as arena:
            assert arena.score(decide, seeds, 500).returns == [plain_return(seed) for seed in seeds]
        assert set(sizes) == {50} if fixed_batch else sum(sizes) == sum(map(plain_return, seeds))


def test_local_models_are_the_same_without_a_tree(monkeypatch):
    states, actions, outcomes = (np.random.default_rng(width).normal(size=(400, width)) for width in (12, 2, 3))
    by_product = local_models.LocalLinearModels(states, actions, outcomes, 3).slopes(states)
    monkeypatch.setattr(local_models, "MOST_FOR_A_TREE", 12)
    np.testing.assert_allclose(by_product, local_models.LocalLinearModels(states, actions, outcomes, 3).slopes(states))
