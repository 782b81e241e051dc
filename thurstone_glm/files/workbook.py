"""The grids of a workbook's sheets."""

import io
import re
import warnings
import zipfile
from collections.abc import Iterable, Iterator
from datetime import datetime, time
from itertools import chain
from typing import Any

import numpy as np
from python_calamine import CalamineError, CalamineWorkbook, SheetTypeEnum, SheetVisibleEnum

from thurstone_glm._checks import listing, unknown
from thurstone_glm.files.cells import name_key
from thurstone_glm.files.grid import Grid, check_shape, check_size, cleaned, factorize

SIGNATURES = (b"PK\x03\x04", b"\xd0\xcf\x11\xe0")
_CODE_FORMAT = re.compile(rb'formatCode="00+"')


def workbook_grids(content: bytes, sheet: str | None) -> list[Grid]:
    """The grid of the named worksheet, or else of every visible one."""
    try:
        has_codes = False
        if content.startswith(b"PK"):
            with zipfile.ZipFile(io.BytesIO(content)) as archive:
                unpacked = sum(member.file_size for member in archive.infolist())
                check_size(unpacked, "unpacks to", times=5)
                styles = zipfile.Path(archive, "xl/styles.xml")
                has_codes = styles.exists() and bool(_CODE_FORMAT.search(styles.read_bytes()))
        book = CalamineWorkbook.from_filelike(io.BytesIO(content))
        sheets = [about for about in book.sheets_metadata if about.typ == SheetTypeEnum.WorkSheet]
        if sheet is None:
            titles = [about.name for about in sheets if about.visible == SheetVisibleEnum.Visible]
        else:
            titles = [about.name for about in sheets if name_key(about.name) == name_key(sheet)]
            if not titles:
                raise unknown("sheet", sheet, [about.name for about in sheets])
        return [
            _sheet_grid(
                book.get_sheet_by_name(title, load_merged_cells=True),
                _formatted_codes(content, title) if has_codes else (),
            )
            for title in titles
        ]
    except (CalamineError, zipfile.BadZipFile) as error:
        raise ValueError(
            f"Cannot open the file as a workbook ({listing([str(error)])}). Save it again as "
            "xlsx, with only the table and no password."
        ) from None


def _sheet_grid(sheet: Any, codes: Iterable[tuple[int, int, str]]) -> Grid:
    bottom, right = sheet.end or (0, 0)
    check_shape(bottom + 1, right + 1)
    padded = np.full((bottom + 2, right + 1), "", dtype=object)
    cells = padded[1:]
    if sheet.end:
        rows = sheet.to_python(skip_empty_area=False)
        cells[:] = [[cell if type(cell) is str else _spell(cell) for cell in row] for row in rows]
    for row, column, code in codes:
        cells[row, column] = code
    # A cell merged down several rows belongs to each of them.
    for (top, left), (last, _) in sheet.merged_cell_ranges or ():
        if top <= bottom and left <= right:
            cells[top : last + 1, left] = cells[top, left]
    return Grid(*cleaned(*factorize(padded)), np.arange(1, len(cells) + 1), None, sheet.name)


def _formatted_codes(content: bytes, title: str) -> Iterator[tuple[int, int, str]]:
    """The places of whole numbers that are shown with leading zeros, and how they are shown."""
    # Only openpyxl sees formats, but it is ten times as slow, so it reads only books with codes.
    from openpyxl import load_workbook

    with warnings.catch_warnings(action="ignore"):  # of the features that it would not save
        sheet = load_workbook(io.BytesIO(content), read_only=True, data_only=True)[title]
        sheet.reset_dimensions()
        for cell in chain.from_iterable(sheet.iter_rows()):
            if type(cell.value) is int and not cell.number_format.strip("0"):
                yield cell.row - 1, cell.column - 1, f"{cell.value:0{len(cell.number_format)}}"


def _spell(cell: Any) -> str:
    """A typed cell as a text file would hold it."""
    if isinstance(cell, float):
        return f"{cell:.15g}"
    if isinstance(cell, datetime) and cell.time() == time():
        return str(cell.date())
    return str(cell)
