"""`miai engine`, line by line and with real clients."""

import io
import os
import shlex
import shutil
import threading
from contextlib import closing, contextmanager
from pathlib import Path

import chess
import chess.engine
import pytest
from games import game_named, oracle_of
from helpers import FAIRY_STOCKFISH, GNUGO, STOCKFISH, command, import_cshogi, run_cli, untrained_model
from hypothesis import given
from hypothesis import strategies as st

import miai
from miai.pipelines.game_models import GameModel
from miai.search.players import Searcher
from miai.serving.engines.channel import Channel
from miai.serving.engines.gtp import GtpEngine
from miai.serving.engines.thinker import Thinker, seconds_for_move
from miai.serving.engines.uci import UciEngine


@pytest.fixture(scope="module")
def go_thinker():
    with closing(Thinker(lambda: GameModel.find("alphazero-go9", None).searcher(None, 1))) as thinker:
        # Waits for the network, as the test's change of folder would take the model from under the loading thread.
        assert thinker.game.name == "go9"
        yield thinker


def gtp(thinker, requests):
    """The replies, which a blank line ends."""
    output = io.BytesIO()
    GtpEngine("miai", thinker, Channel(io.BytesIO(requests.encode(errors="replace")), output), 20).run()
    *replies, rest = output.getvalue().decode().split("\n\n")
    assert rest == ""
    return [reply.strip() for reply in replies]


@contextmanager
def conversation(make_engine):
    """Gives a function that sends a line, and returns the replies up to one that begins as told."""
    (requests, to_engine), (from_engine, replies) = (
        (os.fdopen(read, "rb"), os.fdopen(write, "wb", 0)) for read, write in (os.pipe(), os.pipe())
    )

    def serve():
        with replies:
            make_engine(Channel(requests, replies)).run()

    def ask(request, until=None):
        to_engine.write(f"{request}\r\n".encode())
        rows = []
        while until is not None and not (rows and rows[-1].startswith(until)):
            rows.append(from_engine.readline().decode())
            assert rows[-1], "The engine has ended."
        return [row.strip() for row in rows]

    thread = threading.Thread(target=serve)
    thread.start()
    with requests, from_engine:
        with to_engine:
            yield ask
        assert b"bestmove" not in from_engine.read()
        thread.join()


@contextmanager
def uci(name, load=None):
    with (
        closing(Thinker(load or (lambda: Searcher(game_named(name), oracle_of(), 0)))) as thinker,
        conversation(
            lambda channel: UciEngine("uci" if name == "chess" else "usi", "miai", thinker, channel, None)
        ) as ask,
    ):
        yield ask


def test_gtp_frames_its_replies_and_goes_on_after_errors(go_thinker):
    script = (
        "# hello\n\n7 protocol_version\r\n8 nonsense\nboardsize 19\nboardsize\t9\nplay B E5\nplay b e6\n9 play w E5\n"
    )
    script += "play w Z9\nplay red A1\nkomi\nundo\nundo\nundo\nknown_command undo\n" + "x" * 2**21 + "\nquit\nname\n"
    replies = gtp(go_thinker, script)
    assert replies[:7] == ["=7 2", "?8 unknown command", "? unacceptable size", "=", "=", "=", "?9 illegal move"]
    assert [reply[0] for reply in replies[7:]] == list("???==?=?=")


@given(
    st.lists(
        st.sampled_from(
            [
                "play",
                "komi",
                "time_left",
                "time_settings",
                "fixed_handicap",
                "set_free_handicap",
                "loadsgf",
                "undo",
                "b",
                "A1",
                "pass",
                "-1",
                "1e999",
                "nan",
                "9",
                "\0",
                "٣",
                "\n",
                "\n",
            ]
        ),
        max_size=12,
    )
)
def test_gtp_answers_every_line_once(go_thinker, words):
    requests = " ".join(words)
    assert len(gtp(go_thinker, requests)) == sum(bool(row.replace("\0", "").strip()) for row in requests.split("\n"))


