"""The covariance of the estimates, at a cost in proportion to the number of curves."""

import numpy as np
from scipy import sparse

from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import inverse_root
from thurstone_glm.models.psychometric.layout import Table
from thurstone_glm.models.psychometric.linked import Linked


def covariance_factors(linked: Linked, point: Array, undetermined: Array) -> tuple[Table, Array]:
    """Two matrices whose products with their own transposes add up to `Solution.covariance`.

    The first is for what each curve has to itself, given the rest; the second for what they share.
    """
    layout, count = linked.layout, len(linked.layout.offset)
    kinds = np.flatnonzero(layout.own)
    columns = np.searchsorted(layout.kinds, kinds) + layout.codes[kinds].T
    own = (layout.matrix @ (layout.kinds[:, None] == kinds)).reshape(count, 4, -1)
    shared, curvature = layout.shared_rows, linked.terms(layout.values(point[None]))[2][0]

    inner = inverse_root(own.swapaxes(1, 2) @ curvature @ own, undetermined[columns])
    cross = (own @ inner).swapaxes(1, 2) @ curvature @ shared
    rest = np.tensordot(shared, curvature @ shared, ((0, 1), (0, 1)))
    rest -= np.tensordot(cross, cross, ((0, 1), (0, 1)))
    outer = np.empty((point.size, layout.shared.size))
    outer[layout.shared] = root = inverse_root(rest, undetermined[layout.shared])
    outer[columns] = -inner @ cross @ root
    places = (side.ravel() for side in np.broadcast_arrays(columns[..., None], columns[:, None]))
    return sparse.csr_array((inner.ravel(), tuple(places)), (point.size, point.size)), outer
