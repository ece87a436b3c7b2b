from functools import partial

import keras
import numpy as np
import pytest
import tasks
import tensorflow as tf

from miai import UserError
from miai.core.records import DiscreteActions, Part, Task
from miai.environments.atari import SCREEN
from miai.environments.spaces import describe_observations
from miai.networks import heads
from miai.networks.convolutional import PixelConvolution
from miai.networks.encoders import Standardize, encode_image, encode_vector
from miai.networks.optimizers import OptimizerSettings, build_optimizer
from miai.networks.torsos import NetworkBuilder, NetworkSettings
from miai.pipelines.algorithms import find_algorithm

ATARI = Task((SCREEN,), DiscreteActions(6), stacks_frames=True)
PLAIN_Q = partial(heads.q_values, actions=6, dueling=False)
NATURE = find_algorithm("dqn").preset("nature")
FRAMES = np.random.default_rng(0).integers(256, size=(3, 84, 84, 4), dtype=np.uint8)


def part_of(space):
    (part,) = describe_observations(tasks.SPACES[space]())
    return part


def test_the_nature_cnn_computes_the_papers_network():
    ours = NetworkBuilder(ATARI, NetworkSettings(**NATURE["network"])).build(PLAIN_Q)
    convolutions = [keras.layers.Conv2D(*c, activation="relu") for c in ((32, 8, 4), (64, 4, 2), (64, 3, 1))]
    dense = [keras.layers.Flatten(), keras.layers.Dense(512, "relu"), keras.layers.Dense(6)]
    paper = keras.Sequential([keras.Input((84, 84, 4)), *convolutions, *dense])
    paper.set_weights(ours.get_weights())
    assert ours.count_params() == 1_687_206
    np.testing.assert_allclose(ours({"observation": FRAMES}), paper(FRAMES / 255), atol=1e-5)


def test_contrast_scales_a_patchs_differences_up_and_its_mean_down():
    layer = PixelConvolution(1, 2, 2, scale=0.5, contrast=4.0)
    layer.build((None, 2, 2, 1))
    layer.set_weights([np.array([1.0, 2, 3, 4]).reshape(2, 2, 1, 1), np.zeros(1)])
    # Halved, the patch is 1 + (−1, −1, −1, 3).
    result = layer(np.array([0, 0, 0, 8], np.float32).reshape(1, 2, 2, 1))
    np.testing.assert_allclose(result, [[[[4 * (-1 - 2 - 3 + 12) + 10 / 4]]]])


def test_bfloat16_follows_float32_and_leaves_keras_as_it_was():
    exact, fast = (NetworkBuilder(ATARI, NetworkSettings(), bfloat16=flag).build(PLAIN_Q) for flag in (False, True))
    fast.set_weights(exact.get_weights())
    result = fast({"observation": FRAMES})
    assert result.dtype == "float32" and keras.config.dtype_policy().name == "float32"
    assert "bfloat16" in {layer.compute_dtype for layer in fast.layers}
    np.testing.assert_allclose(result, exact({"observation": FRAMES}), atol=0.08)


@pytest.mark.parametrize(
    ("activation", "function"),
    [("logistic", lambda x: 1 / (1 + np.exp(-x))), ("tanh", np.tanh), ("relu", lambda x: np.maximum(x, 0))],
)
def test_an_mlp_uses_its_activation(activation, function):
    settings = NetworkSettings(hidden=(5,), activation=activation, standardize=False, layer_norm=False)
    network = NetworkBuilder(Task((part_of("box"),), DiscreteActions(6)), settings).build(PLAIN_Q)
    w1, b1, w2, b2 = network.get_weights()
    x = np.array([[1, -2, 3]], np.float32)
    np.testing.assert_allclose(network({"observation": x}), function(x @ w1 + b1) @ w2 + b2, atol=1e-5)


