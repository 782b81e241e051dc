"""Conversion between pc, pd and d′."""

from typing import Any

import numpy as np
import pandas

from thurstone_glm.links.names import Protocol, link


def rescale(
    protocol: Protocol, *, pc: Any = None, pd: Any = None, dprime: Any = None, se: Any = None
) -> pandas.DataFrame:
    """Convert between pc, pd and d′."""
    curve = link(protocol)
    if pd is not None:
        pc = curve.chance + (1 - curve.chance) * np.asarray(pd)
    d = np.atleast_1d(curve(pc) if dprime is None else dprime)
    return pandas.DataFrame({"pc": curve.inverse(d), "pd": curve.discriminators(d), "dprime": d})
