"""Starts from which a floored likelihood may reach a higher maximum.

A cell above chance pulls its d′ up, but not once it is on the floor. So each choice of such
cells to give up can have a maximum of its own, and the search tries other choices.
"""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.predictor import Predictor

_FEW_CELLS = 64
_CELLS_A_SEARCH = 40_000  # starts × cells


class CellGuesses(NamedTuple):
    """What each cell's own data say."""

    dprimes: Array  # rough and finite; negative for a cell below chance
    weights: Array  # their rough precision, positive
    above_chance: Array


def floor_rivals(
    predictor: Predictor,
    guesses: CellGuesses,
    doubtful: Array,
    point: Array,
    curvature: Array,
    thorough: bool,
) -> Array:
    """Starts that change which of the `doubtful` cells are on the floor."""
    none = np.empty((0, predictor.size))
    if not doubtful.any():
        return none
    dprimes, weights = guesses.dprimes.ravel(), guesses.weights.ravel()
    eta = predictor.eta(point)
    active = eta > AT_FLOOR
    if predictor.basis is None:
        cells = np.flatnonzero(doubtful)
        cells = cells[np.argsort(eta[cells])[: None if thorough else 6]]
        starts = np.tile(point, (len(cells), 1))
        starts[np.arange(len(cells)), cells] = np.where(active, 0, np.maximum(dprimes, 0.5))[cells]
        return starts if point.size > 1 else none

    # How many standard errors each cell lies from changing sides.
    values, vectors = np.linalg.eigh(curvature)
    spread = predictor.basis @ (vectors / np.sqrt(np.abs(values) + 1e-9))
    errors = np.sqrt(np.einsum("ij,ij->i", spread, spread)) + 1e-12
    reach = np.abs(eta) / errors
    few = eta.size <= _FEW_CELLS
    if not (few and thorough):
        doubtful = doubtful & (reach < 3) & (few | (errors > 0.25))
    cells = np.flatnonzero(doubtful)
    if not cells.size:
        return none
    most = (
        int(np.clip(_CELLS_A_SEARCH // eta.size, 4, _FEW_CELLS if few else 16)) if thorough else 6
    )
    cells = cells[np.argsort(reach[cells])]
    if len(cells) > most:
        cells = cells[np.linspace(0, len(cells) - 1, most).astype(int)]

    flips = np.arange(len(cells)), cells
    targets = np.tile(dprimes, (len(cells), 1))
    emphasis = np.tile(weights * active, (len(cells), 1))
    targets[flips] = np.where(active, -1, np.maximum(dprimes, 0.8))[cells]
    emphasis[flips] = weights.sum()
    starts = predictor.nearest(targets, emphasis, point)
    if not thorough:
        return starts
    return np.vstack([starts, _scattered(predictor, guesses, min(most, 4 * predictor.size))])


def _scattered(predictor: Predictor, guesses: CellGuesses, count: int) -> Array:
    """Starts that each fit only the cells on one side of a random plane, and floor the rest."""
    rng = np.random.default_rng(0)  # fixed, so that the same data give the same fit
    heights = rng.standard_normal((count, predictor.size)) @ predictor.matrix.T
    ordered = np.sort(heights, axis=1)
    cut = (np.sqrt(rng.random(count)) * (heights.shape[1] - 1)).astype(int)
    kept = heights > ordered[np.arange(count), cut][:, None]
    targets = np.where(kept, np.maximum(guesses.dprimes, 0.5), -1)
    return predictor.nearest(targets, guesses.weights * np.where(kept, 1, 0.02))
