"""`serve`."""

from __future__ import annotations

from collections.abc import Iterable, Mapping
from functools import partial
from pathlib import Path
from types import ModuleType
from typing import TYPE_CHECKING, Any

import msgspec

from ...core.errors import UserError, unknown
from ...core.files import numbered_folders
from ...search.analysis import Analysis, analyze_lines
from ...search.batched import Oracle
from ...serving.cards import ModelCard
from ...serving.versions import LOCAL, SHIPPED
from ..game_scoring import model_searcher
from ..models import find_model, served_as
from ..runs import Run
from ..signals import StopRequest
from ..tasks import reopen_game
from ..user_inputs import PathLike, check_host, optional_module, whole_number

if TYPE_CHECKING:
    from ...serving.server.limits import Limits
    from ...serving.server.repository import Scan
    from ...serving.server.server import Server

CANDIDATES = 7


def serve(
    folder: PathLike | None = None,
    *,
    host: str = "127.0.0.1",
    rest_port: int = 8501,
    grpc_port: int = 8500,
    pin: Mapping[str, int] | None = None,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
    block: bool = True,
) -> Server:
    """Serves `folder`'s models, or those in ./saved_models and the shipped ones, until SIGTERM or Ctrl-C.

    `folder` holds NAME/VERSION/, or is one model. A port of 0 is any free one. `pin` gives names the version to
    serve. Without `block`, it returns the running server, whose `listening` has its addresses; `close` stops it.
    """
    ports = whole_number("--rest-port", rest_port, 0, 65_535), whole_number("--grpc-port", grpc_port, 0, 65_535)
    check_host(host)
    analyze = partial(_analyze, optional_module(module))
    root, scan = _locate(folder)
    pins, found = {name: whole_number(f"--pin {name}", value, 0) for name, value in (pin or {}).items()}, scan()
    for name, version in pins.items():
        if name not in found:
            raise unknown("model", name, found)
        if version not in found[name]:
            raise UserError(f"{name} has no version {version} to pin. It has {list(found[name])}.")
    limits = _limits(settings or {})

    from ...serving.server.choices import CONFIG, Choices
    from ...serving.server.server import Server

    server = Server(scan, Choices(root / CONFIG, pins), analyze, limits, host, *ports)
    if block:
        with StopRequest() as stop, server:
            stop.wait()
    return server


def _analyze(
    module: ModuleType | None, path: Path, card: ModelCard, oracle: Oracle, position: str, simulations: int
) -> Analysis:
    """The search of `miai analyze`, on the version that is loaded."""
    game = reopen_game(card.environment, card.task, {}, module)
    line = game.parse_position(position)
    return analyze_lines(model_searcher(game, oracle, simulations, card.config, lambda: path), [line], CANDIDATES)[0]


def _locate(folder: PathLike | None) -> tuple[Path, Scan]:
    """Where the model config is looked for, and how the versions are found."""
    if folder is None:
        return LOCAL.resolve(), partial(_models_in, [SHIPPED, LOCAL.resolve()])
    path = Path(folder).absolute()
    if not path.is_dir() or (path / "saved_model.pb").exists() or Run(path).exists():
        saved_model = find_model(folder).absolute()
        name, version = served_as(folder)
        if path.is_dir():
            return path, lambda: {name: {version or 1: saved_model}}
        path = saved_model.parent
    if any((version / "saved_model.pb").exists() for version in numbered_folders(path)):
        return path.resolve().parent, partial(_versions_in, [path.resolve()])
    return path, partial(_models_in, [path])


def _models_in(roots: Iterable[Path]) -> dict[str, dict[int, Path]]:
    return _versions_in(folder for root in roots for folder in sorted(root.glob("[!.]*/")))


def _versions_in(folders: Iterable[Path]) -> dict[str, dict[int, Path]]:
    return {
        folder.name: versions
        for folder in folders
        # A version is an int64 in the API.
        if (versions := {int(path.name): path for path in numbered_folders(folder) if int(path.name) < 2**63})
    }


def _limits(settings: Mapping[str, Any]) -> Limits:
    from ...serving.server.limits import Limits

    for key in settings.keys() - Limits.__struct_fields__:
        raise unknown("setting", key, Limits.__struct_fields__)
    try:
        return msgspec.convert(settings, Limits, strict=False)
    except msgspec.ValidationError as error:
        raise UserError(f"The server's settings are not valid: {error}.") from error
