"""Maxima at chance and at 100%, where the data leave some directions undetermined."""

from dataclasses import dataclass, field

import numpy as np
from scipy.optimize import lsq_linear, nnls

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor, orthonormalise

AT_FLOOR = 1e-6
_ROWS_A_UNKNOWN = 10
_WELL_OUT = 3.0  # the maximiser leaves a cell that runs to infinity at least this far out


@dataclass
class Boundary:
    """The directions in which a maximum is not an ordinary, interior one.

    The likelihood never falls along ``directions @ v`` where ``cone @ v >= 0``, and it
    reaches its supremum as the rows of `cone` that are `diverging` go to infinity.
    """

    directions: Array  # (size, count), orthonormal
    cone: Array = field(default_factory=lambda: np.empty((0, 0)))
    diverging: Array = field(default_factory=lambda: np.empty(0, dtype=bool))

    def loadings(self, rows: Array) -> Array:
        """How far linear functions of the leading parameters lie along each direction."""
        along = rows[:, : len(self.directions)] @ self.directions
        if not along.size:
            return along
        length = np.linalg.norm(rows, axis=1, keepdims=True)
        return np.where(np.abs(along) > 1e-8 * length, along, 0)

    def infinite(self, rows: Array) -> Array:
        """+1 or -1 for the functions that go to that infinity at every maximum; else 0."""
        signs = np.zeros(len(rows))
        if not self.diverging.any():
            return signs
        loadings = self.loadings(rows)
        demands = np.append(self.diverging, 0.0)
        for row in np.flatnonzero(loadings.any(axis=1)):
            unit = loadings[row] / np.linalg.norm(loadings[row])
            for sign in (1, -1):
                if least_distance(np.vstack([self.cone, -sign * unit]), demands) is None:
                    signs[row] = sign
        return signs


def settle(
    predictor: Predictor,
    point: Array,
    rising: Array,
    falling: Array,
    floored: bool,
    extremes: tuple[float, float],
) -> tuple[Array, Boundary]:
    """Choose among equally good maxima, and describe the directions that they span.

    `rising` and `falling` mark the cells whose likelihood grows for ever as their value
    rises (all correct) or falls. Those that can run off are put at the (low, high)
    `extremes`, and floored cells as near 0 as they can go. Parameters after the
    predictor's are left alone.
    """
    eta = predictor.eta(point)
    at_floor = (eta < AT_FLOOR) & floored
    sides = (rising & (eta > _WELL_OUT)).astype(float)
    sides -= at_floor | (falling & (eta < -_WELL_OUT))
    edge = np.flatnonzero(sides)
    interior = Boundary(np.empty((predictor.size, 0)))
    if not edge.size:
        return point, interior
    wanted = np.where(at_floor, 0, np.where(sides > 0, extremes[1], extremes[0]))[edge]
    point, sides, running = point.copy(), sides[edge], ~at_floor[edge]

    if predictor.basis is None:
        point[edge] = wanted
        # A floored cell rests on its bound, so it can move neither way.
        cone = np.vstack([np.diag(sides), -np.diag(sides)[~running]])
        diverging = np.append(running, np.zeros((~running).sum(), dtype=bool))
        return point, Boundary(np.eye(predictor.size)[:, edge], cone, diverging)

    directions = unseen_by(np.delete(predictor.basis, edge, axis=0))
    if not directions.size:
        return point, interior
    moves = predictor.basis[edge] @ directions
    movable = np.linalg.norm(moves, axis=1) > 1e-7
    moves, edge, sides = moves[movable], edge[movable], sides[movable]
    wanted, running = wanted[movable], running[movable]
    cone = sides[:, None] * moves
    cone /= np.linalg.norm(cone, axis=1, keepdims=True)
    diverging = can_diverge(cone, running)
    wanted = np.where(running & ~diverging, eta[edge], wanted)

    # Least squares under inequalities, reduced to least distance (Lawson and Hanson, ch. 23).
    whiten = orthonormalise(moves)[0]
    unit = moves @ whiten
    centre = -unit.T @ eta[edge]
    demands = sides * (wanted - eta[edge] - unit @ centre)
    step = least_distance(sides[:, None] * unit, demands - 1e-10)
    if step is not None:
        point[: predictor.size] += directions @ (whiten @ (centre + step))
    return point, Boundary(directions, cone, diverging)


def unseen_by(rows: Array) -> Array:
    """An orthonormal basis of the directions that change none of these cells."""
    if not rows.size:
        return np.eye(rows.shape[1])
    _, singular, right = np.linalg.svd(rows, full_matrices=len(rows) < rows.shape[1])
    return right[(singular > 1e-8).sum() :].T


def can_diverge(cone: Array, candidates: Array) -> Array:
    """Which candidate rows can be positive while no row of `cone` is negative."""
    found = np.zeros(len(cone), dtype=bool)
    demands = np.append(np.zeros(len(cone)), 1)
    while (left := candidates & ~found).any():
        direction = least_distance(np.vstack([cone, cone[left].sum(axis=0)]), demands)
        if direction is None:
            break
        found |= left & (cone @ direction > 1e-9)
    return found


def least_distance(rows: Array, demands: Array) -> Array | None:
    """The shortest v with ``rows @ v >= demands``, or None if there is none."""
    most = _ROWS_A_UNKNOWN * max(rows.shape[1], 10)
    if len(rows) <= 3 * most:
        return _least_distance(rows, demands)
    # Few of many rows bind, so those that are most violated are added until none is.
    heeded, shortfalls = np.zeros(len(rows), dtype=bool), demands.astype(float)
    while True:
        heeded[np.argpartition(np.where(heeded, np.inf, -shortfalls), most)[:most]] = True
        shortest = _least_distance(rows[heeded], demands[heeded])
        if shortest is None:
            return None
        shortfalls = demands - rows @ shortest
        if shortfalls[~heeded].max(initial=0) < 1e-10:
            return shortest


def _least_distance(rows: Array, demands: Array) -> Array | None:
    scale = max(float(demands.max()), 1e-9)
    system = np.vstack([rows.T, demands / scale])
    aim = np.append(np.zeros(rows.shape[1]), 1)
    residual = system @ _nonnegative_fit(system, aim) - aim
    if residual[-1] > -1e-13:
        return None
    shortest = -residual[:-1] / residual[-1]
    feasible = (rows @ shortest >= demands / scale - 1e-5).all()
    return scale * shortest if feasible else None


def _nonnegative_fit(system: Array, aim: Array) -> Array:
    """Least squares with no weight below 0."""
    weights = nnls(system, aim, maxiter=30 * max(system.shape))[0]
    slopes = (system @ weights - aim) @ system
    if slopes.min() > -1e-8 and abs(slopes @ weights) < 1e-8:
        return weights
    # On dependent columns SciPy's nnls can stop short of the minimum. This is ten times as slow.
    return lsq_linear(system, aim, (0, np.inf), "bvls", tol=1e-14).x
