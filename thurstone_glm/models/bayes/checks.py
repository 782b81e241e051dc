"""Posterior predictive checks, cross-validation and the conversion to ArviZ."""

import warnings
from collections.abc import Iterator, Mapping
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import gammaln

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.fitting.sample import library
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy

_NUMBERS_A_BATCH = 1_000_000
_LARGE_WEIGHT = 20  # times the mean
_LARGE_SHARE = 0.005


def batches(items: Array, numbers_each: int) -> list[Array]:
    """The items in runs whose numbers take little memory; one empty run if there are none."""
    count = min(len(items) * numbers_each // _NUMBERS_A_BATCH + 1, max(len(items), 1))
    return np.array_split(items, count)


def by_cells(
    hierarchy: Hierarchy, draws: Draws, cells: Array
) -> Iterator[tuple[Array, tuple[Array, Array, Array]]]:
    """A few places in `cells` at a time, with their predictors, the extras and their cells."""
    extras = draws.scalars[:, hierarchy.extras]
    for part in batches(np.arange(cells.size), len(extras) * len(hierarchy.observations.counts)):
        yield part, (hierarchy.predictors(draws, cells[part]), extras, cells[part])


def replicate(
    hierarchy: Hierarchy, draws: Draws, groups: Groups, rng: np.random.Generator
) -> Iterator[tuple[Array, Array]]:
    """Simulated and expected counts, (answers, draws, groups) each, a few draws at a time."""
    observations = hierarchy.observations
    pools = group_rows([groups.codes, observations.exchangeable.codes], groups.codes.size)
    cells, trials = observations.cells.codes[pools.first], pools.sum(observations.trials)
    order = np.argsort(groups.codes[pools.first], kind="stable")
    starts = np.searchsorted(groups.codes[pools.first][order], np.arange(len(groups.first)))
    for rows in batches(np.arange(len(draws.fixed)), cells.size * len(observations.counts)):
        some = draws.take(rows)
        eta, extras = hierarchy.predictors(some, cells), some.scalars[:, hierarchy.extras]
        expected = np.exp(observations.log_chances(eta, extras, cells)) * trials
        yield (
            np.add.reduceat(observations.simulate(eta, extras, pools, rng)[..., order], starts, -1),
            np.add.reduceat(expected[..., order], starts, -1),
        )


def log_likelihoods(hierarchy: Hierarchy, draws: Draws) -> Iterator[Array]:
    """Of the independent units' counts, (draws, units), a few units at a time."""
    observations = hierarchy.observations
    units, counts = observations.units, observations.pooled(observations.units)
    orders = units.sum(
        gammaln(observations.trials + 1) - gammaln(observations.counts + 1).sum(axis=0)
    )
    for part, piece in by_cells(hierarchy, draws, observations.cells.codes[units.first]):
        yield observations.log_sequences(*piece, counts[:, part]) + orders[part]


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
        kind, copies = (
            np.arange(observations.units.first.size),
            np.ones(observations.units.first.size),
        )
    else:
        # Trials with the same answer among the same others are left out once for all.
        last, rows = np.nonzero(observations.counts)
        pools, cells = observations.exchangeable, observations.cells.codes[rows]
        counts = observations.pooled(pools)[:, pools.codes[rows]]
        kind, first = group_rows([last, cells, *counts], rows.size)
        logs = (
            observations.log_last(*piece, counts[:, first[part]], last[first[part]])
            for part, piece in by_cells(hierarchy, draws, cells[first])
        )
        copies = observations.counts[last, rows]
    elpd, fitted, doubtful = np.hstack([_judged(some, chains) for some in logs])[:, kind]
    return LeftOut(elpd, copies, float(copies @ (fitted - elpd)), round(copies @ doubtful))


def _judged(logs: Array, chains: int) -> Array:
    """Each column's log predictive density when left out and when not, and whether in doubt."""
    least = logs.min(axis=0)
    weights = np.exp(least - logs)
    mean = weights.mean(axis=0)
    elpd, doubtful = least - np.log(mean), np.zeros(least.size)
    # Weights need no smoothing if none has much of their sum, or if the largest is often reached,
    # as it is on the chance floor.
    large = mean < 1 / _LARGE_WEIGHT
    tailed = large | (mean * len(logs) < 1 / _LARGE_SHARE)
    tailed &= (weights > 1 - 1e-9).sum(axis=0) < 5
    if tailed.any():
        elpd[tailed], shapes = _smoothed(logs[:, tailed].reshape(chains, -1, tailed.sum()))
        doubtful[tailed] = shapes > min(1 - 1 / np.log10(len(logs)), 0.7)
    most = logs.max(axis=0)
    return np.array([elpd, most + np.log(np.exp(logs - most).mean(axis=0)), doubtful * large])


def _smoothed(logs: Array) -> tuple[Array, Array]:
    """Each unit's log predictive density when left out, and the Pareto shape of its weights."""
    data = to_arviz(
        {
            "posterior": {"unused": (("chain", "draw"), logs[..., 0])},
            "log_likelihood": {"answers": (("chain", "draw", "unit"), logs)},
        },
        {},
    )
    with warnings.catch_warnings(), np.errstate(all="ignore"):
        # The caller reports poor shapes, counted over the observations that they stand for.
        warnings.simplefilter("ignore", UserWarning)
        found = library("arviz").loo(data, pointwise=True, reff=1.0)
    return np.asarray(found.elpd_i), np.asarray(found.pareto_k)


def to_arviz(groups: Mapping[str, Mapping[str, Any]], labels: Mapping[str, pd.Index]) -> Any:
    """Groups of variables, each given as (dimensions, values), as the tree that ArviZ reads."""
    xarray, datasets = library("xarray"), {}
    for name, variables in groups.items():
        dataset = xarray.Dataset(variables)
        datasets[name] = dataset.assign_coords(
            {axis: _flat(labels.get(axis, pd.RangeIndex(n))) for axis, n in dataset.sizes.items()}
        )
    return xarray.DataTree.from_dict(datasets)


def _flat(index: pd.Index) -> Array:
    """Labels that a netCDF file can hold."""
    if isinstance(index, pd.MultiIndex):
        return np.array([":".join(map(str, label)) for label in index])
    return index.to_numpy() if index.dtype.kind in "iuf" else np.array(list(map(str, index)))
