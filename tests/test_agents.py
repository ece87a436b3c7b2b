"""Each algorithm on tiny tasks with known answers."""

import numpy as np
import pytest
from helpers import learn, make_agent

from miai import NotFinite
from miai.agents.dqn import Dqn
from miai.agents.reinforce import Reinforce
from miai.core.records import Step
from miai.core.schedules import Position
from miai.environments.sources import find_source

TINY_DQN = {
    "optimizer": {"learning_rate": 5e-3, "final_rate_share": 0.01},
    "envs": 8,
    "learning_starts": 64,
    "update_every": 32,
    "updates": 8,
    "batch_size": 32,
    "target_update_every": 128,
    "double": False,
    "dueling": False,
    "n_steps": 1,
    "prioritized": False,
    "epsilon_end": 0.3,
    "discount": 0.9,
}
CHAIN = {"observation": np.array([10, 11, 12], np.int32)}
ONE = {"observation": np.ones((1, 1), np.float32)}


@pytest.mark.parametrize(
    "switches",
    [{}, {"double": True, "dueling": True}, {"prioritized": True, "loss": "squared"}, {"exploration": "softmax"}],
    ids=str,
)
def test_dqn_finds_the_optimal_values(switches):
    outputs = learn(Dqn, "Chain-v0", 6000, **TINY_DQN | switches | {"temperature_end": 0.5}).decide(CHAIN)
    np.testing.assert_allclose(outputs["q_values"], [[0.1, 0.81], [0.1, 0.9], [0.1, 1.0]], atol=0.02)
    assert outputs["action"].tolist() == [0, 0, 0]


@pytest.mark.parametrize("n_steps", [1, 3])
def test_dqn_bootstraps_through_a_time_limit(n_steps):
    settings = TINY_DQN | {"discount": 0.5, "n_steps": n_steps}
    agent = learn(Dqn, "Endless-v0", 4000, {"max_episode_steps": 2}, **settings)
    np.testing.assert_allclose(agent.decide(ONE)["q_values"], [[2, 2]], atol=0.02)


@pytest.mark.parametrize("exploration", ["epsilon", "softmax"])
def test_dqn_obeys_a_mask_in_exploration_and_in_the_target(exploration):
    agent = learn(
        Dqn, "Masked-v0", 6000, **TINY_DQN, exploration=exploration, temperature_end=5.0, random_action_steps=3
    )
    q_values = agent.decide({"observation": np.zeros((1, 1), np.float32)})["q_values"]
    np.testing.assert_allclose(q_values, [[0.9, 1.9, 10.9]], atol=0.1)


def test_the_target_network_changes_only_at_its_period():
    def distance(agent):
        return max(
            np.abs(a - b).max() for a, b in zip(*(n.get_weights() for n in (agent.online, agent.target)), strict=True)
        )

    agent = learn(Dqn, "Chain-v0", 200, **TINY_DQN | {"target_update_every": 1000})
    assert distance(agent) > 0.01
    agent.learn(Position(steps=1000))
    assert distance(agent) == 0


@pytest.mark.parametrize(("envs", "every", "updates"), [(8, 4, 1), (3, 16, 2), (1, 4, 1)])
def test_dqn_makes_as_many_updates_as_its_settings_say(envs, every, updates):
    cadence = {"envs": envs, "update_every": every, "updates": updates, "learning_starts": 49}
    agent = learn(Dqn, "Chain-v0", 240 + envs, **TINY_DQN | cadence)
    assert int(agent.optimizer.iterations) == (240 - 48) // every * updates


def test_exploration_follows_its_distribution():
    source = find_source("Chain-v0")
    batch = {"observation": np.full(20_000, 10, np.int32)}
    greedy = make_agent(
        Dqn, source, envs=20_000, replay_size=160_000, epsilon_start=0.8, epsilon_end=0.4, exploration_fraction=0.5
    )
    best = greedy.decide(batch)["action"]
    assert np.mean(greedy.explore(batch, Position(fraction=0.25)) != best) == pytest.approx(0.3, abs=0.015)

    soft = make_agent(Dqn, source, exploration="softmax", temperature_start=0.2)
    low, high = soft.decide(batch)["q_values"][0]
    assert np.mean(soft.explore(batch, Position()) == 0) == pytest.approx(
        1 / (1 + np.exp((low - high) / 0.2)), abs=0.015
    )


