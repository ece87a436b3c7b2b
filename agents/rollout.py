"""Experience that is learned from once: whole episodes, or a fixed number of steps."""

from collections.abc import Iterable

import numba
import numpy as np

from ..core.records import Arrays, Step, Task, concatenate, take, under_prefix, with_prefix
from .actions import action_layout
from .replay import Replay

FINAL = "final_"


@numba.njit(cache=True)
def discounted_returns(reward: np.ndarray, stop: np.ndarray, tail: np.ndarray, discount: float) -> np.ndarray:
    """G = r + γ G', where G' is `tail` at a `stop`, and the next step's return elsewhere."""
    returns = np.empty(len(reward), np.float32)
    later = 0.0
    for index in range(len(reward) - 1, -1, -1):
        later = reward[index] + discount * (tail[index] if stop[index] else later)
        returns[index] = later
    return returns


class StepRollout:
    """A fixed number of steps of each environment, with their generalised advantages (Schulman et al. 2016)."""

    def __init__(self, length: int, discount: float, trace_decay: float) -> None:
        self._length, self._discount, self._trace_decay = length, discount, trace_decay
        self._columns: Arrays = {}
        self.steps = 0

    @property
    def steps_left(self) -> int:
        return self._length - self.steps

    def add(self, step: Arrays) -> None:
        """A step has a `reward`, the `value` of its observation, and whatever else the agent wants back.

        Where the return does not go on into the next step, `stop` is set, and `tail` is the value of the rest.
        """
        if not self._columns:
            self._columns = {n: np.empty((len(a), self._length, *a.shape[1:]), a.dtype) for n, a in step.items()}
        for name, array in step.items():
            self._columns[name][:, self.steps] = array
        self.steps += 1

    def drain(self) -> Arrays:
        """The steps, one environment after another, with `advantage` and `return`. Later steps overwrite them."""
        steps = {name: array.reshape(-1, *array.shape[2:]) for name, array in self._columns.items()}
        reward, value, stop, tail = (steps.pop(name) for name in ("reward", "value", "stop", "tail"))
        errors = reward + self._discount * np.where(stop, tail, np.append(value[1:], 0)) - value
        advantage = discounted_returns(errors, stop, np.zeros_like(tail), self._discount * self._trace_decay)
        self.steps = 0
        return steps | {"advantage": advantage, "return": advantage + value}


class EpisodeRollout(Replay):
    """Finished episodes, end to end. One that outlasts `horizon` steps is cut, as by a time limit.

    Each step has its observation's parts, `action`, `reward`, `terminal` and `last`. Each episode has the
    observation that followed its last step, under the prefix `final_`.
    """

    def __init__(self, task: Task, num_envs: int, horizon: int) -> None:
        self._horizon, self._action_type = horizon, action_layout(task)[1]
        self._observation: Arrays = {}
        # The steps of all environments, back to the start of the oldest episode that is still going.
        self._recent: list[Arrays] = []
        self._lengths = np.zeros(num_envs, np.int64)
        self._finished: list[Arrays] = []
        self.episodes = 0

    def start(self, observation: Arrays) -> None:
        self._observation = observation
        self._lengths[:] = 0

    def add(self, action: np.ndarray, step: Step, terminal: np.ndarray) -> None:
        self._lengths += 1
        last = step.ended | (self._lengths >= self._horizon)
        done = {"action": action.astype(self._action_type), "reward": step.reward, "terminal": terminal}
        self._recent.append(self._observation | done | {"last": last})
        self._observation = step.observation
        for row in last.nonzero()[0]:
            steps = self._recent[-self._lengths[row] :]
            episode = {name: np.array([each[name][row] for each in steps]) for name in steps[0]}
            self._finished.append(episode | with_prefix(FINAL, take(step.successor, np.array([row]))))
            self._lengths[row] = 0
            self.episodes += 1
        del self._recent[: len(self._recent) - self._lengths.max()]

    def drain(self) -> tuple[Arrays, Arrays]:
        """Hands over the finished episodes' steps, and their final observations."""
        arrays = self.state()
        self._finished, self.episodes = [], 0
        return {name: a for name, a in arrays.items() if not name.startswith(FINAL)}, under_prefix(FINAL, arrays)

    def state(self) -> Arrays:
        return concatenate(self._finished) if self._finished else {}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        if state:
            self._finished, self.episodes = [state], int(state["last"].sum())
