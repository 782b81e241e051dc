"""Fitted psychometric curves over their data."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.special import ndtri

from thurstone_glm._checks import check_probability, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.margins import match_level
from thurstone_glm.models.bayes.curves import PosteriorCurves
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, PARAMETERS, SLOPE, positions
from thurstone_glm.plots import canvas
from thurstone_glm.plots.points import MOST_BANDS, Curve, Points, draw_curves, level_grid
from thurstone_glm.sigmoids import Sigmoid

_POINTS = 301
_LEAST_CHANCE = 0.1  # a lower guess rate is taken for lapses


def fitted_curves(
    fit: Any,
    ax: Axes | None,
    *,
    at: Mapping[str, Any] | None = None,
    conf_int: float | None = 0.95,
) -> Axes:
    """A curve for each condition, or for those that `at` picks."""
    model, table = fit.model, fit.curves()
    level = None if conf_int is None else check_probability("conf_int", conf_int)
    chosen, names = _choose(table.index, at)
    grid, drawn = _stimulus_grid(model), []
    for number, name in zip(chosen, names, strict=True):
        values, own = table.to_numpy()[number], model.condition_rows.codes == number
        band = None
        if level and len(chosen) <= MOST_BANDS and not fit.steps[number]:
            band = _band(model.sigmoid, grid, values, _covariance(fit, own.argmax(), level), level)
        drawn.append(
            Curve(name, grid, _probability(model.sigmoid, grid, values), band, _data(model, own))
        )
    return _finish(ax, model, drawn, names)


def posterior_curves(
    fit: PosteriorCurves,
    ax: Axes | None,
    *,
    at: Mapping[str, Any] | None = None,
    conf_int: float | None = 0.95,
) -> Axes:
    """The median observer's curves over the observers' own, or those of the one that `at` picks."""
    model = fit.model
    level = None if conf_int is None else check_probability("conf_int", conf_int)
    terms = [term for terms in model.random_terms.values() for term in terms]
    picked = next((term.group for term in terms if set(term.factors) <= set(at or ())), None)
    draws, index = fit.curve_draws(picked)
    chosen, names = _choose(index, at)
    codes = model.condition_rows.codes if picked is None else _codes(model, index)
    grid, drawn, crowd = _stimulus_grid(model), [], bool(terms) and picked is None
    for number, name in zip(chosen, names, strict=True):
        p, band = _probability(model.sigmoid, grid, draws[:, number]), None
        if level and len(chosen) <= MOST_BANDS:
            band = np.quantile(p, [(1 - level) / 2, (1 + level) / 2], axis=0).T
        # Pooled over observers who differ, the data would be shallower than any of them.
        points = _data(model, (codes == number) & (not crowd))
        drawn.append(Curve(name, grid, np.median(p, axis=0), band, points))
    ax = _finish(ax, model, drawn, names)
    if crowd:
        _draw_members(ax, fit, terms[0].group, chosen)
        ax.set_ylim(bottom=-0.025)
        canvas.legend(ax, canvas.heading(names.names) * (len(drawn) > 1), beside=len(drawn) > 4)
    return ax


def _codes(model: Any, index: pd.Index) -> Array:
    """Which of these labels each row of the data has."""
    rows = pd.MultiIndex.from_frame(model.study.frame[list(index.names)])
    return index.get_indexer(rows if index.nlevels > 1 else rows.get_level_values(0))


def _draw_members(ax: Axes, fit: PosteriorCurves, group: str, conditions: Array) -> None:
    """Each member's curve and data, faintly, in the colour of its condition."""
    model, table = fit.model, fit.curves(group)
    grid, codes = _stimulus_grid(model), _codes(model, table.index)
    for condition, colour in zip(conditions, canvas.colours(len(conditions)), strict=True):
        look: dict[str, Any] = {"color": colour, "alpha": 0.45, "zorder": 1.5}
        for member in np.unique(codes[model.condition_rows.codes == condition]):
            p = _probability(model.sigmoid, grid, table.to_numpy()[member])
            x, correct, total = _data(model, codes == member)
            ax.plot(grid, p, linewidth=0.6, gid="member", **look)
            ax.plot(x, correct / total, ".", markersize=4, gid="member data", **look)
    ax.plot(
        [],
        [],
        ".-",
        color="0.5",
        linewidth=0.6,
        markersize=4,
        label=f"each {canvas.literal(group)}",
    )


