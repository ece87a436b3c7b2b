"""Mutated positions, SGF files and engines' lines, and the kernels on whatever is accepted."""

import functools
import io
import os
import re
import subprocess
import sys
import tarfile
import zipfile
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from fuzzing import SCALE, as_bytes, faults_of, fuzz, mutate, mutate_bytes
from games import game_named, oracle_of
from numba.core import config

from miai.core.errors import MiaiError
from miai.environments.games import go_rules, shogi_rules
from miai.environments.games.batch import play_rows
from miai.environments.games.game import RULE, Line
from miai.environments.games.go_examples import Examples
from miai.environments.games.go_patterns import FEATURES
from miai.environments.games.go_reading import read_records
from miai.environments.games.go_rollouts import RolloutPolicy
from miai.environments.games.piece_game import write_ranks
from miai.environments.games.sgf_position import read_sgf
from miai.search import backgammon_players, engine_process, gtp, uci
from miai.search.analysis import analyze_lines
from miai.search.engine_process import EngineProcess, EngineSettings
from miai.search.exhaustive import minimax
from miai.search.players import RESIGN, Searcher
from miai.serving.engines import thinker
from miai.serving.engines.channel import Channel
from miai.serving.engines.gtp import GtpEngine
from miai.serving.engines.uci import UciEngine
from miai.serving.page.views import view_analysis, view_position

MARGIN, UNTOUCHED = 4096, 0xA5
ORACLE = oracle_of()
# The most legal moves, mate, stalemate, a declaration, en passant out of a pin, and counters near their limits.
DIAGRAMS = {
    "chess": [
        "R6R/3Q4/1Q4Q1/4Q3/2Q4Q/Q4Q2/pp1Q4/kBNN1KB1 w - - 0 1",
        "r3k2r/p1ppqpb1/bn2pnp1/3PN3/1p2P3/2N2Q1p/PPPBBPPP/R3K2R w KQkq - 98 9999",
        "8/8/8/KPp4r/8/8/8/7k w - c6 0 2",
        "7k/6Q1/6K1/8/8/8/8/8 b - - 0 1",
        "7k/5Q2/6K1/8/8/8/8/8 b - - 0 1",
    ],
    "shogi": [
        "R8/2K1S1SSk/4B4/9/9/9/9/9/1L1L1L3 b RBGSNLP3g3n17p 1",
        "8k/8G/8P/9/9/9/9/9/9 w 2r2b3g4s4n4l17p 9999",
        "RBGGKGGBR/SS5SS/9/9/9/9/9/9/4k4 b 4P 1",
        "8k/9/6NG1/9/9/9/9/9/K8 b 18P 1",
    ],
}
POSITION_WORDS = ["position", "startpos", "fen", "sfen", "moves", "pass", "KQkq", "+P", "+k", "e3", "d6", "P*5e", "K"]


def guarded(game, rule, state, size):
    """Calls a rule that writes through a pointer, which Numba does not check, with margins round its `size` bytes."""
    memory = np.full(size + 2 * MARGIN, UNTOUCHED, np.uint8)
    result = RULE(getattr(game.rules, rule))(state.ctypes.data, memory[MARGIN:].ctypes.data)
    assert (memory[:MARGIN] == UNTOUCHED).all() and (memory[-MARGIN:] == UNTOUCHED).all(), f"{rule} overran"
    return result


def exercise(line, views=()):
    """All that is done with a position: it is shown, recorded, searched, encoded by each of `views`, and played on."""
    game, rng = line.game, np.random.default_rng(0)
    game.record(line, ("a", "b"))
    for oracle in (ORACLE, None):
        view_analysis(line, analyze_lines(Searcher(game, oracle, 12, symmetric=True), [line], 3)[0])
    if line.result is None:
        minimax(game, line.state, 2, rng, bool)
    state = line.state
    for _ in range(8):
        if game.outcome(state) is not None:
            break
        assert 0 < guarded(game, "legal", state, 4 * game.max_legal) <= game.max_legal
        moves = game.legal_moves(state)
        assert game.inputs(state)["legal"].sum() == len(moves)
        for view in (game, *views):
            guarded(view, "encode", state, np.prod(view.shape))
        state = game.play(state, rng.choice(moves))


