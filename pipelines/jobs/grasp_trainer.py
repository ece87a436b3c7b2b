"""The Trainer for grasping, which draws each command's chance of success."""

from ...agents.grasp import Grasp
from ...core.seeds import Purpose, seeds_for
from ..episodes import trace_episode
from ..plots.control_plots import COLUMNS, draw_chances
from .environment_trainer import EnvironmentTrainer


class GraspTrainer(EnvironmentTrainer):
    agent: Grasp

    def _figures(self) -> dict[str, bytes]:
        source, (seed,) = self._job.source, seeds_for(Purpose.SELECTION, self._record.seed, 1)
        steps = trace_episode(source, self._decide, seed, COLUMNS)
        return {"chances": draw_chances(source.task.parts, self.agent.policy.scale, steps, self.agent.chances)}
