"""What matched moments miss under a floored link, put back by quadrature.

A normal curve for each row cannot express that a judge's rows reach the floor together.
So each grouping's main effects are also integrated on their own, by quadrature and by
matched moments, with all other effects at their posterior means. The differences are added
to the likelihood, which makes it exact when only one grouping varies.
"""

from dataclasses import replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.glmm.integral import shape_of
from thurstone_glm.models.glmm.laplace import MatchedMoments, Normal
from thurstone_glm.models.glmm.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.panel import SMALL_SD, Panel, dots
from thurstone_glm.models.glmm.quadrature import checked_quadrature

_MAIN_EFFECTS = 2  # principal components of a grouping's effects
# An error is nearly linear across the likelihood if its shift times the widest SE is below this.
_SLIGHT = 0.045
_SHARP = 200.0  # information, from which a level's likelihood is as good as normal
_FAINT = 0.05  # effects whose prior the data bend by less than this have no error
_STEP = 0.01
_REACH = 5.0  # standard errors beyond its shift, at which a tangent levels off


class _Error:
    """Quadrature less matched moments, for the main effects of one grouping alone."""

    def __init__(self, rough: MatchedMoments, near: Array, normal: Normal, grouping: int) -> None:
        self._panel = panel = rough.panel
        own, (lines, columns) = np.flatnonzero(panel.owner == grouping), panel.free
        _, sds, directions = np.linalg.svd(panel.root(near)[own], full_matrices=False)
        self.sd, main = sds[0], directions[:_MAIN_EFFECTS]
        self.drift: Array | float = 0.0  # of the effects' means, beyond their `mean_slopes`
        self._others = np.eye(panel.owner.size) - main.T @ main
        line, column = np.indices((own.size, len(main))).reshape(2, -1)
        to_root = (lines == own[line, None]) * main[np.ix_(column, columns)]
        self._to_root = np.pad(to_root, [(0, 0), (panel.predictor.size, 0)])
        squares = (panel.correct + panel.wrong) * (panel.effects[:, own] ** 2).sum(axis=1)
        self._sharpest = (
            shape_of(panel.link).bend * np.bincount(panel.codes[grouping], squares).max()
        )
        self._predictor = Predictor.identity(near.size)
        alone = replace(
            panel,
            predictor=self._predictor,
            cell=np.arange(panel.cell.size),
            effects=panel.effects[:, own],
            codes=(panel.codes[grouping],),
            owner=np.zeros(len(main), dtype=int),
            free=(line, column),
        )
        self._exact = checked_quadrature(alone, self._move_to(near, normal), most_rules=3)
        self._matched = MatchedMoments(alone, rough.curves)

    @property
    def noise(self) -> float:
        return max(self._exact.noise, self._matched.noise)

    def _move_to(self, point: Array, normal: Normal) -> Array:
        """Put the other effects at their means, and return the point for the main ones alone.

        Those means follow the parameters: a few sessions absorb most of a change of intercept.
        """
        panel, precision, (lines, columns) = self._panel, normal.precision, self._panel.free
        loadings, means = precision.loadings @ self._others, normal.mean @ self._others
        basis = np.hstack(
            [panel.predictor.matrix[panel.cell], panel.effects[:, lines] * means[:, columns]]
        )
        basis += np.einsum("rk,rkp->rp", loadings, normal.mean_slopes(panel) + self.drift)
        eta = panel.predictor.eta(point)[panel.cell] + dots(loadings, means)
        self._predictor.basis, self._predictor.offset = basis, eta - basis @ point
        return np.append(point, self._to_root @ point)

    def at(self, point: Array, normal: Normal) -> tuple[float, Array]:
        if self._sharpest * np.sum((self._to_root @ point) ** 2) < _FAINT:
            return 0.0, np.zeros(point.size)
        alone = self._move_to(point, normal)
        right, wrong = self._exact.at(alone), self._matched.at(alone)
        value, gradient = (
            right[0] - wrong[0] if wrong[0] > -np.inf else -np.inf,
            right[1] - wrong[1],
        )
        return value, gradient[: point.size] + gradient[point.size :] @ self._to_root


