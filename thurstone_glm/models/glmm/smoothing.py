"""Single rows' likelihoods, averaged over a normal linear predictor."""

import numpy as np
from scipy.special import ndtr

from thurstone_glm._types import Array
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.integral import (
    ROWS_AT_ONCE,
    Integrands,
    Posterior,
    row_terms,
    shape_of,
)
from thurstone_glm.models.glmm.panel import dots

_REACH = 5.5
_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(18)


def smoothed_rows(
    link: ThurstoneLink, mean: Array, sd: Array, correct: Array, wrong: Array
) -> Array:
    """The log of each row's averaged likelihood, with its slope and concavity in the mean."""
    bend = (correct + wrong) * shape_of(link).bend * sd
    gentle = (bend * sd < 0.5) & (bend * (np.abs(mean) + 1) < 2) & (not link.signed)
    results = np.empty((3, mean.size))
    for chosen, integrate in (gentle, _by_one_rule), (~gentle, _by_pieces):
        rows = np.flatnonzero(chosen)
        for start in range(0, rows.size, ROWS_AT_ONCE):
            part = rows[start : start + ROWS_AT_ONCE]
            columns = (values[part, None] for values in (mean, sd, correct, wrong))
            results[:, part] = integrate(Integrands(link, *columns))
    results[2] /= -sd
    return results


def _by_pieces(integrands: Integrands) -> tuple[Array, Array, Array]:
    """The log integral, and the posterior mean of the row's slope and its covariance with t."""
    posterior = Posterior(integrands, order=1)
    slopes = posterior.terms[1][:, 0]
    first = posterior.mean(slopes)
    covariance = posterior.mean((slopes - first[posterior.owner, None]) * posterior.t)
    return posterior.log_integral, first, covariance


def _by_one_rule(integrands: Integrands) -> tuple[Array, Array, Array]:
    """The same for floored rows that barely disturb the normal curve, such as single trials."""
    link, mean, sd, correct, wrong = integrands
    floor = np.clip(-mean / sd, -_REACH, _REACH)
    t = floor + (_REACH - floor) * ((_ROOTS + 1) / 2)
    weight = np.exp(t * t / -2) * _WEIGHTS
    # The rule's error for the normal curve itself would add up over the rows, so it is removed.
    floored = np.where(floor > -_REACH, ndtr(-mean / sd), 0)
    weight *= (1 - floored) / weight.sum(axis=1, keepdims=True)
    heights, slopes = row_terms(link, mean + sd * t, correct, wrong, 1)
    at_chance = correct * np.log(link.chance) + wrong * np.log1p(-link.chance)
    flat = np.where(floored > 0, at_chance, -np.inf)
    peak = np.maximum(heights.max(axis=1, keepdims=True), flat)
    weight *= np.exp(heights - peak)
    total = weight.sum(axis=1) + (floored * np.exp(flat - peak))[:, 0]
    weight *= slopes
    first = weight.sum(axis=1) / total
    # By Stein's identity, the mean of t is sd times the mean slope.
    return np.log(total) + peak[:, 0], first, dots(weight, t) / total - sd[:, 0] * first**2
