"""Bandits, temporal differences, value iteration and reward shaping."""

from dataclasses import replace
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tasks
from helpers import make_agent, quick_train
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from PIL import Image
from readiness import check_ready_for_tf_serving

import miai
from miai import NotFinite, UserError
from miai.agents.bandit import MultiArmed
from miai.agents.base import Rewards
from miai.agents.features import FeatureSettings, Tiles
from miai.agents.temporal_difference import QLearning, Sarsa, TdLambda
from miai.agents.value_iteration import ValueIteration
from miai.core.records import MASK, DiscreteActions, Part, Step, Task
from miai.core.schedules import Budget, Position
from miai.environments.mdp_reading import read_mdp
from miai.environments.sources import find_source
from miai.environments.spaces import describe_observations, stack_observations, unstack_observations
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact
from miai.pipelines.loops.on_model import interact_on_model

pytestmark = pytest.mark.usefixtures("no_validator_process")

slow = pytest.mark.slow
BRIEF = {"evaluation": {"episodes": 4, "periodic_episodes": 2}}


def learned(kind, source, steps, on_model=False, rate=0.1, envs=1, potential=None, **settings):
    optimizer = {"learning_rate": rate, "final_rate_share": 0.01}
    agent = make_agent(kind, source, optimizer=optimizer, envs=envs, xla=False, **settings)
    agent.context = replace(agent.context, rewards=Rewards(potential))
    agent.begin()
    clock = Clock(Budget(steps), Position(), 0.0)
    if on_model:
        loop = interact_on_model(agent, read_mdp(source), source.time_limit, clock)
    else:
        loop = interact(agent, source.open(envs), list(range(envs)), clock)
    agent.returns = []
    while not clock.spent:
        agent.returns += next(loop).returns
    agent.publish()
    return agent


def planned(source, potential=None, **settings):
    agent = make_agent(ValueIteration, source, xla=False, **settings)
    agent.context = replace(agent.context, rewards=Rewards(potential))
    agent.plan_on(read_mdp(source))
    agent.begin()
    while not agent.converged:
        agent.learn(Position())
    agent.publish()
    return table(agent)


def table(agent):
    return agent.policy.network.get_weights()[0]


def after_steps(kind, steps, start, **settings):
    """The Chain's table after (state, action, reward, successor, ends) steps, with α = γ = ½."""
    optimizer = {"learning_rate": 0.5, "final_rate_share": 1}
    agent = make_agent(kind, find_source("Chain-v0"), optimizer=optimizer, envs=1, discount=0.5, **settings)
    agent.start_from([np.array(start, np.float32)])
    agent.begin()
    for state, action, reward, successor, ends in steps:
        before, after = ({"observation": np.array([10 + each], np.int32)} for each in (state, successor))
        agent.followed = lambda _, action=action: np.array([action - 1])
        flags = np.array([[ends == "terminated"], [ends == "truncated"], [False]])
        agent.store(before, agent.explore(before, Position()), Step(np.array([float(reward)]), *flags, after, after))
    agent.publish()
    return table(agent).tolist()


def test_a_step_bootstraps_at_a_time_limit_but_not_at_the_end():
    steps = [(0, 0, 1, 3, "truncated"), (1, 1, 1, 3, "terminated")]
    assert after_steps(QLearning, steps, [[2, 0], [0, 2], [0, 0], [4, 8]])[:2] == [[3.5, 0], [0, 1.5]]


@pytest.mark.parametrize(("traces", "first"), [("replacing", 4 * (1 / 4)), ("accumulating", 4 * (1 / 4 + 1 / 16))])
def test_a_reward_flows_back_along_the_traces_of_its_own_episode(traces, first):
    steps = [(2, 0, 0, 3, "truncated"), (0, 1, 0, 0, ""), (0, 1, 0, 1, ""), (1, 0, 8, 3, "terminated")]
    found = after_steps(TdLambda, steps, np.zeros((4, 2)), trace_decay=0.5, traces=traces)
    assert found == [[0, first], [4, 0], [0, 0], [0, 0]]


@pytest.mark.parametrize(
    ("kind", "settings"), [(QLearning, {}), (QLearning, {"double": True}), (Sarsa, {}), (TdLambda, {})]
)
def test_each_method_finds_the_chains_values(kind, settings):
    agent = learned(kind, find_source("Chain-v0"), 2400, rate=0.5, envs=4, discount=0.9, epsilon_end=0, **settings)
    np.testing.assert_allclose(table(agent)[:3], [[0.1, 0.81], [0.1, 0.9], [0.1, 1]], atol=0.01)
    assert agent.decide({"observation": np.array([11], np.int32)})["action"] == 0


