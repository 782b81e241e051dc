"""Choosing how to integrate, and finding a mixed model's maximum."""

from collections.abc import Iterator
from itertools import islice
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maximum, maximise
from thurstone_glm.fitting.search import find_maximum
from thurstone_glm.models.binomial import has_kink
from thurstone_glm.models.glmm.integration.correction import Corrected, shift
from thurstone_glm.models.glmm.integration.crossed import MOST_DRAWN
from thurstone_glm.models.glmm.integration.grid import GRID_ERROR, Grid
from thurstone_glm.models.glmm.integration.laplace import ROUGH_TOLERANCE, Laplace, MatchedMoments
from thurstone_glm.models.glmm.integration.lattice import one_effect
from thurstone_glm.models.glmm.integration.marginal import MarginalLikelihood
from thurstone_glm.models.glmm.integration.methods import Reducible, grid_of
from thurstone_glm.models.glmm.integration.nodes import MOST_EFFECTS
from thurstone_glm.models.glmm.panel import FIRST_SD, Panel
from thurstone_glm.models.glmm.rivals import MANY_GROUPS
from thurstone_glm.models.glmm.settle import TIE, settle

_HARMLESS_SHIFT = 0.1  # in standard errors
_MOST_RENEWALS = 4
_ROUGH_GAIN = 1e-3  # a fit that is only a start ends when a step promises less
_GAIN = 1e-4
_WIDEST_START = 5.0
_FEW_TRIALS = 300
_NEAR_CHANCE = 1.0  # a median d′
_PROMISING = 1.0  # how far a single effect may lie below the maximum, and yet lead to a higher one
_MOST_RIVALS = 2
_WIDTHS = np.array([1, 1, 3, 2, 1, 5, 1.7, 3])  # of the scattered starts' sds, against the fit's
_PIVOT = 2.0  # the η that stays where it is as they widen
_CHEAP, _MOST_STRAIN = 0.06, 2.0  # as shares of the nodes that quadrature can afford


class _Fit(NamedTuple):
    likelihood: MarginalLikelihood
    maximum: Maximum


def fit_panel(
    panel: Panel, method: str, maxiter: int = MAX_ITERATIONS
) -> tuple[MarginalLikelihood, Maximum, Boundary]:
    """Maximise by "quadrature", "laplace" or, for "auto", whichever the panel calls for."""
    if panel.owner.size == 1 and (method != "laplace" or not panel.link.signed):
        likelihood, maximum = _fit_one_effect(panel, maxiter)
        return likelihood, *settle(likelihood, maximum)
    if method == "quadrature" and not grid_of(panel):
        raise ValueError(
            f"Quadrature integrates up to {MOST_EFFECTS} effects of nested groups, and "
            f'{MOST_DRAWN} levels crossed with them. Use method="auto" or "laplace".'
        )
    fit = _fit_signed if panel.link.signed else _fit_floored
    likelihood, maximum = fit(panel, method, maxiter)
    if not isinstance(likelihood, Laplace):
        likelihood = Reducible(likelihood)
    return likelihood, *settle(likelihood, maximum)


def _fit_one_effect(panel: Panel, maxiter: int = MAX_ITERATIONS) -> _Fit:
    likelihood, pooled = one_effect(panel), panel.pooled[0]
    maximum = find_maximum(likelihood, maxiter=maxiter)
    if maximum.converged and maximum.value < pooled.value - TIE:
        # The pooled fit is higher, and may have a rival that is higher still.
        maximum = find_maximum(likelihood, pooled.point, maxiter=maxiter)
    return _Fit(likelihood, maximum)


def _fit_signed(panel: Panel, method: str, maxiter: int) -> _Fit:
    """Laplace's maximum, and from there quadrature's if that is asked for or matters."""
    laplace = Laplace(panel)
    maximum = find_maximum(laplace, maxiter=maxiter)
    grid = _grid_for(panel, method, maximum.point, at_any_cost=method == "quadrature")
    if grid and (method == "quadrature" or _distance_to_top(grid, maximum.point) > _HARMLESS_SHIFT):
        return _climb_grid(grid, maximum.point, maxiter)
    return _Fit(laplace, maximum)


