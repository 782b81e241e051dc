"""Orthogonal polynomial trends."""

import copy
import re
from collections.abc import Iterator
from datetime import date, timedelta
from decimal import Decimal
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer, listing
from thurstone_glm._types import Array
from thurstone_glm.contrasts.base import Contrast
from thurstone_glm.contrasts.levels import Levels, as_numbers, check_unrepeated, is_named
from thurstone_glm.contrasts.rows import (
    Rows,
    as_fractions,
    lowest_terms,
    normalized,
    residual,
    without_rounding,
)

TRENDS = {1: "linear", 2: "quadratic", 3: "cubic", 4: "quartic", 5: "quintic"}
_AMOUNT = re.compile(r"([-+]?\d*[.,]?\d+)(\D*)")


class Polynomial(Contrast):
    """Orthogonal trends: linear, quadratic, cubic and so on.

    Each row is divided by the sum of its positive entries, so a trend is a difference of two
    weighted means, not a slope per unit.

    Parameters
    ----------
    scores : dict or sequence, optional
        Each level's place on the scale, by name or by position. Numbers, dates and durations are
        their own scores, and text in a stated order is evenly spaced. Text with no stated order
        is refused, since low/mid/high sorts as high/low/mid.
    degree : int, optional
        The highest trend; those above it are constrained to 0. The default is all.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Polynomial().matrix([1, 2, 8], integer=True)
               1  2   8
    sum        1  1   1
    linear    -8 -5  13
    quadratic  6 -7   1
    """

    _is_orthogonal = True

    def __init__(self, scores: Any = None, degree: int | None = None) -> None:
        if isinstance(scores, Real):
            raise ValueError(
                f"scores needs a number a level. For the highest trend, write degree={scores}."
            )
        self.scores = copy.copy(scores)
        self.degree = None if degree is None else check_integer("degree", degree)

    def _named_levels(self) -> list[Any] | None:
        return list(self.scores.keys()) if is_named(self.scores) else None

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        scores = _own_scores(levels) if self.scores is None else levels.align("scores", self.scores)
        check_unrepeated("score", scores.tolist())
        degree = self.degree or len(levels) - 1
        if degree >= len(levels):
            raise ValueError(
                f"degree={degree} needs {degree + 1} levels, and there are {len(levels)}: "
                f"{listing(levels.names)}. Lower the degree."
            )
        labels = [TRENDS.get(power, f"degree {power}") for power in range(1, degree + 1)]
        trends = _trends(_exact_scores(scores) if integer else scores, degree)
        rows = [*map(lowest_terms, labels, trends, strict=True)] if integer else [*trends]
        weights = np.array(rows).reshape(degree, len(levels))
        return Rows(labels, weights if integer else normalized(without_rounding(weights)))


def _own_scores(levels: Levels) -> Array:
    """The scores that the levels themselves imply."""
    names = levels.names
    kinds = set(map(type, names))
    if all(issubclass(kind, Real | Decimal | np.bool_) for kind in kinds):
        return as_numbers("Numeric levels", names)
    if all(issubclass(kind, date | timedelta | np.datetime64 | np.timedelta64) for kind in kinds):
        return np.array([pd.Timedelta(name - names[0]) / pd.Timedelta(days=1) for name in names])
    if kinds == {pd.Period}:
        return np.array([(name - names[0]).n for name in names], dtype=float)
    if levels.may_be_sorted_text:
        raise ValueError(
            f"A trend needs ordered levels, but the text levels {listing(names)} are in "
            "alphabetical order, as unordered text would be. Give each its place, as in "
            "Polynomial(scores={'low': 1, 'mid': 2, 'high': 3}), or use a numeric column."
        )
    if not levels.stated and _are_uneven_amounts(names):
        raise ValueError(
            f"The levels {listing(names)} are text, so a trend would space them evenly. Give "
            "their amounts, as in Polynomial(scores=[1, 2, 10]), or use a numeric column."
        )
    return np.arange(len(names), dtype=float)


def _are_uneven_amounts(names: tuple[Any, ...]) -> bool:
    """Whether the levels read as 1 mg, 2 mg and 10 mg do, which a file gives in that order."""
    found = [_AMOUNT.fullmatch(str(name)) for name in names]
    steps = np.diff([float(match[1].replace(",", ".")) for match in found if match])
    return all(found) and not np.allclose(steps, steps[:1], rtol=1e-6, atol=0)


def _exact_scores(scores: Array) -> Array:
    """Fractions in the scores' spacing, which may be simpler than they are, as for log doses."""
    spacing = (scores - scores[0]) / (np.ptp(scores) or 1)
    choices = as_fractions(scores), as_fractions(spacing)
    return np.array(min(choices, key=lambda choice: max(one.denominator for one in choice)))


def _trends(scores: Array, degree: int) -> Iterator[Array]:
    """Orthogonal polynomials with positive leading terms, in floats or in exact fractions."""
    centered = scores - scores.sum() / len(scores)
    basis, duals = np.empty((2, degree, len(scores)), scores.dtype)
    row = centered**0
    for known in range(1, degree + 1):
        basis[known - 1], duals[known - 1] = row, row / row.dot(row)
        row = residual(centered * row, basis[:known], duals[:known].T)
        row /= np.abs(row).max()
        yield row
