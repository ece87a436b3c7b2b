"""Whole networks: encoders, a torso (ours or the user's), and an agent's head."""

from collections.abc import Callable, Sequence
from typing import Any, Literal, TypeAlias

import keras
from keras import ops

from ..core.errors import UserError
from ..core.records import ACTION, STATE, Positive, Settings, Size, Task
from ..core.user_module import describe_failure
from .convolutional import choose_architecture, convolve
from .encoders import Tensor, encode_image, encode_vector, make_inputs, pixel_scale
from .memory import GOES_ON, Memory
from .precision import dtype_policy

# Takes the encoded observation's shape, or a dict of shapes, and returns a new Keras model.
UserNetwork: TypeAlias = Callable[[Any], Any]


class NetworkSettings(Settings, frozen=True):
    cnn: Literal["auto", "nature", "small", "slim", "grid", "points"] = "auto"
    hidden: tuple[Size, ...] = (128, 128)
    activation: Literal["relu", "tanh", "logistic"] = "relu"
    layer_norm: bool | None = None
    standardize: bool = True
    contrast: Positive = 8.0


class NetworkBuilder:
    """Builds any number of networks for one task, each with weights of its own."""

    def __init__(
        self,
        task: Task,
        settings: NetworkSettings,
        user_network: UserNetwork | None = None,
        bfloat16: bool = False,
    ) -> None:
        self._task, self._settings, self.user_network = task, settings, user_network
        self._policy = "mixed_bfloat16" if bfloat16 else "float32"
        self._activation = "sigmoid" if settings.activation == "logistic" else settings.activation
        self._user_weights: dict[int, Any] = {}

    def build(self, head: Callable[[Tensor], Any], action_size: int = 0, memory: int = 0) -> keras.Model:
        """A model from a dict of the observation's parts to `head(features)`. Heads work in float32.

        With an `action_size` it also takes a flat `action`. With a `memory`, an LSTM of so many units comes
        before the head: the model then takes STATE and GOES_ON, and adds STATE to the head's dict.
        """
        with dtype_policy(self._policy):
            inputs = make_inputs(self._task.parts)
            own = self.user_network is None
            features = self._encode(inputs) if own else [self._user_torso(inputs)]
            if action_size:
                inputs[ACTION] = keras.Input((action_size,), dtype="float32", name=ACTION)
                features.append(inputs[ACTION])
            joined = features[0] if len(features) == 1 else keras.layers.Concatenate()(features)
            # A lone image's CNN, like the user's network, ends in dense layers of its own.
            if len(features) > 1 or (own and self._task.family == "flat"):
                joined = self._dense(joined, self._settings.hidden, bool(self._settings.layer_norm))
        with dtype_policy("float32"):
            joined = ops.cast(joined, "float32")
            if not memory:
                return keras.Model(inputs, head(joined))
            inputs |= {STATE: keras.Input((2 * memory,), name=STATE), GOES_ON: keras.Input((), name=GOES_ON)}
            joined, state = Memory(memory)(joined, inputs[STATE], inputs[GOES_ON])
            return keras.Model(inputs, head(joined) | {STATE: state})

    def _encode(self, inputs: dict[str, Tensor]) -> list[Tensor]:
        settings = self._settings
        features = []
        for part in self._task.parts:
            if part.is_image:
                image = encode_image(part, inputs[part.name])
                architecture = choose_architecture(settings.cnn, image)
                flat = convolve(image, pixel_scale(part), settings.contrast, architecture, self._activation)
                layer_norm = architecture.layer_norm if settings.layer_norm is None else settings.layer_norm
                features.append(self._dense(flat, [architecture.units], layer_norm))
            else:
                features.append(encode_vector(part, inputs[part.name], settings.standardize))
        return features

    def _dense(self, features: Tensor, widths: Sequence[int], layer_norm: bool) -> Tensor:
        for width in widths:
            if layer_norm:
                features = keras.layers.LayerNormalization()(keras.layers.Dense(width)(features))
                features = keras.layers.Activation(self._activation)(features)
            else:
                features = keras.layers.Dense(width, self._activation)(features)
        return features

    def _user_torso(self, inputs: dict[str, Tensor]) -> Tensor:
        assert self.user_network is not None
        encoded: Any = {
            part.name: encode_image(part, inputs[part.name]) * pixel_scale(part)
            if part.is_image
            else encode_vector(part, inputs[part.name], self._settings.standardize)
            for part in self._task.parts
        }
        shape: Any = {name: tuple(tensor.shape[1:]) for name, tensor in encoded.items()}
        if len(encoded) == 1:
            (encoded,), (shape,) = encoded.values(), shape.values()
        if isinstance(self.user_network, keras.Layer):
            raise UserError("An agent needs several networks: pass a function from the shape to a new model.")
        try:
            model = self.user_network(shape)
            if not isinstance(model, keras.Layer):
                raise TypeError(f"it must return a keras.Model, not a {type(model).__name__}")
            features = keras.layers.Flatten()(model(encoded))
            weights = {id(weight): weight for weight in model.weights}
        except Exception as error:
            mend = "a dict of one keras.Input for each name in" if isinstance(shape, dict) else "a keras.Input of"
            raise UserError(
                f"Your network failed on inputs of {shape}: {describe_failure(error)}\n"
                f"Write it as build_network(shape), and return a model that takes {mend} that shape."
            ) from error
        if weights.keys() & self._user_weights.keys():
            raise UserError("Your network function must make a new model, with new layers, on every call.")
        self._user_weights |= weights
        return features