@functools.cache
def seed_lines(name):
    """Random games that go on for as long as a move is accepted, past draws and passes."""
    game, rng, lines = game_named(name), np.random.default_rng(0), []
    for start in ["", "", *DIAGRAMS.get(name, ())]:
        line = game.parse_position(start)
        while True:
            moves = game.moves_by_the_board(line.state) if name in DIAGRAMS else game.legal_moves(line.state)
            if game.has_territory:
                moves = [move for move in range(game.move_count) if game.accepts(line.state, move)]
            if not len(moves) or not game.accepts(line.state, move := rng.choice(moves)):
                break
            line.play(move)
        lines.append(line)
    return lines


def some_moves(rng, name):
    """A seed's start, and its first moves: mostly a few, and sometimes all or nearly."""
    line = rng.choice(seed_lines(name))
    near_the_limit = min(line.game.max_plies, len(line.moves)) - rng.randrange(4)
    return line.start, line.moves[: rng.choice((0, 2, 5, 9, 20, rng.randrange(80), near_the_limit, len(line.moves)))]


def scattered(rng, name):
    """A well-formed diagram of any pieces anywhere."""
    size, kinds = (8, [*"PPPNBRQ"]) if name == "chess" else (9, [*"PPLNSGBR", "+P", "+P", "+L", "+N", "+S", "+B", "+R"])
    kinds = [*kinds, *map(str.lower, kinds)] if rng.random() < 0.8 else rng.sample(kinds, 1)
    pieces = [*rng.choice(["Kk"] * 8 + ["", "K", "k", "KKk"]), *rng.choices(kinds, k=rng.choice((1, 3, 6, 9, 16, 60)))]
    cells = pieces + [""] * (size**2 - len(pieces))
    rng.shuffle(cells)
    board = write_ranks([cells[start : start + size] for start in range(0, size**2, size)])
    counts = rng.choices(("0", "1", "99", "9999"), k=2)
    if name == "chess":
        rest = [rng.choice(["-"] * 9 + ["K", "q"]), rng.choice(["-"] * 9 + ["a3", "h6"]), counts[0]]
    else:
        held = rng.sample("PLNSGBRplnsgbr", rng.choice((0, 1, 3, 6)))
        rest = ["".join(rng.choice([""] * 9 + ["2", "14", "99"]) + letter for letter in held) or "-"]
    return " ".join([board, rng.choice("wb"), *rest, counts[1]])


def position(rng, name):
    if name in DIAGRAMS and rng.random() < 0.6:
        text = scattered(rng, name)
    else:
        start, moves = some_moves(rng, name)
        text = game_named(name).position_text(moves, start)
    return mutate(rng, text, POSITION_WORDS) if rng.random() < 0.5 else text


def other_encodings(name):
    planes = ["paper"] if name in DIAGRAMS else ["paper", "alphago"] if name.startswith("go") else []
    return [game_named(name, planes=each) for each in planes]


@pytest.mark.parametrize(
    ("name", "count"), [("tictactoe", 40), ("connect4", 40), ("go5", 30), ("go19", 10), ("chess", 80), ("shogi", 80)]
)
def test_positions(name, count):
    def check(line):
        game = line.game
        assert np.array_equal(game.parse_position(view_position(line).position).state, line.state)
        if name in DIAGRAMS:
            start = game.parse_position(line.start).state
            assert np.array_equal(game.parse_position(game.diagram(start)).state, start)
        exercise(line, other_encodings(name))

    fuzz(f"{name} positions", count, lambda rng: position(rng, name), game_named(name).parse_position, check)


