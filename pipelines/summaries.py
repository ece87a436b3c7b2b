"""TensorBoard's event files, written without TensorFlow."""

import contextlib
import io
import itertools
import math
import time
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
from PIL import Image
from tensorboard.compat.proto.event_pb2 import Event, SessionLog
from tensorboard.compat.proto.summary_pb2 import HistogramProto, Summary
from tensorboard.plugins.hparams.summary_v2 import hparams_pb
from tensorboard.plugins.text.summary_v2 import text_pb
from tensorboard.summary.writer.record_writer import RecordWriter


class SummaryWriter:
    def __init__(self, folder: Path, resumed_from: int) -> None:
        folder.mkdir(parents=True, exist_ok=True)
        self._run = folder.resolve().parent
        self._records = RecordWriter((folder / f"events.out.tfevents.{time.time():.6f}.miai").open("wb"))
        self._write(file_version="brain.Event:2")
        # TensorBoard drops what an earlier process logged from this step on, as that work was lost.
        self._write(step=resumed_from + 1, session_log=SessionLog(status=SessionLog.START))

    def hyperparameters(self, settings: Mapping[str, Any]) -> None:
        plain = {key: v if isinstance(v, bool | int | float) else str(v) for key, v in settings.items()}
        # The name comes first, because TensorBoard cuts a long id short.
        self._write(summary=hparams_pb(plain, f"{self._run.name} in {self._run.parent}").SerializeToString())

    def list_weights(self, weights: Sequence[Any]) -> None:
        """A table that tells which layer each histogram is of."""
        rows = [f"| {_weight_tag(index, each)} | `{each.path}` | {each.shape} |" for index, each in enumerate(weights)]
        total = f"{sum(math.prod(each.shape) for each in weights):,} weights in all."
        table = "\n".join([total, "", "| Histogram | Layer and weight | Shape |", "|---|---|---|", *rows])
        self._write(summary=text_pb("network", table).SerializeToString())

    def scalars(self, step: int, values: Mapping[str, float]) -> None:
        self._values(step, [Summary.Value(tag=tag, simple_value=value) for tag, value in values.items()])

    def histograms(self, step: int, weights: Sequence[Any], values: Sequence[np.ndarray]) -> None:
        tagged = zip(itertools.starmap(_weight_tag, enumerate(weights)), values, strict=True)
        self._values(step, [Summary.Value(tag=tag, histo=_histogram(array)) for tag, array in tagged])

    def animation(self, step: int, tag: str, gif: bytes) -> None:
        width, height = Image.open(io.BytesIO(gif)).size
        image = Summary.Image(height=height, width=width, colorspace=3, encoded_image_string=gif)
        self._values(step, [Summary.Value(tag=tag, image=image)])

    def close(self) -> None:
        # Every write is flushed, so a failure here only repeats one that was raised.
        with contextlib.suppress(OSError):
            self._records.close()

    def _values(self, step: int, values: list[Any]) -> None:
        self._write(step=step, summary=Summary(value=values).SerializeToString())

    def _write(self, summary: bytes | None = None, **fields: Any) -> None:
        event = Event(wall_time=time.time(), **fields)
        if summary is not None:
            # As bytes, because the hparams plugin may build TensorFlow's twin of this message.
            event.summary.ParseFromString(summary)
        self._records.write(event.SerializeToString())
        self._records.flush()


def _weight_tag(index: int, weight: Any) -> str:
    # Numbered, because the names that Keras makes up depend on what else the process has built.
    return f"weights/{index:02}_{weight.name}"


def _histogram(array: np.ndarray) -> Any:
    values = array.astype(np.float64).ravel()
    counts, edges = np.histogram(values, bins=30)
    return HistogramProto(
        min=values.min(),
        max=values.max(),
        num=values.size,
        sum=values.sum(),
        sum_squares=np.square(values).sum(),
        bucket_limit=edges[1:],
        bucket=counts,
    )
