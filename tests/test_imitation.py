"""Behaviour cloning, GAIL, inverse reinforcement learning, and training on a learned reward."""

from pathlib import Path

import numpy as np
import pytest
from helpers import TASKS, make_agent, quick_train
from hypothesis import given
from hypothesis import strategies as st
from PIL import Image
from readiness import check_ready_for_tf_serving
from scipy import optimize, special

import miai
from miai import UserError
from miai.agents.apprenticeship import Hull
from miai.agents.gail import Gail, Reservoir
from miai.agents.maxent_irl import MaxEntropy
from miai.core.schedules import Position
from miai.environments.mdp_reading import read_mdp
from miai.environments.planning import Planner
from miai.environments.sources import find_source
from miai.environments.spaces import stack_observations

pytestmark = pytest.mark.usefixtures("no_validator_process")

slow = pytest.mark.slow
BRIEF = {"evaluation": {"episodes": 4, "periodic_episodes": 2}}
SMALL = BRIEF | {"network.hidden": [16], "optimizer.learning_rate": 0.02}
SMALL_GAIL = SMALL | {"num_envs": 4, "agent": {"rollout_steps": 16, "batch_size": 32, "epochs": 2}}


def saved(**arrays):
    np.savez("demos.npz", **arrays)
    return "demos.npz"


def chain_demonstrations():
    """An expert who stops short of the Chain's prize."""
    return saved(observation=[10, 11, 12], action=[0, 0, -1], terminated=[0, 0, 1])


def test_cloning_finds_the_shares_of_the_actions_and_ignores_the_rewards():
    data = saved(observation=[10, 10, 10, 10, 11], action=[-1, -1, -1, 0, 0])
    result = miai.train("bc", "Chain-v0", data=data, settings=SMALL, steps=30_000)
    Path(data).unlink()
    again = miai.resume(result.run, steps=40_000)
    outputs = miai.load(again.model).predict([10, 11])
    np.testing.assert_allclose(outputs["probabilities"], [[0.75, 0.25], [0, 1]], atol=0.04)
    assert again.resumed_from == result.steps and again.score == pytest.approx(0.1)
    assert Image.open(again.pictures[0]).width == 960
    with pytest.raises(UserError, match="bc learns none"):
        miai.load(again.model).reward({})


@slow
def test_cloning_fits_continuous_actions_and_ppo_starts_from_it():
    data = saved(observation=[[0], [1]], action=[[0.1, 2], [0.3, -8]])
    result = miai.train("bc", "Aim-v0", data=data, settings=SMALL, steps=60_000)
    assert result.score > -0.05
    near_and_far = saved(observation=[[0], [1]], action=[[0.105, 1.8], [0.3, -7]])
    assert miai.evaluate(result.model, data=near_and_far).accuracy == 0.5
    assert quick_train("ppo", "Aim-v0", init=result.model, steps=40).score > -0.05


def test_gail_imitates_and_its_reward_trains_another_agent():
    result = miai.train("gail", "Chain-v0", data=chain_demonstrations(), settings=SMALL_GAIL, steps=2000)
    model = miai.load(result.pushed)
    assert model.predict([10, 11, 12])["action"].tolist() == [0, 0, -1]
    steps = {"observation": [12, 12], "action": [-1, 0], "next_observation": [12, 13], "terminated": [False, False]}
    expert, other = model.reward(steps)
    assert expert > 0.5 > 0.1 > other > 0 and Image.open(result.pictures[0]).width == 1440
    check_ready_for_tf_serving(result.model)

    settings = BRIEF | {"agent": {"reward": "gail-chain-v0", "epsilon_end": 1}, "optimizer.learning_rate": 0.5}
    pupil = miai.train("q-learning", "Chain-v0", settings=settings, steps=3000)
    assert miai.load(pupil.model).predict([10, 11, 12])["action"].tolist() == [0, 0, -1]
    assert pupil.score == pytest.approx(0.1)


@slow
@pytest.mark.parametrize(
    ("env", "options"), [("Noise-v0", {"space": "dict", "continuous": True}), ("Dials-v0", {}), ("Masked-v0", {})]
)
def test_gail_takes_any_space_and_resumes(env, options):
    source = find_source(env, options)
    made = source.make(False)
    observations = stack_observations(source.task.parts, [made.reset(seed=seed)[0] for seed in range(3)])
    data = saved(**observations, action=[made.action_space.sample() for _ in range(3)])
    first = miai.train("gail", env, data=data, settings=SMALL_GAIL | {"env": options}, steps=128)
    result = miai.resume(first.run, steps=256)
    assert result.resumed_from == 128 and result.pictures
    check_ready_for_tf_serving(result.model)


