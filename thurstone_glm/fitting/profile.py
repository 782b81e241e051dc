"""The profiler: likelihood limits and likelihood-ratio statistics, many at once."""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import (
    MAX_ITERATIONS,
    RESTRICTED_TOLERANCE,
    Maxima,
    Maximum,
    maximise,
    warn_unless,
)
from thurstone_glm.fitting.restriction import Linear, Restriction, Smooth
from thurstone_glm.fitting.search import search

_ROOT_TOLERANCE = 1e-4  # a last Newton step squares this error
_MOST_STEPS = 60
_MOST_BRANCHES = 8
_RIVAL_ITERATIONS = 40
_NEAREST, _MOST_SEARCHED = 3, 12  # lesser maxima
_STEEP = 10.0  # in working units: a point this far out may be a cliff
_HOPELESS = 2.0  # a maximum this far below a limit's log-likelihood has no bearing on it
_DECISIVE = 500.0  # a deviance that leaves nothing to decide


class Peak(NamedTuple):
    """For each member of a batch, the maximum from which it is profiled."""

    likelihood: Likelihood
    points: Array
    values: Array
    others: Maxima | None = None  # lesser maxima, which all the members share

    def search(self, members: Array, maxima: Maxima, restriction: Restriction) -> Maxima:
        """The global maxima under a restriction, given local ones."""
        likelihood, others = self.likelihood.take(members), self.others
        if others is None:
            return search(likelihood, maxima, restriction)
        maxima = search(likelihood, maxima, restriction, also=others.points[:_MOST_SEARCHED])
        # The search moves its starts towards the targets, which can spoil a narrow maximum.
        # So each member also climbs from the nearest lesser maxima as they are.
        owners, which = np.nonzero(others.values[1:] > maxima.values[:, None])
        if owners.size:
            starts = others.points[1:][which]
            order = np.lexsort((restriction.take(owners).penalty(starts), owners))
            order = order[np.arange(owners.size) - np.searchsorted(owners, owners) < _NEAREST]
            owners = owners[order]
            parts = likelihood.take(owners), starts[order], restriction.take(owners)
            found = maximise(*parts, maxiter=_RIVAL_ITERATIONS, to_beat=maxima.values[owners])
            better = np.flatnonzero(found.converged & (found.values > maxima.values[owners]))
            better = better[np.argsort(found.values[better])]  # the best is put last
            _put(maxima, owners[better], found.take(better))
        return maxima


def peaks(
    likelihood: Likelihood, maximum: Maximum, others: Maxima, quantity: Linear | Smooth
) -> Iterator[tuple[Array, Peak, Linear | Smooth]]:
    """Split a batch into problems that leave out the parameters they cannot affect."""
    count = len(quantity.rows if isinstance(quantity, Linear) else quantity.labels)
    remaining = np.ones(count, dtype=bool)
    if isinstance(quantity, Linear):
        involved = np.abs(quantity.rows).sum(axis=1) > 0
        for members, columns in _alike(involved, np.isfinite(likelihood.lower)):
            part = likelihood.isolate(columns)
            if part is None:
                break
            rows = quantity.rows[members[:, None], :, columns].swapaxes(1, 2)
            remaining[members] = False
            points = maximum.point[columns]
            yield members, Peak(part, points, part.evaluate(points).value), Linear(rows)
    members = np.flatnonzero(remaining)
    if members.size:
        points = np.tile(maximum.point, (members.size, 1))
        whole = Peak(likelihood, points, np.full(members.size, maximum.value), others)
        yield members, whole, quantity.take(members)


def _alike(involved: Array, bounded: Array) -> Iterator[tuple[Array, Array]]:
    """Members and their columns, in batches that can share their size and their bounds."""
    sizes = involved.sum(axis=1)
    for size in sorted(set(sizes.tolist()) - {0}):
        members = np.flatnonzero(sizes == size)
        columns = np.nonzero(involved[members])[1].reshape(-1, size)
        patterns = bounded[columns]
        while members.size:
            same = (patterns == patterns[0]).all(axis=1)
            yield members[same], columns[same]
            members, columns, patterns = members[~same], columns[~same], patterns[~same]


