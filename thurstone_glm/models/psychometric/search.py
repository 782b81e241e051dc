"""The search for the highest maximum, for the data or for a batch of resamples."""

from typing import TYPE_CHECKING

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maxima, maximise, search
from thurstone_glm.models.psychometric.candidates import Steps, grid_candidates
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.scatter import MOST_GROUPS, few_trials, is_sparse, scattered
from thurstone_glm.models.psychometric.solo import RATE_UNIT, Solo, kicked

if TYPE_CHECKING:
    from thurstone_glm.models.psychometric.linked import Linked

_GRID_STARTS = 5
_NEAR_STEPS = 3
_SHORT_CLIMB = 11
_HOPELESS_LOSS = 1.5  # for each curve
_MOST_ROUNDS = 8
_MANY_CURVES = 100
_GAIN = 1e-7
_FARTHEST_LOG = 30.0


def highest_maxima(
    linked: "Linked", maxiter: int = MAX_ITERATIONS, first: Array | None = None
) -> Maxima:
    """Each member's global maximum. Linked curves may be given their `first` starts."""
    count, layout = len(linked.success), linked.layout
    if layout.separable:
        values, each = fit_apart(linked, np.tile(layout.offset, (count, 1, 1)), maxiter)
        value, converged, iterations = (field.reshape(count, -1) for field in each[1:])
        points = layout.nearest(values)
        return Maxima(points, value.sum(axis=1), converged.min(axis=1), iterations.max(axis=1))

    if _Shared.suits(layout) and len(layout.design) >= _MANY_CURVES:
        return _Shared(linked).maxima(maxiter)

    best = _climb_all(linked, _hopeful(linked, starts(linked)) if first is None else first, maxiter)
    members = np.arange(count)
    sparse = is_sparse(layout, best.points)
    for attempt in range(_MOST_ROUNDS):
        some = linked.take(members)
        others = rivals(some, best.points[members])
        if sparse and not attempt:
            others = np.concatenate([others, scattered(some, best.points)], axis=1)
        elif not attempt and _Shared.suits(layout) and few_trials(layout, best.points):
            others = np.concatenate([others, _Shared(some).maxima(maxiter).points[:, None]], axis=1)
        found = _climb_all(some, _hopeful(some, others), maxiter, best.values[members])
        gain = found.values - best.values[members]
        better = (gain > _GAIN) | ((gain > -_GAIN) & found.converged & ~best.converged[members])
        members = members[better]
        for field, higher in zip(best, found.take(better), strict=True):
            field[members] = higher
        if not members.size:
            break
    return best


class _Shared(Likelihood):
    """The likelihood of what many curves share, with each curve's own part at its maximum.

    A Newton step in all the parameters would cost the cube of the number of curves.
    """

    exact_curvature = False

    @staticmethod
    def suits(layout: Layout) -> bool:
        curves, boxed = len(layout.design), layout.cells.keys() == layout.blocks.keys()
        few = layout.lower.size - curves * sum(layout.own) <= MOST_GROUPS
        return curves > MOST_GROUPS and layout.own[LOCATION] and boxed and few

    def __init__(self, linked: "Linked") -> None:
        self.linked, layout = linked, linked.layout
        blocks = (block for kind, block in layout.blocks.items() if not layout.own[kind])
        self.columns = np.r_[tuple(blocks)]
        self.lower, self.upper = layout.lower[self.columns], layout.upper[self.columns]

    def maxima(self, maxiter: int) -> Maxima:
        """Each member's highest, as a point of the whole model."""
        points = starts(self.linked)
        points = points[np.arange(len(points)), _fit(self.linked, points).argmax(axis=1)]
        best = maximise(self, points[:, self.columns], maxiter=maxiter, tolerance=1e-9)
        best = search(self, best, maxiter=maxiter)
        return best._replace(points=self._completed(best.points))

    def _completed(self, points: Array) -> Array:
        layout = self.linked.layout
        whole = np.zeros((len(points), layout.lower.size))
        whole[:, self.columns] = points
        return layout.nearest(fit_apart(self.linked, layout.values(whole))[0])

    def evaluate(self, points: Array) -> Evaluation:
        value, gradient, curvature = self.linked.evaluate(self._completed(points))
        columns = self.columns
        return Evaluation(value, gradient[:, columns], curvature[:, columns[:, None], columns])

    def starts(self) -> Array:
        return self.linked.starts()[:, self.columns]

    def rivals(self, point: Array, thorough: bool) -> Array:
        # Each curve that changes from a gentle maximum to a steep one leaves a ripple. And a rate
        # of 0 can be a maximum of its own, beside one that puts a few slips down to it.
        rates, half = self.lower == 0, np.abs(point) / 2
        slips = np.outer([0.05, 0.5], rates) / (RATE_UNIT * self.linked.layout.weights.mean())
        changes = np.vstack([-half, np.maximum(half, slips)])
        each = (changes[:, None] * np.eye(point.size)).reshape(-1, point.size)
        steeper = np.where(rates, slips, np.outer([2, 10], point))
        return point + np.unique(np.vstack([changes, each, steeper]), axis=0)

    def take(self, members: Array) -> "_Shared":
        return _Shared(self.linked.take(members))

    @property
    def noise(self) -> float:
        return self.linked.noise

    def footprint(self) -> int:
        return self.linked.footprint()


