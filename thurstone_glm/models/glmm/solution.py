"""What contrasts and their limits mean in a mixed model."""

from collections.abc import Callable, Iterator
from dataclasses import fields
from functools import cached_property
from itertools import product

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.maximise import Maximum, maximise
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.fitting.profile import Peak
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.slices import MANY_COEFFICIENTS, slice_through

_NEAR_FLOOR = 3.0  # standard errors


class MixedSolution(Solution):
    """A solution in which a limit that only the bound on the sd holds in is infinite."""

    def limits_at(self, rows: Array, roots: Array) -> Array:
        working, outwards = self.working(rows), np.sign(roots)
        found, scales = outwards * np.inf, self._scales(working)
        finite = np.flatnonzero(self.estimates(rows) != found)
        for members, peak, quantity in self._peaks(working, finite):
            found[members] = profile.limits(peak, quantity, roots[members], scales[members])
        beyond = found * outwards > MarginalLikelihood.farthest * np.linalg.norm(working, axis=1)
        return np.where(beyond, outwards * np.inf, found) + rows @ self.coordinates.shift

    def may_be_zero(self, rows: Array, conf_int: Array) -> Array:
        """Whether each interval takes in 0, which is quicker to learn than its limits."""
        working, targets = self.working(rows), -rows @ self.coordinates.shift
        lost = self._deviances(working[:, None], targets[:, None], self._scales(working))
        return lost < self.critical_roots(rows, conf_int) ** 2

    def _deviances(self, working: Array, targets: Array, scales: Array) -> Array:
        if working.shape[1] > 1:
            return super()._deviances(working, targets, scales)
        lost = np.empty(len(working))
        for members, peak, quantity in self._peaks(working[:, 0], np.arange(len(working))):
            lost[members] = profile.deviances(peak, quantity, targets[members], scales[members])
        return lost

    def _peaks(self, working: Array, members: Array) -> Iterator[tuple[Array, Peak, Linear]]:
        """Batches of these rows, each with the likelihood on which to profile it."""
        assert isinstance(self.likelihood, MarginalLikelihood)
        top = self.likelihood, self.maximum.point
        if self.likelihood.panel.predictor.size <= MANY_COEFFICIENTS:
            if members.size:
                peak = _peak(self.likelihood, self.maximum, members.size)
                yield members, peak, Linear(working[members, None])
            return
        distinct, which = np.unique(working[members], axis=0, return_inverse=True)
        for number, row in enumerate(distinct):
            likelihood, point, within = slice_through(*top, self.covariance, row)
            batch = members[which.ravel() == number]
            peak = _peak(likelihood, maximise(likelihood, point[None]).first(), batch.size)
            yield batch, peak, Linear(np.tile(within, (batch.size, 1, 1)))


def _peak(likelihood: MarginalLikelihood, top: Maximum, count: int) -> Peak:
    return Peak(likelihood, np.tile(top.point, (count, 1)), np.full(count, top.value))


