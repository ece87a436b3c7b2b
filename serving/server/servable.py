"""One loaded version of a model."""

import asyncio
from collections.abc import Callable
from concurrent.futures import Executor
from functools import partial
from pathlib import Path
from typing import Any

from ...core.errors import UserError
from ...core.records import MASK, Arrays
from ..cards import CARD, read_card
from ..messages import GetModelMetadataResponse, SignatureDefMap, read_tensor
from ..session import Session
from ..signatures import DEFAULT, Signature
from ..warm_up import read_warm_up
from .batching import LoopBatcher, ThreadBatcher
from .limits import Code, Limits, Refusal


class Servable:
    """Requests in progress hold it, so it outlives its removal from the repository for as long as they need it."""

    def __init__(
        self, name: str, version: int, path: Path, limits: Limits, threads: Executor, on_batch: Callable[[int], None]
    ) -> None:
        self.name, self.version, self.path, self._limits = name, version, path, limits
        self.session = Session(path)
        if not self.session.signatures:
            raise UserError(f"{path} has no signature to serve. Save it with one.")
        if any("PyFunc" in name for name in self.session.unservable):
            raise UserError(f"{path} calls Python code, which a SavedModel cannot hold.")
        self.card = read_card(path) if (path / CARD).exists() else None
        parts = self.card.task.parts if self.card else ()
        # The lowest and highest value of each discrete input, outside which a one-hot encoding is silently blank.
        self._ranges = {part.name: part.discrete_bounds() for part in parts if part.sizes}
        self._joins = {key for key, signature in self.session.signatures.items() if signature.is_batched}
        runs = {key: partial(self.session.run, key) for key in self.session.signatures}
        self._on_loop = {key: LoopBatcher(run, limits, threads, on_batch) for key, run in runs.items()}
        self._in_threads = {key: ThreadBatcher(run, limits, threads, on_batch) for key, run in runs.items()}
        for request in read_warm_up(path):
            key = request.model_spec.signature_name or DEFAULT
            self.session.run(key, self.inputs_of(request, self.signature(key)))

    @property
    def waiting(self) -> int:
        return sum(map(len, (*self._on_loop.values(), *self._in_threads.values())))

    def signature(self, key: str) -> Signature:
        if (signature := self.session.signatures.get(key)) is None:
            known = list(self.session.signatures)
            raise Refusal(Code.FAILED_PRECONDITION, f"{self.name} has no signature {key[:100]!r}. It has {known}.")
        return signature

    def inputs_of(self, request: Any, signature: Signature) -> Arrays:
        """A PredictRequest's."""
        signature.check_names(request.inputs)
        inputs = {}
        for name, spec in signature.inputs.items():
            array = inputs[name] = read_tensor(name, request.inputs[name], self._limits.max_body_bytes)
            if array.dtype != spec.dtype:
                raise UserError(f"{name} must be of the type {spec.dtype}, not {array.dtype}.")
            spec.check(name, array.shape)
        return inputs

    def predict(self, key: str, inputs: Arrays) -> Arrays:
        """`inputs` must have the signature's types and shapes."""
        return self._in_threads[key].call(inputs, self._check_rows(inputs) if key in self._joins else 0)

    def predict_on_loop(self, key: str, inputs: Arrays) -> asyncio.Future[Arrays]:
        return self._on_loop[key].submit(inputs, self._check_rows(inputs) if key in self._joins else 0)

    def metadata(self) -> Any:
        signatures = SignatureDefMap()
        for key, definition in self.session.definitions.items():
            signatures.signature_def[key].ParseFromString(definition)
        response = GetModelMetadataResponse(model_spec={"name": self.name, "version": {"value": self.version}})
        response.metadata["signature_def"].Pack(signatures)
        return response

    def _check_rows(self, inputs: Arrays) -> int:
        rows, *others = set(map(len, inputs.values()))
        if others:
            raise UserError(f"The inputs differ in their number of rows: { {k: len(v) for k, v in inputs.items()} }.")
        if not 0 < rows <= self._limits.max_rows:
            raise UserError(f"A request may have from 1 to {self._limits.max_rows:,} rows, not {rows:,}.")
        for name, (low, high) in self._ranges.items():
            if name in inputs and ((inputs[name] < low) | (inputs[name] > high)).any():
                raise UserError(f"{name} is out of range: its values go from {low.tolist()} to {high.tolist()}.")
        if self.card and MASK in inputs and not inputs[MASK].any(axis=-1).all():
            raise UserError(f"Each row of {MASK} must allow an action.")
        return rows
