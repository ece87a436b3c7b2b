"""A network that judges many motor commands on one look at the observation."""

import math
from typing import Any

import keras
import numpy as np
from keras import ops

from . import heads
from .convolutional import cell_centres, feature_points
from .encoders import Tensor
from .precision import dtype_policy

COMMANDS, FEATURES = "commands", "features"
# In units of half the image.
WINDOW_WIDTHS = (0.5, 0.35, 0.25, 0.18)
# Adam moves every weight at one pace, and these few have far to go.
PACE = 3.0


class Glimpses(keras.layers.Layer):
    """For each command, the feature maps' means under Gaussian windows. It learns their widths, and where they lie.

    So it finds by itself which part of the image a command leads to, and learns the same of an object wherever it is.
    """

    def build(self, maps_shape: Any, commands_shape: Any, features_shape: Any) -> None:
        self.cells = cell_centres(*maps_shape[1:3])
        widths = np.log(WINDOW_WIDTHS) / PACE
        self.log_widths = self.add_weight((len(widths),), keras.initializers.Constant(widths), name="log_widths")
        self.of_command = self.add_weight((commands_shape[2], 2), "zeros", name="of_command")
        self.of_features = self.add_weight((features_shape[1], 2), "zeros", name="of_features")

    def call(self, maps: Tensor, commands: Tensor, features: Tensor) -> Tensor:
        moved = ops.matmul(features, self.of_features) / math.sqrt(features.shape[1])
        centres = PACE * ops.matmul(commands, self.of_command) + ops.expand_dims(moved, 1)
        # −½ |cell − centre|², less the term that is the same for all cells.
        nearness = ops.matmul(centres, self.cells.T) - 0.5 * np.square(self.cells).sum(axis=1)
        windows = ops.softmax(ops.expand_dims(nearness, 2) * ops.exp(-2 * PACE * self.log_widths)[:, None])
        rows, cells, channels = ops.shape(maps)[0], len(self.cells), maps.shape[3]
        means = ops.matmul(ops.reshape(windows, (rows, -1, cells)), ops.reshape(maps, (rows, cells, channels)))
        return ops.reshape(means, (rows, -1, len(WINDOW_WIDTHS) * channels))

    def compute_output_shape(self, maps_shape: Any, commands_shape: Any, features_shape: Any) -> Any:
        return (*commands_shape[:2], len(WINDOW_WIDTHS) * maps_shape[3])


def eye_and_judge(torso: keras.Model, command_size: int, hidden: tuple[int, ...]) -> tuple[keras.Model, keras.Model]:
    """The eye gives the torso's features, and the maps before any spatial softmax in it.

    The judge takes those and COMMANDS, of shape [batch, commands, size], and gives each command a logit.
    """
    with dtype_policy("float32"):
        maps = {f"maps_{n}": ops.cast(layer.input, "float32") for n, layer in enumerate(feature_points(torso))}
        eye = keras.Model(torso.input, maps | {FEATURES: torso.output})
        inputs = {name: keras.Input(tensor.shape[1:], name=name) for name, tensor in eye.output.items()}
        commands = inputs[COMMANDS] = keras.Input((None, command_size), name=COMMANDS)
        glimpses = [Glimpses()(inputs[name], commands, inputs[FEATURES]) for name in maps]
        joined = keras.layers.Dense(hidden[0])(ops.concatenate([commands, *glimpses], axis=2))
        scene = heads.vector(inputs[FEATURES], hidden[0]) if maps else keras.layers.Dense(hidden[0])(inputs[FEATURES])
        joined = ops.relu(joined + ops.expand_dims(scene, 1))
        for width in hidden[1:]:
            joined = keras.layers.Dense(width, "relu")(joined)
        return eye, keras.Model(inputs, ops.squeeze(keras.layers.Dense(1)(joined), axis=2))
