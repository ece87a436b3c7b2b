"""Trust region policy optimisation (Schulman et al. 2015)."""

from functools import partial
from typing import Annotated, Literal

import msgspec
import numpy as np
from keras import ops
from scipy.sparse.linalg import LinearOperator, cg

from ..core.errors import UserError
from ..core.records import Arrays, Fraction, Positive, Size, Task, concatenate, take, under_prefix, with_prefix
from ..networks.encoders import Tensor
from ..networks.torsos import NetworkBuilder
from .base import Context, finite_means, penalties
from .compiled import Tensors
from .on_policy import OnPolicy, OnPolicySettings, standardized
from .policies import StochasticPolicy, run_network, stochastic_policy
from .vectors import as_vector, assign_vector

# The policy's parameters at the centre of the trust region.
CENTRE = "centre_"


class TrustRegionSettings(OnPolicySettings, frozen=True):
    max_kl: Positive = 0.01
    cg_steps: Size = 10
    cg_damping: Positive = 0.1
    fisher_stride: Size = 4
    line_search_steps: Size = 10
    line_search_shrink: Fraction = 0.8
    epochs: Size = 5
    batch_size: Size = 128


class TrpoSettings(TrustRegionSettings, frozen=True):
    sampling: Literal["single-path", "vine"] = "single-path"
    vine_every: Size = 4
    vine_actions: Annotated[int, msgspec.Meta(ge=2, le=256)] = 4
    vine_steps: Size = 16


class TrustRegion(OnPolicy):
    """Raises `_surrogate` by a natural-gradient step whose mean KL divergence is at most `max_kl`."""

    settings: TrustRegionSettings

    def __init__(self, context: Context, settings: TrustRegionSettings) -> None:
        super().__init__(context, settings)
        assert self.baseline is not None
        self._weights = self.policy.network.trainable_variables
        self._baseline_weights = self.baseline.trainable_variables
        self.optimizer = self.optimizer_for(self._baseline_weights)
        self._fit_baseline = self.compiler.compile(partial(self.compiler.repeat, self._baseline_step))
        self.gradient = self.compiler.compile(self._gradient)
        self.fisher_product = self.compiler.compile(self._fisher_product)
        self._move = self.compiler.compile(self._move_to)

    @classmethod
    def make_policy(cls, networks: NetworkBuilder, task: Task, settings: TrustRegionSettings) -> StochasticPolicy:
        return stochastic_policy(networks, task)

    def update(self, steps: Arrays, rate: float) -> dict[str, float]:
        metrics = self.improve(self.policy_batch(steps))
        targets = {name: steps[name] for name in (*(part.name for part in self.context.task.parts), "return")}
        epochs = self._epochs(targets, self.settings.epochs, self.settings.batch_size, rate)
        return metrics | finite_means(concatenate([self._fit_baseline(batches) for batches in epochs]))

    def policy_batch(self, steps: Arrays) -> Arrays:
        """What `_surrogate` takes."""
        return steps | {"advantage": standardized(steps["advantage"])}

    def improve(self, batch: Arrays) -> dict[str, float]:
        settings, start = self.settings, self.gradient(batch)
        weights, gradient = start.pop("weights"), start.pop("gradient").astype(np.float64)
        before = finite_means({"gain": start.pop("gain"), "gradient": gradient})["gain"]
        sample = take(batch, slice(None, None, settings.fisher_stride))

        def curvature(vector: np.ndarray) -> np.ndarray:
            product = self.fisher_product(sample | {"vector": vector.astype(np.float32)})["product"]
            return product + settings.cg_damping * vector

        fisher = LinearOperator((len(weights),) * 2, curvature, dtype=np.float64)
        direction = cg(fisher, gradient, maxiter=settings.cg_steps)[0]
        # The KL divergence of a step s is about ½ sᵀFs.
        size = direction @ curvature(direction)
        longest = direction * np.sqrt(2 * settings.max_kl / size) if size > 0 else np.zeros_like(direction)
        shares = settings.line_search_shrink ** np.arange(settings.line_search_steps)
        # The last share, which is none, puts the weights back.
        for share in (*shares.tolist(), 0.0):
            found = self._move(batch | start | {"weights": (weights + share * longest).astype(np.float32)})
            if found["policy/kl"] <= settings.max_kl and found["policy/gain"] > before:
                break
        return finite_means(found | {"policy/gain": found["policy/gain"] - before}) | {"policy/step_share": share}

    def _surrogate(self, batch: Tensors, outputs: Tensors, ratio: Tensor) -> Tensor:
        return ops.mean(ratio * batch["advantage"])

    def _gain(self, batch: Tensors) -> tuple[Tensor, Tensors]:
        # Not in training mode: the line search must see the very function that was differentiated.
        outputs = self.policy.run(batch)
        log_probability, entropy = self.policy.terms(outputs, batch["action"])
        ratio = ops.exp(log_probability - self.policy.terms(batch, batch["action"])[0])
        gain = self._surrogate(batch, outputs, ratio) + self.settings.entropy_bonus * ops.mean(entropy)
        gain -= penalties(self.policy.network)
        return gain, outputs | {"gain": gain, "entropy": ops.mean(entropy)}

    def _gradient(self, batch: Tensors) -> Tensors:
        self.policy.run(batch, training=True)  # Moves the running statistics, before the region is centred.
        gradients, outputs = self.compiler.gradients(partial(self._gain, batch), self._weights)
        centre = with_prefix(CENTRE, {name: outputs[name] for name in self.policy.parameters})
        return centre | {"gradient": as_vector(gradients), "weights": as_vector(self._weights), "gain": outputs["gain"]}

    def _fisher_product(self, batch: Tensors) -> Tensors:
        """The Hessian of the mean KL divergence from the present policy, times `vector`."""

        def divergence() -> tuple[Tensor, Tensors]:
            outputs = self.policy.run(batch)
            fixed = {name: ops.stop_gradient(tensor) for name, tensor in outputs.items()}
            return ops.mean(self.policy.divergence(fixed, outputs)), {}

        def slope_along_vector() -> tuple[Tensor, Tensors]:
            return ops.sum(as_vector(self.compiler.gradients(divergence, self._weights)[0]) * batch["vector"]), {}

        return {"product": as_vector(self.compiler.gradients(slope_along_vector, self._weights)[0])}

    def _move_to(self, batch: Tensors) -> Tensors:
        assign_vector(self._weights, batch["weights"])
        gain, outputs = self._gain(batch)
        divergence = ops.mean(self.policy.divergence(under_prefix(CENTRE, batch), outputs))
        return {"policy/gain": gain, "policy/kl": divergence, "policy/entropy": outputs["entropy"]}

    def _baseline_step(self, batch: Tensors) -> Tensors:
        self.return_scale.observe(batch["return"])

        def loss() -> tuple[Tensor, Tensors]:
            error = self._value_loss(run_network(self.baseline, batch, training=True), batch["return"])
            return error + penalties(self.baseline), {"loss/baseline": error, "value/return": ops.mean(batch["return"])}

        return self.compiler.descend(self.optimizer, loss, self._baseline_weights, batch["learning_rate"])


