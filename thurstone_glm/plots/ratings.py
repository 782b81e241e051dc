"""Protocols with a criterion: ROC curves, and d′ along a covariate."""

from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.design import margins
from thurstone_glm.inference.dprimes import dprimes
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.results import Fitted
from thurstone_glm.plots import canvas
from thurstone_glm.plots.points import MOST_BANDS

_FARTHEST = 3.0  # the end of a z axis
_POINTS = 41


def roc(fit: OrdinalResults, *, scale: str = "probability", ax: Axes | None = None) -> Axes:
    """Each condition's fitted ROC curve, over the observed hit and false-alarm rates.

    Parameters
    ----------
    fit : results
        Of `tg.anota`, `tg.samediff` or `tg.dod`, from counts or from a formula.
    scale : {"probability", "z"}
        On the z scale A-not-A's curves are straight, and rates of 0 or 1 lie on the edge.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.roc(tg.anota(57, 100, 42, 100)).get_ylabel()
    'Hit rate'
    """
    if not isinstance(fit, OrdinalResults):
        raise ValueError(
            f"An ROC needs a fit of tg.anota, tg.samediff or tg.dod, not {type(fit).__name__}."
        )
    on_z = check_choice("scale", scale, ("probability", "z")) == "z"
    curves = fit.roc_curve()
    place: Any = _normal_scores if on_z else np.asarray
    ends, count = (-_FARTHEST, _FARTHEST) if on_z else (0, 1), curves.shape[1]
    named, ax = 1 < count <= canvas.MOST_IN_LEGEND, canvas.axes(ax, 4.2, 4.0)
    ax.plot(ends, ends, linestyle="--", **canvas.GUIDE)
    observed = _observed(fit, curves.columns)
    for number, (name, colour) in enumerate(zip(curves, canvas.colours(count), strict=True)):
        ax.plot(place(curves.index), place(curves.iloc[:, number]), color=colour, gid="curve")
        x, y = np.clip(place(observed[number]), *ends).T
        look: dict[str, Any] = {"color": colour, "markersize": 4.5, "clip_on": False, "zorder": 3}
        look["label"] = canvas.entry(name) if named else None
        ax.plot(x, y, canvas.marker(number), gid="data", **look)
    ax.set_xlabel("z(false-alarm rate)" if on_z else "False-alarm rate")
    ax.set_ylabel("z(hit rate)" if on_z else "Hit rate")
    ax.set(xlim=ends, ylim=ends, aspect="equal")
    canvas.legend(ax, canvas.heading(fit.model.design.variables) if named else "", "lower right")
    return ax


def _normal_scores(rates: Any) -> Array:
    return np.clip(ndtri(np.asarray(rates)), -9, 9)


def _observed(fit: OrdinalResults, conditions: pd.Index) -> list[Array]:
    """Each condition's false-alarm and hit rates; none where they lack a reference beside them."""
    try:
        points = fit.roc()[["false_alarm", "hit"]]
    except ValueError:
        return [np.empty((0, 2))] * len(conditions)
    labels = points.index.get_level_values("condition")
    # With several sets of thresholds, a label is the condition's and then the set's.
    return [
        points[labels == name if name in labels else labels.str.startswith(f"{name} [")].to_numpy()
        for name in conditions
    ]


def covariates(fit: Fitted, at: dict[str, Any] | None) -> list[str]:
    """The numeric variables of the fit's formula that `at` does not hold."""
    if "dprime" not in fit.solution.parts:
        return []
    design = fit.solution.parts["dprime"].design
    others = {*design.levels, *margins.settings(design, at)}
    return [name for name in design.variables if name not in others]


def trend(
    fit: Fitted,
    ax: Axes | None,
    *,
    x: str | None = None,
    by: margins.Names = None,
    at: dict[str, Any] | None = None,
    conf_int: float | None = 0.95,
    method: str | None = None,
) -> Axes:
    """The fitted d′ along the covariate `x`, with a pointwise band."""
    design = fit.solution.parts["dprime"].design
    at = margins.settings(design, at)
    (x,) = margins.variable_names(design, x or covariates(fit, at)[0])
    if x in design.levels:
        raise ValueError(f"x must be a numeric covariate, not {x!r}.")
    by = [name for name in design.levels if name not in at] if by is None else by
    grid = np.linspace(design.table[x].min(), design.table[x].max(), _POINTS)
    table = dprimes(fit, by, at=at | {x: grid}, conf_int=conf_int, method=method)
    count, ax = len(table) // _POINTS, canvas.axes(ax)
    names = table.index.droplevel(x) if count > 1 else table.index[:0]
    for number, colour in enumerate(canvas.colours(count)):
        part = table.iloc[number * _POINTS : (number + 1) * _POINTS]
        label = (
            canvas.entry(names[number * _POINTS]) if 1 < count <= canvas.MOST_IN_LEGEND else None
        )
        ax.plot(grid, part["dprime"], color=colour, label=label, gid="curve")
        if conf_int is not None and count <= MOST_BANDS:
            ax.fill_between(
                grid, part["lower"], part["upper"], color=colour, gid="band", **canvas.BAND
            )
    ax.axhline(0, **canvas.GUIDE)
    ax.set(xlabel=canvas.literal(x), ylabel="d′")
    canvas.legend(ax, canvas.heading(names.names))
    return ax
