"""A maze that is read from a text file, and that exposes its model as Gymnasium's toy-text tasks do."""

import textwrap
from functools import cached_property
from pathlib import Path
from typing import Any

import gymnasium
import numpy as np
from PIL import ImageColor
from scipy import ndimage

from ..core.errors import UserError
from ..core.files import read_text_file
from .spaces import MAX_CATEGORIES

WALL, FLOOR, MUD, START, GOAL, TRAP = "#.~SGX"
COLORS = {WALL: "#30343b", FLOOR: "#f4f1e8", MUD: "#b08d57", START: "#cfe3f5", GOAL: "#3a9d5d", TRAP: "#c8443c"}
SPELLINGS = str.maketrans(" sgx", FLOOR + START + GOAL + TRAP)
WALKER = "#1f77b4"
# Up, right, down and left, in rows and columns.
DIRECTIONS = ((-1, 0), (0, 1), (1, 0), (0, -1))
MAX_FILE_BYTES = 1_000_000
PICTURE_SIDE = 300

BUILT_IN = """
###############
#S....#.......#
#.###.#.~~~##.#
#.#...#.~~~.#.#
#.#.###.~~~.#.#
#.#.........#.#
#.#~~##.##X.#.#
#..~~.#..#....#
#.###.##.#.##.#
#...X....~~~.G#
###############
"""


def parse_maze(text: str, origin: str) -> np.ndarray:
    """[rows, columns] of the letters in COLORS."""
    lines = [line.rstrip() for line in textwrap.dedent("\n".join(text.splitlines())).split("\n")]
    filled = [number for number, line in enumerate(lines, 1) if line]
    if not filled:
        raise UserError(f"{origin} is empty. Draw a maze in it.")
    rows = {number: lines[number - 1].translate(SPELLINGS) for number in range(filled[0], filled[-1] + 1)}
    for number, row in rows.items():
        if strange := set(row) - COLORS.keys():
            raise UserError(
                f"{origin}, line {number}: {min(strange, key=row.index)!r} is no part of a maze. Use # for a wall, "
                ". or a space for floor, ~ for mud, S for a start, G for a goal and X for a trap."
            )
    width = len(rows[filled[0]])
    for number, row in rows.items():
        if len(row) != width:
            raise UserError(
                f"{origin}, line {number}: this row has {len(row)} cells, and the first has {width}. "
                "Make them equal, and write floor at the end of a row as a dot."
            )
    if width * len(rows) > MAX_CATEGORIES:
        raise UserError(f"{origin} has {width * len(rows):,} cells. A maze may have up to {MAX_CATEGORIES:,}.")
    cells = np.array([list(row) for row in rows.values()])
    if GOAL not in cells:
        raise UserError(f"{origin} has no goal. Mark one with G.")
    stranded = np.argwhere((cells == START) & ~_can_finish(cells))
    if len(stranded):
        raise UserError(f"{origin}, line {filled[0] + stranded[0, 0]}: no way leads from this S to a goal.")
    if not _can_finish(cells).any():
        raise UserError(f"{origin} has no cell from which a way leads to a goal.")
    return cells


def _can_finish(cells: np.ndarray) -> np.ndarray:
    regions = ndimage.label(~np.isin(cells, [WALL, TRAP]))[0]
    return np.isin(regions, regions[cells == GOAL]) & (cells != GOAL)


class Maze(gymnasium.Env[Any, Any]):
    """The observation is the cell's number, row by row. A step pays by the cell that it ends on."""

    metadata = {"render_modes": ["rgb_array"], "render_fps": 16}

    def __init__(
        self,
        file: str | None = None,
        slip: float = 0.0,
        start_anywhere: bool = False,
        step_reward: float = -0.01,
        mud_reward: float = -0.1,
        goal_reward: float = 1.0,
        trap_reward: float = -1.0,
        render_mode: str | None = None,
    ) -> None:
        if not 0 <= slip <= 1:
            raise UserError(f"env.slip is a chance, from 0 to 1, and cannot be {slip!r}.")
        text = BUILT_IN if file is None else read_text_file(Path(str(file)), "maze file", MAX_FILE_BYTES)
        self.desc = parse_maze(text, str(file))
        self._cells, self._slip, self.render_mode = "".join(self.desc.ravel()), slip, render_mode
        self._rewards = dict.fromkeys((WALL, FLOOR, START), float(step_reward))
        self._rewards |= {MUD: float(mud_reward), GOAL: float(goal_reward), TRAP: float(trap_reward)}
        starts = _can_finish(self.desc) if start_anywhere or START not in self._cells else self.desc == START
        self.initial_state_distrib = starts.ravel() / starts.sum()
        self._starts = np.flatnonzero(starts)
        self.observation_space = gymnasium.spaces.Discrete(len(self._cells))
        self.action_space = gymnasium.spaces.Discrete(len(DIRECTIONS))

    @cached_property
    def P(self) -> list[list[list[tuple[float, int, float, bool]]]]:
        return [[self._outcomes(cell, action) for action in range(len(DIRECTIONS))] for cell in range(len(self._cells))]

    def reset(self, *, seed: int | None = None, options: dict[str, Any] | None = None) -> tuple[int, dict[str, Any]]:
        super().reset(seed=seed)
        self.cell = int(self._starts[self.np_random.integers(len(self._starts))])
        return self.cell, {}

    def step(self, action: int) -> tuple[int, float, bool, bool, dict[str, Any]]:
        left = self.np_random.random()
        for chance, cell, reward, over in self._outcomes(self.cell, int(action)):  # noqa: B007
            if (left := left - chance) < 0:
                break
        self.cell = cell
        return cell, reward, over, False, {}

    def render(self) -> Any:
        picture = np.empty((*self.desc.shape, 3), np.uint8)
        for letter, color in COLORS.items():
            picture[self.desc == letter] = ImageColor.getrgb(color)
        picture[divmod(self.cell, self.desc.shape[1])] = ImageColor.getrgb(WALKER)
        side = max(1, PICTURE_SIDE // max(self.desc.shape))
        return picture.repeat(side, axis=0).repeat(side, axis=1)

    def _outcomes(self, cell: int, action: int) -> list[tuple[float, int, float, bool]]:
        if self._cells[cell] in (WALL, GOAL, TRAP):
            return [(1.0, cell, 0.0, True)]
        turns = ((0, 1 - self._slip), (-1, self._slip / 2), (1, self._slip / 2))
        ends = [(chance, self._neighbor(cell, action + turn)) for turn, chance in turns if chance]
        return [
            (chance, end, self._rewards[self._cells[end]], self._cells[end] in (GOAL, TRAP)) for chance, end in ends
        ]

    def _neighbor(self, cell: int, direction: int) -> int:
        (rows, columns), (down, right) = self.desc.shape, DIRECTIONS[direction % len(DIRECTIONS)]
        row, column = cell // columns + down, cell % columns + right
        blocked = not (0 <= row < rows and 0 <= column < columns) or self._cells[row * columns + column] == WALL
        return cell if blocked else row * columns + column