def test_gtp_places_handicaps_loads_records_and_counts_without_dead_stones(go_thinker):
    assert gtp(
        go_thinker, "fixed_handicap 5\nfixed_handicap 2\nclear_board\nfixed_handicap 10\nset_free_handicap A1 A1"
    ) == [
        "= C3 G7 C7 G3 E5",
        "? board not empty",
        "=",
        "? invalid number of stones",
        "? bad vertex list",
    ]
    # Black has five files and White four, each with eyes to spare; one white stone lies dead on B5.
    Path("game.sgf").write_text("(;SZ[9]KM[6.5]AB[ea:ei][ac:dc][ag:dg]AW[fa:fi][gc:ic][gg:ig][be];B[];W[])")
    replies = gtp(
        go_thinker, "loadsgf game.sgf\nfinal_status_list dead\nfinal_score\nkomi 0\nfinal_score\nloadsgf none.sgf"
    )
    assert replies[:5] == ["=", "= B5", "= B+2.5", "=", "= B+9"] and replies[5].startswith("? cannot load file")


def test_gtp_streams_analysis_until_the_next_command_and_moves_with_no_time_left(go_thinker):
    with conversation(lambda channel: GtpEngine("miai", go_thinker, channel, None)) as ask:
        start, info = ask("3 lz-analyze b interval 5", "info")
        assert start == "=3" and info.startswith("info move ") and " order 0 pv " in info
        assert ask("name", "= ")[-2:] == ["", "= miai"]
        ask("time_settings 0 1 100", "=")
        assert ask("lz-genmove_analyze w 5", "play")[-1].split()[1] not in ("pass", "resign")
        assert "".join(ask("showboard", "   A")).count("O") == 1


@pytest.mark.parametrize("name", ["chess", "shogi"])
def test_the_greeting_comes_before_the_network_and_readyok_in_mid_search(name):
    loaded, protocol = threading.Event(), {"chess": "uci", "shogi": "usi"}[name]
    with uci(name, lambda: loaded.wait() and Searcher(game_named(name), oracle_of(), 0)) as ask:
        try:
            assert ask(protocol, f"{protocol}ok")[0] == "id name miai"
        finally:
            loaded.set()
        ask("position startpos\ngo infinite")
        assert not any(row.startswith("bestmove") for row in ask("isready", "readyok"))
        assert " pv " in ask("stop", "bestmove")[-2]
        ask("stop\ngo ponder wtime 100 btime 100")
        assert sum(row.startswith("bestmove") for row in ask("ponderhit", "bestmove") + ask("isready", "readyok")) == 1


def test_uci_gives_one_best_move_for_each_go_whatever_it_is_told():
    with uci("chess") as ask:
        assert "error: Unknown command" in ask("flip", "info")[0]
        assert "from 1 to 100" in ask("setoption name multipv value 0", "info")[0]
        rows = ask("setoption name MultiPV value 3\nposition startpos moves e2e4\ngo nodes 100", "bestmove")
        assert [row.split()[4] for row in rows[-4:-1]] == ["1", "2", "3"] and " nodes 100 " in rows[-2]
        rows = ask("position startpos moves f2f3 e7e5 g2g4\ngo wtime -5 btime 0", "bestmove")
        assert rows[-1] == "bestmove d8h4" and "score mate 1 " in rows[0]
        assert ask("position startpos moves f2f3 e7e5 g2g4 d8h4\ngo", "bestmove") == ["bestmove (none)"]
        assert ask("position fen 8/8 w\ngo nodes x", "bestmove")[-1] == "bestmove (none)"
        # Nobody has claimed the draw, and the game has outlasted the move limit.
        moves = "g1f3 g8f6 f3g1 f6g8 " * 200 + "f2f3 e7e5 g2g4"
        assert ask(f"position startpos moves {moves}\ngo depth 1", "bestmove")[-1] == "bestmove d8h4"


def test_a_ponderhit_searches_the_position_that_was_pondered():
    with uci("chess") as ask:
        for other in ("fen 8/8 w", "startpos moves f2f3 e7e5 g2g4 d8h4"):
            ask(f"position fen 7k/8/6K1/8/8/8/8/R7 w - -\ngo ponder nodes 5\nposition {other}")
            assert ask("ponderhit\nstop\nisready", "readyok")[-2] == "bestmove a1a8"


