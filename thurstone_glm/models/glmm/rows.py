"""Binomial rows' log-likelihoods, at the very many values of η that integration needs."""

from functools import cache
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import has_kink, link_extremes

_CELLS_PER_UNIT = 512
ROW_ERROR = 1e-11  # of the parabolas below, in log-likelihood a trial; 1e-10 at the very most
_NUMBERS_AT_ONCE = 8192  # so that temporaries stay in the processor's cache
# Among more rows than this, each kink is too slight to need its own cut. A step in the
# curvature, as the unsigned protocols have, matters far less than a step in the slope.
_MOST_KINKS = 8
_MOST_SHARP_KINKS = 96
# The trapezoid rule's error at a kink depends on the share u of a gap at which that lies, as in the
# Euler–Maclaurin formula. Added at the two nearest nodes, this polynomial's first term cancels that
# error and leaves the rule smooth. Its second takes out most of the next order's bias.
_U = np.polynomial.Polynomial([0, 1])
_ROUNDING = (1 - _U) ** 2 * ((1 - 4 * _U) / 12 - _U**2 * (1 - 2 * _U))
_ROUNDINGS = [_ROUNDING.deriv(order) for order in range(3)]
_WIDEST_ROUNDING = 1.0  # of η, beyond which a log-probability is far from its tangent at the floor


class Shape(NamedTuple):
    """Bounds on how a link's log-probabilities bend."""

    concavity: Array  # the greatest −d²/dη² of log pc and of log(1 − pc)
    bend: float  # the greatest |d²/dη²| of either
    bottom: float  # wrong answers tell nothing below this η
    top: float  # correct answers tell nothing above it
    jump: Array  # the steps in the two slopes at η = 0
    bend_jump: Array  # and in their second derivatives
    most_kinks: int

    def rounding(self, eta: Array, gaps: Array) -> Array:
        """What to add to the log-probabilities at even nodes `gaps` apart: (3, 2, *eta.shape)."""
        # Widths change in steps, between which the likelihood's derivatives need not follow them.
        gaps = np.minimum(2 ** (np.round(16 * np.log2(gaps)) / 16), _WIDEST_ROUNDING)
        way = np.minimum(np.abs(eta) / gaps, 1)
        value, slope, bend = (derivative(way) * (way < 1) for derivative in _ROUNDINGS)
        figures = value * gaps, np.where(eta < 0, -slope, slope), bend / gaps
        return np.multiply.outer(self.jump, figures).swapaxes(0, 1)

    def floor_bends(self, eta: Array, gaps: Array) -> Array:
        """The steps in the two second derivatives at the floor, spread over the nodes beside it."""
        near = np.maximum(1 - np.abs(eta) / gaps, 0)
        return np.multiply.outer(self.bend_jump, np.where(eta < 0, 0.5, -0.5) * near * near)


@cache
def shape_of(link: ThurstoneLink) -> Shape:
    bottom, top = link_extremes(link)
    second = link.log_probabilities(np.linspace(bottom, top, 200))[2]
    sharp = has_kink(link)
    _, jump, bend_jump = link.log_probabilities(0.0)
    most_kinks = _MOST_SHARP_KINKS if sharp else _MOST_KINKS
    bends = -second.min(axis=1), np.abs(second).max()
    return Shape(*bends, bottom + 1e-9, top, jump * sharp, bend_jump, most_kinks)


@cache
def _parabolas(link: ThurstoneLink) -> tuple[int, Array]:
    """The first cell, and the link's own figures at each cell's centre: (3, 2, cells)."""
    bottom, top = (int(1.5 * end * _CELLS_PER_UNIT) for end in link_extremes(link))
    return bottom - 1, link.log_probabilities((np.arange(bottom - 1, top) + 0.5) / _CELLS_PER_UNIT)


def row_terms(link: ThurstoneLink, eta: Array, correct: Array, wrong: Array, order: int) -> Array:
    """Each row's log-likelihood and its first `order` (up to 2) derivatives, along a new axis.

    A short parabola through the link's figures takes half the time that the link does.
    """
    first, table = _parabolas(link)
    terms = np.empty((order + 1, *eta.shape))
    lines = max(1, _NUMBERS_AT_ONCE * len(eta) // max(eta.size, 1))
    for start in range(0, len(eta), lines):
        part = slice(start, start + lines)
        step = eta[part] * _CELLS_PER_UNIT
        step -= first
        cell = np.fmin(np.fmax(step, 0), table.shape[2] - 1).astype(np.intp)
        step -= cell
        step -= 0.5
        step *= 1 / _CELLS_PER_UNIT
        figures = table.take(cell, axis=2)
        figures[:, 0] *= correct[part]
        figures[:, 1] *= wrong[part]
        value, slope, bend = np.add(figures[:, 0], figures[:, 1], out=figures[:, 0])
        change = bend * step
        if order:
            np.add(slope, change, out=terms[1, part])
            terms[2:, part] = bend
        change *= 0.5
        change += slope
        change *= step
        np.add(value, change, out=terms[0, part])
    return terms
