"""The findings as one self-contained web page."""

import math
from typing import Any, NamedTuple

import jinja2
import pandas as pd

from thurstone_glm.design.study import describe_dropped
from thurstone_glm.report import wording
from thurstone_glm.report.figures import draw
from thurstone_glm.report.findings import Findings

_MOST_DROPPED_LISTED = 500


class Table(NamedTuple):
    """Headings and rows of text. The first cell of a row is its label."""

    headings: list[str]
    rows: list[list[str]]


def as_page(findings: Findings) -> str:
    """The report. It has no scripts and loads nothing, and all text in it is escaped."""
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader(__package__, ""),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    dprimes, level = findings.dprimes, wording.percent(findings.conf_int)
    tables = {
        name: _table(table.drop(columns="verdict", errors="ignore"), level, name == "coefficients")
        for name, table in findings.tables().items()
        if name != "dropped"
    }
    names = map(wording.label, dprimes.index)
    return environment.get_template("page.html").render(
        findings=findings,
        wording=wording,
        verdicts=list(zip(names, dprimes["verdict"], findings.reasons, strict=True)),
        tables=tables,
        figures=draw(findings),
        dropped_summary=describe_dropped(findings.dropped),
        dropped=list(findings.dropped[:_MOST_DROPPED_LISTED].items()),
    )


def _table(table: pd.DataFrame, level: str, precise: bool) -> Table:
    """A table for reading: each estimate has its interval beside it."""
    columns = {wording.label(tuple(table.index.names)): [*map(wording.label, table.index)]}

    def number(value: float) -> str:
        text = f"{value:.4g}" if precise and math.isfinite(value) else wording.figure(value, 2)
        return text.replace("inf", "∞").replace("-", "−")

    def with_interval(name: str, prefix: str) -> list[str]:
        rows = table[[name, f"{prefix}lower", f"{prefix}upper"]].to_numpy()
        return ["{} ({} to {})".format(*map(number, row)) for row in rows]

    cells: dict[str, Any] = {}
    for name, values in table.items():
        heading = _HEADINGS.get(name, name)
        prefix = f"{name}_" if name in ("pc", "pd") else ""
        if name.endswith(("lower", "upper")) or name == "total":
            continue
        if name == "correct":
            cells[heading] = [f"{k} of {n}" for k, n in zip(values, table["total"], strict=True)]
        elif name == "pvalue" or name.startswith("p_"):
            cells[heading] = ["< 0.0001" if p < 1e-4 else wording.pvalue(p) for p in values]
        elif values.dtype.kind != "f":
            cells[heading] = values.tolist()
        elif name != "se" and f"{prefix}lower" in table:
            cells[f"{heading} ({level} interval)"] = with_interval(name, prefix)
        else:
            cells[heading] = [*map(number, values)]
    rows = zip(*columns.values(), *cells.values(), strict=True)
    return Table([*columns, *cells], [*map(list, rows)])


_HEADINGS = {
    "dprime": "d′",
    "se": "SE",
    "sd": "standard deviation",
    "gamma": "γ",
    "pvalue": "p",
    "p_difference": "p, difference",
    "p_similarity": "p, similarity",
}
