"""Adjustments of p-values and confidence levels for a family of comparisons."""

from functools import lru_cache
from typing import Any

import numpy as np
from scipy.stats import studentized_range
from statsmodels.stats.multitest import fdrcorrection

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.fitting.pvalues import critical_value, upper_tail
from thurstone_glm.inference.single_step import LargestStatistic

ADJUSTMENTS = {
    "none": None,
    "bonferroni": "bonferroni",
    "holm": "holm",
    "sidak": "sidak",
    "fdr": "fdr",
    "bh": "fdr",
    "single-step": "single-step",
    "tukey": "tukey",
    "dunnett": "single-step",
}
OTHER_SPELLINGS = {"šidák": "sidak", "fdr-bh": "fdr", "singlestep": "single-step"}


def canonical_adjustment(name: Any) -> str | None:
    """One of bonferroni, holm, sidak, fdr, tukey and single-step, or None for no adjustment."""
    key = str(name).casefold().replace("_", "-").replace(" ", "-")
    key = OTHER_SPELLINGS.get(key, key)
    if key not in ADJUSTMENTS:
        raise unknown("adjustment", name, ADJUSTMENTS)
    return ADJUSTMENTS[key]


def adjust_pvalues(
    pvalues: Any, adjust: str | None, correlation: Array | None = None, df: float = np.inf
) -> Array:
    """Adjust the p-values of one family. A NaN stays NaN, and still counts as a comparison.

    Tukey's method is for all the pairs of some levels; the single-step method is for any family
    with a known `correlation`. Only they read `df`, and their p-values are two-sided.
    """
    method = canonical_adjustment(adjust)
    raw = np.array(pvalues, dtype=float)
    count = raw.size
    if method is None or count < 2:
        return raw
    known = np.nan_to_num(raw, nan=1.0)
    if method == "bonferroni":
        adjusted = count * known
    elif method == "sidak":
        with np.errstate(divide="ignore"):
            adjusted = -np.expm1(count * np.log1p(-known))
    elif method == "holm":
        # statsmodels' Holm runs the garbage collector, which takes longer than a whole table.
        order = np.argsort(known)
        adjusted = np.empty(count)
        adjusted[order] = np.maximum.accumulate(known[order] * np.arange(count, 0, -1))
    elif method == "fdr":
        adjusted = fdrcorrection(known)[1]
    elif method == "tukey":
        ranges = np.sqrt(2) * critical_value(1 - known, np.asarray(df))
        beyond = studentized_range.sf(np.minimum(ranges, 50), _levels(count), df)
        # SciPy's tail is 1 − cdf, so far out Bonferroni's bound is the more precise.
        adjusted = np.where(known < 1e-10, count * known, np.clip(beyond, known, count * known))
    else:
        adjusted = _largest_statistic(count, correlation, df).adjusted(known)
    return np.where(np.isnan(raw), np.nan, np.minimum(adjusted, 1))


def simultaneous_level(
    conf_int: float,
    adjust: str | None,
    count: int,
    correlation: Array | None = None,
    df: float = np.inf,
) -> float:
    """The level for each of `count` two-sided intervals that agrees with the adjusted p-values.

    Holm's method and the FDR have no matching intervals. Holm gets Bonferroni's level, and the
    FDR `conf_int` itself.
    """
    method = canonical_adjustment(adjust)
    if method in (None, "fdr") or count < 2:
        return conf_int
    if method == "sidak":
        return float(conf_int ** (1 / count))
    if method == "tukey":
        statistic = studentized_range.ppf(conf_int, _levels(count), df) / np.sqrt(2)
        return float(1 - 2 * upper_tail(statistic, np.asarray(df)))
    if method == "single-step":
        return 1 - _largest_statistic(count, correlation, df).unadjusted(1 - conf_int)
    return 1 - (1 - conf_int) / count


def _levels(pairs: int) -> int:
    """How many levels have this many pairs."""
    return round((1 + np.sqrt(1 + 8 * pairs)) / 2)


def _largest_statistic(count: int, correlation: Array | None, df: float) -> LargestStatistic:
    if correlation is None or np.shape(correlation) != (count, count):
        raise ValueError(
            f"The single-step adjustment needs a {count} × {count} correlation matrix."
        )
    return _distribution(np.asarray(correlation, dtype=float).tobytes(), count, df)


@lru_cache(maxsize=1)  # a table's p-values and its intervals ask in turn
def _distribution(correlation: bytes, count: int, df: float) -> LargestStatistic:
    return LargestStatistic(np.frombuffer(correlation).reshape(count, count), df)