def sgf_text(rng):
    points = [column + row for row in "abcde" for column in "abcde"] + [""]
    nodes = [f";{'BW'[ply % 2]}[{points[move]}]" for ply, move in enumerate(some_moves(rng, "go5")[1])]
    for _ in range(rng.choice((0, 0, 1, 3, 12))):
        point, corner = rng.choices(points, k=2)
        setup = f";{rng.choice(('AB', 'AW', 'AE'))}[{point}{rng.choice(('', '', ':' + corner, ':tt'))}]"
        extra = rng.choice((setup, setup, setup, f";{rng.choice('BW')}[{point}]", ";PL[W]", ";C[é \\] ]", "(;B[])("))
        nodes.insert(rng.choice((0, rng.randint(0, len(nodes)))), extra)
    text = f"(;GM[1]FF[4]SZ[5]KM[6.5]RE[B+R]PB[a]{''.join(nodes)})"
    return mutate(rng, text, ["tt", "ss", "AB", "AW", "SZ[19]", "SZ[5:5]", "(;", text]) if rng.random() < 0.6 else text


def test_sgf():
    game = game_named("go5")
    policy = RolloutPolicy(game, np.random.default_rng(0).normal(0, 3, FEATURES))

    def read(contents):
        Path("game.sgf").write_bytes(contents)
        records, account = read_records([Path("game.sgf")], game.size)
        assert account.games + account.skipped > 0
        if len(records):
            Examples(game, records).sample(4, np.random.default_rng(0), with_territory=True)
            policy.study(records, np.arange(len(records)))
        return read_sgf(Path("game.sgf"), game)

    def check(line):
        policy(line.state[None].copy(), np.ones(1, np.uint64))
        exercise(line, other_encodings("go5"))

    fuzz("SGF", 80, lambda rng: as_bytes(sgf_text(rng)), read, check)


def test_archives_of_sgf():
    def make(rng):
        suffix, contents = rng.choice((".zip", ".tar", ".tar.gz", ".tar.xz", ".tar.bz2")), as_bytes(sgf_text(rng))
        if suffix == ".zip":
            with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
                archive.writestr(zipfile.ZipInfo("a/é.sgf"), contents, rng.choice((0, 8, 12, 14)))
        else:
            with tarfile.open(fileobj=(file := io.BytesIO()), mode=f"w:{suffix[5:]}") as archive:
                (entry := tarfile.TarInfo("a/é.sgf")).size = len(contents)
                archive.addfile(entry, io.BytesIO(contents))
        return suffix, mutate_bytes(rng, file.getvalue()[:3072])

    def read(case):
        (path := Path("games" + case[0])).write_bytes(case[1])
        read_records([path], 5)

    fuzz("archives", 100, make, read)


@pytest.fixture
def thinker_of(monkeypatch):
    """Its tree is small, so a search without a limit ends too."""
    monkeypatch.setattr(thinker, "MAX_SIMULATIONS", 24)
    return lambda name: closing(thinker.Thinker(lambda: Searcher(game_named(name), ORACLE, 0)))


def replies_to(script, make_engine):
    output = io.BytesIO()
    make_engine(Channel(io.BytesIO(as_bytes(script)), output)).run()
    return output.getvalue().decode()


def script_of(rng, commands):
    lines = [rng.choice(commands)() for _ in range(rng.choice((2, 6, 15)))]
    return "\n".join(mutate(rng, line, lines) if rng.random() < 0.3 else line for line in lines) + "\n"


GTP_COMMANDS = """protocol_version|known_command play|list_commands|7 boardsize 7|clear_board|komi 6.5|undo|genmove b
genmove w|kgs-genmove_cleanup b|fixed_handicap 4|place_free_handicap 2|set_free_handicap A1 B2 G7|time_settings 0 1 1
time_settings 1 0 0|time_left b 1 0|time_left w 0 3|final_score|final_status_list dead|loadsgf 7.sgf|loadsgf 7.sgf 3
showboard|lz-analyze b 10|lz-analyze interval 5|lz-genmove_analyze w 10|play b pass|play w pass"""


