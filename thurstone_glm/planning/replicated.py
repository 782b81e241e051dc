"""Power of replicated tests, in which the judges differ."""

from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.maximise import maximise, warn_unless
from thurstone_glm.fitting.parallel import map_seeded
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.pvalues import ratio_pvalue, upper_tail
from thurstone_glm.fitting.solution import as_wald
from thurstone_glm.inference import binomial
from thurstone_glm.links import Protocol, ThurstoneLink, link
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood, Outcomes
from thurstone_glm.models.glm.small_sample import williams_factor
from thurstone_glm.planning.exact import plain
from thurstone_glm.planning.simulate import simulate_discrim

_PANELS_A_BATCH = 500
_SPREADS = np.array([0.1, 0.5, 0.9])  # starts for γ, as shares of its working range


def replicated_power(
    protocol: Protocol,
    judges: ArrayLike,
    replicates: ArrayLike,
    *,
    dprime: float | None = None,
    pd: float | None = None,
    pc: float | None = None,
    gamma: float = 0.0,
    sd: float = 0.0,
    dprime0: float | None = None,
    pd0: float | None = None,
    pc0: float | None = None,
    test: str = "difference",
    alpha: float = 0.05,
    n_sims: int = 2000,
    rng: Seed = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> Any:
    """The probability that a panel's replicated tests are significant, by simulation.

    Each panel is analysed as by `betabin`. A difference from chance is its test for any
    difference; with a limit, the test is the one-sided one of `estimable`. The model is the
    corrected one, unless `sd` lets judges of a signed protocol fall below chance; the test is
    then of the mean.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        The protocol.
    judges, replicates : int or array_like
        The size of the panel, and each judge's trials. They broadcast.
    dprime, pd, pc : float
        The true effect, on exactly one scale: the panel's mean, or with `sd` the median judge's.
    gamma, sd : float
        How the judges differ, as for `simulate_discrim`. Give one of them.
    dprime0, pd0, pc0 : float, optional
        The limit for the panel's mean. For a difference test it is chance by default.
    test : {"difference", "similarity"}
        Whether to show that the effect is above the limit, or below it.
    alpha : float
        The level of the test.
    n_sims : int
        The panels to simulate. The power's standard error is at most 0.5/√n_sims.
    rng, n_jobs
        The source of randomness, and the number of processes, which does not change the result.
    progress : bool
        Whether long work shows a progress bar.

    Returns
    -------
    float or ndarray

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> round(tg.replicated_power("triangle", 20, 6, dprime=1.2, gamma=0.2, rng=1), 1)
    0.8
    """
    curve = binomial.check_protocol(protocol)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    effect: dict[str, Any] = {"dprime": dprime, "pd": pd, "pc": pc}
    if null.ndim or any(map(np.ndim, effect.values())):
        raise ValueError("Give one effect and one limit; only judges and replicates may be arrays.")
    sizes = binomial.broadcast(
        judges=binomial.check_trials("judges", judges),
        replicates=binomial.check_trials("replicates", replicates),
    )
    if min(size.min(initial=2) for size in sizes) < 2:
        raise ValueError("A replicated test needs at least 2 judges and 2 replicates; see power.")
    corrected = not (curve.signed and sd)
    analysed = link(curve, signed=False) if corrected else curve
    if corrected and null < curve.chance:
        raise ValueError("The limit must be at or above chance.")
    limit = float(analysed(null))
    rejects = partial(_rejects, analysed, corrected, test, limit, check_probability("alpha", alpha))
    truth: dict[str, Any] = effect | {"sd": sd, "gamma": gamma}
    count, source = check_integer("n_sims", n_sims), np.random.default_rng(rng)

    def power(panel: int, trials: int) -> float:
        def work(generator: np.random.Generator, panels: int) -> Array:
            correct = simulate_discrim(curve, trials, size=(panels, panel), rng=generator, **truth)
            return rejects(correct, trials)

        chunk = max(1, min(_PANELS_A_BATCH, 1_000_000 // max(panel, trials**2)))
        found = map_seeded(work, count, rng=source, n_jobs=n_jobs, chunk=chunk, progress=progress)
        return float(np.mean(found))

    found = [power(int(a), int(b)) for a, b in zip(*map(np.ravel, sizes), strict=True)]
    return plain(np.reshape(found, sizes[0].shape))


def _rejects(
    curve: ThurstoneLink,
    corrected: bool,
    test: str,
    limit: float,
    alpha: float,
    correct: Array,
    trials: int,
) -> Array:
    """Whether each panel, a row of `correct`, is significant."""
    panels, judges = correct.shape
    seen, which = np.unique(correct.ravel(), return_inverse=True)
    places = np.repeat(np.arange(panels), judges) * len(seen) + which
    tallies = np.bincount(places, minlength=panels * len(seen)).reshape(panels, -1) * 1.0
    outcomes = Outcomes(0 * seen, seen, np.full(len(seen), trials), tallies)
    likelihood = BetaBinomialLikelihood(curve, Predictor.identity(1), outcomes, corrected)
    own = curve.dprime(correct.sum(axis=1) + 0.5, judges * trials + 1)
    points, values = _best(likelihood, (np.maximum(own, 0.2) if corrected else own)[:, None])
    if corrected and limit == 0:
        lost = 2 * (values - likelihood.evaluate(np.zeros((panels, 2))).value)
        return np.array([ratio_pvalue(one, 2, bounded=2) <= alpha for one in lost])
    held = likelihood.constrained(np.ones((1, 1)), np.array([limit]))
    lost = 2 * np.maximum(values - _best(held, np.empty((panels, 0)))[1], 0)
    right = correct.sum(axis=1)
    rare = np.minimum(judges * trials - right, right if curve.signed else np.inf)
    guessing = corrected & (points[:, 0] < 1e-3)  # such a panel's γ is reported as 0
    lost /= williams_factor(rare / np.exp(points[:, 1] * ~guessing), 1)
    units, df = np.array(judges), np.array(judges - 1)
    scores = np.sign(points[:, 0] - limit) * np.sqrt(as_wald(lost, units, df))
    return upper_tail(scores if test == "difference" else -scores, df) <= alpha


def _best(likelihood: BetaBinomialLikelihood, dprimes: Array) -> tuple[Array, Array]:
    """Each panel's parameters and log-likelihood, at the best of its climbs."""
    panels = np.arange(len(dprimes))
    owners = np.repeat(panels, len(_SPREADS))
    starts = np.column_stack(
        [dprimes[owners], np.tile(_SPREADS, len(panels)) * likelihood.upper[-1]]
    )
    maxima = maximise(likelihood.take(owners), starts, tolerance=1e-7)
    best = maxima.take(
        panels * len(_SPREADS) + maxima.values.reshape(len(panels), -1).argmax(axis=1)
    )
    warn_unless(bool(best.converged.all()), "A simulated panel's fit")
    return best.points, best.values
