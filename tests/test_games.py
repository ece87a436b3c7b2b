"""The contract that every game keeps, and the rules against OpenSpiel and GNU Go."""

import shutil
from contextlib import closing

import numpy as np
import pyspiel
import pytest
from games import OTHELLO, Nim, game_named, random_lines
from helpers import GNUGO

import miai
from miai.environments.games.go import Go
from miai.environments.games.python_game import PythonGame
from miai.environments.games.sgf_position import read_sgf
from miai.search.engine_process import EngineProcess

GAMES = [
    ("tictactoe", {}),
    ("connect4", {}),
    ("go5", {}),
    ("go6", {"planes": "paper"}),
    ("chess", {}),
    ("shogi", {"planes": "paper"}),
    ("othello", {"size": 4}),
    ("double-nim", {}),
]


@pytest.fixture(params=GAMES, ids=[name for name, _ in GAMES])
def game(request):
    return game_named(request.param[0], **request.param[1])


def test_a_game_keeps_the_contract(game):
    for line in random_lines(game, 1 if game.moves_are == "pieces" else 8):
        before, moves = line.state.copy(), game.legal_moves(line.state)
        assert len(line.moves) <= game.max_plies
        assert (len(moves) == 0) == (line.result is not None)
        assert len(set(moves)) == len(moves) <= game.max_legal
        assert all(game.accepts(line.state, move) for move in moves[:30])
        assert game.inputs(line.state)["legal"].sum() == len(moves)
        assert game.encode(line.state).shape == game.task.parts[0].shape
        if line.result is None:
            assert game.accepts(line.state, game.random_move(line.state, np.random.default_rng(0)))
            game.play(line.state, moves[0])
        else:
            assert game.parse_position(game.position_text(line.moves).swapcase()).moves == line.moves
        assert np.array_equal(before, line.state)
        for start, stop in game.spans():
            before[start:stop] = game.initial()[start:stop]
        assert np.array_equal(before, game.initial())


def test_a_turned_position_is_the_position_of_the_turned_game(game):
    symmetries = game.symmetries()
    assert len({tuple(cells) for cells in symmetries.cells}) == {"none": 1, "mirror": 2, "square": 8}[game.symmetry]
    for line in list(random_lines(game, 2))[::3] if game.symmetry != "none" else ():
        for cells, moves in zip(symmetries.cells, symmetries.moves, strict=True):
            state = game.initial()
            # Othello's start has only half of the symmetries of its rules.
            if not np.array_equal(game.board(state).ravel()[cells], game.board(state).ravel()):
                continue
            for move in line.moves:
                state = game.play(state, moves[move])
            planes = game.encode(state).reshape(len(cells), -1)
            assert np.array_equal(planes[cells].reshape(game.shape), game.encode(line.state))
            assert sorted(game.legal_moves(state)) == sorted(moves[game.legal_moves(line.state)])
            assert game.outcome(state) == game.outcome(line.state)


@pytest.mark.parametrize(
    ("name", "theirs"), [("tictactoe", "tic_tac_toe"), ("connect4", "connect_four"), ("othello", "othello")]
)
def test_rules_equal_open_spiels(name, theirs):
    for line in random_lines(game_named(name), 3 if name == "othello" else 100):
        if not line.moves:
            state = pyspiel.load_game(theirs).new_initial_state()
        else:
            state.apply_action(line.moves[-1])
        assert line.game.legal_moves(line.state).tolist() == state.legal_actions()
        assert line.result == (state.returns()[0] if state.is_terminal() else None)


@pytest.mark.parametrize(("size", "games"), [(5, 60), (9, 8), pytest.param(19, 10, marks=pytest.mark.slow)])
def test_go_equals_open_spiels_but_for_repetitions(size, games):
    """OpenSpiel counts rows from the bottom, and calls a repetition a draw where miai forbids it."""
    game, forbidden = game_named(f"go{size}"), 0
    flipped = np.append(np.flipud(np.arange(size * size).reshape(size, size)), size * size)
    for line in random_lines(game, games):
        if not line.moves:
            state, boards = pyspiel.load_game(f"go(board_size={size},komi=7.5)").new_initial_state(), set()
        else:
            state.apply_action(flipped[line.moves[-1]])
        boards.add(game.board(line.state).tobytes())
        assert line.result == (state.returns()[0] if state.is_terminal() else None)
        if line.result is None:
            ours, theirs = set(game.legal_moves(line.state)), set(flipped[state.legal_actions()])
            assert ours <= theirs
            forbidden += len(theirs - ours)
            for move in theirs - {game.pass_move} if size == 5 else theirs - ours:
                assert (game.board(game.play(line.state, move)).tobytes() in boards) == (move not in ours)
    assert forbidden or size > 5


