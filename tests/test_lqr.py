"""The mathematics under iLQG and GPS, against SciPy and against whole trajectories written as one matrix."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy import linalg, optimize

from miai.agents import lqr
from miai.agents.differences import differentiate
from miai.agents.local_models import LocalExpansions, LocalLinearModels
from miai.agents.ring import Ring

SEEDS = st.integers(0, 2**31)
STATES, ACTIONS = 3, 2


def positive_definite(rng, size, *batch):
    factor = rng.normal(size=(*batch, size, size))
    return factor @ factor.mT + 0.1 * np.eye(size)


def random_problem(rng, steps, count=1, slope=1.0):
    width, shape = STATES + ACTIONS, (count, steps)
    jacobian, gradient = 0.5 * rng.normal(size=(*shape, STATES, width)), slope * rng.normal(size=(*shape, width))
    return lqr.Expansion(jacobian, gradient, positive_definite(rng, width, *shape))


def random_controller(rng, steps, count=1, scale=0.1):
    return lqr.Controller(*(scale * rng.normal(size=(count, steps, ACTIONS, *last)) for last in ((), (STATES,))))


def play(jacobian, controller, noise):
    """The first trajectory's z at each step."""
    state, points = np.zeros(STATES), []
    for step, (shift, gain) in enumerate(zip(controller.shift[0], controller.gain[0], strict=True)):
        points.append(np.concatenate([state, shift + gain @ state + noise[step]]))
        state = jacobian[0, step] @ points[-1]
    return np.array(points)


@pytest.mark.parametrize("discount", [1.0, 0.8])
def test_far_from_the_end_the_gain_is_that_of_the_algebraic_riccati_equation(discount):
    rng, steps = np.random.default_rng(0), 100
    expansion = lqr.Expansion(*(each.repeat(steps, axis=1) for each in random_problem(rng, 1, slope=0)))
    expansion.jacobian[..., :STATES] += np.eye(STATES)
    a, b = np.hsplit(np.sqrt(discount) * expansion.jacobian[0, 0], [STATES])
    (q, cross), (_, r) = (np.hsplit(rows, [STATES]) for rows in np.vsplit(expansion.hessian[0, 0], [STATES]))
    value = linalg.solve_discrete_are(a, b, q, r, s=cross)
    still = random_controller(rng, steps, scale=0)
    controller, curvature = lqr.optimize(expansion, still.shift, discount, still, np.zeros(1))
    np.testing.assert_allclose(curvature[0, 0], r + b.T @ value @ b, rtol=1e-6)
    np.testing.assert_allclose(
        controller.gain[0, 0], -np.linalg.solve(curvature[0, 0], b.T @ value @ a + cross.T), 1e-6
    )


@given(SEEDS, st.floats(0, 3))
def test_no_other_actions_cost_less_with_the_penalty_for_leaving_the_anchor(seed, penalty):
    rng, steps = np.random.default_rng(seed), 4
    expansion, anchor = random_problem(rng, steps, slope=0.01), random_controller(rng, steps, scale=0.01)
    controller, _ = lqr.optimize(expansion, np.zeros((1, steps, ACTIONS)), 0.9, anchor, np.array([penalty]))

    def cost(change):
        z = play(expansion.jacobian, controller, change)
        departure = z[:, STATES:] - anchor.shift[0] - np.matvec(anchor.gain[0], z[:, :STATES])
        costs = np.vecdot(z, expansion.gradient[0] + np.matvec(expansion.hessian[0], z) / 2)
        return 0.9 ** np.arange(steps) @ (costs + penalty * np.square(departure).sum(axis=1) / 2)

    for change in 1e-5 * np.eye(steps * ACTIONS).reshape(-1, steps, ACTIONS):
        assert min(cost(change), cost(-change)) > cost(0 * change)


@given(SEEDS, st.integers(1, 8))
def test_within_bounds_a_step_is_scipys_bounded_least_squares_and_held_actions_get_no_feedback(seed, size):
    rng = np.random.default_rng(seed)
    hessian, gradient = positive_definite(rng, size + 1, 1, 1), 4 * rng.normal(size=(1, 1, size + 1))
    actions = rng.uniform(-1.5, 1.5, (1, 1, size)).clip(-1, 1)
    expansion, anchor = lqr.Expansion(np.ones((1, 1, 1, size + 1)), gradient, hessian), 0 * actions
    controller, _ = lqr.optimize(expansion, actions, 1.0, lqr.Controller(anchor, anchor[..., None]), np.zeros(1))
    root, action = linalg.cholesky(hessian[0, 0, 1:, 1:]), actions[0, 0]
    best = optimize.lsq_linear(root, -np.linalg.solve(root.T, gradient[0, 0, 1:]), (-1 - action, 1 - action), "bvls")
    np.testing.assert_allclose(controller.shift[0, 0], best.x, atol=1e-5)
    np.testing.assert_array_equal(controller.gain[0, 0, :, 0] == 0, best.active_mask != 0)


