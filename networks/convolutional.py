"""The Nature DQN network and smaller ones."""

from functools import partial
from typing import Any, NamedTuple

import keras
from keras import ops

from .encoders import Tensor


class Architecture(NamedTuple):
    convolutions: tuple[tuple[int, int, int], ...]  # filters, kernel size, stride
    units: int
    layer_norm: bool


ARCHITECTURES = {
    "nature": Architecture(((32, 8, 4), (64, 4, 2), (64, 3, 1)), 512, False),  # Mnih et al. 2015
    "small": Architecture(((16, 8, 4), (32, 4, 2)), 256, True),  # Mnih et al. 2013
    "slim": Architecture(((16, 4, 4), (32, 3, 2), (32, 4, 2)), 256, True),
    "grid": Architecture(((16, 3, 1), (32, 3, 2)), 128, True),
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


def choose_architecture(name: str, image: Tensor) -> Architecture:
    return ARCHITECTURES[("slim" if min(image.shape[1:3]) >= 44 else "grid") if name == "auto" else name]


def convolve(image: Tensor, scale: float, contrast: float, architecture: Architecture, activation: str) -> Tensor:
    features = image
    for index, (filters, size, stride) in enumerate(architecture.convolutions):
        layer = keras.layers.Conv2D if index else partial(PixelConvolution, scale=scale, contrast=contrast)
        convolution = layer(filters, size, stride, activation=activation, data_format="channels_last")
        features = convolution(_fill_last_stride(features, size, stride))
    return keras.layers.Flatten(data_format="channels_last")(features)


def _fill_last_stride(image: Tensor, size: int, stride: int) -> Tensor:
    """Without this, a network is blind to the bottom and right edges of some sizes. 84×84 needs none."""
    bottom, right = (max(size - side, (size - side) % stride) for side in image.shape[1:3])
    return ops.pad(image, ((0, 0), (0, bottom), (0, right), (0, 0))) if bottom or right else image
