"""Whether one model's random effects contain another's."""

from collections.abc import Iterator, Sequence

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import parents
from thurstone_glm.design.random_design import RandomDesign
from thurstone_glm.fitting.predictor import orthonormalise


def uncontained(terms: Sequence[RandomDesign], others: Sequence[RandomDesign]) -> Iterator[str]:
    """The groups of those `terms` whose effects vary in a way that none of the `others` can."""
    for term, effects in _blocks(terms):
        if not any(_holds(*block, term, effects) for block in _blocks(others)):
            yield term.group


def _blocks(terms: Sequence[RandomDesign]) -> Iterator[tuple[RandomDesign, Array]]:
    """Each random term's sets of correlated effects."""
    for term in terms:
        for effects in [term.matrix] if term.correlated else term.matrix.T[..., None]:
            yield term, effects


def _holds(outer: RandomDesign, wide: Array, term: RandomDesign, effects: Array) -> bool:
    """Whether the effects `wide` of `outer` can vary as those of `term` do."""
    if parents(term.codes, outer.codes) is None:
        return False
    if len(term.levels) > len(outer.levels):  # as (product | judge) holds (1 | judge:product)
        return wide.shape[1] > 1
    return orthonormalise(np.hstack([wide, effects]))[0].shape[1] == wide.shape[1]
