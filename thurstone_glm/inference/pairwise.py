"""Comparisons of a factor's levels in pairs, and their compact letter display."""

from collections.abc import Mapping
from itertools import combinations
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_probability
from thurstone_glm._tables import text_index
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
    ) -> _Levels:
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

    def members(self) -> list[list[int]]:
        families = range(self.families.max() + 1)
        return [np.flatnonzero(self.families == family).tolist() for family in families]

    def pairs(self, control: Any = None) -> Array:
        """The first and the second cell of each comparison, (2, pairs)."""
        if control is None:
            found = [pair for cells in self.members() for pair in combinations(cells, 2)]
        else:
            levels = margins.labels(self.cells, self.factor).tolist()
            control = levels[margins.match_level(control, levels, ":".join(self.factor))]
            found = [
                (cell, base)
                for cells in self.members()
                for base in cells
                if levels[base] == control
                for cell in cells
                if cell != base
            ]
        if not found:
            raise ValueError(f"{':'.join(self.factor)} has no two levels to compare in any group.")
        return np.transpose(found)

    def labels(self, first: Array, second: Array) -> pd.Index:
        """The names of the comparisons, under their groups."""
        levels = list(map(level_text, margins.labels(self.cells, self.factor).tolist()))
        names = text_index(f"{levels[a]} - {levels[b]}" for a, b in zip(first, second, strict=True))
        if not self.by:
            return names
        groups = [self.cells[name].to_numpy()[first] for name in self.by]
        return pd.MultiIndex.from_arrays([*groups, names], names=[*self.by, "contrast"])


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
    levels = _Levels.of(solution, factor, by, at, parameter)
    first, second = levels.pairs(control)
    return analysis.table(
        solution,
        levels.rows[first] - levels.rows[second],
        levels.labels(first, second),
        families=levels.families[first],
        all_pairs=control is None,
    )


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
    first, second = pairs = levels.pairs()
    rows, families = levels.rows[first] - levels.rows[second], levels.families[first]
    tests = Analysis(None, adjust, method).columns(solution, rows, 0, families, all_pairs=True)
    estimates = Functions(solution, levels.rows, choose_method(solution, method)).estimates
    found: dict[Any, str] = {}
    for family, cells in enumerate(levels.members()):
        differing = pairs.T[(families == family) & (tests["pvalue"] <= alpha)]
        found |= compact_letters(
            sorted(cells, key=lambda cell: -estimates[cell]), differing.tolist()
        )
    shown = np.maximum(estimates, 0) if solution.floored else estimates
    order = np.concatenate(levels.members())
    columns = {"estimate": shown[order], "letters": [found[cell] for cell in order]}
    return frame(columns, index[order] if levels.by else index)
