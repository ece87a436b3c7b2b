"""`record`."""

from collections.abc import Mapping
from contextlib import closing
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ...core.errors import UserError
from ...core.files import staged
from ...core.hardware import available_memory
from ...core.records import ACTION, TERMINATED, Arrays, Step, concatenate
from ...core.seeds import Purpose, seeds_for
from ...environments.demonstrations.npz import write_npz
from ...environments.demonstrations.rows import EPISODE, TRUNCATED
from ...environments.demonstrations.text import write_csv
from ...serving.model import Model
from ..episodes import MAX_EPISODES, Arena, Decide
from ..results import Recorded
from ..tasks import EnvLike
from ..user_inputs import PathLike, check_writable, whole_number
from .playing import plays_board_game, prepare_to_play


def record(
    model: PathLike,
    *,
    out: PathLike,
    episodes: int = 10,
    seed: int = 0,
    sample: bool = False,
    env: EnvLike | None = None,
    settings: Mapping[str, Any] | None = None,
    module: PathLike | None = None,
) -> Recorded:
    """Writes a model's episodes to a new .npz or .csv file. They are none of those that score a model.

    With `sample`, a stochastic policy draws its actions. `settings` are as for `evaluate`.
    """
    path, episodes = Path(out), whole_number("episodes", episodes, 1, MAX_EPISODES)
    seeds = seeds_for(Purpose.RECORDING, whole_number("seed", seed, 0), episodes)
    if path.suffix.lower() not in (".npz", ".csv"):
        raise UserError(f"--out must name a file that ends in .npz or .csv, not {path}.")
    if path.exists():
        raise UserError(f"{path} exists. Remove it, or choose another --out.")
    check_writable(path.parent)
    if plays_board_game(model):
        raise UserError(f"{model} plays a board game. Record its games with `miai match --records`.")
    loaded, source, cap = prepare_to_play(model, env, settings, module)
    decide: Decide = loaded.predict
    if sample:
        if not isinstance(loaded, Model):
            raise UserError("A TF-Agents policy samples or not as it was saved. Leave out --sample.")
        decide = partial(loaded.predict, sample=True)
    recorder = Recorder()
    with closing(Arena(source)) as arena:
        score = arena.score(decide, seeds, cap, recorder.add)
    steps = recorder.steps()
    with staged(path) as staging:
        if path.suffix.lower() == ".csv":
            write_csv(staging, steps)
        else:
            write_npz(staging, steps, source.name)
    return Recorded(str(path), episodes, len(steps[ACTION]), score)


class Recorder:
    """Sorts the steps of episodes that are played side by side."""

    def __init__(self) -> None:
        self._going: dict[int, list[Arrays]] = {}
        self._finished: dict[int, Arrays] = {}
        self._room = available_memory() / 3

    def add(self, episode: int, observation: Arrays, action: np.ndarray, step: Step, last: bool) -> None:
        outcome = {"reward": step.reward, TERMINATED: step.terminated, TRUNCATED: ~step.terminated & last}
        row = {EPISODE: np.array([episode])} | observation | {ACTION: action.copy()} | outcome
        self._going.setdefault(episode, []).append(row)
        self._room -= sum(array.nbytes for array in row.values())
        if self._room < 0:
            raise UserError(f"After {len(self._finished)} episodes, a third of the free memory is used. Record fewer.")
        if last:
            self._finished[episode] = concatenate(self._going.pop(episode))

    def steps(self) -> Arrays:
        return concatenate([self._finished[episode] for episode in sorted(self._finished)])
