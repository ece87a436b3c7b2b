"""A loaded SavedModel."""

from collections.abc import Mapping
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np

from ..core.errors import UserError, unknown
from ..core.quiet import import_quietly
from ..core.recall import Recall
from ..core.records import MASK, STATE, Arrays, DiscreteActions
from ..environments.spaces import stack_observations
from .cards import read_card
from .session import Session
from .signatures import DEFAULT, REWARD, Runner, signature_name


class Model:
    """Calls the exported graph: no miai network or user's module is needed, and nothing is unpickled."""

    def __init__(self, path: Path, server: Runner | None = None) -> None:
        """With a `server`, only the card is read from `path`."""
        self.path, self.card = path, read_card(path)
        self._runner = server or Session(path)
        self.signatures = self._runner.signatures
        self._recall = Recall()

    def reset(self) -> None:
        """Starts an episode for `act`. Only a policy with a memory needs it."""
        self._recall = Recall()

    def act(self, observation: Any, action_mask: Any = None, *, sample: bool = False) -> Any:
        """The action for one observation, both as the environment has them."""
        batch = stack_observations(self.card.task.parts, [observation])
        if action_mask is not None:
            batch[MASK] = np.array([action_mask])
        action = self._recall.decide(partial(self.predict, sample=sample), batch)["action"][0]
        return int(action) if isinstance(self.card.task.actions, DiscreteActions) else action

    def predict(
        self, batch: Mapping[str, Any] | np.ndarray, *, sample: bool = False, signature: str | None = None
    ) -> Arrays:
        """All outputs for a batch: an array, or the signature's inputs by name, with or without a mask.

        With `sample`, a stochastic policy draws its actions. Without a `state`, one with a memory starts episodes.
        A `signature` is needed only where the inputs do not tell it.
        """
        given = batch if isinstance(batch, Mapping) else {self.card.task.parts[0].name: batch}
        name = signature or signature_name(given, sample)
        if name not in self.signatures:
            if sample and DEFAULT in self.signatures:
                raise UserError(f"This model cannot sample these inputs. Its signatures are {list(self.signatures)}.")
            raise unknown("signature", name, self.signatures)
        chosen = self.signatures[name]
        if STATE in chosen.inputs and STATE not in given:
            rows = len(np.atleast_1d(next(iter(given.values()), ())))
            given = {**given, STATE: chosen.example(rows, {})[STATE]}
        return self._runner.run(name, chosen.fit(given))

    def reward(self, steps: Mapping[str, Any]) -> np.ndarray:
        """The learned rewards of a batch: `observation`, `action`, `next_observation` and `terminated`."""
        if REWARD not in self.signatures:
            raise UserError(f"{self.path} has no reward, as {self.card.algorithm} learns none.")
        signature = self.signatures[REWARD]
        given = {name: values for name, values in steps.items() if name in signature.inputs}
        return self._runner.run(REWARD, signature.fit(given))[REWARD]

    def weights(self) -> list[np.ndarray]:
        return [weight.numpy() for weight in import_quietly("tensorflow").saved_model.load(str(self.path)).weights]
