"""Profiles of one contrast among many fixed effects, in the few directions that matter.

The groups tie all the cells together, so a full profile refits every one of them for each
limit. A slice frees only the contrast's own cells, the variances, a shift of all the cells,
and the cells' first-order responses to the contrast and to the variances. It therefore has
the full profile's curvature at the maximum, and follows the floor and the variances exactly.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.glmm.marginal import RESOLUTION, MarginalLikelihood
from thurstone_glm.models.glmm.methods import likelihood_of

MANY_COEFFICIENTS = 30
_MOST_OWN_CELLS = 4


def slice_through(
    likelihood: MarginalLikelihood, point: Array, covariance: Array, row: Array
) -> tuple[MarginalLikelihood, Array, Array]:
    """The likelihood on a slice for the working `row`, and the `point` and `row` within it."""
    panel, size = likelihood.panel, likelihood.panel.predictor.size
    matrix, own = panel.predictor.matrix, np.flatnonzero(row[:size])
    responses = covariance[:size] @ row, *covariance[size:, :size]
    cells = np.eye(size)[own] if own.size <= _MOST_OWN_CELLS else ()
    directions = np.array([row[:size], *cells, matrix.sum(axis=0), *responses])
    lengths = np.linalg.norm(directions, axis=1)
    moving = lengths > 1e-9
    basis = orth(directions[moving].T / lengths[moving], 1e-6)
    within = basis.T @ point[:size]
    predictor = replace(
        Predictor.identity(within.size),
        basis=matrix @ basis,
        offset=panel.predictor.eta(point[:size] - basis @ within),
    )
    panel, point = replace(panel, predictor=predictor), np.append(within, point[size:])
    sliced = likelihood_of(panel, likelihood.method, point)
    sliced.resolution = RESOLUTION  # a slice is itself an approximation
    return sliced, point, np.append(row[:size] @ basis, row[size:])
