"""A table of d′ for the levels of a fit's factors."""

from collections.abc import Container, Mapping
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_probability, listing
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import choose_method, frame, require_estimable
from thurstone_glm.inference.solutions import solution_of

_MOST_COVARIATE_VALUES = 50


def dprimes(
    fit: Any,
    by: margins.Names = None,
    *,
    reference: Any = None,
    conf_int: float | None = 0.95,
    method: str | None = None,
    at: Mapping[str, Any] | None = None,
) -> pd.DataFrame:
    """d′ for each level of one or more factors, averaged over the others.

    Parameters
    ----------
    fit : results
        Of any Thurstonian model, or of a stock statsmodels GLM with one of these links.
    by : str or list of str, optional
        A row for each combination of these that occurs; ``[]`` gives the overall mean. By
        default all the model's variables, except covariates with over 50 values. Other
        factors are averaged with equal weights, covariates are at their means, and an offset
        is 0.
    reference : object, optional
        Measure each other level from this one, or from ``{factor: level}`` if several factors
        have it. A-not-A needs it.
    conf_int : float or None
        The confidence level; None skips the intervals.
    method : {"likelihood", "wald", "posterior"}, optional
        As for `estimable`.
    at : dict, optional
        Values for variables: one to hold it there, or a list for a row at each.

    Returns
    -------
    DataFrame
        ``dprime``, ``se``, ``lower``, ``upper``, ``pc`` and ``pd``. A d′ of 0 on the floor,
        or of inf, has no ``se``. With `reference`, ``pc`` is the level's own, and ``pd``
        takes the reference's pc for the chance rate.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [22, 8, 30], "wrong": [8, 22, 0]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> tg.dprimes(fit, by="product").round(3)
             dprime     se  lower  upper     pc   pd
    product
    A         2.696  0.482  1.775  3.688  0.733  0.6
    B         0.000    NaN  0.000  1.216  0.333  0.0
    C           inf    NaN  4.571    inf  1.000  1.0
    """
    solution = solution_of(fit)
    method = choose_method(solution, method)
    index, rows, base = dprime_rows(fit, by, reference, at)
    measured = rows if base is None else rows - base
    require_estimable(solution, measured, index)
    functions = Functions(solution, measured, method)
    estimates, errors = functions.estimates, functions.errors
    floored = solution.floored and base is None
    if floored and functions.draws is not None:
        draws = np.maximum(functions.draws, 0)
        estimates, errors = draws.mean(axis=0), draws.std(axis=0, ddof=1)
    elif floored:
        at_floor = estimates < AT_FLOOR
        estimates, errors = np.where(at_floor, 0, estimates), np.where(at_floor, np.nan, errors)
    limits = np.full((len(rows), 2), np.nan)
    if conf_int is not None:
        limits = functions.limits(check_probability("conf_int", conf_int))
    lower, upper = np.maximum(limits.T, 0) if floored else limits.T
    columns = {"dprime": estimates, "se": errors, "lower": lower, "upper": upper}
    return frame(columns | _proportions(solution, method, rows, base), index)


def dprime_rows(
    fit: Any, by: margins.Names, reference: Any = None, at: Mapping[str, Any] | None = None
) -> tuple[pd.Index, Array, Array | None]:
    """The labels of `dprimes`, their rows over the parameters, and any reference's to subtract."""
    solution = solution_of(fit)
    index, rows = _levels(fit, solution, by, at)
    if reference is not None:
        if len(index) == 1:
            raise ValueError("reference= needs a variable in by= that has another level too.")
        part = solution.parts.get("dprime")
        others, bases = _references(index, reference, part.design.levels if part else ())
        return index[others], rows[others], rows[bases]
    if solution.link is not None and solution.link.needs_reference:
        raise ValueError(
            "In A-not-A, d′ is the difference between two samples. Name the A sample with "
            "reference=, as in dprimes(fit, by='sample', reference='A')."
        )
    return index, rows, None


