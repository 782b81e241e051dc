"""The independent check of a regression's maximum, and of one of its likelihood limits."""

import numpy as np
from scipy import linalg, optimize

import thurstone_glm as tg

_PROFILE_ERROR = 1e-3  # of log-likelihood: a limit this near is right to a thousandth of its se


class Regression:
    """``loglike(eta, extras)`` over the rows of `exog`, climbed by a general optimiser.

    `extra_starts` has a row for each climb, and `extra_bounds` a pair for each column of it.
    """

    def __init__(self, loglike, exog, extra_starts, extra_bounds, rng):
        self.loglike, self.exog, self.rng = loglike, exog, rng
        self.extra_starts, self.extra_bounds = extra_starts, extra_bounds

    def best(self, row=None, value=0.0):
        """The best log-likelihood of the climbs, with ``row @ coefficients`` held at `value`."""
        size = self.exog.shape[1]
        origin, free = np.zeros(size), np.eye(size)
        if row is not None:
            origin, free = row * value / (row @ row), linalg.null_space(row[None])
        offset, basis, count = self.exog @ origin, self.exog @ free, free.shape[1]

        def loss(point):
            return -self.loglike(offset + basis @ point[:count], point[count:])

        coefficients = self.rng.normal(np.eye(size)[0], 1.2, (len(self.extra_starts), size))
        starts = np.hstack([coefficients @ free, self.extra_starts])
        bounds = [(-40, 40)] * count + self.extra_bounds
        return -min(optimize.minimize(loss, start, bounds=bounds).fun for start in starts)

    def shortfall(self, fit, lost, floored):
        """How far it beats the fit, or a limit of one row's d′ at which `lost` should be lost."""
        row = self.rng.choice(self.exog[self.exog.any(axis=1)])
        limit = tg.estimable(fit, row)[self.rng.choice(["lower", "upper"])].item()
        gaps = [self.best() - fit.llf]
        if np.isfinite(limit) and (limit > 1e-6 or not floored):
            gaps.append(self.best(row, limit) - (fit.llf - lost) - _PROFILE_ERROR)
        return max(gaps)
