"""The search for the highest maximum, for the data or for a batch of resamples."""

from dataclasses import replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maxima, Maximum, maximise
from thurstone_glm.models.psychometric.apart import GAIN, Shared, climb_all, fit_apart, natural
from thurstone_glm.models.psychometric.by_width import ByWidth
from thurstone_glm.models.psychometric.candidates import grid_candidates
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS
from thurstone_glm.models.psychometric.leaps import leaps
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import GUESS, LOCATION, SLOPE
from thurstone_glm.models.psychometric.survey import FEW_CHAINS, is_rugged, survey
from thurstone_glm.models.psychometric.task import Task

_HOPELESS_LOSS = 1.5  # for each curve
_FEW_TRIALS = 40  # a parameter, allowing for guesses
_MOST_ROUNDS = 8
_MANY_CURVES = 100
_CREEP = 1e-2
_MOST_SHARED = 150  # parameters


def highest_maximum(linked: Linked, maxiter: int = MAX_ITERATIONS) -> Maximum:
    """The global maximum for one set of responses."""
    best = highest_maxima(linked, maxiter, effort=3).first()
    if _has_steps_on_a_trend(linked, best.point):
        # The steps must all land in their gaps at once, which is far likelier with one slope.
        layout = linked.layout
        simpler = linked.narrowed(SLOPE, np.ones((np.sum(layout.kinds == SLOPE), 1)))
        start = layout.nearest(simpler.layout.values(highest_maxima(simpler, maxiter, 3).points))
        other = _climb(linked, _surveyed(linked, start, maxiter, effort=1), maxiter).first()
        best = other if other.value > best.value + GAIN else best
    if not best.converged:
        # A very steep slope, as for a level beside a fixed location, needs larger units.
        layout, point = linked.layout.around(best.point, linked.levels)
        end = maximise(replace(linked, layout=layout), point[None], maxiter=maxiter).first()
        if end.converged:
            return end._replace(point=end.point * layout.units / linked.layout.units)
        # The ridge that leads to a step is endless in slopes, but short in widths.
        by_width = ByWidth.of(linked, linked)
        end = maximise(by_width, by_width.encode(best.point[None]), maxiter=maxiter).first()
        if end.converged and end.value > best.value:
            return end._replace(point=by_width.decode(end.point))
        # A climb that has crept past the least width is a little above the maximum there.
        return best._replace(converged=end.converged and end.value > best.value - _CREEP)
    return best


def _has_steps_on_a_trend(linked: Linked, point: Array) -> bool:
    """Whether a few curves with different slopes, and locations in a trend, might be steps."""
    layout = linked.layout
    varied = LOCATION in layout.bases and np.sum(layout.kinds == SLOPE) > 1
    return bool(varied and point.size < MANY_PARAMETERS and is_rugged(linked, point[None])[0])


def highest_maxima(linked: Linked, maxiter: int = MAX_ITERATIONS, effort: float = 0.5) -> Maxima:
    """Each member's global maximum, with this `effort` for the survey."""
    count, layout, size = len(linked.success), linked.layout, linked.lower.size
    if layout.separable:
        values, each = fit_apart(linked, np.tile(layout.offset, (count, 1, 1)), maxiter)
        return _together(layout.nearest(values), *(field.reshape(count, -1) for field in each[1:]))
    if layout.shared.size <= _MOST_SHARED or not layout.families.any():
        return _search(linked, maxiter, effort)
    # A climb costs the cube of what is shared, so curves that share nothing go their own ways.
    first = layout.families <= layout.families.max() // 2
    points, ends = np.empty((count, size)), []
    for half, kept in map(linked.only, map(np.flatnonzero, (first, ~first))):
        points[:, kept], *end = highest_maxima(half, maxiter, effort)
        ends.append(end)
    return _together(points, *map(np.column_stack, zip(*ends, strict=True)))


def _search(linked: Linked, maxiter: int, effort: float) -> Maxima:
    """Climb from the grid's curves, and then from rivals for as long as those are better."""
    count, layout, size = len(linked.success), linked.layout, linked.lower.size
    best, members = _climb(linked, _starts(linked), maxiter), np.arange(count)
    guess = layout.values(best.points)[..., GUESS].mean()
    few = layout.weights.sum() * (1 - guess) / (1 + guess) < _FEW_TRIALS * size
    large, rng = size >= MANY_PARAMETERS, np.random.default_rng(0)
    for attempt in range(_MOST_ROUNDS):
        some, points = linked.take(members), best.points[members]
        others = np.empty((members.size, 0, size))
        if large:
            parents = points[:, None].repeat(FEW_CHAINS, axis=1)
            others = leaps(Task(some, np.zeros(members.size)), parents, rng, turns=2)
        # A large survey is costly, and curves with their own locations are searched one by one.
        if not (large and layout.own[LOCATION]):
            surveyed = _surveyed(some, points, maxiter, effort if large or not attempt else 0)
            others = np.hstack([others, surveyed])
        if any(layout.own):
            # Unless trials are few, what curves share is clear, and only their own part in doubt.
            bases = np.hstack([points[:, None], others]) if few else points[:, None]
            if large and layout.free[LOCATION] and not layout.own[LOCATION]:
                bases = np.hstack([bases, _beside_levels(some, points)])
            repeated = some.take(np.arange(members.size).repeat(bases.shape[1]))
            values = fit_apart(repeated, layout.values(bases.reshape(-1, size)))[0]
            others = np.hstack([others, layout.nearest(values).reshape(bases.shape)])
        found = _climb(some, others, maxiter, best.values[members])
        gain = found.values - best.values[members]
        better = (gain > GAIN) | ((gain > -GAIN) & found.converged & ~best.converged[members])
        members = members[better]
        for field, higher in zip(best, found.take(better), strict=True):
            field[members] = higher
        if not members.size:
            break
    return best


