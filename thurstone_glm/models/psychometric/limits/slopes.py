"""Likelihood limits of slopes, where the formula gives each cell its own."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import Maxima
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.psychometric.candidates import Steps
from thurstone_glm.models.psychometric.identify import SHEER
from thurstone_glm.models.psychometric.layout import GENTLEST
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.limits.recoded import ByIntercept
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE, ZERO_POSITION
from thurstone_glm.models.psychometric.scatter import is_sparse, most_likely
from thurstone_glm.models.psychometric.solo import Solo


def slope_limits(linked: Linked, point: Array, curves: Array, roots: Array) -> Array:
    """The limits (curves, 2) of these curves' slopes, infinite where a step is within them.

    A slope runs off to a step in a straight line. The way back from one is short only in widths.
    """
    layout = linked.layout
    # A curve with a level of 0 on a log axis needs the whole model's bound on its slope's sign.
    apart = layout.own[SLOPE] and linked.levels.position.min() > ZERO_POSITION
    focus = Focus.of(linked, point, curves, roots.max()) if apart else None
    if focus is None or isinstance(focus.base, Linked):
        focus = Focus.whole(*ByIntercept.of(linked, point), curves)
    base, factors = focus.base, focus.rows[:, SLOPE].sum(axis=1) / focus.unit
    roots = np.copysign(roots, focus.values(focus.points)[:, SLOPE])
    trials = np.bincount(layout.cells[SLOPE], layout.weights)[layout.cells[SLOPE][curves]]
    spread, others = 3 / np.sqrt(200 + trials), focus.runners_up()
    sheer = np.sign(roots) * SHEER / factors / linked.levels.standard[1][curves]
    steep = _steeper(focus, roots, spread, others, sheer)
    gentle = _gentler(focus, roots, spread, others)

    limits = np.sort(np.column_stack([gentle, steep]))
    if layout.separable and isinstance(base, Solo) and base.free[LOCATION]:
        steps, floor = Steps(base), focus.top - roots**2 / 2
        for side, sign in enumerate((-1, 1)):
            fits = steps.fit[:, steps.direction == sign].max(axis=1) > floor
            limits[fits & (sign * limits[:, side] > 0), side] = sign * np.inf
    return limits * factors[:, None]


def _steeper(
    focus: Focus, roots: Array, spread: Array, others: Maxima | None, sheer: Array
) -> Array:
    """The working limits away from 0. From `sheer` on, a curve is as good as a step."""
    base, axes = focus.base, 1.0 * (focus.rows[:, SLOPE] != 0)
    slopes, limits = (axes * focus.points).sum(axis=1), sheer * np.inf
    some = np.flatnonzero(slopes / sheer < 1)
    if some.size:
        peak = profile.Peak(base.take(some), focus.points[some], focus.top[some], others)
        scales = (spread * np.maximum(np.abs(slopes), 0.5))[some]
        limits[some] = profile.limits(peak, Linear(axes[some, None]), roots[some], scales)
    bounds = np.maximum(base.upper, -base.lower)[axes.argmax(axis=1)]
    limits[np.abs(limits) > 0.999 * bounds] *= np.inf
    some = np.flatnonzero(np.isfinite(limits))
    if some.size and isinstance(base, Linked) and is_sparse(base.layout, focus.points[0]):
        floor = (focus.top - roots**2 / 2)[some]
        limits[some[_step_fits(focus.take(some), sheer[some] / 30, floor)]] *= np.inf
    return limits


def _gentler(focus: Focus, roots: Array, spread: Array, others: Maxima | None) -> Array:
    """The working limits towards 0, and beyond it if a flat curve fits."""
    base, axes = focus.base, 1.0 * (focus.rows[:, SLOPE] != 0)
    rows, floor, limits = Linear(axes[:, None]), focus.top - roots**2 / 2, np.empty(len(roots))
    flat = focus.hold(
        rows.rows, GENTLEST * np.sign(roots)[:, None], floor, focus.points * (1 - axes)
    )
    turns, stays = np.flatnonzero(flat.values > floor), np.flatnonzero(flat.values <= floor)
    if turns.size:
        peak = profile.Peak(base.take(turns), flat.points[turns], focus.top[turns], others)
        limits[turns] = profile.limits(peak, rows.take(turns), -roots[turns], spread[turns])
    if stays.size:
        by_width = focus.by_width(base)
        peak = by_width.peak(stays, focus.points, focus.top, others)
        scales = 3 * spread / np.clip(np.abs(axes * focus.points).sum(axis=1), 1, 4)
        bent = profile.limits(peak, rows.take(stays), -roots[stays], scales[stays])
        limits[stays] = by_width.slopes(bent[:, None] * axes[stays]).sum(axis=1)
    return limits


def _step_fits(focus: Focus, slopes: Array, floor: Array) -> Array:
    """Whether sparse linked curves have a likelihood above `floor` with these working slopes."""
    base, axes = focus.base, 1.0 * (focus.rows[:, SLOPE] != 0)
    assert isinstance(base, Linked)
    strays, starts = base.strays(focus.points[0], 5), []
    for column, slope in zip(axes.argmax(axis=1), slopes, strict=True):
        starts.append(most_likely(base, base.with_slope(strays, column, slope))[0])
    return focus.hold(axes[:, None], slopes[:, None], floor, np.array(starts)).values > floor
