"""Simulated counts of correct answers."""

from numbers import Real
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thurstone_glm._checks import check_counts
from thurstone_glm._types import Seed
from thurstone_glm.inference import binomial
from thurstone_glm.links import Protocol
from thurstone_glm.links.scales import check_effect, effect_pc, one_scale


def simulate_discrim(
    protocol: Protocol,
    total: ArrayLike,
    *,
    dprime: ArrayLike | None = None,
    pd: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    size: int | tuple[int, ...] | None = None,
    sd: float = 0.0,
    gamma: float = 0.0,
    signed: bool | None = None,
    rng: Seed = None,
) -> Any:
    """Simulate counts of correct answers, for single tests or for judges who differ.

    Parameters
    ----------
    protocol : str or ThurstoneLink
        The protocol.
    total : int or array_like
        The trials behind each count: a test's size, or a judge's replicates.
    dprime, pd, pc : float or array_like
        The true effect, on exactly one scale.
    size : int or tuple of int, optional
        The shape of the result: the number of tests or of judges, or (panels, judges). By
        default, the shape of `total` and the effect.
    sd : float
        If above 0, each count has its own d′, normal about the effect with this standard
        deviation, as in `glmm`. Unless the link is signed, judges below 0 only guess.
    gamma : float
        If above 0, each count has its own pd, beta distributed about the effect's with this
        overdispersion, as in the corrected `betabin`.
    signed : bool, optional
        False floors a directional protocol's d′ at 0.
    rng : int or numpy.random.Generator, optional
        The source of randomness.

    Returns
    -------
    int or ndarray

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.simulate_discrim("triangle", 10, dprime=1.5, sd=0.5, size=(200, 24), rng=1).shape
    (200, 24)
    """
    curve = binomial.check_task(protocol, signed)
    if not (isinstance(sd, float | Real) and 0 <= sd < np.inf):
        raise ValueError(f"sd must be a number, 0 or more, not {sd!r}.")
    if not (isinstance(gamma, float | Real) and 0 <= gamma <= 1):
        raise ValueError(f"gamma must be a number from 0 to 1, not {gamma!r}.")
    if sd and gamma:
        raise ValueError("Give sd or gamma, not both: they are two models of how judges differ.")
    # Judges who differ in d′ need its pc only once they are drawn.
    if sd and dprime is not None:
        effect = check_effect(curve, *one_scale(dprime=dprime, pd=pd, pc=pc))
    else:
        effect = effect_pc(curve, dprime=dprime, pd=pd, pc=pc)
    trials, true = binomial.broadcast(total=check_counts("total", total), effect=effect)
    shape = true.shape if size is None else size
    generator = np.random.default_rng(rng)
    if sd:
        true = curve.inverse(generator.normal(curve(true) if dprime is None else true, sd, shape))
    elif gamma:
        if (true < curve.chance).any():
            raise ValueError("With gamma, the effect must be at or above chance.")
        mean = (true - curve.chance) / (1 - curve.chance)
        # The beta's limits (no judge, every judge, all or nothing) have parameters of 0.
        weight = max(1 / gamma - 1, 1e-12)
        a, b = np.maximum([mean * weight, (1 - mean) * weight], 1e-300)
        share = generator.beta(a, b, shape)
        true = curve.chance + (1 - curve.chance) * share
    return generator.binomial(trials.astype(np.int64), true, size)
