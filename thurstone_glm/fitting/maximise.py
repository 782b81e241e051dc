"""The maximiser: safeguarded Newton ascent of many starts at once."""

import sys
import warnings
from typing import NamedTuple

import numpy as np
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.restriction import Restriction
from thurstone_glm.fitting.step import free_step, newton_step, refine_curvature

MAX_ITERATIONS = 200
TOLERANCE = 1e-11  # of the gain in log-likelihood that the next step promises
RESTRICTED_TOLERANCE = 1e-9  # a stiff penalty adds rounding error
_NUMBERS_A_BATCH = 2_000_000
_FIRST_RADIUS = 3.0
_LONG_CLIMB = 100  # iterations
_STEP_OVER_NOISE, _HIGHEST_STEP = 50, 0.05  # of a step in a likelihood's value


class Maxima(NamedTuple):
    """Where each member of a batch ended. Values include any restriction's penalty."""

    points: Array
    values: Array
    converged: Array
    iterations: Array

    def take(self, members: Array) -> Maxima:
        return Maxima(*(field[members] for field in self))

    def first(self) -> Maximum:
        points, values, converged, iterations = self
        return Maximum(points[0], float(values[0]), bool(converged[0]), int(iterations[0]))


class Maximum(NamedTuple):
    """The best point found for one likelihood."""

    point: Array
    value: float
    converged: bool = True
    iterations: int = 0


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
    bounded = np.isfinite(lower).any() or np.isfinite(upper).any()
    enough = max(tolerance, likelihood.resolution)
    # Where a quadrature changes its nodes, its value has a small step that no climb can pass.
    noise = likelihood.noise
    ledge = min(_STEP_OVER_NOISE * noise, _HIGHEST_STEP)

    for iteration in range(maxiter + 1):
        value, gradient, curvature = here if held is None else held.apply(points, here)
        if bounded:
            step = newton_step(gradient, curvature, lower - points, upper - points)
        else:
            step = free_step(gradient, curvature)
        gain = np.vecdot(step, gradient - np.matvec(curvature, step) / 2)
        length = np.abs(step).max(axis=1)
        height = np.abs(value)
        arrived = gain < enough + 1e-15 * height
        # Close to the top, a step that fails is lost in the likelihood's own noise.
        # So is the last of a long creep up a cliff, which the floor keeps to short steps.
        stalled = gain < 1e-7 + 1e-12 * height
        if iteration < _LONG_CLIMB:
            stalled = stalled & (radius < 1e-3 * length)
        if noise:
            stalled |= (~better | (iteration > 30)) & (gain < noise)
            stalled |= (radius < 1e-2 * length) & (gain < ledge)
        done = arrived | stalled | (radius < 1e-11) | (iteration == maxiter)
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
        trial = own.confine(points + step * (taken / length)[:, None])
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
