"""The precision matrix I + A'TA of the standardised random effects, and its inverse.

Each row of A has an entry for every effect of the levels that the row belongs to. Along a
chain of nested groups the matrix is block diagonal at each step, so their levels are
eliminated all at once, finest first, in linear time. Only groups crossed with that chain
are left in a dense matrix. Vectors of effects are passed around as (rows, effects) arrays
that hold each row's own entries.
"""

from typing import NamedTuple

import numpy as np
from scipy.linalg import cho_factor, cho_solve
from scipy.sparse import csr_array

from thurstone_glm._types import Array
from thurstone_glm.design.groups import parents
from thurstone_glm.models.glmm.panel import Panel


def _summing(codes: Array, size: int) -> csr_array:
    """The matrix that sums lines by their code."""
    order = np.argsort(codes, kind="stable")
    starts = np.searchsorted(codes[order], np.arange(size + 1))
    return csr_array((np.ones(codes.size), order, starts), shape=(size, codes.size))


def _sum(summing: csr_array, values: Array) -> Array:
    shape = (summing.shape[0], *values.shape[1:])
    if not values.size:
        return np.zeros(shape)
    return (summing @ values.reshape(len(values), -1)).reshape(shape)


def _swap(matrices: Array) -> Array:
    return matrices.transpose(0, 2, 1)


def _joined(first: Array, between: Array, second: Array) -> Array:
    """Symmetric matrices from their blocks."""
    if not between.size:
        return first
    lines = np.concatenate([first, between], axis=2), np.concatenate([_swap(between), second], 2)
    return np.concatenate(lines, axis=1)


class Tier(NamedTuple):
    """One group of the chain."""

    width: int  # effects a level
    parent: Array  # each level's level in the next tier
    to_parents: csr_array


class Layout:
    """Where each row's effects lie in the precision matrix."""

    def __init__(self, panel: Panel) -> None:
        sizes = np.array([codes.max() + 1 for codes in panel.codes])
        widths = np.bincount(panel.owner)
        chain = max(
            (_chain_from(finest, panel.codes, sizes) for finest in range(sizes.size)),
            key=lambda groups: (sizes * widths)[groups].sum(),
        )
        self.tiers = []
        for group, above in zip(chain, [*chain[1:], None], strict=True):
            parent = np.zeros(sizes[group], dtype=int)
            if above is not None:
                parent[panel.codes[group]] = panel.codes[above]
            summing = _summing(parent, parent.max() + 1)
            self.tiers.append(Tier(int(widths[group]), parent, summing))
        self.leaf = panel.codes[chain[0]]
        self.to_leaves = _summing(self.leaf, sizes[chain[0]])
        self.chained = np.concatenate([np.flatnonzero(panel.owner == group) for group in chain])
        self.crossed = np.flatnonzero(~np.isin(panel.owner, chain))
        levels = np.column_stack(panel.codes)[:, panel.owner]
        ends = np.cumsum(np.append(0, sizes[panel.owner[self.crossed]]))
        self.dense_size = size = int(ends[-1])
        self.dense = levels[:, self.crossed] + ends[:-1]
        self.to_dense = [_summing(index, size) for index in self.dense.T]
        self.dense_pairs = self.dense[:, :, None] * size + self.dense[:, None, :]
        fronts = self.leaf[:, None] * self.chained.size + np.arange(self.chained.size)
        self.mixed_pairs = fronts[:, :, None] * size + self.dense[:, None, :]
        self._share = np.column_stack([1 / np.bincount(codes)[codes] for codes in levels.T])

    def squared_length(self, effects: Array) -> float:
        """The sum of squares, counting each effect once however many rows share it."""
        return float(np.vdot(self._share * effects, effects))


def _chain_from(finest: int, codes: tuple[Array, ...], sizes: Array) -> list[int]:
    chain = [finest]
    for group in np.argsort(-sizes, kind="stable"):
        if group not in chain and parents(codes[chain[-1]], codes[group]) is not None:
            chain.append(int(group))
    return chain


