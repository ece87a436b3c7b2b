"""`record`, and reading demonstrations."""

import json
import warnings
import zipfile
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tasks
from hypothesis import given
from hypothesis import strategies as st
from typer.testing import CliRunner

import miai
from miai import UserError
from miai.cli.commands import app
from miai.environments.demonstrations.files import load_demonstrations
from miai.environments.demonstrations.npz import write_npz
from miai.environments.demonstrations.text import write_csv
from miai.environments.mdp_reading import read_mdp
from miai.environments.sources import find_source
from miai.environments.spaces import stack_observations

CAR = find_source("MountainCar-v0")
CLEAN = "episode,observation_0,observation_1,action\n0,-0.5,0.01,2\n0,-0.25,-0.02,0\n1,0.5,0,1\n"
STEPS = {"observation": np.array([[-0.5, 0.01], [-0.25, -0.02], [0.5, 0]], np.float32), "action": np.array([2, 0, 1])}


def load(*paths, source=CAR, mdp=None):
    return load_demonstrations([Path(path) for path in paths], source, mdp)


def from_text(text, encoding="utf-8", **options):
    Path("demos.csv").write_bytes(text.encode(encoding))
    return load("demos.csv", **options)


def test_a_recording_is_the_models_episodes_in_order_in_either_format():
    options = {"episodes": 3, "settings": {"env.max_episode_steps": 20}}
    result = miai.record("dqn-cartpole", out="demos.npz", **options)
    miai.record("dqn-cartpole", out="demos.csv", **options)
    file = np.load("demos.npz")
    assert (result.steps, result.score.mean, file["format"], file["environment"]) == (60, 20, 1, "CartPole-v1")
    assert file["episode"].tolist() == np.repeat(range(3), 20).tolist() and file["reward"].sum() == 60
    assert np.flatnonzero(file["truncated"]).tolist() == [19, 39, 59] and not file["terminated"].any()
    assert np.array_equal(miai.load("dqn-cartpole").predict(file["observation"])["action"], file["action"])
    env = gymnasium.make("CartPole-v1").unwrapped
    for row in range(20, 39):
        env.state = file["observation"][row].astype(float)
        np.testing.assert_allclose(env.step(file["action"][row])[0], file["observation"][row + 1], atol=1e-6)
    np.testing.assert_equal(*(load(name, source=find_source("CartPole-v1")) for name in ("demos.npz", "demos.csv")))


def test_inspect_counts_demonstrations_without_their_environment():
    Path("demos").mkdir()
    Path("demos/a.csv").write_text(CLEAN)
    write_npz(Path("demos/b.npz"), STEPS | {"truncated": np.array([True, True, False])}, "MountainCar-v0")
    one, both = miai.inspect("demos/a.csv"), json.loads(CliRunner().invoke(app, ["inspect", "demos", "--json"]).stdout)
    assert (one.episodes, one.steps, one.shapes) == (2, 3, {"episode": (), "observation": (2,), "action": ()})
    assert (both["files"], both["episodes"], both["steps"], both["environments"]) == (2, 5, 6, ["MountainCar-v0"])
    assert "observation [2], action" in CliRunner().invoke(app, ["inspect", "demos/b.npz"]).stdout
    np.savez("other.npz", weights=np.zeros(3))
    Path("bare.csv").write_text("0.5,0,1\n")
    for name, cause in (("other.npz", "has no action. It has: weights"), ("bare.csv", "no header")):
        with pytest.raises(UserError, match=cause):
            miai.inspect(name)


def test_accuracy_is_the_share_of_the_actions_that_a_model_would_take():
    miai.record("dqn-cartpole", out="demos.npz", episodes=3, settings={"env.max_episode_steps": 100})
    arrays = dict(np.load("demos.npz"))
    arrays["action"][100:130] ^= 1
    np.savez("demos.npz", **arrays)
    result = miai.evaluate("dqn-cartpole", data="demos.npz")
    assert (result.accuracy, result.positions, result.returns) == (0.9, 300, [1, 0.7, 1])
    assert str(miai.evaluate("dqn-cartpole", data="demos.npz", episodes=2)).startswith("85.0% of the actions in 200")


def test_the_command_samples_and_overwrites_nothing():
    def record(*words):
        return CliRunner().invoke(app, ["record", *words, "--episodes", "1", "--json"])

    assert json.loads(record("reinforce-cartpole", "--sample", "--out", "demos.npz").stdout)["episodes"] == 1
    file = np.load("demos.npz")
    assert (miai.load("reinforce-cartpole").predict(file["observation"])["action"] != file["action"]).any()
    for words, message in (
        (("dqn-cartpole", "--out", "demos.npz"), "exists"),
        (("dqn-cartpole", "--out", "demos.pkl"), ".npz or .csv"),
        (("dqn-cartpole", "--out", "new.npz", "--sample"), "cannot sample"),
        (("alphazero-connect4", "--out", "new.npz"), "match --records"),
    ):
        assert (failed := record(*words)).exit_code == 2 and message in failed.stderr
    assert [path.name for path in Path().iterdir()] == ["demos.npz"]


