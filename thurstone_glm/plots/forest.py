"""Estimates with their intervals, any of which may be infinite or on the chance floor."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes

from thurstone_glm._types import Array
from thurstone_glm.plots import canvas
from thurstone_glm.plots.ladder import MANY_ROWS, Ladder


def forest(
    table: pd.DataFrame,
    column: str,
    ax: Axes | None,
    *,
    sort: bool | None = None,
    floored: Array | None = None,
    include: Sequence[float] = (0,),
) -> tuple[Axes, Ladder]:
    """Draw `column` between ``lower`` and ``upper``, on a scale that covers `include`."""
    if table.empty:
        raise ValueError("The table has no rows to draw.")
    figures = table.reindex(columns=[column, "lower", "upper"]).to_numpy(float, na_value=np.nan).T
    sort = len(table) > MANY_ROWS and table.index.nlevels == 1 if sort is None else sort
    # The upper limit orders the estimates that tie on the floor.
    key = figures[0] + 1e-9 * np.nan_to_num(figures[2], posinf=1e3)
    ladder = Ladder.of(table.index, key if sort else None)
    ax = ladder.axes(ax)
    ax.set_xlim(*_edges(figures, include))
    floored = np.zeros(len(table), bool) if floored is None else floored
    for series, colour in enumerate(canvas.colours(ladder.n_series)):
        _draw_series(ax, ladder, series, colour, figures, floored)
    _explain(ax, figures, floored, "0.3" if ladder.n_series > 1 else canvas.colours(1)[0])
    return ax, ladder


def _draw_series(
    ax: Axes, ladder: Ladder, series: int, colour: Any, figures: Array, floored: Array
) -> None:
    own, size, shape = ladder.series == series, 3.5 if ladder.crowded else 6, canvas.marker(series)
    y, figures, floored = ladder.heights[own], figures[:, own], floored[own]
    estimate, lower, upper = np.clip(figures, *ax.get_xlim())
    strength = 0.45 if ladder.crowded else 1
    ax.hlines(y, lower, upper, colour, linewidth=size / 4, alpha=strength, gid="interval")

    def mark(kind: str, chosen: Array, x: Array, marker: str, **look: Any) -> None:
        look = {"color": colour, "markersize": size, "zorder": 3, "gid": kind} | look
        if chosen.any() or "label" in look:
            ax.plot(x[chosen], y[chosen], marker, **look)

    ordinary = np.isfinite(figures[0]) & ~floored
    mark("estimate", ordinary, estimate, shape, label=ladder.label(series))
    mark("floored", floored, estimate, shape, markerfacecolor="white")
    edge = {"markersize": 1.4 * size, "clip_on": False, "in_layout": False}
    mark("infinite", figures[0] == np.inf, estimate, ">", **edge)
    mark("infinite", figures[0] == -np.inf, estimate, "<", **edge)
    mark("unbounded", np.isinf(figures[2]) & (estimate < upper), upper, "4", **edge)
    mark("unbounded", np.isinf(figures[1]) & (estimate > lower), lower, "3", **edge)


def _edges(figures: Array, include: Sequence[float]) -> tuple[float, float]:
    """The ends of the scale, with room for what runs off it."""
    finite = np.append(figures[np.isfinite(figures)], include)
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    span = high - low or 1.0
    before, after = (0.2 if (figures == end).any() else 0.04 for end in (-np.inf, np.inf))
    return low - before * span, high + after * span


def _explain(ax: Axes, figures: Array, floored: Array, colour: Any) -> None:
    """Legend entries for the unusual markers."""
    endless = np.isinf(figures[1:]) & (figures[1:] != figures[0])
    keys: list[tuple[str, Any, dict[str, Any]]] = [
        ("at chance: d′ = 0", floored, {"marker": "o", "markerfacecolor": "white"}),
        ("infinite", figures[0] == np.inf, {"marker": ">"}),
        ("infinite, below 0", figures[0] == -np.inf, {"marker": "<"}),
        ("no finite limit", endless, {"marker": "4" if endless[1].any() else "3", "markersize": 9}),
    ]
    for label, present, look in keys:
        if present.any():
            ax.plot([], [], linestyle="", color=colour, label=label, **look)
