"""A mixed model's data in working form, and what its likelihoods have in common."""

from abc import abstractmethod
from dataclasses import dataclass
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import BinomialLikelihood

# Groups that differ by more than this either guess or never miss; the sd is as good as infinite.
LARGEST_SD = 100.0
SMALL_SD = 0.03
FIRST_SD = 0.7
MOST_CELL_RIVALS = 6


@dataclass(frozen=True)
class Panel:
    """Distinct rows with η = (the predictor's value) + ZΛu, where u is standard normal.

    A point is the predictor's followed by the free entries of the lower-triangular Λ. The
    likelihood is even in each column of Λ, so a variance of 0 is an interior point.
    """

    link: ThurstoneLink
    correct: Array
    wrong: Array
    predictor: Predictor
    cell: Array  # each row's cell of the predictor
    effects: Array  # Z: (rows, effects)
    codes: tuple[Array, ...]  # each row's level, for each distinct grouping
    owner: Array  # the grouping of each entry of u
    free: tuple[Array, Array]  # the lines and columns of Λ's free entries

    def root(self, point: Array) -> Array:
        """Λ."""
        root = np.zeros((self.effects.shape[1], self.owner.size))
        root[self.free] = point[self.predictor.size :]
        return root

    def loadings(self, point: Array) -> Array:
        """ZΛ."""
        return self.effects @ self.root(point)

    def by_cell(self, values: Array) -> Array:
        return np.bincount(self.cell, values)

    @cached_property
    def diagonal(self) -> Array:
        """Where Λ's diagonal lies in a point."""
        return self.predictor.size + np.flatnonzero(self.free[0] == self.free[1])

    @cached_property
    def pooled(self) -> tuple[Maximum, Boundary]:
        """The fit with every variance 0."""
        counts = self.by_cell(self.correct), self.by_cell(self.wrong)
        maximum, boundary = BinomialLikelihood(self.link, self.predictor, *counts).fit()
        return maximum._replace(point=np.pad(maximum.point, (0, self.free[0].size))), boundary


def parents(inner: Array, outer: Array) -> Array | None:
    """The outer level of each inner level, or None if the groups are not nested."""
    parent = np.zeros(inner.max() + 1, dtype=int)
    parent[inner] = outer
    return parent if np.array_equal(parent[inner], outer) else None


def dots(first: Array, second: Array) -> Array:
    """The dot product of each row."""
    return np.einsum("rk,rk->r", first, second)


class MarginalLikelihood(Likelihood):
    """A likelihood with the random effects integrated out, less the binomial coefficients."""

    noise = 0.0

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.upper = np.full(panel.predictor.size + panel.free[0].size, LARGEST_SD)
        self.upper[: panel.predictor.size] = np.inf
        self.lower = -self.upper

    @abstractmethod
    def at(self, point: Array) -> tuple[float, Array, Array]:
        """The value, gradient and curvature at one point."""

    def evaluate(self, points: Array) -> Evaluation:
        return Evaluation(*map(np.array, zip(*map(self.at, points), strict=True)))

    def starts(self) -> Array:
        start = self.panel.pooled[0].point.copy()
        start[self.panel.diagonal] = FIRST_SD / np.sqrt(self.panel.diagonal.size)
        return start[None]

    def rivals(self, point: Array, thorough: bool) -> Array:
        starts = []
        # The gradient vanishes at a variance of 0 even where that is not the maximum.
        small = self.panel.diagonal[np.abs(point[self.panel.diagonal]) < SMALL_SD]
        if small.size:
            starts.append(point.copy())
            starts[-1][small] = FIRST_SD / 2
        if thorough and not self.panel.link.signed:
            starts += self._floor_rivals(point)
        return np.reshape(starts, (-1, point.size))

    def _floor_rivals(self, point: Array) -> list[Array]:
        """Starts that read results near chance differently: as guessing, or as a low d′."""
        panel, predictor = self.panel, self.panel.predictor
        eta = predictor.eta(point)
        sd = max(np.linalg.norm(panel.root(point)), FIRST_SD)
        low = np.flatnonzero(eta < 1.5 * sd)
        if not low.size:
            return []
        wider = point.copy()
        wider[panel.diagonal] = 2.5 * sd / np.sqrt(panel.diagonal.size)
        wider[: predictor.size] = predictor.nearest(eta[None] - 2 * sd, np.ones((1, eta.size)))
        starts = [wider]
        if predictor.saturated and eta.size > 1:
            for cell in np.flatnonzero(eta < 0.5 * sd)[:MOST_CELL_RIVALS]:
                starts.append(point.copy())
                starts[-1][cell] = 0.5 if eta[cell] < -sd else -3 * sd
        return starts
