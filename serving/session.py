"""A SavedModel, loaded as TF Serving loads it: by TensorFlow's C++ loader, with no Python in the graph."""

import ctypes
import os
import weakref
from collections.abc import Iterator, Mapping
from contextlib import ExitStack, contextmanager
from ctypes import c_char_p, c_void_p
from pathlib import Path
from typing import Any

# TensorBoard's copies of these messages, unlike TensorFlow's, import at once.
from tensorboard.compat.proto.config_pb2 import ConfigProto
from tensorboard.compat.proto.meta_graph_pb2 import MetaGraphDef

from ..core.errors import DamagedFile, MiaiError
from ..core.records import Arrays
from .c_api import Port, library, to_array, to_tensor
from .operations import unservable
from .signatures import Spec, read_signatures

# A negative count runs the graph in the caller's thread: waking another costs more than a small network does.
CONFIG = ConfigProto(inter_op_parallelism_threads=-1, allow_soft_placement=True).SerializeToString()


class GraphError(MiaiError):
    """TensorFlow's own complaint. Its codes are gRPC's."""

    def __init__(self, code: int, message: str) -> None:
        super().__init__(message)
        self.code = code


class Session:
    """Any number of threads may call `run`. The model's memory is freed with the last reference to it."""

    def __init__(self, path: Path) -> None:
        c = library()
        self._graph, index = c.NewGraph(), path / "variables" / "variables.index"
        was_there = index.is_file()
        try:
            self._session, meta_graph = _load(path, self._graph)
        except GraphError as error:
            c.DeleteGraph(self._graph)
            raise DamagedFile(f"{path} is damaged, and does not load: {error}") from None
        weakref.finalize(self, _unload, self._session, self._graph).atexit = False
        # The loader passes over missing variables, and leaves the first run to fail. They may come or go meanwhile.
        if meta_graph.HasField("saver_def") and not (was_there and index.is_file()):
            raise DamagedFile(f"{path} is damaged, and does not load: its variables are missing.")
        self.signatures = read_signatures(meta_graph.signature_def)
        self.unservable = unservable(meta_graph)
        # Serialised SignatureDefs.
        self.definitions = {name: item.SerializeToString() for name, item in meta_graph.signature_def.items()}
        self._ports = {name: [self._find(specs) for specs in both] for name, both in self.signatures.items()}

    def run(self, signature: str, inputs: Arrays) -> Arrays:
        c = library()
        (takes, gives), (feeds, fetches) = self.signatures[signature], self._ports[signature]
        given, results = (c_void_p * len(takes))(), (c_void_p * len(gives))()
        try:
            for index, name in enumerate(takes):
                given[index] = to_tensor(inputs[name])
            with _status() as status:
                c.SessionRun(
                    self._session, None, feeds, given, len(takes), fetches, results, len(gives), None, 0, None, status
                )
            return {name: to_array(tensor) for name, tensor in zip(gives, results[:], strict=True)}
        finally:
            for tensor in given[:] + results[:]:
                c.DeleteTensor(tensor)

    def _find(self, specs: Mapping[str, Spec]) -> Any:
        ports = (Port * len(specs))()
        for port, spec in zip(ports, specs.values(), strict=True):
            operation, _, index = spec.tensor.partition(":")
            port.operation = library().GraphOperationByName(self._graph, operation.encode())
            if not port.operation or not (index or "0").isdecimal():
                raise DamagedFile(f"The model is damaged: its graph has no {spec.tensor}, which a signature names.")
            port.index = int(index or 0)
        return ports


@contextmanager
def _status() -> Iterator[int]:
    c = library()
    status = c.NewStatus()
    try:
        yield status
        if code := c.GetCode(status):
            lines = c.Message(status).decode(errors="replace").strip().splitlines() or [""]
            # Where several operations fail, the first line only counts them.
            raise GraphError(code, lines[1 if "root error(s) found" in lines[0] else 0].strip())
    finally:
        c.DeleteStatus(status)


def _load(path: Path, graph: int) -> tuple[int, Any]:
    c = library()
    with ExitStack() as cleanup:
        cleanup.callback(c.DeleteSessionOptions, options := c.NewSessionOptions())
        cleanup.callback(c.DeleteBuffer, buffer := c.NewBuffer())
        with _status() as status:
            c.SetConfig(options, CONFIG, len(CONFIG), status)
            tags = (c_char_p * 1)(b"serve")
            session = c.LoadSessionFromSavedModel(options, None, os.fsencode(path), tags, 1, graph, buffer, status)
        return session, MetaGraphDef.FromString(ctypes.string_at(buffer.contents.data, buffer.contents.length))


def _unload(session: int, graph: int) -> None:
    with _status() as status:
        library().DeleteSession(session, status)
    library().DeleteGraph(graph)
