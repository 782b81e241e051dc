"""The binomial likelihood of cells under a Thurstonian link."""

import copy
from functools import cache, cached_property

import numpy as np
from scipy.special import gammaln, xlogy

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary
from thurstone_glm.fitting.cells import CellLikelihood, CellTerms
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.ramps import FEW_TRIALS
from thurstone_glm.fitting.restriction import Restriction
from thurstone_glm.fitting.rivals import (
    FEW_CELLS,
    PROFILE_MARGIN,
    SMALL_TABLE,
    STARTS_ALONG_PROFILE,
    CellGuesses,
    across_floor,
    to_floor,
)
from thurstone_glm.fitting.scan import GRID
from thurstone_glm.links import ThurstoneLink


def log_coefficients(correct: Array, wrong: Array) -> Array:
    """The log binomial coefficient of each row."""
    return gammaln(correct + wrong + 1) - gammaln(correct + 1) - gammaln(wrong + 1)


@cache
def link_extremes(link: ThurstoneLink) -> tuple[float, float]:
    """The d′ at which one answer in 10¹³ is correct, and at which one is wrong."""
    return float(link.dprime(1, 1e13)), float(link.dprime(1e13 - 1, 1e13))


@cache
def has_kink(link: ThurstoneLink) -> bool:
    """Whether pc leaves the floor at an angle, as for a directional protocol that is floored."""
    return not link.signed and link.inverse_deriv(1e-9) > 1e-6


def guess_cells(link: ThurstoneLink, correct: Array, wrong: Array) -> CellGuesses:
    """One scoring step for each cell, from its rate shrunk towards the overall one."""
    trials = correct + wrong
    overall = (correct.sum(axis=-1, keepdims=True) + 0.5) / (trials.sum(axis=-1, keepdims=True) + 1)
    rates = (correct + 2 * overall) / (trials + 2) if trials.max() > 1 else overall
    centre = np.maximum(link(rates), -np.inf if link.signed else 0.8)
    up, down = link.log_probabilities(centre, 1)[1]
    weights = -up * down * trials
    step = np.clip((correct * up + wrong * down) / weights, -8, 8)
    return CellGuesses(centre + step, weights, correct > link.chance * trials * (1 + 1e-12))


