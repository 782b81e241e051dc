"""Fitting what each curve has to itself, as a batch of single curves."""

from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maxima, maximise
from thurstone_glm.models.psychometric.candidates import Steps, grid_candidates
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import Solo

GAIN = 1e-7  # in log-likelihood, that is more than noise
_GRID_STARTS = 5
_NEAR_STEPS = 3
_SHORT_CLIMB = 11
_FARTHEST_LOG = 30.0


def climb_all(
    likelihood: Likelihood, points: Array, maxiter: int, to_beat: Array | None = None
) -> Maxima:
    """The best maximum that each member reaches from its points, (members, starts, size)."""
    count, tries, size = points.shape
    owners = np.repeat(np.arange(count), tries)
    bar = None if to_beat is None else to_beat[owners]
    found = maximise(
        likelihood.take(owners), points.reshape(-1, size), maxiter=maxiter, to_beat=bar
    )
    best = (found.values + GAIN * found.converged).reshape(count, tries).argmax(axis=1)
    return found.take(tries * np.arange(count) + best)


def _grid_starts(solo: Solo) -> Array:
    candidates, fit = grid_candidates(solo)
    return np.take_along_axis(candidates, np.argsort(-fit, axis=1)[:, :_GRID_STARTS, None], axis=1)


def _line(solo: Solo) -> Array:
    """Each curve's intercept and slope, by weighted least squares on its observed quantiles."""
    trials = solo.success + solo.failure
    share = (solo.success + 0.25) / (trials + 0.5)
    weights, z = trials * share * (1 - share), solo.sigmoid.quantile(share)
    weights /= weights.sum(axis=1, keepdims=True)
    centre, height = (weights * solo.position).sum(axis=1), (weights * z).sum(axis=1)
    distance = solo.position - centre[:, None]
    slope = (weights * distance * z).sum(axis=1) / ((weights * distance**2).sum(axis=1) + 1e-3)
    return np.column_stack([height - slope * centre, slope])


def fit_solo(solo: Solo, maxiter: int = MAX_ITERATIONS) -> Maxima:
    """Each single curve's global maximum."""
    if not solo.free[LOCATION]:
        return climb_all(solo, solo.points(_grid_starts(solo)), maxiter)
    if solo.concave:
        # The way to a step is long, so a climb that ends soon has found the one maximum.
        best = maximise(solo, _line(solo), maxiter=min(maxiter, _SHORT_CLIMB))
        if best.converged.all():
            return best
    table = Steps(solo)
    steps, near_steps = table.curves(table.best(1 if solo.concave else _NEAR_STEPS))
    if solo.concave:
        points = np.tile(solo.starts(), (len(steps), 1, 1))
    else:
        points = solo.points(np.concatenate([_grid_starts(solo), near_steps], axis=1))
    if not solo.free[SLOPE]:
        return climb_all(solo, points, maxiter)
    steps = solo.points(steps[:, 0])
    with np.errstate(all="ignore"):
        step_values, start_values = solo.evaluate(steps).value, solo.evaluate(points[:, 0]).value
    best = climb_all(solo, points, maxiter, np.fmax(step_values, start_values))
    stepped = step_values > best.values - GAIN
    best.points[stepped], best.values[stepped] = steps[stepped], step_values[stepped]
    best.converged[stepped] = True
    return best


def fit_apart(linked: Linked, values: Array, maxiter: int = MAX_ITERATIONS) -> tuple[Array, Maxima]:
    """Fit what each curve has to itself, with the rest held at `values` (members, curves, 4)."""
    solo, centre, unit = linked.as_solo(linked.on_axis(values), linked.layout.own)
    maxima = fit_solo(solo, maxiter)
    return natural(linked, solo.values(maxima.points), centre, unit).reshape(values.shape), maxima


def natural(linked: Linked, standard: Array, centre: Array, unit: Array) -> Array:
    """Single curves' values, with location and slope in the stimulus's own units."""
    values = standard.copy()
    slope = np.where(np.abs(standard[..., SLOPE]) < 1e-12, 1e-12, standard[..., SLOPE])
    shift = -standard[..., LOCATION] / slope * unit
    if linked.sigmoid.logarithmic:
        shift = np.clip(shift, -_FARTHEST_LOG, _FARTHEST_LOG)
    values[..., LOCATION] = linked.sigmoid.from_axis(centre + shift)
    values[..., SLOPE] = slope / unit
    return values


@dataclass
class Shared(Likelihood):
    """The likelihood of what many curves share, with each curve's own part at a maximum.

    That is the one that it climbs to from `curves` (members, curves, 4). A Newton step in all the
    parameters at once would cost the cube of the number of curves.
    """

    linked: Linked
    curves: Array
    exact_curvature = False

    def __post_init__(self) -> None:
        layout = self.linked.layout
        self.lower, self.upper = layout.lower[layout.shared], layout.upper[layout.shared]
        self._design = layout.shared_rows

    def completed(self, points: Array) -> Array:
        """All four values of every curve, given the shared parameters."""
        linked, own = self.linked, self.linked.layout.own
        shared = np.tensordot(points, self._design, (1, 2)) + linked.layout.offset
        values = np.where(own, self.curves, shared)
        curves = linked.on_axis(values)
        solo, centre, unit = linked.as_solo(curves, own)
        starts = solo.from_curves(linked.standardised(curves))
        ends = maximise(solo, starts, maxiter=30, tolerance=1e-9).points
        return natural(linked, solo.values(ends), centre, unit).reshape(values.shape)

    def evaluate(self, points: Array) -> Evaluation:
        value, gradient, curvature = self.linked.terms(self.completed(points))
        flat = self._design.reshape(-1, self.lower.size)
        curvature = flat.T @ (curvature @ self._design).reshape(len(points), *flat.shape)
        return Evaluation(value, gradient.reshape(len(points), -1) @ flat, curvature)

    def starts(self) -> Array:
        return self.linked.layout.through(self.curves)[:, self.linked.layout.shared]

    def take(self, members: Array) -> Shared:
        return replace(self, linked=self.linked.take(members), curves=self.curves[members])

    @property
    def noise(self) -> float:
        return 10 * self.linked.noise

    def footprint(self) -> int:
        return 30 * self.linked.levels.position.size
