"""A formula's right-hand side as a model matrix, for the fitted rows and for new ones."""

import importlib
from collections.abc import Callable, Mapping
from functools import cached_property
from itertools import filterfalse
from types import ModuleType
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
import patsy

from thurstone_glm import contrasts
from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import (
    as_frame,
    coded,
    encode,
    plain,
    values_at,
    with_spellings,
    workable,
)
from thurstone_glm.design.descriptions import description_key, remembered
from thurstone_glm.design.groups import FEW_ROWS, Groups, group_matrix, group_rows

# Missing values were dropped beforehand, so any that a term makes is reported as an error.
_KEEP_ALL = patsy.NAAction(NA_types=[])


class _Module(NamedTuple):
    """Stands for a module in a pickle."""

    name: str


class Design:
    """The model matrix of a right-hand side over a table without missing values.

    Attributes
    ----------
    columns : list of str
        The coefficients' names.
    cells : ndarray
        The distinct rows of the model matrix.
    groups : Groups
        Which of them each row of the table has.
    table : DataFrame
        The rows, of which the formula uses the columns in `variables`.
    weights : ndarray or None
        Each row's trials, by which covariates are averaged.
    """

    def __init__(
        self,
        formula: str,
        frame: pd.DataFrame,
        names: Mapping[str, Any],
        weights: Array | None = None,
        *,
        info: patsy.DesignInfo | None = None,
    ) -> None:
        self.formula, self.weights = formula, weights
        codes = terms.factor_codes(terms.parse(formula).rhs_termlist)
        self.uses = {code: terms.columns_in(code, frame.columns) for code in codes}
        self.variables = list(dict.fromkeys(name for used in self.uses.values() for name in used))
        self.table = frame
        self._names = terms.other_names(codes, self.variables, names)
        for code in codes:
            if (name := terms.column_of(code)) and self.series[name].dtype.kind == "m":
                raise ValueError(
                    f"Column {name!r} holds durations, which have no unit. For a covariate, add "
                    f"the column data[{name!r}].dt.days; for a factor, write C({code})."
                )

        # patsy is slow on categories, so where it can it sees each distinct row once.
        count = len(frame)
        alike = Groups(np.arange(count), np.arange(count))
        self._rowwise = all(terms.is_rowwise(code, self.variables) for code in codes)
        if self._rowwise and count > FEW_ROWS:
            alike = group_rows(self.series.values(), count)
        self._examples = alike.first
        if info is not None:
            self.info = info
        self.columns = list(self.info.column_names)
        if not self.columns:
            raise ValueError(f"The formula {formula!r} has no terms. Write '~ 1' for one value.")
        matrix = self._build(self._sample, frame.index[alike.first])
        same = group_matrix(matrix)
        self.cells = matrix if len(same.first) == len(matrix) else matrix[same.first]
        self.groups = Groups(same.codes[alike.codes], alike.first[same.first])

    @cached_property
    def series(self) -> dict[str, pd.Series]:
        """The columns of the table that the formula uses."""
        return {name: self.table[name] for name in self.variables}

    @cached_property
    def _sample(self) -> dict[str, pd.Series]:
        if len(self._examples) == len(self.table):
            return self.series
        return {name: column.take(self._examples) for name, column in self.series.items()}

    @cached_property
    def info(self) -> patsy.DesignInfo:
        """patsy's description of the terms, which cannot be pickled and is rebuilt at need."""
        rhs = terms.parse(self.formula).rhs_termlist

        def describe() -> patsy.DesignInfo:
            environment = patsy.EvalEnvironment([self._names, {"C": contrasts.categorical}])
            columns = [self._for_patsy(self._sample)]
            return patsy.design_matrix_builders([rhs], columns.__iter__, environment, _KEEP_ALL)[0]

        key = None
        if self._rowwise:
            key = description_key(self.formula, self.uses, self._sample, self._names)
        return remembered(key, lambda: self._explain(describe))

    @property
    def matrix(self) -> Array:
        """The model matrix, a row for each row of the table."""
        return self.groups.expand(self.cells)

    @cached_property
    def levels(self) -> dict[str, list[Any]]:
        """The levels of each variable that is used only as a factor, in the coding's order."""
        kinds = {factor.code: about for factor, about in self.info.factor_infos.items()}
        levels = {}
        for name in self.variables:
            uses = [kinds[code] for code, used in self.uses.items() if name in used]
            column = self.series[name]
            if column.dtype.kind in "iuf" and any(use.type != "categorical" for use in uses):
                continue
            seen = pd.factorize(column, sort=True)[1].tolist()
            occurs = set(seen)
            stated = [use.categories for use in uses if occurs.issubset(use.categories or ())]
            levels[name] = [level for level in stated[0] if level in occurs] if stated else seen
        return levels

    def positions(self, name: str, rows: Array) -> Array:
        """What sorts these rows by a variable: a level's place, or a covariate's value."""
        values = values_at(self.series[name], rows)
        if name not in self.levels:
            return values
        place = {level: index for index, level in enumerate(self.levels[name])}
        # numpy would list times as bare numbers.
        levels = (pd.Index(values) if values.dtype.kind in "mM" else values).tolist()
        return np.array([place[level] for level in levels])

    def containing(self, term: patsy.Term) -> list[patsy.Term]:
        """The terms that must be left out before this one can be: its interactions."""

        def parts(one: patsy.Term) -> set[Any]:
            # C(a, Helmert) and a are one factor, but C(dose) is not the covariate dose.
            return {
                (*self.uses[factor.code], self.info.factor_infos[factor].type)
                if terms.is_plain(factor.code)
                else factor
                for factor in one.factors
            }

        own = parts(term)
        return [other for other in self.info.terms if parts(other) > own]

    def distinct_levels(self, name: str) -> list[Any]:
        """A factor's levels; of numbers that the formula bins, as C(age > 40) does, one a bin."""
        codes = [code for code, used in self.uses.items() if name in used]
        binned = all(self.uses[code] == [name] and not terms.is_plain(code) for code in codes)
        if not binned or self.series[name].dtype.kind not in "iuf":
            return self.levels[name]
        bins = Design(" + ".join(codes), self.table, self._names).groups
        return self.series[name].iloc[bins.first].tolist()

    def has_stated_order(self, name: str) -> bool:
        """Whether a factor's levels are in the user's order, not merely sorted."""
        listed = any("levels" in code for code, used in self.uses.items() if used == [name])
        return listed or bool(getattr(self.table[name].dtype, "ordered", False))

    def transform(self, data: Any) -> Array:
        """The model matrix of new rows: NaN where a row lacks a value."""
        if not self._carries_over:
            raise ValueError(
                f"A term of {self.formula!r} depends on all the rows, as x - x.mean() does, so it "
                "has no value for new ones. Use center(x) or standardize(x), or add a column."
            )
        table = with_spellings(as_frame(data), self.variables)
        lacking = [name for name in self.variables if name not in table.columns]
        if lacking:
            raise ValueError(f"The new data have no column {lacking[0]!r}, which the model needs.")
        columns = {name: table[name] for name in self.variables}
        ready = {name: self._recoded(name, column) for name, column in columns.items()}
        others = {name: encode(columns[name]) for name, column in ready.items() if column is None}
        kept = ~np.any([np.zeros(len(table), bool), *(gaps for _, gaps in others.values())], 0)
        matrix, whole = np.full((len(table), len(self.columns)), np.nan), kept.all()
        if not kept.any():
            return matrix
        for name, column in ready.items():
            column = others[name][0] if column is None else column
            column = column if whole else column[kept]
            columns[name] = self._like(name, plain(column)) if name in others else column
        matrix[kept] = self._build(columns, table.index if whole else table.index[kept])
        return matrix

    @cached_property
    def _carries_over(self) -> bool:
        """Whether a row has the same model matrix when it stands alone."""
        if self._rowwise:
            return True
        for cell in (0, -1):
            row = self.table.iloc[self.groups.first[[cell]]]
            try:
                alone = self._build({name: row[name] for name in self.variables}, row.index)
            except ValueError:
                return False
            if not np.allclose(alone[0], self.cells[cell]):
                return False
        return True

    def _recoded(self, name: str, column: pd.Series) -> pd.Series | None:
        """A new column with the fitted column's categories, if those hold all of its values."""
        fitted = self.series[name].dtype
        if not isinstance(fitted, pd.CategoricalDtype):
            return None
        if ((codes := fitted.categories.get_indexer(column)) < 0).any():
            return None
        return coded(column, codes, fitted)

    def _like(self, name: str, column: pd.Series) -> pd.Series:
        """A new column without missing values, in the fitted column's type."""
        fitted = self.series[name].dtype
        if not isinstance(fitted, pd.CategoricalDtype):
            if isinstance(column.dtype, pd.CategoricalDtype):
                column = column.astype(column.dtype.categories.dtype)
            if fitted.kind in "iuf" and column.dtype.kind not in "biuf":
                raise ValueError(
                    f"Column {name!r} of the new data must hold numbers, as it did in the fit, "
                    f"not {column.iloc[0]!r}."
                )
            return column
        if (recoded := self._recoded(name, column)) is None:
            level = column.iloc[fitted.categories.get_indexer(column).argmin()]
            raise unknown(f"level of {name!r}:", level, fitted.categories)
        return recoded

    def _for_patsy(self, columns: Mapping[str, pd.Series]) -> dict[str, Any]:
        """Text for expressions to work on, and arrays, which patsy reads faster, for bare names."""
        given: dict[str, Any] = {
            name: column.values
            if column.dtype.kind in "iuf" or column.dtype == "category"
            else column
            for name, column in columns.items()
        }
        for code, used in self.uses.items():
            if terms.column_of(code) is None:
                given |= {name: columns[name] for name in used}
        worked: dict[str, str] = {}
        for code in filterfalse(terms.is_plain, self.uses):
            # Arithmetic inside C() names levels, so its integers must stay integers.
            arithmetic = "" if code.startswith("C(") else code
            worked |= {name: worked.get(name, "") + arithmetic for name in self.uses[code]}
        return given | {name: workable(columns[name], codes) for name, codes in worked.items()}

    def _build(self, columns: Mapping[str, pd.Series], rows: pd.Index) -> Array:
        if not self.variables:
            return np.ones((len(rows), 1))
        columns = self._for_patsy(columns)
        built = self._explain(lambda: patsy.build_design_matrices([self.info], columns, _KEEP_ALL))
        matrix = np.asarray(built[0])
        if not np.isfinite(matrix).all():
            row, column = np.argwhere(~np.isfinite(matrix))[0]
            raise ValueError(
                f"{self.info.column_names[column]} is {matrix[row, column]} in row {rows[row]}. "
                "Correct or remove that row, or change the term."
            )
        return matrix

    def _explain[Built](self, build: Callable[[], Built]) -> Built:
        """Run patsy, turning its errors into one line."""
        try:
            with np.errstate(all="ignore"):
                return build()
        except (patsy.PatsyError, TypeError) as error:
            cause = " ".join(str(getattr(error, "message", error)).split())
            raise ValueError(f"Cannot build the formula {self.formula!r}: {cause}") from error

    def __getstate__(self) -> dict[str, Any]:
        names = {
            name: _Module(value.__name__) if isinstance(value, ModuleType) else value
            for name, value in self._names.items()
        }
        rebuilt = ("info", "series", "_sample")
        return {key: value for key, value in vars(self).items() if key not in rebuilt} | {
            "_names": names
        }

    def __setstate__(self, state: dict[str, Any]) -> None:
        vars(self).update(state)
        for name, value in self._names.items():
            if isinstance(value, _Module):
                self._names[name] = importlib.import_module(value.name)
