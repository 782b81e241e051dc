"""The pooled and unpooled counterparts of a hierarchical fit."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from patsy.contrasts import Sum

from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.random_design import RandomDesign
from thurstone_glm.design.rows import Rows
from thurstone_glm.fitting.maximise import warn_unless
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import log_coefficients
from thurstone_glm.models.glm.solve import pool, solve

MOST_UNPOOLED_EFFECTS = 1000


def _fixed_fit(link: ThurstoneLink, rows: Rows, terms: Sequence[RandomDesign]) -> Solution:
    """The GLM in which these terms' effects are coefficients that sum to 0 over the levels."""
    columns = [rows.groups.codes, *(c for term in terms for c in (term.codes, *term.matrix.T))]
    alike = group_rows(columns, len(rows.correct))
    blocks = [rows.cells[rows.groups.codes[alike.first]]]
    for term in terms:
        coding = Sum().code_without_intercept(list(range(len(term.levels)))).matrix
        blocks += [coding[term.codes[alike.first]] * z[:, None] for z in term.matrix[alike.first].T]
    cells = np.hstack(blocks)
    solution = solve(
        link,
        *pool(cells, alike, rows.extras.get("offset")),
        np.column_stack([rows.correct, rows.wrong]),
        names=list(map(str, range(cells.shape[1]))),
    )
    warn_unless(solution.maximum.converged, f"The {'un' * bool(terms)}pooled fit")
    return solution


def compare_pooling(
    link: ThurstoneLink, rows: Rows, terms: Sequence[RandomDesign], hierarchical: Solution
) -> pd.DataFrame:
    """A row for each of the three fits: its figures of merit, coefficients and their errors."""
    effects = sum(len(term.levels) * len(term.columns) for term in terms)
    if effects > MOST_UNPOOLED_EFFECTS:
        raise ValueError(
            f"An unpooled fit would need {effects} coefficients, and the limit is "
            f"{MOST_UNPOOLED_EFFECTS}. variance_test() compares the pooled and hierarchical fits."
        )
    fits = {
        "pooled": _fixed_fit(link, rows, ()),
        "unpooled": _fixed_fit(link, rows, terms),
        "hierarchical": hierarchical,
    }
    constant, table = log_coefficients(rows.correct, rows.wrong).sum(), []
    for solution in fits.values():
        llf, size = solution.maximum.value + constant, solution.maximum.point.size
        picks = np.eye(len(rows.columns), len(solution.names))
        estimates = np.where(solution.estimable(picks), solution.estimates(picks), np.nan)
        figures = np.column_stack([estimates, solution.standard_errors(picks)]).ravel()
        penalties = np.array([2, np.log(len(rows.correct))]) * size
        table.append([size, llf, *(penalties - 2 * llf), *figures])
    names = [label for name in rows.columns for label in (name, f"se({name})")]
    columns = ["parameters", "llf", "aic", "bic", *names]
    return pd.DataFrame(table, pd.Index(list(fits), name="model"), columns)
