"""Turning the other layouts of a study into a row a trial."""

import re
from collections import defaultdict
from collections.abc import Collection, Sequence

import numpy as np
import pandas as pd

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.files import cells
from thurstone_glm.files.names import is_usual_name
from thurstone_glm.files.sheet import Sheet

_NUMBER = re.compile(r"\d+")


def numbered_columns(names: Sequence[str]) -> list[str]:
    """The largest family of two or more names that differ only in a number: J1, J2, J3."""
    families = defaultdict(list)
    for name in names:
        family, numbers = _NUMBER.subn("0", cells.name_key(name))
        if numbers:
            families[family].append(name)
    largest: list[str] = max(families.values(), key=len, default=[])
    return largest if len(largest) > 1 else []


def answer_columns(sheet: Sheet, names: Sequence[str]) -> list[str]:
    """Those of `names` that hold mostly answers, so that a slip in one does not hide it."""
    if not names:
        return []
    block = sheet.stacked(names)
    votes = [0 if cells.is_missing(t) else 1 if cells.is_answer(t) else -1 for t in block.texts]
    leads = np.take(votes, block.codes).reshape(-1, len(names)).sum(axis=0)
    return [name for name, lead in zip(names, leads, strict=True) if lead > 0]


def wide_columns(sheet: Sheet, others: Collection[str]) -> list[str]:
    """The columns, apart from `others`, that each hold one judge's or replicate's responses."""
    taken = {sheet.find(name) for name in others}
    free = [name for name in sheet.names if name not in taken and not is_usual_name(name)]
    numbered = numbered_columns(free)
    answers = answer_columns(sheet, [name for name in free if name not in numbered])
    if numbered and answers:
        raise ValueError(
            f"{listing(answers)} may hold responses, but unlike {listing(numbered, 3)} may be "
            "something else. List the columns of responses with wide_columns=."
        )
    if not (numbered or answers):
        raise ValueError("No columns look like responses. List them with wide_columns=.")
    return numbered or answers


def stack(
    sheet: Sheet, table: pd.DataFrame, columns: Sequence[str], wide: str, response: str
) -> pd.DataFrame:
    """A row for each filled cell of `columns`, beside its row of `table`.

    The new column `wide` says which column the cell was in, and `response` holds it.
    """
    columns = list(dict.fromkeys(map(sheet.require, columns)))
    refuse_clash(table, [wide, response])
    answers = sheet.stacked(columns).answers()
    filled = np.flatnonzero(pd.notna(answers))
    if not len(filled):
        raise ValueError(f"The columns {listing(columns)} are blank: there are no rows to read.")
    rows, places = np.divmod(filled, len(columns))
    long = {name: column.array.take(rows) for name, column in table.items()}
    long[wide] = pd.Categorical.from_codes(places, columns, validate=False)
    long[response] = answers.take(filled)
    return pd.DataFrame(long, table.index.take(rows), copy=False)


def score_choices(sheet: Sheet, chosen: str, odd: str) -> Array:
    """1 where the chosen sample is the odd one, 0 where it is not, and NaN if either is missing."""
    if sheet.require(chosen) == sheet.find(odd):
        raise ValueError("chosen= and odd= must be different columns.")
    picks, code = _samples(sheet, chosen), _sample_code(cells.clean(odd))
    # The odd sample may be the same throughout, and then needs no column.
    is_sample = code and not sheet.find(odd) and code in picks
    keys = np.full(len(picks), code) if is_sample else _samples(sheet, odd)
    done = (picks != "") & (keys != "")
    kinds = [{_kind(code) for code in set(codes[done])} for codes in (picks, keys)]
    if done.any() and not kinds[0] & kinds[1]:
        raise ValueError(
            f"Columns {chosen!r} and {odd!r} name the samples differently, as in line "
            f"{sheet.lines[done.argmax()]}. Use the same codes in both."
        )
    return np.where(done, picks == keys, np.nan)


def _samples(sheet: Sheet, name: str) -> Array:
    """Samples' codes as they are compared: a spreadsheet may have made 042 into 42 or 42.0."""
    column = sheet[name]
    return np.array([*map(_sample_code, column.texts)], dtype=object)[column.codes]


def _sample_code(text: str) -> str:
    value = cells.value_of(text)
    if value.is_integer():
        return str(int(value))
    return "" if cells.is_missing(text) else text.casefold()


def _kind(code: str) -> str:
    """Positions and blinding codes cannot be compared, although both are numbers."""
    return "word" if not cells.is_number(code) else "position" if len(code) == 1 else "code"


def refuse_clash(table: pd.DataFrame, new: Sequence[str]) -> None:
    """Refuse to make a column that the table has already."""
    known = [cells.name_key(name) for name in table.columns]
    for name in new:
        if cells.name_key(name) in known:
            raise ValueError(f"Cannot make a column named {name!r}: there is one already.")
        known.append(cells.name_key(name))
