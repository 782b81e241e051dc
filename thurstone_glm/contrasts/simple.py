"""Contrasts that compare each level with a group of levels."""

from typing import Any

from thurstone_glm.contrasts.base import Contrast
from thurstone_glm.contrasts.levels import Levels
from thurstone_glm.contrasts.rows import Rows, differences, mean_row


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

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        sides = [([i], range(i + 1, len(levels))) for i in range(len(levels) - 1)]
        return mean_row(levels, integer) + differences(sides, levels, integer)


class Baseline(Contrast):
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

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        baseline = [0] if self.reference is None else levels.positions([self.reference])
        sides = [([i], baseline) for i in range(len(levels)) if i not in baseline]
        return mean_row(levels, integer) + differences(sides, levels, integer)


class GrandMean(Contrast):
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

    def _rows(self, levels: Levels, integer: bool) -> Rows:
        every = range(len(levels))
        omitted = [every[-1]] if self.omit is None else levels.positions([self.omit])
        sides = [([i], every) for i in every if i not in omitted]
        return mean_row(levels, integer) + differences(sides, levels, integer)
