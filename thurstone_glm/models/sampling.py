"""The Bayesian fit that every model offers."""

from __future__ import annotations  # lets inspect read signatures without the lazy imports

from collections.abc import Mapping
from typing import TYPE_CHECKING, Any

from thurstone_glm._types import Seed

if TYPE_CHECKING:
    from thurstone_glm.models.bayes.results import PosteriorResults


class Sampling:
    """Gives a model its `sample` method."""

    def __repr__(self) -> str:
        return f"<{type(self).__name__}: call .fit() or .sample() for results>"

    def sample(
        self,
        draws: int = 1000,
        chains: int = 4,
        rng: Seed = None,
        priors: Mapping[str, Any] | None = None,
        *,
        tune: int = 100,
        target_accept: float | None = None,
        n_jobs: int = 1,
        progress: bool = True,
    ) -> PosteriorResults:
        """Draw from the posterior by NUTS. This needs the ``bayes`` extra.

        Parameters
        ----------
        draws : int
            How many draws to keep from each chain.
        chains : int
            How many chains to run.
        rng : int or numpy.random.Generator, optional
            The source of randomness. The same seed gives the same draws.
        priors : dict, optional
            Continuous scipy.stats distributions in place of the defaults, by the names that
            the summary prints, such as ``{"sd(Intercept | judge)": stats.halfnorm(0, 1)}``.
        tune : int
            The length of each chain's warm-up, which follows two short shared ones.
        target_accept : float, optional
            Raise it towards 1 for smaller steps and fewer divergences. By default it is 0.8, or
            0.62 for a small posterior that is nearly normal.
        n_jobs : int
            How many processes run the chains; -1 uses all cores. The draws do not depend on it.
        progress : bool
            Whether to show a progress bar, which appears if the run takes over a second.

        Returns
        -------
        PosteriorResults
            Its ``summary()`` has the estimates, the priors and the sampler's diagnostics.

        Examples
        --------
        >>> import thurstone_glm as tg
        >>> model = tg.glm("correct + wrong ~ 1", {"correct": [72], "wrong": [28]}, "3afc")
        >>> model.sample(rng=1).summary()[["mean", "sd"]].round(1)
                   mean   sd
        Intercept   1.3  0.2
        """
        from thurstone_glm.models.bayes.run import Settings, sample

        settings = Settings(draws, chains, tune, target_accept, n_jobs, progress)
        return sample(self, settings, rng, priors)
