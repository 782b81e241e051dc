"""Labels and tables.

pandas takes longer to index a few names, or to sort out a few columns, than a small model takes
to fit. `text_index` and `new_table` give the same objects as its constructors, sooner.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks
from pandas.api.types import infer_dtype

_MOST_NAMES_KEPT = 1000


def text_index(names: Iterable[str]) -> pd.Index:
    """An index of these names. It shares their hash table with others, but not its own name."""
    names = tuple(names)
    return (_index if len(names) <= _MOST_NAMES_KEPT else _index.__wrapped__)(*names).view()


@lru_cache(maxsize=128, typed=True)
def _index(*names: str) -> pd.Index:
    return pd.Index(names, tupleize_cols=False)


def by_label(values: Any, labels: Any) -> Any:
    """A Series in the order of `labels`, if it has just these; anything else as it is."""
    if not isinstance(values, pd.Series) or values.index.tolist() == list(labels):
        return values
    return values.loc[labels] if set(values.index) == set(labels) else values


def new_table(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """A table with copies of these columns, each of which has the rows' values in order."""
    blocks = [(_block(values), np.array([place])) for place, values in enumerate(columns.values())]
    assert all(block.shape[-1] == len(index) for block, _ in blocks)  # pandas does not check
    return create_dataframe_from_blocks(blocks, index.view(), text_index(columns))


def _block(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values[None].copy()
    if isinstance(values, np.ndarray) and infer_dtype(values, skipna=False) == "string":
        values = text_index(values.tolist())
    elif not isinstance(values, pd.Series):
        values = pd.Series(values, copy=False)
    numpy = isinstance(values.dtype, np.dtype)
    return values.to_numpy(copy=True)[None] if numpy else values.array.copy()