def _climb_all(
    likelihood: Likelihood, points: Array, maxiter: int, to_beat: Array | None = None
) -> Maxima:
    """The best maximum that each member reaches from its points, (members, starts, size)."""
    count, tries, size = points.shape
    owners = np.repeat(np.arange(count), tries)
    bar = None if to_beat is None else to_beat[owners]
    found = maximise(
        likelihood.take(owners), points.reshape(-1, size), maxiter=maxiter, to_beat=bar
    )
    best = (found.values + _GAIN * found.converged).reshape(count, tries).argmax(axis=1)
    return found.take(tries * np.arange(count) + best)


def _hopeful(linked: "Linked", points: Array) -> Array:
    """The starts (members, count, size), less those of many curves that fit far worse than another.

    Each such climb is long and costly, and the curves' own parts are searched one by one anyway.
    """
    curves = len(linked.layout.design)
    if (
        curves <= MOST_GROUPS
        or not linked.layout.own[LOCATION]
        or few_trials(linked.layout, points[:, 0])
    ):
        return points
    fit = _fit(linked, points)
    return points[:, (fit > fit.max(axis=1, keepdims=True) - _HOPELESS_LOSS * curves).any(axis=0)]


def _fit(linked: "Linked", points: Array) -> Array:
    """The log-likelihoods of points (members, count, size)."""
    members = np.repeat(np.arange(len(points)), points.shape[1])
    return linked.take(members).value(points.reshape(len(members), -1)).reshape(points.shape[:2])


def _grid_starts(solo: Solo) -> Array:
    candidates, fit = grid_candidates(solo)
    return np.take_along_axis(candidates, np.argsort(-fit, axis=1)[:, :_GRID_STARTS, None], axis=1)


def fit_solo(solo: Solo, maxiter: int) -> Maxima:
    """Each single curve's global maximum."""
    if not solo.free[LOCATION]:
        return _climb_all(solo, solo.points(_grid_starts(solo)), maxiter)
    if solo.concave:
        # The way to a step is long, so a climb that ends soon has found the one maximum.
        flat = np.repeat(solo.starts(), len(solo.position), axis=0)
        best = maximise(solo, flat, maxiter=min(maxiter, _SHORT_CLIMB))
        if best.converged.all():
            return best
    table = Steps(solo)
    steps, near_steps = table.curves(table.best(1 if solo.concave else _NEAR_STEPS))
    if solo.concave:
        points = np.tile(solo.starts(), (len(steps), 1, 1))
    else:
        points = solo.points(np.concatenate([_grid_starts(solo), near_steps], axis=1))
    if not solo.free[SLOPE]:
        return _climb_all(solo, points, maxiter)
    steps = solo.points(steps[:, 0])
    with np.errstate(all="ignore"):
        step_values, start_values = solo.evaluate(steps).value, solo.evaluate(points[:, 0]).value
    best = _climb_all(solo, points, maxiter, np.fmax(step_values, start_values))
    stepped = step_values > best.values - _GAIN
    best.points[stepped], best.values[stepped] = steps[stepped], step_values[stepped]
    best.converged[stepped] = True
    return best


