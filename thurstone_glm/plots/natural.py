"""The plot that suits each kind of fit."""

from typing import Any

from matplotlib.axes import Axes

from thurstone_glm.design.groups import group_rows
from thurstone_glm.inference.solutions import own_results
from thurstone_glm.models.psychometric.results import PsychometricResults
from thurstone_glm.plots import regression, sigmoid_curves
from thurstone_glm.plots.estimates import dprimes

_MOST_CELLS = 24
_ONLY_FOR_DPRIMES = {"reference", "limit", "sort"}


def fit(fit: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The natural plot of a fit. Every results' ``plot()`` calls it.

    A design of factors gives `dprimes`. A covariate gives the fitted curves over the data, with
    pointwise bands for up to six curves, and so does a psychometric fit. A-not-A has no d′
    without ``reference=``, and then shows the probability of a positive answer.

    Parameters
    ----------
    fit : results
        Of any model of this package, or of a stock statsmodels GLM with one of its links.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.
    **options
        For d′, those of `dprimes`. For curves: ``x``, the covariate; ``by``, the variables that
        get a curve for each level; ``at``, a dict that holds or picks levels of others;
        ``conf_int``, or None for no band; and ``method``. Psychometric curves take ``at`` and
        ``conf_int``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"days": [10, 20, 30, 40], "correct": [22, 27, 35, 44]}
    >>> ax = tg.glm("correct ~ days", study, "triangle", total=60).fit().plot()
    >>> ax.get_xlabel(), ax.get_ylabel()
    ('days', 'Proportion correct')
    """
    results = own_results(fit)
    if isinstance(results, PsychometricResults):
        return sigmoid_curves.fitted_curves(results, ax, **options)
    if not hasattr(results, "solution"):
        raise ValueError(
            "Only a Thurstonian or psychometric fit has a plot. For the coefficients of another, "
            "pass a table from tg.estimable to plots.contrasts."
        )
    return _of_regression(results, ax, options)


def _of_regression(results: Any, ax: Axes | None, options: dict[str, Any]) -> Axes:
    model = regression.Regression(results)
    held = model.names(list(options.get("at") or {}))
    covariates = [name for name in model.covariates if name not in held]
    from_arrays = model.part is None
    if _ONLY_FOR_DPRIMES & set(options):
        return dprimes(results, ax=ax, **options)
    if "x" in options or len(covariates) == 1 or (covariates and not from_arrays):
        return regression.curves(model, ax, **options)
    if covariates:
        cells = len(group_rows(model.matrix.T, len(model.matrix)).first)
        if cells > max(_MOST_CELLS, model.matrix.shape[1]):
            return regression.against_predictor(model, ax, **options)
    if model.link.needs_reference:
        return regression.proportions(model, ax, **options)
    return dprimes(results, ax=ax, **options)
