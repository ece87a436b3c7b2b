"""`analyze`."""

import logging
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import msgspec
import numpy as np
from PIL import Image

from ...core.errors import UserError
from ...core.files import read_text_file, staged
from ...core.hardware import core_count
from ...environments.games.game import Game, Line
from ...environments.games.go import Go
from ...environments.games.pictures import draw_board
from ...environments.games.sgf_position import read_sgf
from ...search.analysis import Analysis, analyze_lines
from ...search.players import Searcher
from ..game_models import GameModel
from ..game_scoring import has_mix
from ..plots.six_views import draw_six_views
from ..scaling.leaves import leaf_crew, spread_searcher
from ..scaling.workers import Workers
from ..tasks import game_options
from ..user_inputs import PathLike, check_picture_file, optional_module, whole_number

log = logging.getLogger("miai")

MAX_POSITIONS_BYTES = 50_000_000


def analyze(
    model: PathLike,
    position: str | None = None,
    *,
    positions: PathLike | Sequence[str] | None = None,
    sgf: PathLike | None = None,
    move: int | None = None,
    simulations: int | None = None,
    top: int = 7,
    plot: PathLike | None = None,
    settings: Mapping[str, Any] | None = None,
    workers: int | None = None,
    ray_address: str | None = None,
    module: PathLike | None = None,
) -> list[Analysis]:
    """Searches one position, those of a list or file, or an SGF file's after `move` moves.

    Gives the `top` best moves of each. `plot` draws them into a PNG file.
    """
    if sum(given is not None for given in (position, positions, sgf)) != 1:
        raise UserError('Give one of --position, --positions and --sgf. The start is --position "".')
    if move is not None and sgf is None:
        raise UserError("--move chooses a position of an SGF file, so it needs --sgf.")
    top = whole_number("top", top, 1)
    if plot is not None:
        check_picture_file("--plot", Path(plot), ".png")
    user_module, options = optional_module(module), game_options(settings)
    found, helpers = GameModel.find(model, user_module, options), Workers.given(workers, ray_address, user_module)
    found.game.check_searchable()
    if sgf is not None:
        if not isinstance(found.game, Go):
            raise UserError(f"An SGF file holds a game of Go, and {model} plays {found.game.name}.")
        lines = [read_sgf(Path(sgf), found.game, None if move is None else whole_number("move", move, 0))]
        if isinstance(own := lines[0].game, Go) and own.komi != found.game.komi:
            log.warning("The game has a komi of %g, but the network's values are for %g.", own.komi, found.game.komi)
    else:
        lines = [found.game.parse_position(position or "")] if positions is None else _read(found.game, positions)
    if plot is not None and len(lines) != 1:
        raise UserError(f"--plot draws one position, and {len(lines)} were given.")
    with leaf_crew(helpers, model, options, simulations, len(lines)) as crew:
        threads = 1 if crew else found.game.threads(min(core_count(), len(lines)))
        searcher = (
            spread_searcher(crew, found, simulations) if crew else found.searcher(simulations, len(lines), threads)
        )
        if plot is None:
            return analyze_lines(searcher, lines, top, threads)
        return [_plot(found, searcher, lines[0], top, Path(plot))]


def _plot(found: GameModel, searcher: Searcher, line: Line, top: int, plot: Path) -> Analysis:
    (whole,) = analyze_lines(searcher, [line], found.game.max_legal)
    analysis = msgspec.structs.replace(whole, candidates=whole.candidates[:top])
    if has_mix(found.origin.config) and whole.candidates:
        picture = draw_six_views(line, whole, searcher)
    else:
        picture = _draw(line, analysis)
    with staged(plot) as staging:
        Image.fromarray(picture).save(staging, "PNG")
    return analysis


def _read(game: Game, positions: PathLike | Sequence[str]) -> list[Line]:
    if isinstance(positions, Sequence) and not isinstance(positions, str):
        origin, texts = "The list", dict(enumerate(positions, 1))
    else:
        rows = read_text_file(Path(positions), "file of positions", MAX_POSITIONS_BYTES).splitlines()
        origin = str(positions)
        texts = {number: text for number, row in enumerate(rows, 1) if (text := row.partition("#")[0].strip())}
    if not texts:
        raise UserError(f"{origin} holds no position.")
    lines = []
    for number, text in texts.items():
        try:
            lines.append(game.parse_position(text))
        except UserError as error:
            raise UserError(f"{origin}, line {number}: {error}") from error
    return lines


def _draw(line: Line, analysis: Analysis) -> np.ndarray:
    """A move shows its expected score and its visits, or its prior if it has none."""
    game, marks = line.game, {}
    most = max((each.visits + each.prior for each in analysis.candidates), default=1)
    for each in analysis.candidates:
        label = f"{each.prior:.0%}" if each.value is None else f"{(1 + each.value) / 2:.0%}\n{each.visits}"
        label = f"{each.move}\n{label.split()[0]}" if game.moves_are == "pieces" else label
        marks[game.parse_move(each.move) or 0] = (each.visits + each.prior) / most, label
    caption = f"{analysis.to_move} to move: {analysis.move or 'the game is over'}, value {analysis.value:+.2f}"
    return draw_board(game, line.state, marks, caption, 800)
