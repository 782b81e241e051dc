"""What matched moments miss under a floored link, put back by quadrature.

A normal curve for each row cannot express that a judge's rows reach the floor together.
So each grouping's main effects are also integrated on their own, by quadrature and by
matched moments, with all other effects at their posterior means. The differences are added
to the likelihood, which makes it exact when only one grouping varies.
"""

from collections.abc import Iterator
from dataclasses import replace
from itertools import permutations

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import parents
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.glmm.integration.grid import Grid
from thurstone_glm.models.glmm.integration.laplace import MatchedMoments, Normal
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.integration.quadrature import Quadrature
from thurstone_glm.models.glmm.panel import FIRST_SD, SMALL_SD, Panel, dots
from thurstone_glm.models.glmm.rows import shape_of

_WORTH_A_THIRD = 0.2  # two principal components of the effects are corrected, or three above this
_WORTH_RENEWING = 0.03  # the gain of a move by a quarter of a standard error
# An error is nearly linear across the likelihood if its shift times its `doubt` is below this.
_SLIGHT = 0.045
_SHARP = 50.0  # information over √levels, from which their likelihoods are as good as normal
_FAINT = 0.05  # effects whose prior the data bend by less than this have no error
_CAUTIOUS = 0.3  # the most that an error is taken to change, if it cannot be followed
_VAGUE = 3.0  # the posterior variance of the other effects' sum, at which an error fades out
_REACH = 5.0  # standard errors beyond its shift, at which a tangent levels off


class _Error:
    """Quadrature less matched moments, for the main effects of one grouping or a nested pair."""

    def __init__(
        self, rough: MatchedMoments, near: Array, normal: Normal, groupings: list[int], most: int
    ) -> None:
        self._rough = rough
        self._panel = panel = rough.panel
        own, (lines, columns) = np.flatnonzero(np.isin(panel.owner, groupings)), panel.free
        _, sds, directions = np.linalg.svd(panel.root(near)[own], full_matrices=False)
        main = directions[: min(2 + (sds[2:3] > _WORTH_A_THIRD).sum(), most)]
        line, column = np.indices((own.size, len(main))).reshape(2, -1)
        owner = np.zeros(len(main), dtype=int)
        if len(groupings) > 1:
            main, line = np.eye(panel.owner.size)[own], np.arange(2)
            column = owner = line
        self.sd = sds[0]
        self._others = np.eye(panel.owner.size) - main.T @ main
        to_root = (lines == own[line, None]) * main[np.ix_(column, columns)]
        self._to_root = np.pad(to_root, [(0, 0), (panel.predictor.size, 0)])
        squares = (panel.correct + panel.wrong) * (panel.effects[:, own] ** 2).sum(axis=1)
        most = max(np.bincount(panel.codes[grouping], squares).max() for grouping in groupings)
        self._sharpest = shape_of(panel.link).bend * most
        self._predictor = Predictor.identity(near.size)
        alone = replace(
            panel,
            predictor=self._predictor,
            cell=np.arange(panel.cell.size),
            effects=panel.effects[:, own],
            codes=tuple(panel.codes[grouping] for grouping in groupings),
            owner=owner,
            free=(line, column),
        )
        self._matched = MatchedMoments(alone, rough.curves)
        point = self._move_to(near, normal)
        layout = self._matched.layout
        self.exact = Grid(alone, layout, order=1) if owner.size > 1 else Quadrature(alone)
        self.affordable = not isinstance(self.exact, Grid) or self.exact.strain(point) <= 1

    @property
    def noise(self) -> float:
        return max(self.exact.noise, self._matched.noise)

    def doubt(self, covariance: Array) -> float:
        """The widest standard error among what the error depends on: the rows' η, and the sds."""
        basis = self._predictor.matrix
        rows = np.vdot(basis.T @ basis, covariance) / len(basis)
        return np.sqrt(max(rows, *dots(self._to_root @ covariance, self._to_root)))

    def _move_to(self, point: Array, normal: Normal) -> Array:
        """Put the other effects at their means, and return the point for the main ones alone.

        Those means follow the parameters: a few sessions absorb most of a change of intercept.
        """
        panel, precision, (lines, columns) = self._panel, normal.precision, self._panel.free
        loadings, means = precision.loadings @ self._others, normal.mean @ self._others
        basis = np.hstack(
            [panel.predictor.matrix[panel.cell], panel.effects[:, lines] * means[:, columns]]
        )
        basis += np.einsum("rk,rkp->rp", loadings, normal.mean_slopes(panel))
        eta = panel.predictor.eta(point)[panel.cell] + dots(loadings, means)
        self._predictor.basis, self._predictor.offset = basis, eta - basis @ point
        return np.append(point, self._to_root @ point)

    def at(self, point: Array, normal: Normal) -> tuple[float, Array]:
        # Effects cannot be put at their means if they are themselves in great doubt.
        loadings = normal.precision.loadings @ self._others
        spread = np.einsum("ri,rij,rj->", loadings, normal.covariance, loadings) / len(loadings)
        share = 1 / (1 + (spread / _VAGUE) ** 4)
        if share < 1e-3 or self._sharpest * np.sum((self._to_root @ point) ** 2) < _FAINT:
            return 0.0, np.zeros(point.size)
        alone = self._move_to(point, normal)
        right, wrong = self.exact.at(alone), self._matched.at(alone)
        # Curves that do not quite settle are wrong, which cancels only if the whole model's are.
        settled = wrong[0] > -np.inf and (self._matched.restless <= self._rough.restless)
        value, gradient = right[0] - wrong[0] if settled else -np.inf, right[1] - wrong[1]
        gradient = gradient[: point.size] + gradient[point.size :] @ self._to_root
        return share * value, share * gradient


