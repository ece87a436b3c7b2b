"""The rules against python-chess and cshogi, and the papers' encodings."""

import io
import re
from collections import Counter

import chess
import chess.pgn
import numpy as np
import pytest
from games import game_named, oracle_of, random_lines
from helpers import import_cshogi
from hypothesis import given
from hypothesis import strategies as st

import miai
from miai.search.analysis import analyze_lines
from miai.search.players import Searcher

KIWIPETE = "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 0 1"
MATSURI = "l6nl/5+P1gk/2np1S3/p1p4Pp/3P2Sp1/1PPb2P1P/P5GS1/R8/LN4bKL w GR5pnsg 1"
SIZES = [6, pytest.param(1_000, marks=pytest.mark.slow)]


def names_of_legal_moves(line):
    return {line.game.move_name(move) for move in line.game.legal_moves(line.state).tolist()}


@pytest.mark.parametrize(
    ("game", "position", "depth", "count"),
    [
        ("chess", "", 5, 4_865_609),
        ("chess", KIWIPETE, 4, 4_085_603),
        ("chess", "8/2p5/3p4/KP5r/1R3p1k/8/4P1P1/8 w - -", 5, 674_624),
        ("chess", "r3k2r/Pppp1ppp/1b3nbN/nP6/BBP1P3/q4N2/Pp1P2PP/R2Q1RK1 w kq - 0 1", 4, 422_333),
        ("chess", "rnbq1k1r/pp1Pbppp/2p5/8/2B5/8/PPP1NnPP/RNBQK2R w KQ - 1 8", 4, 2_103_487),
        ("shogi", "", 4, 719_731),
        ("shogi", MATSURI, 3, 4_809_015),
        ("shogi", "R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1", 2, 105_677),
    ],
)
def test_perft_equals_the_published_counts(game, position, depth, count):
    assert miai.perft(game, depth, position=position) == count


@pytest.mark.parametrize("games", SIZES)
def test_chess_equals_python_chesss(games):
    game = game_named("chess")
    for line in random_lines(game, games):
        if not line.moves:
            board = chess.Board()
        else:
            board.push(chess.Move.from_uci(game.move_name(line.moves[-1])))
        moves = {move.uci() for move in board.legal_moves}
        drawn = board.halfmove_clock >= 100 or board.is_insufficient_material() or board.is_repetition(3)
        mated = not moves and board.is_check()
        assert game.outcome(line.state) == (-1 if mated else 0 if drawn or not moves or board.ply() == 512 else None)
        if line.result is None:
            assert names_of_legal_moves(line) == moves
        if len(line.moves) % 50 == 10:
            assert game.diagram(line.state) == board.fen() == game.diagram(game.parse_position(board.fen()).state)


@pytest.mark.parametrize("games", SIZES)
def test_shogi_equals_cshogis(games):
    cshogi = import_cshogi()
    game = game_named("shogi")
    for line in random_lines(game, games):
        if not line.moves:
            board, seen = cshogi.Board(), Counter()
        else:
            board.push_usi(game.move_name(line.moves[-1]))
        seen[board.zobrist_hash()] += 1
        moves = {cshogi.move_to_usi(move) for move in board.legal_moves}
        if seen[board.zobrist_hash()] == 4:
            assert line.result is not None
            continue
        expected = -1 if not moves else 1 if board.is_nyugyoku() else 0 if len(line.moves) == 512 else None
        assert game.outcome(line.state) == expected
        if line.result is None:
            assert names_of_legal_moves(line) == moves
        if len(line.moves) % 50 == 10:
            assert game.diagram(line.state) == board.sfen() == game.diagram(game.parse_position(board.sfen()).state)


