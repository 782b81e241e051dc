"""ROC curves and the areas under them, fitted and observed."""

from typing import Any

import numpy as np
import pandas as pd
from scipy.special import betaincinv, expit, logit, ndtr, ndtri

from thurstone_glm._checks import check_integer
from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.restriction import Smooth
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.rules import Rule


def shares_above(counts: Array) -> Array:
    """The share of each row's answers above each cut."""
    return counts[:, :0:-1].cumsum(axis=1)[:, ::-1] / counts.sum(axis=1, keepdims=True)


def curves(rule: Rule, dprimes: Array, scale: float, points: int, labels: Any) -> pd.DataFrame:
    """Hit rates, a column for each d′, at false-alarm rates that are dense near 0 and 1."""
    steps = np.arange(check_integer("points", points, 3))
    rates = np.sin(steps * (np.pi / 2 / (points - 1))) ** 2
    scores, centres = ndtri(rates[1:-1] / (1 + rule.folded)), dprimes[:, None] / rule.sd
    hits = np.empty((len(dprimes), points))
    hits[:, 0], hits[:, -1] = 0, 1
    if rule.folded:
        centres = np.maximum(centres, 0)
        hits[:, 1:-1] = ndtr(scores + centres) + ndtr(scores - centres)
    else:
        hits[:, 1:-1] = ndtr((scores + centres) / scale)
    return pd.DataFrame(hits.T, pd.Index(rates, name="false_alarm"), labels, copy=False)


def density(z: Array) -> Array:
    """The standard normal density."""
    return np.exp(-z * z / 2) / np.sqrt(2 * np.pi)


def fitted_areas(
    solution: Solution, likelihood: OrdinalLikelihood, cells: Array, conf_int: float
) -> Array:
    """Each cell's area, its standard error and limits. `solution` reports working parameters."""
    point, predictor = solution.maximum.point, likelihood.predictor
    rows = np.pad(predictor.matrix[cells], [(0, 0), (0, point.size - predictor.size)])
    dprimes, errors = solution.estimates(rows), solution.standard_errors(rows)
    if likelihood.rule.folded:
        # One size exceeds another when their sum and their difference share a sign.
        z = np.maximum(np.column_stack([dprimes, solution.limits(rows, conf_int)]), 0) / 2
        areas = ndtr(z) ** 2 + ndtr(-z) ** 2
        slopes = np.where(dprimes > AT_FLOOR, density(z[:, 0]) * (2 * ndtr(z[:, 0]) - 1), np.nan)
        return np.insert(areas, 1, slopes * errors, axis=1)

    def separation(points: Array, which: Array) -> tuple[Array, Array]:
        """The normal score of the area, d′/√(1 + scale²), and its gradient."""
        variance = np.exp(2 * points[:, -1])
        gradients = rows[which] / np.sqrt(1 + variance)[:, None]
        scores = (gradients * points).sum(axis=1)
        gradients[:, -1] = -scores * variance / (1 + variance)
        return scores, gradients

    if likelihood.unequal:
        which = np.arange(len(rows))
        scores, gradients = separation(np.tile(point, (len(rows), 1)), which)
        spread = np.sqrt(((gradients @ solution.covariance) * gradients).sum(axis=1))
        limits = solution.smooth_limits(Smooth(separation, which), conf_int)
        z = np.column_stack([np.where(np.isinf(dprimes), dprimes, scores), limits])
        errors = np.where(np.isnan(errors), np.nan, spread)
    else:
        z = np.column_stack([dprimes, solution.limits(rows, conf_int)]) / np.sqrt(2)
        errors = errors / np.sqrt(2)
    return np.insert(ndtr(z), 1, density(z[:, 0]) * errors, axis=1)


def _placements(counts: Array) -> Array:
    """The share of a row's answers below each category, with half of its own."""
    return (counts.cumsum(axis=-1) - counts / 2) / counts.sum(axis=-1, keepdims=True)


def rank_sum_score(reference: Array, tested: Array) -> Array:
    """Mann and Whitney's standard score, corrected for ties; 0 if all answers are alike."""
    m, n, pooled = reference.sum(axis=-1), tested.sum(axis=-1), reference + tested
    excess = (tested * (_placements(reference) - 0.5)).sum(axis=-1) * m
    ties = (pooled**3 - pooled).sum(axis=-1) / ((m + n) * (m + n - 1))
    variance = m * n * (m + n + 1 - ties) / 12
    return excess / np.sqrt(np.where(variance > 1e-9, variance, np.inf))


def r_index(reference: Array, tested: Array, conf_int: float) -> Array:
    """For each pair of rows: the index, its standard error, its limits and a p-value."""
    m, n = reference.sum(axis=1), tested.sum(axis=1)
    index = (tested * _placements(reference)).sum(axis=1) / n
    variance = sum(
        (counts * (wins - index[:, None]) ** 2).sum(axis=1) / (size * np.maximum(size - 1, 1))
        for counts, wins, size in (
            (tested, _placements(reference), n),
            (reference, 1 - _placements(tested), m),
        )
    )
    varied, beyond = variance > 1e-20, (1 - conf_int) / 2
    errors, inner = np.sqrt(np.where(varied, variance, np.nan)), np.where(varied, index, 0.5)
    reach = -ndtri(beyond) * errors / (inner * (1 - inner))
    limits = expit(logit(inner) + np.outer([-1, 1], reach))
    # With no spread to go by, take the exact limits of as many separate pairs as there are.
    pairs = np.minimum(m, n)
    wins = np.array([index, 1 - index]) * pairs
    low = np.where(wins > 1e-9, betaincinv(np.maximum(wins, 1e-9), pairs - wins + 1, beyond), 0)
    lower, upper = np.where(varied, limits, [low[0], 1 - low[1]])
    alike = ((reference + tested) > 0).sum(axis=1) == 1
    pvalues = np.where(alike, 1, ndtr(-rank_sum_score(reference, tested)))
    return np.column_stack([index, errors, lower, upper, pvalues])
