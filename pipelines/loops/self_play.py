"""The loop of every agent that learns by playing itself: search, store, fit."""

import math
import time
from collections.abc import Callable, Generator, Sequence
from functools import partial
from typing import Any, NamedTuple, TypeAlias

from ...agents.alphazero import AlphaZero
from ...agents.window import Window
from ...core.records import Arrays
from ...core.threads import Halt, run_together
from ...search.self_play import PlayedGame, SelfPlay
from .clock import STALENESS, Clock, Outcome


class Share(NamedTuple):
    """One worker's part of a round."""

    moves: int
    games: list[PlayedGame]
    rows: list[Arrays]
    simulations: int
    evaluations: int
    # The moves that the run has counted since the worker got its weights.
    staleness: int = 0


# From the value to resign below to a round's tasks, each of which gets a thread.
Players: TypeAlias = Callable[[float], list[Callable[[Halt], list[Share]]]]


def play_share(
    worker: SelfPlay, window: Window, td_lambda: float, moves: int, resign_below: float, halt: Halt
) -> Share:
    search = worker.search
    simulations, evaluations = search.simulations_run, search.evaluations
    search.forget_answers()
    made, games = worker.play(moves, halt, resign_below)
    rows = [window.rows_of(played, td_lambda) for played in games]
    return Share(made, games, rows, search.simulations_run - simulations, search.evaluations - evaluations)


def in_threads(agent: AlphaZero, workers: Sequence[SelfPlay], round_moves: int, clock: Clock) -> Players:
    """Nothing passes between the threads until a round ends, so a seed gives one result."""

    def play(worker: SelfPlay, resign_below: float, halt: Halt) -> list[Share]:
        moves = math.ceil(min(round_moves * worker.size, (clock.steps_left or math.inf) / len(workers)))
        return [play_share(worker, agent.replay, agent.settings.td_lambda, moves, resign_below, halt)]

    return lambda resign_below: [partial(play, worker, resign_below) for worker in workers]


def self_play(
    agent: AlphaZero, players: Players, clock: Clock, stopping: Callable[[], bool]
) -> Generator[Outcome, None, None]:
    """In a round, the workers play while the agent learns from the rounds before."""

    def is_over() -> bool:
        clock.tick()
        return stopping() or clock.spent

    while True:
        began, resign_below = time.monotonic(), agent.resign_below
        tasks: list[Callable[[Halt], Any]] = [partial(agent.learn, clock.position.fraction), *players(resign_below)]
        metrics, *results = run_together(tasks, is_over)
        shares: list[Share] = [share for result in results for share in result]
        games = [played for share in shares for played in share.games]
        agent.store(games, [rows for share in shares for rows in share.rows])
        if agent.settings.gate is None:
            agent.actor.set_weights(agent.policy.network.get_weights())
        clock.tick(sum(share.moves for share in shares))
        seconds = time.monotonic() - began
        measures = {
            "speed/simulations_per_second": [sum(share.simulations for share in shares) / seconds],
            "speed/evaluations_per_second": [sum(share.evaluations for share in shares) / seconds],
            "self_play/first_player_outcome": [float(played.result) for played in games],
            "self_play/resigned": [float(played.resigned) for played in games],
            "self_play/resign_below": [resign_below] if math.isfinite(resign_below) else [],
            STALENESS: [float(share.staleness) for share in shares if share.staleness],
        }
        yield Outcome(metrics, [], [len(played.moves) for played in games], measures)
