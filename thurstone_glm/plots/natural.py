"""The plot that suits each kind of fit."""

from collections.abc import Callable
from inspect import signature
from typing import Any

from matplotlib.axes import Axes

from thurstone_glm._checks import unknown
from thurstone_glm.design.groups import group_rows
from thurstone_glm.inference.compare import Comparison
from thurstone_glm.inference.solutions import own_results
from thurstone_glm.models.bayes.curves import PosteriorCurves
from thurstone_glm.models.bayes.ordinal import PosteriorRatings
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.ordinal.samples import REFERENCE
from thurstone_glm.models.psychometric.results import PsychometricResults
from thurstone_glm.plots import canvas, ratings, regression, sigmoid_curves
from thurstone_glm.plots.estimates import dprimes
from thurstone_glm.plots.posterior import violins
from thurstone_glm.plots.theory import distributions

_MOST_CELLS = 24
_ONLY_FOR_DPRIMES = {"reference", "limit", "sort"}
_OF_DPRIME_TABLES = ["reference", "conf_int", "method", "at"]
type Choice = tuple[Callable[..., Axes], Any]  # a plot, and what to give it


def fit(fit: Any, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The natural plot of a fit. Every results' ``plot()`` calls it.

    A design of factors gives `dprimes`. A covariate gives the fitted curves over the data, with
    pointwise bands for up to six curves, and so does a psychometric fit. A-not-A has no d′
    without ``reference=``, and then shows the probability of a positive answer. A protocol with
    a criterion gives `distributions` for one d′, `roc` for ratings of up to 12 conditions, and
    otherwise its d′. A posterior is drawn as its model's fit is; hierarchical psychometric curves
    are the median observer's, over each observer's own.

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
    draw, subject = _choose(results, options)
    accepted = [name for name in signature(draw).parameters if name not in ("ax", "options")][1:]
    accepted += _OF_DPRIME_TABLES * (draw is dprimes)
    if strangers := [name for name in options if name not in accepted]:
        raise unknown("option of this fit's plot:", strangers[0], accepted)
    return draw(subject, ax=ax, **options)


def _choose(results: Any, options: dict[str, Any]) -> Choice:
    if isinstance(results, PsychometricResults):
        return sigmoid_curves.fitted_curves, results
    if isinstance(results, PosteriorCurves):
        return sigmoid_curves.posterior_curves, results
    if isinstance(results, Comparison) or _ONLY_FOR_DPRIMES & set(options):
        return dprimes, results
    if isinstance(results, OrdinalResults):
        return _for_ordinal(results, options), results
    if isinstance(results, PosteriorRatings):
        if ratings.covariates(results, options.get("at")):
            return ratings.trend, results
        return (dprimes if results.solution.parts else violins), results
    if not hasattr(results, "solution"):
        raise ValueError(
            "Only a Thurstonian or psychometric fit has a plot. For the coefficients of another, "
            "pass a table from tg.estimable to plots.contrasts."
        )
    return _for_regression(results, options)


def _for_regression(results: Any, options: dict[str, Any]) -> Choice:
    model = regression.Regression(results)
    held = model.names(list(options.get("at") or {}))
    covariates = [name for name in model.covariates if name not in held]
    if covariates and not model.is_continuous():
        return regression.against_predictor, model
    if "x" in options or len(covariates) == 1 or (covariates and model.part is not None):
        return regression.curves, model
    if covariates:
        cells = len(group_rows(model.matrix.T, len(model.matrix)).first)
        if cells > max(_MOST_CELLS, model.matrix.shape[1]):
            return regression.against_predictor, model
    return (regression.proportions, model) if model.link.needs_reference else (dprimes, results)


def _for_ordinal(results: OrdinalResults, options: dict[str, Any]) -> Callable[..., Axes]:
    model = results.model
    if ratings.covariates(results, options.get("at")):
        return ratings.trend
    conditions = len(set(model.cells) - {REFERENCE})
    rated = len(model.categories) > 2 and not model.rule.mirrored
    if "scale" in options or (rated and conditions <= canvas.MOST_IN_LEGEND and not options):
        return ratings.roc
    return distributions if conditions == 1 and not options else dprimes
