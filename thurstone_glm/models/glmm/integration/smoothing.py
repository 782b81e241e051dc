"""Single rows' likelihoods, averaged over a normal linear predictor."""

from functools import cache

import numpy as np
from scipy.interpolate import CubicSpline
from scipy.special import ndtr

from thurstone_glm._types import Array
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.integration.integral import ROWS_AT_ONCE, Integrands, Posterior
from thurstone_glm.models.glmm.rows import row_terms, shape_of

_REACH = 8.0
_FEW_ROWS = 400
# Gauss rules: their nodes, and the most that a row may bend and shift the standard normal curve.
_RULES = ((6, 0.4, 1.0), (12, 1.2, 2.5), (28, 3.0, 4.0))


def smoothed_rows(
    link: ThurstoneLink, mean: Array, sd: Array, correct: Array, wrong: Array
) -> Array:
    """The log of each row's averaged likelihood, with its slope and concavity in the mean."""
    bend = (correct + wrong) * shape_of(link).bend * sd * sd
    results, waiting = np.empty((3, mean.size)), np.ones(mean.size, dtype=bool)
    for nodes, most_bend, most_shift in () if link.signed else _RULES:
        suited = waiting & (bend < most_bend)
        # A rule that takes few rows and leaves some to the next is not worth its overhead.
        if (
            nodes < _RULES[-1][0]
            and 2 * suited.sum() < waiting.sum() + _FEW_ROWS * (suited != waiting).any()
        ):
            continue
        for part in _parts(suited):
            found = _by_one_rule(link, nodes, mean[part], sd[part], correct[part], wrong[part])
            results[:, part], waiting[part] = found, ~(np.abs(found[1]) * sd[part] < most_shift)
    for part in _parts(waiting):
        columns = (values[part, None] for values in (mean, sd, correct, wrong))
        results[:, part] = _by_pieces(Integrands(link, *columns))
    results[2] /= -sd
    return results


def _parts(chosen: Array) -> list[Array]:
    rows = np.flatnonzero(chosen)
    return [rows[start : start + ROWS_AT_ONCE] for start in range(0, rows.size, ROWS_AT_ONCE)]


def _by_pieces(integrands: Integrands) -> tuple[Array, Array, Array]:
    """The log integral, and the posterior mean of the row's slope and its covariance with t."""
    posterior = Posterior(integrands, order=1)
    slopes = posterior.terms[1][:, 0]
    first = posterior.mean(slopes)
    covariance = posterior.mean((slopes - first[posterior.owner, None]) * posterior.t)
    # For a sharp row, Stein's identity gives both from t itself, without cancellation.
    mean, sd = posterior.mean(posterior.t), integrands.loading[:, 0]
    lost = 1 - posterior.mean((posterior.t - mean[posterior.owner, None]) ** 2)
    sharp = lost > 0.5
    first[sharp], covariance[sharp] = mean[sharp] / sd[sharp], -lost[sharp] / sd[sharp]
    return posterior.log_integral, first, covariance


def _by_one_rule(
    link: ThurstoneLink, nodes: int, mean: Array, sd: Array, correct: Array, wrong: Array
) -> tuple[Array, Array, Array]:
    """The same for floored rows that disturb the normal curve only a little."""
    floor = -mean / sd
    rule = np.ascontiguousarray(_truncated_rule(nodes)(np.clip(floor, -_REACH, _REACH)).T)
    t, log_weights = rule[:nodes], rule[nodes:]
    each_correct, each_wrong = (np.broadcast_to(count, t.shape) for count in (correct, wrong))
    heights, slopes = row_terms(link, mean + sd * t, each_correct, each_wrong, 1)
    floored = np.where(floor > -_REACH, ndtr(floor), 0)
    at_chance = correct * np.log(link.chance) + wrong * np.log1p(-link.chance)
    flat = np.where(floored > 0, at_chance, -np.inf)
    peak = np.maximum(heights.max(axis=0), flat)
    weight = np.exp(heights - peak + log_weights)
    total = weight.sum(axis=0) * (1 - floored) + floored * np.exp(flat - peak)
    weight *= slopes * ((1 - floored) / total)
    first = weight.sum(axis=0)
    # By Stein's identity, the mean of t is sd times the mean slope.
    return np.log(total) + peak, first, np.einsum("nr,nr->r", weight, t) - sd * first**2


@cache
def _truncated_rule(nodes: int) -> CubicSpline:
    """Gauss's nodes, then log weights, for a standard normal variable above a given floor.

    Stieltjes' procedure gives the orthogonal polynomials' recurrence, and Golub and Welsch's
    the rule.
    """
    floors = np.linspace(-_REACH, _REACH, 257)
    roots, weights = np.polynomial.legendre.leggauss(4 * nodes + 40)
    t = floors[:, None] + (2 * _REACH - floors[:, None]) * (roots + 1) / 2
    current = np.sqrt(weights) * np.exp(-t * t / 4)
    current /= np.linalg.norm(current, axis=1, keepdims=True)
    jacobi, previous = np.zeros((floors.size, nodes + 1, nodes)), 0 * t
    for n in range(nodes):
        jacobi[:, n, n] = (t * current**2).sum(axis=1)
        following = (t - jacobi[:, n, n, None]) * current - previous
        jacobi[:, n + 1, n] = norm = np.linalg.norm(following, axis=1)
        previous, current = current * norm[:, None], following / norm[:, None]
    points, vectors = np.linalg.eigh(jacobi[:, :nodes])
    return CubicSpline(floors, np.hstack([points, np.log(vectors[:, 0] ** 2)]))
