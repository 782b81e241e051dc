"""The maximiser: safeguarded Newton ascent of many starts at once, and a global search."""

import sys
import warnings
from typing import Any, NamedTuple

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.restriction import Restriction
from thurstone_glm.fitting.step import newton_step, refine_curvature

MAX_ITERATIONS = 200
TOLERANCE = 1e-11  # of the gain in log-likelihood that the next step promises
RESTRICTED_TOLERANCE = 1e-9  # a stiff penalty adds rounding error
_ROUGH_TOLERANCE = 1e-6
_NUMBERS_A_BATCH = 2_000_000
_FIRST_RADIUS = 3.0
_LONG_CLIMB = 100  # iterations
_MOST_SEARCH_ROUNDS = 20
_WORTHWHILE_GAIN = 1e-7
_RUNNER_UP_MARGIN = 3.5  # takes in 99% intervals
_MOST_RUNNERS_UP = 12


class Maxima(NamedTuple):
    """Where each member of a batch ended. Values include any restriction's penalty."""

    points: Array
    values: Array
    converged: Array
    iterations: Array

    def take(self, members: Array) -> "Maxima":
        return Maxima(*(field[members] for field in self))

    def first(self) -> "Maximum":
        points, values, converged, iterations = self
        return Maximum(points[0], float(values[0]), bool(converged[0]), int(iterations[0]))


class Maximum(NamedTuple):
    """The best point found for one likelihood."""

    point: Array
    value: float
    converged: bool = True
    iterations: int = 0


def find_maximum(
    likelihood: Likelihood, start: Array | None = None, *, maxiter: int = MAX_ITERATIONS
) -> Maximum:
    """Search for the global maximum from the likelihood's starts, and from `start` too."""
    starts = likelihood.starts()
    if start is not None:
        starts = np.vstack([starts, start])
    maxima = maximise(likelihood, starts, maxiter=maxiter)
    best = maxima.take(_best_of_each(maxima, np.zeros(len(starts), dtype=int)))
    return search(likelihood, best, thorough=True, maxiter=maxiter).first()


def runners_up(
    likelihood: Likelihood, maximum: Maximum, margin: float = _RUNNER_UP_MARGIN
) -> Maxima:
    """The best maxima and plateaus that an interval must take in; none if the top is alone."""
    found = Maxima(*(np.array([field]) for field in maximum))
    frontier = found
    for attempt in range(2):
        margins = margin - (maximum.value - frontier.values)
        starts = np.vstack(list(map(likelihood.near_rivals, frontier.points[:3], margins)))
        if not len(starts):
            return found.take(np.arange(len(found.values) if attempt else 0))
        floor = np.full(len(starts), maximum.value - margin)
        reached = maximise(likelihood, starts, tolerance=_ROUGH_TOLERANCE, to_beat=floor)
        known = len(found.values)
        found = Maxima(*map(np.concatenate, zip(found, reached, strict=True)))
        distinct = np.unique(-found.values.round(4), return_index=True)[1]
        distinct = distinct[found.values[distinct] > floor[0]]
        frontier, found = found.take(distinct[distinct >= known]), found.take(distinct)
        if not frontier.values.size:
            break
    return found.take(np.arange(len(found.values))[:_MOST_RUNNERS_UP])


def warn_unless(converged: bool, what: str | None = None) -> None:
    """Tell the user when a maximum was not reached: the fit's, or that of `what`."""
    if converged:
        return
    frame, level, ours = sys._getframe(), 1, ("thurstone_glm", "functools")
    while frame.f_back and frame.f_globals.get("__name__", "").startswith(ours):
        frame, level = frame.f_back, level + 1
    warnings.warn(
        f"{what or 'The fit'} did not converge, so its figures may be wrong. Simplify the model"
        + ("." if what else ", or raise maxiter."),
        ConvergenceWarning,
        stacklevel=level,
    )


