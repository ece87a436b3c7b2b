"""Temporal-difference learning on sparse linear features, one step at a time, as Numba kernels.

A state is `index` and `value`: the numbers and values of its features that are not 0.
"""

import math
from typing import NamedTuple

import numpy as np

from ..core.kernels import inlined_kernel, kernel
from ..environments.games.rules import below, next_noise

# What a target bootstraps from: the best action, the next action, or the state's value under a given policy.
BEST, NEXT, PREDICTION = range(3)
EPSILON_GREEDY, SOFTMAX, UCB = range(3)
UNCHOSEN = -1
# A trace that has faded below this is dropped, so that a step costs the same in a table of any size.
FAINT = 1e-3


class Td(NamedTuple):
    # [1 or 2, features, columns]. A column is an action; in prediction, one more is the state's value.
    weights: np.ndarray
    # [features, columns]: how often each was updated. Empty unless UCB or an average needs it.
    visits: np.ndarray
    # For each environment: [features × columns] traces, the places of those that are not 0, and their number.
    traces: np.ndarray
    traced: np.ndarray
    trace_count: np.ndarray
    # [actions], to work in.
    scores: np.ndarray
    stream: np.ndarray
    target: int
    choice: int
    discount: float
    trace_decay: float
    replacing: bool
    # Whether the step size is at least 1 / visits, which makes a value the mean of its targets.
    averaging: bool
    rate: float
    # ε, the temperature, or the weight of UCB's bonus.
    exploration: float


@inlined_kernel
def uniform(stream: np.ndarray) -> float:
    return (next_noise(stream) + 0.5) / 2**32


@inlined_kernel
def _dot(table: np.ndarray, index: np.ndarray, value: np.ndarray, column: int) -> float:
    total = 0.0
    for each in range(len(index)):
        total += table[index[each], column] * value[each]
    return total


@inlined_kernel
def _visits(td: Td, index: np.ndarray, value: np.ndarray, column: int) -> float:
    total = weight = 0.0
    for each in range(len(index)):
        total += td.visits[index[each], column] * abs(value[each])
        weight += abs(value[each])
    return total / weight if weight else 0.0


@inlined_kernel
def _best(scores: np.ndarray, allowed: np.ndarray, stream: np.ndarray) -> int:
    """Ties are broken by chance."""
    best, ties = 0, 0
    for action in range(len(scores)):
        if not allowed[action]:
            continue
        if ties == 0 or scores[action] > scores[best]:
            best, ties = action, 1
        elif scores[action] == scores[best]:
            ties += 1
            best = action if below(ties, next_noise(stream)) == 0 else best
    return best


@inlined_kernel
def choose(td: Td, index: np.ndarray, value: np.ndarray, allowed: np.ndarray) -> int:
    scores, tables = td.scores, len(td.weights)
    if td.choice == EPSILON_GREEDY and uniform(td.stream) < td.exploration:
        scores[:] = 0
        return _best(scores, allowed, td.stream)
    for action in range(len(scores)):
        scores[action] = _dot(td.weights[0], index, value, action)
        if tables == 2:
            scores[action] = (scores[action] + _dot(td.weights[1], index, value, action)) / 2
    if td.choice == SOFTMAX:
        for action in range(len(scores)):
            scores[action] -= td.exploration * math.log(-math.log(uniform(td.stream)))
    elif td.choice == UCB:
        total = 0.0
        for action in range(len(scores)):
            total += _visits(td, index, value, action)
        for action in range(len(scores)):
            tried = _visits(td, index, value, action)
            scores[action] += td.exploration * math.sqrt(math.log(max(total, 1.0)) / tried) if tried else math.inf
    return _best(scores, allowed, td.stream)


