"""From a model to its posterior: two short runs to find good coordinates, then the chains."""

import warnings
from collections.abc import Callable, Mapping
from numbers import Integral
from typing import Any, NamedTuple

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
from thurstone_glm.models.bayes.observations import Curves
from thurstone_glm.models.bayes.ordinal import PosteriorRatings, Ratings
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.specify import specify
from thurstone_glm.models.bayes.standardise import first_guess, standardise

_PILOTS = ({"tune": 60, "draws": 40, "maxdepth": 6}, {"tune": 50, "draws": 200, "maxdepth": 7})
_LEAST_DRAWS = 10
_RESULTS: dict[type, type[PosteriorResults]] = {Curves: PosteriorCurves, Ratings: PosteriorRatings}


class Settings(NamedTuple):
    draws: int
    chains: int
    tune: int
    target_accept: float
    n_jobs: int
    progress: bool

    @classmethod
    def checked(
        cls, draws: int, chains: int, tune: int, target_accept: float, n_jobs: int, progress: bool
    ) -> "Settings":
        if not isinstance(n_jobs, Integral) or n_jobs == 0:
            raise ValueError(
                f"n_jobs is a number of processes, or -1 for all cores, not {n_jobs!r}."
            )
        return cls(
            check_integer("draws", draws, _LEAST_DRAWS),
            check_integer("chains", chains),
            check_integer("tune", tune, _LEAST_DRAWS),
            check_probability("target_accept", target_accept),
            n_jobs,
            progress,
        )


def sample(
    model: Any, settings: Settings, rng: Seed, priors: Mapping[str, Any] | None
) -> PosteriorResults:
    """The posterior results of any model."""
    library("nutpie")
    hierarchy = Hierarchy(*specify(model), priors)
    generator = np.random.default_rng(rng)
    draws, statistics = draw(hierarchy, settings, generator)
    kind = _RESULTS.get(type(hierarchy.observations), PosteriorResults)
    results = kind(model, hierarchy, draws, statistics, int(generator.integers(2**63)))
    if faults := results.faults():
        warnings.warn(" ".join(faults), ConvergenceWarning, stacklevel=3)
    return results


def draw(
    hierarchy: Hierarchy, settings: Settings, rng: np.random.Generator
) -> tuple[Draws, dict[str, Array]]:
    """The chains' draws, one chain after another, and their statistics (chains, draws)."""
    length = settings.tune + settings.draws
    total = sum(pilot["tune"] + pilot["draws"] for pilot in _PILOTS) + settings.chains * length
    seeds = rng.integers(2**63, size=len(_PILOTS) + settings.chains).tolist()
    with tqdm(
        desc="Sampling", total=total, delay=1, leave=False, disable=not settings.progress
    ) as bar:
        density = Density(hierarchy, standardise(hierarchy, first_guess(hierarchy)))
        for pilot in _PILOTS:
            chain = run_chain(
                density, density.size, seeds.pop(0), target_accept=0.8, on_draw=bar.update, **pilot
            )
            density = Density(hierarchy, standardise(hierarchy, density.draws(chain.points)))
        chains = _run_chains(density, settings, seeds, bar.update)
    statistics = {
        name: np.array([chain.statistics[name] for chain in chains]) for name in STATISTICS
    }
    return density.draws(np.concatenate([chain.points for chain in chains])), statistics


def _run_chains(
    density: Density, settings: Settings, seeds: list[int], advance: Callable[..., object]
) -> list[Chain]:
    options: dict[str, Any] = {
        name: getattr(settings, name) for name in ("tune", "draws", "target_accept")
    }
    if settings.n_jobs == 1:
        return [
            run_chain(density, density.size, seed, on_draw=advance, **options) for seed in seeds
        ]
    chains = []
    calls = (delayed(run_chain)(density, density.size, seed, **options) for seed in seeds)
    for chain in Parallel(settings.n_jobs, return_as="generator")(calls):
        chains.append(chain)
        advance(settings.tune + settings.draws)
    return chains
