"""Contrasts that compare each level with a group of levels."""

from abc import abstractmethod
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.contrasts.base import Contrast
from thurstone_glm.contrasts.levels import Levels
from thurstone_glm.contrasts.rows import Rows, mean_label


class Helmert(Contrast):
    """Each level minus the mean of the later ones.

    patsy's own ``Helmert`` compares with the earlier levels, and its coefficients are fractions
    of the differences.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Helmert().effects(["A", "B", "C"])
                      A    B    C
    A - mean(B, C)  1.0 -0.5 -0.5
    B - C           0.0  1.0 -1.0
    """

    _is_orthogonal = True

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        count, texts = len(levels), levels.texts
        later = np.arange(count - 1, 0, -1)
        own = later if integer else 1
        weights = np.where(np.tri(count - 1, count, dtype=bool), 0, (-own / later)[:, None])
        np.fill_diagonal(weights, own)
        labels = [
            f"{texts[i - 1]} - {mean_label(range(i, count), levels)}" for i in range(1, count)
        ]
        return Rows(labels, weights)


class _AgainstGroup(Contrast):
    """Each level but one, minus either that one or the mean of all.

    The rows of each of these two matrices are the columns of the other's inverse.
    """

    @abstractmethod
    def _groups(self, levels: Levels) -> tuple[int, range, range]:
        """The level without a row, the group that M subtracts, and that which its inverse does."""

    def _effects(self, levels: Levels, integer: bool) -> Rows:
        omitted, group, _ = self._groups(levels)
        return Rows(_labels(group, omitted, levels), _against(group, omitted, levels, integer))

    def _coding(self, levels: Levels) -> tuple[Array, list[str]]:
        omitted, group, other = self._groups(levels)
        return _against(other, omitted, levels).T, _labels(group, omitted, levels)


def _against(group: range, omitted: int, levels: Levels, integer: bool = False) -> Array:
    count, own = len(levels), len(group) if integer else 1
    weights = np.zeros((count - 1, count))
    weights[:, group.start : group.stop] = -own / len(group)
    # The diagonal steps over the column of the omitted level.
    cells, turn = weights.ravel(), omitted * (count + 1)
    cells[: turn : count + 1] += own
    cells[turn + 1 :: count + 1] += own
    return weights


def _labels(group: range, omitted: int, levels: Levels) -> list[str]:
    texts, subtracted = levels.texts, f" - {mean_label(group, levels)}"
    return [text + subtracted for text in texts[:omitted] + texts[omitted + 1 :]]


class Baseline(_AgainstGroup):
    """Each level minus a baseline. Unlike patsy's ``Treatment``, the intercept is the mean.

    Parameters
    ----------
    reference : level, optional
        The baseline, by name. The default is the first level.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.Baseline("control").effects(["A", "B", "control"])
                   A    B  control
    A - control  1.0  0.0     -1.0
    B - control  0.0  1.0     -1.0
    """

    def __init__(self, reference: Any = None) -> None:
        self.reference = reference

    def _groups(self, levels: Levels) -> tuple[int, range, range]:
        at = 0 if self.reference is None else levels.positions([self.reference])[0]
        return at, range(at, at + 1), range(len(levels))


class GrandMean(_AgainstGroup):
    """Each level but one minus the mean of all levels, as in patsy's ``Sum``.

    Parameters
    ----------
    omit : level, optional
        The level without a row, whose effect is minus the sum of the others. The default is
        the last level.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.GrandMean().effects(["A", "B", "C"]).round(3)
                           A      B      C
    A - mean(A, B, C)  0.667 -0.333 -0.333
    B - mean(A, B, C) -0.333  0.667 -0.333
    """

    def __init__(self, omit: Any = None) -> None:
        self.omit = omit

    def _groups(self, levels: Levels) -> tuple[int, range, range]:
        at = len(levels) - 1 if self.omit is None else levels.positions([self.omit])[0]
        return at, range(len(levels)), range(at, at + 1)
