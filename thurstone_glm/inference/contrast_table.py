"""The table of `estimable` and `pairwise`: hypotheses, alternatives and multiplicity."""

from dataclasses import dataclass
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_probability
from thurstone_glm._types import Array
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.pvalues import upper_tail
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import (
    choose_method,
    frame,
    require_estimable,
)
from thurstone_glm.inference.multiplicity import (
    adjust_pvalues,
    canonical_adjustment,
    simultaneous_level,
)

COLUMNS = ["estimate", "se", "statistic", "df", "pvalue", "lower", "upper", "method"]


@dataclass
class Analysis:
    """How contrasts are to be tested; the fields are the arguments of `estimable`."""

    conf_int: float | None = 0.95
    adjust: str | None = None
    method: str | None = None
    df: float | None = None
    alternative: str = "two-sided"
    test: str = "difference"
    limit: float | None = None

    def __post_init__(self) -> None:
        if self.conf_int is not None:
            check_probability("conf_int", self.conf_int)
        self.adjust = canonical_adjustment(self.adjust)
        sides = ("two-sided", "greater", "less")
        self.alternative = check_choice("alternative", self.alternative, sides)
        self.test = check_choice("test", self.test, ("difference", "similarity"))
        if self.test == "difference" and self.limit is not None:
            raise ValueError("limit= belongs to a similarity test; pass test='similarity' too.")
        if self.test == "similarity":
            if not (isinstance(self.limit, Real) and 0 < self.limit < np.inf):
                raise ValueError(
                    "A similarity test needs limit=, the largest difference that does not "
                    f"matter, as a positive number; got {self.limit!r}."
                )
            if self.alternative != "two-sided":
                raise ValueError("For a one-sided limit, pass it as beta0 with alternative=.")
        if self.adjust in ("tukey", "single-step") and not self.two_sided:
            raise ValueError("Single-step adjustment is for two-sided differences; use 'holm'.")

    @property
    def two_sided(self) -> bool:
        return self.test == "difference" and self.alternative == "two-sided"

    def table(
        self, solution: Solution, rows: Array, index: pd.Index, **options: Any
    ) -> pd.DataFrame:
        """A row a contrast; `options` are those of `columns`."""
        require_estimable(solution, rows, index)
        return frame(self.columns(solution, rows, **options), index)

    def columns(
        self,
        solution: Solution,
        rows: Array,
        nulls: Array | float = 0.0,
        families: Array | None = None,
        all_pairs: bool = False,
    ) -> dict[str, Array]:
        """The figures of estimable contrasts, adjusted within each of `families`, by default one.

        Unless each family is `all_pairs` of some levels, Tukey's method is the single-step one.
        """
        method = choose_method(solution, self.method, self.df)
        functions = Functions(solution, rows, method, self.df)
        statistics, df, pvalues = self._test(functions, np.full(len(rows), nulls, dtype=float))
        levels = np.full(len(rows), self.conf_int or 0.95)
        # A posterior is a statement of belief, with no error rate to adjust.
        if self.adjust is not None and method != "posterior":
            adjust = "single-step" if self.adjust == "tukey" and not all_pairs else self.adjust
            families = np.zeros(len(rows)) if families is None else families
            for family in np.unique(families):
                members = np.flatnonzero(families == family)
                correlation = functions.correlation(members) if adjust == "single-step" else None
                dependence = correlation, df[members].min()
                pvalues[members] = adjust_pvalues(pvalues[members], adjust, *dependence)
                if self.conf_int is not None:
                    level = simultaneous_level(self.conf_int, adjust, len(members), *dependence)
                    levels[members] = level
        figures = functions.estimates, functions.errors, statistics, df, pvalues
        values = [*figures, *self._limits(functions, levels).T, functions.methods]
        return dict(zip(COLUMNS, values, strict=True))

    def _test(self, functions: Functions, nulls: Array) -> tuple[Array, Array, Array]:
        if self.limit is not None:
            # Two one-sided tests; the nearer limit decides.
            above, df = functions.statistics(nulls - self.limit)
            below, _ = functions.statistics(nulls + self.limit)
            statistics = np.where(above < -below, above, below)
            return statistics, df, upper_tail(np.minimum(above, -below), df)
        statistics, df = functions.statistics(nulls)
        if self.two_sided:
            return statistics, df, 2 * upper_tail(np.abs(statistics), df)
        pvalues = upper_tail(statistics if self.alternative == "greater" else -statistics, df)
        on_boundary = (statistics == 0) & np.isnan(functions.errors)
        return statistics, df, np.where(on_boundary, 1.0, pvalues)

    def _limits(self, functions: Functions, levels: Array) -> Array:
        if self.conf_int is None:
            return np.full((len(levels), 2), np.nan)
        if self.alternative == "two-sided":
            return functions.limits(levels)
        if (levels <= 0.5).any():
            raise ValueError("A one-sided interval needs conf_int above 0.5.")
        limits = functions.limits(2 * levels - 1)
        if self.alternative == "greater":
            limits[:, 1] = np.inf
        else:
            limits[:, 0] = -np.inf
        return limits
