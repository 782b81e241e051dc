"""The likelihood with a curve's threshold in place of its location."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import cast

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.models.psychometric.form import Form, Recoded
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import GUESS, LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import Solo

_SHORT_PENALTY = 1e7


@dataclass
class ByThreshold(Recoded):
    """A likelihood in which the first value of each member's curve is its threshold.

    The base's point is reached by the least move that gives the curve its location. Locations
    that are ratios all change by one factor instead, which keeps them above 0.
    """

    focus: Focus
    crossing: Crossing

    def __post_init__(self) -> None:
        base, first = self.focus.base, self.focus.rows[:, LOCATION]
        self.base, self.lower, self.upper = base, base.lower, base.upper
        self._direction = first / (first * first).sum(axis=1, keepdims=True)
        self._ratios = np.zeros(base.lower.size, dtype=bool)
        if isinstance(base, Linked) and base.sigmoid.logarithmic:
            self._ratios[base.layout.blocks[LOCATION]] = True

    def encode(self, points: Array) -> Array:
        return self._convert(points, 1)

    def decode(self, points: Array) -> Array:
        return self._convert(points, -1)

    def _convert(self, points: Array, way: int) -> Array:
        """The points with thresholds for first values, or with a `way` of −1 the reverse."""
        values = self.focus.values(points)
        first, slope, z = values[:, LOCATION], values[:, SLOPE], self.crossing.endless_z(values)
        if self._ratios.any():
            return points * np.exp(way * z / slope)[:, None] ** self._ratios
        move = way * z / slope
        if isinstance(self.base, Solo):
            move = ((z - first) / slope if way > 0 else z - first * slope) - first
        return points + self._direction * move[:, None]

    def _to_base(self, points: Array) -> tuple[Array, Array, Array, Array]:
        """The direction of the move and its length, with two derivatives in the curve's values."""
        values = self.focus.values(points)
        if isinstance(self.base, Solo):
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
        penalty = _SHORT_PENALTY * (self._shortfalls(points) ** 2).sum(axis=1) / 2
        return super().value(points) - penalty

    def _shortfalls(self, points: Array) -> Array:
        """By how much each asymptote misses the level: such a curve has no threshold."""
        level = self.crossing.level
        excess = np.maximum(self.focus.values(points)[:, GUESS:] - [level, 1 - level], 0)
        return excess * (not self.crossing.relative)

    def evaluate(self, points: Array) -> Evaluation:
        direction, length, change, bend = self._to_base(points)
        rows = self.focus.rows
        value, gradient, curvature = self.base.evaluate(points + direction * length[:, None])
        change = (change[:, None] @ rows)[:, 0]
        pull = (gradient * direction).sum(axis=1, keepdims=True)
        column = (curvature @ direction[..., None])[..., 0]
        along = (column * direction).sum(axis=1, keepdims=True)
        if self._ratios.any():
            stretch = 1 + self._ratios * length[:, None]
            column = column * stretch - self._ratios * gradient
            gradient = gradient * stretch
            curvature = curvature * stretch[:, None] * stretch[..., None]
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

    def stages(self) -> Sequence[Form]:
        stages = cast(Sequence[Solo | Linked], self.base.stages())
        return [replace(self, focus=replace(self.focus, base=stage)) for stage in stages]

    def take(self, members: Array) -> ByThreshold:
        return ByThreshold(self.focus.take(members), self.crossing)

    @property
    def noise(self) -> float:
        # Too little to move a limit, and it ends the creep along ridges towards steps.
        return 1e-5