def _fit_floored(panel: Panel, method: str, maxiter: int) -> _Fit:
    """Climb from the fits with a single effect, which are exact and cheap to search."""
    singles = sorted(_single_effects(panel), key=lambda single: -single.value)
    best = _refine(panel, method, _blend(panel, singles), maxiter)
    for single in islice((s for s in singles if _is_rival(s, best)), _MOST_RIVALS):
        rival = _refine(panel, method, panel.off_zero(single.point), maxiter)
        best = max(best, rival, key=_height)
    if singles[0].value > best.maximum.value:
        # An approximation that lacks one of its corrections may only seem to be lower.
        sure = best.maximum.converged and getattr(best.likelihood, "whole", True)
        best = _Fit(best.likelihood, singles[0]._replace(converged=sure))
    few = max(codes.max() for codes in panel.codes) < MANY_GROUPS
    tiny = panel.correct.sum() + panel.wrong.sum() < _FEW_TRIALS
    if isinstance(best.likelihood, Grid) and few and (tiny or _is_near_chance(panel, best.maximum)):
        best = _look_around(best, maxiter)
    return best


def _is_near_chance(panel: Panel, maximum: Maximum) -> bool:
    """Whether so many groups may be on the floor that the likelihood has many maxima."""
    sd = np.median(np.linalg.norm(panel.loadings(maximum.point), axis=1))
    eta = panel.predictor.eta(maximum.point)
    return bool(eta.min() < 0 or np.median(eta) < max(_NEAR_CHANCE, sd))


def _look_around(best: _Fit, maxiter: int) -> _Fit:
    """Climb from scattered starts on a coarse grid, as many as are cheap, and follow the best."""
    panel, (point, value, *_) = best.likelihood.panel, best.maximum
    coarse, fine = grid_of(panel), grid_of(panel)
    assert coarse and fine
    point = point / max(1, np.abs(point).max() / _WIDEST_START)
    count = int(min(_CHEAP / coarse.strain(point), len(_WIDTHS)))
    # The cells start from this fit and the pooled one in turn. Wider sds go with lower means.
    widths, predictor = _WIDTHS[:count, None], panel.predictor
    eta = predictor.eta(np.resize([point, panel.pooled[0].point], (count, point.size)))
    eta = _PIVOT + widths * (eta.clip(-1, _WIDEST_START) - _PIVOT)
    roots = widths * panel.off_zero(point, FIRST_SD / 2)[predictor.size :]
    starts = np.hstack([predictor.nearest(eta, np.ones(eta.shape)), roots])
    rng = np.random.default_rng(0)  # fixed, so that the same data give the same fit
    starts += np.resize([0.4, 0.4, 1.2], (count, 1)) * rng.normal(size=starts.shape)
    coarse.ration(_CHEAP)
    found = maximise(
        coarse, starts, maxiter=20, tolerance=_ROUGH_GAIN, to_beat=np.full(count, value)
    )
    if not count or found.values.max() < value + GRID_ERROR:
        return best
    return max(best, _climb_grid(fine, found.points[found.values.argmax()], maxiter), key=_height)


def _is_rival(single: Maximum, best: _Fit) -> bool:
    """Whether a fit with one effect is higher than the best, or nearly so and far from it."""
    point, value, converged, _ = best.maximum
    own, other = (np.abs(best.likelihood.panel.root(each)) for each in (point, single.point))
    far = np.linalg.norm(own - other) > 0.7 * np.linalg.norm(own) + FIRST_SD / 2
    return single.value > value - (_PROMISING if far or not converged else -best.likelihood.noise)


def _height(fit: _Fit) -> float:
    """The value by which fits are compared: near ties go to one that converged."""
    return fit.maximum.value - (0 if fit.maximum.converged else _PROMISING / 2)


def _single_effects(panel: Panel) -> Iterator[Maximum]:
    """The maxima with one effect, as points of the whole model: each grouping's first, and more."""

    def alone(direction: Array, column: np.integer) -> Maximum:
        maximum = _fit_one_effect(panel.along(direction)).maximum
        root = np.outer(direction * abs(maximum.point[-1]), units[column])
        return maximum._replace(point=np.append(maximum.point[:-1], root[panel.free]))

    units, firsts = np.eye(panel.owner.size), np.unique(panel.owner, return_index=True)[1]
    maxima = [alone(units[first], first) for first in firsts]
    yield from maxima
    lucky = np.mean(panel.wrong == 0) > 0.1 and panel.codes[0].max() < MANY_GROUPS
    if not (lucky or _is_near_chance(panel, maxima[0])):
        return
    # A slope, or the effect in one condition, may then explain a few groups' successes.
    lines, columns = panel.free
    for effect in np.setdiff1d(np.arange(panel.owner.size), firsts):
        yield alone(units[effect], effect)
    for first in np.setdiff1d(columns[lines > columns], lines[lines > columns]):
        own = units[lines[columns == first]]
        conditions = np.unique((panel.effects @ own.T).round(9), axis=0)
        if len(conditions) > len(own):
            conditions = conditions[np.linspace(0, len(conditions) - 1, len(own)).astype(int)]
        for direction in np.linalg.pinv(conditions).T @ own:
            yield alone(direction / np.linalg.norm(direction), first)