def test_gtp(thinker_of):
    Path("7.sgf").write_text("(;SZ[7]AB[aa][bb];W[cc];B[dd];AE[aa];W[];B[]" + ";W[];B[]" * 37 + ")")

    def make(rng):
        def plays():
            moves = (f"{rng.choice('bw')} {rng.choice('ABCDEFG')}{rng.randint(1, 7)}" for _ in range(rng.randrange(99)))
            return "\n".join(f"play {move}" for move in moves)

        # Without a slash, no file outside this folder can be named.
        return script_of(rng, [plays] + [lambda: rng.choice(re.split(r"[|\n]", GTP_COMMANDS))] * 5).replace("/", "")

    def read(script):
        output = replies_to(script + "99 name\n", lambda channel: GtpEngine("miai", searching, channel, 2))
        *replies, rest = output.split("\n\n")
        assert all(re.match(r"[=?]", reply) for reply in replies) and (replies[-1], rest) == ("=99 miai", "")

    with thinker_of("go7") as searching:
        fuzz("GTP", 40, make, read, refusal=())


UCI_COMMANDS = """{0}|isready|{0}newgame|stop|ponderhit|ponderhit|gameover win|go|go ponder|go ponder movetime 5
go mate 3|go infinite|go nodes 3|go depth 1|go wtime 9 btime 0 winc 1 binc 1 movestogo 2|go btime 0 wtime 0 byoyomi 100
setoption name MultiPV value 100|setoption name Simulations value 0|setoption name USI_Hash value 16"""


@pytest.mark.parametrize(("protocol", "name"), [("uci", "chess"), ("usi", "shogi")])
def test_uci_and_usi(thinker_of, protocol, name):
    commands = re.split(r"[|\n]", UCI_COMMANDS.format(protocol))

    def make(rng):
        positions = [lambda: f"position {position(rng, name)}", lambda: f"position {rng.choice(DIAGRAMS[name])}"]
        return script_of(rng, positions + [lambda: rng.choice(commands)] * 4)

    def read(script):
        output = replies_to(script, lambda channel: UciEngine(protocol, "miai", searching, channel, None))
        words = [line.split()[0] for line in output.split("\n")[:-1]]
        assert set(words) <= {"id", "option", f"{protocol}ok", "readyok", "info", "bestmove", "checkmate"}
        asked = [line.lower().split()[:1] for line in Channel(io.BytesIO(as_bytes(script)), None)]
        assert words.count("bestmove") + words.count("checkmate") == asked.count(["go"])

    with thinker_of(name) as searching:
        fuzz(protocol.upper(), 50, make, read, refusal=())


class Scripted(EngineProcess):
    """An outside engine whose command is all that it will say."""

    def __init__(self, command, patience):
        self._command, self._asked, self._said = "scripted", "", io.BytesIO(as_bytes(command))

    def send(self, line):
        self._asked = line

    def receive(self, check):
        if not (line := self._said.readline(engine_process.MAX_LINE_BYTES)):
            raise self.failure("ended")
        return line.decode(errors="replace").strip()


GREETING = "id name a\noption name Hash type spin\n{}ok\nreadyok\ninfo depth 1\nbestmove {} ponder {}\n"
REPLIES = {
    "go5": "= genmove\nfinal_status_list\n\n" + "=\n\n" * 3 + "= C3\n\n= C3 A1\nE5\n\n",
    "chess": GREETING.format("uci", "e2e4", "e7e5"),
    "shogi": GREETING.format("usi", "7g7f", "3c3d"),
    "backgammon": "GNU\n    1. Cubeless 0-ply    8/3 6/3    Eq.: +0.120\n",
}


