"""Learning a command's chance of success, and the scene with the gripper."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium import spaces
from gymnasium.utils.env_checker import check_env
from helpers import make_agent
from keras import ops
from readiness import check_ready_for_tf_serving
from scipy.stats import qmc

import miai
from miai import UserError
from miai.agents.base import Rewards
from miai.agents.grasp import Grasp, cross_entropy_method
from miai.environments.scenes.grasp import REACH
from miai.environments.sources import find_source

pytestmark = pytest.mark.usefixtures("no_validator_process")


class Approach(gymnasium.Env):
    """Shows the way to a goal. Succeeds if its moves, of uneven bounds, add up to it."""

    observation_space = spaces.Box(-9, 9, (2,))
    action_space = spaces.Box(np.float32([-1, -2]), np.float32([3, 2]))

    def __init__(self, moves=2):
        self.moves = moves

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.way, self.left = self.np_random.uniform([0.5, -1], [2.5, 1]).astype(np.float32), self.moves
        return self.way, {}

    def step(self, action):
        assert self.action_space.contains(action)
        self.way, self.left = self.way - action, self.left - 1
        return self.way, float(not self.left and np.linalg.norm(self.way) < 0.4), not self.left, False, {}


def test_the_search_finds_each_rows_best_command_within_the_bounds_past_a_lesser_peak():
    peaks = np.random.default_rng(0).uniform(0.4, 1.3, (20, 1, 2)).astype(np.float32)

    def score(commands):
        return ops.maximum(*(top - 8 * ops.sum((commands - at) ** 2, axis=2) for top, at in ((5, peaks), (1, -peaks))))

    points = qmc.Halton(2, seed=0).random(64).clip(1e-3, 0.999).astype(np.float32)
    np.testing.assert_allclose(cross_entropy_method(score, 20, points, 6, 4), peaks[:, 0].clip(-1, 1), atol=0.03)


@pytest.mark.parametrize(("command", "first"), [("remaining", [0.25, 0.25]), ("next", [0, 0.5])])
def test_every_step_of_a_try_is_labelled_with_its_unshaped_end(command, first):
    source = find_source(Approach, workers=0)
    agent, environments = make_agent(Grasp, source, envs=2, command=command), source.open(2)
    agent.context = replace(agent.context, rewards=Rewards(potential=lambda _: np.full(2, 5.0)))
    agent.replay.start(start := environments.reset([0, 1]))
    agent.store(start, action := np.ones((2, 2), np.float32), first_step := environments.step(action))
    assert agent.replay.count == 0
    last_step = environments.step(action := np.float32([[0.5, -0.5], [0, 0]]))
    agent.store(first_step.observation, action, replace(last_step, reward=np.array([0.0, 1.0])))
    held = agent.replay.held()
    assert held["success"].tolist() == [0, 0, 1, 1] and held["commands"][:2, 0].tolist() == [first, [-0.25, -0.25]]
    np.testing.assert_array_equal(held["observation"][::2], start["observation"])


@pytest.mark.slow
def test_any_environment_with_a_final_success_is_learned_resumed_and_served():
    settings = {"network.hidden": [32], "optimizer.learning_rate": 0.01, "evaluation.every": 10**6}
    first = miai.train("grasp", Approach, settings=settings, steps=8000)
    result = miai.resume(first.run, steps=9000, env=Approach)
    assert result.resumed_from == 8000 and result.score >= 0.9 and Path(result.pictures[0]).name == "chances.png"
    model = miai.load(result.model)
    outputs = model.predict([[1.5, 0.5], [0.2, -0.3]])
    np.testing.assert_allclose(outputs["action"], [[1.5, 0.5], [0.2, -0.3]], atol=0.4)
    assert (outputs["success"] > 0.7).all()
    check_ready_for_tf_serving(result.model)


@pytest.mark.slow
def test_the_scene_goes_through_the_pipeline_and_can_be_watched_without_opengl():
    settings = {"env": {"side": 16}, "agent.learning_starts": 64, "evaluation": {"episodes": 4, "periodic_episodes": 2}}
    result = miai.train("grasp", "Grasp-v0", settings=settings, steps=256)
    assert result.pushed and result.pictures and miai.watch(result.run, out="grasp.gif").steps == 4
    check_ready_for_tf_serving(result.model)


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"agent.elites": 64}, "agent.elites must be below"),
        ({"env.objects": 0}, "env.objects must be a whole number from 1 to 6"),
        ({"env.side": 40.5}, "env.side must be a whole number"),
    ],
)
def test_a_bad_setting_is_explained(settings, message):
    with pytest.raises(UserError, match=message):
        miai.train("grasp", "Grasp-v0", settings=settings)


def test_the_gripper_lifts_an_object_that_it_is_over_and_none_that_it_misses():
    env = gymnasium.make("Grasp-v0", objects=1, moves=2).unwrapped
    check_env(env, skip_render_check=True)
    for seed in range(10):
        for miss, success in ((0, 1), (0.05, 0)):
            env.reset(seed=seed)
            (picture, *_), (_, reward, over, *_) = (
                env.step((env.poses[0, :2] + np.array([0, miss]) - env.gripper) / REACH) for _ in range(2)
            )
            assert over and reward == success
            # Objects alone have colour.
            assert (np.ptp(picture[20, 20]) > 40) == success
