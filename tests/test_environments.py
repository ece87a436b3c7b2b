from contextlib import closing
from pathlib import Path

import gymnasium
import numpy as np
import pytest
import tasks
from gymnasium import spaces

from miai import MiaiError, NotFinite, UserError
from miai.core.hardware import core_count
from miai.core.seeds import Purpose, seeds_for
from miai.core.user_module import load_module
from miai.environments import atari
from miai.environments.sources import find_source
from miai.environments.spaces import describe_actions, describe_observations
from miai.pipelines.episodes import Arena


@pytest.mark.parametrize("workers", [0, 2])
def test_a_batch_equals_plain_loops(workers):
    actions = np.random.default_rng(0).integers(-1, 2, (40, 3))
    with closing(find_source("Counter-v0", workers=workers).open(3)) as batch:
        first = batch.reset([5, 6, 7])
        steps = [batch.step(action) for action in actions]
    assert any(step.terminated.any() for step in steps) and any(step.truncated.any() for step in steps)
    for row in range(3):
        env = tasks.Counter()
        np.testing.assert_array_equal(first["observation"][row], env.reset(seed=5 + row)[0])
        for action, step in zip(actions, steps, strict=True):
            observation, *outcome, _ = env.step(action[row])
            np.testing.assert_array_equal(step.successor["observation"][row], observation)
            assert [step.reward[row], step.terminated[row], step.truncated[row]] == outcome
            observation = env.reset()[0] if outcome[1] or outcome[2] else observation
            np.testing.assert_array_equal(step.observation["observation"][row], observation)


def test_a_slow_environment_gets_processes():
    assert find_source("Counter-v0", {"delay": 0.002}).workers == (core_count() if core_count() > 1 else 0)


def test_workers_get_the_users_module_and_survive_its_prints(tmp_path):
    (tmp_path / "doubling.py").write_text(
        "import gymnasium\n"
        "def wrap_environment(env):\n"
        "    print('wrapping')\n"
        "    return gymnasium.wrappers.TransformReward(env, lambda reward: 2 * reward)\n"
    )
    with closing(find_source("CartPole-v1", module=load_module("doubling.py"), workers=1).open(2)) as batch:
        batch.reset([0, 1])
        assert batch.step(np.array([0, 1])).reward.tolist() == [2, 2]


@pytest.mark.parametrize("workers", [0, 1])
@pytest.mark.parametrize("bad", ["reward", "observation"])
def test_a_nan_from_the_environment_is_named(bad, workers):
    with closing(find_source("Counter-v0", {"bad_step": 9, "bad": bad}, workers=workers).open(1)) as batch:
        batch.reset([0])
        with pytest.raises(NotFinite, match=bad):
            for _ in range(9):
                batch.step(np.array([0]))


def test_a_worker_that_fails_or_dies_is_reported():
    source = find_source("Counter-v0", {"bad_step": 9, "bad": "raise"}, workers=1)
    with closing(source.open(1)) as batch, pytest.raises(MiaiError, match="the simulator broke"):
        batch.reset([0])
        for _ in range(9):
            batch.step(np.array([0]))
    with closing(source.open(1)) as batch, pytest.raises(MiaiError, match="died"):
        batch.reset([0])
        batch._shares[0][0]._process.kill()
        batch.step(np.array([0]))


def test_input_names_follow_the_spaces():
    assert [p.name for p in describe_observations(tasks.SPACES["tuple"]())] == [f"observation_{i}" for i in range(3)]
    names = {part.name for part in describe_observations(tasks.SPACES["dict"]())}
    assert names == {"observation_goal_pose", "observation_arm_eye"}


@pytest.mark.parametrize(
    ("describe", "space", "message"),
    [
        (describe_observations, spaces.Text(5), "not supported"),
        (describe_observations, spaces.Discrete(10**7), "too many"),
        (describe_observations, spaces.Dict(a=spaces.Discrete(2), A=spaces.Discrete(2)), "same input name"),
        (describe_actions, spaces.MultiBinary(2), "No algorithm"),
    ],
)
def test_unsupported_spaces_are_refused(describe, space, message):
    with pytest.raises(UserError, match=message):
        describe(space)


def test_an_observation_of_the_wrong_shape_is_not_broadcast():
    def make():
        return gymnasium.wrappers.TransformObservation(tasks.Counter(), lambda observation: observation[:1], None)

    with pytest.raises(UserError, match=r"shape \(1,\), but the observation space says \(2,\)"):
        find_source(make)


@pytest.mark.parametrize(
    ("members", "message"),
    [
        ({"reset": lambda *_, **__: np.zeros(2)}, r"reset must return \(observation, info\).*returned ndarray"),
        ({"step": lambda *_: (np.zeros(2), 0.0, False, {})}, r"terminated, truncated.*\(ndarray, float, bool, dict\)"),
        ({"step": lambda *_: (np.zeros(2), [1, 2], False, False, {})}, "one number as the reward"),
        ({"step": lambda *_: np.ones(2).reshape(3)}, r"ValueError.*\(test_environments.py, line"),
        ({"step": lambda *_: np.stack([])}, r"ValueError.*\(test_environments.py, line"),
    ],
)
def test_a_slip_in_an_environment_is_named(members, message):
    with pytest.raises(UserError, match=message):
        find_source(type("Slip", (tasks.Counter,), members))