@inlined_kernel
def learn(
    td: Td,
    env: int,
    index: np.ndarray,
    value: np.ndarray,
    action: int,
    reward: float,
    terminal: bool,
    next_index: np.ndarray,
    next_value: np.ndarray,
    next_allowed: np.ndarray,
    next_action: int,
) -> float:
    """w ← w + α δ z / ‖φ‖², which moves the value by α δ whatever the features. Returns δ."""
    own = below(2, next_noise(td.stream)) if len(td.weights) == 2 else 0
    weights, column = td.weights[own], action
    if td.target == PREDICTION:
        column = next_action = len(td.scores)
    elif td.target == BEST and not terminal:
        for each in range(len(td.scores)):
            td.scores[each] = _dot(weights, next_index, next_value, each)
        next_action = _best(td.scores, next_allowed, td.stream)
    # With two tables, the other one values the action that this one chose (van Hasselt 2010).
    later = 0.0 if terminal else _dot(td.weights[len(td.weights) - 1 - own], next_index, next_value, next_action)
    error = reward + td.discount * later - _dot(weights, index, value, column)

    size, rate = 1e-12, td.rate
    for each in range(len(index)):
        size += value[each] ** 2
    if len(td.visits):
        for each in range(len(index)):
            td.visits[index[each], column] += value[each] != 0
        if td.averaging:
            rate = max(rate, 1 / max(_visits(td, index, value, column), 1.0))
    if td.trace_decay:
        _along_traces(td, env, index, value, column, rate * error / size)
    else:
        _nudge(weights, index, value, column, rate * error / size)
    if td.target == PREDICTION:
        # The other columns learn how often the policy takes each action, so that the export can act like it.
        for other in range(column):
            _nudge(weights, index, value, other, rate * ((other == action) - _dot(weights, index, value, other)) / size)
    return error


@inlined_kernel
def _nudge(weights: np.ndarray, index: np.ndarray, value: np.ndarray, column: int, step: float) -> None:
    for each in range(len(index)):
        weights[index[each], column] += step * value[each]


@kernel
def _along_traces(td: Td, env: int, index: np.ndarray, value: np.ndarray, column: int, step: float) -> None:
    traces, traced, count = td.traces[env], td.traced[env], td.trace_count[env]
    for each in range(len(index)):
        if value[each] == 0:
            continue
        place = index[each] * td.weights.shape[2] + column
        if traces[place] == 0:
            traced[count] = place
            count += 1
        # The least float keeps a trace that has cancelled out from being listed twice.
        traces[place] = (value[each] if td.replacing else traces[place] + value[each]) or 1e-30
    weights, fade, kept = td.weights.flat, td.discount * td.trace_decay, 0
    for each in range(count):
        place = traced[each]
        weights[place] += step * traces[place]
        traces[place] *= fade
        if abs(traces[place]) < FAINT:
            traces[place] = 0
        else:
            traced[kept] = place
            kept += 1
    td.trace_count[env] = kept


@kernel
def end_episode(td: Td, env: int) -> None:
    for each in range(td.trace_count[env]):
        td.traces[env, td.traced[env, each]] = 0
    td.trace_count[env] = 0


@kernel
def choose_for_batch(td: Td, index: np.ndarray, value: np.ndarray, allowed: np.ndarray, actions: np.ndarray) -> None:
    """Fills in the `actions` that are UNCHOSEN."""
    for env in range(len(actions)):
        if actions[env] == UNCHOSEN:
            actions[env] = choose(td, index[env], value[env], allowed[env])


@kernel
def learn_from_batch(
    td: Td,
    index: np.ndarray,
    value: np.ndarray,
    actions: np.ndarray,
    reward: np.ndarray,
    terminal: np.ndarray,
    ended: np.ndarray,
    next_index: np.ndarray,
    next_value: np.ndarray,
    next_allowed: np.ndarray,
) -> float:
    """Replaces `actions` by those that Sarsa has committed to next. Returns the sum of δ²."""
    total = 0.0
    for env in range(len(actions)):
        after = next_index[env], next_value[env], next_allowed[env]
        following = choose(td, *after) if td.target == NEXT and not terminal[env] else UNCHOSEN
        total += (
            learn(td, env, index[env], value[env], actions[env], reward[env], terminal[env], *after, following) ** 2
        )
        actions[env] = UNCHOSEN if ended[env] else following
        if ended[env] or terminal[env]:
            end_episode(td, env)
    return total
