"""Whether a fit to many cells has the wrong shape.

A cell that is known closely cannot cross the floor by chance. But a line through a U-shaped
response can still lose to a ramp that gives one whole side up.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.predictor import orthonormalise

_SAMPLE = 4000  # cells; a misfit that matters shows in this many
_FEW = 1000  # cells, among which a needless search costs little


def misfits(columns: Array, eta: Array, slopes: Array, weights: Array) -> bool:
    """Whether the residuals are far too large, or rise to both sides in some direction.

    `columns` are the model matrix's. `slopes` are the log-likelihood's by each d′, taken no lower
    than `AT_FLOOR`, and `weights` are their rough variances.
    """
    if eta.size > _SAMPLE:
        some = np.random.default_rng(0).choice(eta.size, _SAMPLE, replace=False)
        columns, eta, slopes, weights = (array[some] for array in (columns, eta, slopes, weights))
    # Slopes vanish towards the floor, which would hide the cells that were given up.
    residuals = slopes / eta.clip(AT_FLOOR, 1)
    if (residuals**2 / weights).mean() > 2:
        return True
    places = _ranked(columns)
    places = places @ orthonormalise(places)[0]
    shape = (places @ np.linalg.eigh((places.T * residuals) @ places)[1][:, -1]) ** 2
    # With few trials, a fit that has given cells up may have chosen the wrong ones by little.
    bar = 1.5 if eta.min() < AT_FLOOR and eta.size <= _FEW else 3
    return residuals @ shape > bar * np.sqrt(weights @ shape**2)


def _ranked(columns: Array) -> Array:
    """A constant and the other columns, as ranks, so that a long tail cannot hide the bulk."""
    ranked: list[Array] = [np.ones(len(columns))]
    for column in np.ascontiguousarray(columns.T):
        low, high = column.min(), column.max()
        if ((column > low) & (column < high)).any():
            ranked.append(np.unique(column, return_inverse=True)[1])
        elif low < high:
            ranked.append(column > low)
    return np.transpose(ranked)
