"""Linear-quadratic control around trajectories. Arrays are [trajectory, step, ...], in float64.

Everything is relative to a trajectory that happened: δx and δu are differences from its states and unit actions, and
z is δx followed by δu.
"""

from typing import NamedTuple

import numpy as np

LEAST_PENALTY, GREATEST_PENALTY = 1e-8, 1e8
BISECTIONS = 9
NEWTON_STEPS = 20
STEP_SIZES = 0.4 ** np.arange(10)
# Where a bound leaves an unstable system without feedback, the value's curvature grows without end.
GREATEST_CURVATURE = 1e12


class Expansion(NamedTuple):
    """The next δx is `jacobian` z, and a step costs `gradient`·z + ½ zᵀ `hessian` z more than it did."""

    jacobian: np.ndarray
    gradient: np.ndarray
    hessian: np.ndarray


class Controller(NamedTuple):
    """δu = `shift` + `gain` δx."""

    shift: np.ndarray
    gain: np.ndarray


def convex(hessian: np.ndarray, spread: np.ndarray) -> np.ndarray:
    """Without its negative curvature, which is judged in units of each variable's `spread`."""
    scale = np.outer(spread, spread)
    values, vectors = np.linalg.eigh(hessian * scale)
    return (vectors * values.clip(0)[..., None, :]) @ vectors.mT / scale


def minimize_in_box(
    hessian: np.ndarray, gradient: np.ndarray, low: np.ndarray, high: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """Each row's minimum of g·u + ½ uᵀ H u by projected Newton steps, and which of its elements no bound holds."""
    point = np.zeros_like(gradient).clip(low, high)
    for _ in range(NEWTON_STEPS):
        slope = gradient + np.matvec(hessian, point)
        free = ~((point <= low) & (slope > 0) | (point >= high) & (slope < 0))
        step = -_solve_free(hessian, slope[..., None], free)[..., 0]
        if np.abs(step).max() < 1e-7:
            break
        moves = (point + STEP_SIZES[:, None, None] * step).clip(low, high) - point
        best = np.vecdot(moves, slope + np.matvec(hessian, moves) / 2).argmin(axis=0)
        point = (point + STEP_SIZES[best, None] * step).clip(low, high)
    return point, free


def _solve_free(hessian: np.ndarray, right: np.ndarray, free: np.ndarray) -> np.ndarray:
    """H⁻¹ `right` among the free elements, and 0 for the others."""
    reduced = np.where(free[:, None] & free[..., None], hessian, np.eye(free.shape[1]))
    return np.linalg.solve(reduced, right * free[..., None])


def optimize(
    expansion: Expansion, actions: np.ndarray, discount: float, anchor: Controller, penalty: np.ndarray
) -> tuple[Controller, np.ndarray]:
    """The best controller with `actions` + δu within ±1 (Tassa et al. 2014), and the curvature of Q in the action.

    Each step also costs ½ `penalty` |δu − the anchor's δu|², with one penalty for each trajectory.
    """
    count, steps, size, width = expansion.jacobian.shape
    identity = np.broadcast_to(np.eye(width - size), (count, steps, width - size, width - size))
    departure = np.concatenate([-anchor.gain, identity], axis=3)
    hessian = expansion.hessian + penalty[:, None, None, None] * (departure.mT @ departure)
    gradient = expansion.gradient - penalty[:, None, None] * np.vecmat(anchor.shift, departure)
    shift, gain, curvature = np.empty(anchor.shift.shape), np.empty(anchor.gain.shape), np.empty(identity.shape)
    v_x, v_xx = np.zeros((count, size)), np.zeros((count, size, size))
    for step in reversed(range(steps)):
        jacobian, action = expansion.jacobian[:, step], actions[:, step]
        q_z = gradient[:, step] + discount * np.vecmat(v_x, jacobian)
        q_zz = hessian[:, step] + discount * (jacobian.mT @ v_xx @ jacobian)
        q_u, q_ux, q_uu = q_z[:, size:], q_zz[:, size:, :size], q_zz[:, size:, size:]
        # The relative term keeps it invertible where the penalty is lost in rounding.
        curvature[:, step] = q_uu = q_uu * (1 + 1e-10 * identity[0, 0])
        shift[:, step], free = minimize_in_box(q_uu, q_u, -1 - action, 1 - action)
        gain[:, step] = -_solve_free(q_uu, q_ux, free)
        v_x = q_z[:, :size] + np.vecmat(shift[:, step], q_ux)
        v_xx = q_zz[:, :size, :size] + q_ux.mT @ gain[:, step]
        excess = np.maximum(np.abs(v_xx).max(axis=(1, 2)) / GREATEST_CURVATURE, 1)
        v_x, v_xx = v_x / excess[:, None], (v_xx + v_xx.mT) / (2 * excess[:, None, None])
    return Controller(shift, gain), curvature


def divergence(jacobian: np.ndarray, controller: Controller, anchor: Controller, deviation: float) -> np.ndarray:
    """KL(controller ‖ anchor) over whole trajectories, when both add white noise of this deviation to their actions."""
    count, steps, size, _ = jacobian.shape
    shift, gain = controller.shift - anchor.shift, controller.gain - anchor.gain
    control = jacobian[..., size:]
    closed_loop, drift = jacobian[..., :size] + control @ controller.gain, np.matvec(control, controller.shift)
    noise = deviation**2 * (control @ control.mT)
    mean, covariance = np.zeros((count, steps, size)), np.zeros((count, steps, size, size))
    for step in range(steps - 1):
        mean[:, step + 1] = np.matvec(closed_loop[:, step], mean[:, step]) + drift[:, step]
        covariance[:, step + 1] = closed_loop[:, step] @ covariance[:, step] @ closed_loop[:, step].mT + noise[:, step]
    squares = np.square(shift + np.matvec(gain, mean)) + np.vecdot(gain @ covariance, gain)
    return squares.sum(axis=(1, 2)) / (2 * deviation**2)


def optimize_within(
    expansion: Expansion, actions: np.ndarray, discount: float, anchor: Controller, deviation: float, bound: np.ndarray
) -> tuple[Controller, np.ndarray]:
    """`optimize` with the least penalty that keeps each trajectory's `divergence` within its `bound`."""
    low, high = np.full(len(actions), LEAST_PENALTY), np.full(len(actions), GREATEST_PENALTY)
    for _ in range(BISECTIONS):
        middle = np.sqrt(low * high)
        controller, _ = optimize(expansion, actions, discount, anchor, middle)
        with np.errstate(over="ignore", invalid="ignore"):
            within = divergence(expansion.jacobian, controller, anchor, deviation) <= bound
        low, high = np.where(within, low, middle), np.where(within, middle, high)
    return optimize(expansion, actions, discount, anchor, high)
