"""The remote maxima of sparse curves whose locations are linked, as by a trend.

Such curves cannot be searched one by one, and have a maximum wherever steep ones suit the gaps
between levels. The highest is the fit, and an interval must take in the others that fit well.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maxima, Maximum, maximise, runners_up
from thurstone_glm.models.psychometric.limits.recoded import ByIntercept, ByWidth
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION
from thurstone_glm.models.psychometric.scatter import is_sparse, most_likely
from thurstone_glm.models.psychometric.search import highest_maxima, rivals

_MARGIN = 5.7  # takes in 99% intervals, as widened for few trials
_ROUNDS = 5
_PARENTS, _CHILDREN, _BLIND = 12, 6, 4
_STEPS = 15
_FINISHED = 5
_GAIN, _CREEP = 1e-6, 1e-2


def highest_maximum(linked: Linked, maxiter: int = MAX_ITERATIONS) -> Maximum:
    """The global maximum for one set of responses."""
    best = highest_maxima(linked, maxiter).first()
    if _is_rugged(linked, best.point):
        by_width = ByWidth.of(linked, linked)
        starts = _survey(linked, best.point, best.value).points[:_FINISHED]
        bar = np.full(len(starts), best.value)
        found = maximise(by_width, starts, maxiter=maxiter, to_beat=bar)
        if found.values.max() > best.value + _GAIN:
            best = highest_maxima(linked, maxiter, by_width.decode(found.points)[0][None]).first()
    if not best.converged:
        # The ridge that leads to a step is endless in slopes, but short in widths.
        by_width = ByWidth.of(linked, linked)
        end = maximise(by_width, by_width.encode(best.point[None]), maxiter=maxiter).first()
        if end.converged and end.value > best.value:
            return end._replace(point=by_width.decode(end.point)[0])
        # A climb that has crept past the least width is a little above the maximum there.
        return best._replace(converged=end.converged and end.value > best.value - _CREEP)
    return best


def lesser_maxima(likelihood: Linked | ByWidth, maximum: Maximum) -> Maxima:
    """The maxima that an interval must take in: those near the highest, then any remote ones."""
    near = runners_up(likelihood, maximum)
    linked = likelihood.base if isinstance(likelihood, ByWidth) else likelihood
    assert isinstance(linked, Linked)
    by_width = ByWidth.of(linked, linked)
    point = maximum.point if likelihood is linked else by_width.decode(maximum.point)[0]
    if _is_rugged(linked, point):
        remote = _survey(linked, point, maximum.value)
    elif is_sparse(linked.layout, point) and not isinstance(linked, ByIntercept):
        # With a location each, the fit's own rivals reach the sets of steps.
        starts = by_width.encode(rivals(linked, point[None])[0])
        floor = np.full(len(starts), maximum.value - _MARGIN)
        remote = maximise(by_width, starts, maxiter=_STEPS, tolerance=1e-3, to_beat=floor)
        remote = remote.take((remote.values > floor) & (remote.values < maximum.value - 1e-2))
    else:
        return near
    if likelihood is linked:
        remote = remote._replace(points=by_width.decode(remote.points)[0])
    return Maxima(*map(np.concatenate, zip(near, remote, strict=True)))


def _is_rugged(linked: Linked, point: Array) -> bool:
    layout = linked.layout
    return layout.free[LOCATION] and not layout.own[LOCATION] and is_sparse(layout, point)


def _survey(linked: Linked, point: Array, top: float) -> Maxima:
    """Rough maxima, by width and best first: from the point's strays, then from the outermost's."""
    rng, by_width = np.random.default_rng(0), ByWidth.of(linked, linked)
    found, parents = maximise(by_width, by_width.encode(point[None]), maxiter=0), point[None]
    least = min(top, found.values[0]) - _MARGIN
    for _ in range(_ROUNDS):
        packs = (linked.strays(one, 1, rng) for one in np.resize(parents, (_PARENTS, point.size)))
        # A few are taken blindly, since the way to a remote maximum can start low.
        chosen = [[*most_likely(linked, pack, _CHILDREN), *pack[:_BLIND]] for pack in packs]
        starts = by_width.encode(np.vstack(chosen))
        floor = np.full(len(starts), least)
        reached = maximise(by_width, starts, maxiter=_STEPS, tolerance=1e-3, to_beat=floor)
        found = Maxima(*map(np.concatenate, zip(found, reached, strict=True)))
        found = found.take(np.argsort(-found.values)[: (found.values >= least).sum()])
        points = by_width.decode(found.points)[0]
        # Keep the best of those that put the same levels at the foot, on the rise and at the top.
        rise = linked.sigmoid(linked.arguments(linked.layout.values(points))[0])
        kept = np.sort(np.unique(np.rint(2 * rise), axis=0, return_index=True)[1])
        found, points = found.take(kept), points[kept]
        if kept.size == 1:
            break
        outermost = np.union1d(found.points.argmin(axis=0), found.points.argmax(axis=0))
        parents = points[rng.permutation(outermost)]
    return found