def _blend(panel: Panel, singles: list[Maximum]) -> Array:
    """A start that is the best of the `singles`, with a moderate sd for each other effect."""
    start = singles[0].point.copy()
    roots = np.array([panel.root(single.point) for single in singles])
    sds = np.abs(np.einsum("sii->si", roots)).max(axis=0)
    leading = start[panel.diagonal] != 0
    sds = np.where(leading, np.abs(start[panel.diagonal]), np.minimum(sds, FIRST_SD))
    start[panel.diagonal] = np.copysign(
        np.where(sds < 0.15, FIRST_SD / 2, sds), start[panel.diagonal]
    )
    return start / max(1, np.abs(start[panel.predictor.size :]).max() / _WIDEST_START)


def _refine(panel: Panel, method: str, start: Array, maxiter: int) -> _Fit:
    """Climb by quadrature, unless that is costly and matched moments need little correction."""
    if grid := _grid_for(panel, method, start, at_any_cost=method == "quadrature"):
        return _climb_grid(grid, start, maxiter)
    rough = MatchedMoments(panel, tolerance=ROUGH_TOLERANCE)
    near = start if np.isfinite(rough.recall(start)[0]) else rough.starts()[0]
    near = _climb(rough, near, maxiter, _ROUGH_GAIN).point
    rough = MatchedMoments(panel, rough.curves)
    corrected = Corrected(rough, near)
    if not corrected.slight and (grid := _grid_for(panel, method, start, at_any_cost=True)):
        return _climb_grid(grid, near, maxiter)
    return _climb_corrected(rough, corrected, near, maxiter)


def _climb_corrected(
    rough: MatchedMoments, corrected: Corrected, near: Array, maxiter: int
) -> _Fit:
    """Climb, and renew the correction until it is made close to the maximum."""
    panel = rough.panel
    maximum = _climb(corrected, panel.off_zero(near), maxiter)
    for _ in range(_MOST_RENEWALS):
        if corrected.reaches(maximum):
            break
        renewed = Corrected(rough, maximum.point)
        higher = _climb(renewed, panel.off_zero(maximum.point), maxiter)
        if maximum.converged and not higher.converged:
            break
        corrected, maximum = renewed, higher
    if not maximum.converged:
        # An error that is known at `near` may not settle on the way to the top.
        steady = Corrected(rough, near, follow=False)
        if (found := _climb(steady, panel.off_zero(near), maxiter)).converged:
            corrected, maximum = steady, found
    return _Fit(corrected, maximum)


def _grid_for(panel: Panel, method: str, point: Array, at_any_cost: bool) -> Grid | None:
    """The quadrature, if the method allows it and it can have the nodes that `point` needs."""
    if method == "laplace" or not (grid := grid_of(panel)):
        return None
    most = _CHEAP if grid.layout.dense_size and not at_any_cost else _MOST_STRAIN
    if has_kink(panel.link):
        most = min(most, 1)  # a sharp kink needs all of its nodes
    return grid if grid.strain(point) <= most else None


def _climb_grid(grid: Grid, start: Array, maxiter: int) -> _Fit:
    """Climb, and centre the rule on the maximum until that no longer moves it."""
    maximum = _climb(grid, grid.panel.off_zero(start), maxiter)
    for _ in range(_MOST_RENEWALS):
        point = grid.panel.signs(maximum.point) * maximum.point
        grid.centre(point)
        before, maximum = grid.recall(point)[0], _climb(grid, point, maxiter)
        if maximum.converged and maximum.value < before + 4 * max(GRID_ERROR, grid.resolution):
            break
    return _Fit(grid, maximum)


def _distance_to_top(likelihood: MarginalLikelihood, point: Array) -> float:
    """How many standard errors the parameters lie from this likelihood's maximum, at most."""
    _, gradient, curvature = likelihood.recall(point)
    values, vectors = np.linalg.eigh(curvature)
    if values[0] < -1e-3:
        return np.inf
    return shift(gradient, (vectors / np.maximum(values, 1e-6)) @ vectors.T)


def _climb(
    likelihood: MarginalLikelihood, start: Array, maxiter: int, tolerance: float = _GAIN
) -> Maximum:
    return maximise(likelihood, start[None], maxiter=maxiter, tolerance=tolerance).first()
