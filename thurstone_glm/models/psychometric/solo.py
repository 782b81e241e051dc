"""Curves that share nothing, as a batch in which each member has its own data."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Self

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    MOST_RATES,
    SLOPE,
    curve_terms,
    screened,
)
from thurstone_glm.sigmoids import Sigmoid

RATE_UNIT = 0.25  # of guess and lapse, in working parameters
STEEPEST = 1e8  # in working units
SHIFTS = np.array([-4, -1.5, 1.5, 4])  # of z, which may reach other maxima at a given slope


def rate_ceiling(other: float, tied: bool) -> float:
    """The most that guess or lapse can be, given the least that the other one is."""
    return 0.5 if tied else 1 - other


def kicked(values: Array, unit: Array | float, free: tuple[bool, ...], tied: bool) -> Array:
    """Curves (..., 4) made steeper with more lapses, or shallower with none: (kicks, ..., 4).

    `unit` is the spread of each curve's levels.
    """
    slope, guess, lapse = (values[..., kind] for kind in (SLOPE, GUESS, LAPSE))
    gentle = np.sign(slope) * np.minimum(0.4 * np.abs(slope), 1.5 / unit)
    moderate = np.sign(slope) * np.minimum(0.4 * np.abs(slope), 6 / unit)
    span = 1 - guess - lapse
    more_guess, more_lapse = guess + 0.1 * span, lapse + 0.1 * span
    options = [(gentle, 1e-3, 1e-3), (moderate, guess, lapse), (3 * slope, more_guess, more_lapse)]
    options.append((20 * slope, guess + 0.02 * span, lapse + 0.02 * span))
    if free[GUESS] or free[LAPSE]:
        # A rate of 0 can be a maximum of its own, beside one that owns up to a single slip.
        options.append((1.5 * slope, guess + 0.01 * span, lapse + 0.01 * span))
    if free[GUESS] and free[LAPSE]:
        options += [(slope, 1e-3, more_lapse), (slope, more_guess, 1e-3)]
    changed = np.repeat(values[None], len(options), axis=0)
    for curves, option in zip(changed, options, strict=True):
        for kind, value in enumerate(option, SLOPE):
            if free[kind] or (kind == GUESS and tied and free[LAPSE]):
                curves[..., kind] = value
    return changed


@dataclass
class Solo(Likelihood):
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
    ) -> "Solo":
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

    def starts(self) -> Array:
        """A flat line, which is enough if `concave`. Otherwise see `candidates`."""
        return np.zeros((1, len(self.mapping)))

    @property
    def concave(self) -> bool:
        """Whether there is one maximum, as for a GLM, since every sigmoid is log-concave."""
        plain = self.free == (True, True, False, False) and not self.fixed.any()
        return plain and self.position.min() > -1e6  # log 0 has no place on a flat line

    def is_only_maximum(self, values: Array) -> bool:
        """Whether no search is needed. Even if `concave`, a climb can be stranded on a step."""
        return abs(values[SLOPE]) < 5 and self.concave

    def rivals(self, point: Array, thorough: bool) -> Array:
        values = self.values(point[None])[0]
        if self.is_only_maximum(values):
            return super().rivals(point, thorough)
        changed = kicked(values, 1.0, self.free, self.tied)
        changed[:, LOCATION] *= changed[:, SLOPE] / (values[SLOPE] or 1)
        shifted = values + np.outer(SHIFTS, np.arange(4) == LOCATION)
        return self.points(np.vstack([changed, shifted]))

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