def fit_apart(
    linked: "Linked", values: Array, maxiter: int = MAX_ITERATIONS
) -> tuple[Array, Maxima]:
    """Fit what each curve has to itself, with the rest held at `values` (members, curves, 4)."""
    solo, centre, unit = as_solo(linked, linked.levels, linked.success, values, linked.layout.own)
    maxima = fit_solo(solo, maxiter)
    return _natural(linked, solo.values(maxima.points), centre, unit).reshape(values.shape), maxima


def as_solo(
    linked: "Linked", levels: Levels, success: Array, values: Array, free: tuple[bool, ...]
) -> tuple[Solo, Array, Array]:
    """Every member's curves as a batch of single ones, and the centre and unit of each axis."""
    count = len(values)
    values = values.reshape(-1, 4)
    centre, unit = (np.tile(figure, count) for figure in levels.standard)
    if not free[LOCATION]:
        centre = linked.sigmoid.to_axis(values[:, LOCATION])
    places, real = levels.padded
    position = (np.tile(levels.position[places], (count, 1)) - centre[:, None]) / unit[:, None]
    success = np.broadcast_to(success[:, places] * real, (count, *places.shape)).reshape(
        position.shape
    )
    failure = np.tile(levels.trials[places] * real, (count, 1)) - success
    standard = values * [0, 1, 1, 1]
    standard[:, SLOPE] *= unit
    solo = Solo.of(linked.sigmoid, position, success, failure, standard, free, linked.layout.tied)
    return solo, centre, unit


def _natural(linked: "Linked", standard: Array, centre: Array, unit: Array) -> Array:
    """Single curves' values, with location and slope in the stimulus's own units."""
    values = standard.copy()
    slope = np.where(np.abs(standard[..., SLOPE]) < 1e-12, 1e-12, standard[..., SLOPE])
    shift = -standard[..., LOCATION] / slope * unit
    if linked.sigmoid.logarithmic:
        shift = np.clip(shift, -_FARTHEST_LOG, _FARTHEST_LOG)
    values[..., LOCATION] = linked.sigmoid.from_axis(centre + shift)
    values[..., SLOPE] = slope / unit
    return values


def starts(linked: "Linked") -> Array:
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


