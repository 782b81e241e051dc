"""The multinomial likelihood of ordered answers, under any cut rule."""

import copy
from collections.abc import Sequence
from functools import cached_property
from typing import Self

import numpy as np
from scipy.special import xlogy

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary
from thurstone_glm.fitting.cells import CellLikelihood, CellTerms
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.ramps import FEW_TRIALS, Ramps
from thurstone_glm.fitting.rivals import CellGuesses, cliffs
from thurstone_glm.fitting.scan import GRID
from thurstone_glm.models.ordinal import guesses
from thurstone_glm.models.ordinal.closed_form import closed_form
from thurstone_glm.models.ordinal.edges import Answers
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.samples import REFERENCE, Samples
from thurstone_glm.models.ordinal.separation import Edges, settle_separation

_MOST_LOG_SCALE = 5.0
_OUTER_CUT = 1e6
_OFF_THE_FLOOR, _WELL_OFF_THE_FLOOR = 0.5, 1.2
_PLAINLY_CURVED = 1e-2  # on the way to infinity, the curvature ends far below this
_RAMP_STEP = 1 / 8
_ALWAYS_SEARCHED = 2000  # cells
_ENOUGH_INNER, _OTHER_SCALES = 20, np.array([-2.0, 2.0])
_VAST, _MOST_IMBALANCE = 1e5, 1e3
_SIDES, _OUTWARDS = np.array([[0], [1]]), np.array([[-1.0], [1.0]])


