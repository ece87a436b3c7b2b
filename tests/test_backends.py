import json
import os
import subprocess
import sys
from pathlib import Path

import numpy as np
from helpers import ROOT, quick_arguments

import miai

WITHOUT_TENSORFLOW = "import sys; sys.modules['tensorflow'] = None; from miai.cli.commands import main; main()"


def test_tensorflow_and_jax_make_the_same_updates():
    saved = {}
    for backend in ("tensorflow", "jax"):
        script = [sys.executable, ROOT / "tests" / "same_update.py", backend]
        subprocess.run(script, env=os.environ | {"KERAS_BACKEND": backend}, check=True)
        saved[backend] = dict(np.load(f"{backend}.npz"))
        assert saved[backend].pop("backend") == backend
    assert saved["jax"].keys() == saved["tensorflow"].keys()
    for name, reference in saved["tensorflow"].items():
        np.testing.assert_allclose(saved["jax"][name], reference, rtol=1e-3, atol=1e-5, err_msg=name)
        if name.endswith("/end"):
            assert np.abs(reference - saved["tensorflow"][name.replace("/end", "/start")]).max() > 5e-5


def test_a_run_trained_without_tensorflow_is_finished_with_it(no_validator_process):
    arguments = ["train", "dqn", "CartPole-v1", "--steps", "400", "--out", "run", "--json", *quick_arguments()]
    environment = os.environ | {"KERAS_BACKEND": "jax"}
    output = subprocess.check_output([sys.executable, "-c", WITHOUT_TENSORFLOW, *arguments], env=environment)
    trained = json.loads(output)
    assert trained["steps"] == 400 and trained["model"] is None and "miai resume" in trained["reason"]
    assert list(Path("run/tensorboard").iterdir())

    finished = miai.resume("run")
    assert (finished.steps, finished.resumed_from) == (400, 400) and finished.pushed
    assert miai.resume("run", steps=600).resumed_from == 400


def test_two_devices_make_the_update_of_one_on_the_joined_batch():
    results = json.loads(subprocess.check_output([sys.executable, ROOT / "tests" / "joined_batch.py"]))
    # With a memory, the parts are whole stretches of 4 steps.
    parts = {"dqn": [[0, 3], [1, 4]], "ppo": [[0, 4], [1, 8]], "alphazero": [[0, 4], [1, 4]]}
    assert {name: result["parts"] for name, result in results.items()} == parts
    assert all(result["moved"] > 1e-2 and result["apart"] < 1e-5 for result in results.values()), results
