"""The ROC curve of a d′, and the area under it."""

from math import hypot
from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference.binomial import broadcast
from thurstone_glm.models.cell_fit import COLUMNS
from thurstone_glm.models.ordinal.roc import curves, density
from thurstone_glm.models.ordinal.rules import A_NOT_A

_HIT, _BAND = pd.Index(["hit"]), pd.Index(["hit", "lower", "upper"])


def auc(
    dprime: ArrayLike, se: ArrayLike | None = None, *, scale: float = 1.0, conf_int: float = 0.95
) -> Any:
    """The area under the A-not-A ROC curve, Φ(d′/√(1 + scale²)).

    Parameters
    ----------
    dprime : float or array_like
        In standard deviations of the reference.
    se : float or array_like, optional
        Its standard error.
    scale : float
        The other sample's standard deviation over the reference's, taken as known.
    conf_int : float
        The level of the Wald interval for d′, whose limits are converted.

    Returns
    -------
    float, ndarray or DataFrame
        The area; with `se`, columns ``estimate``, ``se``, ``lower`` and ``upper``. For ratings,
        a fit's own ``auc()`` is better: it allows for the error in the scale.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.auc(1, se=0.2).round(4)
       estimate      se   lower   upper
    0    0.7602  0.0439  0.6664  0.8375
    """
    index = dprime.index if isinstance(dprime, pd.Series) else None
    if index is not None and isinstance(se, pd.Series) and not se.index.equals(index):
        raise ValueError("dprime and se have different indexes. Align them first.")
    values, errors = _with_limits(dprime, se, scale, conf_int)
    spread = hypot(1, scale)
    scores = values / spread
    areas = ndtr(scores)
    if se is None:
        return areas[0] if areas.ndim > 1 else areas.item()
    figures = np.array([areas[0], density(scores[0]) * errors / spread, areas[1], areas[2]])
    return pd.DataFrame(figures.reshape(4, -1).T, index, COLUMNS, copy=False)


def roc(
    dprime: float,
    se: float | None = None,
    *,
    scale: float = 1.0,
    conf_int: float = 0.95,
    points: int = 201,
) -> pd.DataFrame:
    """The A-not-A ROC curve of a d′.

    Parameters
    ----------
    dprime, se, scale, conf_int
        As for `auc`, but single numbers.
    points : int
        How many false-alarm rates to give.

    Returns
    -------
    DataFrame
        ``hit`` by the false-alarm rate; with `se`, also ``lower`` and ``upper``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.roc(1, points=3)["hit"].round(4).tolist()
    [0.0, 0.8413, 1.0]
    """
    values = _with_limits(dprime, se, scale, conf_int)[0]
    if values.ndim > 1:
        raise ValueError("roc draws one curve; give one dprime and at most one se.")
    return curves(A_NOT_A, values, scale, points, _HIT if se is None else _BAND)


def _with_limits(dprime: Any, se: Any, scale: Any, conf_int: float) -> tuple[Array, Any]:
    """d′ stacked on its Wald limits, if it has a standard error; and that."""
    if not (isinstance(scale, float | Real) and 0 < float(scale) < np.inf):
        raise ValueError(f"scale is a ratio of standard deviations, above 0, not {scale!r}.")
    beyond = (1 - check_probability("conf_int", conf_int)) / 2
    try:
        values, errors = np.asarray(dprime, float)[()], np.asarray(se, float)[()]
    except TypeError, ValueError:
        raise ValueError(
            "dprime and se must be numbers. A fit has its own auc() and roc()."
        ) from None
    if se is None:
        return np.array([values]), None
    if np.count_nonzero(errors < 0):
        raise ValueError(f"se cannot be negative: {errors.min():g}.")
    values, errors = broadcast(dprime=values, se=errors)
    reach = ndtri(beyond) * errors
    return np.array([values, values + reach, values - reach]), errors
