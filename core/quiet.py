"""Keeps native libraries' start-up chatter from the user."""

import importlib.util
import os
import platform
import sys
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

from .errors import UserError
from .quick_imports import quick_imports


@contextmanager
def silenced() -> Iterator[None]:
    """Discards what is written to descriptor 2, which no log level or `sys.stderr` reaches."""
    standard_error = os.dup(2)
    try:
        with Path(os.devnull).open("w") as nowhere:
            os.dup2(nowhere.fileno(), 2)
            yield
    finally:
        os.dup2(standard_error, 2)
        os.close(standard_error)


def import_quietly(framework: str) -> Any:
    """Imports Keras or TensorFlow, with the settings that they read only then."""
    if framework in sys.modules:
        return sys.modules[framework]
    set_framework_defaults()
    try:
        with silenced(), quick_imports():
            return importlib.import_module(framework)
    except ModuleNotFoundError as error:
        raise UserError(f"This needs a package that is not installed: pip install {error.name}") from error


def import_tf_agents() -> Any:
    if importlib.util.find_spec("tf_agents") is None:
        raise UserError("This needs TF-Agents. In miai's folder, with Python 3.11: pip install '.[tf-agents]'")
    # It needs Keras 2 as `tf.keras`. `import keras` still gives Keras 3.
    os.environ.setdefault("TF_USE_LEGACY_KERAS", "1")
    return import_quietly("tf_agents")


def set_framework_defaults() -> None:
    os.environ.setdefault("KERAS_BACKEND", "tensorflow")
    os.environ.setdefault("TF_CPP_MIN_LOG_LEVEL", "3")
    os.environ.setdefault("TF_FORCE_GPU_ALLOW_GROWTH", "true")
    os.environ.setdefault("XLA_PYTHON_CLIENT_PREALLOCATE", "false")
    # Once TensorFlow is in, it is too late, and the variable would only mislead `cpu_has_bfloat16`.
    if platform.machine().lower() in ("x86_64", "amd64") and "tensorflow" not in sys.modules:
        os.environ.setdefault("TF_ENABLE_ONEDNN_OPTS", "1")
