"""Finding the rows of totals and subtotals among the rows of data."""

import re
from collections.abc import Iterable

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.files.column import Column

_WORDS = ("total", "totaal", "sum", "gesamt", "all")
_WORD = rf"(sub-?|grand |over)?({'|'.join(_WORDS)})(s|e|me)?"
_LABEL = re.compile(rf"{_WORD}:?|.+ (sub-?)?total|(sub-?)?total .+", re.IGNORECASE)


def find_totals(codes: Array, texts: Array, columns: Iterable[Column]) -> Array:
    """The rows that are called totals, or are last and have no label, and that hold sums.

    Total is also a brand, so every row with such a label must be a sum, or none is left out.
    """
    labels = _total_labels(texts)
    called: Array = np.zeros(len(codes), bool)
    if len(codes) < 3 or (codes[-1, 0] and not labels):
        return called
    called |= np.isin(codes, labels).any(axis=1)
    values = np.column_stack([column.values[column.codes] for column in columns])
    called[-1] |= not codes[-1, 0] and np.isfinite(values[-1]).sum() == np.count_nonzero(codes[-1])
    rows = np.flatnonzero(called)
    given, others = values[rows], np.where(called[:, None], 0, np.nan_to_num(values))
    above = others.cumsum(axis=0)[rows]
    of_above = np.isclose(given, [above, np.diff(above, axis=0, prepend=0)]).any(axis=0)
    of_all = np.isclose(given, others.sum(axis=0))
    # One number can be a sum by chance, so two must be, unless it stands alone or at the foot.
    labelled = np.isin(codes[rows], labels)
    alone = (np.isfinite(given).sum(axis=1) == 1) | (rows == len(codes) - 1)
    least = np.where(labelled.any(axis=1) & alone & (rows > 1), 1, 2)
    sums = (of_above & (given > 0)).sum(axis=1) >= least
    sums |= (of_all & (given > 0)).sum(axis=1) > 1
    doubted = np.isin(codes[rows], codes[rows][labelled & ~sums[:, None]])
    called[rows] = sums & ~doubted.any(axis=1)
    return called


def _total_labels(texts: Array) -> list[int]:
    """The places of the texts that may name a total."""
    letters = "".join(texts.tolist()).encode().translate(None, b"0123456789.").lower()
    if not any(word.encode() in letters for word in _WORDS):
        return []
    return [at for at, text in enumerate(texts) if _LABEL.fullmatch(text)]
