import threading

import gymnasium
import numpy as np
import pytest
import tasks
from helpers import make_agent, quick_train

from miai import UserError
from miai.agents.trpo import Trpo
from miai.core.schedules import Budget, Position
from miai.environments.sources import find_source
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.vines import grow_vines

VINE = {"sampling": "vine", "vine_every": 1, "vine_actions": 8}


def grow(env, options=None, **settings):
    source = find_source(env, options)
    agent, trunk, clock = (
        make_agent(Trpo, source, **VINE | settings),
        source.open_here(4),
        Clock(Budget(9), Position(), 0),
    )
    agent.return_scale.mean.assign(10.0)
    grow_vines(agent, trunk, clock, trunk.reset(range(4)))
    return agent.vines[0], clock.position.steps


@pytest.mark.parametrize(("limit", "expected"), [(2, 1 + 0.5 + 0.25 * 10), (9, 1 + 0.5 + 0.25 + 0.125 * 10)])
def test_a_vines_return_goes_on_with_the_value_where_it_is_cut(limit, expected):
    vine, steps = grow("Endless-v0", {"max_episode_steps": limit}, vine_steps=3, discount=0.5)
    np.testing.assert_allclose(vine["return"], expected, atol=0.01)
    assert steps == 32 * min(limit, 3)


def test_branches_differ_by_their_first_action_alone():
    vine, _ = grow("FrozenLake-v1", {"reward_schedule": (1, -1, 0.1)}, vine_steps=100)
    outcomes = {
        (row // 8, action, value)
        for row, (action, value) in enumerate(zip(vine["action"], vine["return"], strict=True))
    }
    assert len(outcomes) == len({outcome[:2] for outcome in outcomes}) < 32
    assert len({outcome[2] for outcome in outcomes}) > 4


@pytest.mark.parametrize("env", ["CartPole-v1", "Taxi", "InvertedPendulum-v5", "Ant-v5"])
def test_a_branch_goes_on_as_the_trunk_does_and_leaves_it_alone(env):
    source = find_source(env, {"max_episode_steps": 6})
    source.check_branches()
    trunk, actions = source.open_here(2), np.zeros((4, *getattr(source.task.actions, "shape", ())), int)
    trunk.reset([0, 1])
    trunk.step(actions[:2] + 1)
    branches = trunk.branch(2)
    for foreseen in [branches.step(actions) for _ in range(8)]:
        step = trunk.step(actions[:2])
        np.testing.assert_array_equal(foreseen.observation["observation"], step.observation["observation"].repeat(2, 0))
        np.testing.assert_array_equal(foreseen.ended, step.ended.repeat(2))


def with_a_lock():
    env = tasks.Chain()
    env.lock = threading.Lock()
    return env


def with_state_outside():
    counter = iter(range(10**6))
    return gymnasium.wrappers.TransformReward(tasks.Chain(), lambda reward: next(counter))


@pytest.mark.parametrize(
    ("env", "reason"),
    [(with_a_lock, "copying it failed"), (with_state_outside, "differently"), ("ALE/Pong-v5", "emulator")],
)
def test_an_environment_that_cannot_be_restored_is_refused_before_anything_is_written(env, reason, tmp_path):
    with pytest.raises(UserError, match=f"{reason}.*single-path"):
        quick_train("trpo", env, {"agent": VINE})
    assert not list(tmp_path.iterdir())


@pytest.mark.slow
def test_vine_sampling_takes_the_late_reward(no_validator_process):
    assert quick_train("trpo", "Chain-v0", {"agent": VINE | {"max_kl": 0.1}}, steps=5000).score == 1
