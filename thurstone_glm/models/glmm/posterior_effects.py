"""The posterior of the random effects, given the data and the fitted parameters."""

from typing import NamedTuple

import numpy as np
from scipy.sparse import csr_array
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integration.integral import Integrands, Posterior
from thurstone_glm.models.glmm.integration.laplace import normal_approximation
from thurstone_glm.models.glmm.integration.quadrature import blocks
from thurstone_glm.models.glmm.panel import Panel


class Summaries(NamedTuple):
    """Of the standardised effects that some of the panel's rows have."""

    mean: Array  # (rows, effects)
    covariance: Array  # (rows, effects, effects)
    slopes: Array  # of the mean in the parameters: (rows, effects, parameters)
    quantiles: Array  # (probabilities, rows), in standard deviations from the mean


class Effects:
    """The posterior of the standardised effects: exact for one effect, and else normal."""

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self._normal = normal_approximation(panel) if panel.owner.size > 1 else None

    def means(self, point: Array) -> Array:
        """Each row's posterior means, (rows, effects)."""
        if self._normal:
            return self._normal.posterior_at(point).mean
        return self._exact(point, np.empty(0)).mean[self.panel.codes[0]]

    def summaries(self, point: Array, rows: Array, probabilities: Array) -> Summaries:
        """The posterior for these rows of the panel."""
        if self._normal:
            normal, quantiles = self._normal.posterior_at(point), ndtri(probabilities)[:, None]
            slopes = normal.mean_slopes(self.panel)[rows]
            return Summaries(normal.mean[rows], normal.covariance[rows], slopes, quantiles)
        *moments, quantiles = self._exact(point, probabilities)
        levels = self.panel.codes[0][rows]
        return Summaries._make([*(moment[levels] for moment in moments), quantiles[:, levels]])

    def _exact(self, point: Array, probabilities: Array) -> Summaries:
        """The same for each level of a single effect."""
        panel, codes = self.panel, self.panel.codes[0]
        fixed, loadings = panel.predictor.eta(point)[panel.cell], panel.loadings(point)[:, 0]
        found = np.empty((2 + len(probabilities), codes.max() + 1))
        # The covariances of the effect with each row's score for its η and for its loading.
        pulls = np.zeros((codes.size, 2))
        for rows, correct, wrong, _ in blocks(panel, distinct=False):
            integrands = Integrands(panel.link, fixed[rows], loadings[rows], correct, wrong)
            posterior = Posterior(integrands, order=1)
            mean = posterior.mean(posterior.t)
            gaps = posterior.t - mean[posterior.owner, None]
            quantiles = posterior.quantiles(probabilities)
            found[:, codes[rows[:, 0]]] = mean, posterior.mean(gaps**2), *quantiles
            weighted = posterior.weight * gaps
            powers = np.stack([weighted, weighted * posterior.t], axis=2)
            np.add.at(pulls, rows, posterior.total(posterior.terms[1] @ powers))
        by_cell = csr_array((pulls[:, 0], (codes, panel.cell)))
        by_sd = np.bincount(codes, pulls[:, 1] * panel.effects[:, 0])
        slopes = np.column_stack([by_cell @ panel.predictor.matrix, by_sd])
        quantiles = (found[2:] - found[0]) / np.sqrt(found[1])
        return Summaries(found[0, :, None], found[1, :, None, None], slopes[:, None], quantiles)
