"""The beta-binomial likelihood of judges within cells."""

import copy
from functools import cached_property
from math import log1p
from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary
from thurstone_glm.fitting.cells import CellLikelihood, CellTerms
from thurstone_glm.fitting.likelihood import Likelihood
from thurstone_glm.fitting.maximise import Maximum
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.rivals import CellGuesses, cliffs
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.betabin.sequences import blocks
from thurstone_glm.models.binomial import guess_cells, has_kink, link_extremes

_OFF_THE_FLOOR = 0.2
_GOOD_DPRIME = 2.0
_MOST_GOOD_CELLS = 10
_FEW_JUDGES = 20
_SHARES = np.array([0, 0.15, 0.35, 0.6, 0.85, 1])  # of the working range of γ
_LEVEL = 0.15  # of log-likelihood
_WITHIN_REACH = 12.0  # of log-likelihood: a start any lower leads to no higher maximum


class Outcomes(NamedTuple):
    """The distinct results of judges, and how many judges had each."""

    cells: Array
    correct: Array
    trials: Array
    judges: Array  # (outcomes,) or, for a batch of studies, (batch, outcomes)

    @classmethod
    def tally(cls, cells: Array, correct: Array, trials: Array) -> Outcomes:
        """The outcomes of judges given one by one."""
        columns = cells, correct.astype(int), trials.astype(int)
        shape = tuple(column.max() + 1 for column in columns)
        keys, judges = np.unique(np.ravel_multi_index(columns, shape), return_counts=True)
        cells, correct, trials = np.unravel_index(keys, shape)
        return cls(cells, correct, trials, judges * 1.0)

    def total(self, values: Array) -> Array:
        """Each cell's sum over its judges; for a batch, over all its studies."""
        judges = self.judges if self.judges.ndim == 1 else self.judges.sum(axis=0)
        return np.bincount(self.cells, values * judges)


