"""A network of your own, for Atari. See docs/walkthroughs.md."""

import keras
from keras import layers, ops


def build_network(shape):
    """From frames of (84, 84, 4), scaled to 0 to 1, to features. miai adds the agent's head."""
    frames = keras.Input(shape)
    # Small objects on a plain background are learned sooner once that is taken away.
    x = 8 * (frames - ops.mean(frames, axis=(1, 2), keepdims=True))
    x = layers.Conv2D(16, 4, 4, activation="relu", name="patches")(x)
    x = layers.Conv2D(32, 3, 2, activation="relu", name="shapes")(x)
    x = layers.Conv2D(32, 4, 2, activation="relu", name="places")(x)
    x = x + layers.Conv2D(32, 3, padding="same", activation="relu", name="residual")(x)
    x = layers.Dense(256, name="features")(layers.Flatten()(x))
    return keras.Model(frames, layers.ReLU()(layers.LayerNormalization()(x)))
