"""The rows whose d′ is 0: same pairs, or the sample from which the others are measured."""

from collections.abc import Mapping
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like
from patsy import Term

from thurstone_glm._checks import unknown
from thurstone_glm._tables import new_table
from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import plain
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.response import answer_word
from thurstone_glm.models.ordinal.rules import Rule


class Others(NamedTuple):
    """The `rows` of a frame that are not the reference, and the columns that describe their d′."""

    frame: pd.DataFrame
    rows: Array
    variables: list[str]
    names: Mapping[str, Any]  # the formula's functions and constants

    def table(self, copies: int, replaced: Mapping[str, Any]) -> pd.DataFrame:
        """These rows, without the levels that they lack, and with some columns replaced."""
        rows = np.concatenate([self.rows] * copies)
        columns = {
            name: replaced[name] if name in replaced else plain(self.frame[name].take(rows))
            for name in self.variables
        }
        return new_table(columns, self.frame.index.take(rows))


class DesignFromReference(Design):
    """A formula over the other samples, in which the reference is a level with a d′ of 0.

    Terms of the factor that marks the reference are measured from it, so that its contrasts
    and its test include the reference. Other terms describe the other samples alone, unless
    they shift the reference too, and then are no part of d′. The table holds the other samples'
    rows, and then weightless copies of them as the reference.
    """

    def __init__(
        self,
        formula: str,
        others: Others,
        weights: Array,
        marker: pd.Series,
        tested: Array,
        shifting: list[tuple[str, ...]],
    ) -> None:
        anchors = np.flatnonzero(~tested)
        categorical = isinstance(marker.dtype, pd.CategoricalDtype)
        codes = marker.array.codes if categorical else marker.to_numpy()
        anchors = anchors[np.sort(np.unique(codes[anchors], return_index=True)[1])]
        self._marker, self._reference = str(marker.name), [marker.array[row] for row in anchors]
        self._shifting, self._origin = set(map(frozenset, shifting)), np.empty(0)
        marked = np.append(np.flatnonzero(tested), anchors.repeat(len(weights)))
        frame = others.table(1 + len(anchors), {self._marker: marker.array.take(marked)})
        weights = np.append(weights, np.zeros(len(anchors) * len(weights)))
        super().__init__(formula, frame, others.names, weights)

    @cached_property
    def _roles(self) -> Array:
        """Which columns are measured from the reference, use its marker, and use anything else."""
        slices = self.info.term_slices.items()
        spans = {frozenset(factor.code for factor in term.factors): span for term, span in slices}
        measured, marked, mixed = roles = np.zeros((3, len(self.columns)), dtype=bool)
        for codes, span in spans.items():
            rest = frozenset(code for code in codes if self._marker not in self.uses[code])
            if rest in spans and (rest != codes or rest in self._shifting):
                measured[span] = measured[spans[rest]] = True
            marked[span] = rest != codes
            mixed[span] = any(self.uses[code] != [self._marker] for code in codes)
        return roles

    def containing(self, term: Term) -> list[Term]:
        """A term that describes the other samples alone is an interaction with the reference."""
        found, measured = super().containing(term), self._roles[0]
        rest = {factor for factor in term.factors if self._marker not in self.uses[factor.code]}
        if len(rest) == len(term.factors):
            return found
        return found + [
            other
            for other, span in self.info.term_slices.items()
            if set(other.factors) > rest
            and other not in (term, *found)
            and not measured[span].any()
        ]

    def _build(self, columns: Mapping[str, pd.Series], rows: pd.Index) -> Array:
        marker, matrix = columns[self._marker], super()._build(columns, rows)
        measured, marked, mixed = self._roles
        if not self._origin.size:
            self._origin = matrix[among(marker, self._reference[:1]).argmax()].copy()
        at_reference = np.where(marked, self._origin, matrix)
        if (measured & marked & mixed).any():
            origin = pd.Series(self._reference[0], marker.index, self.table[self._marker].dtype)
            at_reference = super()._build({**columns, self._marker: origin}, rows)
        matrix = matrix - at_reference * measured
        matrix[among(marker, self._reference)] = 0
        return matrix


def as_list(values: Any) -> list[Any]:
    """One value, or several."""
    return list(values) if is_list_like(values) else [values]


def among(column: pd.Series, levels: list[Any]) -> Array:
    """Which rows have one of these levels."""
    values = column.array
    coded = isinstance(values, pd.Categorical)
    codes, seen = (values.codes, values.categories) if coded else values.factorize()
    return np.array([*(level in levels for level in seen.tolist()), False])[codes]


def design_of(
    formula: str,
    others: Others,
    weights: Array,
    marker: pd.Series | None,
    tested: Array,
    shifting: list[tuple[str, ...]],
) -> Design:
    """The design of the samples that are not the reference, with it if the formula has it.

    `marker` is the column that marks the reference, in all rows; `others` are those `tested`.
    """
    if marker is not None and marker.name in others.variables:
        codes = terms.factor_codes(terms.parse(formula).rhs_termlist)
        uses = [code for code in codes if marker.name in terms.columns_in(code, others.variables)]
        if uses and all(marker.dtype.kind not in "iuf" or code.startswith("C(") for code in uses):
            return DesignFromReference(formula, others, weights, marker, tested, shifting)
    return Design(formula, others.table(1, {}), others.names, weights)


def find_reference(
    rule: Rule, reference: Any, table: pd.DataFrame, variables: list[str], response: list[str]
) -> tuple[str, list[Any]]:
    """The column that marks the rows whose d′ is 0, and its levels that do."""
    if isinstance(reference, Mapping):
        if len(reference) != 1:
            raise ValueError("reference must name one column, as in {'pair': 'same'}.")
        ((column, levels),) = reference.items()
        if column not in table.columns:
            raise unknown("column", column, table.columns)
        # The formula may spell the column in another case.
        column = next(
            (name for name in variables if name.casefold() == str(column).casefold()), column
        )
        present = table[column].dropna().unique().tolist()
        for level in as_list(levels):
            if level not in present:
                raise unknown(f"level of {column!r}:", level, present)
        return column, as_list(levels)

    usual = {"same"} if rule.folded else {"ref", "reference"}
    words = usual if reference is None else set(map(answer_word, as_list(reference)))
    # Reading a covariate's many values as words is slow, and needless in a search for text.
    numeric = all(word.lstrip("-")[:1].isdigit() or word in ("true", "false") for word in words)
    for in_formula in (True, False):
        found = []
        for name in variables if in_formula else table.columns.difference(response, sort=False):
            column = table[name]
            if column.ndim == 1 and (column.dtype.kind in "OU" or (numeric and in_formula)):
                levels = [
                    level for level in column.unique().tolist() if answer_word(level) in words
                ]
                found += [(name, levels)] * bool(levels)
        if len(found) == 1:
            if reference is not None and (lacking := words - set(map(answer_word, found[0][1]))):
                raise unknown(
                    f"level of {found[0][0]!r}:", min(lacking), table[found[0][0]].unique()
                )
            return found[0]
        if found:
            break
    rows = "same pairs" if rule.folded else "reference sample"
    raise ValueError(
        f"Cannot tell which rows are the {rows}, whose d′ is 0: "
        f"{'several columns have' if found else 'no column has'} the level "
        f"{' or '.join(map(repr, sorted(words)))}. Pass reference={{'column': level}}."
    )
