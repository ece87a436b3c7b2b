"""The Evaluator: scores the exported model, and blesses it against a threshold and the served version."""

from contextlib import closing
from pathlib import Path

import msgspec

from ..core.errors import UserError
from ..core.scores import Score
from ..core.seeds import Purpose, seeds_for
from ..serving.cards import write_card
from ..serving.model import Model
from .artifacts import Artifacts, Blessing
from .episodes import Arena, step_cap
from .job import Job


def bless(job: Job, artifacts: Artifacts, served: Path | None) -> None:
    settings = job.config.evaluation
    # Not the seeds that chose the checkpoint, whose score the choice has inflated.
    seeds = seeds_for(Purpose.SCORING, job.record.seed, settings.episodes)
    with closing(Arena(job.source)) as arena:

        def score_of(model: Model) -> Score:
            return arena.score(model.predict, seeds, step_cap(job.source, settings.max_steps))

        def verdict(mean: float) -> tuple[bool, str]:
            if settings.min_score is not None and mean < settings.min_score:
                return False, f"It scores {mean:g}, below evaluation.min_score, {settings.min_score:g}."
            if served is None:
                return True, "No version is served yet."
            mend = "Move that version away, or push under another --name."
            try:
                rival = Model(served)
            except UserError as error:
                return False, f"It cannot be compared with the served version: {error} {mend}"
            if not rival.card.task.fits(job.source.task):
                return False, f"The served version {served} is for other spaces ({rival.card.task}). {mend}"
            theirs = score_of(rival).mean
            return (
                mean >= theirs,
                f"It scores {mean:g}; the served version {served}, {theirs:g} on the same seeds.",
            )

        candidate = Model(artifacts.saved_model)
        score = score_of(candidate)
        blessed, reason = verdict(score.mean)
    write_card(artifacts.saved_model, msgspec.structs.replace(candidate.card, score=score))
    artifacts.evaluator.publish(Blessing(blessed=blessed, reason=reason, score=score))
