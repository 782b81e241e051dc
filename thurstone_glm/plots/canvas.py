"""Axes, colours and labels, shared by all the plots."""

from collections.abc import Iterable
from textwrap import wrap
from typing import Any

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.ticker import AutoLocator, FuncFormatter, LogLocator, NullFormatter

GUIDE: dict[str, Any] = {"color": "0.55", "linewidth": 0.8, "zorder": 1}
BAND: dict[str, Any] = {"alpha": 0.18, "linewidth": 0}
MOST_IN_LEGEND = 12
_MARKERS = "osD^vPXph*"
_LONGEST_LABEL = 48
_LONGEST_ENTRY_INSIDE = 24
_INCHES_A_LETTER = 0.075
_OWN = "thurstone_glm"  # marks a figure that was made here, and so may be resized


def axes(ax: Axes | None, width: float = 5.6, height: float = 3.6) -> Axes:
    """`ax`, or the axes of a new figure of this size in inches."""
    if isinstance(ax, Axes):
        return ax
    if ax is not None:
        raise ValueError(f"ax must be one matplotlib Axes, not {type(ax).__name__}.")
    # pyplot chooses a backend, which callers who bring their own axes may not want.
    from matplotlib import pyplot

    new = pyplot.subplots(figsize=(width, height), layout="constrained")[1]
    new.figure.set_gid(_OWN)
    new.spines[["top", "right"]].set_visible(False)
    return new


def literal(value: Any) -> str:
    """A label that matplotlib shows as written, rather than as mathematics."""
    if isinstance(value, tuple):
        return ", ".join(map(literal, value))
    if isinstance(value, pd.Timestamp) and value == value.normalize():
        value = value.date()
    text = f"{value:.10g}" if isinstance(value, float) else str(value)
    return text.replace("$", r"\$") if mpl.rcParams["text.parse_math"] else text


def shorten(label: str, most_lines: int = 1) -> str:
    """Lines that leave room for the plot. Both ends stay, since either may tell it apart."""
    label, half = " ".join(label.splitlines()), _LONGEST_LABEL // 2
    if len(label) <= _LONGEST_LABEL:
        return label
    lines = wrap(label, _LONGEST_LABEL, break_long_words=False, break_on_hyphens=False)
    if 0 < len(lines) <= most_lines and max(map(len, lines)) <= _LONGEST_LABEL:
        return "\n".join(lines)
    # A cut must not part a dollar sign from its escape.
    return f"{label[:half].rstrip(chr(92))}…{label[-half:].lstrip('$')}"


def inches(labels: Iterable[str]) -> float:
    """About how wide the longest of the labels is."""
    return _INCHES_A_LETTER * max(len(line) for label in labels for line in label.split("\n"))


def entry(value: Any) -> str:
    """A label for a legend, which would hide one that starts with an underscore."""
    text = shorten(literal(value))
    return f" {text}" if text.startswith("_") or not text else text


def heading(names: Iterable[Any]) -> str:
    """The names of an index's levels, as one label."""
    return literal(tuple(name for name in names if name is not None))


def percent(level: float) -> str:
    return f"{100 * level:g}%"


def colours(count: int) -> list[Any]:
    """Colours from the style's cycle, or from a colour map where that would repeat."""
    cycle = mpl.rcParams["axes.prop_cycle"].by_key().get("color", ["black"])
    if count <= len(cycle):
        return cycle[:count]
    return list(mpl.colormaps["viridis"](np.linspace(0, 0.9, count)))


def marker(number: int) -> str:
    """A shape for each series, so that they differ in greyscale too."""
    return _MARKERS[number % len(_MARKERS)]


def legend(ax: Axes, title: str = "", loc: str = "best", *, beside: bool = False) -> None:
    """Explain the labelled artists; `beside` the axes only if the figure will make room."""
    labels, figure = ax.get_legend_handles_labels()[1], ax.figure.figure
    if not labels:
        return
    place: dict[str, Any] = {"loc": loc}
    if figure.get_gid() == _OWN and (beside or max(map(len, labels)) > _LONGEST_ENTRY_INSIDE):
        beside = True
        if ax.get_legend() is None:
            figure.set_figwidth(figure.get_figwidth() + max(inches([title, *labels]) - 0.6, 0))
    if beside and figure.get_layout_engine() is not None:
        place = {"loc": "upper left", "bbox_to_anchor": (1.02, 1), "borderaxespad": 0}
    ax.legend(
        title=title or None,
        frameon=False,
        fontsize="small",
        title_fontsize="small",
        alignment="left",
        **place,
    )


def log_axis(axis: Any, low: float, high: float) -> None:
    """Make an axis logarithmic, with plain numbers for its ticks."""
    axis.axes.set(**{f"{axis.axis_name}scale": "log"})
    if high / low >= 4:
        axis.set_major_locator(LogLocator(subs=(1, 2, 5) if high / low < 500 else (1,)))
    else:
        axis.set_major_locator(AutoLocator())
    axis.set_major_formatter(FuncFormatter(_plain_number))
    axis.set_minor_formatter(NullFormatter())


def _plain_number(value: float, _position: int) -> str:
    return f"{value:g}"


def dashes(number: int) -> str:
    """A line style for each series, so that they differ in greyscale too."""
    return ("-", "--", "-.", ":")[number % 4]
