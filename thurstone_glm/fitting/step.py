"""The Newton step: uphill whatever the curvature, and within bounds."""

import numpy as np

from thurstone_glm._types import Array

_MOST_BOUND_CHANGES = 16
_LARGE = 24  # parameters, from which an eigendecomposition costs more than a call of its own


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
        residual = gradient - (curvature @ moved[..., None])[..., 0]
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
    """Newton's direction in the free parameters, with negative curvature reflected."""
    if len(gradient) > 1 and gradient.shape[1] >= _LARGE:
        return np.vstack(list(map(_solve, curvature[:, None], gradient[:, None], pinned[:, None])))
    identity = np.eye(gradient.shape[1])
    if pinned.any():
        curvature = np.where(pinned[:, :, None] | pinned[:, None, :], identity, curvature)
        gradient = np.where(pinned, 0, gradient)
    # The ridge outweighs rounding error, so flat directions take no step.
    ridge = 1e-10 + 1e-14 * np.abs(curvature.diagonal(0, 1, 2)).max(axis=1, keepdims=True)
    ridged = curvature + ridge[..., None] * identity
    try:
        np.linalg.cholesky(ridged)
        return np.linalg.solve(ridged, gradient[..., None])[..., 0]
    except np.linalg.LinAlgError:
        values, vectors = np.linalg.eigh(curvature.clip(-1e100, 1e100))
        along = (gradient[:, None] @ vectors)[:, 0] / (np.abs(values) + ridge)
        return np.where(pinned, 0, (vectors @ along[..., None])[..., 0])


def refine_curvature(curvature: Array, step: Array, gradient_drop: Array) -> Array:
    """The BFGS update, with Powell's damping to keep it positive definite."""
    expected = (curvature @ step[..., None])[..., 0]
    bend = (step * expected).sum(axis=1, keepdims=True)
    seen = (step * gradient_drop).sum(axis=1, keepdims=True)
    trust = np.where(seen < 0.2 * bend, 0.8 * bend / (bend - seen), 1)
    drop = trust * gradient_drop + (1 - trust) * expected
    seen = (step * drop).sum(axis=1, keepdims=True)
    change = drop[:, :, None] * (drop / seen)[:, None]
    change -= expected[:, :, None] * (expected / bend)[:, None]
    return curvature + np.nan_to_num(change, posinf=0, neginf=0)