def _grid_curves(linked: "Linked", levels: Levels, success: Array) -> Array:
    """Sets of curves (members, sets, curves, 4): each curve's best, then those of one width."""
    count, curves = len(success), len(levels.sizes)
    values = np.tile(linked.layout.offset[:curves], (count, 1, 1))
    solo, centre, unit = as_solo(linked, levels, success, values, linked.layout.free)
    table, fit = grid_candidates(solo)
    table = _natural(linked, table, centre[:, None], unit[:, None])
    members = np.arange(len(table))[:, None]
    sets = [table[members, fit.argmax(axis=1)[:, None]], table]
    if solo.free[SLOPE] and curves > 1:
        widths = np.arange(fit.shape[1] // 2)
        falling = fit[:, widths.size :] > fit[:, : widths.size]
        sets.append(table[members, widths + widths.size * falling])
    return np.concatenate(sets, axis=1).reshape(count, curves, -1, 4).swapaxes(1, 2)


def kicks(linked: "Linked", points: Array, masks: Array) -> Array:
    """Points (members, count, size) in which each mask's curves are steeper or shallower."""
    layout = linked.layout
    values = layout.values(points)
    changed = kicked(values, linked.levels.standard[1], layout.free, layout.tied).swapaxes(0, 1)
    changed = np.where(masks[:, None, :, None], changed[:, None], values[:, None, None])
    return layout.nearest(changed).reshape(len(points), -1, points.shape[1])


def _sharpened(linked: "Linked", point: Array) -> Array:
    """The point with its nearly step-like curves made steeper about their level on the rise.

    Newton's method only creeps along that ridge, which is a hyperbola in location and slope.
    """
    layout, levels = linked.layout, linked.levels
    values = layout.values(point)
    z, distance, _, _ = linked.arguments(values)
    rising = np.minimum(*linked.sigmoid.tails(z)) > 0.02
    steep = levels.total(1.0 * rising) < np.minimum(levels.sizes, 2)
    if not steep.any():
        return point
    moved = linked.sigmoid.to_axis(values[:, LOCATION]) + 0.9 * levels.total(distance * rising)
    wanted = {LOCATION: linked.sigmoid.from_axis(moved), SLOPE: 10 * values[:, SLOPE]}
    point = point.copy()
    for kind, value in wanted.items():
        block, change = layout.blocks[kind], (value - values[:, kind])[steep]
        point[block] += np.linalg.lstsq(layout.design[steep, kind, block], change, rcond=None)[0]
    return point


def _as_steps(linked: "Linked", points: Array) -> Array:
    """The points with every curve a step, and ever more of the errors put down to the rates."""
    shares = [[0.02, 0.02], [0.1, 0.1], [0.25, 0.25]]
    if linked.layout.free[GUESS]:
        shares += [[0.5, 0.02]]
    values = np.repeat(linked.layout.values(points)[:, None], len(shares), axis=1)
    values[..., SLOPE] = np.sign(values[..., SLOPE]) * 1e3 / linked.levels.standard[1]
    span = 1 - values[..., GUESS] - values[..., LAPSE]
    values[..., GUESS:] += span[..., None] * np.array(shares)[:, None]
    return linked.layout.nearest(values)


def _beside_levels(linked: "Linked", points: Array) -> Array:
    """The points with their locations just below, and just above, the four nearest levels.

    From there, steps that share a location can each match their own proportion at that level.
    """
    values, places = linked.layout.values(points), linked.levels.padded[0]
    position = np.broadcast_to(linked.levels.position[places], (len(points), *places.shape))
    gaps = np.abs(position - linked.sigmoid.to_axis(values[..., LOCATION, None]))
    nearest = np.take_along_axis(position, gaps.argsort(axis=2)[..., :4], axis=2).swapaxes(1, 2)
    nudge = 1e-4 * linked.levels.standard[1]
    values = np.repeat(values[:, None], 2 * nearest.shape[1], axis=1)
    values[..., LOCATION] = linked.sigmoid.from_axis(np.hstack([nearest - nudge, nearest + nudge]))
    if linked.layout.free[GUESS]:
        # Gentle curves can do without the guess rate that steps need.
        raised = values.copy()
        raised[..., GUESS] += (1 - values[..., GUESS:].sum(axis=-1)) / 2
        values = np.hstack([values, raised])
    return linked.layout.nearest(values)


def rivals(linked: "Linked", points: Array) -> Array:
    """Starts (members, count, size) from which other maxima may be reached."""
    layout, count = linked.layout, len(points)
    curves = len(layout.design)
    masks = [np.ones((1, curves), dtype=bool)]
    for kind in (SLOPE, GUESS, LAPSE):
        if (
            kind in layout.cells
            and not layout.own[kind]
            and 0 < layout.cells[kind].max() < MOST_GROUPS
        ):
            masks.append(layout.cells[kind] == np.unique(layout.cells[kind])[:, None])
    found = kicks(linked, points, np.unique(np.vstack(masks), axis=0))
    if layout.free[LOCATION] and layout.free[SLOPE]:
        sharpened = np.array([_sharpened(linked, point) for point in points])
        found = np.concatenate([found, sharpened[:, None]], axis=1)
    if layout.free[SLOPE] and not layout.own[SLOPE]:
        found = np.concatenate([found, _as_steps(linked, points)], axis=1)
    if not any(layout.own):
        return found
    # With many curves, what they share is well determined, and only their own part is in doubt.
    bases = (
        np.concatenate([points[:, None], found], axis=1)
        if curves <= MOST_GROUPS
        else points[:, None]
    )
    if layout.own[SLOPE] and layout.free[LOCATION] and not layout.own[LOCATION]:
        bases = np.concatenate([bases, _beside_levels(linked, points)], axis=1)
    owners = np.repeat(np.arange(count), bases.shape[1])
    values = fit_apart(linked.take(owners), layout.values(bases.reshape(len(owners), -1)))[0]
    return np.concatenate([found, layout.nearest(values).reshape(bases.shape)], axis=1)
