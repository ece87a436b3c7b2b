"""Your own environment, with Dict observations and masked actions, and your own Keras network.

miai train dqn Courier-v0 --module examples/courier.py
"""

import gymnasium
import keras
import numpy as np
from gymnasium import spaces

SIDE = 7
MOVES = np.array([(-1, 0), (1, 0), (0, -1), (0, 1)])


class Courier(gymnasium.Env):
    """Walk to the address on a grid. A step costs 0.02, and arriving pays 1."""

    action_space = spaces.Discrete(len(MOVES))
    observation_space = spaces.Dict({name: spaces.Box(0, SIDE - 1, (2,), np.int64) for name in ("place", "address")})

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        cells = self.np_random.choice(SIDE * SIDE, size=2, replace=False)
        self.place, self.address = (np.array(divmod(cell, SIDE)) for cell in cells)
        return self._observation(), self._info()

    def step(self, action):
        self.place = self.place + MOVES[action]
        arrived = bool((self.place == self.address).all())
        return self._observation(), 1.0 if arrived else -0.02, arrived, False, self._info()

    def _observation(self):
        return {"place": self.place, "address": self.address}

    def _info(self):
        reached = self.place + MOVES
        return {"action_mask": ((reached >= 0) & (reached < SIDE)).all(axis=1)}


gymnasium.register("Courier-v0", Courier, max_episode_steps=50, reward_threshold=0.85)


def build_network(shape):
    """`shape` is {"observation_address": (2,), "observation_place": (2,)}. miai adds the agent's head."""
    inputs = {name: keras.Input(part, name=name) for name, part in shape.items()}
    way = inputs["observation_address"] - inputs["observation_place"]
    return keras.Model(inputs, keras.layers.Dense(64, "relu")(keras.layers.Dense(64, "relu")(way)))
