"""`inspect` and `list`, neither of which imports TensorFlow."""

import logging
from pathlib import Path
from typing import TYPE_CHECKING, Any

from ...core.archives import files_in, may_hold
from ...core.errors import UserError
from ...core.files import numbered_folders
from ...core.schedules import Position
from ...environments.games.catalog import game_names
from ...serving.cards import read_card
from ...serving.versions import LOCAL, SHIPPED, served_models
from ..algorithms import all_algorithms
from ..artifacts import Artifact, Reached
from ..checkpoints import Checkpoints, TrainingState
from ..models import find_model
from ..results import Catalog, DemonstrationSummary, ModelSummary, RunSummary, StageSummary
from ..runs import Run
from ..user_inputs import PathLike, optional_module

if TYPE_CHECKING:
    from ...environments.games.go_reading import Account

log = logging.getLogger("miai")


def inspect(
    path: PathLike, *, module: PathLike | None = None
) -> "RunSummary | ModelSummary | DemonstrationSummary | Account":
    """What a run, a model, some demonstrations, or a file, folder or archive of game records holds."""
    optional_module(module)
    if (run := Run(Path(path))).exists():
        return summarize_run(run)
    try:
        return _summarize_model(find_model(path))
    except UserError:
        if not run.path.exists():
            raise
        if (summary := _summarize_data(run.path)) is None:
            raise
        return summary


def _summarize_data(path: Path) -> "DemonstrationSummary | Account | None":
    from ...environments.demonstrations.files import demonstration_files, read_rows
    from ...environments.demonstrations.rows import episode_lengths

    named_as_records = any(may_hold(file.name, ".sgf") for file in files_in(path))
    if named_as_records or not (files := demonstration_files(path)):
        from ...environments.games.go_reading import read_records

        account = read_records([path])[1]
        return account if account.games or named_as_records else None
    summary = DemonstrationSummary(str(path), len(files), 0, 0, [], {})
    for rows in map(read_rows, files):
        lengths = episode_lengths(rows)
        summary.episodes += len(lengths)
        summary.steps += int(lengths.sum())
        summary.environments = sorted({*summary.environments, rows.recorded_in or ""} - {""})
        summary.shapes = summary.shapes or {name: each.shape[1:] for name, each in rows.columns.items() if each.size}
    return summary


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
    record, state = run.read(), Checkpoints(run.checkpoints).latest_state()
    stages = {name: _summarize_stage(each) for name, each in run.stage_runs().items()}
    stage = next(iter(run.finished_stages()), run.artifacts_at(0))
    return RunSummary(
        path=str(run.path),
        record=record,
        checkpoint=state.position if state else _sum_of(stages, record.config),
        evaluations=state.evaluations if state else [],
        model=str(stage.saved_model) if stage.exporter.exists() else None,
        evaluator=stage.evaluator.read() if stage.evaluator.exists() else None,
        infra_validator=stage.infra_validator.read() if stage.infra_validator.exists() else None,
        pushed=stage.pusher.read().version if stage.pusher.exists() else None,
        stages=stages,
    )


def _summarize_stage(stage: Run) -> StageSummary:
    state = Checkpoints(stage.checkpoints).latest_state() or TrainingState()
    manifests = [Artifact(folder, Reached) for folder in (stage.path, *numbered_folders(stage.path / "rounds")[-1:])]
    positions = [state.position, *(each.read().position for each in manifests if each.exists())]
    return StageSummary(max(positions, key=lambda position: position.steps), state.evaluations)


def _sum_of(stages: dict[str, StageSummary], config: dict[str, Any]) -> Position | None:
    if not stages:
        return None
    shares = {
        name: each["time_share"] for name, each in config.items() if isinstance(each, dict) and "time_share" in each
    }
    return Position(
        sum(each.checkpoint.steps for each in stages.values()),
        sum(each.checkpoint.seconds for each in stages.values()),
        sum(each.checkpoint.fraction * shares.get(name, 0) for name, each in stages.items()) / sum(shares.values()),
    )
