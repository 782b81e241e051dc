"""Coordinates in which profiles follow straight valleys, where Newton's method would creep.

Reported parameters must be linear in the working ones, but a profile's other parameters need not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE

# Slopes are per spread of the levels.
_KNEE = 0.5
_STEEPEST = 1e5
_END = 8.0  # the coordinate of an infinite slope; that of the knee is half of it


def on_axis(linked: Linked, point: Array) -> tuple[Linked, Array]:
    """The same model and point with log locations, if the sigmoid and the formula allow."""
    layout = linked.layout
    if not linked.sigmoid.logarithmic or (layout.free[LOCATION] and LOCATION not in layout.cells):
        return linked, point
    origin, units, point = np.log(layout.values(point)[:, LOCATION]), None, point.copy()
    if layout.free[LOCATION]:
        point[layout.blocks[LOCATION]], units = 0, linked.levels.spread(layout.cells[LOCATION])[1]
    sigmoid = replace(linked.sigmoid, logarithmic=False)
    return replace(linked, sigmoid=sigmoid, layout=_relocated(layout, origin, units)), point


def _relocated(layout: Layout, origin: Array, units: Array | None) -> Layout:
    """The layout with another origin for each curve's first value, and units for any cells."""
    design, offset, lower = layout.design.copy(), layout.offset.copy(), layout.lower.copy()
    offset[:, LOCATION] = origin
    if units is not None:
        block = layout.blocks[LOCATION]
        design[:, LOCATION, block], lower[block] = np.diag(units)[layout.cells[LOCATION]], -np.inf
    return replace(layout, design=design, offset=offset, lower=lower)


@dataclass
class ByIntercept(Linked):
    """Curves whose first value is z at the `centre` of their levels, in place of the location.

    Unlike the location, that stays finite as a slope passes through 0.
    """

    centre: Array = field(kw_only=True)

    @classmethod
    def of(cls, linked: Linked, point: Array) -> tuple[Linked, Array]:
        """The same model and point in these coordinates, if no two slopes share a location."""
        layout = linked.layout
        if LOCATION not in layout.cells or not layout.free[SLOPE]:
            return on_axis(linked, point)
        block, cells, values = layout.blocks[LOCATION], layout.cells[LOCATION], layout.values(point)
        first = np.unique(cells, return_index=True)[1]
        if (layout.design[first[cells], SLOPE] != layout.design[:, SLOPE]).any():
            return on_axis(linked, point)
        centre, point = linked.levels.spread(cells)[0][cells], point.copy()
        intercepts = values[:, SLOPE] * (centre - linked.sigmoid.to_axis(values[:, LOCATION]))
        units = np.clip(np.abs(intercepts) / 4, 1, 1e3)[first]
        point[block] = intercepts[first] / units
        layout = _relocated(layout, np.zeros(len(cells)), units)
        return cls(linked.sigmoid, linked.levels, layout, linked.success, centre=centre), point

    def arguments(self, values: Array) -> tuple[Array, Array, Array, Array]:
        at = values[..., self.levels.curve, :]
        distance = self.levels.position - self.centre[self.levels.curve]
        z = at[..., LOCATION] + at[..., SLOPE] * distance
        return z, np.broadcast_to(distance, z.shape), at[..., GUESS], at[..., LAPSE]

    def _from_intercept(self, values: Array, gradient: Array, curvature: Array) -> None:
        """The intercept is the parameter here."""

    def _kicks(self, point: Array, masks: Array) -> Array:
        old, new = map(self.layout.values, (point, super()._kicks(point, masks)))
        new[..., LOCATION] *= new[..., SLOPE] / np.where(old[:, SLOPE] == 0, 1, old[:, SLOPE])
        return self.layout.nearest(new)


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
        for bounds in (self.lower, self.upper):
            # In widths a step is near, so only bounds that keep a slope's sign remain.
            slopes = bounds[self.columns]
            bounds[self.columns] = np.where(np.abs(slopes) > 1, slopes * np.inf, slopes)
        self.lower, self.upper = self.encode(self.lower), self.encode(self.upper)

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
        ratios = self._single_ratios(rows)
        if ratios.any():
            found[ratios] = self._ratio_limits(rows[ratios], levels[ratios])
        rest = np.flatnonzero(~ratios)
        for solution, members in self._split(rows[rest]):
            found[rest[members]] = solution.limits(rows[rest[members]], levels[rest[members]])
        return found

    def _single_ratios(self, rows: Array) -> Array:
        """Which rows are just one location of a sigmoid on ratios."""
        linked, single = self.likelihood, np.count_nonzero(self.working(rows), axis=1) == 1
        on_ratios = linked.sigmoid.logarithmic and LOCATION in linked.layout.cells
        return single & self._involves(rows)[:, 0] & on_ratios

    def _ratio_limits(self, rows: Array, conf_int: Array) -> Array:
        """Their limits, found in logs, since a flat curve's can be very near 0."""
        linked, working = self.likelihood, self.working(rows)
        units = linked.levels.spread(linked.layout.cells[LOCATION])[1][np.nonzero(working)[1]]
        moves = self._recoded(False, False).limits(rows, conf_int)
        with np.errstate(over="ignore"):
            factors = np.exp(moves * (units / working.sum(axis=1))[:, None])
        return np.sort((rows @ self.params)[:, None] * factors)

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
                linked, point = (ByIntercept.of if slope else on_axis)(linked, point)
            likelihood: Likelihood = linked
            if not slope:
                likelihood = by_width = ByWidth.of(linked, linked)
                point = by_width.encode(point)
            # Beside a step, a standard error can be far too small to size the profiler's steps.
            least = 1 / (1e4 + linked.levels.trials.sum())
            same = {each.name: getattr(self, each.name) for each in fields(self)}
            self._versions[location, slope] = replace(
                Solution(**same),
                likelihood=likelihood,
                maximum=self.maximum._replace(point=point),
                known_covariance=self.covariance + np.eye(point.size) * least,
            )
        return self._versions[location, slope]
