"""AlphaGo's figures.

read      Time and memory of `miai inspect` on some records.
rollouts  A model's rollout policy beside OpenSpiel's uniform rollouts, from the empty board, on one thread.
records   Games that GNU Go plays against itself on 9×9, to learn from.
matches   A model's policies and searches against each other.
"""

import argparse
import resource
import time

import numpy as np
from common import HERE, miai, peer_python, run_json

from miai import match
from miai.environments.games.go_rules import STATE
from miai.pipelines.game_models import GameModel
from miai.pipelines.game_scoring import rollout_policy
from miai.pipelines.models import find_model

SUPERVISED, REINFORCED = "simulations=0", "simulations=0,policy=reinforced"
PAIRS = [(REINFORCED, SUPERVISED), ("mix=0.5", SUPERVISED), ("mix=0.5", REINFORCED)]
PAIRS += [("mix=0.5", "mix=0"), ("mix=0.5", "mix=1"), ("mix=0", "mix=1")]


def read(options):
    account, usage = miai("inspect", options.path), resource.getrusage(resource.RUSAGE_CHILDREN)
    print(
        f"{account['games']:,} games {account['games_by_size']} and {account['positions']:,} positions; "
        f"{account['skipped']:,} skipped, {account['duplicates']:,} of them duplicates; "
        f"{account['command_seconds']:.0f} s, {usage.ru_maxrss / 1e3:.0f} MB"
    )


def rollouts(options):
    game, rng = GameModel.find(options.path, None).game, np.random.default_rng(0)
    peer = [peer_python("search"), HERE / "peers" / "open_spiel_playouts.py", game.size, options.seconds]
    theirs, policy = run_json(peer)["rate"], rollout_policy(game, find_model(options.path))

    def moves_of_a_batch():
        states = np.tile(game.initial(), (64, 1))
        policy(states, rng.integers(2**64, size=len(states), dtype=np.uint64))
        return int(states.view(STATE)["plies"].sum())

    moves_of_a_batch()
    moves, started = 0, time.monotonic()
    while (elapsed := time.monotonic() - started) < options.seconds:
        moves += moves_of_a_batch()
    ours = moves / elapsed
    print(f"OpenSpiel {theirs:,.0f} moves/s, miai {ours:,.0f}, {ours / theirs:.2f}×; {1e6 / ours:.2f} µs a move")


def records(options):
    engine = f"gtp:{options.gnugo} --mode gtp --level 1 --chinese-rules --positional-superko"
    print(match("go9", engine, engine, games=options.games, opening=3, records=options.path, seed=options.seed))


def matches(options):
    game = GameModel.find(options.path, None).game.name
    for first, second in PAIRS:
        players = (f"{options.path}@{manner}" for manner in (first, second))
        games = options.games * (10 if "mix" not in first else 1)
        result = match(
            game, *players, games=games, simulations=options.simulations, seed=options.seed, progress_bar=False
        )
        print(f"{first} against {second}: {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter)
    modes = {mode.__name__: mode for mode in (read, rollouts, records, matches)}
    parser.add_argument("mode", choices=modes)
    parser.add_argument("path", help="the records, or the model")
    parser.add_argument("--seconds", type=float, default=5)
    parser.add_argument("--games", type=int, default=60, help="ten times as many between the bare policies")
    parser.add_argument("--simulations", type=int, default=100)
    parser.add_argument("--seed", type=int, default=0)
    parser.add_argument("--gnugo", default="/usr/games/gnugo")
    options = parser.parse_args()
    modes[options.mode](options)
