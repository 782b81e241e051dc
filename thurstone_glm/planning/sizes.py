"""Sample sizes for the binomial test."""

from __future__ import annotations  # lets inspect read signatures without the lazy imports

from collections.abc import Iterable
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike
from scipy.special import ndtri

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.inference import binomial
from thurstone_glm.links import PROTOCOLS, Protocol, Task
from thurstone_glm.links.scales import check_aligned, effect_pc
from thurstone_glm.planning.exact import (
    CORRECTIONS,
    METHODS,
    check_probabilities,
    check_target,
    plain,
)

if TYPE_CHECKING:
    import pandas

MOST_TRIALS = 10_000_000
LEAST_GAP = 1e-5  # in pc; the exact search tries about 6/gap sample sizes


def sample_size(
    protocol: Protocol,
    *,
    dprime: ArrayLike | None = None,
    pd: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    power: ArrayLike = 0.8,
    alpha: ArrayLike = 0.05,
    test: str = "difference",
    stable: bool = True,
    method: str = "exact",
) -> Any:
    """The number of independent trials that a test needs.

    Parameters
    ----------
    protocol, dprime, pd, pc, dprime0, pd0, pc0, alpha, test, method
        As for `power`. All the numbers broadcast.
    power : float or array_like
        The probability wanted of a significant result.
    stable : bool
        Exact power rises with n in a sawtooth. If true, give the n from which it never again
        falls below the target; if false, the first n that reaches the target.

    Returns
    -------
    int or ndarray

    Raises
    ------
    ValueError
        If `power` is not above `alpha`, the effect is on the wrong side of the limit, or more
        than 10,000,000 trials are needed.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.sample_size("triangle", dprime=0.9), tg.sample_size("triangle", dprime=0.9, stable=False)
    (318, 297)
    """
    curve = binomial.check_task(protocol)
    method = check_choice("method", method, METHODS)
    test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
    check_aligned(dprime, pd, pc, dprime0, pd0, pc0, power, alpha)
    plan = _check_plan(effect_pc(curve, dprime=dprime, pd=pd, pc=pc), null, power, alpha, test)
    if method == "exact":
        return plain(_exact_sizes(plan, test)[1 if stable else 0])
    return plain(_normal_size(plan, CORRECTIONS[method]))


def sample_size_table(
    protocols: Iterable[Protocol] | Protocol | None = None,
    *,
    dprime: ArrayLike | None = None,
    pd: ArrayLike | None = None,
    pc: ArrayLike | None = None,
    dprime0: ArrayLike | None = None,
    pd0: ArrayLike | None = None,
    pc0: ArrayLike | None = None,
    power: float = 0.8,
    alpha: float = 0.05,
    test: str = "difference",
) -> pandas.DataFrame:
    """Exact sample sizes for the same effect under several protocols.

    Parameters
    ----------
    protocols : list of str or ThurstoneLink, optional
        By default, every named protocol but A-not-A.
    dprime, pd, pc, dprime0, pd0, pc0, power, alpha, test
        As for `sample_size`. Only d′ means the same sensory difference in every protocol.

    Returns
    -------
    DataFrame
        Indexed by protocol, with a row for each effect or limit. The columns are ``dprime``,
        ``pc`` and ``dprime0``; the ``first`` and ``stable`` sample sizes; and the
        ``critical`` count and the ``power`` at the stable size.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> tg.sample_size_table(["triangle", "tetrad", "3afc"], dprime=1)["stable"].to_dict()
    {'triangle': 220, 'tetrad': 65, '3afc': 22}
    """
    import pandas  # here, so that the sample-size command starts without it

    if protocols is None:
        protocols = [name for name in PROTOCOLS if name != "anota"]
    elif isinstance(protocols, str | Task | type):
        protocols = [protocols]
    check_aligned(dprime, pd, pc, dprime0, pd0, pc0)
    names, blocks = [], []
    for curve in map(binomial.check_task, protocols):
        test, null = binomial.check_hypothesis(curve, test, dprime0=dprime0, pd0=pd0, pc0=pc0)
        true = effect_pc(curve, dprime=dprime, pd=pd, pc=pc)
        try:
            plan = [values.ravel() for values in _check_plan(true, null, power, alpha, test)]
            first, stable = _exact_sizes(plan, test)
        except ValueError as error:
            raise ValueError(f"For the {curve.name} protocol: {error}") from None
        true, null, _, level = plan
        critical = binomial.critical(stable, null, level, test)
        names += [curve.name] * len(true)
        blocks.append(
            {
                # Rounding returns the d′ that the caller typed.
                "dprime": curve(true).round(10),
                "pc": true,
                "dprime0": curve(null).round(10),
                "first": first,
                "stable": stable,
                "critical": critical.astype(np.int64),
                "power": binomial.tail(critical, stable, true, test),
            }
        )
    if not blocks:
        raise ValueError("protocols is empty. Name some, or leave it out to compare them all.")
    columns = {name: np.concatenate([block[name] for block in blocks]) for name in blocks[0]}
    return pandas.DataFrame(columns, index=pandas.Index(names, name="protocol"))


