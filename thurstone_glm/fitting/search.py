"""The global search: climbs from a maximum's rivals, until none is better."""

from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import (
    MAX_ITERATIONS,
    RESTRICTED_TOLERANCE,
    TOLERANCE,
    Maxima,
    Maximum,
    maximise,
)
from thurstone_glm.fitting.restriction import Restriction

_ROUGH_TOLERANCE = 1e-6
_MOST_SEARCH_ROUNDS = 20
_WORTHWHILE_GAIN = 1e-7
_RUNNER_UP_MARGIN = 3.5  # takes in 99% intervals
_MOST_RUNNERS_UP = 12


def find_maximum(
    likelihood: Likelihood, start: Array | None = None, *, maxiter: int = MAX_ITERATIONS
) -> Maximum:
    """Search for the global maximum from the likelihood's starts, and from `start` too."""
    starts = likelihood.starts()
    if start is not None:
        starts = np.vstack([starts, start])
    maxima = maximise(likelihood, starts, maxiter=maxiter)
    best = maxima.take(np.array([_merits(maxima).argmax()]))
    return search(likelihood, best, thorough=True, maxiter=maxiter).first()


def runners_up(
    likelihood: Likelihood, maximum: Maximum, margin: float = _RUNNER_UP_MARGIN
) -> Maxima:
    """The best maxima and plateaus that an interval must take in; none if the top is alone."""
    found = Maxima(*(np.array([field]) for field in maximum))
    frontier = found
    for attempt in range(2):
        points, margins = frontier.points[:3], margin - (maximum.value - frontier.values[:3])
        starts = np.vstack(list(map(likelihood.near_rivals, points, margins, strict=True)))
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
    members = np.flatnonzero(likelihood.contested(maxima.points, restriction) | ~maxima.converged)
    for attempt in range(_MOST_SEARCH_ROUNDS if members.size else 0):
        owners, starts = _rivals(likelihood, maxima, members, thorough, None if attempt else also)
        if restriction is not None and not _free(likelihood, starts).all():
            # Or the penalty would at once pull a start off the bound that makes it a rival.
            starts = _moved(likelihood, restriction.take(owners), starts)
        if restriction is not None and not attempt:
            more, steep = _steep(likelihood, maxima, members, restriction)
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
    owners, starts = likelihood.take(members).rivals_of_each(maxima.points[members], thorough)
    if also is None or not len(also):
        return members[owners], starts
    everyone = members.repeat(len(also))
    return np.append(members[owners], everyone), np.vstack([starts, *[also] * len(members)])


def _steep(
    likelihood: Likelihood, maxima: Maxima, members: Array, held: Restriction
) -> tuple[Array, Array]:
    """The owner of each steep start of these members, and the starts, on the restriction."""
    own = maxima.take(members)
    owners, starts = likelihood.take(members).steep_starts(own.points, own.values)
    owners = members[owners]
    return owners, _moved(likelihood, held.take(owners), starts) if owners.size else starts


def _moved(likelihood: Likelihood, held: Restriction, starts: Array) -> Array:
    """The starts moved onto the restriction, by those parameters that are on no bound."""
    return held.approach(starts.clip(likelihood.lower, likelihood.upper), _free(likelihood, starts))


def _free(likelihood: Likelihood, points: Array) -> Array:
    return (points > likelihood.lower) & (points < likelihood.upper)


def _merits(maxima: Maxima) -> Array:
    """The values, with near ties going to a maximum that converged."""
    return maxima.values + _WORTHWHILE_GAIN * maxima.converged


def _best_of_each(maxima: Maxima, owners: Array) -> Array:
    """The index of each owner's highest maximum."""
    order = np.lexsort((-_merits(maxima), owners))
    return order[np.diff(owners[order], prepend=-1) > 0]
