"""The likelihood with a curve's threshold in place of its location."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.models.psychometric.focus import Focus
from thurstone_glm.models.psychometric.linked import MANY_PARAMETERS, Linked, worth_climbing
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.search import kicks
from thurstone_glm.models.psychometric.solo import Solo, kicked

_LADDER = np.array([2, 6, 18, 60, 3000])  # slopes, per spread of the levels


@dataclass
class ByThreshold(Likelihood):
    """A likelihood in which the first value of each member's curve is its threshold.

    The base's point is reached by the least move that gives the curve its location. Locations
    that are ratios all change by one factor instead, which keeps them above 0.
    """

    focus: Focus
    crossing: Crossing

    def __post_init__(self) -> None:
        base, first = self.focus.base, self.focus.rows[:, LOCATION]
        self.lower, self.upper = base.lower, base.upper
        self._direction = first / (first * first).sum(axis=1, keepdims=True)
        self._ratios = np.zeros(base.lower.size, dtype=bool)
        if isinstance(base, Linked) and base.sigmoid.logarithmic:
            self._ratios[base.layout.blocks[LOCATION]] = True

    def placed(self, points: Array, values: Array) -> Array:
        """The points nearest to these in which the members' curves have these four values."""
        rows, now = self.focus.rows, self.focus.values(points)
        if self._ratios.any():
            points = points * np.where(self._ratios, (values / now)[:, :1], 1)
            now[:, LOCATION] = values[:, LOCATION]
        norms = np.maximum(np.linalg.norm(rows, axis=2), 1e-300)
        inverse = np.linalg.pinv(rows / norms[..., None])
        changes = np.where(rows.any(axis=2), values - now, 0) / norms
        return points + (inverse @ changes[..., None])[..., 0]

    def _to_base(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """The direction of the move and its length, with two derivatives in the curve's values."""
        values = self.focus.values(points)
        if isinstance(self.focus.base, Solo):
            length, gradient, hessian = self.crossing.intercept(values)
            gradient[:, LOCATION] -= 1
            return self._direction, length - values[:, LOCATION], gradient, hessian
        length, gradient, hessian = (-part for part in self.crossing.step(values))
        if not self._ratios.any():
            return self._direction, length, gradient, hessian
        hessian += gradient[:, None] * gradient[:, :, None]
        factor = np.exp(length)
        gradient, hessian = factor[:, None] * gradient, factor[:, None, None] * hessian
        return points * self._ratios, factor - 1, gradient, hessian

    def evaluate(self, points: Array) -> Evaluation:
        direction, length, change, bend = self._to_base(points)
        rows = self.focus.rows
        value, gradient, curvature = self.focus.base.evaluate(points + direction * length[:, None])
        change = (change[:, None] @ rows)[:, 0]
        pull = (gradient * direction).sum(axis=1, keepdims=True)
        column = (curvature @ direction[..., None])[..., 0]
        along = (column * direction).sum(axis=1, keepdims=True)
        if self._ratios.any():
            stretch = 1 + self._ratios * length[:, None]
            column = column * stretch - self._ratios * gradient
            gradient, curvature = (
                gradient * stretch,
                curvature * stretch[:, None] * stretch[..., None],
            )
        column += change * along / 2
        left = np.concatenate([change[:, None], column[:, None], rows], axis=1)
        right = np.concatenate(
            [column[:, None], change[:, None], -pull[..., None] * bend @ rows], axis=1
        )
        return Evaluation(value, gradient + pull * change, curvature + left.swapaxes(1, 2) @ right)

    def starts(self) -> Array:
        return self.focus.base.starts()

    def rivals(self, point: Array, thorough: bool) -> Array:
        base = self.focus.base
        if isinstance(base, Solo):
            if base.concave:
                return super().rivals(point, thorough)
            return base.points(kicked(self.focus.values(point[None])[0], 1.0, base.free, base.tied))
        direction, length, _, _ = self._to_base(point[None])
        starts = kicks(base, point[None], base.strained(point + direction[0] * length))[0]
        return worth_climbing(self, point, np.vstack([starts, self._turned(base, point)]))

    def _turned(self, base: Linked, point: Array) -> Array:
        """Starts in which the member's curve has the threshold of `point`, but other slopes.

        The first is the fitted curve turned about its location, which spares any that share it.
        """
        focus, to_axis = self.focus, base.sigmoid.to_axis
        now, fitted = focus.values(np.stack([point, focus.points[0]]))
        row = focus.rows[0, SLOPE]
        shifted = self.placed(focus.points, np.array([[now[LOCATION], *fitted[SLOPE:]]]))[0]
        ladder = np.sign(fitted[SLOPE]) * _LADDER / base.levels.standard[1].mean()
        with np.errstate(all="ignore"):
            pivot = self.crossing.z(fitted) / (to_axis(now[LOCATION]) - to_axis(fitted[LOCATION]))
            changes = np.outer(np.append(pivot, ladder) - fitted[SLOPE], row / (row @ row))
        starts = shifted + changes
        if point.size < MANY_PARAMETERS:
            starts = np.vstack(
                [starts, base.near_rivals(starts[0], 0), base.near_rivals(shifted, 0)]
            )
        return starts[np.isfinite(starts).all(axis=1)]

    def stages(self) -> Sequence[Likelihood]:
        stages = self.focus.base.stages()
        if len(stages) == 1:
            return [self]
        return [replace(self, focus=replace(self.focus, base=stage)) for stage in stages]

    def take(self, members: Array) -> "ByThreshold":
        return ByThreshold(self.focus.take(members), self.crossing)

    @property
    def noise(self) -> float:
        # Too little to move a limit, and it ends the creep along ridges towards steps.
        return 1e-5

    def footprint(self) -> int:
        return self.focus.base.footprint()
