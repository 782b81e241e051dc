"""Likelihood limits that take in every set of curves that fits well enough.

The profile of sparse data is a saw, with a tooth wherever steep curves fit. So each limit is
followed by a survey of what lies beyond it, and the profile goes on from any good point there.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import warn_unless
from thurstone_glm.fitting.restriction import Linear, Smooth
from thurstone_glm.models.psychometric.form import Form
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS
from thurstone_glm.models.psychometric.rows import SLOPE
from thurstone_glm.models.psychometric.survey import is_rugged, survey
from thurstone_glm.models.psychometric.task import Task

_PATIENCE, _MOST_SURVEYS = 3, 40
_WALK_STEPS, _WALK_ITERATIONS = 24, 40  # a walk that needs more is creeping
_PRECISION = 2e-3  # of the way to a limit


def outermost(
    form: Form,
    points: Array,
    top: Array,
    quantity: Linear | Smooth,
    roots: Array,
    scales: Array,
    signs: Array | None = None,
) -> Array:
    """As `profile.limits`, from `points` within the intervals, given the maxima `top`.

    `signs` (members, curves) are those that the slopes must keep, or 0.
    """
    sides, floor, estimates = np.sign(roots), top - roots**2 / 2, quantity(points)[0][:, 0]
    members = fresh = np.arange(len(roots))
    # Distances from the estimates: how far each interval reaches, and where it is known not to.
    reach, ceiling, stride = np.zeros(len(roots)), np.full(len(roots), np.inf), np.zeros(len(roots))
    ends, far, others = points.copy(), None, _lesser_maxima(form, points, floor.min())
    for attempt in range(_MOST_SURVEYS):
        peak = profile.Peak(form.take(fresh), ends[fresh], top[fresh])
        walk = profile.Walk(peak, quantity.take(fresh), roots[fresh], scales[fresh])
        if far is not None:
            walk.aims /= 8  # a long first step would leave the tooth
        walk.advance(np.arange(fresh.size), _WALK_STEPS, _WALK_ITERATIONS)
        walk.finish_at_bounds()
        far = walk.far if far is None else far
        gains = np.fmax(sides[fresh] * (walk.limits - estimates[fresh]) - reach[fresh], 0)
        reach[fresh] += gains
        if attempt >= _PATIENCE:
            # A profile that still creeps on, this far out, has no end that could be trusted.
            reach[fresh[~walk.converged & (reach > far / 10)[fresh]]] = np.inf
        ends[fresh[gains > 0]] = walk.inside_points[gains > 0]
        # Where the profile cannot be followed, the surveys take ever longer strides.
        stride[fresh] *= 4 * ((gains < stride[fresh]) | ~walk.converged)
        ceiling[reach >= ceiling] = np.inf
        least = _PRECISION * reach + 1e-5 * scales
        with np.errstate(all="ignore"):
            stride = np.fmax(np.minimum(stride, (ceiling - reach) / 2), least)
            targets = estimates + sides * (reach + stride)
            task = Task.holding(form, quantity, targets[:, None], scales, sides, signs)
            # A limit that is at a bound has nothing beyond it.
            doubtful = (ceiling - reach > 1.01 * least) & (task.confine(ends) != ends).any(axis=1)
        if form.concave and walk.converged.all():
            # With one maximum, only a step can strand a climb.
            doubtful &= np.abs(form.to_curves(ends)[:, 0, SLOPE]) > 5
        members = members[doubtful[members]]
        if not members.size:
            break
        seeds = np.hstack([points[:, None], ends[:, None], others])[members]
        found, values = survey(task.take(members), seeds, floor[members], at_limit=True)
        reached = np.array([quantity.take(members)(one)[0][:, 0] for one in found.swapaxes(0, 1)])
        reached = sides[members] * (reached - estimates[members])
        reached[(values <= floor[members, None]).T] = 0
        best, reached = reached.argmax(axis=0), reached.max(axis=0)
        beyond = reached > reach[members] + stride[members] / 2
        ceiling[members[~beyond]] = (reach + stride)[members[~beyond]]
        stride[members[~beyond]], fresh = 0, members[beyond]
        reach[fresh] = np.where(reached > far[members], np.inf, reached)[beyond]
        ends[fresh] = found[beyond, best[beyond]]
        fresh = fresh[np.isfinite(reach[fresh])]
    warn_unless(not members.size, "A likelihood interval")
    return estimates + sides * reach


def _lesser_maxima(form: Form, points: Array, floor: float) -> Array:
    """The other maxima of linked curves that are above `floor`, (members, count, size)."""
    (count, size), first = points.shape, form.take(np.zeros(1, dtype=int))
    if len(form.frame.unit) == 1 or size >= MANY_PARAMETERS or not is_rugged(first, points[:1])[0]:
        return np.empty((count, 0, size))
    found, values = survey(Task(first, np.zeros(1)), points[:1, None])
    with np.errstate(all="ignore"):
        curves = [first.to_curves(point[None]) for point in found[0, 1:][values[0, 1:] > floor]]
        others = [form.from_curves(one.repeat(count, axis=0)) for one in curves]
    return np.reshape(others, (-1, count, size)).swapaxes(0, 1)
