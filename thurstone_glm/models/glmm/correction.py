"""What matched moments miss under a floored link, put back by quadrature.

A normal curve for each row cannot express that a judge's rows reach the floor together.
So each grouping's main effects are also integrated on their own, by quadrature and by
matched moments, with all other effects held at their posterior means. The differences
are added to the likelihood, which makes it exact when only one grouping varies.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.laplace import MatchedMoments
from thurstone_glm.models.glmm.panel import SMALL_SD, MarginalLikelihood, dots
from thurstone_glm.models.glmm.quadrature import checked_quadrature

_MAIN_EFFECTS = 2  # principal components of a grouping's effects
_NEGLIGIBLE_SHIFT = 0.01  # in standard errors


class _Error:
    """Quadrature less matched moments, for the main effects of one grouping alone."""

    def __init__(self, rough: MatchedMoments, near: Array, means: Array, grouping: int) -> None:
        panel, predictor = rough.panel, rough.panel.predictor
        own, (lines, columns) = np.flatnonzero(panel.owner == grouping), panel.free
        _, sds, directions = np.linalg.svd(panel.root(near)[own], full_matrices=False)
        self.sd, main = sds[0], directions[:_MAIN_EFFECTS]
        held = dots(panel.loadings(near), means - means @ main.T @ main)
        basis, offset = predictor.matrix[panel.cell], predictor.offset[panel.cell] + held
        line, column = np.indices((own.size, len(main))).reshape(2, -1)
        alone = replace(
            panel,
            predictor=replace(predictor, basis=basis, offset=offset),
            cell=np.arange(held.size),
            effects=panel.effects[:, own],
            codes=(panel.codes[grouping],),
            owner=np.zeros(len(main), dtype=int),
            free=(line, column),
        )
        to_root = (lines == own[line, None]) * main[np.ix_(column, columns)]
        self._to_alone = block_diag(np.eye(predictor.size), to_root)
        self._exact = checked_quadrature(alone, self._to_alone @ near, most_rules=2)
        self._matched = MatchedMoments(alone, rough.curves)

    @property
    def noise(self) -> float:
        return max(self._exact.noise, self._matched.noise)

    def at(self, point: Array) -> tuple[float, Array]:
        alone = self._to_alone @ point
        right, wrong = self._exact.at(alone), self._matched.at(alone)
        value = right[0] - wrong[0] if wrong[0] > -np.inf else -np.inf
        return value, (right[1] - wrong[1]) @ self._to_alone


class Corrected(MarginalLikelihood):
    """`rough` with its error put back, as it is around the point `near`."""

    exact_curvature = False

    def __init__(self, rough: MatchedMoments, near: Array) -> None:
        super().__init__(rough.panel)
        means, covariance = rough.moments(near)[0], np.linalg.inv(rough.recall(near)[2])
        self._rough, self._errors, self._constant = rough, [], 0.0
        for grouping in range(len(rough.panel.codes)):
            error = _Error(rough, near, means, grouping)
            value, gradient = error.at(near)
            # An error that is flat at a variance of 0 may not stay so along a profile.
            if error.sd > SMALL_SD and shift(gradient, covariance) < _NEGLIGIBLE_SHIFT:
                self._constant += value
            else:
                self._errors.append(error)

    def at(self, point: Array) -> tuple[float, Array, Array]:
        value, gradient, curvature = self._rough.at(point)
        self.noise = max(1e-3, self._rough.noise)
        for error in self._errors:
            change, slopes = error.at(point)
            value, gradient = value + change, gradient + slopes
            self.noise = max(self.noise, error.noise)
        return value + self._constant, gradient, curvature


def shift(gradient: Array, covariance: Array) -> float:
    """The most standard errors by which this gradient would move a parameter."""
    return np.abs(covariance @ gradient / np.sqrt(np.diag(covariance))).max()
