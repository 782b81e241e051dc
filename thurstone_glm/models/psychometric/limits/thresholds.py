"""Likelihood limits of the thresholds of curves whose location is estimated."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import Maximum, maximise
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.models.psychometric.candidates import Steps
from thurstone_glm.models.psychometric.limits.by_threshold import ByThreshold
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.psychometric.linked import MANY_PARAMETERS, Linked
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.remote import lesser_maxima
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.scatter import is_sparse, most_likely
from thurstone_glm.models.psychometric.solo import Solo

_MOST_STRETCHES = 4
_STEPS_TRIED = 4
_STEP_SLACK = 3.0  # how much better than a step a steep curve beside it may fit


def threshold_limits(
    linked: Linked, point: Array, crossing: Crossing, curves: Array, errors: Array, roots: Array
) -> Array:
    """Limits (curves, 2), given rough standard errors, which may be NaN, and critical roots.

    The profile of sparse data is a saw, with a tooth wherever a steep curve fits. So each limit
    is followed by a search beyond it, and the profile goes on from any good curve there.
    """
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
    members = np.flatnonzero(~endless)
    others = _other_curves(focus)
    starts = _outermost(others, problem, starts, sides, floor)[members]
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
        rest, alone = problem.take(members), Focus.alone(linked, point).take(curves[members])
        side, limit = sides[members], limits[members]
        tries = (
            _beside_steps(rest, alone, side, limit, floor[members]),
            _among(others, rest, side, limit),
        )
        owners, starts = map(np.concatenate, zip(*tries, strict=True))
        owners = members[owners]
        figures = (array[owners] for array in (sides, limits, floor, scales))
        beyond, starts = _climb_beyond(problem.take(owners), starts, *figures)
        order = np.argsort(-beyond)[: np.count_nonzero(beyond)]
        members, first = np.unique(owners[order], return_index=True)
        starts = starts[order[first]]

    if axis.logarithmic:
        return np.maximum(limits, 0).reshape(-1, 2)
    return linked.sigmoid.from_axis(centre + unit * limits).reshape(-1, 2)


def _beside_steps(
    problem: ByThreshold, alone: Focus, sides: Array, limits: Array, floor: Array
) -> tuple[Array, Array]:
    """Starts at and near the best steps beyond the limits, and the members that own them."""
    focus, solo, axis = problem.focus, alone.base, problem.focus.base.sigmoid
    assert isinstance(solo, Solo)
    edge = axis.to_axis(np.maximum(limits, 0) if axis.logarithmic else limits)
    edge = ((focus.centre + focus.unit * edge - alone.centre) / alone.unit)[:, None]
    steps = Steps(solo)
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
    position = problem.crossing.given_intercept(values)
    position = alone.centre[owners] + alone.unit[owners] * np.clip(position, -10, 10)
    values[:, LOCATION] = axis.from_axis((position - focus.centre[owners]) / focus.unit[owners])
    values[:, SLOPE] *= (focus.unit / alone.unit)[owners]
    # The least change that gives the curve this slope and these rates.
    part = problem.take(owners)
    rows, changes = (
        part.focus.rows[:, SLOPE:],
        (values - part.focus.values(part.focus.points))[:, SLOPE:],
    )
    norms = np.maximum(np.linalg.norm(rows, axis=2, keepdims=True), 1e-100)
    moves = (np.linalg.pinv(rows / norms) @ (changes[..., None] / norms * (norms > 1e-100)))[..., 0]
    return owners, part.with_threshold(part.focus.points + moves, values[:, LOCATION])


def _other_curves(focus: Focus) -> Array:
    """Points of a few linked curves that may fit well: lesser maxima, and if sparse, strays."""
    base, point = focus.base, focus.points[0]
    if isinstance(base, Solo) or point.size >= MANY_PARAMETERS:
        return np.empty((0, point.size))
    lesser = lesser_maxima(base, Maximum(point, focus.top[0])).points[1:]
    return np.vstack([lesser, base.strays(point, 5)]) if is_sparse(base.layout, point) else lesser


def _outermost(
    points: Array, problem: ByThreshold, starts: Array, sides: Array, floor: Array
) -> Array:
    """The `starts`, or for each member the base's point that is farthest out and above `floor`."""
    starts = starts.copy()
    for member in range(len(starts) if len(points) else 0):
        each = problem.take(np.array([member]))
        with np.errstate(all="ignore"):
            encoded = np.vstack([starts[member], each.encode(points)])
            values = each.focus.values(encoded)
        good = (each.value(encoded) > floor[member]) & (values[:, SLOPE] * values[0, SLOPE] > 0)
        reach = np.where(good, sides[member] * values[:, LOCATION], -np.inf)
        starts[member] = encoded[reach.argmax()]
    return starts


def _among(points: Array, problem: ByThreshold, sides: Array, limits: Array) -> tuple[Array, Array]:
    """The best of the base's points beyond each limit, or moved to it; and their owners."""
    owners, starts = [np.zeros(0, dtype=int)], [points[:0]]
    for member in range(len(limits) if len(points) else 0):
        each = problem.take(np.array([member]))
        with np.errstate(all="ignore"):
            encoded = each.encode(points)
            beyond = sides[member] * (each.focus.values(encoded)[:, LOCATION] - limits[member]) > 0
            moved = each.with_threshold(encoded[~beyond], limits[member])
        for some in encoded[beyond], moved:
            if len(some := some[np.isfinite(some).all(axis=1)]):
                starts.append(most_likely(each, some))
                owners.append(np.full(len(starts[-1]), member))
    return np.concatenate(owners), np.concatenate(starts)


def _climb_beyond(
    problem: ByThreshold, starts: Array, sides: Array, limits: Array, floor: Array, scales: Array
) -> tuple[Array, Array]:
    """How far beyond its limit each start finds a likelihood above `floor`, or 0; and where.

    Each climbs freely, and with its threshold held just outside the limit.
    """
    count = len(starts)
    if not count:
        return np.zeros(0), starts
    outside = limits + 1e-2 * sides * scales
    if problem.focus.base.sigmoid.logarithmic:
        outside = np.maximum(outside, 1e-3 * scales)
    starts = np.vstack([starts, problem.with_threshold(starts, outside)])
    twice = np.tile(np.arange(count), 2)
    focus = problem.focus.take(twice)
    strength = np.append(np.zeros(count), Linear.stiffness / scales**2)
    held = Restriction(
        Linear(focus.rows[:, :1]), outside[twice, None] - focus.offset[:, :1], strength
    )
    by_width = focus.by_width(problem.take(twice))
    found = maximise(
        by_width, by_width.encode(starts), held, maxiter=40, tolerance=1e-6, to_beat=floor[twice]
    )
    points = by_width.decode(found.points)[0].reshape(2, count, -1)
    reached, fitted = map(problem.focus.values, (points, problem.focus.points))
    beyond = sides * (reached[..., LOCATION] - limits) / scales
    good = (found.values.reshape(2, -1) > floor) & (reached[..., SLOPE] * fitted[:, SLOPE] > 0)
    beyond = np.where(good & (beyond > 5e-3), beyond, 0)
    return beyond.max(axis=0), points[beyond.argmax(axis=0), np.arange(count)]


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
    maxima = focus.take(members).hold(rows[members, None], targets[members, None], floor[members])
    possible[possible] = maxima.values[same.ravel()] > floor[possible]
    return possible
