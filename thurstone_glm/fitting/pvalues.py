"""The reference distributions of test statistics."""

from math import comb

import numpy as np
from scipy.special import chdtrc, fdtrc, ndtr, ndtri, stdtr, stdtrit

from thurstone_glm._types import Array


def upper_tail(statistics: Array, df: Array) -> Array:
    """P(T > statistic) for Student's t, or the normal where `df` is infinite."""
    return np.where(np.isinf(df), ndtr(-statistics), stdtr(df, -statistics))


def critical_value(conf_int: Array | float, df: Array) -> Array:
    """The t, or where `df` is infinite the z, that bounds a two-sided interval."""
    upper = (1 + np.asarray(conf_int)) / 2
    return np.where(np.isinf(df), ndtri(upper), stdtrit(df, upper))


def ratio_pvalue(chi_square: float, rank: int, df: float = np.inf, *, bounded: int = 0) -> float:
    """The p-value of a χ² on `rank`, or with finite error `df`, of the F that is χ² / rank.

    Of the `rank` parameters, `bounded` are null on a bound, as a variance of 0 is. Each of
    those adds its degree of freedom half of the time (Self and Liang 1987).
    """
    if not rank or chi_square <= 0:
        return 1.0
    ranks = np.arange(max(rank - bounded, 1), rank + 1)
    shares = [comb(bounded, rank - free) / 2**bounded for free in ranks]
    tails = chdtrc(ranks, chi_square) if np.isinf(df) else fdtrc(ranks, df, chi_square / ranks)
    return float(tails @ shares)
