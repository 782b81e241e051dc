"""One curve among many with which it shares a slope, a guess or a lapse.

The others bear on it only through the most that their likelihood can be at each value of what is
shared. Tabulating that once leaves each curve a problem of four parameters at most, where the
whole model would cost the cube of their number for every limit.
"""

from dataclasses import dataclass, fields, replace
from functools import cache

import numpy as np
from numpy.polynomial import chebyshev

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.psychometric.apart import Shared, fit_solo
from thurstone_glm.models.psychometric.layout import MANY_PARAMETERS, Layout
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import Solo
from thurstone_glm.models.psychometric.survey import is_rugged

_NODES = {1: 32, 2: 14, 3: 9}  # along each side of the table, by its dimensions
_TOLERANCE = 5e-5  # of the log-likelihood, for each curve: with more, the whole model is costlier
_MARGIN = 0.2  # by which the table reaches beyond the root that is wanted
_BEYOND = 1e4  # the curvature outside the table


def can_tabulate(layout: Layout) -> bool:
    """Whether there are many curves, each with its own location, that all share the same things."""
    whole = not (layout.bases or layout.codes[layout.kinds[layout.shared]].any())
    return whole and layout.own[LOCATION] and layout.lower.size >= MANY_PARAMETERS


@dataclass
class Among(Solo):
    """Single curves, each with a Chebyshev series for the log-likelihood of the others.

    Its variables are ``gain * point[columns] + shift``, which run from −1 to 1.
    """

    series: Array
    columns: Array
    gain: Array
    shift: Array

    @classmethod
    def tabulate(
        cls, linked: Linked, point: Array, solo: Solo, points: Array, root: float
    ) -> Among | None:
        """From every curve alone, at its fitted `points`. None if no series is accurate."""
        layout, kinds = linked.layout, linked.layout.kinds[linked.layout.shared]
        ends = _limits_of_shared(linked, point, root + _MARGIN)
        if not np.isfinite(ends).all():
            return None
        low, high = layout.values(ends)
        for values in (low, high):
            values[:, SLOPE] *= linked.levels.standard[1]
        columns = np.searchsorted(list(layout.blocks), kinds)
        low, high = solo.points(low)[:, columns], solo.points(high)[:, columns]
        gain, shift = 2 / (high - low), (low + high) / (low - high)

        nodes, count = chebyshev.chebpts1(_NODES[len(kinds)]), len(points)
        grid = np.stack(np.meshgrid(*[nodes] * len(kinds), indexing="ij"), axis=-1)
        starts = np.tile(points, (*grid.shape[:-1], 1, 1))
        starts[..., columns] = (grid[..., None, :] - shift) / gain
        values = (solo.fixed + starts @ solo.mapping).reshape(-1, 4)
        each = solo.take(np.arange(len(values)) % count)
        own = Solo.of(
            solo.sigmoid, each.position, each.success, each.failure, values, layout.own, solo.tied
        )
        near = maximise(own, own.points(values), tolerance=1e-8)
        if (some := np.flatnonzero(is_rugged(own, near.points))).size:
            near.values[some] = np.fmax(near.values[some], fit_solo(own.take(some)).values)
        table = near.values.reshape(starts.shape[:-1])
        if not np.isfinite(table).all():
            return None

        series = table.sum(axis=-1, keepdims=True) - table
        to_series = np.linalg.inv(chebyshev.chebvander(nodes, nodes.size - 1))
        for _ in kinds:
            series = np.tensordot(series, to_series, (0, 1))
        last = np.indices(series.shape[1:]).max(axis=0) >= nodes.size - 2
        if np.abs(series[:, last]).max() > _TOLERANCE * count:
            return None
        parts = (getattr(solo, field.name) for field in fields(solo))
        return cls(*parts, series, columns, gain, shift)  # type: ignore[call-arg]

    def _others(self, points: Array, order: int) -> tuple[Array, Array]:
        """The variables, and at the nearest place in the table the series' derivatives.

        Entry (i, j, …) is the ith derivative in the first variable, the jth in the next.
        """
        variables, terms = self.gain * points[:, self.columns] + self.shift, self.series
        size = terms.shape[1]
        for variable in np.clip(variables, -1, 1).T:
            basis = chebyshev.chebvander(variable, size - 1) @ _derivatives(size)[: order + 1]
            terms = np.einsum("mk...,dmk->m...d", terms, basis)
        return variables, terms.reshape(len(points), (order + 1) ** len(self.columns))

    def value(self, points: Array) -> Array:
        variables, terms = self._others(points, 0)
        # Outside the table, the others' likelihood alone is below any limit's.
        inside = np.abs(variables).max(axis=1) < 1 + 1e-9
        return np.where(inside, super().value(points) + terms[:, 0], -np.inf)

    def evaluate(self, points: Array) -> Evaluation:
        value, gradient, curvature = super().evaluate(points)
        (variables, terms), count = self._others(points, 2), len(self.columns)
        places = 3 ** np.arange(count)[::-1]
        first, second = terms[:, places], terms[:, places[:, None] + places]

        past = variables - np.clip(variables, -1, 1)
        within = past == 0
        value = value + terms[:, 0] + (past * (first - _BEYOND * past / 2)).sum(axis=1)
        first += within * (second @ past[..., None])[..., 0] - _BEYOND * past
        bend = _BEYOND * np.eye(count) * ~within[:, None]
        bend -= second * (within[:, None] | within[:, :, None])
        gradient[:, self.columns] += first * self.gain
        curvature[:, self.columns[:, None], self.columns] += (
            bend * self.gain[:, None] * self.gain[:, :, None]
        )
        return Evaluation(value, gradient, curvature)

    @property
    def concave(self) -> bool:
        return False

    def take(self, members: Array) -> Among:
        mine = {name: getattr(self, name)[members] for name in ("series", "gain", "shift")}
        return replace(super().take(members), **mine)

    def footprint(self) -> int:
        return super().footprint() + self.series.shape[1] ** len(self.columns)


def _limits_of_shared(linked: Linked, point: Array, root: float) -> Array:
    """Two points, with everything that is shared at its lower limit and at its upper one."""
    shared = Shared(
        linked, np.tile(linked.layout.values(point), (2 * linked.layout.shared.size, 1, 1))
    )
    starts, count = shared.starts(), shared.lower.size
    peak = profile.Peak(shared, starts, shared.evaluate(starts).value)
    rows, roots = Linear(np.tile(np.eye(count), (2, 1))[:, None]), np.repeat([-root, root], count)
    scales = np.full(2 * count, 1 / np.sqrt(linked.layout.weights.sum()))
    ends = np.tile(point, (2, 1))
    ends[:, linked.layout.shared] = profile.limits(peak, rows, roots, scales).reshape(2, -1)
    return np.clip(ends, np.where(linked.lower == 0, 0, -np.inf), None)


@cache
def _derivatives(size: int) -> Array:
    """Matrices that turn Chebyshev polynomials' values into their derivatives 0, 1 and 2."""
    first = np.vstack([chebyshev.chebder(np.eye(size)), np.zeros(size)])
    return np.array([np.eye(size), first, first @ first])