@pytest.mark.parametrize("line", ["fixed_handicap " + "9" * 400, "genmove b 1"], ids=["digits", "words"])
def test_gtp_refuses_too_many_digits_or_words(go_thinker, line):
    assert gtp(go_thinker, line)[0].startswith("? syntax error")


def test_usi_declares_resigns_and_moves_in_byoyomi():
    with uci("shogi") as ask:
        ask("setoption name USI_Hash value 256\nusinewgame")
        assert ask("position sfen RB2K4/GGGGSSSS1/9/9/9/9/9/9/k8 b 10P 1\ngo", "bestmove") == ["bestmove win"]
        assert ask("position sfen k8/9/9/9/9/9/4p4/4g4/4K4 b - 1\ngo", "bestmove") == ["bestmove resign"]
        move = ask("position startpos moves 7g7f\ngo btime 0 wtime 0 byoyomi 100", "bestmove")[-1].split()[1]
        assert game_named("shogi").parse_position(f"7g7f {move}").mover == 0


@given(st.floats(0, 1e4), st.floats(0, 100), st.floats(0, 100), st.integers(0, 100))
def test_a_move_never_takes_more_than_the_clock_has(left, increment, byoyomi, moves_to_go):
    assert 0 <= seconds_for_move(left, increment, byoyomi, moves_to_go, 0.05) <= max(0, left + byoyomi - 0.05)


@pytest.fixture
def untrained(no_validator_process):
    return untrained_model


@pytest.mark.slow
def test_python_chess_and_stockfish_play_the_engine(untrained):
    model, board = untrained("chess"), chess.Board()
    with chess.engine.SimpleEngine.popen_uci(command("engine", model), timeout=200) as engine:
        engine.configure({"Simulations": 20})
        while not board.is_game_over() and board.ply() < 40:
            board.push(engine.play(board, chess.engine.Limit(white_clock=10, black_clock=10)).move)
        found = engine.analyse(chess.Board("7k/8/6K1/8/8/8/8/R7 w - -"), chess.engine.Limit(nodes=10))
        assert found["score"].white() == chess.engine.Mate(1) and found["pv"] == [chess.Move.from_uci("a1a8")]
    if shutil.which(STOCKFISH):
        ours = f"uci:{shlex.join(command('engine', model))}"
        assert miai.match("chess", ours, f"uci:{STOCKFISH}", games=1, engine_go="nodes 300").losses == 1
        with pytest.raises(miai.UserError, match="no option 'Skil Level'"):
            miai.match("chess", "random", f"uci:{STOCKFISH}", games=1, engine_options={"Skil Level": 0})


@pytest.mark.slow
def test_cshogi_and_fairy_stockfish_play_the_engine(untrained):
    model, moves = untrained("shogi"), []
    script = Path("engine.sh").resolve()
    script.write_text(f"#!/bin/sh\nexec {shlex.join(command('engine', model, '--simulations', 20))}\n")
    script.chmod(0o755)
    client = import_cshogi("cshogi.usi").Engine(str(script))
    client.isready()
    for _ in range(10):
        client.position(moves=moves)
        moves.append(client.go(byoyomi=1000)[0])
    client.quit()
    assert len(game_named("shogi").parse_position(" ".join(moves)).moves) == 10
    if shutil.which(FAIRY_STOCKFISH):
        assert (
            miai.match("shogi", f"usi:{script}", f"usi:{FAIRY_STOCKFISH}", games=1, engine_go="nodes 300").losses == 1
        )


@pytest.mark.slow
def test_the_go_engine_writes_only_gtp_and_beats_gnu_go():
    spoken = run_cli("engine", "alphazero-go9", "--simulations", 0, input="1 name\n2 play b e5\n")
    assert (spoken.stdout, spoken.stderr) == ("=1 miai alphazero-go9\n\n=2 \n\n", "")
    if shutil.which(GNUGO):
        ours = f"gtp:{shlex.join(command('engine', 'alphazero-go9', '--simulations', 50))}"
        assert miai.match("go9", ours, f"gtp:{GNUGO} --mode gtp --level 0", games=3, opening=0).wins >= 1
