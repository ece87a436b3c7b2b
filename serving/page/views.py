"""Positions and analyses as the page draws them. The browser knows no rules."""

import re
from typing import TypeAlias

import msgspec

from ...environments.games.game import Line
from ...search.analysis import Analysis, Candidate

Cell: TypeAlias = tuple[int, int]

CHESS_GLYPHS = dict(zip("PNBRQK", "♟♞♝♜♛♚", strict=True))


class MoveView(msgspec.Struct):
    name: str
    # A cell, or the letter of a piece in hand.
    origin: Cell | str | None
    target: Cell | None
    # What tells it from other moves between the same cells: the piece that ends up there.
    label: str


class PieceView(msgspec.Struct):
    cell: Cell
    side: int
    text: str


class PositionView(msgspec.Struct):
    position: str
    moves: list[str]
    # How to draw the board.
    family: str
    row_labels: list[str]
    column_labels: list[str]
    sides: tuple[str, str]
    colors: tuple[str, str]
    pieces: list[PieceView]
    # For each side, its pieces in hand with their counts.
    hands: list[dict[str, int]]
    last: MoveView | None
    mover: int
    legal: list[MoveView]
    # The first player's outcome, and a sentence on it.
    result: int | None
    ending: str | None


class CandidateView(msgspec.Struct):
    found: Candidate
    variation: list[MoveView]


class AnalysisView(msgspec.Struct):
    move: str | None
    value: float
    resigns: bool
    candidates: list[CandidateView]


def _glyph(line: Line, letters: str) -> str:
    # The selector keeps the pawn from being drawn as an emoji.
    return CHESS_GLYPHS[letters.upper()] + "\ufe0e" if line.game.family == "chess" else letters.upper()


def _view_move(line: Line, move: int, labelled: bool = False) -> MoveView:
    game = line.game
    name, origin, target = game.move_name(move), game.origin_of(line.state, move), game.cell_of(line.state, move)
    label = name
    if labelled and target is not None and game.moves_are == "pieces":
        label = _glyph(line, game.pieces(game.play(line.state, move))[target[0]][target[1]])
    return MoveView(name, origin, target, label)


def _view_variation(line: Line, names: list[str]) -> list[MoveView]:
    views, line = [], line.copy()
    for name in names:
        move = line.game.parse_move(name)
        assert move is not None
        views.append(_view_move(line, move))
        line.play(move)
    return views


def first_plies(line: Line, plies: int) -> Line:
    return line.game.parse_position(line.game.position_text(line.moves[:plies], line.start))


def view_position(line: Line) -> PositionView:
    game, result = line.game, line.result
    board, letters = game.board(line.state), game.pieces(line.state)
    pieces = [
        PieceView((row, column), int(board[row, column] < 0), _glyph(line, letters[row][column]) if letters else "")
        for row, column in zip(*(axis.tolist() for axis in board.nonzero()), strict=True)
    ]
    hands: list[dict[str, int]] = [{}, {}]
    for count, letter in re.findall(r"([0-9]*)(.)", game.in_hand(line.state)):
        hands[letter.islower()][letter.upper()] = int(count or 1)
    ending = None if result is None else f"{game.sides[result < 0].capitalize()} wins" if result else "A draw"
    if result and game.has_territory:
        ending = f"{ending} by {abs(game.territory(line.state)[1]):g}"
    row_labels, column_labels = game.labels()
    return PositionView(
        position=game.position_text(line.moves, line.start),
        moves=[game.move_name(move) for move in line.moves],
        family=game.family,
        row_labels=list(row_labels),
        column_labels=list(column_labels),
        sides=game.sides,
        colors=game.colors,
        pieces=pieces,
        hands=hands,
        last=_view_move(first_plies(line, -1), line.moves[-1]) if line.moves else None,
        mover=line.mover,
        legal=[_view_move(line, move, labelled=True) for move in game.legal_moves(line.state).tolist()],
        result=result,
        ending=ending,
    )


def view_analysis(line: Line, analysis: Analysis) -> AnalysisView:
    """Only the best move's variation is drawn, so the others' end at their first move."""
    candidates = [
        CandidateView(each, _view_variation(line, each.variation[: 1 if rank else None]))
        for rank, each in enumerate(analysis.candidates)
    ]
    return AnalysisView(analysis.move, analysis.value, line.game.gives_up(line, analysis.value), candidates)
