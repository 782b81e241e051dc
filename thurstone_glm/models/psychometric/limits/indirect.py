"""Likelihood limits of quantities that cannot stand in for a curve's location."""

from collections.abc import Callable

import numpy as np
from scipy.special import expit

from thurstone_glm._types import Array
from thurstone_glm.fitting.restriction import Smooth
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.limits.outermost import outermost
from thurstone_glm.models.psychometric.limits.thresholds import asymptote_may_reach
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE

# Given curves (batch, 4) with their locations on the axis, and their places in the focus:
# a quantity near 1 in size, and its gradient.
type Measure = Callable[[Array, Array], tuple[Array, Array]]


def ratio_width_limits(linked: Linked, point: Array, slopes: Array, roots: Array) -> Array:
    """Limits (curves, 2) of the JND of a sigmoid on ratios, given those of its slopes.

    The JND is 0 for a step, and infinite for a flat curve.
    """
    quartiles, unit = linked.sigmoid.quantile([0.25, 0.75]), linked.levels.standard[1]
    reference = np.log(0.1 * unit * linked.layout.values(point)[:, LOCATION])

    def measure(values: Array, curves: Array) -> tuple[Array, Array]:
        """log(1 + JND / reference), which is nearly linear in the width both far and near."""
        slope = values[:, SLOPE]
        low, high = np.sort(quartiles / slope[:, None]).T
        excess = values[:, LOCATION] + high + np.log(-np.expm1(low - high) / 2) - reference[curves]
        gradient = np.zeros_like(values)
        gradient[:, LOCATION] = 1
        gradient[:, SLOPE] = -(high + (high - low) / np.expm1(high - low)) / slope
        return np.logaddexp(0, excess), expit(excess)[:, None] * gradient

    sheer = np.isinf(slopes).any(axis=1)
    known = np.column_stack([sheer, slopes[:, 0] * np.sign(slopes[:, 1]) <= 0])
    focus = Focus.of(linked, point, np.arange(len(roots)), roots.max())
    found = _limits(focus, measure, roots, 2 / np.sqrt(30 + linked.layout.weights), known)
    with np.errstate(over="ignore"):
        return np.exp(reference)[:, None] * np.expm1(np.maximum(found, 0))


def turning_limits(
    linked: Linked, point: Array, crossing: Crossing, curves: Array, roots: Array
) -> Array:
    """Limits (curves, 2) of thresholds whose curves have a fixed or a pinned location."""
    values, free = linked.layout.values(point)[curves], linked.layout.varies(LOCATION)[curves]
    crossing, location = crossing.extended(values), linked.sigmoid.to_axis(values[:, LOCATION])
    # Thresholds lie within a few widths of the location, however steep the curves are.
    width = np.clip(
        1 / np.abs(values[:, SLOPE]), *np.outer([0.03, 1], linked.levels.standard[1][curves])
    )

    def measure(values: Array, places: Array) -> tuple[Array, Array]:
        step, gradient, _ = crossing.step(values)
        gradient[:, LOCATION] = free[places]
        step += free[places] * (values[:, LOCATION] - location[places])
        return step / width[places], gradient / width[places, None]

    focus, both = Focus.of(linked, point, curves, roots.max()), np.repeat(np.arange(len(curves)), 2)
    floor, upper = (focus.top - roots**2 / 2)[both], np.outer(values[:, SLOPE], [-1, 1]).ravel() > 0
    known = asymptote_may_reach(focus.take(both), crossing, floor, upper).reshape(-1, 2)
    if linked.layout.free[SLOPE]:
        known |= _may_flatten(focus, crossing, floor[::2])
    trials, reach = linked.layout.weights[curves], np.clip(np.abs(crossing.z(values)), 0.2, 1)
    scales = np.where(
        free,
        3 * linked.levels.standard[1][curves] / width / np.sqrt(50 + trials),
        2 * reach / np.sqrt(30 + trials),
    )
    found = _limits(focus, measure, roots, scales, known, focus.signs())
    return linked.sigmoid.from_axis(location[:, None] + width[:, None] * found)


def _may_flatten(focus: Focus, crossing: Crossing, floor: Array) -> Array:
    """The sides (curves, 2) on which thresholds recede for ever, as curves turn flat."""
    share = crossing.sigmoid(np.zeros(1))[0]
    slope_and_height = np.array([[0, 1, 0, 0], [0, 0, 1 - share, -share]])
    rows, offsets = slope_and_height @ focus.rows, focus.offset @ slope_and_height.T
    norms = np.linalg.norm(rows, axis=2)
    targets = np.array([0, crossing.level - share]) - offsets
    endless = np.zeros((len(floor), 2), dtype=bool)

    def holding(some: Array, count: int) -> tuple[Array, Array]:
        lengths = norms[some, :count]
        held = rows[some, :count] / lengths[..., None], targets[some, :count] / lengths
        return focus.take(some).may_have(*held, floor[some])

    if (some := np.flatnonzero(norms[:, 0])).size:
        flat, points = holding(some, 1)
        ways = crossing.z(focus.take(some).values(points)) * focus.values(focus.points)[some, SLOPE]
        endless[some] = flat[:, None] & (np.outer(ways, [-1, 1]) > 0)
    # A flat line at the level itself has every threshold.
    if not crossing.relative and (some := np.flatnonzero(norms.all(axis=1))).size:
        endless[some[holding(some, 2)[0]]] = True
    return endless


def _limits(
    focus: Focus,
    measure: Measure,
    roots: Array,
    scales: Array,
    endless: Array,
    signs: Array | None = None,
) -> Array:
    """The limits (curves, 2) of the measure, of which some are known to be `endless`."""
    found = np.tile([-np.inf, np.inf], (len(roots), 1))
    places, sides = np.nonzero(~endless)
    if not places.size:
        return found
    by_width = focus.by_width(focus.base)

    def function(points: Array, places: Array) -> tuple[Array, Array]:
        points, stretch, _ = by_width.derivatives(points)
        with np.errstate(all="ignore"):
            values, rows = focus.take(places).curves(points)
            value, gradient = measure(values, places)
            gradient = (gradient[:, None] @ rows)[:, 0]
            gradient[:, by_width.columns] *= stretch
            usable = np.abs(value) + np.abs(gradient).sum(axis=1) < 1e12
        return np.where(usable, value, 1e12), np.where(usable[:, None], gradient, 0)

    form, points = by_width.take(places), by_width.encode(focus.points[places])
    signs = None if signs is None else signs[places]
    figures = roots[places] * (2 * sides - 1), scales[places], signs
    found[~endless] = outermost(form, points, focus.top[places], Smooth(function, places), *figures)
    return found
