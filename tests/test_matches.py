import shlex
import shutil
import sys
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from games import game_named
from helpers import GNUGO
from sgfmill import sgf

import miai
from miai.environments.games.sgf_position import read_sgf
from miai.search.gtp import GtpPlayer
from miai.search.matches import MatchResult


def fake(*behavior):
    return shlex.join([sys.executable, str(Path(__file__).with_name("fake_engine.py")), *behavior])


def test_elo_and_its_interval():
    result = MatchResult.of(("a", "b"), [1] * 70 + [0] * 10 + [-1] * 20)
    # 75 points of 100: Wilson's interval is 65.70% to 82.45%.
    assert (result.elo, *result.elo_interval) == pytest.approx((190.85, 112.9, 268.8), abs=0.1)
    sweep = MatchResult.of(("a", "b"), [1] * 10)
    assert MatchResult.of(("a", "b"), [1] * 9 + [0]).elo < sweep.elo < 1000 and sweep.elo_interval[1] is None


def test_stronger_players_win_with_either_colour():
    assert miai.match("tictactoe", "minimax:9", "rollouts:3000", games=10, opening=0).draws == 10
    assert miai.match("connect4", "random", "minimax:4", games=20).losses >= 17
    assert miai.match("go5", "rollouts:300", "random", games=10).wins == 10


def test_pairs_share_an_opening_and_records_are_never_overwritten():
    for _ in range(2):
        result = miai.match(
            "go5", "rollouts:20", "random", games=6, records="games", settings={"env.komi": 0.5}, opening=3
        )
    files = sorted(Path("games").iterdir())
    assert len(files) == 12
    openings, wins = {}, 0
    for file in files[6:]:
        root, line = sgf.Sgf_game.from_bytes(file.read_bytes()).get_root(), read_sgf(file, game_named("go5"))
        assert root.get("KM") == 0.5 and root.get("RE")[0] == "BW"[line.result < 0]
        openings.setdefault(tuple(line.moves[:3]), []).append(root.get("PB"))
        wins += root.get("P" + root.get("RE")[0]) == "rollouts:20"
    assert [sorted(blacks) for blacks in openings.values()] == [["random", "rollouts:20"]] * 3
    assert wins == result.wins


@pytest.mark.parametrize(
    ("behavior", "report"),
    [
        ("hang", r"Asked 'genmove \w+', .* gave no answer in 4 s"),
        ("die", "exit code 1, saying 'out of memory'"),
        ("illegal", "played 'A1', which is illegal after"),
        ("nonsense", "played 'hello'"),
        ("refuse", "refused: no"),
    ],
)
def test_an_engine_that_fails_gets_a_clear_report(behavior, report):
    with pytest.raises(miai.MiaiError, match=report):
        miai.match("go5", f"gtp:{fake(behavior)}", "random", games=1, engine_seconds=4 if behavior == "hang" else 60)


def test_an_engine_may_resign_and_names_its_dead_stones():
    assert miai.match("go5", "random", f"gtp:{fake('resign')}", games=2).wins == 2
    game = game_named("go5", komi=0.5)
    line = game.parse_position("C1 D1 C2 D2 C3 D3 C4 D4 C5 D5 pass A3 pass pass")
    assert line.result == -1
    with closing(GtpPlayer(game, fake("passive", "A3"), 60, 1, np.random.default_rng(0))) as player:
        player.settle(line, bool)
    assert line.verdict == (1, "4.5")


@pytest.mark.skipif(not shutil.which(GNUGO), reason="GNU Go is not installed")
def test_gnu_go_captures_the_dead_stones_before_the_count():
    result = miai.match("go7", f"gtp:{GNUGO} --mode gtp --level 0", "random", games=2, records="games")
    assert result.wins == 2
    for file in Path("games").iterdir():
        assert float(sgf.Sgf_game.from_bytes(file.read_bytes()).get_root().get("RE")[2:]) > 25


@pytest.mark.parametrize(
    ("game", "player", "cause"),
    [
        ("conect4", "random", "Did you mean connect4"),
        ("go4", "random", "5 to 19"),
        ("go9", "minimax", "DEPTH must be"),
        ("go9", "rollouts:0", "N must be"),
        ("go9", "randon", "A player is a model, random"),
        ("go9", "dqn-cartpole", "not a board game"),
        ("go9", "gtp:no-such-engine", "cannot be started"),
        ("connect4", "gtp:gnugo", "plays Go"),
    ],
)
def test_a_mistake_names_its_cause(game, player, cause):
    with pytest.raises(miai.UserError, match=cause):
        miai.match(game, player, "random", games=2)
