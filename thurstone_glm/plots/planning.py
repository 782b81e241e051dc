"""Power curves, and the chart of a sequential test."""

from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.ticker import MaxNLocator
from numpy.typing import ArrayLike

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.links import Protocol
from thurstone_glm.planning import exact
from thurstone_glm.planning.sequential import SequentialTest
from thurstone_glm.plots import canvas
from thurstone_glm.plots.theory import SCALES, as_links, title


def power(
    protocol: Protocol | Sequence[Protocol],
    n: ArrayLike,
    *,
    dprime: ArrayLike | None = None,
    pd: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    target: float | None = 0.8,
    ax: Axes | None = None,
    **options: Any,
) -> Axes:
    """Power against the number of trials, or against the size of the effect.

    Whichever has more values lies along the axis. There is a curve for each value of the other,
    and for each protocol.

    Parameters
    ----------
    protocol : str, link or list of them
        The protocols to compare.
    n : int or array_like
        The numbers of trials. Give every whole number to see the exact test's saw teeth.
    dprime, pd, pc : float or array_like
        The true effects, on one scale. With a single `n`, by default a range of d′.
    target : float or None
        The power at which to draw a line.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.
    **options
        Passed to `tg.power`, such as ``alpha``, ``test`` and ``dprime0``.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.power(["triangle", "tetrad"], range(10, 300), dprime=1).get_xlabel()
    'Number of trials'
    """
    links = as_links(protocol)
    given = {k: v for k, v in {"dprime": dprime, "pd": pd, "pc": pc}.items() if v is not None}
    if not given and np.size(n) <= canvas.MOST_IN_LEGEND:
        given = {"dprime": np.linspace(0, 3, 121)}
    if len(given) != 1:
        raise ValueError("Give the true effect as exactly one of dprime, pd and pc.")
    ((scale, effect),) = given.items()
    trials, effects = np.unique(np.asarray(n)), np.unique(np.asarray(effect))
    along_trials = len(trials) >= len(effects)
    x, others = (trials, effects) if along_trials else (effects, trials)
    if len(x) < 2:
        raise ValueError(
            "A curve needs several values of n or of the effect, such as range(10, 200)."
        )
    options[scale] = effects
    tables = [exact.power(one, trials[:, None], **options) for one in links]
    line = None if target is None else check_probability("target", target)
    symbol = {"dprime": "d′"}.get(scale, scale) if along_trials else "n"
    names, settings = [title(one) for one in links], [f"{symbol} = {one:g}" for one in others]
    curves = np.array(tables).transpose(0, 2, 1) if along_trials else np.array(tables)
    ax = canvas.axes(ax)
    _draw_power(ax, x, curves, names, settings)
    if line is not None:
        ax.axhline(line, linestyle="--", gid="target", **canvas.GUIDE)
    ax.set(xlabel="Number of trials" if along_trials else SCALES[scale], ylabel="Power")
    ax.set(xlim=x[[0, -1]], ylim=(0, 1.02))
    return ax


def _draw_power(ax: Axes, x: Array, curves: Array, names: list[str], settings: list[str]) -> None:
    """Colours tell the protocols apart, or the settings if there is one protocol."""
    if len(names) == 1:
        shared, series = names[0], [(label, n, 0) for n, label in enumerate(settings)]
    elif len(settings) == 1:
        shared, series = settings[0], [(label, n, 0) for n, label in enumerate(names)]
    else:
        pairs = product(enumerate(names), enumerate(settings))
        shared, series = "", [(f"{name}, {one}", n, k) for (n, name), (k, one) in pairs]
    colours = canvas.colours(series[-1][1] + 1)
    for values, (label, colour, dash) in zip(curves.reshape(-1, len(x)), series, strict=True):
        look: dict[str, Any] = {"color": colours[colour], "linestyle": canvas.dashes(dash)}
        ax.plot(x, values, linewidth=1.3, label=label, gid="power", **look)
    canvas.legend(ax, shared, beside=len(series) > 6)


def sequential(test: SequentialTest, *, ax: Axes | None = None) -> Axes:
    """The running count of correct answers between a sequential test's two lines.

    Parameters
    ----------
    test : SequentialTest
        With or without answers.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.sequential(tg.SequentialTest("triangle", pd=0.5)).get_ylabel()
    'Correct answers'
    """
    if not isinstance(test, SequentialTest):
        raise ValueError(f"Expected a tg.SequentialTest, not {type(test).__name__}.")
    # Far enough for the lower line to rise well clear of the axis.
    last = round(max(1.2 * test.total, -3 * test.lower_intercept / test.slope, 10))
    lines, looks, ax = test.boundaries([0, last]), test.to_frame(), canvas.axes(ax)
    top = 1.15 * max(lines["upper"].max(), test.correct)
    zones = {"upper": top, "lower": test.lower_intercept}
    for (side, far), colour in zip(zones.items(), canvas.colours(2), strict=True):
        ax.fill_between(lines.index, lines[side], far, color=colour, **canvas.BAND)
        ax.plot(lines.index, lines[side], color=colour, gid=side)
    total, correct = np.append(0, looks.index), np.append(0, looks["correct"])
    ax.plot(total, correct, "o-", color="0.15", markersize=3, linewidth=1, gid="count")
    ax.set(xlabel="Number of trials", ylabel="Correct answers", xlim=(0, last), ylim=(0, top))
    for axis in (ax.xaxis, ax.yaxis):
        axis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.text(0.03, 0.96, "different", transform=ax.transAxes, verticalalignment="top")
    ax.text(0.98, 0.03, "not different", transform=ax.transAxes, horizontalalignment="right")
    return ax
