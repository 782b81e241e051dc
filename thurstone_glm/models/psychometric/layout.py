"""How the rows of a study fall into curves, and the curves' parameters into working ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import sparse

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.solution import Coordinates
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE, ZERO_POSITION
from thurstone_glm.models.psychometric.solo import RATE_UNIT, STEEPEST, rate_ceiling
from thurstone_glm.sigmoids import Sigmoid

GENTLEST = 1e-9  # a working slope that is as good as flat
_SPARSE_FROM = 32  # parameters


class Matrix(NamedTuple):
    """A model matrix: its distinct rows, which of them each row is, and its columns' names."""

    cells: Array
    codes: Array
    columns: list[str]


class Levels:
    """The distinct pairs of curve and stimulus level, in order of curve and then level.

    Attributes
    ----------
    rows : Groups
        Which level each row of the data has.
    position, curve, trials : ndarray
        Of each level.
    first, sizes : ndarray
        Each curve's first level, and how many it has.
    """

    def __init__(self, position: Array, curves: Array, trials: Array) -> None:
        alike = group_rows([curves, position], len(position))
        order = np.lexsort((position[alike.first], curves[alike.first]))
        self.rows = Groups(np.argsort(order)[alike.codes], alike.first[order])
        self.position, self.curve = position[self.rows.first], curves[self.rows.first]
        self.trials = self.rows.sum(trials)
        self.sizes = np.bincount(self.curve)
        self.first = np.cumsum(self.sizes) - self.sizes

    def total(self, values: Array) -> Array:
        """Sum the last axis within each curve."""
        return np.add.reduceat(values, self.first, axis=-1)

    def spread(self, groups: Array) -> tuple[Array, Array]:
        """The mean and a positive sd of the positions, in each group of curves."""
        member, weights = groups[self.curve], self.trials * (self.position > ZERO_POSITION)
        position = np.where(weights > 0, self.position, 0)
        count = np.maximum(np.bincount(member, weights), 1)
        mean = np.bincount(member, weights * position) / count
        sd = np.sqrt(np.bincount(member, weights * (position - mean[member]) ** 2) / count)
        varies = sd > 1e-14 * np.abs(mean)
        if varies.all():
            return mean, sd
        whole = self.spread(0 * groups)[1][0] if len(sd) > 1 else abs(mean[0]) or 1.0
        return mean, np.where(varies, sd, whole)

    @cached_property
    def standard(self) -> tuple[Array, Array]:
        """Each curve's centre and unit."""
        return self.spread(np.arange(len(self.sizes)))

    @cached_property
    def padded(self) -> tuple[Array, Array]:
        """Each curve's levels as a row, filled up with its last one; and which are real."""
        places = np.arange(self.sizes.max())
        sizes = self.sizes[:, None]
        return self.first[:, None] + np.minimum(places, sizes - 1), places < sizes


