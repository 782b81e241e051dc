"""The log posterior and its gradient, in standardised coordinates.

This is the sampler's inner loop, where each numpy call counts: single numbers are Python
floats, and all that is linear is one matrix.
"""

from math import sqrt
from typing import Any

import numpy as np
from scipy import sparse

from thurstone_glm._types import Array
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy
from thurstone_glm.models.bayes.standardise import standardise

_SPARSE_OVERHEAD = 30_000  # the multiplications that a dense product makes in the same time
_SPARSE_COST = 5


class Density:
    """A point holds the scalars' coordinates, then the fixed effects', then the random ones'.

    With Λ the Cholesky factor of a term's covariance, its effects are Λu for standard normal u.
    Where d is an effect's entry on Λ's diagonal and m what the earlier effects add to it, its
    coordinate z gives u = d (h − λm)/(1 + λd²) + z/√(1 + λd²).
    """

    def __init__(self, hierarchy: Hierarchy, earlier: Draws) -> None:
        self.hierarchy = hierarchy
        self.standard = standard = standardise(hierarchy, earlier)
        self._scalars, self._fixed = len(standard.scalars), hierarchy.mean.size
        self.size = self._scalars + standard.origin.size
        self._lay_out_effects()

        # After the predictors come the coordinates with priors of their own, and then the
        # others' standardised distances from their normal prior.
        own = list(hierarchy.fixed_priors)
        normal = np.setdiff1d(np.arange(self._fixed), own)
        select = np.eye(self._fixed, standard.origin.size)
        whiten = np.linalg.inv(np.linalg.cholesky(hierarchy.covariance[np.ix_(normal, normal)]))
        priors = sparse.csr_array(np.vstack([select[own], whiten @ select[normal]]))
        matrix = sparse.csr_array(sparse.vstack([hierarchy.matrix, priors]))
        shifts = hierarchy.offset, np.zeros(len(own)), -whiten @ hierarchy.mean[normal]
        self._shift = matrix @ standard.origin + np.concatenate(shifts)
        self._cells, self._normal = hierarchy.offset.size, hierarchy.offset.size + len(own)
        steps = [standard.matrix, matrix]
        if np.prod(matrix.shape) <= sum(map(_cost, steps)):
            steps = [matrix @ standard.matrix]
        self._forward = [_quickest(step) for step in steps]
        self._backward = [_quickest(step.T) for step in reversed(steps)]
        self._bent = None
        if any(coordinate.bounded for coordinate in standard.fixed):
            self._bent = _quickest(hierarchy.matrix[:, own]), _quickest(hierarchy.matrix[:, own].T)

    def _lay_out_effects(self) -> None:
        self._sds: list[int] = []  # each effect's sd among the scalars
        # For each effect that follows correlated ones: its number, its own levels and theirs.
        self._later: list[tuple[int, slice, list[slice]]] = []
        levels: list[slice] = []
        for term in self.hierarchy.terms:
            place, count, first = term.scalars.start, len(term.random.term.levels), len(levels)
            for start in range(term.effects.start, term.effects.stop, count):
                earlier = levels[first:] if term.random.correlated else []
                if earlier:
                    self._later.append((len(levels), slice(start, start + count), earlier))
                self._sds.append(place)
                levels.append(slice(start, start + count))
                place += 1 + len(earlier)
        self._starts = np.array([span.start for span in levels], dtype=int)
        self._owner = np.repeat(np.arange(len(levels)), [span.stop - span.start for span in levels])

    def _effects(self, values: Any, z: Array) -> tuple[Array, tuple[Any, ...]]:
        """The rotated random effects, and what their gradient needs."""
        diagonal, lines = [values[place] for place in self._sds], []
        for effect, _, earlier in self._later:
            line, place = [], self._sds[effect] + 1
            for partial in values[place : place + len(earlier)]:
                line.append((diagonal[effect], partial, sqrt(max(1 - partial * partial, 1e-16))))
                diagonal[effect] *= line[-1][2]
            lines.append(line)
        d = np.array(diagonal)[self._owner]
        weight = self.standard.information * d
        shrink = np.reciprocal(weight * d + 1.0)
        weight *= shrink
        spread, pull = np.sqrt(shrink), self.standard.score * shrink
        u = d * pull + z * spread
        effects = d * u
        for (_, own, earlier), line in zip(self._later, lines, strict=True):
            added = line[0][0] * line[0][1] * u[earlier[0]]
            for (rest, partial, _), levels in zip(line[1:], earlier[1:], strict=True):
                added += rest * partial * u[levels]
            u[own] -= weight[own] * added
            added *= shrink[own]
            effects[own] += added
            pull[own] -= self.standard.information[own] * added
        return effects, (d, weight, spread, pull, u, lines)

    def _effects_gradient(
        self, by_effects: Array, saved: tuple[Any, ...], by_values: list[float]
    ) -> Array:
        """The gradient by z, with the effects' prior and Jacobian; it fills in `by_values`."""
        d, weight, spread, pull, u, lines = saved
        by_u, by_lines = d * by_effects - u, []
        for (_, own, earlier), line in zip(self._later[::-1], lines[::-1], strict=True):
            by_added = by_effects[own] - weight[own] * by_u[own]
            by_lines.append([float(by_added.dot(u[levels])) for levels in earlier])
            for (rest, partial, _), levels in zip(line, earlier, strict=True):
                by_u[levels] += rest * partial * by_added
        by_d = by_effects * u + by_u * (pull - weight * (u + d * pull)) - weight
        by_diagonal = np.add.reduceat(by_d, self._starts).tolist()
        for (effect, _, _), line in zip(self._later, lines, strict=True):
            by_rest, by_line, first = by_diagonal[effect], by_lines.pop(), self._sds[effect] + 1
            for place in reversed(range(len(line))):
                rest, partial, kept = line[place]
                by_values[first + place] = rest * (by_line[place] - by_rest * partial / kept)
                by_rest = by_line[place] * partial + by_rest * kept
            by_diagonal[effect] = by_rest
        for place, derivative in zip(self._sds, by_diagonal, strict=True):
            by_values[place] = derivative
        return by_u * spread

    def __call__(self, point: Array) -> tuple[float, Array]:
        """The log posterior, up to a constant, and its gradient."""
        count, fixed, cells = self._scalars, self._fixed, self._cells
        scalars = [
            at(t) for at, t in zip(self.standard.scalars, point[:count].tolist(), strict=True)
        ]
        values, by_values = [scalar[0] for scalar in scalars], [0.0] * count
        linear = point[count:]
        if self._sds:
            effects, saved = self._effects(values, linear[fixed:])
            linear = np.concatenate((linear[:fixed], effects))
        for step in self._forward:
            linear = step.dot(linear)
        linear += self._shift
        eta, straight, normal = linear[:cells], linear[cells : self._normal], linear[self._normal :]
        total = -0.5 * normal.dot(normal)
        by_straight = straight
        if self.standard.fixed:
            bent, slope, logs, by_straight = np.array(
                [at(t) for at, t in zip(self.standard.fixed, straight.tolist(), strict=True)]
            ).T
            total += logs.sum()
            if self._bent:
                eta += self._bent[0].dot(bent - straight)
        extras = self.hierarchy.extras
        value, by_eta, by_values[extras] = self.hierarchy.observations.evaluate(eta, values[extras])
        total += value
        if self._bent:
            by_straight += (slope - 1) * self._bent[1].dot(by_eta)
        gradient = np.concatenate((by_eta, by_straight, -normal))
        for step in self._backward:
            gradient = step.dot(gradient)
        if self._sds:
            gradient[fixed:] = self._effects_gradient(gradient[fixed:], saved, by_values)
            total += np.add.reduce(np.log(saved[2])) - 0.5 * saved[4].dot(saved[4])
        for place, (_, rate, log_prior, by_t) in enumerate(scalars):
            total += log_prior
            by_values[place] = by_values[place] * rate + by_t
        return float(total), np.concatenate((by_values, gradient))

    def draws(self, points: Array) -> Draws:
        """What these points stand for."""
        standard, count, fixed = self.standard, self._scalars, self._fixed
        scalars, linear = points[:, :count].copy(), points[:, count:].copy()
        for place, coordinate in enumerate(standard.scalars):
            scalars[:, place] = coordinate.prior.scale.natural(
                coordinate.exact(scalars[:, place])[0]
            )
        if self._sds:
            for values, line in zip(scalars.tolist(), linear[:, fixed:], strict=True):
                line[:] = self._effects(values, line)[0]
        linear = (standard.matrix @ linear.T).T + standard.origin
        for place, coordinate in zip(self.hierarchy.fixed_priors, standard.fixed, strict=True):
            linear[:, place] = coordinate.exact(linear[:, place])[0]
        return Draws(scalars, linear[:, :fixed], linear[:, fixed:])


def _cost(matrix: Any) -> int:
    return min(int(np.prod(matrix.shape)), _SPARSE_OVERHEAD + _SPARSE_COST * matrix.nnz)


def _quickest(matrix: Any) -> Any:
    """The matrix, dense or sparse, whichever multiplies faster."""
    return matrix.toarray() if _cost(matrix) == np.prod(matrix.shape) else sparse.csr_array(matrix)
