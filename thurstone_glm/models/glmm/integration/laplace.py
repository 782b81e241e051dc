"""Normal approximations to the effects' posterior, which serve any random-effects structure.

Each row's likelihood is replaced by a normal curve in η. Laplace's method takes the curve
from the derivatives at the mode. Under a floored link the curvature jumps at the floor and
there may be several modes, so the curve is instead chosen to reproduce the row's effect on
the posterior mean and variance of η (expectation propagation).
"""

from abc import abstractmethod
from collections import deque
from itertools import count
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood, positive
from thurstone_glm.models.glmm.integration.smoothing import smoothed_rows
from thurstone_glm.models.glmm.integration.sparse import Layout, Precision
from thurstone_glm.models.glmm.panel import Panel, dots

MOST_STEPS = 60
MOST_HALVINGS = 12  # more, and the curves are pinned against a bound
MOST_VISITED = 16  # points whose curves are kept as starts
VISITED_ROWS = 500_000
TOLERANCE = 1e-5  # of the change in matched moments
ROUGH_TOLERANCE = 2e-3  # where they only supply a start, or place nodes
WIDEST = 4.0  # no variance is allowed past this multiple of the prior's
FARTHEST = 50.0  # nor any effect past this many of its standard deviations
MANY_TRIALS = 500  # in a row
CLEAR = 5.0  # standard errors above chance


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

    def mean_slopes(self, panel: Panel) -> Array:
        """The mean's derivatives in the parameters if the curves stay: (rows, effects, size)."""
        precision, (lines, columns) = self.precision, panel.free
        moves = panel.effects[:, lines] * self.mean[:, columns]
        moves = np.hstack([panel.predictor.matrix[panel.cell], moves])
        slopes = precision.solve_each(-precision.weights[:, None] * moves)
        for column in range(panel.owner.size):
            entries = np.flatnonzero(columns == column)
            unit = np.broadcast_to(np.eye(panel.owner.size)[column], self.mean.shape)
            pulls = self.slope[:, None] * panel.effects[:, lines[entries]]
            slopes[:, :, panel.predictor.size + entries] += precision.solve_each(pulls, unit)
        return slopes


class NormalApproximation(MarginalLikelihood):
    """Each posterior is found by iterating from the one before."""

    exact_curvature = False

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.layout = Layout(panel)
        self._last: tuple[Array, Normal] | None = None

    @abstractmethod
    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        """The approximation where η = `fixed` + `loadings`·u."""

    def sensitivities(self, normal: Normal) -> tuple[Array, Array]:
        """The derivatives of the value in each row's fixed part and loadings."""
        weights = normal.precision.weights[:, None]
        return normal.slope, normal.slope[:, None] * normal.mean - weights * normal.with_eta()

    def posterior_at(self, point: Array) -> Normal:
        if not (self._last and np.array_equal(point, self._last[0])):
            self._last = point.copy(), self._solve(point)
        return self._last[1]

    def _solve(self, point: Array) -> Normal:
        panel = self.panel
        return self.posterior(panel.predictor.eta(point)[panel.cell], panel.loadings(point))

    def at(self, point: Array) -> tuple[float, Array, Array]:
        return self.figures(self.posterior_at(point))

    def figures(self, normal: Normal) -> tuple[float, Array, Array]:
        """The value, gradient and curvature where this is the posterior."""
        panel = self.panel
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
        return normal.value, gradient, positive(information, 0.05)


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
            logs = panel.link.log_probabilities(fixed + shift, 3)
            terms = logs[:, 0] * panel.correct + logs[:, 1] * panel.wrong
            reached = terms[0].sum() - self.layout.squared_length(mode + step) / 2
            if reached < height - 1e-9 * abs(height):
                step /= 2
                continue
            mode, height = mode + step, reached
            precision = Precision(self.layout, loadings, np.maximum(-terms[2], 0))
            if settled:
                break
            step = precision.solve(terms[1] + precision.weights * shift) - mode
            settled = bool(np.abs(step).max() < 1e-4)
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


class _Mixer:
    """Anderson's acceleration of a fixed-point iteration, restarted when the error grows."""

    def __init__(self) -> None:
        self._history: deque[tuple[Array, Array]] = deque(maxlen=4)
        self._damping, self._last = 1.0, np.inf

    def step(self, state: Array, plain: Array, error: Array) -> Array:
        size = error @ error
        if size > self._last:
            self._damping = max(0.7 * self._damping, 0.2)
        if size > self._last or np.abs(error).max() > 0.3:
            self._history.clear()
        step, self._last = self._damping * plain, float(size)
        target = state + step
        if self._history:
            targets, errors = map(np.array, zip(*self._history, strict=True))
            errors = error - errors
            shares = np.linalg.lstsq(errors @ errors.T, errors @ error, rcond=1e-12)[0]
            step = step - np.tensordot(shares, target - targets, 1)
        self._history.append((target, error))
        return step


