"""iLQG and guided policy search."""

import itertools
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tasks
from gymnasium import spaces
from helpers import ROOT
from PIL import Image
from readiness import check_ready_for_tf_serving

import miai
from miai import UserError
from miai.agents import losses
from miai.agents.actions import ActionScale
from miai.agents.trajectories import Trajectories
from miai.environments.rounds import Rounds, examine
from miai.environments.sources import find_source
from miai.networks.convolutional import SpatialSoftmax
from miai.networks.plans import Plans

pytestmark = pytest.mark.usefixtures("no_validator_process")

BRIEF = {"evaluation": {"episodes": 20, "periodic_episodes": 2, "every": 10**6}}
A, B, STEPS = tasks.Regulator.A, tasks.Regulator.B, 4


class KnownRegulator(tasks.Regulator):
    def dynamics(self, observations, actions):
        costs = np.square(observations).sum(axis=1) + self.CONTROL_COST * actions[:, 0] ** 2
        return observations @ A.T + actions @ B.T, -costs


class Dot(gymnasium.Env):
    """One step: name the place of a dot, which only the controllers are told."""

    observation_space, action_space = spaces.Box(0, 255, (16, 20, 3), np.uint8), spaces.Box(-1, 1, (2,))

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        row, column = self.np_random.integers(2, 14, 2)
        self.picture, self.place = np.full((16, 20, 3), 90, np.uint8), (np.array([column, row]) - 7.5) / 8
        self.picture[row, column, 0] = 255
        return self.picture, {"state": self.place}

    def step(self, action):
        return self.picture, -np.square(action - self.place).sum(), True, False, {"state": self.place}


def riccati_gains():
    """Of the regulator, at each of its steps."""
    value, gains = np.zeros((2, 2)), []
    for _ in range(STEPS):
        gains.insert(0, -np.linalg.solve(tasks.Regulator.CONTROL_COST + B.T @ value @ B, B.T @ value @ A))
        value = np.eye(2) + A.T @ value @ (A + B @ gains[0])
    return gains


def pictures(result):
    return {Path(path).stem for path in result.pictures if np.asarray(Image.open(path)).std() > 10}


@pytest.mark.parametrize(("env", "tolerance"), [(KnownRegulator, 1e-4), (tasks.Regulator, 2e-3)])
def test_ilqg_serves_the_riccati_solution_from_any_start_after_being_resumed(env, tolerance):
    settings = BRIEF | {"agent": {"starts": 4, "horizon": STEPS, "detour": 1e6}}
    first = miai.train("ilqg", env, settings=settings, steps=200)
    result = miai.resume(first.run, steps=800, env=env)
    assert (result.resumed_from, result.steps) == (200, 800) and pictures(result) == {"plans"}
    model, states = miai.load(result.model), np.random.default_rng(0).uniform(-1, 1, (64, 2))
    for step, gain in enumerate(riccati_gains()):
        outputs = model.predict({"observation": states, "state": np.full((64, 1), step)})
        np.testing.assert_allclose(outputs["action"], states @ gain.T, atol=tolerance)
        assert (outputs["state"] == step + 1).all()
    check_ready_for_tf_serving(result.model)


@pytest.mark.slow
def test_ilqg_swings_the_pendulum_up_and_holds_it():
    module = ROOT / "examples" / "known_pendulum.py"
    result = miai.train("ilqg", "Pendulum-v1", settings=BRIEF | {"agent.starts": 8}, steps=100_000, module=module)
    model, env = miai.load(result.model), gymnasium.make("Pendulum-v1").unwrapped
    env.state, observation = np.array([np.pi, 0]), np.array([-1, 0, 0])
    for _ in range(200):
        observation = env.step(model.act(observation))[0]
    assert observation[0] > 0.99 and abs(observation[2]) < 0.2


def test_plans_follow_the_nearest_point_and_leave_their_time_only_for_more_than_a_detour():
    layer = Plans(count=2, steps=2, state_size=1, action_size=1, detour=1.0)
    values = {"states": [0, 1, 10, 5], "actions": [0.1, 0.2, 0.3, 0.4], "gains": [2, 0, 0, 0], "alive": [1, 1, 1, 0]}
    for name, weight in layer.points.items():
        weight.assign(np.reshape(values[name], weight.shape).astype(np.float32))
    action, due = layer(np.float32([[0.9], [1.1], [5], [9]]), np.float32([[0], [0], [1], [1]]))
    np.testing.assert_allclose(np.ravel(action), [1.9, 0.2, 0.2, 0.3], rtol=1e-6)
    assert np.ravel(due).tolist() == [1, 2, 2, 1]


def test_a_round_holds_each_environments_first_episode_whole():
    class Countdown(tasks.Regulator):
        def reset(self, *, seed=None, options=None):
            self.left = 99 if seed is None else seed
            return np.float32([self.left, 0]), {}

        def step(self, action):
            self.left -= 1
            return np.float32([self.left, 0]), 1.0, self.left == 0, False, {}

    source = find_source(Countdown, workers=0)
    plant = examine(source, horizon=3, may_hide=False)
    rounds = Rounds(source, plant, 2, itertools.repeat([1, 2]))
    replay, finished = Trajectories(plant, ActionScale(source.task.actions), 2, seen=()), []
    replay.start(rounds.reset([2, 7]))
    for _ in range(5):
        step = rounds.step(action := np.ones((2, 1), np.float32))
        replay.add(action, step, step.terminated)
        finished += [replay.finished] if replay.finished else []
    assert [each["state"][..., 0].tolist() for each in finished] == [[[2, 1, 0], [7, 6, 5]], [[1, 0, 0], [2, 1, 0]]]
    assert finished[0]["successor"][..., 0].tolist() == [[1, 0, 0], [6, 5, 4]]
    assert finished[0]["cost"].tolist() == [[-1, -1, 0], [-1, -1, -1]] and finished[0]["action"].max() == 0.5