def search(
    likelihood: Likelihood,
    maxima: Maxima,
    restriction: Restriction | None = None,
    *,
    thorough: bool = False,
    also: Array | None = None,
    maxiter: int = MAX_ITERATIONS,
) -> Maxima:
    """Replace each local maximum by the best of its rivals, until none is better.

    Every member tries the starts in `also` as well.
    """

    def climb(owners: Array, starts: Array, **options: Any) -> Maxima:
        held = None if restriction is None else restriction.take(owners)
        return maximise(likelihood.take(owners), starts, held, maxiter=maxiter, **options)

    maxima = Maxima(*(field.copy() for field in maxima))
    members = np.arange(len(maxima.points))
    for attempt in range(_MOST_SEARCH_ROUNDS if members.size else 0):
        owners, starts = _rivals(likelihood, maxima, members, thorough, None if attempt else also)
        if restriction is not None and not _free(likelihood, starts).all():
            # Or the penalty would at once pull a start off the bound that makes it a rival.
            starts = _moved(likelihood, restriction.take(owners), starts)
        if restriction is not None and not attempt:
            more, steep = _steep(likelihood, maxima, restriction)
            owners, starts = np.append(owners, more), np.vstack([starts, steep])
        if not owners.size:
            break
        to_beat = maxima.values[owners]
        found = climb(owners, starts, tolerance=_ROUGH_TOLERANCE, to_beat=to_beat)
        best = _best_of_each(found, owners)
        best = best[found.values[best] > to_beat[best] + _WORTHWHILE_GAIN]
        members = owners[best]
        if not members.size:
            break
        tolerance = TOLERANCE if restriction is None else RESTRICTED_TOLERANCE
        winners = climb(members, found.points[best], tolerance=tolerance)
        winners.iterations[:] += found.iterations[best]
        for field, better in zip(maxima, winners, strict=True):
            field[members] = better
    return maxima


def _rivals(
    likelihood: Likelihood, maxima: Maxima, members: Array, thorough: bool, also: Array | None
) -> tuple[Array, Array]:
    """The owner of each rival start of these members, and the starts."""
    found = [likelihood.take(m).rivals(maxima.points[m[0]], thorough) for m in members[:, None]]
    if also is not None and len(also):
        found = [np.vstack([starts, also]) for starts in found]
    return np.repeat(members, list(map(len, found))), np.concatenate(found)


def _steep(likelihood: Likelihood, maxima: Maxima, held: Restriction) -> tuple[Array, Array]:
    """The owner of each steep start, and the starts, moved onto the restriction."""
    members = np.arange(len(maxima.points))
    found = [
        likelihood.take(member).steep_starts(point, value)
        for member, point, value in zip(members[:, None], maxima.points, maxima.values, strict=True)
    ]
    owners, starts = np.repeat(members, list(map(len, found))), np.concatenate(found)
    return owners, _moved(likelihood, held.take(owners), starts) if owners.size else starts


def _moved(likelihood: Likelihood, held: Restriction, starts: Array) -> Array:
    """The starts moved onto the restriction, by those parameters that are on no bound."""
    return held.approach(starts.clip(likelihood.lower, likelihood.upper), _free(likelihood, starts))


def _free(likelihood: Likelihood, points: Array) -> Array:
    return (points > likelihood.lower) & (points < likelihood.upper)


def _best_of_each(maxima: Maxima, owners: Array) -> Array:
    """The index of each owner's highest maximum; near ties go to one that converged."""
    order = np.lexsort((-maxima.values - _WORTHWHILE_GAIN * maxima.converged, owners))
    return order[np.diff(owners[order], prepend=-1) > 0]


