"""A backgammon board as a picture."""

from typing import Any

import numpy as np
from PIL import Image, ImageDraw

from .backgammon_rules import BAR, OFF
from .game import Game
from .pictures import INK, OVERSAMPLING, WOOD, font_of

POINT_COLORS = ("#a5542f", "#f0dfba")
STACKED = 5


def draw_backgammon(game: Game, state: np.ndarray, marks: Any = None, caption: str = "", side: int = 600) -> np.ndarray:
    """From the first player's side, whose home is at the bottom right."""
    cell = max(8, OVERSAMPLING * side // 15)
    image = Image.new("RGB", (15 * cell, 13 * cell), WOOD)
    pen, font = ImageDraw.Draw(image), font_of(max(8, cell // 2))

    def place(point: int, height: float) -> tuple[float, float]:
        """A point of 0 or 25 is the bar, in the first player's half or in the second's."""
        column = 6 if point in (0, BAR) else abs(point - 12.5) - 0.5 + (abs(point - 12.5) > 6)
        return (column + 1) * cell, (12.3 - height if point <= 12 else 1.5 + height) * cell

    def stack(point: int, count: int, player: int, shift: int = 0) -> None:
        for height in range(min(count, STACKED)):
            x, y = place(point, height)
            pen.circle((x + shift * cell, y), 0.46 * cell, game.colors[player], INK, OVERSAMPLING)
            if height == STACKED - 1 and count > STACKED:
                pen.text((x + shift * cell, y), str(count), game.colors[1 - player], font, "mm")

    pen.rectangle((6.5 * cell, cell, 7.5 * cell, 12.8 * cell), INK)
    for point in range(1, BAR):
        x, y = place(point, -0.5)
        pen.polygon([(x - cell / 2, y), (x + cell / 2, y), place(point, 4.6)], POINT_COLORS[point % 2])
    for player, slots in enumerate(game.board(state).tolist()):
        for slot, count in enumerate(slots[1:], 1):
            stack(BAR - slot if player else slot, count, player)
        stack(24 if player else 1, slots[OFF], player, shift=1)
    pen.text((7.5 * cell, cell / 2), caption, INK, font, "mm")
    return np.asarray(image.reduce(OVERSAMPLING))
