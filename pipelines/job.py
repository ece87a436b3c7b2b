"""What every component is given: a run's record, made live."""

from dataclasses import dataclass
from typing import Any

from ..agents.base import Agent
from ..environments.sources import Source
from ..networks.torsos import UserNetwork
from .config import Config
from .runs import RunRecord


@dataclass(frozen=True)
class Job:
    record: RunRecord
    config: Config[Any]
    agent_type: type[Agent]
    source: Source
    user_network: UserNetwork | None
