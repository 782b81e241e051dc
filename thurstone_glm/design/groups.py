"""Finding the rows that are alike."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._types import Array

_SAMPLE = 1000
_WIDE = 3
FEW_ROWS = 100


class Groups(NamedTuple):
    """Rows grouped by equal values, numbered in order of first appearance."""

    codes: Array  # each row's group
    first: Array  # each group's first row

    def expand(self, values: Array) -> Array:
        """Each row's value, from each group's; no copy is made if every row is its own group."""
        return values if len(self.first) == len(self.codes) else values[self.codes]

    def sum(self, values: Array) -> Array:
        """Each group's total."""
        return np.bincount(self.codes, values, len(self.first))


def group_rows(columns: Iterable[Array | pd.Series | pd.Index], count: int) -> Groups:
    """Group `count` rows by their values in all of these columns."""
    codes, span, in_order = np.zeros(count, dtype=np.int64), min(count, 1), True
    for column in columns:
        if isinstance(column, pd.Series | pd.Index):
            column = column.array.codes if column.dtype == "category" else column.to_numpy()
        if column.dtype.kind in "biuf" and (column == column[:1]).all():
            continue
        if _all_differ(column):
            return Groups(np.arange(count), np.arange(count))
        numbered, values = pd.factorize(column, use_na_sentinel=False)
        if span * len(values) >= 2**62:
            codes, span = pd.factorize(codes)[0], count
        codes, span, in_order = codes * len(values) + numbered, span * len(values), span == 1
    if not in_order:
        codes, values = pd.factorize(codes)
        span = len(values)
    first = np.empty(span, dtype=np.intp)
    first[codes[::-1]] = np.arange(count - 1, -1, -1)
    return Groups(codes, first)


def group_matrix(matrix: Array) -> Groups:
    """Group the equal rows of a matrix of finite numbers."""
    if len(matrix) <= FEW_ROWS:
        firsts: dict[bytes, int] = {}
        # Adding 0 gives −0 the bytes of 0.
        owners = [firsts.setdefault(row.tobytes(), place) for place, row in enumerate(matrix + 0.0)]
        first = np.array([*firsts.values()], dtype=np.intp)
        return Groups(first.searchsorted(owners), first)
    if matrix.shape[1] > _WIDE:
        # Equal rows have sums that differ by rounding at most, so one product may rule them out.
        weights = 2 + np.sin(np.arange(matrix.shape[1]) ** 2 + 1.0)
        if (np.diff(np.sort(matrix @ weights)) > 1e-12 * (np.abs(matrix) @ weights).max()).all():
            return Groups(np.arange(len(matrix)), np.arange(len(matrix)))
    return group_rows(matrix.T[::-1], len(matrix))


def _all_differ(column: Array) -> bool:
    """Whether numbers have no ties. Sorting tells far sooner than hashing, and a sample sooner."""
    return column.dtype.kind in "iuf" and all(
        (ranked[1:] > ranked[:-1]).all() for ranked in map(np.sort, (column[:_SAMPLE], column))
    )


def parents(inner: Array, outer: Array) -> Array | None:
    """The outer level of each inner level, or None if the groups are not nested."""
    parent = np.zeros(inner.max() + 1, dtype=int)
    parent[inner] = outer
    return parent if np.array_equal(parent[inner], outer) else None
