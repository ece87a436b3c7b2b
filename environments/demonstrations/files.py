"""From the paths that the user names to an environment's steps."""

from collections.abc import Sequence
from pathlib import Path

from ...core.errors import UserError
from ...core.records import ACTION, MASK, TERMINATED, Arrays, Task, concatenate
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
        steps = checked_steps(rows := _read(file, source.task), source)
        loaded.append(steps if mdp is None else follow_on_model(rows, steps, mdp, source.name))
    return concatenate(loaded)


def _files(path: Path) -> list[Path]:
    if not path.is_dir() or minari_folder(path):
        return [path]
    files = [each for each in sorted(path.glob("[!.]*")) if each.suffix.lower() in SUFFIXES]
    if not files:
        raise UserError(f"{path} is no Minari data set, and holds no .npz or .csv file.")
    return files


def _read(path: Path, task: Task) -> Rows:
    if (folder := minari_folder(path)) is not None:
        return read_minari(folder, task)
    if path.suffix.lower() == ".npz":
        return read_npz(path, {ACTION, MASK, TERMINATED, TRUNCATED, DONE, EPISODE, *(p.name for p in task.parts)})
    if path.suffix.lower() in (*SUFFIXES, ".txt"):
        return read_csv(path, task)
    raise UserError(f"Demonstrations are a .npz or .csv file, a folder of those, or a Minari data set, not {path}.")
