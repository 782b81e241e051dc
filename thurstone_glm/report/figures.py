"""The report's plots, as images that live inside the page."""

import base64
import io
import warnings
from collections.abc import Iterator
from typing import Any, NamedTuple

import matplotlib as mpl
from matplotlib import pyplot
from matplotlib.axes import Axes

from thurstone_glm import plots
from thurstone_glm.report import wording
from thurstone_glm.report.findings import Findings

# Text stays text, so the reader's browser finds a font for any script. The salt fixes the ids.
_STYLE: Any = {"svg.fonttype": "none", "svg.hashsalt": "thurstone_glm", "text.usetex": False}


class Figure(NamedTuple):
    """An image's data address, and what it shows."""

    address: str
    caption: str


def draw(findings: Findings) -> dict[str, Figure]:
    """The plots that apply, by name."""
    with mpl.rc_context(_STYLE), warnings.catch_warnings():
        warnings.filterwarnings("ignore", "Glyph .* missing|Matplotlib currently does not support")
        return {name: Figure(_address(ax), caption) for name, ax, caption in _plots(findings)}


def _plots(findings: Findings) -> Iterator[tuple[str, Axes, str]]:
    fit, intervals = findings.fit, f"with {wording.percent(findings.conf_int)} intervals"
    shaded = " The shaded range is within the similarity limit." * (findings.limit is not None)
    ax = plots.dprimes(findings.dprimes, limit=findings.limit)
    yield "dprimes", ax, f"{wording.dprime(findings)}, {intervals}.{shaded}"
    if len(fit.model.design.variables) > len(fit.model.design.levels):
        yield "fit", plots.fit(fit, conf_int=findings.conf_int), "The fitted curve over the data."
    if findings.contrasts is not None:
        yield "contrasts", plots.contrasts(findings.contrasts), f"Contrasts of d′, {intervals}."
    if findings.judges_differ_in_bias:
        yield "judges", plots.judges(fit, group=findings.assessor), "Each judge's response bias."
    elif findings.model == "mixed":
        yield "judges", plots.dprimes(findings.judges, sort=True), f"Each judge's d′, {intervals}."
    elif findings.model == "beta-binomial" and findings.reference is None:
        ax = plots.judges(fit, conf_int=findings.conf_int)
        yield "judges", ax, f"The d′ of each judge's own answers, {intervals}."


def _address(ax: Axes) -> str:
    figure, content = pyplot.figure(ax.figure), io.BytesIO()
    figure.savefig(content, format="svg", metadata={"Date": None})
    pyplot.close(figure)
    return f"data:image/svg+xml;base64,{base64.b64encode(content.getvalue()).decode()}"
