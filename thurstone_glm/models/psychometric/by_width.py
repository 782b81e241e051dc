"""Coordinates in which the way to a step is short and straight."""

import copy
from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.models.psychometric.form import Form, Recoded
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import STEEPEST

# Slopes are per spread of the levels.
KNEE = 0.5
_STEEPEST = 1e5


@dataclass
class ByWidth(Recoded):
    """A likelihood whose slopes, in `columns`, give way to widths once steeper than a knee.

    The ridge that leads to a step is a hyperbola in location and slope, but a line in location
    and width. Gentle slopes stay as they are, so that a curve can pass through flat.
    """

    base: Form
    columns: Array
    units: Array  # the slope that a working parameter of 1 stands for
    knee: float = KNEE

    @classmethod
    def of(cls, base: Form, linked: Linked, knee: float = KNEE) -> ByWidth:
        layout = linked.layout
        block = layout.blocks[SLOPE] if SLOPE in layout.cells else slice(0)
        columns, spread = np.arange(layout.lower.size)[block], np.zeros(len(layout.offset))
        np.maximum.at(spread, layout.codes[SLOPE], linked.levels.standard[1])
        return cls(base, columns, layout.units[block] * spread[: columns.size], knee)

    def __post_init__(self) -> None:
        # With no location to find, a step is harmless, and a level may lie ever so near it.
        self._steepest = _STEEPEST if self.base.frame.free[LOCATION] else STEEPEST
        self._end = 4 / self.knee  # the coordinate of an infinite slope; the knee's is half of it
        self.lower, self.upper = self.base.lower.copy(), self.base.upper.copy()
        for bounds in (self.lower, self.upper):
            # In widths a step is near, so only bounds that keep a slope's sign remain.
            slopes = bounds[self.columns]
            bounds[self.columns] = np.where(np.abs(slopes) > 1, slopes * np.inf, slopes)
        self.lower, self.upper = self.encode(self.lower), self.encode(self.upper)

    def encode(self, points: Array) -> Array:
        ratio = points[..., self.columns] * self.units / self.knee
        size = np.minimum(np.abs(ratio), self._steepest / self.knee)
        points = points.copy()
        bent = np.minimum(size, 1) + 1 - 1 / np.maximum(size, 1)
        points[..., self.columns] = np.sign(ratio) * bent * self._end / 2
        return points

    def decode(self, points: Array) -> Array:
        return self.derivatives(points)[0]

    def derivatives(self, points: Array) -> tuple[Array, Array, Array]:
        """The base's points, and the first two derivatives of their slopes."""
        bent, gain = points[..., self.columns] * 2 / self._end, self.knee / self.units
        steep = np.abs(bent) > 1
        size = 1 / (2 - np.maximum(np.abs(bent), 1))
        points = points.copy()
        points[..., self.columns] = gain * np.where(steep, np.sign(bent) * size, bent)
        first = gain * size**2 * 2 / self._end
        return points, first, steep * np.sign(bent) * first * size * 4 / self._end

    def slopes(self, points: Array) -> Array:
        """The base's values of the slopes, which are infinite at the steepest."""
        ends = np.abs(points[..., self.columns]) > self._end * (1 - self.knee / self._steepest)
        return self.decode(points)[..., self.columns] * np.where(ends, np.inf, 1)

    def evaluate(self, points: Array) -> Evaluation:
        decoded, first, second = self.derivatives(points)
        value, gradient, curvature = self.base.evaluate(decoded)
        stretch = np.ones_like(points)
        stretch[:, self.columns] = first
        curvature *= stretch[:, None]
        curvature *= stretch[:, :, None]
        curvature[:, self.columns, self.columns] -= gradient[:, self.columns] * second
        return Evaluation(value, gradient * stretch, curvature)

    def stages(self) -> Sequence[Form]:
        return [self._over(stage) for stage in self.base.stages()]

    def take(self, members: Array) -> ByWidth:
        return self._over(self.base.take(members))

    def _over(self, base: Form) -> ByWidth:
        other = copy.copy(self)  # spares encoding the bounds again
        other.base = base
        return other
