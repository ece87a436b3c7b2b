"""`miai.register_agent`."""

import os
from pathlib import Path

import numpy as np
import pytest
from helpers import QUICK, ROOT

import miai
from miai.agents.base import Agent
from miai.agents.dqn import Dqn
from miai.agents.ppo import Ppo
from miai.pipelines import algorithms

EXAMPLE = ROOT / "examples" / "cross_entropy.py"
NOTING_DQN = """
import os, pathlib, miai
from miai.agents.dqn import Dqn

class Noting(Dqn):
    def explore(self, observation, position):
        pathlib.Path("explorer").write_text(str(os.getpid()))
        return super().explore(observation, position)

miai.register_agent("noting", Noting)
"""


@pytest.fixture(autouse=True)
def no_agent_outlasts_a_test(monkeypatch):
    monkeypatch.setattr(algorithms, "_registered", {})


@pytest.mark.slow
def test_an_agent_from_scratch_learns_resumes_and_is_pushed(no_validator_process):
    options = {"module": EXAMPLE, "progress_bar": False}
    settings = QUICK | {"agent.episodes": 8, "agent.batch_size": 32, "optimizer.learning_rate": 0.03}
    miai.train("cross-entropy", "Masked-v0", steps=600, settings=settings, out="run", **options)
    result = miai.resume("run", steps=1200, **options)
    assert result.resumed_from == 600 and result.pushed
    assert result.score > miai.train("cross-entropy", "Masked-v0", steps=1, settings=QUICK, **options).score
    assert "cross-entropy" in miai.catalog().algorithms

    # A model needs no code to be used.
    algorithms._registered.clear()
    assert np.isfinite(miai.evaluate(result.pushed, episodes=2).mean)
    with pytest.raises(miai.UserError, match="registers it with --module"):
        miai.train("cross-entropy", "Masked-v0")


@pytest.mark.slow
def test_workers_explore_as_the_users_agent_does(no_validator_process):
    Path("noting.py").write_text(NOTING_DQN)
    settings = QUICK | {"agent.learning_starts": 64}
    result = miai.train("noting", "CartPole-v1", steps=400, workers=1, settings=settings, module="noting.py")
    assert result.pushed and int(Path("explorer").read_text()) != os.getpid()


def test_a_subclass_inherits_from_the_nearest_algorithm():
    miai.register_agent("mine", type("Mine", (Ppo,), {}), actions=["box"], settings={"agent.clip": 0.3})
    mine, ppo = map(algorithms.find_algorithm, ("mine", "ppo"))
    assert mine.preset("atari") == ppo.preset("atari") | {"agent": ppo.preset("atari")["agent"] | {"clip": 0.3}}
    assert mine.head_settings == ppo.head_settings and ppo.preset("atari")["agent"]["clip"] != 0.3
    with pytest.raises(miai.UserError, match="mine cannot take the discrete actions"):
        miai.train("mine", "CartPole-v1")


@pytest.mark.parametrize(
    ("name", "agent", "actions", "message"),
    [
        ("dqn", Dqn, None, "no built-in algorithm"),
        ("mine", dict, None, "takes a subclass"),
        ("mine", type("Idle", (Agent,), {}), None, "Idle must define explore and learn and make_policy"),
        ("mine", Dqn, "discrete", "a list of some of"),
    ],
)
def test_a_wrong_registration_is_refused(name, agent, actions, message):
    with pytest.raises(miai.UserError, match=message):
        miai.register_agent(name, agent, actions=actions)
