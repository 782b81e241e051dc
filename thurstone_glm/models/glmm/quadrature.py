"""The marginal likelihood by quadrature, for one grouping or two nested ones.

One effect of each innermost level is integrated exactly. Any other effects belong to the
outermost level, or cluster, and take a Gauss–Hermite rule placed by a normal approximation.
The exact integral has by then smoothed the kinks that would spoil that rule.
"""

from collections.abc import Iterator
from functools import cache, cached_property
from itertools import product
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.blocks import Block, distinct, in_parts, padded
from thurstone_glm.models.glmm.integral import COARSE, FINE, ROWS_AT_ONCE, Integrands, Posterior
from thurstone_glm.models.glmm.laplace import (
    ROUGH_TOLERANCE,
    NormalApproximation,
    normal_approximation,
)
from thurstone_glm.models.glmm.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.panel import Panel, parents
from thurstone_glm.models.glmm.rows import ROW_ERROR, shape_of

OUTER_ERROR = 2e-3  # in log-likelihood, that the outer rule is held to
_USUAL_CLUSTERS, _USUAL_LEVELS = 30, 120
# Ever finer Gauss–Hermite rules along each outer effect, by the number of those.
OUTER_NODES = {1: (5, 9, 17, 35, 71), 2: (5, 7, 11, 21)}


def nesting(panel: Panel) -> tuple[int, int] | None:
    """The innermost and outermost groupings, if quadrature can integrate these effects."""
    if len(panel.codes) > 2 or panel.owner.size - 1 > max(OUTER_NODES):
        return None
    if len(panel.codes) == 1:
        return 0, 0
    for inner, outer in (0, 1), (1, 0):
        single = np.count_nonzero(panel.owner == inner) == 1
        if single and parents(panel.codes[inner], panel.codes[outer]) is not None:
            return inner, outer
    return None


