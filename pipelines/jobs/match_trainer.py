"""The Trainers whose periodic evaluation is a match against the best weights so far."""

from abc import abstractmethod

from ...search.matches import MatchResult
from ..checkpoints import Evaluation
from ..runs import Run
from ..summaries import SummaryWriter
from ..trainer import Trainer


class MatchTrainer(Trainer):
    @abstractmethod
    def _match_against_best(self, steps: int) -> MatchResult: ...

    def _promotes(self, result: MatchResult) -> bool:
        """The later of two that the match cannot tell apart is kept."""
        highest = result.elo_interval[1]
        return highest is None or highest >= 0

    def _start_competes(self, run: Run) -> bool:
        """The start is the first opponent, at Elo 0."""
        return True

    def _assess(self, steps: int, summaries: SummaryWriter) -> Evaluation:
        if (best := self.state.best()) is None:
            return Evaluation(steps, 0.0, solved=False, promoted=True)
        result = self._match_against_best(steps)
        # The progress bar's score.
        self.state.recent_returns = [elo := best.mean + result.elo]
        summaries.scalars(steps, {"evaluation/elo": elo, "evaluation/score_against_best": result.score})
        return Evaluation(steps, elo, solved=False, promoted=self._promotes(result))
