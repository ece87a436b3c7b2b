"""The Nature DQN network and smaller ones."""

import math
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from .encoders import Tensor


class Architecture(NamedTuple):
    convolutions: tuple[tuple[int, int, int], ...]  # filters, kernel size, stride
    units: int
    layer_norm: bool
    spatial_softmax: bool = False


ARCHITECTURES = {
    "nature": Architecture(((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, False),  # Mnih et al. 2015
    "small": Architecture(((16, 8, 4), (32, 4, 2)), 256, True),  # Mnih et al. 2013
    "slim": Architecture(((16, 4, 4), (32, 3, 2), (32, 4, 2)), 256, True),
    "grid": Architecture(((16, 3, 1), (32, 3, 2)), 128, True),
    "points": Architecture(((16, 4, 2), (16, 3, 1)), 64, False, spatial_softmax=True),  # After Levine et al. 2016
}


class PixelConvolution(keras.layers.Conv2D):
    """Conv2D on `scale` × its input, arranged to be cheap on images with few channels.

    A `contrast` above 1 multiplies each patch's differences from its own mean, and divides that mean. The
    layer can express the same functions, but a plain background no longer drowns small objects' gradients.
    """

    def __init__(self, *args: Any, scale: float, contrast: float, **kwargs: Any) -> None:
        super().__init__(*args, **kwargs)
        self.scale, self.contrast = scale, contrast

    def convolution_op(self, pixels: Tensor, kernel: Tensor) -> Tensor:
        # Both are linear, so applying them to the kernel saves a pass over every pixel of the batch.
        kernel = ops.cast(kernel, "float32") * self.scale
        mean = ops.mean(kernel, axis=(0, 1, 2), keepdims=True)
        kernel = ops.cast((kernel - mean) * self.contrast + mean / self.contrast, self.compute_dtype)
        _, height, width, channels = pixels.shape
        size, stride = self.kernel_size[0], self.strides[0]
        if width % stride or size % stride:
            return super().convolution_op(pixels, kernel)
        # A stride's worth of neighbouring pixels are adjacent in memory, so they can count as channels,
        # which fills the processor's vectors.
        pixels = ops.reshape(pixels, (-1, height, width // stride, stride * channels))
        kernel = ops.reshape(kernel, (size, size // stride, stride * channels, self.filters))
        return ops.conv(pixels, kernel, strides=(stride, 1), data_format="channels_last")


class SpatialSoftmax(keras.layers.Layer):
    """Each channel's softmax over the image, reduced to its mean position: x and y in turn, from −1 to 1."""

    def call(self, maps: Tensor) -> Tensor:
        _, height, width, channels = maps.shape
        scores = ops.transpose(ops.reshape(maps, (-1, height * width, channels)), (0, 2, 1))
        return ops.reshape(ops.matmul(ops.softmax(scores), cell_centres(height, width)), (-1, 2 * channels))

    def compute_output_shape(self, shape: tuple[int, ...]) -> tuple[int, ...]:
        return shape[0], 2 * shape[3]


def cell_centres(height: int, width: int) -> np.ndarray:
    """The x and y of each cell of a map, row by row. y points down."""
    x, y = np.meshgrid(np.linspace(-1, 1, width), np.linspace(-1, 1, height))
    return np.stack([x.ravel(), y.ravel()], axis=1).astype(np.float32)


def feature_points(network: keras.Model) -> list[SpatialSoftmax]:
    return [layer for layer in network.layers if isinstance(layer, SpatialSoftmax)]


def locate_points(network: keras.Model, observations: dict[str, np.ndarray]) -> np.ndarray:
    """The first spatial softmax's points as [rows, points, 2], in pixels from the middle of its image."""
    layer = feature_points(network)[0]
    seen = {name: observations[name] for name in network.input}
    points = ops.convert_to_numpy(keras.Model(network.input, layer.output)(seen))
    stride = math.prod(stride for _, _, stride in ARCHITECTURES["points"].convolutions)
    return points.reshape(len(points), -1, 2) * stride * (np.array(layer.input.shape[2:0:-1]) - 1) / 2


def choose_architecture(name: str, image: Tensor) -> Architecture:
    return ARCHITECTURES[("slim" if min(image.shape[1:3]) >= 44 else "grid") if name == "auto" else name]


def convolve(image: Tensor, scale: float, contrast: float, architecture: Architecture, activation: str) -> Tensor:
    features = image
    for index, (filters, size, stride) in enumerate(architecture.convolutions):
        layer = keras.layers.Conv2D if index else partial(PixelConvolution, scale=scale, contrast=contrast)
        convolution = layer(filters, size, stride, activation=activation, data_format="channels_last")
        features = convolution(_fill_last_stride(features, size, stride))
    if architecture.spatial_softmax:
        return SpatialSoftmax(dtype="float32")(features)
    return keras.layers.Flatten(data_format="channels_last")(features)


def _fill_last_stride(image: Tensor, size: int, stride: int) -> Tensor:
    """Without this, a network is blind to the bottom and right edges of some sizes. 84×84 needs none."""
    bottom, right = (max(size - side, (size - side) % stride) for side in image.shape[1:3])
    return ops.pad(image, ((0, 0), (0, bottom), (0, right), (0, 0))) if bottom or right else image
