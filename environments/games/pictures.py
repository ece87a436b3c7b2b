"""Boards as pictures."""

from collections.abc import Iterator, Mapping
from functools import cache, singledispatch
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from .game import Game, Line

WOOD, INK, MARK = "#e3c28a", "#4a3b22", (31, 119, 180)
# Drawn larger and then reduced, which smooths the edges.
OVERSAMPLING = 2
MOVES_A_SECOND = 2


@cache
def font_of(size: int) -> Any:
    return ImageFont.load_default(size)


@singledispatch
def draw_board(
    game: Game,
    state: np.ndarray,
    marks: Mapping[int, tuple[float, str]] | None = None,
    caption: str = "",
    side: int = 600,
) -> np.ndarray:
    """`marks` gives moves a weight from 0 to 1 and a label."""
    board, pieces, held = game.board(state), game.pieces(state), game.in_hand(state)
    rows, columns = board.shape
    cell = max(8, OVERSAMPLING * side // (max(rows, columns) + 2))
    image = Image.new("RGB", (cell * (columns + 2), cell * (rows + 2)), WOOD)
    pen, font = ImageDraw.Draw(image, "RGBA"), font_of(max(8, min(cell // 2, side // 18)))

    def center(row: float, column: float) -> tuple[float, float]:
        return (column + 1.5) * cell, (row + 1.5) * cell

    def disc(row: int, column: int, fill: Any) -> None:
        pen.circle(center(row, column), 0.45 * cell, fill, INK, OVERSAMPLING)

    # Stones that surround territory stand on the lines, and other pieces between them.
    outset = 0.0 if game.has_territory else 0.5
    for row in np.arange(-outset, rows):
        pen.line([center(row, -outset), center(row, columns - 1 + outset)], INK, OVERSAMPLING)
    for column in np.arange(-outset, columns):
        pen.line([center(-outset, column), center(rows - 1 + outset, column)], INK, OVERSAMPLING)
    row_labels, column_labels = game.labels()
    for index, label in enumerate(row_labels):
        pen.text(center(index, -0.9), label, INK, font, "mm")
    for index, label in enumerate(column_labels):
        pen.text(center(rows - 0.1, index), label, INK, font, "mm")
    pen.text(center(-1.1, (columns - 1) / 2), caption, INK, font, "mm")
    pen.text(center(-0.7, (columns - 1) / 2), held and f"In hand: {held}", INK, font, "mm")
    for row, column in np.argwhere(board):
        second = int(board[row, column] < 0)
        disc(row, column, game.colors[second])
        if pieces:
            pen.text(
                center(row, column), pieces[row][column].upper(), game.colors[1 - second], font_of(cell // 2), "mm"
            )
    # Of several moves to one cell, the first is drawn.
    for place, (weight, label) in {
        game.cell_of(state, move): mark for move, mark in reversed([*(marks or {}).items()])
    }.items():
        if place is not None:
            disc(*place, (*MARK, round(110 + 145 * weight)))
            pen.multiline_text(
                center(*place),
                label,
                "white",
                font_of(max(8, cell // (4 if len(label) > 2 else 2))),
                "mm",
                align="center",
            )
    return np.asarray(image.reduce(OVERSAMPLING))


def film_game(line: Line, side: int, first: int = 0) -> Iterator[np.ndarray]:
    """A picture of each position of a game, from the one after `first` moves."""
    game, state, caption = line.game, line.game.initial(), ""
    for number in range(len(line.moves) + 1):
        if number:
            state, caption = (
                game.play(state, line.moves[number - 1]),
                f"{number}. {game.move_name(line.moves[number - 1])}",
            )
        if number >= first:
            yield draw_board(game, state, caption=caption, side=side)
