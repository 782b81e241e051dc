"""Which cells a default prior is stated for.

A dose at 100% correct may have any high d′, and one at chance any η below 0. If such doses lie far
beyond the others, a prior that held them to usual values would flatten the whole line.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from thurstone_glm._types import Array

_ENOUGH_TRIALS = 10  # to show that a cell is at the floor
_FAR_OUT = 10.0  # times a cell's prior variance
_ROUNDING = 1e-9


def measured_cells(correct: Array, wrong: Array, floor: float) -> Array:
    """Whether each cell's rate is short of 100% and of the `floor`, or failing that, of 100%."""
    trials = correct + wrong
    guessing = correct <= trials * floor + 2 * np.sqrt(trials * floor * (1 - floor))
    between = (wrong > 0) & ~(guessing & (trials >= _ENOUGH_TRIALS))
    return between if between.sum() > 1 else wrong > 0


def held_cells(basis: Array, measured: Array | None) -> Array:
    """All the cells, unless some lie far beyond the `measured` ones. The basis is orthogonal."""
    every = np.ones(len(basis), dtype=bool)
    if measured is None or not measured.any() or len(basis) == basis.shape[1]:
        return every
    basis = basis / np.linalg.norm(basis[:, 0])
    held = _with_neighbours(basis, measured)
    extrapolated = basis @ np.linalg.inv(np.linalg.qr(basis[held], mode="r"))
    wider = held.mean() * (extrapolated**2).sum(axis=1) > _FAR_OUT * (basis**2).sum(axis=1)
    return held if wider.any() else every


def _with_neighbours(basis: Array, measured: Array) -> Array:
    """The measured cells, and the nearest others that it takes to determine every coefficient."""
    held = measured.copy()
    unknown = basis @ null_space(np.linalg.qr(basis[held], mode="r"), _ROUNDING)
    if unknown.size:
        distances = KDTree(basis[held]).query(basis)[0]
        for _ in range(unknown.shape[1]):
            lengths = np.linalg.norm(unknown, axis=1)
            cell = np.where(lengths > _ROUNDING * lengths.max(), distances, np.inf).argmin()
            held[cell], found = True, unknown[cell] / lengths[cell]
            unknown -= np.outer(unknown @ found, found)
    return held
