"""Where the maxima of single curves may lie: on a coarse grid, or at a step.

Slope trades off against guess and lapse, so a curve's likelihood often has a shallow maximum,
a steep one, and a supremum at a step. Candidates are rows of intercept, slope, guess and lapse.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE, binomial, chances
from thurstone_glm.models.psychometric.solo import STEEPEST, Solo

_WIDTHS = np.array([1.2, 0.45, 0.2, 0.09, 0.035])  # from F = 0.25 to 0.75, over the levels' range
_RANKS = np.linspace(0, 1, 17)
_MOST_LEVELS = 32
_NUMBERS_A_PASS = 200_000
_SATURATED = 1e-15


def _pick(values: Array, columns: Array) -> Array:
    """These columns of each member's row."""
    return values[np.arange(len(values))[:, None], columns]


def _running(counts: Array) -> Array:
    """The sums of the first 0, 1, 2, … levels."""
    return np.concatenate([np.zeros_like(counts[..., :1]), counts.cumsum(axis=-1)], axis=-1)


def _layout(solo: Solo) -> tuple[Array, Array]:
    """The positions with log 0 drawn in to just below the others, and each member's count."""
    position = solo.position
    zero = position < -1e6
    if zero.any():
        lowest = np.where(zero, np.inf, position).min(axis=1, keepdims=True)
        position = np.where(zero, np.where(np.isinf(lowest), 0, lowest - 2), position)
    return position, 1 + (position < position[:, -1:]).sum(axis=1, keepdims=True)


