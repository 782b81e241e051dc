"""Intervals for groups' own effects that allow for the doubt about the parameters.

Most of that doubt is added by the delta method. That fails for the groups' own standard
deviation: at an estimate of 0 it would say that they are all alike for certain. So the
posterior is averaged over that sd's profile likelihood, unless the sd is known closely.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr, ndtri, softmax

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glmm.integration.laplace import ROUGH_TOLERANCE, normal_approximation
from thurstone_glm.models.glmm.integration.lattice import one_effect
from thurstone_glm.models.glmm.panel import SMALL_SD, Panel, dots
from thurstone_glm.models.glmm.posterior_effects import Effects

_CLOSELY = 0.1  # an sd's standard error, as a share of it
_NODES = 8
_ROOM = 2.0  # the flat prior on an sd ends this far above twice its estimate
_MOST_ZOOMS = 4


class Targets(NamedTuple):
    """Quantities that are linear in the fixed effects and in one level's random effects."""

    row: Array  # any row of the panel that belongs to the level
    fixed: Array  # (targets, the predictor's size)
    offset: Array
    effects: Array  # (targets, working effects)


class _Spread(NamedTuple):
    """The targets' posteriors at one value of the parameters."""

    median: Array
    variance: Array
    sides: Array  # (2, targets): from the median to the lower limit, and to the upper
    slopes: Array  # of the mean in the parameters: (targets, parameters)


def effect_limits(panel: Panel, solution: Solution, targets: Targets, conf_int: float) -> Array:
    """The targets' posterior medians, standard deviations, and lower and upper limits."""
    point, covariance, effects = solution.maximum.point, solution.covariance, Effects(panel)
    sds, errors = np.abs(point[panel.diagonal]), np.sqrt(np.diag(covariance))[panel.diagonal]
    loose = targets.effects.any(axis=0) & ((sds < SMALL_SD) | (errors > _CLOSELY * sds))
    places, z = panel.diagonal[loose], ndtri((1 + conf_int) / 2)
    explained = covariance[:, places] @ np.linalg.pinv(covariance[np.ix_(places, places)])
    given = covariance - explained @ covariance[places]

    fitted = _spread(effects, point, targets, conf_int)
    doubt = np.maximum(dots(fitted.slopes @ given, fitted.slopes), 0)
    variance, squares = fitted.variance + doubt, fitted.sides**2 + z * z * doubt
    more_variance, more_squares, likelihood = 0.0, 0.0, _quick_likelihood(panel, solution)
    for place, error in zip(places, errors[loose], strict=True):
        points, weights = _along_sd(likelihood, point, place, error)
        spreads = [_spread(effects, each, targets, conf_int) for each in points]
        medians, variances, sides, _ = map(np.array, zip(*spreads, strict=True))
        gaps, scales = medians - fitted.median, np.sqrt((sides / z) ** 2 + doubt + 1e-18)
        below = _mixture_limit(weights, -gaps, scales[:, 1], scales[:, 0], z)
        above = _mixture_limit(weights, gaps, scales[:, 0], scales[:, 1], z)
        more_squares += np.maximum(np.maximum([below, above], 0) ** 2 - squares, 0)
        mixed = weights @ (variances + (gaps - weights @ gaps) ** 2)
        more_variance += np.maximum(mixed - fitted.variance, 0)
    median, (below, above) = fitted.median, np.sqrt(squares + more_squares)
    return np.array([median, np.sqrt(variance + more_variance), median - below, median + above])


def _quick_likelihood(panel: Panel, solution: Solution) -> Likelihood:
    """The likelihood for weighing sds, which need not be exact."""
    if panel.owner.size == 1:
        return one_effect(panel)
    rough, own = normal_approximation(panel, ROUGH_TOLERANCE), solution.likelihood
    nested = getattr(own, "method", None) == "quadrature" and not rough.layout.dense_size
    return own if own and nested else rough


def _spread(effects: Effects, point: Array, targets: Targets, conf_int: float) -> _Spread:
    panel, probabilities = effects.panel, np.array([0.5, (1 - conf_int) / 2, (1 + conf_int) / 2])
    found = effects.summaries(point, targets.row, probabilities)
    loadings, (lines, columns) = targets.effects @ panel.root(point), panel.free
    mean = targets.fixed @ point[: panel.predictor.size] + dots(loadings, found.mean)
    variance = np.einsum("ti,tij,tj->t", loadings, found.covariance, loadings)
    gaps = found.quantiles * np.copysign(np.sqrt(variance), loadings[:, 0])
    slopes = np.hstack([targets.fixed, targets.effects[:, lines] * found.mean[:, columns]])
    slopes += np.einsum("tk,tkp->tp", loadings, found.slopes)
    sides = np.abs(np.sort(gaps[1:], axis=0) - gaps[0])
    return _Spread(mean + targets.offset + gaps[0], variance, sides, slopes)


def _along_sd(
    likelihood: Likelihood, point: Array, place: int, error: float
) -> tuple[Array, Array]:
    """Even steps along the profile likelihood of one sd, and their shares of it."""
    sd, starts = abs(point[place]), np.tile(point, (_NODES, 1))
    width = 5 * error if sd > SMALL_SD else np.inf
    low, high = max(sd - width, 0), sd + min(width, sd + _ROOM)
    rows = Linear(np.tile(np.eye(point.size)[place], (_NODES, 1, 1)))
    for _ in range(_MOST_ZOOMS):
        step = (high - low) / _NODES
        nodes = low + step * (np.arange(_NODES) + 0.5)
        starts[:, place] = np.copysign(nodes, point[place])
        held = Restriction(rows, starts[:, [place]], np.full(_NODES, 1e4 / step**2))
        maxima = maximise(likelihood, starts, held, maxiter=10, tolerance=1e-2)
        if np.isinf(maxima.values).all():
            return point[None], np.ones(1)
        weights = softmax(maxima.values)
        kept = weights > 1e-3
        if 2 * kept.sum() >= _NODES:
            break
        low, high = max(nodes[kept][0] - step, 0), nodes[kept][-1] + step
    return maxima.points[kept], weights[kept] / weights[kept].sum()


def _mixture_limit(weights: Array, medians: Array, below: Array, above: Array, z: float) -> Array:
    """The Φ(z) quantile of mixtures of normal curves that have a scale for each side."""
    ends = medians + z * above
    low, high = ends.min(axis=0), ends.max(axis=0)
    for _ in range(20):
        middle = (low + high) / 2
        gaps = middle - medians
        short = weights @ ndtr(gaps / np.where(gaps > 0, above, below)) < ndtr(z)
        low, high = np.where(short, middle, low), np.where(short, high, middle)
    return (low + high) / 2
