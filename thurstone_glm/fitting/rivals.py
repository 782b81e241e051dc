"""Starts from which a floored likelihood may reach a higher maximum.

A cell above chance pulls its d′ up, but not once it is on the floor. So each choice of such
cells to give up can have a maximum of its own, and the search tries other choices.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg.lapack import dpotrf, dtrtri
from scipy.spatial import KDTree

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, least_distance
from thurstone_glm.fitting.predictor import Predictor

SMALL_TABLE, FEW_CELLS = 24, 64
PROFILE_MARGIN = 2.0  # of log-likelihood: a profile can draw a cell part of the way to the floor
_CELLS_A_SEARCH = 40_000  # starts × cells
STARTS_ALONG_PROFILE = 6
_NEAR_KINK, _MOST_KINKS = 0.1, 16
_RIDGE = 1e-9  # gives a flat direction a finite variance
_STEEP = 40.0  # the sd of η over the cells
_MOST_CLIFF_PARAMETERS = 16  # the search for cliffs grows as their fourth power


class CellGuesses(NamedTuple):
    """What each cell's own data say."""

    dprimes: Array  # rough and finite; negative for a cell below chance
    weights: Array  # their rough precision, positive
    above_chance: Array


def within_reach(
    predictor: Predictor,
    guesses: CellGuesses,
    cells: Array,
    eta: Array,
    curvature: Array,
    thorough: bool,
    margin: float,
) -> Array:
    """Those of `cells` that a rival might take across the floor, nearest first.

    None is if bringing the nearest to the floor would cost well over the whole lack of fit.
    Among many cells, one that is known closely cannot start a rival.
    """
    errors = _lengths(_spread(predictor.matrix, curvature))[cells]
    reach = eta[cells] / errors
    if thorough and eta.size <= FEW_CELLS:
        misfit = guesses.weights @ (eta - guesses.dprimes) ** 2
        bar = max(3.5, 1.5 + np.sqrt(misfit)) + np.sqrt(2 * margin)
        near = np.full(cells.size, reach.min() <= bar)
    else:
        near = (np.abs(reach) < 3) & ((eta.size <= FEW_CELLS) | (errors > 0.25))
    return cells[near][np.argsort(np.abs(reach[near]))]


