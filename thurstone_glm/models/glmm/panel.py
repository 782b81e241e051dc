"""A mixed model's data in working form, and what its likelihoods have in common."""

from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import BinomialLikelihood, has_kink

# Groups that differ by more than this either guess or never miss; the sd is as good as infinite.
LARGEST_SD = 100.0
SMALL_SD = 0.03
FIRST_SD = 0.7
HUGE_SD = 15.0
MOST_CELL_RIVALS = 6
MANY_GROUPS = 200  # these leave room for a second maximum only very near chance
_STEEP_RANGE = 6.0  # of η over the cells
_KINK_WIDTHS = (3e-2, 1e-3, 3e-5, 1e-6)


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

    def keeping(self, effects: Array) -> "Panel":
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

    noise = 0.0  # a plain attribute, so that instances can set it

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.upper = np.full(panel.predictor.size + panel.free[0].size, LARGEST_SD)
        self.upper[: panel.predictor.size] = np.inf
        self.lower = -self.upper
        self._latest: dict[bytes, tuple[float, Array, Array]] = {}

    @abstractmethod
    def at(self, point: Array) -> tuple[float, Array, Array]:
        """The value, gradient and curvature at one point."""

    def evaluate(self, points: Array) -> Evaluation:
        return Evaluation(*map(np.array, zip(*map(self.recall, points), strict=True)))

    def recall(self, point: Array) -> tuple[float, Array, Array]:
        """`at`, remembering the last point, since each step of a fit starts where one ended."""
        if (key := point.tobytes()) not in self._latest:
            self._latest = {key: self.at(point)}
        return self._latest[key]

    def information(self, point: Array) -> Array:
        _, gradient, curvature = self.recall(point)
        if not self.exact_curvature:
            # Steps of a fiftieth of a standard error stand well clear of the inner iteration's.
            steps = 0.02 / np.sqrt(np.diag(curvature))
            slopes = (gradient - self.evaluate(point + np.diag(steps)).gradient) / steps[:, None]
            curvature = (slopes + slopes.T) / 2
        # An approximation's error can tip a nearly flat direction the wrong way.
        values, vectors = np.linalg.eigh(curvature)
        return curvature if values[0] > 0 else (vectors * np.abs(values)) @ vectors.T

    def stages(self) -> Sequence[Likelihood]:
        if not has_kink(self.panel.link):
            return (self,)
        return [_Blurred(self, width) for width in _KINK_WIDTHS]

    def starts(self) -> Array:
        start = self.panel.pooled[0].point.copy()
        start[self.panel.diagonal] = FIRST_SD / np.sqrt(self.panel.diagonal.size)
        return start[None]

    def rivals(self, point: Array, thorough: bool) -> Array:
        start, diagonal = point.copy(), self.panel.diagonal
        if thorough and diagonal.size > 1:
            # These fits have one maximum, or have been started from a global search.
            return super().rivals(point, thorough)
        # The gradient vanishes at a variance of 0 even where that is not the maximum.
        small = diagonal[np.abs(point[diagonal]) < SMALL_SD]
        start[small] = FIRST_SD / 2
        starts = [start] if small.size else []
        if thorough and not self.panel.link.signed:
            starts += self._floor_rivals(point)
        return np.reshape(starts, (-1, point.size))

    def _floor_rivals(self, point: Array) -> list[Array]:
        """Starts that read results near chance differently: as guessing, or as a low d′."""
        panel, predictor = self.panel, self.panel.predictor
        eta, sd, starts = predictor.eta(point), max(abs(point[-1]), FIRST_SD), []
        mean = np.average(eta[panel.cell], weights=panel.correct + panel.wrong)
        if mean < (1.5 if panel.codes[0].max() < MANY_GROUPS else 0.75) * sd:
            # A few able judges among guessers can look like a weak panel.
            for wider in [2.5 * sd] + [0.15] * int(abs(point[-1]) < SMALL_SD):
                lowered = predictor.nearest(eta[None] - 0.8 * wider, np.ones((1, eta.size)))
                starts.append(np.append(lowered, wider))
            starts += self._all_or_nothing()
        if not predictor.saturated and np.ptp(eta) > _STEEP_RANGE:
            # A steep trend in a judge's own covariate can stand in for the judges' differences.
            level = predictor.nearest(np.ones((1, eta.size)), np.ones((1, eta.size)))
            starts += [np.append(level, 1.0), *self._all_or_nothing()]
        if predictor.saturated and eta.size > 1:
            for cell in np.flatnonzero(eta < 0.5 * sd)[:MOST_CELL_RIVALS]:
                starts.append(point.copy())
                starts[-1][cell] = 0.5 if eta[cell] < -sd else -3 * sd
        return starts

    def _all_or_nothing(self) -> list[Array]:
        """A start at which a few judges never miss and the rest guess, if the data allow it."""
        panel = self.panel
        lucky = panel.by_cell(panel.link.chance ** (panel.correct + panel.wrong))
        shares = (panel.by_cell(panel.wrong == 0) - lucky) / (np.bincount(panel.cell) - lucky)
        if shares.max() <= 0 or panel.codes[0].max() > MANY_GROUPS:
            return []
        eta = HUGE_SD * ndtri(np.clip(shares, 1e-3, 0.9))
        return [np.append(panel.predictor.nearest(eta[None], np.ones((1, eta.size))), HUGE_SD)]


class _Blurred(Likelihood):
    """The likelihood with its first sd kept above `width`, since only that smooths a kink."""

    def __init__(self, sharp: MarginalLikelihood, width: float) -> None:
        self._sharp, self._width = sharp, width
        self.lower, self.upper = sharp.lower, sharp.upper
        self.exact_curvature = sharp.exact_curvature

    @property
    def noise(self) -> float:
        return self._sharp.noise

    def starts(self) -> Array:
        return self._sharp.starts()

    def evaluate(self, points: Array) -> Evaluation:
        place, moved = self._sharp.panel.diagonal[0], points.copy()
        moved[:, place] = sd = np.copysign(
            np.hypot(points[:, place], self._width), points[:, place]
        )
        value, gradient, curvature = self._sharp.evaluate(moved)
        rates = np.ones(points.shape)
        rates[:, place] = points[:, place] / sd
        curvature *= rates[:, :, None] * rates[:, None, :]
        bend = -gradient[:, place] * self._width**2 / sd**3
        curvature[:, place, place] += bend if self.exact_curvature else np.abs(bend)
        return Evaluation(value, gradient * rates, curvature)
