"""Plots, drawn with matplotlib. Each takes ``ax`` and returns the axes that it drew on."""

from thurstone_glm.plots.estimates import contrasts, dprimes, judges
from thurstone_glm.plots.natural import fit

__all__ = ["contrasts", "dprimes", "fit", "judges"]
