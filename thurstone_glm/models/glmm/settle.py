"""The conventions for variances of 0, and for results at chance or at 100%."""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.fitting import boundary as boundaries
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.maximise import Maximum, maximise
from thurstone_glm.models.binomial import link_extremes
from thurstone_glm.models.glmm.integration.grid import GRID_ERROR
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.panel import SMALL_SD

TIE = 1e-6  # in log-likelihood; the quadrature's own error is smaller
_MOST_FLOOR_TRIALS = 6
_NO_INFORMATION = 1e-7  # a standard error above 3,000


def settle(likelihood: MarginalLikelihood, maximum: Maximum) -> tuple[Maximum, Boundary]:
    """The maximum as it is reported, and the directions in which it is undetermined."""
    panel = likelihood.panel
    pooled, boundary = panel.pooled
    if maximum.value < pooled.value + TIE + min(likelihood.noise, GRID_ERROR):
        arrived = maximum.converged or maximum.value > pooled.value - 1e-4
        maximum = Maximum(
            pooled.point, pooled.value, pooled.converged and arrived, maximum.iterations
        )
    else:
        maximum, boundary = _settle_cells(likelihood, _snap_variances(likelihood, maximum))
    absent = np.abs(panel.root(maximum.point)).max(axis=0)[panel.free[1]] == 0
    directions = block_diag(boundary.directions, np.eye(absent.size)[:, absent])
    if likelihood.exact_curvature and not absent.all():
        directions = np.hstack([directions, _ridges(likelihood, maximum.point, directions)])
    cone = np.zeros((len(boundary.cone), directions.shape[1]))
    cone[:, : boundary.cone.shape[1]] = boundary.cone
    return maximum, Boundary(directions, cone, boundary.diverging)


def _ridges(likelihood: MarginalLikelihood, point: Array, known: Array) -> Array:
    """Further directions that the data leave open, as when a mean and the sd grow together."""
    held = known @ known.T + np.diag(np.abs(point) >= likelihood.upper)
    free = np.eye(point.size) - held
    values, vectors = np.linalg.eigh(free @ likelihood.information(point) @ free + held)
    ridges = vectors[:, values < _NO_INFORMATION]
    return np.linalg.qr(ridges * (np.abs(ridges) > 1e-3))[0] if ridges.size else ridges


def _snap_variances(likelihood: MarginalLikelihood, maximum: Maximum) -> Maximum:
    """Set each small column of Λ to 0, if the likelihood agrees."""
    panel = likelihood.panel
    for column in np.flatnonzero(np.abs(panel.root(maximum.point)).max(axis=0) < SMALL_SD):
        point = maximum.point.copy()
        point[panel.predictor.size :][panel.free[1] == column] = 0
        value = likelihood.recall(point)[0]
        if value > maximum.value - TIE - likelihood.noise:
            maximum = maximum._replace(point=point, value=value)
    return maximum


def _settle_cells(likelihood: MarginalLikelihood, maximum: Maximum) -> tuple[Maximum, Boundary]:
    """Send off the cells in which every group is perfect, or every group guesses."""
    panel, predictor = likelihood.panel, likelihood.panel.predictor
    eta = predictor.eta(maximum.point)
    reach = 7 * np.linalg.norm(panel.loadings(maximum.point), axis=1).max()
    low, high = link_extremes(panel.link)
    rising = panel.by_cell(panel.wrong) == 0

    def sent_off(falling: Array) -> tuple[Array, Boundary]:
        # `settle` moves only cells that are already far out, so these are made to look it.
        head_start = 3.0 * falling
        shifted = replace(predictor, basis=predictor.matrix, offset=predictor.offset - head_start)
        extremes = low - reach - 3, high + reach
        return boundaries.settle(shifted, maximum.point, rising, falling, False, extremes)

    if not panel.link.signed:
        # Whether a cell below 0 is best at −inf depends on the groups, so it is put to the test.
        below = np.unique(eta[eta < 0])
        for cut in below[:: -1 - below.size // _MOST_FLOOR_TRIALS]:
            point, boundary = sent_off(eta <= cut)
            moved = (predictor.eta(point) < eta - 1e-9) | (eta < -reach)
            if moved.any() and likelihood.recall(point)[0] > maximum.value - TIE - likelihood.noise:
                found = maximise(likelihood, point[None], tolerance=likelihood.noise / 1e4)
                return found.first(), boundary
    point, boundary = sent_off((panel.by_cell(panel.correct) == 0) & panel.link.signed)
    return maximum._replace(point=point), boundary
