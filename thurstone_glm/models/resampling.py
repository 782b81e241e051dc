"""The parametric bootstrap, for every model that can simulate and refit."""

import warnings
from collections.abc import Callable
from dataclasses import dataclass
from functools import partial
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.tools.sm_exceptions import ConvergenceWarning

from thurstone_glm._tables import by_label
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.parallel import map_seeded
from thurstone_glm.models.summary import Summarised, Summary


@dataclass(repr=False)
class Bootstrap(Summarised):
    """The results of a parametric bootstrap.

    Attributes
    ----------
    estimate : Series
        The statistic of the original fit.
    draws : DataFrame
        The statistic of each refit that succeeded, a row each.
    failed : int
        The refits that did not converge, or whose data did not identify the statistic.
    conf_int : float
        The level of the intervals in `table`.
    """

    estimate: pd.Series
    draws: pd.DataFrame
    failed: int
    conf_int: float = 0.95

    @property
    def table(self) -> pd.DataFrame:
        """``estimate``, ``se``, and percentile limits widened to hold the estimate.

        Studies simulated from an infinite estimate say nothing of its finite limit, which is NaN.
        """
        draws, estimate = self.draws.to_numpy(), self.estimate.to_numpy()
        # Interpolating between draws would make NaN of infinite ones.
        lower = np.quantile(draws, (1 - self.conf_int) / 2, axis=0, method="lower")
        upper = np.quantile(draws, (1 + self.conf_int) / 2, axis=0, method="higher")
        finite = np.isfinite(draws).all(axis=0)
        unbounded = np.where(np.isnan(draws).any(axis=0), np.nan, np.inf)
        columns = {
            "estimate": estimate,
            "se": np.where(finite, np.where(finite, draws, 0).std(axis=0, ddof=1), unbounded),
            "lower": np.where(estimate == np.inf, np.nan, np.minimum(lower, estimate)),
            "upper": np.where(estimate == -np.inf, np.nan, np.maximum(upper, estimate)),
        }
        return pd.DataFrame(columns, self.estimate.index)

    def summary(self) -> Summary:
        """The table, with the numbers of refits."""
        facts = {"Refits": len(self.draws), "Failed refits": self.failed}
        title = f"{100 * self.conf_int:g}% percentile intervals"
        return Summary("Parametric bootstrap", facts, {title: self.table})


def resample(
    fit: Any,
    statistic: Callable[[Any], Any],
    n_boot: int,
    *,
    conf_int: float = 0.95,
    rng: Seed = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> Bootstrap:
    """Apply `statistic`, which gives a number or a vector, to refits of simulated responses."""
    estimate = statistic(fit)
    if np.ndim(estimate) > 1:
        raise ValueError("statistic must return a number, a vector or a Series; pick one column.")
    estimate = pd.Series(estimate, dtype=float)
    work = partial(refit_simulated, fit, partial(_in_order, statistic, estimate.index))
    values = map_seeded(work, n_boot, rng=rng, n_jobs=n_jobs, progress=progress)
    draws = [value for value in values if value is not None]
    if len(draws) < 2:
        raise ValueError(f"Only {len(draws)} of {n_boot} refits succeeded; simplify the model.")
    table = pd.DataFrame(np.array(draws), columns=estimate.index)
    return Bootstrap(estimate, table, n_boot - len(draws), conf_int)


def _in_order(statistic: Callable[[Any], Any], labels: pd.Index, fit: Any) -> Any:
    """A statistic by its labels, if it has these: a sorted one changes order between refits."""
    values = statistic(fit)
    return by_label(pd.Series(values) if isinstance(values, dict) else values, labels)


def refit_simulated(
    fit: Any, statistic: Callable[[Any], Any], rng: np.random.Generator, count: int
) -> list[Array | None]:
    """The statistic of `count` refits to simulated responses; None for each that failed."""
    responses = [fit.draw_response(rng) for _ in range(count)]
    with counting_failures():
        return [measure(statistic, refit) for refit in fit.refit_each(responses)]


def counting_failures() -> warnings.catch_warnings:
    """Silence the warnings of fits that are counted as failed instead."""
    return warnings.catch_warnings(action="ignore", category=ConvergenceWarning)


def measure(statistic: Callable[[Any], Any], fit: Any) -> Array | None:
    """The statistic of a fit to simulated data as a vector, or None if that fit failed."""
    if fit is None or not getattr(fit, "converged", True):
        return None
    try:
        return np.atleast_1d(np.asarray(statistic(fit), dtype=float))
    except ValueError:
        return None
