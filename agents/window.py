"""The window of the latest positions from self-play, with their targets."""

import numpy as np

from ..core.kernels import kernel
from ..core.records import LEGAL, OBSERVATION, Arrays
from ..environments.games.game import Game, Symmetries
from ..environments.games.rules import Rules, encode, list_moves, play
from ..search.requests import turn_planes
from ..search.self_play import PlayedGame
from .replay import Layout
from .ring import Ring

MATERIAL_LAMBDA, MATERIAL_SCALE = 0.7, 12.0


@kernel
def _replay_game(
    rules: Rules,
    state: np.ndarray,
    moves: np.ndarray,
    kept: np.ndarray,
    planes: np.ndarray,
    legal: np.ndarray,
    counts: np.ndarray,
) -> None:
    row = 0
    for ply in range(len(moves)):
        if kept[ply]:
            encode(rules, state, planes[row])
            counts[row] = list_moves(rules, state, legal[row])
            row += 1
        play(rules, state, moves[ply])


@kernel
def _blend_values(values: np.ndarray, result: float, outcome_weight: float) -> None:
    """Turns the search's values into TD(λ) returns, in place. All are for the first player."""
    target = result
    for ply in range(len(values) - 1, -1, -1):
        target = outcome_weight * target + (1 - outcome_weight) * values[ply]
        values[ply] = target


@kernel
def _turn_rows(
    symmetries: Symmetries,
    chosen: np.ndarray,
    slots: np.ndarray,
    stored: tuple[np.ndarray, ...],
    batch: tuple[np.ndarray, ...],
) -> None:
    planes, moves, counts, territory = stored
    probabilities, turned_planes, legal, policy, turned_territory = batch
    for row, slot in enumerate(slots):
        cells = symmetries.cells[chosen[row]]
        turn_planes(planes[slot], cells, turned_planes[row])
        for offset in range(counts[slot]):
            move = symmetries.moves[chosen[row], moves[slot, offset]]
            legal[row, move], policy[row, move] = True, probabilities[row, offset]
        for cell in range(territory.shape[1]):
            turned_territory[row, cells[cell]] = territory[slot, cell]


class Window(Ring):
    """Targets are kept by legal move, and all are for the mover."""

    def __init__(self, game: Game, capacity: int, symmetric: bool, rng: np.random.Generator) -> None:
        self._game, self._rng, self._symmetries = game, rng, game.symmetries(symmetric)
        cells = game.rows * game.columns
        layout: Layout = {
            "planes": ((cells, game.plane_count), "uint8"),
            "moves": ((game.max_legal,), "uint16"),
            "count": ((), "uint16"),
            "policy": ((game.max_legal,), "float16"),
            "value": ((), "float32"),
            "territory": ((cells * game.has_territory,), "int8"),
            "lead": ((), "float32"),
            # A game of Go that was resigned has neither territory nor lead.
            "scored": ((), "bool"),
        }
        super().__init__(layout, capacity, "agent.window")

    def rows_of(self, played: PlayedGame, td_lambda: float) -> Arrays:
        """The positions that were searched in full. Any thread may call it."""
        game, rows = self._game, self._allocate(len(played.targets))
        legal = np.zeros(rows["moves"].shape, np.int32)
        _replay_game(game.rules, game.initial(), played.moves, played.full, rows["planes"], legal, rows["count"])
        game.check()
        signs = 1 - 2 * played.movers
        values = played.values * signs
        _blend_values(values, played.result, td_lambda)
        rows["moves"][:] = game.policy_index[played.movers[played.full, None], legal]
        rows["policy"][:], rows["value"][:] = played.targets, (values * signs)[played.full]
        if game.has_territory and not played.resigned:
            owners, lead = game.territory(played.final_state)
            rows["territory"][:] = signs[played.full, None] * owners.ravel()
            rows["lead"][:], rows["scored"][:] = signs[played.full] * np.tanh(lead / (2 * game.rows)), True
        elif game.plane_worths is not None:
            # The material of the next few plies, so that a piece about to be lost counts as lost.
            material = rows["planes"].sum(axis=1) @ game.plane_worths * signs[played.full]
            _blend_values(material, material[-1:].sum(), MATERIAL_LAMBDA)
            rows["lead"][:], rows["scored"][:] = signs[played.full] * np.tanh(material / MATERIAL_SCALE), True
        return rows

    def sample(self, size: int, newest: int) -> Arrays:
        """From the newest rows, each under a symmetry of its own."""
        slots = self._rng.integers(max(self.oldest, self.count - newest), self.count, size) % self._capacity
        game, columns = self._game, self._columns
        planes = np.empty((size, *columns["planes"].shape[1:]), np.uint8)
        legal, policy = np.zeros((size, game.move_count), bool), np.zeros((size, game.move_count), np.float32)
        territory = np.empty((size, columns["territory"].shape[1]), np.float32)
        _turn_rows(
            self._symmetries,
            self._rng.integers(len(self._symmetries.cells), size=size),
            slots,
            (columns["planes"], columns["moves"], columns["count"], columns["territory"]),
            (columns["policy"][slots].astype(np.float32), planes, legal, policy, territory),
        )
        batch = {OBSERVATION: planes.reshape(size, *game.shape), LEGAL: legal, "policy": policy}
        batch["value"] = columns["value"][slots]
        if game.has_lead:
            batch |= {"lead": columns["lead"][slots], "scored": columns["scored"][slots]}
        return batch | {"territory": territory} if game.has_territory else batch
