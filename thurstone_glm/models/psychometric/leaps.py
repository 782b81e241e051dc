"""Starts far from a known maximum.

A chain of changes leads to each. Some of the curves leap to other slopes, and perhaps to other
places. Then their locations and rates are improved, for a few turns, by trial and error.
Arrays are (members, chains, tries, curves), and all the members get the same draws.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.form import Frame
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.models.psychometric.task import Task

_TRIES = 12
_RUNGS = np.log([0.05, 0.5, 1.2, 2.5, 5, 10, 25, 80, 1000])  # slopes, per spread of the levels


@np.errstate(all="ignore")
def leaps(task: Task, parents: Array, rng: np.random.Generator, turns: int) -> Array:
    """A start for each of the parents (members, chains, size)."""
    count, chains, size = parents.shape
    frame, each = task.form.frame, task.repeat(chains)
    # A level of 0 on a log axis is drawn in to below the others.
    levels = np.maximum(frame.levels, frame.levels[..., -1:] - 8 * frame.unit[:, None])
    frame, flat = frame._replace(levels=levels[:, None, None]), (-1, len(frame.unit), 4)
    curves = each.form.to_curves(parents.reshape(-1, size)).reshape(count, chains, *flat)
    chosen = _choose(task, parents, rng)
    signs = np.zeros(1) if task.signs is None else task.signs[:, None, None]
    curves = np.where(chosen[..., None], _leap(frame, curves, signs, rng), curves)

    # Chains that roam less keep apart, and those that roam more fit better.
    roam, tries = _spread(rng, chains, [0, 0, 0.1, 0.4, 1, 2]), each.repeat(_TRIES)
    for _ in range(turns):
        varied = _vary(frame, curves, roam * chosen, rng).reshape(flat)
        points, values = tries.judge(tries.form.from_curves(varied))
        best = values.reshape(-1, _TRIES).argmax(axis=1) + _TRIES * np.arange(count * chains)
        curves = varied[best].reshape(curves.shape)
    return points[best].reshape(parents.shape)


def _spread(rng: np.random.Generator, chains: int, knots: Array | list[float]) -> Array:
    """A figure for each chain, spread evenly along the knots and shuffled."""
    shares = (rng.permutation(chains) + rng.random(chains)) / chains
    return np.interp(shares, np.linspace(0, 1, len(knots)), knots)[:, None, None]


def _some(rng: np.random.Generator, chains: int, share: float) -> Array:
    """A mask of this share of the chains."""
    return _spread(rng, chains, [0, 1]) < share


def _choose(task: Task, parents: Array, rng: np.random.Generator) -> Array:
    """The curves that each chain changes: all, a few, or those on which the hold bears."""
    uses, chains = task.form.frame.uses, parents.shape[1]
    style, draws = _spread(rng, chains, [0, 1]), rng.random((chains, 1, uses.shape[0]))
    chosen = (style < 0.3) | (draws < 0.3) | (draws == draws.min(axis=2, keepdims=True))
    if task.held is None:
        return chosen
    involved = (task.held.quantity(parents[:, 0])[1].any(axis=1) @ uses.T > 0)[:, None, None]
    some, narrow = ~involved.all(axis=3, keepdims=True), parents.shape[2] >= MANY_PARAMETERS
    return np.where(some & (narrow | (style > 0.75)), involved, chosen)


def _nearest(frame: Frame, locations: Array) -> Array:
    """The level nearest to each location."""
    gaps = frame.levels - locations[..., None]
    return locations + np.take_along_axis(gaps, np.abs(gaps).argmin(-1)[..., None], -1)[..., 0]


def _leap(frame: Frame, curves: Array, signs: Array, rng: np.random.Generator) -> Array:
    """The curves with other slopes. One that gets steeper keeps its height at the nearest level."""
    chains, shape, leapt = curves.shape[1], curves.shape[1:-1], curves.copy()
    slope = curves[..., SLOPE]
    if frame.free[SLOPE]:
        size = np.exp(_spread(rng, chains, _RUNGS) + rng.normal(0, 0.35, shape)) / frame.unit
        size = np.where(_some(rng, chains, 0.15), np.abs(slope), size)
        turned = np.where(_some(rng, chains, 0.15), -slope, slope)
        leapt[..., SLOPE] = np.copysign(size, np.where(signs == 0, turned, signs))
    if frame.free[LOCATION]:
        low, high = frame.levels[..., 0] - frame.unit, frame.levels[..., -1] + frame.unit
        location = curves[..., LOCATION].clip(low - frame.unit, high + frame.unit)
        pull = np.fmax(1 - np.abs(slope / leapt[..., SLOPE]), 0)
        location += pull * (_nearest(frame, location) - location)
        share = _spread(rng, chains, [0, 0.3, 0.5, 0.7, 1])
        share = share + _spread(rng, chains, [0.03, 0.1, 0.25]) * rng.normal(size=shape)
        anywhere = low + share * (high - low)
        leapt[..., LOCATION] = np.where(_some(rng, chains, 0.25), anywhere, location)
    for kind, most in (GUESS, 0.8), (LAPSE, 0.4):
        if frame.free[kind]:
            rate = most * (1 - leapt[..., GUESS + LAPSE - kind]) * _spread(rng, chains, [0, 1])
            leapt[..., kind] = np.where(_some(rng, chains, 0.25), rate, leapt[..., kind])
    return leapt


def _vary(frame: Frame, curves: Array, roam: Array, rng: np.random.Generator) -> Array:
    """Each chain's curves as they are, and then with other locations or rates."""
    varied = np.repeat(curves, _TRIES, axis=2)
    shape = varied.shape[1:-1]

    def pick(*options: float) -> Array:
        return np.array(options)[rng.integers(len(options), size=(*shape[:2], 1))]

    if frame.free[LOCATION]:
        moved = varied[..., LOCATION] + frame.unit * roam * pick(0.3, 1) * rng.normal(size=shape)
        # Half of the tries put a level on the rise.
        width, half = np.minimum(1 / np.abs(curves[..., SLOPE]), 0.3 * frame.unit), _TRIES // 2
        beside = width * rng.normal(size=shape)[:, half:]
        moved[:, :, half:] = _nearest(frame, moved[:, :, half:]) + beside
        moving = (roam > 0) & (rng.random(shape) < pick(0, 0.3, 0.5, 1, 1))
        varied[..., LOCATION] = np.where(moving, moved, varied[..., LOCATION])
    for kind in (GUESS, LAPSE):
        if frame.free[kind]:
            span = np.maximum(1 - varied[..., GUESS:].sum(axis=-1), 0.05)
            rate = varied[..., kind] * pick(0, 0.6, 1, 1)
            rate += span * pick(0.03, 0.2, 0.7) * rng.random(shape)
            changing = rng.random(shape) < pick(0, 0.5, 1)
            varied[..., kind] = np.where(changing, rate, varied[..., kind])
    varied[:, :, :1] = curves
    return varied
