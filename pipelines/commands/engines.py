"""`engine`."""

import os
import sys
from contextlib import closing, redirect_stdout
from functools import partial
from pathlib import Path

from ...core.errors import UserError
from ...search.batched import MAX_SIMULATIONS
from ...search.players import Searcher
from ...serving.engines.channel import Channel
from ...serving.engines.gtp import GtpEngine
from ...serving.engines.thinker import Thinker
from ...serving.engines.uci import UciEngine
from ..game_models import GameModel, game_origin, split_manner
from ..scaling.crew import Crew
from ..scaling.leaves import leaf_crew, spread_searcher
from ..scaling.workers import Workers
from ..user_inputs import PathLike, optional_module, whole_number


def engine(
    model: PathLike,
    *,
    simulations: int | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
) -> None:
    """Speaks GTP, UCI or USI, by the model's game, on standard input and output until it is told to quit."""
    simulations = None if simulations is None else whole_number("simulations", simulations, 0, MAX_SIMULATIONS)
    # By descriptor, because `sys.stdout` is kept from the user's code.
    channel = Channel(os.fdopen(0, "rb", closefd=False), os.fdopen(1, "wb", closefd=False))
    simulations = simulations if (own := split_manner(model)[1].simulations) is None else own
    name = " ".join(["miai", *Path(model).name.split()])
    game = game_origin(model).environment.name
    if game not in ("chess", "shogi") and not game.removeprefix("go").isdecimal():
        raise UserError(f"Engines have protocols for Go, chess and shogi, and {model} plays {game}.")
    with redirect_stdout(sys.stderr):
        user_module = optional_module(module)
        helpers = Workers.given(workers, ray_address, user_module)

        def load(crew: Crew | None) -> Searcher:
            found = GameModel.find(model, user_module)
            return found.searcher(None, 1) if crew is None else spread_searcher(crew, found, None)

        with leaf_crew(helpers, model, {}, None, 1) as crew, closing(Thinker(partial(load, crew))) as thinker:
            if game in ("chess", "shogi"):
                UciEngine("uci" if game == "chess" else "usi", name, thinker, channel, simulations).run()
            else:
                GtpEngine(name, thinker, channel, simulations).run()
