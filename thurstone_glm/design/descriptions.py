"""patsy's descriptions of recent formulas, which fits in a loop would ask for again and again."""

from collections.abc import Callable, Hashable, Mapping
from types import ModuleType
from typing import Any

import pandas as pd
from patsy import DesignInfo

from thurstone_glm.design import terms

_MOST_KEPT = 32
_MOST_LEVELS = 100  # a description holds a matrix of levels × levels
_kept: dict[Hashable, DesignInfo] = {}


def description_key(
    formula: str,
    uses: Mapping[str, list[str]],
    columns: Mapping[str, pd.Series],
    names: Mapping[str, Any],
) -> Hashable | None:
    """All that the description depends on; None if it might depend on more, or would be large.

    `uses` has the columns in each expression, and `names` the other things that they name. The
    expressions must be rowwise, or a coding's arguments could depend on the data.
    """
    ours = all(
        isinstance(value, ModuleType) and value.__name__.partition(".")[0] == "thurstone_glm"
        for value in names.values()
    )
    if not (ours and all(map(terms.is_plain, uses))):
        return None
    factors = {used[0] for code, used in uses.items() if terms.column_of(code) is None}
    kinds = []
    for name, column in columns.items():
        dtype = column.dtype
        if isinstance(dtype, pd.CategoricalDtype):
            kind, levels = (dtype.ordered, dtype.categories.dtype), dtype.categories.tolist()
        else:
            covariate = dtype.kind in "iuf" and name not in factors
            kind, levels = (False, dtype), [] if covariate else column.unique().tolist()
        if len(levels) > _MOST_LEVELS:
            return None
        # As text, since 1, 1.0 and True are equal but name their coefficients differently.
        kinds.append((name, dtype.kind, kind, repr(levels)))
    return formula, *(value.__name__ for value in names.values()), *kinds


def remembered(key: Hashable | None, describe: Callable[[], DesignInfo]) -> DesignInfo:
    """The description that has this key, made only if it is not kept."""
    if key is None:
        return describe()
    if (info := _kept.get(key)) is None:
        if len(_kept) >= _MOST_KEPT:
            _kept.clear()
        info = _kept[key] = describe()
    return info
