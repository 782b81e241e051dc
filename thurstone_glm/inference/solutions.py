"""The `Solution` behind any results, those of stock statsmodels included."""

import re
from typing import Any
from weakref import WeakKeyDictionary

import numpy as np
import pandas as pd
import patsy
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_estimating_equations import GEE
from statsmodels.genmod.generalized_linear_model import GLM, GLMResultsWrapper

from thurstone_glm._checks import unknown
from thurstone_glm.design.columns import as_frame
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.response import FAILURE_WORDS, answer_word
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import orthonormalise
from thurstone_glm.fitting.solution import Coordinates, Part, Solution
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glm.model import ThurstoneGLM

_SANDWICH_OPTIONS = ("groups", "use_correction", "df_correction", "maxlags", "weights_func", "time")
_refits: WeakKeyDictionary[Any, Any] = WeakKeyDictionary()


def own_results(fit: Any) -> Any:
    """`fit`, or for a stock GLM with one of our links, the same model at its true maximum."""
    if hasattr(fit, "solution"):
        return fit
    if not hasattr(fit, "params") or not hasattr(fit, "cov_params"):
        hint = " Call its .fit() first." if hasattr(fit, "fit") else ""
        raise ValueError(f"Expected the results of a fit, not {type(fit).__name__}.{hint}")
    if _link_of(fit) is None or type(fit.model) not in (GLM, GEE):
        return fit
    if fit not in _refits:
        if fit.model.endog is None:
            raise ValueError("A stock fit needs its data here; fit again without remove_data().")
        _refits[fit] = _refit(fit)
    refit = _refits[fit]
    # A GEE stands, unless it has run to the floor or to infinity, or modelled the failures.
    sound = not refit.solution.undetermined.size and not _models_failure(fit.model)
    return fit if isinstance(fit.model, GEE) and sound and fit.converged else refit


def solution_of(fit: Any) -> Solution:
    """What inference needs of these results."""
    fit = own_results(fit)
    return fit.solution if hasattr(fit, "solution") else _wald_only(fit)


def simulator_of(fit: Any) -> Any:
    """Results that can simulate and refit."""
    fit = own_results(fit)
    if not hasattr(fit, "refit_each"):
        raise ValueError(
            "Only a maximum-likelihood fit of a model of this package can be refitted."
        )
    if isinstance(fit, GLMResultsWrapper) and (fit.scale != 1 or fit.cov_type != "nonrobust"):
        raise ValueError(
            "Simulated trials would be independent, and so lack the variation that scale= or "
            "cov_type= allows for. Model it with tg.betabin or tg.glmm, or fit without them."
        )
    return fit


def part_of(solution: Solution, parameter: str | None = None) -> Part:
    """The formula of `parameter`, by default the model's first."""
    if not solution.parts:
        raise ValueError(
            "This fit has no formula over a DataFrame, or that table has changed since, so it "
            "knows no factors. Fit it from a formula, or give weights over the coefficients."
        )
    if parameter is not None and parameter not in solution.parts:
        raise unknown("parameter", parameter, solution.parts)
    return solution.parts[parameter or next(iter(solution.parts))]


def _link_of(fit: Any) -> ThurstoneLink | None:
    family = getattr(fit.model, "family", None)
    if isinstance(family, Binomial) and isinstance(family.link, ThurstoneLink):
        return family.link
    return None


