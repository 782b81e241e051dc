"""The profiler: likelihood limits and likelihood-ratio statistics, many at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maxima, maximise, search, warn_unless
from thurstone_glm.fitting.restriction import Linear, Restriction, Smooth

_ROOT_TOLERANCE = 1e-4  # a last Newton step squares this error
_INNER_TOLERANCE = 1e-9
_MOST_STEPS = 60
_MOST_BRANCHES = 8
_FAR = 300.0  # in working units: a limit beyond this does not exist


class Peak(NamedTuple):
    """For each member of a batch, the maximum from which it is profiled."""

    likelihood: Likelihood
    points: Array
    values: Array

    def take(self, members: Array) -> "Peak":
        return Peak(self.likelihood.take(members), self.points[members], self.values[members])


def peaks(
    likelihood: Likelihood, point: Array, value: float, quantity: Linear | Smooth
) -> Iterator[tuple[Array, Peak, Linear | Smooth]]:
    """Split a batch into problems that leave out the parameters they cannot affect."""
    count = len(quantity.rows if isinstance(quantity, Linear) else quantity.labels)
    remaining = np.ones(count, dtype=bool)
    if isinstance(quantity, Linear):
        involved = quantity.rows.any(axis=1)
        sizes = involved.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]):
            members = np.flatnonzero(sizes == size)
            columns = np.nonzero(involved[members])[1].reshape(-1, size)
            part = likelihood.isolate(columns)
            if part is None:
                break
            rows = np.take_along_axis(quantity.rows[members], columns[:, None], axis=2)
            remaining[members] = False
            points = point[columns]
            yield members, Peak(part, points, part.evaluate(points).value), Linear(rows)
    members = np.flatnonzero(remaining)
    if members.size:
        whole = Peak(likelihood, np.tile(point, (members.size, 1)), np.full(members.size, value))
        yield members, whole, quantity.take(members)


def deviances(peak: Peak, quantity: Linear | Smooth, targets: Array, scales: Array) -> Array:
    """Twice the log-likelihood lost by holding each member's quantities at `targets`.

    `scales` are rough standard errors of the quantities.
    """
    restriction = Restriction(quantity, targets, quantity.stiffness / scales**2)
    maxima = maximise(peak.likelihood, peak.points, restriction, tolerance=_INNER_TOLERANCE)
    maxima = search(peak.likelihood, maxima, restriction)
    warn_unless(bool(maxima.converged.all()), "A likelihood-ratio test")
    # Closing the gap that the penalty leaves would cost as much again as the penalty.
    lost = 2 * (peak.values - maxima.values + restriction.penalty(maxima.points))
    return np.where(lost > 1e-9, lost, 0)


def limits(peak: Peak, quantity: Linear | Smooth, roots: Array, scales: Array) -> Array:
    """Where each member's signed likelihood root reaches `roots`: below the peak if negative.

    A limit that the bounds cut off is the bound, and one that does not exist is infinite.
    """
    walk = _Walk(peak, quantity, roots, scales)
    members = np.arange(len(roots))
    for _ in range(_MOST_BRANCHES):
        walk.advance(members)
        members = walk.change_branch(members)
        if not members.size:
            break
    warn_unless(bool(walk.converged.all()), "A likelihood interval")
    return walk.limits


class _Walk:
    """Newton's method on the signed root, within a bracket, outwards from the peak.

    Distances are measured from the estimate, towards the limit.
    """

    def __init__(self, peak: Peak, quantity: Linear | Smooth, roots: Array, scales: Array) -> None:
        self.peak, self.quantity, self.scales = peak, quantity, scales
        self.signs, self.goals = np.sign(roots), np.abs(roots)
        estimates, gradients = quantity(peak.points)
        self.estimates = estimates[:, 0]
        self.far = _FAR * np.maximum(np.linalg.norm(gradients[:, 0], axis=1), scales)
        self.strength = quantity.stiffness / scales**2
        self.inside, self.outside = np.zeros(len(roots)), np.full(len(roots), np.inf)
        self.inside_points, self.points = peak.points.copy(), peak.points.copy()
        self.aims = self.goals * scales
        self.limits = np.full(len(roots), np.nan)
        self.values = peak.values.copy()
        self.converged = np.zeros(len(roots), dtype=bool)

    def restriction(self, members: Array) -> Restriction:
        targets = (self.estimates + self.signs * self.aims)[members, None]
        return Restriction(self.quantity.take(members), targets, self.strength[members])

    def advance(self, members: Array) -> None:
        """Follow the local maxima until each member's limit is found."""
        for _ in range(_MOST_STEPS):
            restriction = self.restriction(members)
            likelihood = self.peak.likelihood.take(members)
            maxima = maximise(
                likelihood, self.points[members], restriction, tolerance=_INNER_TOLERANCE
            )
            members = members[~self._step(members, maxima, restriction)]
            if not members.size:
                return

    def _step(self, members: Array, maxima: Maxima, restriction: Restriction) -> Array:
        """Record these points of the profile, aim the next, and say which members are done."""
        sign, goal, aim, scale, strength = (
            array[members]
            for array in (self.signs, self.goals, self.aims, self.scales, self.strength)
        )
        reached = restriction.quantity(maxima.points)[0][:, 0]
        distance = sign * (reached - self.estimates[members])
        slope = strength * (aim - distance)
        lost = self.peak.values[members] - maxima.values - slope * (aim - distance) / 2
        root = np.sqrt(2 * np.maximum(lost, 0))
        # Only a bound resists the penalty this hard.
        blocked = slope * scale > 1e3
        within = root < goal
        self.inside[members[within]] = distance[within]
        self.inside_points[members[within]] = maxima.points[within]
        self.outside[members[~within]] = distance[~within]
        low, high = self.inside[members], self.outside[members]

        with np.errstate(all="ignore"):
            newton = distance + (goal - root) * root / slope
        sound = ~blocked & (slope > 0) & (root > 1e-3) & (newton > low) & (newton < high)
        stride = np.where(sound, newton, (low + high) / 2)
        stride = np.where(np.isinf(high), np.minimum(stride, 5 * aim), stride)
        found = ~blocked & (np.abs(root - goal) < max(_ROOT_TOLERANCE, self.peak.likelihood.noise))
        endless = within & ~blocked & ~found & (distance > self.far[members])
        done = found | endless | (within & blocked) | (high - low < 1e-9 * scale)

        limit = np.where(found & sound, reached + sign * (newton - distance), reached)
        self.limits[members] = np.where(endless, sign * np.inf, limit)
        self.converged[members] = done & maxima.converged
        self.values[members] = maxima.values
        # A point far outside may sit on a lower branch, so it is no place to start from.
        near = (done | (root < goal + 0.5))[:, None]
        self.points[members] = np.where(near, maxima.points, self.inside_points[members])
        with np.errstate(all="ignore"):
            give = np.where(sound, np.minimum(slope * goal / root / strength, 0.1 * stride), 0)
        self.aims[members] = np.where(done, aim, stride + give)
        return done

    def change_branch(self, members: Array) -> Array:
        """Move to any higher maximum at the limits found; return the members that moved."""
        members = members[np.isfinite(self.limits[members])]
        if not members.size:
            return members
        values = self.values[members]
        local = Maxima(self.points[members], values, self.converged[members], 0 * members)
        best = search(self.peak.likelihood.take(members), local, self.restriction(members))
        moved = best.values > values + 1e-5
        members = members[moved]
        self.points[members], self.outside[members] = best.points[moved], np.inf
        return members
