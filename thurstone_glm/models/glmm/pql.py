"""Penalised quasi-likelihood on single trials with a free residual scale, as MASS::glmmPQL."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maximum, maximise
from thurstone_glm.models.glmm.integration.laplace import Normal, NormalApproximation
from thurstone_glm.models.glmm.integration.sparse import Precision
from thurstone_glm.models.glmm.panel import FIRST_SD, Panel, dots

_LEAST_DAMPING = 1e-4
_NO_INFORMATION = 1e-2  # a standard error of 10 in d′


class QuasiFit(NamedTuple):
    maximum: Maximum  # its value is NaN: there is no likelihood
    covariance: Array
    scale: float  # the residual standard deviation
    mean: Array  # each row's standardised effects


class WorkingModel(NormalApproximation):
    """The linear mixed model around `eta`, with Λ relative to the profiled residual scale."""

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.trials = (panel.correct + panel.wrong).sum()
        self.variance, self.resolution = 1.0, 0.0

    def stages(self) -> Sequence[Likelihood]:
        return (self,)  # whatever the link, it has no kink

    def linearise(self, eta: Array) -> None:
        correct, wrong = self.panel.correct, self.panel.wrong
        logs, (up, down) = self.panel.link.log_probabilities(eta, 1)
        self._latest = self._last = None
        self._eta, self._score = eta, correct * up + wrong * down
        self._weights = (correct + wrong) * (1e-10 - up * down)
        odds = np.exp(np.clip(logs[0] - logs[1], -30, 30))
        self._pearson = (correct / odds + wrong * odds).sum()

    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        weights = self._weights
        precision = Precision(self.layout, loadings, weights)
        mean = precision.solve(self._score + weights * (self._eta - fixed))
        move = fixed + dots(loadings, mean) - self._eta
        squares = self._pearson - move @ (2 * self._score - weights * move)
        self.variance = max(squares + self.layout.squared_length(mean), 1e-12) / self.trials
        value = -(self.trials * np.log(self.variance) + precision.log_determinant) / 2
        slope = (self._score - weights * move) / self.variance
        return Normal(value, precision, mean, precision.covariances(), slope)


def fit_quasi(panel: Panel, maxiter: int) -> QuasiFit | None:
    """Fit working models in turn until the linear predictor settles.

    There is no estimate where the working weights vanish: at chance, or at 100%. Nor is there
    where some groups' predictors swing on and off the floor for ever.
    """
    if panel.pooled[1].diverging.any():
        return None
    working, size = WorkingModel(panel), panel.predictor.size
    point = working.starts()[0]
    eta = panel.predictor.eta(point)[panel.cell]
    trials = panel.correct + panel.wrong
    converged, iterations, last, damping, before = False, 0, np.inf, 1.0, 0 * eta
    while not converged:
        if iterations == maxiter or damping < _LEAST_DAMPING:
            return None
        iterations += 1
        working.linearise(eta)
        point = panel.off_zero(point, FIRST_SD / 2)
        # A working model that is about to be replaced need not be fitted to the last digit.
        tolerance = np.clip(1e-6 * last, 1e-11, 1e-3)
        point = maximise(working, point[None], tolerance=tolerance).points[0]
        normal = working.posterior_at(point)
        step = panel.predictor.eta(point)[panel.cell] - eta
        step += dots(normal.precision.loadings, normal.mean)
        # MASS stops this early, and its published figures depend on that in the fourth digit.
        change = trials @ step**2
        converged = bool(change <= 1e-6 * trials @ (eta + step) ** 2 + 1e-20)
        # At the floor the working weights vanish, and full steps would swing to and fro.
        swing = -trials @ (step * before) / last
        damping = damping / 2 if change > last else min(1.0, damping / max(1 + swing, 0.8))
        eta, before, last = eta + damping * np.clip(step, -2, 2), step, change

    scale = np.sqrt(working.variance)
    information = normal.precision.information(panel.predictor.matrix[panel.cell])
    if np.linalg.eigvalsh(information).min(initial=np.inf) < _NO_INFORMATION:
        return None
    covariance = np.zeros((point.size, point.size))
    covariance[:size, :size] = np.linalg.inv(information) * working.trials / (working.trials - size)
    covariance[size:, size:] = np.linalg.pinv(working.figures(normal)[2][size:, size:])
    point[size:] *= scale * (np.abs(point[size:]) > 1e-4)
    maximum = Maximum(point, np.nan, True, iterations)
    return QuasiFit(maximum, covariance * scale**2, float(scale), normal.mean / scale)
