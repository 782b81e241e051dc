"""Marginal means: rows of the model matrix, averaged over the factors not asked about."""

from collections.abc import Mapping, Sequence
from itertools import product
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import unknown
from thurstone_glm._tables import new_table
from thurstone_glm._types import Array
from thurstone_glm.design.columns import values_at
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.terms import is_plain

type Names = str | Sequence[str] | None


def variable_names(design: Design, names: Names) -> list[str]:
    """The model's variables that `names` stand for, by column or as the formula writes them."""
    found = []
    for name in [names] if isinstance(names, str) else [] if names is None else names:
        used = [name] if name in design.variables else design.uses.get(name, [])
        used = used or [v for v in design.variables if v.casefold() == str(name).casefold()]
        if len(used) != 1:
            raise unknown("variable of the model:", name, design.variables)
        if name in design.uses and not is_plain(name) and _is_binned(design, used[0]):
            raise ValueError(f"To ask about the levels of {name}, make it a column of the data.")
        found += used
    if len(set(found)) < len(found):
        raise ValueError(f"A variable is named twice in {found}; name each once.")
    return found


def _is_binned(design: Design, name: str) -> bool:
    return name in design.levels and len(design.distinct_levels(name)) < len(design.levels[name])


def settings(design: Design, at: Mapping[str, Any] | None) -> dict[str, Any]:
    """The values in `at`, by the model's variables."""
    at = {} if at is None else dict(at)
    return dict(zip(variable_names(design, list(at)), at.values(), strict=True))


def match_level(level: Any, levels: Sequence[Any], factor: str) -> int:
    """The position of a level, which may be given as the text of a number or the reverse."""
    levels = list(levels)
    if level in levels:
        return levels.index(level)
    if str(level) in (texts := [str(known) for known in levels]):
        return texts.index(str(level))
    raise unknown(f"level of {factor!r}:", level, levels)


def grid(design: Design, by: list[str], at: Mapping[str, Any] | None = None) -> pd.DataFrame:
    """The combinations of the `by` variables that occur, crossed with the values in `at`."""
    at = settings(design, at)
    seen = {name: design.series[name] for name in by if name not in at}
    first = group_rows(seen.values(), len(design.table)).first
    columns = {name: values_at(column, first) for name, column in seen.items()}
    keys = [design.positions(name, first) for name in seen]
    order = np.lexsort(keys[::-1]) if keys else np.zeros(1, dtype=int)
    for name, values in at.items():
        values = list(values) if np.ndim(values) else [values]
        if levels := design.levels.get(name):
            values = [levels[match_level(value, levels, name)] for value in values]
        elif not values or np.asarray(values).dtype.kind not in "iuf" or np.isnan(values).any():
            raise ValueError(f"at[{name!r}] must be one or more numbers, not {values!r}.")
        columns = {key: np.repeat(column[order], len(values)) for key, column in columns.items()}
        columns[name] = np.tile(pd.Series(values).to_numpy(), len(order))
        order = np.arange(len(order) * len(values))
    ordered = {name: columns[name][order] for name in dict.fromkeys([*by, *at])}
    return new_table(ordered, pd.RangeIndex(len(order)))


def crossed_grid(
    design: Design, by: list[str], at: Mapping[str, Any] | None = None
) -> pd.DataFrame:
    """Every combination of the `by` variables, whether or not it occurs."""
    values = {name: grid(design, [name])[name].tolist() for name in by}
    return grid(design, by, values | settings(design, at))


def varied(design: Design, at: Mapping[str, Any] | None) -> list[str]:
    """The variables for which `at` lists values, rather than fixing one."""
    return [name for name, value in settings(design, at).items() if np.ndim(value)]


def labels(cells: pd.DataFrame, names: list[str]) -> pd.Index:
    """An index of the grid's rows by these variables."""
    if len(names) > 1:
        return pd.MultiIndex.from_frame(cells[names])
    return pd.Index(cells[names[0]]) if names else pd.Index(["all"])


def marginal_rows(design: Design, cells: pd.DataFrame) -> Array:
    """For each row of `cells`, the model matrix with every other variable averaged out.

    Other factors' levels weigh equally, and other covariates are at their mean over trials.
    """
    others = [name for name in design.variables if name not in cells]
    defaults = {
        name: design.levels[name][0]
        if name in design.levels
        else np.average(design.series[name], weights=design.weights)
        for name in others
    }
    # A term is averaged over its own factors only, or a few large ones would multiply up.
    columns: dict[tuple[str, ...], list[int]] = {}
    for term, span in design.info.term_slices.items():
        used = {name for factor in term.factors for name in design.uses[factor.code]}
        averaged = tuple(name for name in others if name in used and name in design.levels)
        columns.setdefault(averaged, []).extend(range(span.start, span.stop))
    blocks = [
        [defaults | dict(zip(names, levels, strict=True)) for levels in _crossed(design, names)]
        for names in columns
    ]
    chosen = [setting for block in blocks for setting in block]
    count = len(cells)
    stacked = {name: np.tile(cells[name].to_numpy(), len(chosen)) for name in cells}
    for name in others:
        stacked[name] = pd.Series([setting[name] for setting in chosen]).to_numpy().repeat(count)
    matrix = design.transform(new_table(stacked, pd.RangeIndex(count * len(chosen))))
    parts = np.split(matrix.reshape(len(chosen), count, -1), np.cumsum(list(map(len, blocks))))
    rows = np.empty((count, len(design.columns)))
    for indices, part in zip(columns.values(), parts, strict=False):
        rows[:, indices] = part[:, :, indices].mean(axis=0)
    return rows


def _crossed(design: Design, names: tuple[str, ...]) -> Any:
    return product(*map(design.distinct_levels, names))