class BinomialLikelihood(CellLikelihood):
    """Counts of correct and wrong answers, (cells,) or, for a batch of studies, (batch, cells)."""

    def __init__(
        self, link: ThurstoneLink, predictor: Predictor, correct: Array, wrong: Array
    ) -> None:
        self.link, self.correct, self.wrong = link, correct, wrong
        self.floored, self.kinked = not link.signed, has_kink(link)
        self.extremes = link_extremes(link)
        self.rising, self.falling = wrong == 0, (correct == 0) & link.signed
        self.use(predictor)

    @cached_property
    def guesses(self) -> CellGuesses:  # type: ignore[override]
        return guess_cells(self.link, self.correct, self.wrong)

    def terms(self, dprimes: Array, extras: Array) -> CellTerms:
        logs = self.link.log_probabilities(dprimes)
        value, slopes, bends = logs[:, 0] * self.correct + logs[:, 1] * self.wrong
        return CellTerms(value.sum(axis=1), slopes, bends)

    def information(self, point: Array) -> Array:
        """Expected information, as R uses for a GLM."""
        eta = self.predictor.eta(point)
        up, down = self.link.log_probabilities(eta, 1)[1]
        return self.predictor.curvature((-up * down * (self.correct + self.wrong))[None])[0]

    @cached_property
    def _cell_maxima(self) -> tuple[Array, Array]:
        """Each cell's log-likelihood at chance, and at its own best d′."""
        correct, wrong, chance = self.correct, self.wrong, self.link.chance
        rates = np.maximum(correct / (correct + wrong), chance)
        at_chance = correct * np.log(chance) + wrong * np.log1p(-chance)
        return at_chance, xlogy(correct, rates) + xlogy(wrong, 1 - rates)

    def might_give_up(self, value: float | Array) -> Array:
        # Giving a cell up cannot pay if it costs more than the whole lack of fit.
        at_chance, best = self._cell_maxima
        worth = best - at_chance
        return (worth > 1e-12) & (worth < best.sum(axis=-1, keepdims=True) - value + 0.1)

    def contested(self, points: Array, restriction: Restriction | None) -> Array:
        """A maximum clear of the floor is safe if taking any cell there doubles its lack of fit.

        In simulated tables, the most that it grew where a rival won was by a half.
        """
        if not self._cells_compete:
            return np.zeros(len(points), dtype=bool)
        if self.predictor.offset.size > FEW_CELLS:
            return super().contested(points, restriction)
        here, eta = self.evaluate(points), self.predictor.eta(points)
        doubtful = self.might_give_up(here.value[:, None] - PROFILE_MARGIN)
        cells = np.flatnonzero(doubtful.any(axis=0))
        if not cells.size:
            return np.zeros(len(points), dtype=bool)
        curvature = (here if restriction is None else restriction.apply(points, here)).curvature
        moved = to_floor(self.predictor, eta, curvature, cells)
        logs = self.link.log_probabilities(moved, 0)[0]
        there = (logs[0] * self.correct + logs[1] * self.wrong).sum(axis=-1).max(axis=0)
        safe = here.value - there > self._cell_maxima[1].sum(axis=-1) - here.value
        return doubtful.any(axis=1) & ~(safe & (eta > AT_FLOOR).all(axis=1))

    def rivals_of_each(self, points: Array, thorough: bool) -> tuple[Array, Array]:
        """Where a few cells have a d′ each, as in a pair, all members' rivals are made at once."""
        few = self.predictor.saturated and self.predictor.size <= STARTS_ALONG_PROFILE
        if thorough or not (few and self._cells_compete):
            return super().rivals_of_each(points, thorough)
        least = self.evaluate(points).value[:, None] - PROFILE_MARGIN
        owners, cells = np.nonzero(self.might_give_up(least))
        moving = cells[:, None] == np.arange(self.predictor.size)
        others = across_floor(points, self.guesses.dprimes)
        return owners, np.where(moving, others[owners], points[owners])

    def ramp_rivals(self, point: Array, least: float, thorough: bool) -> tuple[Array, bool]:
        predictor, counts = self.predictor, np.array([self.correct, self.wrong])
        scans, few_trials = self.ramps, counts.sum(axis=0).mean() < FEW_TRIALS
        if self.correct.size <= SMALL_TABLE and not few_trials:
            # The other rivals cover a small table of factors, for which a scan is slow.
            scans = [s for s in scans if thorough and (s.exhaustive or not s.levels.any())]
        if not scans:
            return super().ramp_rivals(point, least, thorough)
        # Barely above chance, the maxima are too slight for the usual steps.
        steps = [1 / 8] if least > self._cell_maxima[0].sum() + 0.1 else [1 / 8, 1 / 64]
        grids = [(self.link.log_probabilities(step * GRID, 0)[0], step) for step in steps]
        etas = np.vstack(
            [
                scan.starts(logs, counts, point, least, s, thorough)
                for scan in scans
                for logs, s in grids
            ]
        )
        whole = scans[0].exhaustive and few_trials
        whole |= scans[0].mostly_levels and self.correct.size > FEW_CELLS
        starts = predictor.gradient(etas - predictor.offset) / etas.shape[1]
        return starts, whole and not np.ptp(predictor.offset)

    def fit(
        self, start: Array | None = None, *, maxiter: int = MAX_ITERATIONS
    ) -> tuple[Maximum, Boundary]:
        if not self.predictor.saturated:
            return super().fit(start, maxiter=maxiter)
        point = np.clip(self.link.dprime(self.correct, self.correct + self.wrong), *self.extremes)
        logs = self.link.log_probabilities(point, 0)[0]
        return self.settle(Maximum(point, float(logs[0] @ self.correct + logs[1] @ self.wrong)))

    def pooled(self) -> CellLikelihood:
        # Without a term, the cells that differed only in it may pool into a closed form.
        predictor = self.predictor
        key = predictor.eta(np.sin(1 + np.arange(predictor.size) ** 2)).round(9)
        distinct, cells = np.unique(key, return_inverse=True)
        if len(distinct) > predictor.size or np.ptp(predictor.offset):
            return self
        pooled = (np.bincount(cells, counts) for counts in (self.correct, self.wrong))
        return BinomialLikelihood(self.link, Predictor.identity(predictor.size), *pooled)

    def take(self, members: Array) -> Likelihood:
        if self.correct.ndim == 1:
            return self
        part = copy.copy(self)
        part.correct, part.wrong = self.correct[members], self.wrong[members]
        for derived in ("guesses", "_cell_maxima"):
            vars(part).pop(derived, None)
        return part

    def isolate(self, columns: Array) -> Likelihood | None:
        if not self.predictor.saturated:
            return None
        cells = Predictor.identity(columns.shape[1])
        return BinomialLikelihood(self.link, cells, self.correct[columns], self.wrong[columns])
