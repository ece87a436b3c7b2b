"""What a run tells the user while it trains: progress, and TensorBoard's curves."""

import statistics
from collections import defaultdict, deque
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING, TypeAlias

if TYPE_CHECKING:
    from .checkpoints import TrainingState
    from .loops.clock import Clock, Outcome
    from .summaries import SummaryWriter

PROGRESS_SECONDS = 0.5
# A curve gets a point after so long, or after this share of the budget, so that a quick run has a curve too.
SUMMARY_SECONDS, SUMMARY_SHARE = 2.0, 0.02
RATE_WINDOW = 60


@dataclass(frozen=True)
class Progress:
    steps: int
    seconds: float
    # From 0 to 1, of the budget that was left when this command started.
    fraction: float
    steps_per_second: float
    seconds_left: float
    # The mean of the latest training episodes, exploration included.
    recent_score: float | None
    # The periodic evaluations so far.
    evaluations: tuple[float, ...]
    # Of an algorithm that has several.
    stage: str = ""


ProgressCallback: TypeAlias = Callable[[Progress], object]


class Monitor:
    def __init__(
        self, clock: "Clock", state: "TrainingState", summaries: "SummaryWriter", callbacks: Sequence[ProgressCallback]
    ) -> None:
        self._clock, self._state, self._summaries, self._callbacks = clock, state, summaries, callbacks
        self._logged = clock.tick()
        # Rates come from the latest reports, so that compilation at the start soon drops out.
        self._reports = deque([clock.position], maxlen=RATE_WINDOW)
        self._values: dict[str, list[float]] = defaultdict(list)

    def record(self, outcome: "Outcome") -> None:
        for name, value in outcome.metrics.items():
            self._values[name].append(value)
        for name, values in outcome.measures.items():
            self._values[name] += values
        self._values["episode/return"] += outcome.returns
        self._values["episode/length"] += outcome.lengths
        seconds = self._clock.position.seconds
        if seconds - self._reports[-1].seconds >= PROGRESS_SECONDS:
            self.report()
        share = self._clock.position.fraction - self._logged.fraction
        if seconds - self._logged.seconds >= SUMMARY_SECONDS or share >= SUMMARY_SHARE:
            self.log()

    def report(self) -> None:
        first, now = self._reports[0], self._clock.position
        self._reports.append(now)
        first_used, used = self._clock.used_at(first), self._clock.used_at(now)
        elapsed = max(now.seconds - first.seconds, 1e-9)
        progress = Progress(
            steps=now.steps,
            seconds=now.seconds,
            fraction=used,
            steps_per_second=(now.steps - first.steps) / elapsed,
            seconds_left=(1 - used) * elapsed / max(used - first_used, 1e-9),
            recent_score=statistics.fmean(self._state.recent_returns) if self._state.recent_returns else None,
            evaluations=tuple(each.mean for each in self._state.evaluations),
        )
        for callback in self._callbacks:
            callback(progress)

    def log(self) -> None:
        """Writes the means since the last call."""
        now, before = self._clock.position, self._logged
        if now.steps > before.steps:
            means = {name: statistics.fmean(values) for name, values in self._values.items() if values}
            speed = (now.steps - before.steps) / max(now.seconds - before.seconds, 1e-9)
            self._summaries.scalars(now.steps, means | {"speed/steps_per_second": speed})
            self._values.clear()
            self._logged = now