def test_held_random_actions_keep_their_share_of_the_steps():
    agent = make_agent(Dqn, find_source("Chain-v0"), envs=500, epsilon_start=0.4, random_action_steps=5)
    batch = {"observation": np.full(500, 10, np.int32)}
    strayed = np.array([agent.explore(batch, Position()) != agent.decide(batch)["action"] for _ in range(300)])[50:]
    assert strayed.mean() == pytest.approx(0.2, abs=0.015)
    assert strayed[1:][strayed[:-1]].mean() == pytest.approx(0.8 + 0.2 * 0.2, abs=0.015)


@pytest.mark.parametrize("shaped", [False, True])
def test_clipping_and_lost_lives_reach_learning_only(shaped):
    agent = make_agent(Dqn, find_source("Endless-v0"), envs=1, clip_rewards=shaped, life_loss_is_terminal=shaped)
    step = Step(np.array([7.0]), np.array([False]), np.array([False]), np.array([True]), ONE, ONE)
    agent.replay.start(ONE)
    agent.store(ONE, np.array([0]), step)
    batch = agent.replay.sample(1, 1)[1]
    assert (batch["reward"].item(), batch["discount"].item()) == pytest.approx((1, 0) if shaped else (7, 0.99))
    assert step.reward[0] == 7


@pytest.mark.parametrize("agent_type", [Dqn, Reinforce])
def test_divergence_is_named(agent_type):
    settings = TINY_DQN | {"loss": "squared"} if agent_type is Dqn else {}
    with pytest.raises(NotFinite, match="learning_rate"):
        learn(agent_type, "Counter-v0", 4000, **settings | {"optimizer": {"name": "sgd", "learning_rate": 1e20}})


TINY_REINFORCE = {"optimizer": {"learning_rate": 0.02}, "envs": 16, "chunk_size": 32, "episodes_per_update": 32}


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_takes_the_late_reward(baseline):
    agent = learn(Reinforce, "Chain-v0", 6000, **TINY_REINFORCE, baseline=baseline)
    assert agent.decide(CHAIN)["probabilities"][:, 1].min() > 0.9
    assert agent.compiler.traces <= 5, "episodes of any length must share their traces"


@pytest.mark.parametrize("baseline", [True, False])
def test_reinforce_reaches_both_ends_of_uneven_bounds(baseline):
    agent = learn(Reinforce, "Aim-v0", 8000, **TINY_REINFORCE, baseline=baseline)
    actions = agent.decide({"observation": np.array([[0], [1]], np.float32)})["action"]
    np.testing.assert_allclose(actions, [[0.1, 2], [0.3, -8]], rtol=1e-5)


def test_gaussian_noise_is_centred_and_scaled_to_the_bounds():
    agent = make_agent(Reinforce, find_source("Aim-v0"))
    actions = agent.explore({"observation": np.zeros((20_000, 1), np.float32)}, Position())
    unit = (actions - [0.2, -3]) / [0.1, 5]
    np.testing.assert_allclose([unit.mean(0), unit.std(0)], [[0, 0], [np.exp(-0.5)] * 2], atol=0.02)


def test_reinforce_obeys_a_mask():
    agent = learn(Reinforce, "Masked-v0", 6000, **TINY_REINFORCE)
    masks = np.array([[1, 1, 1], [1, 1, 0]], bool)
    outputs = agent.decide({"observation": np.array([[0], [1]], np.float32), "action_mask": masks})
    assert outputs["action"].tolist() == [2, 1] and outputs["probabilities"][1, 2] == 0


def test_the_baseline_bootstraps_through_a_time_limit():
    agent = learn(Reinforce, "Endless-v0", 20_000, {"max_episode_steps": 2}, **TINY_REINFORCE, discount=0.5)
    assert agent._value_of(ONE) == pytest.approx([2], abs=0.05)


@pytest.mark.parametrize("chunk_size", [2, 8])
def test_a_reinforce_step_is_the_textbook_gradient_whatever_the_chunks(chunk_size):
    settings = {"network": {"hidden": ()}, "optimizer": {"name": "sgd"}, "chunk_size": chunk_size}
    agent = make_agent(Reinforce, find_source("Chain-v0"), baseline=False, discount=0.5, **settings)
    agent.policy.network.set_weights([np.zeros((4, 2)), np.zeros(2)])
    end = np.array([False, False, True])
    steps = CHAIN | {"action": np.array([0, 0, -1], np.int32), "reward": np.array([0.0, 2, 4])}
    agent.update(steps | {"last": end, "terminal": end}, {}, rate=1.0)
    # The returns are 2, 4, 4, whose root mean square is √12; ∇ log π is ±½ at a uniform policy.
    expected = np.array([[-1, 1], [-2, 2], [2, -2], [0, 0]]) / np.sqrt(12) / 3
    np.testing.assert_allclose(agent.policy.network.get_weights()[0], expected, atol=1e-6)
