"""The integrals that define the protocols, in logarithms so that far tails stay precise."""

from collections.abc import Callable

import numpy as np
from scipy.special import log_ndtr, ndtr, roots_legendre

from thurstone_glm._types import Array

LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
NEGLIGIBLE = 38  # e^-38 of the integrand's peak is below rounding error


def log_integral(log_integrand: Callable[[Array], Array], low: Array, high: Array) -> Array:
    """The logs of integrals of single-peaked functions, one for each pair of limits.

    `log_integrand` takes points with a column an integral. The limits first close in on
    each peak, so that one Gauss–Legendre rule serves wherever it lies.
    """
    coarse = np.linspace(0, 1, 25)
    for _ in range(2):
        width = high - low
        values = log_integrand(low + width * coarse[:, None])
        matters = values > values.max(axis=0) - NEGLIGIBLE
        high = high - width * coarse[np.maximum(matters[::-1].argmax(axis=0) - 1, 0)]
        low = low + width * coarse[np.maximum(matters.argmax(axis=0) - 1, 0)]
    nodes, weights = roots_legendre(72)
    radius = (high - low) / 2
    values = log_integrand(low + radius * (nodes[:, None] + 1))
    peak = values.max(axis=0)
    return peak + np.log(radius * (weights @ np.exp(values - peak)))


def _over_maximum(count: int, log_event: Callable[[Array], Array], d: Array) -> Array:
    """The log probability of an event, given it for each maximum of `count` standard normals."""

    def log_integrand(z: Array) -> Array:
        return (count - 1) * log_ndtr(z) - z**2 / 2 + log_event(z)

    integral = log_integral(log_integrand, np.minimum(d, 0) - 10, np.maximum(d, 0) + 12)
    return integral + np.log(count) - LOG_ROOT_TWO_PI


def log_separated(weak: int, strong: int, d: Array) -> Array:
    """log P(all of `strong` percepts with mean d exceed all of `weak` with mean 0)."""
    return _over_maximum(weak, lambda z: strong * log_ndtr(d - z), d)


def log_overlapping(weak: int, strong: int, d: Array) -> Array:
    """The log of the complement of `log_separated`'s probability."""

    def log_some_below(z: Array) -> Array:
        # 1 − a^n = (1 − a)(1 + a + … + a^(n−1)) does not cancel.
        below = log_ndtr(z - d)
        return below + np.log(np.polyval(np.ones(strong), -np.expm1(below)))

    return _over_maximum(weak, log_some_below, d)


def log_mixed_groups(size: int, d: Array) -> Array:
    """log P(neither of two groups of `size` percepts lies wholly above the other), d ≥ 0."""
    overlapping = log_overlapping(size, size, d)
    return overlapping + np.log1p(-np.exp(log_separated(size, size, -d) - overlapping))


def _ordered_pairs_rule(limit: float, panels: int, order: int) -> tuple[Array, Array]:
    """Nodes x and weights W with ∬ f(u, v) over −limit < v < u < limit = Σ W[i, j] f(xᵢ, xⱼ)."""
    legendre = np.polynomial.legendre
    nodes, weights = roots_legendre(order)
    radius = limit / panels
    x = (np.linspace(radius - limit, limit - radius, panels)[:, None] + radius * nodes).ravel()
    lagrange = np.linalg.inv(legendre.legvander(nodes, order - 1))
    up_to_node = legendre.legval(nodes, legendre.legint(lagrange, lbnd=-1)).T
    within = np.kron(np.eye(panels), weights[:, None] * up_to_node)
    return x, radius**2 * (within + np.kron(np.tri(panels, k=-1), np.outer(weights, weights)))


def two_of_five_errors(d: Array) -> tuple[Array, Array]:
    """The probabilities of setting apart two unlike samples, and two of the three alike.

    Of five sorted percepts, the median stays with its nearer neighbour u and the percept
    beyond u. The two set apart lie beyond v, the reflection of u in the median. Taking
    v < u and measuring from the median's mean, the median has density φ((u + v)/2) whatever
    d is, so one matrix integrates for every d. The case v > u is that of −d.
    """
    x, weights = _ordered_pairs_rule(limit=25, panels=29, order=20)
    kernel = weights * np.exp(-((x[:, None] + x) ** 2) / 8) / (4 * np.pi)
    # "Like" percepts come from the median's product, and "other" ones from the other.
    shifted = x - np.stack([d, -d])[..., None]
    like_at, like_below, like_above = np.exp(-(x**2) / 2), ndtr(x), ndtr(-x)
    other_at, other_below, other_above = np.exp(-(shifted**2) / 2), ndtr(shifted), ndtr(-shifted)
    one_of_each = like_at * other_above + other_at * like_above
    both_other = other_at * other_above

    # The median is one of the three (first terms) or one of the two (second terms).
    unlike = 12 * ((one_of_each + both_other) @ kernel) * like_below * other_below
    wrong_pair = (
        6 * both_other * (kernel @ like_below**2) + 6 * (one_of_each @ kernel) * other_below**2
    )
    return unlike.sum(axis=(0, 2)), wrong_pair.sum(axis=(0, 2))