def test_the_discriminator_reaches_its_optimum_and_an_end_is_worth_its_odds():
    settings = {"batch_size": 200, "discriminator_updates": 200, "epochs": 1, "discount": 0.9}
    agent = make_agent(Gail, find_source("Chain-v0"), **settings)

    def steps(actions, ends):
        return {"observation": np.full(4, 10, np.int32), "action": np.array(actions), "terminated": np.arange(4) < ends}

    agent.study(steps([0, 0, 0, -1], 2))
    rest = dict.fromkeys(("advantage", "return"), np.zeros(4, np.float32)) | {"logits": np.zeros((4, 2), np.float32)}
    for rate in (0.01, 0.001):
        agent.update(steps(np.array([0, -1, -1, -1], np.int32), 1) | rest, rate)
    # D = 3/4 for the expert's favourite, and 1/4 for the other. The expert ends twice as often.
    expected = -np.log([1 / 4, 3 / 4, 1 / 4, 3 / 4]) + np.array([9, 9, 0, 0]) * np.log(1 + 2)
    np.testing.assert_allclose(agent.rewards_of(steps([0, -1, 0, -1], 2)), expected, atol=0.06)


def test_a_reservoir_favours_the_first_rollouts_across_a_checkpoint():
    first, second, rng = Reservoir(2000), Reservoir(2000), np.random.default_rng(0)
    for reservoir, rounds in ((first, range(5)), (second, range(5, 10))):
        reservoir.restore(first.state(), ())
        for number in rounds:
            reservoir.offer({"round": np.full(1500, number)}, rng)
    shares = 1 / np.arange(4, 14)
    np.testing.assert_allclose(np.bincount(second.rows["round"]), 2000 * shares / shares.sum(), rtol=0.25)


LAKE = read_mdp(find_source("FrozenLake-v1"))


@pytest.mark.parametrize(("soft", "best"), [(False, np.max), (True, special.logsumexp)])
def test_policy_iteration_equals_value_iteration(soft, best):
    reward, values = np.random.default_rng(0).normal(size=(16, 4)), np.zeros(16)
    for _ in range(250):
        values = best(LAKE.back_up(reward, values, 0.9), axis=1)
    plan = Planner(LAKE, 0.9).plan(reward, soft)
    np.testing.assert_allclose(plan.values, values, atol=1e-7)
    entropy = (plan.values[:, None] - plan.q_values) * soft
    assert (plan.visits(LAKE.start) * (reward + entropy)).sum() == pytest.approx(values[0])


def test_the_difference_of_feature_counts_is_the_likelihoods_gradient():
    agent, rng = make_agent(MaxEntropy, find_source("FrozenLake-v1"), discount=0.9), np.random.default_rng(0)
    agent.plan_on(LAKE, rng.normal(size=(16, 3)))
    agent.study({"observation": np.array([0, 4, 4, 8, 9, 0, 1]), "action": np.array([1, 0, 1, 2, 3, 2, 2])})
    weights = rng.normal(size=3)
    slopes = optimize.approx_fprime(weights, lambda at: agent.likelihood(at)[0], 1e-5)
    np.testing.assert_allclose(agent.likelihood(weights)[1], slopes, rtol=1e-3)


@given(st.lists(st.tuples(*[st.integers(-9, 9)] * 3), min_size=1, max_size=6))
def test_no_point_of_a_hull_is_nearer_than_its_nearest(points):
    hull = Hull()
    for point in points:
        hull.include(np.array(point, float))
    nearest = hull.nearest()
    assert (np.array(points) @ nearest >= nearest @ nearest - 1e-6).all()
    np.testing.assert_allclose(hull.corners @ nearest, nearest @ nearest, atol=1e-6)


def best_actions(mdp):
    return Planner(mdp, 0.99).plan(mdp.expected(mdp.reward)).q_values.argmax(axis=1)


