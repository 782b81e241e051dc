"""The Thurstonian model itself: percepts, and the protocols' psychometric functions."""

import re
from collections.abc import Sequence
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.design.margins import Names
from thurstone_glm.inference.dprimes import dprimes
from thurstone_glm.links import Protocol, ThurstoneLink, link
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.ordinal.rules import A_NOT_A
from thurstone_glm.plots import canvas

_USUAL = ("2afc", "3afc", "duotrio", "tetrad", "triangle")
_TITLES = {
    "double-": "double ",
    "specified-": "specified ",
    "duotrio": "duo-trio",
    "anota": "A-not-A",
    "twofivef": "two out of five, forgiving",
    "twofive": "two out of five",
}
SCALES = {"dprime": "d′", "pd": "Proportion of discriminators", "pc": "Proportion correct"}


def protocols(
    protocol: Protocol | Sequence[Protocol] = _USUAL,
    *,
    dprime: Any = None,
    scale: str = "pc",
    ax: Axes | None = None,
) -> Axes:
    """The protocols' psychometric functions: how the proportion correct rises with d′.

    Parameters
    ----------
    protocol : str, link or list of them
        By default, the five most used.
    dprime : array_like, optional
        Values whose range to cover; by default 0 to 5.
    scale : {"pc", "pd"}
        The proportion correct, or of discriminators.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.protocols(["triangle", "3afc"]).get_legend_handles_labels()[1]
    ['triangle', '3-AFC']
    """
    links, scale = as_links(protocol), check_choice("scale", scale, ("pc", "pd"))
    ends = np.asarray((0, 5) if dprime is None else dprime, dtype=float)
    if ends.size < 2 or not 0 < np.ptp(ends) < np.inf:
        raise ValueError(f"dprime must give a finite range, such as (0, 5), not {dprime!r}.")
    grid, ax = np.linspace(ends.min(), ends.max(), 201), canvas.axes(ax)
    for number, (one, colour) in enumerate(zip(links, canvas.colours(len(links)), strict=True)):
        values = one.inverse(grid) if scale == "pc" else one.discriminators(grid)
        look = {"color": colour, "linestyle": canvas.dashes(number)}
        ax.plot(grid, values, label=title(one), gid="curve", **look)
    ax.set(
        xlabel="d′", ylabel=SCALES[scale], xlim=grid[[0, -1]], ylim=(min(0, ax.dataLim.y0), 1.02)
    )
    canvas.legend(ax, loc="lower right")
    return ax


def title(protocol: ThurstoneLink) -> str:
    """The protocol's name as a paper would write it."""
    name = re.sub(r"(\d+)afc", r"\1-AFC", protocol.name)
    for short, full in _TITLES.items():
        name = name.replace(short, full)
    return canvas.entry(name)


def as_links(protocol: Protocol | Sequence[Protocol]) -> list[ThurstoneLink]:
    """One protocol or several, as a list of links."""
    several = isinstance(protocol, list | tuple) and len(protocol) > 0
    given: Any = protocol if several else [protocol]
    return [link(one) for one in given]


