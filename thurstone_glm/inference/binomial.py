"""One-sided tests and two-sided intervals for a binomial proportion, vectorised.

These functions trust their input; `check_hypothesis` and its neighbours check it. `floor` is
the least value that the proportion can take: chance for an unsigned link, otherwise 0.
"""

from collections.abc import Callable
from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, expit, ndtr, ndtri, xlog1py, xlogy

from thurstone_glm._checks import check_choice, check_counts
from thurstone_glm._types import Array
from thurstone_glm.links import Protocol, ThurstoneLink, link
from thurstone_glm.links.scales import effect_pc

STATISTICS = ("exact", "likelihood", "score", "wald")
TESTS = ("difference", "similarity")
# A p-value that equals alpha but for rounding, such as 1/32, is significant.
ROUNDING = 1 + 1e-12


def check_protocol(protocol: Protocol, signed: bool | None = None) -> ThurstoneLink:
    """The link of a protocol whose result is one count of correct answers."""
    curve = link(protocol, signed=signed)
    if curve.needs_reference:
        raise ValueError(
            "A-not-A has no single count of correct answers: its d′ compares two samples. "
            "Analyse it with tg.anota(hits, n_a, false_alarms, n_not_a)."
        )
    return curve


def check_trials(name: str, values: Any) -> Array:
    """Return numbers of trials as floats, if all are whole and at least 1."""
    trials = check_counts(name, values)
    if (trials == 0).any():
        raise ValueError(f"{name} must be at least 1: a test needs some trials.")
    return trials


def check_hypothesis(curve: ThurstoneLink, test: str, **limit: Any) -> tuple[str, Array]:
    """The test's name, and the pc under its null, from `dprime0`, `pd0` or `pc0`."""
    test = check_choice("test", test, TESTS)
    pc0 = effect_pc(curve, required=False, **limit)
    if test == "similarity" and (pc0 <= curve.chance).any():
        raise ValueError(
            "A similarity test needs a limit above chance, the largest difference that does not "
            "matter: give dprime0 or pd0 above 0, or pc0."
        )
    if ((pc0 <= 0) | (pc0 >= 1)).any():
        raise ValueError("The limit (dprime0, pd0 or pc0) must give a pc between 0 and 1.")
    return test, pc0


def broadcast(**arrays: Any) -> list[Array]:
    """Broadcast arguments together, naming them if their shapes clash."""
    try:
        return list(np.broadcast_arrays(*arrays.values()))
    except ValueError:
        shapes = ", ".join(f"{k} {np.shape(v)}" for k, v in arrays.items() if np.ndim(v))
        raise ValueError(f"These shapes do not broadcast together: {shapes}.") from None


def tail(count: Any, total: Any, pc: Any, test: str) -> Array:
    """P(X ≥ count) for a difference test, and P(X ≤ count) for a similarity test."""
    if test == "similarity":
        count, pc = total - count, 1 - pc
    inside = np.minimum(np.maximum(count, 1), total)
    return np.where(count == inside, betainc(inside, total - inside + 1, pc), count < 1)


def pvalue(
    correct: Any, total: Any, pc0: Any, test: str, statistic: str = "exact", floor: float = 0.0
) -> Array:
    """The one-sided p-value against pc = `pc0`."""
    if statistic == "exact":
        return tail(correct, total, pc0, test)
    side = 1 if test == "difference" else -1
    pc = correct / total
    if statistic == "likelihood":
        best = np.maximum(pc, floor)
        gain = xlogy(correct, best / pc0) + xlog1py(total - correct, (pc0 - best) / (1 - pc0))
        root = np.sign(best - pc0) * np.sqrt(2 * np.maximum(gain, 0))
        return np.where((best == floor) & (pc0 == floor), 1.0, ndtr(-side * root))
    se = _wald_se(correct, total) if statistic == "wald" else np.sqrt(pc0 * (1 - pc0) / total)
    return ndtr(-side * (pc - pc0) / se)


def critical(
    total: Any, pc0: Any, alpha: Any, test: str, statistic: str = "exact", floor: float = 0.0
) -> Array:
    """The least (difference) or most (similarity) correct answers that are significant.

    If no count is, it is ``total + 1`` or −1.
    """
    side = 1 if test == "difference" else -1
    z = -side * ndtri(alpha)
    skew = (z * z - 1) * (1 - 2 * pc0) / 6
    guess = total * pc0 + z * np.sqrt(total * pc0 * (1 - pc0)) + skew + side
    count = np.clip(np.rint(guess), 0, total)

    def rejects(x: Array) -> Array:
        inside = np.minimum(np.maximum(x, 0), total)
        significant = pvalue(inside, total, pc0, test, statistic, floor) <= alpha * ROUNDING
        return np.where(x == inside, significant, side * x > side * inside)

    return _first_that(rejects, count, side)


def _first_that(holds: Callable[[Array], Array], count: Array, side: int) -> Array:
    """Walk from a close guess to the first count, going towards `side`, at which a test holds."""
    held = holds(count)
    step = np.where(held, -side, side)
    while step.any():
        changed = holds(count + step) != held
        count = count + np.where(changed & held, 0, step)
        step = np.where(changed, 0, step)
    return count


def interval(
    correct: Any, total: Any, level: float, statistic: str = "exact", floor: float = 0.0
) -> tuple[Array, Array]:
    """Confidence limits for pc: Clopper–Pearson, likelihood, Wilson's or Wald's."""
    # The upper limit of the successes is the lower limit of the failures, reflected.
    count, beyond = np.stack([correct, total - correct]), (1 - level) / 2
    z = -ndtri(beyond)
    some = np.maximum(count, 1)
    if statistic == "exact":
        low = betaincinv(some, total - some + 1, beyond)
    elif statistic == "likelihood":
        best = np.maximum(correct / total, floor)
        peak = xlogy(correct, best) + xlog1py(total - correct, -best)
        low = _likelihood_limit(count, total, peak - z * z / 2)
    elif statistic == "score":
        spread = z * np.sqrt(count * (total - count) / total + z * z / 4)
        low = (count + z * z / 2 - spread) / (total + z * z)
    else:
        low = np.maximum(count / total - z * _wald_se(count, total), 0)
    low = np.where(count == 0, 0.0, low)
    return np.maximum(low[0], floor), np.maximum(1 - low[1], floor)


def _wald_se(correct: Any, total: Any) -> Array:
    # With no answer right, or none wrong, half an answer keeps the error from being 0.
    pc = np.clip(correct, 0.5, total - 0.5) / total
    return np.sqrt(pc * (1 - pc) / total)


def _likelihood_limit(count: Array, total: Array, target: Array) -> Array:
    """The pc below count/total at which the log-likelihood is `target`, where count > 0.

    It is concave in the log odds, so Newton's method converges from any start on that side.
    """
    start = np.maximum(count, 1) - 0.5
    log_odds = np.log(start / (total - start)) - 2 * np.sqrt(total / (start * (total - start)))
    for _ in range(60):
        loglike = -count * np.logaddexp(0, -log_odds) - (total - count) * np.logaddexp(0, log_odds)
        slope = np.where(count > 0, count - total * expit(log_odds), np.inf)
        step = (loglike - target) / slope
        log_odds = log_odds - step
        if not (np.abs(step) > 1e-9).any():
            break
    return expit(log_odds)
