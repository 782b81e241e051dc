"""Tests and limits of coefficients, each found in the coordinates that suit it."""

from collections.abc import Callable, Iterator
from dataclasses import fields, replace
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.recoded import ByIntercept, ByWidth, on_axis
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE

Relocation = Callable[[Linked, Array], tuple[Linked, Array]]


class CurveSolution(Solution):
    """A solution that recodes whichever of location and slope a question leaves alone.

    A row that is just one location or slope is recoded too, and its limits are mapped back.
    """

    likelihood: Linked

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        found, levels = np.empty((len(rows), 2)), np.broadcast_to(conf_int, len(rows))
        cells, involves = self.likelihood.layout.cells, self._involves(rows)
        single = np.count_nonzero(self.working(rows), axis=1) == 1
        ratios = single & involves[:, LOCATION] & (LOCATION in cells)
        ratios &= self.likelihood.sigmoid.logarithmic
        slopes = single & involves[:, SLOPE] & (SLOPE in cells)
        for members, find in ((ratios, self._ratio_limits), (slopes, self._slope_limits)):
            if members.any():
                found[members] = np.sort(find(rows[members], levels[members]))
        rest = np.flatnonzero(~(ratios | slopes))
        for solution, members in self._split(rows[rest]):
            found[rest[members]] = solution.limits(rows[rest[members]], levels[rest[members]])
        return found

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        roots, df = np.empty((2, len(rows)))
        for solution, members in self._split(rows):
            roots[members], df[members] = solution.signed_roots(rows[members], nulls[members])
        return roots, df

    def joint_deviance(self, rows: Array, nulls: Array) -> tuple[float, int]:
        location, slope = self._involves(rows).T
        return self._sparing(bool(location.any()), bool(slope.any())).joint_deviance(rows, nulls)

    def _ratio_limits(self, rows: Array, conf_int: Array) -> Array:
        """The limits of Weibull or Quick locations, in logs, as they can be very near 0."""
        linked, working = self.likelihood, self.working(rows)
        units = linked.levels.spread(linked.layout.cells[LOCATION])[1][np.nonzero(working)[1]]
        moves = self._recoded(on_axis, True).limits(rows, conf_int)
        with np.errstate(over="ignore"):
            factors = np.exp(moves * (units / working.sum(axis=1))[:, None])
        return (rows @ self.params)[:, None] * factors

    def _slope_limits(self, rows: Array, conf_int: Array) -> Array:
        """The limits of slopes; the gentler in widths, as a step's lies far from its estimate."""
        working = self.working(rows)
        factors, axes = working.sum(axis=1), 1.0 * (working != 0)
        roots = self._critical_roots(conf_int, *self._units_and_df(rows))
        roots = np.copysign(roots, axes @ self.maximum.point)
        plain, bent = (self._recoded(ByIntercept.of, widths) for widths in (False, True))
        assert isinstance(bent.likelihood, ByWidth)
        gentle = bent.likelihood.slopes(_one_side(bent, axes, -roots)[:, None] * axes).sum(axis=1)
        return factors[:, None] * np.column_stack([gentle, _one_side(plain, axes, roots)])

    def _involves(self, rows: Array) -> Array:
        """Whether each row involves a location, and a slope."""
        working, blocks = self.working(rows), self.likelihood.layout.blocks
        parts = (working[:, blocks.get(kind, slice(0))] for kind in (LOCATION, SLOPE))
        return np.column_stack([part.any(axis=1) for part in parts])

    def _split(self, rows: Array) -> Iterator[tuple[Solution, Array]]:
        involves = self._involves(rows)
        for kind in np.unique(involves, axis=0):
            yield self._sparing(*kind), (involves == kind).all(axis=1)

    def _sparing(self, location: bool, slope: bool) -> Solution:
        """The solution with the locations, or the slopes, kept as they are."""
        relocation = None if location else ByIntercept.of if slope else on_axis
        return self._recoded(relocation, not slope)

    @cached_property
    def _versions(self) -> dict[tuple[Relocation | None, bool], Solution]:
        return {}

    def _recoded(self, relocation: Relocation | None, widths: bool) -> Solution:
        if (relocation, widths) in self._versions:
            return self._versions[relocation, widths]
        linked, point = self.likelihood, self.maximum.point
        if relocation is not None:
            linked, point = relocation(linked, point)
        by_width, stretch = ByWidth.of(linked, linked), np.ones(point.size)
        if widths:
            point = by_width.encode(point)
            stretch[by_width.columns] = by_width.decode(point)[1]
        # It only sizes the profiler's steps, for which a variance beside a step is far too small.
        least = np.eye(point.size) / (1e4 + linked.levels.trials.sum())
        self._versions[relocation, widths] = solution = replace(
            Solution(**{field.name: getattr(self, field.name) for field in fields(self)}),
            likelihood=by_width if widths else linked,
            maximum=self.maximum._replace(point=point),
            known_covariance=self.covariance / np.outer(stretch, stretch) + least,
        )
        return solution


def _one_side(solution: Solution, working: Array, roots: Array) -> Array:
    assert solution.likelihood is not None
    quantity = Linear(working[:, None])
    top = solution.likelihood, solution.maximum, solution._runners_up
    [(_, peak, _)] = profile.peaks(*top, quantity)
    return profile.limits(peak, quantity, roots, solution._scales(working))
