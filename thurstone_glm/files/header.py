"""Finding a table's header below titles and notes."""

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.files.cells import is_answer, is_missing, is_number
from thurstone_glm.files.grid import Grid
from thurstone_glm.files.names import is_usual_name

_ROWS_EXAMINED = 100


def find_header(grid: Grid, rows: Array) -> int:
    """Which of `rows`, the grid's rows that are not blank, holds the columns' names.

    It is the first that is as full as the table, unless a neighbour has names where it has not.
    """
    rows = rows[:_ROWS_EXAMINED]
    codes = grid.codes[rows]
    codes = codes[:, codes.any(axis=0)]
    # The first column is not counted: it holds the titles, and its own name may be blank.
    fullness = np.count_nonzero(codes[:, 1:], axis=1)
    if not fullness.any():
        found = [at for at, code in enumerate(codes[:5, 0]) if is_usual_name(grid.texts[code])]
        return found[0] if found and not is_answer(grid.texts[codes[found[0], 0]]) else 0
    usual = np.sort(fullness[fullness > 0])
    first = int(np.argmax(fullness >= usual[len(usual) // 2]))
    cells = grid.texts[codes]

    # A title with separators in it can be as full as the table.
    for at in range(first + 1, min(first + 8, len(rows) - 1)):
        if (codes[at] == codes[first]).all():
            break
        likely = rows[at] > rows[at - 1] + 1 or _usual_names(cells[at])
        if likely and fullness[at] >= fullness[at + 1] > 0 and _heads(cells[at], cells[at + 1 :]):
            return at
        if fullness[at] >= fullness[first] > 1 and any(map(is_number, set(cells[at]))):
            break
    # And a header is less full than the table if a column has no name.
    above = first - 1
    if first and fullness[above] and not _heads(cells[first], cells[first + 1 :]):
        return above if _usual_names(cells[above]) > _usual_names(cells[first]) else first
    return first


def is_data_row(grid: Grid, rows: Array) -> bool:
    """Whether the first of `rows` has no usual names, but an answer that comes again below it."""
    head, below = grid.codes[rows[0]], grid.codes[rows[1:_ROWS_EXAMINED]]
    names = grid.texts[head]
    same = below == head
    if np.count_nonzero(head) > 1:
        same = same[~same.all(axis=1)]  # a header may be repeated whole
    again = [name.casefold() for name in names[same.any(axis=0)] if name]
    answers = set(filter(is_answer, again))
    if answers and sum(map(is_number, names)) > 1:  # as judges 1, 2 and 3 are
        answers -= {"0", "1"}
    suspect = answers - {"correct", "y"} or (answers and not all(map(is_answer, again)))
    return bool(suspect) and not _usual_names(names)


def _usual_names(row: Array) -> int:
    return sum(is_usual_name(cell) and not is_answer(cell) for cell in set(row))


def _heads(row: Array, below: Array) -> bool:
    """Whether a row has distinct words, found nowhere under them, above numbers or answers."""
    filled = np.flatnonzero(row != "")
    names = row[filled].tolist()
    if len(set(names)) < len(names) or any(is_number(name) or is_missing(name) for name in names):
        return False
    over_data = False
    for name, column in zip(names, below[:, filled].T, strict=True):
        values = [cell for cell in column[:10] if not is_missing(cell)]
        if name in column and not is_answer(name):
            return False
        over_data |= bool(values) and (
            all(map(is_number, values)) or (all(map(is_answer, values)) and not is_answer(name))
        )
    return over_data
