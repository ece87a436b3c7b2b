"""How the inner loops of games and search are compiled."""

from collections.abc import Callable
from typing import Any, TypeAlias, TypeVar

import numba

Function = TypeVar("Function", bound=Callable[..., Any])
# One element of a structured array, whose fields a kernel reads as attributes.
Record: TypeAlias = Any


def kernel(function: Function) -> Function:
    """Compiles a function that allocates nothing, so that passing it an array costs no reference count."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False)(function)


def inlined_kernel(function: Function) -> Function:
    """A `kernel` so short that handing it a tuple of arrays would cost more than its work."""
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, forceinline=True)(function)


def arithmetic_kernel(function: Function) -> Function:
    """A `kernel` whose sums may be reordered, which lets them use the processor's vectors."""
    reordering = {"reassoc", "contract", "nsz"}
    return numba.njit(cache=True, nogil=True, error_model="numpy", _nrt=False, fastmath=reordering)(function)