class Precision:
    """I + A'TA in factored form; raises ``LinAlgError`` unless it is positive definite."""

    def __init__(self, layout: Layout, loadings: Array, weights: Array) -> None:
        self.layout, self.loadings, self.weights = layout, loadings, weights
        size = layout.dense_size
        chained, crossed = loadings[:, layout.chained], loadings[:, layout.crossed]
        weighted = (chained * weights[:, None])[:, :, None]
        front = _sum(layout.to_leaves, weighted * chained[:, None, :])
        dense = np.eye(size)
        if size:
            crossed, shape = crossed[:, None, :], (*front.shape[:2], size)
            mixed = np.bincount(
                layout.mixed_pairs.ravel(), (weighted * crossed).ravel(), np.prod(shape)
            )
            front = np.concatenate([front, mixed.reshape(shape)], axis=2)
            squares = _swap(crossed) * weights[:, None, None] * crossed
            sums = np.bincount(layout.dense_pairs.ravel(), squares.ravel(), dense.size)
            dense += sums.reshape(size, size)

        self.log_determinant = 0.0
        self.pivots: list[Array] = []  # each tier's levels' precisions, given the effects above
        # For each tier: the inverse pivots, and the regressions on the chain and dense parts.
        self._steps: list[tuple[Array, Array, Array]] = []
        for width, _, to_parents in layout.tiers:
            rest, lines = front.shape[1] - width, len(front) * width
            self.pivots.append(front[:, :width, :width] + np.eye(width))
            inverse = self._invert(self.pivots[-1])
            border = front[:, :width, width:]
            regression = inverse * border if width == 1 else inverse @ border
            on_dense = regression[:, :, rest:].reshape(lines, size)
            dense -= border[:, :, rest:].reshape(lines, size).T @ on_dense
            self._steps.append((inverse, regression[:, :, :rest], on_dense))
            if rest:
                update = _swap(border[:, :, :rest]) @ regression
                front = _sum(to_parents, front[:, width:, width:] - update)
        self._root = cho_factor(dense, check_finite=False) if size else None
        if self._root:
            self.log_determinant += 2 * np.log(np.diag(self._root[0])).sum()

    def _invert(self, pivots: Array) -> Array:
        if pivots.shape[1] == 1 and (pivots > 0).all():
            self.log_determinant += np.log(pivots).sum()
            return 1 / pivots
        self.log_determinant += 2 * np.log(np.einsum("gii->gi", np.linalg.cholesky(pivots))).sum()
        return np.linalg.inv(pivots)

    def _solve_dense(self, right: Array) -> Array:
        return cho_solve(self._root, right, check_finite=False) if self._root else right

    def _eliminate(self, values: Array, loadings: Array) -> tuple[list[Array], Array]:
        """A'·`values` (rows, columns) after elimination: each tier's part, and the dense part."""
        layout = self.layout
        chained, crossed = loadings.T[layout.chained], loadings.T[layout.crossed]
        front = np.stack([layout.to_leaves @ (a[:, None] * values) for a in chained], 1)
        dense = np.zeros((layout.dense_size, values.shape[1]))
        for summing, loading in zip(layout.to_dense, crossed, strict=True):
            dense += summing @ (loading[:, None] * values)
        parts = []
        for tier, (_, on_chain, on_dense) in zip(layout.tiers, self._steps, strict=True):
            own = front[:, : tier.width]
            parts.append(own)
            dense -= on_dense.T @ own.reshape(len(on_dense), -1)
            if on_chain.size:
                front = _sum(tier.to_parents, front[:, tier.width :] - _swap(on_chain) @ own)
        return parts, dense

    def solve(self, values: Array) -> Array:
        """The effects (I + A'TA)⁻¹A'·`values`, for one value a row."""
        return self.solve_each(values[:, None])[:, :, 0]

    def solve_each(self, values: Array, loadings: Array | None = None) -> Array:
        """`solve` for each column of `values`; `loadings` replace those of the last A."""
        layout = self.layout
        parts, dense = self._eliminate(values, self.loadings if loadings is None else loadings)
        dense = self._solve_dense(dense)
        front = np.zeros((1, 0, values.shape[1]))
        for tier, (inverse, on_chain, on_dense), own in reversed(
            list(zip(layout.tiers, self._steps, parts, strict=True))
        ):
            above = front[tier.parent]
            own = inverse @ own - on_chain @ above - (on_dense @ dense).reshape(own.shape)
            front = np.concatenate([own, above], axis=1)
        effects = np.empty((*self.loadings.shape, values.shape[1]))
        effects[:, layout.chained] = front[layout.leaf]
        effects[:, layout.crossed] = dense[layout.dense]
        return effects

    def information(self, columns: Array) -> Array:
        """X'(T⁻¹ + AA')⁻¹X: the information about coefficients of these `columns`."""
        weighted = columns * self.weights[:, None]
        parts, dense = self._eliminate(weighted, self.loadings)
        information = columns.T @ weighted - dense.T @ self._solve_dense(dense)
        size = columns.shape[1]
        for (inverse, _, _), own in zip(self._steps, parts, strict=True):
            information -= own.reshape(-1, size).T @ (inverse @ own).reshape(-1, size)
        return information

    def covariances(self) -> Array:
        """The block of the inverse among each row's own effects: (rows, effects, effects)."""
        layout, size = self.layout, self.layout.dense_size
        dense = self._solve_dense(np.eye(size))
        chain, mixed = np.zeros((1, 0, 0)), np.zeros((1, 0, size))
        for tier, (inverse, on_chain, on_dense) in zip(
            layout.tiers[::-1], self._steps[::-1], strict=True
        ):
            shape = (*inverse.shape[:2], size)
            above, above_mixed = chain[tier.parent], mixed[tier.parent]
            with_dense = -(on_dense @ dense).reshape(shape) - on_chain @ above_mixed
            with_chain = -on_dense.reshape(shape) @ _swap(above_mixed) - on_chain @ above
            own = inverse - with_chain @ _swap(on_chain)
            own -= with_dense @ _swap(on_dense.reshape(shape))
            chain = _joined(own, with_chain, above)
            mixed = np.concatenate([with_dense, above_mixed], axis=1)
        blocks = chain[layout.leaf]
        if size:
            between = mixed.ravel()[layout.mixed_pairs]
            within = dense.ravel()[layout.dense_pairs]
            blocks = _joined(blocks, between, within)
        order = np.argsort(np.append(layout.chained, layout.crossed))
        return blocks[:, order[:, None], order]
