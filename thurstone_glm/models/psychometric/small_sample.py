"""A Bartlett-type correction for curves fitted to few trials.

With few trials a curve is often fitted too steep, and likelihood ratios run above their χ².
The correction's constants come from simulation; benchmarks/calibration checks them.
"""

from dataclasses import dataclass

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.layout import Layout, Table
from thurstone_glm.models.psychometric.rows import GUESS

_PLENTY = 80  # effective trials a parameter, from which there is no correction
_MOST_EXCESS = 0.7


@dataclass
class SmallSample:
    """The factor by which each curve's likelihood ratios are too large."""

    layout: Layout
    factors: Array

    @classmethod
    def at(cls, layout: Layout, point: Array) -> SmallSample:
        guess, lapse = layout.values(point)[:, GUESS:].T
        # The information in a trial at the curve's middle, against one with no guess or lapse.
        worth = (1 - guess - lapse) ** 2 / (1 - (guess - lapse) ** 2)
        effective = worth * layout.weights * len(worth) / point.size
        excess = 0.08 * (_PLENTY / np.maximum(effective, 1) - 1)
        return cls(layout, 1 + np.clip(excess, 0, _MOST_EXCESS))

    def __call__(self, working: Array) -> Array:
        """`Solution.bartlett`: the mean factor of the curves that each hypothesis involves."""
        return self.of(np.abs(working).sum(axis=1))

    def of(self, rows: Table) -> Array:
        """The same for hypotheses of one row each."""
        involved = abs(rows) @ self.layout.uses.T > 0
        return 1 + involved @ (self.factors - 1) / np.maximum(involved.sum(axis=1), 1)
