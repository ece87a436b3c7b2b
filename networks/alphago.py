"""AlphaGo's policy and value networks (Silver et al. 2016), and the table of its rollout policy."""

from contextlib import AbstractContextManager

import keras
from keras import layers, ops

from ..core.records import OBSERVATION, Size
from ..environments.games.go import Go
from ..environments.games.go_patterns import FEATURES
from ..environments.games.go_planes import BLACK_MOVES, POLICY_PLANES, SENSIBLE
from .encoders import Tensor
from .precision import dtype_policy
from .torsos import UserNetwork
from .tower import TrunkSettings, build_trunk, convolve_board

# Records seldom hold passes, so none is learned. Its logit lies this far under the best move's, and above those of
# moves that are not sensible, so that a policy passes just when nothing else is left.
PASS_GAP, LEAST_PASS, NOT_SENSIBLE = 12.0, -1_000.0, -2_000.0


class AlphaGoNetworkSettings(TrunkSettings, frozen=True):
    plain: bool = False
    value_units: Size = 64


class CellBias(layers.Layer):
    def build(self, shape: tuple[int, ...]) -> None:
        self.bias = self.add_weight(shape=shape[1:], initializer="zeros", name="bias")

    def call(self, logits: Tensor) -> Tensor:
        return logits + self.bias


class AlphaGoNetworks:
    """Builds any number of networks for one board, each with weights of its own."""

    def __init__(
        self, game: Go, settings: AlphaGoNetworkSettings, user_network: UserNetwork | None, bfloat16: bool = False
    ) -> None:
        self._game, self._settings, self._user_network, self._bfloat16 = game, settings, user_network, bfloat16

    def policy(self) -> keras.Model:
        """From `observation` to `logits`."""
        planes = keras.Input(self._game.shape, dtype="uint8", name=OBSERVATION)
        features = self._trunk(planes[..., :POLICY_PLANES])
        logits = CellBias()(self._by_cell(features, "zeros"))
        logits = ops.where(ops.cast(layers.Flatten(dtype="uint8")(planes[..., SENSIBLE]), "bool"), logits, NOT_SENSIBLE)
        passing = ops.maximum(ops.max(logits, axis=1, keepdims=True) - PASS_GAP, LEAST_PASS)
        return keras.Model({OBSERVATION: planes}, {"logits": ops.concatenate([logits, passing], axis=1)})

    def value(self) -> keras.Model:
        """From `observation` to `value`, and unless it is plain, to logits of each point ending as the mover's."""
        planes, settings = keras.Input(self._game.shape, dtype="uint8", name=OBSERVATION), self._settings
        features = self._trunk(planes, settings.plain)
        if settings.plain:
            summary = layers.Dense(settings.value_units, "relu")(ops.relu(self._by_cell(features, "he_normal")))
            return keras.Model({OBSERVATION: planes}, {"value": ops.tanh(layers.Dense(1)(summary))[:, 0]})
        territory = self._by_cell(features, "zeros")
        komi = self._game.komi * (2 * ops.cast(planes[:, 0, 0, BLACK_MOVES:], "float32") - 1)
        lead = (ops.sum(ops.tanh(territory / 2), axis=1, keepdims=True) - komi) / (2 * self._game.size)
        pooled = ops.cast(ops.mean(features, axis=(1, 2)), "float32")
        summary = layers.Dense(1, kernel_initializer="zeros")(layers.Dense(settings.value_units, "relu")(pooled))
        # A game gives one outcome but an owner for each point, so a value that starts from their sum needs fewer games.
        value = ops.tanh(layers.Dense(1, use_bias=False, kernel_initializer="ones")(lead) + summary)
        return keras.Model({OBSERVATION: planes}, {"value": value[:, 0], "territory": territory})

    def _trunk(self, planes: Tensor, extra_layer: bool = False) -> Tensor:
        settings = self._settings
        with self._precision():
            features = ops.cast(planes, "bfloat16" if self._bfloat16 else "float32")
            if not settings.plain or self._user_network is not None:
                return build_trunk(features, settings, self._user_network)
            for side in (5, *[3] * (settings.blocks + extra_layer)):
                features = ops.relu(convolve_board(features, settings.width, side, settings))
            return features

    def _by_cell(self, features: Tensor, initializer: str) -> Tensor:
        with self._precision():
            return ops.cast(layers.Flatten()(layers.Conv2D(1, 1, kernel_initializer=initializer)(features)), "float32")

    def _precision(self) -> AbstractContextManager[None]:
        return dtype_policy("mixed_bfloat16" if self._bfloat16 else "float32")


def rollout_table() -> keras.Model:
    """The rollout policy's weight for each `feature`. Kernels read the table itself."""
    feature = keras.Input((), dtype="int32", name="feature")
    return keras.Model({"feature": feature}, {"weight": layers.Embedding(FEATURES, 1, "zeros")(feature)})
