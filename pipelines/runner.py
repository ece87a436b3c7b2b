"""Runs the components in order, and skips those whose artifacts exist."""

import logging
from collections.abc import Sequence
from contextlib import closing
from pathlib import Path

from ..core.errors import DamagedFile, MiaiError, NotFinite
from ..core.quiet import import_quietly
from ..core.schedules import is_spent
from ..serving import versions
from .artifacts import Artifacts
from .evaluator import bless
from .infra_validator import validating
from .jobs.job import Job
from .monitor import ProgressCallback
from .progress_bar import ProgressBar
from .pusher import already_pushed, push
from .results import TrainResult
from .runs import Run
from .trainer import Training

log = logging.getLogger("miai")


def run_pipeline(
    job: Job, run: Run, callbacks: Sequence[ProgressCallback], progress_bar: bool, trainer: Training | None = None
) -> TrainResult:
    """The caller holds the run's lock."""
    go_on = (
        f"miai resume {run.path}"
        + (f" --module {job.record.module}" if job.record.module else "")
        + job.workers.options
    )
    try:
        if (artifacts := _finished_training(job, run)) is not None:
            resumed_from = artifacts.trainer.read().position.steps
        else:
            trainer = trainer or job.trainer()
            with closing(ProgressBar()) as bar:
                artifacts = trainer.run(run, [*callbacks, bar.update] if progress_bar else callbacks)
            resumed_from = trainer.resumed_from
        return _finish(job, run, artifacts, resumed_from, go_on)
    except KeyboardInterrupt as stop:
        stop.add_note(f"To go on from the last checkpoint: {go_on}")
        raise
    except NotFinite as error:
        raise NotFinite(f"{error} The run has stopped; any earlier checkpoint in {run.path} is kept.") from error
    except OSError as error:
        raise MiaiError(f"{error}. The last checkpoint is kept. Once that is mended: {go_on}") from error


def _finished_training(job: Job, run: Run) -> Artifacts | None:
    budget = job.record.budget
    for artifacts in run.finished_stages()[:1]:
        try:
            trained = artifacts.trainer.read()
            if not artifacts.exporter.exists():
                artifacts.check_weights()
        except (DamagedFile, FileNotFoundError) as error:
            log.warning("%s The Trainer publishes its weights again, from its checkpoint.", error)
            return None
        if is_spent(budget, trained.position) or (trained.solved and budget.stop_when_solved):
            return artifacts
    return None


def _finish(job: Job, run: Run, artifacts: Artifacts, resumed_from: int, go_on: str) -> TrainResult:
    trained = artifacts.trainer.read()
    if not trained.updates:
        log.warning("The budget ended before the first update, so this run has learned nothing.")
    result = TrainResult(
        run=str(run.path.resolve()),
        steps=trained.position.steps,
        resumed_from=resumed_from,
        train_seconds=trained.position.seconds,
        solved=trained.solved,
        pictures=sorted(str(path.resolve()) for path in artifacts.trainer.folder.glob("*.png")),
        reason=f"Exports are traced under TensorFlow. With KERAS_BACKEND=tensorflow, run: {go_on}",
    )
    if import_quietly("keras").backend.backend() != "tensorflow":
        return result
    from .exporter import export

    if not artifacts.exporter.exists():
        export(job, run, artifacts)
    folder = Path(job.record.push_to or versions.LOCAL).resolve() / job.record.name
    if (pushed := already_pushed(artifacts, folder)) is None:
        with versions.lock(folder):
            with validating(artifacts):
                bless(job, artifacts, versions.served_version(folder))
            pushed = push(artifacts, folder)
    evaluation, validation = artifacts.evaluator.read(), artifacts.infra_validator.read()
    assert evaluation.score is not None
    result.model, result.pushed = str(artifacts.saved_model.resolve()), str(pushed) if pushed else None
    result.score, result.evaluation = evaluation.score.mean, evaluation.score
    result.reason = evaluation.reason if validation.blessed else validation.reason
    return result
