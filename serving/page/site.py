"""The page's server. It keeps no game: each request brings its position."""

import asyncio
import re
from collections.abc import Awaitable, Callable, Mapping
from dataclasses import replace
from functools import partial
from importlib import resources
from typing import Annotated, Any

import msgspec
from aiohttp import web

from ...core.errors import MiaiError, UserError, unknown
from ...core.records import Natural
from ...environments.games.game import Line
from ...search.analysis import analyze_lines
from ...search.players import Searcher
from .views import first_plies, view_analysis, view_position

MAX_BODY_BYTES, MAX_SIMULATIONS, MAX_WAITING, CANDIDATES = 1 << 18, 10_000, 16, 24
FILES = {"": ("index.html", "text/html"), "style.css": ("style.css", "text/css")}
FILES |= {name: (name, "text/javascript") for name in ("app.js", "board.js")}
HEADERS = {
    "Content-Security-Policy": "default-src 'self'; img-src data:; frame-ancestors 'none'",
    "X-Content-Type-Options": "nosniff",
    "Cache-Control": "no-cache",
}
LOOPBACK = ("127.0.0.1", "localhost", "::1")
LOCAL_HOST = re.compile(r"(127\.0\.0\.1|localhost|\[::1\])(:[0-9]+)?", re.IGNORECASE)


class Question(msgspec.Struct, forbid_unknown_fields=True):
    model: str
    position: str = ""
    # A move to make first, or the number of plies to keep.
    move: str | None = None
    plies: Natural | None = None
    simulations: Annotated[int, msgspec.Meta(ge=0, le=MAX_SIMULATIONS)] = 0
    # The side that the person has, for a record's names.
    side: Annotated[int, msgspec.Meta(ge=0, le=1)] = 0


class Site:
    def __init__(self, models: Mapping[str, Callable[[], Searcher]], host: str) -> None:
        """Each model's function loads it, once."""
        self._models, self._local = models, host in LOOPBACK
        self._waiting = 0
        self.application = web.Application(client_max_size=MAX_BODY_BYTES, middlewares=[self._guard])
        self.application.router.add_get("/api/models", self._names)
        for name, answer in (("position", self._position), ("analysis", self._analysis), ("record", self._record)):
            self.application.router.add_post(f"/api/{name}", partial(self._answer, answer))
        for path, (name, kind) in FILES.items():
            self.application.router.add_get(f"/{path}", partial(_file, name, kind))

    @web.middleware
    async def _guard(self, request: web.Request, handler: Callable[[web.Request], Awaitable[Any]]) -> Any:
        # Another site can reach a local port through a name of its own, or post a form to it.
        if self._local and not LOCAL_HOST.fullmatch(request.host):
            raise web.HTTPForbidden(text="Open this page as localhost.")
        if request.method == "POST" and request.content_type != "application/json":
            raise web.HTTPUnsupportedMediaType(text="Send JSON.")
        try:
            response = await handler(request)
        except (MiaiError, msgspec.DecodeError, UnicodeDecodeError, web.RequestPayloadError) as error:
            response = web.Response(text=str(error), status=400)
        response.headers.update(HEADERS)
        return response

    async def _names(self, _: web.Request) -> web.Response:
        return web.json_response(list(self._models))

    async def _answer(self, answer: Callable[[Question], web.Response], request: web.Request) -> web.Response:
        question = msgspec.json.decode(await request.read(), type=Question)
        if question.model not in self._models:
            raise unknown("model", question.model[:100], self._models)
        if self._waiting >= MAX_WAITING:
            raise web.HTTPTooManyRequests(text="Too many searches are waiting. Try again.")
        self._waiting += 1
        try:
            return await asyncio.to_thread(answer, question)
        finally:
            self._waiting -= 1

    def _line(self, question: Question) -> Line:
        game = self._models[question.model]().game
        line = game.parse_position(question.position)
        if question.move is not None:
            move = game.parse_move(question.move)
            if move is None or move not in game.legal_moves(line.state):
                raise UserError(f"{question.move[:20]!r} is not a legal move.")
            line.play(move)
        return line if question.plies is None else first_plies(line, question.plies)

    def _position(self, question: Question) -> web.Response:
        return _json(view_position(self._line(question)))

    def _analysis(self, question: Question) -> web.Response:
        line, searcher = self._line(question), replace(self._models[question.model](), simulations=question.simulations)
        return _json(view_analysis(line, analyze_lines(searcher, [line], CANDIDATES, seed=None)[0]))

    def _record(self, question: Question) -> web.Response:
        line = self._line(question)
        suffix, contents = line.game.record(line, ("You", question.model)[:: 1 - 2 * question.side])
        return web.Response(body=contents, headers={"Content-Disposition": f'attachment; filename="game{suffix}"'})


def _json(view: msgspec.Struct) -> web.Response:
    return web.Response(body=msgspec.json.encode(view), content_type="application/json")


async def _file(name: str, kind: str, _: web.Request) -> web.Response:
    text = (resources.files(__package__) / "static" / name).read_text(encoding="utf-8")
    return web.Response(text=text, content_type=kind)
