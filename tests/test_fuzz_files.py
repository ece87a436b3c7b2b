"""Mutated stored arrays, mazes, demonstrations, config files and assignments."""

import io
import zipfile
from contextlib import suppress
from pathlib import Path

import numpy as np
import pytest
from fuzzing import NUMBERS, as_bytes, fuzz, mutate, mutate_bytes

from miai.core.errors import DamagedFile
from miai.core.files import read_arrays, write_arrays
from miai.environments.demonstrations.files import load_demonstrations
from miai.environments.demonstrations.text import write_csv
from miai.environments.games.catalog import find_game
from miai.environments.maze import BUILT_IN, Maze
from miai.environments.mdp_reading import find_mdp
from miai.environments.sources import find_source
from miai.pipelines.algorithms import all_algorithms
from miai.pipelines.overrides import flatten, merge, parse_assignments, parse_pins, read_config_file
from miai.pipelines.sweeps.records import as_toml
from miai.pipelines.sweeps.spaces import check_choices, check_search, parse_spaces
from miai.pipelines.tasks import game_options


@pytest.mark.filterwarnings("ignore")
def test_no_flipped_bit_or_cut_gives_other_arrays_than_were_stored():
    stored, file = {"zeros": np.zeros(300_000, np.uint8), "count": np.arange(9)}, Path("arrays.zst")
    write_arrays(file, stored)
    whole = file.read_bytes()
    flipped = [(int.from_bytes(whole) ^ 1 << bit).to_bytes(len(whole)) for bit in range(8 * len(whole))]
    for contents in flipped + [whole[:length] for length in range(len(whole))]:
        file.write_bytes(contents)
        with suppress(DamagedFile):
            read = read_arrays(file)
            assert list(read) == list(stored)
            for name, array in stored.items():
                np.testing.assert_array_equal(read[name], array, strict=True)


def test_mazes():
    def make(rng):
        rows = ["".join(rng.choices("#.. ~SsGgX", k=width)) for width in [rng.randint(1, 6)] * rng.randint(1, 6)]
        return as_bytes(mutate(rng, rng.choice((BUILT_IN, "\n".join(rows), "\n".join(rows)))))

    def read(contents):
        Path("maze.txt").write_bytes(contents)
        maze = Maze("maze.txt", slip=0.2)
        assert (maze.desc == "S").sum() == contents.upper().count(b"S")
        maze.reset(seed=0)
        assert all(maze.observation_space.contains(maze.step(action)[0]) for action in range(4))
        maze.render()

    fuzz("mazes", 300, make, read)


def demonstration(source):
    """Six steps of play, as `miai record` would keep them."""
    batch, rows, space = source.open(1), [], source.make(draw=False).action_space
    observation, _ = batch.reset([0]), space.seed(0)
    for _ in range(6):
        action = observation["action_mask"].argmax(axis=1) if source.task.masked else np.array([space.sample()])
        step = batch.step(action)
        ends = {"terminated": step.terminated, "truncated": step.truncated, "episode": np.zeros(1, int)}
        rows.append(observation | {"action": action} | ends)
        observation = step.observation
    return {name: np.concatenate([row[name] for row in rows]) for name in rows[0]}


@pytest.fixture(scope="module")
def tasks():
    """A Box, continuous actions, a Tuple, and masks with a model."""
    sources = [find_source(name, workers=0) for name in ("MountainCar-v0", "Pendulum-v1", "Blackjack", "Taxi")]
    return {source.name: (source, find_mdp(source), demonstration(source)) for source in sources}


def load(tasks, file, case):
    source, mdp, _ = tasks[case[0]]
    Path(file).write_bytes(case[1])
    steps = load_demonstrations([Path(file)], source, mdp)
    assert len({len(values) for values in steps.values()}) == 1 and steps["last"][-1]
    assert all(np.isfinite(values).all() for values in steps.values())
    assert all(steps[part.name].shape[1:] == part.shape for part in source.task.parts)


def test_csv_demonstrations(tasks):
    words = ["action", "obs", "action_mask", "done", "episode", "next_obs", "true", "[1, 2]", "(1,)", '"[0 1]"', "[]"]

    def make(rng):
        write_csv(Path("good.csv"), tasks[name := rng.choice(list(tasks))][2])
        return name, as_bytes(mutate(rng, Path("good.csv").read_text().replace(",", rng.choice(",,,;\t")), words))

    fuzz("CSV", 400, make, lambda case: load(tasks, "demos.csv", case))


