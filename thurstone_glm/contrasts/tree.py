"""Contrasts from splitting the levels in two, again and again."""

from collections.abc import Hashable, Iterator
from typing import Any

import numpy as np

from thurstone_glm.contrasts.base import Contrast, as_contrast
from thurstone_glm.contrasts.levels import Levels
from thurstone_glm.contrasts.rows import Rows, differences, mean_row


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

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        leaves = list(_leaves(self.splits, levels))
        named = [name for leaf in leaves for name in _names(leaf) or ()]
        open_leaves = [leaf for leaf in leaves if _names(leaf) is None]
        taken = set(levels.positions(named))
        left_over = [i for i in range(len(levels)) if i not in taken]
        if not open_leaves:
            levels.check_all_named("A Tree", named)
        elif len(open_leaves) > 1 or not left_over:
            raise ValueError(
                f"No levels are left over for {open_leaves[-1]!r} in the Tree. Only one contrast "
                "can take those that are not named elsewhere."
            )

        def walk(node: Any) -> tuple[list[int], Rows]:
            """The levels under `node`, and the rows that compare them."""
            if _is_split(node, levels):
                (left, left_rows), (right, right_rows) = map(walk, node)
                split = differences([(left, right)], levels, integer)
                return left + right, split + left_rows + right_rows
            names = _names(node)
            members = left_over if names is None else levels.positions(names)
            if not isinstance(node, Contrast):
                return members, differences([], levels, integer)
            part = Levels(tuple(levels.names[i] for i in members), levels.stated)
            effects = node._effects(part, integer)
            weights = np.zeros((len(effects.labels), len(levels)))
            weights[:, members] = effects.weights
            return members, Rows(effects.labels, weights)

        rows = mean_row(levels, integer) + walk(self.splits)[1]
        if any(isinstance(leaf, Contrast) for leaf in leaves):
            rows.check_independent()
        return rows


def _frozen(node: Any) -> Any:
    """The tree as tuples, with instances for contrast classes."""
    if isinstance(node, tuple | list):
        return tuple(map(_frozen, node))
    if not isinstance(node, Hashable):
        raise ValueError(f"A Tree holds pairs, levels and contrasts, not {node!r}.")
    return as_contrast(node) or node


def _is_split(node: Any, levels: Levels) -> bool:
    return isinstance(node, tuple) and node not in levels.names


def _leaves(node: Any, levels: Levels) -> Iterator[Any]:
    if not _is_split(node, levels):
        yield node
    elif len(node) == 2:
        for branch in node:
            yield from _leaves(branch, levels)
    else:
        raise ValueError(
            f"Each split of a Tree has two sides, but {node!r} has {len(node)}. Nest them in "
            "pairs, as in ('A', ('B', 'C')), or put a contrast there, as in ('A', Helmert)."
        )


def _names(leaf: Any) -> list[Any] | None:
    return leaf._named_levels() if isinstance(leaf, Contrast) else [leaf]
