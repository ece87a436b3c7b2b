"""A2C, A3C, PPO, TRPO and Q-Prop on tiny tasks with known answers."""

import numpy as np
import pytest
from helpers import learn, make_agent
from hypothesis import given
from hypothesis import strategies as st
from keras import ops
from scipy import linalg, stats
from tasks import Regulator

from miai import NotFinite
from miai.agents.a2c import A2c
from miai.agents.a3c import A3c
from miai.agents.ppo import Ppo
from miai.agents.q_prop import QProp
from miai.agents.rollout import StepRollout
from miai.agents.trpo import Trpo, TrustRegion
from miai.core.records import take
from miai.core.schedules import Budget, Position
from miai.environments.sources import find_source
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact

slow = pytest.mark.slow
TINY = {
    A2c: {"optimizer": {"learning_rate": 0.02}, "envs": 16, "rollout_steps": 4},
    Ppo: {"optimizer": {"learning_rate": 0.01}, "envs": 16, "rollout_steps": 8, "epochs": 3, "batch_size": 64},
    Trpo: {"optimizer": {"learning_rate": 0.01}, "envs": 16, "rollout_steps": 8, "max_kl": 0.05, "batch_size": 64},
}
LINEAR = {"hidden": (), "standardize": False}
CHAIN = {"observation": np.array([10, 11, 12], np.int32)}


def loop_of(agent, source):
    size = agent.context.num_envs
    return interact(agent, source.open(size), list(range(size)), Clock(Budget(10**9), Position(), 0.0))


def rollouts(agent, source):
    """What the agent would learn from, without its learning."""
    agent.learn = lambda position: {}
    for _ in loop_of(agent, source):
        if not agent.rollout.steps_left:
            yield {name: array.copy() for name, array in agent.rollout.drain().items()}


@given(st.integers(1, 3), st.integers(1, 6), st.floats(0, 1), st.floats(0, 1), st.integers(0, 99))
def test_an_advantage_is_the_weighted_mean_of_the_n_step_ones(envs, length, discount, decay, seed):
    rng = np.random.default_rng(seed)
    reward, value, tail = rng.normal(size=(3, length, envs)).astype(np.float32)
    stop = rng.random((length, envs)) < 0.3
    stop[-1] = True
    rollout = StepRollout(length, discount, decay)
    for row in range(length):
        rollout.add(take({"reward": reward, "value": value, "stop": stop, "tail": tail}, row))

    def expected(start, env):
        total, rewards = 0.0, 0.0
        for n, row in enumerate(range(start, length)):
            rewards += discount**n * reward[row, env]
            if stop[row, env]:
                return total + decay**n * (rewards + discount ** (n + 1) * tail[row, env])
            total += (1 - decay) * decay**n * (rewards + discount ** (n + 1) * value[row + 1, env])
        raise AssertionError("the last step stops")

    returns = np.array([[expected(row, env) for row in range(length)] for env in range(envs)])
    steps = rollout.drain()
    np.testing.assert_allclose(steps["return"], returns.ravel(), atol=1e-4)
    np.testing.assert_allclose(steps["advantage"], (returns - value.T).ravel(), atol=1e-4)


@pytest.mark.parametrize("agent_type", [A2c, Ppo, pytest.param(Trpo, marks=slow)])
def test_the_late_reward_is_taken_and_valued(agent_type):
    agent = learn(agent_type, "Chain-v0", 8000, **TINY[agent_type], discount=0.9)
    assert agent.decide(CHAIN)["probabilities"][:, 1].min() > 0.95
    np.testing.assert_allclose(agent.act(CHAIN)["value"], [0.81, 0.9, 1], atol=0.05)
    assert agent.compiler.traces <= 7


def test_the_value_goes_on_through_time_limits_and_the_ends_of_rollouts():
    settings = TINY[A2c] | {"discount": 0.5, "shared_torso": True}
    agent = learn(A2c, "Endless-v0", 10_000, {"max_episode_steps": 3}, **settings)
    assert agent.act({"observation": np.ones((1, 1), np.float32)})["value"] == pytest.approx([2], abs=0.03)


