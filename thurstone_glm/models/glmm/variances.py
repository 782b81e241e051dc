"""Likelihood intervals and tests for the random effects' standard deviations."""

from dataclasses import replace

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.fitting import profile
from thurstone_glm.fitting.maximise import Maximum, warn_unless
from thurstone_glm.fitting.pvalues import ratio_pvalue
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.glmm.integration.methods import likelihood_of
from thurstone_glm.models.glmm.maximum import fit_panel
from thurstone_glm.models.glmm.panel import LARGEST_SD, Panel, dots
from thurstone_glm.models.glmm.settle import TIE
from thurstone_glm.models.glmm.structure import Structure


def _leading(structure: Structure, point: Array, effect: int) -> tuple[Panel, Array, int]:
    """The same model with its working effects turned so that one of them is `effect`.

    Returns the panel, the point and which working effect it is. That effect's line of Λ
    has a single entry, so its standard deviation is a parameter.
    """
    panel = structure.panel
    lines, columns = panel.free
    first = columns[lines == effect].min()
    block = slice(first, lines[columns == first].max() + 1)
    turn = np.eye(panel.owner.size)
    turn[block, block] = np.linalg.qr(structure.to_effects[effect, block, None], "complete")[0]
    root = panel.root(point)
    turned = np.linalg.qr((turn.T @ root)[block, block].T)[1].T
    root[block, block] = turned * np.where(np.diag(turned) < 0, -1, 1)
    point = np.append(point[: panel.predictor.size], root[panel.free])
    return replace(panel, effects=panel.effects @ turn), point, first


def sds(structure: Structure, point: Array) -> Array:
    """Each effect's standard deviation; inf where only the bound holds it in."""
    unbounded = (np.abs(structure.panel.root(point)) >= LARGEST_SD).any(axis=1)
    finite = np.linalg.norm(structure.root(point), axis=1)
    return np.where(np.abs(structure.to_effects) @ unbounded > 0, np.inf, finite)


def correlations(structure: Structure, root: Array) -> tuple[Array, Array, Array]:
    """The pairs of effects that may be correlated, and their correlations."""
    lines, columns = structure.panel.free
    second, first = lines[lines > columns], columns[lines > columns]
    with np.errstate(invalid="ignore"):
        unit = root / np.linalg.norm(root, axis=1, keepdims=True)
    return first, second, np.clip(dots(unit[first], unit[second]), -1, 1)


def sd_limits(
    structure: Structure, method: str, maximum: Maximum, effect: int, conf_int: float
) -> Array:
    """The profile-likelihood limits of one effect's standard deviation."""
    panel, point, leading = _leading(structure, maximum.point, effect)
    likelihood, place = likelihood_of(panel, method, point), panel.diagonal[leading]
    likelihood.lower[place] = 0
    value, _, curvature = likelihood.at(point)
    scale = 1 / np.sqrt(max(curvature[place, place], 4))
    peak = profile.Peak(likelihood, np.tile(point, (2, 1)), np.full(2, value))
    rows = np.tile(np.eye(point.size)[place], (2, 1, 1))
    roots = ndtri((1 + conf_int) / 2) * np.array([-1, 1])
    limits = profile.limits(peak, Linear(rows), roots, np.full(2, scale))
    limits = np.select([limits < 1e-6, limits > 0.999 * LARGEST_SD], [0, np.inf], limits)
    return limits * np.linalg.norm(structure.to_effects[effect])


def variance_test(
    structure: Structure, method: str, maximum: Maximum, effect: int
) -> tuple[float, int, float]:
    """The likelihood-ratio test that an effect does not vary: statistic, df and p-value."""
    panel, _, leading = _leading(structure, maximum.point, effect)
    smaller = structure.panel.pooled[0]
    if panel.owner.size > 1:
        # Both models are fitted by the same method, so that its error largely cancels.
        others = np.delete(np.arange(panel.owner.size), leading)
        smaller = fit_panel(panel.keeping(others), method)[1]
    warn_unless(smaller.converged, "The fit without a variance")
    df = int((panel.free[1] == leading).sum())
    statistic = 2 * (maximum.value - smaller.value)
    if statistic < 2 * TIE or not structure.root(maximum.point)[effect].any():
        return 0.0, df, 1.0
    return statistic, df, ratio_pvalue(statistic, df, bounded=1)
