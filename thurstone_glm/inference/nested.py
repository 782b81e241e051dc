"""The comparison of two fits, one of which contains the other."""

from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.rows import Rows
from thurstone_glm.fitting.boundary import unseen_by
from thurstone_glm.fitting.predictor import combine, orthonormalise
from thurstone_glm.fitting.pvalues import ratio_pvalue
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.linear import joint
from thurstone_glm.inference.solutions import solution_of


def describe_fit(fit: Any) -> str:
    """A fit's formula without its response, and its number of parameters."""
    terms = str(getattr(fit.model, "formula", "")).partition("~")[2].strip()
    if (parts := fit.solution.parts) and "dprime" not in parts:
        terms = ", ".join(f"{name} ~ {part.design.formula.strip()}" for name, part in parts.items())
    return f"{terms} [{fit.solution.size}]" if terms else f"{fit.solution.size} parameters"


def compare_nested(smaller_fit: Any, larger_fit: Any, method: str | None) -> dict[str, Any]:
    """The test of the smaller fit against the larger, with the AIC and BIC of each."""
    _require_nested(solution_of(smaller_fit), solution_of(larger_fit))
    smaller_fit, larger_fit = (
        smaller_fit.comparable_with(larger_fit),
        larger_fit.comparable_with(smaller_fit),
    )
    smaller, larger = smaller_fit.solution, larger_fit.solution
    gain = larger.maximum.value - smaller.maximum.value
    if gain < -0.05:
        raise ValueError(
            "The fit with more parameters has the lower likelihood, so the two are not nested. "
            "Compare their AIC instead."
        )
    rank, (added, nulls) = larger.size - smaller.size, _added_rows(smaller_fit, larger_fit)
    chi_square = 2 * gain / larger.dispersion if gain > 1e-9 else 0.0
    robust = (method or larger.default_method) == "wald" and len(added) > 0
    if variances := min(max(larger.variances - smaller.variances, 0), rank):
        test = {"pvalue": ratio_pvalue(chi_square, rank, bounded=variances)}
    elif robust and np.isfinite(larger.standard_errors(added)).all():
        test = joint(larger, added, nulls, "wald")
        chi_square = test["statistic"]
    else:
        test = {"pvalue": larger.ratio_pvalue(chi_square, rank, added)}
    criteria, nobs = {}, getattr(larger_fit.model, "wnobs", larger_fit.nobs)
    for suffix, size, llf in (("", larger.size, 0), ("_smaller", smaller.size, -gain)):
        deviance = -2 * (larger_fit.llf + llf)
        criteria[f"aic{suffix}"] = deviance + 2 * size
        criteria[f"bic{suffix}"] = deviance + np.log(nobs) * size
    return {"statistic": chi_square, "df": rank, "pvalue": test["pvalue"], **criteria}


def _require_nested(smaller: Solution, larger: Solution) -> None:
    if smaller.likelihood is None or larger.likelihood is None:
        raise ValueError("Only maximum-likelihood fits of this package's models can be compared.")
    if not np.array_equal(_sorted(smaller.responses), _sorted(larger.responses)):
        raise ValueError(
            "The fits are to different rows, so their likelihoods cannot be compared. Missing "
            "values often cause this: drop those rows first, and fit both to the same data."
        )
    assumptions = [{"protocol": one.link, **one.assumptions} for one in (smaller, larger)]
    for name in assumptions[0].keys() & assumptions[1].keys():
        if not np.array_equal(assumptions[0][name], assumptions[1][name]):
            raise ValueError(
                f"The fits differ in their {name}, so neither contains the other. Give both the "
                "same, or compare their AIC."
            )
    if smaller.size == larger.size:
        raise ValueError("The fits have equally many parameters, so are not nested; compare AIC.")


def _sorted(responses: Any) -> Array:
    return responses[np.lexsort(responses.T)]


def _matrices(fit: Any) -> dict[str, tuple[Design | Rows, slice | Array]]:
    """The fit's model matrices, from formulas or from arrays, and where their coefficients lie."""
    rows = getattr(fit.model, "rows", None)
    if fit.solution.parts or not isinstance(rows, Rows):
        return dict(fit.solution.parts)
    return {"dprime": (rows, slice(len(rows.columns)))}


def _offset(fit: Any, count: int) -> Array:
    rows = getattr(fit.model, "rows", None)
    offset = rows.extras.get("offset") if isinstance(rows, Rows) else None
    return np.zeros(count) if offset is None else offset


def _reach(fit: Any, matrix: Array, offset: Array) -> tuple[Array, Array]:
    """The linear predictors that a fit can take: orthonormal directions, and one of them."""
    if getattr(fit, "constraints", None) is not None:
        to_params, shift, _ = fit.solution.coordinates
        matrix, offset = matrix @ to_params, matrix @ shift + offset
    return matrix @ orthonormalise(matrix)[0], offset


def _added_rows(smaller_fit: Any, larger_fit: Any) -> tuple[Array, Array]:
    """Rows of the larger model that the smaller one holds, and where, if the designs tell."""
    larger, narrower, wider = larger_fit.solution, _matrices(smaller_fit), _matrices(larger_fit)
    added, nulls = [np.empty((0, len(larger.names)))], [np.empty(0)]
    if not np.array_equal(smaller_fit.solution.responses, larger.responses):
        return added[0], nulls[0]
    if extra := next(smaller_fit.lacking_in(larger_fit), None):
        raise _not_nested(smaller_fit, extra, larger_fit)
    for parameter in wider.keys() & narrower.keys():
        (large, columns), small = wider[parameter], narrower[parameter][0]
        codes, count = (large.groups.codes, small.groups.codes), len(large.groups.codes)
        if len(codes[1]) != count:
            continue
        offsets = _offset(larger_fit, count), _offset(smaller_fit, count)
        rows = group_rows([*codes, *filter(np.any, offsets)], count).first
        wide, narrow = large.cells[codes[0][rows]], small.cells[codes[1][rows]]
        basis, origin = _reach(larger_fit, wide, offsets[0][rows])
        inner, held = _reach(smaller_fit, narrow, offsets[1][rows])
        needed = np.column_stack([inner, held - origin])
        if np.abs(basis @ (basis.T @ needed) - needed).max(initial=0) > 1e-6:
            raise _not_nested(smaller_fit, "a term or an offset", larger_fit)
        lost = (basis @ unseen_by(inner.T @ basis)).T
        added.append(combine(lost, wide) @ np.eye(len(larger.names))[columns])
        nulls.append(lost @ (held - offsets[0][rows]))
    return np.vstack(added), np.concatenate(nulls)


def _not_nested(smaller_fit: Any, extra: str, larger_fit: Any) -> ValueError:
    return ValueError(
        f"The fits are not nested: {describe_fit(smaller_fit)!r} has {extra} that "
        f"{describe_fit(larger_fit)!r} lacks. Compare their AIC instead."
    )
