"""How the rows of a study fall into curves and stimulus levels."""

from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.models.psychometric.rows import ZERO_POSITION


class Levels:
    """The distinct pairs of curve and stimulus level, in order of curve and then level.

    Attributes
    ----------
    rows : Groups
        Which level each row of the data has.
    position, curve, trials : ndarray
        Of each level.
    first, sizes : ndarray
        Each curve's first level, and how many it has.
    """

    def __init__(self, position: Array, curves: Array, trials: Array) -> None:
        alike = group_rows([curves, position], len(position))
        order = np.lexsort((position[alike.first], curves[alike.first]))
        self.rows = Groups(np.argsort(order)[alike.codes], alike.first[order])
        self.position, self.curve = position[self.rows.first], curves[self.rows.first]
        self.trials = self.rows.sum(trials)
        self.sizes = np.bincount(self.curve)
        self.first = np.cumsum(self.sizes) - self.sizes

    def total(self, values: Array) -> Array:
        """Sum the last axis within each curve."""
        return np.add.reduceat(values, self.first, axis=-1)

    def spread(self, groups: Array) -> tuple[Array, Array]:
        """The mean and a positive sd of the positions, in each group of curves."""
        member, weights = groups[self.curve], self.trials * (self.position > ZERO_POSITION)
        position = np.where(weights > 0, self.position, 0)
        count = np.maximum(np.bincount(member, weights), 1)
        mean = np.bincount(member, weights * position) / count
        sd = np.sqrt(np.bincount(member, weights * (position - mean[member]) ** 2) / count)
        varies = sd > 1e-14 * np.abs(mean)
        if varies.all():
            return mean, sd
        whole = self.spread(0 * groups)[1][0] if len(sd) > 1 else abs(mean[0]) or 1.0
        return mean, np.where(varies, sd, whole)

    @cached_property
    def standard(self) -> tuple[Array, Array]:
        """Each curve's centre and unit."""
        return self.spread(np.arange(len(self.sizes)))

    @cached_property
    def padded(self) -> tuple[Array, Array]:
        """Each curve's levels as a row, filled up with its last one; and which are real."""
        places = np.arange(self.sizes.max())
        sizes = self.sizes[:, None]
        return self.first[:, None] + np.minimum(places, sizes - 1), places < sizes
