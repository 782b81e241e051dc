"""Standard errors and intervals of a quantity that each curve has."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.indirect import anchored_limits, ratio_width_limits
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing, Width
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE, ZERO_POSITION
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
    layout, point = linked.layout, solution.maximum.point
    estimates = quantity(layout.values(point))[:, None]
    limits, roots = np.repeat(estimates, 2, axis=1), _roots(solution, linked, conf_int)
    if isinstance(quantity, Width):
        slopes = _slope_limits(solution, linked, conf_int)
        if not linked.sigmoid.logarithmic:
            limits = _reciprocal_limits(slopes) * quantity(np.array([0, 1, 0, 0]))
        elif layout.free[LOCATION] or layout.free[SLOPE]:
            limits = ratio_width_limits(linked, point, slopes, roots)
    else:
        direct = np.count_nonzero(layout.design[:, LOCATION], axis=1) > 0
        if not direct.all():
            limits = anchored_limits(linked, point, quantity, roots, ~direct)
        if direct.any():
            curves = np.flatnonzero(direct)
            limits[direct] = threshold_limits(
                linked, point, quantity, curves, errors[direct], roots
            )
    # A step is profiled as a very steep curve, which can stop just short of it.
    return np.sort(np.hstack([limits, estimates]))[:, [0, -1]]


def _roots(solution: Solution, linked: Linked, conf_int: float) -> Array:
    if isinstance(solution.small_sample, SmallSample):
        return solution.small_sample.roots(conf_int)
    return np.full(len(linked.layout.design), ndtri((1 + conf_int) / 2))


def _slope_limits(solution: Solution, linked: Linked, conf_int: float) -> Array:
    """Each curve's, infinite where a step is within them."""
    layout, point = linked.layout, solution.maximum.point
    if not layout.free[SLOPE]:
        return layout.offset[:, [SLOPE, SLOPE]]
    if layout.separable and linked.levels.position.min() > ZERO_POSITION:
        return own_slope_limits(linked, point, _roots(solution, linked, conf_int))
    working, which = np.unique(layout.design[:, SLOPE], axis=0, return_inverse=True)
    # Only the slope's coefficients, since in extreme units the others would swamp them.
    block = solution.coordinates.to_params[:, layout.blocks[SLOPE]]
    rows = working[:, layout.blocks[SLOPE]] @ np.linalg.pinv(block) * block.any(axis=1)
    slopes = solution.limits(rows, conf_int)[which.ravel()]
    return np.where(np.abs(slopes) * linked.levels.standard[1][:, None] < 1e-6, 0, slopes)


def _reciprocal_limits(limits: Array) -> Array:
    """The limits of 1 / |x|, from those of x."""
    least = np.where(limits[:, 0] * np.sign(limits[:, 1]) > 0, np.abs(limits).min(axis=1), 0)
    with np.errstate(divide="ignore"):
        return 1 / np.column_stack([np.abs(limits).max(axis=1), least])
