"""The findings as text for a terminal."""

from collections import defaultdict
from collections.abc import Iterable
from textwrap import fill
from unicodedata import east_asian_width

import pandas as pd

from thurstone_glm.design.study import describe_dropped
from thurstone_glm.report import wording
from thurstone_glm.report.findings import Findings

_WIDTH = 100
_MOST_LINES_LISTED = 10
_MOST_VERDICTS_EXPLAINED = 20


def as_text(findings: Findings) -> str:
    """The model, the tables, the verdicts and the remarks."""
    level = f"{wording.percent(findings.conf_int)} likelihood intervals"
    head = [
        f"{findings.n_trials:,} {wording.protocol(findings)} trials",
        f"Model: {findings.formula}",
        f"Responses: {findings.layout}",
        wording.independence(findings),
        _dropped(findings.dropped),
    ]
    parts = [_paragraphs(head)]
    if findings.shows_coefficients:
        table = findings.coefficients
        parts.append(_table(f"Coefficients{f', with {level}' * ('lower' in table)}", table, 6))
    table = findings.dprimes
    brief = [name for name in table if not name.startswith(("pc_", "pd_"))]
    parts.append(_table(f"{wording.dprime(findings)}, with {level}", table[brief]))
    if findings.contrasts is not None:
        parts.append(_table(f"Contrasts, with {level}", findings.contrasts))
    if findings.variation is not None:
        parts.append(_table(f"Variation, with {level}", findings.variation))
    if len(table) <= _MOST_VERDICTS_EXPLAINED:
        parts.append(_paragraphs(_verdicts(findings)))
    notes = [wording.rule(findings), wording.contrast_method(findings), *wording.remarks(findings)]
    return "\n\n".join([*parts, _paragraphs(notes)])


def _verdicts(findings: Findings) -> list[str]:
    """A sentence for each verdict and reason, after the rows that have them."""
    table, alike = findings.dprimes, defaultdict(list)
    for level, verdict, why in zip(table.index, table["verdict"], findings.reasons, strict=True):
        name = wording.label(level)
        alike[f"{verdict}. {why}"].append(f"({name})" if isinstance(level, tuple) else name)
    if len(alike) == 1:
        return [f"Verdict{' for all' * (len(table) > 1)}: {said}" for said in alike]
    return [f"{'; '.join(names)}: {said}" for said, names in alike.items()]


def _paragraphs(texts: Iterable[str]) -> str:
    wrapped = (fill(text, _WIDTH, subsequent_indent="  ", break_on_hyphens=False) for text in texts)
    return "\n".join(filter(None, wrapped))


def _dropped(dropped: pd.Series) -> str:
    if not len(dropped):
        return ""
    lines = ", ".join(map(str, dropped.index[:_MOST_LINES_LISTED]))
    more = " and more" * (len(dropped) > _MOST_LINES_LISTED)
    return f"{describe_dropped(dropped)} See line{'s' * (len(dropped) > 1)} {lines}{more}."


def _table(title: str, table: pd.DataFrame, decimals: int = 4) -> str:
    columns = [
        _aligned([wording.label(tuple(table.index.names)), *map(wording.label, table.index)])
    ]
    for name, values in table.items():
        if values.dtype.kind != "f":
            cells = [str(value) for value in values]
        elif name == "pvalue" or name.startswith("p_"):
            cells = [wording.pvalue(value) for value in values]
        else:
            cells = [wording.figure(value, decimals) for value in values]
        columns.append(_aligned([name, *cells], right=values.dtype.kind in "if"))
    return "\n".join([title, *("  ".join(row).rstrip() for row in zip(*columns, strict=True))])


def _aligned(cells: list[str], right: bool = False) -> list[str]:
    # A Chinese or Japanese character takes two places.
    widths = [
        sum(1 + (east_asian_width(letter) in ("W", "F")) for letter in cell) for cell in cells
    ]
    widest = max(widths)
    gaps = [" " * (widest - width) for width in widths]
    return [gap + cell if right else cell + gap for cell, gap in zip(cells, gaps, strict=True)]
