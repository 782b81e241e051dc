"""The value of a covariate at which d′ reaches a target, such as a shelf life or a dose."""

from collections.abc import Callable, Mapping
from contextlib import suppress
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.pvalues import upper_tail
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import choose_method, require_estimable
from thurstone_glm.inference.solutions import part_of, solution_of

_SPANS_BEYOND = 2.0 ** np.arange(-3, 11)
_MOST_STEPS = 40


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
    curves = _Curves(solution, name, cells, float(dprime), choose_method(solution, method))
    return pd.DataFrame(curves.solve(alpha), margins.labels(cells, groups))


class _Curves:
    """Each group's d′ along the covariate. Methods take groups and values that broadcast."""

    def __init__(
        self, solution: Solution, name: str, cells: pd.DataFrame, target: float, method: str
    ) -> None:
        self.solution, self.name, self.cells = solution, name, cells
        self.target, self.method, self.part = target, method, part_of(solution)
        seen = self.part.design.table[name]
        self.low, self.high = float(seen.min()), float(seen.max())

    def rows(self, groups: Any, values: Any) -> Array:
        groups, values = np.broadcast_arrays(groups, values)
        cells = self.cells.take(groups.ravel()).assign(**{self.name: values.ravel()})
        rows = margins.marginal_rows(self.part.design, cells)
        return self.part.embed(rows, len(self.solution.names))

    def excess(self, groups: Array, values: Array) -> Array:
        return self.rows(groups, values) @ self.solution.params - self.target

    def scores(self, groups: Array, values: Array) -> Array:
        """The evidence that d′ is not the target, as a normal score, which is nearly linear."""
        functions = Functions(self.solution, self.rows(groups, values), self.method)
        statistics, df = functions.statistics(np.full(len(functions.rows), self.target))
        return np.nan_to_num(-ndtri(upper_tail(np.abs(statistics), df)), posinf=40)

    def domain(self) -> tuple[Array, float]:
        """Values over and beyond the data where the formula holds, and their lower bound."""
        span, groups = self.high - self.low, np.arange(len(self.cells))[:, None]
        values, bound = np.linspace(self.low, self.high, 33), -np.inf
        with suppress(ValueError):
            self.rows(groups, above := self.high + span * _SPANS_BEYOND)
            values = np.append(values, above)
        # A logarithm or a root allows only the second.
        for edge, below in (
            (-np.inf, self.low - span * _SPANS_BEYOND),
            (0.0, self.low * 2.0 ** -np.arange(1, 30, 2)),
        ):
            with suppress(ValueError):
                self.rows(groups, below)
                return np.union1d(below, values), edge
        return values, bound

    def solve(self, alpha: float) -> dict[str, Any]:
        (values, bound), groups = self.domain(), np.arange(len(self.cells))
        ends = self.rows(groups[:, None], [self.low, self.high])
        require_estimable(self.solution, ends, [self.name] * len(ends))
        excess = self.excess(groups[:, None], values).reshape(len(groups), -1)
        changes = np.diff(excess > 0)
        if not changes.any(axis=1).all():
            raise ValueError(
                f"The fitted d′ never reaches {self.target:g} along {self.name!r}. Choose a "
                "target within the range that tg.dprimes shows."
            )
        outside = np.maximum(self.low - values[1:], values[:-1] - self.high)
        steps = np.where(changes, np.where(outside < 0, -1, outside), np.inf).argmin(axis=1)
        pairs = np.array([steps, steps + 1])
        estimates = _roots(self.excess, groups, values[pairs])
        lower, upper = self._limits(estimates, values, pairs.ravel(), alpha).reshape(2, -1)
        return {
            "estimate": estimates,
            "lower": np.maximum(lower, bound),
            "upper": upper,
            "extrapolated": (estimates < self.low) | (estimates > self.high),
        }

    def _limits(self, estimates: Array, values: Array, places: Array, alpha: float) -> Array:
        """All lower limits and then all upper ones, from `places` outwards through `values`."""
        groups, signs = np.tile(np.arange(len(estimates)), 2), np.repeat([-1, 1], len(estimates))
        critical = -ndtri(alpha / 2)

        def beyond(groups: Array, values: Array) -> Array:
            return self.scores(groups, values) - critical

        ends, crossed = np.tile(estimates, (2, 2)), np.zeros(len(groups), dtype=bool)
        walking, places = np.arange(len(groups)), places.copy()
        while walking.size:
            paths = places[walking, None] + signs[walking, None] * np.arange(4)
            points = values.take(paths, mode="clip")
            found = beyond(groups[walking, None], points).reshape(points.shape)
            for column in range(points.shape[1]):
                going = ~crossed[walking]
                ends[:, walking[going]] = ends[1, walking[going]], points[going, column]
                crossed[walking] |= found[:, column] > 0
            places[walking] = paths[:, -1] + signs[walking]
            walking = np.flatnonzero(~crossed & (places >= 0) & (places < len(values)))
        limits = signs * np.inf
        limits[crossed] = _roots(beyond, groups[crossed], ends[:, crossed])
        return limits


def _roots(function: Callable[[Array, Array], Array], groups: Array, ends: Array) -> Array:
    """For each group, a root of ``function(groups, values)`` between its two `ends`."""
    if not groups.size:
        return np.empty(0)
    found = find_root(
        lambda values, groups: function(groups, values),
        tuple(np.sort(ends, axis=0)),
        args=(groups,),
        tolerances={"xrtol": 1e-13, "fatol": 1e-8},
        maxiter=_MOST_STEPS,
    )
    # If rounding has moved the root just outside, it is at the end that comes nearer to 0.
    nearer = np.choose(np.abs(found.f_bracket).argmin(axis=0), found.bracket)
    return np.where(np.isnan(found.x), nearer, found.x)
