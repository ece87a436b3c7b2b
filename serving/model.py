"""A loaded SavedModel."""

from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError
from ..core.quiet import import_quietly
from ..core.records import MASK, Arrays, BoxActions
from ..environments.spaces import stack_observations
from .cards import read_card


class Model:
    """Calls the exported graph: no miai network or user's module is needed, and nothing is unpickled."""

    def __init__(self, path: Path) -> None:
        self.path, self.card = path, read_card(path)
        self._tf = import_quietly("tensorflow")
        try:
            self._saved = self._tf.saved_model.load(str(path))
        except Exception as error:
            cause = str(error).strip().partition("\n")[0]
            raise UserError(f"{path} is damaged, and does not load: {cause}") from error
        # Each input's type and the shape of one row.
        self._inputs = {part.name: (part.dtype, part.shape) for part in self.card.task.parts}
        if not isinstance(self.card.task.actions, BoxActions):
            self._inputs[MASK] = ("bool", (self.card.task.action_count,))

    def act(self, observation: Any, action_mask: Any = None) -> Any:
        """The action for one observation, both as the environment has them."""
        batch = stack_observations(self.card.task.parts, [observation])
        if action_mask is not None:
            batch[MASK] = np.array([action_mask])
        action = self.predict(batch)["action"][0]
        return action if isinstance(self.card.task.actions, BoxActions) else int(action)

    def predict(self, batch: Mapping[str, Any] | np.ndarray) -> Arrays:
        """All outputs for a batch: an array, or the signature's inputs by name, with or without a mask."""
        given = batch if isinstance(batch, Mapping) else {self.card.task.parts[0].name: batch}
        if not self._inputs.keys() - {MASK} <= given.keys() <= self._inputs.keys():
            raise UserError(f"The model's inputs are {list(self._inputs)}, but it was given {list(given)}.")
        tensors = {}
        for name, values in given.items():
            dtype, shape = self._inputs[name]
            array = np.asarray(values, dtype)
            if array.ndim == 0 or array.shape[1:] != shape:
                raise UserError(f"{name} must be a batch of rows of shape {shape}, but has {array.shape}.")
            tensors[name] = self._tf.constant(array)
        outputs = self._saved.signatures["masked" if MASK in given else "serving_default"](**tensors)
        return {name: tensor.numpy() for name, tensor in outputs.items()}

    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in self._saved.weights]
