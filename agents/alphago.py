"""AlphaGo (Silver et al. 2016): what learns in each of its stages, and the program that they make."""

from collections.abc import Callable, Sequence
from functools import partial
from typing import Any, NamedTuple

import keras
import numpy as np
from keras import ops

from ..core.records import LEGAL, REINFORCED, Arrays
from ..environments.games.go import Go
from ..environments.games.go_records import Records
from ..environments.games.go_rollouts import RolloutPolicy
from ..networks.alphago import NOT_SENSIBLE, AlphaGoNetworks, rollout_table
from ..networks.encoders import Tensor
from ..networks.optimizers import OptimizerSettings, build_optimizer
from . import losses
from .base import Learner, finite_means, penalties
from .compiled import Tensors
from .policies import Policy, run_network
from .replay import NoReplay


class Outputs(Policy):
    """A network's own outputs."""

    def __init__(self, network: keras.Model) -> None:
        self.network = network

    def __call__(self, inputs: Tensors) -> Tensors:
        return run_network(self.network, inputs)


class Fitted(Learner):
    """Learns from examples that outlast it, so it keeps none."""

    def __init__(self, network: keras.Model, optimizer: OptimizerSettings, xla: bool) -> None:
        super().__init__(Outputs(network), xla)
        self.replay, self._rates = NoReplay(), optimizer
        self.optimizer = self.track(build_optimizer(optimizer, network.trainable_variables))

    def _rate(self, fraction: float) -> np.ndarray:
        return np.array(self._rates.warmed_up(fraction, int(self.optimizer.iterations.numpy())), np.float32)


def move_terms(outputs: Tensors, batch: Tensors) -> Tensors:
    """−log p of the move that was played. One that is not sensible cannot be predicted, and teaches nothing."""
    logits = outputs["logits"]
    surprise = -losses.pick(ops.log_softmax(logits, axis=1), batch["move"])
    teaches = losses.pick(logits, batch["move"]) > NOT_SENSIBLE
    hits = ops.equal(ops.cast(ops.argmax(logits, axis=1), "int32"), batch["move"])
    return {
        "loss/policy": ops.mean(ops.where(teaches, surprise, 0.0)),
        "policy/accuracy": ops.mean(ops.cast(hits, "float32")),
    }


def value_terms(territory_weight: float, outputs: Tensors, batch: Tensors) -> Tensors:
    terms = {"loss/value": ops.mean(ops.square(batch["value"] - outputs["value"]))}
    if "territory" in outputs:
        terms["loss/territory"] = territory_weight * ops.mean(
            losses.ownership(batch["territory"], outputs["territory"])
        )
    return terms


class Supervised(Fitted):
    """Descends the sum of those `terms` whose names begin with "loss/"."""

    def __init__(
        self,
        network: keras.Model,
        terms: Callable[[Tensors, Tensors], Tensors],
        optimizer: OptimizerSettings,
        xla: bool,
    ) -> None:
        super().__init__(network, optimizer, xla)
        self._terms, self._update = terms, self.compiler.compile(self._step)
        self.measure = self.compiler.compile(lambda batch: terms(self.policy(batch), batch))

    def learn(self, batch: Arrays, fraction: float) -> dict[str, float]:
        return finite_means(self._update(batch | {"learning_rate": self._rate(fraction)}))

    def _step(self, batch: Tensors) -> Tensors:
        network = self.policy.network

        def loss(batch: Tensors) -> tuple[Tensor, Tensors]:
            terms = self._terms(run_network(network, batch, training=True), batch)
            return sum(term for name, term in terms.items() if name.startswith("loss/")) + penalties(network), terms

        gradients, terms = self.compiler.batch_gradients(loss, batch, network.trainable_variables)
        self.compiler.apply(self.optimizer, gradients, batch["learning_rate"])
        return terms | {"schedule/learning_rate": batch["learning_rate"]}


class RolloutLearner(Fitted):
    """The kernels that play the policy also take its gradient, which is a sum over whole games."""

    def __init__(self, game: Go, optimizer: OptimizerSettings, xla: bool) -> None:
        super().__init__(rollout_table(), optimizer, xla)
        self._game, self._apply = game, self.compiler.compile(self._apply_gradient)

    def rollout_policy(self) -> RolloutPolicy:
        return RolloutPolicy(self._game, self.policy.network.get_weights()[0])

    def learn(self, records: Records, games: np.ndarray, fraction: float) -> tuple[dict[str, float], int]:
        """Returns the number of positions too."""
        study = self.rollout_policy().study(records, games)
        self._apply({"gradient": study.gradient[:, None], "learning_rate": self._rate(fraction)})
        positions = int(study.positions.sum())
        return {"loss/policy": study.loss.sum() / positions, "policy/accuracy": study.hits.sum() / positions}, positions

    def _apply_gradient(self, inputs: Tensors) -> Tensors:
        self.compiler.apply(self.optimizer, [inputs["gradient"]], inputs["learning_rate"])
        return {}


def start_trunk_from(value: keras.Model, policy: Sequence[np.ndarray]) -> None:
    """Copies the weights that both networks begin with. The colour, which only the value sees, starts at 0."""
    for variable, weight in zip(value.weights, policy, strict=False):
        spare = np.subtract(variable.shape, weight.shape) if len(variable.shape) == weight.ndim else None
        # The heads begin with a convolution to one plane.
        if spare is None or spare.min() < 0 or weight.shape[-1] == 1:
            return
        variable.assign(np.pad(weight, [(0, extra) for extra in spare]))


class Parts(NamedTuple):
    supervised: Any
    reinforced: Any
    value: Any
    rollout: Any


class Joined(keras.Layer):
    """The weights of several networks, in their order."""

    def __init__(self, parts: Parts) -> None:
        super().__init__()
        self.parts = list(parts)

    @property
    def weights(self) -> list[Any]:
        return [weight for part in self.parts for weight in part.weights]


class AlphaGo(Policy):
    """An oracle for the search, with the supervised policy's priors."""

    def __init__(self, networks: AlphaGoNetworks) -> None:
        self.parts = Parts(networks.policy(), networks.policy(), networks.value(), rollout_table())
        self.network = Joined(self.parts)

    def __call__(self, inputs: Tensors) -> Tensors:
        return self._answer(self.parts.supervised, inputs)

    def others(self) -> dict[str, Callable[[Tensors], Tensors]]:
        return {REINFORCED: partial(self._answer, self.parts.reinforced)}

    def _answer(self, policy: keras.Model, inputs: Tensors) -> Tensors:
        priors = ops.softmax(losses.masked(run_network(policy, inputs)["logits"], inputs[LEGAL]), axis=1)
        return {"policy": priors, "value": run_network(self.parts.value, inputs)["value"]}