@pytest.mark.parametrize("agent_type", [pytest.param(A2c, marks=slow), pytest.param(Ppo, marks=slow), Trpo])
def test_a_mask_is_obeyed(agent_type):
    agent = learn(agent_type, "Masked-v0", 6000, **TINY[agent_type])
    masks = np.array([[1, 1, 1], [1, 1, 0]], bool)
    outputs = agent.decide({"observation": np.array([[0], [1]], np.float32), "action_mask": masks})
    assert outputs["action"].tolist() == [2, 1] and outputs["probabilities"][1, 2] == 0


@pytest.mark.parametrize("agent_type", [A2c, pytest.param(Ppo, marks=slow), pytest.param(Trpo, marks=slow)])
def test_each_element_of_a_multi_discrete_action_is_learned(agent_type):
    outputs = learn(agent_type, "Dials-v0", 3000, **TINY[agent_type]).decide(
        {"observation": np.array([0, 1], np.int32)}
    )
    assert outputs["action"].tolist() == [[0, -2, 5], [1, 1, 7]]
    assert (outputs["probabilities"] > 0).sum(axis=2).tolist() == [[2, 4, 3]] * 2


@slow
@pytest.mark.parametrize("agent_type", TINY)
def test_both_ends_of_uneven_bounds_are_reached(agent_type):
    agent = learn(agent_type, "Aim-v0", 8000, **TINY[agent_type])
    actions = agent.decide({"observation": np.array([[0], [1]], np.float32)})["action"]
    np.testing.assert_allclose(actions, [[0.1, 2], [0.3, -8]], rtol=0.02)


def test_an_entropy_bonus_holds_the_policy_at_the_softmax_of_its_rewards():
    settings = TINY[A2c] | {"entropy_bonus": 1.0, "standardize_advantages": False, "envs": 64}
    agent = learn(A2c, "Dials-v0", 30_000, **settings | {"optimizer": {"learning_rate": 0.01, "final_rate_share": 0}})
    probabilities = agent.decide({"observation": np.array([0], np.int32)})["probabilities"][0]
    np.testing.assert_allclose(probabilities[:, 0], np.e / (np.e + np.array([1, 3, 2])), atol=0.04)


def test_ppo_stops_moving_the_policy_at_its_clip():
    settings = {"network": LINEAR, "optimizer": {"name": "sgd"}, "epochs": 200, "rollout_steps": 1, "envs": 2}
    agent = make_agent(Ppo, find_source("Endless-v0"), **settings, clip=0.1)
    seen = {"observation": np.ones((2, 1), np.float32)}
    outcome = {"advantage": np.array([1, -1], np.float32), "return": np.zeros(2, np.float32)}
    before = agent.decide(seen)["probabilities"][0, 0]
    agent.update(seen | outcome | {"logits": agent.act(seen)["logits"], "action": np.array([0, 1], np.int32)}, 0.003)
    assert agent.decide(seen)["probabilities"][0, 0] / before == pytest.approx(1.1, abs=0.01)


@slow
def test_divergence_is_named():
    with pytest.raises(NotFinite, match="learning_rate"):
        learn(Ppo, "Counter-v0", 4000, **TINY[Ppo] | {"optimizer": {"name": "sgd", "learning_rate": 1e30}})


def test_an_a3c_gradient_from_stale_weights_is_added_to_the_shared_ones():
    source = find_source("Chain-v0")
    agent = make_agent(A3c, source, network=LINEAR, optimizer={"name": "sgd"})
    steps, start = next(rollouts(agent, source)), agent.shared.copy()
    agent.update(steps, rate=0.5)
    step = agent.shared - start

    # The same rollout again, while another worker has moved the shared weights.
    agent.shared[:] = start
    agent.pull()
    others = np.zeros_like(start)
    others[:8] = np.arange(8)
    agent.shared += others
    agent.update(steps, rate=0.5)
    assert np.abs(step[:8]).max() > 0.01
    np.testing.assert_allclose(agent.shared, start + others + step, atol=1e-5)
    np.testing.assert_allclose(agent.as_shared(), agent.shared, atol=1e-5)


