"""One position of an SGF file, to analyse or to play on from."""

import itertools
from pathlib import Path

from ...core.errors import UserError
from .game import Line
from .go import Go
from .sgf import ERASE, KIND_BITS, MAX_SGF_BYTES, MOVE_BITS, PLAY, TURN, WHITE_STEP, parse_games


def read_sgf(path: Path, game: Go, moves: int | None = None) -> Line:
    """The main line of the file's first game, after its first `moves` moves or all, with the file's komi."""
    try:
        if path.stat().st_size > MAX_SGF_BYTES:
            raise UserError(f"{path} is over {MAX_SGF_BYTES:,} bytes, too large for an SGF file.")
        record = next(parse_games(path.read_bytes()))
    except OSError as error:
        raise UserError(f"{path} cannot be read: {error.strerror}.") from error
    if isinstance(record, str) or record.flaw:
        raise UserError(f"{path} is not a valid SGF file: {record if isinstance(record, str) else record.flaw}.")
    if record.size != game.size:
        raise UserError(f"{path} is a game on {record.size} lines, and the model plays {game.name}.")
    line = _replay(record.steps, Go(game.size, game.komi if record.komi is None else record.komi), moves)
    if moves is not None and len(line.moves) < moves:
        raise UserError(f"--move is {moves}, but the game has only {len(line.moves)} moves.")
    return line


def _replay(steps: list[int], game: Go, moves: int | None) -> Line:
    line = Line(game, game.initial())
    for playing, run in itertools.groupby(steps, lambda step: step & KIND_BITS == PLAY):
        if not playing:
            _set_up(line, game, list(run))
            continue
        for step in run:
            line.state, move = game.with_mover(line.state, bool(step & WHITE_STEP)), step & MOVE_BITS
            if len(line.moves) == moves:
                return line
            if not game.accepts(line.state, move):
                done = len(line.moves)
                raise UserError(f"Move {done + 1}, {game.move_name(move)}, is illegal. Stop before it: --move {done}")
            line.play(move)
    return line


def _set_up(line: Line, game: Go, steps: list[int]) -> None:
    board, mover = game.board(line.state), None
    for step in steps:
        if step & KIND_BITS == TURN:
            mover = bool(step & WHITE_STEP)
        else:
            board.flat[step & MOVE_BITS] = 0 if step & KIND_BITS == ERASE else -1 if step & WHITE_STEP else 1
    if (board != game.board(line.state)).any():
        after_handicap = not line.moves and board.max() > 0 and board.min() == 0
        line.state = game.set_up(board, 1 if after_handicap else line.mover)
    line.state = game.with_mover(line.state, line.mover if mover is None else mover)
