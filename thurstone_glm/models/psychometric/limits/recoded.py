"""Coordinates in which profiles follow straight valleys, where Newton's method would creep.

Reported parameters must be linear in the working ones, but a profile's other parameters need not.
"""

from dataclasses import dataclass, field, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE


def on_axis(linked: Linked, point: Array) -> tuple[Linked, Array]:
    """The same model and point with log locations, if the sigmoid and the formula allow."""
    layout = linked.layout
    if not linked.sigmoid.logarithmic or LOCATION in layout.bases:
        return linked, point
    origin, units, point = np.log(layout.values(point)[:, LOCATION]), None, point.copy()
    if layout.free[LOCATION]:
        point[layout.blocks[LOCATION]], units = 0, linked.levels.spread(layout.cells[LOCATION])[1]
    sigmoid = replace(linked.sigmoid, logarithmic=False)
    return replace(linked, sigmoid=sigmoid, layout=_relocated(layout, origin, units)), point


def _relocated(layout: Layout, origin: Array, units: Array | None) -> Layout:
    """The layout with another origin for each curve's first value, and any new units."""
    moved = replace(
        layout, offset=layout.offset.copy(), units=layout.units.copy(), lower=layout.lower.copy()
    )
    moved.offset[:, LOCATION] = origin
    if units is not None:
        moved.units[layout.blocks[LOCATION]], moved.lower[layout.blocks[LOCATION]] = units, -np.inf
    return moved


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
        if (layout.codes[SLOPE, first[cells]] != layout.codes[SLOPE]).any():
            return on_axis(linked, point)
        # Intercepts follow a trend in the locations only on a linear axis, and about one centre.
        basis = None if flat else layout.bases.get(LOCATION)
        if basis is not None and (linked.sigmoid.logarithmic or not np.allclose(basis.sum(1), 1)):
            return linked, point
        mean, sd = (figure[cells] for figure in linked.levels.spread(cells))
        location, point = linked.sigmoid.to_axis(values[:, LOCATION]), point.copy()
        # About its own location a steep curve can turn without losing its place.
        centre = np.clip(location[first[cells]], mean - 3 * sd, mean + 3 * sd)
        point[block] = (values[:, SLOPE] * (centre - location))[anchors]
        layout = _relocated(layout, np.zeros(len(cells)), np.ones(len(anchors)))
        return cls(linked.sigmoid, linked.levels, layout, linked.success, centre=centre), point

    def arguments(self, values: Array) -> tuple[Array, Array, Array, Array]:
        intercept, slope, guess, lapse = self._at_levels(values)
        distance = self.levels.position - self.centre[self.levels.curve]
        z = intercept + slope * distance
        return z, np.broadcast_to(distance, z.shape), guess, lapse

    def _from_intercept(self, values: Array, gradient: Array, curvature: Array) -> None:
        """The intercept is the parameter here."""

    def to_curves(self, points: Array) -> Array:
        values = self.layout.values(points)
        slopes = np.where(values[..., SLOPE] == 0, 1, values[..., SLOPE])
        values[..., LOCATION] = self.centre - values[..., LOCATION] / slopes
        return values

    def from_curves(self, curves: Array) -> Array:
        values = self.layout.values(self.layout.through(curves))
        values[..., LOCATION] = values[..., SLOPE] * (self.centre - curves[..., LOCATION])
        return self.layout.through(values)
