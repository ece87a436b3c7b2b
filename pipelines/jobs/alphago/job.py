"""The job of making AlphaGo from game records."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import msgspec

from ....agents.alphago import AlphaGo
from ....agents.policies import Policy
from ....core.errors import UserError
from ....core.files import write_arrays
from ....environments.games.go import Go
from ....networks.alphago import AlphaGoNetworks
from ....networks.torsos import UserNetwork
from ...algorithms import Algorithm
from ...config import convert_config
from ...game_scoring import ROLLOUT_WEIGHTS
from ...runs import Run
from ..game_job import BoardJob
from .chain import Chain
from .config import AlphaGoConfig


class AlphaGoJob(BoardJob):
    config: AlphaGoConfig
    game: Go

    @classmethod
    def configure(cls, algorithm: Algorithm, settings: Mapping[str, Any]) -> AlphaGoConfig:
        config = convert_config(AlphaGoConfig(), settings)
        if config.env.get("planes") != "alphago":
            raise UserError("alphago sees the board by its own planes. Leave out env.planes.")
        steps = config.steps if "steps" in settings else sum(stage.steps for stage in config.stages().values())
        return msgspec.structs.replace(config, steps=steps)

    def trainer(self) -> Chain:
        return Chain(self)

    @staticmethod
    def build_policy(game: Go, config: AlphaGoConfig, network: UserNetwork | None, bfloat16: bool) -> AlphaGo:
        return AlphaGo(AlphaGoNetworks(game, config.network, network, bfloat16))

    def add_assets(self, run: Run, policy: Policy, saved_model: Path) -> None:
        assert isinstance(policy, AlphaGo)
        super().add_assets(run, policy, saved_model)
        write_arrays(saved_model / ROLLOUT_WEIGHTS, {"weights": policy.parts.rollout.get_weights()[0].ravel()})