def _choose(conditions: pd.Index, at: Mapping[str, Any] | None) -> tuple[Array, pd.Index]:
    """The positions of the conditions that `at` picks, and what still tells them apart."""
    kept, fixed = np.ones(len(conditions), bool), []
    for name, values in (at or {}).items():
        if name not in conditions.names:
            raise unknown("variable of the model:", name, conditions.names)
        column = conditions.get_level_values(name)
        levels = column.unique()
        wanted = values if np.ndim(values) else [values]
        kept &= column.isin([levels[match_level(value, levels, name)] for value in wanted])
        fixed += [] if np.ndim(values) else [name]
    if not kept.any():
        raise ValueError(f"No condition has {dict(at or {})}; choose one that was tested.")
    names = conditions[kept]
    return np.flatnonzero(kept), names.droplevel(fixed) if len(fixed) < names.nlevels else names


def _is_logarithmic(model: Any) -> bool:
    return model.sigmoid.logarithmic and 0 < 4 * model.stimulus.min() <= model.stimulus.max()


def _stimulus_grid(model: Any) -> Array:
    return level_grid(model.stimulus, _is_logarithmic(model), _POINTS)


def _data(model: Any, own: Array) -> Points:
    return Points.of(model.stimulus[own], model.correct[own], (model.correct + model.wrong)[own])


def _finish(ax: Axes | None, model: Any, drawn: list[Curve], names: pd.Index) -> Axes:
    ax = canvas.axes(ax)
    if _is_logarithmic(model):
        canvas.log_axis(ax.xaxis, model.stimulus.min(), model.stimulus.max())
    forced_choice = model.fixed.get("guess", 0) >= _LEAST_CHANCE and not model.symmetric
    if forced_choice:
        ax.axhline(model.fixed["guess"], linestyle="--", gid="chance", **canvas.GUIDE)
    draw_curves(ax, drawn, canvas.heading(names.names) if len(drawn) > 1 else "")
    outcome = "Proportion correct" if forced_choice else "Proportion of positive answers"
    ax.set(xlabel=canvas.literal(model.stimulus_name), ylabel=outcome)
    return ax


def _probability(sigmoid: Sigmoid, x: Array, values: Array) -> Array:
    """The curves whose four parameters lie along the last axis of `values`."""
    location, slope, guess, lapse = np.moveaxis(values[..., None], -2, 0)
    # A step's slope is infinite.
    z = np.clip(slope, -1e100, 1e100) * (positions(sigmoid, x) - sigmoid.to_axis(location))
    return guess + (1 - guess - lapse) * sigmoid(np.clip(z, *sigmoid.reach))


def _covariance(fit: Any, row: int, conf_int: float) -> Array:
    """Of the four parameters of the curve that this row of the data is on."""
    model, solution = fit.model, fit.solution
    rows = np.zeros((len(PARAMETERS), len(solution.names)))
    for name, exog in model.exog.items():
        rows[PARAMETERS.index(name), model.columns(name)] = exog[row]
    if model.symmetric:
        rows[GUESS] = rows[LAPSE]
    working = solution.working(rows)
    covariance = working @ solution.covariance @ working.T
    # A rate of 0 has no standard error, so it gets the one that gives its likelihood limit.
    for rate in GUESS + np.flatnonzero(np.isnan(solution.standard_errors(rows[GUESS:]))):
        width = np.ptp(solution.limits(rows[[rate]], conf_int))
        covariance[rate, rate] += (width / ndtri((1 + conf_int) / 2)) ** 2
    return covariance


def _band(sigmoid: Sigmoid, x: Array, values: Array, covariance: Array, conf_int: float) -> Array:
    """Pointwise limits by the delta method.

    The doubt about z goes through the sigmoid, so the band keeps the curve's shape; that about
    the asymptotes is added to it in quadrature (Zou and Donner's recovery of variances).
    """
    location, slope, guess, lapse = values
    distance = positions(sigmoid, x) - sigmoid.to_axis(location)
    z = slope * distance
    rise = sigmoid(np.clip(z, *sigmoid.reach))
    gradients = np.zeros((2, len(x), len(PARAMETERS)))
    gradients[0, :, 0] = -slope / (location if sigmoid.logarithmic else 1)
    gradients[0, :, SLOPE] = distance
    gradients[1, :, GUESS], gradients[1, :, LAPSE] = 1 - rise, -rise
    moments = np.einsum("axi,ij,bxj->abx", gradients, covariance, gradients)
    spread = np.sqrt(np.maximum(moments[[0, 1], [0, 1]], 0))
    correlation = moments[0, 1] / np.maximum(spread.prod(axis=0), 1e-300)
    sides = np.array([[-1], [1]])
    along_z, of_ends = ndtri((1 + conf_int) / 2) * spread
    moved = sigmoid(np.clip(z + sides * along_z, *sigmoid.reach))
    of_shape = (1 - guess - lapse) * np.abs(moved - rise)
    gaps = np.sqrt(np.maximum(of_shape**2 + of_ends**2 + 2 * correlation * of_shape * of_ends, 0))
    return np.clip(guess + (1 - guess - lapse) * rise + sides * gaps, 0, 1).T
