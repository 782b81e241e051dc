"""Contrasts of a fit's coefficients or of a factor's levels."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing
from thurstone_glm._tables import by_label, text_index
from thurstone_glm._types import Array
from thurstone_glm.contrasts import as_contrast
from thurstone_glm.design import margins
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.contrast_table import COLUMNS, Analysis
from thurstone_glm.inference.linear import choose_method, frame, joint, require_estimable
from thurstone_glm.inference.solutions import part_of, solution_of
from thurstone_glm.inference.weights import Weights, read_weights


def estimable(
    fit: Any,
    contrasts: Any,
    *,
    factor: margins.Names = None,
    beta0: Any = 0,
    conf_int: float | None = 0.95,
    joint_test: bool = False,
    adjust: str | None = None,
    method: str | None = None,
    df: float | None = None,
    alternative: str = "two-sided",
    test: str = "difference",
    limit: float | None = None,
    at: Mapping[str, Any] | None = None,
    parameter: str | None = None,
) -> pd.DataFrame:
    """Estimate and test linear combinations of a fit's coefficients, or of a factor's levels.

    Parameters
    ----------
    fit : results
        Of any model of this package, or of statsmodels.
    contrasts : array_like, dict, DataFrame, str or contrast class
        Weights by position or by name, a constraint such as ``"A - B = 1"``, or a list or
        labelled dict of those. They are over the coefficients, unless `factor` is given.
    factor : str or list of str, optional
        Weigh this factor's levels (with several, tuples of levels). The other factors are
        averaged with equal weights, and covariates are at their means.
    beta0 : float or array_like
        The value of each contrast under the null hypothesis. A Series may name the contrasts.
    conf_int : float or None
        The confidence level; None skips the intervals.
    joint_test : bool
        Test all the contrasts at once, in one row: χ², or for Wald with error df, F.
    adjust : {"bonferroni", "holm", "sidak", "fdr", "single-step", "tukey", "dunnett"}, optional
        The adjustment of p-values and intervals for multiplicity. Holm's intervals are
        Bonferroni's, and FDR leaves them as they are. The last three use the contrasts'
        own correlations, except that for all pairs in `pairwise`, "tukey" is Tukey–Kramer.
    method : {"likelihood", "wald", "posterior"}, optional
        By default the likelihood, wherever the fit has one and no robust covariance.
    df : float, optional
        Use Wald inference with Student's t on these degrees of freedom.
    alternative : {"two-sided", "greater", "less"}
        The side of `beta0` that the test and the interval look to.
    test : {"difference", "similarity"}
        A similarity test is significant if the contrast lies within `limit` of `beta0`.
    limit : float, optional
        The largest difference that does not matter.
    at : dict, optional
        With `factor`, one value each for variables that are not to be averaged.
    parameter : str, optional
        With `factor`, which formula of a psychometric model; by default the location's.

    Returns
    -------
    DataFrame
        ``estimate``, ``se``, ``statistic`` (z, t or the signed likelihood root), ``df``,
        ``pvalue``, ``lower``, ``upper`` and ``method``. A contrast that involves a result at
        chance or at 100% has no ``se``, and is always tested by likelihood.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B"], "correct": [22, 8], "wrong": [8, 22]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> table = tg.estimable(fit, {"A": 1, "B": -1}, factor="product")
    >>> table[["estimate", "lower", "upper", "pvalue"]].round(4)
           estimate   lower   upper  pvalue
    A - B    2.6962  1.1191  3.6875  0.0003
    """
    analysis = Analysis(conf_int, adjust, method, df, alternative, test, limit)
    columns, labels = analyse(fit, contrasts, analysis, factor, beta0, joint_test, at, parameter)
    return frame(columns, text_index(labels))


def analyse(
    fit: Any,
    contrasts: Any,
    analysis: Analysis,
    factor: margins.Names = None,
    beta0: Any = 0,
    joint_test: bool = False,
    at: Mapping[str, Any] | None = None,
    parameter: str | None = None,
) -> tuple[dict[str, Array], list[Any]]:
    """The columns and row labels of `estimable`, without the cost of a DataFrame."""
    solution = solution_of(fit)
    labels, rows, nulls = over_parameters(solution, contrasts, factor, at, parameter)
    if factor is None:
        solution = solution.linear
    nulls = nulls + _hypothesised(beta0, labels)
    require_estimable(solution, rows, labels)
    if not joint_test:
        return analysis.columns(solution, rows, nulls), labels

    if not analysis.two_sided:
        raise ValueError("A joint test is of two-sided differences; test the contrasts singly.")
    method = choose_method(solution, analysis.method, analysis.df)
    result = joint(solution, rows, nulls, method, analysis.df)
    return {name: np.array([result.get(name, np.nan)]) for name in COLUMNS}, ["joint"]


def _hypothesised(beta0: Any, labels: list[Any]) -> Array:
    """The values of `beta0`: one for all the contrasts, or one for each in their order."""
    beta0 = by_label(beta0, labels)
    if isinstance(beta0, pd.Series) and beta0.index.tolist() != labels:
        named = [label for label in beta0.index if isinstance(label, str) and label in labels]
        if named:
            raise ValueError(
                f"beta0 names {listing(named)}, so it must name each contrast once: "
                f"{listing(labels)}."
            )
    values = np.asarray(beta0)
    numbers = values.dtype.kind in "iuf" and np.isfinite(values).all()
    if not numbers or values.size not in (1, len(labels)):
        raise ValueError(f"beta0 must be one number, or one for each of {len(labels)} contrasts.")
    return values.ravel()


def over_parameters(
    solution: Solution,
    contrasts: Any,
    factor: margins.Names,
    at: Mapping[str, Any] | None,
    parameter: str | None,
) -> Weights:
    """Contrasts of the coefficients or of a factor's levels, as rows over the parameters."""
    if isinstance(contrasts, Weights):
        return contrasts
    if factor is None:
        if at is not None or parameter is not None:
            raise ValueError("at= and parameter= apply to weights over levels; pass factor= too.")
        return read_weights(contrasts, solution.linear.names, "coefficient")
    part = part_of(solution, parameter)
    names = margins.variable_names(part.design, factor)
    cells = margins.crossed_grid(part.design, names, at)
    levels = margins.labels(cells, names)
    if not levels.is_unique:
        raise ValueError("at= takes one value for each variable here; make a call for each.")
    if (coding := as_contrast(contrasts)) is not None:
        stated = len(names) == 1 and part.design.has_stated_order(names[0])
        effects = coding.effects(
            pd.Categorical(levels, levels, ordered=True) if stated else levels.tolist()
        )
        contrasts = dict(zip(effects.index, effects.to_numpy(), strict=True))
    weights = read_weights(contrasts, levels.tolist(), f"level of {':'.join(names)!r}")
    rows = combine(weights.rows, margins.marginal_rows(part.design, cells))
    return weights._replace(rows=part.embed(rows, len(solution.names)))
