"""Violins of a posterior's effects, and its predictive check."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.collections import PolyCollection
from scipy.ndimage import gaussian_filter1d

from thurstone_glm._checks import check_probability, unknown
from thurstone_glm._types import Array, Seed
from thurstone_glm.design.margins import Names
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.plots import canvas
from thurstone_glm.plots.forest import forest
from thurstone_glm.plots.ladder import SPREAD, Ladder

_BINS = 120


def violins(
    posterior: PosteriorResults | pd.DataFrame,
    parameter: str | None = None,
    *,
    effect: str | Sequence[str] | None = None,
    group: str | None = None,
    conf_int: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The posterior of each effect, for the population and for each member of a group.

    Each violin holds the median and the equal-tailed interval.

    Parameters
    ----------
    posterior : results of ``sample``, or DataFrame
        A table gives a violin for each column of draws.
    parameter : str, optional
        "location", "slope", "guess" or "lapse"; by default the model's first formula.
    effect : str or list of str, optional
        Which of its coefficients to show, by name or by a part of it that no other has. By
        default, those that vary between members, or all if none does.
    group : str, optional
        Such as "observer"; by default that of the formula's first random term.
    conf_int : float
        The probability of the intervals.
    ax : matplotlib.axes.Axes, optional
        By default a new figure, tall enough for every label.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import numpy as np, pandas as pd
    >>> import thurstone_glm as tg
    >>> draws = pd.DataFrame(np.random.default_rng(1).normal(size=(500, 2)), columns=["a", "b"])
    >>> [label.get_text() for label in tg.plots.violins(draws).get_yticklabels()]
    ['a', 'b']
    """
    level = check_probability("conf_int", conf_int)
    if isinstance(posterior, pd.DataFrame):
        draws, label, members = posterior, "Value", False
    else:
        draws, label, members = _effects(_checked(posterior), parameter, effect, group)
    values = draws.to_numpy(float)
    if not values.size or not np.isfinite(values).all():
        raise ValueError("Violins need draws, all of them finite.")
    ladder = Ladder.of(draws.columns)
    ax, colours = ladder.axes(ax, 0.28), canvas.colours(ladder.n_series)
    half = 0.42 if ladder.n_series == 1 else SPREAD / 2 / ladder.n_series
    tail = min(0.005, (1 - level) / 2)
    shares = [(1 - level) / 2, 0.5, (1 + level) / 2, tail, 0.25, 0.75, 1 - tail]
    values = np.sort(values.T)  # sorting is quicker than seeking each of seven quantiles
    lower, median, upper, *marks = np.quantile(values, shares, axis=1)
    for column, y, series, *own in zip(values, ladder.heights, ladder.series, *marks, strict=True):
        x, height = _outline(column, *own)
        edge = np.column_stack([np.r_[x, x[::-1]], y + half * np.r_[-height, height[::-1]]])
        alpha = 0.75 if members and y < 0.5 else 0.4
        body = PolyCollection([edge], color=colours[series], alpha=alpha, linewidth=0, gid="violin")
        # Working out the limits for each violin would take longer than all the rest.
        ax.add_collection(body, autolim=False)
        ax.update_datalim([edge.min(axis=0), edge.max(axis=0)])
    ax.hlines(ladder.heights, lower, upper, "0.15", linewidth=1, gid="interval")
    ax.plot(median, ladder.heights, "o", color="0.15", markersize=3, gid="estimate")
    for series, colour in enumerate(colours):
        ax.fill([], [], color=colour, alpha=0.6, linewidth=0, label=ladder.label(series))
    if members:
        ax.axhline(0.5, color="0.85", linewidth=0.8)
    ax.axvline(0, **canvas.GUIDE)
    ax.set_xlabel(f"{label}\nmedian and {canvas.percent(level)} interval")
    canvas.legend(ax, beside=True)
    return ax


def _checked(posterior: Any) -> PosteriorResults:
    if not isinstance(posterior, PosteriorResults):
        raise ValueError(f"Expected the results of .sample(), not {type(posterior).__name__}.")
    return posterior


