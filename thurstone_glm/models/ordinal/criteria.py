"""Which thresholds each row has: a set of them, and in A-not-A a shift of the whole set."""

from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import with_spellings
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.study import Study
from thurstone_glm.fitting.predictor import orthonormalise
from thurstone_glm.models.conditions import label_rows
from thurstone_glm.models.ordinal.reference import among


class Shift(NamedTuple):
    """Terms that move all percepts alike, about the reference's mean in each set."""

    design: Design
    centres: Array  # (sets, columns)
    to_params: Array  # (columns, working parameters)

    def working(self, matrix: Array, sets: Array) -> Array:
        """Rows of the model matrix, over the working parameters."""
        return (matrix - self.centres.take(sets, axis=0)) @ self.to_params


class Criteria(NamedTuple):
    """The thresholds of the fitted rows.

    Attributes
    ----------
    sets : ndarray
        Each row's set.
    shifts : ndarray
        Each row's shift, over its working parameters; usually there are none.
    levels : DataFrame or None
        The values that mark each set, if there are several.
    """

    sets: Array
    shifts: Array
    levels: pd.DataFrame | None = None
    shift: Shift | None = None

    @classmethod
    def shared(cls, rows: int) -> Criteria:
        """The same thresholds for all."""
        return cls(np.zeros(rows, dtype=int), np.empty((rows, 0)))

    @classmethod
    def by(cls, frame: pd.DataFrame, columns: list[str]) -> Criteria:
        """A set for each combination of these columns."""
        if not columns:
            return cls.shared(len(frame))
        alike = group_rows([frame[name] for name in columns], len(frame))
        levels = frame[columns].iloc[alike.first].reset_index(drop=True).sort_values(columns)
        sets = np.argsort(levels.index.to_numpy())[alike.codes]
        return cls(sets, np.empty((len(frame), 0)), levels.reset_index(drop=True))

    def check(self, anchors: Array) -> None:
        """Refuse a set that has none of the `anchors`, the reference's rows."""
        lacking = np.flatnonzero(np.bincount(self.sets, anchors) == 0)
        if lacking.size:
            where = ""
            if self.levels is not None:
                where = f" where criteria is {listing(self.levels.iloc[lacking[0]])}"
            raise ValueError(
                f"There are no answers to the reference{where}, so the thresholds cannot be told "
                "from d′. Each set of thresholds needs some."
            )

    def shifted(self, study: Study, shifting: list[tuple[str, ...]], weights: Array) -> Criteria:
        """With a shift by these terms. `weights` are the reference's trials, and otherwise 0."""
        design = study.design(" + ".join(":".join(codes) for codes in shifting))
        matrix, totals = design.matrix, np.bincount(self.sets, weights)
        centres = np.array([np.bincount(self.sets, weights * x) / totals for x in matrix.T]).T
        centred = np.asfortranarray(matrix - centres.take(self.sets, axis=0))
        centred[np.abs(centred) <= 1e-12 * np.abs(centres).max(axis=0)] = 0
        to_params, unseen = orthonormalise(centred * np.sqrt(weights / weights.sum())[:, None])
        if unseen.size and not np.allclose(
            centred @ unseen, 0, atol=1e-7 * np.abs(unseen).max(initial=0)
        ):
            raise ValueError(
                f"The reference was not served under all conditions of {design.formula!r}, so "
                "their bias cannot be told from their d′. Pass criteria=[] to assume no bias."
            )
        shift = Shift(design, centres, to_params)
        return self._replace(shifts=shift.working(matrix, self.sets), shift=shift)

    def situations(self) -> Array:
        """A code for each row, the same where the thresholds are."""
        if self.shift is None:
            return self.sets
        return group_rows([self.sets, self.shift.design.groups.codes], len(self.sets)).codes

    def describe(self, rows: Array) -> list[str] | None:
        """Labels of these rows' thresholds; None if all rows share them."""
        columns: dict[Any, Any] = {}
        if self.levels is not None:
            columns |= {name: values.array[self.sets[rows]] for name, values in self.levels.items()}
        if self.shift is not None:
            design = self.shift.design
            columns |= {name: design.table[name].array[rows] for name in design.variables}
        return label_rows(pd.DataFrame(columns)) if columns else None

    def of_new(self, table: pd.DataFrame) -> Criteria:
        """The thresholds of other rows; the set is −1 where a criterion is missing."""
        new = Criteria.shared(len(table))
        if (levels := self.levels) is not None:
            table = with_spellings(table, list(levels))
            if lacking := [name for name in levels if name not in table]:
                raise ValueError(f"The new data have no column {lacking[0]!r}, a criterion.")
            known, given = (pd.MultiIndex.from_frame(t[levels.columns]) for t in (levels, table))
            new = new._replace(sets=known.get_indexer(given))
            strange = given[(new.sets < 0) & table[levels.columns].notna().all(axis=1).to_numpy()]
            if len(strange):
                raise unknown("criteria", ", ".join(map(str, strange[0])), label_rows(levels))
        if self.shift is not None:
            new = new._replace(
                shifts=self.shift.working(self.shift.design.transform(table), new.sets)
            )
        return new


def shifting_terms(
    formula: str, table: pd.DataFrame, marker: str, levels: list[object]
) -> list[tuple[str, ...]]:
    """The formula's terms, less the marker, under which the reference was served as well."""
    rhs = terms.parse(formula).rhs_termlist
    codes = [c for c in terms.factor_codes(rhs) if marker not in terms.columns_in(c, table.columns)]
    if not codes:
        return []
    anchors = among(table[marker], levels)

    def served(name: str, code: str) -> bool:
        column = table[name]
        if column.dtype.kind in "iuf" and not code.startswith("C("):
            own = column.to_numpy(float, na_value=np.nan)[anchors]
            return np.fmin.reduce(own) < np.fmax.reduce(own)
        numbered = pd.factorize(column)[0]
        own, others = (set(np.unique(numbered[rows])) - {-1} for rows in (anchors, ~anchors))
        return len(own) > 1 and others <= own

    usable = {c: all(served(name, c) for name in terms.columns_in(c, table.columns)) for c in codes}
    rests = (tuple(f.code for f in term.factors if f.code in usable) for term in rhs)
    found = {frozenset(rest): rest for rest in rests if rest and all(map(usable.get, rest))}
    return list(found.values())