def measured_divergence(old, new):
    if "probabilities" in old:
        return stats.entropy(old["probabilities"], new["probabilities"], axis=1).mean()
    nodes, weights = np.polynomial.hermite_e.hermegauss(5)
    p, q = (stats.norm(*(each[name].astype(float)[..., None] for name in ("mean", "deviation"))) for each in (old, new))
    points = p.mean() + p.std() * nodes
    return ((p.logpdf(points) - q.logpdf(points)) @ weights / weights.sum()).sum(axis=1).mean()


@pytest.mark.parametrize(("env", "bound"), [("Regulator-v0", 0.5), pytest.param("CartPole-v1", 0.01, marks=slow)])
def test_the_measured_divergence_of_a_trpo_step_is_within_its_bound_and_near_it(env, bound):
    source = find_source(env)
    settings = {"network": {"hidden": (32,), "standardize": False}, "max_kl": bound, "cg_damping": 1e-3}
    agent = make_agent(Trpo, source, **TINY[Trpo] | settings)
    divergences, shares = [], []
    for steps, _ in zip(rollouts(agent, source), range(25), strict=False):
        seen = {"observation": steps["observation"]}
        before, metrics = agent.decide(seen), agent.update(steps, 0.01)
        divergences.append(measured_divergence(before, agent.decide(seen)))
        shares.append(metrics["policy/step_share"])
        assert metrics["policy/kl"] == pytest.approx(divergences[-1], abs=1e-3 * bound) and metrics["policy/gain"] >= 0
    assert max(divergences) <= bound * 1.001 and np.median(divergences) > bound / 2
    assert min(shares) < 1, "the line search must have been needed"


def test_a_trpo_step_is_along_the_natural_gradient():
    source = find_source("Regulator-v0")
    settings = {"network": LINEAR, "max_kl": 1e-4, "cg_damping": 1e-6, "fisher_stride": 1, "line_search_shrink": 0.99}
    agent = make_agent(Trpo, source, **TINY[Trpo] | settings)
    steps = next(rollouts(agent, source))
    # The weights are the kernel, the bias and log σ; the mean of the unit action is linear in the first two.
    inputs = np.column_stack([steps["observation"], np.ones(len(steps["action"]))])
    deviation, advantage = np.exp(-0.5), stats.zscore(steps["advantage"])
    noise = (steps["action"] / 2 - steps["mean"])[:, 0] / deviation
    gradient = np.append(inputs.T @ (advantage * noise / deviation), advantage @ (noise**2 - 1)) / len(noise)
    fisher = np.diag([0.0, 0, 0, 2])
    fisher[:3, :3] = inputs.T @ inputs / len(noise) / deviation**2
    direction = np.linalg.solve(fisher, gradient)

    before = np.concatenate([weight.ravel() for weight in agent.policy.network.get_weights()])
    agent.update(steps, 0.01)
    step = np.concatenate([weight.ravel() for weight in agent.policy.network.get_weights()]) - before
    np.testing.assert_allclose(step, direction * np.sqrt(2e-4 / (direction @ gradient)), rtol=0.03, atol=1e-5)


def test_trpo_keeps_a_policy_that_no_step_improves():
    agent = learn(Trpo, "Endless-v0", 16, **TINY[Trpo])
    seen, before = {"observation": np.ones((4, 1), np.float32)}, agent.policy.network.trainable_variables[-1].numpy()
    batch = seen | {
        "logits": agent.act(seen)["logits"],
        "action": np.zeros(4, np.int32),
        "advantage": np.zeros(4, "f4"),
    }
    assert agent.improve(batch)["policy/step_share"] == 0
    np.testing.assert_array_equal(agent.policy.network.trainable_variables[-1].numpy(), before)


def bandit_value(observation, action):
    return -ops.square(action[:, 0] - 2 - 3 * observation["observation"][:, 0])


def wrong_value(observation, action):
    return action[:, 0] * (6 * observation["observation"][:, 1] - 4)


