"""Each kind of text file, as editors and people save it, reads as the clean one does."""

import sys
from pathlib import Path

import pytest
from games import game_named

from miai import UserError
from miai.core import user_module
from miai.environments.demonstrations.files import load_demonstrations
from miai.environments.games.sgf_position import read_sgf
from miai.environments.maze import Maze
from miai.environments.sources import find_source
from miai.pipelines.commands.analyzing import _read
from miai.pipelines.overrides import read_config_file
from miai.serving.server.choices import Choices


def positions_of(name):
    return lambda path: [line.moves for line in _read(game_named(name), path)]


def actions_of(path):
    return load_demonstrations([path], find_source("MountainCar-v0", workers=0))["action"].tolist()


# A file's text, its reader, what that gives, and the message if the text is in the other case.
FILES = {
    "best.toml": ("# γ\n[agent]\ndouble = true\n", read_config_file, {"agent": {"double": True}}, "DOUBLE = TRUE"),
    "maze.txt": ("S.#\n.XG\n..G\n", lambda path: "".join(Maze(path).desc.flat), "S.#.XG..G", None),
    "demos.csv": ("obs_0,obs_1,action,done\n-0.5,0.01,2,true\n0.5,0,1,false\n", actions_of, [2, 1], None),
    "game.sgf": (
        "(;SZ[5]\n;B[ab]\n;W[tt])\n",
        lambda path: read_sgf(path, game_named("go5")).moves,
        [5, 25],
        "capitals",
    ),
    "go.txt": ("# Two\nA5 pass\nB5\n", positions_of("go5"), [[0, 25], [1]], None),
    "chess.txt": ("startpos moves a2a3\n", positions_of("chess"), [[8 * 64 + 16]], None),
    "models.config": (
        'model_config_list {\nconfig { name: "a" model_version_policy { latest { num_versions: 3 } } }\n}\n',
        lambda path: Choices(path, {}).of("a").most,
        3,
        'no field named "MODEL_CONFIG_LIST"',
    ),
}


@pytest.mark.parametrize("name", FILES)
def test_a_byte_order_mark_line_ends_blanks_and_case(name):
    text, read, expected, message = FILES[name]
    padded = "".join(f" \t{line} \t\n" for line in text.splitlines())
    for saved in (text, "\ufeff" + text.replace("\n", "\r\n"), text.replace("\n", "\r"), text.strip(), f"\n{padded}\n"):
        Path(name.upper()).write_bytes(saved.encode())
        assert read(Path(name.upper())) == expected, saved
    Path(name).write_text(text.swapcase(), encoding="utf-8")
    if message is None:
        assert read(Path(name)) == expected
    else:
        with pytest.raises(UserError, match=message):
            read(Path(name))


def test_a_module_saved_on_windows_is_run_and_its_frameworks_are_seen(monkeypatch):
    monkeypatch.setattr(sys, "path", sys.path.copy())
    monkeypatch.setattr(user_module, "import_quietly", (imported := []).append)
    monkeypatch.setitem(sys.modules, "keras", sys)
    Path("MINE.PY").write_bytes("import keras \r\nGAMMA = 'γ'\r\n".encode("utf-8-sig"))
    assert (user_module.load_module("MINE.PY").GAMMA, imported) == ("γ", ["keras"])
