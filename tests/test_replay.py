import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from miai import UserError
from miai.agents.prioritized_replay import PrioritizedReplay
from miai.agents.rollout import EpisodeRollout
from miai.agents.uniform_replay import UniformReplay
from miai.core.records import DiscreteActions, Part, Step, Task
from miai.environments.atari import SCREEN

# A frame is two bytes, which number it.
FRAMES = Task((Part("observation", (1, 2, 4), "uint8"),), DiscreteActions(5), stacks_frames=True)
GAMMA = 0.5


class NaiveGames:
    """Makes up episodes, and keeps each whole, as (stack, action, reward, terminal) lists."""

    def __init__(self, size, seed, ending=0.25):
        self.rng, self.ending, self.frames, self.episodes = np.random.default_rng(seed), ending, 0, []
        self.current = [self._begin() for _ in range(size)]

    def _push(self, stack):
        self.frames += 1
        return np.concatenate([stack[..., 1:], np.array(divmod(self.frames, 256), np.uint8).reshape(1, 2, 1)], -1)

    def _begin(self):
        self.episodes.append([(self._push(np.zeros((1, 2, 4), np.uint8)), None, None, False)])
        return self.episodes[-1]

    def observation(self):
        return {"observation": np.stack([episode[-1][0] for episode in self.current])}

    def play(self, replay, steps):
        size = len(self.current)
        for _ in range(steps):
            action, reward = self.rng.integers(5, size=size), self.rng.integers(-3, 4, size).astype(float)
            ended = self.rng.random(size) < self.ending
            terminated, life_lost = ended & (self.rng.random(size) < 0.5), ~ended & (self.rng.random(size) < 0.1)
            for episode, *arrival in zip(self.current, action, reward, terminated | life_lost, strict=True):
                episode.append((self._push(episode[-1][0]), *arrival))
            successor = self.observation()
            self.current = [self._begin() if over else e for e, over in zip(self.current, ended, strict=True)]
            step = Step(reward, terminated, ended & ~terminated, life_lost, successor, self.observation())
            replay.add(action, step, terminated | life_lost)

    def transitions(self, n_steps, capacity):
        expected = {}
        for episode in self.episodes:
            for index, (stack, *_) in enumerate(episode[:-1]):
                total, discount = 0.0, 1.0
                for last, _, reward, terminal in episode[index + 1 : index + 1 + n_steps]:  # noqa: B007
                    total, discount = total + discount * reward, 0.0 if terminal else discount * GAMMA
                    if terminal:
                        break
                if 256 * int(stack[0, 0, -1]) + int(stack[0, 1, -1]) > self.frames - capacity:
                    expected[stack.tobytes()] = (episode[index + 1][1], total, discount, last.tobytes())
        return expected


def make_replay(prioritized, envs, capacity, n_steps=1, exponent=0.5):
    shape = FRAMES, envs, capacity, n_steps, GAMMA, np.random.default_rng(0)
    return PrioritizedReplay(*shape, exponent) if prioritized else UniformReplay(*shape)


def filled(prioritized, envs, capacity, n_steps, steps, seed=0):
    replay, games = make_replay(prioritized, envs, capacity, n_steps), NaiveGames(envs, seed)
    replay.start(games.observation())
    games.play(replay, steps)
    return replay, games


def sampled(replay):
    batch = {name: array[0] for name, array in replay.sample(1, 2000)[1].items()}
    rows = zip(*(batch[n] for n in ("observation", "action", "reward", "discount", "next_observation")), strict=True)
    return {
        stack.tobytes(): (action, reward, discount, last.tobytes()) for stack, action, reward, discount, last in rows
    }


@given(st.booleans(), st.integers(1, 4), st.integers(32, 60), st.integers(1, 5), st.integers(1, 90), st.integers(0, 99))
def test_samples_equal_a_naive_buffers(prioritized, envs, capacity, n_steps, steps, seed):
    replay, games = filled(prioritized, envs, capacity, n_steps, steps, seed)
    assert sampled(replay) == games.transitions(n_steps, capacity)


@given(st.booleans(), st.lists(st.integers(1, 40), min_size=1, max_size=5))
def test_a_replay_restored_from_its_increments_is_the_same(prioritized, stretches):
    replay, games = filled(prioritized, 3, 40, 3, 0)
    saved, count = [], 0
    for steps in stretches:
        games.play(replay, steps)
        rows = list(replay.rows_since(count))
        assert sum(stop - start for start, stop, _ in rows) <= replay.count - count
        saved += [(start, {name: array.copy() for name, array in columns.items()}) for start, _, columns in rows]
        count = replay.count
    restored = make_replay(prioritized, 3, 40, 3)
    restored.restore(replay.state(), saved)
    assert sampled(restored) == games.transitions(3, 40)

    # The episodes that were in progress are not joined to the new ones.
    games.current = [games._begin() for _ in range(3)]
    restored.start(games.observation())
    games.play(restored, 4)
    assert sampled(restored) == games.transitions(3, 40)