class FlooredSolution(Solution):
    """A solution whose contrasts are of d′ = max(0, η), for designs with an η for each cell.

    A floored cell's η may be −inf, which says nothing of how far the others lie above chance.
    A contrast of d′ is the greatest of the linear contrasts that keep or drop its floored cells
    of positive weight, and the least of those that keep or drop the ones of negative weight.
    Its limits and signed roots are chosen from theirs in the same way.
    """

    @cached_property
    def covariance(self) -> Array:
        return self.linear.covariance

    @cached_property
    def linear(self) -> MixedSolution:
        """The same fit, with contrasts of the coefficients as they are."""
        return MixedSolution(**{field.name: getattr(self, field.name) for field in fields(self)})

    @property
    def _at_floor(self) -> Array:
        point = self.maximum.point
        return (point < AT_FLOOR) & self.coordinates.to_params.any(axis=0)

    @cached_property
    def _cells(self) -> Array:
        """The cells as functions of the coefficients, without rounding noise."""
        cells = np.linalg.pinv(self.coordinates.to_params, rcond=0)
        return cells * (np.abs(cells) > 1e-12 * np.abs(cells).max(axis=0))

    def _as_rows(self, working: Array) -> Array:
        return combine(working, self._cells)

    def estimates(self, rows: Array) -> Array:
        working = self.working(rows)
        touched = working[:, self._at_floor].any(axis=1, keepdims=True)
        return super().estimates(np.where(touched, self._as_rows(working * ~self._at_floor), rows))

    def standard_errors(self, rows: Array) -> Array:
        touched = self.working(rows)[:, self._at_floor].any(axis=1)
        return np.where(touched, np.nan, super().standard_errors(rows))

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        rows, signs = np.repeat(rows, 2, axis=0), np.tile([-1, 1], len(rows))
        levels = np.repeat(np.broadcast_to(conf_int, len(rows) // 2), 2)
        working, found = self.working(rows), np.zeros(len(rows))
        free = ~self._ends_on_floor(rows, levels, signs)
        found[free] = self._hull(rows[free], levels[free], signs[free])
        # No cell can fall below the floor either, so subtracting it cannot raise a contrast.
        subtracted = (signs[:, None] * working < 0) & ~self._at_floor
        rest = self._as_rows(working * ~subtracted)
        far = subtracted.any(axis=1) & (signs * found > signs * self.estimates(rest))
        if far.any():
            bound = self._hull(rest[far], levels[far], signs[far])
            found[far] = signs[far] * np.minimum(signs[far] * found[far], signs[far] * bound)
        # Two d′ are in the order of their η.
        crossing = _are_pairs(working) & working[:, self._at_floor].any(axis=1)
        crossing &= (signs * found > 0) & (signs * (working @ self.maximum.point) < 0)
        if crossing.any():
            may_cross = self.linear.may_be_zero(rows[crossing], levels[crossing])
            found[crossing] = np.where(may_cross, found[crossing], 0)
        return found.reshape(-1, 2) + 0.0

    def _ends_on_floor(self, rows: Array, levels: Array, signs: Array) -> Array:
        """Which limits are 0 because one cell may be at chance; its η's limit is far to seek."""
        working = self.working(rows)
        falls = (np.count_nonzero(working, axis=1) == 1) & (signs * working.sum(axis=1) < 0)
        ends = falls & working[:, self._at_floor].any(axis=1)
        near = np.abs(working @ self.maximum.point) < _NEAR_FLOOR * self._spread(working)
        near |= np.isnan(self.linear.standard_errors(rows))
        if (tested := falls & near & ~ends).any():
            ends[tested] = self.linear.may_be_zero(rows[tested], levels[tested])
        return ends

    def _hull(self, rows: Array, levels: Array, signs: Array) -> Array:
        def figures(variants: Array, owner: Array) -> Array:
            found, live = np.zeros((len(variants), 1)), variants.any(axis=1)
            if live.any():
                roots = self.linear.critical_roots(variants[live], levels[owner][live])
                found[live, 0] = self.linear.limits_at(variants[live], signs[owner][live] * roots)
            return found

        return np.array([grid.min(axis=1).max() for grid in self._grids(rows, figures)])

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        # Two cells are alike only if their η are, even where the median group guesses at both.
        pairs = _are_pairs(self.working(rows)) & (nulls == 0)
        found = np.empty((2, len(rows)))
        for chosen, test in (pairs, self.linear.signed_roots), (~pairs, self._hull_roots):
            if chosen.any():
                found[:, chosen] = test(rows[chosen], nulls[chosen])
        return found[0], found[1]

    def _hull_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        def figures(variants: Array, owner: Array) -> Array:
            wanted, live = nulls[owner], variants.any(axis=1)
            found = np.full((len(variants), 2), np.inf)
            found[:, 0] = np.where(wanted == 0, 0, np.copysign(np.inf, -wanted))
            if live.any():
                found[live] = np.transpose(self.linear.signed_roots(variants[live], wanted[live]))
            return found

        chosen = []
        for grid in self._grids(rows, figures):
            least = grid[np.arange(len(grid)), grid[:, :, 0].argmin(axis=1)]
            chosen.append(least[least[:, 0].argmax()])
        roots, df = np.transpose(chosen)
        return roots, df

    def _grids(self, rows: Array, figures: Callable[[Array, Array], Array]) -> list[Array]:
        """For each row, its variants' figures: (positive choices, negative choices, figures)."""
        variants, shapes = [], []
        for working in self.working(rows):
            floored = working * self._at_floor
            sides = [_choices(np.maximum(floored, 0)), _choices(np.minimum(floored, 0))]
            variants += [working - floored + up + down for up, down in product(*sides)]
            shapes.append((*map(len, sides), -1))
        sizes = [ups * downs for ups, downs, _ in shapes]
        found = figures(self._as_rows(np.array(variants)), np.repeat(range(len(rows)), sizes))
        return list(map(np.reshape, np.split(found, np.cumsum(sizes)[:-1]), shapes, strict=True))


def _are_pairs(working: Array) -> Array:
    """Which contrasts are differences between two cells."""
    balanced = np.abs(working.sum(axis=1)) < 1e-9 * np.abs(working).sum(axis=1)
    return balanced & (np.count_nonzero(working, axis=1) == 2)


def _choices(weights: Array) -> Array:
    """None of these weights, each alone, and all of them."""
    alone = weights * (np.arange(weights.size) == np.flatnonzero(weights)[:, None])
    return np.vstack([0 * weights, alone, *[weights] * (len(alone) > 1)])
