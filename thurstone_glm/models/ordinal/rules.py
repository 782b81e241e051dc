"""How each protocol cuts a normal percept into ordered answers."""

from typing import NamedTuple

import numpy as np
from scipy.special import ndtr

from thurstone_glm._types import Array

_DIFFERENCE_SD = 2**0.5


class Rule(NamedTuple):
    """A percept is normal about d′, and the answer tells between which cuts it fell.

    Attributes
    ----------
    sd : float
        Of the percept: √2 where it is the difference between two samples.
    folded : bool
        Whether only the percept's size counts, so that d′ and the cuts cannot be negative.
    mirrored : bool
        Whether the cuts are −τ and τ, which fixes the origin without a reference sample.
    categories : int or None
        How many answers there are, if the protocol says.
    """

    name: str
    title: str
    sd: float
    folded: bool = False
    mirrored: bool = False
    categories: int | None = None

    def cuts_from_steps(self, categories: int) -> Array:
        """The matrix that turns the first τ and the steps to each next one into cuts."""
        return np.array([[-1.0], [1.0]]) if self.mirrored else np.tri(categories - 1)

    def probabilities(self, dprimes: Array, cuts: Array, scales: Array | float = 1.0) -> Array:
        """Each answer's probability (..., categories), for `dprimes` (...) and `cuts`."""
        centre, sd = dprimes[..., None], self.sd * np.asarray(scales)[..., None]
        below = ndtr((cuts - centre) / sd)
        if self.folded:
            below = below - ndtr((-cuts - centre) / sd)
        shares = np.ones((*below.shape[:-1], below.shape[-1] + 1))
        shares[..., :-1] = below
        shares[..., 1:] -= below
        return np.maximum(shares, 0)


SAME_DIFFERENT = Rule("samediff", "Same-different", _DIFFERENCE_SD, folded=True, categories=2)
DEGREE_OF_DIFFERENCE = Rule("dod", "Degree of difference", _DIFFERENCE_SD, folded=True)
TWO_AC = Rule("twoac", "2-AC", _DIFFERENCE_SD, mirrored=True, categories=3)
A_NOT_A = Rule("anota", "A-not-A", 1.0)