def _effects(
    posterior: PosteriorResults, parameter: str | None, effect: Any, group: str | None
) -> tuple[pd.DataFrame, str, bool]:
    """The draws in the order of the plot, their label, and whether they include members."""
    draws = posterior.effect_draws(parameter, group)
    sizes = draws.columns.get_level_values("effect").value_counts(sort=False)
    names = list(sizes.index[sizes == sizes.max()])
    if effect is not None:
        wanted = [effect] if isinstance(effect, str) else effect
        names = list(dict.fromkeys(_find(one, list(sizes.index)) for one in wanted))
    draws = draws.loc[:, draws.columns.get_level_values("effect").isin(names)]
    draws = draws.rename(columns=_without_coding, level="effect")
    label = canvas.literal(_without_coding(names[0])) if len(names) == 1 else "Effect"
    group = group or _first_group(posterior.model, parameter)
    if draws.shape[1] == len(names):
        return draws.droplevel("member", axis=1).rename_axis(columns=None), label, False
    if len(names) == 1:
        if not draws.iloc[:, 0].any():  # the formula has no coefficient of this name
            draws, label = draws.iloc[:, 1:], f"{label}, less the population's"
            return draws.droplevel("effect", axis=1).rename_axis(columns=group), label, False
        return draws.droplevel("effect", axis=1).rename_axis(columns=group), label, True
    # Members become the rows, in each of which the effects lie side by side.
    order = np.argsort(pd.factorize(draws.columns.get_level_values("member"))[0], kind="stable")
    return draws.iloc[:, order].swaplevel(axis=1).rename_axis(columns=[group, None]), label, True


def _without_coding(name: str) -> str:
    """``dose[linear]`` for ``C(dose, tg.Polynomial)[linear]``."""
    return re.sub(r"\bC\((\w+)(?:,.*?)?\)\[", r"\1[", name)


def _first_group(model: Any, parameter: str | None) -> str | None:
    terms = getattr(model, "terms", ())
    if hasattr(model, "random_terms"):
        terms = model.random_terms.get(parameter or next(iter(model.exog)), ())
    return terms[0].group if terms else None


def _find(part: str, names: list[str]) -> str:
    found = [part] if part in names else [name for name in names if part in name]
    if len(found) != 1:
        raise unknown("effect", part, names)
    return found[0]


def _outline(
    draws: Array, low: float, lower: float, upper: float, high: float
) -> tuple[Array, Array]:
    """A smoothed density of height 1 from `low` to `high`, given the quartiles between."""
    if low == high:
        return np.array([low, high]), np.ones(2)
    counts, edges = np.histogram(draws, _BINS, (low, high))
    # Silverman's rule, widened a little since chains are worth fewer draws than they have.
    bandwidth = 0.9 * (upper - lower) * len(draws) ** -0.2
    density = gaussian_filter1d(counts * 1.0, max(bandwidth / (edges[1] - edges[0]), 0.5))
    return np.linspace(low, high, _BINS), density / density.max()


def predictive_check(
    posterior: PosteriorResults,
    by: Names = None,
    *,
    conf_int: float = 0.95,
    rng: Seed = None,
    ax: Axes | None = None,
) -> Axes:
    """The observed proportions, against the intervals of studies simulated from the posterior.

    In a model that fits, few lie outside their intervals. Those that do are ringed.

    Parameters
    ----------
    posterior : results of ``sample``
    by : str or list of str, optional
        Pool by these columns, and give each combination a labelled row. By default each row of
        the data is drawn against its expected proportion.
    conf_int, rng
        As for the posterior's ``predictive_check``.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes
    """
    counts = _checked(posterior).predictive_check(by, conf_int=conf_int, rng=rng)
    table = counts[["observed", "expected", "lower", "upper"]].div(counts["total"], axis=0)
    observed, expected, lower, upper = table.to_numpy().T
    outside = (observed < lower) | (observed > upper)
    interval, title = f"{canvas.percent(conf_int)} predictive interval", ""
    if by is None:
        ax, x, y = canvas.axes(ax, 4.8, 4.2), expected, observed
        ax.vlines(x, lower, upper, "0.82", linewidth=1.5, label=interval, gid="interval", zorder=1)
        ax.plot(x, y, "o", color=canvas.colours(1)[0], markersize=3, gid="estimate")
        ax.axline((x.mean(), x.mean()), slope=1, linestyle="--", **canvas.GUIDE)
        ax.set(xlabel="Expected proportion", ylabel="Observed proportion")
    else:
        ax, ladder = forest(table, "observed", ax, sort=False, include=())
        x, y, title = observed, ladder.heights, ladder.title
        ax.set_xlabel(f"Observed proportion, on its {interval}")
    ring: dict[str, Any] = {"color": "0.1", "markerfacecolor": "none", "markersize": 9}
    label = f"outside: {outside.sum()} of {len(table)}"
    ax.plot(x[outside], y[outside], "o", label=label, gid="outside", **ring)
    canvas.legend(ax, title, beside=by is not None)
    return ax
