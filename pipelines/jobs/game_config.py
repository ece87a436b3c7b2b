"""Every setting of a run on a board game."""

from msgspec import field

from ...agents.alphazero import AlphaZeroSettings
from ...agents.placement import HardwareSettings
from ...networks.optimizers import OptimizerSettings
from ...networks.tower import TowerSettings
from ...search.self_play import SearchSettings
from ..config import RunSettings
from ..game_scoring import MatchSettings


class GameConfig(RunSettings, frozen=True):
    agent: AlphaZeroSettings = field(default_factory=AlphaZeroSettings)
    search: SearchSettings = field(default_factory=SearchSettings)
    network: TowerSettings = field(default_factory=TowerSettings)
    optimizer: OptimizerSettings = field(default_factory=OptimizerSettings)
    evaluation: MatchSettings = field(default_factory=MatchSettings)
    hardware: HardwareSettings = field(default_factory=HardwareSettings)
