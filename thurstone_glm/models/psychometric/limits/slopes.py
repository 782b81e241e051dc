"""Likelihood limits of slopes, where the formula gives each cell its own."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.psychometric.identify import SHEER
from thurstone_glm.models.psychometric.layout import GENTLEST
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.limits.outermost import outermost
from thurstone_glm.models.psychometric.limits.recoded import ByIntercept
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import SLOPE, ZERO_POSITION
from thurstone_glm.models.psychometric.survey import survey
from thurstone_glm.models.psychometric.task import Task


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
    spread, axes = 3 / np.sqrt(200 + trials), 1.0 * (focus.rows[:, SLOPE] != 0)
    quantity, floor = Linear(axes[:, None]), focus.top - roots**2 / 2
    bounds = np.maximum(base.upper, -base.lower)[axes.argmax(axis=1)]
    sheer = 0.999 * np.minimum(bounds, SHEER / factors / linked.levels.standard[1][curves])

    def steeper(some: Array, points: Array, roots: Array) -> Array:
        """Some members' working limits away from 0. From `sheer` on, a curve is a step."""
        slopes, limits = np.abs(axes * points).sum(axis=1), roots * np.inf
        if (some := some & (slopes < sheer)).any():
            figures = roots[some], (spread * np.maximum(slopes, 1))[some]
            limits[some] = outermost(
                base.take(some), points[some], focus.top[some], quantity.take(some), *figures
            )
        return np.where(np.abs(limits) < sheer, limits, roots * np.inf)

    # The gentle limit lies on the other side of 0 if a flat curve fits.
    task = Task.holding(base, quantity, GENTLEST * np.sign(roots)[:, None], spread)
    seeds = np.stack([focus.points, focus.points * (1 - axes)], axis=1)
    flat, values = (best[:, 0] for best in survey(task, seeds, floor))
    gentle = steeper(values > floor, flat, -roots)
    if (some := np.flatnonzero(values <= floor)).size:
        part = focus.take(some)
        form, slopes = part.by_width(part.base), np.abs(axes * focus.points).sum(axis=1)
        figures = -roots[some], (3 * spread / np.clip(slopes, 1, 4))[some], part.signs()
        bent = outermost(form, form.encode(part.points), part.top, quantity.take(some), *figures)
        gentle[some] = form.slopes(bent[:, None] * axes[some]).sum(axis=1)
    steep = steeper(np.ones(len(roots), dtype=bool), focus.points, roots)
    return np.sort(np.column_stack([gentle, steep])) * factors[:, None]
