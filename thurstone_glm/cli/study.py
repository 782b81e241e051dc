"""From a file and the options to the table and the formula that a model takes."""

import re
from argparse import Namespace
from collections import defaultdict
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_counts, listing
from thurstone_glm._types import Array
from thurstone_glm.cli.formula import Formula, read_formula
from thurstone_glm.cli.responses import Layout, find_layout
from thurstone_glm.design.terms import quote
from thurstone_glm.files import cells, layouts
from thurstone_glm.files.column import Column
from thurstone_glm.files.names import named_as
from thurstone_glm.files.sheet import Sheet, open_sheet


@dataclass
class FileStudy:
    """A file's rows, indexed by their lines, with its columns named as the user named them."""

    sheet: Sheet
    layout: Layout
    table: pd.DataFrame
    formula: str
    by: list[str]
    assessor: str | None
    groups: list[tuple[str, ...]]  # of the formula's own random terms


def read_study(options: Namespace) -> FileStudy:
    """Read the columns that the analysis needs, and no others."""
    separator = "\t" if options.separator in ("tab", r"\t") else options.separator
    sheet = open_sheet(
        options.file,
        sheet=options.sheet,
        header=options.header,
        separator=separator,
        decimal=options.decimal,
        encoding=options.encoding,
    )
    made = [options.wide] if options.wide else []
    formula = Formula("", [], [], [], [], [], [])
    if options.formula is not None:
        formula = read_formula(options.formula, sheet, made)
    # One column has one spelling, whichever option names it.
    spelling = {cells.name_key(name): name for name in [*made, *formula.predictors]}

    def spell(name: str) -> str:
        return spelling.setdefault(cells.name_key(name), name)

    typed = [part for name in options.by for part in _split(name, sheet)]
    by = list(dict.fromkeys(map(spell, typed)))
    assessor = None if options.assessor is None else spell(options.assessor)
    if options.formula is None and not by:
        named = {sheet.find(name or "") for name in (assessor, options.chosen, options.odd)}
        products = [name for name in named_as("product", sheet.names) if name not in named]
        products = products or [name for name in named_as("product", made) if name != assessor]
        by = [spell(products[0].lower())] if len(products) == 1 else []
    if assessor in by:
        raise ValueError(f"{assessor!r} cannot be both --by and --assessor.")
    labels = [*by, *([] if assessor is None else [assessor]), *formula.factors]
    predictors = list(dict.fromkeys([*labels, *formula.predictors]))
    layout = find_layout(options, sheet, predictors, formula.response)

    columns = {
        name: _predictor(sheet[name], name in labels, formula, options.label_case)
        for name in predictors
        if name != layout.wide
    }
    table = _add_responses(sheet, pd.DataFrame(columns, pd.Index(sheet.lines)), layout)
    if layout.count is not None:
        times = check_counts(f"Column {layout.count!r}", sheet[layout.count].numbers(), sheet.lines)
        table = table.take(np.repeat(np.arange(len(table)), times.astype(int)))
    text = formula.text or (
        f"{' + '.join(map(quote, layout.response))} ~ {' * '.join(map(quote, by)) or '1'}"
    )
    return FileStudy(sheet, layout, table, text, by, assessor, formula.groups)


def _split(names: str, sheet: Sheet) -> list[str]:
    return [names] if sheet.find(names) else [name.strip() for name in names.split(",")]


def _predictor(column: Column, factor: bool, formula: Formula, label_case: str | None) -> Any:
    """A column as labels or as numbers. One slip must not turn a dose into a factor."""
    name = column.name
    factor = factor or bool(named_as("assessor", [name]) or named_as("product", [name]))
    if name in formula.computed or not factor:
        values = column.read()
        if np.asarray(values).dtype.kind in "if":
            return values
        mixed = isinstance(values, pd.Index) and column.share(cells.is_number) > 0.5
        if mixed and not factor and name not in formula.coded:
            return column.numbers(f"Correct it, or write C({name}) if these are labels.")
    labels = _settle_case(column, label_case)
    _refuse_headings(column, labels.codes)
    return labels


def _refuse_headings(column: Column, codes: Array) -> None:
    """A label written once for a block of rows, as merged cells are saved, would lose the rest."""
    filled = codes >= 0
    starts = np.count_nonzero(filled[:-1] & ~filled[1:])
    repeated = (filled[1:] & (codes[1:] == codes[:-1])).any()
    if filled[0] and starts > 1 and filled.mean() <= 0.5 and not repeated:
        raise ValueError(
            f"Column {column.name!r} is blank below its labels, as in line {column.line_of('')}. "
            "If a blank means the label above it, fill the labels down; if not, delete those lines."
        )


def _settle_case(column: Column, label_case: str | None) -> pd.Categorical:
    """Mint and mint, or 1 and 1.0, may be one product or two, which only the user knows."""
    labels, alike = column.labels(), defaultdict(list)
    for place, label in enumerate(labels.categories):
        alike[re.sub(r"\.0*$", "", label.casefold())].append(place)
    clashes = [places for places in alike.values() if len(places) > 1]
    if not clashes or label_case == "keep":
        return labels
    counts = np.bincount(labels.codes + 1)[1:]
    recoded = np.append(np.arange(len(counts)), -1)
    for places in clashes:
        usual, other, *_ = sorted(places, key=lambda place: -counts[place])
        if label_case is None:
            raise ValueError(
                f"Column {column.name!r} has {labels.categories[other]!r} in line "
                f"{column.line_of(labels.categories[other])}, and elsewhere "
                f"{labels.categories[usual]!r}. Give --label-case ignore if they are the same, or "
                "--label-case keep."
            )
        recoded[places] = usual
    return pd.Categorical.from_codes(recoded[labels.codes], dtype=labels.dtype)


def _add_responses(sheet: Sheet, table: pd.DataFrame, layout: Layout) -> pd.DataFrame:
    if isinstance(layout.total, str):
        table[layout.total] = sheet[layout.total].numbers()
    if both := [name for name in layout.response if name in table.columns]:
        raise ValueError(f"Column {listing(both)} cannot be the response and serve another end.")
    if layout.wide is not None:
        if layout.total is not None:
            for name in layout.wide_columns:
                sheet[name].numbers()
        long = layouts.stack(sheet, table, layout.wide_columns, layout.wide, layout.response[0])
        places = zip(long.index.tolist(), long[layout.wide], strict=True)
        return long.set_axis([f"{line} (column {column!r})" for line, column in places])
    if layout.choice is not None:
        table[layout.response[0]] = layouts.score_choices(sheet, *layout.choice)
        return table
    counts = layout.total is not None or len(layout.response) > 1
    for name in layout.response:
        table[name] = sheet[name].numbers() if counts else sheet[name].answers()
    return table
