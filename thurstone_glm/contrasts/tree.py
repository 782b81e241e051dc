"""Contrasts from splitting the levels in two, again and again."""

import math
from collections.abc import Hashable
from typing import Any

import numpy as np

from thurstone_glm.contrasts.base import Contrast, as_contrast
from thurstone_glm.contrasts.levels import Levels, check_unrepeated
from thurstone_glm.contrasts.rows import Rows, in_level_order, mean_label, mean_row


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
        layout = _Layout(self.splits, levels, [])
        if layout.open:
            layout = _Layout(self.splits, levels, layout.left_over(levels))
        order = levels.permutation("A Tree", layout.names)
        weights = np.zeros((len(order), len(order)))
        labels: list[str] = []
        for node, start, turn, stop in layout.parts:
            row = len(labels)
            if isinstance(node, tuple):
                scale = math.lcm(turn - start, stop - turn) if integer else 1
                weights[row, start:turn] = scale / (turn - start)
                weights[row, turn:stop] = scale / (turn - stop)
                left = mean_label(order[start:turn], levels)
                labels.append(f"{left} - {mean_label(order[turn:stop], levels)}")
            else:
                own = Levels([levels.names[i] for i in order[start:stop]], levels.stated)
                rows = node._effects(own, integer)
                labels += rows.labels
                weights[row : len(labels), start:stop] = rows.weights
        effects = Rows(labels, in_level_order(weights[: len(labels)], order))
        if not self._is_orthogonal:
            (mean_row(levels, integer) + effects).check_independent()
        check_unrepeated("label", labels)
        return effects


class _Layout:
    """A tree's levels from left to right, among which each side of a split is one slice.

    `parts` are the splits and contrasts, each with where it starts, turns and stops. `open` are
    the contrasts that name no levels, and so take the `rest`.
    """

    def __init__(self, splits: Any, levels: Levels, rest: list[Any]) -> None:
        self.names: list[Any] = []
        self.parts: list[list[Any]] = []
        self.open: list[Contrast] = []
        self._known, self._rest = set(levels.names), rest
        self._add(splits)

    def _add(self, node: Any) -> None:
        names, start = self.names, len(self.names)
        if node in self._known or not isinstance(node, (tuple, Contrast)):
            names.append(node)
        elif not isinstance(node, tuple):
            own = node._named_levels()
            self.open += [node] * (own is None)
            names += self._rest if own is None else own
            self.parts.append([node, start, start, len(names)])
        elif len(node) == 2:
            self.parts.append(part := [node, start])
            for side in node:
                self._add(side)
                part.append(len(names))
        else:
            raise ValueError(
                f"Each split of a Tree has two sides, but {node!r} has {len(node)}. Nest them in "
                "pairs, as in ('A', ('B', 'C')), or put a contrast there, as in ('A', Helmert)."
            )

    def left_over(self, levels: Levels) -> list[Any]:
        """The levels for the one open contrast."""
        named = set(levels.positions(self.names))
        rest = [name for i, name in enumerate(levels.names) if i not in named]
        if len(self.open) > bool(rest):
            raise ValueError(
                f"No levels are left over for {self.open[-1]!r} in the Tree. Only one contrast "
                "can take those that are not named elsewhere."
            )
        return rest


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
