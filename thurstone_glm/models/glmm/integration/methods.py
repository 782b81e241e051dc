"""The likelihood that each method of integration gives."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.glmm.integration.correction import Corrected
from thurstone_glm.models.glmm.integration.crossed import MOST_DRAWN, Crossed
from thurstone_glm.models.glmm.integration.grid import Grid
from thurstone_glm.models.glmm.integration.laplace import Laplace, MatchedMoments
from thurstone_glm.models.glmm.integration.lattice import one_effect
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood, positive
from thurstone_glm.models.glmm.integration.nodes import MOST_EFFECTS
from thurstone_glm.models.glmm.integration.quadrature import Quadrature
from thurstone_glm.models.glmm.integration.sparse import Layout
from thurstone_glm.models.glmm.panel import Panel


def likelihood_of(panel: Panel, method: str, near: Array) -> MarginalLikelihood:
    """The likelihood by "quadrature" or "laplace", for use around the point `near`."""
    if method == "laplace" and panel.link.signed:
        return Laplace(panel)
    if panel.owner.size == 1:
        return one_effect(panel)  # which is what corrected moments come to
    if method == "quadrature" and (grid := grid_of(panel)):
        grid.centre(near)
        return Reducible(grid)
    return Reducible(Corrected(MatchedMoments(panel), near))


def grid_of(panel: Panel) -> Grid | None:
    """The quadrature of several effects, if they are not too many."""
    layout = Layout(panel)
    if layout.chained.size > MOST_EFFECTS or layout.dense_size > MOST_DRAWN:
        return None
    return (Crossed if layout.dense_size else Grid)(panel, layout)


class Reducible(MarginalLikelihood):
    """A likelihood of several effects that is exact, and quick, wherever only one varies.

    Variances of 0 are common, and have no gradient, so they stay at 0 along most of a profile.
    """

    def __init__(self, full: MarginalLikelihood) -> None:
        super().__init__(full.panel)
        self._full, self._alone = full, dict[int, Quadrature]()
        self.method, self.exact_curvature = full.method, full.exact_curvature
        self.noise, self.resolution = full.noise, full.resolution

    def _lone_effect(self, point: Array) -> int | None:
        """The only effect that varies, if no other may be correlated with it."""
        lines, columns = self.panel.free
        live = columns[np.flatnonzero(point[self.panel.predictor.size :])]
        if live.size != 1 or np.count_nonzero((columns == live) | (lines == live)) > 1:
            return None
        return int(live[0])

    def at(self, point: Array) -> tuple[float, Array, Array]:
        panel, effect = self.panel, self._lone_effect(point)
        if effect is None:
            figures = self._full.recall(point)
            self.noise = self._full.noise
            return figures
        if effect not in self._alone:
            self._alone[effect] = one_effect(panel.keeping(np.array([effect])))
        kept = np.append(np.arange(panel.predictor.size), panel.diagonal[effect])
        gradient, curvature = np.zeros(point.size), np.eye(point.size)
        value, gradient[kept], curvature[np.ix_(kept, kept)] = self._alone[effect].at(point[kept])
        if not self.exact_curvature:
            curvature = positive(curvature, 1e-3)
        return value, gradient, curvature

    def information(self, point: Array) -> Array:
        if self._lone_effect(point) is None:
            return self._full.information(point)
        return positive(self.recall(point)[2])
