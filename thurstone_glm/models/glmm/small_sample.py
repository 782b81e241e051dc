"""Degrees of freedom for contrasts that rest on few groups."""

from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glmm.panel import Panel
from thurstone_glm.models.glmm.sparse import Layout, Precision

PLENTY = 500  # with more units than this, the correction is not worth a digit
_STEP = 1e-4
_NODES = np.linspace(-3, 3, 21)  # over which a row's information is averaged


class SmallSample:
    """Satterthwaite's count of the units behind a contrast, and the df left among them.

    The count follows from how much the contrast's variance depends on the estimated variance
    components. The df lost follow from the bias that restricted likelihood would remove.
    Both come from the nearest linear mixed model, and are exact for a balanced one.
    """

    def __init__(self, panel: Panel, solution: Solution) -> None:
        self._panel, self._solution = panel, solution

    @cached_property
    def _covariances(self) -> Array:
        """Of the fixed effects: at the maximum, then after a step in each entry of Λ."""
        panel, point = self._panel, self._solution.maximum.point
        size, layout = panel.predictor.size, Layout(panel)
        sd = np.linalg.norm(panel.loadings(point), axis=1)
        eta, weights = panel.predictor.eta(point)[panel.cell], np.full(sd.size, 1e-7)
        for nodes in np.split(_NODES, 3 if sd.size < 10_000 else _NODES.size):
            up, down = panel.link.log_probabilities(eta + np.outer(nodes, sd), 1)[1]
            weights -= np.exp(-(nodes**2) / 2) @ (up * down) / np.exp(-(_NODES**2) / 2).sum()
        weights *= panel.correct + panel.wrong
        columns = panel.predictor.matrix[panel.cell]
        points = [point, *(point + _STEP * np.eye(point.size)[size:])]
        return np.linalg.inv(
            [Precision(layout, panel.loadings(at), weights).information(columns) for at in points]
        )

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        fewest = min(codes.max() + 1 for codes in self._panel.codes)
        if fewest > PLENTY:
            return np.full(len(rows), np.inf), np.full(len(rows), np.inf)
        size, covariances = self._panel.predictor.size, self._covariances
        working = self._solution.working(rows)[:, :size]
        variances = np.log(np.einsum("ri,cij,rj->cr", working, covariances, working) + 1e-300)
        volumes = np.linalg.slogdet(covariances)[1]
        slopes, pull = (variances[1:] - variances[0]) / _STEP, (volumes[1:] - volumes[0]) / _STEP
        moves = self._solution.covariance[size:, size:] @ slopes
        units = 2 / np.maximum((slopes * moves).sum(axis=0), 1 / PLENTY)
        lost = np.clip(units * (pull @ moves) / 2, 0, size)
        units = np.maximum(units, fewest)
        units[units > PLENTY] = np.inf
        return units, np.maximum(units - lost, 1)
