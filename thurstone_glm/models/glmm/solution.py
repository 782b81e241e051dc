"""What contrasts and their limits mean in a mixed model."""

from collections.abc import Callable
from dataclasses import fields
from functools import cached_property
from itertools import product

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glmm.panel import LARGEST_SD


class MixedSolution(Solution):
    """A solution in which a limit that only the bound on the sd holds in is infinite."""

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        found, outwards = super().limits(rows, conf_int), np.array([-1, 1])
        reach = LARGEST_SD / 4 * np.linalg.norm(self.working(rows), axis=1, keepdims=True)
        beyond = (found - (rows @ self.coordinates.shift)[:, None]) * outwards > reach
        return np.where(beyond, outwards * np.inf, found)


class FlooredSolution(Solution):
    """A solution whose contrasts are of d′ = max(0, η), for designs with an η for each cell.

    A floored cell's η may be −inf, which says nothing of how far the others lie above chance.
    A contrast of d′ is the greatest of the linear contrasts that keep or drop its floored cells
    of positive weight, and the least of those that keep or drop the ones of negative weight.
    Its limits and signed roots are chosen from theirs in the same way.
    """

    @cached_property
    def linear(self) -> Solution:
        """The same fit, with contrasts of the coefficients as they are."""
        return MixedSolution(**{field.name: getattr(self, field.name) for field in fields(self)})

    @property
    def _at_floor(self) -> Array:
        point = self.maximum.point
        return (point < AT_FLOOR) & self.coordinates.to_params.any(axis=0)

    def _as_rows(self, working: Array) -> Array:
        """Functions of the cells as functions of the coefficients, without rounding noise."""
        cells = np.linalg.pinv(self.coordinates.to_params, rcond=0)
        return combine(working, cells * (np.abs(cells) > 1e-12 * np.abs(cells).max(axis=0)))

    def estimates(self, rows: Array) -> Array:
        working = self.working(rows)
        touched = working[:, self._at_floor].any(axis=1, keepdims=True)
        return super().estimates(np.where(touched, self._as_rows(working * ~self._at_floor), rows))

    def standard_errors(self, rows: Array) -> Array:
        touched = self.working(rows)[:, self._at_floor].any(axis=1)
        return np.where(touched, np.nan, super().standard_errors(rows))

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        levels = np.broadcast_to(conf_int, len(rows))
        found, working = self._hull(rows, levels), self.working(rows)
        # No cell can fall below the floor either, so subtracting it cannot raise a contrast.
        for side, sign in enumerate((-1, 1)):
            subtracted = (sign * working < 0) & ~self._at_floor
            rest = self._as_rows(working * ~subtracted)
            far = subtracted.any(axis=1) & (sign * found[:, side] > sign * self.estimates(rest))
            if far.any():
                bound = self._hull(rest[far], levels[far])[:, side]
                found[far, side] = sign * np.minimum(sign * found[far, side], sign * bound)
        return found + 0.0

    def _hull(self, rows: Array, levels: Array) -> Array:
        def figures(variants: Array, owner: Array) -> Array:
            found, live = np.zeros((len(variants), 2)), variants.any(axis=1)
            if live.any():
                found[live] = self.linear.limits(variants[live], levels[owner][live])
            return found

        return np.array([grid.min(axis=1).max(axis=0) for grid in self._grids(rows, figures)])

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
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
        """For each row, its variants' figures: (positive choices, negative choices, 2)."""
        variants, shapes = [], []
        for working in self.working(rows):
            floored = working * self._at_floor
            sides = [_choices(np.maximum(floored, 0)), _choices(np.minimum(floored, 0))]
            variants += [working - floored + up + down for up, down in product(*sides)]
            shapes.append((*map(len, sides), 2))
        sizes = [ups * downs for ups, downs, _ in shapes]
        found = figures(self._as_rows(np.array(variants)), np.repeat(range(len(rows)), sizes))
        return list(map(np.reshape, np.split(found, np.cumsum(sizes)[:-1]), shapes))


def _choices(weights: Array) -> Array:
    """None of these weights, each alone, and all of them."""
    return np.unique(
        np.vstack([0 * weights, np.diag(weights)[weights != 0], weights]) + 0.0, axis=0
    )
