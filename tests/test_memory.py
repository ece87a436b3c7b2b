"""Recurrent policies."""

import numpy as np
import pytest
import tasks
import tensorflow as tf
from helpers import make_agent, quick_train
from readiness import check_ready_for_tf_serving

import miai
from miai.agents.ppo import Ppo
from miai.core.schedules import Budget, Position
from miai.environments.sources import find_source
from miai.pipelines.loops.clock import Clock
from miai.pipelines.loops.interact import interact

pytestmark = pytest.mark.usefixtures("no_validator_process")

CUE = {"num_envs": 16, "optimizer.learning_rate": 0.01, "evaluation": {"episodes": 200, "periodic_episodes": 50}}


def test_an_update_sees_the_policy_that_acted_through_the_ends_of_episodes():
    source = find_source("Cue-v0")
    agent = make_agent(Ppo, source, memory=8, rollout_steps=7, batch_size=14, xla=False)
    for weight in agent.policy.network.trainable_variables:
        weight.assign(np.random.default_rng(0).normal(0, 0.5, weight.shape))
    rollouts = []
    agent.update = lambda steps, rate: rollouts.append(next(agent._epochs(steps, 1, 14, rate))) or {}
    loop = interact(agent, source.open(4), range(4), Clock(Budget(99), Position(), 0.0))
    while len(rollouts) < 2:
        next(loop)
    batch = {name: array[1] for name, array in rollouts[1].items()}
    assert batch["state"].shape == (2, 16) and batch["state"].any() and not batch["goes_on"].all()
    np.testing.assert_allclose(agent.policy.run(batch)["logits"], batch["logits"], atol=1e-5)


@pytest.mark.parametrize("algorithm", ["ppo", pytest.param("a2c", marks=pytest.mark.slow)])
def test_a_memory_solves_the_cue_task_and_its_state_is_in_the_export(algorithm):
    result = quick_train(algorithm, "Cue-v0", CUE | {"agent.memory": 16, "evaluation.every": 4000}, steps=12_000)
    assert result.score == 1

    serve = tf.saved_model.load(result.model).signatures["serving_default"]
    outputs = {"state": tf.zeros((2, 32))}
    for seen in ([0, 1], [2, 2], [2, 2], [3, 3]):
        outputs = serve(observation=tf.constant(seen, tf.int64), state=outputs["state"])
    assert outputs["action"].numpy().tolist() == [0, 1]

    check_ready_for_tf_serving(result.model)
    model, env = miai.load(result.model), tasks.Cue()
    for seed in range(8):
        model.reset()
        observation, over = env.reset(seed=seed)[0], False
        while not over:
            observation, reward, over, *_ = env.step(model.act(observation))
        assert reward == 1


@pytest.mark.slow
def test_without_a_memory_the_cue_task_is_a_guess():
    assert 0.35 < quick_train("ppo", "Cue-v0", CUE | {"evaluation.every": 4000}, steps=12_000).score < 0.65
