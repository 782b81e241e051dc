"""The answers as the likelihood takes them."""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array

REFERENCE = -1  # the cell of samples whose d′ is 0


class Samples(NamedTuple):
    """Answers pooled by their d′ and their thresholds, in the order of the cells."""

    counts: Array  # (samples, categories) or, for a batch of studies, with a first axis more
    cells: Array
    criteria: Array  # which set of thresholds each has
    shifts: Array  # (samples, count): how each extra parameter of this kind moves its percepts

    def pooled(self, chosen: Array | bool) -> Array:
        """The chosen samples' answers under each set of thresholds, (..., sets, categories)."""
        members = self.criteria == np.arange(self.criteria.max() + 1)[:, None]
        return (members & chosen) @ self.counts

    def by_cell(self, values: Array) -> Array:
        """Each cell's sum along the last axis, without the reference."""
        first = np.searchsorted(self.cells, np.arange(self.cells[-1] + 1))
        return np.add.reduceat(values, first, axis=-1)
