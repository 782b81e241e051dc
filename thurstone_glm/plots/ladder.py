"""A labelled row for each entry of a table, as in a forest plot."""

from typing import Any, NamedTuple

import matplotlib as mpl
import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from matplotlib.font_manager import FontProperties
from matplotlib.ticker import Formatter, Locator

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.plots import canvas

MANY_ROWS = 40
SPREAD = 0.8  # the share of a rung that its series take up
_MOST_SERIES = 6
_TALLEST = 40.0  # inches


class Ladder(NamedTuple):
    """Where each entry of an index is drawn. A short last level becomes series, side by side."""

    rungs: pd.Index
    heights: Array  # of each entry, the first rung being 0
    series: Array  # each entry's series
    names: pd.Index | None  # of the series

    @classmethod
    def of(cls, index: pd.Index, order_by: Array | None = None) -> Ladder:
        """The rungs keep the index's order, or fall by the mean of `order_by`."""
        series, names = np.zeros(len(index), dtype=int), None
        rung, rungs = np.arange(len(index)), index
        if index.nlevels > 1 and index.is_unique:
            codes, last = pd.factorize(index.get_level_values(-1), use_na_sentinel=False)
            outer = index.droplevel(-1)
            alike = group_rows(map(outer.get_level_values, range(outer.nlevels)), len(index))
            if 1 < len(last) <= _MOST_SERIES and len(alike.first) < len(index):
                series, names = codes, last.rename(index.names[-1])
                rung, rungs = alike.codes, outer[alike.first]
        if order_by is not None:
            sums = np.bincount(rung, np.clip(order_by, -1e9, 1e9))
            order = np.argsort(-sums / np.bincount(rung), kind="stable")
            rung, rungs = np.argsort(order)[rung], rungs[order]
        count = series.max() + 1
        return cls(rungs, rung + (series - (count - 1) / 2) * SPREAD / count, series, names)

    @property
    def n_series(self) -> int:
        """The number of series."""
        return 1 if self.names is None else len(self.names)

    @property
    def crowded(self) -> bool:
        return len(self.rungs) > MANY_ROWS

    @property
    def title(self) -> str:
        """For the legend."""
        return "" if self.names is None else canvas.heading(self.names.names)

    def label(self, series: int) -> str | None:
        return None if self.names is None else canvas.entry(self.names[series])

    def axes(self, ax: Axes | None, pitch: float = 0.19) -> Axes:
        """`ax`, or new axes with `pitch` inches a rung, with the rungs labelled from the top."""
        most_lines = 3 if ax is None and not self.crowded else 1
        labels = [canvas.shorten(canvas.literal(rung), most_lines) for rung in self.rungs]
        lines = 1 + max(label.count("\n") for label in labels)
        pitch = 0.125 if self.crowded else max(pitch, 0.19 * lines)
        # A few rungs can afford more room each.
        room = max(pitch * len(labels), 0.4 + 1.5 * pitch * min(len(labels), 8))
        height = min(0.8 + room * max(0.7 * self.n_series, 1), _TALLEST)
        new = canvas.axes(ax, 5.6 + canvas.inches(labels), height)
        new.set_ylim(len(labels) - 0.4, -0.6)
        new.set_ylabel(canvas.heading(self.rungs.names))
        size = "x-small" if self.crowded else mpl.rcParams["ytick.labelsize"]
        new.tick_params("y", length=0, labelsize=size)
        new.yaxis.set_major_locator(_AsManyAsFit(len(labels), size))
        new.yaxis.set_major_formatter(_Names(labels))
        if self.n_series > 1:
            between, across = np.arange(0.5, len(labels) - 1), new.get_yaxis_transform()
            new.hlines(between, 0, 1, "0.88", linewidth=0.6, transform=across, zorder=0.5)
        if self.crowded:
            new.grid(axis="x", color="0.92")
            new.set_axisbelow(True)
            new.tick_params("x", labeltop=ax is None)
        return new


class _AsManyAsFit(Locator):
    """A tick on every rung, or on every few where their labels would overlap."""

    def __init__(self, count: int, size: Any) -> None:
        self.count, self.points = count, FontProperties(size=size).get_size_in_points()

    def __call__(self) -> Any:
        ax: Any = self.axis.axes  # type: ignore[union-attr]
        low, high = sorted(ax.get_ylim())
        room = 72 * ax.bbox.height / ax.figure.dpi / (high - low)
        return np.arange(0, self.count, int(np.ceil(1.1 * self.points / room)))


class _Names(Formatter):
    def __init__(self, labels: list[str]) -> None:
        self.labels = labels

    def __call__(self, x: float, pos: int | None = None) -> str:
        return self.labels[round(x)] if 0 <= round(x) < len(self.labels) else ""
