"""The fitted probability of a Thurstonian regression, over its data."""

import re
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator

from thurstone_glm._checks import check_probability, unknown
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.inference.linear import choose_method
from thurstone_glm.plots import canvas
from thurstone_glm.plots.forest import forest
from thurstone_glm.plots.points import MOST_BANDS, Curve, Points, draw_curves, level_grid

_KNOTS, _STEPS_A_KNOT = 21, 10
_FEW_VALUES = 4


class Regression:
    """A fit's variables: those of its formula, or else the columns of its model matrix."""

    def __init__(self, fit: Any) -> None:
        self.solution, model = fit.solution, fit.model
        self.link, self.part = self.solution.link, self.solution.parts.get("dprime")
        # With random effects, the data follow the judges' mean rather than the median judge.
        self.fitted = np.asarray(fit.predict()) if getattr(model, "terms", None) else None
        rows, weights = model.rows, getattr(model, "iweights", 1)
        self.correct, self.total = rows.correct * weights, (rows.correct + rows.wrong) * weights
        offset = rows.extras.get("offset")
        self.offset = np.broadcast_to(0.0 if offset is None else offset, self.total.shape)
        self.matrix = rows.exog
        if self.part is not None:
            design = self.part.design
            self.table = design.table[design.variables]
            self.covariates = [name for name in design.variables if name not in design.levels]
        else:
            self.table = pd.DataFrame(
                self.matrix, columns=self.solution.names[: self.matrix.shape[1]]
            )
            self.covariates = [name for name, column in self.table.items() if column.nunique() > 2]

    def names(self, names: margins.Names) -> list[str]:
        """The variables that `names` stand for."""
        if self.part is not None:
            return margins.variable_names(self.part.design, names)
        found = [names] if isinstance(names, str) else list(names or ())
        if strangers := [name for name in found if name not in self.table]:
            raise unknown("column of the model matrix", strangers[0], self.table)
        return found

    def cells(self, by: list[str], at: Mapping[str, Any] | None) -> pd.DataFrame:
        """The combinations of `by` that occur, crossed with `at`."""
        if self.part is not None:
            return margins.grid(self.part.design, by, at)
        if at:
            raise ValueError("at= needs a fit from a formula.")
        first = group_rows((self.table[name] for name in by), len(self.table)).first
        return self.table.iloc[first][by].reset_index(drop=True)

    def rows(self, cells: pd.DataFrame) -> Array:
        """Rows over the parameters, with the variables that `cells` lacks averaged out."""
        if self.part is not None:
            rows = margins.marginal_rows(self.part.design, cells)
            return self.part.embed(rows, len(self.solution.names))
        means = np.average(self.matrix, 0, self.total)
        filled = pd.DataFrame(np.tile(means, (len(cells), 1)), columns=self.table.columns)
        filled[cells.columns] = cells.to_numpy()
        return self.widen(filled.to_numpy())

    def widen(self, matrix: Array) -> Array:
        return np.pad(matrix, [(0, 0), (0, len(self.solution.names) - matrix.shape[1])])

    def members(self, cell: Mapping[Any, Any]) -> Array:
        """Which rows of the data have these values."""
        matches = (np.asarray(self.table[name] == value) for name, value in cell.items())
        return np.all([self.total > 0, *matches], axis=0)

    def is_continuous(self) -> bool:
        """Whether the formula has a value between the rows, as ``x - x.mean()`` has not."""
        covariates = self.table[self.covariates].astype(float)
        between = covariates.min() + (covariates.max() - covariates.min()) / np.pi
        try:
            self.rows(between.to_frame().T)
        except ValueError:
            return False
        return True

    def is_logged(self, name: str) -> bool:
        """Whether the formula takes the covariate's logarithm."""
        uses = {} if self.part is None else self.part.design.uses
        logged = any(re.search(r"\blog\w*\(", code) for code, used in uses.items() if name in used)
        return logged and self.table[name].min() > 0

    @property
    def outcome(self) -> str:
        return (
            "Proportion of positive answers" if self.link.needs_reference else "Proportion correct"
        )


def curves(
    regression: Regression,
    ax: Axes | None,
    *,
    x: str | None = None,
    by: margins.Names = None,
    at: Mapping[str, Any] | None = None,
    conf_int: float | None = 0.95,
    method: str | None = None,
) -> Axes:
    """A curve along the covariate `x` for each combination of `by`, with a pointwise band."""
    x, names = _roles(regression, x, by, at or {})
    cells = regression.cells(names, at)
    method = choose_method(regression.solution, method)
    level = None if conf_int is None else check_probability("conf_int", conf_int)
    level = level if len(cells) <= MOST_BANDS else None
    drawn = [
        _curve(regression, x, name, cells.iloc[[number]], method, level)
        for number, name in enumerate(margins.labels(cells, names))
    ]
    ax = canvas.axes(ax)
    if regression.is_logged(x):
        canvas.log_axis(ax.xaxis, regression.table[x].min(), regression.table[x].max())
    _finish(ax, regression, drawn, canvas.heading(names), canvas.literal(x))
    return ax


