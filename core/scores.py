"""The returns of a set of episodes, with their uncertainty."""

import math
import statistics
from collections.abc import Sequence

import msgspec
from scipy.special import stdtrit


class Score(msgspec.Struct, frozen=True):
    mean: float
    # Student's 95% interval for the mean; one episode gives none.
    interval: tuple[float, float] | None
    returns: list[float]
    # Episodes that were cut off by the evaluation's cap, not ended by the environment.
    capped: int = 0

    @classmethod
    def of(cls, returns: Sequence[float], capped: int = 0) -> "Score":
        mean, count = statistics.fmean(returns), len(returns)
        if count == 1:
            return cls(mean, None, list(returns), capped)
        margin = float(stdtrit(count - 1, 0.975)) * statistics.stdev(returns) / math.sqrt(count)
        return cls(mean, (mean - margin, mean + margin), list(returns), capped)

    def __str__(self) -> str:
        if self.interval is None:
            text = f"{self.mean:.2f} in one episode"
        else:
            low, high = self.interval
            text = f"{self.mean:.2f} over {len(self.returns)} episodes (95% interval {low:.2f} to {high:.2f})"
        return f"{text}; {self.capped} cut off at the cap on steps" if self.capped else text
