"""Columns of a table in the plain types that patsy reads quickly and rightly."""

import re
from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api import types

from thurstone_glm._types import Array

_SAFE_BASE = 2**10  # its sixth power fits 64 bits
_LABELS = pd.ArrowDtype, pd.IntervalDtype, pd.PeriodDtype, pd.DatetimeTZDtype


def as_frame(data: Any) -> pd.DataFrame:
    """The table that `data` stands for."""
    if isinstance(data, pd.DataFrame):
        return data
    if isinstance(data, pd.Series):
        one_row = data.index.inferred_type == "string" and not isinstance(data.name, str)
        return data.to_frame().T if one_row else data.to_frame()
    if isinstance(data, Mapping):
        single = all(np.ndim(values) == 0 for values in data.values())
        return pd.DataFrame([data] if single else data)
    raise ValueError(
        f"data must be a DataFrame or a dict of columns, not {type(data).__name__}. "
        "Read a file with tg.read_table."
    )


def with_spellings(table: pd.DataFrame, names: Iterable[str]) -> pd.DataFrame:
    """The table, with each name that it lacks given to the one column that differs only in case."""
    found = {}
    for name in (name for name in names if name not in table.columns):
        matches = [header for header in table.columns if str(header).casefold() == name.casefold()]
        if len(matches) == 1:
            found[name] = table[matches[0]]
    return table.assign(**found) if found else table


def encode(column: pd.Series) -> tuple[pd.Series, Array]:
    """The column with text as categories, and where it is missing or blank."""
    if column.dtype == object:
        column = column.infer_objects()
    if isinstance(column.dtype, pd.StringDtype):
        codes, seen = column.array.factorize()
        ranks, levels = _sorted_text(*seen.tolist())
        column = coded(column, ranks[codes], levels)
    elif column.dtype == object or isinstance(column.dtype, _LABELS):
        kind = types.infer_dtype(column, skipna=True)
        if kind in ("integer", "floating", "mixed-integer-float", "decimal"):
            column = pd.to_numeric(column.astype(object))
        elif kind == "boolean":
            column = column.astype("boolean")
        else:
            codes, levels = pd.factorize(column, sort=True)
            column = coded(column, codes, pd.CategoricalDtype(levels))
    if not isinstance(column.dtype, pd.CategoricalDtype):
        return column, pd.isna(column.array)
    blank = [
        isinstance(level, str) and not level.strip() for level in column.dtype.categories.tolist()
    ]
    return column, np.array([*blank, True])[column.array.codes]


@lru_cache(maxsize=16)
def _sorted_text(*seen: str) -> tuple[Array, pd.CategoricalDtype]:
    """The rank of each text, then −1 for a missing one; and the texts as sorted categories."""
    order = sorted(range(len(seen)), key=seen.__getitem__)
    levels = pd.Index([seen[place] for place in order], dtype="str")
    return np.append(np.argsort(order), -1), pd.CategoricalDtype(levels)


def coded(column: pd.Series, codes: Array, levels: pd.CategoricalDtype) -> pd.Series:
    """A column like this one, of the categories that `codes` number."""
    values = pd.Categorical.from_codes(codes, dtype=levels, validate=False)
    return pd.Series(values, column.index, name=column.name, copy=False)


def values_at(column: pd.Series, rows: Array) -> Array:
    """The values in these rows of a column that has none missing."""
    values = column.array
    if isinstance(values, pd.Categorical):
        return np.asarray(values.categories)[values.codes[rows]]
    return np.asarray(values[rows])


def plain(column: pd.Series) -> pd.Series:
    """A column with no missing values, less its unused categories and nullable type."""
    if isinstance(column.dtype, pd.CategoricalDtype):
        used = np.bincount(column.array.codes, minlength=len(column.dtype.categories))
        return column if used.all() else column.cat.remove_unused_categories()
    nullable = hasattr(column.dtype, "numpy_dtype")
    return column.astype(column.dtype.numpy_dtype) if nullable else column


def workable(column: pd.Series, code: str) -> pd.Series:
    """A column as an expression needs it: text as text, and integers that cannot overflow."""
    dtype = column.dtype
    if isinstance(dtype, pd.CategoricalDtype) and not dtype.ordered:
        return column.astype(object) if dtype.categories.is_monotonic_increasing else column
    if dtype.kind not in "iu":
        return column
    # Otherwise they stay integers, which name a factor's levels as the user wrote them.
    multiplied = re.search(r"\*|power|square|multiply", code) and column.abs().max() > _SAFE_BASE
    return column.astype(float if multiplied else np.int64)
