"""Demonstrations in a Minari data set, which Minari itself reads."""

import json
from functools import reduce
from operator import getitem
from pathlib import Path

import numpy as np

from ...core.errors import UserError
from ...core.hardware import available_memory
from ...core.records import ACTION, MASK, TERMINATED, Task, concatenate
from ...core.user_module import describe_failure
from .rows import EPISODE, TRUNCATED, Rows

METADATA = "metadata.json"


def minari_folder(path: Path) -> Path | None:
    """The data set's folder `data`, from that folder, the one above it, or its HDF5 file."""
    folders = (path / "data", path) if path.is_dir() else [path.parent] * (path.suffix == ".hdf5")
    return next((folder for folder in folders if (folder / METADATA).is_file()), None)


def read_minari(folder: Path, task: Task | None) -> Rows:
    origin = str(folder.parent)
    try:
        from minari import MinariDataset
    except ImportError as error:
        raise UserError(
            f'{origin} is a Minari data set. Install miai\'s minari extra, or: pip install "minari[hdf5]"'
        ) from error
    episodes, room = [], available_memory() / 3
    try:
        # Without them, Minari would import and run the environment that the file names.
        if not {"observation_space", "action_space"} <= json.loads((folder / METADATA).read_bytes()).keys():
            raise ValueError(f"its {METADATA} does not state the spaces")
        for episode in MinariDataset(folder).iterate_episodes():
            columns = {ACTION: episode.actions, TERMINATED: episode.terminations, TRUNCATED: episode.truncations}
            # Observations and masks also follow the last step.
            for part in task.parts if task else ():
                columns[part.name] = _leaf(episode.observations, part.path, origin)[:-1]
            if task and task.masked and MASK in (episode.infos or {}):
                columns[MASK] = episode.infos[MASK][-len(episode) - 1 :][:-1]
            episodes.append({name: np.asarray(each) for name, each in columns.items()})
            episodes[-1][EPISODE] = np.full(len(episode), episode.id)
            if (room := room - sum(each.nbytes for each in episodes[-1].values())) < 0:
                raise UserError(f"{origin} takes over a third of the free memory. Use a part of it.")
        if not episodes:
            raise UserError(f"{origin} holds no steps.")
        joined = concatenate(episodes)
    except UserError:
        raise
    except Exception as error:
        raise UserError(f"Minari cannot read {origin}: {describe_failure(error)}") from error
    numbers = joined[EPISODE]
    return Rows(origin, joined, lambda row: f"episode {numbers[row]}, step {row - (numbers == numbers[row]).argmax()}")


def _leaf(observations: object, path: tuple[str | int, ...], origin: str) -> np.ndarray:
    try:
        leaf = reduce(getitem, path, observations)  # type: ignore[arg-type]
    except (LookupError, TypeError):
        leaf = None
    if not isinstance(leaf, np.ndarray):
        raise UserError(f"{origin}: its observations have no array at {list(path)}, as the environment's do.")
    return leaf
