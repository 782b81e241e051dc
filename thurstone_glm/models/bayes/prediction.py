"""The linear predictors of any rows, draw by draw."""

from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy

ANYONE = -1


class Targets(NamedTuple):
    """Rows to predict."""

    fixed: list[Array]  # each formula's model matrix
    terms: list[tuple[Array, Array] | None]  # levels and model matrix; None sets effects to 0
    extra: Array  # the offset of d′, or the stimulus' position

    @classmethod
    def fitted(cls, hierarchy: Hierarchy, effects: str, extra: Array) -> Targets:
        """The rows that were fitted."""
        terms = [term.random.term for term in hierarchy.terms]
        fixed = [block.formula.exog for block in hierarchy.fixed.values()]
        return cls(fixed, [(term.codes, term.matrix) for term in terms], extra).using(effects)

    def using(self, effects: str) -> Targets:
        if effects == "median":
            return self._replace(terms=[None] * len(self.terms))
        if effects == "population":
            return self._replace(terms=[t and (0 * t[0] + ANYONE, t[1]) for t in self.terms])
        return self

    def take(self, rows: Array) -> Targets:
        terms = [term and (term[0][rows], term[1][rows]) for term in self.terms]
        return Targets([matrix[rows] for matrix in self.fixed], terms, self.extra[rows])

    def alike(self) -> Groups:
        """The rows that have the same predictions."""
        columns = [self.extra, *(column for matrix in self.fixed for column in matrix.T)]
        for codes, matrix in filter(None, self.terms):
            columns += [codes, *matrix.T]
        return group_rows(columns, self.extra.size)

    def predictors(self, hierarchy: Hierarchy, draws: Draws, seed: int) -> Array:
        """(draws, formulas, rows). Each draw has one new member of each group, for `ANYONE`."""
        rng = np.random.default_rng(seed)
        eta = {
            name: block.on_scale(draws.fixed[:, hierarchy.columns[name]]) @ matrix.T
            for (name, block), matrix in zip(hierarchy.fixed.items(), self.fixed, strict=True)
        }
        for term, rows in zip(hierarchy.terms, self.terms, strict=True):
            if rows is not None:
                roots = term.random.roots(draws.scalars[:, term.scalars])
                new = roots @ rng.standard_normal((*roots.shape[:2], 1))
                effects = np.concatenate([term.draws(draws), new], axis=2)
                eta[term.parameter] += np.einsum("der,re->dr", effects[:, :, rows[0]], rows[1])
        return np.stack(list(eta.values()), axis=1)
