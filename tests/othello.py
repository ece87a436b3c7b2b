"""Othello: a game in Python whose moves are cells, with a pass and symmetries."""

import numpy as np

import miai

DIRECTIONS = [(down, right) for down in (-1, 0, 1) for right in (-1, 0, 1) if down or right]


class Othello(miai.BoardGame):
    """Enclose the opponent's discs to turn them; the one with more discs at the end wins."""

    name = "othello"
    moves_are = "cells"
    symmetry = "square"

    def __init__(self, size=8):
        self.size = size
        # The move after the last cell is a pass.
        self.move_count = size * size + 1
        self.max_plies = 2 * size * size
        # For each cell, the straight lines that lead from it and are long enough to enclose a disc.
        rays = [[self._ray(cell, *direction) for direction in DIRECTIONS] for cell in range(size * size)]
        self.rays = [[ray for ray in own if len(ray) > 1] for own in rays]

    def initial(self):
        board, middle = np.zeros((self.size, self.size), np.int8), self.size // 2
        board[middle - 1 : middle + 1, middle - 1 : middle + 1] = [[-1, 1], [1, -1]]
        return board

    def legal_moves(self, board, player):
        return list(self._placements(board, player)) or [board.size]

    def play(self, board, player, move):
        if move < board.size:
            board.flat[[move, *self._enclosed(board.ravel().tolist(), player, move)]] = player
        return board

    def winner(self, board, player):
        if any(next(self._placements(board, side), None) is not None for side in (player, -player)):
            return None
        return int(np.sign(board.sum()))

    def move_name(self, move):
        row, column = divmod(move, self.size)
        return "pass" if row == self.size else f"{chr(97 + column)}{self.size - row}"

    def _ray(self, cell, down, right):
        row, column = divmod(cell, self.size)
        places = ((row + step * down, column + step * right) for step in range(1, self.size))
        return [r * self.size + c for r, c in places if 0 <= r < self.size and 0 <= c < self.size]

    def _placements(self, board, player):
        cells = board.ravel().tolist()
        return (cell for cell, disc in enumerate(cells) if not disc and self._enclosed(cells, player, cell))

    def _enclosed(self, cells, player, cell):
        enclosed = []
        for ray in self.rays[cell]:
            for length, other in enumerate(ray):
                if cells[other] != -player:
                    enclosed += ray[:length] if cells[other] == player else []
                    break
        return enclosed
