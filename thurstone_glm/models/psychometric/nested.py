"""The smaller model that a hypothesis about differences between curves leaves.

Its maximum needs the same search as any fit's. A climb from the larger model's can miss it, and
would then overstate the evidence.
"""

import numpy as np
from scipy.linalg import null_space

from thurstone_glm._types import Array
from thurstone_glm.fitting.maximise import warn_unless
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.search import highest_maximum


def maximum_without(linked: Linked, working: Array) -> float:
    """The log-likelihood without these functions; NaN unless they compare one parameter."""
    layout = linked.layout
    involved = [kind for kind, block in layout.blocks.items() if working[:, block].any()]
    if len(involved) != 1:
        return np.nan
    (kind,), block = involved, layout.blocks[involved[0]]
    # As weights on the anchors' values, a comparison sums to 0.
    rows = working[:, block] / layout.units[block]
    rows /= np.linalg.norm(rows, axis=1, keepdims=True)
    totals = layout.bases[kind].sum(axis=1) if kind in layout.bases else 1
    if np.abs(rows.sum(axis=1)).max() + np.max(np.abs(totals - 1)) > 1e-9:
        return np.nan
    maximum = highest_maximum(linked.narrowed(kind, null_space(rows, 1e-9)))
    warn_unless(maximum.converged, "A likelihood-ratio test")
    return maximum.value
