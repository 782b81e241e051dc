"""Thresholds and just-noticeable differences, and their likelihood limits."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import maximise, search
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.search import as_solo, kicks
from thurstone_glm.models.psychometric.solo import Solo, kicked
from thurstone_glm.sigmoids import Sigmoid


@dataclass
class Crossing:
    """Where curves reach `level`: a probability, or if `relative` a value of the sigmoid.

    Curves are rows of four values, (..., 4).
    """

    sigmoid: Sigmoid
    level: float
    relative: bool = False

    def z(self, values: Array) -> Array:
        """The sigmoid's argument there; infinite for a curve that falls short of the level."""
        guess, span = values[..., GUESS], 1 - values[..., GUESS] - values[..., LAPSE]
        share = self.level + 0 * span if self.relative else (self.level - guess) / span
        inside = (share > 0) & (share < 1)
        z = self.sigmoid.quantile(np.where(inside, share, 0.5))
        return np.where(inside, z, np.copysign(np.inf, share - 0.5))

    def z_derivatives(self, values: Array) -> tuple[Array, Array, Array]:
        """`z`, its gradient (batch, 4) and its Hessian (batch, 4, 4)."""
        z = self.z(values)
        gradient, hessian = np.zeros_like(values), np.zeros((len(values), 4, 4))
        if self.relative:
            return z, gradient, hessian
        below, above = self.sigmoid.tails(z)
        density, bend = self.sigmoid.derivatives(z, below, above)
        span = 1 - values[:, GUESS] - values[:, LAPSE]
        rates = np.stack([-above, below], axis=1) / (span * density)[:, None]
        gradient[:, GUESS:] = rates
        hessian[:, GUESS:, GUESS:] = (rates[:, None] + rates[:, :, None]) / span[:, None, None]
        return z, gradient, hessian - bend[:, None, None] * _outer(gradient, gradient)

    def __call__(self, values: Array) -> Array:
        position = self.sigmoid.to_axis(values[..., LOCATION]) + self.z(values) / values[..., SLOPE]
        return self.sigmoid.from_axis(position)

    def gradient(self, values: Array) -> Array:
        return self.moved(values, 1)[1]

    def moved(self, values: Array, sign: int) -> tuple[Array, Array, Array]:
        """Threshold from location, or with `sign` −1 the reverse; with two derivatives."""
        z, gradient, hessian = self.z_derivatives(values)
        first, slope = values[:, LOCATION], values[:, SLOPE]
        step = sign * z / slope
        gradient = sign * gradient / slope[:, None]
        gradient[:, SLOPE] = -step / slope
        hessian = sign * hessian / slope[:, None, None]
        hessian[:, SLOPE] -= gradient / slope[:, None]
        hessian[:, :, SLOPE] -= gradient / slope[:, None]
        if not self.sigmoid.logarithmic:
            gradient[:, LOCATION] = 1
            return first + step, gradient, hessian
        result = first * np.exp(step)
        gradient[:, LOCATION] = 1 / first
        hessian += _outer(gradient, gradient)
        hessian[:, LOCATION, LOCATION] = 0
        return result, result[:, None] * gradient, result[:, None, None] * hessian

    def intercept(self, values: Array) -> tuple[Array, Array, Array]:
        """The intercept of z, given the threshold's position; with two derivatives."""
        z, gradient, hessian = self.z_derivatives(values)
        gradient[:, LOCATION], gradient[:, SLOPE] = -values[:, SLOPE], -values[:, LOCATION]
        hessian[:, LOCATION, SLOPE] = hessian[:, SLOPE, LOCATION] = -1
        return z - values[:, LOCATION] * values[:, SLOPE], gradient, hessian


@dataclass
class Width:
    """Half the distance between the levels at which the sigmoid is 0.25 and 0.75."""

    sigmoid: Sigmoid

    def _ends(self) -> list[Crossing]:
        return [Crossing(self.sigmoid, level, relative=True) for level in (0.25, 0.75)]

    def __call__(self, values: Array) -> Array:
        # On a linear axis the location cancels, and would only cost digits.
        low, high = (end(values * [self.sigmoid.logarithmic, 1, 1, 1]) for end in self._ends())
        return np.abs(high - low) / 2

    def gradient(self, values: Array) -> Array:
        low, high = (end.gradient(values) for end in self._ends())
        return np.sign(values[:, SLOPE, None]) * (high - low) / 2


def _outer(left: Array, right: Array) -> Array:
    return left[:, :, None] * right[:, None]


