"""Contrasts from splitting the levels in two, again and again."""

import math
from collections.abc import Hashable
from itertools import islice
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.contrasts.base import Contrast, as_contrast
from thurstone_glm.contrasts.levels import Levels, check_unrepeated
from thurstone_glm.contrasts.rows import Rows, mean_label, mean_row


class Tree(Contrast):
    """Nested splits, each the mean of the levels on its left minus the mean of those on its right.

    Parameters
    ----------
    splits : nested pairs
        Every level appears once. A leaf may also be a contrast, which codes the levels that it
        names or, if it names none, all those left over.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Tree((("A", "B"), ("C", ("D", "E")))).matrix(list("ABCDE"), integer=True)
                                A  B  C  D  E
    sum                         1  1  1  1  1
    mean(A, B) - mean(C, D, E)  3  3 -2 -2 -2
    A - B                       1 -1  0  0  0
    C - mean(D, E)              0  0  2 -1 -1
    D - E                       0  0  0  1 -1
    """

    def __init__(self, splits: Any) -> None:
        if not isinstance(splits, tuple | list):
            raise ValueError(
                f"A Tree takes nested pairs such as ('A', ('B', 'C')), not {splits!r}."
            )
        self.splits = _frozen(splits)
        self._is_orthogonal = _has_orthogonal_leaves(self.splits)

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        known = set(levels.names)
        members = iter(_members(_leaves(self.splits, known), levels))

        def walk(node: Any) -> tuple[list[int], list[tuple[str, Array]]]:
            """The levels under `node`, and the labelled rows that compare them."""
            if _is_split(node, known):
                (left, left_rows), (right, right_rows) = walk(node[0]), walk(node[1])
                split = _difference(left, right, levels, integer)
                return left + right, [split, *left_rows, *right_rows]
            own = next(members)
            if not isinstance(node, Contrast):
                return own, []
            effects = node._effects(Levels([levels.names[i] for i in own], levels.stated), integer)
            weights = np.zeros((len(effects.labels), len(levels)))
            weights[:, own] = effects.weights
            return own, list(zip(effects.labels, weights, strict=True))

        found = walk(self.splits)[1]
        weights = np.array([row for _, row in found]).reshape(len(found), len(levels))
        effects = Rows([label for label, _ in found], weights)
        if not self._is_orthogonal:
            (mean_row(levels, integer) + effects).check_independent()
        check_unrepeated("label", effects.labels)
        return effects


def _members(leaves: list[Any], levels: Levels) -> list[list[int]]:
    """The positions of each leaf's levels."""
    names = [leaf._named_levels() if isinstance(leaf, Contrast) else [leaf] for leaf in leaves]
    named = [name for own in names for name in own or ()]
    open_leaves = [leaf for leaf, own in zip(leaves, names, strict=True) if own is None]
    found = levels.positions(named) if open_leaves else levels.permutation("A Tree", named)
    left_over = sorted(set(range(len(levels))).difference(found))
    if len(open_leaves) > bool(left_over):
        raise ValueError(
            f"No levels are left over for {open_leaves[-1]!r} in the Tree. Only one contrast "
            "can take those that are not named elsewhere."
        )
    position = iter(found)
    return [left_over if own is None else [*islice(position, len(own))] for own in names]


def _difference(
    left: list[int], right: list[int], levels: Levels, integer: bool
) -> tuple[str, Array]:
    """The mean of one group minus the mean of another, with its label."""
    row, scale = np.zeros(len(levels)), math.lcm(len(left), len(right)) if integer else 1
    for group, weight in (left, scale / len(left)), (right, -scale / len(right)):
        for i in group:
            row[i] = weight
    return f"{mean_label(left, levels)} - {mean_label(right, levels)}", row


def _frozen(node: Any) -> Any:
    """The tree as tuples, with instances for contrast classes."""
    if isinstance(node, tuple | list):
        return tuple(map(_frozen, node))
    if not isinstance(node, Hashable):
        raise ValueError(f"A Tree holds pairs, levels and contrasts, not {node!r}.")
    return as_contrast(node) or node


def _has_orthogonal_leaves(node: Any) -> bool:
    if isinstance(node, tuple):
        return all(map(_has_orthogonal_leaves, node))
    return not isinstance(node, Contrast) or node._is_orthogonal


def _is_split(node: Any, levels: set[Any]) -> bool:
    return isinstance(node, tuple) and node not in levels


def _leaves(node: Any, levels: set[Any]) -> list[Any]:
    if not _is_split(node, levels):
        return [node]
    if len(node) != 2:
        raise ValueError(
            f"Each split of a Tree has two sides, but {node!r} has {len(node)}. Nest them in "
            "pairs, as in ('A', ('B', 'C')), or put a contrast there, as in ('A', Helmert)."
        )
    return _leaves(node[0], levels) + _leaves(node[1], levels)
