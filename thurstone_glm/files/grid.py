"""A file's cells as a rectangle of cleaned text, and the limits on its size."""

from typing import NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.files.cells import are_clean, clean

MOST_MEGABYTES = 100
MOST_CELLS = 50_000_000


class Grid(NamedTuple):
    """Cells as positions in `texts`, whose first is blank, and each row's line in the file."""

    codes: Array
    texts: Array
    lines: Array
    separator: str | None  # None in a workbook
    title: str = ""  # the worksheet's name


def check_size(size: int, verb: str = "is", times: int = 1) -> None:
    """Refuse more bytes than so many `times` the limit."""
    most_megabytes = times * MOST_MEGABYTES
    if size > most_megabytes * 10**6:
        raise ValueError(
            f"The file {verb} over the limit of {most_megabytes} MB. Save only the columns that "
            "the analysis needs, or counts in place of single trials."
        )


def check_shape(height: int, width: int) -> None:
    """Refuse a grid with too many cells."""
    if height * width > MOST_CELLS:
        raise ValueError(
            f"The file has {height:,} rows and {width:,} columns, over the limit of "
            f"{MOST_CELLS:,} cells. Delete what lies outside the table."
        )


def factorize(cells: Array) -> tuple[Array, Array]:
    """Each cell's place among the distinct texts. The top row is blank, to put "" first."""
    codes, distinct = pd.factorize(cells.ravel(order="F"))
    return codes.reshape(cells.shape, order="F")[1:], distinct


def cleaned(codes: Array, distinct: Array) -> tuple[Array, Array]:
    """Clean each distinct text once, and merge those that become the same."""
    if are_clean(distinct.tolist()):
        return codes, distinct
    merged, texts = pd.factorize(np.array([*map(clean, distinct)], dtype=object))
    return merged[codes], texts
