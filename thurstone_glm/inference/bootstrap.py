"""The parametric bootstrap."""

from collections.abc import Callable
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._types import Seed
from thurstone_glm.inference.solutions import simulator_of
from thurstone_glm.models.resampling import Bootstrap, resample


def bootstrap(
    fit: Any,
    statistic: Callable[[Any], Any] | None = None,
    *,
    n_boot: int = 1000,
    conf_int: float = 0.95,
    rng: Seed = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> Bootstrap:
    """Simulate from a fit, refit, and collect a statistic of the refits.

    Parameters
    ----------
    fit : results
        Any model of this package, or a stock statsmodels GLM with one of its links.
    statistic : callable, optional
        Takes a fit, and returns a number, a vector or a Series. By default, the coefficients.
    n_boot : int
        How many studies to simulate.
    conf_int : float
        The level of the percentile intervals.
    rng : int or numpy.random.Generator, optional
        The source of randomness. The results do not depend on `n_jobs`.
    n_jobs : int
        How many processes to use; -1 for all cores.
    progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    Bootstrap
        With ``table`` (``estimate``, ``se``, ``lower``, ``upper``), ``draws`` and ``failed``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> fit = tg.glm("correct + wrong ~ 1", {"correct": [60], "wrong": [40]}, "triangle").fit()
    >>> result = tg.bootstrap(fit, n_boot=200, rng=1)
    >>> result.failed, result.table["se"].round(1).tolist()
    (0, [0.3])
    """
    return resample(
        simulator_of(fit),
        statistic or _coefficients,
        check_integer("n_boot", n_boot, 2),
        conf_int=check_probability("conf_int", conf_int),
        rng=rng,
        n_jobs=n_jobs,
        progress=progress,
    )


def _coefficients(fit: Any) -> pd.Series:
    solution = fit.solution.linear
    rows = np.eye(len(solution.names))
    estimates = np.where(solution.estimable(rows), solution.estimates(rows), np.nan)
    return pd.Series(estimates, solution.names)
