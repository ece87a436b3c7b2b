"""Backgammon's rules against OpenSpiel's, and TD-Gammon."""

import shutil
from pathlib import Path

import keras
import numpy as np
import pyspiel
import pytest
from helpers import GNUBG
from PIL import Image
from readiness import check_ready_for_tf_serving

import miai
from miai import UserError
from miai.agents.gammon_kernels import POINTS, Room, evaluate, learn_from_games, play_games
from miai.agents.td_gammon import Games, GammonPolicy, transposed
from miai.environments.games.backgammon import Backgammon, as_observation, fields
from miai.environments.games.backgammon_rules import BAR, BOARD_BYTES, CHECKERS, OFF, SLOTS, points_won, roll

pytestmark = pytest.mark.usefixtures("no_validator_process")

GAME = Backgammon()
BRIEF = {"agent.hidden": 32, "evaluation": {"games": 60, "periodic_games": 200, "every": 100_000}}


def board_of(own, other):
    """From {slot: checkers}; the rest are borne off."""
    board = np.zeros(BOARD_BYTES, np.int8)
    for start, side in ((0, own), (SLOTS, other)):
        board[start + np.array(list(side), int)] = list(side.values())
        board[start + OFF] = CHECKERS - sum(side.values())
    return board


def state_of(board, dice):
    state = GAME.initial()
    fields(state)["board"], fields(state)["dice"][:2] = board, sorted(dice, reverse=True)
    return state


def open_spiels_board(state, mover):
    """Its X, player 0, moves up from point 0, and its O down from point 23."""
    text = dict(line.split(":", 1) for line in str(state).splitlines() if ":" in line)
    sides = [{24 - at if player == 0 else at + 1: state.board(player, at) for at in range(24)} for player in (0, 1)]
    for side, letter in zip(sides, "xo", strict=True):
        side[BAR] = text["Bar"].count(letter)
    return board_of(sides[mover], sides[1 - mover])


def after_the_whole_roll(state, mover):
    """OpenSpiel plays a double as two actions."""
    children = {str(child): child for child in map(state.child, state.legal_actions())}.values()
    return [
        end
        for child in children
        for end in (after_the_whole_roll(child, mover) if child.current_player() == mover else [child])
    ]


@pytest.mark.parametrize("seed", [0, 1, 2, *(pytest.param(seed, marks=pytest.mark.slow) for seed in range(3, 12))])
def test_every_roll_allows_what_open_spiel_allows(seed):
    theirs, rng = (
        pyspiel.load_game("backgammon(scoring_type=full_scoring)").new_initial_state(),
        np.random.default_rng(seed),
    )
    while not theirs.is_terminal():
        theirs.apply_action(rng.choice([action for action, _ in theirs.chance_outcomes()]))
        mover, dice = theirs.current_player(), str(theirs).split("\nDice:")[1].split()[0]
        state = state_of(open_spiels_board(theirs, mover), map(int, dice[:2]))
        ends = {open_spiels_board(end, mover).tobytes(): end for end in after_the_whole_roll(theirs, mover)}
        codes, boards = GAME.plays(state)
        assert sorted(board.tobytes() for board in boards) == sorted(ends)
        chosen = rng.integers(len(codes))
        theirs, state = ends[boards[chosen].tobytes()], GAME.play(state, codes[chosen])
        assert np.array_equal(fields(state)["board"], open_spiels_board(theirs, 1 - mover))
        assert (GAME.outcome(state) is not None) == theirs.is_terminal()
    assert GAME.stake(state) == theirs.returns()[mover]


@pytest.mark.parametrize(
    ("own", "other", "dice", "plays"),
    [
        ({24: 1}, {12: 2}, (6, 5), ["65: 24/18"]),
        ({BAR: 1, 8: 2}, {6: 2, 5: 2}, (6, 5), ["65:"]),
        ({4: 1, 2: 1}, {1: 1}, (6, 1), ["61: 4/off 2/1", "61: 4/3 3/off"]),
        ({7: 1, 1: 1}, {20: 2}, (2, 2), ["22:"]),
    ],
    ids=["the higher die", "shut out", "bearing off", "not all home"],
)
def test_the_rare_rules(own, other, dice, plays):
    assert [GAME.move_name(move) for move in GAME.legal_moves(state_of(board_of(own, other), dice))] == plays


def test_gammons_and_backgammons():
    losers = ({6: 14}, {6: 15}, {6: 14, 18: 1}, {6: 14, 19: 1}, {6: 14, BAR: 1})
    assert [points_won(board_of({}, loser)) for loser in losers] == [1, 2, 2, 3, 3]


