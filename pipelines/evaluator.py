"""The Evaluator: scores the exported model, and blesses it against a threshold and the served version."""

from pathlib import Path

import msgspec

from ..core.errors import UserError
from ..core.scores import Score
from ..serving.cards import write_card
from ..serving.model import Model
from .artifacts import Artifacts, Blessing
from .jobs.job import Job


def bless(job: Job, artifacts: Artifacts, served: Path | None) -> None:
    candidate = Model(artifacts.saved_model)
    score = job.score(candidate)
    blessed, reason = _verdict(job, candidate, score, served)
    write_card(artifacts.saved_model, msgspec.structs.replace(candidate.card, score=score))
    artifacts.evaluator.publish(Blessing(blessed=blessed, reason=reason, score=score))


def _verdict(job: Job, candidate: Model, score: Score, served: Path | None) -> tuple[bool, str]:
    least = job.config.evaluation.min_score
    if least is not None and score.mean < least:
        return False, f"It scores {score.mean:g}, below evaluation.min_score, {least:g}."
    if served is None:
        return True, "No version is served yet."
    mend = "Move that version away, or push under another --name."
    try:
        rival = Model(served)
    except UserError as error:
        return False, f"It cannot be compared with the served version: {error} {mend}"
    if not rival.card.task.fits(candidate.card.task):
        return False, f"The served version {served} is for other spaces ({rival.card.task}). {mend}"
    return job.compare(candidate, score, rival)
