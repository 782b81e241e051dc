"""Williams's correction of comparisons that rest on a handful of wrong answers.

There the likelihood ratio rejects too often: 30 of 30 against 27 of 30 has p = 0.038, and two
equal products with two wrong answers expected of each are told apart one time in eleven.
"""

from dataclasses import dataclass

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.binomial import BinomialLikelihood

# From this many rare answers for each degree of freedom, the plain ratio keeps within 6.5%.
_ENOUGH = 8 - 1e-6
_NUMBERS_A_BATCH = 1_000_000


@dataclass
class Williams:
    """`Solution.bartlett` for binomial cells; Williams's (1976) factor for equal groups."""

    likelihood: BinomialLikelihood
    comparisons_only: bool = True

    def __call__(self, working: Array) -> Array:
        likelihood, predictor = self.likelihood, self.likelihood.predictor
        trials, rank = likelihood.correct + likelihood.wrong, working.shape[1]
        if min(likelihood.wrong.min(), likelihood.correct.min()) >= _ENOUGH:
            return np.ones(len(working))  # by Cauchy–Schwarz, no hypothesis can rest on fewer
        if len(working) > 1 and len(working) * trials.size > _NUMBERS_A_BATCH:
            return np.concatenate([self(half) for half in np.array_split(working, 2)])
        # Each hypothesis as least-squares weights on the cells' trials.
        if predictor.basis is not None:
            normal = predictor.curvature(trials[None])[0]
            working = working @ np.linalg.solve(normal, predictor.basis.T) * trials
        compares = (np.abs(working.sum(axis=2)) < 0.02 * np.abs(working).sum(axis=2)).any(axis=1)
        scaled = working / np.sqrt(trials)
        if rank > 1:
            scaled = np.linalg.qr(scaled.swapaxes(1, 2))[0].swapaxes(1, 2)
        leverages = (scaled * scaled).sum(axis=1)
        shares = np.sqrt(leverages / trials)
        with np.errstate(invalid="ignore"):
            shares *= (shares @ trials / leverages.sum(axis=1))[:, None]
        rare = shares @ likelihood.wrong
        if likelihood.link.signed:
            rare = np.minimum(rare, shares @ likelihood.correct)
        return np.where(compares | (not self.comparisons_only), williams_factor(rare, rank), 1)


def williams_factor(rare: Array, rank: int) -> Array:
    """How many times too large a likelihood ratio runs, given this many of the rarer answer."""
    return np.where(rare < _ENOUGH * rank, 1 + (rank + 2) / (6 * np.maximum(rare, 1)), 1)
