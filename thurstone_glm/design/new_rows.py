"""The rows for which a fit is asked to predict."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame, with_spellings
from thurstone_glm.design.rows import Rows


class NewRows(NamedTuple):
    """New rows as they were given, with their model matrix and offset."""

    table: pd.DataFrame
    matrix: Array
    offset: Array

    @classmethod
    def of(cls, fitted: Rows, exog: Any, offset: Any = None, transform: bool = True) -> NewRows:
        """`exog` is a table for the formula, or else (or unless `transform`) a model matrix."""
        if fitted.design is not None and transform:
            table = as_frame(exog)
            matrix = fitted.design.transform(table)
        else:
            matrix = as_matrix("exog", exog, fitted.columns)
            labelled = isinstance(exog, pd.Series | pd.DataFrame) and len(exog) == len(matrix)
            table = pd.DataFrame(exog) if labelled else pd.DataFrame(index=range(len(matrix)))
        return cls(table, matrix, _offset(fitted, table, offset))


def refuse_lone_offset(offset: Any) -> None:
    """For a prediction of the fitted rows, which would otherwise ignore `offset`."""
    if offset is not None:
        raise ValueError("offset= goes with new rows; the fitted rows keep their own.")


def as_matrix(name: str, values: Any, columns: list[str]) -> Array:
    """A matrix with these columns: by name if it has all their names, and otherwise by position."""
    labels = getattr(values, "columns", getattr(values, "index", None))
    if isinstance(labels, pd.Index) and labels.is_unique and len(set(columns)) == len(columns):
        places = labels.map(str).get_indexer(pd.Index(columns))
        if (places >= 0).all():
            values = values.take(places, axis=values.ndim - 1)
        elif ((places >= 0) & (places != np.arange(len(columns)))).any():
            raise ValueError(f"{name} needs the columns of the fit: {listing(columns)}.")
    width = len(columns)
    try:
        matrix = np.array(values, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"{name} must hold numbers, as it did in the fit.") from None
    if values is None or (matrix.shape[-1:] != (width,) and (matrix.ndim > 1 or width > 1)):
        raise ValueError(f"{name} needs {width} column{'s' * (width > 1)}, as in the fit.")
    return matrix.reshape(-1, width)


def _offset(fitted: Rows, table: pd.DataFrame, offset: Any) -> Array:
    if offset is None:
        offset = _fitted_offset(fitted, table)
    if isinstance(offset, str):
        if offset not in (table := with_spellings(table, [offset])):
            raise unknown("column", offset, table.columns)
        offset = table[offset]
    if np.shape(offset) not in ((), (1,), (len(table),)):
        raise ValueError(f"offset needs a number, or a value for each of {len(table)} new rows.")
    return np.zeros(len(table)) + np.asarray(offset, dtype=float)


def _fitted_offset(fitted: Rows, table: pd.DataFrame) -> str | float:
    """The column or the constant that continues the fit's offset."""
    if (name := fitted.offset_column) is not None:
        if name not in with_spellings(table, [name]):
            raise ValueError(f"The new data need the column {name!r}, or pass offset=.")
        return name
    values = fitted.extras.get("offset", np.zeros(1))
    if np.ptp(values * 1.0):
        raise ValueError("The fit has an offset, so pass offset= for the new rows (0 for none).")
    return float(values[0])
