"""Takes from the start and the end of a process the work that miai has no use for."""

import atexit
import gc
import importlib
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from types import ModuleType
from typing import Any

# Keras imports these for its audio and plotting helpers.
PUT_OFF = ("scipy.signal", "matplotlib.pyplot")


class StandIn(ModuleType):
    """Imports the module of its name once something is asked of it."""

    def __getattr__(self, name: str) -> Any:
        if name == "__file__":  # `inspect` asks every module for it.
            raise AttributeError(name)
        _withdraw()
        return getattr(importlib.import_module(self.__name__), name)


@contextmanager
def quick_imports() -> Iterator[None]:
    """An import makes many objects and no garbage, so the collector would search them in vain."""
    collecting = gc.isenabled()
    gc.disable()
    sys.modules.update({name: StandIn(name) for name in PUT_OFF if name not in sys.modules})
    try:
        yield
    finally:
        _withdraw()
        if collecting:
            gc.enable()


def collect_seldom() -> None:
    """For a process that is miai's alone. Most of its objects are the libraries', and last as long as it does."""
    gc.set_threshold(50_000)


def skip_last_collection(skip: bool) -> None:
    """It takes half a second at exit. Only the user's code needs it, to flush the files that it has left open."""
    atexit.unregister(gc.freeze)
    if skip:
        atexit.register(gc.freeze)


def _withdraw() -> None:
    for name in PUT_OFF:
        if isinstance(sys.modules.get(name), StandIn):
            del sys.modules[name]
