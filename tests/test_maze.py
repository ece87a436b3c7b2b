"""The maze, the models that environments expose, and planning on them."""

from pathlib import Path

import gymnasium
import numpy as np
import pytest
from gymnasium.envs.toy_text.frozen_lake import FrozenLakeEnv

from miai import UserError
from miai.environments.mdp_reading import NoMdp, read_mdp
from miai.environments.sources import find_source

TEXT = "#####\n#S~G#\n#..X#\n#####\n"


def maze(text=TEXT, encoding="utf-8", **options):
    Path("maze.txt").write_bytes(text.encode(encoding))
    return find_source("Maze-v0", {"file": "maze.txt"} | options)


def test_a_step_pays_by_the_cell_that_it_ends_on():
    env = maze().make(draw=True)
    assert env.reset(seed=0)[0] == 6 and env.render().shape == (240, 300, 3)
    assert [env.step(action)[:3] for action in (0, 1, 1)] == [(6, -0.01, False), (7, -0.1, False), (8, 1, True)]
    env.reset()
    assert [env.step(action)[:3] for action in (2, 1, 1)][1:] == [(12, -0.01, False), (13, -1, True)]


def test_slips_are_as_frequent_as_the_model_says():
    env = maze(slip=0.4).make(draw=False)
    assert env.unwrapped.P[6][1] == [(0.6, 7, -0.1, False), (0.2, 6, -0.01, False), (0.2, 11, -0.01, False)]
    ends = [env.reset(seed=seed) and env.step(1)[0] for seed in range(1000)]
    np.testing.assert_allclose(np.bincount(ends)[[7, 6, 11]] / 1000, [0.6, 0.2, 0.2], atol=0.04)


def test_a_start_anywhere_is_one_from_which_a_goal_can_be_reached():
    assert read_mdp(maze("S.GX.\n#.##.\n", start_anywhere=True)).start.tolist() == [1 / 3, 1 / 3] + [0] * 4 + [
        1 / 3,
        0,
        0,
        0,
    ]


@pytest.mark.parametrize(
    "text",
    [
        TEXT.replace("\n", "\r\n"),
        "\n\n" + TEXT.replace("\n", " \t\n") + "\n",
        TEXT.lower().strip(),
        TEXT.replace(".", " "),
    ],
)
def test_a_maze_reads_the_same_however_it_was_saved(text):
    indented = "".join(f"  {line}" for line in text.splitlines(keepends=True))
    for each in (text, indented):
        assert ["".join(row) for row in maze(each, "utf-8-sig").make(False).unwrapped.desc] == TEXT.split()


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (" \n", "is empty"),
        ("\nS.G\n.o.", "line 3: 'o' is no part"),
        ("S.G\n..", "line 2: this row has 2 cells"),
        ("S..", "has no goal"),
        ("..G\n##X\nS..", "line 3: no way leads"),
        ("G#.", "no cell from which"),
        ("G.ß", "'ß' is no part"),
        ("G" + "." * 100_000, "up to 100,000"),
    ],
    ids=range(8),
)
def test_a_bad_maze_is_explained(text, message):
    with pytest.raises(UserError, match=message):
        maze(text)


def test_an_expected_return_is_the_mean_of_episodes():
    source = find_source("FrozenLake-v1", {"max_episode_steps": 20})
    actions, env, total = np.array([0, 3, 3, 3, 0, 0, 0, 0, 3, 1, 0, 0, 0, 2, 1, 0]), source.make(False), 0
    for seed in range(1000):
        state, over = env.reset(seed=seed)[0], False
        while not over:
            state, reward, *ends, _ = env.step(actions[state])
            total, over = total + reward, any(ends)
    assert read_mdp(source).expected_return(actions, 20) == pytest.approx(total / 1000, abs=0.03)


def test_taxis_masks_are_in_its_model():
    source = find_source("Taxi-v4")
    assert read_mdp(source).allowed[123].tolist() == source.make(False).unwrapped.action_mask(123).tolist()
    assert read_mdp(source).reachable().sum() == 400


def leaky():
    env = FrozenLakeEnv()
    env.P[0][2] = env.P[0][2][:2]
    return env


@pytest.mark.parametrize(
    ("env", "options", "message"),
    [
        ("CartPole-v1", {}, "not both Discrete"),
        ("Chain-v0", {}, "no attribute P"),
        ("Taxi-v4", {"fickle_passenger": True}, "led from state"),
        (lambda: gymnasium.wrappers.TransformReward(FrozenLakeEnv(), abs), {}, "wrapper TransformReward"),
        (leaky, {}, r"P\[0\]\[2\] add up to 0.66"),
    ],
)
def test_a_model_that_is_missing_or_untrue_is_not_used(env, options, message):
    with pytest.raises(NoMdp, match=message):
        read_mdp(find_source(env, options))
