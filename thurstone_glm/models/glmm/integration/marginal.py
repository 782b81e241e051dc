"""What a mixed model's likelihoods have in common."""

from abc import abstractmethod
from collections.abc import Sequence

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.models.binomial import has_kink
from thurstone_glm.models.glmm.panel import FIRST_SD, LARGEST_SD, Panel
from thurstone_glm.models.glmm.rivals import floor_rivals
from thurstone_glm.models.glmm.rows import ROW_ERROR

RESOLUTION = 2e-5  # the gain of a move by a 160th of a standard error
_KINK_WIDTHS = (3e-2, 1e-3, 3e-5, 1e-6)


def positive(curvature: Array, least: float = 0.0) -> Array:
    """The curvature with its eigenvalues made positive, and at least `least`."""
    values, vectors = np.linalg.eigh(curvature)
    if values[0] > least:
        return curvature
    return (vectors * np.maximum(np.abs(values), least)) @ vectors.T


class MarginalLikelihood(Likelihood):
    """A likelihood with the random effects integrated out, less the binomial coefficients."""

    method = "laplace"
    farthest = LARGEST_SD / 4  # beyond it, only the bound on the sd holds a limit in
    noise = 0.0  # a plain attribute, so that instances can set it

    def __init__(self, panel: Panel) -> None:
        self.panel = panel
        self.upper = np.full(panel.predictor.size + panel.free[0].size, LARGEST_SD)
        self.upper[: panel.predictor.size] = np.inf
        self.lower = -self.upper
        self.resolution = RESOLUTION if panel.owner.size > 1 and not panel.link.signed else 0.0
        self.rounding = ROW_ERROR * (panel.correct.sum() + panel.wrong.sum())  # the least noise
        self._latest: tuple[Array, tuple[float, Array, Array]] | None = None

    @abstractmethod
    def at(self, point: Array) -> tuple[float, Array, Array]:
        """The value, gradient and curvature at one point."""

    def evaluate(self, points: Array) -> Evaluation:
        return Evaluation(*map(np.array, zip(*map(self.recall, points), strict=True)))

    def recall(self, point: Array, within: float = 0.0) -> tuple[float, Array, Array]:
        """`at`, remembering the last point, since each step of a fit starts where one ended."""
        if self._latest is None or not np.abs(point - self._latest[0]).max() <= within:
            self._latest = point.copy(), self.at(point)
        return self._latest[1]

    def information(self, point: Array) -> Array:
        # The maximiser's last, tiny step is not worth a new curvature.
        _, gradient, curvature = self.recall(point, self.noise / 10 * self.exact_curvature)
        if not self.exact_curvature:
            # Steps of a fiftieth of a standard error stand well clear of the inner iteration's.
            steps = 0.02 / np.sqrt(np.diag(curvature))
            slopes = (gradient - self.evaluate(point + np.diag(steps)).gradient) / steps[:, None]
            curvature = (slopes + slopes.T) / 2
        # An approximation's error can tip a nearly flat direction the wrong way.
        return positive(curvature)

    def stages(self) -> Sequence[Likelihood]:
        if not has_kink(self.panel.link):
            return (self,)
        if self.panel.owner.size > 1:
            # A blurred sd cannot change its sign, which a correlation may need it to.
            return _Blurred(self, _KINK_WIDTHS[0]), self
        return [_Blurred(self, width) for width in _KINK_WIDTHS]

    def starts(self) -> Array:
        start = self.panel.pooled[0].point.copy()
        start[self.panel.diagonal] = FIRST_SD / np.sqrt(self.panel.diagonal.size)
        return start[None]

    def rivals(self, point: Array, thorough: bool) -> Array:
        if thorough and self.panel.diagonal.size > 1:
            # These fits have one maximum, or have been started from a global search.
            return super().rivals(point, thorough)
        start = self.panel.off_zero(point, FIRST_SD / 2)
        starts = [start] if (start != point).any() else []
        if thorough and not self.panel.link.signed:
            starts += floor_rivals(self.panel, point, self.recall(point, 1e-3)[0])
        return np.reshape(starts, (-1, point.size))


class _Blurred(Likelihood):
    """The likelihood with its first sd kept above `width`, since only that smooths a kink."""

    def __init__(self, sharp: MarginalLikelihood, width: float) -> None:
        self._sharp, self._width = sharp, width
        self.lower, self.upper = sharp.lower, sharp.upper
        self.exact_curvature, self.resolution = sharp.exact_curvature, sharp.resolution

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