@pytest.mark.parametrize("continuous", [False, True])
@pytest.mark.parametrize("space", ["box", "scalar", "multi-discrete", "multi-binary", "tuple", "dict"])
def test_every_space_survives_both_formats(space, continuous):
    source, env = find_source("Noise-v0", {"space": space, "continuous": continuous}), tasks.Noise(space, continuous)
    steps = stack_observations(source.task.parts, [env.reset(seed=seed)[0] for seed in range(3)])
    steps["action"] = np.array([env.action_space.sample() for _ in range(3)])
    write_npz(Path("a.npz"), steps, "Other-v0")
    write_csv(Path("b.CSV"), steps)
    loaded = load(".", source=source)
    for name, values in steps.items():
        assert np.array_equal(loaded[name], np.concatenate([values, values]))


@pytest.mark.parametrize(
    "text",
    [
        CLEAN,
        "\t" + CLEAN.replace("\n", " \t\n\t").replace(",", ",\t"),
        "\ufeff" + CLEAN.upper().replace("\n", "\r\n").replace(",", " , ") + "\r\n,,,\r\n",
        "My run\n\n" + CLEAN.replace(",", ";").replace(".", ","),
        "# " + CLEAN.replace(",", "\t"),
        CLEAN.replace("\n1,", "\nepisode,observation_0,observation_1,action\n1,"),
        ",Action,obs[1],obs[0],next_obs_0,note,done\n0,2.0,1e-2,-.5,9,a,False\n1,0,-0.02,-0.25,9,,TRUE\n2,1,0,0.5,9,b,1",
        "step,position,velocity,action,reward,episode\n0,-0.5,0.01,2,-1,7\n1,-0.25,-0.02,0,-1,7\n0,0.5,0,1,-1,3\n",
        'state,action,done\n"[-0.5, 0.01]",[2],0\n[-0.25 -0.02],0,1\n"(0.5, 0.)",1,1\n',
    ],
    ids=range(9),
)
def test_a_csv_reads_the_same_however_it_was_saved(text):
    np.testing.assert_equal(from_text(text), STEPS | {key: [False, True, True] for key in ("terminated", "last")})


def test_the_least_that_a_file_needs():
    np.savez("demos.npz", obs=STEPS["observation"], acts=STEPS["action"][:, None], infos=np.array([{}] * 3))
    for loaded in (load("demos.npz"), from_text("-0.5,0.01,2\n-0.25,-0.02,0\n0.5,0,1\n")):
        np.testing.assert_equal(loaded, STEPS | {"terminated": [False] * 3, "last": [False, False, True]})


def test_an_end_at_the_time_limit_is_no_termination():
    loaded = from_text(CLEAN, source=find_source("MountainCar-v0", {"max_episode_steps": 2}))
    assert loaded["terminated"].tolist() == [False, False, True]


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("-0.02,0", "-0.02,3", "line 3: action is 3, and MountainCar-v0 has whole numbers from 0 to 2"),
        ("-0.02,0", "-0.02,0.5", "line 3: action is 0.5"),
        ("\n1,0.5,0,", "\n\n1,0.5,4,", r"line 5: observation\[1\] is 4, .* from -0.07 to 0.07"),
        ("-0.25", "nan", r"line 3: observation\[0\] is nan"),
        ("-0.25", "", "line 3: observation_0 is '', which is not a number"),
        ("-0.25", "(0.25)", "line 3: observation_0 is '.0.25.', which is not a number"),
        ("\n1,", "\n#N/A,", "line 4: episode is '#N/A'"),
        ("-0.25,", "", "line 3: it has 3 cells, and the first row has 4"),
        ("-0.25", "-0,25", "line 3: it has 5 cells"),
        ("observation_1", "speed", "line 2: the observation has 1 numbers, in the columns observation_0, .* have 2"),
        ("action", "push", "line 2: no header above it names a column action"),
        (CLEAN, "observation_0,observation_1,action\n", "holds no steps"),
        (CLEAN, "action\n1\n", "has no observation"),
    ],
)
def test_a_bad_csv_is_refused_with_its_line(old, new, message):
    with pytest.raises(UserError, match=message):
        from_text(CLEAN.replace(old, new))


@given(st.lists(st.sampled_from([*'01,;\n"[]-.#\0 ', "action", "obs", "obs_1", "done", "1e99"]), max_size=14))
def test_any_text_is_read_or_refused(tmp_path_factory, pieces):
    (path := tmp_path_factory.mktemp("text") / "demos.csv").write_text("".join(pieces))
    try:
        assert miai.inspect(path).steps
    except UserError as error:
        assert str(path) in str(error)
    try:
        assert load(path)["observation"].shape[1:] == (2,)
    except UserError as error:
        assert str(path) in str(error)