@pytest.mark.skipif(not shutil.which(GNUGO), reason="GNU Go is not installed")
@pytest.mark.parametrize(("size", "games"), [(5, 15), (9, 2), pytest.param(13, 10, marks=pytest.mark.slow)])
def test_go_equals_gnu_gos_with_positional_superko(size, games):
    game = game_named(f"go{size}")
    with closing(EngineProcess(f"{GNUGO} --mode gtp --positional-superko --boardsize {size}", 60)) as engine:

        def ask(command):
            engine.send(command)
            answer = " ".join(iter(lambda: engine.receive(bool), ""))
            assert answer.startswith("=")
            return {game.parse_move(name) for name in answer[1:].split()}

        for line in random_lines(game, games):
            ask(f"play {'wb'[line.mover]} {game.move_name(line.moves[-1])}" if line.moves else "clear_board")
            board = game.board(line.state)
            assert ask("list_stones black") == set(np.flatnonzero(board > 0))
            assert ask("list_stones white") == set(np.flatnonzero(board < 0))
            if line.result is None:
                assert ask(f"all_legal {'bw'[line.mover]}") | {game.pass_move} == set(game.legal_moves(line.state))


def test_kalah_equals_open_spiels_mancala():
    import pyspiel

    game = game_named("kalah")
    for line in random_lines(game, 30):
        if not line.moves:
            theirs = pyspiel.load_game("mancala").new_initial_state()
        else:
            theirs.apply_action(1 + line.moves[-1] + 7 * theirs.current_player())
        if line.result is None:
            assert line.mover == theirs.current_player()
            assert (1 + game.legal_moves(line.state) + 7 * line.mover).tolist() == sorted(theirs.legal_actions())
        else:
            assert theirs.is_terminal() and line.result == theirs.returns()[0]


def test_a_game_of_your_own_says_how_it_is_drawn():
    from miai.serving.page.views import view_position

    shown = view_position(game_named("kalah").parse_position("3 6"))
    assert {piece.cell: piece.text for piece in shown.pieces if piece.side == 0} == {
        (1, column): text for column, text in enumerate("04405502") if text != "0"
    }
    assert [(move.name, move.target) for move in shown.legal][:2] == [("1", (0, 6)), ("2", (0, 5))]

    members = {"move_cells": lambda _, player, move: [(0, move), (0, 9 + move)], "initial": lambda _: [[1] * 9 + [2]]}
    game = PythonGame(type("Sliding", (Nim,), members)())
    state = game.initial()
    assert (game.origin_of(state, 0), game.cell_of(state, 0), game.pieces(state)) == (
        (0, 0),
        (0, 9),
        [[""] * 9 + ["2"]],
    )
    with pytest.raises(miai.UserError, match="move_cells must give"):
        game.cell_of(state, 1)


def test_perft_equals_the_published_counts():
    assert [miai.perft("tictactoe", depth) for depth in (0, 1, 6, 9)] == [1, 9, 54_720, 127_872]
    assert [miai.perft("connect4", depth) for depth in (7, 8, 9)] == [823_536, 5_673_234, 39_394_572]
    assert miai.perft("othello", 5, module=OTHELLO) == 1_396
    assert miai.perft("connect4", 1, position="444444") == 6
    assert miai.perft("connect4", 1, position="1212121") == 0


def test_a_win_on_the_last_cell_is_a_win_and_a_full_board_a_draw():
    game = game_named("tictactoe")
    assert game.parse_position("a3 b3 c3 a2 b2 c2 b1 c1 a1").result == 1
    assert game.parse_position("a3 b3 c3 b2 a2 c2 b1 a1 c1").result == 0


def test_go_is_scored_by_area_with_komi():
    walls = "B1 C1 B2 C2 B3 C3 B4 C4 B5 C5 pass pass"
    line = Go(5, komi=-5).parse_position(walls)
    assert line.game.territory(line.state)[0].tolist() == [[1, 1, -1, -1, -1]] * 5
    assert [Go(5, komi).parse_position(walls).result for komi in (-5.5, -5, -4.5)] == [1, 0, -1]


def test_gos_planes_hold_liberties_and_history():
    game, paper, history = game_named("go5"), game_named("go5", planes="paper"), []
    for line in random_lines(game, 4):
        board = game.board(line.state) * (1 - 2 * line.mover)
        history = [board * 0] * 8 if not line.moves else [board, *(-each for each in history[:7])]
        expected = np.stack([each == side for each in history for side in (1, -1)], axis=-1)
        assert np.array_equal(paper.encode(line.state)[..., :16], expected)
        planes = game.encode(line.state)
        assert np.array_equal(planes[..., :2], expected[..., :2])
        assert np.array_equal(planes[..., 2:6] @ [1, 2, 3, 4], np.minimum(liberties(board), 4))


