"""Estimates from a posterior on the grid."""

from dataclasses import dataclass

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.staircase.grid import Grid


@dataclass(frozen=True)
class Estimate:
    """The curve at the posterior mode.

    Attributes
    ----------
    location, scale : float
    dl : float
        The difference limen: the step from the location to where the sigmoid reaches 0.75.
    pse : float
        Where the sigmoid reaches 0.5, which is the location if it is symmetric.
    """

    location: float
    scale: float
    dl: float
    pse: float


def posterior_mode(grid: Grid, log_posterior: Array) -> Estimate:
    """The most probable curve, averaged over those that tie to within rounding."""
    top = log_posterior.max()
    best = log_posterior >= top - 4 * np.spacing(abs(top))
    location, scale = float(grid.location[best].mean()), float(grid.scale[best].mean())
    dl, pse = grid.observer.dl(location, scale), grid.observer.pse(location, scale)
    return Estimate(location, scale, float(dl), float(pse))


def mean_and_sd(values: Array, weights: Array) -> tuple[float, float]:
    mean = weights @ values
    return float(mean), float(np.sqrt(weights @ (values - mean) ** 2))


def credible_table(grid: Grid, posterior: Array, mode: Estimate, level: float) -> pd.DataFrame:
    """Marginal moments and equal-tailed intervals, which end on the grid's values."""
    quantities = {
        "location": grid.location,
        "scale": grid.scale,
        "dl": grid.observer.dl(grid.location, grid.scale),
        "pse": grid.observer.pse(grid.location, grid.scale),
    }
    rows = []
    for name, values in quantities.items():
        order = np.argsort(values)
        mass = np.cumsum(posterior[order])
        ends = np.searchsorted(mass, mass[-1] * np.array([1 - level, 1 + level]) / 2)
        rows.append([getattr(mode, name), *mean_and_sd(values, posterior), *values[order[ends]]])
    return pd.DataFrame(rows, list(quantities), ["estimate", "mean", "sd", "lower", "upper"])
