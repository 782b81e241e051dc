"""Rough thresholds and d′, read off the answers, for the maximiser to start from."""

import numpy as np
from scipy.special import ndtr, ndtri

from thurstone_glm._types import Array
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.samples import REFERENCE, Samples

_LEAST_CENTRE = 1.0  # nearer the floor, a folded rule's probabilities hardly tell d′
_NUDGE = 0.1


def steps_at_origin(rule: Rule, counts: Array) -> Array:
    """The first τ and the steps to each next one, if these answers had a d′ of 0."""
    below = _cumulative_shares(counts)
    cuts = rule.sd * ndtri((1 + below) / 2 if rule.folded else below)
    if rule.mirrored:
        return (cuts[..., 1:] - cuts[..., :1]) / 2
    cuts[..., 1:] -= cuts[..., :-1].copy()
    return cuts


def first_steps(rule: Rule, samples: Samples) -> Array:
    """The reference's steps, (..., sets, steps)."""
    reference = samples.pooled((samples.cells == REFERENCE) | rule.mirrored)
    steps = steps_at_origin(rule, reference)
    if steps.shape[-1] == 1:
        return steps
    tested = samples.pooled(samples.cells != REFERENCE)
    if rule.folded:
        # Ratings that the reference seldom got leave steps too wide, and Newton overshoots.
        overall = steps_at_origin(rule, reference + tested)
        steps[..., 1:] = np.minimum(steps, 1.2 * overall)[..., 1:]
    else:
        # A shift leaves the steps as they are, so the other samples tell them too.
        share = ((tested + 1e-9) / (tested + reference + 2e-9))[..., 1:-1]
        steps[..., 1:] += share * (steps_at_origin(rule, tested) - steps)[..., 1:]
    return steps


def inverted(rule: Rule, samples: Samples, cuts: Array) -> tuple[Array, Array]:
    """Each cell's d′ from its own shares at the `cuts` (..., sets, cuts), and its precision."""
    dprimes = _dprimes(rule, samples.counts, cuts[..., samples.criteria, :])
    trials = samples.counts.sum(axis=-1)
    totals = samples.by_cell(trials)
    return samples.by_cell(dprimes * trials) / totals, totals / 4


def scored(rule: Rule, samples: Samples, cuts: Array) -> tuple[Array, Array]:
    """The same by one scoring step from the cells' common d′, which suits single trials too."""
    centres = _dprimes(rule, samples.pooled(samples.cells != REFERENCE), cuts)
    if rule.folded:
        centres = np.maximum(centres, _LEAST_CENTRE)
    low, shares, high = rule.probabilities(centres + _NUDGE * np.arange(-1, 2)[:, None], cuts)
    scores = (high - low) / (2 * _NUDGE * np.maximum(shares, 1e-9))
    information = (scores * scores * shares).sum(axis=1, keepdims=True) + 1e-9
    aims = centres[:, None] + np.clip(scores / information, -8, 8)
    sums, weights = (
        samples.by_cell(np.einsum("sc,sc->s", each.take(samples.criteria, 0), samples.counts))
        for each in np.broadcast_arrays(aims * information, information)
    )
    return sums / weights, weights


def _dprimes(rule: Rule, counts: Array, cuts: Array) -> Array:
    """The d′ that gives these answers' shares at the cuts; roughly, if folded."""
    below = _cumulative_shares(counts)
    dprimes = cuts - rule.sd * ndtri(below)
    for _ in range(2 * rule.folded):
        beyond = ndtr((-cuts - np.maximum(dprimes, 0)) / rule.sd)
        dprimes = cuts - rule.sd * ndtri(np.minimum(below + beyond, 1 - 1e-9))
    weights = np.ones_like(below) if rule.mirrored else below * (1 - below)
    return (dprimes * weights).sum(axis=-1) / weights.sum(axis=-1)


def _cumulative_shares(counts: Array) -> Array:
    """The share of answers below each cut, with a part of an answer in each empty category."""
    running = np.maximum(counts, 0.5 / counts.shape[-1]).cumsum(axis=-1)
    return running[..., :-1] / running[..., -1:]
