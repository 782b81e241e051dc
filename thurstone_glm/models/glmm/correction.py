"""What matched moments miss under a floored link, put back by quadrature.

A normal curve for each row cannot express that a judge's rows reach the floor together.
So each grouping's main effect is also integrated on its own, once exactly and once by
matched moments, with all other effects held at their posterior means. The differences
are added to the likelihood, which makes it exact when only one effect varies.
"""

from dataclasses import replace

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.laplace import MatchedMoments
from thurstone_glm.models.glmm.panel import MarginalLikelihood, dots
from thurstone_glm.models.glmm.quadrature import Quadrature


class Corrected(MarginalLikelihood):
    """`rough` with its error put back, as it is around the point `near`."""

    exact_curvature = False
    noise = 1e-3

    def __init__(self, rough: MatchedMoments, near: Array) -> None:
        super().__init__(rough.panel)
        panel, root = rough.panel, rough.panel.root(near)
        means, size = rough.moments(near)[0], panel.predictor.size
        lines, columns = panel.free
        predictor = panel.predictor
        basis, offset = predictor.matrix[panel.cell], predictor.offset[panel.cell]
        self._rough = rough
        self._parts = []
        for grouping, codes in enumerate(panel.codes):
            own = np.flatnonzero(panel.owner == grouping)
            main = np.linalg.svd(root[own])[2][0]
            held = dots(panel.effects @ root, means - np.outer(means @ main, main))
            alone = replace(
                panel,
                cell=np.arange(held.size),
                predictor=replace(predictor, basis=basis, offset=offset + held),
                effects=panel.effects[:, own],
                codes=(codes,),
                owner=np.zeros(1, dtype=int),
                free=(np.arange(own.size), np.zeros(own.size, dtype=int)),
            )
            to_alone = block_diag(np.eye(size), (lines == own[:, None]) * main[columns])
            self._parts.append((to_alone, Quadrature(alone), MatchedMoments(alone)))

    def at(self, point: Array) -> tuple[float, Array, Array]:
        value, gradient, curvature = self._rough.at(point)
        for to_alone, exact, matched in self._parts:
            right, wrong = exact.at(to_alone @ point), matched.at(to_alone @ point)
            value += right[0] - wrong[0]
            gradient += (right[1] - wrong[1]) @ to_alone
        return value, gradient, curvature
