"""From what the user calls a model to its SavedModel."""

import os
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError, unknown
from ..environments.sources import Source
from ..serving.cards import read_card
from ..serving.model import Model
from ..serving.versions import LOCAL, SHIPPED, served_models, served_version
from .artifacts import read_weights
from .runs import Run
from .user_inputs import PathLike


def find_model(model: PathLike) -> Path:
    """A run folder, a SavedModel, a folder of versions, or a name in ./saved_models or among the shipped."""
    path = Path(model)
    if (run := Run(path)).exists():
        for artifacts in run.finished_stages():
            if artifacts.exporter.exists():
                return artifacts.saved_model
        raise UserError(f"The run {path} has no model yet. Finish it with: miai resume {path}")
    if (path / "saved_model.pb").is_file():
        return path
    if (version := served_version(path)) is not None:
        return version
    named = served_models(SHIPPED) | served_models(LOCAL)
    if str(model) in named:
        return named[str(model)]
    if path.exists():
        raise UserError(f"{path} is not a run, a SavedModel or a folder of versions.")
    raise unknown("model or folder", str(model), named)


def served_as(model: PathLike) -> tuple[str, int | None]:
    """The name that a server knows a model by, and its version if `model` is one version's folder."""
    path = Path(model).resolve()
    for run in map(Run, (path, *path.parents[3:4])):
        if run.exists():
            return run.read().name, None
    if path.name.isdecimal() and (path / "saved_model.pb").is_file():
        return path.parent.name, int(path.name)
    return Path(os.path.abspath(model)).name, None  # noqa: PTH100  A link's own name counts.


def load(model: PathLike) -> Model:
    """Loads a model by its name or folder. `act` gives the action for one observation; `predict` takes batches."""
    return Model(find_model(model))


def config_of(model: PathLike) -> dict[str, Any]:
    run = Run(Path(model))
    return run.read().config if run.exists() else read_card(find_model(model)).config


def weights_of(model: PathLike) -> list[np.ndarray]:
    """A run's are read without TensorFlow."""
    for artifacts in Run(Path(model)).finished_stages():
        return read_weights(artifacts.weights)
    return load(model).weights()


def load_for(setting: str, model: PathLike, source: Source) -> Model:
    """A model that a setting names, which must have the environment's spaces."""
    loaded = load(model)
    if not loaded.card.task.fits(source.task):
        raise UserError(f"{setting} names a model for {loaded.card.task}, but {source.name} has: {source.task}.")
    return loaded
