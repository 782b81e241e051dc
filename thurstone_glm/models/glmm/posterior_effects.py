"""The posterior of the random effects, given the data and the fitted parameters."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glmm.laplace import normal_approximation
from thurstone_glm.models.glmm.panel import Panel, dots
from thurstone_glm.models.glmm.quadrature import Quadrature

_STEP = 0.02  # in standard errors


class Targets(NamedTuple):
    """Quantities that are linear in the fixed effects and in one level's random effects."""

    row: Array  # any row of the panel that belongs to the level
    fixed: Array  # (targets, the predictor's size)
    offset: Array
    effects: Array  # (targets, working effects)


class Effects:
    """The posterior of the standardised effects: exact for one effect, and else normal."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._source = Quadrature(panel) if panel.owner.size == 1 else normal_approximation(panel)

    def moments(self, point: Array) -> tuple[Array, Array]:
        """Each row's mean and covariance."""
        if not isinstance(self._source, Quadrature):
            return self._source.moments(point)
        mean, variance = self._source.summaries(point, np.empty(0))
        return mean[:, None], variance[:, None, None]

    def intervals(self, solution: Solution, targets: Targets, conf_int: float) -> Array:
        """The targets' posterior medians, standard deviations, and lower and upper limits.

        The doubt about the model's parameters is added by the delta method.
        """
        panel, point = self.panel, solution.maximum.point

        def at(point: Array) -> tuple[Array, Array, Array]:
            loadings = targets.effects @ panel.root(point)
            fixed = targets.fixed @ point[: panel.predictor.size] + targets.offset
            mean, covariance = (moment[targets.row] for moment in self.moments(point))
            variance = np.einsum("ti,tij,tj->t", loadings, covariance, loadings)
            return fixed + dots(loadings, mean), variance, loadings

        mean, variance, loadings = at(point)
        probabilities = np.array([0.5, (1 - conf_int) / 2, (1 + conf_int) / 2])
        gaps = np.outer(ndtri(probabilities), np.sqrt(variance))
        if isinstance(self._source, Quadrature):
            found = self._source.summaries(point, probabilities)[:, targets.row]
            gaps = (found[2:] - found[0]) * loadings[:, 0]
        values, vectors = np.linalg.eigh(solution.covariance)
        axes = (vectors * np.sqrt(np.maximum(values, 0))).T[values > 1e-14]
        doubt = np.zeros(mean.size)
        for axis in axes:
            step = _STEP / max(1, np.abs(axis).max())
            doubt += ((at(point + step * axis)[0] - at(point - step * axis)[0]) / (2 * step)) ** 2
        median = mean + gaps[0]
        sides = np.sort(gaps[1:], axis=0) - gaps[0]
        sides = np.sqrt(sides**2 + ndtri(probabilities[2]) ** 2 * doubt)
        return np.array([median, np.sqrt(variance + doubt), median - sides[0], median + sides[1]])
