"""Smooth functions as tables of short Taylor series, evaluated in constant time."""

from collections.abc import Callable

import numpy as np
from numpy.polynomial import chebyshev
from scipy.special import factorial

from thurstone_glm._types import Array

DEGREE = 5
CELLS_PER_UNIT = 64.0
PANEL_NODES = 18
PANEL_GROWTH = 1.35
BLOCK = 8192  # elements at a time, so that temporaries stay in the processor's cache
HUGE = 1e100  # arguments stop here, so that their cubes are finite


class Table:
    """A function with f(0) = 0, from 0 or ``-reach`` to `reach`, and a parabola beyond.

    The function may be slow: it is called once, on a few hundred points. Chebyshev
    interpolation on panels that widen away from 0 then supplies a Taylor series at
    every point of a fine uniform grid.

    Parameters
    ----------
    function : callable
        Vectorised, and smooth on ``[-1, reach]`` at least.
    reach : float
        Where the table ends.
    two_sided : bool
        Whether negative arguments are tabulated.
    even : bool
        Whether the slope at 0 is exactly 0.
    """

    def __init__(
        self, function: Callable[[Array], Array], reach: float, two_sided: bool, even: bool = False
    ) -> None:
        self.last = np.floor(reach * CELLS_PER_UNIT)
        self.first = -self.last if two_sided else 0.0
        outer = np.geomspace(0.25, reach, int(np.log(4 * reach) / np.log(PANEL_GROWTH)) + 2)
        edges = np.concatenate([-outer[::-1] if two_sided else -outer[:1], outer])
        series = _taylor_series(
            function, edges, np.arange(self.first, self.last + 1) / CELLS_PER_UNIT
        )
        series[3:, -1] = 0
        if two_sided:
            series[3:, 0] = 0
        # Exact zeros keep the relative precision of small values.
        series[: 2 if even else 1, int(-self.first)] = 0
        # Negative cells count from the end, as negative indices do.
        self.series = np.roll(series, int(self.first), axis=1)

    def derivatives(self, x: Array, order: int) -> list[Array]:
        """The k-th derivative over k!, for k up to `order`, at a vector no larger than HUGE."""
        cell = np.rint(x * CELLS_PER_UNIT)
        np.fmin(cell, self.last, out=cell)
        np.fmax(cell, self.first, out=cell)
        terms = list(self.series.take(cell.astype(np.intp), axis=1))
        step = x - cell / CELLS_PER_UNIT
        for k in range(order + 1):
            for j in range(DEGREE - 1, k - 1, -1):
                terms[j] += terms[j + 1] * step
        return terms[: order + 1]


def _taylor_series(function: Callable[[Array], Array], edges: Array, grid: Array) -> Array:
    """Taylor coefficients of `function`, a row a power and a column a point of `grid`."""
    nodes = chebyshev.chebpts1(PANEL_NODES)
    centre, radius = (edges[1:] + edges[:-1]) / 2, np.diff(edges) / 2
    values = function((centre + radius * nodes[:, None]).ravel()).reshape(PANEL_NODES, -1)
    fit = np.linalg.solve(chebyshev.chebvander(nodes, PANEL_NODES - 1), values)
    derivative = np.zeros((PANEL_NODES, PANEL_NODES))
    derivative[:-1] = chebyshev.chebder(np.eye(PANEL_NODES))
    fits = [fit]
    for _ in range(DEGREE):
        fits.append(derivative @ fits[-1] / radius)
    by_panel = np.transpose(fits, (2, 0, 1)) / factorial(np.arange(DEGREE + 1))[:, None]
    panel = np.searchsorted(edges[1:-1], grid)
    basis = chebyshev.chebvander((grid - centre[panel]) / radius[panel], PANEL_NODES - 1)
    pieces = np.split(basis, np.searchsorted(panel, np.arange(1, len(centre))))
    return np.hstack([fit @ piece.T for fit, piece in zip(by_panel, pieces, strict=True)])


def in_blocks(function: Callable[[Array], Array], x: Array) -> Array:
    """Apply a function of a vector to `x` of any shape; the result may have leading axes."""
    flat = x.ravel()
    result = function(flat[:BLOCK])
    if flat.size > BLOCK:
        head, result = result, np.empty((*result.shape[:-1], flat.size))
        result[..., :BLOCK] = head
        for start in range(BLOCK, flat.size, BLOCK):
            result[..., start : start + BLOCK] = function(flat[start : start + BLOCK])
    return result.reshape(result.shape[:-1] + x.shape)