@pytest.mark.parametrize(
    ("name", "position", "result"),
    [
        ("chess", "g1f3 g8f6 f3g1 f6g8 " * 2, 0),
        # The first of the three positions still had its castling rights.
        ("chess", "4k2r/8/8/8/8/8/8/4K2R w Kk - moves " + "h1h2 h8h7 h2h1 h7h8 " * 2, None),
        ("chess", "7k/8/6K1/8/8/8/8/R7 w - - 99 80 moves a1a8", 1),
        ("chess", "7k/8/6K1/8/8/8/8/R7 w - - 99 80 moves a1a7", 0),
        ("chess", "7k/8/6K1/8/8/8/1b6/B7 b - -", 0),
        ("chess", "7k/8/6K1/8/8/8/8/NN6 b - -", None),
        ("shogi", "5i5h 5a5b 5h5i 5b5a " * 3, 0),
        ("shogi", "5i5h 5a5b 5h5i 5b5a " * 2, None),
        # Black checks with every move, whether the fourth repetition comes on White's move or on Black's.
        ("shogi", "8k/9/9/9/7R1/9/9/9/K8 b - 1 moves " + "2e1e 1a2a 1e2e 2a1a " * 3, -1),
        ("shogi", "8k/9/9/9/8R/9/9/9/K8 w - 1 moves " + "1a2a 1e2e 2a1a 2e1e " * 3, -1),
        # Ten pieces in the zone, for 18 points, and 10 or 9 in hand.
        ("shogi", "RB2K4/GGGGSSSS1/9/9/9/9/9/9/k8 b 10P 1", 1),
        ("shogi", "RB2K4/GGGGSSSS1/9/9/9/9/9/9/k8 b 9P 1", None),
        ("shogi", "8K/9/9/9/9/9/9/1ssssgggg/4k2br w 9p 1", -1),
    ],
)
def test_games_end_as_their_rules_say(name, position, result):
    assert game_named(name).parse_position(position).result == result


def test_a_pawn_drop_may_not_mate_and_only_ones_own_pawn_closes_a_file():
    game = game_named("shogi")
    moves = names_of_legal_moves(game.parse_position("7nk/9/7G1/9/p8/1P7/2+P6/9/K8 b PL 1"))
    assert "P*1b" not in moves and {"L*1b", "P*9f", "P*7e"} <= moves and "P*8e" not in moves
    assert "P*1b" in names_of_legal_moves(game.parse_position("8k/9/7G1/9/9/9/9/9/K8 b P 1"))


def test_pgn_reads_back_move_for_move():
    game = game_named("chess")
    lines = [line for line in random_lines(game, 4) if line.result is not None]
    # Two rooks can reach d1, in a game that has gone on past its fifty moves.
    lines.append(game.parse_position("4k3/8/8/8/8/8/4K3/R6R w - - 100 80 moves a1d1"))
    for line in [*lines, game.parse_position(KIWIPETE.replace(" w ", " b ") + " moves e8c8 e1g1")]:
        text = game.record(line, ('a "b"\n', "c\\d"))[1].decode()
        read = chess.pgn.read_game(io.StringIO(text))
        assert [move.uci() for move in read.mainline_moves()] == list(map(game.move_name, line.moves))
        assert [word for word in text.partition("\n\n")[2].split()[:-1] if word[-1] != "."] == [
            node.san() for node in read.mainline()
        ]
        assert not read.errors and read.headers["Result"] == {1: "1-0", -1: "0-1", 0: "1/2-1/2", None: "*"}[line.result]


def turned(name, diagram):
    """The same position with the colours swapped."""
    board, turn, third, *rest = diagram.split()
    if name == "chess":
        flipped, rest = "/".join(board.split("/")[::-1]), ["-", *rest[1:]]
    else:
        flipped = "".join(re.findall(r"\+?.", board)[::-1])
    return " ".join([flipped.swapcase(), "wb"[turn == "w"], third.swapcase(), *rest])


