"""Starts for linked curves with so few trials that their maxima can lie anywhere.

The draws have a fixed seed, so a fit is repeatable.
"""

from typing import TYPE_CHECKING

import numpy as np

from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE, binomial, chances

if TYPE_CHECKING:
    from thurstone_glm.models.psychometric.limits.by_threshold import ByThreshold
    from thurstone_glm.models.psychometric.linked import Linked

_CURVES = 96
_STEPS = 1500
_KEPT = 5
_PACK = 240  # strays
_SPARSE = 40  # effective trials a parameter
MOST_GROUPS = 12


def few_trials(layout: Layout, points: Array) -> bool:
    """Whether the trials are so few that maxima can lie anywhere."""
    guess = layout.values(points)[..., GUESS].mean()
    return layout.weights.sum() * (1 - guess) / (1 + guess) < _SPARSE * layout.lower.size


def is_sparse(layout: Layout, points: Array) -> bool:
    """Whether there are few trials, and few enough curves for scattered starts to help."""
    return len(layout.design) <= MOST_GROUPS and few_trials(layout, points)


def strays(linked: "Linked", point: Array, locations: Array, packs: int, seed: Seed) -> Array:
    """Sets of curves (count, curves, 4) near those at `point`, whose `locations` are on the axis.

    Some of each set have moved, and all may be steeper.
    """
    rng, (centre, unit) = np.random.default_rng(seed), linked.levels.standard
    count = packs * _PACK
    shape = count, len(unit)
    values = np.repeat(linked.layout.values(point)[None], count, axis=0)
    near = np.clip(locations, centre - 2 * unit, centre + 2 * unit)
    near = np.where(
        rng.random((count, 1)) < 0.3, centre + unit * rng.normal(0, 1.3, (count, 1)), near
    )
    moves = rng.normal(0, 1, shape) * rng.choice([0.15, 0.5, 1.5], (count, 1))
    values[..., LOCATION] = np.where(rng.random(shape) < 0.6, near + unit * moves, locations)
    ladder = rng.choice([np.nan, np.nan, 1.5, 5, 20, 300], (count, 1)) / unit
    if linked.layout.free[SLOPE]:
        slopes, changed = values[..., SLOPE], ~np.isnan(ladder)
        if linked.layout.own[SLOPE]:
            changed = changed & (rng.random(shape) < 0.7)
        slopes[changed] = np.copysign(ladder, slopes)[changed]
    span = 1 - values[..., GUESS:].sum(axis=2, keepdims=True)
    values[..., GUESS:] *= rng.choice([1, 1, 0.4], (count, 1, 2))
    values[..., GUESS:] += span * rng.choice([0.005, 0.05, 0.2], (count, 1, 2))
    values[::5, :, GUESS] += 0.35 * span[::5, :, 0]
    return np.concatenate([values, _one_moved(linked, point, locations, count // 3, rng)])


def _one_moved(
    linked: "Linked", point: Array, locations: Array, count: int, rng: np.random.Generator
) -> Array:
    """Sets in which just one curve has moved, to a level, and is steep if its slope is its own."""
    levels, each = linked.levels, np.arange(count)
    values = np.repeat(linked.layout.values(point)[None], count, axis=0)
    values[..., LOCATION] = locations
    chosen = rng.integers(levels.position.size, size=count)
    curves = levels.curve[chosen]
    centre, unit = (figure[curves] for figure in levels.standard)
    place = np.maximum(levels.position[chosen], centre - 3 * unit)
    values[each, curves, LOCATION] = place + unit * rng.normal(0, 0.02, count)
    if linked.layout.own[SLOPE]:
        steep = rng.choice([20, 300], count) / unit
        values[each, curves, SLOPE] = np.copysign(steep, values[each, curves, SLOPE])
    return values


def most_likely(likelihood: "Linked | ByThreshold", starts: Array, count: int = _KEPT) -> Array:
    """The best few of many starts, for a likelihood of one member."""
    starts = np.clip(starts, likelihood.lower, likelihood.upper)
    values = likelihood.value(starts)
    # Steps between the same levels fit alike.
    return starts[np.unique(-values.round(3), return_index=True)[1][:count]]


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