def ask_outside_engine(name, said):
    game, settings = game_named(name), EngineSettings(1, "nodes 1", {"Hash": 1})
    line = Line(game, game.initial())
    if name == "backgammon":
        backgammon_players.fields(line.state)["dice"][:2] = 5, 3
        player = backgammon_players.GnubgPlayer(game, said, EngineSettings(1, "", {}), 1, None)
    elif name == "go5":
        player = gtp.GtpPlayer(game, said, 1, 1, None)
    else:
        player = uci.UciPlayer("uci" if name == "chess" else "usi", said, settings, 1, None)
    if (move := player.choose({0: line}, bool)[0]) != RESIGN:
        assert move in game.legal_moves(line.state)
        line.play(move)
        player.settle(line, bool)
    return move


@pytest.fixture
def scripted_engines(monkeypatch):
    for module in (gtp, uci, backgammon_players):
        monkeypatch.setattr(module, "EngineProcess", Scripted)


@pytest.mark.parametrize("name", REPLIES)
def test_replies_of_outside_engines(scripted_engines, name):
    words = ["resign", "pass", "win", "(none)", "0000", "?", "bar", "off", "(2)", "(9)", "13/8/5", "25/0", " " * 60_000]
    read = functools.partial(ask_outside_engine, name)
    fuzz(f"{name} engines' replies", 200, lambda rng: mutate(rng, REPLIES[name], words), read, refusal=MiaiError)


def test_an_engines_reply_may_have_any_blanks_and_fails_cleanly_if_it_has_no_end(scripted_engines):
    spaced = REPLIES["chess"].replace(" ", " \t").replace("bestmove ", "bestmove")
    assert ask_outside_engine("chess", spaced) == game_named("chess").parse_move("e2e4")
    for hint in (" " * 60_000 + "8/3", "9" * 5000 + "/3 Eq."):
        with pytest.raises(MiaiError, match="ended"):
            ask_outside_engine("backgammon", f"1. Cubeless 0-ply {hint}\n")


def test_a_write_past_a_pointers_end_is_noticed():
    game = game_named("connect4")
    with pytest.raises(AssertionError, match="legal overran"):
        guarded(game, "legal", game.initial(), 4 * (game.max_legal - 1))


@pytest.mark.skipif(not config.BOUNDSCHECK, reason="The slow test below runs it, with NUMBA_BOUNDSCHECK=1.")
def test_an_index_out_of_bounds_is_noticed():
    """In a kernel that Python calls, in a rule that Python calls, and in a rule that a kernel calls."""
    go, shogi = game_named("go5"), game_named("shogi")
    state = shogi.initial()
    move, state.view(shogi_rules.STATE)["plies"] = shogi.legal_moves(state)[0], shogi.max_plies
    for planted in (
        lambda _: go_rules.in_atari(go.initial().view(go_rules.STATE)[0], go_rules.POINTS),
        lambda _: shogi.play(state, move),
        lambda _: play_rows(shogi, state[None].copy(), np.array([0]), np.array([move])),
    ):
        assert {type(fault) for fault in faults_of(planted, None)[1]} == {IndexError}


@pytest.mark.slow
@pytest.mark.skipif(bool(config.BOUNDSCHECK), reason="This run has them.")
def test_all_of_these_with_bounds_checks(tmp_path):
    """Numba's cache does not tell checked kernels from others. Unoptimised, they compile sooner."""
    settings = {"NUMBA_BOUNDSCHECK": "1", "NUMBA_CACHE_DIR": str(tmp_path / "kernels"), "NUMBA_OPT": "0"}
    command = [sys.executable, "-P", "-m", "pytest", "-s", "--disable-warnings", "-p", "no:cacheprovider", __file__]
    settings["MIAI_FUZZ"] = str(2 * SCALE)
    assert subprocess.run(command, cwd=Path(__file__).parents[1], env=os.environ | settings).returncode == 0