def liberties(board):
    from scipy import ndimage

    counts = np.zeros(board.shape, int)
    for side in (1, -1):
        chains, number = ndimage.label(board == side)
        for chain in range(1, number + 1):
            counts[chains == chain] = (ndimage.binary_dilation(chains == chain) & (board == 0)).sum()
    return counts


def test_go_forbids_a_repetition_to_itself_and_accepts_one_from_others():
    game = game_named("go5")
    for line in random_lines(game, 60):
        if line.result is None and (
            extra := {m for m in range(25) if game.accepts(line.state, m)} - set(game.legal_moves(line.state))
        ):
            longer = game.parse_position(game.position_text([*line.moves, extra.pop()]))
            assert len(longer.moves) == len(line.moves) + 1
            return
    pytest.fail("No superko came up.")


@pytest.mark.parametrize(
    ("name", "position", "cause"),
    [
        ("connect4", "48", "Move 2, '8', is not a move"),
        ("connect4", "4444444", "Move 7, 4, is illegal"),
        ("connect4", "12121213", "after the end"),
        ("connect4", "4453 1 2 3", "'4453', is not a move"),
        ("go9", "E5 I5", "'I5', is not a move"),
        ("go9", "A2 E5 B1 A1", "A1, is illegal"),
        ("go9", "B2 C2 A1 D1 J9 B1 C1 B1", "Move 8, B1, is illegal"),
    ],
)
def test_a_bad_position_is_refused_with_its_cause(name, position, cause):
    with pytest.raises(miai.UserError, match=cause):
        game_named(name).parse_position(position)


@pytest.mark.parametrize(
    ("change", "cause"),
    [
        ({"legal_moves": lambda *_: [7]}, "from 0 to 2"),
        ({"legal_moves": lambda *_: []}, "one or more"),
        ({"play": lambda *_: None}, "a board of shape"),
        ({"play": lambda *_: 1 / 0}, r"ZeroDivisionError.*test_games.py, line"),
        ({"winner": lambda *_: 2}, "1, -1, 0 or None"),
        ({"encode": lambda _, board, __: board[..., None] / 2}, "whole numbers"),
        ({"symmetry": "square"}, "symmetry must be"),
        ({"legal_moves": lambda *_: [True, False, True]}, "not flags"),
        ({"next_player": lambda *_: None}, "1 or -1, not None"),
        ({"play": lambda _, board, *__: (board, 2)}, "1 or -1, not 2"),
        ({"move_name": lambda _, move: "aAb"[move]}, r"move_name\(1\) is 'A'"),
        ({"move_name": lambda _, move: f"take {move}"}, "without blanks"),
        ({"initial": lambda _: np.ones(4)}, r"float64 \[4\]"),
    ],
)
def test_a_faulty_game_is_reported_from_inside_a_kernel_too(change, cause):
    from games import oracle_of

    from miai.search.batched import Search

    with pytest.raises(miai.UserError, match=cause):
        game = PythonGame(type("Faulty", (Nim,), change)())
        Search(game, oracle_of(), 1, 10, np.random.default_rng(0)).run(np.array([0]), bool)


@pytest.mark.parametrize(
    ("record", "black", "white", "mover"),
    [
        (b"(;SZ[5];B[aa];W[tt];B[bb](;W[cc])(;W[dd]))(;SZ[5];B[ee])", [0, 6], [12], 0),
        (b"\xef\xbb\xbf(;SZ[5]KM[]PB[\xb0\xa1]\r\nAB[aa][ee])", [0, 24], [], 1),
        (b"(;SZ[5]KM[6,5]B[aa];B[ba];W[])", [0, 1], [], 0),
        (b"(;SZ[5]AB[aa]AW[bb]PL[W])", [0], [6], 1),
    ],
)
def test_sgf_is_read_as_people_save_it(tmp_path, record, black, white, mover):
    (tmp_path / "game.sgf").write_bytes(record)
    line = read_sgf(tmp_path / "game.sgf", game_named("go5"))
    board = line.game.board(line.state)
    assert (np.flatnonzero(board > 0).tolist(), np.flatnonzero(board < 0).tolist(), line.mover) == (black, white, mover)


@pytest.mark.parametrize(
    ("record", "cause"),
    [
        (b"(;SZ[9])", "on 9 lines"),
        (b"hello", "not a valid SGF"),
        (b"(;SZ[5];B[aa];W[aa])", "--move 1"),
        (b"(;SZ[5];B[zz])", "not a valid"),
    ],
)
def test_a_bad_sgf_file_is_refused(tmp_path, record, cause):
    (tmp_path / "game.sgf").write_bytes(record)
    with pytest.raises(miai.UserError, match=cause):
        read_sgf(tmp_path / "game.sgf", game_named("go5"))
