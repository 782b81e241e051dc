"""Writing tables as CSV, xlsx or JSON, in which text stays text."""

import io
import json
import math
from collections.abc import Callable, Iterator, Mapping
from pathlib import Path
from typing import Any

import pandas as pd

Tables = Mapping[str, pd.DataFrame]


def table_files(tables: Tables, path: Path) -> dict[Path, bytes]:
    """The content of each file that holds `tables`, in the format that `path` ends in.

    A CSV file holds one table, so the first is at `path` and the others are beside it.
    """
    return FORMATS[check_format(path)](tables, path)


def check_format(path: Path) -> str:
    """The format that a file's name asks for."""
    if (suffix := path.suffix.casefold()) not in FORMATS:
        raise ValueError(f"Cannot write {path.name!r}: end its name in .csv, .xlsx or .json.")
    return suffix


def _rows(table: pd.DataFrame) -> Iterator[list[Any]]:
    """The header and the rows, with named labels first. Missing is None, and infinity is text."""
    named = [name for name in table.index.names if name is not None]
    # A factor may share its name with a column of figures.
    labels = [f"{name} level" if name in table.columns else name for name in named]
    yield [*labels, *table.columns]
    columns = [table.index.get_level_values(name) for name in named]
    columns += [column for _, column in table.items()]
    for row in zip(*(column.tolist() for column in columns), strict=True):
        yield [_plain(value) for value in row]


def _plain(value: Any) -> Any:
    if isinstance(value, float) and not math.isfinite(value):
        return None if math.isnan(value) else str(value)
    return value


def _csv(tables: Tables, path: Path) -> dict[Path, bytes]:
    files = {}
    for place, (title, table) in enumerate(tables.items()):
        header, *rows = ([_not_a_formula(value) for value in row] for row in _rows(table))
        text = pd.DataFrame(rows, columns=header, dtype=object).to_csv(index=False)
        # Excel takes a file without a byte-order mark for the machine's own code page.
        encoding = "ascii" if text.isascii() else "utf-8-sig"
        files[path.with_stem(f"{path.stem}-{title}") if place else path] = text.encode(encoding)
    return files


def _not_a_formula(value: Any) -> Any:
    """A spreadsheet would evaluate text that starts like a formula, unless it has an apostrophe."""
    risky = isinstance(value, str) and value.startswith(("=", "+", "-", "@")) and value != "-inf"
    return f"'{value}" if risky else value


def _xlsx(tables: Tables, path: Path) -> dict[Path, bytes]:
    # openpyxl takes as long to load as most analyses take to run.
    from openpyxl import Workbook
    from openpyxl.styles import Font

    book = Workbook()
    book.remove(book.active)
    for title, table in tables.items():
        sheet = book.create_sheet(title)
        for row in _rows(table):
            sheet.append(row)
        for column in sheet.columns:
            texts = [cell for cell in column if isinstance(cell.value, str)]
            for cell in texts:
                cell.data_type = "s"
            column[0].font = Font(bold=True)
            width = max((len(cell.value) for cell in texts), default=0)
            sheet.column_dimensions[column[0].column_letter].width = min(max(width + 2, 12), 80)
        sheet.freeze_panes = "A2"
    content = io.BytesIO()
    book.save(content)
    return {path: content.getvalue()}


def _json(tables: Tables, path: Path) -> dict[Path, bytes]:
    records = {}
    for title, table in tables.items():
        header, *rows = _rows(table)
        records[title] = [dict(zip(header, row, strict=True)) for row in rows]
    return {path: f"{json.dumps(records, indent=1, allow_nan=False)}\n".encode()}


FORMATS: dict[str, Callable[[Tables, Path], dict[Path, bytes]]] = {
    ".csv": _csv,
    ".xlsx": _xlsx,
    ".json": _json,
}
