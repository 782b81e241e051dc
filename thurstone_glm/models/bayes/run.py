"""From a model to its posterior: two short runs to find good coordinates, then the chains."""

import warnings
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from functools import partial
from numbers import Integral
from typing import Any

import numpy as np
from joblib import Parallel, delayed
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from tqdm import tqdm

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.sample import STATISTICS, Chain, library, run_chain
from thurstone_glm.models.bayes.curves import PosteriorCurves
from thurstone_glm.models.bayes.density import Density
from thurstone_glm.models.bayes.hierarchy import Draws, Hierarchy
from thurstone_glm.models.bayes.ordinal import PosteriorRatings
from thurstone_glm.models.bayes.panels import PosteriorPanel
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.specify import specify
from thurstone_glm.models.bayes.standardise import first_guess
from thurstone_glm.models.glmm.model import ThurstoneGLMM
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.psychometric.model import Psychometric

_PILOTS: list[dict[str, Any]] = [
    {"tune": 60, "draws": 40, "maxdepth": 6},
    {"tune": 50, "draws": 200, "maxdepth": 7},
]
_USUAL, _BOLD = 0.8, 0.62  # acceptance rates
_LEAST_DRAWS = 10
_THINNING = 3
_RESULTS: dict[type, type[PosteriorResults]] = {
    OrdinalModel: PosteriorRatings,
    Psychometric: PosteriorCurves,
    ThurstoneGLMM: PosteriorPanel,
}


@dataclass
class Settings:
    draws: int
    chains: int
    tune: int
    target_accept: float | None
    n_jobs: int
    progress: bool

    def __post_init__(self) -> None:
        self.draws = check_integer("draws", self.draws, _LEAST_DRAWS)
        self.chains = check_integer("chains", self.chains)
        self.tune = check_integer("tune", self.tune, _LEAST_DRAWS)
        if self.target_accept is not None:
            self.target_accept = check_probability("target_accept", self.target_accept)
        if not isinstance(self.n_jobs, Integral) or self.n_jobs == 0:
            raise ValueError(
                f"n_jobs is a number of processes, or -1 for all cores, not {self.n_jobs!r}."
            )


def sample(
    model: Any, settings: Settings, rng: Seed, priors: Mapping[str, Any] | None
) -> PosteriorResults:
    """The posterior results of any model."""
    library("nutpie")
    hierarchy, generator = Hierarchy(*specify(model), priors), np.random.default_rng(rng)
    kind = next(
        (kind for key, kind in _RESULTS.items() if isinstance(model, key)), PosteriorResults
    )
    length = sum(pilot["tune"] + pilot["draws"] for pilot in _PILOTS)
    with tqdm(
        desc="Sampling",
        total=length + settings.chains * (settings.tune + settings.draws),
        delay=1,
        leave=False,
        disable=not settings.progress,
    ) as bar:
        draws = first_guess(hierarchy)
        for pilot in _PILOTS:
            density, seed = Density(hierarchy, draws), int(generator.integers(2**63))
            chain = run_chain(
                density, density.size, seed, target_accept=_USUAL, on_draw=bar.update, **pilot
            )
            draws = density.draws(chain.points)
        target = settings.target_accept or _USUAL
        steps = {"target_accept": target} if settings.target_accept else _suited_steps(chain)
        run = partial(_run, hierarchy, settings, generator, bar.update)
        draws, statistics = run(draws, 1, **steps)
        results = kind(model, hierarchy, draws, statistics, int(generator.integers(2**63)))
        if results.worth_repeating():
            share = results.divergences / len(results.draws)
            careful = 0.99 if share > 0.01 else 0.95 if share else _USUAL
            bar.total = bar.n + settings.chains * (settings.tune + _THINNING * settings.draws)
            draws, statistics = run(draws, _THINNING, target_accept=max(target, careful))
            results = kind(model, hierarchy, draws, statistics, int(generator.integers(2**63)))
    if faults := results.faults():
        warnings.warn(" ".join(faults), ConvergenceWarning, stacklevel=3)
    return results


def _suited_steps(pilot: Chain) -> dict[str, Any]:
    """Exactly three steps a draw, if the pilot shows a small posterior that is nearly normal.

    Seven gain no more there. Stopping at a U-turn after one would halve the draws' worth.
    """
    steps = pilot.statistics["n_steps"]
    if steps.mean() >= 6.7 or steps.max() > 7 or pilot.statistics["diverging"].any():
        return {"target_accept": _USUAL}
    target = _BOLD if steps.mean() > 4 else _USUAL  # longer steps, where three often fell short
    return {"target_accept": target, "maxdepth": 2, "check_turning": False}


def _run(
    hierarchy: Hierarchy,
    settings: Settings,
    rng: np.random.Generator,
    advance: Callable[..., object],
    earlier: Draws,
    thinning: int,
    **steps: Any,
) -> tuple[Draws, dict[str, Array]]:
    """The chains' draws, one chain after another, and their statistics (chains, draws)."""
    seeds, length = rng.integers(2**63, size=settings.chains).tolist(), thinning * settings.draws
    density = Density(hierarchy, earlier)
    run: Callable[..., Chain] = partial(
        run_chain, density, density.size, tune=settings.tune, draws=length, **steps
    )
    if settings.n_jobs == 1:
        chains = [run(seed, on_draw=advance) for seed in seeds]
    else:
        chains = []
        for chain in Parallel(settings.n_jobs, return_as="generator")(map(delayed(run), seeds)):
            chains.append(chain)
            advance(settings.tune + length)
    statistics: dict[str, Any] = {}
    for name in STATISTICS:
        values = np.reshape(
            [chain.statistics[name] for chain in chains], (len(chains), -1, thinning)
        )
        # Thinning must not hide a divergence.
        statistics[name] = values.any(axis=2) if values.dtype == bool else values[..., 0]
    return density.draws(np.concatenate([chain.points[::thinning] for chain in chains])), statistics
