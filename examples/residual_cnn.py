"""A network of your own, for Atari. See docs/walkthroughs.md."""

import keras
from keras import layers


def build_network(shape):
    """From frames of (84, 84, 4), scaled to 0 to 1, to features. miai adds the agent's head."""
    frames = keras.Input(shape)
    x = layers.Conv2D(16, 4, 4, activation="relu")(frames)
    x = layers.Conv2D(32, 3, 2, activation="relu")(x)
    x = x + layers.Conv2D(32, 3, padding="same", activation="relu")(x)
    x = layers.Conv2D(32, 4, 2, activation="relu")(x)
    x = layers.LayerNormalization()(layers.Dense(256)(layers.Flatten()(x)))
    return keras.Model(frames, layers.ReLU()(x))
