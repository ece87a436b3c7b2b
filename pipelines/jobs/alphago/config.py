"""Every setting of a run of AlphaGo."""

from typing import Annotated

import msgspec
from msgspec import field

from ....agents.placement import HardwareSettings
from ....core.records import Count, NonNegative, Positive, Settings, Size
from ....networks.alphago import AlphaGoNetworkSettings
from ....networks.optimizers import OptimizerSettings
from ....search.mixing import MixedSearchSettings
from ...config import RunSettings
from ...game_scoring import MatchSettings


class StageSettings(Settings, frozen=True):
    # Its weights in the sharing out of --steps and of --minutes. With neither, it takes these steps.
    steps: Count = 1_000_000
    time_share: Positive = 1.0
    batch_size: Size = 128


class LearningSettings(StageSettings, frozen=True):
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    evaluate_every: Count = 200_000


class PoolSettings(LearningSettings, frozen=True):
    pool: Annotated[int, msgspec.Meta(ge=1, le=1_000)] = 10
    pool_every: Count = 20


class GamesSettings(StageSettings, frozen=True):
    latest_share: Annotated[float, msgspec.Meta(gt=0, le=2)] = 1.25


class ValueSettings(LearningSettings, frozen=True):
    territory_weight: NonNegative = 10.0
    from_policy: bool = True


class AlphaGoConfig(RunSettings, frozen=True):
    rollout: LearningSettings = field(default_factory=LearningSettings)
    supervised: LearningSettings = field(default_factory=LearningSettings)
    reinforce: PoolSettings = field(default_factory=PoolSettings)
    games: GamesSettings = field(default_factory=GamesSettings)
    value: ValueSettings = field(default_factory=ValueSettings)
    network: AlphaGoNetworkSettings = field(default_factory=AlphaGoNetworkSettings)
    search: MixedSearchSettings = field(default_factory=MixedSearchSettings)
    evaluation: MatchSettings = field(default_factory=MatchSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)

    def stages(self) -> dict[str, StageSettings]:
        return {name: getattr(self, name) for name in ("rollout", "supervised", "reinforce", "games", "value")}
