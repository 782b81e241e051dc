"""Likelihood limits of quantities that cannot stand in for a curve's location."""

from collections.abc import Callable
from dataclasses import replace

import numpy as np
from scipy.special import expit

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.restriction import Smooth
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.recoded import ByWidth, on_axis
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.thresholds import asymptote_may_reach

# Given curves (batch, 4) and their numbers: a quantity near 1 in size, and its gradient.
Measure = Callable[[Array, Array], tuple[Array, Array]]


def ratio_width_limits(linked: Linked, point: Array, slopes: Array, roots: Array) -> Array:
    """Limits (curves, 2) of the JND of a sigmoid on ratios, given those of its slopes.

    The JND is 0 for a step, and infinite for a flat curve.
    """
    quartiles, unit = linked.sigmoid.quantile([0.25, 0.75]), linked.levels.standard[1]
    reference = np.log(0.1 * unit * linked.layout.values(point)[:, LOCATION])
    linked, point = on_axis(linked, point)

    def measure(values: Array, curves: Array) -> tuple[Array, Array]:
        """log(1 + JND / reference), which is nearly linear in the width both far and near."""
        location, slope = values[:, LOCATION], values[:, SLOPE]
        low, high = np.sort(quartiles / slope[:, None]).T
        log = linked.sigmoid.to_axis(location) + high + np.log(-np.expm1(low - high) / 2)
        gradient = np.zeros_like(values)
        gradient[:, LOCATION] = 1 / location if linked.sigmoid.logarithmic else 1
        gradient[:, SLOPE] = -(high + (high - low) / np.expm1(high - low)) / slope
        excess = log - reference[curves]
        return np.logaddexp(0, excess), expit(excess)[:, None] * gradient

    sheer = np.isinf(slopes).any(axis=1)
    known = np.column_stack([sheer, slopes[:, 0] * np.sign(slopes[:, 1]) <= 0])
    found = np.maximum(_limits(linked, point, measure, roots, known), 0)
    with np.errstate(over="ignore"):
        return np.exp(reference)[:, None] * np.expm1(found)


def anchored_limits(
    linked: Linked, point: Array, crossing: Crossing, roots: Array, wanted: Array
) -> Array:
    """Limits (curves, 2) of the thresholds of the `wanted` curves, whose location is fixed."""
    sigmoid, (centre, unit) = linked.sigmoid, linked.levels.standard
    linked, point = on_axis(linked, point)
    values = linked.layout.values(point)
    crossing = replace(crossing, sigmoid=linked.sigmoid).extended(values)

    def measure(values: Array, curves: Array) -> tuple[Array, Array]:
        position, gradient, _ = crossing.moved(values, 1)
        return (position - centre[curves]) / unit[curves], gradient / unit[curves, None]

    curves = np.repeat(np.arange(len(roots)), 2)
    known = asymptote_may_reach(
        linked,
        crossing,
        (linked.layout.design[curves], linked.layout.offset[curves]),
        np.tile(point, (len(curves), 1)),
        linked.evaluate(point[None]).value - roots[curves] ** 2 / 2,
        np.outer(values[:, SLOPE], [-1, 1]).ravel() > 0,
    )
    found = _limits(linked, point, measure, roots, known.reshape(-1, 2) | ~wanted[:, None])
    return sigmoid.from_axis(centre[:, None] + unit[:, None] * found)


def _limits(linked: Linked, point: Array, measure: Measure, roots: Array, endless: Array) -> Array:
    """The limits (curves, 2) of the measure, of which some are known to be `endless`."""
    layout, by_width = linked.layout, ByWidth.of(linked, linked)

    def function(points: Array, curves: Array) -> tuple[Array, Array]:
        points, stretch, _ = by_width.decode(points)
        design = layout.design[curves]
        with np.errstate(all="ignore"):
            value, gradient = measure(
                (design @ points[..., None])[..., 0] + layout.offset[curves], curves
            )
            gradient = (gradient[:, None] @ design)[:, 0]
            gradient[:, by_width.columns] *= stretch
            usable = np.abs(value) + np.abs(gradient).sum(axis=1) < 1e12
        return np.where(usable, value, 1e12), np.where(usable[:, None], gradient, 0)

    found = np.tile([-np.inf, np.inf], (len(roots), 1))
    curves, sides = np.nonzero(~endless)
    if curves.size:
        points = np.tile(by_width.encode(point), (curves.size, 1))
        peak = profile.Peak(
            by_width, points, linked.evaluate(point[None]).value.repeat(curves.size)
        )
        scales = 2 / np.sqrt(30 + layout.weights[curves])
        signed = roots[curves] * (2 * sides - 1)
        found[~endless] = profile.limits(peak, Smooth(function, curves), signed, scales)
    return found