def test_a_discrete_observation_outside_its_space_is_refused_unless_it_is_the_last():
    class Walk(gymnasium.Env):
        observation_space, action_space = spaces.Dict(place=spaces.Discrete(3, start=1)), spaces.Discrete(2)

        def reset(self, **_):
            self.place = 1
            return {"place": 1}, {}

        def step(self, action):
            self.place += 1
            return {"place": self.place}, 0.0, bool(action), False, {}

    batch = find_source(Walk, workers=0).open(2)
    batch.reset([0, 1])
    for actions in ([0, 0], [0, 0], [1, 1], [0, 0], [0, 1]):
        batch.step(np.array(actions))
    with pytest.raises(UserError, match="observation_place is 4, but the observation space goes from 1 to 3"):
        batch.step(np.array([0, 0]))


@pytest.mark.parametrize(
    ("members", "place"),
    [
        ({"reset": lambda *_, **__: (np.zeros(2), {"legal_actions": [0]})}, "info['legal_actions']"),
        ({"action_masks": lambda _: [True, True]}, "The method action_masks"),
        ({}, None),
    ],
)
def test_a_mask_in_another_librarys_place_is_pointed_out(members, place, caplog):
    find_source(type("Elsewhere", (tasks.Counter,), {"step": lambda *_: (np.zeros(2), 0, False, False, {})} | members))
    assert [message.partition(" is not used")[0] for message in caplog.messages] == [place] * bool(place)


def test_a_misspelt_function_in_a_module_is_pointed_out(caplog):
    Path("slip.py").write_text("def build_netwrok(shape): ...\ndef build_block(): ...\ndef reward(): ...")
    module = load_module("slip.py")
    assert caplog.messages == ["slip.py defines build_netwrok, which miai does not call. Did you mean build_network?"]
    with pytest.raises(UserError, match=r"gymnasium.register\('Slip-v0'"):
        find_source("Slip-v0", module=module)


def test_a_mask_that_allows_nothing_is_refused():
    class Stuck(tasks.Masked):
        def reset(self, **options):
            return super().reset(**options)[0], {"action_mask": np.zeros(3)}

    with pytest.raises(UserError, match="at least one"):
        find_source(Stuck, workers=0).open(1).reset([0])


def test_evaluation_caps_an_endless_episode_and_scores_each_seed_alone():
    def always(action):
        return lambda batch: {"action": np.full(len(batch["observation"]), action)}

    endless = Arena(find_source("Endless-v0", workers=0)).score(always(0), [1, 2], 50)
    assert (endless.returns, endless.capped) == ([50, 50], 2)

    expected = []
    for seed in range(45):
        env = tasks.Counter()
        env.reset(seed=seed)
        expected.append(sum(range(2, env.length + 2)))
    score = Arena(find_source("Counter-v0", workers=0)).score(always(1), range(45), 50)
    assert (score.returns, score.capped) == (expected, 0)


def test_neighbouring_seeds_and_purposes_share_no_episodes():
    streams = [seeds_for(purpose, seed, 50) for purpose in Purpose for seed in (0, 1)]
    assert len({seed for stream in streams for seed in stream}) == 50 * len(streams)
    assert seeds_for(Purpose.SCORING, 3, 50)[:7] == seeds_for(Purpose.SCORING, 3, 7)


@pytest.mark.parametrize(("env_id", "sticky"), [("PongNoFrameskip-v4", 0), ("ALE/Pong-v5", 0.25)])
def test_an_atari_id_keeps_its_meaning(env_id, sticky):
    options = atari.emulator_options(gymnasium.spec(env_id), {})
    assert (options["repeat_action_probability"], options["frameskip"], options["noop_max"]) == (sticky, 4, 30)


def test_an_atari_id_that_cannot_keep_its_meaning_is_refused():
    with pytest.raises(UserError, match="PongNoFrameskip-v4"):
        find_source("Pong-v4")


def test_an_atari_game_equals_the_single_emulators():
    """Space Invaders has lives, and rewards above 1."""
    name = "SpaceInvadersNoFrameskip-v4"
    batch = find_source(name, {"noop_max": 0}).open(1)
    plain = gymnasium.make(name)
    stack, lives = batch.reset([0])["observation"], plain.reset(seed=0)[1]["lives"]
    assert stack.shape == (1, 84, 84, 4) and not stack[..., :3].any() and stack[..., 3].any()
    rng, rewards, lost = np.random.default_rng(0), [], 0
    while True:
        action = rng.integers(6, size=1)
        step, frames = batch.step(action), [plain.step(action[0]) for _ in range(4)]
        assert step.reward[0] == sum(frame[1] for frame in frames)
        assert step.terminated[0] == frames[-1][2]
        np.testing.assert_array_equal(step.successor["observation"][..., :3], stack[..., 1:])
        rewards.append(step.reward[0])
        lost += step.life_lost[0]
        stack = step.observation["observation"]
        if step.ended[0]:
            break
    assert max(rewards) > 1 and lost == lives - 1 and not stack[..., :3].any()


def test_an_atari_time_limit_truncates():
    source = find_source("PongNoFrameskip-v4", {"max_num_frames_per_episode": 40})
    batch = source.open_to_draw()
    batch.reset([0])
    steps = [batch.step(np.array([0])) for _ in range(source.time_limit)]
    assert [step.truncated[0] for step in steps] == [False] * 9 + [True] and not steps[-1].terminated[0]
    assert batch.render().shape == (210, 160, 3)
