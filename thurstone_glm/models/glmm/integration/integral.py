"""The integral of binomial rows over one standard normal effect.

A floored link gives the integrand a kink wherever a row's η crosses 0, and often two
modes, so no rule centred on a mode will do. The line is instead cut at the kinks, and the
pieces are split until a bound on the curvature shows each to be either negligible or
narrow enough for a short Gauss–Legendre rule.
"""

from typing import NamedTuple

import numpy as np
from scipy.special import xlogy

from thurstone_glm._types import Array
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.rows import row_terms, shape_of

DEPTH = 17.0  # pieces this far below the peak of the log integrand are dropped
WIDTH = 4.0  # of the widest piece, in standard deviations of the sharpest possible peak
STEEPEST = 16.0  # the most that the log integrand may fall along the top piece
MOST_SPLITS = 6
ROWS_AT_ONCE = 2048

_ROOTS, _WEIGHTS = np.polynomial.legendre.leggauss(8)
FRACTIONS = (_ROOTS + 1) / 2
LOG_WEIGHTS = np.log(_WEIGHTS / 2 / np.sqrt(2 * np.pi))


class Integrands(NamedTuple):
    """Rows with η = centre + loading·t. Arrays have a line an integral and a column a row."""

    link: ThurstoneLink
    centre: Array
    loading: Array
    correct: Array
    wrong: Array

    def terms(self, owner: Array, t: Array, order: int) -> Array:
        """Row terms at `t` (pieces, nodes), shaped (order + 1, pieces, rows, nodes)."""
        eta = self.loading[owner, :, None] * t[:, None, :]
        eta += self.centre[owner, :, None]
        return row_terms(
            self.link, eta, self.correct[owner, :, None], self.wrong[owner, :, None], order
        )

    def heights(self, owner: Array, t: Array) -> Array:
        return self.terms(owner, t, 0)[0].sum(axis=1) - t * t / 2

    def kinks(self) -> Array:
        """The t at which each row reaches the floor; inf if it does not move."""
        moves = (np.abs(self.loading) > 1e-100) & (self.correct + self.wrong > 0)
        return np.divide(-self.centre, self.loading, np.full(moves.shape, np.inf), where=moves)

    def concavity(self, owner: Array, left: Array, right: Array) -> Array:
        """A bound on −d²/dt² of the log integrand within each piece."""
        shape, loading = shape_of(self.link), self.loading[owner]
        middle = self.centre[owner] + loading * ((left + right) / 2)[:, None]
        reach = np.abs(loading) * ((right - left) / 2)[:, None]
        above_bottom, below_top = middle + reach > shape.bottom, middle - reach < shape.top
        both = above_bottom & below_top
        rows = self.correct[owner] * (
            shape.concavity[0] * (below_top if self.link.signed else both)
        )
        rows += self.wrong[owner] * (shape.concavity[1] * above_bottom)
        # Even a single trial must be followed on the scale of the link itself.
        squares = loading * loading
        return 1 + (squares * rows).sum(axis=1) + shape.bend * (squares * both).max(axis=1)


