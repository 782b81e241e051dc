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
_NEAR_STEPS = 3


def _pick(values: Array, columns: Array) -> Array:
    """These columns of each member's row."""
    return values[np.arange(len(values))[:, None], columns]


def _running(counts: Array) -> Array:
    """The sums of the first 0, 1, 2, … levels."""
    return np.concatenate([np.zeros((len(counts), 1)), counts.cumsum(axis=1)], axis=1)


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
    parts = [
        _search_grid(solo.take(part))
        for part in np.split(np.arange(count), range(size, count, size))
    ]
    return np.concatenate([part[0] for part in parts]), np.concatenate([part[1] for part in parts])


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
            widths = np.hstack([widths, np.maximum(2 * nearest, 1e-6)])
        slope = ((high - low) / np.hstack([widths, -widths]))[..., None]
    intercept = np.zeros_like(slope)
    if solo.free[LOCATION]:
        rank = _RANKS * (levels - 1)
        inner = (
            _pick(position, np.floor(rank).astype(int)) + _pick(position, np.ceil(rank).astype(int))
        ) / 2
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
    z = (intercept[..., None] + slope[..., None] * position[:, None, None]).reshape(
        shape[0], -1, position.shape[1]
    )
    below, above = solo.sigmoid.tails(z)
    guess, lapse = _rough_rates(solo, below, above, success[..., None], failure[..., None])
    p, q = chances(below, above, guess, lapse)
    fit = (np.log(p) @ success[..., None] + np.log(q) @ failure[..., None]).reshape(shape)
    table = np.stack(
        [intercept, np.broadcast_to(slope, shape), guess.reshape(shape), lapse.reshape(shape)],
        axis=-1,
    )
    if not solo.free[SLOPE]:
        # With one slope, the rival maxima lie at different locations.
        table, fit = (
            table.reshape(shape[0], 3 if shape[2] > 1 else 1, -1, 4),
            fit.reshape(shape[0], 3 if shape[2] > 1 else 1, -1),
        )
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
    aa, ab, bb = (
        (above * above) @ trials + 1e-3,
        (above * below) @ trials,
        (below * below) @ trials + 1e-3,
    )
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


def step_candidates(solo: Solo) -> tuple[Array, Array]:
    """The best step (members, 4), and steep curves (members, count, 4) near the best few.

    A step lies between two levels, or on one, whose proportion it then matches. So its
    likelihood has a closed form. The location must be free; a fixed slope is kept.
    """
    position, levels = _layout(solo)
    count = position.shape[1]
    # Candidate k has the levels before `start` on one side, and those from `stop` on the other.
    start, stop = np.arange(2 * count + 1) // 2, np.arange(1, 2 * count + 2) // 2
    sides = []
    for counts in (solo.success, solo.failure):
        sums = _running(counts)
        left, right = sums[:, start], sums[:, -1:] - sums[:, stop]
        on = sums[:, stop] - sums[:, start]
        sides.append((np.hstack([left, right]), np.hstack([on, on]), np.hstack([right, left])))
    (low_success, on_success, high_success), (low_failure, on_failure, high_failure) = sides
    low, on, high = low_success + low_failure, on_success + on_failure, high_success + high_failure
    direction = np.repeat([1, -1], start.size)
    start, stop = np.tile(start, 2), np.tile(stop, 2)

    guess, lapse = (solo.fixed[:, k, None] + np.zeros_like(low) for k in (GUESS, LAPSE))
    if solo.free[GUESS]:
        guess = low_success / np.maximum(low, 1)
    if solo.tied:
        guess = lapse = (low_success + high_failure) / np.maximum(low + high, 1)
    elif solo.free[LAPSE]:
        lapse = high_failure / np.maximum(high, 1)
    span = 1 - guess - lapse
    share = (on_success / np.maximum(on, 1) - guess) / np.maximum(span, 1e-9)
    between = start == stop
    valid = (span > 1e-9) & (stop <= levels) & (between | ((share > 1e-9) & (share < 1 - 1e-9)))
    if not solo.free[SLOPE]:
        valid &= direction * solo.fixed[:, SLOPE, None] > 0
    share = np.where(between | ~valid, 0.5, share)
    fit = np.zeros_like(low)
    for below, successes, failures in zip((np.zeros(1), share, np.ones(1)), *sides, strict=True):
        fit += binomial(successes, failures, *chances(below, 1 - below, guess, lapse))
    # Of equal fits, the simplest: a flat line, then a step between levels.
    fit += 1e-10 * between * (1 + ((low == 0) | (high == 0)))
    order = np.argsort(np.where(valid, -fit, np.inf), axis=1, kind="stable")[:, :_NEAR_STEPS]

    padded = np.hstack([position[:, :1] - 1, position, position[:, -1:] + 1])
    padded[:, 1:] = np.where(np.arange(count + 1) < levels, padded[:, 1:], padded[:, -1:])
    before, after = _pick(padded, start[order]), _pick(padded, stop[order] + 1)
    place = np.where(between[order], (before + after) / 2, _pick(padded, stop[order]))
    room = np.maximum(np.minimum(place - before, after - place), 1e-12)
    z = solo.sigmoid.quantile(_pick(share, order))
    guess, lapse = _pick(guess, order), _pick(lapse, order)

    def curves(slope: Array, guess: Array, lapse: Array) -> Array:
        slope = direction[order] * np.minimum(slope, STEEPEST)
        if not solo.free[SLOPE]:
            slope = np.broadcast_to(solo.fixed[:, SLOPE, None], slope.shape)
        return np.stack([z - slope * place, slope, guess, lapse], axis=-1)

    far = np.abs(solo.sigmoid.quantile([_SATURATED, 1 - _SATURATED])).max()
    near = np.ptp(solo.sigmoid.quantile([0.1, 0.9]))
    steps = curves((far + np.abs(z)) / room, guess, lapse)
    return steps[:, 0], curves(
        near / (after - before + 1e-12), np.maximum(guess, 1e-3), np.maximum(lapse, 1e-3)
    )
