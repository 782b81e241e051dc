"""Power and simulation for the protocols with a criterion."""

from collections.abc import Mapping
from functools import partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import gammaln, xlogy

from thurstone_glm._checks import check_integer
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.boundary import AT_FLOOR
from thurstone_glm.fitting.maximise import maximise, warn_unless
from thurstone_glm.fitting.parallel import map_seeded
from thurstone_glm.inference import binomial
from thurstone_glm.inference.criterion import statistics
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.planning.exact import plain
from thurstone_glm.planning.thresholds import Plan, check_rule, studies_likelihood

_MOST_OUTCOMES = 40_000
_NEGLIGIBLE = 1e-9  # an outcome this rare is left out of an exact power
_SIMULATIONS = 10_000
_STUDIES_A_BATCH = 2_500


def simulate_criterion(
    protocol: str,
    n: ArrayLike,
    *,
    dprime: float,
    tau: ArrayLike | str | None = None,
    categories: int | None = None,
    size: int | None = None,
    rng: Seed = None,
) -> Array:
    """Simulate the counts of a protocol with a criterion.

    Parameters
    ----------
    protocol, n, dprime, tau, categories
        As for `criterion_power`, with one d′.
    size : int, optional
        How many studies, along a first axis; by default one, without that axis.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    ndarray
        A column for each answer, lowest first, and a row for the same pairs (or not-A) and one
        for the different pairs (or A). 2-AC has just its three counts.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> same, different = tg.simulate_criterion("dod", 100, dprime=1.5, categories=5, rng=1)
    >>> tg.dod(same, different).tau.shape
    (4,)
    """
    plan = Plan.of(protocol, dprime, tau, categories)
    trials = _check_sizes(plan.rule, n)
    shape = (() if size is None else (check_integer("size", size),)) + trials.shape
    counts = np.random.default_rng(rng).multinomial(trials, plan.probabilities, shape)
    return counts[..., 0, :] if plan.rule.mirrored else counts


def criterion_power(
    protocol: str,
    n: ArrayLike,
    *,
    dprime: ArrayLike,
    tau: ArrayLike | str | None = None,
    categories: int | None = None,
    dprime0: float | None = None,
    test: str = "difference",
    alternative: str | None = None,
    statistic: str | None = None,
    alpha: float = 0.05,
    n_sims: int | None = None,
    rng: Seed = None,
    n_jobs: int = 1,
    progress: bool = True,
) -> Any:
    """The probability that `samediff`, `dod`, `twoac` or `anota` is significant.

    Parameters
    ----------
    protocol : {"samediff", "dod", "twoac", "anota"}
        The protocol.
    n : int or pair of int
        The trials of each kind, or of same and different pairs (not-A and A) in turn. For
        2-AC, all the trials.
    dprime : float or array_like
        The true d′, or several of them.
    tau : float, array_like or str, optional
        The true thresholds, or a method of `optimal_tau`. By default the answers are used
        equally often; 2-AC has no default.
    categories : int, optional
        The number of answers, unless `tau` shows it: by default 4 for "dod", and 2 for "anota".
    dprime0, test, alternative, statistic, alpha
        The test, as for the protocol's own function. Wald's is not offered.
    n_sims : int, optional
        Simulate this many studies. By default the power is exact, a sum over the possible
        outcomes, unless they are too many; 10,000 studies are then simulated.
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
    >>> round(tg.criterion_power("twoac", 50, dprime=0.7, tau=0.5), 4)
    0.8646
    """
    rule = check_rule(protocol)
    if alternative is None:
        alternative = "two-sided" if rule.mirrored else None
    elif not rule.mirrored:
        raise ValueError("alternative= belongs to 2-AC; the other protocols' tests are one-sided.")
    hypothesis = Hypothesis.of(test, dprime0, alpha, rule.folded, alternative)
    trials, truths = _check_sizes(rule, n), np.asarray(dprime, dtype=object)
    plans = [Plan.of(protocol, one, tau, categories, hypothesis.dprime0) for one in truths.flat]
    running = {"rng": rng, "n_jobs": n_jobs, "progress": progress}
    found = [_power(plan, trials, hypothesis, statistic, n_sims, running) for plan in plans]
    return plain(np.reshape(found, truths.shape))