def _levels(
    fit: Any, solution: Solution, by: margins.Names, at: Mapping[str, Any] | None
) -> tuple[pd.Index, Array]:
    """The table's labels, and its rows over the parameters."""
    if "dprime" not in solution.parts:
        if solution.parts or (solution.link is None and not hasattr(fit, "solution")):
            raise ValueError("This model has no d′. Use tg.estimable for its coefficients.")
        if by or at:
            raise ValueError("This fit has no formula, so it knows no factors; leave out by=.")
        model = getattr(fit, "model", None)
        exog = getattr(getattr(model, "rows", model), "exog", None)
        if exog is None:
            return pd.Index(solution.names), np.eye(len(solution.names))
        first = group_rows(exog.T, len(exog)).first
        rows = np.pad(exog[first], [(0, 0), (0, len(solution.names) - exog.shape[1])])
        return pd.Index(first, name="row"), rows
    part = solution.parts["dprime"]
    design = part.design
    names = _default_variables(design, at) if by is None else margins.variable_names(design, by)
    names += [name for name in margins.varied(design, at) if name not in names]
    cells = margins.grid(design, names, at)
    rows = part.embed(margins.marginal_rows(design, cells), len(solution.names))
    return margins.labels(cells, names), rows


def _default_variables(design: Design, at: Mapping[str, Any] | None) -> list[str]:
    return [
        name
        for name in design.variables
        if name not in margins.settings(design, at)
        and (name in design.levels or design.table[name].nunique() <= _MOST_COVARIATE_VALUES)
    ]


def _holders(table: pd.DataFrame, level: Any) -> list[str]:
    """The columns that hold a level, or its text."""
    return [
        name
        for name, column in table.items()
        if any(known == level or str(known) == str(level) for known in column.tolist())
    ]


def _references(index: pd.Index, reference: Any, factors: Container[str]) -> tuple[Array, Array]:
    """The rows that are not the reference, and for each, the reference in its group."""
    table = index.to_frame(index=False)
    if isinstance(reference, tuple) and not _holders(table, reference):
        base = margins.match_level(reference, index.tolist(), ":".join(map(str, index.names)))
        others = np.delete(np.arange(len(index)), base)
        return others, np.full(len(others), base)
    if isinstance(reference, Mapping):
        if len(reference) != 1 or (factor := next(iter(reference))) not in table:
            raise ValueError(f"reference= must give a level of one of {listing(table)}.")
        reference = reference[factor]
    else:
        holders = _holders(table, reference)
        # Numbers are levels of many things, and a covariate is seldom meant.
        holders = [name for name in holders if name in factors] or holders
        if len(holders) > 1:
            raise ValueError(
                f"The reference {listing([reference])} is a level of each of {listing(holders)}. "
                f"Say which, as in reference={{{holders[-1]!r}: {listing([reference])}}}."
            )
        factor = holders[0] if holders else table.columns[0]
    levels = table[factor].tolist()
    base = levels[margins.match_level(reference, levels, factor)]
    is_base = np.array([level == base for level in levels])
    families = group_rows((table[name] for name in table if name != factor), len(table)).codes
    bases = np.full(families.max() + 1, -1)
    bases[families[is_base]] = np.flatnonzero(is_base)
    others = np.flatnonzero(~is_base)
    if not others.size or (bases[families[others]] < 0).any():
        raise ValueError(
            f"The reference {reference!r} and another level must occur in each group. Choose "
            "another reference, or fewer variables in by=."
        )
    return others, bases[families[others]]


def _proportions(
    solution: Solution, method: str, rows: Array, base: Array | None
) -> dict[str, Any]:
    link = solution.link
    if link is None:
        return {"pc": np.nan, "pd": np.nan}

    def miss(rows: Array) -> Array:
        functions = Functions(solution, rows, method)
        values = functions.estimates[None] if functions.draws is None else functions.draws
        shares = link.complement(np.maximum(values, 0) if solution.floored else values)
        return np.where(solution.estimable(rows), shares.mean(axis=0), np.nan)

    missed = miss(rows)
    with np.errstate(divide="ignore", invalid="ignore"):
        discriminators = 1 - missed / (link.complement(0.0) if base is None else miss(base))
    return {"pc": 1 - missed, "pd": discriminators}
