"""Times a learner to a score, in the same way for miai and for a peer. It needs only Gymnasium."""

import time

import gymnasium
import numpy as np

GOALS = {"CartPole-v1": 475, "Pendulum-v1": -200, "InvertedPendulum-v5": 950}
EPISODES, TRIAL_EPISODES, FIRST_SEED = 100, 10, 1_000_000
# Training stops here, so the time of a side that has not reached its goal is a lower bound.
MAX_SECONDS = 30


class Referee:
    """Scores the greedy policy whenever the steps have grown by a tenth, with the clock stopped."""

    def __init__(self, env):
        self._goal, self._environments = GOALS[env], [gymnasium.make(env) for _ in range(EPISODES)]
        self._due, self._first_update, self._paused = 1000, None, 0.0
        self.result = {"reached": False}
        self._started = time.monotonic()

    def is_over(self, steps, act):
        """For use after each update. `act` maps a batch of observations to actions."""
        now = time.monotonic()
        seconds = now - self._started - self._paused
        if self._first_update is None:
            self._first_update = seconds
        self.result |= {"steps": steps, "seconds": seconds, "after_first_update": seconds - self._first_update}
        if steps >= self._due:
            self._due = 1.1 * steps
            promising = self._score(act, TRIAL_EPISODES) >= self._goal - abs(self._goal) * (
                0.5 if self._goal < 0 else 0.2
            )
            self.result["reached"] = bool(promising and self._score(act, EPISODES) >= self._goal)
            self._paused += time.monotonic() - now
        return self.result["reached"] or self.result["after_first_update"] > MAX_SECONDS

    def _score(self, act, episodes):
        playing = dict(enumerate(self._environments[:episodes]))
        observations = np.array([env.reset(seed=FIRST_SEED + row)[0] for row, env in playing.items()], np.float32)
        total = 0.0
        while playing:
            actions = act(observations)
            for row, env in list(playing.items()):
                observations[row], reward, terminated, truncated, _ = env.step(actions[row])
                total += reward
                if terminated or truncated:
                    del playing[row]
        return total / episodes