def _check_plan(true: Array, null: Array, power: Any, alpha: Any, test: str) -> list[Array]:
    """The true pc, the null's pc, the power and alpha, broadcast, if some n can serve."""
    plan = binomial.broadcast(
        effect=true,
        limit=null,
        power=check_probabilities("power", power),
        alpha=check_probabilities("alpha", alpha),
    )
    check_target(*plan[2:])
    if (true <= null if test == "difference" else true >= null).any():
        side = "above" if test == "difference" else "below"
        raise ValueError(
            f"No sample size can reach this power: in a {test} test, the true effect (dprime, pd "
            f"or pc) must be {side} the limit (dprime0, pd0 or pc0)."
        )
    return plan


def _within_cap(sizes: Array) -> Array:
    if (sizes > MOST_TRIALS).any():
        raise ValueError(
            f"This plan needs more than {MOST_TRIALS:,} trials. Assume an effect further from "
            "the limit, or use a more sensitive protocol."
        )
    return sizes.astype(np.int64)


def _normal_size(plan: list[Array], correction: float) -> Array:
    """Solve n·gap − correction = √n·spread."""
    true, null, power, alpha = plan
    gap = np.abs(true - null)
    spread = ndtri(power) * np.sqrt(true * (1 - true)) - ndtri(alpha) * np.sqrt(null * (1 - null))
    root = (spread + np.sqrt(spread**2 + 4 * gap * correction)) / (2 * gap)
    return _within_cap(np.maximum(np.ceil(root**2), 1))


def _exact_sizes(plan: list[Array], test: str) -> Array:
    """The first and the stable sample sizes, along the first axis."""
    true, null = plan[:2]
    guesses = _normal_size(plan, CORRECTIONS["continuity"])
    if (np.abs(true - null) < LEAST_GAP).any():
        raise ValueError(f"The effect's pc must differ from the limit's by at least {LEAST_GAP:g}.")
    sizes = np.empty((2, *guesses.shape))
    for at in np.ndindex(guesses.shape):
        sizes[:, *at] = _search(test, *(values.item(at) for values in [guesses, *plan]))
    return _within_cap(sizes)


def _search(
    test: str, guess: int, true: float, null: float, power: float, alpha: float
) -> tuple[int, int]:
    """Try every n in a window that holds the whole passage of the sawtooth over the target.

    The sawtooth stays within one count of the randomised test's power, which rises with n. So
    the window is wide enough if its start fails even with a critical count one easier, and its
    end succeeds even with one harder.
    """
    side = 1 if test == "difference" else -1
    # One count is worth about 2/gap trials.
    width = int(3 / abs(true - null)) + 4
    while True:
        ends = np.array([max(guess - width, 1), guess + width])
        counts = binomial.critical(ends, null, alpha, test) + np.array([-side, side])
        at_start, at_end = binomial.tail(counts, ends, true, test)
        if (ends[0] == 1 or at_start < power) and at_end >= power:
            break
        width += width // 2
    n = np.arange(ends[0], ends[1] + 1.0)
    enough = binomial.tail(binomial.critical(n, null, alpha, test), n, true, test) >= power
    return n[enough][0], n[~enough].max(initial=0) + 1
