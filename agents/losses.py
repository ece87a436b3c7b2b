"""Losses and targets, as pure functions of tensors. Suffixes carry time: `_tm1` precedes `_t`."""

import math

from keras import ops

from ..networks.encoders import Tensor

# Far below any logit or value, yet finite, so that 0 × it and its gradients stay finite.
FORBIDDEN = -1e30


def masked(scores: Tensor, mask: Tensor | None) -> Tensor:
    return scores if mask is None else ops.where(mask, scores, FORBIDDEN)


def pick(scores: Tensor, index: Tensor) -> Tensor:
    """`scores[row, index[row]]`; a sum has a cheaper gradient than a gather."""
    chosen = ops.equal(ops.expand_dims(index, 1), ops.arange(scores.shape[1], dtype="int32"))
    return ops.sum(ops.where(chosen, scores, 0.0), axis=1)


def q_learning_error(
    q_tm1: Tensor,
    a_tm1: Tensor,
    r_t: Tensor,
    discount_t: Tensor,
    q_t_value: Tensor,
    q_t_selector: Tensor,
    mask_t: Tensor | None = None,
) -> Tensor:
    """Target − Q. One network both selects and values in Mnih et al. 2015; two do in van Hasselt et al. 2016."""
    best = ops.argmax(masked(q_t_selector, mask_t), axis=1)
    return ops.stop_gradient(r_t + discount_t * pick(q_t_value, best)) - pick(q_tm1, a_tm1)


def huber(error: Tensor) -> Tensor:
    """The loss whose gradient is the error clipped to ±1 (Mnih et al. 2015)."""
    size = ops.abs(error)
    return ops.where(size <= 1, 0.5 * ops.square(error), size - 0.5)


def half_square(error: Tensor) -> Tensor:
    return 0.5 * ops.square(error)


def weighted_half_square(error: Tensor, precision: Tensor) -> Tensor:
    """½ eᵀ P e, for each row."""
    return 0.5 * ops.sum(ops.expand_dims(error, 2) * precision * ops.expand_dims(error, 1), axis=(1, 2))


def categorical_terms(logits: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """log π(action) and the entropy."""
    log_probabilities = ops.log_softmax(logits, axis=1)
    return pick(log_probabilities, action), -ops.sum(ops.exp(log_probabilities) * log_probabilities, axis=1)


def cross_entropy(target: Tensor, logits: Tensor, legal: Tensor) -> Tensor:
    """−πᵀ log p, where p is the softmax over the legal moves."""
    return -ops.sum(target * ops.log_softmax(masked(logits, legal), axis=1), axis=1)


def ownership(territory: Tensor, logits: Tensor) -> Tensor:
    """The mean cross-entropy over a board's cells, each of which ended as 1, 0 or −1."""
    return ops.mean(ops.binary_crossentropy((1 + territory) / 2, logits, from_logits=True), axis=1)


def gaussian_terms(mean: Tensor, log_deviation: Tensor, action: Tensor) -> tuple[Tensor, Tensor]:
    """log π(action) and the entropy of a Gaussian with independent dimensions."""
    log_normalizer = log_deviation + 0.5 * math.log(2 * math.pi)
    distance = half_square((action - mean) * ops.exp(-log_deviation))
    return -ops.sum(distance + log_normalizer, axis=1), ops.sum(log_normalizer + 0.5, axis=1)


def categorical_divergence(logits_p: Tensor, logits_q: Tensor) -> Tensor:
    """KL(p ‖ q)."""
    log_p, log_q = ops.log_softmax(logits_p, axis=1), ops.log_softmax(logits_q, axis=1)
    return ops.sum(ops.exp(log_p) * (log_p - log_q), axis=1)


def gaussian_divergence(mean_p: Tensor, log_deviation_p: Tensor, mean_q: Tensor, log_deviation_q: Tensor) -> Tensor:
    """KL(p ‖ q)."""
    log_ratio = log_deviation_p - log_deviation_q
    shift = half_square((mean_p - mean_q) * ops.exp(-log_deviation_q))
    return ops.sum(0.5 * ops.expm1(2 * log_ratio) - log_ratio + shift, axis=1)


def squashed_gaussian_sample(mean: Tensor, log_deviation: Tensor, noise: Tensor) -> tuple[Tensor, Tensor]:
    """tanh(mean + σ noise), and its log density (Haarnoja et al. 2018, appendix C)."""
    unbounded = mean + ops.exp(log_deviation) * noise
    # log(1 − tanh²), in a form that stays finite far out.
    log_slope = 2 * (math.log(2) - unbounded - ops.softplus(-2 * unbounded))
    log_density = -half_square(noise) - log_deviation - 0.5 * math.log(2 * math.pi) - log_slope
    return ops.tanh(unbounded), ops.sum(log_density, axis=1)


def quadratic_advantage(mean: Tensor, factor: Tensor, action: Tensor) -> Tensor:
    """−½ (a − μ)ᵀ L Lᵀ (a − μ), which peaks at μ (Gu et al. 2016)."""
    return -ops.sum(half_square(ops.sum(ops.expand_dims(action - mean, 2) * factor, axis=1)), axis=1)


def clipped_surrogate_loss(ratio: Tensor, advantage: Tensor, clip: float) -> Tensor:
    """Schulman et al. 2017, equation 7, negated."""
    return -ops.minimum(ratio * advantage, ops.clip(ratio, 1 - clip, 1 + clip) * advantage)


def policy_gradient_loss(log_probability: Tensor, advantage: Tensor) -> Tensor:
    """Its gradient is the negative of Williams's (1992) estimate."""
    return -log_probability * ops.stop_gradient(advantage)
