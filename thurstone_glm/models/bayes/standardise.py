"""Coordinates in which the posterior is close to standard normal, fitted to earlier draws.

The likelihood is approximated by a normal one, with the information averaged over the draws.
The fixed effects are then normal given the random ones, with a mean that is linear in them. With
the fixed effects integrated out, and each term's levels rotated to the principal axes of what
information is left, a random effect has an information λ and a score h of its own. `Density`
standardises it by its approximate posterior given its sd, which is centred where λ sd² is large
and non-centred where it is small. A poor approximation costs speed only.
"""

from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.special import log_ndtr, ndtr

from thurstone_glm._types import Array
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy
from thurstone_glm.models.bayes.priors import Coordinate, Prior

_MOST_LEVELS_ROTATED = 400  # a rotation costs the square of this at every step
_MOST_DRAWS_AVERAGED = 100
_MARKS = np.array([-1.5, 0, 1.5])  # the normal scores at which a scalar's quantiles are matched


class Standardisation(NamedTuple):
    """``[fixed, random] = matrix @ [standard fixed, rotated random] + origin``."""

    matrix: sparse.csr_array
    origin: Array
    information: Array
    score: Array
    scalars: list[Coordinate]
    fixed: list[Coordinate]  # for the hierarchy's `fixed_priors`


def first_guess(hierarchy: Hierarchy) -> Draws:
    """One draw, of usual values that the priors allow."""
    scalars = [
        prior.scale.natural(np.array(start))
        for prior, start in zip(hierarchy.scalar_priors, hierarchy.scalar_starts, strict=True)
    ]
    random = np.zeros((1, hierarchy.matrix.shape[1] - hierarchy.mean.size))
    fixed = np.concatenate([block.start for block in hierarchy.fixed.values()])
    return Draws(np.array([scalars]), fixed[None], random)


def standardise(hierarchy: Hierarchy, draws: Draws) -> Standardisation:
    """The coordinates that suit these draws, or a `first_guess`."""
    size, guessing = hierarchy.mean.size, len(draws.fixed) == 1
    some = draws.take(slice(None, None, len(draws.fixed) // _MOST_DRAWS_AVERAGED + 1))
    fixed, random = some.fixed.mean(axis=0), some.random.mean(axis=0)
    curvature, gradient = _normal_likelihood(hierarchy, some)
    precision = np.linalg.inv(hierarchy.covariance)
    root = np.linalg.inv(np.linalg.cholesky(curvature[:size, :size].toarray() + precision)).T
    cross = root.T @ curvature[:size, size:].toarray()
    left = root.T @ (gradient[:size] - precision @ (fixed - hierarchy.mean))
    rotation, information = _principal_axes(hierarchy, curvature[size:, size:], cross)
    score = rotation.T @ (gradient[size:] - cross.T @ left) + information * (rotation.T @ random)
    follow = root @ cross
    matrix = sparse.bmat([[root, sparse.csr_array(-follow @ rotation)], [None, rotation]])
    spreads = np.sqrt(hierarchy.covariance.diagonal()) / 10 if guessing else draws.fixed.std(axis=0)
    spreads = np.maximum(spreads, np.linalg.norm(root, axis=1) / 10)
    return Standardisation(
        sparse.csr_array(matrix),
        np.concatenate([fixed + follow @ random, 0 * random]),
        information,
        0 * score if guessing else score,
        [_scalar(*pair) for pair in zip(hierarchy.scalar_priors, draws.scalars.T, strict=True)],
        [Coordinate(prior, spreads[place]) for place, prior in hierarchy.fixed_priors.items()],
    )


def _normal_likelihood(hierarchy: Hierarchy, draws: Draws) -> tuple[Any, Array]:
    """The information on all the effects and the score, each averaged over the draws."""
    observations, matrix = hierarchy.observations, hierarchy.matrix
    eta = hierarchy.predictors(draws, np.arange(observations.cells.first.size))
    extras = draws.scalars[:, hierarchy.extras]
    slopes = [
        observations.evaluate(*draw)[1]
        for draw in zip(eta.reshape(len(eta), -1), extras.tolist(), strict=True)
    ]
    weights = sparse.bmat(
        [[sparse.diags(cells) for cells in row] for row in observations.information(eta, extras)]
    )
    return sparse.csr_array(matrix.T @ weights @ matrix), matrix.T @ np.mean(slopes, axis=0)


def _principal_axes(hierarchy: Hierarchy, curvature: Any, cross: Array) -> tuple[Any, Array]:
    """The rotation of the random effects, and the diagonal of their information after it."""
    rotations, information = [sparse.csr_array((0, 0))], [np.empty(0)]
    for term in hierarchy.terms:
        effects = np.arange(term.effects.start, term.effects.stop).reshape(term.random.width, -1)
        if effects.shape[1] > _MOST_LEVELS_ROTATED:
            rotations.append(sparse.identity(effects.size))
            information.append((curvature.diagonal() - (cross**2).sum(axis=0))[term.effects])
            continue
        blocks = np.array(
            [curvature[e][:, e].toarray() - cross[:, e].T @ cross[:, e] for e in effects]
        )
        # Correlated effects stay paired level by level only if they turn together.
        for together in [blocks] if term.random.correlated else blocks[:, None]:
            totals = np.trace(together, axis1=1, axis2=2).clip(1e-300)
            axes = np.linalg.eigh((together / totals[:, None, None]).sum(axis=0))[1]
            rotations += [axes] * len(together)
            information += list(((together @ axes) * axes).sum(axis=1))
    return sparse.csr_array(sparse.block_diag(rotations)), np.maximum(
        np.concatenate(information), 0
    )


def _scalar(prior: Prior, draws: Array) -> Coordinate:
    """A coordinate whose normal quantiles are roughly those of the draws."""
    if len(draws) == 1:
        stretch = min(prior.spread, 0.3)
        return Coordinate(
            prior, stretch, centre=prior.scale.of(draws).item(), stretch=stretch, natural=True
        )
    low, middle, high = prior.scale.of(np.quantile(draws, ndtr(_MARKS))).tolist()
    width, asymmetry = max(high - low, 1e-3 * min(prior.spread, 1)), high + low - 2 * middle
    tail, centre, head = log_ndtr(_MARKS)
    # The skew accounts for at most two thirds of the width, and leaves the rest to the stretch.
    size = min(abs(asymmetry) / (2 * centre - tail - head), 0.67 * width / (head - tail))
    skew, stretch = np.copysign(size, asymmetry), (width - size * (head - tail)) / np.ptp(_MARKS)
    shape = {"centre": middle + skew * centre, "stretch": stretch, "skew": skew}
    return Coordinate(prior, stretch, natural=True, **shape)
