"""From the paths that the user names to an environment's steps."""

import re
from collections.abc import Sequence
from pathlib import Path

from ...core.errors import UserError
from ...core.records import ACTION, MASK, OBSERVATION, TERMINATED, Arrays, Task, concatenate
from ..mdp import Mdp
from ..sources import Source
from .from_minari import minari_folder, read_minari
from .npz import read_npz
from .rows import DONE, EPISODE, TRUNCATED, Rows, checked_steps, follow_on_model
from .text import read_csv

SUFFIXES = (".npz", ".csv", ".tsv")


def load_demonstrations(paths: Sequence[Path], source: Source, mdp: Mdp | None = None) -> Arrays:
    """As `checked_steps` gives them. With an `mdp`, each step must follow from the one before."""
    loaded = []
    for file in (file for path in paths for file in _files(path)):
        steps = checked_steps(rows := read_rows(file, source.task), source)
        loaded.append(steps if mdp is None else follow_on_model(rows, steps, mdp, source.name))
    return concatenate(loaded)


def demonstration_files(path: Path) -> list[Path]:
    """Those at a path that are known by their names."""
    if minari_folder(path):
        return [path]
    return [
        each for each in (sorted(path.glob("[!.]*")) if path.is_dir() else [path]) if each.suffix.lower() in SUFFIXES
    ]


def _files(path: Path) -> list[Path]:
    if not (files := demonstration_files(path) if path.is_dir() else [path]):
        raise UserError(f"{path} is no Minari data set, and holds no .npz or .csv file.")
    return files


def read_rows(path: Path, task: Task | None = None) -> Rows:
    """Without a task, the observation has whatever parts and shapes the file gives it."""
    if (folder := minari_folder(path)) is not None:
        return read_minari(folder, task)
    if path.suffix.lower() == ".npz":
        parts = [re.escape(part.name) for part in task.parts] if task else [f"{OBSERVATION}.*"]
        return read_npz(path, "|".join([ACTION, MASK, TERMINATED, TRUNCATED, DONE, EPISODE, *parts]))
    if path.suffix.lower() in (*SUFFIXES, ".txt"):
        return read_csv(path, task)
    raise UserError(f"Demonstrations are a .npz or .csv file, a folder of those, or a Minari data set, not {path}.")
