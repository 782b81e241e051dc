"""The marginal likelihood of several effects, on nodes that all the groups share.

The effects of a chain of nested groups take the trapezoid rule, one tier inside another. Even
nodes do not mind kinks or second modes, and the link is needed only once for each kind of row and
node. `crossed` draws any other effects, and has the chain integrated here for each draw.
"""

from itertools import pairwise
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.models.binomial import has_kink
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.integration.nodes import Nodes, count_nodes, even_nodes
from thurstone_glm.models.glmm.integration.sparse import Layout, Precision
from thurstone_glm.models.glmm.panel import Panel
from thurstone_glm.models.glmm.rows import shape_of

GRID_ERROR = 5e-4  # in log-likelihood; several times more where the floor has a sharp kink
# Counts of the numbers in an evaluation: too few to matter, best done at once, and the most.
_FEW_NUMBERS, _NUMBERS_AT_ONCE, _MOST_NUMBERS = 200_000, 300_000, 20_000_000
_LEAVES_A_PART, _ROWS_A_PART = 128, 2048
_LEFT_OUT = 1e-2  # the most posterior weight on the outermost nodes
_MOST_WIDENINGS, _MOST_SETS = 3, 21
_FOR_A_KINK = 4  # times the nodes; with draws, their errors average out instead
_KINK_WIDTH = 0.4  # as a share of the spacing, since the lines of nodes are offset


class _Part(NamedTuple):
    """Some of the outermost groups, with everything that is nested in them."""

    kinds: Array  # of the rows that they have
    counts: Array  # (innermost levels, 2 × kinds): the correct answers, then the wrong ones
    sums: list[Array]  # for each tier, the matrix that sums its levels by their parents


class Integrals(NamedTuple):
    """The chain's log integral for each draw, and its derivatives."""

    values: Array
    gradients: Array
    hessians: Array
    by_kind: Array  # the derivatives in the η of each kind of row
    left_out: Array  # the posterior weight on the outermost nodes


