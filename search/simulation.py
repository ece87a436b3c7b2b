"""Simulations: from a root down to a leaf, whose value is certain, cached, rolled out or asked for."""

from typing import NamedTuple

import numpy as np

from ..core.kernels import Record, kernel
from ..environments.games.game import Symmetries
from ..environments.games.rules import (
    ABSENT,
    UNDECIDED,
    Rules,
    below,
    call,
    copy_bytes,
    encode,
    list_moves,
    next_noise,
    outcome,
    play,
    roll_out,
    seen_by,
)
from .requests import Cache, Requests, ask, key_of, recall, take_answer
from .selection import Tuning, select_gumbel, select_puct
from .tree import (
    DIRICHLET,
    GUMBEL,
    NONE,
    ROOT,
    Forest,
    add_node,
    back_up,
    child_of_root,
    edges_of,
    keep_subtree,
    mark_pending,
    prove,
)

# What a descent can end in, other than a new node.
SETTLED, COLLIDED = -2, -3
# One call stays short, so that the caller can stop.
MAX_SIMULATIONS_A_CALL = 4096


class Scratch(NamedTuple):
    state: np.ndarray
    successor: np.ndarray
    spans: np.ndarray
    moves: np.ndarray
    planes: np.ndarray  # [cells, planes]
    words: np.ndarray  # The same memory as uint64, padded with zeros.
    # The tree whose turn is next, and the simulations run so far.
    counters: np.ndarray


@kernel
def _copy_state(scratch: Scratch, source: np.ndarray, target: np.ndarray) -> None:
    for span in range(len(scratch.spans)):
        start, stop = scratch.spans[span, 0], scratch.spans[span, 1]
        copy_bytes(source[start:stop], target[start:stop])


@kernel
def _wants_more(tree: Record, nodes: np.ndarray) -> bool:
    """Whether another simulation can start now."""
    if tree.nodes == 0 or not nodes[ROOT].evaluated:
        return tree.nodes == 0
    return not tree.ready or (tree.started < tree.budget and nodes[ROOT].proof == UNDECIDED)


@kernel
def _look_ahead(
    rules: Rules, node: Record, edges: np.ndarray, state: np.ndarray, scratch: Scratch, all_moves: bool
) -> None:
    """Proves the moves that end the game, whatever their priors."""
    found, successor = False, scratch.successor
    for edge in edges_of(node, edges):
        if all_moves or call(rules.may_end, state.ctypes.data, edge.move):
            _copy_state(scratch, state, successor)
            play(rules, successor, edge.move)
            result = outcome(rules, successor)
            if result != UNDECIDED:
                edge.proof, edge.distance, found = seen_by(node.mover, successor[0], result), 1, True
    if found:
        prove(node, edges)


@kernel
def _prepare_root(forest: Forest, index: int, rules: Rules, scratch: Scratch) -> None:
    tree, node, candidates = forest.trees[index], forest.nodes[index, ROOT], forest.candidates[index]
    if tree.budget > 0:
        _look_ahead(rules, node, forest.edges[index], forest.roots[index], scratch, True)
    total = 1e-30
    for offset in range(node.count):
        candidates[offset].visits, candidates[offset].alive = 0, False
        total += candidates[offset].noise
    if tree.mode == DIRICHLET:
        for offset in range(node.count):
            candidates[offset].noise /= total
    tree.ready = True


@kernel
def _descend(forest: Forest, index: int, rules: Rules, tuning: Tuning, scratch: Scratch) -> int:
    """Returns a new node, whose state is then in `scratch`, or else SETTLED or COLLIDED."""
    tree, nodes, edges, state = forest.trees[index], forest.nodes[index], forest.edges[index], scratch.state
    _copy_state(scratch, forest.roots[index], state)
    if tree.nodes == 0:
        return add_node(
            tree, nodes, edges, NONE, NONE, state[0], scratch.moves[: list_moves(rules, state, scratch.moves)]
        )
    at, candidates = ROOT, forest.candidates[index]
    while True:
        node = nodes[at]
        if not node.evaluated:
            return COLLIDED
        if at == ROOT and tree.mode == GUMBEL:
            via = node.first + select_gumbel(tree, node, edges, candidates, tuning)
        else:
            noise_share = tuning.noise_share if at == ROOT and tree.mode == DIRICHLET else 0.0
            via = node.first + select_puct(node, edges, candidates, noise_share, tuning)
        edge = edges[via]
        if edge.proof == UNDECIDED:
            play(rules, state, edge.move)
            if edge.child != NONE:
                at = edge.child
                continue
            result = outcome(rules, state)
            if result != UNDECIDED:
                edge.proof, edge.distance = seen_by(node.mover, state[0], result), 1
                prove(node, edges)
        tree.started += 1
        scratch.counters[1] += 1
        if edge.proof != UNDECIDED:
            edge.visits += 1
            edge.total += edge.proof
            back_up(nodes, edges, at, edge.proof)
            return SETTLED
        leaf = add_node(tree, nodes, edges, at, via, state[0], scratch.moves[: list_moves(rules, state, scratch.moves)])
        if rules.may_end != ABSENT:
            _look_ahead(rules, nodes[leaf], edges, state, scratch, False)
        if nodes[leaf].proof == UNDECIDED:
            return leaf
        _settle(nodes, edges, leaf)
        return SETTLED


