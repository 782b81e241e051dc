"""A text file or a workbook as a rectangle of cleaned text."""

import csv
import io
import re
import zipfile
from datetime import datetime, time
from itertools import islice
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from thurstone_glm._checks import listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.files.cells import clean, is_data, name_key

MOST_MEGABYTES = 100
MOST_CELLS = 50_000_000
# In order of preference: a comma is the likeliest to be part of a value.
SEPARATORS = ("\t", ";", "|", ",")
_WORKBOOK_SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")


class Grid(NamedTuple):
    """Cells as positions in `texts`, whose first is blank, and each row's line in the file."""

    codes: Array
    texts: Array
    lines: Array
    separator: str | None  # None in a workbook
    title: str = ""  # the worksheet's name


def read_grids(path: Path, sheet: str | None, separator: str | None) -> list[Grid]:
    """The grid of a text file, or of the named or else every visible worksheet; none if empty."""
    with path.open("rb") as file:
        size = path.stat().st_size
        _check_size(size, MOST_MEGABYTES, "is")
        # A pipe has no size until it is read.
        content = file.read(size if path.is_file() else MOST_MEGABYTES * 10**6 + 1)
    _check_size(len(content), MOST_MEGABYTES, "is")
    if len(content) < 4:
        return []
    if content.startswith(_WORKBOOK_SIGNATURES):
        return _workbook_grids(content, sheet)
    if sheet is not None:
        raise ValueError("The file is text, which has no sheets; leave out sheet=.")
    decoded = UnicodeDammit(content, user_encodings=["utf-8", "windows-1252"])
    return [_text_grid(decoded.unicode_markup or "", separator)]


def _check_size(size: int, most_megabytes: int, verb: str) -> None:
    if size > most_megabytes * 10**6:
        raise ValueError(
            f"The file {verb} over the limit of {most_megabytes} MB. Save only the columns that "
            "the analysis needs, or counts in place of single trials."
        )


def _check_shape(height: int, width: int) -> None:
    if height * width > MOST_CELLS:
        raise ValueError(
            f"The file has {height:,} rows and {width:,} columns, over the limit of "
            f"{MOST_CELLS:,} cells. Delete what lies outside the table."
        )


def _text_grid(text: str, separator: str | None) -> Grid:
    text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text[:200].count("\0") > len(text[:200]) / 10 or text.startswith("%PDF"):
        raise ValueError("The file is not a table of text. Save it as CSV UTF-8 or as xlsx.")
    if hint := re.match(r'"?sep=(.)"?.*', text, re.IGNORECASE):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _find_separator(text)
    if len(separator.encode()) != 1 or separator in '"\n':
        raise ValueError(f"separator= must be one character, such as ';', not {separator!r}.")
    # pandas would end a cell at a NUL, which fixed-width exports use as padding.
    content = text.replace("\0", "").encode() + b"\n"
    raw = np.frombuffer(content, np.uint8)
    marks = raw[(raw == ord(separator)) | (raw == ord("\n"))]
    widths = np.diff(np.flatnonzero(marks == ord("\n")), prepend=-1)
    # A quoted line break divides a row's separators between lines.
    width = int(widths.max()) * (2 if '"' in text and len(set(widths[:-1].tolist())) > 1 else 1)
    _check_shape(len(widths), width)
    try:
        cells = pd.read_csv(
            # pandas takes the number of columns from the first line.
            io.BytesIO(separator.encode() * width + b"\n" + content),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            skipinitialspace=separator != " ",
        ).to_numpy()[1:, :width]
    except pd.errors.ParserError as error:
        # pandas counts from 0 in one message and from 1 in the other, and saw an extra line.
        if place := re.search(r"starting at row (\d+)|in line (\d+)", str(error)):
            raise _open_quote(place[1] or int(place[2]) - 1) from None
        raise
    codes, distinct = _factorize(cells)
    lines = np.arange(1, len(codes) + 1)
    if len(codes) < len(widths):
        breaks = np.array([cell.count("\n") for cell in distinct])[codes].sum(axis=1)
        lines += np.cumsum(breaks) - breaks
        # Two stray marks, such as dittos, would make one cell of the whole rows between them.
        usual = np.median(widths[widths > 1]) if width > 1 else 0
        for line, count in zip(lines[breaks > 0], breaks[breaks > 0], strict=True):
            if (widths[line - 1 : line + count] == usual).all():
                raise _open_quote(line)
    return Grid(*_cleaned(codes, distinct), lines, separator)


def _open_quote(line: Any) -> ValueError:
    return ValueError(f"A quotation mark in line {line} is never closed. Close or remove it.")


def _find_separator(text: str) -> str:
    """The first separator that splits most of the first rows, and frees their numbers."""
    head = text[:50_000].split("\n")
    splits = {}
    for mark in SEPARATORS:
        rows = islice(csv.reader(head, delimiter=mark, skipinitialspace=True), 200)
        splits[mark] = [row for row in rows if len(row) > 1]
    # A title may hold any of them, so the best need not win outright.
    most = max(map(len, splits.values()))
    freed = {
        mark: sum(is_data(cell.strip()) for row in rows[-10:] for cell in row)
        for mark, rows in splits.items()
        if len(rows) >= 0.6 * most
    }
    return next(mark for mark, count in freed.items() if 2 * count >= max(freed.values()))


def _factorize(cells: Array) -> tuple[Array, Array]:
    codes, distinct = pd.factorize(cells.ravel(order="F"))
    return codes.reshape(cells.shape, order="F"), distinct


def _cleaned(codes: Array, distinct: Any) -> tuple[Array, Array]:
    """Clean each distinct text once, and merge those that become the same."""
    merged, texts = pd.factorize(np.array(["", *map(clean, distinct)], dtype=object))
    return merged[1:][codes], texts


def _workbook_grids(content: bytes, sheet: str | None) -> list[Grid]:
    try:
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
            _check_size(unpacked, 5 * MOST_MEGABYTES, "unpacks to")
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            titles = [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]
        else:
            titles = [about.name for about in sheets if name_key(about.name) == name_key(sheet)]
            if not titles:
                raise unknown("sheet", sheet, [about.name for about in sheets])
        return [_sheet_grid(book.get_sheet_by_name(t, load_merged_cells=True)) for t in titles]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"Cannot open the file as a workbook ({listing([str(error)])}). Save it again as "
            "xlsx, with only the table and no password."
        ) from None


def _sheet_grid(sheet: Any) -> Grid:
    bottom, right = sheet.end or (-1, -1)
    _check_shape(bottom + 1, right + 1)
    cells = np.empty((bottom + 1, right + 1), dtype=object)
    if cells.size:
        rows = sheet.to_python(skip_empty_area=False)
        cells[:] = [[cell if type(cell) is str else _spell(cell) for cell in row] for row in rows]
    # A cell merged down several rows belongs to each of them.
    for (top, left), (last, _) in sheet.merged_cell_ranges or ():
        if top <= bottom and left <= right:
            cells[top : last + 1, left] = cells[top, left]
    return Grid(*_cleaned(*_factorize(cells)), np.arange(1, len(cells) + 1), None, sheet.name)


def _spell(cell: Any) -> str:
    """A typed cell as a text file would hold it."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
