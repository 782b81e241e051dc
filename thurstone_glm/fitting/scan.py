"""Scans of each level's best height under many ramps, from level to a cliff.

Heights are taken at a level's highest wrong answer, since that can lie neither far above the
floor nor usefully below it, whatever the ramp. All is in steps of d′, usually eighths.
"""

import numpy as np

from thurstone_glm._types import Array

_SLOPES = np.array([1.2, 3.6, 6.4, 10, 16, 24, 36, 56, 88, 144, 280, 720, 3200, 80_000])  # an sd
_HEIGHTS = np.arange(49)
_RISES = np.arange(-48, 73)  # of a cell above its level's highest wrong answer
GRID = np.arange(_RISES[0], _RISES[-1] + _HEIGHTS.size)
_LOOK_UP = np.add.outer(_RISES, _HEIGHTS) - GRID[0]
_STRETCHES, _LIFTS = [0.25, 0.5, 2], [-48, -12, 8, 48]
_WIDEST_RAMP = 128  # that a lift can still reorder
_NUMBERS_A_SCAN, _NUMBERS_A_PIECE = 100_000, 1_000_000
_MOST_DIRECTIONS, _MOST_KINDS, _MOST_STARTS = 500, 10, 8


class Scan:
    """Starts for a search, as each cell's η. `cells` are their covariates, a row each."""

    def __init__(self, cells: Array, levels: Array, counts: Array, logs: Array) -> None:
        self.cells, self.levels, self.counts = cells, levels, counts
        self._tables = logs.take(_LOOK_UP, axis=1)
        self._order = np.argsort(levels)
        self._firsts = np.flatnonzero(np.diff(levels[self._order], prepend=-1))
        self._erring = counts[1:].sum(axis=0) > 0

    def sweep(self, own: Array, least: float) -> Array:
        """The most promising of a few directions, the `own` ramp's among them, at every slope."""
        exhaustive = own.size == 1
        along = self._rises(np.array([[1.0], [-1.0]]) if exhaustive else self._directions(own))
        values = self._values((along[:, None] * _SLOPES[:, None]).reshape(-1, along.shape[1]))
        heights, values = _best_heights(values), values.max(axis=2)
        chosen = _promising(values.sum(axis=1).reshape(len(along), -1), least)
        chosen = np.repeat(chosen[:, None], values.shape[1], axis=1)
        if not exhaustive:  # the levels may each have a slope of their own
            chosen = np.vstack([chosen, values.round(6).argmax(axis=0)])
        chosen = chosen[:, self.levels]
        direction, slope = np.divmod(chosen, _SLOPES.size)
        rises = np.take_along_axis(along, direction, axis=0) * _SLOPES[slope]
        return heights[chosen, self.levels] + rises

    def vary(self, own: Array, least: float) -> Array:
        """The `own` ramp stretched, or with one kind of cell lifted or sunk, such as a product."""
        own = own / max(np.ptp(self.cells @ own) / _WIDEST_RAMP, 1)
        key = (self.cells @ np.sqrt(2 + np.arange(own.size))).round(6)
        kinds = self.cells[np.unique(key, return_index=True)[1]]
        squares = (kinds**2).sum(axis=1, keepdims=True)
        units = (kinds / squares.clip(1e-9))[np.argsort(-squares[:, 0])[:_MOST_KINDS]]
        lifted = own + np.multiply.outer(_LIFTS, units).reshape(-1, own.size)
        rises = self._rises(np.vstack([np.outer(_STRETCHES, own), lifted]))
        values, levels = self._values(rises), self._firsts.size
        totals = values.max(axis=2).sum(axis=1)
        best = np.argsort(-totals)[: max(levels, 12)]
        best = best[totals[best] > least - 6 - levels / 2]
        return rises[best] + _best_heights(values[best])[:, self.levels]

    def relevel(self, own: Array, eta: Array) -> Array:
        """`eta` with some levels moved to another peak of theirs that is nearly as high."""
        rises = self._rises(own[None])
        now, values = (eta - rises[0])[self._order[self._firsts]], self._values(rises)[0]
        here = np.abs(_HEIGHTS - now.clip(0, _HEIGHTS[-1])[:, None]) <= 1
        others = np.where(_peaks(values)[0] & ~here, values, -np.inf)
        # Rounded, so that levels with the same answers move together.
        gains = (others.max(axis=1) - np.where(here, values, -np.inf).max(axis=1)).round(6)
        bars = np.unique(gains[gains > -1])[::-1][:5, None]
        moving = np.vstack([gains == bars, gains >= bars[1:], gains > 0])
        # Close to the floor a peak can be slighter than a step, so both sides are tried.
        low = np.where(now < 1, [np.ones(now.size), np.minimum(now, 0)], now)
        heights = np.vstack([np.where(moving, others.argmax(axis=1), now), low])
        return rises + heights[(heights != now).any(axis=1)][:, self.levels]

    def _rises(self, ramps: Array) -> Array:
        """How far each cell lies beyond its level's highest wrong answer, (ramps, cells)."""
        along = ramps @ self.cells.T
        erring = np.where(self._erring, along, along.min())[:, self._order]
        return along - np.maximum.reduceat(erring, self._firsts, axis=1)[:, self.levels]

    def _values(self, rises: Array) -> Array:
        """Each level's log-likelihood at each height, (ramps, levels, heights)."""
        ramps, levels = len(rises), self._firsts.size
        if ramps > 1 and max(rises.size, ramps * levels * _RISES.size) > _NUMBERS_A_PIECE:
            return np.concatenate([self._values(half) for half in np.array_split(rises, 2)])
        places = np.clip(rises, _RISES[0], _RISES[-2]) - _RISES[0]
        bins = places.astype(int)
        beyond = places - bins
        bins += (np.arange(ramps)[:, None] * levels + self.levels) * _RISES.size
        values = np.zeros((ramps * levels, _HEIGHTS.size))
        for answers, table in zip(self.counts, self._tables, strict=True):
            # Sharing answers between the two nearest steps interpolates the table.
            upper = answers * beyond
            tally = np.bincount(bins.ravel(), (answers - upper).ravel(), len(values) * _RISES.size)
            np.add.at(tally[1:], bins.ravel(), upper.ravel())
            values += tally.reshape(len(values), -1) @ table
        return values.reshape(ramps, levels, -1)

    def _directions(self, own: Array) -> Array:
        """The `own` direction and its reverse, the best for cliffs, and some at random."""
        pool = int(np.clip(_NUMBERS_A_SCAN // self.levels.size, 4, _MOST_DIRECTIONS))
        rng = np.random.default_rng(0)  # fixed, so that the same data give the same fit
        directions = rng.standard_normal((pool, own.size)) / np.sqrt(own.size)
        own = _unit(own + 1e-9 * directions[0])
        directions[::2] = own + 0.6 * directions[::2]
        directions[:2] = own, -own
        cliffs = directions = _unit(directions)
        for spread in np.array([1, 0.7, 0.5]) / np.sqrt(own.size):
            cliffs = self._best_cliffs(cliffs, max(pool // 40, 1))
            near = np.repeat(cliffs, 9, axis=0)
            near += spread * rng.standard_normal(near.shape) * rng.random((len(near), 1))
            cliffs = np.vstack([cliffs, _unit(near)])
        count = max(min(pool // 30, 100 // self._firsts.size), 2)
        return np.vstack([directions[:count], self._best_cliffs(cliffs, count // 2)])

    def _best_cliffs(self, directions: Array, count: int) -> Array:
        """The directions that put most correct answers beyond all of their level's wrong ones."""
        lifted = (self._rises(directions) > 0) @ self.counts[0]
        return directions[np.argsort(-lifted, kind="stable")[:count]]


def _best_heights(values: Array) -> Array:
    # On the floor a level would stay put, though a slight rise might be better.
    return np.maximum(values.argmax(axis=-1), 1)


def _unit(vectors: Array) -> Array:
    return vectors / np.linalg.norm(vectors, axis=-1, keepdims=True)


def _peaks(values: Array) -> tuple[Array, Array]:
    """Where each row has a peak or begins a high plateau, and where it is not on a plateau."""
    gains = np.diff(values, prepend=-np.inf, append=-np.inf)
    return (gains[:, :-1] > 1e-6) & (gains[:, 1:] <= 1e-6), np.abs(gains[:, :-1]) > 1e-6


def _promising(totals: Array, least: float) -> Array:
    """The flat indices of the best of `totals` (directions, slopes), one for each plateau."""
    peaks, sloping = _peaks(totals)
    # A slope between two of those scanned can be better than either, most so at a peak.
    hopes = np.where(sloping, totals + np.where(peaks, 3, 1), -np.inf).ravel()
    best = np.argsort(-hopes)[:_MOST_STARTS]
    return best[hopes[best] > least]
