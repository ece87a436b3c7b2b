"""How well a game's model plays: every line of tic-tac-toe, solved positions of Connect Four, or matches.

Chess and shogi play their untrained start and random moves, and chess plays Stockfish. Go is measured by `miai match`.
"""

import argparse
import tempfile
from pathlib import Path

import numpy as np

import miai
from miai.environments.games.catalog import find_game


def lost_lines(model, simulations):
    """The lines of tic-tac-toe that the model loses, and all lines, against every reply and with either side."""
    game = find_game("tictactoe")
    lines, lost, ended = [(side, game.parse_position("")) for side in (0, 1)], 0, 0
    while lines:
        asked = [game.position_text(line.moves) for side, line in lines if line.mover == side]
        answers = iter(miai.analyze(model, positions=asked, simulations=simulations) if asked else ())
        longer = []
        for side, line in lines:
            for move in [game.parse_move(next(answers).move)] if line.mover == side else game.legal_moves(line.state):
                longer.append((side, line.copy()))
                longer[-1][1].play(move)
        lost += sum(line.result == 2 * side - 1 for side, line in longer)
        lines = [(side, line) for side, line in longer if line.result is None]
        ended += len(longer) - len(lines)
    return lost, ended


def mistakes(model, file, simulations):
    """The share of moves whose exact score has a worse sign than the best move's.

    A line of the file is the columns played, then the seven moves' scores, with x for a full column.
    """
    rows = [row.split() for row in file.read_text().splitlines()]
    analyses = miai.analyze(model, positions=[row[0] for row in rows], simulations=simulations, top=1)
    signs = np.array([[-2 if score == "x" else np.sign(int(score)) for score in row[1:]] for row in rows])
    return np.mean([own[int(analysis.move) - 1] < own.max() for own, analysis in zip(signs, analyses, strict=True)])


def matches(card, options):
    game, how = card.environment.name, {"games": options.games, "simulations": options.simulations, "opening": 4}
    brief = {"evaluation": {"games": 2, "rollouts": 1, "simulations": 0}, "network": card.config["network"]}
    with tempfile.TemporaryDirectory() as folder:
        start = miai.train(
            "alphazero", game, steps=1, seed=card.seed, settings=brief, out=f"{folder}/run", push_to=folder
        )
        rivals = {"its untrained start": start.model, "random": "random"}
        rivals |= {"Stockfish at level 0": f"uci:{options.stockfish}"} if game == "chess" else {}
        for name, rival in rivals.items():
            result = miai.match(
                game, options.model, rival, engine_go="movetime 10", engine_options={"Skill Level": 0}, **how
            )
            print(f"{game} against {name}: {result}", flush=True)


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("model")
    parser.add_argument("sets", nargs="*", type=Path, help="for Connect Four: files of solved positions")
    parser.add_argument("--simulations", type=int, default=600)
    parser.add_argument("--games", type=int, default=100)
    parser.add_argument("--stockfish", default="/usr/games/stockfish")
    options = parser.parse_args()
    for path in options.sets:
        print(f"{path.stem}: {mistakes(options.model, path, options.simulations):.1%} mistakes", flush=True)
    if (card := miai.load(options.model).card).environment.name in ("chess", "shogi"):
        matches(card, options)
    elif not options.sets:
        print("It loses {} of {} lines.".format(*lost_lines(options.model, options.simulations)))
