"""Effects that are crossed with the chain of nested groups, integrated by importance sampling.

The draws are fixed quasi-random numbers, carried to a normal approximation of the posterior that
follows the parameters. So the likelihood is smooth, and the same data give the same fit.
"""

from functools import cache
from typing import NamedTuple

import numpy as np
from scipy.special import ndtri, softmax
from scipy.stats import qmc

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integration.grid import Grid
from thurstone_glm.models.glmm.integration.marginal import RESOLUTION
from thurstone_glm.models.glmm.integration.sparse import Layout
from thurstone_glm.models.glmm.panel import Panel

MOST_DRAWN = 32  # effects
_DRAWS_AN_EFFECT = 8
_DRAWS_IF_UNEVEN = 1024  # if half of them are effective, or fewer
_MOST_REFITS = 10
_GOOD = 0.7  # an efficiency, or the share of it that a guide must keep
_LUCKY = 0.06  # a sum of squared weights
_LEAST_SD = 0.2  # at which a guide is fitted, since it needs draws that differ
_AFAR = 0.1  # the share of the affordable nodes that is spent far from the centre
_STEP = 1e-7


class _Guide(NamedTuple):
    """A normal stand-in for the likelihood of the crossed effects v, around `point`.

    Its log is v·(score + rates·(the parameters − point)) − v·information·v/2.
    """

    point: Array
    information: Array
    score: Array
    rates: Array
    tails: float = 1e-3  # how far the draws are stretched, to cover what is not normal


class _Sample(NamedTuple):
    figures: tuple[float, Array, Array]
    efficiency: float  # the effective share of the draws
    evidence: tuple[Array, ...]  # from which `_regress` fits a better guide


class Crossed(Grid):
    """The likelihood of any groups, if those outside the longest chain have few levels."""

    spacing, margin = 1.9, 1.9  # the nodes are offset for each draw, so their errors average out

    def __init__(self, panel: Panel, layout: Layout) -> None:
        size = layout.dense_size
        self._draws = self._fewest = 2 ** int(np.ceil(np.log2(_DRAWS_AN_EFFECT * max(size, 4))))
        super().__init__(panel, layout, self._fewest)
        first = self.kinds.first
        # The effects are put in an order of the data's own, so that their labels do not matter.
        totals = np.bincount(layout.leaf, panel.correct)[layout.leaf]
        keys = np.repeat(
            [panel.correct * totals, panel.wrong, panel.correct], layout.crossed.size, axis=1
        )
        ranks = np.argsort(np.lexsort([np.bincount(layout.dense.ravel(), key) for key in keys]))
        places = dict(zip(layout.crossed, ranks[layout.dense[first]].T, strict=True))
        self._design = np.zeros((first.size, size))
        # Where each parameter stands in the matrix that takes standardised effects to v.
        self._entries = np.zeros((self.lower.size, size, size))
        for entry, (line, column) in enumerate(np.transpose(panel.free), panel.predictor.size):
            if line in places:
                self._design[range(first.size), places[line]] = panel.effects[first, line]
                self._entries[entry, places[line], places[column]] = 1
        rates = np.zeros((size, self.lower.size))
        self._guide = _Guide(rates[0], np.zeros((size, size)), rates[:, 0], rates)
        self._efficiency, self._room, self._centred = 0.0, 0.0, False

    def _at_positive(self, point: Array) -> tuple[float, Array, Array]:
        # Far along a profile, wide sds take so many nodes that there is room for fewer draws.
        room = max(self._room / self.strain(point), self._fewest) if self._centred else self._draws
        draws = min(self._draws, 2 ** int(np.log2(room)))
        if self._efficiency:
            figures, efficiency, _ = self._sample(point, self._guide, draws)
            if efficiency > _GOOD * self._efficiency:
                self.noise += _roughness(efficiency, draws)
                return figures
        guide = self._refit(point, min(draws, 4 * self._fewest))
        figures, efficiency, _ = self._sample(point, guide, draws)
        self.noise += _roughness(_GOOD * min(efficiency, self._efficiency or 1), draws)
        if not self._centred:
            self._guide, self._efficiency = guide, efficiency
        return figures

    def centre(self, point: Array) -> None:
        """Fit the guide to this point, and keep it, so that no value depends on earlier ones."""
        point = self.panel.signs(point) * point
        self._guide, self._centred = self._refit(point, self._draws), True
        figures, efficiency, _ = self._sample(point, self._guide, self._draws)
        affordable = self._fewest / self.strain(point)
        wanted = max(_DRAWS_IF_UNEVEN * np.sqrt(1 / efficiency - 1), min(affordable / 25, 128))
        wanted = max(self._fewest, min(wanted, affordable, _DRAWS_IF_UNEVEN))
        if not self._draws <= wanted < 2 * self._draws:
            self._draws = 2 ** int(np.log2(wanted))
            self._guide = self._refit(point, self._draws)
            figures, efficiency, _ = self._sample(point, self._guide, self._draws)
        self._efficiency, self._latest = efficiency, (point, figures)
        self.resolution = max(RESOLUTION, _roughness(efficiency, self._draws) / 10)
        self._room = self._fewest * max(2 * self._draws / affordable, _AFAR)
        self.ration(min(max(4 * self._fewest / affordable, _AFAR), 1))

    def _refit(self, point: Array, draws: int) -> _Guide:
        """Fit guides to their own draws in turn, while that makes the weights more even."""
        point, own = point.copy(), self.panel.diagonal[self.layout.crossed]
        point[own] = np.copysign(np.maximum(np.abs(point[own]), _LEAST_SD), point[own])
        last, guide = 0.0, self._guide
        for _ in range(_MOST_REFITS):
            _, efficiency, evidence = self._sample(point, guide, draws, order=1)
            guide = _regress(point, *evidence)
            if efficiency > _GOOD or _GOOD / 4 < efficiency < 1.2 * last:
                break
            last = efficiency
        return guide

    def _sample(self, point: Array, guide: _Guide, draws: int, order: int = 2) -> _Sample:
        # The draws are carried at `point`, and a step from it in each parameter.
        points = point + np.vstack([np.zeros(point.size), _STEP * np.eye(point.size)])
        roots, standard = np.tensordot(points, self._entries, 1), _standard(draws, len(guide.score))
        precisions = np.eye(len(guide.score)) + roots.swapaxes(1, 2) @ guide.information @ roots
        spreads = np.linalg.inv(np.linalg.cholesky(precisions))
        scores = guide.score + (points - guide.point) @ guide.rates.T
        bent, scale = guide.tails * standard, 1 + 0.3 * guide.tails
        stretched = scale * np.sinh(bent) / guide.tails
        u = (scores[:, None] @ roots @ spreads.swapaxes(1, 2) + stretched) @ spreads
        logs = ((standard**2 - u * u) / 2 + np.log(scale * np.cosh(bent))).sum(axis=2)
        logs += np.log(np.einsum("pii->pi", spreads)).sum(axis=1, keepdims=True)
        (_, du), (v, dv), (logs, dlogs), (spread, dspread) = (
            (each[0], (each[1:] - each[0]) / _STEP)
            for each in (u, u @ roots.swapaxes(1, 2), logs, spreads)
        )

        moves = (dv @ self._design.T).swapaxes(0, 1)
        found = self.integrals(point, v @ self._design.T, moves, order)
        logs = logs + found.values
        total = np.logaddexp.reduce(logs)
        weights, by_v = np.exp(logs - total), found.by_kind @ self._design
        gradients = found.gradients + dlogs.T
        gradient = weights @ gradients
        gradients -= gradient
        hessian = np.tensordot(weights, found.hessians, 1) + gradients.T * weights @ gradients
        # The draws' own movement bends Λu, the Jacobian and the prior.
        mixed = np.einsum("pni,qni->pq", (by_v * weights[:, None]) @ self._entries, du)
        turns = dspread @ np.linalg.inv(spread)
        hessian += mixed + mixed.T - np.einsum("pij,qji->pq", turns, turns)
        hessian -= np.einsum("pni,qni->pq", du * weights[:, None], du)

        value = total - np.log(draws)
        if (luck := weights @ weights - _LUCKY) > 0:
            # A value that rests on a few draws is marked down, or the maximiser would seek it.
            value, gradient = value - 2 * luck, gradient - 4 * weights**2 @ gradients
        by_parameters = found.gradients - np.einsum("ni,pni->np", by_v, dv)
        evidence = roots[0], logs, v, by_v, by_parameters
        return _Sample((value, gradient, -hessian), 1 / max(draws * weights @ weights, 1), evidence)