def _power(
    plan: Plan,
    trials: Array,
    hypothesis: Hypothesis,
    statistic: str | None,
    n_sims: int | None,
    running: Mapping[str, Any],
) -> float:
    rule, shares = plan.rule, plan.probabilities
    statistic = statistics.check_statistic(statistic, rule, shares.shape[1], hypothesis)
    if statistic == "wald":
        raise ValueError("Wald's test does not exist at the boundaries; plan for 'likelihood'.")
    rejects = partial(_rejects, rule, hypothesis, statistic)
    if n_sims is None and (outcomes := _outcomes(trials, shares)) is not None:
        counts, chances = outcomes
        return min(float(chances @ rejects(counts) / chances.sum()), 1.0)

    def work(generator: np.random.Generator, count: int) -> Any:
        studies = generator.multinomial(trials, shares, (count, len(trials)))
        distinct, which = np.unique(studies.reshape(count, -1), axis=0, return_inverse=True)
        return rejects(distinct.reshape(-1, *shares.shape) * 1.0)[which.ravel()]

    count = check_integer("n_sims", _SIMULATIONS if n_sims is None else n_sims)
    return float(np.mean(map_seeded(work, count, chunk=_STUDIES_A_BATCH, **running)))


def _check_sizes(rule: Rule, n: ArrayLike) -> Array:
    trials, samples = binomial.check_trials("n", n), 2 - rule.mirrored
    if trials.shape not in ((), (samples,)):
        raise ValueError(f"n is one number{', or one for each kind of sample' * (samples - 1)}.")
    return np.full(samples, trials, np.int64)


def _outcomes(trials: Array, shares: Array) -> tuple[Array, Array] | None:
    """All the studies that can well occur, and their probabilities; None if they are too many."""
    counts, logs = np.empty((1, 0)), np.zeros(1)
    for total, probabilities in zip(trials, shares, strict=True):
        left, rests = np.full(len(logs), total), probabilities[::-1].cumsum()[::-1]
        # Each answer's count is binomial among the trials that the lower answers have left.
        for share in probabilities[:-1] / np.maximum(rests[:-1], 1e-300):
            reach = int(6.5 * np.sqrt(total * share * (1 - share)) + 6)
            if len(logs) * min(reach, total) > 10 * _MOST_OUTCOMES:
                return None
            these = np.rint(left * share)[:, None] + np.arange(-reach, reach + 1)
            before, place = np.nonzero((these >= 0) & (these <= left[:, None]))
            these, among = these[before, place], left[before]
            ways = gammaln(among + 1) - gammaln(these + 1) - gammaln(among - these + 1)
            logs = logs[before] + ways + xlogy(these, share) + xlogy(among - these, 1 - share)
            likely = logs > np.log(_NEGLIGIBLE)
            counts = np.column_stack([counts[before], these])[likely]
            logs, left = logs[likely], (among - these)[likely]
            if not 0 < len(logs) <= _MOST_OUTCOMES:
                return None
        counts = np.column_stack([counts, left])
    return counts.reshape(-1, *shares.shape), np.exp(logs)


def _rejects(rule: Rule, hypothesis: Hypothesis, statistic: str, counts: Array) -> Array:
    """Whether each study of a batch is significant."""
    if statistic in statistics.NEED_NO_FIT:
        return hypothesis.rejects(statistics.compare_samples(counts, statistic, hypothesis)[1])
    likelihood = studies_likelihood(rule, counts)
    points, values, converged, _ = maximise(likelihood, likelihood.starts())
    floored = np.flatnonzero(rule.folded & (points[:, 0] < AT_FLOOR))
    if floored.size:
        # The floor is level, so a step that lands on it stays there even if it is a trough.
        points[floored, 0] = 0
        with np.errstate(all="ignore"):
            bends = likelihood.take(floored).evaluate(points[floored]).curvature[:, 0, 0]
        if (stuck := floored[bends < -1e-6]).size:
            points[stuck, 0] = 0.1
            points[stuck], values[stuck], *_ = maximise(likelihood.take(stuck), points[stuck])
    warn_unless(bool(converged.all()), "A simulated study")
    fits = likelihood, points, values, statistic
    scores = [statistics.compare_fits(*fits, null) for null in hypothesis.nulls]
    return hypothesis.rejects(hypothesis.conclude(scores, rule.folded)[1])
