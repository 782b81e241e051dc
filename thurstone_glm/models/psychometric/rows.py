"""The binomial log-likelihood of p = guess + (1 − guess − lapse) × F(z), and its derivatives."""

from collections.abc import Callable
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.sigmoids import Sigmoid

PARAMETERS = ("location", "slope", "guess", "lapse")
LOCATION, SLOPE, GUESS, LAPSE = range(4)
ZERO_POSITION = -1e12  # stands for log 0, which would turn products with 0 into NaN
MOST_RATES = 1.01  # of guess + lapse, which is penalised above 1
_OVERLAP_PENALTY = 1e4
_LEAST_CHANCE = 1e-140
_WILDEST_CURVATURE = 1e40
# Where `curve_terms` puts each entry of the curvature, with and without the asymptotes.
_FULL = np.array([[3, 4, 8, 10], [4, 5, 9, 11], [8, 9, 12, 13], [10, 11, 13, 14]])
_SHAPE_ONLY = np.where(_FULL < 6, _FULL, 6)


def positions(sigmoid: Sigmoid, stimulus: Array) -> Array:
    """Stimulus levels on the sigmoid's axis, all finite."""
    axis = sigmoid.to_axis(stimulus)
    return np.maximum(axis, ZERO_POSITION) if sigmoid.logarithmic else axis


def chances(below: Array, above: Array, guess: Any, lapse: Any) -> tuple[Array, Array]:
    """The chances of success and of failure, given the sigmoid's tails."""
    span = 1 - guess - lapse
    p, q = guess + span * below, lapse + span * above
    return np.maximum(p, _LEAST_CHANCE), np.maximum(q, _LEAST_CHANCE)


def binomial(success: Array, failure: Array, p: Array, q: Array) -> Array:
    """Log-likelihoods without their binomial coefficients."""
    return success * np.log(p) + failure * np.log(q)


def curve_values(
    sigmoid: Sigmoid, z: Array, success: Array, failure: Array, guess: Array, lapse: Array
) -> Array:
    """The sum of the last axis's log-likelihoods; −inf where guess and lapse overlap."""
    p, q = chances(*sigmoid.tails(_within_reach(sigmoid, z)), guess, lapse)
    fit = binomial(success, failure, p, q).sum(axis=-1)
    return np.where(np.isnan(fit) | ((guess + lapse).max(axis=-1) > 1), -np.inf, fit)


def row_log_likelihood(
    sigmoid: Sigmoid,
    position: Array,
    success: Array,
    failure: Array,
    location: Any,
    slope: Any,
    guess: Any,
    lapse: Any,
) -> tuple[Array, tuple[Array, Array, Array, Array]]:
    """Each row's log-likelihood, and its derivatives in location, slope, guess and lapse.

    The parameters are on their natural scales, `position` comes from `positions`, and all
    broadcast together. Binomial coefficients are left out, and nothing is checked.
    """
    distance = position - (np.log(location) if sigmoid.logarithmic else location)
    z = _within_reach(sigmoid, slope * distance)
    below, above = sigmoid.tails(z)
    p, q = chances(below, above, guess, lapse)
    pull = success / p - failure / q
    along_z = pull * (1 - guess - lapse) * sigmoid.derivatives(z, below, above)[0]
    along_location = -along_z * (slope / location if sigmoid.logarithmic else slope)
    gradient = along_location, along_z * distance, pull * above, -pull * below
    return binomial(success, failure, p, q), gradient


def curve_terms(
    sigmoid: Sigmoid,
    z: Array,
    distance: Array,
    success: Array,
    failure: Array,
    guess: Array,
    lapse: Array,
    total: Callable[[Array], Array],
    asymptotes: bool,
) -> tuple[Array, Array, Array]:
    """Each curve's log-likelihood, gradient (..., 4) and curvature (..., 4, 4).

    The parameters are the intercept and slope of z along `distance`, guess and lapse; the
    last two get zeros unless `asymptotes`. `total` sums the last axis within each curve.
    """
    z = _within_reach(sigmoid, z)
    below, above = sigmoid.tails(z)
    density, bend = sigmoid.derivatives(z, below, above)
    p, q = chances(below, above, guess, lapse)
    up, down = success / p, failure / q
    pull, weight = up - down, up / p + down / q
    rise = (1 - guess - lapse) * density
    weighted = weight * rise

    terms = np.empty((15 if asymptotes else 7, *z.shape))
    terms[0] = binomial(success, failure, p, q)
    terms[1] = pull * rise
    terms[2] = terms[1] * distance
    terms[3] = weighted * rise - terms[1] * bend
    terms[4] = terms[3] * distance
    terms[5] = terms[4] * distance
    if asymptotes:
        twist = pull * density
        terms[6] = pull * above
        terms[7] = -pull * below
        terms[8] = twist + weighted * above
        terms[9] = terms[8] * distance
        terms[10] = twist - weighted * below
        terms[11] = terms[10] * distance
        terms[12] = weight * above * above
        terms[13] = -weight * above * below
        terms[14] = weight * below * below
        excess = guess + lapse - 1
        if (excess > 0).any():
            # A steep slope in place of a wall, so that a climb can slide along it.
            stiffness = _OVERLAP_PENALTY * (success + failure) * (excess > 0)
            terms[0] -= stiffness * excess**2 / 2
            terms[6:8] -= stiffness * excess
            terms[12:] += stiffness
    else:
        terms[6] = 0
    sums = total(terms)
    sums = sums.transpose(*range(1, sums.ndim), 0)
    gradient = sums[..., [1, 2, 6, 7 if asymptotes else 6]]
    return sums[..., 0], gradient, sums[..., _FULL if asymptotes else _SHAPE_ONLY]


def screened(possible: Array, value: Array, gradient: Array, curvature: Array) -> Evaluation:
    """Rule out points that are not `possible`, or at which an observed answer all but is not.

    Their curvature can be so lopsided that LAPACK fails on it.
    """
    possible = possible & (np.abs(curvature).max(axis=(1, 2)) < _WILDEST_CURVATURE)
    if not possible.all():
        value = np.where(possible, value, -np.inf)
        gradient = np.where(possible[:, None], gradient, 0)
        curvature = np.where(possible[:, None, None], curvature, 0)
    return Evaluation(value, gradient, curvature)


def _within_reach(sigmoid: Sigmoid, z: Array) -> Array:
    low, high = sigmoid.reach
    return np.minimum(np.maximum(z, low), high)
