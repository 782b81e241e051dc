"""The smaller model that a hypothesis about differences between curves leaves.

Its maximum needs the same search as any fit's. A climb from the larger model's can miss it, and
would then overstate the evidence.
"""

import numpy as np
from scipy.linalg import null_space

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.maximise import warn_unless
from thurstone_glm.models.psychometric.layout import Layout, Matrix, dense
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.search import highest_maximum


def maximum_without(linked: Linked, working: Array) -> float:
    """The log-likelihood without these functions; NaN unless they compare one parameter."""
    layout = linked.layout
    involved = [kind for kind, block in layout.blocks.items() if working[:, block].any()]
    if len(involved) != 1:
        return np.nan
    parameters: list[float | Matrix] = layout.offset[0].tolist()
    for kind, block in layout.blocks.items():
        basis = dense(layout.matrix[kind::4, block]) / layout.units[block]
        if kind in involved:
            # As weights on the anchors' values, a comparison sums to 0.
            rows = working[:, block] / layout.units[block]
            rows /= np.linalg.norm(rows, axis=1, keepdims=True)
            if np.abs(rows.sum(axis=1)).max() + np.abs(basis.sum(axis=1) - 1).max() > 1e-9:
                return np.nan
            basis = basis @ null_space(rows, 1e-9)
        key = basis @ np.random.default_rng(0).uniform(1, 2, basis.shape[1])
        alike = group_rows([np.round(key / np.abs(key).max(), 10)], len(key))
        parameters[kind] = Matrix(basis[alike.first], alike.codes, [])
    smaller = Layout.of(linked.sigmoid, linked.levels, parameters, layout.tied)
    maximum = highest_maximum(Linked(linked.sigmoid, linked.levels, smaller, linked.success))
    warn_unless(maximum.converged, "A likelihood-ratio test")
    return maximum.value
