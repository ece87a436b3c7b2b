"""One update on several devices, through `tf.distribute`."""

import contextlib
import logging
from collections.abc import Callable, Sequence
from typing import Any

import numpy as np
import tensorflow as tf

from ..core.errors import UserError
from ..networks.encoders import Tensor

log = logging.getLogger("miai")


def find_devices(most: int) -> list[str]:
    """GPUs, or else parts of the CPU. TensorFlow makes those only before it first runs."""
    kind = "GPU" if tf.config.get_visible_devices("GPU") else "CPU"
    if kind == "CPU":
        parts = [tf.config.LogicalDeviceConfiguration()] * most
        with contextlib.suppress(RuntimeError):
            tf.config.set_logical_device_configuration(tf.config.get_visible_devices("CPU")[0], parts)
    found = [device.name for device in tf.config.list_logical_devices(kind)[:most]]
    if len(found) < most:
        log.warning("hardware.devices is %d, but TensorFlow has only %s.", most, " and ".join(found))
    return found


class Replicas:
    """The variables and the optimiser stay on the first device, so checkpoints and exports are as without this."""

    def __init__(self, devices: Sequence[str]) -> None:
        self._strategy = tf.distribute.experimental.CentralStorageStrategy(list(devices), devices[0])

    def average(
        self, gradients: Callable[[dict[str, Tensor]], tuple[list[Tensor], dict[str, Tensor]]], batch: dict[str, Tensor]
    ) -> tuple[list[Tensor], dict[str, Tensor]]:
        """What `gradients(batch)` gives, from a part of the rows on each device. Results by row are joined."""
        strategy, count = self._strategy, self._strategy.num_replicas_in_sync
        # A memory has one state for each stretch of rows, which must stay whole.
        units = min(tensor.shape[0] for tensor in batch.values() if tensor.shape.rank)
        if units < count:
            raise UserError(f"A batch of {units} cannot be shared by {count} devices. Lower hardware.devices.")
        bounds = np.arange(count + 1) * units // count

        def part(context: Any) -> tuple[dict[str, Tensor], float]:
            start, stop = bounds[context.replica_id_in_sync_group :][:2].tolist()

            def own(tensor: Tensor) -> Tensor:
                return tensor[tensor.shape[0] // units * start : tensor.shape[0] // units * stop]

            return {name: own(t) if t.shape.rank else t for name, t in batch.items()}, (stop - start) / units

        def weighted(rows: dict[str, Tensor], share: float) -> tuple[list[Tensor], dict[str, Tensor]]:
            found, results = gradients(rows)
            return [share * each for each in found], {n: r if r.shape.rank else share * r for n, r in results.items()}

        def join(results: Any) -> Tensor:
            each = strategy.experimental_local_results(results)
            return tf.concat(each, axis=0) if each[0].shape.rank else tf.add_n(each)

        found, results = strategy.run(weighted, args=strategy.experimental_distribute_values_from_function(part))
        summed = [strategy.reduce(tf.distribute.ReduceOp.SUM, each, axis=None) for each in found]
        return summed, {name: join(each) for name, each in results.items()}
