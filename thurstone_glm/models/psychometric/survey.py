"""The search for remote maxima: of a fit, under a hypothesis, or beyond an interval's limit.

Sparse curves have a maximum wherever steep ones suit the gaps between levels. Each round of the
search takes several of the maxima known so far, leaps away from them, and climbs. The rounds go on
while they turn up new maxima that fit passably. The draws have a fixed seed, so results repeat.
"""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.models.psychometric.candidates import Steps
from thurstone_glm.models.psychometric.form import Form
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS
from thurstone_glm.models.psychometric.leaps import leaps
from thurstone_glm.models.psychometric.solo import Solo
from thurstone_glm.models.psychometric.task import Task

FEW_CHAINS = 8  # for many parameters
_STEPS = 20
_KEPT = 16  # maxima
_TIE, _PASSABLE, _HOPELESS = 5e-3, 3.0, 8.0  # differences of log-likelihood
_FEW_CURVES = 12
_PLENTY = 120  # a parameter
_NUMBERS_A_BATCH = 4_000_000


class _Plan(NamedTuple):
    rounds: int  # at most
    chains: int  # of leaps, in each round
    turns: int  # of trial and error, in each chain


def is_rugged(form: Form, points: Array) -> Array:
    """Which points have a curve that a step could passably replace: then maxima abound."""
    with np.errstate(all="ignore"):
        solo, own = form.alone(points)
        size = points.shape[1]
        if len(form.frame.unit) > max(size, _FEW_CURVES):
            # Many curves with few parameters, as with a covariate, cannot move one by one.
            trials = (solo.success + solo.failure).reshape(len(points), -1).sum(axis=1)
            return trials < _PLENTY * size
        close = Steps(solo).fit.max(axis=1) > Solo.value(solo, own) - _PASSABLE
    return close.reshape(len(points), -1).any(axis=1)


def survey(
    task: Task, seeds: Array, floor: Array | None = None, effort: float = 1, at_limit: bool = False
) -> tuple[Array, Array]:
    """Each member's best rough maxima (members, count, size) and their values, best first.

    The search starts from `seeds` (members, count, size), of which the first is the fit. With a
    `floor`, a member's search ends once it is above that. `effort` scales the work if `is_rugged`.
    If the second seed is `at_limit`, a step that is no match for the fit may be one for it.
    """
    (count, _, size), curves = seeds.shape, len(task.form.frame.unit)
    points, values = np.empty((count, _KEPT, size)), np.empty((count, _KEPT))
    judged = seeds.swapaxes(0, 1)[: 1 + at_limit]
    rugged = np.any([is_rugged(task.form, each) for each in judged], 0) & (not task.form.concave)
    chains = FEW_CHAINS if size >= MANY_PARAMETERS else round(effort * (2 * size + 24))
    thorough = _Plan(round(6 * effort), chains, 5)
    brief = _Plan(3, min(chains, 2 * size + 2), min(curves, 3))
    for members, plan in (np.flatnonzero(rugged), thorough), (np.flatnonzero(~rugged), brief):
        batch = 1 + _NUMBERS_A_BATCH // (plan.chains * task.footprint())
        for first in range(0, members.size, batch):
            some = members[first : first + batch]
            bar = None if floor is None else floor[some]
            with np.errstate(all="ignore"):
                points[some], values[some] = _search(task.take(some), seeds[some], bar, plan)
    return points, values


def _search(task: Task, seeds: Array, floor: Array | None, plan: _Plan) -> tuple[Array, Array]:
    rng, (count, choices, _) = np.random.default_rng(0), seeds.shape
    points, values = np.repeat(seeds[:, :1], _KEPT, axis=1), np.full((count, _KEPT), -np.inf)
    some, patience = np.arange(count), np.full(count, 1 + (plan.rounds > 3))
    for attempt in range(plan.rounds):
        part, known, draws = task.take(some), values[some], rng.random(plan.chains) ** 2
        parents = seeds[some][:, (choices * draws).astype(int)]
        if attempt:
            ranks = np.isfinite(known).sum(axis=1, keepdims=True) * draws[4:]
            parents[:, 4:] = points[some[:, None], ranks.astype(int)]
        starts = leaps(part, parents, rng, plan.turns)
        starts = starts if attempt else np.hstack([seeds, starts])
        ends, fits = _climb(part, starts, known[:, 0] if floor is None else floor[some])
        ends, fits = np.hstack([points[some], ends]), np.hstack([known, fits])
        points[some], values[some] = _best_distinct(ends, fits)

        bar = values[some, 0] if floor is None else floor[some]
        news = ~(np.abs(values[some, :, None] - known[:, None]) < _TIE).any(axis=2)
        news &= values[some] > bar[:, None] - _PASSABLE
        patience = np.where(news.sum(axis=1) > (not attempt), 2, patience - 1)
        going = (patience > 0) & (values[some, 0] <= bar)
        some, patience = some[going], patience[going]
        if not some.size:
            break
    return points, values


def _climb(task: Task, starts: Array, bar: Array) -> tuple[Array, Array]:
    """Where the starts (members, count, size) lead, unless they will plainly stay below `bar`."""
    _, count, size = starts.shape
    each = task.repeat(count)
    points, values = each.judge(starts.reshape(-1, size))
    least = values.reshape(-1, count).max(axis=1).repeat(count) - _HOPELESS
    some = np.flatnonzero(values > (least if size >= MANY_PARAMETERS else -np.inf))
    part, bar = each.take(some), bar.repeat(count)[some] - 1
    ends = maximise(part, points[some], maxiter=_STEPS, tolerance=1e-4, to_beat=bar)
    points[some], values[some] = part.judge(ends.points)
    values[each.reversed(points)] = -np.inf
    return points.reshape(starts.shape), values.reshape(-1, count)


def _best_distinct(points: Array, values: Array) -> tuple[Array, Array]:
    """Each member's best points and their values, with one of any that all but tie."""
    members, order = np.arange(len(values))[:, None], np.argsort(-values, axis=1)
    values = values[members, order]
    values[np.diff(values, axis=1, prepend=np.inf) > -_TIE] = -np.inf
    kept = np.argsort(-values, axis=1, kind="stable")[:, :_KEPT]
    return points[members, order[members, kept]], values[members, kept]
