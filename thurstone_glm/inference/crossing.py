"""The value of a covariate at which d′ reaches a target, such as a shelf life or a dose."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize import brentq

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.pvalues import upper_tail
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import choose_method, require_estimable
from thurstone_glm.inference.solutions import part_of, solution_of

_SPANS_BEYOND = 2.0 ** np.arange(-3, 11)


def crossing(
    fit: Any,
    covariate: str,
    dprime: float,
    *,
    by: margins.Names = None,
    at: Mapping[str, Any] | None = None,
    conf_int: float = 0.95,
    method: str | None = None,
) -> pd.DataFrame:
    """The value of a covariate at which d′ reaches a target.

    The interval holds the neighbouring values at which a test does not reject that d′ is the
    target. With ``method="wald"`` it is Fieller's.

    Parameters
    ----------
    fit : results
        Of a model with a formula, in which the covariate may be transformed.
    covariate : str
        The column, such as days of storage or dose.
    dprime : float
        The target.
    by, at, conf_int, method
        As for `dprimes`, but without `by` the other factors are averaged.

    Returns
    -------
    DataFrame
        ``estimate``, ``lower`` and ``upper`` in the covariate's units, and whether the estimate
        is ``extrapolated``. Of several crossings, it is the first within the data. A limit
        is infinite if the trend is too weak to give one.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"days": [10, 20, 30, 40], "correct": [22, 27, 35, 44]}
    >>> fit = tg.glm("correct ~ days", study, "triangle", total=60).fit()
    >>> tg.crossing(fit, "days", 1.5).round(1)
         estimate  lower  upper  extrapolated
    all      23.9   16.9   29.8         False
    """
    solution = solution_of(fit)
    design = part_of(solution).design
    (name,) = margins.variable_names(design, covariate)
    groups = margins.variable_names(design, by)
    groups += [other for other in margins.varied(design, at) if other not in groups]
    if name in design.levels or name in groups or name in (at or {}):
        raise ValueError(f"{name!r} must be a numeric covariate, and not be in by= or at=.")
    least = 0 if solution.floored else -np.inf
    if not (isinstance(dprime, Real) and least < dprime < np.inf):
        raise ValueError(f"The target dprime must be a number above {least}, not {dprime!r}.")
    alpha = 1 - check_probability("conf_int", conf_int)
    cells = margins.grid(design, groups, at)
    curves = [
        _Curve(solution, name, cells.iloc[[row]], float(dprime), choose_method(solution, method))
        for row in range(len(cells))
    ]
    return pd.DataFrame([curve.solve(alpha) for curve in curves], margins.labels(cells, groups))


class _Curve:
    """One group's d′ along the covariate."""

    def __init__(
        self, solution: Solution, name: str, cell: pd.DataFrame, target: float, method: str
    ) -> None:
        self.solution, self.name, self.cell = solution, name, cell
        self.target, self.method, self.part = target, method, part_of(solution)
        seen = self.part.design.table[name]
        self.low, self.high = float(seen.min()), float(seen.max())

    def rows(self, values: Any) -> Array:
        values = np.atleast_1d(values)
        cells = self.cell.iloc[np.zeros(len(values), dtype=int)].assign(**{self.name: values})
        rows = margins.marginal_rows(self.part.design, cells)
        return self.part.embed(rows, len(self.solution.names))

    def excess(self, values: Any) -> Array:
        return self.rows(values) @ self.solution.params - self.target

    def pvalues(self, values: Any) -> Array:
        functions = Functions(self.solution, self.rows(values), self.method)
        statistics, df = functions.statistics(np.full(len(functions.rows), self.target))
        return 2 * upper_tail(np.abs(statistics), df)

    def domain(self) -> tuple[Array, float]:
        """Values over and beyond the data where the formula holds, and their lower bound."""
        span = self.high - self.low
        values, bound = np.linspace(self.low, self.high, 33), -np.inf
        with suppress(ValueError):
            self.rows(above := self.high + span * _SPANS_BEYOND)
            values = np.append(values, above)
        # A logarithm or a root allows only the second.
        for edge, below in (
            (-np.inf, self.low - span * _SPANS_BEYOND),
            (0.0, self.low * 2.0 ** -np.arange(1, 30, 2)),
        ):
            with suppress(ValueError):
                self.rows(below)
                return np.union1d(below, values), edge
        return values, bound

    def solve(self, alpha: float) -> dict[str, Any]:
        values, bound = self.domain()
        require_estimable(self.solution, self.rows([self.low, self.high]), [self.name] * 2)
        changes = np.flatnonzero(np.diff(self.excess(values) > 0))
        if not changes.size:
            raise ValueError(
                f"The fitted d′ never reaches {self.target:g} along {self.name!r}. Choose a "
                "target within the range that tg.dprimes shows."
            )
        outside = np.maximum(self.low - values[changes + 1], values[changes] - self.high)
        step = changes[np.argmin(np.where(outside < 0, -1, outside))]
        estimate = self._root(self.excess, values[step], values[step + 1])
        below, above = values[: step + 1][::-1], values[step + 1 :]
        return {
            "estimate": estimate,
            "lower": self._limit(estimate, below, alpha, bound),
            "upper": self._limit(estimate, above, alpha, np.inf),
            "extrapolated": not self.low <= estimate <= self.high,
        }

    def _limit(self, estimate: float, outwards: Array, alpha: float, bound: float) -> float:
        path = np.append(estimate, outwards)
        for first in range(1, len(path), 8):
            rejected = first + np.flatnonzero(self.pvalues(path[first : first + 8]) < alpha)
            if rejected.size:
                ends = path[rejected[0] - 1], path[rejected[0]]
                return self._root(lambda value: self.pvalues(value) - alpha, *ends)
        return bound

    def _root(self, function: Callable[[Any], Array], one: float, other: float) -> float:
        return brentq(lambda value: function(value)[0], one, other, xtol=1e-8 * abs(one - other))
