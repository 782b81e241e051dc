"""The value of a covariate at which d′ reaches a target, such as a shelf life or a dose."""

from collections.abc import Callable, Mapping
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from scipy.optimize.elementwise import find_root
from scipy.special import ndtri

from thurstone_glm._checks import check_probability, listing
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.pvalues import upper_tail
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import choose_method, require_estimable
from thurstone_glm.inference.solutions import part_of, solution_of

_SPANS_BEYOND = 2.0 ** np.arange(-3, 11)
_MOST_STEPS = 40
_CERTAIN = 40  # the normal score of a p-value that has underflowed
_HALVINGS = 24  # from the furthest of those spans, to within 1e-4 of a span
_LARGEST_GROWTH = 1e10  # of a term beyond the data; past it lies a pole or an overflow
_MOST_JUMPS = 4  # in one step of the search; closer values leave only small jumps
_BESIDE = 0.02  # of the gap between two tested values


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
    if name in design.levels or name in groups or name in margins.settings(design, at):
        raise ValueError(f"{name!r} must be a numeric covariate, and not be in by= or at=.")
    least = 0 if solution.floored else -np.inf
    if not (isinstance(dprime, Real) and least < dprime < np.inf):
        raise ValueError(f"The target dprime must be a number above {least}, not {dprime!r}.")
    alpha = 1 - check_probability("conf_int", conf_int)
    cells = margins.grid(design, groups, at)
    curves = _Curves(solution, name, cells, float(dprime), choose_method(solution, method))
    index = margins.labels(cells, groups)
    return pd.DataFrame(curves.solve(alpha, index), index)


class _Curves:
    """Each group's d′ along the covariate. Methods take groups and values that broadcast."""

    def __init__(
        self, solution: Solution, name: str, cells: pd.DataFrame, target: float, method: str
    ) -> None:
        self.solution, self.name, self.cells = solution, name, cells
        self.target, self.method, self.part = target, method, part_of(solution)
        self.tested = np.unique(self.part.design.table[name].to_numpy(float))
        self.low, self.high = self.tested[[0, -1]]
        self.groups = np.arange(len(cells))
        self.ends = self.rows(self.groups[:, None], [self.low, self.high])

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
        return np.nan_to_num(-ndtri(upper_tail(np.abs(statistics), df)), posinf=_CERTAIN)

    def holds(self, values: Any) -> bool:
        """Whether the formula can be evaluated at all these values."""
        try:
            rows = np.abs(self.rows(self.groups[:, None], values))
        except ValueError:
            return False
        sizes = np.abs(self.ends).max(axis=0)
        return bool(((rows <= _LARGEST_GROWTH * sizes) | (sizes == 0)).all())

    def towards_edge(self, start: float, values: Array) -> Array:
        """Values from `start` up to the edge of the formula's domain, which `values` pass."""
        inside, outside, found = start, values[-1], []
        for _ in range(_HALVINGS):
            if self.holds(middle := (inside + outside) / 2):
                found.append(inside := middle)
            else:
                outside = middle
        return np.append(values[np.abs(values - start) < abs(inside - start)], found)

    def domain(self) -> tuple[Array, float]:
        """Values over and beyond the data where the formula holds, and their lower bound."""
        steps, bound = (self.high - self.low) * _SPANS_BEYOND, -np.inf
        if not self.holds(above := self.high + steps):
            above = self.towards_edge(self.high, above)
        # Logarithms, roots and reciprocals do not pass through 0.
        if not self.holds(np.append(below := self.low - steps, min(self.low, 0))):
            positive = self.low * 2.0 ** -np.arange(1, 30, 2)
            if self.low >= 0 and self.holds(positive):
                below, bound = positive, 0.0
            else:
                below = self.towards_edge(self.low, below)
        return np.unique([*below, *np.linspace(self.low, self.high, 33), *above]), bound

    def solve(self, alpha: float, index: pd.Index) -> dict[str, Any]:
        require_estimable(self.solution, self.ends, [self.name] * len(self.ends))
        (values, bound), groups = self.domain(), self.groups
        excess = self.excess(groups[:, None], values).reshape(len(groups), -1)
        changes = np.diff(excess > 0)
        outside = np.maximum(self.low - values[1:], values[:-1] - self.high)
        while (reached := changes.any(axis=1)).all():
            steps = np.where(changes, np.where(outside < 0, -1, outside), np.inf).argmin(axis=1)
            pairs = np.array([steps, steps + 1])
            estimates = _roots(self.excess, groups, values[pairs])
            # The sign changes at a pole too.
            poles = np.abs(self.excess(groups, estimates)) > np.abs(excess[groups, steps]) + 1
            if not poles.any():
                break
            changes[poles, steps[poles]] = False
        else:
            place = f" for {listing(index[~reached])}" * bool(reached.any())
            raise ValueError(
                f"The fitted d′ never reaches {self.target:g} along {self.name!r}{place}. Choose "
                "a target within the range that tg.dprimes shows"
                + (", or list the other groups in at=." if place else ".")
            )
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
        if self.method == "likelihood":
            ends[:, crossed] = self._between_jumps(beyond, groups[crossed], ends[:, crossed])
        limits[crossed] = ends[0, crossed]
        smooth = crossed & (ends[0] != ends[1])
        limits[smooth] = _roots(beyond, groups[smooth], ends[:, smooth])
        return limits

    def _between_jumps(
        self, beyond: Callable[[Array, Array], Array], groups: Array, ends: Array
    ) -> Array:
        """Narrow each limit's bracket to one side of a tested value, or to that value itself.

        A curve as steep as a step can cross anywhere between two tested values, so the evidence
        jumps at them. A search for a root would close in on a jump with ever steeper fits.
        """
        probes = [(at, points) for at, pair in enumerate(ends.T) for points in self._probes(*pair)]
        if not probes:
            return ends
        owners, values = map(np.array, zip(*probes, strict=True))
        found = beyond(groups[owners, None], values).reshape(values.shape)
        for at, points, (before, on, after) in zip(owners, values, found, strict=True):
            inner, outer = ends[:, at]
            if inner == outer:
                continue
            if before <= 0 < on < _CERTAIN / 2 and after - on < (on - before) / 4:
                inner = outer = points[1]
            for point, score in zip(points, (before, on, after), strict=True):
                if (point - inner) * (outer - point) > 0:
                    inner, outer = (inner, point) if score > 0 else (point, outer)
            ends[:, at] = inner, outer
        return ends

    def _probes(self, inner: float, outer: float) -> list[Array]:
        """Just before, on and just after each tested value in a bracket, going outwards."""
        side = 1 if outer > inner else -1
        near = np.flatnonzero(np.abs(self.tested - (inner + outer) / 2) < abs(outer - inner) * 0.51)
        if len(near) > _MOST_JUMPS:
            return []
        gaps = [np.diff(self.tested[max(place - 1, 0) : place + 2]).min() for place in near]
        points = self.tested[near, None] + _BESIDE * np.outer(gaps, [-side, 0, side])
        within = (points >= self.low) & (points <= self.high)
        return [
            row
            for row, inside in zip(points, within, strict=True)
            if inside.all() or self.holds(row)
        ][::side]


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
