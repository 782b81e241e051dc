"""The log probabilities of ordered answers, and their derivatives.

The probability of an answer is a signed sum of Φ at its edges: the cuts on either side of it
and, if the rule is folded, their mirror images.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy.special import log_ndtr

from thurstone_glm._types import Array
from thurstone_glm.fitting.cells import CellTerms
from thurstone_glm.models.ordinal.rules import Rule

_LOG_ROOT_TWO_PI = 0.5 * np.log(2 * np.pi)
_ANSWERS_A_BLOCK = 2000  # so that temporaries stay in the processor's cache


def _chain(*moves: list[int]) -> tuple[Array, Array]:
    """What turns the densities at the edges, and their slopes, into derivatives.

    `moves` say how far d′ and each cut move the edges, which are lower and upper ones in turn.
    """
    signed = np.multiply(moves, np.resize([-1.0, 1.0], len(moves[0])))
    return signed, (signed[:, None] * moves).reshape(9, -1)


_PLAIN = _chain([-1, -1], [1, 0], [0, 1])
_FOLDED = _chain([-1, -1, -1, -1], [1, 0, 0, -1], [0, 1, -1, 0])


class Answers(NamedTuple):
    """The kinds of answer that each sample got, along a last axis for numpy's inner loops."""

    counts: Array  # (1, answers) or, for a batch of studies, (batch, 1, answers)
    cell: Array
    tested: Array
    cuts: Array  # (extras, 2, answers): the cuts below and above, by the extra parameters
    outer: Array  # (2, answers): their constant part

    def scores(
        self, rule: Rule, unequal: bool, dprimes: Array, extras: Array
    ) -> tuple[Array, Array | float]:
        """The edges as standard scores (batch, edges, answers), and 1 over their sd."""
        cuts = extras @ self.cuts.reshape(len(self.cuts), -1)
        cuts = cuts.reshape(-1, *self.outer.shape) + self.outer
        if rule.folded:
            cuts = np.concatenate([cuts, -cuts[:, ::-1]], axis=1)
        rate: Array | float = 1 / rule.sd
        if unequal:
            rate = rate * np.exp(-extras[:, -1:, None] * self.tested)
        return (cuts - (dprimes.take(self.cell, axis=1) * self.tested)[:, None]) * rate, rate

    def terms(self, rule: Rule, unequal: bool, dprimes: Array, extras: Array) -> CellTerms:
        """The log-likelihood, with derivatives by each answer's d′ rather than each cell's."""
        if self.cell.size <= _ANSWERS_A_BLOCK:
            return self._terms(rule, unequal, dprimes, extras)
        firsts = range(0, self.cell.size, _ANSWERS_A_BLOCK)
        blocks = (Answers(*(own[..., at : at + _ANSWERS_A_BLOCK] for own in self)) for at in firsts)
        parts = [block._terms(rule, unequal, dprimes, extras) for block in blocks]
        joins: Any = sum, np.hstack, np.hstack, sum, np.dstack, sum
        return CellTerms(*(join(part) for join, *part in zip(joins, *parts, strict=True)))

    def _terms(self, rule: Rule, unequal: bool, dprimes: Array, extras: Array) -> CellTerms:
        z, rate = self.scores(rule, unequal, dprimes, extras)
        batch, counts, cuts = len(z), self.counts, self.cuts
        logs = _log_mass(z[:, 0::2], z[:, 1::2])
        if rule.folded:
            logs = np.logaddexp(logs[:, :1], logs[:, 1:])
        if counts.ndim == 3:
            logs = np.where(counts > 0, logs, 0)

        # Each answer's derivatives by its own d′, lower cut and upper cut.
        first, second = _FOLDED if rule.folded else _PLAIN
        densities = np.exp(z * z * -0.5 - (logs + _LOG_ROOT_TWO_PI)) * rate
        once = first @ densities
        slopes = once * counts
        bends = (second @ (z * densities * (counts * -rate))).reshape(batch, 3, 3, -1)
        bends -= slopes[:, None] * once[:, :, None]

        if unequal:
            cuts = np.repeat(cuts[None], batch, axis=0)
            cuts[:, -1] = -z / rate * self.tested
        flat = cuts.reshape(*cuts.shape[:-2], -1).swapaxes(-1, -2)
        mixed = np.einsum("...vsa,...esa->...eva", bends[:, :, 1:], cuts)
        extra_slopes = (slopes[:, 1:].reshape(batch, 1, -1) @ flat)[:, 0]
        cross, extra_bends = (
            mixed[:, :, 0].copy(),
            mixed[:, :, 1:].reshape(*extras.shape, -1) @ flat,
        )
        if unequal:
            # The log scale shrinks every slope of a score, its own among them.
            shrunk = ((slopes[:, 1:] * self.tested).reshape(batch, 1, -1) @ flat)[:, 0]
            cross[:, -1] -= slopes[:, 0]
            extra_bends[:, -1] -= shrunk
            extra_bends[:, :-1, -1] -= shrunk[:, :-1]
        value = (logs * counts).sum(axis=(1, 2))
        return CellTerms(
            value, slopes[:, 0].copy(), bends[:, 0, 0].copy(), extra_slopes, cross, extra_bends
        )


def _log_mass(low: Array, high: Array) -> Array:
    """log(Φ(high) − Φ(low)), taken in the nearer tail."""
    near = log_ndtr(np.minimum(high, -low))
    share = -np.expm1(log_ndtr(np.minimum(low, -high)) - near)
    # Cuts that differ only by rounding are tied, and leave no room for an answer.
    share[share < 1e-14] = 0
    return near + np.log(share)
