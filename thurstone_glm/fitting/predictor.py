"""Well-scaled working coordinates for a linear predictor."""

from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np
from scipy import sparse

from thurstone_glm._types import Array

_MOST_NUMBERS_IN_A_BATCH = 100_000  # of a basis; a batch holds a copy for each member
MANY_LEVELS = 12
_SPARSE_FROM = 32  # parameters


@dataclass
class Predictor:
    """A design's linear predictor, ``basis @ point + offset``, in working coordinates.

    The coordinates do not depend on the coding or on the covariates' units, and have no
    aliased directions. Where the design gives each cell its own value, they are those
    values, and `basis` is None. The coefficients are ``to_params @ point + shift``.
    """

    basis: Array | None
    offset: Array
    to_params: Array
    shift: Array
    aliased: Array  # columns: changes of the coefficients that change no cell
    columns: Array | None = None  # of the model matrix, which show the factors that `basis` hides

    @classmethod
    def of(cls, exog: Array, offset: Array | None = None) -> Predictor:
        """The predictor of cells with these distinct rows of the model matrix."""
        cells = len(exog)
        offset = np.zeros(cells) if offset is None else offset
        to_params, aliased = _inverse(exog), np.empty((exog.shape[1], 0))
        if to_params is None:
            to_params, aliased = orthonormalise(exog)
            basis = exog @ to_params
            if basis.shape[1] < cells:
                root = np.sqrt(cells)
                basis *= root
                shift = np.zeros(exog.shape[1])
                return cls(basis, offset, to_params * root, shift, aliased, exog)._by_level()
            to_params = to_params @ np.linalg.inv(basis)
        to_params = _without_noise(to_params, np.abs(to_params).max(axis=1, keepdims=True))
        return cls(None, np.zeros(cells), to_params, -to_params @ offset, aliased)

    @classmethod
    def identity(cls, cells: int) -> Predictor:
        """The predictor whose coefficients are the cells' own values."""
        return cls(None, np.zeros(cells), np.eye(cells), np.zeros(cells), np.empty((cells, 0)))

    @property
    def saturated(self) -> bool:
        return self.basis is None

    @property
    def size(self) -> int:
        return self.to_params.shape[1]

    @property
    def matrix(self) -> Array:
        """`basis`, written out even where it is the identity."""
        return np.eye(self.size) if self.basis is None else self.basis

    def eta(self, points: Array) -> Array:
        """The cells' values; `points` may carry further parameters after the predictor's."""
        points = points[..., : self.size]
        return points if self.basis is None else points @ self.basis.T + self.offset

    def gradient(self, slopes: Array) -> Array:
        """The chain rule for derivatives (..., cells) with respect to the cells' values."""
        return slopes if self.basis is None else slopes @ self.basis

    def curvature(self, weights: Array) -> Array:
        """The chain rule for second derivatives (batch, cells)."""
        if self.basis is None:
            return weights[:, None] * np.eye(self.size)
        if self._products is not None:
            products = np.ascontiguousarray((self._products @ weights.T).T)
            return products.reshape(-1, self.size, self.size)
        if len(weights) > 1 and self.basis.size > _MOST_NUMBERS_IN_A_BATCH:
            return np.concatenate([self.curvature(member) for member in weights[:, None]])
        return (self.basis.T * weights[:, None]) @ self.basis

    @cached_property
    def _products(self) -> sparse.csc_array | None:
        """Each cell's products of two directions, (size², cells), if few of them are not 0."""
        if self.basis is None or self.size < _SPARSE_FROM:
            return None
        counts = np.count_nonzero(self.basis, axis=1)
        return None if counts @ counts > 4 * self.basis.size else pair_products(self.basis)

    def nearest(self, targets: Array, weights: Array, anchor: Array | float = 0.0) -> Array:
        """Weighted least-squares points (batch, size); what is left free stays at `anchor`."""
        if self.basis is None:
            return np.where(weights > 0, targets, anchor)
        ridge = 1e-6 * weights.sum(axis=1, keepdims=True) / weights.shape[1] + 1e-12
        normal = self.curvature(weights) + ridge[..., None] * np.eye(self.size)
        right = self.gradient(weights * (targets - self.offset)) + ridge * anchor
        return np.linalg.solve(normal, right[..., None])[..., 0]

    def point(self, params: Array) -> Array:
        """The working coordinates of these coefficients."""
        return np.linalg.lstsq(self.to_params, params - self.shift, rcond=0)[0]

    def constrained(self, rows: Array, values: Array) -> Predictor:
        """The smaller design in which ``rows @ coefficients == values``."""
        held, wanted = rows @ self.to_params, values - rows @ self.shift
        norms = np.linalg.norm(held, axis=1)
        norms[norms == 0] = 1
        held, wanted = held / norms[:, None], wanted / norms
        left, singular, right = np.linalg.svd(held)
        rank = np.count_nonzero(singular > 1e-10)
        origin = (wanted @ left[:, :rank] / singular[:rank]) @ right[:rank]
        if (np.abs(held @ origin - wanted) > 1e-8 + 1e-5 * np.abs(wanted)).any():
            raise ValueError("The constraints contradict each other; remove one of them.")
        free = right[rank:].T * (np.sqrt(self.size) if self.saturated else 1)
        to_params = self.to_params @ free
        to_params = _without_noise(to_params, np.abs(self.to_params).max(axis=1, keepdims=True))
        shift = self.to_params @ origin + self.shift
        basis = self.matrix @ free
        smaller = Predictor(basis, self.eta(origin), to_params, shift, self.aliased, self.columns)
        return smaller._by_level()

    def _by_level(self) -> Predictor:
        """The same design, turned so that a large factor's levels come first, each on its own.

        That leaves most of the curvature 0, which the Newton step makes use of.
        """
        if self.basis is None or self.columns is None or self.size < MANY_LEVELS:
            return self
        counts = np.count_nonzero(self.columns, axis=0)
        if np.median(counts) > len(self.basis) / 8:
            return self
        order = np.argsort(counts, kind="stable")[np.count_nonzero(counts == 0) :]
        turn = np.linalg.qr((self.basis.T @ self.columns)[:, order], mode="complete")[0]
        basis = _without_noise(self.basis @ turn, 100.0)
        return replace(self, basis=basis, to_params=combine(self.to_params, turn))


