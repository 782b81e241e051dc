"""Which cells a default prior is stated for.

A dose at 100% correct may have any high d′, and one at chance any η below 0. If such doses lie far
beyond the others, a prior that held them to usual values would flatten the whole line.
"""

import numpy as np
from scipy.linalg import null_space
from scipy.spatial import KDTree

from thurstone_glm._types import Array

FLOOR, BETWEEN, CEILING = range(3)
_ENOUGH_TRIALS = 10  # to show that a cell is at the floor
# Ratios of prior variances. Ordinary cells often seem to be at chance, so they must lie further.
_FAR_BELOW, _FAR_ABOVE = 100.0, 10.0
_ROUNDING = 1e-9


def standings(correct: Array, wrong: Array, floor: float) -> Array:
    """Whether each cell's answers are at the `FLOOR`, at the `CEILING` or `BETWEEN`."""
    trials = correct + wrong
    guessing = correct <= trials * floor + 2 * np.sqrt(trials * floor * (1 - floor))
    return np.select([wrong == 0, guessing & (trials >= _ENOUGH_TRIALS)], [CEILING, FLOOR], BETWEEN)


def held_cells(basis: Array, standing: Array | None) -> Array:
    """All the cells, unless extreme ones lie far beyond the rest. The basis is orthogonal."""
    if standing is not None and len(basis) > basis.shape[1]:
        basis = basis / np.linalg.norm(basis[:, 0])
        between = standing == BETWEEN
        between &= between.sum() > 1  # one alone may be luck
        for measured, far in (between, _FAR_BELOW), (standing != CEILING, _FAR_ABOVE):
            if measured.any():
                held = _with_neighbours(basis, measured)
                reach = basis @ np.linalg.inv(np.linalg.qr(basis[held], mode="r"))
                if (held.mean() * (reach**2).sum(axis=1) > far * (basis**2).sum(axis=1)).any():
                    return held
    return np.ones(len(basis), dtype=bool)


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
