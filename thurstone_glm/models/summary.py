"""A fit laid out for reading, as text or in a notebook."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from html import escape
from textwrap import fill
from typing import Any

import pandas as pd


def format_number(value: Any) -> str:
    """A figure for reading: four decimals, unless that would hide a small one."""
    if not isinstance(value, float):
        return str(value)
    return f"{value + 0:.4f}" if value == 0 or 1e-3 <= abs(value) < 1e7 else f"{value:.3g}"


@dataclass(repr=False)
class Summary:
    """A title, named facts, titled tables and closing notes."""

    title: str
    facts: Mapping[str, Any]
    tables: Mapping[str, pd.DataFrame]
    notes: Sequence[str] = ()

    def as_text(self) -> str:
        """The summary as plain text."""
        facts = "\n".join(f"{name}: {format_number(fact)}" for name, fact in self.facts.items())
        tables = [
            f"{title}\n{table.to_string(float_format=format_number)}"
            for title, table in self.tables.items()
        ]
        notes = "\n".join(fill(note, 88) for note in self.notes)
        return "\n\n".join(part for part in (self.title, facts, *tables, notes) if part)

    __repr__ = as_text

    def _repr_html_(self) -> str:
        facts = (escape(f"{name}: {format_number(fact)}") for name, fact in self.facts.items())
        parts = [f"<h4>{escape(self.title)}</h4>", f"<p>{'<br>'.join(facts)}</p>"]
        for title, table in self.tables.items():
            parts += [f"<p><b>{escape(title)}</b></p>", table.to_html(float_format=format_number)]
        return "\n".join(parts + [f"<p>{escape(note)}</p>" for note in self.notes])


class Summarised:
    """Results that show their summary, as text or in a notebook."""

    def summary(self) -> Summary:
        """The results, laid out for reading."""
        raise NotImplementedError

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary()._repr_html_()
