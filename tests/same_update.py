"""Trains each agent from fixed weights under the backend in KERAS_BACKEND, and saves its variables: OUT."""

import sys

import keras
import numpy as np
from helpers import make_agent

from miai.agents.dqn import Dqn
from miai.agents.reinforce import Reinforce
from miai.core.schedules import Budget, Position
from miai.environments.sources import find_source
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact


def with_batch_norm(shape):
    regularized = keras.layers.Dense(8, use_bias=False, kernel_regularizer=keras.regularizers.L2(0.1))
    return keras.Sequential([regularized, keras.layers.BatchNormalization()])


DQN = {"learning_starts": 8, "update_every": 8, "batch_size": 8, "target_update_every": 16, "epsilon_end": 1.0}
SGD = {"name": "sgd", "learning_rate": 0.05, "momentum": 0.5}
SLOW = SGD | {"learning_rate": 1e-3}
CASES = {
    "dqn": (Dqn, {}, DQN | {"updates": 3, "prioritized": True, "optimizer": {"epsilon": 1e-3, "clip_norm": 1.0}}),
    "dqn-user": (Dqn, {}, DQN | {"updates": 2, "user_network": with_batch_norm, "optimizer": SGD}),
    "dqn-cnn": (
        Dqn,
        {"space": "image"},
        DQN | {"updates": 1, "xla": False, "optimizer": SLOW},
    ),
    "dqn-large": (Dqn, {}, DQN | {"updates": 2, "xla": False, "network": {"hidden": (1024, 1024)}, "optimizer": SLOW}),
    "reinforce": (Reinforce, {"continuous": True}, {"episodes_per_update": 4, "chunk_size": 8, "optimizer": SGD}),
}

results = {}
for name, (agent_type, options, settings) in CASES.items():
    source = find_source("Noise-v0", options, workers=0)
    agent, rng = make_agent(agent_type, source, **settings), np.random.default_rng(1)
    for variable in agent.variables:
        if "kernel" in variable.name and variable.trainable:
            variable.assign(rng.normal(0, 0.1, variable.shape).astype(np.float32))
    results[f"{name}/start"] = np.array(agent.policy.network.trainable_variables[0].numpy())
    loop = interact(agent, source.open(4), [0, 1, 2, 3], Clock(Budget(1000), Position(), 0.0))
    for _ in range(11):
        next(loop)
    results[f"{name}/end"] = agent.policy.network.trainable_variables[0].numpy()
    results |= {f"{name}/{index}": variable.numpy() for index, variable in enumerate(agent.variables)}
np.savez(sys.argv[1], backend=keras.backend.backend(), **results)
