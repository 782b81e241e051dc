"""The probability of a judge's sequence of answers, when the judge's rate is a beta variable.

For a beta variable x with mean μ, and γ = 1/(α + β + 1),

    E[xⁱ (1 − x)ʲ] = R(μ, i) R(1 − μ, j) / R(1, i + j) × (1 − γ, unless i or j is 0),
    R(a, i) = a ∏ (a + γ(r − a)) over r = 1, …, i − 1.

Unlike ratios of gamma functions, these products are accurate from γ = 0 to γ = 1. In the
corrected model a judge discriminates in some number i of the trials and guesses the rest,
and the probability is a sum over i.

A "jet" stacks log f and, each divided by f, the derivatives of f by μ, γ, μμ, μγ and γγ. In
that form the sum keeps its derivatives where some of its terms vanish, as at μ = 0.
"""

from collections.abc import Iterator
from itertools import pairwise

import numpy as np
from scipy.special import gammaln

from thurstone_glm._types import Array

_TINY = 1e-100  # stands for 0; its inverse can still be squared
_NUMBERS_A_BLOCK = 40_000


class Sequences:
    """Outcomes of a few cells, sorted by cell and then by trials.

    `chance` is the rate at which a judge who does not discriminate is right: 0 if the beta
    variable is pc itself.
    """

    def __init__(self, cells: Array, correct: Array, trials: Array, chance: float) -> None:
        new_cell = _changes(cells)
        self.first_of_cell = np.flatnonzero(new_cell)
        self.cells, self.trials = cells[new_cell], trials
        self._longest = int(trials.max())
        local, hits, self._summed = np.cumsum(new_cell) - 1, correct, chance > 0
        if self._summed:
            # Outcomes with the same cell and trials sum over the same expectations.
            new_table = new_cell | _changes(trials)
            tables = np.flatnonzero(new_table)
            table, hits, offsets = _ragged(np.maximum.reduceat(correct, tables) + 1)
            self._owner, known, self._first_term = _ragged(correct + 1)
            self._entry = offsets[np.cumsum(new_table) - 1][self._owner] + known
            factorials, lucky = (
                gammaln(np.arange(self._longest + 1) + 1),
                correct[self._owner] - known,
            )
            ways = factorials[lucky + known] - factorials[lucky] - factorials[known]
            unlucky = (trials - correct)[self._owner]
            self._log_guesses = ways + lucky * np.log(chance) + unlucky * np.log1p(-chance)
            local, trials = local[tables][table], trials[tables][table]
        width = self._longest + 1
        self._up = local * width + hits
        self._down = (local + len(self.cells)) * width + trials - hits
        self._mixed = ((hits > 0) & (hits < trials)) * 1.0

    @property
    def footprint(self) -> int:
        """Roughly how many numbers one point needs."""
        terms = self._entry.size if self._summed else 0
        return 8 * (terms + 3 * len(self.cells) * self._longest)

    def log_probabilities(
        self, means: Array, complements: Array, gamma: Array, bends: bool = True
    ) -> Array:
        """Each outcome's log probability, and its derivatives: (6, batch, outcomes).

        `means` and `complements` are μ and 1 − μ, (batch, cells); `gamma` is (batch, 1). Without
        `bends`, the three second derivatives are left out.
        """
        own = means.take(self.cells, axis=1), complements.take(self.cells, axis=1)
        firsts = np.concatenate([*own, np.ones(gamma.shape)], axis=1)
        products = _products(np.maximum(firsts, _TINY), gamma, self._longest, bends)
        whole = products[:, :, -1].take(self.trials, axis=2)
        products = products.reshape(len(products), len(gamma), -1)
        up, down = products.take(self._up, axis=2), products.take(self._down, axis=2)
        down[1::3] *= -1
        jet = up + down
        rest = np.maximum(1 - gamma, _TINY)
        fall = self._mixed / rest
        if bends:
            jet[3] += 2 * up[1] * down[1]
            jet[4] += up[1] * down[2] + up[2] * down[1] - fall * jet[1]
            jet[5] += 2 * (up[2] * down[2] - fall * jet[2])
        jet[0] += self._mixed * np.log(rest)
        jet[2] -= fall
        if self._summed:
            jet = self._sum_over_guesses(jet)

        if bends:
            jet[3:5] -= jet[1] * jet[1:3]
            jet[5] -= jet[2] ** 2 + whole[5] - whole[2] ** 2
        jet[:3:2] -= whole[:3:2]
        return jet

    def _sum_over_guesses(self, jet: Array) -> Array:
        terms = jet.take(self._entry, axis=2)
        logs = terms[0] + self._log_guesses
        largest = np.maximum.reduceat(logs, self._first_term, axis=1)
        logs -= largest.take(self._owner, axis=1)
        # Anything smaller is lost in the sum, and numbers near underflow are slow.
        terms[0] = np.exp(np.maximum(logs, -600))
        terms[1:] *= terms[0]
        sums = np.add.reduceat(terms, self._first_term, axis=2)
        sums[1:] /= sums[0]
        sums[0] = largest + np.log(sums[0])
        return sums


def blocks(
    cells: Array, correct: Array, trials: Array, chance: float
) -> Iterator[tuple[Array, Sequences]]:
    """Split outcomes into blocks that fit the cache, whose cells have like numbers of trials."""
    longest = np.zeros(cells.max() + 1, dtype=int)
    np.maximum.at(longest, cells, trials)
    scale = np.log2(np.maximum(longest, 32)).astype(int)[cells]
    order = np.lexsort((trials, cells, scale))
    cost = _changes(cells[order]) * longest[cells[order]]
    cost += correct[order] * (chance > 0)
    firsts = np.flatnonzero(_changes(cost.cumsum() // _NUMBERS_A_BLOCK + scale[order]))
    for first, last in pairwise([*firsts, len(order)]):
        members = order[first:last]
        yield members, Sequences(cells[members], correct[members], trials[members], chance)


def _changes(values: Array) -> Array:
    """Where each run of equal values starts."""
    return np.concatenate([[True], values[1:] != values[:-1]])


def _ragged(lengths: Array) -> tuple[Array, Array, Array]:
    """For runs of these lengths: each element's run and place in it, and each run's start."""
    starts = np.cumsum(lengths) - lengths
    runs = np.repeat(np.arange(len(lengths)), lengths)
    return runs, np.arange(len(runs)) - starts[runs], starts


def _products(firsts: Array, gamma: Array, longest: int, bends: bool) -> Array:
    """The jets of R(a, i) for a in `firsts` (batch, count) and i from 0 to `longest`."""
    r, a = np.arange(longest), firsts[..., None]
    later = np.sign(r * 1.0)  # the first factor is a itself
    spread = gamma[..., None] * later
    rest = 1 - spread
    factors = a * rest + spread * r
    inverse = later / factors
    jets = np.zeros((6 if bends else 3, *firsts.shape, longest + 1))
    increments = np.array([np.log(factors), rest / factors, (r - a) * inverse])
    increments.cumsum(axis=-1, out=jets[:3, ..., 1:])
    if not bends:
        return jets
    # Each slope of a factor times each slope of the product so far, by μμ, μγ and γγ.
    pairs = increments[1:, None] * jets[1:3, ..., :-1]
    seconds = np.array([2 * pairs[0, 0], pairs[0, 1] + pairs[1, 0] - inverse, 2 * pairs[1, 1]])
    seconds.cumsum(axis=-1, out=jets[3:, ..., 1:])
    return jets
