"""Estimates from the smallest tables, whose two parameters fit their two rates exactly.

Standard errors are the delta method's, which at such a fit are those of the observed information.
"""

from math import exp, nan, pi, sqrt
from typing import NamedTuple

from scipy.special import chndtrinc, ndtri

from thurstone_glm.models.ordinal.rules import Rule


class Estimates(NamedTuple):
    dprime: float
    se: float
    tau: float


def closed_form(rule: Rule, counts: list[list[float]]) -> Estimates | None:
    """The maximum of the likelihood; None for ratings, and where an empty cell leaves it open."""
    if rule.folded and len(counts[0]) == 2:
        (same, different), (missed, found) = counts
        if missed * different >= same * found and all(
            map(sum, [*counts, *zip(*counts, strict=True)])
        ):
            return Estimates(0.0, nan, rule.sd * _folded_cut(same + missed, different + found))
    if len(counts[0]) != 2 + rule.mirrored or not all(map(all, counts)):
        return None
    if rule.mirrored:
        return _two_ac(rule.sd, *counts[0])
    if rule.folded:
        return _same_different(rule.sd, *counts[0], *counts[1])
    (tau, first), (cut, second) = _score(*counts[0]), _score(*counts[1])
    return Estimates(tau - cut, sqrt(first + second), tau)


def _density(z: float) -> float:
    return exp(-z * z / 2) / sqrt(2 * pi)


def _variance(below: float, above: float) -> float:
    return below * above / (below + above) ** 3


def _score(below: float, above: float) -> tuple[float, float]:
    """The normal score of the share below a cut, and its variance."""
    z = float(ndtri(min(below, above) / (below + above)))
    return z if below <= above else -z, _variance(below, above) / _density(z) ** 2


def _folded_cut(below: float, above: float) -> float:
    """The cut that splits the sizes of standard normal percepts so."""
    return -float(ndtri(above / (below + above) / 2))


def _two_ac(sd: float, first: float, neither: float, second: float) -> Estimates:
    (low, one), (high, other) = _score(first, neither + second), _score(first + neither, second)
    covariance = first * second / (first + neither + second) ** 3 / _density(low) / _density(high)
    error = sqrt(one + other + 2 * covariance)
    return Estimates(sd * (0 - low - high) / 2, sd * error / 2, sd * (high - low) / 2)


def _same_different(
    sd: float, same: float, different: float, missed: float, found: float
) -> Estimates | None:
    # Nearer the floor than this, the ratio that gives the standard error loses its digits.
    if missed * different > (1 - 1e-4) * same * found:
        return None
    cut, share = _folded_cut(same, different), missed / (missed + found)
    centre = sqrt(chndtrinc(cut * cut, 1, share))  # a squared percept is noncentral χ²
    near, far = _density(cut - centre), _density(cut + centre)
    leverage = (near + far) / (2 * _density(cut))
    error = sqrt(leverage**2 * _variance(same, different) + _variance(missed, found)) / (near - far)
    return Estimates(sd * centre, sd * error, sd * cut)
