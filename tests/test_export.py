import subprocess
import sys
from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest
import tasks
import tensorflow as tf
from helpers import ROOT, learn, quick_train
from tensorflow.core.protobuf import saved_model_pb2

import miai
from miai.agents.dqn import Dqn
from miai.environments.spaces import stack_observations
from miai.serving.export import export_policy

pytestmark = pytest.mark.usefixtures("no_validator_process")

QUICK_CASES = {("dqn", "tuple", False), ("dqn", "dict", False), ("reinforce", "box", True)}
CASES = [
    pytest.param(*case, marks=() if case in QUICK_CASES else pytest.mark.slow)
    for space in tasks.SPACES
    for case in (("dqn", space, False), ("reinforce", space, False), ("reinforce", space, True))
]


def graph_of(model):
    return saved_model_pb2.SavedModel.FromString(Path(model, "saved_model.pb").read_bytes()).meta_graphs[0]


def raw_inputs(parts, observations):
    """As the environment gives them, with no conversion."""
    inputs = {}
    for part in parts:
        values = observations
        for key in part.path:
            values = [value[key] for value in values]
        inputs[part.name] = tf.constant(np.array(values))
    return inputs


@pytest.mark.parametrize(("algorithm", "space", "continuous"), CASES)
def test_every_space_trains_resumes_and_serves(algorithm, space, continuous):
    first = quick_train(algorithm, "Noise-v0", {"env": {"space": space, "continuous": continuous}}, steps=100)
    result = miai.resume(first.run, steps=200)
    assert (result.resumed_from, result.steps) == (100, 200)

    env, model = tasks.Noise(space, continuous), miai.load(result.model)
    observations = [env.reset(seed=seed)[0] for seed in range(64)]
    saved = tf.saved_model.load(result.model)
    serve = saved.signatures["serving_default"]
    whole = serve(**raw_inputs(model.card.task.parts, observations))
    assert all(env.action_space.contains(action) for action in whole["action"].numpy())
    for size in (1, 7):
        for name, rows in serve(**raw_inputs(model.card.task.parts, observations[:size])).items():
            np.testing.assert_allclose(rows, whole[name][:size], atol=1e-4)
    np.testing.assert_allclose(model.act(observations[0]), whole["action"][0], atol=1e-4)

    text = str(graph_of(result.model).graph_def)
    assert not any(word in text for word in ("_XlaMustCompile", "XlaCallModule", "PyFunc", "DT_BFLOAT16"))


def test_the_masked_signature_is_used_where_the_environment_gives_masks():
    model = miai.load(quick_train("dqn", "Masked-v0").model)
    assert model.card.signature == "masked"
    for allowed in range(3):
        assert model.act(np.zeros(1), np.arange(3) == allowed) == allowed
    with pytest.raises(miai.UserError, match=r"rows of shape \(1,\)"):
        model.predict(np.zeros((2, 5)))


@pytest.mark.skipif(sys.platform == "win32", reason="TensorFlow's wheel has no C library there")
def test_the_c_api_gives_the_live_policys_answers_with_dropout_and_batch_norm():
    def network(shape):
        layers = keras.layers
        return keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.5), layers.ReLU()])

    agent = learn(Dqn, "CartPole-v1", 400, user_network=network, learning_starts=64)
    export_policy(agent.policy, agent.context.task, Path("model"))
    env = gymnasium.make("CartPole-v1")
    batch = stack_observations(agent.context.task.parts, [env.reset(seed=seed)[0] for seed in range(7)])
    np.save("in.npy", batch["observation"])
    signature = graph_of("model").signature_def["serving_default"]
    tensors = signature.inputs["observation"].name, signature.outputs["q_values"].name
    subprocess.run([sys.executable, ROOT / "tests" / "c_api.py", "model", *tensors, "in.npy", "out.npy"], check=True)
    np.testing.assert_allclose(np.load("out.npy"), agent.decide(batch)["q_values"], atol=1e-4)


@pytest.mark.slow
@pytest.mark.parametrize(("algorithm", "preset"), [("dqn", "atari"), ("dqn", "nature"), ("reinforce", "atari")])
def test_atari_trains_resumes_and_exports_in_float32(algorithm, preset):
    settings = {"env.max_num_frames_per_episode": 120, "evaluation.episodes": 2}
    first = quick_train(algorithm, "ALE/Breakout-v5", settings, steps=200, preset=preset)
    result = miai.resume(first.run, steps=320)
    graph = graph_of(result.model)
    given = graph.signature_def["serving_default"].inputs["observation"]
    assert [d.size for d in given.tensor_shape.dim] == [-1, 84, 84, 4] and given.dtype == tf.uint8.as_datatype_enum
    assert result.resumed_from == 200 and "DT_BFLOAT16" not in str(graph.graph_def)
    assert Path(first.pushed).parent.name == f"{algorithm}-ale-breakout-v5"