def bandit_steps(agent, rng, rows=256):
    """Advantages are exact: Q less its mean over the policy's actions."""
    seen = {"observation": rng.uniform(-1, 1, (rows, 2)).astype(np.float32)}
    outputs = agent.act(seen)
    steps = seen | outputs | {"action": agent.policy.sample(outputs, rng)}
    best, mean, variance = 2 + 3 * seen["observation"][:, 0], outputs["mean"][:, 0], np.exp(-1)
    return steps | {"advantage": ((mean - best) ** 2 + variance - (steps["action"][:, 0] / 2 - best) ** 2).astype("f4")}


@pytest.mark.parametrize("critic", [bandit_value, wrong_value])
def test_q_prop_has_the_plain_gradients_mean_and_with_an_exact_critic_less_variance(critic):
    agent = make_agent(QProp, find_source("Regulator-v0"), network=LINEAR, variant="fixed")
    agent.critic.value, rng = critic, np.random.default_rng(0)
    plain, controlled = [], []
    for _ in range(400):
        steps = bandit_steps(agent, rng)
        batch = agent.policy_batch(steps)
        without = TrustRegion.policy_batch(agent, steps) | {"slope": np.zeros_like(batch["slope"])}
        plain.append(agent.gradient(without)["gradient"] * steps["advantage"].std())
        controlled.append(agent.gradient(batch)["gradient"] * steps["advantage"].std())
    differences = np.subtract(controlled, plain)
    # The gradient of the mean of Q by the kernel, the bias and log σ. Centring 256 signals costs 1/256 of it.
    exact = np.array([2, 0, 4, -2 * np.exp(-1)])
    assert (np.abs(np.mean(controlled, axis=0) - exact) < 4 * stats.sem(controlled) + 0.03).all()
    assert (np.abs(differences.mean(axis=0)) < 4 * stats.sem(differences) + 0.02).all()
    share = np.var(controlled, axis=0).sum() / np.var(plain, axis=0).sum()
    assert share < 0.3 if critic is bandit_value else share > 1


@pytest.mark.parametrize(("variant", "eta"), [("conservative", [1, 0, 1, 0]), ("aggressive", [1, -1, 1, -1])])
def test_q_props_variants_weigh_the_critic_by_its_agreement_with_the_sample(variant, eta):
    agent = make_agent(QProp, find_source("Regulator-v0"), network=LINEAR, variant=variant)
    agent.critic.value = lambda observation, action: 3 * action[:, 0]
    # In unit actions these are ±½, so the critic's advantages are ±1.5.
    action, sampled = np.array([[1], [-1], [-1], [1]], np.float32), np.array([2, 2, -2, -2], np.float32)
    batch = agent.policy_batch({"action": action, "mean": np.zeros((4, 1), np.float32), "advantage": sampled})
    np.testing.assert_allclose(batch["slope"][:, 0], np.multiply(eta, 3) / 2)
    np.testing.assert_allclose(batch["advantage"], (sampled - np.multiply(eta, 1.5 * action[:, 0])) / 2)


@slow
def test_q_props_critic_learns_the_slope_of_the_policys_own_values():
    settings = TINY[Trpo] | {"max_kl": 1e-9, "discount": 0.5, "critic_updates": 32, "target_rate": 0.1}
    agent = learn(QProp, "Regulator-v0", 8000, **settings | {"network": {"hidden": (32, 32), "activation": "tanh"}})
    # The policy stays at a mean of 0, so V(s) is −sᵀPs plus a constant. A unit action is two of the task's.
    cost = linalg.solve_discrete_lyapunov(np.sqrt(0.5) * Regulator.A.T, np.eye(2))
    states, zeros = np.array([[0.7, 0.5], [-0.5, -0.7], [0.6, -0.6]], np.float32), np.zeros((3, 1), np.float32)
    slope = agent._expand({"observation": states, "mean": zeros, "action": zeros})["slope"]
    np.testing.assert_allclose(slope, -2 * states @ Regulator.A.T @ cost @ Regulator.B, atol=0.35)