def _together(points: Array, values: Array, converged: Array, iterations: Array) -> Maxima:
    """The maxima of wholes, from those of their parts (members, parts)."""
    return Maxima(points, values.sum(axis=1), converged.min(axis=1), iterations.max(axis=1))


def _surveyed(linked: Linked, points: Array, maxiter: int, effort: float) -> Array:
    """Each member's best point, (members, 1, size), after any survey."""
    # The ridge that leads to a step is endless in slopes, but short in widths.
    form = ByWidth.of(linked, linked)
    starts, bar = form.encode(points)[:, None], None
    if effort:
        found, values = survey(Task(form, np.zeros(len(points))), starts, effort=effort)
        starts, bar = found[:, :4], values[:, 0]
    return form.decode(climb_all(form, starts, maxiter, bar).points)[:, None]


def _climb(linked: Linked, points: Array, maxiter: int, to_beat: Array | None = None) -> Maxima:
    """The best maximum that each member reaches from its points, (members, starts, size)."""
    layout, curves = linked.layout, len(linked.layout.offset)
    if layout.lower.size >= MANY_PARAMETERS and layout.own[LOCATION]:
        fit = _fit(linked, points)
        least = fit.max(axis=1, keepdims=True) - _HOPELESS_LOSS * curves
        points = points[:, (fit > least).any(axis=0)]
    if curves < _MANY_CURVES or not layout.own[LOCATION]:
        return climb_all(linked, points, maxiter, to_beat)
    count, tries, _ = points.shape
    owners = np.arange(count).repeat(tries)
    shared = Shared(linked.take(owners), layout.values(points.reshape(owners.size, -1)))
    bar = None if to_beat is None else to_beat[owners]
    found = maximise(shared, shared.starts(), maxiter=maxiter, tolerance=1e-9, to_beat=bar)
    best = (found.values + GAIN * found.converged).reshape(count, tries).argmax(axis=1)
    best += tries * np.arange(count)
    with np.errstate(all="ignore"):
        points = layout.nearest(shared.take(best).completed(found.points[best]))
    return found.take(best)._replace(points=points)


@np.errstate(all="ignore")
def _fit(linked: Linked, points: Array) -> Array:
    """The log-likelihoods of points (members, count, size)."""
    count, tries, size = points.shape
    each = linked.take(np.arange(count).repeat(tries))
    return each.value(points.reshape(-1, size)).reshape(count, tries)


def _starts(linked: Linked) -> Array:
    """Points (members, count, size) near the grid's best curves, pooled and one by one."""
    layout, levels, count = linked.layout, linked.levels, len(linked.success)
    pooled = Levels(levels.position, 0 * levels.curve, levels.trials)
    success = np.array([pooled.rows.sum(row) for row in linked.success])
    options = [_grid_curves(linked, pooled, success) + 0 * layout.offset]
    if np.median(levels.sizes) >= 3:
        options.append(_grid_curves(linked, levels, linked.success))
    chosen: list[Array] = []
    for values in options:
        points = layout.nearest(values)
        best = np.argsort(-_fit(linked, points), axis=1)[:, : 2 + 2 * len(chosen)]
        chosen.append(points[np.arange(count)[:, None], best])
    return np.concatenate(chosen, axis=1)


def _grid_curves(linked: Linked, levels: Levels, success: Array) -> Array:
    """Sets of curves (members, sets, curves, 4): each curve's best, then those of one width."""
    count, curves = len(success), len(levels.sizes)
    values = np.tile(linked.on_axis(linked.layout.offset[:curves]), (count, 1, 1))
    solo, centre, unit = linked.as_solo(values, linked.layout.free, (levels, success))
    table, fit = grid_candidates(solo)
    table = natural(linked, table, centre[:, None], unit[:, None])
    best = np.take_along_axis(table, fit.argmax(axis=1)[:, None, None], axis=1)
    return np.hstack([best, table]).reshape(count, curves, -1, 4).swapaxes(1, 2)


def _beside_levels(linked: Linked, points: Array) -> Array:
    """The points with their locations just below, and just above, the four nearest levels.

    From there, steps that share a location can each match their own proportion at that level.
    """
    curves, frame = linked.to_curves(points), linked.frame
    gaps = frame.levels - curves[..., LOCATION, None]
    gaps = np.take_along_axis(gaps, np.abs(gaps).argsort(axis=2)[..., :4], axis=2).swapaxes(1, 2)
    curves = np.repeat(curves[:, None], 2 * gaps.shape[1], axis=1)
    curves[..., LOCATION] += np.hstack([gaps - 1e-4 * frame.unit, gaps + 1e-4 * frame.unit])
    return linked.from_curves(curves).clip(linked.lower, linked.upper)
