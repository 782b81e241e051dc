"""The one place that drives the NUTS library, which is imported only on use."""

import importlib
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array

type LogDensity = Callable[[Array], tuple[float, Array]]
STATISTICS = ("diverging", "energy", "n_steps", "step_size", "maxdepth_reached")


class Chain(NamedTuple):
    """The draws after tuning, (draws, size), and the sampler's `STATISTICS` of each."""

    points: Array
    statistics: dict[str, Array]


def library(name: str) -> ModuleType:
    """A module that the ``bayes`` extra installs."""
    try:
        return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            "Bayesian fits need the extra thurstone_glm[bayes]. In a clone of the project, run: "
            'pip install ".[bayes]". Use Python 3.14: its sampler, nutpie, has no build for 3.15.'
        ) from error


def run_chain(
    density: LogDensity,
    size: int,
    seed: int,
    *,
    tune: int,
    draws: int,
    target_accept: float,
    maxdepth: int = 10,
    check_turning: bool = True,
    on_draw: Callable[[], object] = lambda: None,
) -> Chain:
    """One chain from a random start, for a density that is roughly standard normal."""
    nutpie = library("nutpie")

    def make_density() -> LogDensity:
        # This runs in the sampler's own thread, whose trajectories may overflow as they diverge.
        return np.errstate(all="ignore")(density)

    def record(point: Array) -> dict[str, Array]:
        on_draw()
        return {"point": point}

    model = nutpie.compiled_pyfunc.from_pyfunc(
        size,
        make_density,
        lambda *seeds: record,
        [np.dtype(float)],
        [(size,)],
        ["point"],
        make_initial_point_fn=lambda start: np.random.default_rng(start).uniform(-1.5, 1.5, size),
    )
    running = nutpie.sample(
        model,
        draws=draws,
        tune=tune,
        chains=1,
        cores=1,
        seed=seed,
        target_accept=target_accept,
        maxdepth=maxdepth,
        check_turning=check_turning,
        progress_bar=False,
        return_raw_trace=True,
        blocking=False,
    )
    try:
        (points,), (statistics,) = running.wait().get_arrow_trace()
    except KeyboardInterrupt:
        running.cancel()
        raise
    pyarrow = library("pyarrow")
    flat = pyarrow.array(points.column("point")).flatten().to_numpy()
    return Chain(
        flat.reshape(-1, size)[tune:],
        {
            name: pyarrow.array(statistics.column(name)).to_numpy(False)[tune:]
            for name in STATISTICS
        },
    )


def mixing(draws: Array) -> tuple[Array, Array]:
    """Bulk ESS and rank-normalised split R-hat of draws (chains, draws, parameters)."""
    arviz, xarray = library("arviz"), library("xarray")

    def figure(diagnostic: Callable, chains: Array) -> Array:
        with np.errstate(all="ignore"):
            return diagnostic(xarray.Dataset({"x": (("chain", "draw", "p"), chains)})).x.to_numpy()

    # ArviZ refuses R-hat for a lone chain, whose halves can still be compared.
    half = draws.shape[1] // 2
    compared = draws if len(draws) > 1 else draws[0, : 2 * half].reshape(2, half, -1)
    return figure(arviz.ess, draws), figure(arviz.rhat, compared)
