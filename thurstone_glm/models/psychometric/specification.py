"""Reading the arguments that say how each of the four parameters varies."""

import re
from collections.abc import Mapping
from math import isfinite
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.design import terms
from thurstone_glm.design.columns import values_at, with_spellings
from thurstone_glm.design.groups import Groups, group_matrix, group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.random_effects import split_random_terms
from thurstone_glm.design.study import Study
from thurstone_glm.models.psychometric.layout import Matrix
from thurstone_glm.models.psychometric.rows import PARAMETERS
from thurstone_glm.sigmoids import Sigmoid


def split_fixed(
    sigmoid: Sigmoid, arguments: tuple[Any, ...], symmetric: bool
) -> tuple[dict[str, float], dict[str, Any]]:
    """The parameters that are numbers, and those to estimate. A tied guess follows the lapse."""
    given = dict(zip(PARAMETERS, arguments, strict=True))
    if symmetric:
        guess, lapse = given.pop("guess"), given["lapse"]
        if not (np.isscalar(guess) and (guess == 0 or (np.isscalar(lapse) and guess == lapse))):
            raise ValueError("symmetric=True ties guess to lapse, so give lapse= and not guess=.")
        if isinstance(lapse, Real):
            given["guess"] = lapse
    fixed, estimated = {}, {}
    for name, value in given.items():
        if isinstance(value, str) and value.strip() != "1":
            _check_side(name, value)
        if isinstance(value, str) or np.ndim(value) == 2:
            estimated[name] = value
        elif isinstance(value, Real) and not isinstance(value, bool) and isfinite(value):
            fixed[name] = float(value)
        else:
            shown = "a flat list" if np.ndim(value) == 1 else repr(value)
            raise ValueError(
                f'{name} must be a number, to fix it, or a formula such as "1" or "C(condition)" '
                f"(with arrays, a model matrix), to estimate it; not {shown}."
            )
    for name in ("guess", "lapse"):
        if not 0 <= fixed.get(name, 0) < 1:
            raise ValueError(
                f"{name} must be a probability from 0 to below 1, not {fixed[name]:g}. "
                f'To estimate it, write {name}="1" in quotes.'
            )
    if fixed.get("guess", 0) + fixed.get("lapse", 0) >= 1:
        raise ValueError("guess + lapse must be below 1. The curve's top is 1 - lapse.")
    if fixed.get("slope") == 0:
        raise ValueError("A slope fixed at 0 makes a flat line, which has no location.")
    if sigmoid.logarithmic and fixed.get("location", 1) <= 0:
        raise ValueError(f"The {sigmoid.name} sigmoid needs a location above 0.")
    if not estimated:
        raise ValueError('Every parameter is fixed. Estimate one, for example with location="1".')
    return fixed, estimated


def _check_side(name: str, side: str) -> None:
    if re.fullmatch(r"-?[\d.]+", side.strip()):
        raise ValueError(f"To fix {name} at {side}, write {name}={side} without quotes.")
    if terms.parse(split_random_terms(side)[0]).lhs_termlist:
        raise ValueError(f"{name} takes only a formula's right-hand side, not {side!r}.")


def stimulus_term(formula: str) -> str:
    """The one expression on the formula's right-hand side."""
    if isinstance(formula, str) and not split_random_terms(formula)[1]:
        factors = [term.factors for term in terms.parse(formula).rhs_termlist if term.factors]
        if len(factors) == 1 and len(factors[0]) == 1:
            return factors[0][0].code
    raise ValueError(
        f"The formula must have just the stimulus on its right, as in 'correct + wrong ~ x', not "
        f'{formula!r}. Conditions go in the parameters\' formulas: location="C(condition)".'
    )


def stimulus_values(study: Study, term: str) -> Array:
    """Each row's stimulus level."""
    column = study.frame.get(term)
    if column is not None and column.dtype.kind in "iuf":
        # A plain column needs no patsy, which costs as much as a small fit.
        values = column.to_numpy(float, copy=True)
        if np.isfinite(values).all():
            return values
    design = study.design(f"0 + {term}")
    if design.columns != [term]:
        raise ValueError(f"The stimulus, {term!r}, must be one column of numbers.")
    return design.matrix[:, 0]


def coefficient_names(parameter: str, columns: list[str]) -> list[str]:
    if columns in (["Intercept"], ["const"]):
        return [parameter]
    return [f"{parameter}:{column}" for column in columns]


def model_matrix(name: str, given: Any, endog: Any, kept: Array) -> Matrix:
    """The `kept` rows of a parameter's model matrix in the array interface."""
    if isinstance(given, str):
        if given.strip() != "1":
            raise ValueError(
                f'With arrays, {name} is a number, "1" or a model matrix. '
                "For formulas use tg.psychometric."
            )
        return Matrix(np.ones((1, 1)), np.zeros(kept.sum(), dtype=int), ["const"])
    labelled = isinstance(given, pd.DataFrame)
    if (
        labelled
        and isinstance(endog, pd.Series | pd.DataFrame)
        and not given.index.equals(endog.index)
    ):
        raise ValueError(f"endog and {name} are indexed differently; align them.")
    matrix = np.asarray(given, dtype=float)
    if len(matrix) != len(endog) or not matrix.size or not np.isfinite(matrix).all():
        raise ValueError(f"{name} needs a row of finite numbers for each of {len(endog)} rows.")
    columns = given.columns if labelled else [f"x{k + 1}" for k in range(matrix.shape[1])]
    matrix = matrix if kept.all() else matrix[kept]
    # Neighbours are mostly alike, and comparing them is far quicker than grouping wide rows.
    fresh = np.append(True, (matrix[1:] != matrix[:-1]).any(axis=1))
    alike = group_matrix(matrix[fresh])
    return Matrix(
        matrix[fresh][alike.first], alike.codes[fresh.cumsum() - 1], list(map(str, columns))
    )


def new_matrix(design: Design, table: pd.DataFrame) -> Matrix:
    """A formula's model matrix for new rows, with each distinct one built once."""
    table = with_spellings(table, design.variables)
    alike = group_rows((table[name] for name in design.variables if name in table), len(table))
    return Matrix(design.transform(table.iloc[alike.first]), alike.codes, design.columns)


def find_conditions(designs: Mapping[str, Design], frame: pd.DataFrame) -> tuple[Groups, pd.Index]:
    """The distinct values of the formulas' variables, in the order of their levels."""
    owners = {name: design for design in designs.values() for name in design.variables}
    owners |= {name: design for design in designs.values() for name in design.levels}
    names, columns = list(owners), [design.series[name] for name, design in owners.items()]
    alike = group_rows(columns, len(frame))
    if not names:
        return alike, pd.RangeIndex(1, name="condition")
    order = np.lexsort([owners[name].positions(name, alike.first) for name in reversed(names)])
    groups = Groups(np.argsort(order)[alike.codes], alike.first[order])
    values = [values_at(column, groups.first) for column in columns]
    if len(names) == 1:
        return groups, pd.Index(values[0], name=names[0], tupleize_cols=False)
    return groups, pd.MultiIndex.from_arrays(values, names=names)
