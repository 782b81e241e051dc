"""A design taken apart into a factor's levels and a ramp along what is left.

Few trials near chance leave many maxima: each level of a factor can leave the floor at its own
place. But under a given ramp the levels part, and each one's best height is a search along a line.
"""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import MANY_LEVELS, Predictor
from thurstone_glm.fitting.scan import Scan

FEW_TRIALS = 3  # with fewer in a cell, the best ramp of an exhaustive scan is the maximum
_MOST_FACTORS = 2


class Ramps(NamedTuple):
    """A factor's levels, and the directions left to covariates and other factors."""

    basis: Array
    levels: Array  # each cell's
    covariates: Array  # (size, count), orthonormal

    @classmethod
    def of(cls, predictor: Predictor) -> list[Ramps]:
        """One for each of the largest factors; none without a constant. Any offset is left out."""
        basis, columns = predictor.basis, predictor.columns
        if basis is None or columns is None:
            return []

        def spanned(values: Array) -> Array:
            """Whether the design can give each distinct value of a column a d′ of its own."""
            scrambled = np.sin(1 + 7 * values)
            residuals = scrambled - basis @ (basis.T @ scrambled) / len(basis)
            return np.abs(residuals).max(axis=0) < 1e-7

        spreads = np.ptp(columns, axis=0)
        columns = columns[:, spreads > 0] / spreads[spreads > 0]
        columns = columns[:, spanned(columns)]
        factors: list[Array] = []
        while columns.size or not factors:
            alike = spanned(columns + np.pi * columns[:, :1]) | (np.arange(columns.shape[1]) == 0)
            key = (columns[:, alike] * np.sqrt(2 + np.pi * np.arange(alike.sum()))).sum(axis=1)
            factors.append(np.unique(key, return_inverse=True)[1])
            columns = columns[:, ~alike]
        found = []
        for levels in sorted(factors, key=np.max, reverse=True)[:_MOST_FACTORS]:
            if (count := levels.max() + 1) < basis.shape[1] and spanned(levels):
                sums = np.eye(count)[levels].T @ basis
                found.append(cls(basis, levels, np.linalg.svd(sums)[2][count:].T))
                if found[-1].mostly_levels:
                    break
        return found

    @property
    def exhaustive(self) -> bool:
        """Whether a scan covers the whole design."""
        return self.covariates.shape[1] == 1

    @property
    def mostly_levels(self) -> bool:
        """Whether the levels are many, and most of the design, as judges are beside products."""
        return self.levels.max() + 1 >= max(MANY_LEVELS, 2 * self.covariates.shape[1])

    def starts(
        self,
        logs: Array,
        counts: Array,
        point: Array,
        least: float,
        step: float,
        thorough: bool = True,
    ) -> Array:
        """The η of ramps that might climb to a log-likelihood of `least`, a row each.

        `counts` are (answers, cells) and `logs` their log probabilities at ``step * GRID``. The
        first answer is the one that a high d′ makes sure.
        """
        scan = Scan(self.basis @ self.covariates, self.levels, counts, logs)
        own = point @ self.covariates / step
        found = [scan.relevel(own, self.basis @ point / step)]
        if thorough or self.exhaustive:
            found.append(scan.sweep(own, least))
        if thorough and not self.exhaustive:
            found.append(scan.vary(own, least))
        return step * np.vstack(found)
