"""Power and critical counts of the binomial test."""

from typing import Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import betaincinv, ndtr, ndtri

from thurstone_glm._checks import check_choice, check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference import binomial
from thurstone_glm.links import Protocol
from thurstone_glm.links.scales import check_aligned, effect_pc

# The normal approximations, and the part of an answer that each gives up.
CORRECTIONS = {"normal": 0.0, "continuity": 0.5}
METHODS = ("exact", *CORRECTIONS)


def check_probabilities(name: str, value: Any) -> Array:
    """Return `value` as floats if all lie strictly between 0 and 1."""
    if isinstance(value, float):
        return np.array(check_probability(name, value))
    values = np.asarray(value, dtype=object)
    return np.reshape([check_probability(name, one) for one in values.flat], values.shape)


def check_target(power: Array, alpha: Array) -> None:
    """Refuse a power that a test has with no effect at all."""
    if (power <= alpha).any():
        raise ValueError(
            "power must be above alpha, which is a test's power with no effect at all."
        )


def plain(values: Array) -> Any:
    """A Python number for a scalar, and otherwise the array."""
    return values if values.ndim else values.item()


def power(
    protocol: Protocol,
    n: ArrayLike,
    *,
    dprime: ArrayLike | None = None,
    pd: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    test: str = "difference",
    method: str = "exact",
) -> Any:
    """The probability that a test of `n` trials is significant.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        The protocol.
    n : int or array_like
        The number of independent trials. All the numbers broadcast.
    dprime, pd, pc : float or array_like
        The true effect, on exactly one scale.
    dprime0, pd0, pc0 : float or array_like, optional
        The limit, on one scale. For a difference test it is chance by default.
    alpha : float or array_like
        The level of the one-sided test.
    test : {"difference", "similarity"}
        Whether to show that the effect is above the limit, or below it. Both are one-sided,
        also where d′ has a sign.
    method : {"exact", "normal", "continuity"}
        The exact binomial test, or the normal approximation without or with a continuity
        correction.

    Returns
    -------
    float or ndarray
        The exact power is 0 if no result could be significant.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> round(tg.power("triangle", 300, dprime=0.9), 3)
    0.774
    """
    curve = binomial.check_task(protocol)
    method = check_choice("method", method, METHODS)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    check_aligned(n, dprime, pd, pc, dprime0, pd0, pc0, alpha)
    true = effect_pc(curve, dprime=dprime, pd=pd, pc=pc)
    trials, level = binomial.check_trials("n", n), check_probabilities("alpha", alpha)
    binomial.broadcast(n=trials, effect=true, limit=null, alpha=level)
    if method == "exact":
        needed = binomial.critical(trials, null, level, test)
        return plain(binomial.tail(needed, trials, true, test))
    excess = trials * (true - null if test == "difference" else null - true) - CORRECTIONS[method]
    margin = excess + ndtri(level) * np.sqrt(trials * null * (1 - null))
    spread = np.maximum(np.sqrt(trials * true * (1 - true)), 1e-100)  # 0 if every answer is right
    return plain(ndtr(margin / spread))


def critical_count(
    protocol: Protocol,
    n: ArrayLike,
    *,
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    test: str = "difference",
) -> Any:
    """The least correct answers that show a difference, or the most that show similarity.

    Parameters
    ----------
    protocol, n, dprime0, pd0, pc0, alpha, test
        As for `power`.

    Returns
    -------
    int or ndarray
        If no result could be significant, a count that cannot occur: ``n + 1`` for a
        difference test, and −1 for a similarity test.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.critical_count("triangle", [12, 24, 36]).tolist()
    [8, 13, 18]
    """
    curve = binomial.check_task(protocol)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    check_aligned(n, dprime0, pd0, pc0, alpha)
    trials, null, level = binomial.broadcast(
        n=binomial.check_trials("n", n), limit=null, alpha=check_probabilities("alpha", alpha)
    )
    return plain(binomial.critical(trials, null, level, test).astype(np.int64))


def detectable_dprime(
    protocol: Protocol,
    n: ArrayLike,
    *,
    power: ArrayLike = 0.8,
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    alpha: ArrayLike = 0.05,
    test: str = "difference",
) -> Any:
    """The smallest d′ that the exact test of `n` trials detects with the given power.

    Parameters
    ----------
    protocol, n, dprime0, pd0, pc0, alpha, test
        As for `power`.
    power : float or array_like
        The probability of a significant result.

    Returns
    -------
    float or ndarray
        It is inf if no result could be significant. For a similarity test it is the largest
        true d′ that gives this power, and NaN if even identical products would not.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> round(tg.detectable_dprime("triangle", 60), 2)
    1.45
    """
    curve = binomial.check_task(protocol)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    check_aligned(n, power, dprime0, pd0, pc0, alpha)
    trials, target, null, level = binomial.broadcast(
        n=binomial.check_trials("n", n),
        power=check_probabilities("power", power),
        limit=null,
        alpha=check_probabilities("alpha", alpha),
    )
    check_target(target, level)
    needed = binomial.critical(trials, null, level, test)
    if test == "difference":
        count = np.minimum(needed, trials)
        pc = np.where(needed > trials, 1.0, betaincinv(count, trials - count + 1, target))
    else:
        count = np.maximum(needed, 0)
        pc = betaincinv(count + 1, trials - count, 1 - target)
        pc = np.where((needed < 0) | (pc < curve.chance), np.nan, pc)
    return plain(curve(pc))
