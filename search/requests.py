"""Leaves on their way to the oracle and back, and the cache of its answers."""

from typing import NamedTuple

import numpy as np

from ..core.kernels import Record, kernel
from ..environments.games.game import Symmetries
from ..environments.games.rules import copy_bytes
from .tree import edges_of

REQUEST = np.dtype([("tree", "i4"), ("node", "i4"), ("symmetry", "i4"), ("key", "u8")], align=True)


class Requests(NamedTuple):
    leaves: np.ndarray  # [batch] of REQUEST
    planes: np.ndarray  # [batch, cells, planes] of uint8
    legal: np.ndarray  # [batch, moves] of bool
    # [batch, bytes] where the leaves are rolled out too, and otherwise without rows.
    states: np.ndarray


class Cache(NamedTuple):
    """A position's place is its key modulo the size. Keys start from the salt, so a new salt empties it."""

    salt: np.ndarray  # [1] of uint64
    keys: np.ndarray  # [size] of uint64
    answers: np.ndarray  # [size, max_legal + 1]: the legal moves' priors, and the value last


@kernel
def _mix(key: np.uint64, word: np.uint64) -> np.uint64:
    key = (key ^ word) * np.uint64(0x9E3779B97F4A7C15)
    return key ^ (key >> np.uint64(29))


@kernel
def key_of(cache: Cache, words: np.ndarray, node: Record, edges: np.ndarray) -> np.uint64:
    """A hash of all that the oracle is told: the planes, as `words`, and the legal moves."""
    key = cache.salt[0]
    for word in words:
        key = _mix(key, word)
    for edge in edges_of(node, edges):
        key = _mix(key, np.uint64(edge.move))
    return key


@kernel
def recall(cache: Cache, key: np.uint64, node: Record, edges: np.ndarray) -> bool:
    place = key % np.uint64(len(cache.keys))
    if cache.keys[place] != key:
        return False
    for offset in range(node.count):
        edges[node.first + offset].prior = cache.answers[place, offset]
    node.value = cache.answers[place, -1]
    return True


@kernel
def turn_planes(planes: np.ndarray, cells: np.ndarray, turned: np.ndarray) -> None:
    """Both are [cells, planes]."""
    for cell in range(len(cells)):
        copy_bytes(planes[cell], turned[cells[cell]])


@kernel
def ask(
    requests: Requests, row: int, symmetries: Symmetries, planes: np.ndarray, node: Record, edges: np.ndarray
) -> None:
    symmetry = requests.leaves[row].symmetry
    turn_planes(planes, symmetries.cells[symmetry], requests.planes[row])
    requests.legal[row] = False
    for edge in edges_of(node, edges):
        requests.legal[row, symmetries.moves[symmetry, symmetries.entries[node.mover, edge.move]]] = True


@kernel
def take_answer(
    cache: Cache,
    leaf: Record,
    symmetries: Symmetries,
    policy: np.ndarray,
    value: float,
    node: Record,
    edges: np.ndarray,
) -> None:
    place = leaf.key % np.uint64(len(cache.keys))
    for offset in range(node.count):
        edge = edges[node.first + offset]
        entry = symmetries.moves[leaf.symmetry, symmetries.entries[node.mover, edge.move]]
        edge.prior = cache.answers[place, offset] = policy[entry]
    node.value = cache.answers[place, -1] = value
    cache.keys[place] = leaf.key