def pair_products(matrix: Array | sparse.sparray, block: int = 1) -> sparse.csc_array:
    """The map from each `block` of rows' curvature to the columns', both flattened."""
    entries, (count, size) = sparse.coo_array(matrix), matrix.shape
    rows, columns = entries.row.astype(int), entries.col.astype(int)
    together = sparse.csr_array((np.ones(rows.size), (rows // block, np.arange(rows.size))))
    first, second = (together.T @ together).nonzero()
    places = size * columns[first] + columns[second], block * rows[first] + rows[second] % block
    products = entries.data[first] * entries.data[second]
    return sparse.csc_array((products, places), (size**2, block * count))


def _inverse(exog: Array) -> Array | None:
    """The inverse of a square matrix that is far from singular."""
    if exog.shape[0] != exog.shape[1]:
        return None
    try:
        inverse = np.linalg.inv(exog)
    except np.linalg.LinAlgError:
        return None
    return inverse if (np.abs(exog).max(axis=0) @ np.abs(inverse)).max() < 1e6 else None


def orthonormalise(exog: Array) -> tuple[Array, Array]:
    """Combinations of the columns that are orthonormal, and combinations that vanish."""
    gram = exog.T @ exog
    norms = np.sqrt(gram.diagonal())
    norms[norms == 0] = 1
    squares, vectors = np.linalg.eigh(gram / norms / norms[:, None])
    if not squares.size or squares[0] > 1e-6:
        return vectors / np.sqrt(squares) / norms[:, None], vectors[:, :0]

    # Squaring loses half the digits, too many to tell aliasing from mere collinearity.
    _, singular, right = np.linalg.svd(np.linalg.qr(exog / norms, mode="r"))
    rank = int((singular > 1e-11).sum())
    spanning = right[:rank].T / singular[:rank] / norms[:, None]
    aliased = _without_noise(right[rank:].T, 1.0) / norms[:, None]
    # Of all the coefficients that give the same fit, statsmodels reports the shortest.
    unit = np.linalg.qr(aliased)[0]
    return spanning - unit @ (unit.T @ spanning), aliased


def combine(rows: Array, matrix: Array, tolerance: float = 1e-11) -> Array:
    """``rows @ matrix``, with exact zeros where the terms cancel."""
    product = rows @ matrix
    return np.where(np.abs(product) > tolerance * (np.abs(rows) @ np.abs(matrix)), product, 0)


def _without_noise(values: Array, scale: Array | float) -> Array:
    return np.where(np.abs(values) > 1e-12 * scale, values, 0)
