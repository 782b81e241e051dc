"""Profile likelihood."""

from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from matplotlib.axes import Axes
from scipy.interpolate import PchipInterpolator
from scipy.special import ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.design.margins import Names
from thurstone_glm.fitting.pvalues import upper_tail
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.discrim import DiscrimResult
from thurstone_glm.inference.dprimes import dprime_rows
from thurstone_glm.inference.estimable import over_parameters
from thurstone_glm.inference.linear import require_estimable
from thurstone_glm.inference.solutions import solution_of
from thurstone_glm.models.glm import ThurstoneGLM
from thurstone_glm.plots import canvas

_KNOTS = 25


def profile(
    fit: Any,
    contrasts: Any = None,
    *,
    factor: Names = None,
    by: Names = None,
    reference: Any = None,
    at: Mapping[str, Any] | None = None,
    parameter: str | None = None,
    conf_int: float = 0.95,
    ax: Axes | None = None,
) -> Axes:
    """The profile likelihood of each d′, or of contrasts, relative to its maximum.

    A curve lies above the horizontal line within its likelihood interval. Where the fit corrects
    its intervals for a small panel, the curves are corrected alike.

    Parameters
    ----------
    fit : results
        Of any model with a likelihood, or of `tg.discrim`.
    contrasts, factor, parameter
        As for `tg.estimable`. Without them, the d′ that `by` and `reference` choose; or the
        coefficients, if the fit has no d′ to show.
    by, reference, at
        As for `tg.dprimes`.
    conf_int : float
        The confidence level of the line.
    ax : matplotlib.axes.Axes, optional
        By default a new figure.

    Returns
    -------
    matplotlib.axes.Axes

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.plots.profile(tg.discrim(10, 15, "triangle")).get_ylabel()
    'Relative likelihood'
    """
    level = check_probability("conf_int", conf_int)
    fit, tests = _as_fit(fit)
    solution, label, floored = (
        solution_of(fit),
        "Coefficient" if contrasts is None else "Contrast",
        False,
    )
    if solution.likelihood is None:
        raise ValueError("This fit has no likelihood to profile. Fit by maximum likelihood.")
    if contrasts is not None:
        weights = over_parameters(solution, contrasts, factor, at, parameter)
        index, rows = pd.Index(weights.labels, tupleize_cols=False), weights.rows
        solution = solution.linear if factor is None else solution
    elif hasattr(fit, "dprime"):
        # The results of counts have no coefficients but their d′.
        index, rows = getattr(fit, "labels", pd.Index(["all"])), np.eye(len(solution.names))
        label, floored = "d′", solution.floored
    elif at or by is not None or reference is not None or _has_dprimes(fit, solution):
        index, rows, base = dprime_rows(fit, by, reference, at)
        index, rows = index if tests is None else tests, rows if base is None else rows - base
        label, floored = "d′", solution.floored and base is None
    else:
        solution = solution.linear
        index, rows = pd.Index(solution.names), np.eye(len(solution.names))
        index, rows = index[solution.estimable(rows)], rows[solution.estimable(rows)]
    # A reference's d′ is 0 by definition, and has no profile.
    varies = solution.working(rows).any(axis=1)
    index, rows = index[varies], rows[varies]
    if not len(rows):
        raise ValueError("The model fixes these values, so they have no profile. Choose others.")
    if len(rows) > canvas.MOST_IN_LEGEND:
        raise ValueError(
            f"{len(rows)} profiles are too many to read. Choose up to {canvas.MOST_IN_LEGEND} with "
            "by=, at= or contrasts=."
        )
    require_estimable(solution, rows, index)
    ax = canvas.axes(ax)
    _draw(ax, solution, index, rows, floored, level)
    ax.set(xlabel=label, ylabel="Relative likelihood", ylim=(0, 1.05))
    canvas.legend(ax, canvas.heading(index.names), beside=True)
    return ax


def _as_fit(result: Any) -> tuple[Any, pd.Index | None]:
    """Single tests as a model with a d′ each, and their labels."""
    if not isinstance(result, DiscrimResult):
        return result, None
    table = result.to_frame()
    model = ThurstoneGLM(
        table["correct"].to_numpy(),
        np.eye(len(table)),
        result.link,
        total=table["total"].to_numpy(),
    )
    return model.fit(), table.index if len(table) > 1 else pd.Index(["all"])


def _has_dprimes(fit: Any, solution: Solution) -> bool:
    """Whether the fit has a few d′ of its own, rather than a trend or none."""
    if solution.link is not None and solution.link.needs_reference:
        return False
    if "dprime" not in solution.parts:
        return solution.link is not None and len(dprime_rows(fit, None)[1]) <= len(solution.names)
    design = solution.parts["dprime"].design
    return all(name in design.levels for name in design.variables)


def _draw(
    ax: Axes, solution: Solution, index: pd.Index, rows: Array, floored: bool, level: float
) -> None:
    least = 0 if floored else -np.inf
    estimates = np.maximum(solution.estimates(rows), least)
    limits = np.maximum(solution.limits(rows, max(0.999, level)), least)
    finite = np.append(limits, estimates)[np.isfinite(np.append(limits, estimates))]
    low, high = (finite.min(), finite.max()) if finite.size else (0.0, 0.0)
    room = max(high - low, 5.0 * np.isinf(estimates).any(), 1e-3)
    left = max(low - room * (limits == -np.inf).any(), least)
    right = high + room * (limits == np.inf).any()
    knots = [
        np.union1d(np.linspace(start, stop, _KNOTS), peak)
        for start, stop, peak in np.clip(np.column_stack([limits, estimates]), left, right)
    ]
    sizes = [len(values) for values in knots]
    roots, df = solution.signed_roots(np.repeat(rows, sizes, axis=0), np.concatenate(knots))
    scores = np.sign(roots) * ndtri(np.maximum(upper_tail(np.abs(roots), df), 1e-300))
    curves = zip(index, knots, np.split(scores, np.cumsum(sizes)[:-1]), estimates, strict=True)
    for (name, x, z, peak), colour in zip(curves, canvas.colours(len(rows)), strict=True):
        # The signed root is nearly straight, so few knots give a smooth curve.
        grid = np.union1d(np.linspace(x[0], x[-1], 200), x)
        height = np.exp(-(PchipInterpolator(x, z)(grid) ** 2) / 2)
        label = None if list(index) == ["all"] else canvas.entry(name)
        ax.plot(grid, height, color=colour, label=label, gid="profile")
        shape = "o" if np.isfinite(peak) else ">" if peak > 0 else "<"
        face = "white" if floored and peak == 0 else colour
        look = {"color": colour, "markerfacecolor": face, "clip_on": False, "zorder": 3}
        ax.plot(np.clip(peak, left, right), 1, shape, markersize=5, gid="estimate", **look)
    line = np.exp(-(ndtri((1 + level) / 2) ** 2) / 2)
    name = f"{canvas.percent(level)} interval"
    ax.axhline(line, linestyle="--", label=name, gid="cutoff", **canvas.GUIDE)
    ax.set_xlim(left, right)
