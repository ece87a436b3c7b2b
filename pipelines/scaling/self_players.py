"""Self-play in workers, whose rounds go on beside the learner's."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import numpy as np

from ...agents.alphazero import AlphaZero, self_play_oracle
from ...agents.placement import place_tower
from ...agents.window import Window
from ...core.records import concatenate
from ...core.threads import Halt
from ...environments.games.catalog import find_game
from ...networks.torsos import UserNetwork
from ...networks.tower import build_tower
from ...search.self_play import SelfPlay
from ..jobs.game_config import GameConfig
from ..loops.clock import Clock
from ..loops.self_play import Players, Share, play_share
from .crew import Crew
from .host import Site
from .relay import Order, Relay


class SelfPlayer:
    def __init__(
        self,
        game_name: str,
        config: GameConfig,
        user_network: UserNetwork | None,
        draw_seeds: Callable[[int], list[int]],
        site: Site,
    ) -> None:
        placement = place_tower(config.hardware.of_a_worker(), 1)
        game, rng = (
            find_game(game_name, config.env, site.module),
            np.random.default_rng(draw_seeds(site.serial + 1)[-1]),
        )
        self._actor = build_tower(game, config.network, user_network, placement.bfloat16)
        oracle = self_play_oracle(self._actor, config.agent, placement.xla)
        worker = SelfPlay(game, oracle, config.search, rng, config.agent.played_out)
        self._play = partial(play_share, worker, Window(game, 1, False, rng), config.agent.td_lambda)

    def work(self, order: Order, given: tuple[list[np.ndarray], float]) -> Share:
        weights, resign_below = given
        self._actor.set_weights(weights)
        share = self._play(order.most_steps, resign_below, Halt())
        # The rows hold the targets, and one array of them costs the learner less than one a game.
        games = [replace(played, targets=played.targets[:0]) for played in share.games]
        return share._replace(games=games, rows=[concatenate(share.rows)] if games else [])


def in_crew(agent: AlphaZero, crew: Crew, order_moves: int, clock: Clock) -> Players:
    """A round ends once there is an answer for each worker. They go on meanwhile with the orders that they have."""
    relay = Relay(crew, clock, 1, order_moves)

    def gather(resign_below: float, halt: Halt) -> list[Share]:
        arrived = relay.gather(lambda: (agent.actor.get_weights(), resign_below), halt)
        return [share._replace(staleness=clock.position.steps - order.position.steps) for order, share in arrived]

    return lambda resign_below: [partial(gather, resign_below)]
