"""What every contrast offers, and its two methods for patsy."""

import copy
from abc import ABC, abstractmethod
from typing import Any

import numpy as np
import pandas as pd
import patsy
import patsy.builtins

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.contrasts.levels import Levels, is_named
from thurstone_glm.contrasts.rows import (
    ROUNDING,
    Rows,
    coding_beside_intercept,
    describe,
    mean_row,
    normalized,
    orthogonal_inverse,
    rescaled,
    residual,
    right_inverse,
    without_rounding,
)


class Contrast(ABC):
    """A model matrix M for a factor: a row an effect, a column a level.

    Inside ``C(factor, contrast)`` each coefficient is exactly its row of M times the levels'
    values, also where M is not orthogonal and the data are unbalanced. Under ``0 + C(...)`` every
    row is a coefficient; otherwise the intercept stands for the mean.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Helmert().matrix(["A", "B", "C"], integer=True)
                    A  B  C
    sum             1  1  1
    A - mean(B, C)  2 -1 -1
    B - C           0  1 -1
    """

    _order_is_stated = False
    # Whether the effects are, by construction, orthogonal to one another and to the mean.
    _is_orthogonal = False

    @abstractmethod
    def _effects(self, levels: Levels, integer: bool) -> Rows:
        """The rows of M other than the mean."""

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        """All the rows of M."""
        return mean_row(levels, integer) + self._effects(levels, integer)

    def _coding(self, levels: Levels) -> tuple[Array, list[str]]:
        """The design's columns beside an intercept, and their labels."""
        if not self._is_orthogonal:
            return coding_beside_intercept(self._rows(levels, False))
        effects = self._effects(levels, False)
        return orthogonal_inverse(effects.weights), effects.labels

    def _named_levels(self) -> list[Any] | None:
        """The levels that the contrast names, or None if it takes any."""
        return None

    def _levels(self, levels: Any) -> Levels:
        return Levels(levels, self._order_is_stated)

    def matrix(self, levels: Any, integer: bool = False) -> pd.DataFrame:
        """The labelled matrix M, a row an effect and a column a level.

        Parameters
        ----------
        levels : sequence or pandas.Categorical
            The factor's levels, in order.
        integer : bool
            Give each row as the smallest whole numbers, with the sum in place of the mean.

        Returns
        -------
        pandas.DataFrame
        """
        levels = self._levels(levels)
        table = self._rows(levels, integer).frame(levels)
        return table.astype(np.int64) if integer else table

    def effects(self, levels: Any) -> pd.DataFrame:
        """The rows of :meth:`matrix` other than the mean or sum of all levels."""
        levels = self._levels(levels)
        return self._effects(levels, False).frame(levels)

    def nonorthogonal_pairs(self, levels: Any) -> list[tuple[str, str]]:
        """The pairs of rows whose products do not sum to 0; none if M is orthogonal.

        Examples
        --------
        >>> import thurstone_glm as tg
        >>> tg.Baseline().nonorthogonal_pairs(["A", "B", "C"])
        [('B - A', 'C - A')]
        """
        return self._rows(self._levels(levels), False).nonorthogonal_pairs()

    def complete(self) -> Contrast:
        """Add orthogonal rows until there is one a level. The rows given must be orthogonal.

        Examples
        --------
        >>> import thurstone_glm as tg
        >>> tg.ModelMatrix([[1, 0, -1]]).complete().matrix(["A", "B", "C"], integer=True)
                        A  B  C
        sum             1  1  1
        A - C           1  0 -1
        mean(A, C) - B  1 -2  1
        """
        return Completed(self)

    def centered(self, sizes: Any) -> Contrast:
        """Centre the coding by cell size, so that the intercept is the size-weighted mean.

        The other rows keep their meaning. In an interaction, the other factor's effects are
        averaged over this one with the same weights.

        Parameters
        ----------
        sizes : dict, pandas.Series or sequence
            The size of each level, by name or by position.

        Examples
        --------
        >>> import thurstone_glm as tg
        >>> tg.Helmert().centered({"A": 30, "B": 10}).matrix(["A", "B"])
                          A     B
        weighted mean  0.75  0.25
        A - B          1.00 -1.00
        """
        return Centered(self, sizes)

    def code_with_intercept(self, levels: Any) -> patsy.ContrastMatrix:
        """For patsy, where the factor supplies the constant: a column for every row of M."""
        rows = self._rows(self._levels(levels), False)
        invert = orthogonal_inverse if self._is_orthogonal else right_inverse
        return _for_patsy(invert(rows.weights), rows.labels)

    def code_without_intercept(self, levels: Any) -> patsy.ContrastMatrix:
        """For patsy, where the model has a constant already: no column for the mean."""
        return _for_patsy(*self._coding(self._levels(levels)))

    def __repr__(self) -> str:
        given = (
            f"{name}={value!r}"
            for name, value in vars(self).items()
            if not name.startswith("_") and value is not None
        )
        return f"{type(self).__name__}({', '.join(given)})"