@dataclass
class ByThreshold(Likelihood):
    """A likelihood in which each member's curve has its threshold in place of its location.

    That curve's four values are ``rows @ point + offset``, a member each.
    """

    base: Any  # Solo or Linked
    crossing: Crossing
    rows: Array
    offset: Array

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
        return kicks(base, point[None], base.strained(self._to_base(point[None])[0][0]))[0]

    def stages(self) -> Sequence[Likelihood]:
        return [replace(self, base=stage) for stage in self.base.stages()]

    def take(self, members: Array) -> "ByThreshold":
        return ByThreshold(
            self.base.take(members), self.crossing, self.rows[members], self.offset[members]
        )

    def footprint(self) -> int:
        return self.base.footprint()


def threshold_limits(
    linked: Linked, point: Array, crossing: Crossing, curves: Array, errors: Array, conf_int: float
) -> Array:
    """Profile-likelihood limits (curves, 2), given rough standard errors, which may be NaN."""
    layout, sigmoid = linked.layout, linked.sigmoid
    curves, errors = np.repeat(curves, 2), np.repeat(errors, 2)
    signs = np.tile([-1, 1], len(curves) // 2)
    every = layout.values(point)
    values, estimates = every[curves], crossing(every[curves])
    base: Solo | Linked
    if layout.separable:
        base, centre, unit = as_solo(
            linked, linked.levels, linked.success, every[None], layout.free
        )
        base, centre, unit = base.take(curves), centre[curves], unit[curves]
        values[:, SLOPE] *= unit
        values[:, LOCATION] = (
            (centre - sigmoid.to_axis(values[:, LOCATION])) / unit * values[:, SLOPE]
        )
        points = base.points(values)
        if base.free[SLOPE]:
            base = base.no_steeper_than(max(2000, 2 * np.abs(values[:, SLOPE]).max()))
        by_threshold = ByThreshold(
            base, crossing, np.tile(base.mapping.T, (len(curves), 1, 1)), base.fixed
        )
        errors = errors / unit / (estimates if sigmoid.logarithmic else 1)
        estimates = (sigmoid.to_axis(estimates) - centre) / unit
    else:
        base, points = linked, np.tile(point, (len(curves), 1))
        by_threshold = ByThreshold(base, crossing, layout.design[curves], layout.offset[curves])

    top = base.evaluate(points if layout.separable else point[None]).value + np.zeros(len(curves))
    root = ndtri((1 + conf_int) / 2)
    endless = _asymptote_may_reach(
        by_threshold, points, top - root**2 / 2, signs * values[:, SLOPE] > 0
    )
    points = points + by_threshold.direction * (estimates - values[:, LOCATION])[:, None]
    rows = by_threshold.rows[:, :1]
    scales = np.fmin(errors, 0.5 * np.linalg.norm(rows[:, 0], axis=1))
    limits, rest = signs * np.inf, np.flatnonzero(~endless)
    if rest.size:
        peak = profile.Peak(by_threshold, points, top).take(rest)
        limits[rest] = profile.limits(peak, Linear(rows[rest]), root * signs[rest], scales[rest])
    limits += by_threshold.offset[:, LOCATION]
    if layout.separable:
        limits = sigmoid.from_axis(centre + unit * limits)
    return (np.maximum(limits, 0) if sigmoid.logarithmic else limits).reshape(-1, 2)


def _asymptote_may_reach(problem: ByThreshold, points: Array, floor: Array, upper: Array) -> Array:
    """Whether an asymptote at the level itself has a likelihood above `floor`.

    The threshold then has no limit on that side, which is the `upper` asymptote's or the lower's.
    """
    each, kinds = np.arange(len(points)), np.where(upper, LAPSE, GUESS)
    rows, level = problem.rows[each, kinds], problem.crossing.level
    possible = rows.any(axis=1) & (not problem.crossing.relative)
    members = np.flatnonzero(possible)
    if members.size:
        targets = np.where(upper, 1 - level, level) - problem.offset[each, kinds]
        held = Restriction(Linear(rows[:, None]), targets[:, None], np.full(len(rows), 1e9)).take(
            members
        )
        base = problem.base.take(members)
        maxima = maximise(base, points[members], held, tolerance=1e-6, to_beat=floor[members])
        close = np.flatnonzero(maxima.values > floor[members] - 10)
        if close.size:
            maxima.values[close] = search(
                base.take(close), maxima.take(close), held.take(close)
            ).values
        possible[members] = maxima.values > floor[members]
    return possible
