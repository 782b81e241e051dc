"""Names for the conditions that a design tells apart."""

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.design.matrix import Design


def label_rows(table: pd.DataFrame) -> list[str]:
    """Each row's values, as one label."""
    return [", ".join(map(_text, row)) for row in table.itertuples(index=False)]


def _text(value: object) -> str:
    return f"{value:.10g}" if isinstance(value, float) else str(value)


def conditions(design: Design | None, count: int | None = None) -> tuple[Array, list[str]]:
    """The design's first `count` cells, ordered by their variables' values, which label them."""
    if design is None or not design.variables:
        return np.zeros(1, dtype=int), ["all"]
    codes, first = design.groups.codes, design.groups.first[:count]
    rows = np.flatnonzero(codes < len(first))
    values = {name: pd.factorize(design.table[name])[0] for name in design.variables}
    telling = [name for name, own in values.items() if (own[rows] == own[first[codes[rows]]]).all()]
    telling = telling or design.variables
    table = design.table[telling].iloc[first].reset_index(drop=True).sort_values(telling)
    return table.index.to_numpy(), label_rows(table)
