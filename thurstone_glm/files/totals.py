"""Finding the rows of totals, subtotals and means among the rows of data."""

import re
from collections.abc import Iterable

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.files.column import Column

_WORDS = ("total", "totaal", "sum", "gesamt", "all")
_WORD = rf"(sub-?|grand |over)?({'|'.join(_WORDS)})(s|e|me)?"
_MEANS = ("mean", "average", "avg")
_MEAN = re.compile(rf"(grand |overall |panel )?({'|'.join(_MEANS)})[.:]?", re.IGNORECASE)
_LABEL = re.compile(rf"{_WORD}:?|.+ (sub-?)?total|(sub-?)?total .+|{_MEAN.pattern}", re.IGNORECASE)


def find_totals(codes: Array, texts: Array, columns: Iterable[Column]) -> Array:
    """The rows that are called totals, or are last and have no label, and that hold sums.

    Total is also a brand, so every row with such a label must be a sum, or none is left out.
    A row that is called a mean must hold the means of all the rows, which must be above it.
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
    averaged = np.isin(codes[rows], [at for at in labels if _MEAN.fullmatch(texts[at])]).any(axis=1)
    data = np.flatnonzero(~called)
    if averaged.any():
        at_foot = rows > (data[-1] if len(data) > 1 else len(codes))
        sums = np.where(averaged, at_foot & _are_means(given, values[data]), sums)
    doubted = np.isin(codes[rows], codes[rows][labelled & ~sums[:, None]])
    called[rows] = sums & ~doubted.any(axis=1)
    return called


def _are_means(given: Array, values: Array) -> Array:
    """The rows of `given` whose numbers are the means of `values`, as a cell would show them."""
    means = np.nansum(values, axis=0) / np.maximum(np.isfinite(values).sum(axis=0), 1)
    near = np.abs(given - means) <= np.where(given == np.rint(given), 0.5, 0.051)
    return np.asarray(near.any(axis=1) & (near | np.isnan(given)).all(axis=1))


def _total_labels(texts: Array) -> list[int]:
    """The places of the texts that may name a total or a mean."""
    letters = "".join(texts.tolist()).encode().translate(None, b"0123456789.").lower()
    if not any(word.encode() in letters for word in _WORDS + _MEANS):
        return []
    return [at for at, text in enumerate(texts) if _LABEL.fullmatch(text)]
