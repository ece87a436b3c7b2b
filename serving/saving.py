"""Writes any network as a SavedModel that is ready for TF Serving."""

import errno
import os
from collections.abc import Callable, Mapping, Sequence
from functools import partial
from pathlib import Path
from typing import Any, TypeAlias
from unittest import mock

from ..core.quiet import import_quietly
from .operations import drop_recent_operations
from .signatures import read_signatures
from .warm_up import write_warm_up

tf = import_quietly("tensorflow")

# A function from named tensors to named tensors, and for each input the shape of one row and its type.
Traceable: TypeAlias = tuple[Callable[[dict[str, Any]], dict[str, Any]], Mapping[str, tuple[tuple[int, ...], str]]]


def save_model(
    network: Any,
    signatures: Mapping[str, Traceable],
    folder: Path,
    example: Mapping[str, Any],
    other_variables: Sequence[Any] = (),
) -> None:
    """`example` holds a row to warm up with, for those inputs where zeros, or true, will not do."""
    from tensorflow.python.eager import def_function

    root = tf.Module()
    root.weights = [weight.value for weight in network.weights]
    root.state = [variable.value for variable in (*network.variables, *other_variables)]
    traced = {name: _trace(*traceable) for name, traceable in signatures.items()}
    # TensorFlow wraps each signature with AutoGraph, whose files stay in the system's temporary folder.
    with mock.patch.object(def_function, "function", partial(tf.function, autograph=False)):
        finish_saving(lambda: tf.saved_model.save(root, str(folder), traced), folder, example)


def finish_saving(save: Callable[[], None], folder: Path, example: Mapping[str, Any]) -> None:
    """Calls `save`, which writes a SavedModel to `folder`, and adds what TF Serving wants."""
    from tensorflow.core.protobuf.saved_model_pb2 import SavedModel

    try:
        save()
        file = folder / "saved_model.pb"
        saved = SavedModel.FromString(file.read_bytes())
        drop_recent_operations(saved.meta_graphs[0])
        file.write_bytes(saved.SerializeToString(deterministic=True))
        # It is optional, and describes the graph as it was.
        (folder / "fingerprint.pb").unlink(missing_ok=True)
        write_warm_up(folder, read_signatures(saved.meta_graphs[0].signature_def), example)
    except tf.errors.OpError as error:
        # TensorFlow buries a full disk among the names of operations and temporary files.
        if (full := os.strerror(errno.ENOSPC)) in error.message:
            raise OSError(errno.ENOSPC, full) from error
        raise OSError(error.message) from error


def _trace(function: Callable[[dict[str, Any]], Any], rows: Mapping[str, tuple[tuple[int, ...], str]]) -> Any:
    def serve(**given: Any) -> Any:
        return function(given)

    specs = {name: tf.TensorSpec((None, *shape), dtype, name) for name, (shape, dtype) in rows.items()}
    return tf.function(serve, autograph=False).get_concrete_function(**specs)
