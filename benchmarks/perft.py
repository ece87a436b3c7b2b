"""Perft, with the last ply counted in bulk, beside python-chess, cshogi and Stockfish. It needs the extra `dev`."""

import argparse
import subprocess
import time

import chess

import miai

KIWIPETE = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1"


def count_with(board, depth):
    if depth == 1:
        return board.legal_moves.count() if isinstance(board, chess.Board) else len(board.legal_moves)
    leaves = 0
    for move in board.legal_moves:
        board.push(move)
        leaves += count_with(board, depth - 1)
        board.pop()
    return leaves


def rate(count):
    started = time.perf_counter()
    return count() / (time.perf_counter() - started)


def stockfish_rate(command, fen, depth):
    with subprocess.Popen([command], stdin=subprocess.PIPE, stdout=subprocess.PIPE, text=True, bufsize=1) as engine:

        def ask(request, reply):
            print(request, file=engine.stdin)
            return next(row for row in engine.stdout if row.startswith(reply))

        ask(f"position fen {fen}\nisready", "readyok")
        return rate(lambda: int(ask(f"go perft {depth}", "Nodes").split()[-1]))


def compare(name, game, position, depth, board, stockfish):
    miai.perft(game, 1)
    ours = rate(lambda: miai.perft(game, depth, position=position))
    # Two plies less, or python-chess would take minutes.
    peers = {type(board).__module__.partition(".")[0]: rate(lambda: count_with(board, depth - 2 + (game == "shogi")))}
    if game == "chess":
        peers["Stockfish"] = stockfish_rate(stockfish, position, depth)
    ratios = "; ".join(f"{peer} {theirs / 1e6:.2f}M/s ({ours / theirs:.2f}×)" for peer, theirs in peers.items())
    print(f"{name}: miai {ours / 1e6:.1f}M/s; {ratios}")


if __name__ == "__main__":
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--stockfish", default="/usr/games/stockfish")
    options = parser.parse_args()
    compare("chess, the start", "chess", chess.STARTING_FEN, 6, chess.Board(), options.stockfish)
    compare("chess, Kiwipete", "chess", KIWIPETE, 5, chess.Board(KIWIPETE), options.stockfish)
    import cshogi  # Last, as `dev` lacks it on Python 3.12.

    compare("shogi, the start", "shogi", "", 5, cshogi.Board(), None)
