"""Deep reinforcement learning, from an environment to a servable SavedModel."""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import Interrupted, MiaiError, NotFinite, UserError

if TYPE_CHECKING:
    from .environments.games.board_game import BoardGame
    from .pipelines.algorithms import register_agent
    from .pipelines.analyzing import analyze
    from .pipelines.engines import engine
    from .pipelines.hosting import serve
    from .pipelines.inspection import catalog, inspect
    from .pipelines.interop import export, py_environment
    from .pipelines.matching import match, perft
    from .pipelines.models import load
    from .pipelines.monitor import Progress
    from .pipelines.page import play
    from .pipelines.playing import evaluate, watch
    from .pipelines.recording import record
    from .pipelines.reports.reporting import report
    from .pipelines.results import TrainResult
    from .pipelines.sweeps.sweeping import sweep
    from .pipelines.training import resume, train
    from .serving.model import Model

__all__ = [
    "BoardGame",
    "Interrupted",
    "MiaiError",
    "Model",
    "NotFinite",
    "Progress",
    "TrainResult",
    "UserError",
    "analyze",
    "catalog",
    "engine",
    "evaluate",
    "export",
    "inspect",
    "load",
    "match",
    "perft",
    "play",
    "py_environment",
    "record",
    "register_agent",
    "report",
    "resume",
    "serve",
    "sweep",
    "train",
    "watch",
]

# Loaded on first use, so that `import miai` and worker processes start at once.
_HOMES = {
    "BoardGame": "environments.games.board_game",
    "Model": "serving.model",
    "Progress": "pipelines.monitor",
    "TrainResult": "pipelines.results",
    "analyze": "pipelines.analyzing",
    "catalog": "pipelines.inspection",
    "engine": "pipelines.engines",
    "evaluate": "pipelines.playing",
    "export": "pipelines.interop",
    "inspect": "pipelines.inspection",
    "load": "pipelines.models",
    "match": "pipelines.matching",
    "perft": "pipelines.matching",
    "play": "pipelines.page",
    "py_environment": "pipelines.interop",
    "record": "pipelines.recording",
    "register_agent": "pipelines.algorithms",
    "report": "pipelines.reports.reporting",
    "resume": "pipelines.training",
    "serve": "pipelines.hosting",
    "sweep": "pipelines.sweeps.sweeping",
    "train": "pipelines.training",
    "watch": "pipelines.playing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
