"""A whole Bayesian model: formulas, priors and the likelihood of the cells."""

from collections.abc import Mapping, Sequence
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np
from scipy import sparse
from scipy.linalg import block_diag

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.models.bayes.effects import Fixed, Formula, Random
from thurstone_glm.models.bayes.observations import Observations
from thurstone_glm.models.bayes.priors import Choices, Prior


class Draws(NamedTuple):
    """Values of a hierarchy's unknowns, a row a draw."""

    scalars: Array  # each term's sds and partial correlations, then the likelihood's extras
    fixed: Array
    random: Array  # working effects: by term, then by effect, then by level

    def take(self, rows: Any) -> Draws:
        return Draws(*(values[rows] for values in self))

    def times(self, matrix: sparse.csr_array) -> Array:
        """Linear functions of the fixed and then the random effects, (draws, functions)."""
        # Picking out the random effects that are used spares a copy of them all.
        size = self.fixed.shape[1]
        used = np.union1d(np.arange(size), matrix.indices)
        return (matrix[:, used] @ np.hstack([self.fixed, self.random[:, used[size:] - size]]).T).T


class Term(NamedTuple):
    """A random term, and where its unknowns lie."""

    parameter: str
    random: Random
    scalars: slice
    effects: slice

    def draws(self, draws: Draws) -> Array:
        """The term's own effects, (draws, effects, levels)."""
        working = draws.random[:, self.effects].reshape(len(draws.random), self.random.width, -1)
        return self.random.to_effects @ working


class Hierarchy:
    """The cells' predictors are ``matrix @ [fixed, random] + offset``, a formula after another."""

    def __init__(
        self,
        formulas: Sequence[Formula],
        observations: Observations,
        priors: Mapping[str, Any] | None,
    ) -> None:
        self.observations, choices = observations, Choices(priors)
        trials, first = observations.trials, observations.cells.first
        self.fixed = {formula.parameter: Fixed(formula, choices) for formula in formulas}
        blocks = list(self.fixed.values())
        self.columns = dict(zip(self.fixed, _slices([b.mean.size for b in blocks]), strict=True))
        self.mean = np.concatenate([block.mean for block in blocks])
        self.covariance = block_diag(*(block.covariance for block in blocks))
        self.fixed_priors = {
            self.columns[name].start + place: prior
            for name, block in self.fixed.items()
            for place, prior in block.priors.items()
        }

        random = [
            (name, Random(block.formula, term, trials * block.weights, choices))
            for name, block in self.fixed.items()
            for term in block.formula.terms
        ]
        names = [name for _, term in random for name in term.sd_names]
        if repeated := {name for name in names if names.count(name) > 1}:
            raise ValueError(f"The random terms give {listing(repeated)} twice. Remove one.")
        scalars = _slices([len(term.priors) for _, term in random])
        effects = _slices([term.width * len(term.term.levels) for _, term in random])
        self.terms = [Term(*r, s, e) for r, s, e in zip(random, scalars, effects, strict=True)]
        self.scalar_priors = [prior for _, term in random for prior in term.priors]
        self.extras = slice(len(self.scalar_priors), None)
        for name, (default, scale) in observations.extras.items():
            given = choices.given(name)
            self.scalar_priors.append(
                choices.adopt(name, default if given is None else given, scale)
            )
        typical = [value for _, term in random for value in term.typical]
        typical += [0.0] * len(observations.extras)
        self.scalar_starts = list(map(Prior.start, self.scalar_priors, typical, strict=True))
        choices.refuse_unknown()
        self.priors = choices.in_force

        cells = [block.formula.cells.codes[first] for block in blocks]
        self.offset = np.concatenate([b.offset[c] for b, c in zip(blocks, cells, strict=True)])
        bases = [sparse.csr_array(b.basis)[c] for b, c in zip(blocks, cells, strict=True)]
        parts = [sparse.block_diag(bases)]
        for term in self.terms:
            place = np.equal(list(self.fixed), term.parameter)[:, None] * 1.0
            parts.append(sparse.kron(place, term.random.matrix(first)))
        self.matrix = sparse.csr_array(sparse.hstack(parts))

    def predictors(self, draws: Draws, cells: Array) -> Array:
        """(draws, formulas, cells)."""
        rows = (np.arange(self.offset.size).reshape(len(self.fixed), -1)[:, cells]).ravel()
        values = draws.times(self.matrix[rows]) + self.offset[rows]
        return values.reshape(len(values), len(self.fixed), -1)

    def coefficients(self, draws: Draws) -> dict[str, Array]:
        """Draws of the reported coefficients, by name."""
        return {
            name: values
            for parameter, block in self.fixed.items()
            for name, values in zip(
                block.names, block.reported(draws.fixed[:, self.columns[parameter]]).T, strict=True
            )
        }

    def others(self, draws: Draws) -> dict[str, Array]:
        """Draws of the sds, the correlations and the likelihood's extras, by name."""
        found: dict[str, Array] = {}
        for term in self.terms:
            found |= term.random.reported(draws.scalars[:, term.scalars])
        return found | self.observations.reported(draws.scalars[:, self.extras])


def _slices(sizes: Sequence[int]) -> list[slice]:
    return [slice(end - size, end) for size, end in zip(sizes, accumulate(sizes), strict=True)]