def grid_candidates(solo: Solo) -> tuple[Array, Array]:
    """For each of several slopes, the best curve on a grid: (members, slopes, 4), and its fit."""
    size = max(1, _NUMBERS_A_PASS // (200 * min(solo.position.shape[1], _MOST_LEVELS)))
    count = len(solo.position)
    parts = map(solo.take, np.split(np.arange(count), range(size, count, size)))
    tables, fits = zip(*map(_search_grid, parts), strict=True)
    return np.concatenate(tables), np.concatenate(fits)


def _search_grid(solo: Solo) -> tuple[Array, Array]:
    position, levels = _layout(solo)
    extent = position[:, -1:] - position[:, :1]
    extent = np.where(extent > 0, extent, 3)
    low, middle, high = solo.sigmoid.quantile([0.25, 0.5, 0.75])
    slope = solo.fixed[:, SLOPE, None, None]
    if solo.free[SLOPE]:
        widths = extent * _WIDTHS
        if not solo.free[LOCATION]:
            # A level may lie so near a given location that only it is on the rise.
            nearest = np.abs(position).min(axis=1, keepdims=True)
            widths = np.hstack([widths, np.maximum(2 * nearest, 1e-7)])
        slope = ((high - low) / np.hstack([widths, -widths]))[..., None]
    intercept = np.zeros_like(slope)
    if solo.free[LOCATION]:
        rank = _RANKS * (levels - 1)
        inner = sum(_pick(position, side(rank).astype(int)) for side in (np.floor, np.ceil)) / 2
        beyond = extent * [0.15, 0.5]
        places = np.hstack([position[:, :1] - beyond, inner, position[:, -1:] + beyond])
        intercept = middle - slope * places[:, None]

    success, failure = solo.success, solo.failure
    if position.shape[1] > _MOST_LEVELS:
        edges = np.rint(np.linspace(0, 1, _MOST_LEVELS + 1) * levels).astype(int)
        moment, success, failure = (
            np.diff(_pick(_running(values), edges))
            for values in (position * (success + failure), success, failure)
        )
        position = moment / np.maximum(success + failure, 1e-9)

    shape = intercept.shape
    z = intercept[..., None] + slope[..., None] * position[:, None, None]
    z = z.reshape(shape[0], -1, position.shape[1])
    below, above = solo.sigmoid.tails(z)
    guess, lapse = _rough_rates(solo, below, above, success[..., None], failure[..., None])
    p, q = chances(below, above, guess, lapse)
    fit = (np.log(p) @ success[..., None] + np.log(q) @ failure[..., None]).reshape(shape)
    values = intercept, slope, guess.reshape(shape), lapse.reshape(shape)
    table = np.stack(np.broadcast_arrays(*values), axis=-1)
    if not solo.free[SLOPE]:
        # With one slope, the rival maxima lie at different locations.
        fit = fit.reshape(shape[0], 3 if solo.free[LOCATION] else 1, -1)
        table = table.reshape(*fit.shape, 4)
    best = fit.argmax(axis=2)[..., None]
    return np.take_along_axis(table, best[..., None], 2)[:, :, 0], fit.max(axis=2)


def _rough_rates(
    solo: Solo, below: Array, above: Array, success: Array, failure: Array
) -> tuple[Array, Array]:
    """Guess and lapse for each curve of the grid, by least squares."""
    blank = np.zeros((*below.shape[:2], 1))
    guess, lapse = (solo.fixed[:, k, None, None] + blank for k in (GUESS, LAPSE))
    if not (solo.free[GUESS] or solo.free[LAPSE]):
        return guess, lapse
    # The residual is guess × above − lapse × below − (the share of successes − below).
    trials = success + failure
    aa, bb = (above * above) @ trials + 1e-3, (below * below) @ trials + 1e-3
    ab = (above * below) @ trials
    ay, by = above @ success - ab, bb - below @ success
    least = np.minimum(1 / trials.sum(axis=1, keepdims=True), 0.01)
    if solo.tied:
        rate = np.clip((ay + by) / (aa - 2 * ab + bb), least, 0.45)
        return rate, rate
    if solo.free[GUESS] and solo.free[LAPSE]:
        lapse = np.clip((aa * by + ab * ay) / (aa * bb - ab * ab), least, 0.9)
    if solo.free[GUESS]:
        guess = np.clip((ay + ab * lapse) / aa, least, 0.95 * (1 - lapse))
    if solo.free[LAPSE]:
        lapse = np.clip((by + ab * guess) / bb, least, 0.95 * (1 - guess))
    return guess, lapse


class Steps:
    """Every step that each curve might be, rising and falling.

    A step lies between two levels, or on one, whose proportion it then matches. So its
    likelihood has a closed form. The location must be free; a fixed slope is kept.

    Attributes
    ----------
    fit : ndarray
        (members, steps): log-likelihoods, −inf for the steps that are impossible.
    """

    def __init__(self, solo: Solo) -> None:
        self.solo, (position, levels) = solo, _layout(solo)
        count = position.shape[1]
        # Step k has the levels before `start` on one side, and those from `stop` on the other.
        start, stop = np.arange(2 * count + 1) // 2, np.arange(1, 2 * count + 2) // 2
        sums = _running(np.array([solo.success, solo.failure]))
        left, right = sums[..., start], sums[..., -1:] - sums[..., stop]
        middle = sums[..., stop] - left
        low, on, high = np.concatenate([[left, middle, right], [right, middle, left]], axis=-1)
        low_trials, on_trials, high_trials = (side[0] + side[1] for side in (low, on, high))
        self.direction = np.repeat([1, -1], start.size)
        self.start, self.stop = np.concatenate([start, start]), np.concatenate([stop, stop])

        guess, lapse = (solo.fixed[:, k, None] + 0 * low_trials for k in (GUESS, LAPSE))
        if solo.free[GUESS]:
            guess = low[0] / np.maximum(low_trials, 1)
        if solo.tied:
            guess = lapse = (low[0] + high[1]) / np.maximum(low_trials + high_trials, 1)
        elif solo.free[LAPSE]:
            lapse = high[1] / np.maximum(high_trials, 1)
        span, between = 1 - guess - lapse, self.start == self.stop
        share = (on[0] / np.maximum(on_trials, 1) - guess) / np.maximum(span, 1e-9)
        valid = (span > 1e-9) & (self.stop <= levels)
        valid &= between | ((share > 1e-9) & (share < 1 - 1e-9))
        if not solo.free[SLOPE]:
            valid &= self.direction * solo.fixed[:, SLOPE, None] > 0
        self.share, self.guess, self.lapse = np.where(between | ~valid, 0.5, share), guess, lapse
        # Of equal fits, the simplest: a flat line, then a step between levels.
        fit = 1e-10 * between * (1 + ((low_trials == 0) | (high_trials == 0)))
        for below, side in ((np.zeros(1), low), (self.share, on), (np.ones(1), high)):
            fit += binomial(side[0], side[1], *chances(below, 1 - below, guess, lapse))
        self.fit = np.where(valid, fit, -np.inf)

        self._padded = padded = np.hstack([position[:, :1] - 1, position, position[:, -1:] + 1])
        padded[:, 1:] = np.where(np.arange(count + 1) < levels, padded[:, 1:], padded[:, -1:])

    def best(self, count: int) -> Array:
        """The numbers (members, count) of the steps that fit best."""
        return np.argsort(-self.fit, axis=1, kind="stable")[:, :count]

    def curves(self, chosen: Array) -> tuple[Array, Array]:
        """These steps (members, count, 4), and steep curves near them."""
        solo, start, stop = self.solo, self.start[chosen], self.stop[chosen]
        before, after = _pick(self._padded, start), _pick(self._padded, stop + 1)
        place = np.where(start == stop, (before + after) / 2, _pick(self._padded, stop))
        room = np.maximum(np.minimum(place - before, after - place), 1e-12)
        z = solo.sigmoid.quantile(_pick(self.share, chosen))
        least, most, low, high = solo.sigmoid.quantile([_SATURATED, 1 - _SATURATED, 0.1, 0.9])
        slopes = (max(-least, most) + np.abs(z)) / room, (high - low) / (after - before + 1e-12)

        curves = np.empty((2, *chosen.shape, 4))
        curves[..., SLOPE] = self.direction[chosen] * np.minimum(slopes, STEEPEST)
        if not solo.free[SLOPE]:
            curves[..., SLOPE] = solo.fixed[:, SLOPE, None]
        curves[..., LOCATION] = z - curves[..., SLOPE] * place
        curves[..., GUESS] = _pick(self.guess, chosen)
        curves[..., LAPSE] = _pick(self.lapse, chosen)
        curves[1, ..., GUESS:] = np.maximum(curves[1, ..., GUESS:], 1e-3)
        return curves[0], curves[1]