def deviances(peak: Peak, quantity: Linear | Smooth, targets: Array, scales: Array) -> Array:
    """Twice the log-likelihood lost by holding each member's quantities at `targets`.

    `scales` are rough standard errors of the quantities.
    """
    restriction = Restriction(quantity, targets, quantity.stiffness / scales**2)
    maxima = maximise(peak.likelihood, peak.points, restriction, tolerance=RESTRICTED_TOLERANCE)
    maxima = peak.search(np.arange(len(targets)), maxima, restriction)
    if (slow := np.flatnonzero(~maxima.converged)).size:
        # A climb that creeps up a cliff is done once it no longer changes the statistic.
        parts = peak.likelihood.take(slow), maxima.points[slow], restriction.take(slow)
        more = maximise(*parts, tolerance=RESTRICTED_TOLERANCE)
        more.converged[np.isclose(more.values, maxima.values[slow], rtol=0, atol=1e-5)] = True
        more.converged[~np.isfinite(more.values)] = False
        _put(maxima, slow, more)
    # Closing the gap that the penalty leaves would cost as much again as the penalty.
    lost = 2 * (peak.values - maxima.values + restriction.penalty(maxima.points))
    # A hypothesis under which an observed answer is all but impossible leaves no top to reach.
    warn_unless(bool((maxima.converged | (lost > _DECISIVE)).all()), "A likelihood-ratio test")
    return np.where(lost > 1e-9, lost, 0)


def limits(peak: Peak, quantity: Linear | Smooth, roots: Array, scales: Array) -> Array:
    """Where each member's signed likelihood root reaches `roots`: below the peak if negative.

    A limit that the bounds cut off is the bound, and one that does not exist is infinite.
    """
    walk = Walk(peak, quantity, roots, scales)
    members = np.arange(len(roots))
    walk.advance(members)
    walk.advance(walk.jump_to_runners_up())
    for _ in range(_MOST_BRANCHES):
        before, members = walk.limits.copy(), walk.change_branch(members)
        walk.advance(members)
        # A limit that stayed where it was has had its search.
        members = members[np.abs(walk.limits[members] - before[members]) > 1e-3 * scales[members]]
    walk.finish_at_bounds()
    warn_unless(bool(walk.converged.all()), "A likelihood interval")
    return np.where(walk.known(np.arange(len(roots))) < 0, walk.estimates, walk.limits)


def _put(maxima: Maxima, members: Array, others: Maxima) -> None:
    for field, new in zip(maxima, others, strict=True):
        field[members] = new


class _Reading(NamedTuple):
    """A point of the profile for each member, with distances measured towards the limit."""

    reached: Array  # the quantity itself
    distance: Array
    slope: Array
    root: Array
    newton: Array  # the limit's distance, by Newton's method


