"""An environment of your own, with Dict observations and masked actions. See docs/walkthroughs.md."""

import gymnasium
import numpy as np
from gymnasium import spaces


class Knapsack(gymnasium.Env):
    """Pack items until none fits. Each pays its value."""

    def __init__(self, items=8, capacity=20):
        self.items, self.capacity = items, capacity
        self.action_space = spaces.Discrete(items)
        self.observation_space = spaces.Dict(
            weights=spaces.Box(0, 9, (items,), np.int64),
            values=spaces.Box(0, 9, (items,), np.int64),
            room=spaces.Discrete(capacity + 1),
        )

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.weights, self.values = self.np_random.integers(1, 10, (2, self.items))
        self.room = self.capacity
        return self._observation(), {"action_mask": self._fits()}

    def step(self, action):
        reward = float(self.values[action])
        self.room -= int(self.weights[action])
        self.weights[action] = self.values[action] = 0
        fits = self._fits()
        return self._observation(), reward, not fits.any(), False, {"action_mask": fits}

    def _observation(self):
        return {"weights": self.weights.copy(), "values": self.values.copy(), "room": self.room}

    def _fits(self):
        return (self.weights > 0) & (self.weights <= self.room)


gymnasium.register("Knapsack-v0", Knapsack)
