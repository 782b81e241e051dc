"""A quick likelihood for one random intercept, where each group meets many of the cells."""

import numpy as np
from scipy.special import log_softmax

from thurstone_glm._types import Array
from thurstone_glm.models.binomial import has_kink
from thurstone_glm.models.glmm.integral import shape_of
from thurstone_glm.models.glmm.panel import Panel
from thurstone_glm.models.glmm.quadrature import Quadrature

_REACH = 6.5
_SPACING = 0.8  # in standard deviations of the sharpest possible peak
_MOST_NODES = 2000
_FEWEST_ROWS = 12  # a group, among which each kink is slight


class Lattice(Quadrature):
    """The trapezoid rule on nodes that all groups share, so the link is needed once a cell.

    It gives way to the general rule where the groups lie too far out or are too sharp.
    """

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        self.noise, codes = 1e-3, panel.codes[0]
        self._basis = panel.predictor.matrix
        counts = np.zeros((codes.max() + 1, 2, len(self._basis)))
        counts[codes, :, panel.cell] = np.column_stack([panel.correct, panel.wrong])
        self._counts = counts.reshape(len(counts), -1)
        self._concavity = (counts.sum(axis=2) @ shape_of(panel.link).concavity).max()

    @staticmethod
    def suits(panel: Panel) -> bool:
        rows, groups = panel.cell.size, panel.codes[0].max() + 1
        crowded = rows >= groups * max(_FEWEST_ROWS, panel.cell.max() / 10)
        intercept = panel.owner.size == 1 and np.allclose(panel.effects, 1)
        return crowded and intercept and not has_kink(panel.link)

    def at(self, point: Array) -> tuple[float, Array, Array]:
        panel, counts, sd = self.panel, self._counts, point[-1]
        half = np.ceil(_REACH * np.sqrt(2 + self._concavity * sd * sd) / _SPACING)
        if not 2 * half < _MOST_NODES:
            return super().at(point)
        t = np.linspace(-_REACH, _REACH, 2 * int(half) + 1)
        eta = panel.predictor.eta(point)[:, None] + sd * t
        logs, first, second = panel.link.log_probabilities(eta, 2).reshape(3, -1, t.size)
        heights = counts @ logs + log_softmax(-t * t / 2)
        peaks = heights.max(axis=1, keepdims=True)
        weight = np.exp(heights - peaks)
        totals = weight.sum(axis=1, keepdims=True)
        weight /= totals
        if weight[:, [0, -1]].max() > 1e-6:
            return super().at(point)

        # The last column stands for the sd, and still lacks its factor t.
        moves = np.tile(np.column_stack([self._basis, np.ones(len(eta))]), (2, 1))
        scores = (moves.T[:, None] * counts) @ first
        scores[-1] *= t
        means = np.einsum("pgn,gn->pg", scores, weight)
        spread = ((scores - means[:, :, None]) * np.sqrt(weight)).reshape(point.size, -1)
        bends = ((counts.T @ weight) * second) @ np.vander(t, 3, increasing=True)
        hessian = moves.T @ (moves * bends[:, :1])
        hessian[-1] = hessian[:, -1] = bends[:, 1] @ moves
        hessian[-1, -1] = bends[:, 2].sum()
        return (np.log(totals) + peaks).sum(), means.sum(axis=1), -hessian - spread @ spread.T