def _refit(fit: Any) -> Any:
    """IRLS may have stopped short of the maximum without a word, so it is never trusted."""
    stock = fit.model
    weights = stock.weights if isinstance(stock, GEE) else stock.var_weights
    model = ThurstoneGLM(
        1 - stock.endog if _models_failure(stock) else stock.endog,
        pd.DataFrame(stock.exog, columns=stock.exog_names),
        stock.family.link,
        n_trials=stock.n_trials,
        offset=getattr(stock, "offset", None),
        freq_weights=stock.freq_weights,
        var_weights=weights,
    )
    trials = stock.n_trials * stock.freq_weights * (1 if weights is None else weights)
    model.design = _design_of(stock, trials)
    if isinstance(stock, GEE):
        clusters = {"groups": stock.groups, "use_correction": False}
        return model.fit(cov_type="cluster", cov_kwds=clusters)
    options = {
        "scale": None if fit.scale == 1 else stock.scaletype or fit.scale,
        # statsmodels' GLM gives HC0 for all four, and inference should agree with its errors.
        "cov_type": re.sub("^HC[123]$", "HC0", fit.cov_type, flags=re.IGNORECASE),
        "cov_kwds": {key: fit.cov_kwds[key] for key in _SANDWICH_OPTIONS if key in fit.cov_kwds},
        "use_t": fit.use_t,
    }
    if (held := getattr(fit, "constraints", None)) is not None:
        return model.fit_constrained((held.coefs, held.constants), **options)
    return model.fit(**options)


def _models_failure(model: Any) -> bool:
    """Whether patsy made False or "no" the success, as it sorts first."""
    names = model.endog_names
    first = re.fullmatch(r".*\[(.*)\]", names[0]) if isinstance(names, list) else None
    return first is not None and answer_word(first[1]) in FAILURE_WORDS and names[1].endswith("]")


def _design_of(model: Any, weights: Any = None) -> Design | None:
    """A stock model's formula, if it has one over the columns of a table."""
    formula, frame = getattr(model, "formula", None), getattr(model.data, "frame", None)
    if not isinstance(formula, str) or frame is None:
        return None
    described = getattr(model.data, "model_spec", None)  # which may be formulaic's
    info = described if isinstance(described, patsy.DesignInfo) else None
    try:
        design = Design(formula, _fitted_rows(as_frame(frame), model.data), {}, weights, info=info)
        fitted = model.exog[:, [*map(model.exog_names.index, design.columns)]]
    except KeyError, ValueError:
        return None
    # statsmodels keeps the caller's own table, which may have been changed since.
    unchanged = fitted.shape == design.matrix.shape and np.allclose(fitted, design.matrix, atol=0)
    return design if unchanged else None


def _fitted_rows(table: pd.DataFrame, data: Any) -> pd.DataFrame:
    if table.index.is_unique:  # a GEE does not record its missing rows
        return table.loc[data.row_labels]
    return table.iloc[np.delete(np.arange(len(table)), getattr(data, "missing_row_idx", []))]


def _wald_only(fit: Any) -> Solution:
    model, covariance = fit.model, fit.cov_params()
    params = np.asarray(fit.params, dtype=float).ravel(order="F")
    size = params.size
    names = [str(name) for name in getattr(covariance, "index", model.data.param_names or [])]
    if len(names) != size:
        names = [f"x{number + 1}" for number in range(size)]
    covariance = np.asarray(covariance, dtype=float)
    aliased = np.empty((size, 0))
    parts = {}
    link = _link_of(fit)
    if (
        model.exog is not None
        and names[: model.exog.shape[1]] == model.exog_names[: model.exog.shape[1]]
    ):
        aliased = orthonormalise(np.asarray(model.exog, dtype=float))[1]
        aliased = np.pad(aliased, [(0, size - len(aliased)), (0, 0)])
        if (design := _design_of(model)) is not None:
            parts["mean" if link is None else "dprime"] = Part.of(design, names)
    df = getattr(fit, "df_resid_inference", None) or getattr(fit, "df_resid", np.inf)
    return Solution(
        names,
        Coordinates(np.eye(size), np.zeros(size), aliased),
        Maximum(params, np.nan),
        boundary=Boundary(np.eye(size)[:, ~np.isfinite(covariance.diagonal())]),
        parts=parts,
        link=link,
        floored=link is not None and not link.signed,
        known_covariance=np.nan_to_num(covariance, posinf=0, neginf=0),
        default_method="wald",
        wald_df=df if getattr(fit, "use_t", False) else np.inf,
    )
