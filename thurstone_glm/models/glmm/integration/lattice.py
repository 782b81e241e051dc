"""A quick likelihood for one random intercept, on nodes that all the groups share."""

import numpy as np
from scipy.special import log_ndtr

from thurstone_glm._types import Array
from thurstone_glm.models.binomial import has_kink
from thurstone_glm.models.glmm.integration.integral import FRACTIONS, LOG_WEIGHTS, WIDTH
from thurstone_glm.models.glmm.integration.quadrature import Quadrature
from thurstone_glm.models.glmm.panel import Panel
from thurstone_glm.models.glmm.rows import shape_of

_FEW_CELLS = 12  # whose kinks each get a cut
_REACH = 6.5
_SPACING = 1.0  # of even nodes, in standard deviations of the sharpest possible peak
_KINK_ERROR = 2e-4  # in log-likelihood, from the kinks that lie between even nodes
_LEFT_OUT = 1e-6  # the most of a group's integral that may lie beyond the nodes
_MOST_NUMBERS = 4_000_000
_GROUPS = 200  # at a time, so that their figures stay in the processor's cache
_NODES_A_ROW = 150  # this many shared nodes cost a group as much as one row of the general rule


def one_effect(panel: Panel) -> Quadrature:
    """The quickest exact likelihood for a single random effect."""
    groups, cells = panel.codes[0].max() + 1, panel.cell.max() + 1
    dense = groups * cells <= min(10 * panel.cell.size, _MOST_NUMBERS / panel.predictor.size)
    intercept = np.abs(panel.effects - 1).max() < 1e-12
    return Lattice(panel) if dense and intercept and not has_kink(panel.link) else Quadrature(panel)


class Lattice(Quadrature):
    """The link is needed once a cell and node, however many groups there are.

    It gives way to the general rule where the groups lie too far out or are too sharp.
    """

    def __init__(self, panel: Panel) -> None:
        super().__init__(panel)
        link, codes, basis = panel.link, panel.codes[0], panel.predictor.matrix
        counts = np.zeros((codes.max() + 1, 2, len(basis)))
        counts[codes, :, panel.cell] = np.column_stack([panel.correct, panel.wrong])
        self._shape, self._trials = shape_of(link), counts.sum()
        # The last column stands for the sd, and lacks its factor t.
        self._moves = np.tile(np.column_stack([basis, np.ones(len(basis))]), (2, 1))
        parts = np.split(counts.reshape(len(counts), -1), range(_GROUPS, len(counts), _GROUPS))
        self._parts = [(part, np.concatenate(self._moves.T[:, None] * part)) for part in parts]
        self._concavities = self._shape.concavity @ counts
        self._most_nodes = min(
            _NODES_A_ROW * (codes.size + 200) / (len(counts) + 3 * len(basis)),
            _MOST_NUMBERS / len(self._parts[0][1]),
        )
        self._cut = len(basis) <= _FEW_CELLS and not link.signed
        self._reach = np.sqrt(64 + 2 * len(basis)) if self._cut else _REACH
        self._least_values: Array | float = -np.inf
        if self._cut:
            # A second mode may lie beyond the nodes, unless even a perfect fit there is nothing.
            best = np.bincount(codes, panel.best_values)
            self._least_values = best + log_ndtr(-self._reach) - np.log(_LEFT_OUT)
        elif not link.signed:
            self.noise = _KINK_ERROR

    def at(self, point: Array) -> tuple[float, Array, Array]:
        eta, sd = self.panel.predictor.eta(point), point[-1]
        rule = self._pieces(eta, sd) if self._cut else self._even_nodes(sd)
        if rule is None:
            return super().at(point)
        t, log_weights = rule
        logs = self.panel.link.log_probabilities(eta[:, None] + sd * t, 2).reshape(3, -1, t.size)
        values, gradient, spreads, expected = [], np.zeros(point.size), 0.0, 0.0
        for counts, moved_counts in self._parts:
            heights = counts @ logs[0]
            heights += log_weights - t * t / 2
            heights -= (peaks := heights.max(axis=1, keepdims=True))
            # Subnormal numbers would slow the products below many times over.
            weight = np.exp(np.maximum(heights, -200, out=heights), out=heights)
            weight /= (totals := weight.sum(axis=1, keepdims=True))
            if weight[:, :: t.size - 1].max() > _LEFT_OUT:
                return super().at(point)
            values.append(np.log(totals) + peaks)
            scores = (moved_counts @ logs[1]).reshape(point.size, -1, t.size)
            scores[-1] *= t
            means = np.einsum("pgn,gn->pg", scores, weight)
            scores -= means[:, :, None]
            scores *= np.sqrt(weight)
            spread = scores.reshape(point.size, -1)
            gradient += means.sum(axis=1)
            spreads, expected = spreads + spread @ spread.T, expected + counts.T @ weight
        if ((value := np.concatenate(values)[:, 0]) < self._least_values).any():
            return super().at(point)
        bends, moves = expected * logs[2], self._moves
        hessian = (moves.T * bends.sum(axis=1)) @ moves
        hessian[-1] = hessian[:, -1] = bends @ t @ moves
        hessian[-1, -1] = bends.sum(axis=0) @ (t * t)
        return value.sum(), gradient, -hessian - spreads

    def _pieces(self, eta: Array, sd: float) -> tuple[Array, Array] | None:
        """Gauss–Legendre's nodes and log weights, with cuts where a cell starts or stops rising."""
        top, reach = self._shape.top, self._reach
        cuts = np.concatenate([-eta, top - eta]) / (sd or 1e-100)
        cuts = np.sort(np.concatenate([(-reach, reach), cuts[np.abs(cuts) < reach]]))
        lengths = cuts[1:] - cuts[:-1]
        middles = eta[:, None] + sd * (cuts[1:] - lengths / 2)
        rising = (middles > 0) & (middles < top)
        bends = (self._concavities @ rising).max(axis=0) + self._shape.bend * rising.any(axis=0)
        counts = np.ceil(lengths * np.sqrt(1.5 + bends * sd * sd) / WIDTH)
        if not counts.sum() * FRACTIONS.size < self._most_nodes:
            return None
        widths = np.repeat(lengths / np.maximum(counts, 1), counts.astype(int))[:, None]
        t = widths.cumsum(axis=0) - reach - widths * FRACTIONS[::-1]
        return t.ravel(), (np.log(widths) + LOG_WEIGHTS).ravel()

    def _even_nodes(self, sd: float) -> tuple[Array, Array] | None:
        """The trapezoid rule. A step in the curvature costs it the cube of the spacing."""
        concavity = self._concavities.sum(axis=1).max() + 2 * self._shape.bend
        density = np.sqrt(1 + concavity * sd * sd) / _SPACING
        if not self.panel.link.signed:
            steps = self._shape.bend * sd * sd * np.sqrt(self._trials)
            density = max(density, np.cbrt(2e-3 * steps / _KINK_ERROR))
        half = np.ceil(_REACH * density)
        if not 2 * half < self._most_nodes:
            return None
        t = np.arange(-half, half + 1) * (_REACH / half)
        return t, np.log(_REACH / half / np.sqrt(2 * np.pi))
