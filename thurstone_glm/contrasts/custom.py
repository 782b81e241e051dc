"""A user's own model matrix."""

import copy
from collections.abc import Iterable
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.contrasts.base import WholeMatrix
from thurstone_glm.contrasts.levels import Levels, is_named
from thurstone_glm.contrasts.rows import Rows, describe, normalized, rescaled


class ModelMatrix(WholeMatrix):
    """Your own rows, used exactly as typed: effects = M · values, as in Palamedes.

    Under ``0 + C(...)`` every row is a coefficient, and whatever the rows leave out, the mean
    included, is constrained to 0. Beside an intercept the rows must sum to 0, but for one row of
    the mean or sum, which the intercept replaces with the mean.

    Parameters
    ----------
    M : sequence, dict or pandas.DataFrame
        The rows, or a dict from labels to rows. A row is a list of weights by position or a dict
        of weights by level, in which levels left out get 0. A DataFrame's columns are levels
        and its index gives the labels, unless they are pandas' default numbering; its blanks
        count as 0.
    normalize : bool
        Divide each row by the sum of its positive entries, making it a mean or a difference
        of means.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.ModelMatrix([[1, -0.5, -0.5], {"C": 1, "B": -1}]).matrix(["A", "B", "C"])
                      A    B    C
    A - mean(B, C)  1.0 -0.5 -0.5
    C - B           0.0 -1.0  1.0
    """

    def __init__(self, M: Any, *, normalize: bool = False) -> None:
        self.M = copy.deepcopy(M)
        self.normalize = normalize
        self._given = _labelled_rows(self.M)

    def _named_levels(self) -> list[Any] | None:
        if any(not is_named(row) or _is_numbered(row) for _, row in self._given):
            return None
        return list(dict.fromkeys(name for _, row in self._given for name, _ in row.items()))

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        weights = self._weights(levels)
        if not (filled := weights.any(axis=1)).all():
            raise ValueError(
                f"{self._row_name(filled.argmin())} is all zeros, so it compares nothing. "
                "Remove it."
            )
        if self.normalize:
            weights = normalized(weights)
        given = [label for label, _ in self._given]
        labels = describe(weights, levels) if None in given else given
        labels = [labels[i] if label is None else str(label) for i, label in enumerate(given)]
        rows = Rows(labels, weights)
        rows.check_independent()
        if integer:
            rows = Rows(["sum" if label == "mean" else label for label in labels], rows.weights)
        return rescaled(rows, integer)

    def _weights(self, levels: Levels) -> Array:
        """A weight for each level in each row."""
        weights = np.empty((len(self._given), len(levels)))
        for i, (_, given) in enumerate(self._given):
            if _is_numbered(given) and set(given.index) != set(levels.names):
                given = given.to_numpy()
            weights[i] = levels.align(self._row_name(i), given, partial=True)
        return weights

    def _row_name(self, place: Any) -> str:
        label = self._given[place][0]
        return f"Row {place + 1 if label is None else repr(label)} of the ModelMatrix"


def _is_numbered(row: Any) -> bool:
    """Whether `row` is a Series with pandas' default numbering in place of names."""
    return isinstance(row, pd.Series) and row.index.equals(pd.RangeIndex(len(row)))


def _labelled_rows(M: Any) -> list[tuple[Any, Any]]:
    """Each row with its label, or with None if it has none."""
    rows: list[tuple[Any, Any]] = []
    if isinstance(M, pd.DataFrame):
        numbered = pd.api.types.is_integer_dtype(M.index)
        # pandas fills the levels that a row's dict leaves out with NaN.
        rows = [(None if numbered else label, row) for label, row in M.fillna(0).iterrows()]
    elif is_named(M):
        rows = list(M.items())
    elif isinstance(M, Iterable) and not isinstance(M, str):
        rows = [(None, row) for row in (np.asarray(M) if isinstance(M, np.matrix) else M)]
    if not rows:
        raise ValueError(f"A ModelMatrix needs rows, such as [[1, 1], [1, -1]], not {M!r}.")
    is_one_row = all(isinstance(row, Real) for _, row in rows)
    return [(None, M)] if is_one_row else rows
