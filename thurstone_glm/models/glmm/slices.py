"""Profiles of one contrast among many fixed effects, in the few directions that matter.

The groups tie all the cells together, so a full profile refits every one of them for each
limit. A slice frees only the contrast's own cells, the variances, a shift of all the cells,
and the cells' first-order responses to the contrast and to the variances. It therefore has
the full profile's curvature at the maximum, and follows the floor and the variances exactly.

Where each cell has its own η, the other cells only tell where the groups lie. Those that stay
close together are merged, so a slice costs about the same however many there are.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import orth

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.glmm.integration.marginal import RESOLUTION, MarginalLikelihood
from thurstone_glm.models.glmm.integration.methods import likelihood_of
from thurstone_glm.models.glmm.panel import Panel

MANY_COEFFICIENTS = 30
_MOST_OWN_CELLS = 4
_CLOSE = 0.3  # the widest range of η that is merged
_ROWS_TO_AVERAGE = 400  # a group with fewer rows of one trial each needs a narrower range
_REACH = 3.0  # standard errors of the contrast, over which merged cells stay close


def slice_through(
    likelihood: MarginalLikelihood, point: Array, covariance: Array, row: Array
) -> tuple[MarginalLikelihood, Array, Array]:
    """The likelihood on a slice for the working `row`, and the `point` and `row` within it."""
    panel, whole = likelihood.panel, likelihood.panel.predictor
    size, own = whole.size, np.flatnonzero(row)
    response, shift = row[own] @ covariance[own, :size], whole.gradient(np.ones(whole.offset.size))
    cells = own[:, None] == np.arange(size) if own.size <= _MOST_OWN_CELLS else ()
    directions = np.array([row[:size], *cells, shift, response, *covariance[size:, :size]])
    lengths = np.linalg.norm(directions, axis=1)
    moving = lengths > 1e-9
    basis = orth(directions[moving].T / lengths[moving], 1e-6)
    within, moves = point[:size] @ basis, whole.eta(basis.T) - whole.offset
    columns = np.vstack([whole.eta(point) - within @ moves, moves])
    if whole.saturated:
        travel = _REACH * response / np.sqrt(max(response @ row[:size], 1e-12))
        merged = _close_cells(panel, point[:size], travel, row[:size])
        trials = panel.by_cell(panel.correct + panel.wrong)
        columns = np.array([merged.sum(column * trials) for column in columns]) / merged.sum(trials)
        panel = replace(panel, cell=merged.codes[panel.cell]).keeping(np.arange(panel.owner.size))
    predictor = replace(Predictor.identity(within.size), basis=columns[1:].T, offset=columns[0])
    point = np.append(within, point[size:])
    sliced = likelihood_of(replace(panel, predictor=predictor), likelihood.method, point)
    sliced.resolution = RESOLUTION  # a slice is itself an approximation
    return sliced, point, np.append(row[:size] @ basis, row[size:])


def _close_cells(panel: Panel, eta: Array, travel: Array, weights: Array) -> Groups:
    """The cells that agree in η, in its `travel` along the profile, and in their `weights`."""
    rows = panel.cell.size / (max(codes.max() for codes in panel.codes) + 1)
    trials = (panel.correct + panel.wrong).max()
    width = _CLOSE * min(1, np.sqrt(rows / trials / _ROWS_TO_AVERAGE))
    return group_rows([np.rint(eta / width), np.rint(travel / width), weights], eta.size)
