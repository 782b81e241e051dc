"""A random term's levels and model matrix, for the fitted rows and for new ones."""

from collections.abc import Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame, encode, with_spellings
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.design.random_effects import RandomTerm
from thurstone_glm.design.study import Study


class RandomDesign(NamedTuple):
    """Row i gains ``matrix[i] @ effects[codes[i]]``, where each level has its own effects.

    For `RandomDesign.of`, build the study with each term's `effects` among its formulas and
    its `factors` among its columns.
    """

    levels: pd.Index  # sorted, and named after the columns of groups
    codes: Array
    columns: list[str]
    matrix: Array
    correlated: bool = True
    design: Design | None = None

    @classmethod
    def of(cls, term: RandomTerm, study: Study) -> RandomDesign:
        """A term of a formula, over the usable rows of a table."""
        levels, codes = number_levels({name: study.frame[name] for name in term.factors})
        design = study.design(term.effects)
        return cls(levels, codes, design.columns, design.matrix, term.correlated, design)

    @property
    def group(self) -> str:
        """The group's name: its columns' names joined by colons."""
        return ":".join(map(str, self.levels.names))

    def codes_of(self, data: Any) -> Array:
        """The levels of new rows: −1 where the group is missing or not given."""
        names = list(self.levels.names)
        table = with_spellings(as_frame(data), names)
        if not all(name in table.columns for name in names):
            return np.full(len(table), -1)
        columns, gaps = zip(*(encode(table[name]) for name in names), strict=True)
        labels = pd.MultiIndex.from_arrays(columns) if len(names) > 1 else pd.Index(columns[0])
        codes, missing = self.levels.get_indexer(labels), np.any(gaps, axis=0)
        if (strangers := (codes < 0) & ~missing).any():
            error = unknown(f"level of {self.group!r}:", labels[strangers.argmax()], self.levels)
            raise ValueError(f"{error} For a new one, leave its {self.group} out.")
        return np.where(missing, -1, codes)


def number_levels(columns: Mapping[str, Any]) -> tuple[pd.Index, Array]:
    """The sorted combinations of these columns' values that occur, and each row's position."""
    numbered = [pd.factorize(column, sort=True) for column in columns.values()]
    values = [pd.Index(np.asarray(found)) for _, found in numbered]
    if len(columns) == 1:
        return values[0].set_names(list(columns)), numbered[0][0]
    alike = group_rows((codes for codes, _ in numbered), len(numbered[0][0]))
    combinations = np.array([codes[alike.first] for codes, _ in numbered])
    order = np.lexsort(combinations[::-1])
    levels = pd.MultiIndex(values, combinations[:, order], names=list(columns))
    return levels, np.argsort(order)[alike.codes]
