"""The residual policy-value tower of Silver et al. 2017, with KataGo's global pooling and heads (Wu 2019)."""

from typing import Annotated, Literal

import keras
import msgspec
from keras import layers, ops

from ..core.errors import UserError
from ..core.records import OBSERVATION, Natural, Settings, Size
from ..core.user_module import describe_failure
from ..environments.games.game import Game
from .encoders import Tensor
from .precision import dtype_policy
from .torsos import UserNetwork


class TrunkSettings(Settings, frozen=True):
    blocks: Annotated[int, msgspec.Meta(ge=0, le=256)] = 4
    width: Annotated[int, msgspec.Meta(ge=1, le=4096)] = 32
    batch_norm: bool = False
    pooling_every: Natural = 0


class TowerSettings(TrunkSettings, frozen=True):
    heads: Literal["dense", "pooled"] = "dense"
    policy_filters: Size = 8
    value_filters: Size = 8
    value_units: Size = 64


def build_tower(
    game: Game, settings: TowerSettings, user_network: UserNetwork | None = None, bfloat16: bool = False
) -> keras.Model:
    """From `observation` to `logits` and `value`, and to `territory` and `lead` where the game has them."""
    if settings.heads == "pooled" and game.moves_are not in ("cells", "pieces"):
        raise UserError(f"network.heads=pooled needs moves that are cells, which those of {game.name} are not.")
    planes = keras.Input(game.shape, dtype="uint8", name=OBSERVATION)
    with dtype_policy("mixed_bfloat16" if bfloat16 else "float32"):
        features = ops.cast(planes, "bfloat16" if bfloat16 else "float32")
        if game.plane_scales is not None:
            features = layers.Rescaling(game.plane_scales.tolist())(features)
        features = build_trunk(features, settings, user_network)
        heads = _pooled_heads if settings.heads == "pooled" else _dense_heads
        logits, summary = heads(features, game, settings)
        outputs = {"logits": ops.cast(logits, "float32"), "value": _bounded_number(summary)}
        if game.has_territory:
            # Logits of each cell being the mover's.
            outputs["territory"] = ops.cast(layers.Flatten()(layers.Conv2D(1, 1)(features)), "float32")
        if game.has_lead:
            outputs["lead"] = _bounded_number(summary)
    return keras.Model({OBSERVATION: planes}, outputs)


def convolve_board(
    features: Tensor, filters: int, side: int, settings: TrunkSettings, start_at_zero: bool = False
) -> Tensor:
    if settings.batch_norm:
        convolution = layers.Conv2D(filters, side, padding="same", use_bias=False, kernel_initializer="he_normal")
        return layers.BatchNormalization(momentum=0.95)(convolution(features))
    initializer = "zeros" if start_at_zero else "he_normal"
    return layers.Conv2D(filters, side, padding="same", kernel_initializer=initializer)(features)


def build_trunk(planes: Tensor, settings: TrunkSettings, user_network: UserNetwork | None) -> Tensor:
    if user_network is not None:
        return _user_trunk(planes, user_network)
    features = ops.relu(convolve_board(planes, settings.width, 3, settings))
    for block in range(1, settings.blocks + 1):
        inner = ops.relu(convolve_board(features, settings.width, 3, settings))
        if settings.pooling_every and block % settings.pooling_every == 0:
            inner += layers.Dense(settings.width)(layers.GlobalAveragePooling2D(keepdims=True)(inner))
        # A block that starts as the identity trains at any depth without normalisation (Zhang et al. 2019).
        features = ops.relu(convolve_board(inner, settings.width, 3, settings, start_at_zero=True) + features)
    return features


def _user_trunk(planes: Tensor, user_network: UserNetwork) -> Tensor:
    shape = tuple(planes.shape[1:])
    try:
        features = user_network(shape)(planes)
    except Exception as error:
        raise UserError(f"Your network failed on inputs of {shape}: {describe_failure(error)}") from error
    if tuple(features.shape[1:-1]) != shape[:-1]:
        raise UserError(
            f"Your network must give features for each cell, [{shape[0]}, {shape[1]}, any], not {features.shape[1:]}."
        )
    return features


def _dense_heads(features: Tensor, game: Game, settings: TowerSettings) -> tuple[Tensor, Tensor]:
    policy, value = (
        layers.Flatten()(ops.relu(convolve_board(features, filters, 1, settings)))
        for filters in (settings.policy_filters, settings.value_filters)
    )
    logits = layers.Dense(game.move_count, kernel_initializer="zeros")(policy)
    return logits, layers.Dense(settings.value_units, "relu")(value)


def _pooled_heads(features: Tensor, game: Game, settings: TowerSettings) -> tuple[Tensor, Tensor]:
    """No weight belongs to one cell, so what is learned on one holds for all."""
    pooled = layers.GlobalAveragePooling2D()(ops.relu(convolve_board(features, settings.value_filters, 1, settings)))
    summary = layers.Dense(settings.value_units, "relu")(pooled)
    a_cell = game.move_count // (game.rows * game.columns) if game.moves_are == "pieces" else 1
    logits = layers.Flatten()(layers.Conv2D(a_cell, 1, kernel_initializer="zeros")(features))
    if others := game.move_count - a_cell * game.rows * game.columns:
        logits = ops.concatenate([logits, layers.Dense(others, kernel_initializer="zeros")(summary)], axis=1)
    return logits, summary


def _bounded_number(summary: Tensor) -> Tensor:
    small = keras.initializers.RandomNormal(stddev=0.01)
    return ops.squeeze(layers.Dense(1, "tanh", kernel_initializer=small, dtype="float32")(summary), axis=1)
