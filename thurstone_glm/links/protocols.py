"""Each protocol as a statsmodels link."""

import sys
from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from statsmodels.genmod.families.links import CDFLink

from thurstone_glm._types import Array
from thurstone_glm.links import tasks
from thurstone_glm.links.base import Task
from thurstone_glm.links.host import curvature_for_influence, watch_irls


class ThurstoneLink(Task, CDFLink):
    """The link between d′ and the probability of a correct answer, pc.

    It is a statsmodels link: ``link(pc)`` is d′, and ``link.inverse(dprime)`` is pc. Methods
    take scalars, arrays and pandas objects. Links compare by value.

    A protocol is a subclass that gives `name`, `guessing`, `directional` and
    `define_log_miss`. The definition is evaluated once, on a few hundred points, and
    everything else is derived from it.

    Parameters
    ----------
    signed : bool, optional
        Whether d′ may go below 0. The default is true for the directional protocols, in
        which a wrong answer says something; the others cannot be signed.

    Attributes
    ----------
    name : str
        The protocol's name, as `link` takes it.
    chance : float
        The probability of a correct answer at d′ = 0.
    signed : bool
        If false, d′ = max(0, η) for a linear predictor η.
    needs_reference : bool
        Whether d′ is a difference between two samples' η, as in A-not-A.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> triangle = tg.Triangle()
    >>> print(f"{triangle(10 / 15):.4f} {triangle.inverse(1):.4f}")
    2.3214 0.4180
    """

    def inverse(self, z: ArrayLike) -> Any:
        """The probability of a correct answer at d′ = `z`."""
        pc = super().inverse(z)
        if not self.signed:
            watch_irls(sys._getframe().f_back, pc, self.chance)
        return pc

    def deriv2(self, p: ArrayLike) -> Any:
        """The second derivative of d′ in pc; 0 at or below the chance floor."""
        return curvature_for_influence(sys._getframe().f_back, p, self.deriv, super().deriv2(p))

    def _elementwise(self, function: Callable[[Array], Array], values: Any) -> Any:
        if np.iscomplexobj(values):
            # On this error, statsmodels turns from complex steps to finite differences.
            raise TypeError("A link takes real numbers, not complex ones.")
        if not isinstance(values, pd.Series | pd.DataFrame):
            return super()._elementwise(function, values)
        result = super()._elementwise(function, values.to_numpy(dtype=float, na_value=np.nan))
        if isinstance(values, pd.Series):
            return pd.Series(result, index=values.index, name=values.name)
        return pd.DataFrame(result, index=values.index, columns=values.columns)


_LINK_CLASSES: dict[type, Any] = {Task: ThurstoneLink}


def link_class[T: Task](kind: type[T], module: str = __name__) -> type[T]:
    """The subclass of a task that is a `ThurstoneLink`, and of its parent's such class."""
    if kind not in _LINK_CLASSES:
        bases: tuple[type, ...] = kind, link_class(kind.__bases__[0])
        about = {"__doc__": kind.__doc__, "__module__": module}
        _LINK_CLASSES[kind] = type(kind.__name__, bases, about)
    return _LINK_CLASSES[kind]


ANotA = link_class(tasks.ANotA)
DuoTrio = link_class(tasks.DuoTrio)
Hexad = link_class(tasks.Hexad)
MAFC = link_class(tasks.MAFC)
SpecifiedTetrad = link_class(tasks.SpecifiedTetrad)
Tetrad = link_class(tasks.Tetrad)
ThreeAFC = link_class(tasks.ThreeAFC)
Triangle = link_class(tasks.Triangle)
TwoAFC = link_class(tasks.TwoAFC)
TwoOutOfFive = link_class(tasks.TwoOutOfFive)
