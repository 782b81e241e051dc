"""One column of a file, read as labels, numbers or answers."""

import re
from collections.abc import Callable
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.files import cells
from thurstone_glm.files.names import named_as

_PADDED_CODE = re.compile(r"\n0[0-9]+\n")
_LONG_CODE = re.compile(r"\n[0-9]{16,}\n")


class Column:
    """A column's distinct `texts`, and in `codes` each row's place among them.

    `settle_decimal` gives the decimal mark for numbers that do not show theirs, or None.
    """

    def __init__(
        self,
        name: str,
        codes: Array,
        texts: list[str],
        lines: Array,
        settle_decimal: Callable[[str], str | None],
    ) -> None:
        self.name, self.codes, self.texts = name, codes, texts
        self._lines, self._settle_decimal = lines, settle_decimal

    def line_of(self, text: str) -> int:
        """The first line of the file in which the column holds `text`."""
        return int(self._lines[np.argmax(self.codes == self.texts.index(text))])

    def share(self, test: Callable[[str], bool]) -> float:
        """The share of the values that pass `test`; 0 if all are missing."""
        counts = np.bincount(self.codes) * [not cells.is_missing(text) for text in self.texts]
        return float(counts @ [test(text) for text in self.texts] / max(counts.sum(), 1))

    def labels(self) -> pd.Categorical:
        """The column as it is written, with levels in natural order. Only blanks are missing."""
        levels = sorted(filter(None, self.texts), key=cells.natural_order)
        places = {level: place for place, level in enumerate(levels)}
        order = np.array([places.get(text, -1) for text in self.texts])
        return pd.Categorical.from_codes(order[self.codes], levels, validate=False)

    def numbers(self, remedy: str = "Correct it, or leave it blank.") -> Array:
        """The column, which must hold numbers."""
        if self._unread:
            raise ValueError(
                f"Column {self.name!r} has {self._unread[0]!r} in line "
                f"{self.line_of(self._unread[0])}, which is not a number like the others. {remedy}"
            )
        values = self.values
        if self._decimal is None:
            text = next(text for text in self.texts if cells.is_number(text) and _is_marked(text))
            raise ValueError(
                f"Column {self.name!r} has {text!r} in line {self.line_of(text)}, which may be "
                f"{cells.to_number(text, '.'):g} or {cells.to_number(text, ','):g}. Give the "
                "decimal mark, '.' or ',', with decimal=."
            )
        whole = ((values == np.rint(values)) & (np.abs(values) < 2**53)).all()
        return (values.astype(np.int64) if whole else values)[self.codes]

    def answers(self) -> Any:
        """The column as responses: numbers, or else words, the known ones in lower case."""
        if self._is_numeric:
            return self.numbers()
        words = [text.casefold() if cells.is_answer(text) else text for text in self.texts]
        # Beside a plus, a dash is the other answer.
        kept = ("-", "–") if "+" in words else ()
        return self._spread([None if cells.is_missing(w) and w not in kept else w for w in words])

    def read(self) -> Any:
        """The column as whatever it holds."""
        product = named_as("product", [self.name])
        if self._is_numeric and not (np.isnan(self.values).all() and any(self.texts)):
            if self._are_codes() or (
                product and not all(map(str.isdigit, filter(None, self.texts)))
            ):
                return self.labels()
            # As text, product 2 would be lost on patsy, which reads Treatment(2) as a position.
            return self.labels().rename_categories(int) if product else self.numbers()
        answered = all(cells.is_answer(text) or cells.is_missing(text) for text in self.texts)
        if answered and not product and not all(map(cells.is_missing, self.texts)):
            return self.answers()
        return self._spread([text or None for text in self.texts])

    def _spread(self, words: list[str | None]) -> pd.Index:
        """A word for each row. pandas converts only the distinct ones to its type for text."""
        return pd.Index(np.array(words, dtype=object)).take(self.codes)

    @cached_property
    def values(self) -> Array:
        """The number that each distinct text is, or NaN."""
        return cells.to_numbers(self.texts, self._decimal or ".")

    @cached_property
    def _unread(self) -> list[str]:
        texts = (self.texts[place] for place in np.flatnonzero(np.isnan(self.values)))
        return [text for text in texts if not cells.is_missing(text)]

    @cached_property
    def _is_numeric(self) -> bool:
        # The first few settle it for most columns of text, without reading the rest.
        first = (text for text in self.texts[:5] if not cells.is_missing(text))
        return all(map(cells.is_number, first)) and all(map(cells.is_number, self._unread))

    @cached_property
    def _joined(self) -> str:
        return "\n".join(["", *self.texts, ""])

    @cached_property
    def _decimal(self) -> str | None:
        """The mark under which most are numbers; None if all are like 1,234, and nothing tells."""
        if not _is_marked(self._joined):
            return "."
        if shown := cells.decimal_marks(self.texts):
            return max(".,", key=shown.count)
        marked = [text for text in self.texts if _is_marked(text) and cells.is_number(text)]
        return self._settle_decimal("".join(marked)) if marked else "."

    def _are_codes(self) -> bool:
        """Whether reading these numbers would lose something: 007, or 1.10 beside 1.1."""
        large = (self.values >= 1e15).any()
        if _PADDED_CODE.search(self._joined) or (large and _LONG_CODE.search(self._joined)):
            return True
        if not _is_marked(self._joined) or np.diff(np.sort(self.values)).all():
            return False
        fractions = {text for text in self.texts if _is_marked(text)}
        return any(text.rstrip("0") in fractions for text in fractions if text.endswith("0"))


def _is_marked(text: str) -> bool:
    return "." in text or "," in text
