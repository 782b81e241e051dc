"""A scan of the ramps that a covariate can make, from level to a cliff.

Single trials on a covariate leave many maxima: each level of a factor can leave the floor at its
own place. But at a given slope the levels part, and each one's best height is a search along a
line. Heights are taken at a level's highest wrong answer, since that can lie neither far above
the floor nor usefully below it, whatever the slope.
"""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor

# All in steps of d′.
_SLOPES = np.array([1.2, 3.6, 6.4, 10, 16, 24, 36, 56, 88, 144, 280, 720, 3200, 80_000])  # an sd
_HEIGHTS = np.arange(49)
_RISES = np.arange(-48, 73)  # of a cell above its level's highest wrong answer
GRID = np.arange(_RISES[0], _RISES[-1] + _HEIGHTS.size)
FEW_TRIALS = 3  # with fewer in a cell, the best ramp of an exhaustive scan is the maximum
_NUMBERS_A_SCAN = 100_000
_NUMBERS_A_PIECE = 1_000_000
_MOST_DIRECTIONS = 500
_MOST_FACTORS = 2
_MOST_STARTS = 8


class Ramps(NamedTuple):
    """A design taken apart into a factor's levels and the directions left to covariates."""

    basis: Array
    levels: Array  # each cell's
    covariates: Array  # (size, count), orthonormal

    @classmethod
    def of(cls, predictor: Predictor) -> list["Ramps"]:
        """One for each of the largest factors; none without a constant, or with an offset."""
        basis, columns = predictor.basis, predictor.columns
        if basis is None or columns is None or np.ptp(predictor.offset):
            return []

        def spanned(values: Array) -> Array:
            """Whether the design can give each distinct value of a column a d′ of its own."""
            scrambled = np.sin(1 + 7 * values)
            residuals = scrambled - basis @ (basis.T @ scrambled) / len(basis)
            return np.abs(residuals).max(axis=0) < 1e-7

        spreads = np.ptp(columns, axis=0)
        columns = columns[:, spreads > 0] / spreads[spreads > 0]
        columns = columns[:, spanned(columns)]
        factors: list[Array] = []
        while columns.size or not factors:
            alike = spanned(columns + np.pi * columns[:, :1]) | (np.arange(columns.shape[1]) == 0)
            key = (columns[:, alike] * np.sqrt(2 + np.pi * np.arange(alike.sum()))).sum(axis=1)
            factors.append(np.unique(key, return_inverse=True)[1])
            columns = columns[:, ~alike]
        found = []
        for levels in sorted(factors, key=np.max, reverse=True)[:_MOST_FACTORS]:
            if (count := levels.max() + 1) < basis.shape[1] and spanned(levels):
                sums = np.eye(count)[levels].T @ basis
                found.append(cls(basis, levels, np.linalg.svd(sums)[2][count:].T))
        return found

    @property
    def exhaustive(self) -> bool:
        """Whether the scan covers the whole design."""
        return self.covariates.shape[1] == 1

    def starts(self, logs: Array, counts: Array, point: Array, least: float, step: float) -> Array:
        """The η of ramps that might climb to a log-likelihood of `least`, a row each.

        `counts` are (answers, cells) and `logs` their log probabilities at ``step * GRID``. The
        first answer is the one that a high d′ makes sure.
        """
        along = self._scanned(point, counts[0], counts[1:].sum(axis=0))
        tables = logs.take(np.add.outer(_RISES, _HEIGHTS) - GRID[0], axis=1)
        pieces = -(-along.size * _SLOPES.size // _NUMBERS_A_PIECE)
        values = np.concatenate(
            [
                self._values(along[:, None] * slopes[:, None], counts, tables)
                for slopes in np.array_split(_SLOPES, min(pieces, _SLOPES.size))
            ],
            axis=1,
        ).reshape(len(along) * _SLOPES.size, -1, _HEIGHTS.size)
        # On the floor a level would stay put, though a slight rise might be better.
        heights, values = np.maximum(values.argmax(axis=2), 1), values.max(axis=2)
        chosen = _promising(values.sum(axis=1).reshape(len(along), -1), least)
        chosen = np.repeat(chosen[:, None], values.shape[1], axis=1)
        if not self.exhaustive:  # the levels may each have a slope of their own
            chosen = np.vstack([chosen, values.round(6).argmax(axis=0)])
        chosen = chosen[:, self.levels]
        direction, slope = np.divmod(chosen, _SLOPES.size)
        rises = np.take_along_axis(along, direction, axis=0) * _SLOPES[slope]
        return step * (heights[chosen, self.levels] + rises)

    def _values(self, rises: Array, counts: Array, tables: Array) -> Array:
        """Each level's log-likelihood at each height, for `rises` (directions, slopes, cells)."""
        ramps, levels = rises.shape[0] * rises.shape[1], self.levels.max() + 1
        bins = np.rint(np.clip(rises, _RISES[0], _RISES[-1])).astype(int).reshape(ramps, -1)
        bins += (np.arange(ramps)[:, None] * levels + self.levels) * _RISES.size - _RISES[0]
        values = np.zeros((ramps * levels, _HEIGHTS.size))
        for answers, table in zip(counts, tables, strict=True):
            tally = np.bincount(bins.ravel(), np.tile(answers, ramps), len(values) * _RISES.size)
            values += tally.reshape(len(values), -1) @ table
        return values.reshape(*rises.shape[:2], levels, -1)

    def _scanned(self, point: Array, correct: Array, wrong: Array) -> Array:
        """The cells' rises along the point's own direction, the best for cliffs, and others."""
        if self.exhaustive:
            return self._rises(np.array([[1.0], [-1.0]]), wrong)
        pool = int(np.clip(_NUMBERS_A_SCAN // self.levels.size, 4, _MOST_DIRECTIONS))
        directions = np.random.default_rng(0).standard_normal((pool, self.covariates.shape[1]))
        own = point @ self.covariates + 1e-9 * directions[0]
        own /= np.linalg.norm(own)
        directions[::2] = own + 0.6 * directions[::2] / np.sqrt(own.size)
        directions[:2] = own, -own
        rises = self._rises(directions / np.linalg.norm(directions, axis=1, keepdims=True), wrong)
        count = max(pool // 30, 2)
        return rises[np.union1d(range(count), np.argsort((rises > 0) @ -correct)[: count // 2])]

    def _rises(self, directions: Array, wrong: Array) -> Array:
        """How far each cell lies beyond its level's highest wrong answer, (directions, cells)."""
        along = self.basis @ (self.covariates @ directions.T)
        floor = along.min()
        tops = [
            along[(self.levels == level) & (wrong > 0)].max(axis=0, initial=floor)
            for level in range(self.levels.max() + 1)
        ]
        return (along - np.array(tops)[self.levels]).T


def _promising(totals: Array, least: float) -> Array:
    """The flat indices of the best of `totals` (directions, slopes), one for each plateau."""
    gains = np.diff(totals, prepend=-np.inf, append=-np.inf)
    peaks = (gains[:, :-1] > 1e-6) & (gains[:, 1:] <= 1e-6)
    # A slope between two of those scanned can be better than either, most so at a peak.
    hopes = np.where(np.abs(gains[:, :-1]) > 1e-6, totals + np.where(peaks, 3, 1), -np.inf).ravel()
    best = np.argsort(-hopes)[:_MOST_STARTS]
    return best[hopes[best] > least]
