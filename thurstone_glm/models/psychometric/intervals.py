"""Standard errors and intervals of a quantity that each curve has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtr, ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting.restriction import Smooth
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing, Width
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.small_sample import SmallSample
from thurstone_glm.models.psychometric.thresholds import own_slope_limits, threshold_limits
from thurstone_glm.models.resampling import Bootstrap

METHODS: Sequence[str] = ("likelihood", "bootstrap", "wald")


def standard_errors(solution: Solution, linked: Linked, quantity: Crossing | Width) -> Array:
    """By the delta method, with rates that are on a bound held there; NaN at a step."""
    gradient = quantity.gradient(linked.layout.values(solution.maximum.point))
    rows = (gradient[:, None] @ linked.layout.design)[:, 0]
    errors = np.sqrt(np.maximum(((rows @ solution.covariance) * rows).sum(axis=1), 0))
    if solution.boundary is not None:
        errors[solution.boundary.loadings(rows).any(axis=1)] = np.nan
    return errors


def wald_limits(estimates: Array, errors: Array, conf_int: float) -> Array:
    return estimates[:, None] + np.outer(errors, [-1, 1]) * ndtri((1 + conf_int) / 2)


def bootstrap_table(estimates: Array, resampled: Array, conf_int: float) -> Array:
    """The standard error and percentile limits, from (resamples, curves)."""
    draws = pd.DataFrame(resampled).dropna()
    table = Bootstrap(pd.Series(estimates), draws, len(resampled) - len(draws), conf_int).table
    return table[["se", "lower", "upper"]].to_numpy()


def likelihood_limits(
    solution: Solution, linked: Linked, quantity: Crossing | Width, errors: Array, conf_int: float
) -> Array:
    """Profile-likelihood limits, (curves, 2)."""
    design, point = linked.layout.design, solution.maximum.point
    limits = np.repeat(quantity(linked.layout.values(point))[:, None], 2, axis=1)
    roots = _roots(solution, linked, conf_int)
    varies = np.count_nonzero(design, axis=2) > 0
    if isinstance(quantity, Crossing):
        direct = varies[:, LOCATION]
        rest = ~direct & varies.max(axis=1)
        if direct.any():
            curves = np.flatnonzero(direct)
            limits[direct] = threshold_limits(
                linked, point, quantity, curves, errors[direct], roots
            )
    else:
        rest = varies[:, SLOPE] | (varies[:, LOCATION] & linked.sigmoid.logarithmic)
        if not linked.sigmoid.logarithmic and rest.any():
            limits[rest] = _from_slope_limits(solution, linked, quantity, rest, conf_int)
            return limits
    if rest.any():
        limits[rest] = _smooth_limits(
            solution, linked, quantity, np.flatnonzero(rest), 2 * ndtr(roots[rest]) - 1
        )
    return limits


def _roots(solution: Solution, linked: Linked, conf_int: float) -> Array:
    if isinstance(solution.small_sample, SmallSample):
        return solution.small_sample.roots(conf_int)
    return np.full(len(linked.layout.design), ndtri((1 + conf_int) / 2))


def _from_slope_limits(
    solution: Solution, linked: Linked, width: Width, curves: Array, conf_int: float
) -> Array:
    """On a linear axis the width is inversely proportional to the slope."""
    if linked.layout.separable:
        slopes = own_slope_limits(
            linked, solution.maximum.point, _roots(solution, linked, conf_int)
        )
    else:
        working, which = np.unique(linked.layout.design[curves, SLOPE], axis=0, return_inverse=True)
        rows = np.linalg.lstsq(solution.coordinates.to_params.T, working.T, rcond=None)[0].T
        slopes = solution.limits(rows, conf_int)[which.ravel()]
    least = np.where(slopes[:, 0] * np.sign(slopes[:, 1]) > 0, np.abs(slopes).min(axis=1), 0)
    with np.errstate(divide="ignore"):
        return width(np.array([0, 1, 0, 0])) / np.column_stack([np.abs(slopes).max(axis=1), least])


def _smooth_limits(
    solution: Solution, linked: Linked, quantity: Crossing | Width, curves: Array, conf_int: Array
) -> Array:
    layout, logs = linked.layout, linked.sigmoid.logarithmic

    def function(points: Array, which: Array) -> tuple[Array, Array]:
        design = layout.design[which]
        values = (design @ points[..., None])[..., 0] + layout.offset[which]
        value, gradient = quantity(values), (quantity.gradient(values)[:, None] @ design)[:, 0]
        return (np.log(value), gradient / value[:, None]) if logs else (value, gradient)

    with np.errstate(all="ignore"):
        return linked.sigmoid.from_axis(solution.smooth_limits(Smooth(function, curves), conf_int))
