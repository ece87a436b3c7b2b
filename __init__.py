"""Deep reinforcement learning, from an environment to a servable SavedModel."""

import importlib
from typing import TYPE_CHECKING, Any

from .core.errors import Interrupted, MiaiError, NotFinite, UserError

if TYPE_CHECKING:
    from .environments.games.board_game import BoardGame
    from .pipelines.algorithms import register_agent
    from .pipelines.commands.analyzing import analyze
    from .pipelines.commands.engines import engine
    from .pipelines.commands.hosting import serve
    from .pipelines.commands.inspection import catalog, inspect
    from .pipelines.commands.interop import export, py_environment
    from .pipelines.commands.matching import match, perft
    from .pipelines.commands.page import play
    from .pipelines.commands.playing import evaluate, watch
    from .pipelines.commands.recording import record
    from .pipelines.commands.training import resume, train
    from .pipelines.models import load
    from .pipelines.monitor import Progress
    from .pipelines.reports.reporting import report
    from .pipelines.results import TrainResult
    from .pipelines.sweeps.sweeping import sweep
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
    "analyze": "pipelines.commands.analyzing",
    "catalog": "pipelines.commands.inspection",
    "engine": "pipelines.commands.engines",
    "evaluate": "pipelines.commands.playing",
    "export": "pipelines.commands.interop",
    "inspect": "pipelines.commands.inspection",
    "load": "pipelines.models",
    "match": "pipelines.commands.matching",
    "perft": "pipelines.commands.matching",
    "play": "pipelines.commands.page",
    "py_environment": "pipelines.commands.interop",
    "record": "pipelines.commands.recording",
    "register_agent": "pipelines.algorithms",
    "report": "pipelines.reports.reporting",
    "resume": "pipelines.commands.training",
    "serve": "pipelines.commands.hosting",
    "sweep": "pipelines.sweeps.sweeping",
    "train": "pipelines.commands.training",
    "watch": "pipelines.commands.playing",
}


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f".{_HOMES[name]}", __name__), name)


def __dir__() -> list[str]:
    return __all__
