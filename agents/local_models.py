"""Dynamics and rewards as simple models, each fitted around the state that it is asked about."""

import numpy as np
from scipy.spatial import KDTree

from .lqr import Expansion

# Keeps a fit finite where its neighbours do not vary, as a share of their number.
RIDGE = 1e-5
# With more states and actions than this, their products are too many to fit, and only their squares are.
MOST_CROSSED = 24
# In more dimensions, a k-d tree visits most points, and a matrix product is quicker.
MOST_FOR_A_TREE = 8
# The numbers in one batch of fits.
CHUNK = 500_000


class LocalModels:
    """Least squares on the nearest of some states: `neighbours` of them for each of a fit's `features` and its mean."""

    def __init__(self, states: np.ndarray, outcomes: np.ndarray, features: int, neighbours: int, ridge: float) -> None:
        self._spread, self._outcomes = states.std(axis=0, dtype=np.float64) + 1e-8, outcomes.astype(np.float64)
        self._scaled = states / self._spread
        self._tree = KDTree(self._scaled, balanced_tree=False) if states.shape[1] <= MOST_FOR_A_TREE else None
        self._neighbours = min(len(states), neighbours * (features + 1))
        self._ridge = ridge * self._neighbours * np.eye(features)

    def _nearest(self, states: np.ndarray) -> np.ndarray:
        asked = states / self._spread
        if self._tree is not None:
            return self._tree.query(asked, self._neighbours)[1].reshape(len(states), -1)
        # Half the squared distance, less the term that is the same along a row.
        distances = np.vecdot(self._scaled, self._scaled) / 2 - asked @ self._scaled.T
        return np.argpartition(distances, self._neighbours - 1)[:, : self._neighbours]

    def _fit(self, features: np.ndarray, rows: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        """The mean of the features, that of the outcomes, and the slopes between them."""
        outcomes = self._outcomes[rows]
        centre, typical = features.mean(axis=1, keepdims=True), outcomes.mean(axis=1, keepdims=True)
        centred = features - centre
        return centre, typical, np.linalg.solve(centred.mT @ centred + self._ridge, centred.mT @ (outcomes - typical))

    def _chunks(self, count: int) -> list[slice]:
        size = max(1, CHUNK // max(self._neighbours * len(self._ridge), len(self._scaled) * (self._tree is None)))
        return [slice(start, start + size) for start in range(0, count, size)]


class LocalLinearModels(LocalModels):
    """Actions also enter squared, as in a cost of control."""

    def __init__(
        self, states: np.ndarray, actions: np.ndarray, outcomes: np.ndarray, neighbours: int, ridge: float = RIDGE
    ) -> None:
        super().__init__(states, outcomes, states.shape[1] + 2 * actions.shape[1], neighbours, ridge)
        self._features = self._featurize(states, actions)

    def predict(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        centre, typical, slopes = self._fit_at(states)
        predicted = typical + (self._featurize(states, actions)[:, None] - centre) @ slopes
        # Far from all that was seen, a line would promise anything.
        return predicted[:, 0].clip(self._outcomes.min(axis=0), self._outcomes.max(axis=0))

    def slopes(self, states: np.ndarray) -> np.ndarray:
        """Of each outcome in each element of the state."""
        fits = [self._fit_at(states[chunk])[2] for chunk in self._chunks(len(states))]
        return np.concatenate(fits).mT[..., : states.shape[1]] / self._spread

    def _fit_at(self, states: np.ndarray) -> tuple[np.ndarray, np.ndarray, np.ndarray]:
        rows = self._nearest(states)
        return self._fit(self._features[rows], rows)

    def _featurize(self, states: np.ndarray, actions: np.ndarray) -> np.ndarray:
        return np.hstack([states / self._spread, actions, np.square(actions)])


class LocalExpansions(LocalModels):
    """Linear dynamics and a quadratic cost around a state and an action.

    Both are fitted to second order, so that the bend of the dynamics among the neighbours does not tilt their slope.
    """

    def __init__(
        self,
        states: np.ndarray,
        actions: np.ndarray,
        successors: np.ndarray,
        costs: np.ndarray,
        neighbours: int,
        ridge: float,
    ) -> None:
        self._points = np.hstack([states, actions], dtype=np.float64)
        width = self._points.shape[1]
        self._pairs = np.triu_indices(width) if width <= MOST_CROSSED else np.diag_indices(width)
        outcomes = np.column_stack([successors.astype(np.float64) - states, costs])
        super().__init__(states, outcomes, width + len(self._pairs[0]), neighbours, ridge)

    def __call__(self, states: np.ndarray, actions: np.ndarray) -> Expansion:
        pieces = [self._expand(states[chunk], actions[chunk]) for chunk in self._chunks(len(states))]
        return Expansion(*map(np.concatenate, zip(*pieces, strict=True)))

    def _expand(self, states: np.ndarray, actions: np.ndarray) -> Expansion:
        rows, size, (first, second) = self._nearest(states), states.shape[1], self._pairs
        # By feature and then by neighbour, which makes the products those of whole rows.
        offsets = np.ascontiguousarray((self._points[rows] - np.hstack([states, actions])[:, None]).mT)
        # In units of the neighbourhood's radius, so that the ridge holds back only what hardly varies there.
        radius = np.sqrt(np.square(offsets[:, :size] / self._spread[:, None]).mean(axis=(1, 2)))
        reach = np.sqrt(np.square(offsets[:, size:]).mean(axis=2))
        unit = np.hstack([np.outer(radius + 1e-6, self._spread), reach + 1e-6])
        offsets /= unit[..., None]
        slopes = self._fit(np.hstack([offsets, offsets[:, first] * offsets[:, second]]).mT, rows)[2].mT
        width = unit.shape[1]
        linear, half = slopes[..., :width] / unit[:, None], np.zeros((len(states), width, width))
        half[:, first, second] = slopes[:, -1, width:] / (unit[:, first] * unit[:, second])
        return Expansion(np.eye(size, width) + linear[:, :-1], linear[:, -1], half + half.mT)
