"""Comparisons of a factor's levels in pairs, and their compact letter display."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.contrast_table import Analysis
from thurstone_glm.inference.letters import compact_letters
from thurstone_glm.inference.linear import choose_method, frame, require_estimable
from thurstone_glm.inference.solutions import part_of, solution_of
from thurstone_glm.inference.weights import level_text


class _Levels(NamedTuple):
    """A factor's levels within each group."""

    cells: pd.DataFrame
    by: list[str]
    factor: list[str]
    rows: Array
    families: Array

    @classmethod
    def of(
        cls,
        solution: Solution,
        factor: margins.Names,
        by: margins.Names,
        at: Mapping[str, Any] | None,
        parameter: str | None,
    ) -> "_Levels":
        part = part_of(solution, parameter)
        compared, within = (margins.variable_names(part.design, names) for names in (factor, by))
        cells = margins.grid(
            part.design, margins.variable_names(part.design, within + compared), at
        )
        within += [
            name for name in margins.varied(part.design, at) if name not in within + compared
        ]
        rows = part.embed(margins.marginal_rows(part.design, cells), len(solution.names))
        families = group_rows((cells[name] for name in within), len(cells)).codes
        return cls(cells, within, compared, rows, families)

    def members(self) -> list[Array]:
        return [np.flatnonzero(self.families == family) for family in np.unique(self.families)]

    def compare(
        self, solution: Solution, analysis: Analysis, control: Any = None
    ) -> tuple[Array, pd.DataFrame]:
        """The pairs of cells, and their table."""
        levels = margins.labels(self.cells, self.factor).tolist()
        if control is None:
            found = [pair for cells in self.members() for pair in combinations(cells, 2)]
        else:
            control = levels[margins.match_level(control, levels, ":".join(self.factor))]
            found = [
                (cell, base)
                for cells in self.members()
                for base in cells
                if levels[base] == control
                for cell in cells[cells != base]
            ]
        if not found:
            raise ValueError(f"{':'.join(self.factor)} has no two levels to compare in any group.")
        first, second = pairs = np.transpose(found)
        index = pd.Index([f"{level_text(levels[a])} - {level_text(levels[b])}" for a, b in found])
        if self.by:
            groups = [self.cells[name].to_numpy()[first] for name in self.by]
            index = pd.MultiIndex.from_arrays([*groups, index], names=[*self.by, "contrast"])
        rows = self.rows[first] - self.rows[second]
        return pairs.T, analysis.table(
            solution, rows, index, families=self.families[first], all_pairs=control is None
        )


def pairwise(
    fit: Any,
    factor: margins.Names,
    *,
    control: Any = None,
    by: margins.Names = None,
    adjust: str | None = "holm",
    method: str | None = None,
    conf_int: float | None = 0.95,
    df: float | None = None,
    alternative: str = "two-sided",
    test: str = "difference",
    limit: float | None = None,
    at: Mapping[str, Any] | None = None,
    parameter: str | None = None,
) -> pd.DataFrame:
    """Compare a factor's levels in all pairs, or each with a control.

    Parameters
    ----------
    fit : results
        Of any model fitted from a formula.
    factor : str or list of str
        The factor whose levels are compared. Other factors are averaged.
    control : object, optional
        Compare each other level with this one only.
    by : str or list of str, optional
        Compare, and adjust, within each level of these.
    adjust, method, conf_int, df, alternative, test, limit, at, parameter
        As for `estimable`.

    Returns
    -------
    DataFrame
        The columns of `estimable`, with rows named ``"A - B"``, under the `by` levels if any.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [22, 15, 8], "wrong": [8, 15, 22]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> tg.pairwise(fit, "product")[["estimate", "pvalue"]].round(3)
           estimate  pvalue
    A - B     1.230   0.123
    A - C     2.696   0.001
    B - C     1.466   0.123
    """
    analysis = Analysis(conf_int, adjust, method, df, alternative, test, limit)
    solution = solution_of(fit)
    return _Levels.of(solution, factor, by, at, parameter).compare(solution, analysis, control)[1]


def letters(
    fit: Any,
    factor: margins.Names,
    *,
    by: margins.Names = None,
    alpha: float = 0.05,
    adjust: str | None = "holm",
    method: str | None = None,
    at: Mapping[str, Any] | None = None,
    parameter: str | None = None,
) -> pd.DataFrame:
    """The compact letter display: levels that share no letter differ significantly.

    Parameters
    ----------
    fit, factor, by, adjust, method, at, parameter
        As for `pairwise`.
    alpha : float
        The significance level.

    Returns
    -------
    DataFrame
        ``estimate`` and ``letters`` for each level. The highest estimate has the letter a.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [22, 15, 8], "wrong": [8, 15, 22]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> tg.letters(fit, "product")["letters"].to_dict()
    {'A': 'a', 'B': 'ab', 'C': 'b'}
    """
    check_probability("alpha", alpha)
    solution = solution_of(fit)
    levels = _Levels.of(solution, factor, by, at, parameter)
    index = margins.labels(levels.cells, levels.by + levels.factor)
    require_estimable(solution, levels.rows, index)
    pairs, table = levels.compare(solution, Analysis(None, adjust, method))
    differing = pairs[table["pvalue"].to_numpy() <= alpha].tolist()
    estimates = Functions(solution, levels.rows, choose_method(solution, method)).estimates
    found: dict[Any, str] = {}
    for cells in levels.members():
        ranked = cells[np.argsort(-estimates[cells], kind="stable")].tolist()
        found |= compact_letters(ranked, [(a, b) for a, b in differing if a in ranked])
    shown = np.maximum(estimates, 0) if solution.floored else estimates
    return frame({"estimate": shown, "letters": [found[cell] for cell in sorted(found)]}, index)
