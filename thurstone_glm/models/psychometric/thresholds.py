"""Likelihood limits of the thresholds of curves whose location is estimated."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import maximise, search
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.models.psychometric.by_threshold import ByThreshold
from thurstone_glm.models.psychometric.candidates import Steps
from thurstone_glm.models.psychometric.focus import Focus
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import Solo

_MOST_STRETCHES = 4
_STEPS_TRIED = 4
_STEP_SLACK = 3.0  # how much better than a step a steep curve beside it may fit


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

    fitted = focus.values(focus.points)
    position = linked.sigmoid.to_axis(values[:, LOCATION]) + crossing.step(values)[0]
    fitted[:, LOCATION] = axis.from_axis((position - centre) / unit)
    # Near a step the standard error says little about how far off the limits are.
    spread = linked.levels.standard[1][curves]
    least = spread / np.sqrt(1e4 + linked.layout.weights[curves])
    scales = np.maximum(np.fmin(errors, 0.3 * spread), least) / unit
    if axis.logarithmic:
        scales *= fitted[:, LOCATION]

    limits = sides * np.inf
    endless = asymptote_may_reach(focus, crossing, floor, sides * values[:, SLOPE] > 0)
    members = np.flatnonzero(~endless)
    starts = problem.placed(focus.points, fitted)[members]
    for _ in range(_MOST_STRETCHES):
        if not members.size:
            break
        part = focus.take(members)
        by_width = part.by_width(problem.take(members))
        peak = profile.Peak(by_width, by_width.encode(starts), part.top)
        signed = (sides * roots)[members]
        found = profile.limits(peak, Linear(part.rows[:, :1]), signed, scales[members])
        limits[members] = found + part.offset[:, LOCATION]
        members = members[np.isfinite(found)]
        if not members.size or (isinstance(focus.base, Solo) and focus.base.concave):
            break
        alone = Focus.alone(linked, point).take(curves[members])
        figures = (array[members] for array in (limits, sides, floor, scales))
        farther, starts = _good_curves_beyond(problem.take(members), alone, *figures)
        members = members[farther]

    if axis.logarithmic:
        return np.maximum(limits, 0).reshape(-1, 2)
    return linked.sigmoid.from_axis(centre + unit * limits).reshape(-1, 2)


def _good_curves_beyond(
    problem: ByThreshold, alone: Focus, limits: Array, sides: Array, floor: Array, scales: Array
) -> tuple[Array, Array]:
    """The members with a likelihood above `floor` beyond their limit, and the farthest points.

    The profile of sparse data is a saw, with a tooth wherever a steep curve fits. So the climbs
    start beside the best steps: freely, and with the threshold held just outside the limit.
    """
    focus, solo, axis = problem.focus, alone.base, problem.focus.base.sigmoid
    assert isinstance(solo, Solo)
    edge = focus.centre + focus.unit * axis.to_axis(
        np.maximum(limits, 0) if axis.logarithmic else limits
    )
    edge, steps = ((edge - alone.centre) / alone.unit)[:, None], Steps(solo)
    before, after = steps.neighbours
    among = np.where(sides[:, None] > 0, after > edge, before < edge)
    among &= steps.direction * alone.values(alone.points)[:, SLOPE, None] > 0
    among &= steps.fit > (alone.top + floor - focus.top)[:, None] - _STEP_SLACK
    chosen = steps.best(_STEPS_TRIED, among)
    owners, ranks = np.nonzero(np.take_along_axis(among, chosen, axis=1))
    if not owners.size:
        return owners, focus.points[owners]

    values = np.concatenate([curves[owners, ranks] for curves in steps.curves(chosen)])
    owners = np.tile(owners, 2)
    position = (problem.crossing.z_derivatives(values)[0] - values[:, LOCATION]) / values[:, SLOPE]
    position = alone.centre[owners] + alone.unit[owners] * np.clip(position, -10, 10)
    values[:, LOCATION] = axis.from_axis((position - focus.centre[owners]) / focus.unit[owners])
    values[:, SLOPE] *= (focus.unit / alone.unit)[owners]
    outside = limits + 1e-2 * sides * scales
    held = values.copy()
    held[:, LOCATION] = outside[owners]
    strength = np.append(np.zeros(owners.size), Linear.stiffness / scales[owners] ** 2)
    values, owners = np.vstack([values, held]), np.tile(owners, 2)

    tried = problem.take(owners)
    by_width, part = focus.by_width(tried), tried.focus
    targets = (outside[owners] - part.offset[:, LOCATION])[:, None]
    restriction = Restriction(Linear(part.rows[:, :1]), targets, strength)
    starts = by_width.encode(tried.placed(part.points, values))
    found = maximise(by_width, starts, restriction, tolerance=1e-6, to_beat=floor[owners])
    points = by_width.decode(found.points)[0]
    reached = part.values(points)
    beyond = sides[owners] * (reached[:, LOCATION] - limits[owners]) / scales[owners]
    good = (found.values > floor[owners]) & (beyond > 5e-3)
    good = np.flatnonzero(good & (reached[:, SLOPE] * values[:, SLOPE] > 0))
    good = good[np.argsort(-beyond[good])]
    members, first = np.unique(owners[good], return_index=True)
    return members, points[good[first]]


def asymptote_may_reach(focus: Focus, crossing: Crossing, floor: Array, upper: Array) -> Array:
    """Whether an asymptote at the level itself has a likelihood above `floor`.

    The threshold then has no limit on that side, which is the `upper` asymptote's or the lower's.
    """
    each, kinds = np.arange(len(floor)), np.where(upper, LAPSE, GUESS)
    rows, offsets = focus.rows[each, kinds], focus.offset[each, kinds]
    possible = rows.any(axis=1) & (not crossing.relative)
    targets = np.where(upper, 1 - crossing.level, crossing.level) - offsets
    members, same = np.flatnonzero(possible), np.arange(possible.sum())
    if not members.size:
        return possible
    if isinstance(focus.base, Linked):
        # Curves that share the asymptote ask the same question.
        questions = np.column_stack([rows, targets])[members]
        _, first, same = np.unique(questions, axis=0, return_index=True, return_inverse=True)
        members = members[first]
    quantity = Linear(rows[members, None])
    held = Restriction(quantity, targets[members, None], np.full(members.size, 1e9))
    base = focus.base.take(members)
    maxima = maximise(base, focus.points[members], held, tolerance=1e-6, to_beat=floor[members])
    close = np.flatnonzero(maxima.values > floor[members] - 10)
    if close.size:
        maxima.values[close] = search(base.take(close), maxima.take(close), held.take(close)).values
    possible[possible] = maxima.values[same.ravel()] > floor[possible]
    return possible
