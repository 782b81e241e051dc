"""Observed proportions, and the curves that are drawn over them."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from matplotlib.axes import Axes

from thurstone_glm._types import Array
from thurstone_glm.plots import canvas

_MOST_POINTS = 16
_FEW_TRIALS = 10
_BINS = 10
MOST_BANDS = 6


class Points(NamedTuple):
    """Answers pooled by level."""

    x: Array
    correct: Array
    total: Array

    @classmethod
    def of(cls, x: Array, correct: Array, total: Array) -> Points:
        """Pool equal levels; many levels with few trials each go into bins of equal weight."""
        levels, codes = np.unique(x, return_inverse=True)
        trials = np.bincount(codes, total)
        if len(levels) > _MOST_POINTS and np.median(trials) < _FEW_TRIALS:
            middles = (np.cumsum(trials) - trials / 2) / trials.sum()
            codes = np.unique((_BINS * middles).astype(int), return_inverse=True)[1][codes]
            trials = np.bincount(codes, total)
            levels = np.bincount(codes, x * total) / trials
        return cls(levels, np.bincount(codes, correct), trials)


class Curve(NamedTuple):
    """One condition's fitted probabilities, with its data."""

    name: Any
    x: Array
    p: Array
    band: Array | None  # (points, 2)
    points: Points
    expected: Points | None = None  # where the curve is not the mean of the data's judges


def draw_curves(ax: Axes, curves: Sequence[Curve], title: str) -> None:
    """The area of a marker grows with its trials."""
    crowded = len(curves) > canvas.MOST_IN_LEGEND
    most = max(curve.points.total.max(initial=1) for curve in curves)
    for number, (curve, colour) in enumerate(zip(curves, canvas.colours(len(curves)), strict=True)):
        label = canvas.entry(curve.name) if title and not crowded else None
        shape = "o" if crowded else canvas.marker(number)
        if curve.band is not None:
            ax.fill_between(curve.x, *curve.band.T, color=colour, gid="band", **canvas.BAND)
        ax.plot(curve.x, curve.p, color=colour, linewidth=0.6 if crowded else 1.6, gid="curve")
        x, correct, total = curve.points
        area = (6 + 30 * total / most) / (4 if crowded else 1)
        look: dict[str, Any] = {"edgecolors": "white", "linewidths": 0.4, "zorder": 3}
        ax.scatter(x, correct / total, area, color=colour, marker=shape, gid="data", **look)
        if curve.expected is not None:
            x, correct, total = curve.expected
            ax.plot(x, correct / total, ":", color=colour, linewidth=1.2, gid="expected")
        if label:
            ax.plot([], [], color=colour, marker=shape, markersize=5, label=label)
    if crowded:
        ax.plot([], [], color="0.3", linewidth=0.6, label=f"{len(curves)} curves")
    if curves[0].expected is not None:
        ax.plot([], [], color="0.3", label="median judge")
        ax.plot([], [], ":", color="0.3", linewidth=1.2, label="mean of the judges")
    low = min(0.0, ax.dataLim.y0) if ax.dataLim.y0 < 0.15 else ax.dataLim.y0 - 0.04
    ax.set_ylim(low - 0.025, 1.025)
    canvas.legend(ax, title, beside=len(ax.get_legend_handles_labels()[1]) > 4)


def level_grid(x: Array, logarithmic: bool, count: int) -> Array:
    """Evenly spread levels over the range of `x`."""
    ends = x.min(), x.max()
    return np.geomspace(*ends, count) if logarithmic else np.linspace(*ends, count)