class OrdinalLikelihood(CellLikelihood):
    """The extra parameters are each set of thresholds as steps, any shifts, and any log scale."""

    _informed: tuple[Array, Array] | None  # a point and its information
    _evened: Array | None = None  # the answers' counts, with vast samples scaled down

    def __init__(
        self, rule: Rule, predictor: Predictor, samples: Samples, unequal: bool = False
    ) -> None:
        self.rule, self.samples, self.unequal, self.floored = rule, samples, unequal, rule.folded
        counts, cells, criteria, shifts = samples
        categories, sets = counts.shape[-1], criteria.max() + 1
        cuts = rule.cuts_from_steps(categories)
        steps = cuts.shape[1]
        self.shift_columns = slice(sets * steps, sets * steps + shifts.shape[1])
        extras = self.shift_columns.stop + unequal
        # to_cuts[set, c] is the cut below category c; the outer ones are constants.
        self.to_cuts = np.zeros((sets, categories + 1, extras))
        for each in range(sets):
            self.to_cuts[each, 1:-1, each * steps : (each + 1) * steps] = cuts
        self.extra_bounds = np.array([[0.0], [np.inf]]).repeat(extras, axis=1)
        if not (rule.folded or rule.mirrored):
            self.extra_bounds[0, ::steps] = self.extra_bounds[0, self.shift_columns] = -np.inf
        if unequal:
            self.extra_bounds[:, -1] = -_MOST_LOG_SCALE, _MOST_LOG_SCALE
        self._answers = self._given_answers()
        self._first_of_cell = np.searchsorted(self._answers.cell, np.arange(cells[-1] + 1))
        self.rising = self.falling = np.zeros(cells[-1] + 1, dtype=bool)
        self.extremes = -np.inf, np.inf

        first = guesses.first_steps(rule, samples)
        guess = guesses.inverted if predictor.saturated and not shifts.size else guesses.scored
        dprimes, weights = self._guessed = np.atleast_2d(*guess(rule, samples, first @ cuts.T))
        self.extra_starts = np.zeros((len(dprimes), extras))
        self.extra_starts[:, : sets * steps] = first.reshape(len(dprimes), -1)
        # Whether a cell is above chance depends on the thresholds, so any may be.
        self.guesses = CellGuesses(dprimes[0], weights[0], ~self.rising)
        self.use(predictor)

    def _given_answers(self) -> Answers:
        counts, cells, criteria, shifts = self.samples
        _, width, extras = self.to_cuts.shape
        given = counts > 0 if counts.ndim == 2 else counts.any(axis=0)
        sample, answer = np.divmod(np.flatnonzero(given), width - 1)
        constants, sides = np.zeros(width), answer + _SIDES
        constants[0], constants[-1] = -_OUTER_CUT * (not self.floored), _OUTER_CUT
        cuts = self.to_cuts.reshape(-1, extras).T.take(criteria[sample] * width + sides, axis=1)
        cell, outer = cells[sample], constants[sides]
        if shifts.size:
            cuts[self.shift_columns] = -shifts.T[:, None, sample] * (outer == 0)
        if counts.ndim == 2 and counts.max() > _VAST:
            trials = counts.sum(axis=1)
            shrunk = np.minimum(_MOST_IMBALANCE * trials.min() / trials, 1)[sample]
            self._evened = counts[None, sample, answer] * shrunk if shrunk.min() < 1 else None
        return Answers(counts[..., None, sample, answer], cell, cell != REFERENCE, cuts, outer)

    def terms(self, dprimes: Array, extras: Array) -> CellTerms:
        terms = self._answers.terms(self.rule, self.unequal, dprimes, extras)
        value, slopes, bends, extra_slopes, cross, extra_bends = terms
        assert cross is not None
        slopes, bends, cross = map(self._by_cell, (slopes, bends, cross))
        return CellTerms(value, slopes, bends, extra_slopes, cross, extra_bends)

    def _by_cell(self, values: Array) -> Array:
        """Sum over each cell's answers, along the last axis."""
        first = self._first_of_cell
        if len(first) == values.shape[-1] - first[0]:
            return values[..., first[0] :]
        return np.add.reduceat(values, first, axis=-1)

    def information(self, point: Array) -> Array:
        # Settling the maximum and its standard errors ask for the same point.
        if self._informed is None or not np.array_equal(self._informed[0], point):
            with np.errstate(divide="ignore"):
                self._informed = point.copy(), super().information(point)
        return self._informed[1]

    def use(self, predictor: Predictor) -> Self:
        self._informed = None
        return super().use(predictor)

    def footprint(self) -> int:
        return super().footprint() + 3 * self._answers.cuts.size + 24 * self._answers.outer.size

    @cached_property
    def noise(self) -> float:
        """Each answer's log probability has a rounding error, however near 0 it is."""
        return 2e-15 * self.samples.counts.sum(axis=(-2, -1)).max()

    def stages(self) -> Sequence[Likelihood]:
        """A vast sample beside a tiny one makes a narrow, curved valley; so first widen it."""
        return (self,) if self._evened is None else (self._with_counts(self._evened), self)

    def _with_counts(self, counts: Array) -> Self:
        other = copy.copy(self)
        other._answers, other._informed = self._answers._replace(counts=counts), None
        return other

    def starts(self) -> Array:
        """One start for each study."""
        if not self.predictor.size:
            return self.extra_starts
        dprimes, weights = self._guessed
        if self.floored and self.predictor.saturated:
            dprimes = np.maximum(dprimes, _OFF_THE_FLOOR)
        return np.hstack([self.predictor.nearest(dprimes, weights), self.extra_starts])

    def holding(self, dprime: float) -> OrdinalLikelihood:
        """The likelihood of the thresholds alone, with every cell's d′ at this value."""
        cells = self.predictor.offset.size
        nothing = np.empty((0, 0))
        fixed = Predictor(np.empty((cells, 0)), np.full(cells, dprime), nothing, nothing, nothing)
        return copy.copy(self).use(fixed)

    def rivals(self, point: Array, thorough: bool) -> Array:
        if self.unequal:
            return self._other_scales(point)
        if not (self.floored and self.predictor.saturated):
            return super().rivals(point, thorough)
        # The floor has no slope, so a cell that should leave it may be stuck there.
        cells = np.flatnonzero(point[: self.predictor.size] < AT_FLOOR)
        if cells.size and not thorough:
            cells = cells[self.evaluate(point[None]).curvature[0].diagonal()[cells] < 0]
        if not cells.size:
            return np.empty((0, point.size))
        starts = np.tile(point, (2, 1))
        starts[0, cells] = _OFF_THE_FLOOR
        starts[1, cells] = np.maximum(self.guesses.dprimes[cells], 2)
        return starts

    def _other_scales(self, point: Array) -> Array:
        """Few answers between the outer categories may suit a narrow spread or a wide one."""
        inner = self.samples.counts[:, 1:-1].sum(axis=1)
        if np.bincount(self.samples.cells != REFERENCE, inner).min() >= _ENOUGH_INNER:
            return np.empty((0, point.size))
        # The steps between thresholds stretch with the spread, to keep their share of answers.
        starts = point * np.exp(np.outer(_OTHER_SCALES, self.lower == 0))
        starts[:, -1] += _OTHER_SCALES
        return starts

    def _within_reach(self, point: Array, thorough: bool, margin: float) -> tuple[Array, float]:
        """Thresholds that move with the cells can bring even those far off to the floor."""
        cells, least = super()._within_reach(point, thorough, margin)
        if thorough and not cells.size and self.predictor.offset.size <= _ALWAYS_SEARCHED:
            cells = np.argsort(np.abs(self.predictor.eta(point)))
        return cells, least

    def _rivals(self, point: Array, thorough: bool, margin: float) -> Array:
        """Cells on the floor are more of the reference, so each rival has thresholds of its own."""
        starts, samples = super()._rivals(point, thorough, margin), self.samples
        if len(starts) and thorough:
            floored = (self.predictor.eta(starts) < AT_FLOOR)[:, None, samples.cells]
            pooled = samples.pooled(floored | (samples.cells == REFERENCE))
            steps = guesses.steps_at_origin(self.rule, pooled)
            starts[:, self.predictor.size :] = steps.reshape(len(starts), -1)
        return starts

    def ramp_rivals(self, point: Array, least: float, thorough: bool) -> tuple[Array, bool]:
        """Also a level start, and cliffs up to the cells that have only the highest answer."""
        if not thorough:
            return super().ramp_rivals(point, least, thorough)
        predictor, tested = self.predictor, self.samples.by_cell(self.samples.counts.T)
        scans, level = self.ramps, np.full((1, tested.shape[1]), _WELL_OFF_THE_FLOOR)
        etas = np.vstack([level, *(self._scan(scan, tested, point) for scan in scans)])
        starts = predictor.gradient(etas) / etas.shape[1]
        if scans and scans[0].exhaustive and tested.sum(axis=0).mean() < FEW_TRIALS:
            return starts, True
        return np.vstack([starts, cliffs(predictor.matrix, tested[:-1].sum(axis=0) == 0)]), False

    def _scan(self, ramps: Ramps, tested: Array, point: Array) -> Array:
        """The best ramps under two sets of thresholds, between which a maximum's will lie.

        All the answers set them if few cells are off the floor, and the reference's if most are.
        """
        found = []
        for chosen in (True, self.samples.cells == REFERENCE):
            answers = self.samples.pooled(chosen).sum(axis=0)
            cuts = guesses.steps_at_origin(self.rule, answers).cumsum()
            shares = self.rule.probabilities(np.maximum(_RAMP_STEP * GRID, 0), cuts)
            logs = np.log(shares.T + 1e-300)
            found.append(ramps.starts(logs[::-1], tested[::-1], point, -np.inf, _RAMP_STEP))
        return np.vstack(found)

    def fit(
        self, start: Array | None = None, *, maxiter: int = MAX_ITERATIONS
    ) -> tuple[Maximum, Boundary]:
        counts = self.samples.counts
        one_dprime_and_tau = self.predictor.saturated and self.lower.size == 2
        single = one_dprime_and_tau and len(counts) == 2 - self.rule.mirrored
        if not (single and (found := closed_form(self.rule, counts.tolist()))):
            return super().fit(start, maxiter=maxiter)
        if self.floored and not found.dprime:
            counts = counts.sum(axis=0, keepdims=True)
        value = float(xlogy(counts, counts / counts.sum(axis=1, keepdims=True)).sum())
        return super().settle(Maximum(np.array([found.dprime, found.tau]), value))

    def settle(self, maximum: Maximum) -> tuple[Maximum, Boundary]:
        """Also find the thresholds and d′ that run to infinity together."""
        maximum, boundary = super().settle(maximum)
        if self._answers.counts.size == self.samples.counts.size:
            return maximum, boundary
        least = np.linalg.eigvalsh(self.information(maximum.point))[0]
        if least > _PLAINLY_CURVED * (1 + 1e-10 * abs(maximum.value)):
            return maximum, boundary
        return settle_separation(self, maximum, boundary, self._inner_edges(maximum.point))

    def _inner_edges(self, point: Array) -> Edges:
        """The edges that limit an answer's probability, signed so that it grows with them."""
        answers, extras = self._answers, point[self.predictor.size :]
        eta = self.predictor.eta(point)
        moving = answers.tested & ~(self.floored & (eta < AT_FLOOR))[answers.cell]
        dprimes = np.maximum(eta, 0) if self.floored else eta
        scores = answers.scores(self.rule, self.unequal, dprimes[None], extras[None])[0][0, :2]
        cuts = answers.cuts.transpose(1, 2, 0)
        # No percept is smaller than a folded cut at 0, whatever its d′.
        felt = (cuts @ extras > 0) | (not self.floored)
        shifts = -self.predictor.matrix[answers.cell] * (moving & felt)[..., None]
        rows = np.concatenate([shifts, cuts], axis=2) * _OUTWARDS[..., None]
        inner = cuts.any(axis=2)
        return Edges(rows[inner], (scores * _OUTWARDS * felt)[inner])

    def take(self, members: Array) -> Likelihood:
        if self.samples.counts.ndim == 2:
            return self
        return self._with_counts(self._answers.counts[members])
