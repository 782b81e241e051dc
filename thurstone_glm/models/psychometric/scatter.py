"""Starts for linked curves with so few trials that their maxima can lie anywhere.

The draws have a fixed seed, so a fit is repeatable.
"""

from typing import TYPE_CHECKING

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE, binomial, chances

if TYPE_CHECKING:
    from thurstone_glm.models.psychometric.linked import Linked

_CURVES = 96
_STEPS = 1500
_KEPT = 5


def scattered(linked: "Linked", points: Array) -> Array:
    """Starts (members, count, size) that rise or fall as the curves at `points` do."""
    layout = linked.layout
    found = _best_curves(linked, points)
    # Where each curve has its own location, its best step is known in closed form.
    if layout.free[SLOPE] and layout.free[LOCATION] and not layout.own[LOCATION]:
        steps = [
            _best_steps(linked, *member) for member in zip(points, linked.success, strict=True)
        ]
        found = np.concatenate([found, steps], axis=1)
    return found


def _best_curves(linked: "Linked", points: Array) -> Array:
    layout, (centre, unit) = linked.layout, linked.levels.standard
    rng, shape = np.random.default_rng(0), (_CURVES, len(unit))
    values = np.repeat(layout.values(points)[:, None], _CURVES, axis=1)
    values[..., LOCATION] = linked.sigmoid.from_axis(centre + unit * rng.normal(0, 1.3, shape))
    steepness = np.exp(rng.uniform(0, 4, (_CURVES, 1)) + rng.normal(0, 0.5, shape))
    values[..., SLOPE] = np.sign(values[..., SLOPE]) * steepness / unit
    values[..., GUESS:] *= rng.uniform(0.5, 1.2, (_CURVES, 1, 2))
    values[..., LAPSE] += 0.15 * rng.random((_CURVES, 1)) ** 2
    starts = np.clip(layout.through(values), layout.lower, layout.upper)
    each = linked.stages()[0].take(np.repeat(np.arange(len(points)), _CURVES))
    fit = maximise(each, starts.reshape(-1, points.shape[1]), maxiter=2).values
    best = np.argsort(-fit.reshape(len(points), -1), axis=1)[:, :_KEPT]
    return np.take_along_axis(starts, best[..., None], axis=1)


def _best_steps(linked: "Linked", point: Array, success: Array) -> Array:
    """A step's likelihood is a sum over the levels on its high side, so many can be tried."""
    layout, levels, sigmoid = linked.layout, linked.levels, linked.sigmoid
    (centre, unit), fitted = levels.standard, layout.values(point)
    fitted[:, SLOPE] = np.sign(fitted[:, SLOPE]) * 300 / unit
    fitted[:, LAPSE] += 0.03 * layout.free[LAPSE]
    near = np.clip(sigmoid.to_axis(fitted[:, LOCATION]), centre - 2 * unit, centre + 2 * unit)
    moves = np.random.default_rng(0).normal(0, 0.45, (_STEPS, 1 + len(unit)))
    values = np.repeat(fitted[None], _STEPS, axis=0)
    values[..., LOCATION] = sigmoid.from_axis(near + unit * (moves[:, :1] + moves[:, 1:]))
    starts = np.clip(layout.through(values), layout.lower, layout.upper)

    _, slope, guess, lapse = fitted[levels.curve].T
    top, floor = (
        binomial(success, levels.trials - success, *chances(side, 1 - side, guess, lapse))
        for side in np.array([[1.0], [0.0]])
    )
    with np.errstate(invalid="ignore"):
        location = sigmoid.to_axis(layout.values(starts)[:, levels.curve, LOCATION])
    fit = (slope * (levels.position - location) > 0) @ (top - floor)
    return starts[np.resize(np.unique(-fit, return_index=True)[1], _KEPT)]