class Quadrature(MarginalLikelihood):
    """`nodes` are those of the Gauss–Hermite rule along each outer effect."""

    method = "quadrature"

    def __init__(
        self, panel: Panel, nodes: int = 1, guide: NormalApproximation | None = None
    ) -> None:
        super().__init__(panel)
        groupings = nesting(panel)
        assert groupings is not None
        inner, outer = groupings
        self._inner, self.nodes = panel.owner == inner, nodes
        count = panel.owner.size - 1
        self._roots, self._log_weights = _outer_rule(nodes, count)
        self._guide = (guide or normal_approximation(panel, ROUGH_TOLERANCE)) if count else None
        crowded = np.bincount(panel.codes[inner]).max() > shape_of(panel.link).most_kinks
        self.noise = OUTER_ERROR if count else 1e-4 if crowded and not panel.link.signed else 1e-6
        self.noise += ROW_ERROR * (panel.correct.sum() + panel.wrong.sum())
        self._codes = panel.codes[inner], panel.codes[outer]
        # An error moves the estimates, in standard errors, by its size over √levels.
        sizes = (self._codes[0].max() / _USUAL_LEVELS, self._codes[1].max() / _USUAL_CLUSTERS)
        self._allowed = OUTER_ERROR * np.sqrt(max(1, *sizes))

    @property
    def trusted(self) -> bool:
        """Whether the outer rule passed its check, or nearly."""
        return self.noise <= 2 * self._allowed

    def checked(self, near: Array, most_rules: int | None = None) -> "Quadrature":
        """The first finer rule that is accurate at `near`; or the last, with its error as noise."""
        counts = OUTER_NODES.get(self.panel.owner.size - 1, ())[:most_rules]
        rule, value = self, np.nan
        for nodes in [count for count in counts if count > self.nodes]:
            # An even rule's nodes lie between those of the odd ones on either side of it.
            even = self._with_nodes(nodes - 1).value(near)
            if not abs(even - value) <= self._allowed / 2:
                rule = self._with_nodes(nodes)
                value = rule.recall(near)[0]
            rule.noise = max(self._allowed, abs(even - value))
            if rule.noise <= self._allowed:
                break
        return rule

    @cached_property
    def _blocks(self) -> list[Block]:
        return [distinct(self.panel, block) for block in padded(self.panel, *self._codes)]

    def _with_nodes(self, nodes: int) -> "Quadrature":
        rule = Quadrature(self.panel, nodes, self._guide)
        rule._blocks = self._blocks
        return rule

    def at(self, point: Array) -> tuple[float, Array, Array]:
        value, gradient, hessian = 0.0, np.zeros(point.size), np.zeros((point.size, point.size))
        for parts in self._by_block(point, order=2):
            value, gradient, hessian = value + parts[0], gradient + parts[1], hessian + parts[2]
        return value, gradient, -hessian

    def slope(self, point: Array) -> tuple[float, Array]:
        """The value and gradient alone."""
        values, gradients = zip(*self._by_block(point, order=1), strict=True)
        return sum(values), np.sum(gradients, axis=0)

    def value(self, point: Array) -> float:
        """The log-likelihood alone."""
        return sum(parts[0] for parts in self._by_block(point, order=0))

    def _by_block(self, point: Array, order: int) -> Iterator[tuple[Any, ...]]:
        fixed, loadings = self.panel.predictor.eta(point), self.panel.loadings(point)
        normal = self._guide.moments(point) if self._guide else None
        for block in in_parts(self._blocks, ROWS_AT_ONCE // len(self._roots)):
            yield self._integrate(block, fixed, loadings[block.rows], normal, order)

    def _axes(
        self, block: Block, loadings: Array, normal: tuple[Array, Array] | None
    ) -> tuple[Array, Array, Array]:
        """Each cluster's direction of exact integration, outer nodes and their log weights."""
        clusters, effects = len(block.rows), self._inner.size
        if normal is None:
            return np.ones((clusters, 1)), np.zeros((clusters, 1, 1)), np.zeros((clusters, 1))
        axes = np.tile(np.eye(effects)[:, np.argsort(~self._inner)], (clusters, 1, 1))
        if self._inner.all():
            axes = _axes_along_the_data(loadings[:, 0], (block.correct + block.wrong)[:, 0])
        across = axes[:, :, 1:].transpose(0, 2, 1)
        mean, covariance = (moment[block.rows[:, 0, 0]] for moment in normal)
        spread = np.linalg.cholesky(across @ covariance @ axes[:, :, 1:])
        nodes = (across @ mean[:, :, None] + spread @ self._roots.T).transpose(0, 2, 1)
        log_weights = self._log_weights - (nodes**2).sum(axis=2) / 2
        log_weights += np.log(np.einsum("cii->ci", spread)).sum(axis=1, keepdims=True)
        return axes[:, :, 0], nodes @ across, log_weights

    def _integrate(
        self,
        block: Block,
        fixed: Array,
        loadings: Array,
        normal: tuple[Array, Array] | None,
        order: int,
    ) -> tuple[Any, ...]:
        """The block's value, and its derivatives up to `order`."""
        panel = self.panel
        direction, nodes, log_weights = self._axes(block, loadings, normal)
        shape = (*log_weights.shape, *block.rows.shape[1:])

        def by_integral(values: Array) -> Array:
            """From (clusters, nodes or 1, levels, rows, …) to (integrals, rows, …)."""
            if values.shape[1] < shape[1]:
                values = np.repeat(values, shape[1], axis=1)
            return values.reshape(np.prod(shape[:3]), *values.shape[3:])

        cells, (lines, columns) = panel.cell[block.rows][:, None], panel.free
        integrands = Integrands(
            panel.link,
            by_integral(fixed[cells] + np.einsum("clrk,cnk->cnlr", loadings, nodes)),
            by_integral(np.einsum("clrk,ck->clr", loadings, direction)[:, None]),
            by_integral(block.correct[:, None]),
            by_integral(block.wrong[:, None]),
        )
        posterior = Posterior(integrands, order, FINE if normal is None else COARSE)
        log_weights = log_weights + posterior.log_integral.reshape(shape[:3]).sum(axis=2)
        values = np.logaddexp.reduce(log_weights, axis=1)
        if not order:
            return (block.copies @ values,)
        weights = np.exp(log_weights - values[:, None])
        counted = weights * block.copies[:, None]

        effects = panel.effects[block.rows][:, None, :, :, lines]
        level = [panel.predictor.matrix[cells], effects * nodes[:, :, None, None, columns]]
        moves = (
            np.concatenate([by_integral(part) for part in level], axis=2),
            by_integral(effects * direction[:, None, None, None, columns]),
        )
        gradients = posterior.gradients(*moves)
        by_node = gradients.reshape(*shape[:3], -1).sum(axis=2)
        means = weights[:, None, :] @ by_node
        if order == 1:
            return block.copies @ values, block.copies @ means[:, 0]
        hessian = posterior.hessian(*moves, gradients, np.repeat(counted.ravel(), shape[2]))
        spread = ((by_node - means) * np.sqrt(counted)[:, :, None]).reshape(-1, len(hessian))
        return block.copies @ values, block.copies @ means[:, 0], hessian + spread.T @ spread


@cache
def _outer_rule(nodes: int, count: int) -> tuple[Array, Array]:
    """Gauss–Hermite's grid over `count` effects, and its log weights over the normal density."""
    roots, weights = np.polynomial.hermite_e.hermegauss(nodes)
    grid = np.array(list(product(range(nodes), repeat=count)), dtype=int)
    return roots[grid], (np.log(weights / weights.sum()) + roots**2 / 2)[grid].sum(axis=1)


def _axes_along_the_data(loadings: Array, trials: Array) -> Array:
    """Orthonormal axes for each cluster, of which the first crosses every row's kink steeply."""
    weighted = loadings * np.sqrt(trials)[:, :, None]
    main = np.linalg.eigh(weighted.transpose(0, 2, 1) @ weighted)[1][:, :, -1:]
    first = (weighted * np.where(weighted @ main < 0, -1, 1)).sum(axis=1)
    return np.linalg.qr(first[:, :, None], mode="complete")[0]
