"""Likelihood limits of slopes, where the formula gives each cell its own."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import Maximum, maximise, runners_up, search
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.models.psychometric.candidates import Steps
from thurstone_glm.models.psychometric.focus import Focus
from thurstone_glm.models.psychometric.layout import GENTLEST
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.recoded import ByIntercept
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE, ZERO_POSITION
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
    others = None
    if isinstance(base, Linked):
        others = runners_up(base, Maximum(focus.points[0], focus.top[0]))

    steep = profile.limits(profile.Peak(base, focus.points, focus.top, others), rows, roots, scales)
    gentle = np.empty_like(steep)
    level = Restriction(rows, GENTLEST * np.sign(roots)[:, None], np.full(len(roots), 1e9))
    flat = maximise(base, focus.points * (1 - axes), level, tolerance=1e-6, to_beat=floor)
    close = np.flatnonzero(flat.values > floor - 10)
    if close.size:
        found = search(base.take(close), flat.take(close), level.take(close))
        flat.points[close], flat.values[close] = found.points, found.values
    turns, stays = np.flatnonzero(flat.values > floor), np.flatnonzero(flat.values <= floor)
    if turns.size:
        peak = profile.Peak(base.take(turns), flat.points[turns], focus.top[turns], others)
        gentle[turns] = profile.limits(peak, rows.take(turns), -roots[turns], spread[turns])
    if stays.size:
        others = others and others._replace(points=by_width.encode(others.points))
        points = by_width.encode(focus.points[stays])
        peak = profile.Peak(by_width.take(stays), points, focus.top[stays], others)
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