def with_dynamics(dynamics):
    return type("Mistaken", (tasks.Regulator,), {"dynamics": staticmethod(dynamics)})


class Unbounded(tasks.Regulator):
    action_space = spaces.Box(-np.inf, np.inf, (1,))


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "message"),
    [
        ("ilqg", "CartPole-v1", {}, "cannot take the discrete actions"),
        ("ilqg", Unbounded, {}, "Give the Box finite bounds"),
        ("ilqg", Dot, {}, "Use gps"),
        ("ilqg", "Regulator-v0", {"num_envs": 3}, "Set agent.starts"),
        ("ilqg", "Regulator-v0", {"agent.dynamics": "known"}, "no method `dynamics`"),
        ("ilqg", KnownRegulator, {"agent": {"dynamics": "known", "clip_rewards": True}}, "their own reward"),
        ("ilqg", with_dynamics(lambda x, u: (x, u)), {}, r"It returned \(2, 2\) and \(2, 1\)"),
        ("ilqg", with_dynamics(lambda x, u: 1 / 0), {}, "failed on a batch: ZeroDivisionError"),
        ("ilqg", with_dynamics(lambda x, u: (x / 0, u[:, 0])), {}, "NaN or an infinity"),
        ("ilqg", "Regulator-v0", {"agent.window": 10**12}, "Set agent.window to"),
        ("gps", "Noise-v0", {"env": {"space": "image", "continuous": True}}, r'put one in info\["state"\]'),
        ("gps", "Regulator-v0", {"agent.window": 2}, "must hold a round's episodes"),
    ],
)
def test_what_controllers_cannot_work_with_is_refused(algorithm, env, settings, message):
    with pytest.raises(UserError, match=message):
        miai.train(algorithm, env, settings=settings, steps=200)


def test_the_pupils_loss_weighs_errors_by_the_controllers_precision():
    error, precision = np.float32([[1, -2], [0, 3]]), np.float32([[[2, 1], [1, 4]], [[5, 0], [0, 2]]])
    assert np.array(losses.weighted_half_square(error, precision)).tolist() == [7, 9]


def test_the_spatial_softmax_gives_each_channels_mean_position():
    maps = np.full((1, 3, 5, 2), -99, np.float32)
    maps[0, 0, 3, 0] = maps[0, 2, 0, 1] = 0
    maps[0, 1, 4, 1] = np.log(3)
    np.testing.assert_allclose(SpatialSoftmax()(maps), [[0.5, -1, 0.5, 0.25]], atol=1e-6)


def test_gps_comes_close_to_the_riccati_controller_after_being_resumed():
    settings = BRIEF | {"network.hidden": [32], "agent": {"starts": 16, "updates": 100}}
    first = miai.train("gps", "Regulator-v0", settings=settings, steps=128)
    result = miai.resume(first.run, steps=1024)
    assert result.resumed_from == 128 and pictures(result) == {"episodes"}
    model, env, gains = miai.load(result.model), tasks.Regulator(), riccati_gains()

    def cost(policy, seed):
        env.reset(seed=seed)
        return -sum(env.step(policy(env.state, step))[1] for step in range(STEPS))

    policies = (lambda x, _: model.act(x), lambda x, step: gains[step] @ x, lambda *_: np.zeros(1))
    learned, best, idle = (sum(cost(policy, seed) for seed in range(30)) for policy in policies)
    assert best <= learned < best + 0.15 * (idle - best)
    check_ready_for_tf_serving(result.model)


@pytest.mark.slow
def test_gps_teaches_a_policy_that_sees_only_pixels():
    result = miai.train("gps", Dot, settings=BRIEF | {"agent": {"starts": 32, "updates": 50}}, steps=400)
    # Naming the middle scores −0.37.
    assert result.score > -0.03 and pictures(result) == {"episodes", "points"}
    assert list(miai.load(result.model).signatures["serving_default"].inputs) == ["observation"]
    check_ready_for_tf_serving(result.model)


def test_the_pixel_reacher_is_gymnasiums_with_the_target_in_the_picture_alone():
    ours, theirs = gymnasium.make("PixelReacher-v0"), gymnasium.make("Reacher-v5")
    seen, info = ours.reset(seed=3)
    np.testing.assert_array_equal(info["state"], theirs.reset(seed=3)[0])
    rows, columns = np.nonzero((seen["image"][..., 0] > 3.0 * seen["image"][..., 1]) & (seen["image"][..., 2] < 60))
    side = len(seen["image"])
    found = 0.24 * (np.array([2 * columns.mean() + 1 - side, side - 2 * rows.mean() - 1]) / side)
    np.testing.assert_allclose(found, info["state"][4:6], atol=0.01)
    for action in np.random.default_rng(0).uniform(-1, 1, (50, 2)):
        assert ours.step(action)[1:4] == theirs.step(action)[1:4]
