"""The marginal likelihood of a single random effect, integrated exactly for each group."""

from collections.abc import Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integration.integral import ROWS_AT_ONCE, Integrands, Posterior
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.panel import Panel
from thurstone_glm.models.glmm.rows import shape_of


class Block(NamedTuple):
    """Groups padded to one number of rows: (groups, rows)."""

    rows: Array
    correct: Array  # 0 in the padding
    wrong: Array
    copies: Array  # how many groups have the same data as each


def blocks(panel: Panel, distinct: bool) -> Iterator[Block]:
    """The groups, in blocks of like size; if `distinct`, those with the same data count as one."""
    codes = panel.codes[0]
    order = np.lexsort((panel.wrong, panel.correct, *panel.effects.T, panel.cell, codes))
    sizes = np.bincount(codes)
    firsts = np.cumsum(sizes) - sizes
    kind = np.ceil(2 * np.log2(sizes)) * (sizes.size * sizes.max() > 1.5 * codes.size)
    for members in (kind == value for value in np.unique(kind)):
        places = np.arange(sizes[members].max())
        real = places < sizes[members, None]
        rows = order[firsts[members, None] + places * real]
        correct, wrong = panel.correct[rows] * real, panel.wrong[rows] * real
        block = Block(rows, correct, wrong, np.ones(len(rows)))
        if distinct:
            data = np.dstack([panel.cell[rows], correct, wrong, panel.effects[rows]])
            keys = data.reshape(len(rows), -1).view(f"V{data[0].nbytes}")
            _, first, copies = np.unique(keys, return_index=True, return_counts=True)
            block = Block(rows[first], correct[first], wrong[first], copies)
        step = max(1, ROWS_AT_ONCE // places.size)
        for start in range(0, len(block.rows), step):
            yield Block(*(values[start : start + step] for values in block))


class Quadrature(MarginalLikelihood):
    """Each group has nodes of its own, so it may lie anywhere and be of any sharpness."""

    method = "quadrature"

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        crowded = np.bincount(panel.codes[0]).max() > shape_of(panel.link).most_kinks
        self.noise = self.rounding + (1e-4 if crowded and not panel.link.signed else 1e-6)

    @cached_property
    def _blocks(self) -> list[Block]:
        return list(blocks(self.panel, distinct=True))

    def at(self, point: Array) -> tuple[float, Array, Array]:
        panel = self.panel
        fixed, loadings = panel.predictor.eta(point), panel.loadings(point)[:, 0]
        value, gradient, curvature = 0.0, np.zeros(point.size), np.zeros((point.size, point.size))
        for rows, correct, wrong, copies in self._blocks:
            cells, slope = panel.cell[rows], panel.effects[rows, 0]
            integrands = Integrands(panel.link, fixed[cells], loadings[rows], correct, wrong)
            posterior = Posterior(integrands, order=2)
            level = np.dstack([panel.predictor.matrix[cells], 0 * slope])
            slopes, hessian = posterior.derivatives(level, slope, copies)
            value += copies @ posterior.log_integral
            gradient += slopes
            curvature -= hessian
        return value, gradient, curvature
