"""Curves that share nothing, as a batch in which each member has its own data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.models.psychometric.form import Form, Frame
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    MOST_RATES,
    SLOPE,
    curve_terms,
    curve_values,
    screened,
)
from thurstone_glm.sigmoids import Sigmoid

RATE_UNIT = 0.25  # of guess and lapse, in working parameters
STEEPEST = 1e8  # in working units


def rate_ceiling(other: float, tied: bool) -> float:
    """The most that guess or lapse can be, given the least that the other one is."""
    return 0.5 if tied else 1 - other


@dataclass
class Solo(Form):
    """One curve a member, with z = intercept + slope × position.

    Unlike the location, the intercept passes smoothly through flat curves, and runs to a step
    in a straight line. A member's four values are ``fixed + point @ mapping``.

    Attributes
    ----------
    position, success, failure : ndarray
        (members, levels), ascending and standardised; short members repeat their last level,
        with no trials.
    free : tuple of bool
        Which of the four are estimated. If `tied`, the guess is not, and follows the lapse.
    """

    sigmoid: Sigmoid
    position: Array
    success: Array
    failure: Array
    fixed: Array
    free: tuple[bool, ...]
    tied: bool
    mapping: Array
    lower: Array
    upper: Array

    @classmethod
    def of(
        cls,
        sigmoid: Sigmoid,
        position: Array,
        success: Array,
        failure: Array,
        values: Array,
        free: tuple[bool, ...],
        tied: bool,
    ) -> Solo:
        """Curves whose parameters, where not `free`, are at `values`."""
        tied = tied and free[LAPSE]
        mapping = np.diag([1, 1, RATE_UNIT, RATE_UNIT])
        mapping[LAPSE, GUESS] = RATE_UNIT * tied
        mapping = mapping[list(free)]
        fixed = np.where(mapping.any(axis=0), 0, values)
        ceilings = [rate_ceiling(fixed[:, k].min(), tied) / RATE_UNIT for k in (LAPSE, GUESS)]
        lower = np.array([-np.inf, -STEEPEST, 0, 0])[list(free)]
        upper = np.array([np.inf, STEEPEST, *ceilings])[list(free)]
        return cls(sigmoid, position, success, failure, fixed, free, tied, mapping, lower, upper)

    @cached_property
    def _ones(self) -> Array:
        return np.ones(self.position.shape[1])

    def values(self, points: Array) -> Array:
        return self.fixed + points @ self.mapping

    def points(self, values: Array) -> Array:
        return (values / [1, 1, RATE_UNIT, RATE_UNIT])[..., list(self.free)]

    def evaluate(self, points: Array) -> Evaluation:
        values = self.values(points)
        guess, lapse = values[:, GUESS, None], values[:, LAPSE, None]
        value, gradient, curvature = curve_terms(
            self.sigmoid,
            values[:, LOCATION, None] + values[:, SLOPE, None] * self.position,
            self.position,
            self.success,
            self.failure,
            guess,
            lapse,
            lambda terms: terms @ self._ones,
            self.free[GUESS] or self.free[LAPSE],
        )
        return screened(
            (guess + lapse)[:, 0] <= MOST_RATES,
            value,
            gradient @ self.mapping.T,
            self.mapping @ curvature @ self.mapping.T,
        )

    def value(self, points: Array) -> Array:
        intercept, slope, guess, lapse = self.values(points).T[..., None]
        z = intercept + slope * self.position
        return curve_values(self.sigmoid, z, self.success, self.failure, guess, lapse)

    @property
    def frame(self) -> Frame:
        uses = np.ones((1, len(self.mapping)), dtype=bool)
        return Frame(self.free, uses, self.position[:, None], np.ones(1))

    def to_curves(self, points: Array) -> Array:
        values = self.values(points)
        values[:, LOCATION] /= -np.where(values[:, SLOPE] == 0, 1, values[:, SLOPE])
        return values[:, None]

    def from_curves(self, curves: Array) -> Array:
        values = curves[:, 0].copy()
        values[:, LOCATION] *= -values[:, SLOPE]
        return self.points(values)

    def alone(self, points: Array) -> tuple[Solo, Array]:
        return self, points

    @property
    def concave(self) -> bool:
        # Every sigmoid is log-concave.
        plain = self.free == (True, True, False, False) and not self.fixed.any()
        return plain and self.position.min() > -1e6  # log 0 has no place on a flat line

    def take(self, members: Array) -> Self:
        return replace(
            self,
            position=self.position[members],
            success=self.success[members],
            failure=self.failure[members],
            fixed=self.fixed[members],
        )

    def footprint(self) -> int:
        return 30 * self.position.shape[1]