class Trpo(TrustRegion):
    """With vine sampling, the policy learns from the `vines` that the loop adds, and the rollout fits the baseline."""

    settings_type = TrpoSettings

    settings: TrpoSettings

    def __init__(self, context: Context, settings: TrpoSettings) -> None:
        super().__init__(context, settings)
        self.uses_vines = settings.sampling == "vine"
        if self.uses_vines and settings.vine_every > settings.rollout_steps:
            raise UserError(f"agent.vine_every must be at most agent.rollout_steps, which is {settings.rollout_steps}.")
        # Each has `vine_actions` rows in turn for each state: the observation, parameters, `action` and `return`.
        self.vines: list[Arrays] = []

    def policy_batch(self, steps: Arrays) -> Arrays:
        if not self.uses_vines:
            return super().policy_batch(steps)
        batch, self.vines = concatenate(self.vines), []
        returns = batch["return"].reshape(-1, self.settings.vine_actions)
        return batch | {"advantage": standardized((returns - returns.mean(axis=1, keepdims=True)).ravel())}

    def _surrogate(self, batch: Tensors, outputs: Tensors, ratio: Tensor) -> Tensor:
        if not self.uses_vines:
            return super()._surrogate(batch, outputs, ratio)
        # The self-normalised estimate of the paper's section 5.2.
        ratio, advantage = (ops.reshape(t, (-1, self.settings.vine_actions)) for t in (ratio, batch["advantage"]))
        return ops.mean(ops.sum(ratio * advantage, axis=1) / ops.sum(ratio, axis=1))
