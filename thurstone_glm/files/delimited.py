"""The grid of a CSV or TSV file."""

import csv
import io
import re
from itertools import islice
from typing import Any

import numpy as np
import pandas as pd
from bs4.dammit import UnicodeDammit

from thurstone_glm._types import Array
from thurstone_glm.files.cells import is_data
from thurstone_glm.files.grid import Grid, check_shape, cleaned, factorize

# In order of preference: a comma is the likeliest to be part of a value.
SEPARATORS = ("\t", ";", "|", ",")
_ANY_BYTES = "l1"  # Latin-1, which fits any file, and so ends the search before it guesses


def text_grid(saved: bytes, separator: str | None, encoding: str | None) -> Grid:
    """The grid of a text file's bytes; the separator is found unless it is given."""
    text = _decode(saved, encoding)
    if "\r" in text:
        text = text.replace("\r\n", "\n").replace("\r", "\n")
    if text[:200].count("\0") > len(text[:200]) / 10 or text.startswith("%PDF"):
        raise ValueError(
            "The file is not a table of text, or is UTF-16 with no byte-order mark. Save it as "
            "CSV UTF-8 or as xlsx."
        )
    if "```" in text:  # the fences of a table pasted from Markdown
        text = re.sub(r"(?m)^```\w* *$", "", text)
    if hint := re.match(r'"?sep=(.)"?.*', text, re.IGNORECASE):
        separator, text = separator or hint[1], text[hint.end() :]
    separator = separator or _find_separator(text)
    if len(separator.encode()) != 1 or separator in '"\n':
        raise ValueError(f"separator= must be one character, such as ';', not {separator!r}.")
    # pandas would end a cell at a NUL, which fixed-width exports use as padding.
    content = text.replace("\0", "").encode() + b"\n"
    others = bytes(range(256)).translate(None, f"{separator}\n".encode())
    marks = np.frombuffer(b"\n" + content.translate(None, others), np.uint8)
    widths = np.diff(np.flatnonzero(marks == ord("\n")))
    # A quoted line break divides a row's separators between lines.
    width = int(widths.max()) * (2 if '"' in text and len(set(widths[:-1].tolist())) > 1 else 1)
    check_shape(len(widths), width)
    codes, distinct = factorize(_split(content, separator, width))
    lines = np.arange(1, len(codes) + 1)
    if len(codes) < len(widths):
        breaks = np.array([cell.count("\n") for cell in distinct])[codes].sum(axis=1)
        lines += np.cumsum(breaks) - breaks
        # Two stray marks, such as dittos, would make one cell of the whole rows between them.
        usual = np.median(widths[widths > 1]) if width > 1 else 0
        for line, count in zip(lines[breaks > 0], breaks[breaks > 0], strict=True):
            if (widths[line - 1 : line + count] == usual).all():
                raise _open_quote(line)
    return Grid(*cleaned(codes, distinct), lines, separator)


def _decode(saved: bytes, encoding: str | None) -> str:
    """The text, in the encoding of its byte-order mark, or else in the first known one that fits.

    Nothing is guessed from the letters: in short files, detectors take Windows-1252's "Mañana"
    for Mac Roman and "Rød" for Shift-JIS.
    """
    known = ["utf-8", "windows-1252"] if encoding is None else [encoding]
    decoded = UnicodeDammit(saved, user_encodings=[*known, _ANY_BYTES])
    if decoded.original_encoding == _ANY_BYTES:
        raise ValueError(
            f"The file's text is not in the encoding {' or '.join(map(repr, known))}. Save it as "
            "CSV UTF-8 or as xlsx, or name its encoding, as in encoding='cp932' for Shift-JIS or "
            "encoding='mac_roman'."
        )
    return decoded.unicode_markup or ""


def _split(content: bytes, separator: str, width: int) -> Array:
    """The cells, under a blank row from which pandas takes the number of columns."""
    blank_row = separator.join(['""'] * width).encode() + b"\n"
    try:
        return pd.read_csv(
            io.BytesIO(blank_row + content),
            sep=separator,
            header=None,
            dtype=object,
            na_filter=False,
            skip_blank_lines=False,
            # Slow, and needed only to see a quotation mark that follows a space.
            skipinitialspace=separator != " " and b'"' in content,
            low_memory=False,
        ).to_numpy()
    except pd.errors.ParserError as error:
        # pandas counts from 0 in one message and from 1 in the other, and saw the extra row.
        if place := re.search(r"starting at row (\d+)|in line (\d+)", str(error)):
            raise _open_quote(place[1] or int(place[2]) - 1) from None
        raise


def _open_quote(line: Any) -> ValueError:
    return ValueError(f"A quotation mark in line {line} is never closed. Close or remove it.")


def _find_separator(text: str) -> str:
    """The first separator that splits most of the first rows, and frees their numbers."""
    head = text[:50_000]
    present = [mark for mark in SEPARATORS if mark in head]
    if len(present) < 2:
        return present[0] if present else "\t"
    splits = {}
    for mark in present:
        rows = islice(csv.reader(head.split("\n"), delimiter=mark, skipinitialspace=True), 200)
        splits[mark] = [row for row in rows if len(row) > 1]
    # A title may hold any of them, so the best need not win outright.
    most = max(map(len, splits.values()))
    freed = {
        mark: sum(is_data(cell.strip()) for row in rows[-10:] for cell in row)
        for mark, rows in splits.items()
        if len(rows) >= 0.6 * most
    }
    return next(mark for mark, count in freed.items() if 2 * count >= max(freed.values()))
