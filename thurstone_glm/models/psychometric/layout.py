"""How the curves' parameters follow from the working ones."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
from scipy import linalg, sparse
from scipy.sparse import csgraph

from thurstone_glm._types import Array
from thurstone_glm.fitting.predictor import Predictor, combine, pair_products
from thurstone_glm.fitting.solution import Coordinates
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE, ZERO_POSITION
from thurstone_glm.models.psychometric.solo import RATE_UNIT, STEEPEST, rate_ceiling
from thurstone_glm.sigmoids import Sigmoid

GENTLEST = 1e-9  # a working slope that is as good as flat
MANY_PARAMETERS = 32  # from which a climb of them all is costly
_SPARSE_FROM = 200  # coefficients

type Table = Any  # an array, or a sparse one


class Matrix(NamedTuple):
    """A model matrix: its distinct rows, which of them each row is, and its columns' names."""

    cells: Array
    codes: Array
    columns: list[str]

    def expanded(self) -> Array:
        return self.cells[self.codes]


@dataclass
class Layout:
    """Each curve's location, slope, guess and lapse, as ``matrix @ point + offset``.

    Attributes
    ----------
    offset : ndarray
        (curves, 4).
    codes : ndarray
        (4, curves): curves with the same code have the same value of that parameter.
    blocks : dict
        The working parameters of each of the four that is estimated. A tied guess has none.
    anchors, units : ndarray
        Each working parameter is the value of one curve, so that bounds are a box: which curve,
        and in what unit.
    bases : dict
        Where a formula does not give every code its own value, as in a trend, each curve's value
        as a blend of the anchors'.
    """

    offset: Array
    codes: Array
    blocks: dict[int, slice]
    anchors: Array
    units: Array
    bases: dict[int, Array]
    tied: bool
    coordinates: Coordinates
    lower: Array
    upper: Array
    weights: Array  # each curve's trials

    @classmethod
    def of(
        cls, sigmoid: Sigmoid, levels: Levels, parameters: Sequence[float | Matrix], tied: bool
    ) -> Layout:
        """`parameters` holds, for each of the four, a number or a model matrix over the curves."""
        count = len(levels.sizes)
        fixed = np.array([given if isinstance(given, float) else 0.0 for given in parameters])
        offset, codes = fixed + np.zeros((count, 1)), np.zeros((4, count), dtype=int)
        estimated = {kind: m for kind, m in enumerate(parameters) if isinstance(m, Matrix)}
        # Location and slope often have the same formula.
        distinct = {id(exog.cells): exog.cells for exog in estimated.values()}
        anchored = {key: _anchored(cells) for key, cells in distinct.items()}
        size = sum(len(anchored[id(exog.cells)][1]) for exog in estimated.values())
        anchors, (units, origins, lower, upper) = np.empty(size, dtype=int), np.empty((4, size))
        blocks, bases, predictors, block = {}, {}, [], slice(0)
        for kind, exog in estimated.items():
            predictor, chosen = anchored[id(exog.cells)]
            blocks[kind] = block = slice(block.stop, block.stop + len(chosen))
            codes[kind] = exog.codes
            anchors[block] = np.unique(exog.codes, return_index=True)[1][chosen]
            lower[block], upper[block] = _bounds(kind, sigmoid, fixed, tied)
            groups = exog.codes * predictor.saturated
            origins[block], units[block] = _centre_and_unit(kind, sigmoid, levels, groups)
            if predictor.basis is None:
                offset[:, kind] = origins[block][exog.codes]
            else:
                bases[kind] = basis = predictor.basis[exog.codes]
                # The nearest that the formula comes to the centre.
                origins[block] *= np.linalg.lstsq(basis, np.ones(count), rcond=None)[0]
                offset[:, kind] = basis @ origins[block]
            predictors.append(predictor)
        to_params = _block_diagonal([predictor.to_params for predictor in predictors])
        aliased = _block_diagonal([predictor.aliased for predictor in predictors])
        coordinates = Coordinates(_scaled(to_params, units), to_params @ origins, dense(aliased))
        rest = bases, tied, coordinates, lower, upper, levels.total(levels.trials)
        return cls(offset, codes, blocks, anchors, units, *rest)

    @property
    def free(self) -> tuple[bool, ...]:
        return tuple(kind in self.blocks for kind in range(4))

    @cached_property
    def cells(self) -> dict[int, Array]:
        """The `codes` of the parameters whose formulas give every code its own value."""
        return {kind: self.codes[kind] for kind in self.blocks if kind not in self.bases}

    @cached_property
    def own(self) -> tuple[bool, ...]:
        """Which of the four every curve has to itself."""
        last = len(self.offset) - 1
        return tuple(bool(k in self.cells and self.codes[k].max() == last) for k in range(4))

    @property
    def separable(self) -> bool:
        return self.own == self.free

    @cached_property
    def kinds(self) -> Array:
        """Which of the four each working parameter is."""
        return np.repeat(list(self.blocks), [b.stop - b.start for b in self.blocks.values()])

    @cached_property
    def shared(self) -> Array:
        """The working parameters that are not curves' `own`."""
        return np.flatnonzero(~np.array(self.own)[self.kinds])

    @cached_property
    def matrix(self) -> Table:
        """(4 × curves, size), and sparse if each curve has few of many parameters."""
        count, size, parts = len(self.offset), self.units.size, []
        for kind, block in self.blocks.items():
            if kind in self.bases:
                curves, places = np.nonzero(self.bases[kind])
                blend = self.bases[kind][curves, places]
            else:
                curves, places, blend = np.arange(count), self.codes[kind], np.ones(count)
            for target in (GUESS, LAPSE) if kind == LAPSE and self.tied else (kind,):
                parts.append((4 * curves + target, block.start + places, blend))
        rows, columns, entries = map(np.concatenate, zip(*parts, strict=True))
        entries *= self.units[columns]
        if size >= MANY_PARAMETERS and entries.size <= count * size / 4:
            return sparse.csr_array((entries, (rows, columns)), (4 * count, size))
        matrix = np.zeros((4 * count, size))
        matrix[rows, columns] = entries
        return matrix

    @cached_property
    def shared_rows(self) -> Array:
        """The `shared` columns of the `matrix`, (curves, 4, count)."""
        return dense(self.matrix[:, self.shared]).reshape(len(self.offset), 4, -1)

    @cached_property
    def uses(self) -> Table:
        """(curves, size): above 0 for the working parameters that each curve depends on."""
        return sum(abs(self.matrix[kind::4]) for kind in self.blocks)

    @cached_property
    def families(self) -> Array:
        """A number for each curve, such that curves with different ones share nothing."""
        if self.bases:
            return np.zeros(len(self.offset), dtype=int)
        uses = sparse.csr_array(self.uses)
        graph = sparse.block_array([[None, uses], [uses.T, None]])
        return csgraph.connected_components(graph)[1][: len(self.offset)]

    def only(self, curves: Array) -> tuple[Layout, Array]:
        """The layout of some whole `families`, and which working parameters it keeps."""
        kept = np.flatnonzero(np.isin(self.anchors, curves))
        ends = np.searchsorted(self.kinds[kept], range(5)).tolist()
        to_params = dense(self.coordinates.to_params[:, kept])
        layout = Layout(
            self.offset[curves],
            np.array([np.unique(codes[curves], return_inverse=True)[1] for codes in self.codes]),
            {kind: slice(ends[kind], ends[kind + 1]) for kind in self.blocks},
            np.searchsorted(curves, self.anchors[kept]),
            self.units[kept],
            self.bases,
            self.tied,
            self.coordinates._replace(to_params=to_params),
            *(self.lower[kept], self.upper[kept], self.weights[curves]),
        )
        return layout, kept

    def rows(self, kind: int | Array, curves: Array) -> Array:
        """How some curves' values of a parameter follow from the working ones."""
        places = 4 * curves + kind
        return dense(self.matrix[places.ravel()]).reshape(*places.shape, self.units.size)

    def combined(self, weights: Array) -> Table:
        """How a weighted sum of each curve's four values follows from the working parameters."""
        return sum(self.matrix[kind::4] * weights[:, kind, None] for kind in range(4))

    def values(self, points: Array) -> Array:
        """The curves' parameters, (..., curves, 4)."""
        moves = self.matrix @ points.reshape(-1, self.units.size).T
        return moves.T.reshape(*points.shape[:-1], *self.offset.shape) + self.offset

    def varies(self, kind: int) -> Array:
        """The curves in which this parameter is estimated."""
        if kind in self.bases:
            return np.count_nonzero(self.bases[kind], axis=1) > 0
        return np.full(len(self.offset), kind in self.blocks)

    def nearest(self, values: Array) -> Array:
        """The points whose curves are nearest to `values`, by weighted least squares."""
        moves, points = values - self.offset, self.through(values)
        for kind, inverse in self._inverses.items():
            points[..., self.blocks[kind]] = moves[..., kind] @ inverse
        return np.clip(points, self.lower, self.upper)

    def through(self, values: Array) -> Array:
        """The points whose `anchors` have these `values`."""
        return (values - self.offset)[..., self.anchors, self.kinds] / self.units

    @cached_property
    def _inverses(self) -> dict[int, Array]:
        inverses = {}
        for kind, block in self.blocks.items():
            if not self.own[kind]:
                basis = dense(self.matrix[kind::4, block])
                weighted = basis.T * self.weights
                inverses[kind] = np.linalg.solve(weighted @ basis, weighted).T
        return inverses

    def chain(self, gradient: Array, curvature: Array) -> tuple[Array, Array]:
        """Derivatives in the curves' parameters, (batch, curves, 4[, 4]), as working ones."""
        batch, matrix, size = len(gradient), self.matrix, self.units.size
        if sparse.issparse(matrix):
            curvature = (self._scatter @ curvature.reshape(batch, -1).T).T
        else:
            curvature = matrix.T @ (curvature @ matrix.reshape(-1, 4, size)).reshape(
                batch, -1, size
            )
        return gradient.reshape(batch, -1) @ matrix, curvature.reshape(batch, size, size)

    @cached_property
    def _scatter(self) -> Table:
        """Where each entry of each curve's curvature goes, (size², 16 × curves)."""
        return pair_products(self.matrix, 4)

    def around(self, point: Array, levels: Levels) -> tuple[Layout, Array]:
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
        to_params = _scaled(self.coordinates.to_params, factors)
        scaled = replace(self, units=self.units * factors, lower=lower, upper=upper)
        scaled.coordinates = self.coordinates._replace(to_params=to_params)
        return scaled, point / factors


