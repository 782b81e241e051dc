"""From a model's rows and random terms to a panel in working coordinates."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from scipy.linalg import block_diag

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows, parents
from thurstone_glm.design.random_design import RandomDesign
from thurstone_glm.design.rows import Rows
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glm.solve import pool
from thurstone_glm.models.glmm.panel import Panel


class Structure(NamedTuple):
    """A panel, and how it relates to the rows and effects that the user knows."""

    panel: Panel
    alike: Groups  # the panel's row for each row of the data
    to_effects: Array  # from the working effects to the terms' own
    term: Array  # the term that each effect belongs to

    @classmethod
    def of(cls, link: ThurstoneLink, rows: Rows, terms: Sequence[RandomDesign]) -> Structure:
        trials = rows.correct + rows.wrong
        predictor, cells = pool(rows.cells, rows.groups, rows.extras.get("offset"))
        groupings: list[Array] = []
        owners = [_grouping(term, trials, groupings) for term in terms]
        effects = np.hstack([term.matrix for term in terms])
        alike = group_rows([cells.codes, *groupings, *effects.T], trials.size)

        widths = [len(term.columns) for term in terms]
        to_effects = block_diag(*(_scaling(term, trials) for term in terms))
        free = block_diag(
            *((np.tri if term.correlated else np.eye)(len(term.columns)) for term in terms)
        )
        lines, columns = np.nonzero(free)
        panel = Panel(
            link,
            alike.sum(rows.correct),
            alike.sum(rows.wrong),
            predictor,
            cells.codes[alike.first],
            effects[alike.first] @ to_effects,
            tuple(codes[alike.first] for codes in groupings),
            np.repeat(owners, widths),
            (lines, columns),
        )
        for grouping in range(len(groupings)):
            _check_identified(panel, grouping, terms[owners.index(grouping)].group)
        return cls(panel, alike, to_effects, np.repeat(np.arange(len(terms)), widths))

    def root(self, point: Array) -> Array:
        """The terms' own effects are this matrix times the standardised ones."""
        return self.to_effects @ self.panel.root(point)


def _grouping(term: RandomDesign, trials: Array, groupings: list[Array]) -> int:
    """The position in `groupings` of the way this term divides the rows, added if it is new."""
    if len(term.levels) < 2:
        raise ValueError(
            f"{term.group!r} has a single group, and a variance needs at least two. "
            "Remove the term, or fit the model with tg.glm."
        )
    if len(term.levels) == trials.sum():
        raise ValueError(
            f"Each group of {term.group!r} has one trial, so differences between the groups cannot "
            "be told from chance. A random effect needs replicates; without them, use tg.glm."
        )
    for position, codes in enumerate(groupings):
        if codes.max() + 1 == len(term.levels) and parents(codes, term.codes) is not None:
            return position
    groupings.append(term.codes)
    return len(groupings) - 1


def _scaling(term: RandomDesign, trials: Array) -> Array:
    """Combinations of the term's columns with unit mean square; orthogonal if correlated."""
    weighted = term.matrix * np.sqrt(trials / trials.sum())[:, None]
    norms = np.linalg.norm(weighted, axis=0)
    if norms.all() and (norms.size == 1 or not term.correlated):
        return np.diag(1 / norms)
    triangle = np.linalg.qr(weighted, mode="r")
    if len(triangle) < norms.size or (np.abs(np.diag(triangle)) <= 1e-9 * norms).any():
        raise ValueError(
            f"The random effects of {term.group!r} include one that is always 0 or is a "
            "combination of the others. Remove it."
        )
    return np.linalg.inv(triangle) * np.sign(np.diag(triangle))


def _check_identified(panel: Panel, grouping: int, group: str) -> None:
    """Refuse variances that could change without changing the covariance of any two rows."""
    own = panel.owner[panel.free[0]] == grouping
    if own.sum() == 1:
        return
    i, j = panel.free[0][own], panel.free[1][own]
    codes, effects = panel.codes[grouping], panel.effects.T
    products = np.array([[np.bincount(codes, a * b) for b in effects] for a in effects])
    overlaps = np.einsum("abg,abg->ab", products[np.ix_(i, i)], products[np.ix_(j, j)])
    overlaps += np.einsum("abg,abg->ab", products[np.ix_(i, j)], products[np.ix_(j, i)])
    if np.linalg.matrix_rank(overlaps, 1e-12 * overlaps.max()) < own.sum():
        raise ValueError(
            f"The data cannot tell the random effects of {group!r} apart. An effect may be in two "
            "terms, as the intercept is in (1 | judge) + (x | judge), where (0 + x | judge) was "
            "meant; or a slope's variable may not vary within a group."
        )