class _Tangent:
    """A slight error, continued linearly in the coefficients and covariances, within bounds."""

    noise = 0.0

    def __init__(
        self, panel: Panel, near: Array, value: float, gradient: Array, most_change: float
    ) -> None:
        self._panel, self._value, self._most_change = panel, value, most_change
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
    """`rough` with its error put back, as it is around the point `near`.

    Unless `follow`, every error is continued along its tangent, and so is needed only there.
    """

    exact_curvature = False

    def __init__(self, rough: MatchedMoments, near: Array, follow: bool = True) -> None:
        super().__init__(panel := rough.panel)
        self._rough, self._errors = rough, list[_Error | _Tangent]()
        normal = rough.posterior_at(near)
        self._near, (self._value_near, _, curvature) = near, rough.figures(normal)
        covariance, shifts = np.linalg.inv(curvature), [0.0, 0.0]
        self.whole = bool(self._value_near > -np.inf)  # whether every error is put back
        for error in _errors(rough, near, normal):
            value, gradient = error.at(near, normal)
            if value == -np.inf:
                # One grouping alone can be too skewed to match, though all together are not.
                self.whole = False
                continue
            self._value_near += value
            shifts.append(moved := shift(gradient, covariance))
            # An error that is flat at a variance of 0 may not stay so along a profile.
            slight = error.sd > SMALL_SD and moved * error.doubt(covariance) < _SLIGHT
            most = (moved + 0.1) * (_REACH + 3 * moved) if slight else _CAUTIOUS
            tangent = slight or not follow
            self._errors.append(_Tangent(panel, near, value, gradient, most) if tangent else error)
        # Corrections are made one grouping at a time, so two that matter may interact.
        self._linear = all(isinstance(error, _Tangent) for error in self._errors)
        self.slight = self.whole and self._linear and sorted(shifts)[-2] < _SLIGHT

    def reaches(self, maximum: Maximum) -> bool:
        """Whether the correction still holds at this maximum."""
        # Along a flat ridge, a long way brings little gain.
        if np.abs(maximum.point - self._near).max() > FIRST_SD:
            return False
        return self._linear or not maximum.value > self._value_near + _WORTH_RENEWING

    def at(self, point: Array) -> tuple[float, Array, Array]:
        normal = self._rough.posterior_at(point)
        value, gradient, curvature = self._rough.figures(normal)
        self.noise = max(1e-3, self._rough.noise)
        for error in self._errors if value > -np.inf else ():
            change, slopes = error.at(point, normal)
            value, gradient = value + change, gradient + slopes
            self.noise = max(self.noise, error.noise)
        return value, gradient, curvature


def _errors(rough: MatchedMoments, near: Array, normal: Normal) -> Iterator[_Error]:
    """The errors that may matter. Two nested groupings that both vary are taken together."""
    panel, waiting = rough.panel, []
    for grouping, codes in enumerate(panel.codes):
        squares = (panel.effects[:, panel.owner == grouping] ** 2).T * normal.precision.weights
        enough = _SHARP * min(np.sqrt(codes.max() + 1), 4)
        if not min(np.bincount(codes, each).min() for each in squares) > enough:
            waiting.append(grouping)
    sds = np.bincount(panel.owner, np.abs(near[panel.diagonal]))
    single = [g for g in waiting if (panel.owner == g).sum() == 1 and sds[g] > _WORTH_A_THIRD]
    for pair in sorted(permutations(single, 2), key=lambda pair: -sds[list(pair)].prod()):
        if set(pair) <= set(waiting) and parents(*(panel.codes[g] for g in pair)) is not None:
            together = sorted(pair, key=list(panel.owner).index)
            if (error := _Error(rough, near, normal, together, 2)).affordable:
                waiting = [grouping for grouping in waiting if grouping not in pair]
                yield error
    for grouping in waiting:
        errors = (_Error(rough, near, normal, [grouping], most) for most in (3, 2, 1))
        yield next(error for error in errors if error.affordable)


def shift(gradient: Array, covariance: Array) -> float:
    """The most standard errors by which this gradient would move a parameter."""
    return np.abs(covariance @ gradient / np.sqrt(np.diag(covariance))).max()
