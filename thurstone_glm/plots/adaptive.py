"""A staircase's track and its posterior."""

from typing import Any

import numpy as np
from matplotlib.axes import Axes
from matplotlib.colors import LinearSegmentedColormap
from matplotlib.ticker import MaxNLocator

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.plots import canvas
from thurstone_glm.staircase import InterleavedStaircases, Staircase


def staircase(stair: Staircase | InterleavedStaircases, *, ax: Axes | None = None) -> Axes:
    """The probe of each trial, filled for a positive response, and the estimated location.

    Parameters
    ----------
    stair : Staircase or InterleavedStaircases
        Running or finished.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> stair = tg.Staircase(range(-9, 10), range(-5, 6), [0.5, 1, 2, 4], first=0, max_trials=20)
    >>> for probe in stair:
    ...     stair.update(probe > 2)
    >>> tg.plots.staircase(stair).get_xlabel()
    'Trial'
    """
    if isinstance(stair, Staircase):
        tracks: list[tuple[str | None, Staircase, Any]] = [(None, stair, stair.history)]
    elif isinstance(stair, InterleavedStaircases):
        history = stair.history
        tracks = [
            (canvas.entry(name), one, history[[name == other for other in history["staircase"]]])
            for name, one in stair.staircases.items()
        ]
    else:
        raise ValueError(
            f"Expected a tg.Staircase or tg.InterleavedStaircases, not {type(stair).__name__}."
        )
    ax = canvas.axes(ax, 6.6, 3.2)
    for (label, one, trials), colour in zip(tracks, canvas.colours(len(tracks)), strict=True):
        ax.plot(
            trials["trial"],
            trials["probe"],
            color=colour,
            linewidth=0.7,
            alpha=0.6,
            label=label,
            gid="track",
        )
        for response, kind, face in ((1, "positive", colour), (0, "negative", "white")):
            own = trials[trials["response"] == response]
            look: dict[str, Any] = {"color": colour, "markerfacecolor": face, "markersize": 4}
            ax.plot(own["trial"], own["probe"], "o", gid=kind, **look)
        if one.n_trials:
            ax.axhline(
                one.estimate().location, color=colour, linestyle="--", linewidth=1, gid="location"
            )
    key = "0.3" if len(tracks) > 1 else canvas.colours(1)[0]
    for label, face in (("positive response", key), ("negative response", "white")):
        ax.plot([], [], "o", color=key, markerfacecolor=face, markersize=4, label=label)
    ax.plot([], [], "--", color=key, linewidth=1, label="estimated location")
    ax.xaxis.set_major_locator(MaxNLocator("auto", steps=[1, 2, 5, 10], integer=True))
    ax.set(xlabel="Trial", ylabel="Probe")
    canvas.legend(ax, beside=True)
    return ax


def staircase_posterior(
    stair: Staircase, *, conf_int: float = 0.95, ax: Axes | None = None
) -> Axes:
    """The posterior over location and scale, with its mode and its credible region.

    A grid with a single scale, or a single location, gives a curve over the other.

    Parameters
    ----------
    stair : Staircase
        For one of several interleaved, pass ``stairs[name]``.
    conf_int : float
        The probability within the outline, which holds the most probable curves.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> stair = tg.Staircase(range(-9, 10), range(-5, 6), [0.5, 1, 2, 4])
    >>> stair.load_history([0, 3, 1, 2], [0, 1, 0, 1])
    >>> tg.plots.staircase_posterior(stair).get_xlabel()
    'Location'
    """
    if not isinstance(stair, Staircase):
        raise ValueError(
            f"Expected one tg.Staircase, such as stairs[name], not {type(stair).__name__}."
        )
    level, mode = check_probability("conf_int", conf_int), stair.estimate()
    (locations, across), (scales, up) = (
        np.unique(v, return_inverse=True) for v in (stair.locations, stair.scales)
    )
    posterior = np.zeros((len(scales), len(locations)))
    np.add.at(posterior, (up, across[:, None]), stair.posterior)
    ax, colour = canvas.axes(ax, 5.4, 3.6), canvas.colours(1)[0]
    if 1 in posterior.shape:
        name, x = ("Location", locations) if len(scales) == 1 else ("Scale", scales)
        ax.fill_between(x, posterior.ravel(), color=colour, **canvas.BAND)
        ax.plot(x, posterior.ravel(), ".-", color=colour, markersize=3, gid="posterior")
        ax.set(xlabel=name, ylabel="Posterior probability", ylim=(0, None))
        return ax
    x, y = _edges(ax.xaxis, locations), _edges(ax.yaxis, scales)
    shades = LinearSegmentedColormap.from_list("posterior", ["white", colour])
    mesh = ax.pcolormesh(x, y, posterior, cmap=shades, vmin=0, rasterized=True, gid="posterior")
    ax.figure.colorbar(mesh, ax=ax, label="Posterior probability")
    ranked = np.sort(posterior, axis=None)[::-1]
    least = ranked[np.searchsorted(ranked.cumsum()[:-1], level)]
    region = f"{canvas.percent(level)} region"
    ax.plot(
        *_outline(posterior >= least, x, y), color="0.2", linewidth=0.8, label=region, gid="region"
    )
    ax.plot(
        mode.location,
        mode.scale,
        "o",
        color="white",
        markeredgecolor="0.1",
        label="mode",
        gid="mode",
    )
    ax.set(xlabel="Location", ylabel="Scale", xlim=x[[0, -1]], ylim=y[[0, -1]])
    # Opposite the mode. matplotlib's own choice would examine every cell.
    on_left = np.searchsorted(locations, mode.location) < len(locations) / 2
    canvas.legend(ax, loc="upper right" if on_left else "upper left")
    return ax


def _edges(axis: Any, values: Array) -> Array:
    """The cells' edges. A grid that is spaced evenly in logs gets a logarithmic axis."""
    logarithmic = (
        values[0] > 0 and len(values) > 2 and np.allclose(np.diff(np.log(values), 2), 0, atol=1e-3)
    )
    logarithmic = logarithmic and values[-1] > 2 * values[0]
    if logarithmic:
        canvas.log_axis(axis, values[0], values[-1])
        values = np.log(values)
    padded = np.pad(values.astype(float), 1, "reflect", reflect_type="odd")
    edges = (padded[1:] + padded[:-1]) / 2
    return np.exp(edges) if logarithmic else edges


def _outline(inside: Array, x: Array, y: Array) -> tuple[Array, Array]:
    """The edges between cells inside and outside, as one line with gaps."""
    row, column = np.nonzero(np.diff(inside, axis=1, prepend=False, append=False))
    upright = np.array([[x[column], x[column]], [y[row], y[row + 1]]])
    row, column = np.nonzero(np.diff(inside, axis=0, prepend=False, append=False))
    level = np.array([[x[column], x[column + 1]], [y[row], y[row]]])
    ends = np.pad(np.dstack([upright, level]), [(0, 0), (0, 1), (0, 0)], constant_values=np.nan)
    return ends[0].T.ravel(), ends[1].T.ravel()
