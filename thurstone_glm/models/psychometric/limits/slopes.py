"""Likelihood limits of slopes, where the formula gives each cell its own."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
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
    base, by_width = focus.base, focus.by_width(focus.base)
    axes, factors = 1.0 * (focus.rows[:, SLOPE] != 0), focus.rows[:, SLOPE].sum(axis=1)
    rows, slopes = Linear(axes[:, None]), (axes * focus.points).sum(axis=1)
    roots, floor = np.copysign(roots, slopes), focus.top - roots**2 / 2
    trials = np.bincount(layout.cells[SLOPE], layout.weights)[layout.cells[SLOPE][curves]]
    spread = 3 / np.sqrt(200 + trials)
    scales = spread * np.maximum(np.abs(slopes), 0.5)
    others = focus.runners_up()

    # The working slope from which a curve is as good as a step.
    sheer = np.sign(roots) * SHEER * focus.unit / factors / linked.levels.standard[1][curves]
    steep, walks = sheer * np.inf, np.flatnonzero(slopes / sheer < 1)
    if walks.size:
        peak = profile.Peak(base.take(walks), focus.points[walks], focus.top[walks], others)
        steep[walks] = profile.limits(peak, rows.take(walks), roots[walks], scales[walks])
    steep[np.abs(steep) > 0.999 * np.maximum(base.upper, -base.lower)[axes.argmax(axis=1)]] *= (
        np.inf
    )
    walks = np.flatnonzero(np.isfinite(steep))
    if walks.size and isinstance(base, Linked) and is_sparse(layout, point):
        steep[walks[_step_fits(focus.take(walks), sheer[walks] / 30, floor[walks])]] *= np.inf

    gentle, level = np.empty_like(steep), GENTLEST * np.sign(roots)[:, None]
    flat = focus.hold(rows.rows, level, floor, focus.points * (1 - axes))
    turns, stays = np.flatnonzero(flat.values > floor), np.flatnonzero(flat.values <= floor)
    if turns.size:
        peak = profile.Peak(base.take(turns), flat.points[turns], focus.top[turns], others)
        gentle[turns] = profile.limits(peak, rows.take(turns), -roots[turns], spread[turns])
    if stays.size:
        peak = by_width.peak(stays, focus.points, focus.top, others)
        scales = 3 * spread / np.clip(np.abs(slopes), 1, 4)
        bent = profile.limits(peak, rows.take(stays), -roots[stays], scales[stays])
        gentle[stays] = by_width.slopes(bent[:, None] * axes[stays]).sum(axis=1)

    limits = np.sort(np.column_stack([gentle, steep]))
    if layout.separable and isinstance(base, Solo) and base.free[LOCATION]:
        steps = Steps(base)
        for side, sign in enumerate((-1, 1)):
            fits = steps.fit[:, steps.direction == sign].max(axis=1) > floor
            limits[fits & (sign * limits[:, side] > 0), side] = sign * np.inf
    return limits * (factors / focus.unit)[:, None]


def _step_fits(focus: Focus, slopes: Array, floor: Array) -> Array:
    """Whether sparse linked curves have a likelihood above `floor` with these working slopes."""
    base, axes = focus.base, 1.0 * (focus.rows[:, SLOPE] != 0)
    assert isinstance(base, Linked)
    strays, starts = base.strays(focus.points[0], 5), []
    for column, slope in zip(axes.argmax(axis=1), slopes, strict=True):
        starts.append(most_likely(base, base.with_slope(strays, column, slope))[0])
    return focus.hold(axes[:, None], slopes[:, None], floor, np.array(starts)).values > floor
