"""Likelihood limits of the thresholds of curves whose location is estimated."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.limits.by_threshold import ByThreshold
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.limits.outermost import outermost
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE

_KNEE = 0.01  # as a curve flattens, its threshold recedes in proportion to its width


def can_shift(layout: Layout, crossing: Crossing) -> bool:
    """Whether thresholds can move by their locations, which another curve's step may pin."""
    return crossing.relative or layout.own[LOCATION] or not layout.codes[SLOPE].any()


def threshold_limits(
    linked: Linked, point: Array, crossing: Crossing, curves: Array, errors: Array, roots: Array
) -> Array:
    """Limits (curves, 2), given rough standard errors, which may be NaN, and critical roots."""
    values = linked.layout.values(point)[curves]
    crossing = crossing.extended(values)
    if linked.sigmoid.logarithmic:
        with np.errstate(all="ignore"):
            errors = errors / crossing(values)
    both, sides = np.repeat(np.arange(len(curves)), 2), np.tile([-1, 1], len(curves))
    curves, values, errors, roots = curves[both], values[both], errors[both], roots[both]
    focus = Focus.of(linked, point, curves, roots.max())
    floor, (centre, unit) = focus.top - roots**2 / 2, (focus.centre, focus.unit)
    problem, axis = ByThreshold(focus, crossing), focus.base.sigmoid

    starts = problem.encode(focus.points)
    # Near a step the standard error says little about how far off the limits are.
    spread = linked.levels.standard[1][curves]
    least = spread / np.sqrt(1e4 + linked.layout.weights[curves])
    scales = np.maximum(np.fmin(errors, 0.3 * spread), least) / unit
    if axis.logarithmic:
        scales *= focus.values(starts)[:, LOCATION]

    limits = sides * np.inf
    endless = asymptote_may_reach(focus, crossing, floor, sides * values[:, SLOPE] > 0)
    if (some := np.flatnonzero(~endless)).size:
        part = focus.take(some)
        form, first = part.by_width(problem.take(some), _KNEE), Linear(part.rows[:, :1])
        figures = (sides * roots)[some], scales[some], part.signs()
        limits[some] = outermost(form, form.encode(starts[some]), part.top, first, *figures)
        limits[some] += part.offset[:, LOCATION]

    if axis.logarithmic:
        return np.maximum(limits, 0).reshape(-1, 2)
    return linked.sigmoid.from_axis(centre + unit * limits).reshape(-1, 2)


def asymptote_may_reach(focus: Focus, crossing: Crossing, floor: Array, upper: Array) -> Array:
    """Whether an asymptote at the level itself has a likelihood above `floor`.

    The threshold then has no limit on that side, which is the `upper` asymptote's or the lower's.
    """
    each, kinds = np.arange(len(floor)), np.where(upper, LAPSE, GUESS)
    rows, offsets = focus.rows[each, kinds], focus.offset[each, kinds]
    possible = (np.count_nonzero(rows, axis=1) > 0) & (not crossing.relative)
    targets = np.where(upper, 1 - crossing.level, crossing.level) - offsets
    members, same = np.flatnonzero(possible), np.arange(possible.sum())
    if not members.size:
        return possible
    if isinstance(focus.base, Linked):
        # Curves that share the asymptote ask the same question.
        questions = np.column_stack([rows, targets])[members]
        _, first, same = np.unique(questions, axis=0, return_index=True, return_inverse=True)
        members = members[first]
    found, _ = focus.take(members).may_have(
        rows[members, None], targets[members, None], floor[members]
    )
    possible[possible] = found[same.ravel()]
    return possible