def _roles(
    regression: Regression, x: str | None, by: margins.Names, at: Mapping[str, Any]
) -> tuple[str, list[str]]:
    """The covariate along the axis, and the variables that tell the curves apart."""
    counts, held = regression.table.nunique(), regression.names(list(at))
    free = [name for name in regression.covariates if name not in held]
    x = counts[free].idxmax() if x is None else regression.names(x)[0]
    if x not in free:
        raise ValueError(f"x must be a numeric covariate that at= does not hold, not {x!r}.")
    names = regression.names(by)
    if by is None:
        few = (counts > 1) & (~counts.index.isin(free) | (counts <= _FEW_VALUES))
        names = [name for name in counts.index[few] if name not in (x, *held)]
    if x in names:
        raise ValueError(f"{x!r} is on the horizontal axis, so it cannot be in by= too.")
    listed = [name for name, value in zip(held, at.values(), strict=True) if np.ndim(value)]
    return x, list(dict.fromkeys(names + listed))


def _curve(
    regression: Regression, x: str, name: Any, cell: pd.DataFrame, method: str, level: float | None
) -> Curve:
    """One cell's curve, over the range in which it was tested."""
    own = regression.members({variable: column.iloc[0] for variable, column in cell.items()})
    levels, total = regression.table[x].to_numpy(float), regression.total[own]
    tested = levels[own] if np.unique(levels[own]).size > 1 else levels
    grid = level_grid(tested, regression.is_logged(x), (_KNOTS - 1) * _STEPS_A_KNOT + 1)
    rows = regression.rows(cell.iloc[np.zeros(len(grid), int)].assign(**{x: grid}))
    offset = np.zeros(len(grid))
    if own.any():  # the curve takes the mean offset of the data beside it
        places, sums, trials = Points.of(levels[own], regression.offset[own] * total, total)
        offset = np.interp(grid, places, sums / trials)
    points, expected = Points.of(levels[own], regression.correct[own], total), None
    if regression.fitted is not None:
        expected = Points.of(levels[own], regression.fitted[own] * total, total)
    return Curve(name, grid, *_along(regression, rows, offset, method, level), points, expected)


def _along(
    regression: Regression, rows: Array, offset: Array, method: str, conf_int: float | None
) -> tuple[Array, Array | None]:
    """The probability at each row, and its limits."""
    solution, link = regression.solution, regression.link
    if not solution.estimable(rows).all():
        return np.full(len(rows), np.nan), None
    eta = Functions(solution, rows, method).estimates + offset
    if conf_int is None:
        return link.inverse(np.clip(eta, -40, 40)), None
    # Limits are costly and vary smoothly, so they are found at knots.
    knots = np.arange(0, len(rows), _STEPS_A_KNOT)
    limits = Functions(solution, rows[knots], method).limits(conf_int)
    between = PchipInterpolator(knots, np.clip(limits, -40, 40))(np.arange(len(rows)))
    p, (lower, upper) = link.inverse(np.clip(eta, -40, 40)), link.inverse(between.T + offset)
    return p, np.column_stack([np.minimum(lower, p), np.maximum(upper, p)])


def against_predictor(regression: Regression, ax: Axes | None, *, conf_int: Any = None) -> Axes:
    """The link and the data along the linear predictor, which suits any model matrix.

    The link is known, so there is no band at any `conf_int`.
    """
    eta = regression.widen(regression.matrix) @ regression.solution.params + regression.offset
    grid = level_grid(eta, False, 200)
    own = regression.members({})
    points = Points.of(eta[own].round(9), regression.correct[own], regression.total[own])
    ax = canvas.axes(ax)
    curve = Curve("", grid, regression.link.inverse(grid), None, points)
    _finish(ax, regression, [curve], "", "Linear predictor, on the d′ scale")
    return ax


def proportions(
    regression: Regression,
    ax: Axes | None,
    *,
    by: margins.Names = None,
    at: Mapping[str, Any] | None = None,
    conf_int: float = 0.95,
    method: str | None = None,
) -> Axes:
    """Each cell's fitted probability with its interval, for fits that have no d′ to show."""
    varies = [name for name, count in regression.table.nunique().items() if count > 1]
    names = varies if by is None else regression.names(by)
    cells = regression.cells(names, at)
    solution, rows = regression.solution, regression.rows(cells)
    functions = Functions(solution, rows, choose_method(solution, method))
    limits = functions.limits(check_probability("conf_int", conf_int))
    figures = regression.link.inverse(
        np.clip(np.column_stack([functions.estimates, limits]), -40, 40)
    )
    table = pd.DataFrame(figures, margins.labels(cells, list(cells)), ["p", "lower", "upper"])
    ax, ladder = forest(table, "p", ax, include=(0, 1))
    ax.set_xlabel(f"{regression.outcome}, with {canvas.percent(conf_int)} interval")
    canvas.legend(ax, ladder.title, beside=True)
    return ax


def _finish(ax: Axes, regression: Regression, drawn: list[Curve], title: str, label: str) -> None:
    if not regression.link.needs_reference:
        ax.axhline(regression.link.chance, linestyle="--", gid="chance", **canvas.GUIDE)
    draw_curves(ax, drawn, title)
    ax.set(xlabel=label, ylabel=regression.outcome)
