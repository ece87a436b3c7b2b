"""An agent of your own. docs/your-own-code.md explains its parts.

miai train cross-entropy CartPole-v1 --module examples/cross_entropy.py
"""

import numpy as np
from keras import ops

import miai
from miai.agents.base import Agent, AgentSettings
from miai.agents.policies import stochastic_policy
from miai.agents.rollout import EpisodeRollout


class CrossEntropySettings(AgentSettings, frozen=True):
    episodes: int = 32
    elite_share: float = 0.25
    updates: int = 4
    batch_size: int = 256


class CrossEntropy(Agent):
    """The cross-entropy method: play some episodes, and imitate the best of them."""

    settings_type = CrossEntropySettings

    def __init__(self, context, settings):
        super().__init__(context, settings)
        self.trainable = self.policy.network.trainable_variables
        self.optimizer = self.optimizer_for(self.trainable)
        self.replay = EpisodeRollout(context.task, context.num_envs, horizon=5000)
        self.act = self.compiler.compile(self.policy.run)
        self.update = self.compiler.compile(self._update)

    @classmethod
    def make_policy(cls, networks, task, settings):
        return stochastic_policy(networks, task)

    def explore(self, observation, position):
        return self.policy.sample(self.act(observation), self.context.rng)

    def learn(self, position):
        if self.replay.episodes < self.settings.episodes:
            return {}
        steps, _ = self.replay.drain()
        episode = np.cumsum(steps["last"]) - steps["last"]
        returns = np.bincount(episode, steps["reward"])
        elite = np.flatnonzero(returns[episode] >= np.quantile(returns, 1 - self.settings.elite_share))
        rate = np.array(self.context.optimizer.rate_at(position.fraction), np.float32)
        for _ in range(self.settings.updates):
            rows = self.context.rng.choice(elite, self.settings.batch_size)
            results = self.update({name: array[rows] for name, array in steps.items()} | {"rate": rate})
        return {"loss/policy": float(results["loss"])}

    def _update(self, batch):
        def loss():
            log_probability, _ = self.policy.terms(self.policy.run(batch, training=True), batch["action"])
            mean = -ops.mean(log_probability)
            return mean, {"loss": mean}

        return self.compiler.descend(self.optimizer, loss, self.trainable, batch["rate"])


miai.register_agent("cross-entropy", CrossEntropy, settings={"steps": 300_000, "optimizer.learning_rate": 0.003})
