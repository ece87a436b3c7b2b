"""`:move`: the searched move of a board game's model. TF Serving has nothing like it."""

import asyncio
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from pathlib import Path
from typing import TypeAlias

import msgspec

from ...core.errors import UserError
from ...core.hardware import core_count
from ...core.records import Arrays, Natural
from ...search.analysis import Analysis
from ...search.batched import Oracle
from ...search.players import DEFAULT_SIMULATIONS
from ..cards import ModelCard
from ..signatures import DEFAULT
from .limits import Code, Limits, Refusal
from .servable import Servable

# From a model's folder, card and network, a position and a number of simulations.
Analyze: TypeAlias = Callable[[Path, ModelCard, Oracle, str, int], Analysis]


class MoveRequest(msgspec.Struct, forbid_unknown_fields=True):
    position: str
    simulations: Natural | None = None


class Moves:
    """Searches have threads and a queue of their own, so that predictions never wait behind them."""

    def __init__(self, analyze: Analyze, limits: Limits) -> None:
        self._analyze, self._limits = analyze, limits
        self._threads = ThreadPoolExecutor(core_count(), "miai-search")
        self._searches, self._closed = 0, False

    async def answer(self, servable: Servable, body: bytes) -> bytes:
        card, session, cap = servable.card, servable.session, self._limits.max_simulations
        if card is None or not card.task.board_game or card.task.dice:
            raise UserError(f"{servable.name} is not the model of a board game that is searched. Use :predict.")
        try:
            request = msgspec.json.decode(body, type=MoveRequest)
        except (msgspec.DecodeError, UnicodeDecodeError) as error:
            raise UserError(f'The body must be like {{"position": "4453", "simulations": 100}}. {error}.') from None
        simulations = min(DEFAULT_SIMULATIONS, cap) if request.simulations is None else request.simulations
        if simulations > cap:
            raise UserError(f"This server allows up to {cap:,} simulations.")
        if self._searches >= self._limits.max_searches:
            raise Refusal(Code.RESOURCE_EXHAUSTED, f"{self._searches} searches are in progress. Try again later.")

        def oracle(batch: Arrays) -> Arrays:
            if self._closed:
                raise Refusal(Code.UNAVAILABLE, "The server is stopping.")
            return session.run(DEFAULT, session.signatures[DEFAULT].fit(batch))

        self._searches += 1
        try:
            search = self._threads.submit(self._analyze, servable.path, card, oracle, request.position, simulations)
            return msgspec.json.encode(await asyncio.wrap_future(search))
        finally:
            self._searches -= 1

    def close(self) -> None:
        self._closed = True
        self._threads.shutdown(cancel_futures=True)
