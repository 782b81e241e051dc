"""What the tables of inference share: the choice of method, joint tests and their layout."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, listing
from thurstone_glm._tables import new_table
from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.functions import ruled_out
from thurstone_glm.fitting.pvalues import ratio_pvalue
from thurstone_glm.fitting.solution import Solution

METHODS = ("likelihood", "wald", "posterior")


def choose_method(solution: Solution, method: str | None, df: float | None = None) -> str:
    """The method that the arguments ask for, if this fit has it."""
    if df is not None and not (isinstance(df, Real) and df > 0):
        raise ValueError(f"df must be a positive number, not {df!r}.")
    if method is None:
        method = solution.default_method if df is None else "wald"
    method = check_choice("method", method, METHODS)
    if df is not None and method != "wald":
        raise ValueError("df= applies to Wald inference only; pass method='wald', or leave it out.")
    if method == "likelihood" and solution.likelihood is None:
        raise ValueError(f"This fit has no likelihood; use method={solution.default_method!r}.")
    if method == "posterior" and solution.draws is None:
        raise ValueError("method='posterior' needs the results of .sample().")
    return method


def require_estimable(solution: Solution, rows: Array, labels: Any) -> None:
    """Refuse the functions that the design does not determine."""
    if not (known := solution.estimable(rows)).all():
        refused = [label for label, fine in zip(labels, known, strict=True) if not fine]
        raise ValueError(
            f"The design cannot estimate {listing(refused)}: it is not estimable, because it "
            "needs a cell without data or aliased terms. Ask about the cells that were tested, "
            "or drop a term from the formula."
        )


def joint(
    solution: Solution, rows: Array, nulls: Array, method: str, df: float | None = None
) -> dict[str, Any]:
    """The test of all rows at once: the likelihood ratio, or Wald's χ² or, with error df, F."""
    if ruled_out(solution, rows, nulls).any():
        raise ValueError("The prior keeps d′ above 0, so its draws cannot test d′ = 0. Use .fit().")
    working, targets = solution.independent(rows, nulls)
    rank = len(working)
    lacking = Boundary(solution.undetermined).loadings(working).any()
    if method == "likelihood" or (lacking and solution.likelihood is not None):
        deviance = solution.joint_deviance(rows, nulls)[0]
        pvalue = solution.ratio_pvalue(deviance, rank, rows)
        return {"statistic": deviance, "df": rank, "pvalue": pvalue, "method": "likelihood"}
    gaps = working @ solution.maximum.point - targets
    covariance = working @ solution.covariance @ working.T
    if lacking or np.linalg.matrix_rank(covariance, hermitian=True) < rank:
        raise ValueError("These contrasts have a singular covariance; test fewer at once.")
    chi_square = float(gaps @ np.linalg.solve(covariance, gaps))
    return wald_test(chi_square, rank, solution.wald_df if df is None else df) | {"method": method}


def wald_test(chi_square: float, rank: int, df: float) -> dict[str, Any]:
    """Wald's χ², or with finite error `df`, its F."""
    statistic = chi_square if np.isinf(df) else chi_square / max(rank, 1)
    return {"statistic": statistic, "df": rank, "pvalue": ratio_pvalue(chi_square, rank, df)}


def frame(columns: dict[str, Any], index: pd.Index) -> pd.DataFrame:
    """A table of results, without negative zeros. A single value fills its column."""
    arrays = (np.full(len(index), values) for values in columns.values())
    tidy = (values + 0.0 if values.dtype.kind == "f" else values for values in arrays)
    return new_table(dict(zip(columns, tidy, strict=True)), index)
