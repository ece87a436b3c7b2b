"""Runs, grouped into variants: those of one algorithm with the same settings."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from ..overrides import as_text, flatten
from ..results import RunSummary
from .curves import Curve

LONGEST_LABEL = 64


@dataclass
class ReportedRun:
    summary: RunSummary
    curves: dict[str, Curve]

    @property
    def environment(self) -> str:
        return self.summary.record.environment.name

    @property
    def score(self) -> float | None:
        verdict = self.summary.evaluator
        return verdict.score.mean if verdict and verdict.score else None

    @cached_property
    def settings(self) -> dict[str, str]:
        """All that makes a run but its environment and its seed, as text."""
        record = self.summary.record
        beside = {"steps": record.budget.steps, "minutes": record.budget.minutes, "module": record.module}
        settings = {"algorithm": record.algorithm} | flatten(record.config) | beside
        return {key: as_text(value) for key, value in settings.items()}


def differing(runs: Sequence[ReportedRun]) -> list[str]:
    """The settings that differ among the runs that have them."""
    values = defaultdict(set)
    for run in runs:
        for key, value in run.settings.items():
            values[key].add(value)
    return [key for key, seen in values.items() if len(seen) > 1]


def variants(runs: Iterable[ReportedRun]) -> dict[str, list[ReportedRun]]:
    """By a label that tells each from the others of its algorithm, or else numbers them."""
    by_algorithm: dict[str, dict[Any, list[ReportedRun]]] = defaultdict(lambda: defaultdict(list))
    for run in runs:
        by_algorithm[run.summary.record.algorithm][frozenset(run.settings.items())].append(run)
    labelled: dict[str, list[ReportedRun]] = {}
    for algorithm, groups in by_algorithm.items():
        firsts = [group[0] for group in groups.values()]
        keys = differing(firsts)
        labels = [
            " ".join([algorithm, *(f"{key.rpartition('.')[2]}={run.settings.get(key)}" for key in keys)])
            for run in firsts
        ]
        if max(map(len, labels)) > LONGEST_LABEL or len(set(labels)) < len(labels):
            labels = [f"{algorithm} #{number + 1}" for number in range(len(labels))]
        labelled |= zip(labels, groups.values(), strict=True)
    return labelled