@given(st.booleans(), st.integers(1, 30), st.integers(0, 30), st.integers(0, 20))
def test_a_replay_that_lost_its_older_rows_gives_only_true_transitions(prioritized, before, after, later):
    replay, games = filled(prioritized, 3, 40, 3, before)
    restored = make_replay(prioritized, 3, 40, 3)
    restored.lost = replay.count
    games.play(replay, after)
    restored.restore(replay.state(), [(start, columns) for start, _, columns in replay.rows_since(restored.lost)])
    games.current = [games._begin() for _ in range(3)]
    restored.start(games.observation())
    games.play(restored, later)
    assert restored.is_refilling(0) == (restored.count - restored.lost < 24)
    if not restored.is_refilling(0):
        # Frames from before the loss are blank, so only the newest of each stack is compared.
        found, expected = (
            {stack[3::4]: (*rest, last[3::4]) for stack, (*rest, last) in transitions.items()}
            for transitions in (sampled(restored), games.transitions(3, min(40, restored.count - restored.lost)))
        )
        assert found == expected


@given(st.booleans(), st.integers(1, 3), st.lists(st.tuples(st.booleans(), st.integers(1, 6)), min_size=1, max_size=9))
def test_excerpts_from_two_actors_give_each_transition_once_and_whole(prioritized, envs, orders):
    actors = [filled(False, envs, 16 * envs, 1, 0, seed) for seed in (0, 1)]
    # So that no frame of one is a frame of the other.
    actors[1][1].frames = 10_000
    actors[1][1].episodes.clear()
    actors[1][1].current = [actors[1][1]._begin() for _ in range(envs)]
    actors[1][0].start(actors[1][1].observation())
    learner, small = make_replay(prioritized, envs, 1000), make_replay(prioritized, envs, 16 * envs)
    for which, steps in orders:
        own, games = actors[which]
        first = own.count
        games.play(own, steps)
        learner.extend(own.excerpt(first))
        small.extend(own.excerpt(first))
    expected = actors[0][1].transitions(1, 10**6) | actors[1][1].transitions(1, 10**6)
    restored = make_replay(prioritized, envs, 1000)
    restored.restore(learner.state(), [(start, columns) for start, _, columns in learner.rows_since(0)])
    for replay in (learner, restored):
        assert len(replay.newest(1000)["reward"]) == len(expected) == envs * sum(steps for _, steps in orders)
        assert sampled(replay) == expected
    assert sampled(small).items() <= expected.items()


def test_uniform_replay_is_uniform():
    replay, _ = filled(False, 2, 32, 1, 50)
    counts = np.unique(replay.sample(10, 10_000)[0], return_counts=True)[1]
    np.testing.assert_allclose(counts, counts.mean(), rtol=0.08)


def test_priorities_set_the_frequencies_and_the_weights_undo_them():
    replay, games = make_replay(True, 1, 32), NaiveGames(1, 0, ending=0)
    replay.start(games.observation())
    games.play(replay, 3)
    replay.reprioritize(np.arange(3), np.array([1.0, -4.0, 25.0]))
    np.testing.assert_allclose(np.bincount(replay.sample(10, 800)[0].ravel()), [1000, 2000, 5000], atol=20)
    np.testing.assert_allclose(replay.weights(np.arange(3), 1.0), [1, 1 / 2, 1 / 5], rtol=1e-5)
    np.testing.assert_allclose(replay.weights(np.array([1, 2]), 0.5), [1, np.sqrt(2 / 5)], rtol=1e-5)
    games.play(replay, 1)
    np.testing.assert_allclose(replay.weights(np.array([0, 3]), 1.0), [1, 1 / 5], rtol=1e-5)


def test_an_atari_step_costs_one_frame():
    task = Task((SCREEN,), DiscreteActions(6), stacks_frames=True)
    replay = UniformReplay(task, 1, 100, 1, 0.99, np.random.default_rng(0))
    replay.start({"observation": np.zeros((1, 84, 84, 4), np.uint8)})
    ((_, _, columns),) = replay.rows_since(0)
    assert 84 * 84 <= sum(array.nbytes for array in columns.values()) < 7100
    with pytest.raises(UserError, match=r"needs 70\d{3}.\d GB.*agent.replay_size"):
        UniformReplay(task, 1, 10**10, 1, 0.99, np.random.default_rng(0))


@given(st.integers(1, 4), st.integers(1, 8), st.integers(0, 99))
def test_a_rollout_holds_whole_episodes_cut_at_the_horizon(envs, horizon, seed):
    rollout, games = EpisodeRollout(FRAMES, envs, horizon), NaiveGames(envs, seed)
    rollout.start(games.observation())
    games.play(rollout, 30)
    expected = set()
    for episode in games.episodes:
        for start in range(0, len(episode) - 1, horizon):
            piece = episode[start : start + horizon + 1]
            if len(piece) > horizon or not any(episode is going for going in games.current):
                expected.add((b"".join(row[0].tobytes() for row in piece), tuple(row[2] for row in piece[1:])))

    restored = EpisodeRollout(FRAMES, envs, horizon)
    restored.restore(rollout.state(), ())
    assert restored.episodes == len(expected)
    steps, finals = restored.drain()
    pieces = np.split(np.arange(len(steps["last"])), steps["last"].nonzero()[0][:-1] + 1)
    assert expected == {
        (steps["observation"][rows].tobytes() + final.tobytes(), tuple(steps["reward"][rows]))
        for rows, final in zip(pieces, finals["observation"], strict=True)
    }
    assert restored.episodes == 0