@kernel
def _settle(nodes: np.ndarray, edges: np.ndarray, leaf: int) -> None:
    nodes[leaf].evaluated = True
    back_up(nodes, edges, leaf, nodes[leaf].value)


@kernel
def _shuffle_moves(node: Record, edges: np.ndarray, stream: np.ndarray) -> None:
    """Equal priors would always be tried from the first, so each gets a little noise."""
    for edge in edges_of(node, edges):
        edge.prior *= 1 + next_noise(stream) * (0.01 / 2**32)


@kernel
def gather(
    forest: Forest,
    rules: Rules,
    tuning: Tuning,
    scratch: Scratch,
    requests: Requests,
    cache: Cache,
    symmetries: Symmetries,
    leaves_a_tree: int,
) -> int:
    """Simulates in each tree in turn until it needs the oracle, and returns how many leaves wait for that.

    With `leaves_a_tree` of 0 there is no oracle: priors are equal, and a rollout gives the value.
    """
    asked = 0
    for _ in range(len(forest.trees)):
        if asked == len(requests.leaves):
            break
        index = scratch.counters[0]
        scratch.counters[0] = (index + 1) % len(forest.trees)
        tree, nodes, edges, stream = (
            forest.trees[index],
            forest.nodes[index],
            forest.edges[index],
            forest.streams[index],
        )
        for _ in range(MAX_SIMULATIONS_A_CALL if tree.active else 0):
            if asked == len(requests.leaves) or tree.pending >= max(1, leaves_a_tree) or not _wants_more(tree, nodes):
                break
            if tree.nodes and not tree.ready:
                _prepare_root(forest, index, rules, scratch)
                continue
            leaf = _descend(forest, index, rules, tuning, scratch)
            if leaf == COLLIDED:
                break
            if leaf == SETTLED:
                continue
            if leaves_a_tree == 0:
                _shuffle_moves(nodes[leaf], edges, stream)
                nodes[leaf].value = roll_out(rules, scratch.state, scratch.moves, stream)
                _settle(nodes, edges, leaf)
                continue
            encode(rules, scratch.state, scratch.planes)
            key = key_of(cache, scratch.words, nodes[leaf], edges)
            if len(requests.states):
                copy_bytes(scratch.state, requests.states[asked])
            elif recall(cache, key, nodes[leaf], edges):
                _settle(nodes, edges, leaf)
                continue
            request = requests.leaves[asked]
            request.tree, request.node, request.key = index, leaf, key
            request.symmetry = below(len(symmetries.cells), next_noise(stream))
            ask(requests, asked, symmetries, scratch.planes, nodes[leaf], edges)
            mark_pending(tree, nodes, edges, leaf, 1)
            asked += 1
    return asked


@kernel
def absorb(
    forest: Forest, requests: Requests, cache: Cache, symmetries: Symmetries, policy: np.ndarray, value: np.ndarray
) -> None:
    for row in range(len(value)):
        leaf = requests.leaves[row]
        nodes, edges = forest.nodes[leaf.tree], forest.edges[leaf.tree]
        take_answer(cache, leaf, symmetries, policy[row], value[row], nodes[leaf.node], edges)
        mark_pending(forest.trees[leaf.tree], nodes, edges, leaf.node, -1)
        _settle(nodes, edges, leaf.node)


@kernel
def collect_finished(forest: Forest, which: np.ndarray) -> int:
    """Lists the searches that have ended since the last call, and returns their number."""
    count = 0
    for index, tree in enumerate(forest.trees):
        if tree.active and tree.pending == 0 and not _wants_more(tree, forest.nodes[index]):
            tree.active, which[count] = False, index
            count += 1
    return count


@kernel
def begin(forest: Forest, which: np.ndarray, budgets: np.ndarray, modes: np.ndarray, noise: np.ndarray) -> None:
    for row, index in enumerate(which):
        tree = forest.trees[index]
        # One root may be searched again and again.
        if tree.nodes + budgets[row] > forest.nodes.shape[1]:
            keep_subtree(tree, forest.nodes[index], forest.edges[index], ROOT)
        tree.budget, tree.mode, tree.active = budgets[row], modes[row], True
        tree.started = tree.quota = tree.ready = 0
        for offset in range(noise.shape[1]):
            forest.candidates[index, offset].noise = noise[row, offset]


@kernel
def advance(forest: Forest, rules: Rules, which: np.ndarray, moves: np.ndarray, outcomes: np.ndarray) -> None:
    """Makes a move at each root, and keeps the nodes below it."""
    for row, index in enumerate(which):
        tree, nodes, edges = forest.trees[index], forest.nodes[index], forest.edges[index]
        play(rules, forest.roots[index], moves[row])
        keep_subtree(tree, nodes, edges, child_of_root(tree, nodes, edges, moves[row]))
        outcomes[row] = outcome(rules, forest.roots[index])
