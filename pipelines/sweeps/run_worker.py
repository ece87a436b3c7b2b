"""A sweep's worker. It trains in a thread, so that it can report on the run meanwhile, and be told to stop."""

import gc
import signal
import threading
import warnings
from concurrent.futures import Future, ThreadPoolExecutor, wait
from pathlib import Path
from typing import Any, NamedTuple

from ...core.errors import Interrupted, MiaiError, UserError
from ...core.user_module import describe_failure, origin_of
from ..monitor import Progress
from ..overrides import merge
from ..runs import Run
from ..scaling.host import Site
from .records import RECORD, Plan

REPORT_SECONDS = 1.0


class News(NamedTuple):
    evaluations: list[float]
    ended: bool = False
    # Neither is set for a run that was stopped.
    score: float | None = None
    error: str | None = None


class RunWorker:
    def __init__(self, plan: Plan, folder: Path, site: Site) -> None:
        if not (folder / RECORD).is_file():
            raise UserError(f"A worker cannot see {folder}. Give an --out that all the cluster's machines share.")
        # Each run loads the user's module again.
        warnings.filterwarnings("ignore", ".*Overriding environment")
        self._plan, self._module = plan, origin_of(site.module)
        self._thread, self._stop = ThreadPoolExecutor(1), threading.Event()
        self._evaluations: list[float] = []

    def begin(self, run: Path, settings: dict[str, Any], seed: int) -> News:
        self._stop.clear()
        self._evaluations = []
        self._score: Future[float | None] = self._thread.submit(self._train, run, settings, seed)
        # At once, so that a death from here on counts against the run, and not against the worker.
        return News([])

    def report(self, stop: bool) -> News:
        if stop:
            self._stop.set()
        if not wait([self._score], REPORT_SECONDS).done:
            return News(self._evaluations)
        error = self._score.exception()
        if error is None or isinstance(error, Interrupted):
            return News(self._evaluations, True, None if error else self._score.result())
        reason = str(error) if isinstance(error, MiaiError) else describe_failure(error)
        return News(self._evaluations, True, error=reason)

    def close(self) -> None:
        self._stop.set()
        self._thread.shutdown()

    def _train(self, run: Path, settings: dict[str, Any], seed: int) -> float | None:
        from ..commands.training import resume, train

        gc.collect()  # The last run's replay may be large.
        plan = self._plan
        # Trials do not compete for a served name.
        options: dict[str, Any] = {"push_to": run / "saved_models", "module": self._module}
        options |= {"on_progress": self._watch, "progress_bar": False}
        if Run(run).exists():
            result = resume(run, **options)
        else:
            options |= {name: getattr(plan, name) for name in ("preset", "steps", "minutes", "data", "init")}
            settings = merge(plan.settings, settings)
            result = train(plan.algorithm, plan.env, settings=settings, seed=seed, out=run, **options)
        if result.score is None:
            raise UserError(f"A sweep compares the scores of exported models, and this run has none. {result.reason}")
        return result.score

    def _watch(self, progress: Progress) -> None:
        self._evaluations = list(progress.evaluations)
        if self._stop.is_set():
            # As at a signal, the Trainer checkpoints first.
            raise Interrupted(signal.SIGTERM)
