"""A run's curves, from its TensorBoard files. TensorBoard's own reader would import TensorFlow."""

import struct
from collections import defaultdict
from collections.abc import Iterator
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
from google.protobuf.message import DecodeError
from tensorboard.compat.proto.event_pb2 import Event

# A record is its length with a checksum, its bytes, and their checksum.
HEADER, FOOTER_BYTES = struct.Struct("<QI"), 4


class Curve(NamedTuple):
    steps: np.ndarray
    # Of training, without the time between a stop and its resume.
    seconds: np.ndarray
    values: np.ndarray


def read_curves(folder: Path) -> dict[str, Curve]:
    """By tag. What a killed run had logged since its last checkpoint is left out, as TensorBoard does."""
    points: list[tuple[str, int, float, float]] = []
    for path in sorted(folder.glob("events.out.tfevents.*")):
        origin = 0.0
        for event in _events(path.read_bytes()):
            if event.HasField("session_log"):
                points = [point for point in points if point[1] < event.step]
                origin = event.wall_time - (points[-1][2] if points else 0)
            scalars = (value for value in event.summary.value if value.HasField("simple_value"))
            points += [(value.tag, event.step, event.wall_time - origin, value.simple_value) for value in scalars]
    by_tag = defaultdict(list)
    for tag, *point in points:
        by_tag[tag].append(point)
    return {tag: Curve(*np.transpose(rows)) for tag, rows in by_tag.items()}


def _events(contents: bytes) -> Iterator[Any]:
    """Up to a record that is cut short, as the last one of a live or killed run may be."""
    start = HEADER.size
    while start <= len(contents):
        stop = start + HEADER.unpack_from(contents, start - HEADER.size)[0]
        if stop + FOOTER_BYTES > len(contents):
            return
        try:
            yield Event.FromString(contents[start:stop])
        except DecodeError:
            return
        start = stop + FOOTER_BYTES + HEADER.size