@given(SEEDS)
def test_the_divergence_is_that_of_two_gaussians_over_all_the_actions(seed):
    rng, steps, deviation = np.random.default_rng(seed), 4, 0.3
    jacobian, controllers = random_problem(rng, steps).jacobian, [random_controller(rng, steps, 1, 0.5) for _ in "pq"]

    def gaussian(controller):
        noises = deviation * np.eye(steps * ACTIONS + 1)[:, 1:].reshape(-1, steps, ACTIONS)
        mean, *others = (play(jacobian, controller, noise)[:, STATES:].ravel() for noise in noises)
        return mean, (others - mean).T @ (others - mean)

    (mean, covariance), (other_mean, other) = map(gaussian, controllers)
    expected = np.trace(np.linalg.solve(other, covariance + np.outer(mean - other_mean, mean - other_mean)))
    expected += np.linalg.slogdet(other)[1] - np.linalg.slogdet(covariance)[1] - len(mean)
    assert lqr.divergence(jacobian, *controllers, deviation) == pytest.approx(expected / 2)


def test_each_trajectory_uses_up_its_own_bound_and_no_more():
    rng, bounds = np.random.default_rng(1), np.array([0.01, 0.3, 5.0])
    expansion, anchor = random_problem(rng, 6, count=3), random_controller(rng, 6, count=3)
    controller, _ = lqr.optimize_within(expansion, np.zeros((3, 6, ACTIONS)), 1.0, anchor, 0.2, bounds)
    used = lqr.divergence(expansion.jacobian, controller, anchor, 0.2) / bounds
    assert (used <= 1).all() and (used > 0.85).all()


def test_negative_curvature_is_dropped_whatever_the_units():
    saddle, units = np.array([[0.0, 2], [2, 0]]), np.array([1e3, 0.1])
    np.testing.assert_allclose(lqr.convex(saddle / np.outer(units, units), units) * np.outer(units, units), 1)


def bent_world(states, actions):
    (x, y), (u,) = states.T, actions.T
    return np.stack([x + 0.3 * y * y, y + 0.5 * u - x * u], axis=1), x * x + 3 * x * u + 2 * u * u + y


def bent_expansion(x, y, u):
    return [[1, 0.6 * y, 0], [-u, 1, 0.5 - x]], [2 * x + 3 * u, 1, 3 * x + 4 * u], [[2, 0, 3], [0, 0, 0], [3, 0, 4]]


@pytest.mark.parametrize("action", [0.4, 1.0])
def test_differences_find_the_slopes_of_a_model_that_clips_its_actions(action):
    found = differentiate(lambda x, u: bent_world(x, u.clip(-1, 1)), np.array([[0.5, -2]]), np.array([[action]]))
    for (array,), expected in zip(found, bent_expansion(0.5, -2, action), strict=True):
        np.testing.assert_allclose(array, expected, atol=0.011 if action == 1 else 1e-5)


def test_fits_find_them_from_transitions_in_any_units():
    rng = np.random.default_rng(2)
    states, actions = rng.normal(size=(500, 2)) * [0.05, 30], rng.uniform(-1, 1, (500, 1))
    models = LocalExpansions(states, actions, *bent_world(states, actions), neighbours=3, ridge=1e-12)
    for (array,), expected in zip(
        models(states[:1], actions[:1]), bent_expansion(*states[0], *actions[0]), strict=True
    ):
        np.testing.assert_allclose(array, expected, atol=1e-4)
    lines = LocalLinearModels(states, actions[:, :0], np.abs(states) @ [[2.0], [0.1]], neighbours=5)
    np.testing.assert_allclose(lines.slopes(np.array([[0.05, -30]])), [[[2, -0.1]]], rtol=1e-3)


@given(st.integers(1, 6), st.lists(st.integers(1, 9), min_size=1, max_size=6))
def test_a_ring_holds_the_newest_rows_and_so_does_its_checkpoint(capacity, lengths):
    ring, copy = (Ring({"number": ((), "int64")}, capacity, "setting") for _ in range(2))
    log = []
    for length in lengths:
        saved = ring.count
        ring.append({"number": np.arange(saved, saved + length)})
        log += [(start, {"number": rows["number"].copy()}) for start, _, rows in ring.rows_since(saved)]
    copy.restore(ring.state(), log)
    assert sorted(ring.held()["number"]) == list(range(sum(lengths)))[-capacity:]
    assert copy.count == ring.count and (copy.held()["number"] == ring.held()["number"]).all()