def _roughness(efficiency: float, draws: int) -> float:
    """How far the values from two guides of this efficiency may differ."""
    return min(2 * (1 / efficiency - 1) ** 1.5 / draws**0.75, 0.3)


def _regress(
    point: Array, root: Array, logs: Array, v: Array, by_v: Array, by_parameters: Array
) -> _Guide:
    """The guide whose slopes are nearest the likelihood's own, over draws with these log weights.

    By Stein's identity it has the posterior's mean and covariance, and it is exact for a normal
    likelihood however poor the draws. Weights that are very uneven are first evened out.
    """
    size, prior = len(root), np.linalg.inv(root @ root.T)
    while (doubt := (weights := softmax(logs)) @ weights) > max(3 / len(v), 0.2 / size):
        logs = logs / 2
    mean, slope = weights @ v, weights @ by_v
    gaps, pulls = v - mean, by_v - slope
    covariance = gaps.T * weights @ gaps
    bends = np.linalg.solve(covariance, gaps.T * weights @ pulls)
    values, vectors = np.linalg.eigh(-(bends + bends.T) / 2)
    information = (vectors * np.maximum(values, 0)) @ vectors.T
    precision, residuals = information + prior, pulls + gaps @ information
    misfit = np.trace(np.linalg.solve(precision, residuals.T * weights @ residuals)) / size
    # Beside a floor, Newton's step can overshoot. It may not go beyond the doubt in the mean.
    step = np.linalg.solve(precision, slope - prior @ mean)
    step /= max(1, np.sqrt(step @ np.linalg.solve(covariance, step) / (size * doubt)))
    # A parameter acts as does the shift of the effects whose slopes are most like its own.
    shifts = np.linalg.solve(
        pulls.T * weights @ pulls + 1e-3 * prior, pulls.T * weights @ by_parameters
    )
    tails = 1e-3 + 0.6 * np.sqrt(misfit / (1 + misfit) * min(1, 4 / size))
    return _Guide(point, information, precision @ (mean + step), -information @ shifts, tails)


@cache
def _standard(draws: int, size: int) -> Array:
    """Opposite pairs of Sobol's points, with exactly the standard normal's covariance."""
    half = ndtri(qmc.Sobol(size, rng=0).random(draws // 2))
    half = half @ np.linalg.inv(np.linalg.cholesky(half.T @ half / len(half))).T
    return np.vstack([half, -half])
