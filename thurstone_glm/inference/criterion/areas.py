"""The ROC curve of a d′, and the area under it."""

from numbers import Real
from typing import Any

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike
from scipy.special import ndtr, ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference.binomial import broadcast
from thurstone_glm.models.ordinal.roc import curves, density
from thurstone_glm.models.ordinal.rules import A_NOT_A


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
    values, errors = _with_limits(dprime, se, scale, conf_int)
    spread = np.hypot(1, scale)
    areas = ndtr(values / spread)
    if se is None:
        return areas[0] if areas[0].ndim else float(areas[0])
    figures = areas[0], density(values[0] / spread) * errors / spread, *areas[1:]
    columns = zip(("estimate", "se", "lower", "upper"), map(np.ravel, figures), strict=True)
    return pd.DataFrame(dict(columns), dprime.index if isinstance(dprime, pd.Series) else None)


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
    table = curves(A_NOT_A, values, scale, points).set_axis(["hit", "lower", "upper"], axis=1)
    return table[["hit"]] if se is None else table


def _with_limits(dprime: Any, se: Any, scale: Any, conf_int: float) -> tuple[Array, Array]:
    """d′ stacked on its Wald limits, and its standard error."""
    if not (isinstance(scale, Real) and 0 < float(scale) < np.inf):
        raise ValueError(f"scale is a ratio of standard deviations, above 0, not {scale!r}.")
    try:
        values, errors = np.asarray(dprime, float), np.asarray(0 if se is None else se, float)
    except (TypeError, ValueError):
        raise ValueError(
            "dprime and se must be numbers. A fit has its own auc() and roc()."
        ) from None
    if (errors < 0).any():
        raise ValueError(f"se cannot be negative: {errors.min():g}.")
    values, errors = broadcast(dprime=values, se=errors)
    reach = ndtri((1 + check_probability("conf_int", conf_int)) / 2) * errors
    return np.array([values, values - reach, values + reach]), errors
