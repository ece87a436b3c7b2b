import importlib
import json
import shutil
import subprocess
import sys
from contextlib import contextmanager
from pathlib import Path

import numpy as np
import pytest
import tasks

import miai
from miai.agents.base import Context
from miai.core.schedules import Budget, Position
from miai.environments.sources import find_source
from miai.networks.optimizers import OptimizerSettings
from miai.networks.torsos import NetworkBuilder, NetworkSettings
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact

ROOT = Path(__file__).resolve().parents[1]
TASKS = tasks.__file__
# Debian keeps them off the PATH.
GNUGO, STOCKFISH, FAIRY_STOCKFISH, GNUBG = (
    shutil.which(name) or f"/usr/games/{name}" for name in ("gnugo", "stockfish", "fairy-stockfish", "gnubg")
)

QUICK = {"network.hidden": [16], "evaluation": {"episodes": 4, "periodic_episodes": 2, "every": 1000}, "num_envs": 4}
QUICK_AGENT = {
    "dqn": {"learning_starts": 64, "batch_size": 16, "updates": 2, "update_every": 16, "replay_size": 2000},
    "reinforce": {"episodes_per_update": 4, "chunk_size": 64},
    "a2c": {"rollout_steps": 5},
    "a3c": {"rollout_steps": 5, "workers": 2},
    "ppo": {"rollout_steps": 10, "batch_size": 20, "epochs": 2},
    "trpo": {"rollout_steps": 10, "batch_size": 20, "epochs": 1},
    "q-prop": {"rollout_steps": 10, "batch_size": 20, "epochs": 1, "critic_updates": 2, "replay_size": 2000},
}
QUICK_AGENT |= dict.fromkeys(("ddpg", "naf", "sac", "svg"), QUICK_AGENT["dqn"])


def quick_train(algorithm="dqn", env="CartPole-v1", settings=None, steps=400, **options):
    from miai.pipelines.overrides import merge

    settings = merge(QUICK, {"agent": QUICK_AGENT[algorithm]}, settings or {})
    return miai.train(algorithm, env, settings=settings, steps=steps, **options)


def untrained_model(game, **options):
    """The path of a pushed model that has made one move."""
    evaluation = {"games": 2, "periodic_games": 2, "rollouts": 1, "simulations": 0, "periodic_simulations": 0}
    settings = {"network": {"blocks": 1, "width": 8}, "search.batch": 1, "evaluation": evaluation}
    return miai.train("alphazero", game, steps=1, settings=settings, **options).pushed


@contextmanager
def validate_here(artifacts):
    """The InfraValidator's check, without its process."""
    from miai.pipelines.artifacts import Blessing
    from miai.serving.probe import check_answers

    yield
    check_answers(artifacts.saved_model, artifacts.probe)
    artifacts.infra_validator.publish(Blessing(blessed=True, reason="checked in the test's process"))


def quick_arguments(algorithm="dqn"):
    from miai.pipelines.overrides import flatten

    settings = flatten(QUICK | {"agent": QUICK_AGENT[algorithm]})
    return [word for key, value in settings.items() for word in ("--set", f"{key}={json.dumps(value)}")]


def paying_module(folder, own_pay, helpers_pay=None, stem="paying"):
    """A file whose Pay-v0 pays, in its one step, a number of its own and one from a file beside it."""
    Path(folder).mkdir(exist_ok=True)
    if helpers_pay is not None:
        Path(folder, "pay_rules.py").write_text(f"PAY = {helpers_pay}")
    file = Path(folder, f"{stem}.py").resolve()
    file.write_text(f"""
import gymnasium
{"PAY = 0" if helpers_pay is None else "from pay_rules import PAY"}
class Pay(gymnasium.Env):
    observation_space = action_space = gymnasium.spaces.Discrete(2)
    def reset(self, *, seed=None, options=None):
        return 0, {{}}
    def step(self, action):
        return 0, {own_pay}.0 + PAY, True, False, {{}}
gymnasium.registry.pop("Pay-v0", None)
gymnasium.register("Pay-v0", entry_point="{stem}:Pay")
""")
    return file


def import_cshogi(name="cshogi"):
    if sys.version_info[:2] == (3, 12):
        pytest.skip("On Python 3.12, cshogi demands NumPy 1.26.")
    return importlib.import_module(name)


def command(*arguments):
    return [sys.executable, "-m", "miai", *map(str, arguments)]


def run_cli(*arguments, **options):
    return subprocess.run(command(*arguments), capture_output=True, text=True, timeout=300, **options)


def make_agent(agent_type, source, *, network=None, optimizer=None, user_network=None, envs=4, xla=True, **settings):
    import keras

    keras.utils.set_random_seed(0)
    networks = NetworkBuilder(source.task, NetworkSettings(**(network or {"hidden": (32,)})), user_network)
    context = Context(source.task, networks, OptimizerSettings(**optimizer or {}), envs, xla, np.random.default_rng(0))
    return agent_type(context, agent_type.settings_type(**settings))


def learn(agent_type, env, steps, options=None, **arguments):
    """An agent after `steps` of the real loop, without the pipeline around it."""
    source = find_source(env, options, workers=0)
    agent = make_agent(agent_type, source, **arguments)
    size = agent.context.num_envs
    clock = Clock(Budget(steps), Position(), 0.0)
    for _ in interact(agent, source.open(size), list(range(size)), clock):
        if clock.spent:
            return agent
    raise AssertionError("the loop ended by itself")


def stored_transitions(run):
    """Those in the last checkpoint of a run on Counter-v0, each as its episode's tag and its step."""
    from miai.agents.uniform_replay import UniformReplay
    from miai.pipelines.checkpoints import Checkpoints

    record = miai.inspect(run).record
    size = record.config["agent"]["replay_size"]
    replay = UniformReplay(record.task, record.config["num_envs"], size, 1, 1.0, None)
    Checkpoints(Path(run, "checkpoints")).load(replay)
    stored = replay.newest(size)
    assert (stored["next_observation"] - stored["observation"] == [0, 1]).all()
    return list(map(tuple, stored["observation"].tolist()))
