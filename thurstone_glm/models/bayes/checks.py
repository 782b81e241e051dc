"""Posterior predictive checks, cross-validation and the conversion to ArviZ."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln, logsumexp

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.fitting.sample import library
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy

_NUMBERS_A_BATCH = 1_000_000
_LARGE_WEIGHT = 20  # times the mean


def batches(hierarchy: Hierarchy, draws: Draws) -> Iterator[tuple[Array, Array]]:
    """The predictors and the extra parameters, for a few draws at a time."""
    size = max(1, _NUMBERS_A_BATCH // hierarchy.observations.counts.size)
    for first in range(0, len(draws.fixed), size):
        some = draws.take(slice(first, first + size))
        yield hierarchy.predictors(some), some.scalars[:, hierarchy.extras]


def replicate(
    hierarchy: Hierarchy, draws: Draws, groups: Groups, rng: np.random.Generator
) -> tuple[Array, Array]:
    """Simulated and expected counts of groups of rows, (answers, draws, groups) each."""
    observations = hierarchy.observations
    order = np.argsort(groups.codes, kind="stable")
    starts = np.searchsorted(groups.codes[order], np.arange(len(groups.first)))
    parts = []
    for eta, extras in batches(hierarchy, draws):
        chances = np.exp(observations.log_chances(eta, extras))[:, :, observations.cells.codes]
        counts = np.array([observations.simulate(eta, extras, rng), chances * observations.trials])
        parts.append(np.add.reduceat(counts[..., order], starts, axis=-1))
    simulated, expected = np.concatenate(parts, axis=2)
    return simulated, expected


def log_likelihoods(hierarchy: Hierarchy, draws: Draws) -> Array:
    """Of each independent unit's counts, (draws, units)."""
    observations = hierarchy.observations
    units, counts = observations.units, observations.pooled(observations.units)
    orders = gammaln(observations.trials + 1) - gammaln(observations.counts + 1).sum(axis=0)
    cells = observations.cells.codes[units.first]
    logs = [
        observations.log_sequences(*batch, cells, counts) for batch in batches(hierarchy, draws)
    ]
    return np.concatenate(logs) + units.sum(orders * observations.weights)


class LeftOut(NamedTuple):
    """Cross-validation of each kind of observation."""

    elpd: Array  # of each row and answer, or of each unit
    copies: Array  # how many observations each stands for
    effective: float
    unreliable: int

    def total(self, values: Array) -> tuple[float, float]:
        """The sum over the observations, and its standard error."""
        total = float(self.copies @ values)
        return total, float(np.sqrt(self.copies @ (values - total / self.copies.sum()) ** 2))


def leave_out(hierarchy: Hierarchy, draws: Draws, chains: int, unit: str) -> LeftOut:
    """Pareto-smoothed importance sampling, leaving out one "trial" or one "row" at a time."""
    observations = hierarchy.observations
    if unit == "row":
        logs = log_likelihoods(hierarchy, draws)
        kind, copies = np.arange(logs.shape[1]), np.ones(logs.shape[1])
    else:
        # Trials with the same answer among the same others are left out once for all.
        last, rows = np.nonzero(observations.counts * observations.weights)
        pools, cells = observations.exchangeable, observations.cells.codes[rows]
        counts = observations.pooled(pools)[:, pools.codes[rows]]
        kind, first = group_rows([last, cells, *counts], rows.size)
        trials = cells[first], counts[:, first], last[first]
        logs = np.concatenate(
            [observations.log_last(*b, *trials) for b in batches(hierarchy, draws)]
        )
        copies = (observations.counts * observations.weights)[last, rows]
    elpd, shapes = _smoothed(logs, chains)
    fitted = logsumexp(logs, axis=0, b=1 / len(logs))
    # The shape of the weights' tail is no concern where none of them is large.
    uneven = logsumexp(-logs, axis=0, b=1 / len(logs)) + logs.min(axis=0) < -np.log(_LARGE_WEIGHT)
    doubtful = uneven & (shapes > min(1 - 1 / np.log10(len(logs)), 0.7))
    effective, unreliable = copies @ (fitted - elpd)[kind], copies @ doubtful[kind]
    return LeftOut(elpd[kind], copies, float(effective), round(unreliable))


def _smoothed(logs: Array, chains: int) -> tuple[Array, Array]:
    """Each column's log predictive density when left out, and the Pareto shape of its weights."""
    elpd, shapes = -logsumexp(-logs, axis=0, b=1 / len(logs)), np.zeros(logs.shape[1])
    # Weights whose largest value is often reached, as on the chance floor, have no tail.
    tailed = (logs <= logs.min(axis=0) + 1e-9).sum(axis=0) < 5
    if tailed.any():
        values = logs[:, tailed].reshape(chains, -1, tailed.sum())
        data = to_arviz(
            {
                "posterior": {"unused": (("chain", "draw"), values[..., 0])},
                "log_likelihood": {"answers": (("chain", "draw", "unit"), values)},
            },
            {},
        )
        with warnings.catch_warnings(), np.errstate(all="ignore"):
            # The caller reports poor shapes, counted over the observations that they stand for.
            warnings.simplefilter("ignore", UserWarning)
            found = library("arviz").loo(data, pointwise=True, reff=1.0)
        elpd[tailed] = found.elpd_i if hasattr(found, "elpd_i") else found.loo_i
        shapes[tailed] = found.pareto_k
    return elpd, shapes


def to_arviz(groups: Mapping[str, Mapping[str, Any]], labels: Mapping[str, pd.Index]) -> Any:
    """Groups of variables, each given as (dimensions, values), in ArviZ's own container."""
    arviz, xarray = library("arviz"), library("xarray")
    datasets = {}
    for name, variables in groups.items():
        dataset = xarray.Dataset(variables)
        datasets[name] = dataset.assign_coords(
            {axis: _flat(labels.get(axis, pd.RangeIndex(n))) for axis, n in dataset.sizes.items()}
        )
    if hasattr(arviz, "from_datatree"):  # before ArviZ 1, which uses xarray's tree as it is
        return arviz.InferenceData(**datasets)
    return xarray.DataTree.from_dict(datasets)


def _flat(index: pd.Index) -> Array:
    """Labels that a netCDF file can hold."""
    if isinstance(index, pd.MultiIndex):
        return np.array([":".join(map(str, label)) for label in index])
    return index.to_numpy() if index.dtype.kind in "iuf" else np.array(list(map(str, index)))
