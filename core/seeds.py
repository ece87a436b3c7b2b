"""Independent streams of seeds, so that neighbouring seeds and different purposes share no episodes."""

from enum import IntEnum

import numpy as np


class Purpose(IntEnum):
    AGENT = 0
    TRAINING = 1
    SELECTION = 2
    SCORING = 3
    RECORDING = 4


def seeds_for(purpose: Purpose, seed: int, count: int, offset: int = 0) -> list[int]:
    """A longer list starts with the shorter one. Seeds fit 31 bits, which the Atari emulator needs."""
    sequence = np.random.SeedSequence(seed, spawn_key=(int(purpose), offset))
    return [int(word) >> 1 for word in sequence.generate_state(count)]