def dense(table: Table) -> Array:
    return table.toarray() if sparse.issparse(table) else table


def _scaled(table: Table, factors: Array) -> Table:
    """The table with its columns multiplied."""
    return table @ sparse.diags_array(factors) if sparse.issparse(table) else table * factors


def _block_diagonal(parts: list[Array]) -> Table:
    """Sparse if it is large and mostly 0. scipy's dense one costs a tenth of a small fit."""
    ends = np.cumsum([part.shape for part in parts], axis=0)
    if ends[-1, 1] >= _SPARSE_FROM and sum(map(np.count_nonzero, parts)) < ends[-1].prod() / 20:
        return sparse.block_diag(list(map(sparse.coo_array, parts)), "csr")
    table = np.zeros(ends[-1])
    for part, (bottom, right) in zip(parts, ends, strict=True):
        table[bottom - part.shape[0] : bottom, right - part.shape[1] : right] = part
    return table


def _anchored(cells: Array) -> tuple[Predictor, Array]:
    """The predictor whose coordinates are the values of the outermost cells, and which they are."""
    ones = np.count_nonzero(cells.diagonal() == 1)
    identity = cells.shape == (ones, ones) and np.count_nonzero(cells) == ones
    predictor = Predictor.identity(len(cells)) if identity else Predictor.of(cells)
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
