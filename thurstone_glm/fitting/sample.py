"""The one place that drives the NUTS library, which is imported only on use."""

import ctypes
import importlib
import threading
import warnings
from collections.abc import Callable
from types import ModuleType
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array

LogDensity = Callable[[Array], tuple[float, Array]]
STATISTICS = ("diverging", "energy", "n_steps", "step_size", "maxdepth_reached")


class Chain(NamedTuple):
    """The draws after tuning, (draws, size), and the sampler's `STATISTICS` of each."""

    points: Array
    statistics: dict[str, Array]


def library(name: str) -> ModuleType:
    """A module that the ``bayes`` extra installs."""
    try:
        with warnings.catch_warnings():
            # ArviZ 0.23 announces its next version on import, once a day.
            warnings.filterwarnings("ignore", r"\s*ArviZ is undergoing", FutureWarning)
            return importlib.import_module(name)
    except ImportError as error:
        raise ImportError(
            "Bayesian fits need the extra thurstone_glm[bayes]. In a clone of the project, run: "
            'pip install ".[bayes]"'
        ) from error


class _ThreadKeeper:
    """Keeps Python's state of the sampler's thread from a chain's first draw to its last.

    Otherwise Python builds and frees that state at each call of the density, which takes a third
    as long as a small model's density itself.
    """

    def __init__(self, draws: int) -> None:
        self.left, self.held = draws, dict[int, int]()

    def count_draw(self) -> None:
        self.left -= 1
        thread = threading.get_ident()
        if self.left > 0 and not self.held:
            self.held[thread] = ctypes.pythonapi.PyGILState_Ensure()
        elif self.left == 0 and thread in self.held:
            ctypes.pythonapi.PyGILState_Release(self.held.pop(thread))


def run_chain(
    density: LogDensity,
    size: int,
    seed: int,
    *,
    tune: int,
    draws: int,
    target_accept: float,
    maxdepth: int = 10,
    on_draw: Callable[[], object] = lambda: None,
) -> Chain:
    """One chain from a random start, for a density that is roughly standard normal."""
    nutpie, keeper = library("nutpie"), _ThreadKeeper(tune + draws)

    def make_density() -> LogDensity:
        # This runs in the sampler's own thread, whose trajectories may overflow as they diverge.
        return np.errstate(all="ignore")(density)

    def record(point: Array) -> dict[str, Array]:
        keeper.count_draw()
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