def mutate_array(rng, array):
    kinds = ["?", "i1", "u8", ">i4", "f2", "f8", "g", "c8", "U3", "S2", "m8[s]", "O", [("a", "f4")]]
    spiked = array.astype(float)
    spiked.flat[rng.randrange(array.size)] = rng.choice((np.nan, np.inf, -1, 0.5, 2, 1e300, 2**31))
    shapes = [array[:0], array[1:], array[0], array.T, array[:, None], array[..., None][..., :0], array.ravel()]
    return rng.choice((spiked, rng.choice(shapes), array.astype(rng.choice(kinds))))


def test_npz_demonstrations(tasks):
    def make(rng):
        arrays = tasks[name := rng.choice(list(tasks))][2] | {"format": np.ones(1, int)}
        chosen, way = rng.choice(list(arrays)), rng.randrange(6)
        arrays = (
            arrays
            | {"format": np.array(1), "environment": np.array(name)}
            | {chosen: mutate_array(rng, arrays[chosen]) if way < 3 else arrays[chosen]}
        )
        with zipfile.ZipFile(file := io.BytesIO(), "w") as archive:
            for key, array in arrays.items():
                np.save(member := io.BytesIO(), array)
                head, _, data = member.getvalue().partition(b"\n")
                if key == chosen and way == 3:
                    header = as_bytes(mutate(rng, head[10:].decode().strip()))[:9999]
                    head = head[:8] + (len(header) + 1).to_bytes(2, "little") + header
                key = rng.choice(("other", "dones", "obs", "a/action")) if key == chosen and way == 4 else key
                archive.writestr(zipfile.ZipInfo(f"{key}.npy"), head + b"\n" + data, rng.choice((0, 8, 8, 12, 14)))
        return name, mutate_bytes(rng, file.getvalue()) if way == 5 else file.getvalue()

    fuzz("NPZ", 300, make, lambda case: load(tasks, "demos.npz", case))


ALGORITHMS = all_algorithms()
TOML_VALUES = ["true", "none", '""', '"adam"', "[]", "[[1]]", "[1, 0.5]", "{}", "{a = 1}", "1979-05-27", "07:32:00"]


def some_settings(rng):
    """An algorithm, one of its presets, and a few lines of that with the same values or others."""
    algorithm = ALGORITHMS[name := rng.choice(list(ALGORITHMS))]
    lines = as_toml(flatten(algorithm.preset(preset := rng.choice(list(algorithm.presets))))).splitlines()
    lines = rng.sample([*lines, "env = 1", "agent = 1", "env.komi = 6.5", 'env.planes = "paper"'], rng.randint(1, 3))
    if rng.random() < 0.5:
        lines[0] = f"{lines[0].partition('=')[0]}= {rng.choice(rng.choice((NUMBERS, TOML_VALUES)))}"
    return (
        name,
        preset,
        [mutate(rng, line, ["[agent]\n", ".a", "{a="]) if rng.random() < 0.4 else line for line in lines],
    )


def configure(name, preset, settings):
    if "env" in merge(settings):
        find_game("go9", game_options({"env": merge(settings)["env"]}))
    ALGORITHMS[name].job_type().configure(ALGORITHMS[name], merge(ALGORITHMS[name].preset(preset), settings))


def test_config_files():
    def read(case):
        Path("config.toml").write_bytes(as_bytes("\n".join(case[2])))
        configure(*case[:2], read_config_file(Path("config.toml")))

    fuzz("config files", 400, some_settings, read)


def test_assignments():
    fuzz("--set", 400, some_settings, lambda case: configure(*case[:2], parse_assignments(case[2])))


@pytest.mark.parametrize(
    ("option", "read", "good"),
    [
        ("--grid", lambda given: check_choices(parse_spaces("--grid", given)), "network.hidden=[64, 64],0.5,adam"),
        ("--search", lambda given: check_search(parse_spaces("--search", given)), "agent.rate=0.001:1:log"),
        ("--pin", parse_pins, "dqn-cartpole=12"),
    ],
)
def test_other_assignments(option, read, good):
    fuzz(option, 300, lambda rng: [mutate(rng, good, TOML_VALUES)], read)