class MatchedMoments(NormalApproximation):
    """Expectation propagation. A row's normal curve is exp(shift·η − weight·η²/2).

    A point at which the curves do not settle gets the value −inf, so the maximiser backs off.
    """

    def __init__(
        self, panel: Panel, curves: Array | None = None, tolerance: float = TOLERANCE
    ) -> None:
        super().__init__(panel)
        self.tolerance, self.restless = tolerance, False
        self.curves = np.zeros((2, panel.cell.size)) if curves is None else curves
        kept = min(MOST_VISITED, 1 + VISITED_ROWS // panel.cell.size)
        trials, chance = panel.correct + panel.wrong, panel.link.chance
        sharp = trials > MANY_TRIALS
        self._most_steps = 2 * MOST_STEPS if sharp.any() else MOST_STEPS
        # Near chance, a sharp row can bend upwards so steeply that nothing settles.
        self._least = np.where(sharp, 0, -np.inf)
        # Clear of chance, it would leap between its peak and the floor where other rows pull it
        # down. Matched as many equal parts, each feels only the neighbourhood of the posterior.
        scores = (panel.correct - chance * trials) / np.sqrt(trials * chance * (1 - chance))
        self._parts = np.where(sharp & (scores > CLEAR), np.minimum(scores**2, panel.wrong) / 2, 1)
        self._parts = np.maximum(self._parts, 1)
        self._visited: deque[tuple[Array, Array]] = deque(maxlen=kept)

    def _solve(self, point: Array) -> Normal:
        # The members of a batch take turns, so the last point is seldom the nearest.
        if self._visited:
            gaps = np.abs([visited for visited, _ in self._visited] - point).sum(axis=1)
            self.curves = self._visited[gaps.argmin()][1]
        normal = super()._solve(point)
        if normal.value > -np.inf:
            self._visited.append((point.copy(), self.curves))
        return normal

    def posterior(self, fixed: Array, loadings: Array) -> Normal:
        panel, widest = self.panel, WIDEST * dots(loadings, loadings) + 1e-13
        curves, step = np.zeros(self.curves.shape), self.curves
        mixer = _Mixer()
        for _ in range(self._most_steps):
            curves, normal, halvings = self._advance(fixed, loadings, curves, step)
            parts = self._parts if curves.any() else 1  # whole rows find their peaks at once
            eta, pull = fixed + dots(loadings, normal.mean), normal.slope / parts
            variance = dots(loadings, normal.with_eta()) + 1e-14
            # Each row's η as the other rows and parts alone would have it.
            others = 1 / np.maximum(1 / variance - curves[1] / parts, 1 / widest)
            centre, counts = eta - others * pull, (panel.correct / parts, panel.wrong / parts)
            logs, slope, bend = smoothed_rows(panel.link, centre, np.sqrt(others), *counts)
            weight = np.maximum(bend / (1 - others * bend), self._least)
            step = parts * np.stack([slope + weight * (centre + others * slope), weight]) - curves
            scale = np.sqrt(variance + 1 / (1e3 + np.abs(parts * weight)))
            error = np.append(step[1] * scale**2, (step[0] - step[1] * eta) * scale)
            change = np.abs(error).max()
            if not self.tolerance < change < np.inf or halvings > MOST_HALVINGS:
                break
            step = mixer.step(curves, step, error)
        if not change < 1e-2:
            return normal._replace(value=-np.inf)
        # The gradient assumes that the curves are at rest and that nothing was cut down.
        self.restless = bool(change > 10 * self.tolerance or (others > 0.999 * widest).any())
        inexact = self.restless or (weight == self._least).any()
        self.noise = self.rounding + (0.02 if inexact else 10 * self.tolerance)
        self.curves = curves if self.restless else curves + step
        rows = logs + (others * pull**2 + np.log(others / variance)) / 2
        value = normal.value + np.sum(parts * rows)
        # Where variances were cut down, the value can be one that no model could have.
        return normal._replace(value=value if value < panel.best_values.sum() + 1e-3 else -np.inf)

    def _advance(
        self, fixed: Array, loadings: Array, curves: Array, step: Array
    ) -> tuple[Array, Normal, int]:
        """The next curves, their posterior, and how often the step was halved lest it blow up."""
        for halvings in count():  # noqa: B007
            shift, weight = reached = curves + step
            step = step / 2
            try:
                precision = Precision(self.layout, loadings, weight)
            except np.linalg.LinAlgError:
                continue
            mean, covariance = precision.solve(shift - weight * fixed), precision.covariances()
            if not (covariance.max() > WIDEST or np.abs(mean).max() > FARTHEST):
                break
        value = -(self.layout.squared_length(mean) + precision.log_determinant) / 2
        slope = shift - weight * (fixed + dots(loadings, mean))
        return reached, Normal(value, precision, mean, covariance, slope), halvings


def normal_approximation(panel: Panel, tolerance: float = TOLERANCE) -> NormalApproximation:
    return Laplace(panel) if panel.link.signed else MatchedMoments(panel, tolerance=tolerance)