def test_a_duelling_heads_mean_is_its_state_value():
    features = keras.Input((2,))
    head = keras.Model(features, heads.q_values(features, 3, dueling=True))
    (value,) = (layer for layer in head.layers if getattr(layer, "units", 0) == 1)
    x = np.array([[1.0, 2.0]], np.float32)
    np.testing.assert_allclose(np.mean(head(x)), value(x)[0, 0], atol=1e-6)


def test_discrete_values_are_one_hot_from_their_start():
    encoded = encode_vector(part_of("multi-discrete"), np.array([[[1, 1], [0, 0]]], np.int32), True)
    np.testing.assert_array_equal(encoded, [[0, 1, 1, 0, 0, 0, 0, 1, 0, 1, 0]])


@pytest.mark.parametrize(
    ("space", "shape"),
    [("image", (48, 44, 3)), ("channels-first", (12, 12, 2)), ("grey", (44, 44, 1)), ("colour-stack", (10, 10, 6))],
)
def test_images_become_channels_last(space, shape):
    part = part_of(space)
    assert part.is_image and encode_image(part, np.zeros((1, *part.shape), part.dtype)).shape[1:] == shape


def test_standardize_holds_the_statistics_of_all_its_batches():
    data = np.random.default_rng(0).normal([5, -100, 7], [0.01, 30, 0], (4, 50, 3)).astype(np.float32)
    layer = Standardize()
    for batch in data:
        layer(batch, training=True)
    flat = data.reshape(-1, 3)
    result = np.array(layer(flat))
    np.testing.assert_allclose(result[:, :2], (flat - flat.mean(0))[:, :2] / flat.std(0)[:2], atol=0.01)
    assert np.abs(result[:, 2]).max() < 0.01


def steps_of(settings, gradients):
    weight = keras.Variable([1.0])
    optimizer = build_optimizer(settings, [weight])
    for gradient in gradients:
        optimizer.apply([keras.ops.convert_to_tensor([gradient])])
    return float(weight[0])


def test_the_nature_optimiser_on_means_equals_the_papers_on_sums():
    weight, mean, square = 1.0, 0.0, 0.0
    for summed in (0.3, -0.1, 2.0):
        mean, square = 0.95 * mean + 0.05 * summed, 0.95 * square + 0.05 * summed**2
        weight -= 2.5e-4 * summed / np.sqrt(square - mean**2 + 0.01)
    result = steps_of(OptimizerSettings(**NATURE["optimizer"]), [0.3 / 32, -0.1 / 32, 2.0 / 32])
    assert result == pytest.approx(weight, abs=1e-6)


def test_sgd_has_momentum_and_decay():
    settings = OptimizerSettings("sgd", learning_rate=0.1, momentum=0.5, weight_decay=1.0, final_rate_share=0.2)
    assert steps_of(settings, [1.0, 2.0]) == pytest.approx((1 * 0.9 - 0.1) * 0.9 - (0.05 + 0.2))
    assert [settings.rate_at(fraction) for fraction in (0, 0.5, 1)] == pytest.approx([0.1, 0.06, 0.02])


def test_a_users_network_must_be_new_each_time():
    shared = keras.Sequential([keras.layers.Dense(4)])
    builder = NetworkBuilder(Task((part_of("box"),), DiscreteActions(6)), NetworkSettings(), lambda shape: shared)
    builder.build(PLAIN_Q)
    with pytest.raises(UserError, match="new model"):
        builder.build(PLAIN_Q)


@pytest.mark.parametrize("cnn", ["nature", "small", "slim", "grid"])
@pytest.mark.parametrize("size", [(8, 8), (50, 47)])
def test_a_cnn_sees_every_pixel(cnn, size):
    task = Task((Part("observation", (*size, 1), "float32"),), DiscreteActions(6))
    network = NetworkBuilder(task, NetworkSettings(cnn, activation="tanh")).build(PLAIN_Q)
    image = tf.fill((1, *size, 1), 0.5)
    with tf.GradientTape() as tape:
        tape.watch(image)
        q_values = network({"observation": image})
    assert np.all(tape.gradient(q_values, image).numpy() != 0)
