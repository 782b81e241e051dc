"""The rows of a table that a model can use, with its response as counts."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import unknown
from thurstone_glm._tables import new_table
from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import as_frame, encode, plain, with_spellings
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.response import Column, no_trials, response_counts

_NOTHING_DROPPED = pd.Series([], name="reason", dtype=object)


@dataclass
class Study:
    """The usable rows of a table, and a record of the others.

    Attributes
    ----------
    frame : DataFrame
        The columns that the model uses, in the usable rows, under the table's own index.
    extras : dict
        Offsets, weights and other values given beside the formula, for the same rows.
    dropped : Series
        Why each other row was left out, by its label in the table.
    kept : ndarray
        Which of the table's rows are usable.
    names : mapping
        The functions and constants that the formulas use.
    """

    frame: pd.DataFrame
    extras: dict[str, Array]
    dropped: pd.Series
    kept: Array
    names: Mapping[str, Any]

    @classmethod
    def of(
        cls,
        data: Any,
        formulas: Iterable[str],
        names: Mapping[str, Any],
        *,
        columns: Iterable[str] = (),
        extras: Mapping[str, Any] | None = None,
    ) -> Study:
        """The rows that have all that the formulas, `columns` and `extras` need.

        An extra is a column's name, a number, or a value a row; None is passed over.
        """
        table = as_frame(data)
        if not len(table):
            raise ValueError("The data have no rows.")
        sides = [terms.parse(formula) for formula in formulas]
        codes = terms.factor_codes(t for s in sides for t in (*s.lhs_termlist, *s.rhs_termlist))
        terms.refuse_r_functions(codes, names)
        columns, extras = list(columns), extras or {}
        asked = [name for code in codes for name in terms.variables_in(code, names)]
        asked += [name for name in (*columns, *extras.values()) if isinstance(name, str)]
        table = with_spellings(table, asked)
        used = [name for code in codes for name in terms.columns_in(code, table.columns)]
        encoded = {name: encode(_column(table, name)) for name in dict.fromkeys([*used, *columns])}
        beside = {
            name: encode(_extra(table, name, value))
            for name, value in extras.items()
            if value is not None
        }
        missing = {f"missing {name}": gaps for name, (_, gaps) in (encoded | beside).items()}
        kept, dropped = sift(table.index, missing)

        def usable(column: pd.Series) -> pd.Series:
            return plain(column[kept] if len(dropped) else column)

        frame = {name: usable(column) for name, (column, _) in encoded.items()}
        return cls(
            new_table(frame, table.index[kept] if len(dropped) else table.index),
            {name: np.array(usable(column)) for name, (column, _) in beside.items()},
            dropped,
            kept,
            terms.other_names(codes, encoded, names),
        )

    def without(self, unwanted: Array, reason: str) -> Study:
        """The study less these of its rows."""
        if not unwanted.any():
            return self
        left, dropped = sift(self.frame.index, {reason: unwanted}, self.dropped)
        kept = self.kept.copy()
        kept[self.kept] = left
        frame = {name: plain(column[left]) for name, column in self.frame.items()}
        return Study(
            new_table(frame, self.frame.index[left]),
            {name: values[left] for name, values in self.extras.items()},
            dropped,
            kept,
            self.names,
        )

    def response(self, formula: str) -> list[Column]:
        """The columns on a formula's left-hand side."""
        codes = terms.factor_codes(terms.parse(formula).lhs_termlist)
        if not codes:
            raise ValueError(
                f"The formula {formula!r} has no response. Write it as 'correct + wrong ~ product'."
            )
        return [
            Column(terms.column_of(code) or code, terms.evaluate(code, self.frame, self.names))
            for code in codes
        ]

    def design(self, formula: str, weights: Array | None = None) -> Design:
        """The model matrix of a right-hand side. `weights` are each row's trials."""
        return Design(formula, self.frame, self.names, weights)

    def __getstate__(self) -> dict[str, Any]:
        # Each design keeps what it needs of the names, which may include modules.
        return vars(self) | {"names": {}}


def binomial_study(
    formula: str,
    data: Any,
    names: Mapping[str, Any],
    *,
    total: Any = None,
    success: Any = None,
    formulas: Iterable[str] = (),
    columns: Iterable[str] = (),
    extras: Mapping[str, Any] | None = None,
) -> tuple[Study, Array, Array]:
    """A study of right and wrong answers, and the counts of each; empty rows are dropped.

    Extras named ``freq_weights`` and ``var_weights`` count towards a row's trials.
    """
    extras = {"total": total, **(extras or {})}
    study = Study.of(data, [formula, *formulas], names, columns=columns, extras=extras)
    correct, wrong = response_counts(
        study.response(formula),
        study.frame.index,
        study.extras,
        success=success,
        total_name=total if isinstance(total, str) else "total",
    )
    empty = no_trials(correct, wrong, study.extras)
    return study.without(empty, "no trials"), correct[~empty], wrong[~empty]


def describe_dropped(dropped: pd.Series) -> str:
    """A sentence on the rows left out; empty if there are none."""
    if not len(dropped):
        return ""
    reasons = ", ".join(f"{count} with {why}" for why, count in dropped.value_counts().items())
    return f"Dropped {len(dropped)} row{'s' * (len(dropped) > 1)}: {reasons}."


def sift(
    index: pd.Index, faults: Mapping[str, Array], earlier: pd.Series = _NOTHING_DROPPED
) -> tuple[Array, pd.Series]:
    """The rows without a fault, and each other row's first fault after the `earlier` ones."""
    table = np.array([np.zeros(len(index), dtype=bool), *faults.values()])
    faulty: Any = table.any(axis=0)
    if not faulty.any():
        return ~faulty, earlier
    reasons = np.array(["", *faults], dtype=object)[table[:, faulty].argmax(axis=0)]
    dropped = pd.Series(reasons, index[faulty], name="reason", dtype=object)
    if len(earlier):
        dropped = pd.concat([earlier, dropped])
    if faulty.all():
        raise ValueError(f"No rows are left to fit. {describe_dropped(dropped)}")
    return ~faulty, dropped


def _column(table: pd.DataFrame, name: str) -> pd.Series:
    if name not in table.columns:
        raise unknown("column", name, table.columns)
    column = table[name]
    if column.ndim > 1:
        raise ValueError(f"The data have {column.shape[1]} columns named {name!r}; rename them.")
    return column


def _extra(table: pd.DataFrame, name: str, value: Any) -> pd.Series:
    if isinstance(value, str):
        return _column(table, value)
    if np.ndim(value) == 0:
        return pd.Series(value, table.index)
    if np.shape(value) != (len(table),):
        raise ValueError(
            f"{name} has shape {np.shape(value)}, but needs a value for each of {len(table)} rows."
        )
    if isinstance(value, pd.Series) and not value.index.equals(table.index):
        if value.index.is_unique and table.index.isin(value.index).all():
            return value.loc[table.index]
        raise ValueError(f"{name} is indexed unlike the data. Align it, or pass a plain array.")
    return pd.Series(value, table.index)
