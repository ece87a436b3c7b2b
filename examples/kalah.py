"""A board game of your own. See docs/walkthroughs.md."""

import numpy as np

import miai

# The mover's view, row by row: its pits are cells 9 to 14 and its store 15. The opponent's are 6 to 1, and 0.
STORE = 15
SOWING = [*range(9, STORE + 1), *range(6, 0, -1)]


def view(board, player):
    """The board turned so that the player sits at the bottom, with positive seeds. Turning it again undoes that."""
    return board[::player, ::player] * player


class Kalah(miai.BoardGame):
    """Sow a pit's seeds anticlockwise, and gather the most in your store."""

    name = "kalah"
    move_count = 6

    def __init__(self, seeds=4):
        self.seeds = seeds

    def initial(self):
        side = np.array([0, *[self.seeds] * 6, 0], np.int16)
        return np.stack([-side, side])

    def legal_moves(self, board, player):
        return view(board, player)[1, 1:7].nonzero()[0]

    def play(self, board, player, move):
        cells = abs(view(board, player)).ravel().tolist()
        seeds, cells[9 + move] = cells[9 + move], 0
        for step in range(1, seeds + 1):
            last = SOWING[(move + step) % len(SOWING)]
            cells[last] += 1
        # A last seed in an empty pit of one's own captures the pit opposite.
        if 9 <= last < STORE and cells[last] == 1 and cells[last - 8]:
            cells[STORE] += 1 + cells[last - 8]
            cells[last] = cells[last - 8] = 0
        # A last seed in the store earns another turn.
        return view(np.reshape(cells, (2, 8)) * [[-1], [1]], player), player if last == STORE else -player

    def winner(self, board, player):
        top, bottom = board.tolist()
        return None if any(top[1:7]) and any(bottom[1:7]) else np.sign(sum(top) + sum(bottom))

    def encode(self, board, player):
        """Two planes: each cell's seeds, and whether they would end in its owner's store."""
        seeds = abs(view(board, player))
        return np.stack([seeds, seeds == [range(8), range(7, -1, -1)]], axis=-1)

    def move_name(self, move):
        return str(move + 1)

    def move_cells(self, player, move):
        return [(1, 1 + move) if player == 1 else (0, 6 - move)]

    def cell_text(self, board, row, column):
        return abs(board[row, column])