class Posterior:
    """Many integrals, and the distribution of t that each integrand describes.

    Attributes
    ----------
    log_integral : ndarray (integrals,)
    owner : ndarray (pieces,)
        The integral that each piece belongs to. Pieces are in order along the line.
    left, width : ndarray (pieces,)
    t, weight : ndarray (pieces, nodes)
        The weights of an integral sum to 1.
    terms : ndarray (order + 1, pieces, rows, nodes)
    """

    def __init__(self, integrands: Integrands, order: int) -> None:
        self.integrands = integrands
        self.owner, self.left, self.width, peak = _pieces(integrands)
        self._first = np.searchsorted(self.owner, np.arange(peak.size))
        self.t = self.left[:, None] + self.width[:, None] * FRACTIONS
        self.terms = integrands.terms(self.owner, self.t, order)
        height = self.terms[0].sum(axis=1) - self.t**2 / 2 + LOG_WEIGHTS
        self.weight = np.exp(height - peak[self.owner, None]) * self.width[:, None]
        total = self.total(self.weight.sum(axis=1))
        self.weight /= total[self.owner, None]
        self.log_integral = np.log(total) + peak

    def total(self, by_piece: Array) -> Array:
        return np.add.reduceat(by_piece, self._first)

    def mean(self, values: Array) -> Array:
        """Each integral's mean of `values`, which are given at the nodes."""
        return self.total(np.einsum("pn,pn->p", self.weight, values))

    def quantiles(self, probabilities: Array) -> Array:
        """Each integral's quantiles of t: (probabilities, integrals)."""
        mass = self.weight.sum(axis=1)
        reached = np.cumsum(mass)
        targets = (np.arange(self._first.size) + probabilities[:, None]).ravel()
        piece = np.searchsorted(reached, targets)
        # Within its piece, invert the integral of the polynomial through the nodes.
        legendre = np.polynomial.legendre
        degrees = np.arange(_ROOTS.size)
        density = self.weight[piece] @ legendre.legvander(_ROOTS, degrees[-1]) * (degrees + 0.5)
        cumulative = legendre.legint(density.T, lbnd=-1)
        needed = targets - reached[piece] + mass[piece]
        position = np.zeros(piece.size)
        for step in 0.5 ** np.arange(1, 22):
            short = legendre.legval(position, cumulative, tensor=False) < needed
            position += np.where(short, step, -step)
        found = self.left[piece] + self.width[piece] * (position + 1) / 2
        return found.reshape(-1, self._first.size)

    def derivatives(self, level: Array, slope: Array, weights: Array) -> tuple[Array, Array]:
        """The sums of the log integrals' gradients and Hessians, times `weights`.

        The derivative of η is `level` (integrals, rows, parameters), plus t·`slope` (integrals,
        rows) for the last parameter, which is the sd.

        A sharp group's terms at a fixed t are huge and nearly cancel. So t moves with the
        parameters, by shift + stretch·t, to stay with the peak.
        """
        loading = self.integrands.loading
        bends = self._moments(self.terms[2], 3)
        if shape_of(self.integrands.link).jump.any():
            bends += self._kink_moments()
        pulls = np.minimum(bends[:, :, 0], 0) * loading
        pulls /= 1 - (pulls * loading).sum(axis=1, keepdims=True)
        shift, stretch = np.einsum("ir,irp->ip", pulls, level), (pulls * slope).sum(axis=1)
        by_loading = np.einsum("irk,ir->ik", self._moments(self.terms[1], 2), slope)
        # The prior is one more row, whose η is t itself.
        level = np.hstack([level + loading[:, :, None] * shift[:, None], shift[:, None]])
        slope = np.column_stack([slope + loading * stretch[:, None], stretch])
        first = np.hstack([self.terms[1], -self.t[:, None]]).transpose(0, 2, 1)
        prior = self._moments(-np.ones_like(self.t[:, None]), 3)
        bends = np.hstack([bends, prior]) * weights[:, None, None]

        scores = first @ level[self.owner]
        scores[:, :, -1] += (first @ slope[self.owner, :, None])[:, :, 0] * self.t
        gradients = self.total(np.einsum("pn,pnk->pk", self.weight, scores))
        scores -= gradients[self.owner, None, :]
        scores *= np.sqrt(self.weight * weights[self.owner, None])[:, :, None]
        gradients[:, -1] += stretch
        scores, level = scores.reshape(-1, level.shape[2]), level.reshape(-1, level.shape[2])
        hessian = scores.T @ scores + level.T * bends[:, :, 0].ravel() @ level
        mixed = (slope * bends[:, :, 1]).ravel() @ level + weights * by_loading[:, 0] @ shift
        mixed[-1] += (slope * slope * bends[:, :, 2]).sum() / 2
        mixed[-1] += weights @ (stretch * (by_loading[:, 1] - stretch / 2))
        hessian[:, -1] += mixed
        hessian[-1] += mixed
        return weights @ gradients, hessian

    def _moments(self, values: Array, count: int) -> Array:
        """The means of `values` (pieces, rows, nodes) times 1, t, …: (integrals, rows, count)."""
        powers = [self.weight, self.weight * self.t, self.weight * self.t**2][:count]
        return self.total(values @ np.stack(powers, axis=2))

    def _kink_moments(self) -> Array:
        """What a step in a row's slope adds to the means of its second derivative × (1, t, t²)."""
        link, _, loading, correct, wrong = self.integrands
        kinks = self.integrands.kinks()
        ends = np.maximum.reduceat(self.left + self.width, self._first)
        inside = (kinks > self.left[self._first, None]) & (kinks < ends[:, None])
        kinks = np.where(inside, kinks, 0.0)
        # The density at a kink is the integral of the density's derivative up to it.
        rise = np.einsum("prn,pr->pn", self.terms[1], loading[self.owner]) - self.t
        before = self.t[:, None, :] < kinks[self.owner, :, None]
        density = self.total(np.einsum("prn,pn->pr", before, self.weight * rise))
        jump = shape_of(link).jump
        steps = (correct * jump[0] + wrong * jump[1]) * density
        steps = np.divide(steps, np.abs(loading), np.zeros(steps.shape), where=inside)
        return steps[:, :, None] * kinks[:, :, None] ** np.arange(3)


