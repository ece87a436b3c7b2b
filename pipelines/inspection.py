"""`inspect` and `list`, neither of which imports TensorFlow."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING

from ..core.archives import files_in, may_hold
from ..core.errors import UserError
from ..environments.games.catalog import game_names
from ..serving.cards import read_card
from ..serving.versions import LOCAL, SHIPPED, served_models
from .algorithms import all_algorithms
from .checkpoints import Checkpoints
from .models import find_model
from .results import Catalog, ModelSummary, RunSummary
from .runs import Run
from .user_inputs import PathLike, optional_module

if TYPE_CHECKING:
    from ..environments.games.go_reading import Account

log = logging.getLogger("miai")


def inspect(path: PathLike, *, module: PathLike | None = None) -> "RunSummary | ModelSummary | Account":
    """What a run, a model, or a file, folder or archive of game records holds."""
    optional_module(module)
    if (run := Run(Path(path))).exists():
        return summarize_run(run)
    try:
        return _summarize_model(find_model(path))
    except UserError:
        if not run.path.exists():
            raise
        from ..environments.games.go_reading import read_records

        account = read_records([run.path])[1]
        if not (account.games or any(may_hold(file.name, ".sgf") for file in files_in(run.path))):
            raise
        return account


def catalog(*, module: PathLike | None = None) -> Catalog:
    """The algorithms with their presets, the games, the shipped models, and those in ./saved_models."""
    games = game_names(optional_module(module))
    algorithms = {
        name: {
            "about": algorithm.about,
            "actions": algorithm.actions,
            "presets": {preset: values["about"] for preset, values in algorithm.presets.items()},
        }
        for name, algorithm in all_algorithms().items()
    }
    return Catalog(
        algorithms, games, _summarize_models(SHIPPED), {} if LOCAL.resolve() == SHIPPED else _summarize_models(LOCAL)
    )


def _summarize_models(root: Path) -> dict[str, ModelSummary]:
    summaries = {}
    for name, version in served_models(root).items():
        try:
            summaries[name] = _summarize_model(version)
        except UserError as error:
            log.warning("%s", error)
    return summaries


def _summarize_model(path: Path) -> ModelSummary:
    size = sum(file.stat().st_size for file in path.rglob("*") if file.is_file())
    return ModelSummary(str(path), size, read_card(path))


def summarize_run(run: Run) -> RunSummary:
    state = Checkpoints(run.checkpoints).latest_state()
    stage = next(iter(run.finished_stages()), run.artifacts_at(0))
    return RunSummary(
        path=str(run.path),
        record=run.read(),
        checkpoint=state.position if state else None,
        evaluations=state.evaluations if state else [],
        model=str(stage.saved_model) if stage.exporter.exists() else None,
        evaluator=stage.evaluator.read() if stage.evaluator.exists() else None,
        infra_validator=stage.infra_validator.read() if stage.infra_validator.exists() else None,
        pushed=stage.pusher.read().version if stage.pusher.exists() else None,
    )
