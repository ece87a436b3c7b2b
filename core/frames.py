"""Stacks of four grey frames, channels last."""

import numba
import numpy as np

from .hardware import aligned_bytes

STACK = 4


@numba.njit(cache=True, nogil=True)
def _interleave(frames: np.ndarray, rows: np.ndarray, stacks: np.ndarray) -> None:
    blank = np.zeros(frames.shape[1], np.uint8)
    for index in range(rows.shape[0]):
        a = frames[rows[index, 0]] if rows[index, 0] >= 0 else blank
        b = frames[rows[index, 1]] if rows[index, 1] >= 0 else blank
        c = frames[rows[index, 2]] if rows[index, 2] >= 0 else blank
        d = frames[rows[index, 3]] if rows[index, 3] >= 0 else blank
        stack = stacks[index]
        # One little-endian word a pixel vectorises; four byte stores do not.
        for pixel in range(frames.shape[1]):
            low = np.uint32(a[pixel]) | np.uint32(b[pixel]) << 8
            stack[pixel] = low | np.uint32(c[pixel]) << 16 | np.uint32(d[pixel]) << 24


def stack_frames(frames: np.ndarray, rows: np.ndarray) -> np.ndarray:
    """Gathers `frames[rows]` for rows of shape [batch, 4] into [batch, height, width, 4]; −1 is a blank."""
    flat = frames.reshape(len(frames), -1)
    stacks = aligned_bytes(len(rows) * flat.shape[1] * STACK)
    _interleave(flat, rows, stacks.view(np.uint32).reshape(len(rows), -1))
    return stacks.reshape(len(rows), *frames.shape[1:], STACK)
