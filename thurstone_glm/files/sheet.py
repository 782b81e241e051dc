"""The table in a file: its rows of data, and its columns by name."""

from collections import defaultdict
from collections.abc import Iterator, Sequence
from os import PathLike
from pathlib import Path

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_integer, listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.files import cells, workbook
from thurstone_glm.files.column import Column
from thurstone_glm.files.delimited import text_grid
from thurstone_glm.files.grid import MOST_MEGABYTES, Grid, check_size
from thurstone_glm.files.header import find_header, is_data_row
from thurstone_glm.files.totals import find_totals

REPEATED_HEADER = "a repeated header"


def open_sheet(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
    encoding: str | None = None,
) -> Sheet:
    """The one table in a file. The options are those of `read_table`."""
    if not isinstance(path, str | PathLike):
        raise ValueError(f"path must be a file's name, not {type(path).__name__}.")
    if decimal is not None:
        check_choice("decimal mark", decimal, cells.NUMBER)
    content = _read_bytes(Path(path).expanduser())
    if content.startswith(workbook.SIGNATURES):
        grids = workbook.workbook_grids(content, None if sheet is None else str(sheet))
    elif sheet is not None:
        raise ValueError("The file is text, which has no sheets; leave out sheet=.")
    else:
        grids = [text_grid(content, separator, encoding)] if len(content) > 3 else []
    grids = [grid for grid in grids if grid.codes.any()]
    if not grids:
        raise ValueError("The file is empty: it has no rows.")
    tables = [grid for grid in grids if _is_table(grid)] if len(grids) > 1 else grids
    if len(tables) != 1:
        raise ValueError(
            f"The workbook has several sheets: {listing(grid.title for grid in tables or grids)}. "
            "Name the one to read with sheet=."
        )
    return Sheet(tables[0], header, decimal)


def _read_bytes(path: Path) -> bytes:
    with path.open("rb") as file:
        check_size(path.stat().st_size)
        # A pipe has no size until it is read.
        content = file.read(-1 if path.is_file() else MOST_MEGABYTES * 10**6 + 1)
    check_size(len(content))
    return content


def _is_table(grid: Grid) -> bool:
    """Whether a worksheet is more than a page of notes."""
    data = np.array([cells.is_data(text) for text in grid.texts])
    wide = np.count_nonzero(grid.codes, axis=1) > 1
    return bool(wide.sum() > 1 and (data[grid.codes[wide]].any() or wide.sum() > 10))


class Sheet:
    """The rows under a grid's header.

    Attributes
    ----------
    names : list of str
        The columns' names.
    lines : ndarray
        Each row's line in the file.
    dropped : dict
        Why each line under the header that is neither blank nor data was left out.
    """

    def __init__(self, grid: Grid, header: int | None, decimal: str | None) -> None:
        self.grid, self._decimal = grid, decimal
        rows = np.flatnonzero(grid.codes.any(axis=1))
        if header is None:
            at = find_header(grid, rows)
            if is_data_row(grid, rows[at:]):
                line = grid.lines[rows[at]]
                raise ValueError(
                    f"Line {line} looks like data, not the columns' names. Add a line of names "
                    f"above it, or if these are the names, give header={line}."
                )
        else:
            at = int(np.searchsorted(grid.lines[rows], check_integer("header", header)))
            if at == len(rows) or grid.lines[rows[at]] != header:
                raise ValueError(f"Line {header} is blank. Give header= the line of the names.")
        head, rows = grid.codes[rows[at]], rows[at + 1 :]
        if not len(rows):
            raise ValueError("The file has no rows of data under its header.")
        body, self.lines = _take_rows(grid.codes, rows), grid.lines[rows]
        self._refuse_overflow(head, body)
        used = np.flatnonzero((head > 0) | body.any(axis=0))
        self.names = [grid.texts[head[place]] or f"column {place + 1}" for place in used]
        self._keys, self._places = {}, defaultdict(list)
        for place, name in enumerate(self.names):
            self._keys[name] = key = cells.name_key(name)
            self._places[key].append(place)
        self._codes = body[:, used]
        self.dropped: dict[int, str] = {}
        repeats = (self._codes == head[used]).all(axis=1)
        if len(used) > 1 and not repeats.all():
            self._drop(repeats, REPEATED_HEADER)
        self._drop(find_totals(self._codes, grid.texts, self._columns()), "totals")

    def _refuse_overflow(self, head: Array, body: Array) -> None:
        """A separator inside a value, such as a decimal comma, shifts the rest of its line."""
        width = np.flatnonzero(head)[-1] + 1
        beyond = body[:, width] > 0 if width < body.shape[1] else np.zeros(1, bool)
        if self.grid.separator is not None and beyond.any():
            raise ValueError(
                f"Line {self.lines[beyond.argmax()]} has more values than the header has names. "
                f"Name every column, and put quotation marks round a value that holds "
                f"{self.grid.separator!r}."
            )

    def _drop(self, unwanted: Array, reason: str) -> None:
        if unwanted.any():
            self.dropped |= dict.fromkeys(self.lines[unwanted].tolist(), reason)
            kept = np.flatnonzero(~unwanted)
            self._codes, self.lines = _take_rows(self._codes, kept), self.lines[kept]

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case and spacing, if any."""
        return self.require(name) if cells.name_key(name) in self._places else None

    def require(self, name: str) -> str:
        """The column that `name` means."""
        return self.names[self._place(name)]

    def _place(self, name: str) -> int:
        if not (places := self._places.get(self._keys.get(name) or cells.name_key(name))):
            raise unknown("column", name, self.names)
        if len(places) > 1:
            places = [at for at in places if self.names[at] == cells.clean(name)] or places
        if len(places) > 1:
            alike = listing(dict.fromkeys(self.names[at] for at in places))
            raise ValueError(f"Several columns are named {alike}; rename all but one.")
        return places[0]

    def __getitem__(self, name: str) -> Column:
        """The column that `name` means."""
        return self._column(self._codes[:, self._place(name)], self.lines, name)

    def stacked(self, names: Sequence[str]) -> Column:
        """Several columns as one, read row by row."""
        codes = self._codes[:, [*map(self._place, names)]].ravel()
        return self._column(codes, self.lines.repeat(len(names)), f"{names[0]} to {names[-1]}")

    def _column(self, in_grid: Array, lines: Array, name: str = "") -> Column:
        codes, distinct = pd.factorize(in_grid)
        return Column(name, codes, self.grid.texts[distinct].tolist(), lines, self._settle_decimal)

    def _columns(self) -> Iterator[Column]:
        return (self._column(codes, self.lines) for codes in self._codes.T)

    def _settle_decimal(self, numbers: str) -> str | None:
        """The decimal mark for a column whose `numbers` can be read under both, as 1,234 can."""
        separator, commas = self.grid.separator, "," in numbers
        if not commas and separator in (None, ","):
            return "."
        if self._decimal:
            return self._decimal
        shown = {mark for column in self._columns() for mark in cells.decimal_marks(column.texts)}
        # A workbook's true numbers have points whatever its text has.
        if len(shown) == 1 and separator is not None:
            return shown.pop()
        return None if commas or separator == ";" else "."


def _take_rows(codes: Array, rows: Array) -> Array:
    """Some rows, with each column still in one piece: all that follows goes column by column."""
    return codes.T.take(rows, axis=1).T
