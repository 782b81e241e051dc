"""A factor's levels, and matching what users type to them."""

from collections import Counter
from collections.abc import Collection, Iterable, Mapping, Set
from itertools import count
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing, unknown
from thurstone_glm._types import Array


def check_unrepeated(kind: str, names: Collection[Any]) -> None:
    """Refuse names that occur more than once."""
    if len(set(names)) < len(names):
        repeated = [name for name, times in Counter(names).items() if times > 1]
        raise ValueError(f"The {kind} {listing(repeated)} is repeated. Name each {kind} once.")


def is_named(values: Any) -> bool:
    """Whether `values` are keyed by name rather than by position."""
    return isinstance(values, Mapping | pd.Series)


def as_numbers(what: str, values: Any) -> Array:
    """Return a flat list of finite numbers as an array."""
    try:
        numbers = np.array(values, dtype=float)
    except TypeError, ValueError:
        numbers = np.array(np.nan)
    if numbers.ndim != 1 or not np.isfinite(numbers).all():
        raise ValueError(f"{what} must be finite numbers, one a level, not {values!r}.")
    return numbers


class Levels:
    """The levels in order, and whether that order is known to be the user's own.

    A pandas Categorical stands for its categories.
    """

    def __init__(self, levels: Any, stated: bool = False) -> None:
        if not isinstance(levels, tuple):
            dtype = getattr(levels, "dtype", None)
            if isinstance(dtype, pd.CategoricalDtype):
                levels, stated = dtype.categories, stated or bool(dtype.ordered)
            if isinstance(levels, str | Set) or not isinstance(levels, Iterable):
                raise ValueError(f"levels must be a list such as ['A', 'B', 'C'], not {levels!r}.")
        self.names, self.stated = tuple(levels), stated
        if not self.names:
            raise ValueError("A factor needs at least one level, and this has none.")
        check_unrepeated("level", self.names)
        self.texts = [f"{name!s}" for name in self.names]

    def __len__(self) -> int:
        return len(self.names)

    @property
    def may_be_sorted_text(self) -> bool:
        """Whether the order could be just the alphabet's, which patsy and pandas fall back on."""
        text = [name for name in self.names if isinstance(name, str)]
        return not self.stated and bool(text) and text == sorted(text)

    def positions(self, names: Iterable[Any]) -> list[int]:
        """Where each of `names` stands among the levels."""
        names = list(names)
        check_unrepeated("level", names)
        position = dict(zip(self.names, count()))
        try:
            return [position[name] for name in names]
        except KeyError as error:
            raise unknown("level", error.args[0], self.names) from None

    def permutation(self, what: str, names: Iterable[Any]) -> list[int]:
        """The positions of `names`, which must be exactly the levels, in any order."""
        found = self.positions(names)
        if len(found) < len(self.names):
            missing = [name for i, name in enumerate(self.names) if i not in found]
            raise ValueError(
                f"{what} must name every level, but {listing(missing)} is missing. "
                "Add it, or drop it from the data."
            )
        return found

    def align(self, what: str, values: Any, *, partial: bool = False) -> Array:
        """One number a level, given by position or by name; if `partial`, the unnamed get 0."""
        if not is_named(values):
            numbers = as_numbers(what, values)
            if len(numbers) != len(self):
                raise ValueError(
                    f"{what} has the wrong width: {len(numbers)} values for the {len(self)} "
                    f"levels {listing(self.names)}. Give one value a level."
                )
            return numbers
        found = self.positions(values.keys()) if partial else self.permutation(what, values.keys())
        numbers = np.zeros(len(self))
        numbers[found] = as_numbers(what, [value for _, value in values.items()])
        return numbers
