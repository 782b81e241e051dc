"""Even nodes for standard normal effects that lie in tiers, innermost first."""

from functools import lru_cache
from typing import NamedTuple

import numpy as np
from scipy.special import log_softmax

from thurstone_glm._types import Array

_IRRATIONAL = np.array([0.6180340, 0.4142136, 0.7320508, 0.3027756])
_BALLS = (2, np.pi, 4 * np.pi / 3, np.pi**2 / 2)  # the volumes of unit balls
MOST_EFFECTS = len(_BALLS)  # in a tier


class Nodes(NamedTuple):
    """Every combination of the tiers' nodes, with the innermost changing fastest."""

    effects: Array  # (draws, effects, nodes)
    log_weights: list[Array]  # each tier's: (draws, the outer tiers' nodes, its own)
    rims: list[Array]  # which of each tier's own nodes lie outermost
    spacings: Array

    def take(self, draws: slice) -> Nodes:
        log_weights = [each[draws] for each in self.log_weights]
        return self._replace(effects=self.effects[draws], log_weights=log_weights)


def count_nodes(spacings: list[Array], reach: float) -> float:
    """Roughly how many `even_nodes` there are for each draw."""
    return float(np.prod([_BALLS[each.size - 1] * np.prod(reach / each) for each in spacings]))


def even_nodes(spacings: list[Array], reach: float, draws: int) -> Nodes:
    """The nodes within `reach` of 0, for each tier's effects, with about these `spacings`."""
    # Spacings change in steps, between which a likelihood's derivatives are exactly the rule's.
    rounded = (2 ** (np.round(4 * np.log2(np.minimum(each, 1.7))) / 4) for each in spacings)
    return _even_nodes(tuple(map(tuple, rounded)), reach, draws)


@lru_cache(8)
def _even_nodes(tiers: tuple[tuple[float, ...], ...], reach: float, draws: int) -> Nodes:
    """Each line of nodes is offset from the one before, so that errors at a kink average out."""
    found, log_weights, rims = np.zeros((draws, 0)), list[Array](), list[Array]()
    for spacings in map(np.array, reversed(tiers)):
        halves, width = np.ceil(reach / spacings).astype(int), spacings.size
        places = np.indices(tuple(2 * halves + 1)).reshape(width, -1).T - halves
        wider = np.argsort(np.argsort(-spacings, kind="stable"))
        shear = (wider[:, None] < wider) * _IRRATIONAL[np.subtract.outer(wider, wider) % 4 - 3]
        places = places + (places @ shear + 0.5) % 1 - 0.5
        radii = np.linalg.norm(places * spacings, axis=1)
        kept = radii < reach + spacings.min() / 2
        offsets = (np.arange(len(found))[:, None, None] * _IRRATIONAL[:width] + 0.5) % 1 - 0.5
        t = (places[kept] + offsets) * spacings
        logs = log_softmax(-(t * t).sum(axis=2) / 2, axis=1)
        log_weights.insert(0, logs.reshape(draws, -1, t.shape[1]))
        rims.insert(0, 1.0 * (radii[kept] > radii[kept].max() - 0.3))
        found = np.hstack([t.reshape(-1, width), np.repeat(found, t.shape[1], axis=0)])
    effects = found.reshape(draws, -1, found.shape[1]).swapaxes(1, 2).copy()
    return Nodes(effects, log_weights, rims, np.concatenate(tiers))
