"""Estimates, intervals and tests of linear functions of a fit's parameters, by each method."""

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.fitting.pvalues import critical_value, upper_tail
from thurstone_glm.fitting.solution import Solution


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
            return np.where(ruled_out(self.solution, self.rows, nulls), np.nan, scores), df
        gaps = self.estimates - nulls
        with np.errstate(divide="ignore", invalid="ignore"):
            statistics = np.where((gaps == 0) & (self.errors == 0), 0, gaps / self.errors)
        if self.profiled.any():
            statistics[self.profiled], df[self.profiled] = self.solution.signed_roots(
                self.rows[self.profiled], nulls[self.profiled]
            )
        return statistics + 0.0, df

    def against_zero(self) -> tuple[Array, Array]:
        """Signed statistics against 0, and their two-sided p-values."""
        statistics, df = self.statistics(np.zeros(len(self.rows)))
        return statistics, 2 * upper_tail(np.abs(statistics), df)

    def correlation(self, members: Array) -> Array:
        """Of these estimates; a direction without a standard error counts as a typical one."""
        solution = self.solution
        working, variances = solution.working(self.rows[members]), solution.covariance.diagonal()
        typical = np.median(variances[variances > 1e-12]) if (variances > 1e-12).any() else 1.0
        vague = working @ solution.undetermined
        covariance = working @ solution.covariance @ working.T + typical * vague @ vague.T
        spread = np.sqrt(covariance.diagonal())
        spread[spread == 0] = 1
        correlation = covariance / spread / spread[:, None]
        np.fill_diagonal(correlation, 1)
        return correlation


def ruled_out(solution: Solution, rows: Array, nulls: Array) -> Array:
    """The nulls on the floor, where a prior has no mass, so that the draws say nothing of them."""
    if solution.nonnegative is None:
        return np.zeros(len(rows), dtype=bool)
    weights = combine(rows, solution.nonnegative)
    return (nulls == 0) & ((weights > 0).any(axis=1) != (weights < 0).any(axis=1))