class Grid(MarginalLikelihood):
    """The likelihood of one group's effects, or of those of a chain of nested groups."""

    method = "quadrature"
    spacing = 1.3  # of the nodes, in standard deviations of the sharpest possible peak
    margin = 2.5  # how far they reach beyond the likely extreme of the levels

    def __init__(self, panel: Panel, layout: Layout, draws: int = 1, order: int = 2) -> None:
        """The nodes are budgeted for this many draws. At `order` 1, curvatures are left at 0."""
        super().__init__(panel)
        self.layout, self._order = layout, order
        self.kinds = group_rows([panel.cell, *panel.effects.T, *layout.dense.T], panel.cell.size)
        self._concavities = shape_of(panel.link).concavity @ [panel.correct, panel.wrong]
        self._reach = np.sqrt(2 * np.log(layout.leaf.max() + 1)) + self.margin
        self._parts = _divide(panel, layout, self.kinds.codes)
        # The numbers for each node. Parts take turns, so without draws there may be any number.
        sizes = [sum(part.counts.shape) + part.counts.size / 50 for part in self._parts]
        self._size = (sum if draws > 1 else max)(sizes) * (3 + self.lower.size * (order - 1))
        self._most = self._affordable = _MOST_NUMBERS / self._size / draws

    def at(self, point: Array) -> tuple[float, Array, Array]:
        # The nodes are not symmetric, so an sd's sign would otherwise change their error.
        signs = self.panel.signs(point)
        value, gradient, curvature = self._at_positive(signs * point)
        return value, signs * gradient, np.outer(signs, signs) * curvature

    def _at_positive(self, point: Array) -> tuple[float, Array, Array]:
        found = self.integrals(point, np.zeros((1, 1)), np.zeros((1, point.size, 1)), self._order)
        return found.values[0], found.gradients[0], -found.hessians[0]

    def centre(self, point: Array) -> None:
        """Make the likelihood as accurate as it can be around this point."""

    def strain(self, point: Array) -> float:
        """The nodes that an accurate rule has at this point, as a share of those affordable."""
        return count_nodes(self._spacings(point), self._reach) / self._affordable

    def ration(self, share: float) -> None:
        """Never take more than this share of the affordable nodes."""
        self._most = share * self._affordable

    def _spacings(self, point: Array) -> list[Array]:
        pivots = Precision(self.layout, self.panel.loadings(point), self._concavities).pivots
        return [self.spacing / np.sqrt(np.einsum("gii->gi", each).max(axis=0)) for each in pivots]

    def integrals(self, point: Array, shifts: Array, moves: Array, order: int) -> Integrals:
        """The integrals where each draw adds `shifts` (draws, kinds) to η.

        `moves` (draws, parameters, kinds) are the derivatives of the shifts.
        """
        panel, first, draws = self.panel, self.kinds.first, len(shifts)
        eta = panel.predictor.eta(point)[panel.cell[first]] + shifts
        loadings, fixed = panel.loadings(point)[first], panel.predictor.matrix[panel.cell[first]]
        moves = moves + np.vstack([fixed.T, np.zeros((panel.free[0].size, first.size))])
        spacings, chained = self._spacings(point), self.layout.chained
        for reach in self._reach * 1.5 ** np.arange(_MOST_WIDENINGS):
            # Kinks call for closer nodes than peaks do, and a small rule has them for nothing.
            needed = count_nodes(spacings, reach)
            wanted = needed * (_FOR_A_KINK if has_kink(panel.link) and draws == 1 else 1)
            count = min(max(wanted, _FEW_NUMBERS / self._size / draws), self._most)
            scale = (needed / count) ** (1 / chained.size)
            # Without draws it is the parts whose nodes are offset, lest their errors add up.
            sets = draws if draws > 1 else min(len(self._parts), _MOST_SETS)
            nodes = even_nodes([scale * each for each in spacings], reach, sets)
            shapes = (), (point.size,), (point.size, point.size), (first.size,), ()
            found = Integrals(*(np.zeros((draws, *shape)) for shape in shapes))
            step = max(1, int(_NUMBERS_AT_ONCE / self._size / count))
            for some in (slice(start, start + step) for start in range(0, draws, step)):
                sums = Integrals(*(field[some] for field in found))
                for number, part in enumerate(self._parts):
                    own = eta[some, part.kinds], moves[some, :, part.kinds], loadings[part.kinds]
                    turn = some if draws > 1 else slice(number % sets, number % sets + 1)
                    self._add(sums, part, *own, nodes.take(turn), order)
            if found.left_out[found.values.argmax()] < _LEFT_OUT:
                break
        roughness = np.clip(needed / count, 1, 10) ** 2 * (1 + 3 * has_kink(panel.link))
        self.noise = GRID_ERROR * roughness
        return found

    def _add(
        self,
        found: Integrals,
        part: _Part,
        eta: Array,
        moves: Array,
        loadings: Array,
        nodes: Nodes,
        order: int,
    ) -> None:
        """Add one part to `found`. Arrays run over (draws, parameters, levels or kinds, nodes)."""
        panel, chained, (draws, size, kinds) = self.panel, self.layout.chained, moves.shape
        eta = eta[:, :, None] + loadings[:, chained] @ nodes.effects
        gaps = np.abs(loadings[:, chained] * nodes.spacings).max(axis=1, keepdims=True) + 1e-9
        logs = panel.link.log_probabilities(eta, order)
        if has_kink(panel.link):
            logs += shape_of(panel.link).rounding(eta, gaps)[: order + 1]
        logs = logs.swapaxes(1, 2)
        heights = part.counts @ logs[0].reshape(draws, 2 * kinds, -1)
        weights = []  # of each tier's nodes, given the tiers outside it
        for log_weights, summing in zip(nodes.log_weights, part.sums, strict=True):
            heights = heights.reshape(draws, -1, *log_weights.shape[1:])
            heights += log_weights[:, None]
            heights -= (peaks := heights.max(axis=3, keepdims=True))
            # Subnormal numbers would slow the products below many times over.
            weights.append(np.exp(np.maximum(heights, -100, out=heights), out=heights))
            heights /= (totals := heights.sum(axis=3, keepdims=True))
            heights = summing @ (np.log(totals) + peaks)[..., 0]
        found.values[:] += heights.ravel()

        joints = [np.ones((draws, 1, 1))]  # the weights outright
        for weight, summing, rim in zip(
            weights[::-1], part.sums[::-1], nodes.rims[::-1], strict=True
        ):
            joint = weight * (summing.T @ joints[0])[..., None]
            found.left_out[:] += (joint.reshape(draws, -1, rim.size) @ rim).sum(axis=1)
            joints.insert(0, joint.reshape(*joint.shape[:2], -1))
        expected = (part.counts.T @ joints[0]).reshape(draws, 2, kinds, -1)
        slopes = np.einsum("dakn,dakn->dkn", expected, logs[1])
        # An entry of Λ moves η by its line's column of Z, times its column's effect.
        (lines, columns), by_kind = panel.free, slopes.sum(axis=2)
        effects = panel.effects[self.kinds.first[part.kinds]][:, lines].T
        factors = (columns[:, None] == chained) * 1.0 @ nodes.effects
        found.by_kind[:, part.kinds] += by_kind
        found.gradients[:] += (moves @ by_kind[:, :, None])[:, :, 0]
        found.gradients[:, -lines.size :] += np.einsum("dpn,dpn->dp", effects @ slopes, factors)
        if order == 1:
            return

        if not panel.link.signed:
            logs[2] += shape_of(panel.link).floor_bends(eta, _KINK_WIDTH * gaps).swapaxes(0, 1)
        moves = np.repeat(moves[..., None], eta.shape[2], axis=3)
        moves[:, -lines.size :] += effects[:, :, None] * factors[:, :, None]
        found.hessians[:] += _products(moves, np.einsum("dakn,dakn->dkn", expected, logs[2]))
        scores = (moves[:, :, None] * logs[1][:, None]).reshape(draws, size, 2 * kinds, -1)
        scores = part.counts @ scores
        for weight, joint, summing in zip(weights, joints, part.sums, strict=False):
            scores = scores.reshape(draws, size, *weight.shape[1:])
            means = np.einsum("dplon,dlon->dplo", scores, weight)
            scores -= means[..., None]
            found.hessians[:] += _products(scores, joint)
            scores = summing @ means


