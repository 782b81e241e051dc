"""The distribution of the largest of several correlated |z| or |t| statistics.

Statistic i is ``radius * (axis_i · u)``, with u uniform on a sphere and a radius whose
distribution is known. The largest is ``radius * cos(angle)``, the angle being that from u to the
nearest axis. So one distribution of angles serves every p-value and quantile, and the radius is
integrated exactly.

To find that distribution we leave each axis along fixed quasi-random directions and note the
angle at which another axis becomes the nearest. Small angles, which decide the small p-values
and which random points on a sphere of many dimensions never reach, are then exact.
"""

from functools import lru_cache

import numpy as np
from scipy import linalg, optimize, special
from scipy.stats import qmc

from thurstone_glm._types import Array

ANGLES = 256
ROUNDING = 1e-10
# Well clear of ROUNDING, so that dropping rounding never makes two distinct axes coincide.
SAME_STATISTIC = 1 - 1e-8


class LargestStatistic:
    """Turns one comparison's two-sided p-value into the family's, and back.

    Parameters
    ----------
    correlation : ndarray
        Of the statistics; it may be singular. A statistic with unknown (NaN) correlations is
        taken as independent of the rest, which by Šidák's inequality is conservative.
    df : float
        Degrees of freedom of t, or inf for the normal distribution.
    """

    def __init__(self, correlation: Array, df: float) -> None:
        axes = _axes(correlation)
        self.count, self.rank = axes.shape
        self.df = df
        if self.rank > 1:
            self.cosines, self.weights = _nearest_axis_distribution(axes)

    def adjusted(self, pvalues: Array) -> Array:
        """The chance that the family's smallest p-value is at most each of `pvalues`."""
        if self.rank == 1:
            return pvalues
        normal = np.isinf(self.df)
        statistic = special.ndtri(pvalues / 2) if normal else special.stdtrit(self.df, pvalues / 2)
        with np.errstate(over="ignore"):
            squared_radius = (statistic[:, None] / self.cosines) ** 2
        if normal:
            beyond = special.chdtrc(self.rank, squared_radius)
        else:
            beyond = special.fdtrc(self.rank, self.df, squared_radius / self.rank)
        bounded = np.fmin((beyond * self.weights).sum(axis=1), np.minimum(self.count * pvalues, 1))
        return np.maximum(bounded, pvalues)

    def unadjusted(self, alpha: float) -> float:
        """The p-value whose adjusted value is `alpha`."""

        def excess(pvalue: float) -> float:
            return float(self.adjusted(np.array([pvalue]))[0]) - alpha

        return optimize.brentq(excess, alpha / (self.count + 1), alpha, xtol=1e-300, rtol=1e-14)


def _axes(correlation: Array) -> Array:
    """Unit vectors, one for each distinct statistic, whose inner products are the correlations."""
    known = np.isfinite(np.diag(correlation))
    known &= np.isfinite(correlation[:, known]).all(axis=1)
    correlation = np.where(np.outer(known, known), correlation, np.eye(len(known)))
    distinct = ~np.triu(np.abs(correlation) > SAME_STATISTIC, 1).any(axis=0)
    factor, pivots, rank, _ = linalg.lapack.dpstrf(
        correlation[np.ix_(distinct, distinct)], tol=ROUNDING, lower=True
    )
    axes = np.tril(factor[:, :rank])[np.argsort(pivots)]
    # Rounding decides ties between pivots. Turning the axes towards a fixed frame undoes that
    # choice, so the same family always meets the same directions.
    frame = np.random.default_rng(0).standard_normal(axes.shape)
    axes = axes @ linalg.polar(axes.T @ frame)[0]
    return axes / np.linalg.norm(axes, axis=1, keepdims=True)


@lru_cache(maxsize=2)
def _directions(dimensions: int) -> Array:
    """Evenly spread unit vectors, one a column."""
    # Few dimensions are filled evenly by few points; very many are limited by memory.
    power = 14 if dimensions <= 2 else 17 if dimensions <= 64 else 15
    points = qmc.Sobol(dimensions, seed=0).random_base2(power)
    normal = special.ndtri(points + 2.0**-31).T
    return np.ascontiguousarray(normal / np.linalg.norm(normal, axis=0), dtype=np.float32)


def _boundary_angles(axes: Array, i: int, directions: Array) -> Array:
    """How far axis `i` stays the nearest, along each of `directions` and its opposite."""
    # A reflection that takes axis i to the first coordinate leaves the rest perpendicular to it.
    mirror = axes[i].copy()
    mirror[0] += np.copysign(1, mirror[0])
    others = np.delete(axes, i, axis=0)
    across = (others - np.outer(others @ mirror, mirror / abs(mirror[0])))[:, 1:]
    along = (others @ axes[i])[:, None]
    slopes = np.vstack([across / (1 - along), -across / (1 + along)]).astype(np.float32)
    cotangents = slopes @ directions
    return np.arctan2(1, np.concatenate([cotangents.max(axis=0), -cotangents.min(axis=0)]))


def _nearest_axis_distribution(axes: Array) -> tuple[Array, Array]:
    """Cosines of the angle from a random direction to the nearest axis, and their chances."""
    count, rank = axes.shape
    directions = _directions(rank - 1)
    # Sobol' points are evenly spread in blocks of a power of 2.
    total = directions.shape[1]
    block = 2 ** max(int(np.ceil(np.log2(total / count))), 0)
    starts = np.arange(count) * block % total
    boundaries = np.concatenate(
        [_boundary_angles(axes, i, directions[:, at : at + block]) for i, at in enumerate(starts)]
    ).astype(float)
    step = boundaries.max() / ANGLES
    whole, part = np.divmod(boundaries / step, 1)
    ended = np.bincount(whole.astype(int), minlength=ANGLES + 1)
    partly = np.bincount(whole.astype(int), part, minlength=ANGLES + 1)
    still_nearest = (len(boundaries) - np.cumsum(ended) + partly)[:ANGLES]
    angles = (np.arange(ANGLES) + 0.5) * step
    weights = still_nearest * (np.sin(angles) / np.sin(angles[-1])) ** (rank - 2)
    return np.cos(angles), weights / weights.sum()
