"""For a layer that keeps statistics of its batches, while several devices have a part of the batch each."""

from collections.abc import Callable
from typing import Any

import keras


def on_whole_batch(function: Callable[[Any], None], part: Any) -> None:
    """Calls `function` once, on all the devices' parts."""
    if keras.backend.backend() == "tensorflow":
        import tensorflow as tf

        def on_joined(strategy: Any, parts: Any) -> None:
            function(tf.concat(strategy.experimental_local_results(parts), axis=0))

        if tf.distribute.has_strategy():
            return tf.distribute.get_replica_context().merge_call(on_joined, (part,))
    return function(part)