def _products(values: Array, weights: Array) -> Array:
    """For each draw, the weighted sums of products of `values` (draws, parameters, …)."""
    values = values.reshape(*values.shape[:2], -1)
    return (values * weights.reshape(len(values), 1, -1)) @ values.swapaxes(1, 2)


def _divide(panel: Panel, layout: Layout, kind: Array) -> list[_Part]:
    """The panel in parts that are small enough for dense matrices."""
    levels = [layout.leaf]
    for tier in layout.tiers:
        levels.append(tier.parent[levels[-1]])
    shares = 1 / np.minimum(np.bincount(layout.leaf)[layout.leaf] * _LEAVES_A_PART, _ROWS_A_PART)
    part = np.floor(np.cumsum(np.bincount(levels[-2], shares)) - 1e-9)[levels[-2]]
    order, parts = np.argsort(part), []
    for rows in np.split(order, np.flatnonzero(np.diff(part[order])) + 1):
        kinds, column = np.unique(kind[rows], return_inverse=True)
        codes = [np.unique(each[rows], return_inverse=True)[1] for each in levels]
        counts = np.zeros((codes[0].max() + 1, 2, kinds.size))
        counts[codes[0], :, column] = np.column_stack([panel.correct[rows], panel.wrong[rows]])
        sums = [np.zeros((outer.max() + 1, inner.max() + 1)) for inner, outer in pairwise(codes)]
        for matrix, (inner, outer) in zip(sums, pairwise(codes), strict=True):
            matrix[outer, inner] = 1
        parts.append(_Part(kinds, counts.reshape(len(counts), -1), sums))
    return parts
