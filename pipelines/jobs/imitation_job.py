"""The job of learning from demonstrations."""

from collections.abc import Sequence
from pathlib import Path

from ...agents.inverse_rl import InverseRl
from ...core.errors import UserError
from ...core.files import Stored, write_arrays
from ...environments.demonstrations.files import load_demonstrations
from ...environments.demonstrations.rows import LAST
from ...environments.mdp_reading import NoMdp, read_mdp
from ...environments.sources import Source
from ...networks.torsos import UserNetwork
from ..artifacts import Artifact
from ..runs import Run, RunRecord
from .environment_job import EnvironmentJob

STEPS = "steps.zst"


class Demonstrated(Stored, kw_only=True):
    episodes: int
    steps: int


class ImitationJob(EnvironmentJob):
    def __init__(self, record: RunRecord, task: Source, user_network: UserNetwork | None) -> None:
        super().__init__(record, task, user_network)
        if self.config.agent.reward is not None:
            raise UserError(f"{record.algorithm} learns from demonstrations alone. Leave out agent.reward.")
        try:
            self.mdp = read_mdp(task) if issubclass(self.agent_type, InverseRl) else None
        except NoMdp as error:
            raise UserError(f"{error} Use gail, which needs none.") from error

    def generate_examples(self, run: Run, data: Sequence[Path]) -> None:
        steps = load_demonstrations(data, self.source, self.mdp)
        write_arrays(run.examples / STEPS, steps)
        Artifact(run.examples, Demonstrated).publish(
            Demonstrated(episodes=int(steps[LAST].sum()), steps=len(steps[LAST]))
        )