def test_the_dice_are_fair_and_the_first_roll_is_no_double():
    stream = np.ones(1, np.uint64)
    counts = np.zeros((2, 7, 7))
    for opening in (False, True) * 18_000:
        counts[int(opening), *roll(stream, opening)] += 1
    np.testing.assert_allclose(counts[0, 1:, 1:], 1000 * np.tri(6) - 500 * np.eye(6), rtol=0.15)
    np.testing.assert_allclose(counts[1, 1:, 1:], 1200 * np.tri(6, k=-1), rtol=0.15)


@pytest.fixture
def one_game():
    keras.utils.set_random_seed(0)
    policy, games, room = GammonPolicy(16), Games.make(1, GAME.max_plies), Room.make(16)
    net = transposed(policy.network.get_weights())
    play_games(net, net, np.ones(1, np.uint64), *games, room)
    return policy, net, games, room


def test_the_kernels_network_is_the_exported_one(one_game):
    policy, net, games, room = one_game
    boards = games.boards[0, : games.lengths[0]]
    values = [evaluate(net, board, room) for board in boards]
    np.testing.assert_allclose(values, policy(as_observation(boards))["value"], atol=1e-5)
    assert points_won(boards[-1]) and not any(map(points_won, boards[:-1]))


def test_learning_descends_the_cross_entropy_from_the_lambda_return(one_game):
    import tensorflow as tf

    policy, net, games, room = one_game
    boards, decay, rate = games.boards[0, : games.lengths[0]], 0.7, 1e-5
    with tf.GradientTape() as tape:
        chances = policy(as_observation(boards))["probabilities"]
        targets = [(points_won(boards[-1]) == POINTS).astype(float)] * 2
        targets[0] = targets[0][::-1]
        for later in chances.numpy()[-2:0:-1]:
            targets.insert(0, (decay * targets[0] + (1 - decay) * later)[::-1])
        loss = -tf.reduce_sum(np.array(targets, np.float32) * tf.math.log(chances))
    gradients = tape.gradient(loss, [weight.value for weight in policy.network.weights])
    learn_from_games(net, *games, rate, decay, room)
    for before, after, gradient in zip(policy.network.get_weights(), transposed(net), gradients, strict=True):
        np.testing.assert_allclose((before - after) / rate, gradient, atol=0.02 * np.abs(gradient).max())


def test_it_learns_to_beat_random_play_and_its_model_plays_matches():
    result = miai.train("td-gammon", "backgammon", settings=BRIEF, steps=300_000)
    assert result.score > 1.3 and result.pushed
    check_ready_for_tf_serving(result.model)
    outputs = miai.load(result.model).predict(as_observation(np.array([board_of({1: 1}, {6: 5, 12: 10})])))
    assert outputs["probabilities"].sum() == pytest.approx(1) and outputs["value"] > 1.3

    match = miai.match("backgammon", "random", result.pushed, games=10, records="games")
    assert match.losses >= 9 and min(match.points) <= -2 and "points a game" in str(match)
    assert Path("games/game-0001.txt").read_text().startswith(("black: random", f"black: {result.pushed}"))
    with pytest.raises(UserError, match="has dice"):
        miai.analyze(result.model, position="")


@pytest.mark.slow
def test_threads_do_not_change_the_result_and_a_run_resumes():
    one, two = (
        miai.train("td-gammon", "backgammon", settings=BRIEF | {"agent.workers": count}, steps=50_000)
        for count in (1, 2)
    )
    np.testing.assert_equal(*(miai.load(each.model).weights() for each in (one, two)))
    again = miai.resume(one.run, steps=100_000)
    assert again.resumed_from == one.steps and again.steps >= 100_000
    assert miai.evaluate(again.model).mean == again.score
    assert miai.watch(again.model, out="game.gif").steps > 20 and Image.open("game.gif").n_frames > 20


@pytest.mark.skipif(not shutil.which(GNUBG), reason="needs GNU Backgammon")
def test_gnu_backgammon_beats_random_play(monkeypatch, tmp_path):
    monkeypatch.setenv("HOME", str(tmp_path))
    # Left to make their folder themselves, its processes race, and now and then one exits.
    command = f"""sh -c 'test -d ~/.gnubg && exec {GNUBG} "$@"' gnubg"""
    assert miai.match("backgammon", f"gnubg:{command}", "random", games=6).wins == 6


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: miai.train("alphazero", "backgammon"), "Use one of: td-gammon"),
        (lambda: miai.train("td-gammon", "connect4"), "cannot play the board game"),
        (lambda: miai.match("backgammon", "random", "minimax:2"), "has dice"),
        (lambda: miai.match("chess", "random", "gnubg:gnubg"), "plays Backgammon"),
        (lambda: miai.match("backgammon", "random", "gnubg:gnubg", engine_options={"plies": 9}), "from 0 to 4"),
        (lambda: miai.perft("backgammon", 1), "has dice"),
    ],
)
def test_a_mistake_is_explained(call, message):
    with pytest.raises(UserError, match=message):
        call()