class BetaBinomialLikelihood(CellLikelihood):
    """Its one extra working parameter is the log of the variance inflation, 1 + (n − 1)γ.

    Here n is the number of replicates behind a typical trial, so the parameter is well scaled
    however many there are. It is bounded by γ = 0 and γ = 1.
    """

    _searched: tuple[Array, Array] | None = None  # the last point to have rivals, and its curvature

    def __init__(
        self, link: ThurstoneLink, predictor: Predictor, outcomes: Outcomes, corrected: bool
    ) -> None:
        self.link, self.outcomes, self.corrected = link, outcomes, corrected
        cells, correct, trials, _ = outcomes
        self._blocks = list(blocks(cells, correct, trials, link.chance * corrected))
        self.floored = not link.signed
        self.kinked = has_kink(link)
        self.extremes = link_extremes(link)
        self.correct, self.wrong = outcomes.total(correct), outcomes.total(trials - correct)
        self.rising, self.falling = self.wrong == 0, (self.correct == 0) & (not self.floored)

        totals = self.correct + self.wrong
        self._other_replicates = max(outcomes.total(trials**2).sum() / totals.sum() - 1, 1)
        self.extra_bounds = np.array([[0], [log1p(self._other_replicates)]])
        rates = (self.correct / totals)[cells]
        squares = outcomes.total((correct - trials * rates) ** 2).sum()
        self._inflation = max((squares + 1) / (self.correct @ (self.wrong / totals) + 1), 1)
        # Guessing dilutes the spread of pd, by the share of correct answers that are guesses.
        known = max(1 - link.chance * corrected * totals.sum() / max(self.correct.sum(), 1), 0.25)
        spread = log1p((self._inflation - 1) / known)
        self.extra_starts = np.array([[min(max(spread, 0.05), 0.9 * self.extra_bounds[1, 0])]])
        self.use(predictor)

    @cached_property
    def guesses(self) -> CellGuesses:  # type: ignore[override]
        outcomes = self.outcomes
        dprimes, weights, _ = guess_cells(self.link, self.correct, self.wrong)
        # One good judge can lift a cell whose total is below chance.
        hopeful = outcomes.total(outcomes.correct > self.link.chance * outcomes.trials) > 0
        return CellGuesses(dprimes, weights / self._inflation, hopeful)

    def gamma(self, working: Array) -> Array:
        """γ at these values of the extra parameter."""
        gamma = np.expm1(np.maximum(working, 0)) / self._other_replicates
        return np.where(working < self.extra_bounds[1, 0], np.minimum(gamma, 1), 1.0)

    def gamma_slope(self, working: Array) -> Array:
        """The first derivative of `gamma`, which is also its second."""
        return np.exp(working) / self._other_replicates

    def beta_means(self, dprimes: Array, order: int = 2) -> list[Array]:
        """The beta variable's mean, its complement, and its first `order` derivatives by d′."""
        logs = self.link.log_probabilities(dprimes, order)
        pc, miss = np.exp(logs[0])
        figures = [miss, *(pc * logs[1:, 0])]
        if order == 2:
            figures[2] = figures[2] + figures[1] * logs[1, 0]
        if not self.corrected:
            return [pc, *figures]
        room = 1 - self.link.chance
        return [self.link.discriminators(dprimes), *(figure / room for figure in figures)]

    def cell_sums(self, means: Array, complements: Array, gamma: Array, bends: bool) -> Array:
        """Each cell's total of `Sequences.log_probabilities`, (6 or 3, batch, cells)."""
        sums = np.zeros((6 if bends else 3, *means.shape))
        for members, block in self._blocks:
            logs = block.log_probabilities(means, complements, gamma, bends)
            logs *= self.outcomes.judges[..., members]
            sums[..., block.cells] += np.add.reduceat(logs, block.first_of_cell, axis=2)
        return sums

    def terms(self, dprimes: Array, extras: Array) -> CellTerms:
        means, complements, slope, bend = self.beta_means(dprimes)
        rate = self.gamma_slope(extras)
        sums = self.cell_sums(means, complements, self.gamma(extras), bends=True)
        value, _, by_gamma, _, _, by_gamma_twice = sums.sum(axis=2, keepdims=True)
        return CellTerms(
            value[:, 0],
            sums[1] * slope,
            sums[3] * slope**2 + sums[1] * bend,
            by_gamma * rate,
            (sums[4] * slope * rate)[:, None],
            (by_gamma_twice * rate**2 + by_gamma * rate)[:, None],
        )

    def footprint(self) -> int:
        return super().footprint() + max(block.footprint for _, block in self._blocks)

    def starts(self) -> Array:
        if not self.predictor.saturated:
            return self._lifted(super().starts())
        own = self.link.dprime(self.correct + 0.01, self.correct + self.wrong + 0.02)
        return self._lifted(np.append(own, self.extra_starts)[None])

    def _lifted(self, points: Array) -> Array:
        """The points, moved off a floor on which the likelihood has no slope to climb."""
        if not self.floored:
            return points
        eta, size = self.predictor.eta(points), self.predictor.size
        if self.predictor.saturated:
            points[:, :size] = np.where(eta > AT_FLOOR, eta, _OFF_THE_FLOOR)
        elif (flat := (eta <= AT_FLOOR).all(axis=1)).any():
            level = np.full((1, eta.shape[1]), _OFF_THE_FLOOR)
            points[flat, :size] = self.predictor.nearest(level, np.ones_like(level))
        return points

    def rivals(self, point: Array, thorough: bool) -> Array:
        """Also other γ: all judges may discriminate a little, or a few of them well."""
        shares = _SHARES if thorough else np.array([0, 0.5, 0.95, 1])
        starts = np.tile(point, (len(shares) + 1, 1))
        starts[1:, -1] = shares * self.upper[-1]
        starts[1:] = self._lifted(starts[1:])
        reach = np.full(len(starts), _WITHIN_REACH)
        if self.corrected and self.predictor.saturated:
            # The best fit at γ = 1 is all but known, so it has little to gain by climbing.
            starts[-1, :-1], reach[-1] = self._all_or_nothing, 1
        with np.errstate(all="ignore"):
            values, gradients, curvatures = self.evaluate(starts)
            # The slope in γ once the d′ have followed, as far as their own curvatures tell.
            moves = gradients[:, :-1] / curvatures.diagonal(0, 1, 2)[:, :-1]
            followed = gradients[:, -1] - (curvatures[:, -1, :-1] * moves).sum(axis=1)
            heights = values + (gradients[:, :-1] * moves).sum(axis=1) / 2
        self._searched = point.copy(), curvatures[0]
        # A start that slopes back towards the maximum in hand would only find it again.
        outward = starts[:, -1] - point[-1]
        returning = (gradients[:, -1] * outward < 0) & (followed * outward < 0)
        returning &= (starts[:, :-1] == point[:-1]).all(axis=1) & (values <= values[0])
        hopeful = (values > values[0] - reach) & ~returning & (starts != point).any(axis=1)
        # A nearly level ridge can have a top short of its end, so start on the ridge too.
        level = (np.abs(heights - values[0]) < _LEVEL) & (outward != 0)
        level &= point[-1] in self.extra_bounds
        starts[:, :-1] += np.where(level[:, None], moves, 0)
        hopeful |= level
        # Given γ, cells with a d′ of their own do not compete for a place off the floor.
        if self.predictor.saturated:
            return starts[hopeful]
        return np.vstack([starts[hopeful], super().rivals(point, thorough)])

    def information(self, point: Array) -> Array:
        if self._searched and np.array_equal(point, self._searched[0]):
            return self._searched[1]
        return super().information(point)

    def _rivals(self, point: Array, thorough: bool, margin: float) -> Array:
        others = super()._rivals(point, thorough, margin)
        # In a small panel a limit is far out, where other cells altogether may be on the floor.
        if not thorough and self.outcomes.judges.sum() <= _FEW_JUDGES:
            others = np.vstack([others, super()._rivals(point, True, margin)])
        if not (thorough and len(others)):
            return others
        others = np.vstack([others, self._raised(point), self._ledges(point)])
        # Whether a cell gains by leaving the floor depends on γ, so try a distant one too.
        spreads = np.tile(point, (len(_SHARES), 1))
        spreads[:, -1] = _SHARES * self.upper[-1]
        with np.errstate(all="ignore"):
            values = self.evaluate(spreads).value
        distance = np.abs(spreads[:, -1] - point[-1]) * (values > values.max() - _WITHIN_REACH)
        if distance.max() <= self.upper[-1] / 2:
            return others
        distant = others.copy()
        distant[:, -1] = spreads[distance.argmax(), -1]
        return np.vstack([others, distant])

    @cached_property
    def _all_or_nothing(self) -> Array:
        """The cells' d′ at γ = 1, where only a perfect judge can be a discriminator."""
        outcomes, chance = self.outcomes, self.link.chance
        lucky = chance**outcomes.trials
        share = outcomes.total((outcomes.correct == outcomes.trials) - lucky)
        share = np.clip(share / outcomes.total(1 - lucky), 0, 1)
        return np.minimum(self.link(chance + (1 - chance) * share), self.extremes[1])

    def _raised(self, point: Array) -> Array:
        """The same fit, raised until the nearest floored cell that might gain is off the floor.

        A start that fits the other cells worse would send γ up, and that cell back down.
        """
        eta = self.predictor.eta(point)
        waiting = eta[(eta <= AT_FLOOR) & self.guesses.above_chance]
        if not waiting.size:
            return np.empty((0, point.size))
        raised = eta[None] - waiting.max() + _OFF_THE_FLOOR
        nearest = self.predictor.nearest(raised, np.ones_like(raised), point[:-1])
        return np.append(nearest, point[-1])[None]

    def _ledges(self, point: Array) -> Array:
        """Starts that floor all cells but a few good ones, whatever the others' counts.

        Where judges differ widely, many trials weigh little more than one, and a lucky judge at
        the edge of the design can be the global maximum.
        """
        good = self.correct > (1 + self.link.chance) / 2 * (self.correct + self.wrong)
        if not 0 < good.sum() < min(good.size / 2, _MOST_GOOD_CELLS):
            return np.empty((0, point.size))
        starts = cliffs(self.predictor.matrix, good)
        starts *= _GOOD_DPRIME / (starts @ self.predictor.matrix.T).max(axis=1, keepdims=True)
        return np.column_stack([starts, np.full(len(starts), point[-1])])

    def settle(self, maximum: Maximum) -> tuple[Maximum, Boundary]:
        """Also report γ = 0 wherever that fits as well, as when all judges guess or none errs."""
        maximum, boundary = super().settle(maximum)
        rates = self.correct / (self.correct + self.wrong)
        best_alike = (xlogy(self.correct, rates) + xlogy(self.wrong, 1 - rates)).sum()
        if maximum.point[-1] == 0 or maximum.value > best_alike + 1e-6:
            return maximum, boundary
        binomial = np.append(maximum.point[:-1], 0)
        with np.errstate(all="ignore"):
            value = float(self.evaluate(binomial[None]).value[0])
        if value > maximum.value - 1e-9:
            maximum = maximum._replace(point=binomial, value=value)
        return maximum, boundary

    def take(self, members: Array) -> Likelihood:
        if self.outcomes.judges.ndim == 1:
            return self
        part = copy.copy(self)
        part.outcomes = self.outcomes._replace(judges=self.outcomes.judges[members])
        return part