def floor_rivals(
    predictor: Predictor, guesses: CellGuesses, cells: Array, point: Array, thorough: bool
) -> Array:
    """Starts that change which of `cells` are on the floor."""
    guesses = CellGuesses(*(field.ravel() for field in guesses))
    eta = predictor.eta(point)
    most = STARTS_ALONG_PROFILE
    if thorough:
        most = FEW_CELLS if eta.size <= FEW_CELLS else np.clip(_CELLS_A_SEARCH // eta.size, 4, 12)
    cells = cells[np.linspace(0, len(cells) - 1, min(most, len(cells))).astype(int)]
    starts = _flipped(predictor, guesses, point, cells)
    if not thorough or predictor.saturated:
        return starts
    sunk = _sunk(predictor, guesses, point, cells[eta[cells] > AT_FLOOR])
    return np.vstack([starts, sunk, _scattered(predictor, guesses, min(most, 8 * point.size))])


def to_floor(predictor: Predictor, eta: Array, curvature: Array, cells: Array) -> Array:
    """Each member's η once one of `cells` is on the floor and the rest have followed at least cost.

    The shape is (len(cells), batch, all cells).
    """
    spread = _spread(predictor.matrix, curvature)
    shifts = spread[:, cells] * (eta / _lengths(spread) ** 2)[:, cells, None]
    return eta - (shifts @ spread.swapaxes(1, 2)).swapaxes(0, 1)


def _spread(basis: Array, curvature: Array) -> Array:
    """Rows whose inner products are the covariances of the cells' η."""
    if curvature.ndim == 2:  # where there is a Cholesky factor, it is the quicker way
        factor, indefinite = dpotrf(curvature + _RIDGE * np.eye(len(curvature)))
        if not indefinite:
            return basis @ dtrtri(factor)[0][: basis.shape[1]]
    values, vectors = np.linalg.eigh(curvature)
    return basis @ (
        vectors[..., : basis.shape[1], :] / np.sqrt(np.abs(values) + _RIDGE)[..., None, :]
    )


def _lengths(rows: Array) -> Array:
    return np.sqrt(np.einsum("...j,...j->...", rows, rows)) + 1e-12


def across_floor(eta: Array, guessed: Array) -> Array:
    """A value for each cell on the other side of the floor."""
    return np.where(eta > AT_FLOOR, -1, np.maximum(guessed, 0.8))


def _flipped(predictor: Predictor, guesses: CellGuesses, point: Array, cells: Array) -> Array:
    """For each of `cells`, a start that moves it onto the floor, or off it."""
    eta = predictor.eta(point)
    active = eta > AT_FLOOR
    flips = np.arange(len(cells)), cells
    targets = np.tile(eta if predictor.saturated else guesses.dprimes, (len(cells), 1))
    targets[flips] = across_floor(eta, guesses.dprimes)[cells]
    emphasis = np.tile(guesses.weights * active, (len(cells), 1))
    emphasis[flips] = guesses.weights.sum()
    return predictor.nearest(targets, emphasis, point)


def _sunk(predictor: Predictor, guesses: CellGuesses, point: Array, cells: Array) -> Array:
    """For each of `cells`, a start that floors it and the cells that the design ties to it."""
    ties = predictor.matrix[cells] @ predictor.matrix.T
    tied = np.abs(ties) > 0.15 * ties[np.arange(len(cells)), cells][:, None]
    targets = np.where(tied, -2, predictor.eta(point))
    return predictor.nearest(targets, np.broadcast_to(guesses.weights, targets.shape))


def _scattered(predictor: Predictor, guesses: CellGuesses, count: int) -> Array:
    """The most promising of many starts, no two of which floor the same cells."""
    rng = np.random.default_rng(0)  # fixed, so that the same data give the same fit
    pool = np.vstack(
        [
            _subset_fits(predictor, guesses, 8 * count, rng),
            _hinges(predictor, guesses, 4 * count, rng),
        ]
    )
    eta = predictor.eta(pool)
    order = np.argsort((np.maximum(eta, 0) - guesses.dprimes) ** 2 @ guesses.weights)
    patterns = ((eta[order] > 0) * rng.integers(2**40, size=eta.shape[1])).sum(axis=1)
    return pool[order[np.sort(np.unique(patterns, return_index=True)[1])[:count]]]


def _subset_fits(
    predictor: Predictor, guesses: CellGuesses, count: int, rng: np.random.Generator
) -> Array:
    """Fits that each heed mainly a few cells, and take some of those below the floor."""
    shape = count, guesses.dprimes.size
    heeded = rng.exponential(size=shape)
    floored = rng.random(shape) < rng.random((count, 1)) ** 2
    return predictor.nearest(np.where(floored, -2, guesses.dprimes), heeded * heeded * heeded)


def _hinges(
    predictor: Predictor, guesses: CellGuesses, count: int, rng: np.random.Generator
) -> Array:
    """Ramps that rise towards a cell above chance, from the place that suits the data best."""
    basis, weights = predictor.matrix, guesses.weights
    peaks = basis[rng.choice(np.flatnonzero(guesses.above_chance), count)]
    heights = (peaks + rng.random((count, 1)) * rng.standard_normal(peaks.shape)) @ basis.T
    order = np.argsort(-heights, axis=1)
    ranked = np.take_along_axis(heights, order, axis=1)
    mass, pull = weights[order], (weights * guesses.dprimes)[order]

    def above(values: Array) -> Array:
        return np.cumsum(values, axis=1)[:, :-1]

    # The least-squares slope of a ramp from each cell's height, and how much it explains.
    feet = ranked[:, 1:]
    cross = above(pull * ranked) - feet * above(pull)
    square = above(mass * ranked**2) - 2 * feet * above(mass * ranked) + feet**2 * above(mass)
    slopes = np.maximum(cross, 0) / np.maximum(square, 1e-9)
    # Chance keeps the ramps varied, for the least squares are only a rough guide.
    best = np.arange(count), np.argmax(slopes * cross * rng.random(slopes.shape), axis=1)
    ramps = slopes[best][:, None] * (heights - feet[best][:, None])
    return predictor.nearest(ramps, np.ones_like(ramps))


def across_kinks(
    predictor: Predictor, guesses: CellGuesses, point: Array, curvature: Array
) -> Array:
    """Starts that take a cell above chance just across the floor, with its neighbours or alone."""
    eta, spread = predictor.eta(point), _spread(predictor.matrix, curvature)
    errors, near = _lengths(spread), np.abs(eta) < _NEAR_KINK
    reach = np.abs(eta) / errors
    cells = np.flatnonzero((near | (reach < 1)) & guesses.above_chance & (errors > 1e-9))
    # The nearest matter most, but a run of lucky cells can hold a maximum beyond many kinks.
    ranks = np.unique(np.geomspace(1, max(cells.size, 1), _MOST_KINKS).round()).astype(int) - 1
    cells = cells[np.argsort(reach[cells])[ranks[: cells.size]]]
    leaps = np.where(eta > AT_FLOOR, -1, 1) * (np.abs(eta) + 0.01)
    shifts = (leaps / errors**2)[cells, None] * spread[cells] @ spread.T
    alone = cells[near[cells], None] == np.arange(eta.size)
    targets = np.where(alone, 0.005, np.where(near, -0.02, eta))
    emphasis = np.where(alone, 100.0 * near.sum(), np.where(near, 1, 0.01))
    together = point + predictor.gradient(shifts) / eta.size
    return np.vstack([together, predictor.nearest(targets, emphasis, point)])


def steep_ramps(predictor: Predictor, points: Array, count: int) -> Array:
    """For each point, near steps up and down: along its own ramp, and along `count` others."""
    others = np.random.default_rng(0).standard_normal((count, points.shape[1]))
    directions = np.hstack([points[:, None], np.tile(others, (len(points), 1, 1))])
    eta = directions @ predictor.matrix.T
    ramps = predictor.gradient(eta - eta.mean(axis=2, keepdims=True))
    ramps *= _STEEP / (np.linalg.norm(ramps, axis=2, keepdims=True) + 1e-12)
    return np.hstack([ramps, -ramps])


def cliffs(basis: Array, perfect: Array) -> Array:
    """Starts that put all cells on the floor but a few `perfect` ones, which run off to infinity.

    When single trials carry little evidence, a run of luck at the edge of the design can be
    the global maximum, and no climb leads there.
    """
    if basis.shape[1] > _MOST_CLIFF_PARAMETERS or perfect.all() or not perfect.any():
        return np.empty((0, basis.shape[1]))
    floored, lucky = -basis[~perfect], basis[perfect]
    lucky = lucky / np.linalg.norm(lucky, axis=1, keepdims=True).clip(1e-12)

    def lifting(cells: Array) -> Array | None:
        demands = np.append(np.zeros(len(floored)), np.ones(len(cells)))
        return least_distance(np.vstack([floored, lucky[cells]]), demands)

    found, lifted = [], np.zeros(len(lucky), dtype=bool)
    for cell in _lucky_spots(basis[perfect], basis[~perfect]):
        if lifted[cell] or (point := lifting(np.array([cell]))) is None:
            continue
        refused = np.zeros(len(lucky), dtype=bool)
        while refused.sum() < 2 * basis.shape[1]:
            heights = lucky @ point
            up = heights > 1e-6
            if (up | refused).all():
                break
            nearest = np.argmax(np.where(up | refused, -np.inf, heights))
            wider = lifting(np.append(np.flatnonzero(up), nearest))
            refused[nearest] = wider is None
            point = point if wider is None else wider
        lifted |= lucky @ point > 1e-6
        found.append(4 * point)
    return np.reshape(found, (-1, basis.shape[1]))


def _lucky_spots(perfect: Array, others: Array) -> Array:
    """The perfect cells that lie farthest out, and those with most perfect neighbours."""
    clearances = KDTree(others).query(perfect)[0]
    crowds = KDTree(perfect).query_ball_point(perfect, clearances, return_length=True)
    outermost, count = np.argsort(-np.linalg.norm(perfect, axis=1)), 4 * perfect.shape[1]
    return np.append(outermost[:count], np.argsort(-crowds)[:count])