def distributions(dprime: Any, by: Names = None, *, ax: Axes | None = None, **options: Any) -> Axes:
    """The perceptual distributions that a d′ stands for, beside the reference's.

    A fit of a protocol with a criterion also shows its thresholds, and any unequal spread. Where
    its answers compare two samples, the percept is their difference, whose spread is √2.

    Parameters
    ----------
    dprime : float, list, dict, Series, DataFrame or results
        One d′ or several, a table from `tg.dprimes`, a fit, or the result of a single test.
    by, **options
        For a fit, as for `tg.dprimes`.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.distributions({"less salt": 1.5}).get_legend_handles_labels()[1]
    ['reference', 'less salt: d′ = 1.50']
    """
    values = _dprimes(dprime, by, options)
    if not 0 < len(values) <= canvas.MOST_IN_LEGEND or values.isna().any():
        raise ValueError(
            f"Give 1 to {canvas.MOST_IN_LEGEND} d′, none of them missing. For more, use "
            "plots.dprimes."
        )
    ordinal = isinstance(dprime, OrdinalResults)
    rule, ratio = (dprime.model.rule, dprime.scale) if ordinal else (A_NOT_A, 1.0)
    cuts = np.empty(0)
    if ordinal and dprime.model.criteria.levels is None:
        cuts = np.outer([1, -1][: 1 + (rule.folded or rule.mirrored)], dprime.tau).ravel()
    cuts, finite = cuts[np.isfinite(cuts)], np.append(values[np.isfinite(values)], 0)
    reach = 3.5 * rule.sd * max(ratio, 1)
    ends = np.concatenate([finite - reach, finite + reach, cuts])
    grid, ax = np.linspace(ends.min(), ends.max(), 401), canvas.axes(ax, 6.4, 3.0)
    _bell(ax, grid, 0, rule.sd, "0.45", "reference" if rule == A_NOT_A else "no difference")
    for (name, value), colour in zip(values.items(), canvas.colours(len(values)), strict=True):
        figure = f"d′ = {value:.2f}".replace("inf", "∞").replace("-", "−")
        label = figure if name == "" else f"{canvas.entry(name)}: {figure}"
        if np.isfinite(value):
            _bell(ax, grid, value, rule.sd * ratio, colour, label)
        else:
            end, shape = (grid[-1], ">") if value > 0 else (grid[0], "<")
            ax.plot(
                end, 0.2 / rule.sd, shape, color=colour, label=label, clip_on=False, gid="infinite"
            )
    for number, cut in enumerate(cuts):
        name = None if number else "threshold" + "s" * (len(cuts) > 1)
        ax.axvline(cut, color="0.2", linewidth=0.8, linestyle="--", label=name, gid="threshold")
    percept = "Percept" if rule == A_NOT_A else "Difference between the percepts"
    ax.set(xlabel=f"{percept}, in d′ units", ylabel="Density", xlim=grid[[0, -1]], yticks=[])
    ax.set_ylim(bottom=0)
    canvas.legend(ax, beside=True)
    return ax


def _dprimes(given: Any, by: Names, options: dict[str, Any]) -> pd.Series:
    """The d′ by name, which is empty where they have none."""
    if hasattr(given, "params") and not hasattr(given, "dprime"):
        given = without_reference(given, dprimes(given, by, conf_int=None, **options))
    elif by is not None or options:
        raise ValueError("by= and the options of tg.dprimes need a fit.")
    if isinstance(given, pd.DataFrame):
        given = given.reindex(columns=["dprime"])["dprime"]
    elif not isinstance(given, pd.Series) and hasattr(given, "dprime"):
        given = pd.Series(given.dprime, getattr(given, "index", None))
    values = pd.Series([given] if isinstance(given, Real) else given, dtype=float)
    unnamed = list(values.index) in (list(range(len(values))), ["all"])
    return values.set_axis([""] * len(values)) if unnamed else values


def without_reference(fit: Any, table: pd.DataFrame) -> pd.DataFrame:
    """A table of d′, less the rows that a fit of ratings holds at 0."""
    column, levels = getattr(fit.model, "reference", None) or (None, [])
    if not levels or column not in table.index.names:
        return table
    return table[~table.index.get_level_values(column).isin(levels)]


def _bell(ax: Axes, grid: Array, mean: float, sd: float, colour: Any, label: str) -> None:
    peak = 1 / (sd * np.sqrt(2 * np.pi))
    density = peak * np.exp(-(((grid - mean) / sd) ** 2) / 2)
    ax.fill_between(grid, density, color=colour, alpha=0.12, linewidth=0)
    ax.plot(grid, density, color=colour, label=label, gid="density")
    ax.vlines(mean, 0, peak, colour, ":", linewidth=0.8)