class Walk:
    """Newton's method on the signed root, within a bracket, outwards from the peak.

    A penalty pulls each quantity towards an aim. The bracket, from `inside` to `outside`, is of
    aims: unlike the distance reached, they go on past a cliff or a bound.
    """

    def __init__(self, peak: Peak, quantity: Linear | Smooth, roots: Array, scales: Array) -> None:
        count = len(roots)
        self.peak, self.quantity, self.scales = peak, quantity, scales
        self.signs, self.goals = np.sign(roots), np.abs(roots)
        estimates, gradients = quantity(peak.points)
        self.estimates = estimates[:, 0]
        units = np.maximum(np.linalg.norm(gradients[:, 0], axis=1), scales)
        self.far = peak.likelihood.farthest * units
        # An estimate that has run far out has a limit on its way back, however far that is.
        self.far += np.maximum(-self.signs * self.estimates, 0)
        self.strength = quantity.stiffness / scales**2
        self.aims, self.points = self.goals * scales, peak.points.copy()
        self.values, self.misses = peak.values.copy(), np.full(count, np.inf)
        self.inside, self.inside_points = np.zeros(count), peak.points.copy()
        self.outside = np.full(count, np.inf)
        # How far the climb that set `outside` had to jump, and whether it is being repeated.
        self.jumps, self.retrying = np.zeros(count), np.zeros(count, dtype=bool)
        self.trusted = np.zeros(count, dtype=bool)  # whether that climb converged
        self.limits = self.estimates.copy()  # until found, the farthest value known to be inside
        self.converged = np.zeros(count, dtype=bool)

    def restriction(self, members: Array) -> Restriction:
        targets = (self.estimates + self.signs * self.aims)[members, None]
        return Restriction(self.quantity.take(members), targets, self.strength[members])

    def advance(
        self, members: Array, steps: int = _MOST_STEPS, maxiter: int = MAX_ITERATIONS
    ) -> None:
        """Follow the local maxima until each member's limit is found."""
        self.converged[members] = False
        for _ in range(steps):
            if not members.size:
                return
            members = members[~self._step(members, *self._climb(members, maxiter))]

    def _climb(self, members: Array, maxiter: int) -> tuple[Maxima, _Reading]:
        """The maxima at the aims."""
        likelihood, restriction = self.peak.likelihood.take(members), self.restriction(members)
        climb = likelihood, self.points[members], restriction
        maxima = maximise(*climb, maxiter=maxiter, tolerance=RESTRICTED_TOLERANCE)
        at = self._read(members, maxima, restriction)
        # An outside point whose branch could not lead back to the inside one may be too low.
        leads_back = (at.newton > self.known(members)) & (at.slope > 0)
        astray = (at.root > self.goals[members]) & ~leads_back
        # Close to the limit, `change_branch` will look.
        astray &= (self.outside - self.inside > 0.02 * self.scales)[members]
        doubtful = np.flatnonzero(astray | self.retrying[members] | ~maxima.converged)
        if not doubtful.size:
            return maxima, at
        self._stretch(members, doubtful, maxima, restriction)
        bar = self._bar(members[doubtful], maxima.take(doubtful))
        parts = likelihood.take(doubtful), bar, restriction.take(doubtful)
        best = search(*parts, maxiter=_RIVAL_ITERATIONS)
        better = best.values > bar.values
        _put(maxima, doubtful[better], best.take(better))
        # A climb that creeps along a ridge is as good as done if it will plainly stay outside.
        slow = np.flatnonzero(~maxima.converged)
        if slow.size:
            held = restriction.take(slow)
            more = maximise(
                likelihood.take(slow), maxima.points[slow], held, maxiter=_RIVAL_ITERATIONS
            )
            roots = self._read(members[slow], more, held).root
            deficits = (roots**2 - self.goals[members[slow]] ** 2) / 2
            with np.errstate(invalid="ignore"):
                more.converged[deficits > 10 * np.fmax(more.values - maxima.values[slow], 0)] = True
            _put(maxima, slow, more)
        return maxima, self._read(members, maxima, restriction)

    def _stretch(self, members: Array, some: Array, maxima: Maxima, held: Restriction) -> None:
        """Try `some` members' inside points magnified to their aims, which keeps a cliff whole."""
        with np.errstate(all="ignore"):
            ratios = held.targets[some, 0] / self.limits[members[some]]
        far = np.abs(self.inside_points[members[some]]).max(axis=1, initial=0) > _STEEP
        usable = far & (ratios > 1) & (ratios < 1e3)
        if not (usable.any() and isinstance(self.quantity, Linear)):
            return
        some, starts = (
            some[usable],
            self.inside_points[members[some[usable]]] * ratios[usable, None],
        )
        likelihood = self.peak.likelihood.take(members[some])
        found = maximise(likelihood, starts, held.take(some), maxiter=_RIVAL_ITERATIONS)
        better = found.values > maxima.values[some]
        _put(maxima, some[better], found.take(better))

    def known(self, members: Array) -> Array:
        """The distance up to which the interval is known to reach."""
        return (self.signs * (self.limits - self.estimates))[members]

    def _bar(self, members: Array, maxima: Maxima) -> Maxima:
        """The maxima, with the values that a rival must beat to matter."""
        least = (self.peak.values - self.goals**2 / 2)[members] - _HOPELESS
        return maxima._replace(values=np.maximum(maxima.values, least))

    def _read(self, members: Array, maxima: Maxima, restriction: Restriction) -> _Reading:
        reached = restriction.quantity(maxima.points)[0][:, 0]
        distance = self.signs[members] * (reached - self.estimates[members])
        gap = self.aims[members] - distance
        slope = self.strength[members] * gap
        root = np.sqrt(
            2 * np.maximum(self.peak.values[members] - maxima.values - slope * gap / 2, 0)
        )
        with np.errstate(all="ignore"):
            newton = distance + (self.goals[members] - root) * root / slope
        return _Reading(reached, distance, slope, root, newton)

    def _step(self, members: Array, maxima: Maxima, at: _Reading) -> Array:
        """Record these points of the profile, aim the next, and say which members are done."""
        goal, scale = self.goals[members], self.scales[members]
        within, walled = at.root < goal, self._walled(members, at) & maxima.converged
        tolerance = max(_ROOT_TOLERANCE, self.peak.likelihood.noise)
        found = (np.abs(at.root - goal) < tolerance) & maxima.converged & ~walled
        endless = within & ~found & (at.distance > self.far[members])
        self._narrow(members, maxima, at, within)
        aims, sound = self._next_aims(members, at)
        # On a plateau, a root that is all but reached may still be far off.
        found &= ~sound | (np.abs(at.newton - at.distance) < 0.01 * (scale + at.distance))
        # A profile that does not fall as it nears the outside point either has a cliff there,
        # or that point was on a lower branch. Climbing to it again from nearby tells which.
        width = (self.outside - self.inside)[members]
        retry = within & ~sound & (width < 0.3 * self.jumps[members])
        closed = ~sound & ~retry & (width < np.where(maxima.converged, 1e-4, 3e-3) * scale)
        done = found | walled | endless | closed

        shift = np.where(sound, self.signs[members] * (at.newton - at.distance), 0)
        self.limits[members[found]] = (at.reached + shift)[found]
        if (stopped := walled | (closed & ~found & ~endless)).any():
            self._round_outwards(members[stopped], np.where(walled, at.newton, np.inf)[stopped])
        self.limits[members[endless]] = self.signs[members[endless]] * np.inf
        self.converged[members] = found | walled | endless | (closed & self.trusted[members])
        self.retrying[members] = retry = retry & ~done
        aims = np.where(retry, self.outside[members], aims)
        self.outside[members[retry]] = np.inf
        self.aims[members[~done]] = aims[~done]
        # A point far outside may sit on a lower branch, so it is no place to start from.
        near = (done | within | (sound & (at.root < goal + 0.5)))[:, None]
        self.points[members] = np.where(near, maxima.points, self.inside_points[members])
        self.values[members], self.misses[members] = maxima.values, np.abs(at.root - goal)
        return done

    def _round_outwards(self, members: Array, newton: Array) -> None:
        """Put limits that stopped just short of a wall or a cliff on its safe side."""
        if isinstance(self.quantity, Linear):
            known, signs = self.known(members), self.signs[members]
            way = np.fmin(newton, self.outside[members]) - known
            beyond = signs * self.limits[members] + way.clip(0, 2e-3 * self.scales[members])
            self.limits[members] = signs * np.minimum(beyond, self._bounds()[members])

    def _walled(self, members: Array, at: _Reading) -> Array:
        """Whether the point is inside, and at a bound or the edge of a cliff."""
        scale, room = self.scales[members], 1 - (at.root / self.goals[members]) ** 2
        sheer = at.slope * scale > np.maximum(1e3 * room, 100)
        # A steep but smooth profile leaves Newton's method somewhere to go.
        sheer &= ~(at.newton - at.distance > 1e-3 * np.maximum(at.distance, 0.1 * scale))
        # A soft penalty never pulls that hard, but only a bound gives it no way at all.
        unmoved = np.abs(at.distance - self.known(members)) < 1e-12 * scale
        unmoved &= (self.aims - self.inside)[members] > 1e-3 * scale
        return (room > 0) & (sheer | (unmoved & (self.aims[members] - at.distance > 0.1 * scale)))

    def _narrow(self, members: Array, maxima: Maxima, at: _Reading, within: Array) -> None:
        """Make each point an end of its bracket."""
        inner, outer = members[within], members[~within]
        self.inside[inner] = np.where(maxima.converged, self.aims[members], at.distance)[within]
        self.inside_points[inner], self.limits[inner] = maxima.points[within], at.reached[within]
        self.outside[outer], self.jumps[outer] = self.aims[outer], (self.aims - self.inside)[outer]
        self.trusted[outer] = maxima.converged[~within]

    def _next_aims(self, members: Array, at: _Reading) -> tuple[Array, Array]:
        """Newton's aims where they are sound, or else the brackets' middles; and which are."""
        goal, low, high = self.goals[members], self.inside[members], self.outside[members]
        with np.errstate(all="ignore"):
            give = at.slope * goal / at.root / self.strength[members]
            newton = at.newton + np.minimum(give, 0.1 * at.newton)
        sound = (at.slope > 0) & (at.root > 1e-3) & (newton > low) & (newton < high)
        # About a kink, Newton's method would leap from end to end of the bracket.
        sound &= np.abs(newton - self.aims[members]) < 0.9 * (high - low)
        # Where the profile bends sharply, Newton's method would inch along for ever.
        short = np.abs(newton - self.aims[members]) < 0.02 * np.minimum(high - low, newton)
        sound &= ~short | (np.abs(at.root - goal) < 0.7 * self.misses[members])
        aims = np.where(sound, newton, (low + high) / 2)
        return np.where(np.isinf(high), np.minimum(aims, 5 * self.aims[members]), aims), sound

    def _reopen(self, members: Array) -> Array:
        """Forget what was known of the profile beyond these members' limits."""
        self.outside[members] = self.misses[members] = np.inf
        return members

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
        self.aims[jumped] = (self.inside + self.scales)[jumped]
        return self._reopen(np.flatnonzero(jumped))

    def finish_at_bounds(self) -> None:
        """End at its bound each unfinished walk that came within a thousandth of the way there."""
        if self.converged.all() or not isinstance(self.quantity, Linear):
            return
        bounds = self.signs * self._bounds()
        way = self.signs * (bounds - self.estimates)
        there = ~self.converged & (self.known(np.arange(len(way))) > 0.999 * way)
        self.limits[there], self.converged[there] = bounds[there], True

    def _bounds(self) -> Array:
        """The most that the parameters' bounds allow each linear quantity, times its sign."""
        assert isinstance(self.quantity, Linear)
        rows, likelihood = self.signs[:, None] * self.quantity.rows[:, 0], self.peak.likelihood
        corners = np.where(rows > 0, likelihood.upper, likelihood.lower)
        return (rows * np.where(rows == 0, 0, corners)).sum(axis=1)

    def change_branch(self, members: Array) -> Array:
        """Move to any higher maximum at the limits found; return the members that moved."""
        members = members[np.isfinite(self.limits[members])]
        if not members.size:
            return members
        # Look just beyond a wall, however far past it the aim was.
        nearby = self.known(members) + 10 / np.sqrt(self.strength[members])
        self.aims[members] = np.minimum(self.aims[members], nearby)
        self.inside[members] = np.minimum(self.inside[members], self.known(members))
        local = self.points[members], self.values[members], self.converged[members], 0 * members
        bar = self._bar(members, Maxima(*local))
        best = self.peak.search(members, bar, self.restriction(members))
        moved = best.values > bar.values + max(1e-5, 10 * self.peak.likelihood.noise)
        self.points[members[moved]] = best.points[moved]
        return self._reopen(members[moved])
