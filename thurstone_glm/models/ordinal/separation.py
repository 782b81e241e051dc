"""Maxima at infinity, where empty categories let thresholds and d′ run off together."""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary, can_diverge, unseen_by
from thurstone_glm.fitting.cells import CellLikelihood
from thurstone_glm.fitting.maximise import Maximum, maximise
from thurstone_glm.fitting.restriction import Linear, Restriction

_WELL_OUT = 4.5  # the maximiser leaves an edge that runs to infinity more sd out than this


class Edges(NamedTuple):
    """Linear functions of the working parameters, with which the likelihood grows."""

    rows: Array
    scores: Array  # their values at the maximum, in standard deviations


def settle_separation(
    likelihood: CellLikelihood, maximum: Maximum, floor: Boundary, edges: Edges
) -> tuple[Maximum, Boundary]:
    """The directions that no answer resists; a d′ that they leave open is put at 0."""
    predictor, point = likelihood.predictor, maximum.point
    out = edges.scores > _WELL_OUT
    cells = np.pad(predictor.matrix, [(0, 0), (0, point.size - predictor.size)])
    at_floor = (predictor.eta(point) < AT_FLOOR) & likelihood.floored
    # A log scale is the one parameter with an upper bound, and is no part of any edge.
    identity, scale = np.eye(point.size), np.isfinite(likelihood.upper)
    resting = point < likelihood.lower + AT_FLOOR
    directions = unseen_by(np.vstack([edges.rows[~out], identity[scale | resting]]))
    if not directions.size:
        return maximum, floor
    directions[np.abs(directions) < 1e-12] = 0

    bounds = np.vstack([identity[likelihood.lower == 0], -cells[at_floor]])
    cone = np.vstack([edges.rows[out], bounds]) @ directions
    running = np.arange(len(cone)) < out.sum()
    lengths = np.linalg.norm(cone, axis=1)
    cone, running = cone[lengths > 1e-7] / lengths[lengths > 1e-7, None], running[lengths > 1e-7]
    distinct = np.unique(np.column_stack([cone.round(10), running]), axis=0, return_index=True)[1]
    cone, running = cone[distinct], running[distinct]
    boundary = Boundary(directions, cone, can_diverge(cone, running))

    loose = np.flatnonzero(boundary.loadings(cells).any(axis=1) & ~at_floor)
    if predictor.saturated and (loose := loose[boundary.infinite(cells[loose]) == 0]).size:
        held = Restriction(Linear(cells[None, loose]), np.zeros((1, loose.size)), np.ones(1))
        moved = maximise(likelihood, point[None], held)
        if moved.values[0] > maximum.value - 1e-8:
            moved.points[0, loose] = 0
            maximum = maximum._replace(point=moved.points[0])
    return maximum, boundary
