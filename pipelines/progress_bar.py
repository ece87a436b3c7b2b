"""Training's progress: a bar on a terminal, and a line now and then in a log."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from datetime import timedelta
from functools import partial

from rich.console import Console
from rich.progress import BarColumn, MofNCompleteColumn, Progress, TaskProgressColumn, TextColumn, TimeRemainingColumn

from . import monitor

LOG_SECONDS = 10


def describe(progress: monitor.Progress) -> str:
    score = "-" if progress.recent_score is None else f"{progress.recent_score:.1f}"
    left = timedelta(seconds=round(min(progress.seconds_left, 1e9)))
    stage = progress.stage and f"{progress.stage}: "
    return f"{stage}{progress.steps:,} steps  {progress.steps_per_second:,.0f}/s  score {score}  {left} left"


@contextmanager
def counting(things: str, total: int, shown: bool) -> Iterator[Callable[[], None]]:
    """A bar, on a terminal only, and the function that counts one more."""
    console = Console(stderr=True)
    columns = BarColumn(20), MofNCompleteColumn(), TextColumn(things), TimeRemainingColumn()
    with Progress(*columns, console=console, transient=True, disable=not (shown and console.is_terminal)) as bar:
        yield partial(bar.advance, bar.add_task("", total=total))


class ProgressBar:
    def __init__(self) -> None:
        self._console = Console(stderr=True, highlight=False)
        columns = BarColumn(20), TaskProgressColumn(), TextColumn("{task.description}")
        self._bar = Progress(*columns, console=self._console, auto_refresh=False)
        self._task = self._bar.add_task("", total=1)
        self._next_line = float(LOG_SECONDS)

    def close(self) -> None:
        if self._bar.live.is_started:
            self._bar.stop()

    def update(self, progress: monitor.Progress) -> None:
        if self._console.is_terminal:
            self._bar.update(self._task, completed=progress.fraction, description=describe(progress))
            self._bar.start()
            self._bar.refresh()
        elif progress.seconds >= self._next_line:
            self._console.print(f"{progress.fraction:4.0%}  {describe(progress)}", soft_wrap=True)
            self._next_line = progress.seconds + LOG_SECONDS
