"""Search trees as arrays, and the kernels that grow, back up and prune them.

A tree holds no states: a simulation replays its moves from the root. A node's edges are its legal moves alone.
Every value is for the player to move at the node that holds it, and children come after their parents.
"""

from typing import NamedTuple

import numba
import numpy as np

from ..core.kernels import Record, kernel
from ..environments.games.rules import LOSS, UNDECIDED, WIN, seen_by

NONE, ROOT = -1, 0
# How a search explores at its root.
PLAIN, DIRICHLET, GUMBEL = 0, 1, 2

# `proof` is a certain outcome or UNDECIDED; `distance` counts the plies to the end of that proof.
# Where `value` mixes the oracle's with a rollout's, `gap` is the rollout's less the oracle's.
NODE = np.dtype(
    [
        *((name, "i4") for name in ("parent", "via", "first", "count", "visits", "pending")),
        *((name, "f4") for name in ("value", "total", "gap")),
        ("distance", "i2"),
        *((name, "i1") for name in ("proof", "mover", "evaluated")),
    ],
    align=True,
)
EDGE = np.dtype(
    [
        *((name, "i4") for name in ("child", "visits")),
        *((name, "f4") for name in ("prior", "total")),
        *((name, "u2") for name in ("move", "pending")),
        ("distance", "i2"),
        ("proof", "i1"),
    ],
    align=True,
)
# What a search keeps beside each edge of its root. `visits` leaves out those that a reused tree brought.
CANDIDATE = np.dtype([("noise", "f4"), ("score", "f4"), ("visits", "i4"), ("alive", "?")], align=True)
# `quota` is the number of visits that sequential halving now wants for each candidate that is alive.
TREE = np.dtype(
    [
        (name, "i4")
        for name in ("nodes", "edges", "active", "ready", "mode", "budget", "started", "pending", "quota", "phases")
    ]
)


class Forest(NamedTuple):
    trees: np.ndarray  # [trees] of TREE
    nodes: np.ndarray  # [trees, capacity] of NODE
    edges: np.ndarray  # [trees, capacity × max_legal] of EDGE; memory that is never touched costs nothing
    candidates: np.ndarray  # [trees, max_legal] of CANDIDATE
    roots: np.ndarray  # [trees, bytes]: the states
    streams: np.ndarray  # [trees, 1] of uint64: random numbers


# Inlined, because a kernel that allocates nothing may not return a view.
@numba.njit(inline="always")
def edges_of(node: Record, edges: np.ndarray) -> np.ndarray:
    return edges[node.first : node.first + node.count]


@kernel
def add_node(
    tree: Record, nodes: np.ndarray, edges: np.ndarray, parent: int, via: int, mover: int, moves: np.ndarray
) -> int:
    index, node = tree.nodes, nodes[tree.nodes]
    node.parent, node.via, node.first, node.count, node.mover = parent, via, tree.edges, len(moves), mover
    node.visits = node.pending = node.value = node.total = node.gap = node.distance = node.evaluated = 0
    node.proof = UNDECIDED
    for offset in range(len(moves)):
        edge = edges[node.first + offset]
        edge.move, edge.child, edge.prior, edge.proof = moves[offset], NONE, 1 / len(moves), UNDECIDED
        edge.visits = edge.pending = edge.total = edge.distance = 0
    tree.nodes += 1
    tree.edges += len(moves)
    if parent != NONE:
        edges[via].child = index
    return index


@kernel
def merit(edge: Record) -> int:
    """Orders proven edges: quick wins first, then draws, then slow losses."""
    return edge.proof * (100_000 - edge.distance)


@kernel
def prove(node: Record, edges: np.ndarray) -> None:
    """A node is proven by one winning move, or once all its moves are."""
    best, all_proven = NONE, True
    for index in range(node.first, node.first + node.count):
        if edges[index].proof == UNDECIDED:
            all_proven = False
        elif best == NONE or merit(edges[index]) > merit(edges[best]):
            best = index
    if best != NONE and (all_proven or edges[best].proof == WIN):
        node.proof, node.distance = edges[best].proof, edges[best].distance


@kernel
def back_up(nodes: np.ndarray, edges: np.ndarray, index: int, value: float) -> None:
    """Counts a visit, of this value, at a node and on the way to it. Proofs go up as far as they hold."""
    while True:
        node = nodes[index]
        if node.proof != UNDECIDED:
            value = node.proof
        node.visits += 1
        node.total += value
        if node.parent == NONE:
            return
        index, edge, parent = node.parent, edges[node.via], nodes[node.parent]
        value = seen_by(parent.mover, node.mover, value)
        edge.visits += 1
        edge.total += value
        if node.proof != UNDECIDED:
            edge.proof, edge.distance = value, node.distance + 1
            prove(parent, edges)


@kernel
def mark_pending(tree: Record, nodes: np.ndarray, edges: np.ndarray, index: int, change: int) -> None:
    """Virtual loss: a simulation that awaits its value counts as lost, which steers the next ones elsewhere."""
    tree.pending += change
    while nodes[index].parent != NONE:
        edges[nodes[index].via].pending += change
        index = nodes[index].parent
        nodes[index].pending += change


@kernel
def mean_value(edge: Record) -> float:
    """Of an edge that is visited or proven."""
    return edge.total / edge.visits if edge.proof == UNDECIDED else edge.proof


@kernel
def is_known(edge: Record) -> bool:
    return edge.visits > 0 or edge.proof != UNDECIDED


@kernel
def is_playable(node: Record, edge: Record) -> bool:
    """Whether no proof speaks against a move."""
    if node.proof == UNDECIDED:
        return edge.proof != LOSS
    return edge.proof == node.proof and (node.proof == 0 or edge.distance == node.distance)


@kernel
def child_of_root(tree: Record, nodes: np.ndarray, edges: np.ndarray, move: int) -> int:
    if tree.nodes:
        for edge in edges_of(nodes[ROOT], edges):
            if edge.move == move:
                return edge.child
    return NONE


@kernel
def keep_subtree(tree: Record, nodes: np.ndarray, edges: np.ndarray, root: int) -> None:
    """Makes a node the root, and packs the first nodes below it to the front. They leave room for a whole search."""
    limit = len(nodes) // 2
    total, tree.nodes, tree.edges = tree.nodes, 0, 0
    if root == NONE or limit == 0:
        return
    # A kept node tells each child its new place; `pending`, which is 0 between searches, marks those children.
    nodes[root].parent, nodes[root].pending = NONE, 1
    for old in range(root, total):
        if not nodes[old].pending:
            continue
        if tree.nodes == limit:
            edges[nodes[old].via].child = NONE
            continue
        nodes[tree.nodes] = nodes[old]
        node = nodes[tree.nodes]
        if node.parent != NONE:
            edges[node.via].child = tree.nodes
        for offset in range(node.count):
            edges[tree.edges + offset] = edges[node.first + offset]
            child = edges[tree.edges + offset].child
            if child != NONE:
                nodes[child].parent, nodes[child].via, nodes[child].pending = tree.nodes, tree.edges + offset, 1
        node.first, node.pending = tree.edges, 0
        tree.nodes += 1
        tree.edges += node.count
