"""A Bartlett-type correction for curves fitted to few trials.

With few trials a curve is often fitted too steep, and likelihood ratios run above their χ².
The correction's constants come from simulation; benchmarks/calibration checks them.
"""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.pvalues import critical_value
from thurstone_glm.models.psychometric.layout import Layout
from thurstone_glm.models.psychometric.rows import GUESS

_PLENTY = 80  # effective trials a parameter, from which there is no correction
_MOST_EXCESS = 0.7


class SmallSample:
    """The factor by which each curve's likelihood ratios are too large."""

    def __init__(self, layout: Layout, point: Array) -> None:
        self.layout = layout
        guess, lapse = layout.values(point)[:, GUESS:].T
        # The information in a trial at the curve's middle, against one with no guess or lapse.
        worth = (1 - guess - lapse) ** 2 / (1 - (guess - lapse) ** 2)
        effective = worth * layout.weights * len(worth) / point.size
        self.factors = 1 + np.clip(0.08 * (_PLENTY / np.maximum(effective, 1) - 1), 0, _MOST_EXCESS)
        self.df = max(layout.weights.sum() - point.size, 1)

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        """`Solution.small_sample`: the units and df that apply the factor of each row's curves."""
        working = rows @ self.layout.coordinates.to_params
        involved = np.abs(working) @ np.abs(self.layout.design).sum(axis=1).T > 0
        excess = involved @ (self.factors - 1) / np.maximum(involved.sum(axis=1), 1)
        df = np.where(excess > 0, self.df, np.inf)
        return (1 + excess) * df, df

    def roots(self, conf_int: float) -> Array:
        """For each curve, the signed likelihood root that bounds an interval."""
        small = self.factors > 1
        plain = critical_value(conf_int, np.where(small, self.df, np.inf))
        return np.where(
            small, np.sqrt(self.factors * self.df * np.log1p(plain**2 / self.df)), plain
        )