@dataclass
class Layout:
    """Each curve's location, slope, guess and lapse, as ``design @ point + offset``.

    Attributes
    ----------
    design, offset : ndarray
        (curves, 4, size) and (curves, 4).
    blocks : dict
        The working parameters of each of the four that is estimated. A tied guess has none.
    cells : dict
        For each of those whose formula gives every cell its own value, each curve's cell.
        The cells' values are then the working parameters, so bounds on them are a box.
    """

    design: Array
    offset: Array
    blocks: dict[int, slice]
    cells: dict[int, Array]
    tied: bool
    coordinates: Coordinates
    lower: Array
    upper: Array
    weights: Array  # each curve's trials

    @classmethod
    def of(
        cls, sigmoid: Sigmoid, levels: Levels, parameters: Sequence[float | Matrix], tied: bool
    ) -> "Layout":
        """`parameters` holds, for each of the four, a number or a model matrix over the curves."""
        count = len(levels.sizes)
        offset = np.tile(
            [given if isinstance(given, float) else 0.0 for given in parameters], (count, 1)
        )
        least = offset[0].copy()
        blocks, cells, columns, predictors = {}, {}, [], []
        lower: list[float] = []
        upper: list[float] = []
        for kind, exog in enumerate(parameters):
            if not isinstance(exog, Matrix):
                continue
            constant = exog.cells.shape == (1, 1) and exog.cells[0, 0] == 1
            predictor = Predictor.identity(1) if constant else Predictor.of(exog.cells)
            groups = exog.codes if predictor.saturated else np.zeros(count, dtype=int)
            centre, unit = _centre_and_unit(kind, sigmoid, levels, groups)
            basis, size = predictor.matrix[exog.codes], predictor.size
            # The nearest that the formula comes to the centre, in its own working parameters.
            origin = centre if predictor.saturated else predictor.matrix.mean(axis=0) * centre
            offset[:, kind] = basis @ origin
            column = np.zeros((count, 4, size))
            column[:, kind] = basis * unit
            column[:, GUESS] += tied * column[:, LAPSE]
            columns.append(column)
            to_params = predictor.to_params
            predictors.append(
                replace(predictor, to_params=to_params * unit, shift=to_params @ origin)
            )
            blocks[kind] = slice(len(lower), len(lower) + size)
            low, high = -np.inf, np.inf
            if predictor.saturated:
                cells[kind] = exog.codes
                if kind in (GUESS, LAPSE):
                    low, high = 0, rate_ceiling(least[GUESS + LAPSE - kind], tied) / RATE_UNIT
                elif kind == SLOPE:
                    low, high = -STEEPEST, STEEPEST
                elif sigmoid.logarithmic:
                    low = 1e-14
            lower += [low] * size
            upper += [high] * size
        coordinates = Coordinates.of(*predictors)
        design, weights = np.concatenate(columns, axis=2), levels.total(levels.trials)
        return cls(
            design,
            offset,
            blocks,
            cells,
            tied,
            coordinates,
            np.array(lower),
            np.array(upper),
            weights,
        )

    @property
    def free(self) -> tuple[bool, ...]:
        return tuple(kind in self.blocks for kind in range(4))

    @cached_property
    def own(self) -> tuple[bool, ...]:
        """Which of the four every curve has to itself."""
        last = len(self.design) - 1
        return tuple(
            bool(kind in self.cells and self.cells[kind].max() == last) for kind in range(4)
        )

    @property
    def separable(self) -> bool:
        return self.own == self.free

    @cached_property
    def _flat(self) -> Array:
        return self.design.reshape(-1, self.design.shape[2])

    def values(self, points: Array) -> Array:
        """The curves' parameters, (..., curves, 4)."""
        return (points @ self._flat.T).reshape(*points.shape[:-1], -1, 4) + self.offset

    def nearest(self, values: Array) -> Array:
        """The points whose curves are nearest to `values`, by weighted least squares."""
        moves = values - self.offset
        return np.concatenate(
            [moves[..., kind] @ self._inverses[kind] for kind in self.blocks], axis=-1
        )

    @cached_property
    def _inverses(self) -> dict[int, Array]:
        inverses = {}
        for kind, block in self.blocks.items():
            basis = self.design[:, kind, block]
            weighted = basis * self.weights[:, None]
            if kind in self.cells:
                inverses[kind] = weighted / (weighted * basis).sum(axis=0)
            else:
                inverses[kind] = np.linalg.solve(basis.T @ weighted, weighted.T).T
        return inverses

    def chain(self, gradient: Array, curvature: Array) -> tuple[Array, Array]:
        """Derivatives in the curves' parameters, (batch, curves, 4[, 4]), as working ones."""
        batch, size = len(gradient), self.design.shape[2]
        if self._scatter is None:
            curvature = self._flat.T @ (curvature @ self.design).reshape(batch, -1, size)
        else:
            curvature = (self._scatter @ curvature.reshape(batch, -1).T).T.reshape(
                batch, size, size
            )
        return gradient.reshape(batch, -1) @ self._flat, curvature

    @cached_property
    def _scatter(self) -> sparse.csc_array | None:
        """Where each curve's curvature goes, if each curve has few of the parameters."""
        count, _, size = self.design.shape
        if size < _SPARSE_FROM or np.count_nonzero(self.design) > count * size / 4:
            return None
        sources, targets, weights = [], [], []
        for curve, design in enumerate(self.design):
            kinds, columns = np.nonzero(design)
            sources.append(np.add.outer(16 * curve + 4 * kinds, kinds).ravel())
            targets.append(np.add.outer(size * columns, columns).ravel())
            weights.append(np.outer(design[kinds, columns], design[kinds, columns]).ravel())
        places = np.concatenate(targets), np.concatenate(sources)
        return sparse.csc_array((np.concatenate(weights), places), shape=(size**2, 16 * count))

    def around(self, point: Array, levels: Levels) -> tuple["Layout", Array]:
        """The layout, and the point, in units that suit the slopes there: for profiling."""
        if SLOPE not in self.blocks:
            return self, point
        block, factors = self.blocks[SLOPE], np.ones(point.size)
        steepness = np.abs(point[block]) if SLOPE in self.cells else np.abs(point[block]).max()
        factors[block] = np.clip(steepness / 4, 1, 1e3)
        lower, upper = self.lower.copy(), self.upper.copy()
        if SLOPE in self.cells:
            # As good as a step, yet mild enough for Newton's method to arrive there.
            upper[block] = np.maximum(500, np.maximum(2000, 2 * steepness) / factors[block])
            lower[block] = -upper[block]
            # A curve with a level of 0 on a log axis leaps there as its slope changes sign.
            blank = levels.position[levels.first] <= ZERO_POSITION
            columns = block.start + self.cells[SLOPE][blank]
            lower[columns[point[columns] > GENTLEST]] = GENTLEST
            upper[columns[point[columns] < -GENTLEST]] = -GENTLEST
        coordinates = self.coordinates._replace(to_params=self.coordinates.to_params * factors)
        scaled = replace(
            self, design=self.design * factors, coordinates=coordinates, lower=lower, upper=upper
        )
        return scaled, point / factors


def _centre_and_unit(
    kind: int, sigmoid: Sigmoid, levels: Levels, groups: Array
) -> tuple[Array, Array]:
    """What a working parameter of 0 stands for in each group of curves, and a change of 1."""
    zeros = np.zeros(groups.max() + 1)
    if kind in (GUESS, LAPSE):
        return zeros, zeros + RATE_UNIT
    mean, sd = levels.spread(groups)
    if kind == LOCATION:
        return (zeros, np.exp(mean + sd)) if sigmoid.logarithmic else (mean, sd)
    return zeros, 1 / sd
