"""The multinomial likelihood of ordered answers, under any cut rule."""

import copy
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import log_ndtr

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary
from thurstone_glm.fitting.cells import CellLikelihood, CellTerms
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.rivals import CellGuesses
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.separation import Edges, settle_separation

REFERENCE = -1  # the cell of samples whose d′ is 0
MOST_LOG_SCALE = 5.0
_OUTER_CUT = 1e6
_OFF_THE_FLOOR = 0.5
_PLAINLY_CURVED = 1e-2  # on the way to infinity, the curvature ends far below this
_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)


class Samples(NamedTuple):
    """Answers pooled by their d′ and their thresholds, in the order of the cells."""

    counts: Array  # (samples, categories) or, for a batch of studies, with a first axis more
    cells: Array
    criteria: Array  # which set of thresholds each has
    shifts: Array  # (samples, count): how each extra parameter of this kind moves its percepts


class OrdinalLikelihood(CellLikelihood):
    """The extra parameters are each set of thresholds as steps, any shifts, and any log scale.

    The probability of an answer is a signed sum of Φ at its edges: the cuts on either side of
    it and, if the rule is folded, their mirror images.
    """

    _informed: tuple[Array, Array] | None  # a point and its information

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
        outer = np.zeros(categories + 1)
        outer[0], outer[-1] = -_OUTER_CUT * (not rule.folded), _OUTER_CUT
        self.extra_bounds = np.array([[0.0], [np.inf]]).repeat(extras, axis=1)
        if not (rule.folded or rule.mirrored):
            self.extra_bounds[0, ::steps] = self.extra_bounds[0, self.shift_columns] = -np.inf
        if unequal:
            self.extra_bounds[:, -1] = -MOST_LOG_SCALE, MOST_LOG_SCALE

        sample, answer = np.nonzero(counts if counts.ndim == 2 else counts.any(axis=0))
        self._sample, self._cell = sample, cells[sample]
        self._counts, self._tested = counts[..., sample, answer], self._cell != REFERENCE
        self._first_of_cell = np.searchsorted(self._cell, np.arange(cells[-1] + 1))
        sides = np.array([answer, answer + 1])
        self._edges, self._outer = self.to_cuts[criteria[sample], sides], outer[sides]
        if shifts.size:
            self._edges[..., self.shift_columns] = -shifts[sample] * (self._outer == 0)[..., None]
        if rule.folded:
            self._edges = np.concatenate([self._edges, -self._edges[::-1]])
            self._outer = np.concatenate([self._outer, -self._outer[::-1]])
        # With the answers last, numpy's inner loops are long ones.
        self._edges = np.ascontiguousarray(self._edges.transpose(2, 0, 1))
        self._signs = np.array([[-1.0], [1.0], [-1.0], [1.0]])[: len(self._outer)]
        self.rising = self.falling = np.zeros(cells[-1] + 1, dtype=bool)
        self.extremes = -np.inf, np.inf
        self._guess()
        self.use(predictor)

    def _guess(self) -> None:
        """Read thresholds and d′ off the cumulative shares, for each study."""
        rule, (counts, cells, criteria, _) = self.rule, self.samples
        counts = counts.reshape(-1, *counts.shape[-2:])
        anchors = (cells == REFERENCE) | rule.mirrored
        pooling = criteria == np.arange(len(self.to_cuts))[:, None]
        steps = rule.guess_steps(_cumulative_shares((pooling & anchors) @ counts))
        if steps.shape[2] > 1:
            # Ratings that the reference seldom got leave steps too wide, and Newton overshoots.
            overall = rule.guess_steps(_cumulative_shares(pooling @ counts))
            steps[..., 1:] = np.minimum(steps, 1.2 * overall)[..., 1:]
        self.extra_starts = np.zeros((len(counts), self.to_cuts.shape[2]))
        self.extra_starts[:, : steps[0].size] = steps.reshape(len(counts), -1)
        cuts = (self.to_cuts[:, 1:-1] @ self.extra_starts.T)[criteria].transpose(2, 0, 1)
        below = _cumulative_shares(counts)
        weights = np.ones_like(below) if rule.mirrored else below * (1 - below)
        dprimes = (rule.guess_dprimes(below, cuts) * weights).sum(axis=2) / weights.sum(axis=2)
        trials, first = counts.sum(axis=2), np.searchsorted(cells, np.arange(cells[-1] + 1))
        totals = np.add.reduceat(trials, first, axis=1)
        self._guessed = np.add.reduceat(dprimes * trials, first, axis=1) / totals, totals / 4

    @cached_property
    def guesses(self) -> CellGuesses:  # type: ignore[override]
        dprimes, weights = self._guessed
        # Whether a cell is above chance depends on the thresholds, so any may be.
        return CellGuesses(dprimes[0], weights[0], np.ones_like(self.rising))

    def _standardise(self, dprimes: Array, extras: Array) -> tuple[Array, Array | float]:
        """The edges as standard scores (batch, edges, answers), and 1 over their sd."""
        cuts = extras @ self._edges.reshape(len(self._edges), -1)
        cuts = cuts.reshape(-1, *self._outer.shape) + self._outer
        rate: Array | float = 1 / self.rule.sd
        if self.unequal:
            rate = rate * np.exp(-extras[:, -1:, None] * self._tested)
        return (cuts - (dprimes.take(self._cell, axis=1) * self._tested)[:, None]) * rate, rate

    def terms(self, dprimes: Array, extras: Array) -> CellTerms:
        z, rate = self._standardise(dprimes, extras)
        batch, counts = len(z), self._counts
        logs = _log_mass(z[:, 0::2], z[:, 1::2])
        logs = np.logaddexp(logs[:, 0], logs[:, 1]) if self.rule.folded else logs[:, 0]
        if counts.ndim == 2:
            logs = np.where(counts > 0, logs, 0)

        # Over P: its first and second derivatives by each cut. Those by d′ differ in sign.
        once = np.exp(z * z * -0.5 - (logs + _LOG_ROOT_TWO_PI)[:, None]) * (self._signs * rate)
        twice = z * once * (counts[..., None, :] * -rate)
        edges = self._edges
        if self.unequal:
            edges = np.repeat(edges[None], batch, axis=0)
            edges[:, -1] = -z / rate * self._tested
        by_dprime = -once.sum(axis=1)
        by_extras = np.einsum("...ka,...eka->...ea", once, edges)
        weighted, bent = by_extras * counts[..., None, :], twice[:, None] * edges
        slopes = by_dprime * counts
        cross = -bent.sum(axis=2) - weighted * by_dprime[:, None]
        flat = edges.reshape(*edges.shape[:-2], -1)
        extra_bends = bent.reshape(batch, *flat.shape[-2:]) @ flat.swapaxes(-1, -2)
        extra_bends -= weighted @ by_extras.swapaxes(1, 2)
        if self.unequal:
            # The log scale shrinks every slope of a score, its own among them.
            shrunk = weighted @ self._tested
            cross[:, -1] -= slopes
            extra_bends[:, -1] -= shrunk
            extra_bends[:, :-1, -1] -= shrunk[:, :-1]
        return CellTerms(
            (logs * counts).sum(axis=1),
            self._by_cell(slopes),
            self._by_cell(twice.sum(axis=1) - slopes * by_dprime),
            weighted.sum(axis=2),
            self._by_cell(cross),
            extra_bends,
        )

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
        return super().footprint() + 4 * self._edges.size + 8 * self._outer.size

    def starts(self) -> Array:
        """One start for each study."""
        if not self.predictor.size:
            return self.extra_starts
        dprimes, weights = self._guessed
        if self.floored:
            dprimes = np.maximum(dprimes, _OFF_THE_FLOOR)
        return np.hstack([self.predictor.nearest(dprimes, weights), self.extra_starts])

    def holding(self, dprime: float) -> "OrdinalLikelihood":
        """The likelihood of the thresholds alone, with every cell's d′ at this value."""
        cells = self.predictor.offset.size
        nothing = np.empty((0, 0))
        fixed = Predictor(np.empty((cells, 0)), np.full(cells, dprime), nothing, nothing, nothing)
        return copy.copy(self).use(fixed)

    def rivals(self, point: Array, thorough: bool) -> Array:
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

    def settle(self, maximum: Maximum) -> tuple[Maximum, Boundary]:
        """Also find the thresholds and d′ that run to infinity together."""
        maximum, boundary = super().settle(maximum)
        if self._counts.size == self.samples.counts.size:
            return maximum, boundary
        least = np.linalg.eigvalsh(self.information(maximum.point))[0]
        if least > _PLAINLY_CURVED * (1 + 1e-10 * abs(maximum.value)):
            return maximum, boundary
        return settle_separation(self, maximum, boundary, self._inner_edges(maximum.point))

    def _inner_edges(self, point: Array) -> Edges:
        """The edges that limit an answer's probability, signed so that it grows with them."""
        size = self.predictor.size
        eta = self.predictor.eta(point)
        moving = self._tested & ~(self.floored & (eta < AT_FLOOR))[self._cell]
        dprimes = np.maximum(eta, 0) if self.floored else eta
        scores = self._standardise(dprimes[None], point[None, size:])[0][0, :2] * self._signs[:2]
        cuts = self._edges[:, :2].transpose(1, 2, 0)
        # No percept is smaller than a folded cut at 0, whatever its d′.
        felt = (cuts @ point[size:] > 0) | (not self.floored)
        shifts = -self.predictor.matrix[self._cell] * (moving & felt)[..., None]
        rows = np.concatenate([shifts, cuts], axis=2) * self._signs[:2, None]
        inner = cuts.any(axis=2)
        return Edges(rows[inner], (scores * felt)[inner])

    def take(self, members: Array) -> Likelihood:
        if self._counts.ndim == 1:
            return self
        part = copy.copy(self)
        part._counts, part._informed = self._counts[members], None
        return part


def _cumulative_shares(counts: Array) -> Array:
    """The share of answers below each cut, with a part of an answer in each empty category."""
    running = np.maximum(counts, 0.5 / counts.shape[-1]).cumsum(axis=-1)
    return running[..., :-1] / running[..., -1:]


def _log_mass(low: Array, high: Array) -> Array:
    """log(Φ(high) − Φ(low)), taken in the nearer tail."""
    near = log_ndtr(np.minimum(high, -low))
    return near + np.log(-np.expm1(log_ndtr(np.minimum(low, -high)) - near))
