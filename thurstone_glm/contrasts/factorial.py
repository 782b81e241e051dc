"""Main effects and interactions over the cells of a crossed design."""

import math
import re
from collections.abc import Iterator
from functools import cached_property, reduce
from itertools import combinations, product
from numbers import Integral
from typing import Any

import numpy as np

from thurstone_glm._checks import check_integer, listing
from thurstone_glm._types import Array
from thurstone_glm.contrasts.base import Contrast, as_contrast
from thurstone_glm.contrasts.levels import Levels
from thurstone_glm.contrasts.rows import Rows, in_level_order, mean_row
from thurstone_glm.contrasts.simple import Helmert

SEPARATORS = ("_", "-", ":", "/", ".", " ", ",", ", ", "")


class Factorial(Contrast):
    """The main effects and interactions of a factor whose levels are the cells of a crossing.

    Each effect is a difference of means, so a 2 × 2 interaction is half the difference of
    differences. patsy's ``a * b`` gives the whole of it.

    Parameters
    ----------
    *unnamed, **factors
        Each crossed factor as a list of its levels or as their number, coded by
        :class:`Helmert`; or as a pair of that and a contrast. Unnamed factors are called
        ``f1``, ``f2`` and so on.
    cells : sequence, optional
        The levels in crossing order, with the last factor changing fastest. Without it, factors
        given as lists are matched to levels that join their names, such as ``"low_whole"`` or
        ``("low", "whole")``. If any factor is given as a number, the levels are taken in order.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> recipe = tg.Factorial(sugar=["hi", "lo"], fat=["hi", "lo"], cells=["A", "B", "C", "D"])
    >>> recipe.matrix(["A", "B", "C", "D"], integer=True)
                                 A  B  C  D
    sum                          1  1  1  1
    sugar(hi - lo)               1  1 -1 -1
    fat(hi - lo)                 1 -1  1 -1
    sugar(hi - lo):fat(hi - lo)  1 -1 -1  1
    """

    def __init__(self, *unnamed: Any, cells: Any = None, **factors: Any) -> None:
        given = [(f"f{i}", factor) for i, factor in enumerate(unnamed, 1)] + list(factors.items())
        if len(given) < 2:
            raise ValueError(
                "A Factorial crosses two or more factors, as in Factorial(2, 3) or "
                "Factorial(sugar=['low', 'high'], dose=([1, 2, 8], Polynomial))."
            )
        self.factors = dict(given)
        self.cells = None if cells is None else list(Levels(cells).names)
        self._factors = [_Factor(name, factor) for name, factor in given]
        self._is_orthogonal = all(factor.contrast._is_orthogonal for factor in self._factors)

    def _named_levels(self) -> list[Any] | None:
        return self.cells

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        positions = self._cell_positions(levels)
        crossed = self._cross(integer) if integer else self._crossed
        return Rows(crossed.labels, in_level_order(crossed.weights, positions))

    @cached_property
    def _crossed(self) -> Rows:
        return self._cross(False)

    def _cross(self, integer: bool) -> Rows:
        """The effects over the cells in crossing order, which the levels do not change."""
        means = [mean_row(factor.levels, integer).weights for factor in self._factors]
        effects = [factor.effects(integer) for factor in self._factors]
        labels, blocks = [], []
        for term in _terms(len(effects)):
            parts = [effects[i].weights if i in term else mean for i, mean in enumerate(means)]
            labels += [":".join(names) for names in product(*[effects[i].labels for i in term])]
            # Each further difference doubles the sum of the positive weights.
            blocks.append(reduce(_kron, parts) / (1 if integer else 2 ** (len(term) - 1)))
        return Rows(labels, np.concatenate(blocks))

    def _cell_positions(self, levels: Levels) -> list[int]:
        """Where each cell, in crossing order, stands among the levels."""
        shape = [len(factor.levels) for factor in self._factors]
        found = levels.names if self.cells is None else self.cells
        if len(found) != math.prod(shape):
            raise ValueError(
                f"A {' × '.join(map(str, shape))} Factorial has {math.prod(shape)} cells, not "
                f"{len(found)}: {listing(found)}. Put any other levels beside it in a Tree."
            )
        if self.cells is not None:
            return levels.permutation("cells", self.cells)
        if any(factor.counted for factor in self._factors):
            if not _numbers_out_of_order(levels):
                return list(range(len(levels)))
        else:
            crossing: list[Any] = list(product(*(factor.levels.names for factor in self._factors)))
            joined = ([mark.join(map(str, cell)) for cell in crossing] for mark in SEPARATORS)
            for cells in [crossing, *joined]:
                if set(cells) == set(levels.names):
                    return levels.positions(cells)
        raise ValueError(
            f"It is unclear which cell of the Factorial each of {listing(levels.names)} is. "
            "List them as cells=[...], with the last factor changing fastest."
        )


class _Factor:
    """One of the crossed factors."""

    def __init__(self, name: str, given: Any) -> None:
        is_pair = isinstance(given, tuple | list) and len(given) == 2
        contrast = as_contrast(given[1]) if is_pair else None
        levels = given if contrast is None else given[0]
        self.name = name
        self.contrast = contrast or Helmert()
        self.counted = isinstance(levels, Integral)
        if self.counted:
            levels = range(1, check_integer(f"The number of levels of {name}", levels, 2) + 1)
        self.levels = Levels(levels, stated=True)

    def effects(self, integer: bool) -> Rows:
        effects = self.contrast._effects(self.levels, integer)
        if not self.contrast._is_orthogonal:
            effects.check_contrasts(f"In a Factorial the rows of {self.name} must sum to 0")
        return Rows([f"{self.name}({label})" for label in effects.labels], effects.weights)


def _kron(first: Array, second: Array) -> Array:
    """np.kron of two matrices, in a fifth of its time."""
    shape = len(first) * len(second), first.shape[1] * second.shape[1]
    return (first[:, None, :, None] * second[:, None]).reshape(shape)


def _terms(count: int) -> Iterator[tuple[int, ...]]:
    """The factors of each main effect, then of each interaction by its order."""
    for order in range(1, count + 1):
        yield from combinations(range(count), order)


def _numbers_out_of_order(levels: Levels) -> bool:
    """Whether sorting text has put the likes of S10 before S2."""
    if not levels.may_be_sorted_text:
        return False
    padded = [re.sub(r"\d+", lambda run: run[0].zfill(20), str(name)) for name in levels.names]
    return padded != sorted(padded)
