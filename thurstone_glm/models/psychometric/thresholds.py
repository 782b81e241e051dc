"""Likelihood limits of thresholds, and of the slopes of curves that share nothing."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import maximise, search
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.models.psychometric.linked import MANY_PARAMETERS, Linked, worth_climbing
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.recoded import ByWidth, on_axis
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.search import as_solo, kicks
from thurstone_glm.models.psychometric.solo import Solo, kicked

_LADDER = np.array([2, 6, 18, 60, 3000])  # slopes, per spread of the levels


@dataclass
class ByThreshold(Likelihood):
    """A likelihood in which each member's curve has its threshold in place of its location.

    That curve's four values are ``rows @ point + offset``, a member each. `fitted` is the base's
    maximum, if it is linked.
    """

    base: Any  # Solo or Linked
    crossing: Crossing
    rows: Array
    offset: Array
    fitted: Array | None = None

    def __post_init__(self) -> None:
        self.lower, self.upper = self.base.lower, self.base.upper
        first = self.rows[:, LOCATION]
        self.direction = first / (first * first).sum(axis=1, keepdims=True)

    def values(self, points: Array) -> Array:
        return (self.rows @ points[..., None])[..., 0] + self.offset

    def _to_base(self, points: Array) -> tuple[Array, Array, Array]:
        values = self.values(points)
        solo = isinstance(self.base, Solo)
        first, gradient, hessian = (
            self.crossing.intercept(values) if solo else self.crossing.moved(values, -1)
        )
        gradient[:, LOCATION] -= 1
        return points + self.direction * (first - values[:, LOCATION])[:, None], gradient, hessian

    def evaluate(self, points: Array) -> Evaluation:
        moved, change, bend = self._to_base(points)
        value, gradient, curvature = self.base.evaluate(moved)
        change = (change[:, None] @ self.rows)[:, 0]
        pull = (gradient * self.direction).sum(axis=1, keepdims=True)
        column = (curvature @ self.direction[..., None])[..., 0]
        column += change * (column * self.direction).sum(axis=1, keepdims=True) / 2
        left = np.concatenate([change[:, None], column[:, None], self.rows], axis=1)
        right = np.concatenate(
            [column[:, None], change[:, None], -pull[..., None] * bend @ self.rows], axis=1
        )
        return Evaluation(value, gradient + pull * change, curvature + left.swapaxes(1, 2) @ right)

    def starts(self) -> Array:
        return self.base.starts()

    def rivals(self, point: Array, thorough: bool) -> Array:
        base = self.base
        if isinstance(base, Solo):
            return base.points(kicked(self.values(point[None])[0], 1.0, base.free, base.tied))
        starts = kicks(base, point[None], base.strained(self._to_base(point[None])[0][0]))[0]
        return worth_climbing(self, point, np.vstack([starts, self._turned(point)]))

    def _turned(self, point: Array) -> Array:
        """Starts in which the member's curve has the threshold of `point`, but other slopes.

        The first is the fitted curve turned about its location, which spares any that share it.
        """
        assert self.fitted is not None
        now, fitted = self.values(np.stack([point, self.fitted]))
        to_axis, row = self.crossing.sigmoid.to_axis, self.rows[0, SLOPE]
        shifted = self.fitted + self.direction[0] * (now - fitted)[LOCATION]
        ladder = np.sign(fitted[SLOPE]) * _LADDER / self.base.levels.standard[1].mean()
        with np.errstate(all="ignore"):
            pivot = self.crossing.z(fitted) / (to_axis(now[LOCATION]) - to_axis(fitted[LOCATION]))
            changes = np.outer(np.append(pivot, ladder) - fitted[SLOPE], row / (row @ row))
        starts = shifted + changes
        if point.size < MANY_PARAMETERS:
            starts = np.vstack(
                [starts, self.base.near_rivals(starts[0], 0), self.base.near_rivals(shifted, 0)]
            )
        return starts[np.isfinite(starts).all(axis=1)]

    def stages(self) -> Sequence[Likelihood]:
        return [replace(self, base=stage) for stage in self.base.stages()]

    def take(self, members: Array) -> "ByThreshold":
        base, rows, offset = self.base.take(members), self.rows[members], self.offset[members]
        return ByThreshold(base, self.crossing, rows, offset, self.fitted)

    @property
    def noise(self) -> float:
        # Too little to move a limit, and it ends the creep along ridges towards steps.
        return 1e-5

    def footprint(self) -> int:
        return self.base.footprint()


def _apart(linked: Linked, point: Array, curves: Array) -> tuple[Solo, Array, Array, Array]:
    """These curves on their own, their values there, and the centres and units of their axes."""
    every = linked.layout.values(point)
    solo, centre, unit = as_solo(
        linked, linked.levels, linked.success, every[None], linked.layout.free
    )
    solo, values, centre, unit = solo.take(curves), every[curves], centre[curves], unit[curves]
    values[:, LOCATION] = (centre - linked.sigmoid.to_axis(values[:, LOCATION])) * values[:, SLOPE]
    values[:, SLOPE] *= unit
    return solo, values, centre, unit


def own_slope_limits(linked: Linked, point: Array, roots: Array) -> Array:
    """Profile-likelihood limits (curves, 2) of the slopes of curves that share nothing."""
    curves = np.arange(len(linked.layout.design))
    solo, values, _, unit = _apart(linked, point, curves)
    # About its own location a steep curve can turn without losing its place.
    shift = np.clip(-values[:, LOCATION] / values[:, SLOPE], -3, 3)
    solo = replace(solo, position=solo.position - shift[:, None])
    values[:, LOCATION] += values[:, SLOPE] * shift
    points, row, slopes = solo.points(values), solo.mapping[:, SLOPE], values[:, SLOPE]
    top, rows = solo.evaluate(points).value, Linear(np.tile(row, (len(curves), 1, 1)))
    roots, spread = np.copysign(roots, slopes), 3 / np.sqrt(200 + linked.layout.weights)
    scales = spread * np.maximum(np.abs(slopes), 0.5)
    steep = profile.limits(profile.Peak(solo, points, top), rows, roots, scales)
    # In widths, since a step's gentler limit lies very far from its estimate.
    by_width = ByWidth(solo, np.flatnonzero(row), np.ones(1))
    scales = 3 * spread / np.clip(np.abs(slopes), 1, 4)
    bent = profile.limits(
        profile.Peak(by_width, by_width.encode(points), top), rows, -roots, scales
    )
    gentle = by_width.slopes(np.outer(bent, row))[:, 0]
    return np.sort(np.column_stack([gentle, steep])) / unit[:, None]


def threshold_limits(
    linked: Linked, point: Array, crossing: Crossing, curves: Array, errors: Array, roots: Array
) -> Array:
    """Profile-likelihood limits (curves, 2), given rough standard errors, which may be NaN.

    `roots` holds the critical likelihood root of every curve in the model.
    """
    twin, moved = on_axis(linked, point)
    if twin is not linked:
        with np.errstate(all="ignore"):
            errors = errors / crossing(linked.layout.values(point)[curves])
        crossing = replace(crossing, sigmoid=twin.sigmoid)
        logs = threshold_limits(twin, moved, crossing, curves, errors, roots)
        return linked.sigmoid.from_axis(logs)
    layout, sigmoid = linked.layout, linked.sigmoid
    curves, errors = np.repeat(curves, 2), np.repeat(errors, 2)
    signs = np.tile([-1, 1], len(curves) // 2)
    values = layout.values(point)[curves]
    estimates = crossing(values)
    crossing = crossing.extended(values)
    base: Solo | Linked
    if layout.separable:
        base, values, centre, unit = _apart(linked, point, curves)
        base = base.no_steeper_than(max(2000, 2 * np.abs(values[:, SLOPE]).max()))
        points = base.points(values)
        by_threshold = ByThreshold(
            base, crossing, np.tile(base.mapping.T, (len(curves), 1, 1)), base.fixed
        )
        errors, estimates = errors / unit, (estimates - centre) / unit
    else:
        base, points = linked, np.tile(point, (len(curves), 1))
        by_threshold = ByThreshold(
            base, crossing, layout.design[curves], layout.offset[curves], point
        )

    top = base.evaluate(points if layout.separable else point[None]).value + np.zeros(len(curves))
    root = roots[curves]
    mapping, upper = (by_threshold.rows, by_threshold.offset), signs * values[:, SLOPE] > 0
    endless = asymptote_may_reach(base, crossing, mapping, points, top - root**2 / 2, upper)
    points = points + by_threshold.direction * (estimates - values[:, LOCATION])[:, None]
    rows = by_threshold.rows[:, :1]
    # Near a step the standard error says little about how far off the limits are.
    size = np.linalg.norm(rows[:, 0], axis=1)
    scales = np.maximum(np.fmin(errors, 0.3 * size), size / np.sqrt(1e4 + layout.weights[curves]))
    limits, rest = signs * np.inf, np.flatnonzero(~endless)
    if rest.size:
        problem: Likelihood = by_threshold.take(rest)
        if not layout.separable:
            problem = by_width = ByWidth.of(problem, linked)
            points = by_width.encode(points)
        peak = profile.Peak(problem, points[rest], top[rest])
        limits[rest] = profile.limits(peak, Linear(rows[rest]), (root * signs)[rest], scales[rest])
    limits += by_threshold.offset[:, LOCATION]
    if layout.separable:
        limits = centre + unit * limits
    return (np.maximum(limits, 0) if sigmoid.logarithmic else limits).reshape(-1, 2)


def asymptote_may_reach(
    base: Likelihood,
    crossing: Crossing,
    mapping: tuple[Array, Array],
    points: Array,
    floor: Array,
    upper: Array,
) -> Array:
    """Whether an asymptote at the level itself has a likelihood above `floor`.

    The threshold then has no limit on that side, which is the `upper` asymptote's or the lower's.
    `mapping` holds the rows and offsets that give each member's curve.
    """
    each, kinds = np.arange(len(points)), np.where(upper, LAPSE, GUESS)
    rows, offsets = (part[each, kinds] for part in mapping)
    possible = (np.count_nonzero(rows, axis=1) > 0) & (not crossing.relative)
    targets = np.where(upper, 1 - crossing.level, crossing.level) - offsets
    members, same = np.flatnonzero(possible), np.arange(possible.sum())
    if members.size:
        if isinstance(base, Linked):
            # Curves that share the asymptote ask the same question.
            questions = np.column_stack([rows, targets])[members]
            _, first, same = np.unique(questions, axis=0, return_index=True, return_inverse=True)
            members = members[first]
        held = Restriction(Linear(rows[:, None]), targets[:, None], np.full(len(rows), 1e9)).take(
            members
        )
        base = base.take(members)
        maxima = maximise(base, points[members], held, tolerance=1e-6, to_beat=floor[members])
        close = np.flatnonzero(maxima.values > floor[members] - 10)
        if close.size:
            maxima.values[close] = search(
                base.take(close), maxima.take(close), held.take(close)
            ).values
        possible[possible] = maxima.values[same.ravel()] > floor[possible]
    return possible
