"""Normal approximations to the effects' posterior, which serve any random-effects structure.

Each row's likelihood is replaced by a normal curve in η. Laplace's method takes the curve
from the derivatives at the mode. Under a floored link the curvature jumps at the floor and
there may be several modes, so the curve is instead chosen to reproduce the row's effect on
the posterior mean and variance of η (expectation propagation).
"""

from abc import abstractmethod
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integral import row_terms, smoothed_rows
from thurstone_glm.models.glmm.panel import MarginalLikelihood, Panel, dots
from thurstone_glm.models.glmm.sparse import Layout, Precision

MOST_STEPS = 200


class Normal(NamedTuple):
    """A normal posterior, by row."""

    value: float  # the log marginal likelihood
    precision: Precision
    mean: Array  # (rows, effects)
    covariance: Array  # (rows, effects, effects)
    slope: Array  # of each row's normal curve at the mean

    def with_eta(self) -> Array:
        """The covariance of each row's effects with its η."""
        return np.einsum("rij,rj->ri", self.covariance, self.precision.loadings)


class NormalApproximation(MarginalLikelihood):
    """Each posterior is found by iterating from the one before."""

    exact_curvature = False

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.layout = Layout(panel)

    @abstractmethod
    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        """The approximation where η = `fixed` + `loadings`·u."""

    def sensitivities(self, normal: Normal) -> tuple[Array, Array]:
        """The derivatives of the value in each row's fixed part and loadings."""
        weights = normal.precision.weights[:, None]
        return normal.slope, normal.slope[:, None] * normal.mean - weights * normal.with_eta()

    def posterior_at(self, point: Array) -> Normal:
        panel = self.panel
        return self.posterior(panel.predictor.eta(point)[panel.cell], panel.loadings(point))

    def moments(self, point: Array) -> tuple[Array, Array]:
        """The posterior mean and covariance of each row's standardised effects."""
        normal = self.posterior_at(point)
        return normal.mean, normal.covariance

    def at(self, point: Array) -> tuple[float, Array, Array]:
        panel, normal = self.panel, self.posterior_at(point)
        by_fixed, by_loading = self.sensitivities(normal)
        gradient = np.append(
            panel.predictor.gradient(panel.by_cell(by_fixed)),
            (panel.effects.T @ by_loading)[panel.free],
        )
        # The average information of a linear mixed model.
        lines, columns = panel.free
        moves = np.sqrt(2) * panel.effects[:, lines] * normal.mean[:, columns]
        fixed = panel.predictor.matrix[panel.cell]
        information = normal.precision.information(np.hstack([fixed, moves]))
        roots, vectors = np.linalg.eigh(information)
        return normal.value, gradient, (vectors * np.maximum(np.abs(roots), 0.5)) @ vectors.T


class Laplace(NormalApproximation):
    """Laplace's method, for signed links, whose rows are log-concave."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._mode = np.zeros((panel.cell.size, panel.owner.size))
        self._third = np.zeros(panel.cell.size)

    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        panel, mode = self.panel, self._mode
        step, height, settled = np.zeros(mode.shape), -np.inf, False
        for _ in range(MOST_STEPS):
            shift = dots(loadings, mode + step)
            terms = row_terms(panel.link, fixed + shift, panel.correct, panel.wrong, 3)
            reached = terms[0].sum() - self.layout.squared_length(mode + step) / 2
            if reached < height - 1e-9 * abs(height):
                step /= 2
                continue
            mode, height = mode + step, reached
            precision = Precision(self.layout, loadings, np.maximum(-terms[2], 0))
            if settled:
                break
            step = precision.solve(terms[1] + precision.weights * shift) - mode
            settled = np.abs(step).max() < 1e-4
        self._mode, self._third = mode, terms[3]
        value = height - precision.log_determinant / 2
        return Normal(value, precision, mode, precision.covariances(), terms[1])

    def sensitivities(self, normal: Normal) -> tuple[Array, Array]:
        # The determinant also changes through the curvature at the mode, which moves.
        by_fixed, by_loading = super().sensitivities(normal)
        precision = normal.precision
        pull = self._third * dots(normal.with_eta(), precision.loadings) / 2
        response = precision.solve(pull)
        pull -= precision.weights * dots(precision.loadings, response)
        by_loading += pull[:, None] * normal.mean + normal.slope[:, None] * response
        return by_fixed + pull, by_loading


class MatchedMoments(NormalApproximation):
    """Expectation propagation. A row's normal curve is exp(shift·η − weight·η²/2)."""

    noise = 1e-4

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self._curves = np.zeros((2, panel.cell.size))

    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        curves, step = np.zeros(self._curves.shape), self._curves
        panel, prior = self.panel, dots(loadings, loadings)
        damping, last = 1.0, np.inf
        for _ in range(MOST_STEPS):
            shift, weight = curves + step
            try:
                precision = Precision(self.layout, loadings, weight)
            except np.linalg.LinAlgError:
                step = step / 2
                continue
            curves = curves + step
            mean, covariance = precision.solve(shift - weight * fixed), precision.covariances()
            eta = fixed + dots(loadings, mean)
            variance = np.einsum("ri,rij,rj->r", loadings, covariance, loadings) + 1e-14
            slope = shift - weight * eta
            # Each row's η as the other rows alone would have it.
            kept = np.maximum(1 - weight * variance, variance / (4 * prior + 1e-13))
            others = variance / kept
            log_integral, first, second = smoothed_rows(
                panel.link, eta - others * slope, np.sqrt(others), panel.correct, panel.wrong
            )
            new_weight = second / (1 - others * second)
            new_eta = eta + others * (first - slope)
            step = np.stack([first + new_weight * new_eta, new_weight]) - curves
            change = max(
                np.abs(step[1] * (variance + 1e-3)).max(),
                np.abs((step[0] - step[1] * eta) * np.sqrt(variance + 1e-3)).max(),
            )
            if change < 1e-6:
                break
            damping = max(damping / 2, 0.1) if change > last else min(1.0, 1.2 * damping)
            step, last = step * damping, change
        self._curves = curves
        value = (log_integral + (others * slope**2 - np.log(kept)) / 2).sum()
        value -= (self.layout.squared_length(mean) + precision.log_determinant) / 2
        return Normal(value, precision, mean, covariance, slope)


def normal_approximation(panel: Panel) -> NormalApproximation:
    return Laplace(panel) if panel.link.signed else MatchedMoments(panel)
