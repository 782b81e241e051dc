"""Labels and tables, built quickly.

pandas takes longer to index a few names, or to sort out a few columns, than a small model takes
to fit. These give the same objects as its constructors.
"""

from collections.abc import Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import pandas as pd
from pandas.api.internals import create_dataframe_from_blocks


def text_index(names: Iterable[str]) -> pd.Index:
    """An index of these names, which is the caller's to change."""
    return _kept_index(*names).copy(deep=True)


@lru_cache(maxsize=64, typed=True)
def _kept_index(*names: str) -> pd.Index:
    return pd.Index(names, tupleize_cols=False)


def new_table(columns: Mapping[str, Any], index: pd.Index) -> pd.DataFrame:
    """A table with copies of these columns, each of which has the rows' values in order."""
    blocks = [(_block(values), np.array([place])) for place, values in enumerate(columns.values())]
    assert all(block.shape[-1] == len(index) for block, _ in blocks)  # pandas does not check
    return create_dataframe_from_blocks(blocks, index.view(), text_index(columns))


def _block(values: Any) -> Any:
    if isinstance(values, np.ndarray) and values.dtype.kind == "U":
        values = _kept_index(*values.tolist())
    elif isinstance(values, np.ndarray) and values.dtype.kind in "biuf":
        return values[None].copy()
    elif not isinstance(values, pd.Series):
        values = pd.Series(values, copy=False)
    numpy = isinstance(values.dtype, np.dtype)
    return values.to_numpy(copy=True)[None] if numpy else values.array.copy()
