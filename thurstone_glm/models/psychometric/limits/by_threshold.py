"""The likelihood with a curve's threshold in place of its location."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.linked import MANY_PARAMETERS, Linked, worth_climbing
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import GUESS, LOCATION, SLOPE
from thurstone_glm.models.psychometric.scatter import is_sparse, most_likely
from thurstone_glm.models.psychometric.search import kicks
from thurstone_glm.models.psychometric.solo import Solo, kicked

_LADDER = np.array([2, 6, 18, 60, 3000])  # slopes, per spread of the levels
_SHORT_PENALTY = 1e7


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

    def encode(self, points: Array) -> Array:
        """The base's points, a member each, in these coordinates."""
        values, axis = self.focus.values(points), self.focus.base.sigmoid
        if isinstance(self.focus.base, Solo):
            position = self.crossing.given_intercept(values)
        else:
            position = axis.to_axis(values[:, LOCATION]) + self.crossing.step(values)[0]
        return self.with_threshold(points, axis.from_axis(position))

    def with_threshold(self, points: Array, thresholds: Array) -> Array:
        """The points moved so that the first values of the members' curves are these."""
        now = self.focus.values(points)[:, LOCATION]
        if self._ratios.any():
            return points * np.where(self._ratios, (thresholds / now)[:, None], 1)
        return points + self._direction * (thresholds - now)[:, None]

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

    def value(self, points: Array) -> Array:
        """The log-likelihood alone, at many points of one member among linked curves."""
        assert isinstance(self.focus.base, Linked)
        with np.errstate(all="ignore"):
            direction, length, _, _ = self._to_base(points)
            value = self.focus.base.value(points + direction * length[:, None])
        return value - _SHORT_PENALTY * (self._shortfalls(points) ** 2).sum(axis=1) / 2

    def _shortfalls(self, points: Array) -> Array:
        """By how much each asymptote misses the level: such a curve has no threshold."""
        level = self.crossing.level
        excess = np.maximum(self.focus.values(points)[:, GUESS:] - [level, 1 - level], 0)
        return excess * (not self.crossing.relative)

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
        gradient, curvature = gradient + pull * change, curvature + left.swapaxes(1, 2) @ right
        excess, rates = self._shortfalls(points), rows[:, GUESS:]
        if excess.any():
            value = value - _SHORT_PENALTY * (excess**2).sum(axis=1) / 2
            gradient -= _SHORT_PENALTY * (excess[:, None] @ rates)[:, 0]
            curvature += _SHORT_PENALTY * rates.swapaxes(1, 2) * (excess > 0)[:, None] @ rates
        return Evaluation(value, gradient, curvature)

    def starts(self) -> Array:
        return self.focus.base.starts()

    def rivals(self, point: Array, thorough: bool) -> Array:
        base = self.focus.base
        if isinstance(base, Solo):
            values = self.focus.values(point[None])[0]
            if base.is_only_maximum(values):
                return super().rivals(point, thorough)
            return base.points(kicked(values, 1.0, base.free, base.tied))
        direction, length, _, _ = self._to_base(point[None])
        strained = base.strained(base.pull(point + direction[0] * length))
        starts = np.vstack([kicks(base, point[None], strained)[0], self._turned(base, point)])
        if not is_sparse(base.layout, point):
            return worth_climbing(self, point, starts)
        strays = self.with_threshold(
            base.strays(point), self.focus.values(point[None])[:, LOCATION]
        )
        return np.vstack([starts, most_likely(self, strays)])

    def _turned(self, base: Linked, point: Array) -> Array:
        """Starts in which the member's curve has the threshold of `point`, but other slopes.

        The first is the fitted curve turned about its location, which spares any that share it.
        """
        focus, to_axis = self.focus, base.sigmoid.to_axis
        now, fitted = focus.values(np.stack([point, focus.points[0]]))
        row = focus.rows[0, SLOPE]
        shifted = self.with_threshold(focus.points, now[:1])[0]
        ladder = np.sign(fitted[SLOPE]) * _LADDER / base.levels.standard[1].mean()
        with np.errstate(all="ignore"):
            pivot = self.crossing.z(fitted) / (to_axis(now[LOCATION]) - to_axis(fitted[LOCATION]))
            changes = np.outer(np.append(pivot, ladder) - fitted[SLOPE], row / (row @ row))
        starts = shifted + changes
        if point.size < MANY_PARAMETERS:
            every = np.ones((1, len(base.layout.design)), dtype=bool)
            starts = np.vstack([starts, *kicks(base, np.array([starts[0], shifted]), every)])
        return starts[np.isfinite(starts).all(axis=1)]

    def stages(self) -> Sequence[Likelihood]:
        base = self.focus.base
        if isinstance(base, Solo):
            return [self]
        return [replace(self, focus=replace(self.focus, base=stage)) for stage in base.stages()]

    def take(self, members: Array) -> "ByThreshold":
        return ByThreshold(self.focus.take(members), self.crossing)

    @property
    def noise(self) -> float:
        # Too little to move a limit, and it ends the creep along ridges towards steps.
        return 1e-5

    def footprint(self) -> int:
        return self.focus.base.footprint()
