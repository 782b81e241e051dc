"""How the curves' parameters follow from the working ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np
from scipy import linalg, sparse

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor, combine
from thurstone_glm.fitting.solution import Coordinates
from thurstone_glm.models.psychometric.levels import Levels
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
    anchors : ndarray
        The curve whose value each working parameter is, so that bounds are a box. Unless the
        formula has `cells`, other curves' values are blends of these, as in a trend.
    """

    design: Array
    offset: Array
    blocks: dict[int, slice]
    cells: dict[int, Array]
    anchors: Array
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
        least, matrices = offset[0].copy(), dict(enumerate(parameters))
        estimated = {kind: exog for kind, exog in matrices.items() if isinstance(exog, Matrix)}
        # Location and slope often have the same formula.
        distinct = {id(exog.cells): exog.cells for exog in estimated.values()}
        anchored = {key: _anchored(cells) for key, cells in distinct.items()}
        size = sum(len(anchored[id(exog.cells)][1]) for exog in estimated.values())
        design, anchors = np.zeros((count, 4, size)), np.empty(size, dtype=int)
        bounds, blocks, cells, predictors = np.empty((2, size)), {}, {}, []
        block = slice(0)
        for kind, exog in estimated.items():
            predictor, chosen = anchored[id(exog.cells)]
            blocks[kind] = block = slice(block.stop, block.stop + len(chosen))
            anchors[block] = np.unique(exog.codes, return_index=True)[1][chosen]
            if predictor.basis is None:
                cells[kind] = exog.codes
                origin, unit = _centre_and_unit(kind, sigmoid, levels, exog.codes)
                design[np.arange(count), kind, block.start + exog.codes] = unit[exog.codes]
                offset[:, kind] = origin[exog.codes]
            else:
                centre, unit = _centre_and_unit(kind, sigmoid, levels, 0 * exog.codes)
                basis = predictor.basis[exog.codes]
                # The nearest that the formula comes to the centre.
                origin = np.linalg.lstsq(basis, np.repeat(centre, count), rcond=None)[0]
                design[:, kind, block], offset[:, kind] = basis * unit, basis @ origin
            to_params = predictor.to_params
            predictors.append(
                replace(predictor, to_params=to_params * unit, shift=to_params @ origin)
            )
            bounds[:, block] = np.reshape(_bounds(kind, sigmoid, least, tied), (2, 1))
        if tied:
            design[:, GUESS] = design[:, LAPSE]
        lower, upper = bounds
        coordinates, weights = Coordinates.of(*predictors), levels.total(levels.trials)
        return cls(design, offset, blocks, cells, anchors, tied, coordinates, lower, upper, weights)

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

    def varies(self, kind: int) -> Array:
        """The curves in which this parameter is estimated."""
        return np.count_nonzero(self.design[:, kind], axis=1) > 0

    def blends(self, kind: int) -> Array:
        """Each curve's value of this parameter, as a blend of the values of its `anchors`."""
        basis = self.design[:, kind, self.blocks[kind]]
        return basis / basis[self.anchors[self.blocks[kind]]].diagonal()

    def nearest(self, values: Array) -> Array:
        """The points whose curves are nearest to `values`, by weighted least squares."""
        moves, points = values - self.offset, self.through(values)
        for kind, inverse in self._inverses.items():
            points[..., self.blocks[kind]] = moves[..., kind] @ inverse
        return np.clip(points, self.lower, self.upper)

    def through(self, values: Array) -> Array:
        """The points whose `anchors` have these `values`."""
        kinds = np.repeat(list(self.blocks), [b.stop - b.start for b in self.blocks.values()])
        units = self.design[self.anchors, kinds, np.arange(kinds.size)]
        return (values - self.offset)[..., self.anchors, kinds] / units

    @cached_property
    def _inverses(self) -> dict[int, Array]:
        inverses = {}
        for kind, block in self.blocks.items():
            if self.own[kind]:
                continue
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
        scaled = replace(self, lower=lower, upper=upper)
        if factors.max() > 1:
            scaled.design, to_params = self.design * factors, self.coordinates.to_params * factors
            scaled.coordinates = self.coordinates._replace(to_params=to_params)
        return scaled, point / factors


def _anchored(cells: Array) -> tuple[Predictor, Array]:
    """The predictor whose coordinates are the values of the outermost cells, and which they are."""
    predictor = Predictor.identity(len(cells))
    if not np.array_equal(cells, predictor.to_params):
        predictor = Predictor.of(cells)
    if predictor.basis is None:
        return predictor, np.arange(len(cells))
    chosen = np.sort(linalg.qr(predictor.basis.T, mode="r", pivoting=True)[1][: predictor.size])
    inverse = np.linalg.inv(predictor.basis[chosen])
    basis = predictor.basis @ inverse
    basis[np.abs(basis) < 1e-10] = 0
    return replace(predictor, basis=basis, to_params=combine(predictor.to_params, inverse)), chosen


def _bounds(kind: int, sigmoid: Sigmoid, least: Array, tied: bool) -> tuple[float, float]:
    """Those of a working parameter, given the `least` that guess and lapse are."""
    if kind == LOCATION:
        return 1e-14 if sigmoid.logarithmic else -np.inf, np.inf
    if kind == SLOPE:
        return -STEEPEST, STEEPEST
    return 0, rate_ceiling(least[GUESS + LAPSE - kind], tied) / RATE_UNIT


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
