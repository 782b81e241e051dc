"""Tests and intervals for linear functions of a fit's parameters, by each method."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from thurstone_glm._checks import check_choice, listing
from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.fitting.pvalues import critical_value, ratio_pvalue
from thurstone_glm.fitting.solution import Solution

METHODS = ("likelihood", "wald", "posterior")


def choose_method(solution: Solution, method: str | None, df: float | None = None) -> str:
    """The method that the arguments ask for, if this fit has it."""
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be a positive number, not {df!r}.")
    if method is None:
        method = solution.default_method if df is None else "wald"
    method = check_choice("method", method, METHODS)
    if df is not None and method != "wald":
        raise ValueError("df= applies to Wald inference only; pass method='wald', or leave it out.")
    if method == "likelihood" and solution.likelihood is None:
        raise ValueError(f"This fit has no likelihood; use method={solution.default_method!r}.")
    if method == "posterior" and solution.draws is None:
        raise ValueError("method='posterior' needs the results of .sample().")
    return method


def require_estimable(solution: Solution, rows: Array, labels: Any) -> None:
    """Refuse the functions that the design does not determine."""
    if not (known := solution.estimable(rows)).all():
        refused = [label for label, fine in zip(labels, known, strict=True) if not fine]
        raise ValueError(
            f"The design cannot estimate {listing(refused)}: it is not estimable, because it "
            "needs a cell without data or aliased terms. Ask about the cells that were tested, "
            "or drop a term from the formula."
        )


class Functions:
    """Linear functions of a fit's parameters, a row each, under one method of inference.

    A row at chance or at 100% has no Wald inference, and gets the likelihood's instead.
    """

    def __init__(
        self, solution: Solution, rows: Array, method: str, df: float | None = None
    ) -> None:
        self.solution, self.rows = solution, rows
        self.draws = None
        self.wald_df = np.full(len(rows), solution.wald_df if df is None else df, dtype=float)
        if method == "posterior":
            assert solution.draws is not None
            self.draws = solution.draws @ rows.T
            self.estimates, self.errors = self.draws.mean(axis=0), self.draws.std(axis=0, ddof=1)
        else:
            self.estimates, self.errors = solution.estimates(rows), solution.standard_errors(rows)
        lacking = np.isnan(self.errors) & (solution.likelihood is not None)
        self.profiled = lacking | (method == "likelihood")
        self.methods = np.where(self.profiled, "likelihood", method)

    def limits(self, conf_int: Array | float) -> Array:
        """Two-sided intervals, (rows, 2)."""
        level = np.broadcast_to(conf_int, len(self.rows))
        if self.draws is not None:
            pairs = zip(self.draws.T, (1 + level) / 2, strict=True)
            return np.array([np.quantile(draws, [1 - share, share]) for draws, share in pairs])
        critical = critical_value(level, self.wald_df)
        limits = self.estimates[:, None] + np.outer(critical * self.errors, [-1, 1])
        if self.profiled.any():
            limits[self.profiled] = self.solution.limits(
                self.rows[self.profiled], level[self.profiled]
            )
        return limits

    def statistics(self, nulls: Array) -> tuple[Array, Array]:
        """Signed statistics against `nulls`, and the degrees of freedom of their t."""
        df = self.wald_df.copy()
        if self.draws is not None:
            # The normal score of the posterior's share above the null, kept short of certainty.
            above = (self.draws > nulls).sum(axis=0) + (self.draws == nulls).sum(axis=0) / 2
            scores = ndtri((above + 0.5) / (len(self.draws) + 1))
            return np.where(_ruled_out(self.solution, self.rows, nulls), np.nan, scores), df
        gaps = self.estimates - nulls
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = np.where((gaps == 0) & (self.errors == 0), 0, gaps / self.errors)
        if self.profiled.any():
            statistics[self.profiled], df[self.profiled] = self.solution.signed_roots(
                self.rows[self.profiled], nulls[self.profiled]
            )
        return statistics + 0.0, df

    def correlation(self) -> Array:
        """Of the estimates; a direction without a standard error counts as a typical one."""
        solution = self.solution
        working, variances = solution.working(self.rows), solution.covariance.diagonal()
        typical = np.median(variances[variances > 1e-12]) if (variances > 1e-12).any() else 1.0
        vague = working @ solution.undetermined
        covariance = working @ solution.covariance @ working.T + typical * vague @ vague.T
        spread = np.sqrt(covariance.diagonal())
        spread[spread == 0] = 1
        correlation = covariance / spread / spread[:, None]
        np.fill_diagonal(correlation, 1)
        return correlation


def _ruled_out(solution: Solution, rows: Array, nulls: Array) -> Array:
    """The nulls on the floor, where a prior has no mass, so that the draws say nothing of them."""
    if solution.nonnegative is None:
        return np.zeros(len(rows), dtype=bool)
    weights = combine(rows, solution.nonnegative)
    return (nulls == 0) & ((weights > 0).any(axis=1) != (weights < 0).any(axis=1))


def joint(
    solution: Solution, rows: Array, nulls: Array, method: str, df: float | None = None
) -> dict[str, Any]:
    """The test of all rows at once: the likelihood ratio, or Wald's χ² or, with error df, F."""
    if _ruled_out(solution, rows, nulls).any():
        raise ValueError("The prior keeps d′ above 0, so its draws cannot test d′ = 0. Use .fit().")
    working, targets = solution.independent(rows, nulls)
    rank = len(working)
    lacking = Boundary(solution.undetermined).loadings(working).any()
    if method == "likelihood" or (lacking and solution.likelihood is not None):
        deviance = solution.joint_deviance(rows, nulls)[0]
        pvalue = solution.ratio_pvalue(deviance, rank, rows)
        return {"statistic": deviance, "df": rank, "pvalue": pvalue, "method": "likelihood"}
    gaps = working @ solution.maximum.point - targets
    covariance = working @ solution.covariance @ working.T
    if lacking or np.linalg.matrix_rank(covariance, hermitian=True) < rank:
        raise ValueError("These contrasts have a singular covariance; test fewer at once.")
    chi_square = float(gaps @ np.linalg.solve(covariance, gaps))
    return wald_test(chi_square, rank, solution.wald_df if df is None else df) | {"method": method}


def wald_test(chi_square: float, rank: int, df: float) -> dict[str, Any]:
    """Wald's χ², or with finite error `df`, its F."""
    statistic = chi_square if np.isinf(df) else chi_square / max(rank, 1)
    return {"statistic": statistic, "df": rank, "pvalue": ratio_pvalue(chi_square, rank, df)}


def frame(columns: dict[str, Any], index: Any) -> pd.DataFrame:
    """A table of results, without negative zeros."""
    tidy = {
        name: values + 0.0 if np.asarray(values).dtype.kind == "f" else values
        for name, values in columns.items()
    }
    return pd.DataFrame(tidy, index)