def test_a_mask_holds_in_exploration_and_in_the_target():
    source = find_source("Taxi-v4")
    mdp, agent = read_mdp(source), learned(QLearning, source, 600_000, on_model=True, rate=1, initial_value=30)
    assert (table(agent)[~mdp.allowed] == 30).all()
    reached = mdp.reachable()[:, None] & mdp.allowed
    np.testing.assert_allclose(table(agent)[reached], planned(source)[reached], atol=0.5)
    agent = learned(QLearning, source, 500, initial_value=30)
    assert (table(agent)[~mdp.allowed] == 30).all() and MASK in mdp.observations()


def test_value_iteration_equals_a_linear_solve_and_q_learning_comes_close():
    source = find_source("FrozenLake-v1")
    q_values, model = planned(source), source.make(False).unwrapped.P
    onward, reward = np.zeros((16, 16)), np.zeros(16)
    for state, action in enumerate(q_values.argmax(axis=1)):
        for chance, successor, paid, over in model[state][action]:
            onward[state, successor] += chance * (not over)
            reward[state] += chance * paid
    np.testing.assert_allclose(q_values.max(axis=1), np.linalg.solve(np.eye(16) - 0.99 * onward, reward), atol=1e-6)
    assert q_values[0].max() == pytest.approx(0.542, abs=1e-3)
    np.testing.assert_allclose(
        table(learned(QLearning, source, 3_000_000, on_model=True, epsilon_end=1)), q_values, atol=0.03
    )


