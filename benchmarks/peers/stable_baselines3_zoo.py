"""The peer's side of baselines.py, run by its own interpreter.

Arguments: `speed ALGORITHM ENV THREADS SECONDS`, or `race ALGORITHM ENV THREADS SEED`.
"""

import json
import sys

import numpy as np
import torch
from referee import Referee
from sb3_contrib import TRPO
from stable_baselines3 import A2C, DDPG, PPO, SAC, TD3
from stable_baselines3.common.callbacks import BaseCallback
from stable_baselines3.common.env_util import make_vec_env
from stable_baselines3.common.noise import NormalActionNoise
from stable_baselines3.common.utils import LinearSchedule
from stopwatch import steps_per_second

ALGORITHMS = {"a2c": A2C, "ppo": PPO, "trpo": TRPO, "ddpg": DDPG, "td3": TD3, "sac": SAC}
NOISY = {"action_noise": NormalActionNoise(np.zeros(1), np.full(1, 0.1)), "train_freq": 1, "gradient_steps": 1}
PENDULUM = NOISY | {"gamma": 0.98, "buffer_size": 200_000, "learning_starts": 10_000, "learning_rate": 1e-3}
SMOOTH = {"gamma": 0.9, "n_steps": 1024, "use_sde": True, "sde_sample_freq": 4}

# RL Zoo 2.9.2's environments, steps and settings. It has none for InvertedPendulum-v5, so its defaults stand there.
ZOO = {
    ("a2c", "CartPole-v1"): (8, 500_000, {}),
    ("ppo", "CartPole-v1"): (
        8,
        100_000,
        {"n_steps": 32, "batch_size": 256, "gae_lambda": 0.8, "gamma": 0.98, "n_epochs": 20}
        | {"learning_rate": LinearSchedule(1e-3, 0, 1), "clip_range": LinearSchedule(0.2, 0, 1)},
    ),
    ("ppo", "Pendulum-v1"): (4, 100_000, SMOOTH | {"learning_rate": 1e-3}),
    ("trpo", "CartPole-v1"): (
        2,
        100_000,
        {"n_steps": 512, "batch_size": 512, "cg_damping": 1e-3, "gae_lambda": 0.98, "n_critic_updates": 20},
    ),
    ("trpo", "Pendulum-v1"): (2, 100_000, SMOOTH | {"n_critic_updates": 15}),
    ("trpo", "InvertedPendulum-v5"): (1, 1_000_000, {}),
    ("ddpg", "Pendulum-v1"): (1, 20_000, PENDULUM),
    ("ddpg", "InvertedPendulum-v5"): (1, 1_000_000, NOISY),
    ("td3", "Pendulum-v1"): (1, 20_000, PENDULUM),
    ("sac", "Pendulum-v1"): (1, 20_000, {"learning_rate": 1e-3}),
}


class Race(BaseCallback):
    def __init__(self, env):
        super().__init__()
        self.referee, self.over = Referee(env), False

    def _on_rollout_start(self):
        if self.model._n_updates:
            self.over = self.referee.is_over(self.num_timesteps, self.act)

    def act(self, observations):
        return self.model.predict(observations, deterministic=True)[0]

    def _on_step(self):
        return not self.over


def build(algorithm, env, seed, **changes):
    envs, _, settings = ZOO[algorithm, env]
    return ALGORITHMS[algorithm]("MlpPolicy", make_vec_env(env, envs, seed=seed), seed=seed, **settings | changes)


def speed(algorithm, env, seconds):
    off_policy = algorithm in ("ddpg", "td3", "sac")
    model = build(algorithm, env, 0, **{"learning_starts": 100} if off_policy else {})
    return {"rate": steps_per_second(model, 150 if off_policy else 2000, seconds)}


def race(algorithm, env, seed):
    callback = Race(env)
    build(algorithm, env, seed).learn(ZOO[algorithm, env][1], callback=callback)
    return callback.referee.result


mode, algorithm, env, threads, number = sys.argv[1:]
torch.set_num_threads(int(threads))
print(json.dumps({"speed": speed, "race": race}[mode](algorithm, env, int(number))))
