"""Choosing how to integrate, and finding a mixed model's maximum."""

from dataclasses import replace
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary, settle
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maximum, find_maximum, maximise
from thurstone_glm.models.binomial import link_extremes
from thurstone_glm.models.glmm.correction import Corrected, shift
from thurstone_glm.models.glmm.laplace import (
    ROUGH_TOLERANCE,
    Laplace,
    MatchedMoments,
    normal_approximation,
)
from thurstone_glm.models.glmm.lattice import one_effect
from thurstone_glm.models.glmm.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.panel import FIRST_SD, SMALL_SD, Panel
from thurstone_glm.models.glmm.quadrature import (
    OUTER_ERROR,
    Quadrature,
    checked_quadrature,
    is_affordable,
    nesting,
)

TIE = 1e-6  # in log-likelihood; the quadrature's own error is smaller
HARMLESS_SHIFT = 0.1  # in standard errors
MOST_FLOOR_TRIALS = 6
MOST_RENEWALS = 3
WORTH_RENEWING = 0.03  # the gain of a move by a quarter of a standard error
ROUGH_GAIN = 1e-3  # a fit that is only a start ends when a step promises less
WIDEST_START = 5.0
NEAR_CHANCE = 1.0  # a median d′


class MixedMaximum(NamedTuple):
    method: str
    likelihood: MarginalLikelihood
    maximum: Maximum
    boundary: Boundary


def likelihood_of(panel: Panel, method: str, near: Array) -> MarginalLikelihood:
    """The likelihood by "quadrature" or "laplace", for use around the point `near`."""
    if method == "quadrature":
        return one_effect(panel) if panel.owner.size == 1 else checked_quadrature(panel, near)
    return Laplace(panel) if panel.link.signed else Corrected(MatchedMoments(panel), near)


def fit_panel(panel: Panel, method: str, maxiter: int = MAX_ITERATIONS) -> MixedMaximum:
    """Maximise by "quadrature", "laplace" or, for "auto", whichever the panel calls for."""
    if method == "quadrature" and nesting(panel) is None:
        raise ValueError(
            "Quadrature integrates up to three effects of one group, or of a group and a single "
            'effect nested in it. Use method="auto" or "laplace" for this model.'
        )
    likelihood: MarginalLikelihood
    if panel.owner.size == 1 and (method != "laplace" or not panel.link.signed):
        # For one effect, corrected moments are the quadrature itself.
        method, likelihood = "quadrature", one_effect(panel)
        maximum = _search(likelihood, maxiter)
    else:
        method, likelihood, maximum = _from_rough_fit(panel, method, maxiter)
    return MixedMaximum(method, likelihood, *_settle(likelihood, maximum))


def _search(likelihood: Quadrature, maxiter: int = MAX_ITERATIONS) -> Maximum:
    """The global maximum for one effect."""
    maximum, pooled = find_maximum(likelihood, maxiter=maxiter), likelihood.panel.pooled[0]
    if maximum.converged and maximum.value < pooled.value - TIE:
        # The pooled fit is higher, and may have a rival that is higher still.
        return find_maximum(likelihood, pooled.point, maxiter=maxiter)
    return maximum


def _from_rough_fit(
    panel: Panel, method: str, maxiter: int
) -> tuple[str, MarginalLikelihood, Maximum]:
    """Search with a normal approximation, then climb the better likelihood, if any."""
    rough = normal_approximation(panel, ROUGH_TOLERANCE)
    if panel.link.signed:
        maximum = find_maximum(rough, maxiter=maxiter)
    else:
        scouted = _scout(panel)
        first = scouted if np.isfinite(rough.recall(scouted)[0]) else rough.starts()[0]
        maximum = _climb(rough, first, maxiter, ROUGH_GAIN)
    start, better = maximum.point, None
    if method == "quadrature" or (method == "auto" and is_affordable(panel)):
        # Kinks that spoil the outer rule are no trouble to the corrected approximation.
        optional = method == "auto" and not panel.link.signed
        better = checked_quadrature(panel, start, 3 if optional else None, rough)
        if optional and better.noise > 2 * OUTER_ERROR:
            better = None
    if better is None and isinstance(rough, MatchedMoments):
        return "laplace", *_climb_corrected(MatchedMoments(panel, rough.curves), start, maxiter)
    if better is None or (
        method == "auto" and panel.link.signed and _distance_to_top(better, start) < HARMLESS_SHIFT
    ):
        return "laplace", rough, maximum
    return "quadrature", better, _climb(better, _off_zero(panel, start), maxiter, 1e-4)


def _climb_corrected(rough: MatchedMoments, near: Array, maxiter: int) -> tuple[Corrected, Maximum]:
    """Climb, and renew the correction until it is made close to the maximum."""
    corrected = Corrected(rough, near)
    maximum = _climb(corrected, _off_zero(rough.panel, near), maxiter)
    for _ in range(MOST_RENEWALS):
        # Along a flat ridge, a long way brings little gain.
        far = np.abs(maximum.point - near).max() > FIRST_SD
        if not (far or maximum.value > corrected.value_near + WORTH_RENEWING):
            break
        near = maximum.point
        renewed = Corrected(rough, near)
        higher = _climb(renewed, _off_zero(rough.panel, near), maxiter)
        if maximum.converged and not higher.converged:
            break
        corrected, maximum = renewed, higher
    return corrected, maximum


