"""The rows of a study of right and wrong answers, from a formula or from arrays."""

from collections.abc import Mapping
from functools import reduce
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.design.columns import encode, plain
from thurstone_glm.design.groups import Groups, group_matrix
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.response import Column, no_trials, response_counts, row_weights
from thurstone_glm.design.study import Study, binomial_study, sift


class Rows(NamedTuple):
    """The usable rows, with their model matrix."""

    correct: Array
    wrong: Array
    cells: Array  # the distinct rows of the model matrix
    groups: Groups  # which of them each row has
    columns: list[str]
    labels: pd.Index
    extras: dict[str, Array]
    dropped: pd.Series
    kept: Array  # which of the rows given are usable
    design: Design | None = None
    offset_column: str | None = None

    @property
    def exog(self) -> Array:
        return self.groups.expand(self.cells)

    @classmethod
    def from_formula(
        cls, formula: str, data: Any, names: Mapping[str, Any], **options: Any
    ) -> Rows:
        """The rows of a table; `options` are those of `binomial_study`."""
        study, correct, wrong = binomial_study(formula, data, names, **options)
        return cls.of(study, correct, wrong, formula, options.get("extras", {}).get("offset"))

    @classmethod
    def of(cls, study: Study, correct: Array, wrong: Array, formula: str, offset: Any) -> Rows:
        """The rows of a study; `offset` is as the user gave it."""
        trials = reduce(np.multiply, row_weights(study.extras, study.frame.index), correct + wrong)
        design = study.design(formula, trials)
        matrix = design.cells, design.groups, design.columns
        record = study.frame.index, study.extras, study.dropped, study.kept
        named = offset if isinstance(offset, str) else None
        return cls(correct, wrong, *matrix, *record, design, named)

    @classmethod
    def from_arrays(
        cls,
        endog: Any,
        exog: Any,
        *,
        total: Any = None,
        success: Any = None,
        extras: Mapping[str, Any] | None = None,
    ) -> Rows:
        """The rows of a response, in any of its forms, and a model matrix (None: a constant)."""
        count = len(endog) if np.ndim(endog) else 0
        if not count:
            raise ValueError("endog has no rows; give a response for each row of exog.")
        matrix, columns = _matrix(exog, count)
        labelled = [a.index for a in (exog, endog) if isinstance(a, pd.Series | pd.DataFrame)]
        if len(labelled) == 2 and not labelled[0].equals(labelled[1]):
            raise ValueError("endog and exog are indexed differently; align them.")
        labels = labelled[0] if labelled else pd.RangeIndex(count)
        response = _response_columns(endog)
        given = response | {
            name: _beside(name, value, count)
            for name, value in {"total": total, **(extras or {})}.items()
            if value is not None
        }
        encoded = {name: _encode(values) for name, values in given.items()}
        faults = {f"missing {name}": gaps for name, (_, gaps) in encoded.items()}
        faults["missing exog"] = np.isnan(matrix).sum(axis=1) > 0
        kept, dropped = sift(labels, faults)
        rows = kept if len(dropped) else slice(None)
        values = {name: _plain(column[rows]) for name, (column, _) in encoded.items()}
        matrix, labels = matrix[rows], labels[rows]
        if not np.isfinite(matrix).all():
            row = labels[np.isinf(matrix).any(axis=1).argmax()]
            raise ValueError(f"exog is infinite in row {row}. Correct or remove that row.")

        answers = [Column(name, values.pop(name)) for name in response]
        correct, wrong = response_counts(answers, labels, values, success=success)
        empty = no_trials(correct, wrong, values)
        if empty.any():
            left, dropped = sift(labels, {"no trials": empty}, dropped)
            correct, wrong, matrix, labels = correct[left], wrong[left], matrix[left], labels[left]
            values = {name: column[left] for name, column in values.items()}
            kept[kept.copy()] = left
        groups = group_matrix(matrix)
        cells = matrix[groups.first]
        return cls(correct, wrong, cells, groups, columns, labels, values, dropped, kept)


def _matrix(exog: Any, count: int) -> tuple[Array, list[str]]:
    """The model matrix and its columns' names, which are statsmodels' where it has none."""
    if exog is None:
        return np.ones((count, 1)), ["const"]
    try:
        if isinstance(exog, pd.Series | pd.DataFrame):
            table = pd.DataFrame(exog)
            matrix, names = table.to_numpy(float, na_value=np.nan), list(map(str, table.columns))
        else:
            matrix = np.asarray(exog, dtype=float)
            names = list(getattr(getattr(exog, "design_info", None), "column_names", ()))
    except TypeError, ValueError:
        raise ValueError("exog must hold numbers. For text factors, use a formula.") from None
    if matrix.ndim not in (1, 2) or len(matrix) != count or not matrix.size:
        raise ValueError(
            f"exog has shape {matrix.shape}, but needs a row for each of {count} rows."
        )
    matrix = matrix.reshape(count, -1)
    if not names:
        names = [f"x{number}" for number in range(1, matrix.shape[1] + 1)]
        if (constant := (matrix == 1).all(axis=0)).any():
            names = names[:-1]
            names.insert(constant.argmax(), "const")
    return matrix, names


def _response_columns(endog: Any) -> dict[str, Any]:
    if isinstance(endog, pd.Series | pd.DataFrame):
        table = endog.to_frame(endog.name or "endog") if endog.ndim == 1 else endog
        return {str(name): column for name, column in table.items()}
    values = np.asarray(endog)
    if values.ndim == 1 or values.shape[1] == 1:
        return {"endog": values.reshape(-1)}
    names = ["correct", "wrong", *map(str, range(2, values.shape[1]))]
    return dict(zip(names, values.T, strict=True))


def _beside(name: str, value: Any, count: int) -> Any:
    if np.shape(value) not in ((), (count,)) or isinstance(value, str):
        raise ValueError(f"{name} needs a number, or a value for each of the {count} rows.")
    return value if isinstance(value, pd.Series) else np.array(np.broadcast_to(value, count))


def _encode(values: Any) -> tuple[Any, Array]:
    """`encode`, without the cost of pandas for plain numbers."""
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values, np.isnan(values)
    return encode(pd.Series(values))


def _plain(values: Any) -> Array:
    return np.array(plain(values) if isinstance(values, pd.Series) else values)