class WholeMatrix(Contrast):
    """A contrast that gives every row of M, and so may have another mean or none."""

    @abstractmethod
    def _rows(self, levels: Levels, integer: bool) -> Rows: ...

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        rows = self._rows(levels, integer)
        return rows.select(~rows.is_mean)


class Completed(WholeMatrix):
    """A contrast with the orthogonal rows that it leaves out."""

    def __init__(self, contrast: Contrast) -> None:
        self.contrast = contrast

    def _named_levels(self) -> list[Any] | None:
        return self.contrast._named_levels()

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        rows = self.contrast._rows(levels, integer)
        if pairs := rows.nonorthogonal_pairs():
            raise ValueError(
                f"These pairs of rows are not orthogonal: {listing(pairs)}. "
                "Change or remove one of each pair to complete the set."
            )
        if rows.is_contrast.all():
            rows = mean_row(levels, integer) + rows
        for one_level in np.eye(len(levels)):
            rest = residual(one_level, rows.weights, orthogonal_inverse(rows.weights))
            if np.linalg.norm(rest) > ROUNDING:
                row = normalized(without_rounding(rest))[None]
                rows += rescaled(Rows(describe(row, levels), row), integer)
        return rows


class Centered(WholeMatrix):
    """A contrast whose mean is weighted by the levels' sizes."""

    def __init__(self, contrast: Contrast, sizes: Any) -> None:
        self.contrast = contrast
        self.sizes = copy.copy(sizes)

    def _named_levels(self) -> list[Any] | None:
        return self.contrast._named_levels()

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        sizes = self.sizes
        if is_named(sizes):  # value_counts() lists a Categorical's unused levels too
            sizes = {
                name: size for name, size in sizes.items() if name in levels.names or size != 0
            }
        sizes = levels.align("sizes", sizes)
        if (sizes <= 0).any():
            raise ValueError(f"sizes must all be above 0, not {listing(sizes)}.")
        effects = self.contrast._effects(levels, integer)
        effects.check_contrasts("Only rows that sum to 0 can be centred")
        label = "weighted sum" if integer else "weighted mean"
        return rescaled(Rows([label], normalized(sizes)[None]), integer) + effects

    def code_with_intercept(self, levels: Any) -> patsy.ContrastMatrix:
        # With rows left out, pinv(M) would let the sizes shape the fitted values.
        rows = self._rows(self._levels(levels), False)
        effects = right_inverse(rows.weights[1:])
        centered = effects - rows.weights[0] @ effects
        return _for_patsy(np.column_stack([np.ones(len(centered)), centered]), rows.labels)


def _for_patsy(coding: Array, labels: list[str]) -> patsy.ContrastMatrix:
    return patsy.ContrastMatrix(coding, [f"[{label}]" for label in labels])


def as_contrast(value: Any) -> Contrast | None:
    """The contrast that `value`, a class or an instance, stands for; None for anything else."""
    if isinstance(value, type) and issubclass(value, Contrast):
        return value()
    return value if isinstance(value, Contrast) else None


def categorical(data: Any, contrast: Any = None, levels: Any = None) -> Any:
    """patsy's ``C``, which also tells a contrast whether the order of the levels was stated.

    patsy hands a contrast only a tuple, in which a stated order that happens to be alphabetical
    looks like sorted text.
    """
    ours = as_contrast(contrast)
    ordered = getattr(getattr(data, "dtype", None), "ordered", False)
    if ours is not None and (ordered or levels is not None):
        contrast = copy.copy(ours)
        contrast._order_is_stated = True
    return patsy.builtins.C(data, contrast, levels)
