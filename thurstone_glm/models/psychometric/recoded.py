"""Coordinates in which profiles follow straight valleys, where Newton's method would creep.

Reported parameters must be linear in the working ones, but a profile's other parameters need not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, fields, replace
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE

# Slopes are per spread of the levels.
_KNEE = 0.5
_STEEPEST = 1e5
_END = 8.0  # the coordinate of an infinite slope; that of the knee is half of it


def on_axis(linked: Linked, point: Array) -> tuple[Linked, Array]:
    """The same model and point with log locations, if the sigmoid and the formula allow."""
    layout = linked.layout
    if not linked.sigmoid.logarithmic or (layout.free[LOCATION] and LOCATION not in layout.cells):
        return linked, point
    design, offset, lower = layout.design.copy(), layout.offset.copy(), layout.lower.copy()
    offset[:, LOCATION] = np.log(layout.values(point)[:, LOCATION])
    if layout.free[LOCATION]:
        block, cells, point = layout.blocks[LOCATION], layout.cells[LOCATION], point.copy()
        design[:, LOCATION, block] = np.diag(linked.levels.spread(cells)[1])[cells]
        point[block], lower[block] = 0, -np.inf
    layout = replace(layout, design=design, offset=offset, lower=lower)
    return replace(linked, sigmoid=replace(linked.sigmoid, logarithmic=False), layout=layout), point


@dataclass
class ByWidth(Likelihood):
    """A likelihood whose slopes, in `columns`, give way to widths once steeper than a knee.

    The ridge that leads to a step is a hyperbola in location and slope, but a line in location
    and width. Gentle slopes stay as they are, so that a curve can pass through flat.
    """

    base: Likelihood
    columns: Array
    units: Array  # the slope that a working parameter of 1 stands for

    @classmethod
    def of(cls, base: Likelihood, linked: Linked) -> "ByWidth":
        layout = linked.layout
        block = layout.blocks[SLOPE] if SLOPE in layout.cells else slice(0)
        units = layout.design[:, SLOPE, block] * linked.levels.standard[1][:, None]
        return cls(base, np.arange(layout.lower.size)[block], units.max(axis=0))

    def __post_init__(self) -> None:
        self.lower, self.upper = self.base.lower.copy(), self.base.upper.copy()
        self.upper[self.columns] = _END * (1 - _KNEE / _STEEPEST / 2)
        self.lower[self.columns] = -self.upper[self.columns]

    def encode(self, points: Array) -> Array:
        """The base's points in these coordinates."""
        ratio = points[..., self.columns] * self.units / _KNEE
        size = np.minimum(np.abs(ratio), _STEEPEST / _KNEE)
        points = points.copy()
        bent = np.minimum(size, 1) + 1 - 1 / np.maximum(size, 1)
        points[..., self.columns] = np.sign(ratio) * bent * _END / 2
        return points

    def decode(self, points: Array) -> tuple[Array, Array, Array]:
        """The base's points, and the first two derivatives of their slopes."""
        bent, gain = points[..., self.columns] * 2 / _END, _KNEE / self.units
        steep = np.abs(bent) > 1
        size = 1 / (2 - np.maximum(np.abs(bent), 1))
        points = points.copy()
        points[..., self.columns] = gain * np.where(steep, np.sign(bent) * size, bent)
        first = gain * size**2 * 2 / _END
        return points, first, steep * np.sign(bent) * first * size * 4 / _END

    def evaluate(self, points: Array) -> Evaluation:
        decoded, first, second = self.decode(points)
        value, gradient, curvature = self.base.evaluate(decoded)
        stretch = np.ones_like(points)
        stretch[:, self.columns] = first
        curvature *= stretch[:, None]
        curvature *= stretch[:, :, None]
        curvature[:, self.columns, self.columns] -= gradient[:, self.columns] * second
        return Evaluation(value, gradient * stretch, curvature)

    def starts(self) -> Array:
        return self.encode(self.base.starts())

    def rivals(self, point: Array, thorough: bool) -> Array:
        return self.encode(self.base.rivals(self.decode(point)[0], thorough))

    def near_rivals(self, point: Array, margin: float) -> Array:
        return self.encode(self.base.near_rivals(self.decode(point)[0], margin))

    def stages(self) -> Sequence[Likelihood]:
        return [replace(self, base=stage) for stage in self.base.stages()]

    def take(self, members: Array) -> "ByWidth":
        base = self.base.take(members)
        return self if base is self.base else replace(self, base=base)

    @property
    def noise(self) -> float:
        return self.base.noise

    def footprint(self) -> int:
        return self.base.footprint()


class CurveSolution(Solution):
    """A solution that recodes whichever of location and slope a question leaves alone."""

    likelihood: Linked

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        found, levels = np.empty((len(rows), 2)), np.broadcast_to(conf_int, len(rows))
        for solution, members in self._split(rows):
            found[members] = solution.limits(rows[members], levels[members])
        return found

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        roots, df = np.empty((2, len(rows)))
        for solution, members in self._split(rows):
            roots[members], df[members] = solution.signed_roots(rows[members], nulls[members])
        return roots, df

    def joint_deviance(self, rows: Array, nulls: Array) -> tuple[float, int]:
        location, slope = self._involves(rows).T
        return self._recoded(bool(location.any()), bool(slope.any())).joint_deviance(rows, nulls)

    def _involves(self, rows: Array) -> Array:
        """Whether each row involves a location, and a slope."""
        working, blocks = self.working(rows), self.likelihood.layout.blocks
        parts = (working[:, blocks.get(kind, slice(0))] for kind in (LOCATION, SLOPE))
        return np.column_stack([part.any(axis=1) for part in parts])

    def _split(self, rows: Array) -> list[tuple[Solution, Array]]:
        involves = self._involves(rows)
        kinds = np.unique(involves, axis=0)
        return [(self._recoded(*kind), (involves == kind).all(axis=1)) for kind in kinds]

    @cached_property
    def _versions(self) -> dict[tuple[bool, bool], Solution]:
        return {}

    def _recoded(self, location: bool, slope: bool) -> Solution:
        if (location, slope) not in self._versions:
            linked, point = self.likelihood, self.maximum.point
            if not location:
                linked, point = on_axis(linked, point)
            likelihood: Likelihood = linked
            if not slope:
                likelihood = by_width = ByWidth.of(linked, linked)
                point = by_width.encode(point)
            same = {field.name: getattr(self, field.name) for field in fields(self)}
            self._versions[location, slope] = replace(
                Solution(**same),
                likelihood=likelihood,
                maximum=self.maximum._replace(point=point),
                known_covariance=self.covariance,
            )
        return self._versions[location, slope]
