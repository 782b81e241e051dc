"""Standard errors and intervals of a quantity that each curve has."""

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.layout import dense
from thurstone_glm.models.psychometric.limits.indirect import ratio_width_limits, turning_limits
from thurstone_glm.models.psychometric.limits.thresholds import can_shift, threshold_limits
from thurstone_glm.models.psychometric.quantities import Crossing, Width
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.solution import CurveSolution
from thurstone_glm.models.resampling import Bootstrap

METHODS = ("likelihood", "bootstrap", "wald")


def standard_errors(solution: CurveSolution, quantity: Crossing | Width) -> Array:
    """By the delta method."""
    layout = solution.likelihood.layout
    gradient = quantity.gradient(layout.values(solution.maximum.point))
    return solution.errors(layout.combined(gradient))


def bootstrap_table(estimates: Array, resampled: Array, conf_int: float) -> Array:
    """The standard error and percentile limits, from (resamples, curves)."""
    draws = pd.DataFrame(resampled).dropna()
    table = Bootstrap(pd.Series(estimates), draws, len(resampled) - len(draws), conf_int).table
    return table[["se", "lower", "upper"]].to_numpy()


def likelihood_limits(
    solution: CurveSolution, quantity: Crossing | Width, errors: Array, conf_int: float
) -> Array:
    """Profile-likelihood limits, (curves, 2)."""
    linked, point = solution.likelihood, solution.maximum.point
    layout = linked.layout
    estimates = quantity(layout.values(point))[:, None]
    limits = np.repeat(estimates, 2, axis=1)
    if not layout.separable and layout.families.any():
        for family in range(layout.families.max() + 1):
            curves = np.flatnonzero(layout.families == family)
            limits[curves] = likelihood_limits(
                solution.only(curves), quantity, errors[curves], conf_int
            )
        return limits
    direct = layout.varies(LOCATION)
    working = layout.combined(np.eye(4)[np.where(direct, LOCATION, SLOPE)])
    roots = solution.roots(working, conf_int)
    if isinstance(quantity, Width):
        slopes = _slope_limits(solution, conf_int)
        if not linked.sigmoid.logarithmic:
            limits = _reciprocal_limits(slopes) * quantity(np.array([0, 1, 0, 0]))
        elif layout.free[LOCATION] or layout.free[SLOPE]:
            limits = ratio_width_limits(linked, point, slopes, roots)
    else:
        direct &= can_shift(layout, quantity)
        if (curves := np.flatnonzero(~direct)).size:
            limits[curves] = turning_limits(linked, point, quantity, curves, roots[curves])
        if (curves := np.flatnonzero(direct)).size:
            figures = errors[curves], roots[curves]
            limits[curves] = threshold_limits(linked, point, quantity, curves, *figures)
    # A step is profiled as a very steep curve, which can stop just short of it.
    return np.sort(np.hstack([limits, estimates]))[:, [0, -1]]


def _slope_limits(solution: CurveSolution, conf_int: float) -> Array:
    """Each curve's, infinite where a step is within them."""
    linked, layout = solution.likelihood, solution.likelihood.layout
    if not layout.free[SLOPE]:
        return layout.offset[:, [SLOPE, SLOPE]]
    block = layout.blocks[SLOPE]
    if SLOPE in layout.cells:
        slopes = solution.curve_limits(SLOPE, layout.anchors[block], conf_int)[layout.cells[SLOPE]]
    else:
        working, which = np.unique(
            layout.bases[SLOPE] * layout.units[block], axis=0, return_inverse=True
        )
        # Only the slope's coefficients, since in extreme units the others would swamp them.
        to_params = dense(solution.coordinates.to_params[:, block])
        rows = working @ np.linalg.pinv(to_params) * to_params.any(axis=1)
        slopes = solution.limits(rows, conf_int)[which.ravel()]
    return np.where(np.abs(slopes) * linked.levels.standard[1][:, None] < 1e-6, 0, slopes)


def _reciprocal_limits(limits: Array) -> Array:
    """The limits of 1 / |x|, from those of x."""
    least = np.where(limits[:, 0] * np.sign(limits[:, 1]) > 0, np.abs(limits).min(axis=1), 0)
    with np.errstate(divide="ignore"):
        return 1 / np.column_stack([np.abs(limits).max(axis=1), least])
