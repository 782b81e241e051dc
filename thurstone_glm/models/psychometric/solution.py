"""Tests and limits of coefficients, each found in the coordinates that suit it."""

from collections import defaultdict
from collections.abc import Iterator
from dataclasses import fields, replace
from functools import cached_property

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.restriction import Linear, Smooth
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric.by_width import ByWidth
from thurstone_glm.models.psychometric.covariance import covariance_factors
from thurstone_glm.models.psychometric.form import Form
from thurstone_glm.models.psychometric.identify import diagnose
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS, Table, dense
from thurstone_glm.models.psychometric.limits.outermost import outermost
from thurstone_glm.models.psychometric.limits.recoded import ByIntercept, on_axis
from thurstone_glm.models.psychometric.limits.slopes import slope_limits
from thurstone_glm.models.psychometric.limits.thresholds import threshold_limits
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.nested import maximum_without
from thurstone_glm.models.psychometric.quantities import Crossing
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.small_sample import SmallSample
from thurstone_glm.models.psychometric.survey import is_rugged, survey
from thurstone_glm.models.psychometric.task import Task


class CurveSolution(Solution):
    """A solution that recodes whichever of location and slope a question leaves alone.

    A row that is just one curve's location or slope has the limits of that curve's.
    """

    likelihood: Linked
    bartlett: SmallSample | None

    def coefficients(self) -> Array:
        """Every parameter's estimate and standard error, without an identity matrix of them all."""
        to_params, _, aliased = self.coordinates
        table = np.column_stack([self.params, self._spread(to_params)])
        unusual = (abs(to_params) @ self.undetermined.any(axis=1) > 0) | aliased.any(axis=1)
        rows = 1.0 * (np.flatnonzero(unusual)[:, None] == np.arange(unusual.size))
        table[unusual] = np.column_stack([self.estimates(rows), self.standard_errors(rows)])
        return table

    def only(self, curves: Array) -> CurveSolution:
        """The solution for some curves that share nothing with the rest."""
        if curves.size == len(self.likelihood.layout.offset):
            return self
        part, kept = self.likelihood.only(curves)
        point, layout = self.maximum.point[kept], part.layout
        return replace(
            self,
            coordinates=layout.coordinates,
            maximum=self.maximum._replace(point=point, value=part.value(point[None])[0]),
            likelihood=part,
            boundary=diagnose(part, point).boundary,
            bartlett=self.bartlett and SmallSample(layout, self.bartlett.factors[curves]),
        )

    def _parts(self, involved: Array) -> Iterator[tuple[CurveSolution, Array]]:
        """The least solutions that have the working parameters `involved` in each question."""
        layout, questions = self.likelihood.layout, defaultdict(list)
        for question, row in enumerate(involved):
            families = layout.families[layout.anchors[row]] if row.any() else layout.families
            questions[frozenset(families.tolist())].append(question)
        for wanted, members in questions.items():
            yield self.only(np.flatnonzero(np.isin(layout.families, [*wanted]))), np.array(members)

    def limits(self, rows: Array, conf_int: Array | float) -> Array:
        found, levels = np.empty((len(rows), 2)), np.broadcast_to(conf_int, len(rows))
        # Single curves are profiled one by one anyway, and sooner in one batch.
        working = self.working(rows)
        batch = (self._sole_kinds(working) >= 0) & self.likelihood.layout.separable
        for part, members in self._parts((working != 0) | batch[:, None]):
            found[members] = part._linked_limits(rows[members], levels[members])
        return found

    def _sole_kinds(self, working: Array) -> Array:
        """LOCATION or SLOPE for each row that is just one curve's, or else −1."""
        layout = self.likelihood.layout
        kinds = layout.kinds[np.abs(working).argmax(axis=1)]
        sole = (np.count_nonzero(working, axis=1) == 1) & np.isin(kinds, list(layout.cells))
        return np.where(sole & (kinds <= SLOPE), kinds, -1)

    def _linked_limits(self, rows: Array, levels: Array) -> Array:
        working, layout = self.working(rows), self.likelihood.layout
        found, kinds = np.empty((len(rows), 2)), self._sole_kinds(working)
        for kind in (LOCATION, SLOPE):
            if (members := np.flatnonzero(kinds == kind)).size:
                columns = np.nonzero(working[members])[1]
                curves, gains = layout.anchors[columns], working[members, columns]
                limits = self.curve_limits(kind, curves, levels[members])
                moves = (limits.T - layout.offset[curves, kind]) / layout.units[columns]
                found[members] = np.sort((gains * moves + rows[members] @ self.coordinates.shift).T)
        rest = np.flatnonzero(kinds < 0)
        for solution, members in self._split(rows[rest], np.zeros(rest.size, dtype=bool)):
            found[rest[members]] = solution.limits(rows[rest[members]], levels[rest[members]])
        return found

    def signed_roots(self, rows: Array, nulls: Array) -> tuple[Array, Array]:
        roots = np.empty(len(rows))
        for part, members in self._parts(self.working(rows) != 0):
            roots[members] = part._linked_roots(rows[members], nulls[members])
        return roots, np.full(len(rows), np.inf)

    def _linked_roots(self, rows: Array, nulls: Array) -> Array:
        linked, working = self.likelihood, self.working(rows)
        roots = np.full(len(rows), np.nan)
        if self.size < MANY_PARAMETERS and is_rugged(linked, self.maximum.point[None])[0]:
            # Under a mere penalty, steps that are to be equal could lie either side of a level.
            lost = np.array([self._lost(*test) for test in zip(rows[:, None], nulls, strict=True)])
            lost /= self._inflation(working[:, None])
            roots = np.sign(self.estimates(rows) - nulls) * np.sqrt(lost)
        left = np.isnan(roots)
        if linked.sigmoid.logarithmic and LOCATION in linked.layout.blocks:
            # No curve has a location of 0, so there is nothing to test.
            locations = working[:, linked.layout.blocks[LOCATION]]
            left &= ((locations > 0).sum(axis=1) < (working != 0).sum(axis=1)) | (nulls > 0)
        rest = np.flatnonzero(left)
        for solution, members in self._split(rows[rest], nulls[rest] == 0):
            some = rest[members]
            roots[some] = solution.signed_roots(rows[some], nulls[some])[0]
        return roots

    def joint_deviance(self, rows: Array, nulls: Array) -> tuple[float, int]:
        if not np.isnan(lost := self._lost(rows, nulls)):
            return lost, len(self.independent(rows, nulls)[0])
        location, slope = map(bool, self._involves(rows).T.sum(axis=1))
        return self._sparing(location, slope, not np.any(nulls)).joint_deviance(rows, nulls)

    def _lost(self, rows: Array, nulls: Array) -> float:
        """The likelihood-ratio statistic by a fit of the smaller model; NaN if there is none."""
        working = self.working(rows)
        working = working[working.any(axis=1)]
        value = np.nan if np.any(nulls) else maximum_without(self.likelihood, working)
        return float(np.maximum(2 * (self.maximum.value - value), 0))

    def curve_limits(self, kind: int, curves: Array, conf_int: Array | float) -> Array:
        """The limits of these curves' locations or slopes, whose formula has cells."""
        linked, point = self.likelihood, self.maximum.point
        working = linked.layout.matrix[4 * curves + kind]
        roots = self.roots(working, conf_int)
        if kind == SLOPE:
            return slope_limits(linked, point, curves, roots)
        location = Crossing(linked.sigmoid, float(linked.sigmoid(np.zeros(1))[0]), relative=True)
        return threshold_limits(linked, point, location, curves, self.errors(working), roots)

    def roots(self, working: Table, conf_int: Array | float) -> Array:
        """The likelihood roots that bound the intervals of these functions."""
        factors = np.ones(working.shape[0]) if self.bartlett is None else self.bartlett.of(working)
        return ndtri((1 + np.asarray(conf_int)) / 2) * np.sqrt(factors)

    def errors(self, working: Table) -> Array:
        """Standard errors, with rates that are on a bound held there; NaN at a step."""
        errors = self._spread(working)
        if self.boundary is not None:
            moved = np.flatnonzero(abs(working) @ self.boundary.directions.any(axis=1))
            errors[moved[self.boundary.loadings(dense(working[moved])).any(axis=1)]] = np.nan
        return errors

    @cached_property
    def _factors(self) -> tuple[Table, Array]:
        return covariance_factors(self.likelihood, self.maximum.point, self.undetermined)

    @cached_property
    def covariance(self) -> Array:
        own, shared = self._factors
        return dense(own @ own.T) + shared @ shared.T

    def _spread(self, working: Table) -> Array:
        own, shared = (((working @ factor) ** 2).sum(axis=1) for factor in self._factors)
        return np.sqrt(own + shared)

    def _involves(self, rows: Array) -> Array:
        """Whether each row involves a location, and a slope."""
        kinds = self.likelihood.layout.kinds
        return (self.working(rows) != 0) @ (kinds[:, None] == [LOCATION, SLOPE])

    def _split(self, rows: Array, zero: Array) -> Iterator[tuple[Solution, Array]]:
        """The solutions that suit the rows, of which some are to be held at `zero`."""
        kinds = np.column_stack([self._involves(rows), zero])
        for kind in np.unique(kinds, axis=0):
            yield self._sparing(*kind), (kinds == kind).all(axis=1)

    def _sparing(self, location: bool, slope: bool, zero: bool) -> Solution:
        """The solution with the locations, or the slopes, kept as they are."""
        linked, point = self.likelihood, self.maximum.point
        if not location:
            linked, point = ByIntercept.of(linked, point, zero) if slope else on_axis(linked, point)
        by_width, stretch = ByWidth.of(linked, linked), np.ones(point.size)
        if not slope:
            point = by_width.encode(point)
            stretch[by_width.columns] = by_width.derivatives(point)[1]
        # It only sizes the profiler's steps, for which a variance beside a step is far too small.
        least = np.eye(point.size) / (1e4 + linked.levels.trials.sum())
        return replace(
            _Recoded(**{field.name: getattr(self, field.name) for field in fields(self)}),
            likelihood=linked if slope else by_width,
            maximum=self.maximum._replace(point=point),
            known_covariance=self.covariance / np.outer(stretch, stretch) + least,
        )


class _Recoded(Solution):
    """A solution whose limits and tests are checked by a survey."""

    likelihood: Form

    def _limits(self, quantity: Linear | Smooth, scales: Array, roots: Array) -> Array:
        points = np.tile(self.maximum.point, (roots.size, 1))
        top = np.full(roots.size, self.maximum.value)
        return outermost(self.likelihood, points, top, quantity, roots, scales)

    def _deviances(self, working: Array, targets: Array, scales: Array) -> Array:
        quantity, zeros = Linear(working), np.zeros(len(working))
        seeds = np.tile(self.maximum.point, (len(working), 1, 1))
        best = survey(Task.holding(self.likelihood, quantity, targets, scales), seeds)[0][:, 0]
        peak = profile.Peak(self.likelihood, best, self.maximum.value + zeros)
        return profile.deviances(peak, quantity, targets, scales)