def _first_cuts(integrands: Integrands) -> Array:
    """Cuts at the kinks and at even steps, out to where the prior alone rules t out."""
    link, centre, _, correct, wrong = integrands
    trials = correct + wrong
    saturated = xlogy(correct, correct) + xlogy(wrong, wrong) - xlogy(trials, trials)
    room = (saturated - row_terms(link, centre, correct, wrong, 0)[0]).sum(axis=1)
    reach = np.sqrt(2 * (room + DEPTH))[:, None]
    cuts = reach * np.linspace(-1, 1, 5)
    if link.signed:
        return cuts
    kinks = np.clip(integrands.kinks(), -reach, reach)
    if kinks.shape[1] > (most_kinks := shape_of(link).most_kinks):
        kinks = _chosen_kinks(kinks, trials * (np.abs(kinks) < reach), most_kinks)
    return np.sort(np.hstack([cuts, kinks]), axis=1)


def _chosen_kinks(kinks: Array, trials: Array, count: int) -> Array:
    """The kinks at even steps through the trials, which miss no row with many of them."""
    order = np.argsort(kinks, axis=1)
    passed = np.cumsum(np.take_along_axis(trials, order, axis=1), axis=1)
    steps = 0.5 + (passed[:, -1:] - 1) * np.linspace(0, 1, count)
    chosen = (passed[:, None, :] < steps[:, :, None]).sum(axis=2)
    chosen = np.take_along_axis(order, np.minimum(chosen, order.shape[1] - 1), axis=1)
    return np.take_along_axis(kinks, chosen, axis=1)


def _pieces(integrands: Integrands) -> tuple[Array, Array, Array, Array]:
    """Each piece's integral, left end and width, and each log integrand's peak."""
    cuts = _first_cuts(integrands)
    owner = np.arange(len(cuts))
    peak = np.full(len(cuts), -np.inf)
    finished = []
    while True:
        heights = integrands.heights(owner, cuts)
        np.maximum.at(peak, owner, heights.max(axis=1))
        owner = np.repeat(owner, cuts.shape[1] - 1)
        left, right = cuts[:, :-1].ravel(), cuts[:, 1:].ravel()
        top = np.maximum(heights[:, :-1], heights[:, 1:]).ravel()
        fall = np.abs(heights[:, :-1] - heights[:, 1:]).ravel()
        span = (right - left) * np.sqrt(integrands.concavity(owner, left, right))
        depth = peak[owner] - top
        matters = (depth - span * span / 8 < DEPTH) & (span > 0)
        splits = np.maximum(span / WIDTH, fall / (STEEPEST + depth))
        rough = matters & (splits > 1) & (right - left > 1e-9)
        finished.append(np.stack([owner, left, right - left, top])[:, matters & ~rough])
        if not rough.any():
            break
        # Lines of cuts are padded to one length by repeating the right end.
        splits = np.minimum(np.ceil(splits[rough]), MOST_SPLITS)[:, None]
        fractions = np.minimum(np.arange(splits.max() + 1) / splits, 1)
        owner, cuts = owner[rough], left[rough, None] + (right - left)[rough, None] * fractions
    owner, left, width, top = np.hstack(finished)
    owner = owner.astype(int)
    order = np.lexsort((left, owner))
    order = order[(top > peak[owner] - DEPTH)[order]]
    return owner[order], left[order], width[order], peak
