"""Plots, drawn with matplotlib. Each takes ``ax`` and returns the axes that it drew on."""

from thurstone_glm.plots.adaptive import staircase, staircase_posterior
from thurstone_glm.plots.estimates import contrasts, dprimes, judges
from thurstone_glm.plots.likelihood import profile
from thurstone_glm.plots.natural import fit
from thurstone_glm.plots.planning import power, sequential
from thurstone_glm.plots.posterior import predictive_check, violins
from thurstone_glm.plots.ratings import roc
from thurstone_glm.plots.theory import distributions, protocols

__all__ = [
    "contrasts",
    "distributions",
    "dprimes",
    "fit",
    "judges",
    "power",
    "predictive_check",
    "profile",
    "protocols",
    "roc",
    "sequential",
    "staircase",
    "staircase_posterior",
    "violins",
]
