"""What a search makes of positions."""

from collections.abc import Sequence
from functools import partial

import msgspec
import numpy as np

from ..core.threads import Halt, run_together
from ..environments.games.game import Game, Line
from ..environments.games.rules import UNDECIDED
from .players import Searcher, SearchPlayer
from .tree import NONE, ROOT, Forest

PROOFS = {1: "win", 0: "draw", -1: "loss"}
MAX_VARIATION = 30


class Candidate(msgspec.Struct, frozen=True, omit_defaults=True):
    move: str
    visits: int
    prior: float
    # None for a move that was not tried.
    value: float | None
    # "win", "draw" or "loss", where the search has seen every line to its end.
    proven: str | None
    variation: list[str]
    # Where the search mixes the network's values with rollouts: its value by each of them alone.
    by_network: float | None = None
    by_rollouts: float | None = None


class Analysis(msgspec.Struct, frozen=True):
    """Values are for the player to move, from −1 to 1. Where the game is over, there is no move."""

    position: str
    to_move: str
    move: str | None
    value: float
    network_value: float | None
    # The best first.
    candidates: list[Candidate]


def analyze_lines(
    searcher: Searcher, lines: Sequence[Line], top: int, threads: int = 1, seed: int | None = 0
) -> list[Analysis]:
    """With the `top` best moves of each."""
    game = searcher.game

    def analyze_share(share: np.ndarray, halt: Halt) -> list[Analysis]:
        width = min(len(share), searcher.widest)
        player, analyses = SearchPlayer(searcher, width, np.random.default_rng(seed)), []
        for first in range(0, len(share), width):
            batch = [lines[index].copy() for index in share[first : first + width]]
            undecided = {tree: line for tree, line in enumerate(batch) if line.result is None}
            found = dict(zip(undecided, zip(*player.think(undecided, halt.check), strict=True), strict=True))
            for tree, line in enumerate(batch):
                known = game.position_text(line.moves, line.start), game.sides[line.mover]
                if tree not in found:
                    analyses.append(Analysis(*known, None, float(game.outcome(line.state) or 0), None, []))
                    continue
                (move, value), forest = found[tree], player.search.forest
                candidates = best_candidates(game, forest, tree, move, top)
                root, mixed = forest.nodes[tree, ROOT], searcher.mix.share if searcher.mix else 0.0
                raw = float(root["value"] - mixed * root["gap"])
                if mixed:
                    candidates = _unmix(game, forest, tree, candidates, mixed)
                analyses.append(Analysis(*known, game.move_name(int(move)), float(value), raw, candidates))
        return analyses

    shares = np.array_split(np.arange(len(lines)), min(threads, len(lines)))
    return [each for part in run_together([partial(analyze_share, share) for share in shares]) for each in part]


def _unmix(game: Game, forest: Forest, tree: int, candidates: list[Candidate], share: float) -> list[Candidate]:
    nodes = forest.nodes[tree, : forest.trees[tree]["nodes"]]
    gaps, parents = (
        np.where(nodes["mover"] == nodes["mover"][ROOT], nodes["gap"], -nodes["gap"]).tolist(),
        nodes["parent"].tolist(),
    )
    for node in range(len(nodes) - 1, ROOT, -1):
        gaps[parents[node]] += gaps[node]
    children = {game.move_name(int(edge["move"])): edge["child"] for edge in _ranked_edges(forest, tree, ROOT)}

    def unmixed(each: Candidate) -> Candidate:
        if each.value is None:
            return each
        gap = 0.0 if each.proven else gaps[children[each.move]] / each.visits
        return msgspec.structs.replace(
            each, by_network=each.value - share * gap, by_rollouts=each.value + (1 - share) * gap
        )

    return [unmixed(each) for each in candidates]


def _ranked_edges(forest: Forest, tree: int, node: int) -> np.ndarray:
    first, count = forest.nodes[tree, node][["first", "count"]]
    edges = forest.edges[tree, first : first + count]
    proof = np.where(edges["proof"] == UNDECIDED, 0, edges["proof"])
    return edges[np.lexsort((-edges["prior"], -edges["visits"], proof * edges["distance"], -proof))]


def best_candidates(game: Game, forest: Forest, tree: int, chosen: int, top: int) -> list[Candidate]:
    edges, candidates = _ranked_edges(forest, tree, ROOT), []
    for edge in edges[np.argsort(edges["move"] != chosen, kind="stable")][:top]:
        name, visits, proof = game.move_name(int(edge["move"])), int(edge["visits"]), int(edge["proof"])
        value = float(proof) if proof != UNDECIDED else float(edge["total"]) / visits if visits else None
        variation, step = [name], edge
        while step["child"] != NONE and len(variation) < MAX_VARIATION:
            step = _ranked_edges(forest, tree, step["child"])[0]
            if not step["visits"] and step["proof"] == UNDECIDED:
                break
            variation.append(game.move_name(int(step["move"])))
        candidates.append(Candidate(name, visits, float(edge["prior"]), value, PROOFS.get(proof), variation))
    return candidates