@pytest.mark.parametrize(
    ("name", "planes", "moves", "color_plane"), [("chess", 119, 4_672, -7), ("shogi", 362, 11_259, -2)]
)
def test_the_network_sees_the_movers_side_in_the_papers_shapes(name, planes, moves, color_plane):
    game, paper = game_named(name), game_named(name, planes="paper")
    assert (paper.plane_count, paper.move_count) == (planes, moves)
    lines, step = list(random_lines(game, 1))[:120], (planes - game.plane_count) // 7
    for line in lines[::7]:
        diagram = game.diagram(line.state)
        if name == "shogi" or diagram.split()[3] == "-":
            own, other = (game.inputs(game.parse_position(each).state) for each in (diagram, turned(name, diagram)))
            assert np.array_equal(own["legal"], other["legal"])
            differing = (own["observation"] != other["observation"]).any(axis=(0, 1, 2))
            assert np.flatnonzero(differing).tolist() == [game.plane_count + color_plane]
        board = game.board(line.state) * (1 - 2 * line.mover)
        board = board if line.mover == 0 else np.flipud(board) if name == "chess" else np.rot90(board, 2)
        kinds = {"chess": 6, "shogi": 14}[name]
        assert np.array_equal(game.encode(line.state)[..., : 2 * kinds] @ np.repeat([1, -1], kinds), board)
    history = paper.encode(lines[40].state)
    for age in (0, 2, 6):
        assert np.array_equal(
            history[..., age * step : (age + 1) * step], game.encode(lines[40 - age].state)[..., :step]
        )


@pytest.mark.parametrize(
    ("name", "position", "move"),
    [
        ("chess", "f2f3 e7e5 g2g4", "d8h4"),
        ("chess", "6nb/5Ppk/7p/8/8/8/8/K5R1 w - -", "f7f8n"),
        ("shogi", "k8/9/9/9/9/9/4p4/9/4K4 w g 1", "G*5h"),
    ],
)
def test_the_search_mates_in_one_and_follows_the_priors_for_either_side(name, position, move):
    game = game_named(name)
    line = game.parse_position(position)
    entry = game.policy_index[line.mover, game.parse_move(move)]
    for oracle, simulations in (
        (oracle_of(), 1),
        (oracle_of(lambda _: 1 + 99 * (np.arange(game.move_count) == entry)), 0),
    ):
        assert analyze_lines(Searcher(game, oracle, simulations), [line], 1)[0].move == move


@pytest.mark.parametrize(
    ("name", "position", "cause"),
    [
        ("chess", "8/8/8/8/8/8/8/K7 w - -", "Black has 0 kings"),
        ("chess", "k7/8/8/8/8/8/8/K6P w - -", "first or last rank"),
        ("chess", "k7/8/8/8/8/8/8/R6K w - -", "Black is in check"),
        ("chess", "k7/8/8/8/8/8/8/7K w K -", "needs the king on e1"),
        ("chess", "k7/8/8/8/8/8/8/7K w - e6", "just passed"),
        ("chess", "k7/8/8/8/8/8/8/8K w - -", "8 ranks of 8"),
        ("chess", "k7/8/8/8/8/8/8/7X w - -", "'X' is no piece"),
        ("chess", "k7/8/8/8/8/8/8/7K", "side to move"),
        ("chess", "e4", "such as e2e4"),
        ("chess", "e2e5", "is illegal"),
        ("shogi", "k8/9/9/9/P8/P8/9/9/8K b -", "two pawns on file 9"),
        ("shogi", "k7P/9/9/9/9/9/9/9/8K b -", "could never move"),
        ("shogi", "k8/9/9/9/9/9/9/9/8K b 3R", "a set has 2"),
        ("shogi", "k8/9/9/9/9/9/9/9/+G7K b -", "is no piece"),
        ("shogi", "k8/G8/9/9/9/9/9/9/8K b -", "White is in check"),
    ],
)
def test_an_impossible_position_is_refused_with_its_cause(name, position, cause):
    with pytest.raises(miai.UserError, match=cause):
        game_named(name).parse_position(position)


@given(
    st.sampled_from([("chess", KIWIPETE), ("shogi", MATSURI)]),
    st.integers(0, 80),
    st.text("kKpP19/+ -wb\0é", max_size=2),
)
def test_an_altered_diagram_is_refused_or_plays_on(case, place, text):
    game, diagram = game_named(case[0]), case[1]
    try:
        line = game.parse_position(diagram[:place] + text + diagram[place + 1 :])
    except miai.UserError:
        return
    assert len(game.legal_moves(line.state)) == miai.perft(game.name, 1, position=game.diagram(line.state))
