"""Allowances for contrasts that rest on few groups."""

from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import combine
from thurstone_glm.models.glm.small_sample import Williams
from thurstone_glm.models.glmm.integration.sparse import Layout, Precision
from thurstone_glm.models.glmm.panel import Panel

PLENTY = 500  # with more units than this, the correction is not worth a digit
FEW_GROUPS = 20  # from this many, the plain ratio for a contrast within them keeps within 6%
_NODES = np.linspace(-3, 3, 21)  # over which a row's information is averaged
_STEP = 1e-4  # relative, in a variance


class SmallSample:
    """Satterthwaite's count of the units behind a contrast, and the df left among them.

    The count follows from how much the contrast's variance depends on the estimated variance
    components. The df lost follow from the bias that restricted likelihood would remove.
    Both come from the nearest linear mixed model, and are exact for a balanced one. They hold
    at a variance of 0 too: it is there that groups which do differ mislead the most.
    """

    def __init__(self, panel: Panel, point: Array) -> None:
        self._panel, self._point = panel, point
        self._levels = [codes.max() + 1 for codes in panel.codes]

    def __call__(self, rows: Array) -> tuple[Array, Array]:
        return self._units_and_df(combine(rows, self._panel.predictor.to_params))

    def bartlett(self, working: Array) -> Array:
        """How many times too large the likelihood ratios run, beyond what the df allow for."""
        working = working[:, :, : self._panel.predictor.size]
        factors, groups = Williams(self._panel.pooled_likelihood)(working), max(self._levels)
        if groups < FEW_GROUPS:
            # Within groups, simulation shows one more share of the ratio for the estimated sd.
            units = self._units_and_df(np.concatenate(working))[0].reshape(len(working), -1)
            factors = factors * (1 + np.maximum(1 / groups - 1 / units.min(axis=1), 0))
        return factors

    def _units_and_df(self, working: Array) -> tuple[Array, Array]:
        if min(self._levels) > PLENTY:
            return np.full(len(working), np.inf), np.full(len(working), np.inf)
        covariances, doubt = self._linear_model
        variances = np.log(np.einsum("cri,ri->cr", working @ covariances, working) + 1e-300)
        volumes = np.linalg.slogdet(covariances)[1]
        slopes, pull = variances[1:] - variances[0], volumes[1:] - volumes[0]
        moves = doubt @ slopes
        units = 2 / np.maximum((slopes * moves).sum(axis=0), 1 / PLENTY)
        lost = np.clip(units * (pull @ moves) / 2, 0, working.shape[1])
        units = np.maximum(units, min(self._levels))
        units[units > PLENTY] = np.inf
        return units, np.maximum(units - lost, 1)

    @cached_property
    def _linear_model(self) -> tuple[Array, Array]:
        """The fixed effects' covariance at the maximum and after a step in each entry of ΛΛ'.

        Also the covariance of those entries' estimates, measured in steps.
        """
        panel, layout, weights = self._panel, Layout(self._panel), self._weights()
        root, (lines, columns) = panel.root(self._point), panel.free
        # Steps are sized by a variance plus a level's noise. The ridge leaves room for them.
        informations = [
            np.bincount(panel.codes[owner], weights * effect**2).max()
            for owner, effect in zip(panel.owner, panel.effects.T, strict=True)
        ]
        scales = np.sqrt((root * root).sum(axis=1) + 1 / np.array(informations))
        centre = root @ root.T + np.diag(3 * _STEP * scales**2)
        steps = np.zeros((lines.size, *centre.shape))
        sizes = _STEP * scales[lines] * scales[columns]
        steps[range(lines.size), lines, columns] = steps[range(lines.size), columns, lines] = sizes

        def precision(step: Array | float) -> Precision:
            return Precision(layout, panel.effects @ np.linalg.cholesky(centre + step), weights)

        fixed, logs, covariances = panel.predictor.matrix[panel.cell], [], []
        for each in map(precision, [0.0, *steps]):
            logs.append(each.log_determinant)
            covariances.append(np.linalg.inv(each.information(fixed)))
        information = np.zeros((lines.size, lines.size))
        for i, j in zip(*np.tril_indices(lines.size), strict=True):
            both = precision(steps[i] + steps[j]).log_determinant
            information[i, j] = information[j, i] = (logs[i + 1] + logs[j + 1] - logs[0] - both) / 2
        return np.array(covariances), np.linalg.pinv(information, 1e-6)

    def _weights(self) -> Array:
        """Each row's information about its η, at the mean rate a trial.

        Each row's own rate would give the most df to just those contrasts that are far from 0.
        """
        panel = self._panel
        sd = np.linalg.norm(panel.loadings(self._point), axis=1)
        eta, weights = panel.predictor.eta(self._point)[panel.cell], np.full(sd.size, 1e-7)
        for nodes in np.split(_NODES, 1 if sd.size < 10_000 else _NODES.size):
            up, down = panel.link.log_probabilities(eta + np.outer(nodes, sd), 1)[1]
            weights -= np.exp(-(nodes**2) / 2) @ (up * down) / np.exp(-(_NODES**2) / 2).sum()
        trials = panel.correct + panel.wrong
        return trials * np.average(weights, weights=trials)
