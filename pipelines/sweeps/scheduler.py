"""Hands a sweep's runs to workers, and keeps its record."""

import logging
from collections import Counter, deque
from collections.abc import Sequence
from pathlib import Path

from ...core.aggregates import estimate
from ...core.files import write_record
from ..scaling.crew import MAX_DEATHS, Crew, Reply
from .choosers import Chooser
from .records import RECORD, SweepRecord, Trial
from .run_worker import News

log = logging.getLogger("miai")

# So many trials that fail alike, with none that has not, show a mistake that is in all of them.
FAILURES_ALIKE = 3


class Scheduler:
    def __init__(self, folder: Path, record: SweepRecord, chooser: Chooser, trials: int, seeds: Sequence[int]) -> None:
        self._folder, self._record, self._chooser, self._trials, self._seeds = folder, record, chooser, trials, seeds
        self._waiting: deque[tuple[Trial, int]] = deque()
        self._deaths: Counter[tuple[int, int]] = Counter()
        for trial in record.trials:
            # What failed is tried again, as the cause may have been mended. There may be more seeds now, too.
            if trial.state != "pruned":
                trial.state, trial.score, trial.error = "unfinished", None, None
                self._waiting += self._unscored(trial)
                self._finish_if_scored(trial)
            chooser.recall(trial)

    @property
    def runs_left(self) -> int:
        return len(self._waiting) + max(0, self._trials - len(self._record.trials)) * len(self._seeds)

    def run(self, crew: Crew) -> None:
        while (self.runs_left and not self._fails_throughout()) or crew.notes():
            for worker in crew.free():
                if (run := self._next_run()) is not None:
                    trial, seed = run
                    path = self._folder / f"trial-{trial.number:03}" / f"seed-{seed}"
                    crew.submit(worker, run, "begin", path, trial.settings, seed)
            for reply in crew.collect():
                self._take(reply)
                if not (reply.lost or reply.value.ended):
                    crew.submit(reply.worker, reply.note, "report", reply.note[0].state != "unfinished")

    def _unscored(self, trial: Trial) -> list[tuple[Trial, int]]:
        return [(trial, seed) for seed in self._seeds if seed not in trial.scores]

    def _finish_if_scored(self, trial: Trial) -> None:
        if not self._unscored(trial):
            trial.state, trial.score = "finished", estimate([score for _, score in sorted(trial.scores.items())])

    def _fails_throughout(self) -> bool:
        errors = [trial.error for trial in self._record.trials if trial.state != "unfinished"]
        return len(errors) >= FAILURES_ALIKE and errors[0] is not None and len(set(errors)) == 1

    def _next_run(self) -> tuple[Trial, int] | None:
        """A trial is chosen as late as can be, so that a search knows the most."""
        trials = self._record.trials
        if not self._waiting and self.runs_left and not self._fails_throughout():
            trials.append(Trial(len(trials), self._chooser.choose(len(trials))))
            self._waiting += self._unscored(trials[-1])
            self._save()
        return self._waiting.popleft() if self._waiting else None

    def _take(self, reply: Reply) -> None:
        (trial, seed), news = reply.note, reply.value
        if trial.state != "unfinished":
            return
        if reply.lost:
            self._deaths[trial.number, seed] += 1
            if self._deaths[trial.number, seed] < MAX_DEATHS:
                self._waiting.appendleft(reply.note)
                return
            news = News([], True, error=f"Its worker died {MAX_DEATHS} times.")
        if seed == self._seeds[0] and len(news.evaluations) > len(trial.evaluations):
            trial.evaluations = news.evaluations
            work_to_save = not news.ended or len(self._unscored(trial)) > 1
            if work_to_save and self._chooser.is_hopeless(trial):
                trial.state = "pruned"
        if news.error is not None:
            trial.state, trial.error = "failed", news.error
        elif news.score is not None:
            trial.scores[seed] = news.score
            self._finish_if_scored(trial)
        if trial.state != "unfinished":
            self._waiting = deque(run for run in self._waiting if run[0] is not trial)
            self._chooser.learn(trial)
            log.info(
                "Trial %d %s%s", trial.number, trial.state, f": {why}" if (why := trial.score or trial.error) else ""
            )
        if news.ended or trial.state != "unfinished":
            self._save()

    def _save(self) -> None:
        write_record(self._folder / RECORD, self._record)
