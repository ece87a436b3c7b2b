"""The job of the classical methods: bandits, temporal differences and value iteration."""

import math
from typing import Any

import numpy as np

from ...agents.temporal_difference import USER_FEATURES, SarsaSettings
from ...core.errors import UserError
from ...environments.ranges import box_ranges
from ...environments.sources import Source
from ...networks.torsos import UserNetwork
from ..runs import RunRecord
from .environment_job import EnvironmentJob

MAX_ELEMENTS = 128


class LinearJob(EnvironmentJob):
    def __init__(self, record: RunRecord, task: Source, user_network: UserNetwork | None) -> None:
        """The user's features take the place of the user's network."""
        super().__init__(record, task, task.user_functions.get(USER_FEATURES))
        if isinstance(self.config.agent, SarsaSettings) and self.user_network is None:
            # Stored with the run, so that its tiles never move.
            record.config["agent"]["features"] |= self._tile_ranges()
            self.config = self.configure(self.algorithm, record.config)

    def _tile_ranges(self) -> dict[str, Any]:
        source, given = self.source, self.config.agent.features
        count = sum(math.prod(part.shape) for part in source.task.parts if not part.sizes)
        if count > MAX_ELEMENTS:
            raise UserError(
                f"{source.name} shows {count:,} numbers, and tiles take up to {MAX_ELEMENTS}. Use dqn, or define "
                "linear_features in a --module."
            )
        low, high = given.low, given.high
        if count and (low is None or high is None):
            low, high = (
                own or tuple(found.tolist()) for own, found in zip((low, high), box_ranges(source), strict=True)
            )
        if not len(low or ()) == len(high or ()) == count or (count and np.greater(low, high).any()):
            raise UserError(
                f"agent.features.low and agent.features.high must have {count} numbers each, one for each element of "
                "the observation that is not Discrete, and no low may be above its high."
            )
        return {"low": low and list(low), "high": high and list(high)}
