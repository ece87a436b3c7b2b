import gzip
import io
import itertools
import tarfile
import zipfile
from pathlib import Path

import numpy as np
import pytest
from games import game_named, sensible_line, sgf_of
from hypothesis import given
from hypothesis import strategies as st
from sgfmill import boards, sgf

import miai
from miai.core import archives
from miai.environments.games.go_examples import Examples
from miai.environments.games.go_reading import read_records
from miai.environments.games.go_records import Records
from miai.environments.games.sgf import GameRecord, parse_games

PLAIN = b"(;GM[1]SZ[5]KM[6.5]PB[x]RE[W+R];B[bb];W[cb];B[];W[dd])"


def tar_of(members, mode="w"):
    buffer = io.BytesIO()
    with tarfile.open(fileobj=buffer, mode=mode) as archive:
        for name, contents in members.items():
            entry = tarfile.TarInfo(name)
            entry.size = len(contents)
            archive.addfile(entry, io.BytesIO(contents))
    return buffer.getvalue()


def zip_of(members):
    buffer = io.BytesIO()
    with zipfile.ZipFile(buffer, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, contents in members.items():
            archive.writestr(name, contents)
    return buffer.getvalue()


def written(**files):
    Path("data").mkdir()
    for name, contents in files.items():
        Path("data", name.replace("_", ".")).write_bytes(contents)
    return [Path("data")]


def games_of(count, size=5):
    return [sgf_of(sensible_line(game_named(f"go{size}"), seed)) for seed in range(count)]


@pytest.mark.parametrize(
    "variant",
    [
        b"\xef\xbb\xbf" + PLAIN.replace(b";B", b"\r\n ;B"),
        PLAIN.decode().encode("utf-16"),
        b"From a mail:\n" + PLAIN + b"\n-- \nGreetings",
        PLAIN.replace(b"B[]", b"B[tt]"),
        PLAIN.replace(b"RE[W+R];B[bb]", b"B[bb]RE[w+resign]"),
        PLAIN.replace(b";B[];W[dd]", b"(;B[];W[dd])(;B[ee])"),
        PLAIN.replace(b"6.5", b" 6,5 points"),
        PLAIN.replace(b"SZ[5]", b"SiZe[ 5:5 ]").replace(b"[cb]", b"[ CB ]"),
        PLAIN.replace(b"x", b"a\\]b;B[aa"),
        PLAIN.replace(b"x", "André".encode("latin-1")),
        # The second byte of these letters is a backslash, and a closing bracket.
        PLAIN.replace(b"x", "十".encode("shift_jis")),
        PLAIN.replace(b"x", "評価".encode("shift_jis")),
    ],
)
def test_a_game_is_the_same_however_it_was_saved(variant):
    assert list(parse_games(variant)) == [GameRecord(5, 6.5, -1, [6, 512 + 7, 25, 512 + 18])]


@given(st.lists(st.sampled_from([*b"( ) ; [ ] \\ B W AB AE PL SZ[5] [aa] [ba] [aa:ee] [tt] [] KM \xff".split()])))
def test_no_text_breaks_the_reader(words):
    Path("any.sgf").write_bytes(b"(;" + b"".join(words) + b")")
    account = miai.inspect("any.sgf")
    assert account.games + account.skipped >= 1


def test_positions_equal_those_of_another_board():
    game, texts = game_named("go7"), games_of(5, 7)
    texts[0] = b"(;SZ[7]AB[bb][ff]AW[cd:ce];W[dd];W[de];B[ee])"
    records, account = read_records(written(all_sgf=b"".join(texts)), 7)
    expected = []
    for document in map(sgf.Sgf_game.from_bytes, texts):
        board = boards.Board(7)
        board.apply_setup(*document.get_root().get_setup_stones())
        for color, point in (node.get_move() for node in document.get_main_sequence()):
            if point is not None:
                own = [[board.get(6 - row, column) == color for column in range(7)] for row in range(7)]
                expected.append(
                    (own, (6 - point[0]) * 7 + point[1], {color: 1, None: 0}.get(document.get_winner(), -1))
                )
                board.play(*point, color)
    examples = Examples(game, records)
    batch = examples.at(examples.positions, np.zeros(account.positions, int))
    found = zip(batch["observation"][..., 0].tolist(), batch["move"], batch["value"], strict=True)
    assert list(found) == expected


def test_a_turned_example_is_the_example_turned():
    game = game_named("go7", planes="alphago")
    examples = Examples(game, read_records(written(all_sgf=b"".join(games_of(2, 7))), 7)[0])
    count, symmetries = len(examples.positions), game.symmetries()
    plain = examples.at(examples.positions, np.zeros(count, int), with_territory=True)
    for number in range(1, 8):
        turned, cells = examples.at(examples.positions, np.full(count, number), True), symmetries.cells[number]
        assert (
            turned["observation"].reshape(count, 49, -1)[:, cells] == plain["observation"].reshape(count, 49, -1)
        ).all()
        assert (turned["territory"][:, cells] == plain["territory"]).all()
        assert (turned["legal"][:, symmetries.moves[number]] == plain["legal"]).all()
        assert (turned["move"] == cells[plain["move"]]).all()


def test_each_game_that_is_left_out_is_listed_with_its_reason():
    mirrored = b"(;SZ[5]PB[Another];B[db];W[cb];B[];W[bd];B[])"
    ko = b"(;SZ[5];B[ba];W[ca];B[ab];W[db];B[bc];W[cc];B[cb];W[bb];B[cb];W[ee])"
    files = {
        "a_sgf": PLAIN,
        "b_sgf": mirrored,
        "c_sgf": ko,
        "d_sgf": b"(;SZ[5];B[aa];W[b(;GM[1]SZ[9];B[cc]",
        "e_sgf": b"",
    }
    files |= {"f_sgf": b"(;SZ[5];B[ac]!(;SZ[5];B[ab])(;GM[3])(;SZ[21])(;SZ[5])(;SZ[9];B[aa])", "notes_txt": b"Hello"}
    _, account = read_records(written(**files), 5)
    assert (account.games, account.positions, account.skipped, account.duplicates) == (3, 3 + 8 + 1, 8, 1)
    assert [(each.game, each.reason) for each in account.shortened_games] == [("data/c.sgf", "move 9, C4, is illegal")]
    causes = [
        "repeats data/a.sgf",
        "cut short",
        "no game",
        "cut short",
        "not a game of Go",
        "'21'",
        "no moves",
        "9 lines",
    ]
    for remark, cause in zip(account.skipped_games, causes, strict=True):
        assert cause in remark.reason
    assert account.skipped_games[-1].game == "data/f.sgf#6"
    assert miai.inspect("data").games_by_size == {5: 3, 9: 1}


def test_a_game_gives_its_positions_up_to_a_move_that_is_no_point():
    account = miai.inspect(*written(a_sgf=PLAIN.replace(b"B[]", b"B[??]")))
    assert account.positions == 2
    assert "'??' is not a point" in account.shortened_games[0].reason


def test_archives_are_read_in_place_and_a_damaged_one_ends_nothing():
    a, b, c, d, e = games_of(5)
    inner = zip_of(
        {"../B.SGF": b, "__MACOSX/._B.SGF": b"\0", "deep.tgz": tar_of({"c.sgf.gz": gzip.compress(c)}, "w:gz")}
    )
    files = {
        "a_tar_xz": tar_of({"a.sgf": a, "in.zip": inner, "x.png": b"?"}, "w:xz"),
        "b_zip": b"no zip",
        "c_7z": b"7z",
    }
    files |= {"d_tar_gz": tar_of({"d.sgf": d}, "w:gz")[:60], "e_sgf": e}
    account = miai.inspect(*written(**files))
    assert account.games == 4
    assert [each.game for each in account.skipped_games] == ["data/b.zip", "data/c.7z", "data/d.tar.gz"]
    assert len(list(Path().rglob("*"))) == 1 + len(files)


def test_archives_past_the_limits_are_refused(monkeypatch):
    nested = PLAIN, "a.sgf"
    for _ in range(4):
        nested = zip_of({nested[1]: nested[0]}), "a.zip"
    monkeypatch.setattr(archives, "MAX_FILE_BYTES", 100_000)
    data = written(a_zip=nested[0], b_sgf_gz=gzip.compress(b" " * 200_000))
    deep, large = miai.inspect(*data).skipped_games
    assert "3 deep" in deep.reason
    assert "larger than" in large.reason
    monkeypatch.setattr(archives, "MAX_TOTAL_BYTES", 50_000)
    with pytest.raises(miai.UserError, match="unpack to more than"):
        miai.inspect(*data)


def test_games_are_split_whole_and_by_their_contents():
    texts = games_of(200)
    parts = [read_records(written(a_sgf=b"".join(texts)), 5)[0].split()]
    Path("data/a.sgf").write_bytes(b"".join(reversed(texts)))
    parts.append(read_records([Path("data")], 5)[0].split())
    (learned, chosen), again = ([{p.pick([n]).steps.tobytes() for n in range(len(p))} for p in each] for each in parts)
    assert [learned, chosen] == again
    assert chosen
    assert not learned & chosen
    assert 170 < len(learned) < 200 - len(chosen)


def test_a_lone_game_is_learned_from_whatever_its_key():
    for key, part in itertools.product(range(100), (0, 1)):
        assert len(Records.of([np.array([6])], [1], [key]).split()[part]) == 1