def maze_demonstrations(episodes=20):
    source = find_source("Maze-v0", {"start_anywhere": True})
    env, actions, lines = source.make(False), best_actions(read_mdp(source)), ["observation,action"]
    for seed in range(episodes):
        cell, over = env.reset(seed=seed)[0], False
        while not over:
            lines.append(f"{cell},{actions[cell]}")
            cell, _, over, *_ = env.step(actions[cell])
    Path("demos.csv").write_text("\n".join(lines))
    return "demos.csv"


def share_from_every_start(result):
    mdp = read_mdp(find_source("Maze-v0", {"start_anywhere": True}))
    actions = miai.load(result.model).predict(mdp.observations())["action"]
    return mdp.expected_return(actions, 500) / mdp.expected_return(best_actions(mdp), 500)


@pytest.mark.parametrize("algorithm", ["maxent-irl", pytest.param("apprenticeship", marks=slow)])
def test_a_recovered_reward_serves_every_start_and_trains_another_agent(algorithm):
    # Rewards that would lead into a trap, if they were read.
    settings = BRIEF | {"env": {"trap_reward": 5}}
    result = miai.train(algorithm, "Maze-v0", data=maze_demonstrations(), settings=settings)
    assert share_from_every_start(result) > 0.95 and Path(result.pictures[0]).name == "reward.png"
    check_ready_for_tf_serving(result.model)
    pupil = miai.train("value-iteration", "Maze-v0", settings=settings | {"agent.reward": result.run})
    assert share_from_every_start(pupil) > 0.95


def test_a_trap_that_the_expert_never_met_is_no_shortcut_from_a_far_start():
    Path("maze.txt").write_text("X" + "." * 30 + "G")
    source = find_source("Maze-v0", {"file": "maze.txt"})
    agent, mdp = make_agent(MaxEntropy, source, xla=False), read_mdp(source)
    agent.plan_on(mdp, (mdp.layout.reshape(-1, 1) == list("X.G")).astype(float))
    agent.study({"observation": np.arange(27, 31), "action": np.ones(4, int)})
    agent.learn(Position())
    agent.publish()
    assert (agent.decide(mdp.observations())["action"][1:-1] == 1).all()


def test_apprenticeship_takes_a_users_features_and_resumes():
    Path("own.py").write_text("def reward_features(cell):\n    return [cell == 0, cell == 4, 1]\n")
    Path("maze.txt").write_text("X.S.G")
    options = {"settings": BRIEF | {"env.file": "maze.txt"}, "module": "own.py"}
    first = miai.train("apprenticeship", "Maze-v0", data=saved(observation=[2, 1], action=[3, 3]), steps=1, **options)
    result = miai.resume(first.run, steps=5, module="own.py")
    assert result.solved and result.score == pytest.approx(-1.01)


@slow
@pytest.mark.parametrize(("algorithm", "agent"), [("dqn", {"target_update_every": 100}), ("a3c", {"workers": 1})])
def test_a_network_learns_from_an_exported_reward(algorithm, agent):
    settings = SMALL_GAIL | {"agent.discount": 0.5}
    teacher = miai.train("gail", "Chain-v0", data=chain_demonstrations(), settings=settings, steps=2000)
    settings = {
        "agent": agent | {"reward": teacher.run, "discount": 0.5},
        "optimizer.learning_rate": 0.02,
        "evaluation.every": 10**6,
    }
    pupil = quick_train(algorithm, "Chain-v0", settings, steps=4000, module=TASKS)
    assert miai.load(pupil.model).predict([10, 11, 12])["action"].tolist() == [0, 0, -1]


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "message"),
    [
        ("bc", "CartPole-v1", {}, r"demos.npz, row 0 .* shape \(\)"),
        ("maxent-irl", "Chain-v0", {}, "exposes no model.*Use gail"),
        ("apprenticeship", "Maze-v0", {"agent.discount": 1}, "agent.discount cannot be 1"),
        ("gail", "Chain-v0", {"agent.reward": "dqn-cartpole"}, "Leave out agent.reward"),
        ("dqn", "CartPole-v1", {"agent.reward": "dqn-cartpole"}, "must name a model of gail"),
    ],
)
def test_a_mistake_is_explained_and_leaves_no_run(algorithm, env, settings, message):
    with pytest.raises(UserError, match=message):
        miai.train(algorithm, env, data=chain_demonstrations() if algorithm != "dqn" else (), settings=settings)
    assert not list(Path().glob("runs/*/run.json"))
