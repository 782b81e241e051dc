"""A mixed model's data in working form."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy.special import xlogy

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import BinomialLikelihood

# Groups that differ by more than this either guess or never miss; the sd is as good as infinite.
LARGEST_SD = 100.0
SMALL_SD = 0.03
FIRST_SD = 0.7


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

    def off_zero(self, point: Array, sd: float = 3 * SMALL_SD) -> Array:
        """The point with `sd` for each small one, since the gradient vanishes at 0."""
        start = point.copy()
        start[self.diagonal[np.abs(point[self.diagonal]) < SMALL_SD]] = sd
        return start

    def signs(self, point: Array) -> Array:
        """−1 for each negative sd that is alone in its column of Λ, and 1 elsewhere."""
        alone = np.bincount(self.free[1])[self.free[1]] == 1
        return np.where(
            (point < 0) & np.append(np.zeros(self.predictor.size, bool), alone), -1.0, 1.0
        )

    def keeping(self, effects: Array) -> Panel:
        """The panel with only these of its effects, which are given in order."""
        kept = np.isin(self.free, effects).all(axis=0)
        lines, columns = (np.searchsorted(effects, index[kept]) for index in self.free)
        used, owner = np.unique(self.owner[effects], return_inverse=True)
        matrix, codes = self.effects[:, effects], [self.codes[grouping] for grouping in used]
        alike = group_rows([self.cell, *codes, *matrix.T], self.cell.size)
        return Panel(
            self.link,
            alike.sum(self.correct),
            alike.sum(self.wrong),
            self.predictor,
            self.cell[alike.first],
            matrix[alike.first],
            tuple(levels[alike.first] for levels in codes),
            owner,
            (lines, columns),
        )

    def along(self, direction: Array) -> Panel:
        """The panel with one effect, which is this combination of one grouping's effects."""
        first = np.flatnonzero(direction)[:1]
        effects = np.zeros(self.effects.shape)
        effects[:, first[0]] = self.effects @ direction
        return replace(self, effects=effects).keeping(first)

    def by_cell(self, values: Array) -> Array:
        return np.bincount(self.cell, values)

    @cached_property
    def diagonal(self) -> Array:
        """Where Λ's diagonal lies in a point."""
        return self.predictor.size + np.flatnonzero(self.free[0] == self.free[1])

    @cached_property
    def best_values(self) -> Array:
        """The greatest log-likelihood that each row can have."""
        least = 0 if self.link.signed else self.link.chance
        rates = np.maximum(self.correct / (self.correct + self.wrong), least)
        return xlogy(self.correct, rates) + xlogy(self.wrong, 1 - rates)

    @cached_property
    def pooled_likelihood(self) -> BinomialLikelihood:
        counts = self.by_cell(self.correct), self.by_cell(self.wrong)
        return BinomialLikelihood(self.link, self.predictor, *counts)

    @cached_property
    def pooled(self) -> tuple[Maximum, Boundary]:
        """The fit with every variance 0."""
        maximum, boundary = self.pooled_likelihood.fit()
        return maximum._replace(point=np.pad(maximum.point, (0, self.free[0].size))), boundary


def dots(first: Array, second: Array) -> Array:
    """The dot product of each row."""
    return np.einsum("rk,rk->r", first, second)
