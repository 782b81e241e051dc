"""The profiler: likelihood limits and likelihood-ratio statistics, many at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maxima, Maximum, maximise, search, warn_unless
from thurstone_glm.fitting.restriction import Linear, Restriction, Smooth

_ROOT_TOLERANCE = 1e-4  # a last Newton step squares this error
_INNER_TOLERANCE = 1e-9
_MOST_STEPS = 60
_MOST_BRANCHES = 8
_RIVAL_ITERATIONS = 40
_FAR = 300.0  # in working units: a limit beyond this does not exist


class Peak(NamedTuple):
    """For each member of a batch, the maximum from which it is profiled."""

    likelihood: Likelihood
    points: Array
    values: Array
    others: Maxima | None = None  # lesser maxima, which all the members share

    def search(self, members: Array, maxima: Maxima, restriction: Restriction) -> Maxima:
        """The global maxima under a restriction, given local ones."""
        also = None if self.others is None else self.others.points
        return search(self.likelihood.take(members), maxima, restriction, also=also)


def peaks(
    likelihood: Likelihood, maximum: Maximum, others: Maxima, quantity: Linear | Smooth
) -> Iterator[tuple[Array, Peak, Linear | Smooth]]:
    """Split a batch into problems that leave out the parameters they cannot affect."""
    count = len(quantity.rows if isinstance(quantity, Linear) else quantity.labels)
    remaining = np.ones(count, dtype=bool)
    if isinstance(quantity, Linear):
        involved = np.abs(quantity.rows).sum(axis=1) > 0
        sizes = involved.sum(axis=1)
        for size in np.unique(sizes[sizes > 0]):
            members = np.flatnonzero(sizes == size)
            columns = np.nonzero(involved[members])[1].reshape(-1, size)
            part = likelihood.isolate(columns)
            if part is None:
                break
            rows = np.take_along_axis(quantity.rows[members], columns[:, None], axis=2)
            remaining[members] = False
            points = maximum.point[columns]
            yield members, Peak(part, points, part.evaluate(points).value), Linear(rows)
    members = np.flatnonzero(remaining)
    if members.size:
        points = np.tile(maximum.point, (members.size, 1))
        whole = Peak(likelihood, points, np.full(members.size, maximum.value), others)
        yield members, whole, quantity.take(members)


def deviances(peak: Peak, quantity: Linear | Smooth, targets: Array, scales: Array) -> Array:
    """Twice the log-likelihood lost by holding each member's quantities at `targets`.

    `scales` are rough standard errors of the quantities.
    """
    restriction = Restriction(quantity, targets, quantity.stiffness / scales**2)
    maxima = maximise(peak.likelihood, peak.points, restriction, tolerance=_INNER_TOLERANCE)
    maxima = peak.search(np.arange(len(targets)), maxima, restriction)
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
    walk.advance(members)
    walk.advance(walk.jump_to_runners_up())
    for _ in range(_MOST_BRANCHES):
        members = walk.change_branch(members)
        walk.advance(members)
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
        # How far the climb that set `outside` had to jump, and whether it is being repeated.
        self.jumps, self.retrying = np.zeros(len(roots)), np.zeros(len(roots), dtype=bool)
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
            if not members.size:
                return
            restriction = self.restriction(members)
            likelihood = self.peak.likelihood.take(members)
            maxima = maximise(
                likelihood, self.points[members], restriction, tolerance=_INNER_TOLERANCE
            )
            _, _, slope, root, newton = self._read(members, maxima, restriction)
            # An outside point whose branch could not lead back to the inside one may be too low.
            astray = (root > self.goals[members]) & ~((newton > self.inside[members]) & (slope > 0))
            doubtful = np.flatnonzero(astray | self.retrying[members] | ~maxima.converged)
            if doubtful.size:
                parts = likelihood.take(doubtful), maxima.take(doubtful), restriction.take(doubtful)
                for field, better in zip(
                    maxima, search(*parts, maxiter=_RIVAL_ITERATIONS), strict=True
                ):
                    field[doubtful] = better
            members = members[~self._step(members, maxima, restriction)]

    def _read(self, members: Array, maxima: Maxima, restriction: Restriction) -> tuple[Array, ...]:
        """The quantity, its distance, the profile's slope and root there, and Newton's limit."""
        reached = restriction.quantity(maxima.points)[0][:, 0]
        distance = self.signs[members] * (reached - self.estimates[members])
        gap = self.aims[members] - distance
        slope = self.strength[members] * gap
        root = np.sqrt(
            2 * np.maximum(self.peak.values[members] - maxima.values - slope * gap / 2, 0)
        )
        with np.errstate(all="ignore"):
            newton = distance + (self.goals[members] - root) * root / slope
        return reached, distance, slope, root, newton

    def _step(self, members: Array, maxima: Maxima, restriction: Restriction) -> Array:
        """Record these points of the profile, aim the next, and say which members are done."""
        sign, goal, aim, scale, strength = (
            array[members]
            for array in (self.signs, self.goals, self.aims, self.scales, self.strength)
        )
        reached, distance, slope, root, newton = self._read(members, maxima, restriction)
        # Only a bound resists the penalty this hard, or gives no way at all to a soft one.
        unmoved = np.abs(distance - self.inside[members]) < 1e-12 * scale
        blocked = (slope * scale > 1e3) | (unmoved & (aim - distance > 0.1 * scale))
        within = root < goal
        self.inside[members[within]] = distance[within]
        self.inside_points[members[within]] = maxima.points[within]
        self.outside[members[~within]] = distance[~within]
        low, high = self.inside[members], self.outside[members]
        self.jumps[members[~within]] = (high - low)[~within]

        sound = ~blocked & (slope > 0) & (root > 1e-3) & (newton > low) & (newton < high)
        stride = np.where(sound, newton, (low + high) / 2)
        stride = np.where(np.isinf(high), np.minimum(stride, 5 * aim), stride)
        found = ~blocked & (np.abs(root - goal) < max(_ROOT_TOLERANCE, self.peak.likelihood.noise))
        endless = within & ~found & (distance > self.far[members])
        # A profile that does not fall as it nears the outside point either has a cliff there,
        # or that point was on a lower branch. Climbing to it again from nearby tells which.
        unexplained = within & ~sound & ~found & np.isfinite(high)
        retry = unexplained & (high - low < 0.3 * self.jumps[members])
        cliff = unexplained & ~retry & (high - low < 3 * (aim - distance) + 1e-4 * scale)
        done = (
            found
            | endless
            | cliff
            | (within & blocked)
            | (~retry & (high - low < np.where(sound, 1e-9, 1e-5) * scale))
        )
        self.retrying[members] = retry = retry & ~done
        self.outside[members[retry]] = np.inf
        stride = np.where(retry, high, stride)

        limit = np.where(found & sound, reached + sign * (newton - distance), reached)
        self.limits[members] = np.where(endless, sign * np.inf, limit)
        self.converged[members] = done & (maxima.converged | endless)
        self.values[members] = maxima.values
        # A point far outside may sit on a lower branch, so it is no place to start from.
        near = (done | within | (sound & (root < goal + 0.5)))[:, None]
        self.points[members] = np.where(near, maxima.points, self.inside_points[members])
        with np.errstate(all="ignore"):
            give = np.where(sound, np.minimum(slope * goal / root / strength, 0.1 * stride), 0)
        self.aims[members] = np.where(done, aim, stride + give)
        return done

    def jump_to_runners_up(self) -> Array:
        """Restart from any good enough maximum beyond a limit; return the members that did."""
        jumped = np.zeros(len(self.goals), dtype=bool)
        others = self.peak.others
        for point, value in (
            () if others is None else zip(others.points, others.values, strict=True)
        ):
            positions = self.quantity(np.tile(point, (len(jumped), 1)))[0][:, 0]
            distances = self.signs * (positions - self.estimates)
            beyond = self.signs * (positions - self.limits) > 0
            beyond &= 2 * (self.peak.values - value) < self.goals**2
            self.points[beyond] = self.inside_points[beyond] = point
            self.limits[beyond], self.inside[beyond] = positions[beyond], distances[beyond]
            jumped |= beyond
        self.outside[jumped], self.aims[jumped] = np.inf, (self.inside + self.scales)[jumped]
        return np.flatnonzero(jumped)

    def change_branch(self, members: Array) -> Array:
        """Move to any higher maximum at the limits found; return the members that moved."""
        members = members[np.isfinite(self.limits[members])]
        if not members.size:
            return members
        values = self.values[members]
        local = Maxima(self.points[members], values, self.converged[members], 0 * members)
        best = self.peak.search(members, local, self.restriction(members))
        moved = best.values > values + 1e-5
        members = members[moved]
        self.points[members], self.outside[members] = best.points[moved], np.inf
        return members
