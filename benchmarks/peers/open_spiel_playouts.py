"""OpenSpiel's side in alphago.py, run by its own interpreter: SIZE SECONDS."""

import json
import random
import statistics
import sys
import time

import pyspiel

SIMULATIONS, ROLLOUTS = 4, 25

size, seconds = int(sys.argv[1]), float(sys.argv[2])
game = pyspiel.load_game(f"go(board_size={size},komi=7.5)")


def length_of_a_game():
    state = game.new_initial_state()
    while not state.is_terminal():
        state.apply_action(random.choice(state.legal_actions()))
    return state.move_number()


# The evaluator, which is in C++, does not tell its moves, so the same kind of game is counted in Python.
random.seed(0)
length = statistics.fmean(length_of_a_game() for _ in range(200))
# Only a bot can call it. With so few simulations, the tree costs nothing.
bot = pyspiel.MCTSBot(game, pyspiel.RandomRolloutEvaluator(ROLLOUTS, 0), 2.0, SIMULATIONS, 1000, False, 0, False)
calls, started = 0, time.monotonic()
while (elapsed := time.monotonic() - started) < seconds:
    bot.step(game.new_initial_state())
    calls += 1
print(json.dumps({"rate": calls * SIMULATIONS * ROLLOUTS * length / elapsed}))
