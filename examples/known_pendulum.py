"""Pendulum with its dynamics known: miai train ilqg Pendulum-v1 --module examples/known_pendulum.py"""

import gymnasium
import numpy as np


class KnownPendulum(gymnasium.Wrapper):
    def dynamics(self, observations, actions):
        """A batch's next observations and rewards."""
        pendulum, (cos, sin, speed), torque = self.unwrapped, observations.T, actions[:, 0]
        angle = np.arctan2(sin, cos)
        reward = -(angle**2 + 0.1 * speed**2 + 0.001 * torque**2)
        push = 1.5 * pendulum.g / pendulum.l * np.sin(angle) + 3 * torque / (pendulum.m * pendulum.l**2)
        speed = np.clip(speed + pendulum.dt * push, -pendulum.max_speed, pendulum.max_speed)
        angle += pendulum.dt * speed
        return np.stack([np.cos(angle), np.sin(angle), speed], axis=1), reward


def wrap_environment(env):
    return KnownPendulum(env)