def maximise(
    likelihood: Likelihood,
    starts: Array,
    restriction: Restriction | None = None,
    *,
    maxiter: int = MAX_ITERATIONS,
    tolerance: float = TOLERANCE,
    to_beat: Array | None = None,
) -> Maxima:
    """Climb from each row of `starts` to a local maximum.

    A member that plainly will not reach its value in `to_beat` is abandoned.
    """
    count = len(starts)
    maxima = Maxima(
        np.clip(starts, likelihood.lower, likelihood.upper),
        np.full(count, -np.inf),
        np.zeros(count, dtype=bool),
        np.zeros(count, dtype=int),
    )
    size = max(1, _NUMBERS_A_BATCH // max(1, likelihood.footprint()))
    # Trial points may be impossible; they are rejected by their values.
    with np.errstate(all="ignore"):
        for first in range(0, count, size):
            members = np.arange(first, min(first + size, count))
            for stage in likelihood.stages():
                _climb(stage, maxima, members, restriction, maxiter, tolerance, to_beat)
    return maxima


def _climb(
    likelihood: Likelihood,
    maxima: Maxima,
    members: Array,
    restriction: Restriction | None,
    maxiter: int,
    tolerance: float,
    to_beat: Array | None,
) -> None:
    """Move these members of `maxima` uphill, in place."""
    lower, upper = likelihood.lower, likelihood.upper
    points = maxima.points[members]
    own = likelihood.take(members)
    held = None if restriction is None else restriction.take(members)
    here = _usable(own.evaluate(points))
    if not points.size:
        maxima.values[members], maxima.converged[members] = here.value, True
        return
    radius, better = np.full(len(points), _FIRST_RADIUS), np.ones(len(points), dtype=bool)

    for iteration in range(maxiter + 1):
        value, gradient, curvature = here if held is None else held.apply(points, here)
        step = newton_step(gradient, curvature, lower - points, upper - points)
        gain = (step * (gradient - (curvature @ step[..., None])[..., 0] / 2)).sum(axis=1)
        length = np.abs(step).max(axis=1)
        arrived = gain < max(tolerance, likelihood.resolution) + 1e-15 * np.abs(value)
        done = arrived | (radius < 1e-11) | (iteration == maxiter)
        # Close to the top, a step that fails is lost in the likelihood's own noise.
        # So is the last of a long creep up a cliff, which the floor keeps to short steps.
        stalled = gain < 1e-7 + 1e-12 * np.abs(value)
        stalled &= (radius < 1e-3 * length) | (iteration >= _LONG_CLIMB)
        stalled |= (~better | (iteration > 30)) & (gain < likelihood.noise)
        done |= stalled
        if to_beat is not None and iteration > 2:
            done |= value + 10 * gain + 0.5 < to_beat[members]

        if done.any():
            # The last step is too small to test, but still doubles the correct digits.
            polish = (arrived & (length < 1e-4))[:, None]
            ended = members[done]
            maxima.points[ended] = np.clip(points + polish * step, lower, upper)[done]
            maxima.values[ended] = value[done]
            maxima.converged[ended] = ((arrived | stalled) & np.isfinite(value))[done]
            maxima.iterations[ended] += iteration
            if done.all():
                return
            going = np.flatnonzero(~done)
            members, points, value, step, length, radius = (
                array[going] for array in (members, points, value, step, length, radius)
            )
            here = Evaluation(*(field[going] for field in here))
            own, held = own.take(going), None if held is None else held.take(going)

        taken = np.minimum(length, radius)
        trial = np.minimum(np.maximum(points + step * (taken / length)[:, None], lower), upper)
        there = _usable(own.evaluate(trial))
        if not likelihood.exact_curvature:
            drop = here.gradient - there.gradient
            there = there._replace(curvature=refine_curvature(here.curvature, trial - points, drop))
        better = (there.value if held is None else there.value - held.penalty(trial)) > value
        if better.all():
            points, here = trial, there
        else:
            points = np.where(better[:, None], trial, points)
            here = Evaluation(
                *(np.where(better, new.T, old.T).T for new, old in zip(there, here, strict=True))
            )
        radius = np.where(better, np.maximum(radius, 3 * taken), taken / 3)


def _usable(evaluation: Evaluation) -> Evaluation:
    """Mark points with any figure that is not finite as impossible, and flat."""
    value, gradient, curvature = evaluation
    fine = np.isfinite(value + gradient.sum(axis=1) + curvature.sum(axis=(1, 2)))
    if fine.all():
        return evaluation
    return Evaluation(
        np.where(fine, value, -np.inf),
        np.where(fine[:, None], gradient, 0),
        np.where(fine[:, None, None], curvature, 0),
    )
