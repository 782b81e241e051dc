"""The likelihood of curves that may share parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.models.psychometric import scatter, search
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    MOST_RATES,
    SLOPE,
    binomial,
    chances,
    curve_terms,
    screened,
)
from thurstone_glm.sigmoids import Sigmoid

# For rates below 0 that no box can rule out; per trial, in ever stiffer stages.
_PENALTIES = (1e1, 1e4, 1e8)
MANY_PARAMETERS = 32
_PASSABLE_LOSS = 8.0


def worth_climbing(likelihood: Likelihood, point: Array, starts: Array) -> Array:
    """All the starts; or if climbs are costly, those that already fit passably beside `point`."""
    if point.size < MANY_PARAMETERS:
        return starts
    points = np.vstack([point, starts])
    with np.errstate(all="ignore"):
        values = likelihood.take(np.zeros(len(points), dtype=int)).evaluate(points).value
    return starts[values[1:] > values[0] - _PASSABLE_LOSS]


@dataclass
class Linked(Likelihood):
    """All the curves of a study.

    `success` is (members, levels): one row for the data, or a row for each resample.
    """

    sigmoid: Sigmoid
    levels: Levels
    layout: Layout
    success: Array
    penalty: float = _PENALTIES[-1]

    def __post_init__(self) -> None:
        self.lower, self.upper = self.layout.lower, self.layout.upper
        self.failure = self.levels.trials - self.success
        self._rates = [kind for kind in (GUESS, LAPSE) if kind in self.layout.blocks]
        self._unboxed = [
            kind
            for kind in self._rates
            if kind not in self.layout.cells and self.layout.design[:, kind].min() < 0
        ]

    @property
    def noise(self) -> float:
        # The ridge that leads to a step bends ever more sharply, for ever smaller gains.
        return 1e-7

    def arguments(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """At each level: z, the distance from the location, guess and lapse."""
        at = values[..., self.levels.curve, :]
        distance = self.levels.position - self.sigmoid.to_axis(at[..., LOCATION])
        return at[..., SLOPE] * distance, distance, at[..., GUESS], at[..., LAPSE]

    def value(self, points: Array) -> Array:
        """The log-likelihood alone, which is far cheaper; rates out of range are clipped."""
        with np.errstate(all="ignore"):
            z, _, guess, lapse = self.arguments(self.layout.values(points))
            p, q = chances(*self.sigmoid.tails(z), np.maximum(guess, 0), np.maximum(lapse, 0))
            fit = binomial(self.success, self.failure, p, q).sum(axis=1)
        return np.where(np.isnan(fit) | ((guess + lapse).max(axis=1) > 1), -np.inf, fit)

    def evaluate(self, points: Array) -> Evaluation:
        values = self.layout.values(points)
        z, distance, guess, lapse = self.arguments(values)
        value, gradient, curvature = curve_terms(
            self.sigmoid,
            z,
            distance,
            self.success,
            self.failure,
            guess,
            lapse,
            self.levels.total,
            bool(self._rates),
        )
        self._from_intercept(values, gradient, curvature)
        for kind in self._unboxed:
            stiffness = self.penalty * self.layout.weights
            deficit = np.minimum(values[..., kind], 0)
            value = value - stiffness * deficit**2 / 2
            gradient[..., kind] -= stiffness * deficit
            curvature[..., kind, kind] += stiffness * (deficit < 0)
        possible = (values[..., GUESS] + values[..., LAPSE]).max(axis=1) <= MOST_RATES
        return screened(possible, value.sum(axis=1), *self.layout.chain(gradient, curvature))

    def _from_intercept(self, values: Array, gradient: Array, curvature: Array) -> None:
        """Turn derivatives in the intercept of z into those in the location, in place."""
        stretch = 1 / values[..., LOCATION] if self.sigmoid.logarithmic else 1.0
        factor, twist = -values[..., SLOPE] * stretch, gradient[..., LOCATION] * stretch
        gradient[..., LOCATION] *= factor
        curvature[..., LOCATION, :] *= factor[..., None]
        curvature[..., :, LOCATION] *= factor[..., None]
        curvature[..., LOCATION, SLOPE] += twist
        curvature[..., SLOPE, LOCATION] += twist
        if self.sigmoid.logarithmic:
            curvature[..., LOCATION, LOCATION] += twist * factor

    def starts(self) -> Array:
        return search.starts(self)[0]

    def rivals(self, point: Array, thorough: bool) -> Array:
        pull = self.pull(point)
        starts = worth_climbing(self, point, self._kicks(point, self.strained(pull)))
        if SLOPE in self.layout.blocks:
            # A location that is held far from the levels leaves all but a flat line.
            flat = point.copy()
            flat[self.layout.blocks[SLOPE]] *= 1e-8
            here, there = self.value(np.array([point, flat]))
            starts = np.vstack([starts, flat]) if there > here else starts
        if not scatter.is_sparse(self.layout, point):
            return starts
        if SLOPE in self.layout.blocks:
            # A nearly flat curve can do with any guess and lapse.
            values = self.layout.values(point)
            values[:, SLOPE] = np.copysign(0.1 / self.levels.standard[1], values[:, SLOPE])
            starts = np.vstack([starts, self.layout.nearest(values)])
        # A profile pulls at right angles to the points at which its quantity is the same.
        strays, normal = self.strays(point), pull / (np.linalg.norm(pull) or 1)
        strays -= np.outer((strays - point) @ normal, normal)
        return np.vstack([starts, scatter.most_likely(self, strays)])

    def strays(self, point: Array, packs: int = 1, rng: Seed = 0) -> Array:
        """Many points around this one."""
        locations = self.sigmoid.to_axis(self.layout.values(point)[:, LOCATION])
        values = scatter.strays(self, point, locations, packs, rng)
        values[..., LOCATION] = self.sigmoid.from_axis(values[..., LOCATION])
        return self.layout.through(values)

    def with_slope(self, points: Array, column: int, slope: float) -> Array:
        """The points with this working slope, and the same locations."""
        return np.where(np.arange(points.shape[1]) == column, slope, points)

    def near_rivals(self, point: Array, margin: float) -> Array:
        curves = len(self.layout.design)
        each = np.eye(curves, dtype=bool)[: curves * (1 < curves <= scatter.MOST_GROUPS)]
        return self._kicks(point, np.vstack([np.ones(curves, dtype=bool), each]))

    def _kicks(self, point: Array, masks: Array) -> Array:
        return search.kicks(self, point[None], masks)[0]

    def pull(self, point: Array) -> Array:
        """The gradient that a profile holds in check, and not a bound."""
        with np.errstate(all="ignore"):
            pull = self.evaluate(point[None]).gradient[0]
        return pull * ((np.abs(pull) > 1e-3) & (point > self.lower) & (point < self.upper))

    def strained(self, pull: Array) -> Array:
        """Masks of the curves that this pull has taken away from their maximum."""
        curves = np.count_nonzero(self.layout.design[:, :, pull != 0], axis=(1, 2)) > 0
        if 1 < curves.sum() <= 4:
            return np.vstack([curves, np.arange(curves.size) == np.flatnonzero(curves)[:, None]])
        return curves[None]

    def stages(self) -> Sequence["Linked"]:
        return [replace(self, penalty=p) for p in _PENALTIES] if self._unboxed else [self]

    def take(self, members: Array) -> "Linked":
        return self if len(self.success) == 1 else replace(self, success=self.success[members])

    def footprint(self) -> int:
        size = self.lower.size
        return 30 * self.levels.position.size + 4 * size**2 + self.layout.design.size