@pytest.mark.parametrize(
    ("arrays", "message"),
    [
        ({"action": [2, 0, -1]}, r"row 2 \(counted from 0\): action is -1"),
        ({"observation": np.zeros((3, 4))}, r"row 0 .* shape \(4,\), and the environment's has \(2,\)"),
        ({"observation": np.zeros((4, 2))}, "4 rows of observation for 3 actions"),
        ({"action": ["a", "b", "c"]}, "must hold numbers"),
        ({"action": np.array([2, 0, 1], object)}, "no .npz of plain arrays"),
        ({"terminated": [0, 2, 0]}, "row 1 .* terminated is 2"),
        ({"format": 2}, "later miai"),
    ],
)
def test_a_bad_npz_is_refused_with_its_row(arrays, message):
    np.savez("demos.npz", **STEPS | arrays)
    with pytest.raises(UserError, match=message):
        load("demos.npz")


def test_what_is_no_demonstration_is_refused():
    write_npz(Path("whole.npz"), STEPS, CAR.name)
    Path("cut.npz").write_bytes(Path("whole.npz").read_bytes()[:-30])
    with zipfile.ZipFile("open.npz", "w") as archive:
        archive.writestr("action.npy", b"\x93NUMPY\1\0\2\0{\n")
    with pytest.raises(UserError, match=r"no \.npz"):
        load("open.npz")
    Path("empty").mkdir()
    Path("demos.pkl").touch()
    for path, message in (("cut.npz", "no .npz"), ("empty", "holds no .npz"), ("demos.pkl", "a .npz or .csv file")):
        with pytest.raises(UserError, match=message):
            load(path)


def test_a_mask_is_kept_and_obeyed():
    source, text = find_source("Masked-v0"), "obs,action,action_mask\n0,2,[1 1 1]\n1,1,[1 1 0]\n"
    assert from_text(text, source=source)["action_mask"].tolist() == [[1, 1, 1], [1, 1, 0]]
    with pytest.raises(UserError, match="line 3: action is 2, which its action_mask forbids"):
        from_text(text.replace("1,1,", "1,2,"), source=source)


def test_on_a_model_each_step_must_follow_and_ends_need_no_marks():
    Path("maze.txt").write_text("S.G\n#..")
    source = find_source("Maze-v0", {"file": "maze.txt"})
    options = {"source": source, "mdp": read_mdp(source)}
    assert from_text("0,1\n1,1\n0,1\n1,2\n", **options)["last"].tolist() == [False, True, False, True]
    for text, message in (("0,1\n4,1\n", "line 2: .* from state 0 to 4"), ("0,1\n3,1\n", "line 2: .* in state 3")):
        with pytest.raises(UserError, match=message):
            from_text(text, **options)


@pytest.mark.parametrize(
    ("env_id", "options"), [("Taxi-v4", {"max_episode_steps": 4}), ("Noise-v0", {"space": "tuple"})]
)
def test_a_minari_data_set_loads(monkeypatch, env_id, options):
    import minari
    from minari.data_collector import EpisodeBuffer

    monkeypatch.setenv("MINARI_DATASETS_PATH", str(Path("sets").resolve()))
    env, source, buffers, seen, actions = gymnasium.make(env_id, **options), find_source(env_id, options), [], [], []
    for seed in range(2):
        (observation, info), over = env.reset(seed=seed), False
        observations, masks, flags = [observation], [info.get("action_mask")], []
        while not over:
            actions.append(env.action_space.sample(info.get("action_mask")))
            observation, _, *ends, info = env.step(actions[-1])
            observations, masks, flags, over = (
                [*observations, observation],
                [*masks, info.get("action_mask")],
                [*flags, ends],
                any(ends),
            )
        seen += observations[:-1]
        columns = tuple(map(list, zip(*observations, strict=True))) if isinstance(observation, tuple) else observations
        terminations, truncations = np.array(flags).T
        infos = {"action_mask": masks} if source.task.masked else {}
        buffers.append(
            EpisodeBuffer(
                seed, None, None, columns, actions[-len(flags) :], [0] * len(flags), terminations, truncations, infos
            )
        )
    with warnings.catch_warnings(action="ignore"):
        spaces = {"observation_space": env.observation_space, "action_space": env.action_space}
        minari.create_dataset_from_buffers("own/test-v0", buffers, **spaces)
    loaded = load("sets/own/test-v0", source=source)
    assert loaded["action"].tolist() == actions and loaded["last"].sum() == 2
    assert loaded["terminated"].sum() == (0 if source.task.masked else 2)
    summary = miai.inspect("sets/own/test-v0")
    assert (summary.episodes, summary.steps) == (2, len(actions))
    for name, values in stack_observations(source.task.parts, seen).items():
        assert np.array_equal(loaded[name], values)
    if source.task.masked:
        assert np.array_equal(loaded["action_mask"], [env.unwrapped.action_mask(state) for state in seen])
        with pytest.raises(UserError, match=r"episode 0, step 0: observation is \d+, and FrozenLake-v1 has"):
            load("sets/own/test-v0", source=find_source("FrozenLake-v1"))

    Path("sets/own/test-v0/data/metadata.json").write_text('{"env_spec": "{}"}')
    with pytest.raises(UserError, match="does not state the spaces"):
        load("sets/own/test-v0", source=source)
