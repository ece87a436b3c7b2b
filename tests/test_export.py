import subprocess
import sys
from pathlib import Path

import gymnasium
import keras
import numpy as np
import pytest
import tasks
import tensorflow as tf
from helpers import learn, make_agent, quick_train
from readiness import check_ready_for_tf_serving, graph_of

import miai
from miai.agents.dqn import Dqn
from miai.agents.reinforce import Reinforce
from miai.core.files import staged, write_arrays
from miai.core.records import with_prefix
from miai.environments.sources import find_source
from miai.environments.spaces import stack_observations
from miai.serving import probe
from miai.serving.export import export_policy
from miai.serving.saving import finish_saving
from miai.serving.session import Session

pytestmark = pytest.mark.usefixtures("no_validator_process")


def raw_inputs(parts, observations):
    """As the environment gives them, with no conversion."""
    inputs = {}
    for part in parts:
        values = observations
        for key in part.path:
            values = [value[key] for value in values]
        inputs[part.name] = tf.constant(np.array(values))
    return inputs


@pytest.mark.parametrize(
    ("algorithm", "space", "continuous"), [("dqn", "tuple", False), ("dqn", "dict", False), ("reinforce", "box", True)]
)
def test_tensorflow_alone_runs_an_export_on_raw_observations(algorithm, space, continuous):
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

    assert ("sample" in model.signatures) == (algorithm == "reinforce")
    check_ready_for_tf_serving(result.model)


def test_the_masked_signature_is_used_where_the_environment_gives_masks():
    model = miai.load(quick_train("dqn", "Masked-v0").model)
    assert model.card.signature == "masked"
    for allowed in range(3):
        assert model.act(np.zeros(1), np.arange(3) == allowed) == allowed
    with pytest.raises(miai.UserError, match=r"rows of shape \(1,\)"):
        model.predict(np.zeros((2, 5)))


def test_a_full_disk_is_told_in_the_systems_words_and_not_tensorflows():
    def save():
        raise tf.errors.ResourceExhaustedError(None, None, "{{node SaveV2}} a.tmp; No space left on device [Op:SaveV2]")

    with pytest.raises(OSError, match=r"^\[Errno 28\] No space left on device: 'model'$"), staged(Path("model")) as to:
        finish_saving(save, to, {})


def export_with_probe(agent, env="CartPole-v1"):
    export_policy(agent.policy, agent.context.task, Path("model"))
    env = gymnasium.make(env)
    batch = stack_observations(agent.context.task.parts, [env.reset(seed=seed)[0] for seed in range(7)])
    write_arrays(Path("probe"), with_prefix(probe.QUESTION, batch) | with_prefix(probe.ANSWER, agent.decide(batch)))


def test_the_c_api_gives_the_live_policys_answers_with_dropout_and_batch_norm():
    def network(shape):
        layers = keras.layers
        return keras.Sequential([layers.Dense(8), layers.BatchNormalization(), layers.Dropout(0.5), layers.ReLU()])

    export_with_probe(learn(Dqn, "CartPole-v1", 400, user_network=network, learning_starts=64))
    command = [sys.executable, "-X", "importtime", "-m", probe.__name__, "model", "probe"]
    process = subprocess.run(command, capture_output=True, text=True)
    imported = {line.rpartition("|")[2].strip() for line in process.stderr.splitlines()}
    assert process.returncode == 0 and "numpy" in imported and not imported & {"tensorflow", "keras"}


def test_the_validator_refuses_xla_which_only_tf_serving_would_fail_on():
    def network(shape):
        return keras.Sequential([keras.layers.Lambda(tf.function(tf.tanh, jit_compile=True), output_shape=shape)])

    export_with_probe(make_agent(Dqn, find_source("CartPole-v1", workers=0), user_network=network, xla=False))
    with pytest.raises(miai.MiaiError, match="cannot run _XlaMustCompile"):
        probe.check_answers(Path("model"), Path("probe"))


def sampler(**options):
    """An untrained REINFORCE policy, far from uniform, as two sessions that loaded it."""
    agent = make_agent(Reinforce, find_source("Noise-v0", options, workers=0), xla=False)
    agent.policy.network.layers[-2 if options else -1].bias.assign([0.8, 0.0] if options else [1.0, 0.0, -1.0])
    export_policy(agent.policy, agent.context.task, Path("model"))
    return Session(Path("model")), Session(Path("model"))


def test_sampled_actions_follow_the_probabilities_and_the_mask_and_differ_between_servers():
    first, second = sampler()
    inputs = {"observation": np.zeros((40_000, 3))}
    actions = first.run("sample", inputs)["action"]
    weights = np.exp([1.0, 0.0, -1.0])
    np.testing.assert_allclose(np.bincount(actions + 1) / 40_000, weights / weights.sum(), atol=0.02)
    assert (actions != second.run("sample", inputs)["action"]).any()
    allowed = first.run("sample_masked", inputs | {"action_mask": np.tile([False, True, True], (40_000, 1))})["action"]
    np.testing.assert_allclose(np.bincount(allowed + 1) / 40_000, [0, 0.731, 0.269], atol=0.02)
    assert allowed.min() == 0


def test_sampled_continuous_actions_are_gaussian_within_their_bounds():
    outputs = sampler(continuous=True)[0].run("sample", {"observation": np.zeros((40_000, 3))})
    # The bounds are −1 and 3, so the means are 2.6 and 1, and the deviation is 2 exp(−0.5).
    quartiles = np.quantile(outputs["action"][:, :, 0], [0.25, 0.5, 0.75], axis=0).T
    np.testing.assert_allclose(quartiles, [[1.782, 2.6, 3], [0.182, 1, 1.818]], atol=0.06)
    assert (outputs["action"].min(), outputs["action"].max()) == (-1, 3)


@pytest.mark.slow
def test_the_nature_preset_trains_resumes_and_exports_in_float32():
    settings = {"env.max_num_frames_per_episode": 120, "evaluation.episodes": 2}
    first = quick_train("dqn", "ALE/Breakout-v5", settings, steps=200, preset="nature")
    result = miai.resume(first.run, steps=320)
    graph = graph_of(result.model)
    given = graph.signature_def["serving_default"].inputs["observation"]
    assert [d.size for d in given.tensor_shape.dim] == [-1, 84, 84, 4] and given.dtype == tf.uint8.as_datatype_enum
    assert result.resumed_from == 200
    check_ready_for_tf_serving(result.model)
    assert Path(first.pushed).parent.name == "dqn-ale-breakout-v5"
