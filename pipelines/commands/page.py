"""`play`."""

import socket
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from types import ModuleType

from aiohttp import web

from ...core.errors import UserError
from ...environments.games.catalog import is_game
from ...search.players import Searcher
from ...serving.page.site import Site
from ...serving.versions import LOCAL, SHIPPED, served_models
from ..game_models import GameModel, game_origin
from ..user_inputs import PathLike, check_host, optional_module, whole_number

LOADING = threading.Lock()


def play(
    model: PathLike | None = None,
    *,
    port: int = 8000,
    host: str = "127.0.0.1",
    module: PathLike | None = None,
    on_listening: Callable[[str], None] = print,
) -> None:
    """Serves a page on which a person plays `model`, or any game's model at hand, until Ctrl-C or SIGTERM.

    `on_listening` gets the page's address. A port of 0 is any free one.
    """
    port, user_module = whole_number("port", port, 0, 65_535), optional_module(module)
    check_host(host)
    paths: dict[str, PathLike] = {}
    if model is not None:
        GameModel.find(model, user_module).game.check_searchable()
        paths[str(model)] = model
    for name, version in (served_models(SHIPPED) | served_models(LOCAL)).items():
        with suppress(UserError):
            if is_game((origin := game_origin(version)).environment.name, user_module) and not origin.task.dice:
                paths.setdefault(name, version)
    site = Site(
        {name: partial(_load, cache(partial(_searcher, path, user_module))) for name, path in paths.items()}, host
    )
    try:
        listener = socket.create_server((host, port), family=socket.AF_INET6 if ":" in host else socket.AF_INET)
    except OSError as error:
        raise UserError(f"Cannot listen on {host}, port {port}: {error.strerror}. Choose another --port.") from error
    address = f"http://{f'[{host}]' if ':' in host else host}:{listener.getsockname()[1]}/"
    web.run_app(site.application, sock=listener, print=lambda _: on_listening(address), shutdown_timeout=1)


def _searcher(model: PathLike, module: ModuleType | None) -> Searcher:
    return GameModel.find(model, module).searcher(None, 1)


def _load(searcher: Callable[[], Searcher]) -> Searcher:
    """One thread at a time, because two would compile the same rules twice."""
    with LOADING:
        return searcher()