@pytest.mark.parametrize(("kind", "rows"), [(QLearning, {2}), (Sarsa, {0, 1})])
def test_on_the_cliff_sarsa_keeps_away_from_the_edge(kind, rows):
    source = find_source("CliffWalking-v1")
    actions, env = table(learned(kind, source, 500_000, on_model=True)).argmax(axis=1), source.make(False)
    path = [env.reset(seed=0)[0]]
    while path[-1] != 47 and len(path) < 20:
        path.append(env.step(actions[path[-1]])[0])
    assert path[-1] == 47 and {state // 12 for state in path if 2 <= state % 12 <= 9} <= rows


class Casino(gymnasium.Env):
    """Sutton and Barto's example 6.7: action 0 leads to eight bets that each lose 0.1 on average."""

    observation_space, action_space = gymnasium.spaces.Discrete(2), gymnasium.spaces.Discrete(8)

    def reset(self, *, seed=None, options=None):
        super().reset(seed=seed)
        self.inside = False
        return 0, {}

    def step(self, action):
        if self.inside:
            return 1, self.np_random.normal(-0.1), True, False, {}
        self.inside = action == 0
        return 1, 0.0, not self.inside, False, {}


def test_double_q_learning_lacks_the_bias_of_the_maximum():
    plain, double = (
        table(
            learned(QLearning, find_source(Casino), 8000, envs=16, averaging=True, rate=1e-9, epsilon_end=1, double=d)
        )
        for d in (False, True)
    )
    assert plain[0, 0] > 0.05 > double[0, 0]


@pytest.mark.parametrize("on_model", [False, True])
@pytest.mark.parametrize("trace_decay", [0, 0.8])
def test_td_lambda_predicts_a_random_walk(on_model, trace_decay):
    Path("walk.txt").write_text("X.S.G")
    source = find_source("Maze-v0", {"file": "walk.txt", "step_reward": 0, "trap_reward": 0})
    options = {"predict": "random", "discount": 1, "trace_decay": trace_decay}
    agent = learned(TdLambda, source, 300_000 if on_model else 16_000, on_model, 0.03, 1 if on_model else 16, **options)
    values = agent.decide({"observation": np.arange(1, 4, dtype=np.int32)})["value"]
    np.testing.assert_allclose(values, [1 / 4, 2 / 4, 3 / 4], atol=0.01 if on_model else 0.05)


def test_bandits_choose_by_their_rules():
    source = find_source("Bandit-v0", {"means": [1, 2, 0], "deviation": 0})

    def pulls(**settings):
        agent = learned(MultiArmed, source, 2000, rate=1e-12, averaging=True, exploration_fraction=0, **settings)
        assert table(agent)[0, 1] == 2 or settings == {"exploration": "greedy"}
        return agent.pulls.total

    assert pulls(exploration="greedy").max() >= 1990
    assert pulls(exploration="greedy", initial_value=5).tolist() == [1, 1998, 1]
    np.testing.assert_allclose(pulls(epsilon_end=0.3) / 2000, [0.1, 0.8, 0.1], atol=0.03)
    weights = np.exp(np.array([1, 2, 0]) / 2)
    np.testing.assert_allclose(
        pulls(exploration="softmax", temperature_end=2) / 2000, weights / weights.sum(), atol=0.03
    )
    expected = np.ones(3)
    for pulled in range(3, 2000):
        expected[np.argmax([1, 2, 0] + 2 * np.sqrt(np.log(pulled) / expected))] += 1
    assert pulls(exploration="ucb").tolist() == expected.tolist()


BOX = Task((Part("observation", (2,), "float32"),), DiscreteActions(2))


def tiles_of(points, **settings):
    tiles = Tiles(BOX, FeatureSettings(low=(0, -1), high=(1, 1), **settings))
    return tiles, tiles.active({"observation": np.array(points, np.float32)})[0]


def test_one_tiling_is_a_grid():
    tiles, active = tiles_of([[0, -1], [0.3, 0.1], [1, 1], [9, -9]], bins=4, tilings=1)
    assert tiles.count == 16 and active.ravel().tolist() == [0, 6, 15, 12]


@given(st.floats(0, 0.8), st.floats(-1, 1), st.floats(0, 0.2))
def test_points_share_tiles_by_how_near_they_are(x, y, shift):
    tiles, (first, second) = tiles_of([[x, y], [x + shift, y]], bins=8, tilings=16)
    assert len(set(first)) == 16 and first.min() >= 0 and first.max() < tiles.count == 16 * 81
    assert abs((first == second).sum() - max(0, 16 * (1 - 8 * shift))) <= 1.01


@pytest.mark.parametrize("table_bits", [20, 6])
def test_the_graph_has_the_learners_features(table_bits):
    points = np.random.default_rng(0).uniform(-1.2, 1.2, (50, 2)).astype(np.float32)
    tiles, active = tiles_of(points, table_bits=table_bits)
    weights = np.random.default_rng(0).normal(size=(tiles.count, 3)).astype(np.float32)
    assert tiles.count == min(16 * 81, 2**table_bits)
    np.testing.assert_allclose(tiles.times({"observation": points}, weights), weights[active].sum(axis=1), atol=1e-5)


def test_a_users_features_are_fitted_and_a_mistake_in_them_is_explained():
    def features(place):
        return ops.stack([ops.ones_like(place), place - 10], axis=1)

    source = find_source("Chain-v0")
    agent = learned(QLearning, source, 2000, rate=0.3, envs=8, user_network=features, discount=0.9, epsilon_end=1)
    np.testing.assert_allclose(table(agent), [[0.1, 0.81], [0, 0.095]], atol=0.02)
    for wrong, message in ((lambda place: place, r"\[batch, features\]"), (np.vander, "keras.ops")):
        with pytest.raises(UserError, match=message):
            make_agent(QLearning, source, user_network=wrong)


def test_divergence_is_reported():
    with pytest.raises(NotFinite, match="learning_rate"):
        learned(QLearning, find_source("CliffWalking-v1"), 100_000, on_model=True, rate=30)


@pytest.mark.parametrize("seed", range(3))
def test_shaping_moves_the_values_by_the_potential_and_leaves_the_best_policy(seed):
    source, potentials = find_source("Maze-v0", {"slip": 0.2}), np.random.default_rng(seed).normal(0, 5, 165)
    plain, shaped = planned(source), planned(source, lambda batch: potentials[batch["observation"]])
    np.testing.assert_allclose(shaped, plain - potentials[:, None], atol=1e-5)
    reached = read_mdp(source).reachable()
    assert np.array_equal(shaped.argmax(axis=1)[reached], plain.argmax(axis=1)[reached])


def test_a_shaped_learner_reports_plain_returns():
    source, options = find_source("Chain-v0"), {"discount": 0.9, "epsilon_end": 1, "envs": 4, "rate": 0.5}
    agent = learned(QLearning, source, 1200, potential=lambda batch: batch["observation"] - 5.0, **options)
    np.testing.assert_allclose(table(agent)[:3, 1], [0.81 - 5, 0.9 - 6, 1 - 7], atol=0.01)
    assert set(agent.returns) == {0.1, 1}


@pytest.mark.parametrize("space", ["dict", "tuple", "discrete", "box"])
def test_a_potential_gets_observations_as_the_environment_gives_them(space):
    env = tasks.Noise(space)
    parts, given = describe_observations(env.observation_space), [env.reset(seed=seed)[0] for seed in range(2)]
    again = unstack_observations(parts, stack_observations(parts, given))
    assert all(map(env.observation_space.contains, again))
    np.testing.assert_equal(stack_observations(parts, again), stack_observations(parts, given))


SHAPING = "import tasks\n\ndef reward_potential(place):\n    return place - 5\n"


@pytest.mark.parametrize(
    ("algorithm", "agent"),
    [
        pytest.param("dqn", {"n_steps": 2, "target_update_every": 100}, marks=slow),
        pytest.param("trpo", {"sampling": "vine", "vine_steps": 3}, marks=slow),
    ],
)
def test_any_agent_takes_a_potential_from_the_module(algorithm, agent):
    Path("shaping.py").write_text(SHAPING)
    settings = {"agent": agent | {"discount": 0.9}, "optimizer.learning_rate": 0.02, "evaluation.every": 10**6}
    result = quick_train(algorithm, "Chain-v0", settings, steps=4000, module="shaping.py")
    assert result.score == 1
    if algorithm == "dqn":
        assert miai.load(result.model).predict([12])["q_values"].max() == pytest.approx(1 - 7, abs=0.3)


def test_value_iteration_is_shaped_served_and_drawn_and_its_values_can_be_predicted():
    Path("shaping.py").write_text("def reward_potential(cell):\n    return cell / 10\n")
    result = miai.train(
        "value-iteration", "CliffWalking-v1", settings=BRIEF | {"agent.discount": 1}, module="shaping.py"
    )
    assert (result.score, result.solved) == (-13, True) and result.steps < 1000
    assert miai.load(result.pushed).predict([36])["value"] == pytest.approx(-13 - 3.6)
    assert Path(result.pictures[0]).name == "values.png" and Image.open(result.pictures[0]).width == 700
    check_ready_for_tf_serving(result.model)

    settings = BRIEF | {"agent": {"predict": result.pushed, "discount": 1}}
    predicted = miai.train("td-lambda", "CliffWalking-v1", settings=settings, steps=50_000)
    assert predicted.score == -13 and miai.load(predicted.model).predict([36])["value"] == pytest.approx(-13, abs=0.01)


def test_a_bandits_pulls_and_estimates_outlast_a_resume():
    settings = BRIEF | {"env": {"means": [0, 1], "deviation": 0}}
    result = miai.resume(miai.train("bandit", "Bandit-v0", settings=settings, steps=300).run, steps=301)
    assert result.score == 1 and miai.load(result.model).predict([0])["q_values"].tolist() == [[0, 1]]
    assert Path(result.pictures[0]).name == "regret.png"


@pytest.mark.parametrize(
    ("algorithm", "env", "settings"),
    [
        ("td-lambda", "CartPole-v1", {}),
        pytest.param("q-learning", "Blackjack-v1", {"agent.double": True, "agent.exploration": "ucb"}, marks=slow),
        pytest.param("sarsa", "Taxi-v4", {"agent.exploration": "softmax"}, marks=slow),
        pytest.param("sarsa", "Noise-v0", {"env.space": "matrix"}, marks=slow),
    ],
)
def test_it_trains_resumes_and_serves(algorithm, env, settings):
    first = miai.train(algorithm, env, settings=BRIEF | settings, steps=800)
    result = miai.resume(first.run, steps=1600)
    assert (result.resumed_from, result.steps) == (800, 1600) and result.pictures
    assert np.abs(miai.load(result.model).weights()[0]).max() > 0
    check_ready_for_tf_serving(result.model)


@slow
def test_a_users_features_are_in_the_export():
    Path("own.py").write_text(
        "from keras import ops\n\ndef linear_features(x):\n    return ops.concatenate([x, x * 0 + 1], axis=1)\n"
    )
    model = miai.load(miai.train("sarsa", "MountainCar-v0", settings=BRIEF, steps=800, module="own.py").model)
    np.testing.assert_allclose(
        model.predict([[0.5, 0.02]])["q_values"], [[0.5, 0.02, 1, 1]] @ model.weights()[0], rtol=1e-5
    )


@pytest.mark.parametrize(
    ("algorithm", "env", "settings", "message"),
    [
        ("value-iteration", "MountainCar-v0", {}, "exposes no model.*Use q-learning"),
        ("q-learning", "Pendulum-v1", {}, "continuous actions"),
        ("q-learning", "Noise-v0", {"env.space": "image"}, "tiles take up to 128"),
        ("sarsa", "MountainCar-v0", {"agent.features.low": [0]}, "must have 2 numbers each"),
        ("td-lambda", "MountainCar-v0", {"agent.predict": "dqn-cartpole"}, "agent.predict names a model for"),
        ("bandit", "Bandit-v0", {"env.kind": "bernoulli", "env.means": [0.5, 2]}, "from 0 to 1"),
        ("q-learning", "Maze-v0", {"env.file": "none.txt"}, "none.txt cannot be read"),
    ],
)
def test_a_mistake_is_explained_before_anything_is_written(algorithm, env, settings, message):
    with pytest.raises(UserError, match=message):
        miai.train(algorithm, env, settings=settings)
    assert not list(Path().iterdir())
