"""The Newton step: uphill whatever the curvature, and within bounds."""

from contextlib import suppress

import numpy as np
from scipy.linalg.lapack import dposv

from thurstone_glm._types import Array

_MOST_BOUND_CHANGES = 16
_LARGE = 12  # parameters, from which an eigendecomposition costs more than avoiding it
_SMALL = 4  # and below which it costs less than a call to LAPACK for each member
_FEW_MEMBERS = 6


def newton_step(gradient: Array, curvature: Array, below: Array, above: Array) -> Array:
    """Maximise each member's quadratic model over steps between `below` and `above`.

    This is the primal active-set method, so a step that is cut short is still uphill.
    """
    pinned = ((below >= 0) & (gradient <= 0)) | ((above <= 0) & (gradient >= 0))
    step = _solve(curvature, gradient, pinned)
    if not pinned.any() and ((step >= below) & (step <= above)).all():
        return step

    direction, step = step, np.zeros_like(step)
    members = np.arange(len(step))
    for _ in range(_MOST_BOUND_CHANGES):
        edge = np.where(direction > 0, above, below)
        room = np.where(direction != 0, (edge - step[members]) / direction, np.inf)
        length = np.minimum(room.min(axis=1, keepdims=True), 1)
        blocked = room <= length
        moved = np.where(blocked, edge, step[members] + length * direction)
        # Where the curvature is indefinite, the model can lead back below the start.
        uphill = (moved * gradient).sum(axis=1) >= 0
        step[members[uphill]] = moved[uphill]
        residual = gradient - np.matvec(curvature, moved)
        inward = ((moved <= below) & (residual > 0)) | ((moved >= above) & (residual < 0))
        released = pinned & inward & (length == 1) & (above > below)
        going = (blocked | released).any(axis=1) & uphill
        if not going.any():
            break
        pinned = ((pinned | blocked) & ~released)[going]
        members, gradient, curvature, below, above = (
            array[going] for array in (members, gradient, curvature, below, above)
        )
        direction = _solve(curvature, residual[going], pinned)
    return step


def _solve(curvature: Array, gradient: Array, pinned: Array) -> Array:
    """Newton's direction in the parameters that are not `pinned`."""
    if not pinned.any():
        return free_step(gradient, curvature)
    held = pinned[:, :, None] | pinned[:, None, :]
    curvature = np.where(held, np.eye(pinned.shape[1]), curvature)
    return np.where(pinned, 0, free_step(np.where(pinned, 0, gradient), curvature))


def free_step(gradient: Array, curvature: Array) -> Array:
    """Newton's step where there are no bounds, with negative curvature reflected."""
    # The ridge outweighs rounding error, so flat directions take no step.
    size, diagonal = gradient.shape[1], np.abs(curvature.diagonal(0, 1, 2))
    ridge = 1e-10 + 1e-14 * diagonal.max(axis=1, keepdims=True)
    if size < _LARGE or (apart := _uncoupled(curvature)) < size / 2:
        return _reflected(curvature, gradient, ridge)
    # Parameters that meet only the others, as judges meet products, are eliminated first.
    pivots, cross = diagonal[:, :apart] + ridge, curvature[:, apart:, :apart]
    alone, follow = gradient[:, :apart] / pivots, cross.mT / pivots[..., None]
    left = gradient[:, apart:] - np.matvec(cross, alone)
    rest = _reflected(curvature[:, apart:, apart:] - cross @ follow, left, ridge)
    return np.hstack([alone - np.matvec(follow, rest), rest])


def _uncoupled(curvature: Array) -> int:
    """How many of the leading parameters have no curvature in common; never all."""
    coupled = np.tril(curvature.any(axis=0), -1).any(axis=1)
    return int(np.argmax(coupled)) or curvature.shape[1] - 1


def _reflected(curvature: Array, gradient: Array, ridge: Array) -> Array:
    """The solutions of each member's equations, with its eigenvalues made positive."""
    count, size = gradient.shape
    ridged = curvature.copy()
    ridged.reshape(count, -1)[:, :: size + 1] += ridge
    if count > _FEW_MEMBERS and size < _LARGE:
        with suppress(np.linalg.LinAlgError):
            np.linalg.cholesky(ridged)
            return np.linalg.solve(ridged, gradient[..., None])[..., 0]
    if count > _FEW_MEMBERS and size < _SMALL:
        step, indefinite = np.empty_like(gradient), np.ones(count, dtype=bool)
    else:
        # LAPACK costs less a call than numpy does, and tells which members are indefinite.
        _, steps, failures = zip(*map(dposv, ridged, gradient, strict=True), strict=True)
        if not any(failures):
            return np.array(steps)
        step, indefinite = np.array(steps), np.array(failures) != 0
    values, vectors = np.linalg.eigh(curvature[indefinite].clip(-1e100, 1e100))
    along = np.vecmat(gradient[indefinite], vectors) / (np.abs(values) + ridge[indefinite])
    step[indefinite] = np.matvec(vectors, along)
    return step


def refine_curvature(curvature: Array, step: Array, gradient_drop: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = np.matvec(curvature, step)
    bend = (step * expected).sum(axis=1, keepdims=True)
    seen = (step * gradient_drop).sum(axis=1, keepdims=True)
    trust = np.where(seen < 0.2 * bend, 0.8 * bend / (bend - seen), 1)
    drop = trust * gradient_drop + (1 - trust) * expected
    seen = (step * drop).sum(axis=1, keepdims=True)
    change = drop[:, :, None] * (drop / seen)[:, None]
    change -= expected[:, :, None] * (expected / bend)[:, None]
    return curvature + np.nan_to_num(change, posinf=0, neginf=0)
