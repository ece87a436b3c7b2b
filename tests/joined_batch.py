"""Trains each agent from the same weights on one device and on two, and prints how far their variables differ."""

import json

import keras
import numpy as np
import tensorflow as tf
from helpers import make_agent

from miai.agents.alphazero import AlphaZero, AlphaZeroSettings
from miai.agents.devices import Replicas, find_devices
from miai.agents.dqn import Dqn
from miai.agents.ppo import Ppo
from miai.agents.window import Window
from miai.core.schedules import Budget, Position
from miai.core.threads import Halt
from miai.environments.games.catalog import find_game
from miai.environments.sources import find_source
from miai.networks.optimizers import OptimizerSettings
from miai.networks.tower import TowerSettings, build_tower
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact
from miai.search.self_play import SearchSettings, SelfPlay

DEVICES = find_devices(2)
# Unlike Adam's, its steps show a gradient of the wrong size.
SGD = {"name": "sgd", "learning_rate": 0.05, "momentum": 0.5}


class Watched(Replicas):
    """Notes the device and the rows of each part."""

    parts = []

    def average(self, gradients, batch):
        def noted(rows):
            device = tf.DeviceSpec.from_string(tf.constant(0).device).device_index
            self.parts.append([device, max(each.shape[0] for each in rows.values() if each.shape.rank)])
            return gradients(rows)

        return super().average(noted, batch)


def acting(agent_type, **settings):
    source = find_source("Noise-v0", workers=0)
    agent = make_agent(agent_type, source, envs=3, xla=False, **settings)

    def learn():
        loop = interact(agent, source.open(3), [0, 1, 2], Clock(Budget(1000), Position(), 0.0))
        for _ in range(8):
            next(loop)

    return agent, learn


def playing():
    keras.utils.set_random_seed(0)
    game, rng = find_game("tictactoe"), np.random.default_rng(0)
    network, window = build_tower(game, TowerSettings(blocks=0, width=4)), Window(game, 100, True, rng)
    settings = AlphaZeroSettings(batch_size=16, batch_parts=2, learning_starts=1, reuse=2)
    agent = AlphaZero(network, network, window, settings, OptimizerSettings(**SGD | {"learning_rate": 1.0}), False)
    for played in SelfPlay(game, agent.oracle, SearchSettings(simulations=2, batch=1), rng).play(30, Halt())[1]:
        window.append(window.rows_of(played, 1))
    return agent, lambda: agent.learn(0, Halt())


DQN = {"learning_starts": 6, "update_every": 6, "updates": 2, "batch_size": 7, "prioritized": True}
CASES = {
    "dqn": lambda: acting(Dqn, optimizer=SGD | {"clip_norm": 1.0}, **DQN),
    "ppo": lambda: acting(Ppo, optimizer=SGD, rollout_steps=4, epochs=2, memory=4),
    "alphazero": playing,
}


def values(variables):
    return np.concatenate([np.ravel(variable.numpy()) for variable in variables])


results = {}
for name, build in CASES.items():
    (alone, learn_alone), (shared, learn_shared) = build(), build()
    start, Watched.parts = values(alone.policy.network.trainable_variables), []
    shared.compiler.spread_over(Watched(DEVICES))
    learn_alone(), learn_shared()
    results[name] = {
        "moved": float(np.abs(values(alone.policy.network.trainable_variables) - start).max()),
        "apart": float(np.abs(values(alone.variables) - values(shared.variables)).max()),
        "parts": Watched.parts[:2],
    }
print(json.dumps(results))
