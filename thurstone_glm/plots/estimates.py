"""d′, contrasts and judges, with their intervals."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from thurstone_glm._types import Array
from thurstone_glm.design.margins import Names
from thurstone_glm.inference.compare import Comparison
from thurstone_glm.inference.criterion import CriterionResult
from thurstone_glm.inference.discrim import DiscrimResult
from thurstone_glm.inference.dprimes import dprimes as dprime_table
from thurstone_glm.models.bayes.curves import PosteriorCurves
from thurstone_glm.models.bayes.panels import PosteriorPanel
from thurstone_glm.plots import canvas
from thurstone_glm.plots.forest import forest
from thurstone_glm.plots.panel import judge_table
from thurstone_glm.plots.posterior import violins


def dprimes(
    table_or_fit: Any,
    by: Names = None,
    *,
    limit: float | None = None,
    sort: bool | None = None,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """d′ with its interval, a row for each level.

    An open marker is a d′ of 0 on the chance floor. An arrowhead at the edge is an infinite
    estimate or limit.

    Parameters
    ----------
    table_or_fit : results or DataFrame
        A fit, a table from `tg.dprimes`, or the result of `tg.discrim`, `tg.compare` or the like.
    by : str or list of str, optional
        As for `tg.dprimes`. The last of several factors is shown by colour, if it has few levels.
    limit : float, optional
        Shade the d′ that are within this similarity limit.
    sort : bool, optional
        Order the rows by d′. By default, only a single factor of over 40 levels is sorted.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, tall enough for every label.
    **options
        Passed to `tg.dprimes`, such as ``reference``, ``conf_int``, ``method`` and ``at``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [22, 8, 30], "wrong": [8, 22, 0]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> tg.plots.dprimes(fit, limit=1.5).get_xlabel()
    'd′, with 95% interval'
    """
    label = "d′"
    if isinstance(table_or_fit, pd.DataFrame | DiscrimResult | CriterionResult | Comparison):
        if by is not None or options:
            raise ValueError("by= and the options of tg.dprimes need a fit, not a table.")
        table, level = _table(table_or_fit, "dprime"), None
        if not isinstance(table_or_fit, pd.DataFrame):
            single = isinstance(table_or_fit, DiscrimResult)
            level = getattr(table_or_fit, "conf_int" if single else "level")
    else:
        table, level = dprime_table(table_or_fit, by, **options), options.get("conf_int", 0.95)
        if (reference := options.get("reference")) is not None:
            label += f" from {canvas.literal(reference)}"
    floored = _floored(table)
    signed = (table.reindex(columns=["dprime", "lower"]) < 0).any(axis=None)
    zone = _zone(limit, signed)
    ax, ladder = forest(table, "dprime", ax, sort=sort, floored=floored, include=[0, *zone])
    _finish(ax, _with_interval(label, level), ladder.title, zone)
    return ax


def contrasts(
    table: pd.DataFrame,
    *,
    limit: float | None = None,
    sort: bool | None = None,
    ax: Axes | None = None,
) -> Axes:
    """Contrasts with their intervals, a row for each.

    Parameters
    ----------
    table : DataFrame
        From `tg.estimable` or `tg.pairwise`, or any with the columns ``estimate``, ``lower``
        and ``upper``.
    limit : float, optional
        Shade the differences that are within this similarity limit.
    sort, ax
        As for `dprimes`.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [22, 8, 15], "wrong": [8, 22, 15]}
    >>> fit = tg.glm("correct + wrong ~ product", study, "triangle").fit()
    >>> ax = tg.plots.contrasts(tg.pairwise(fit, "product"))
    >>> [label.get_text() for label in ax.get_yticklabels()]
    ['A - B', 'A - C', 'B - C']
    """
    zone = _zone(limit, signed=True)
    ax, ladder = forest(_table(table, "estimate"), "estimate", ax, sort=sort, include=[0, *zone])
    _finish(ax, "Estimate", ladder.title, zone)
    return ax


def judges(
    fit: Any,
    by: Names = None,
    *,
    group: str | None = None,
    reference: Any = None,
    conf_int: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """Each judge's d′ with its interval, from the most sensitive to the least.

    Parameters
    ----------
    fit : results
        A mixed model, or its posterior, gives d′ shrunk towards the panel's. A beta-binomial
        model gives the d′ of each judge's own answers, and a GLM those of the factor `group`.
        Hierarchical psychometric curves give `violins`.
    by : str or list of str, optional
        Give each judge a d′ for each level of these.
    group : str, optional
        The column that names the judges; by default the model's first group.
    reference : object, optional
        The level of `by` to measure from. A-not-A has no d′ without it, and shows the judges'
        biases instead.
    conf_int : float
        The confidence level.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, tall enough for every label.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> panel = {"judge": list("abcdef"), "correct": [9, 4, 11, 6, 3, 8]}
    >>> fit = tg.glmm("correct ~ 1 + (1 | judge)", panel, "triangle", total=12).fit()
    >>> [label.get_text() for label in tg.plots.judges(fit).get_yticklabels()]
    ['c', 'a', 'f', 'd', 'b', 'e']
    """
    without_dprimes = isinstance(fit, PosteriorPanel) and fit.model.protocol.needs_reference
    if (without_dprimes and by is None) or (
        isinstance(fit, PosteriorCurves) and fit.model.random_terms
    ):
        if by is not None or reference is not None:
            raise ValueError(
                "This posterior shows its effects, not d′; leave out by= and reference=."
            )
        return violins(fit, group=group, conf_int=conf_int, ax=ax)
    table = judge_table(fit, by, group, reference, conf_int)
    column = table.columns[0]
    floored = _floored(table) if column == "dprime" else None
    ax, ladder = forest(table, column, ax, sort=True, floored=floored)
    if ladder.n_series == 1 and np.isfinite(median := table[column].median()):
        ax.axvline(median, linestyle="--", label="median judge", gid="median", **canvas.GUIDE)
    label = "d′" if reference is None else f"d′ from {canvas.literal(reference)}"
    if column == "dprime":
        label = _with_interval(label, conf_int)
    else:
        label = "Bias from the panel's, in d′ units"
    _finish(ax, label, ladder.title, [])
    return ax


def _table(given: Any, column: str) -> pd.DataFrame:
    table = given
    if isinstance(given, Comparison):
        table = given.studies()
    elif isinstance(given, DiscrimResult) and np.ndim(given.total):
        table = given.to_frame()
    elif isinstance(given, DiscrimResult | CriterionResult):
        figures = {name: getattr(given, name) for name in ("dprime", "se", "lower", "upper")}
        table = pd.DataFrame(figures, [""])
    if not isinstance(table, pd.DataFrame) or column not in table:
        source = "tg.dprimes" if column == "dprime" else "tg.estimable or tg.pairwise"
        raise ValueError(f"Expected a table with the column {column!r}, as from {source}.")
    return table


def _floored(table: pd.DataFrame) -> Array:
    figures = table.reindex(columns=["dprime", "se", "lower"])
    return ((figures["dprime"] == 0) & figures["se"].isna() & ~(figures["lower"] < 0)).to_numpy()


def _zone(limit: float | None, signed: bool) -> list[float]:
    """The ends of the range of values that count as similar."""
    if limit is None:
        return []
    if not (isinstance(limit, Real) and 0 < limit < np.inf):
        raise ValueError(f"limit must be a positive number on the d′ scale, not {limit!r}.")
    return [-float(limit) if signed else 0.0, float(limit)]


def _with_interval(label: str, level: float | None) -> str:
    return f"{label}, with {canvas.percent(level)} interval" if level else label


def _finish(ax: Axes, label: str, title: str, zone: list[float]) -> None:
    ax.axvline(0, **canvas.GUIDE)
    if zone:
        within = f"within the limit, {zone[1]:.3g}"
        ax.axvspan(zone[0], zone[1], color="0.92", linewidth=0, zorder=0, label=within, gid="limit")
    ax.set_xlabel(label)
    canvas.legend(ax, title, beside=True)