def _off_zero(panel: Panel, point: Array) -> Array:
    """The point with no variance at 0, where the gradient would hold it."""
    start = point.copy()
    start[panel.diagonal[np.abs(point[panel.diagonal]) < SMALL_SD]] = 3 * SMALL_SD
    return start


def _scout(panel: Panel) -> Array:
    """A start from each grouping's first effect alone, where a global search is cheap."""

    def alone(effects: Array) -> list[Maximum]:
        return [_search(one_effect(panel.keeping(effect))) for effect in effects[:, None]]

    tried = np.unique(panel.owner, return_index=True)[1]
    maxima = alone(tried)
    if np.median(panel.predictor.eta(maxima[0].point)) < NEAR_CHANCE:
        # A slope alone may then explain a few groups' successes among guesses.
        slopes = np.setdiff1d(np.arange(panel.owner.size), tried)
        tried, maxima = np.append(tried, slopes), maxima + alone(slopes)
    best = int(np.argmax([maximum.value for maximum in maxima]))
    sds = np.abs([maximum.point[-1] for maximum in maxima])
    start = np.pad(maxima[best].point[:-1], (0, panel.free[0].size))
    start[panel.diagonal] = FIRST_SD / 2
    start[panel.diagonal[tried]] = np.clip(sds, FIRST_SD / 2, FIRST_SD)
    start[panel.diagonal[tried[best]]] = max(sds[best], FIRST_SD / 2)
    return start / max(1, start[panel.diagonal].max() / WIDEST_START)


def _distance_to_top(likelihood: MarginalLikelihood, point: Array) -> float:
    """How many standard errors the parameters lie from this likelihood's maximum, at most."""
    _, gradient, curvature = likelihood.at(point)
    values, vectors = np.linalg.eigh(curvature)
    if values[0] < -1e-3:
        return np.inf
    return shift(gradient, (vectors / np.maximum(values, 1e-6)) @ vectors.T)


def _climb(
    likelihood: MarginalLikelihood,
    start: Array,
    maxiter: int = MAX_ITERATIONS,
    tolerance: float = 1e-5,
) -> Maximum:
    point, value, converged, iterations = maximise(
        likelihood, start[None], maxiter=maxiter, tolerance=tolerance
    )
    return Maximum(point[0], float(value[0]), bool(converged[0]), int(iterations[0]))


def _settle(likelihood: MarginalLikelihood, maximum: Maximum) -> tuple[Maximum, Boundary]:
    """Apply the conventions for variances of 0, and for results at chance or at 100%."""
    panel = likelihood.panel
    pooled, boundary = panel.pooled
    if maximum.value < pooled.value + TIE + min(likelihood.noise, OUTER_ERROR):
        arrived = maximum.converged or maximum.value > pooled.value - 1e-4
        maximum = Maximum(
            pooled.point, pooled.value, pooled.converged and arrived, maximum.iterations
        )
    else:
        maximum, boundary = _settle_cells(likelihood, _snap_variances(likelihood, maximum))
    absent = np.abs(panel.root(maximum.point)).max(axis=0)[panel.free[1]] == 0
    directions = block_diag(boundary.directions, np.eye(absent.size)[:, absent])
    cone = np.zeros((len(boundary.cone), directions.shape[1]))
    cone[:, : boundary.cone.shape[1]] = boundary.cone
    return maximum, Boundary(directions, cone, boundary.diverging)


def _snap_variances(likelihood: MarginalLikelihood, maximum: Maximum) -> Maximum:
    """Set each small column of Λ to 0, if the likelihood agrees."""
    panel = likelihood.panel
    for column in np.flatnonzero(np.abs(panel.root(maximum.point)).max(axis=0) < SMALL_SD):
        point = maximum.point.copy()
        point[panel.predictor.size :][panel.free[1] == column] = 0
        value = likelihood.at(point)[0]
        if value > maximum.value - TIE - likelihood.noise:
            maximum = maximum._replace(point=point, value=value)
    return maximum


def _settle_cells(likelihood: MarginalLikelihood, maximum: Maximum) -> tuple[Maximum, Boundary]:
    """Send off the cells in which every group is perfect, or every group guesses."""
    panel, predictor = likelihood.panel, likelihood.panel.predictor
    eta = predictor.eta(maximum.point)
    reach = 7 * np.linalg.norm(panel.loadings(maximum.point), axis=1).max()
    low, high = link_extremes(panel.link)
    rising = panel.by_cell(panel.wrong) == 0

    def sent_off(falling: Array) -> tuple[Array, Boundary]:
        # `settle` moves only cells that are already far out, so these are made to look it.
        head_start = 3.0 * falling
        shifted = replace(predictor, basis=predictor.matrix, offset=predictor.offset - head_start)
        extremes = low - reach - 3, high + reach
        return settle(shifted, maximum.point, rising, falling, False, extremes)

    if not panel.link.signed:
        # Whether a cell below 0 is best at −inf depends on the groups, so it is put to the test.
        below = np.unique(eta[eta < 0])
        for cut in below[:: -1 - below.size // MOST_FLOOR_TRIALS]:
            point, boundary = sent_off(eta <= cut)
            moved = (predictor.eta(point) < eta - 1e-9) | (eta < -reach)
            if moved.any() and likelihood.at(point)[0] > maximum.value - TIE - likelihood.noise:
                return _climb(likelihood, point, tolerance=likelihood.noise / 1e4), boundary
    point, boundary = sent_off((panel.by_cell(panel.correct) == 0) & panel.link.signed)
    return maximum._replace(point=point), boundary
