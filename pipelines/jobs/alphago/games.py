"""The stage that plays the value network's games. Each round is a file, so it resumes after the last whole one."""

import logging
import time
from collections.abc import Sequence
from contextlib import closing
from functools import partial

import numpy as np

from ....agents.against_pool import Sampler
from ....core.errors import DamagedFile
from ....core.files import numbered_folders, read_arrays, remove, staged, write_arrays
from ....core.records import Arrays
from ....core.schedules import Position
from ....core.seeds import Purpose, seeds_for
from ....environments.games.go_examples import play_for_values
from ....environments.games.go_records import Records
from ...artifacts import Artifact, Reached
from ...checkpoints import TrainingState
from ...loops.clock import Clock, Outcome
from ...monitor import Monitor, ProgressCallback
from ...runs import Run
from ...signals import StopRequest
from ...summaries import SummaryWriter
from .stages import Setting

log = logging.getLogger("miai")

GAMES = "games.zst"


def _rounds(run: Run) -> list[Artifact[Reached]]:
    return [Artifact(folder, Reached) for folder in numbered_folders(run.path / "rounds")]


def drop_damaged_rounds(run: Run) -> None:
    """With those after them, as a round's position counts all before it."""
    rounds = _rounds(run)
    for index, each in enumerate(rounds):
        try:
            read_arrays(each.folder / GAMES)
            if str(each.read().position.steps) != each.folder.name:
                raise DamagedFile(f"{each.folder} is damaged: its manifest is for another step.")
        except (DamagedFile, FileNotFoundError) as error:
            for later in reversed(rounds[index:]):
                remove(later.folder)
            log.warning("%s Going on from the round that ends at step %d.", error, played_so_far(run).steps)
            return


def played_so_far(run: Run) -> Position:
    return next((each.read().position for each in _rounds(run)[-1:]), Position())


def read_games(run: Run) -> tuple[Records, np.ndarray]:
    """The games, and the one position of each that is learned from."""
    rounds = [read_arrays(each.folder / GAMES) for each in _rounds(run)]
    plies = np.concatenate([arrays.pop("plies") for arrays in rounds])
    games = Records.joined([Records(**arrays) for arrays in rounds])
    return games, games.starts + plies


def play_games(
    setting: Setting, policies: Sequence[list[np.ndarray]], run: Run, callbacks: Sequence[ProgressCallback]
) -> None:
    """`policies` has the supervised and the reinforced weights. A step is one move."""
    game, settings, start = setting.game, setting.config.games, played_so_far(run)
    clock = Clock(setting.record.budget, start, time.monotonic())
    rng = np.random.default_rng(seeds_for(Purpose.TRAINING, setting.record.seed, 1, offset=start.steps))
    samplers = [Sampler(setting.networks.policy(), setting.placement.xla, rng) for _ in policies]
    for sampler, weights in zip(samplers, policies, strict=True):
        sampler.network.set_weights(weights)

    def choose(sampler: Sampler, inputs: Arrays) -> np.ndarray:
        stop.check()
        return sampler(inputs)

    with StopRequest() as stop, closing(SummaryWriter(run.tensorboard, start.steps)) as summaries:
        monitor, latest = (
            Monitor(clock, TrainingState(), summaries, callbacks),
            max(1, round(settings.latest_share * game.size**2)),
        )
        opening, ending = (partial(choose, sampler) for sampler in samplers)
        while not (clock.spent and clock.position.steps):
            games, plies = play_for_values(game, opening, ending, settings.batch_size, latest, rng)
            position = clock.tick(len(games.steps))
            with staged(run.path / "rounds" / str(position.steps)) as staging:
                write_arrays(staging / GAMES, games.arrays() | {"plies": plies})
                Artifact(staging, Reached).publish(Reached(position=position))
            outcomes = {"self_play/first_player_outcome": games.results.tolist()}
            monitor.record(Outcome({}, [], (games.ends - games.starts).tolist(), outcomes))
        monitor.log()