class _Tangent:
    """A slight error, continued linearly in the coefficients and covariances, within bounds."""

    noise = 0.0

    def __init__(
        self, panel: Panel, near: Array, value: float, gradient: Array, moved: float
    ) -> None:
        self._panel, self._value = panel, value
        self._most_change = (moved + 0.1) * (_REACH + 3 * moved)
        self._origin, rates = self._features(near)
        self._slopes = np.linalg.lstsq(rates.T, gradient, rcond=SMALL_SD)[0]

    def _features(self, point: Array) -> tuple[Array, Array]:
        """The coefficients and the free entries of ΛΛ', and their derivatives."""
        panel, size, (lines, columns) = self._panel, self._panel.predictor.size, self._panel.free
        root, rates = panel.root(point), np.eye(point.size)
        rates[size:, size:] = (lines[:, None] == lines) * root[np.ix_(columns, columns)]
        rates[size:, size:] += (columns[:, None] == lines) * root[np.ix_(lines, columns)]
        return np.append(point[:size], (root @ root.T)[panel.free]), rates

    def at(self, point: Array, normal: Normal) -> tuple[float, Array]:
        features, rates = self._features(point)
        share = np.tanh(self._slopes @ (features - self._origin) / self._most_change)
        return self._value + self._most_change * share, (1 - share**2) * self._slopes @ rates


class Corrected(MarginalLikelihood):
    """`rough` with its error put back, as it is around the point `near`."""

    exact_curvature = False

    def __init__(self, rough: MatchedMoments, near: Array) -> None:
        super().__init__(panel := rough.panel)
        self._rough, self._errors = rough, list[_Error | _Tangent]()
        normal = rough.posterior_at(near)
        self.value_near, _, curvature = rough.figures(normal)
        covariance = np.linalg.inv(curvature)
        widest = np.sqrt(np.diag(covariance).max())
        for grouping, codes in enumerate(panel.codes):
            squares = (panel.effects[:, panel.owner == grouping] ** 2).T * normal.precision.weights
            if min(np.bincount(codes, each).min() for each in squares) > _SHARP:
                continue
            error = _Error(rough, near, normal, grouping)
            value, gradient = error.at(near, normal)
            self.value_near += value
            moved = shift(gradient, covariance)
            # An error that is flat at a variance of 0 may not stay so along a profile.
            slight = error.sd > SMALL_SD and moved * widest < _SLIGHT
            self._errors.append(_Tangent(panel, near, value, gradient, moved) if slight else error)
        live = [each for each in self._errors if isinstance(each, _Error) and each.sd > SMALL_SD]
        if live and panel.owner.size > 1:
            drift = _drift(rough, near, normal)
            for error in live:
                error.drift = drift

    def at(self, point: Array) -> tuple[float, Array, Array]:
        normal = self._rough.posterior_at(point)
        value, gradient, curvature = self._rough.figures(normal)
        self.noise = max(1e-3, self._rough.noise)
        for error in self._errors if value > -np.inf else ():
            change, slopes = error.at(point, normal)
            value, gradient = value + change, gradient + slopes
            self.noise = max(self.noise, error.noise)
        return value, gradient, curvature


def _drift(rough: MatchedMoments, near: Array, normal: Normal) -> Array:
    """The part of the means' derivatives that comes from the change in the rows' curves."""
    moved = [rough.posterior_at(point) for point in near + _STEP * np.eye(near.size)]
    slopes = np.stack([each.mean - normal.mean for each in moved], axis=2) / _STEP
    settled = np.isfinite([each.value + normal.value for each in moved])
    return np.where(settled, slopes - normal.mean_slopes(rough.panel), 0)


def shift(gradient: Array, covariance: Array) -> float:
    """The most standard errors by which this gradient would move a parameter."""
    return np.abs(covariance @ gradient / np.sqrt(np.diag(covariance))).max()
