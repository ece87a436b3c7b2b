"""Interquartile means with bootstrap intervals, for few runs (Agarwal et al. 2021)."""

from collections.abc import Sequence

import msgspec
import numpy as np

RESAMPLES = 2_000


class Estimate(msgspec.Struct, frozen=True):
    iqm: float
    # 95%; there is none unless some task has two runs.
    interval: tuple[float, float] | None
    runs: int

    def __str__(self) -> str:
        return f"{self.iqm:.5g}" + (" ({:.5g} to {:.5g})".format(*self.interval) if self.interval else "")


def interquartile_mean(values: np.ndarray) -> np.ndarray:
    """Along the last axis: the mean without the lowest and the highest quarter, rounded down."""
    count = values.shape[-1]
    return np.sort(values)[..., count // 4 : count - count // 4].mean(axis=-1)


def bootstrap_interval(tasks: Sequence[np.ndarray]) -> np.ndarray:
    """The two ends for the interquartile mean of all runs, which are drawn anew within each task."""
    rng = np.random.default_rng(0)
    drawn = [runs[rng.integers(len(runs), size=(RESAMPLES, len(runs)))] for runs in tasks]
    return np.percentile(interquartile_mean(np.concatenate(drawn, axis=1)), (2.5, 97.5))


def estimate(*tasks: Sequence[float]) -> Estimate:
    """From the scores of each task's runs."""
    scores = np.concatenate(tasks)
    low, high = bootstrap_interval([np.array(runs) for runs in tasks]).tolist()
    return Estimate(float(interquartile_mean(scores)), (low, high) if len(scores) > len(tasks) else None, len(scores))
