"""A SavedModel's signatures, and the interface of whatever runs them."""

from collections.abc import Collection, Mapping
from typing import Any, NamedTuple, Protocol

import numpy as np

from ..core.errors import UserError
from ..core.records import MASK, Arrays

DEFAULT, REWARD = "serving_default", "reward"

# By their numbers in TensorFlow's types.proto. Strings are held as objects, which are bytes.
_TYPE_NAMES = {1: "f4", 2: "f8", 3: "i4", 4: "u1", 5: "i2", 6: "i1", 7: "O", 9: "i8", 10: "?"}
_TYPE_NAMES |= {17: "u2", 19: "f2", 22: "u4", 23: "u8"}
TYPES = {number: np.dtype(name) for number, name in _TYPE_NAMES.items()}
TYPE_NUMBERS = {dtype: number for number, dtype in TYPES.items()}


class Spec(NamedTuple):
    """One input or output."""

    tensor: str
    dtype: np.dtype
    # −1 stands for any size, and None for any number of axes.
    shape: tuple[int, ...] | None

    @property
    def is_batched(self) -> bool:
        """Whether it is any number of rows of one known shape."""
        return self.shape is not None and self.shape[:1] == (-1,) and -1 not in self.shape[1:]

    def check(self, name: str, shape: tuple[int, ...]) -> None:
        wanted = self.shape
        if wanted is None or (
            len(shape) == len(wanted) and all(size in (-1, given) for size, given in zip(wanted, shape, strict=True))
        ):
            return
        form = f"be a batch of rows of shape {wanted[1:]}" if self.is_batched else f"have the shape {wanted}"
        raise UserError(f"{name} must {form}, but has {shape}.")


class Signature(NamedTuple):
    inputs: dict[str, Spec]
    outputs: dict[str, Spec]

    @property
    def is_batched(self) -> bool:
        return bool(self.inputs) and all(spec.is_batched for spec in (*self.inputs.values(), *self.outputs.values()))

    def check_names(self, given: Collection[str]) -> None:
        if len(given) != len(self.inputs) or not all(name in given for name in self.inputs):
            raise UserError(f"The model's inputs are {list(self.inputs)}, but it was given {list(given)}.")

    def fit(self, given: Mapping[str, Any]) -> Arrays:
        """The inputs as arrays of the signature's types."""
        self.check_names(given)
        arrays = {name: np.asarray(given[name], spec.dtype) for name, spec in self.inputs.items()}
        for name, spec in self.inputs.items():
            spec.check(name, arrays[name].shape)
        return arrays

    def example(self, rows: int, values: Mapping[str, Any]) -> Arrays:
        """A batch that repeats the one row in `values`. Other inputs are zeros, or true, as a mask must be."""
        arrays = {}
        for name, spec in self.inputs.items():
            assert spec.shape is not None
            arrays[name] = np.full((rows, *spec.shape[1:]), values.get(name, spec.dtype == bool), spec.dtype)
        return arrays


class Runner(Protocol):
    """A model in this process, or on a server."""

    signatures: dict[str, Signature]

    def run(self, signature: str, inputs: Arrays) -> Arrays:
        """`inputs` must fit the signature."""


def signature_name(inputs: Collection[str], sample: bool = False) -> str:
    """Which of an exported policy's signatures takes these inputs."""
    if MASK in inputs:
        return "sample_masked" if sample else "masked"
    return "sample" if sample else DEFAULT


def read_signatures(definitions: Mapping[str, Any]) -> dict[str, Signature]:
    """From SignatureDefs. Those of anything but dense tensors, such as the initialiser's, are left out."""

    def specs(infos: Mapping[str, Any]) -> dict[str, Spec]:
        return {name: Spec(info.name, TYPES[info.dtype], _shape(info)) for name, info in sorted(infos.items())}

    return {
        name: Signature(specs(definition.inputs), specs(definition.outputs))
        for name, definition in sorted(definitions.items())
        if definition.outputs
        and all(
            info.name and info.dtype in TYPES for info in (*definition.inputs.values(), *definition.outputs.values())
        )
    }


def _shape(info: Any) -> tuple[int, ...] | None:
    return None if info.tensor_shape.unknown_rank else tuple(axis.size for axis in info.tensor_shape.dim)
