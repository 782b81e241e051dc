"""The one rule by which a product is called different, similar or inconclusive."""

from typing import Any, Literal

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.inference import binomial
from thurstone_glm.inference.contrast_table import Analysis

# Exact binomial tests of the counts; likelihood-ratio tests in the model; or the counts for a
# difference, and both for similarity.
Tests = Literal["exact", "model", "both"]


def significant(pvalues: Any, alpha: float) -> Any:
    """Whether a test rejects; one that was not made, whose p is NaN, does not."""
    return pvalues <= alpha * binomial.ROUNDING


def verdicts(p_difference: Array, p_similarity: Array, alpha: float) -> Array:
    """Similar if d′ is shown to be within the limit, else different if shown to be above 0.

    Both can hold. The limit is the largest difference that does not matter, so a difference
    that is real but within it is similar. Each wrong verdict has a probability of at most alpha.
    """
    shown = [significant(p_similarity, alpha), significant(p_difference, alpha)]
    return np.select(shown, ["similar", "different"], "inconclusive")


def pvalues(
    tests: Tests, solution: Any, table: pd.DataFrame, rows: Array, limit: float | None
) -> tuple[Array, Array]:
    """The p-values of difference and of similarity for a d′ table, whose `rows` these are."""
    link, counts = solution.link, table[["correct", "total"]].to_numpy(float).T

    def exact(null: float, side: str) -> Array:
        test = "difference" if side == "greater" else "similarity"
        return binomial.tail(counts[0], counts[1], link.inverse(null), test)

    def model(null: float, side: str) -> Array:
        test = Analysis(conf_int=None, alternative=side)
        return test.columns(solution, rows, null)["pvalue"]

    chosen = {"exact": [exact], "model": [model], "both": [exact, model]}[tests]
    difference = chosen[0](0.0, "greater")
    if limit is None:
        return difference, np.full(len(rows), np.nan)
    # Where d′ has a sign, one far below 0 is a difference too, and must be ruled out as well.
    bounds = [(limit, "less"), (-limit, "greater")][: 1 if solution.floored else 2]
    return difference, np.max([test(*bound) for test in chosen for bound in bounds], axis=0)


def doubts(table: pd.DataFrame, chance: float) -> list[str]:
    """A caution for each count far below chance."""
    correct, total = table[["correct", "total"]].fillna(0).to_numpy(float).T
    unlikely = binomial.far_below_chance(correct, total, chance)
    return [binomial.DOUBT if is_unlikely else "" for is_unlikely in unlikely]


def explain(row: Any, limit: float | None, alpha: float, has_reference: bool) -> str:
    """The reason for the verdict in a row of the d′ table."""
    detected = significant(row.p_difference, alpha)
    if row.verdict == "similar":
        if detected:
            return f"A difference was detected, but it is smaller than the limit, d′ = {limit:.3g}."
        return f"Any difference is smaller than the limit, d′ = {limit:.3g}."
    if row.verdict == "different":
        if limit is None:
            return "A difference was detected."
        if row.upper <= limit:
            return "A difference was detected, and it was not shown to be within the limit."
        size = "is" if row.lower > limit else "may be"
        return f"A difference was detected, and it {size} larger than the limit."
    if row.upper < 0:
        also = ", and which sample is the reference" * has_reference
        return (
            f"The answers ran the opposite way to the one tested. Check how they are coded{also}."
        )
    if limit is None:
        return "No difference was detected. That does not show similarity, which needs a limit."
    return "No difference was detected, but one as large as the limit is not ruled out."
