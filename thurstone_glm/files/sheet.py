"""The table in a file: its columns by name, read as labels, numbers or answers."""

import re
from collections.abc import Callable
from functools import cached_property
from os import PathLike
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_integer, listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.files import cells
from thurstone_glm.files.grid import Grid, read_grids
from thurstone_glm.files.header import find_header
from thurstone_glm.files.names import named_as

_TOTAL_LABEL = re.compile(r"(grand |overall )?(totals?|sum|summe|gesamt|totaal|totale|all):?")
_PLAIN_CODE = re.compile(r"[0-9]*")
_PADDED_CODE = re.compile(r"0[0-9]+|[0-9]{16,}")


def open_sheet(
    path: str | PathLike[str],
    *,
    sheet: str | None = None,
    header: int | None = None,
    separator: str | None = None,
    decimal: str | None = None,
) -> "Sheet":
    """The one table in a file. The options are those of `read_table`."""
    if not isinstance(path, str | PathLike):
        raise ValueError(f"path must be a file's name, not {type(path).__name__}.")
    if decimal is not None:
        check_choice("decimal mark", decimal, cells.NUMBER)
    grids = read_grids(Path(path).expanduser(), None if sheet is None else str(sheet), separator)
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
        else:
            at = int(np.searchsorted(grid.lines[rows], check_integer("header", header)))
            if at == len(rows) or grid.lines[rows[at]] != header:
                raise ValueError(f"Line {header} is blank. Give header= the line of the names.")
        head, rows = grid.codes[rows[at]], rows[at + 1 :]
        if not len(rows):
            raise ValueError("The file has no rows of data under its header.")
        body, self.lines = grid.codes[rows], grid.lines[rows]
        self._refuse_overflow(head, body)
        used = np.flatnonzero((head > 0) | body.any(axis=0))
        self.names = [grid.texts[head[place]] or f"column {place + 1}" for place in used]
        self._codes = body[:, used]
        self.dropped: dict[int, str] = {}
        if len(used) > 1 and (self._codes != head[used]).any():
            self._drop((self._codes == head[used]).all(axis=1), "a repeated header")
        self._drop(self._totals(), "totals")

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
            self._codes, self.lines = self._codes[~unwanted], self.lines[~unwanted]

    def _totals(self) -> Array:
        """The last row, if it is called a total and is one: Total is also a brand."""
        found = np.zeros(len(self.lines), bool)
        last = self.grid.texts[self._codes[-1]]
        named = [at for at, text in enumerate(last) if _TOTAL_LABEL.fullmatch(text.casefold())]
        if len(found) > 2 and named and self._codes[-1, named[0]] not in self._codes[:-1, named[0]]:
            for place in np.flatnonzero([cells.is_number(text) for text in last]).tolist():
                codes, texts = self._distinct(place)
                values = _values(texts, "," if any("," in text for text in texts) else ".")[codes]
                found[-1] |= np.isclose(np.nansum(values[:-1]), values[-1])
        return found

    def find(self, name: str) -> str | None:
        """The column that `name` means, whatever its letter case and spacing, if any."""
        key = cells.name_key(name)
        found = [known for known in self.names if known == cells.clean(name)]
        found = found or [known for known in self.names if cells.name_key(known) == key]
        if len(found) > 1:
            raise ValueError(f"Several columns are named {listing(found)}; rename all but one.")
        return found[0] if found else None

    def require(self, name: str) -> str:
        """The column that `name` means."""
        if (found := self.find(name)) is None:
            raise unknown("column", name, self.names)
        return found

    def _distinct(self, place: int) -> tuple[Array, list[str]]:
        codes, distinct = pd.factorize(self._codes[:, place])
        return codes, self.grid.texts[distinct].tolist()

    def distinct(self, name: str) -> tuple[Array, list[str]]:
        """Each row's place among a column's distinct texts, and those texts."""
        return self._distinct(self.names.index(self.require(name)))

    def share(self, name: str, test: Callable[[str], bool]) -> float:
        """The share of a column's values that pass `test`; 0 if all are missing."""
        codes, texts = self.distinct(name)
        counts = np.bincount(codes) * [not cells.is_missing(text) for text in texts]
        return float(counts @ [test(text) for text in texts] / max(counts.sum(), 1))

    def labels(self, name: str) -> pd.Categorical:
        """A column as it is written, with its levels in natural order. Only blanks are missing."""
        codes, texts = self.distinct(name)
        levels = sorted(filter(None, texts), key=lambda text: (cells.natural_order(text), text))
        places = {level: place for place, level in enumerate(levels)}
        order = np.array([places.get(text, -1) for text in texts])
        return pd.Categorical.from_codes(order[codes], levels, validate=False)

    def numbers(self, name: str, remedy: str = "Correct it, or leave it blank.") -> Array:
        """A column that must hold numbers."""
        codes, texts = self.distinct(name)
        values = _values(texts, self._decimal_mark(name, codes, texts))
        for place in np.flatnonzero(np.isnan(values)):
            if not cells.is_missing(texts[place]):
                raise ValueError(
                    f"Column {name!r} has {texts[place]!r} in line {self._line(codes, place)}, "
                    f"which is not a number like the others. {remedy}"
                )
        whole = (np.abs(values) < 2**53).all() and (values == np.rint(values)).all()
        return (values.astype(np.int64) if whole else values)[codes]

    def answers(self, name: str) -> Any:
        """A column of responses: numbers, or else words, of which the known are in lower case."""
        codes, texts = self.distinct(name)
        if all(cells.is_number(text) or cells.is_missing(text) for text in texts):
            return self.numbers(name)
        words = [text.casefold() if cells.is_answer(text) else text for text in texts]
        return np.array([None if cells.is_missing(word) else word for word in words], object)[codes]

    def column(self, name: str) -> Any:
        """A column as whatever it holds."""
        codes, texts = self.distinct(name)
        present = [text for text in texts if not cells.is_missing(text)]
        if all(map(cells.is_number, present)) and (present or not any(texts)):
            product = named_as("product", [name])
            if _are_codes(present) or (product and not all(map(_PLAIN_CODE.fullmatch, texts))):
                return self.labels(name)
            # As text, product 2 would be lost on patsy, which reads Treatment(2) as a position.
            return self.labels(name).rename_categories(int) if product else self.numbers(name)
        if present and all(map(cells.is_answer, present)) and not named_as("product", [name]):
            return self.answers(name)
        return np.array([text or None for text in texts], dtype=object)[codes]

    def _line(self, codes: Array, place: Any) -> int:
        return int(self.lines[np.argmax(codes == place)])

    def _decimal_mark(self, name: str, codes: Array, texts: list[str]) -> str:
        """The mark under which most of a column is numbers; 1,234 can be read under both."""
        marked = [text for text in texts if "," in text or "." in text]
        commas = any("," in text for text in marked)
        if not commas and (not marked or self.grid.separator in (None, ",")):
            return "."
        votes = _decimal_votes(marked)
        if votes["."] != votes[","] or not any(map(cells.is_number, marked)):
            return max(votes, key=votes.__getitem__)
        if votes["."]:
            return "."
        if mark := self._decimal or self._mark_elsewhere:
            return mark
        if not commas and self.grid.separator != ";":
            return "."
        text = next(filter(cells.is_number, marked))
        raise ValueError(
            f"Column {name!r} has {text!r} in line {self._line(codes, texts.index(text))}, which "
            f"may be {cells.to_number(text, '.'):g} or {cells.to_number(text, ','):g}. Give the "
            "decimal mark, '.' or ',', with decimal=."
        )

    @cached_property
    def _mark_elsewhere(self) -> str | None:
        """The decimal mark, if the file's unambiguous numbers agree on one."""
        shown = [mark for mark, votes in _decimal_votes(self.grid.texts).items() if votes]
        # A workbook's true numbers have points whatever its text has.
        return shown[0] if len(shown) == 1 and self.grid.separator is not None else None


def _decimal_votes(texts: Any) -> dict[str, int]:
    """How many texts are numbers under each decimal mark alone."""
    point, comma = ({*filter(cells.NUMBER[mark].fullmatch, texts)} for mark in ".,")
    return {".": len(point - comma), ",": len(comma - point)}


def _values(texts: list[str], decimal: str) -> Array:
    fits = cells.NUMBER[decimal].fullmatch
    return np.array([cells.to_number(text, decimal) if fits(text) else np.nan for text in texts])


def _are_codes(numbers: list[str]) -> bool:
    """Whether reading these as numbers would lose something: 007, or 1.10 beside 1.1."""
    if any(map(_PADDED_CODE.fullmatch, numbers)):
        return True
    padded = {text.rstrip("0") for text in numbers if text.endswith("0") and not text.isdigit()}
    return any(text in padded for text in numbers if not text.isdigit())
