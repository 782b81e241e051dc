"""Coordinates in which profiles follow straight valleys, where Newton's method would creep.

Reported parameters must be linear in the working ones, but a profile's other parameters need not.
"""

from collections.abc import Sequence
from dataclasses import dataclass, field, replace

import numpy as np

from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import Maxima
from thurstone_glm.fitting.profile import Peak
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.scatter import strays
from thurstone_glm.models.psychometric.solo import SHIFTS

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
    """The layout with another origin for each curve's first value, and any new units."""
    design, offset, lower = layout.design.copy(), layout.offset.copy(), layout.lower.copy()
    offset[:, LOCATION] = origin
    if units is not None:
        block = layout.blocks[LOCATION]
        design[:, LOCATION, block], lower[block] = layout.blends(LOCATION) * units, -np.inf
    return replace(layout, design=design, offset=offset, lower=lower)


@dataclass
class ByIntercept(Linked):
    """Curves whose first value is z at a `centre` among their levels, in place of the location.

    Unlike the location, that stays finite as a slope passes through 0.
    """

    centre: Array = field(kw_only=True)

    @classmethod
    def of(cls, linked: Linked, point: Array, flat: bool = False) -> tuple[Linked, Array]:
        """The same model and point in these coordinates, if no two slopes share a location.

        `flat` curves have heights but no locations, so their heights take on any trend.
        """
        layout = linked.layout
        if not (layout.free[LOCATION] and layout.free[SLOPE]):
            return on_axis(linked, point)
        block, values = layout.blocks[LOCATION], layout.values(point)
        cells = layout.cells.get(LOCATION, np.zeros(len(values), dtype=int))
        first, anchors = np.unique(cells, return_index=True)[1], layout.anchors[block]
        if (layout.design[first[cells], SLOPE] != layout.design[:, SLOPE]).any():
            return on_axis(linked, point)
        # Intercepts follow a trend in the locations only on a linear axis, and about one centre.
        basis = layout.blends(LOCATION)
        follows = not linked.sigmoid.logarithmic and np.allclose(basis.sum(axis=1), 1)
        if not (flat or follows or LOCATION in layout.cells):
            return linked, point
        mean, sd = (figure[cells] for figure in linked.levels.spread(cells))
        location, point = linked.sigmoid.to_axis(values[:, LOCATION]), point.copy()
        # About its own location a steep curve can turn without losing its place.
        centre = np.clip(location[first[cells]], mean - 3 * sd, mean + 3 * sd)
        point[block] = (values[:, SLOPE] * (centre - location))[anchors]
        layout = _relocated(layout, np.zeros(len(cells)), np.ones(len(anchors)))
        return cls(linked.sigmoid, linked.levels, layout, linked.success, centre=centre), point

    def arguments(self, values: Array) -> tuple[Array, Array, Array, Array]:
        at = values[..., self.levels.curve, :]
        distance = self.levels.position - self.centre[self.levels.curve]
        z = at[..., LOCATION] + at[..., SLOPE] * distance
        return z, np.broadcast_to(distance, z.shape), at[..., GUESS], at[..., LAPSE]

    def _from_intercept(self, values: Array, gradient: Array, curvature: Array) -> None:
        """The intercept is the parameter here."""

    def strays(self, point: Array, packs: int = 1, rng: Seed = 0) -> Array:
        intercepts, slopes = self.layout.values(point)[:, :GUESS].T
        locations = self.centre - intercepts / np.where(slopes == 0, 1, slopes)
        values = strays(self, point, locations, packs, rng)
        values[..., LOCATION] = values[..., SLOPE] * (self.centre - values[..., LOCATION])
        return self.layout.through(values)

    def with_slope(self, points: Array, column: int, slope: float) -> Array:
        old, new = map(self.layout.values, (points, super().with_slope(points, column, slope)))
        return self.layout.through(_same_locations(old, new))

    def _kicks(self, point: Array, masks: Array) -> Array:
        old, new = map(self.layout.values, (point, super()._kicks(point, masks)))
        shifted = np.repeat(old[None], len(masks) * len(SHIFTS), axis=0)
        shifted[..., LOCATION] += np.kron(masks, SHIFTS[:, None])
        return self.layout.nearest(np.concatenate([_same_locations(old, new), shifted]))


def _same_locations(old: Array, new: Array) -> Array:
    """The `new` curves, with intercepts that keep the locations of the `old` ones."""
    new[..., LOCATION] *= new[..., SLOPE] / np.where(old[..., SLOPE] == 0, 1, old[..., SLOPE])
    return new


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

    def slopes(self, points: Array) -> Array:
        """The base's values of the slopes, which are infinite at the steepest."""
        ends = np.abs(points[..., self.columns]) > _END * (1 - _KNEE / _STEEPEST)
        return self.decode(points)[0][..., self.columns] * np.where(ends, np.inf, 1)

    def peak(self, members: Array, points: Array, values: Array, others: Maxima | None) -> Peak:
        """These members' maxima, given in the base's coordinates."""
        others = others and others._replace(points=self.encode(others.points))
        return Peak(self.take(members), self.encode(points[members]), values[members], others)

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
