"""Apprenticeship learning by the largest margin (Abbeel and Ng 2004)."""

import math
from collections.abc import Iterable

import numpy as np
from scipy import optimize

from ..core.records import Arrays, NonNegative
from ..core.schedules import Position
from ..environments.demonstrations.rows import LAST
from .base import Context
from .inverse_rl import InverseRl, InverseSettings
from .replay import NoReplay


class ApprenticeshipSettings(InverseSettings, frozen=True):
    tolerance: NonNegative = 1e-4


class Hull(NoReplay):
    """The convex hull of some points, of which it keeps those that make up its nearest point to the origin."""

    def __init__(self) -> None:
        self.corners = np.zeros((0, 0))
        # The shortest of all the points that it was given.
        self.shortest = math.inf

    def nearest(self) -> np.ndarray:
        # Least squares with one more row, for the shares' sum, gives the answer up to its scale (Lawson and Hanson).
        system = np.vstack([self.corners.T, np.ones(len(self.corners))])
        shares = optimize.nnls(system, np.append(np.zeros(len(system) - 1), 1), maxiter=100 * len(self.corners))[0]
        point, self.corners = shares @ self.corners / shares.sum(), self.corners[shares > 0]
        return point

    def include(self, point: np.ndarray) -> None:
        self.corners = np.vstack([*self.corners, point])

    def state(self) -> Arrays:
        return {"corners": self.corners, "shortest": np.array(self.shortest)}

    def restore(self, state: Arrays, rows: Iterable[tuple[int, Arrays]]) -> None:
        self.corners, self.shortest = state["corners"], float(state["shortest"])


class Apprenticeship(InverseRl):
    """A step plans for the reward that most favours the expert."""

    settings_type = ApprenticeshipSettings

    settings: ApprenticeshipSettings

    def __init__(self, context: Context, settings: ApprenticeshipSettings) -> None:
        super().__init__(context, settings)
        # Of the expert's feature expectations less each policy's.
        self.replay = self.gaps = Hull()

    def study(self, demonstrations: Arrays) -> None:
        mdp, (states, pairs) = self._mdp, self._mdp.numbers_of(demonstrations)
        firsts = np.append(0, np.flatnonzero(demonstrations[LAST][:-1]) + 1)
        times = np.arange(len(pairs)) - np.repeat(firsts, np.diff(firsts, append=len(pairs)))
        self._starts = np.bincount(states[firsts], minlength=len(mdp.start)) / len(firsts)
        visits = np.bincount(pairs, self.settings.discount**times, mdp.allowed.size) / len(firsts)
        self._expert = self._feature_counts(visits)
        self.gaps.include(self._gap(self._planner.visits(mdp.allowed / mdp.allowed.sum(axis=1)[:, None], self._starts)))

    def learn(self, position: Position) -> dict[str, float]:
        direction = self.gaps.nearest()
        margin = float(np.linalg.norm(direction))
        weights = direction / (margin or 1)
        gap = self._gap(self._planner.plan(self._by_pair(self._rewards(weights))).visits(self._starts))
        if (distance := float(np.linalg.norm(gap))) < self.gaps.shortest:
            self.gaps.shortest = distance
            self.weights.assign(weights.astype(np.float32))
        # Either a mixture of the policies matches the expert, or no policy can bring one nearer.
        self.converged = min(margin, margin - float(gap @ weights)) <= self.settings.tolerance
        self.gaps.include(gap)
        return {"loss/margin": margin, "loss/distance": self.gaps.shortest}

    def _gap(self, visits: np.ndarray) -> np.ndarray:
        return self._expert - self._feature_counts(visits)
