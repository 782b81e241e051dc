"""Robust covariances, taken over the free parameters so that constraints and aliasing count."""

from types import SimpleNamespace
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.base.covtype import get_robustcov_results

from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import Solution

_LEVERAGE_POWERS = {"HC2": 1, "HC3": 2}


def leverages(model: Any, solution: Solution, observed: bool = False) -> Array:
    """The diagonal of the hat matrix."""
    weights = model.hessian_factor(solution.params, observed=observed)
    weighted = np.sqrt(weights)[:, None] * (model.exog @ solution.coordinates.to_params)
    return (np.linalg.qr(weighted)[0] ** 2).sum(axis=1)


def adopt_sandwich(
    model: Any,
    solution: Solution,
    cov_type: str,
    cov_kwds: dict[str, Any] | None,
    use_t: bool | None,
) -> dict[str, Any]:
    """Give `solution` a robust covariance; return the attributes that describe it on results."""
    if model.wnobs <= solution.size:
        raise ValueError(
            "The model has a coefficient for every row, so a robust covariance would be 0. "
            "Give a row for each judge or trial, or leave cov_type out."
        )
    exog = model.exog @ solution.coordinates.to_params
    scores = model.score_factor(solution.params) * np.sqrt(_inflation(model, solution, cov_type))
    free = SimpleNamespace(
        score_obs=lambda _: exog * scores[:, None],
        hessian=lambda _: -(exog.T * model.hessian_factor(solution.params)) @ exog,
        freq_weights=model.freq_weights,
    )
    results = SimpleNamespace(model=free, params=solution.maximum.point, use_t=False)
    get_robustcov_results(
        results, cov_type, use_t, use_self=True, **_for_fitted_rows(model, cov_type, cov_kwds)
    )
    _adopt_covariance(solution, results.cov_params_default)
    described = {k: v for k, v in vars(results).items() if k not in ("model", "params")}
    return described | {"cov_params_default": solution.cov_params()}


def _inflation(model: Any, solution: Solution, cov_type: str) -> Array | float:
    """MacKinnon and White's factors on the squared scores, which statsmodels' GLM leaves out."""
    if cov_type.upper() == "HC1":
        return model.wnobs / (model.wnobs - solution.size)
    if (power := _LEVERAGE_POWERS.get(cov_type.upper())) is None:
        return 1.0
    left = 1 - leverages(model, solution) / model.freq_weights
    # A row with a coefficient of its own has no residual to inflate.
    return np.where(left > 1e-8, left, 1) ** -power


def _for_fitted_rows(model: Any, cov_type: str, cov_kwds: dict[str, Any] | None) -> dict[str, Any]:
    """The covariance's options, with one or two ways of clusters as codes, less dropped rows."""
    options = dict(cov_kwds or {})
    if "groups" not in options and cov_type.lower() != "cluster":
        return options
    groups: Any = options.get("groups")
    # As in statsmodels, two ways are a table's columns or a list's items.
    ways = np.atleast_2d(np.transpose(groups) if hasattr(groups, "shape") else groups)
    if ways.shape[1] == len(model.rows.kept):
        ways = ways[:, model.rows.kept]
    codes = np.array([pd.factorize(way)[0] for way in ways])
    if codes.shape[1] != len(model.endog) or (codes < 0).any():
        raise ValueError("cov_kwds['groups'] needs a cluster for every row of the data.")
    if not codes.any(axis=1).all():
        raise ValueError("cov_kwds['groups'] needs at least two clusters.")
    return options | {"groups": np.ascontiguousarray(codes.T).squeeze()}


def _adopt_covariance(solution: Solution, robust: Array) -> None:
    """Use this covariance of the working parameters, and so Wald tests wherever they exist."""
    free = np.eye(solution.size) - solution.undetermined @ solution.undetermined.T
    robust = free @ robust @ free
    # Cells at chance or at 100% still need the likelihood, which gets the mean design effect
    # (Rao and Scott 1981).
    determined = solution.size - solution.undetermined.shape[1]
    effect = np.trace(np.linalg.pinv(solution.covariance, 1e-12, hermitian=True) @ robust)
    solution.dispersion *= max(effect / max(determined, 1), 1)
    solution.known_covariance = solution.covariance = robust
    solution.default_method = "wald"
