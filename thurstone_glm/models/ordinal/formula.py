"""From a formula and a table to the ordinal model."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.types import is_list_like

from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import as_frame, with_spellings
from thurstone_glm.design.study import Study
from thurstone_glm.models.ordinal.answers import answer_counts
from thurstone_glm.models.ordinal.criteria import Criteria, shifting_terms
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.ordinal.reference import Others, among, as_list, design_of, find_reference
from thurstone_glm.models.ordinal.rules import A_NOT_A, SAME_DIFFERENT, Rule
from thurstone_glm.models.ordinal.samples import REFERENCE

_PAIRS = ["same", "different"]


def from_formula(
    rule: Rule,
    formula: str,
    data: Any,
    names: Mapping[str, Any],
    *,
    reference: Any = None,
    criteria: Any = None,
    categories: Any = None,
    unequal: bool = False,
) -> OrdinalModel:
    """The model of a table. The reference's rows need no values for the terms of d′."""
    sides = terms.parse(formula)
    left, right = (terms.factor_codes(t) for t in (sides.lhs_termlist, sides.rhs_termlist))
    if not left:
        raise ValueError(f"The formula {formula!r} has no response. Write 'rating ~ product'.")
    by = [] if criteria is None else as_list(criteria)
    if not all(isinstance(name, str) for name in by):
        raise ValueError("criteria names the columns whose levels have thresholds of their own.")
    if not (categories is None or is_list_like(categories)):
        raise ValueError(f"categories lists the answers, lowest first; it is not {categories!r}.")
    terms.refuse_r_functions(left + right, names)
    asked = [name for code in left + right for name in terms.variables_in(code, names)]
    asked += list(reference) if isinstance(reference, Mapping) else []
    table = with_spellings(as_frame(data), asked + by)
    wide = rule == SAME_DIFFERENT and len(left) == 4 and reference is None
    variables, marks, shifting = _columns(right, table), None, []
    if not (rule.mirrored or wide):
        marks = find_reference(rule, reference, table, variables, _columns(left, table))
        if rule == A_NOT_A and (criteria is None or by):
            shifting = shifting_terms(formula, table, *marks)

    # What every row needs, be it the reference or not.
    needed = right if rule.mirrored else [code for term in shifting for code in term]
    common = f"{' + '.join(left)} ~ {' + '.join(['1', *needed])}"
    study = Study.of(table, [common], names, columns=[*by, *(marks[:1] if marks else ())])
    response = study.response(formula)
    if categories is None and len(left) == 1 and response[0].name in table:
        # The study has lost the categories that nobody used.
        kind = table[response[0].name].dtype
        categories = kind.categories if getattr(kind, "ordered", False) else None
    counts, categories = answer_counts(rule, response, study.frame.index, categories)
    if len(response) > 1:
        empty: Array = counts[:, 2 * wide :].sum(axis=1) == 0
        study, counts = study.without(empty, "no trials"), counts[~empty]

    marker = study.frame[marks[0]] if marks else None
    tested = ~among(marker, marks[1]) if marks else np.ones(len(counts), dtype=bool)
    if not tested.any():
        raise ValueError("Every row is the reference, so there is no d′ to estimate.")
    frame, rows = study.frame, np.flatnonzero(tested)
    if not set(variables) <= set(frame.columns):
        served = table.take(np.flatnonzero(study.kept)[tested])
        others = Study.of(served, [" + ".join(["1", *right])], names)
        frame, rows = others.frame, np.arange(len(others.frame))
        if len(others.dropped):
            study, stay = _without_dropped(study, others, tested)
            counts, tested = counts[stay], tested[stay]
            marker = study.frame[marks[0]] if marks else None

    trials, thresholds = np.einsum("rc->r", counts), Criteria.by(study.frame, by)
    if not rule.mirrored:
        thresholds.check(counts[:, :2].sum(axis=1) > 0 if wide else ~tested)
    if shifting:
        thresholds = thresholds.shifted(study, shifting, trials * ~tested)
    described = Others(frame, rows, variables, names)
    design = design_of(formula, described, trials[tested], marker, tested, shifting)
    cells, labels = np.full(len(counts), REFERENCE), study.frame.index
    cells[tested] = design.groups.codes[: tested.sum()]
    if wide:
        counts, cells, thresholds, labels = _row_for_each_pair(counts, cells, thresholds, labels)
        categories = list(_PAIRS)
    record = unequal, design, marks, study.dropped
    return OrdinalModel(rule, counts, categories, cells, thresholds, labels, *record)


def _without_dropped(study: Study, others: Study, tested: Array) -> tuple[Study, Array]:
    """The study less the `tested` rows that `others` dropped, and which rows stay."""
    reasons = np.full(len(tested), "", dtype=object)
    reasons[np.flatnonzero(tested)[~others.kept]] = others.dropped.to_numpy()
    stay = reasons == ""
    for reason in others.dropped.unique():
        study, reasons = study.without(reasons == reason, reason), reasons[reasons != reason]
    return study, stay


def _row_for_each_pair(
    counts: Array, cells: Array, thresholds: Criteria, labels: pd.Index
) -> tuple[Array, Array, Criteria, pd.Index]:
    """Rows of same-different's four counts, split by the kinds of pair that have answers."""
    counts = counts.reshape(-1, 2, 2)
    row, pair = np.nonzero(counts.sum(axis=2))
    levels = labels.to_flat_index()[row], np.array(_PAIRS)[pair]
    return (
        counts[row, pair],
        np.where(pair, cells[row], REFERENCE),
        thresholds._replace(sets=thresholds.sets[row], shifts=thresholds.shifts[row]),
        pd.MultiIndex.from_arrays(levels, names=[None, "pair"]),
    )


def _columns(codes: list[str], table: pd.DataFrame) -> list[str]:
    return list(dict.fromkeys(n for code in codes for n in terms.columns_in(code, table.columns)))
