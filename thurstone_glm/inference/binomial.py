"""One-sided tests and two-sided intervals for a binomial proportion, vectorised.

These functions trust their input; `check_hypothesis` and its neighbours check it. `floor` is
the least value that the proportion can take: chance for an unsigned link, otherwise 0.
"""

from typing import Any

import numpy as np
from scipy.special import betainc, betaincinv, expit, ndtr, ndtri, xlog1py, xlogy

from thurstone_glm import links
from thurstone_glm._checks import check_choice, check_counts
from thurstone_glm._types import Array
from thurstone_glm.links import Protocol, Task, task
from thurstone_glm.links.scales import limit_pc

STATISTICS = ("exact", "likelihood", "score", "wald")
TESTS = ("difference", "similarity")
# A p-value that equals alpha but for rounding, such as 1/32, is significant.
ROUNDING = 1 + 1e-12
DOUBT = " But guessing would give far more correct answers: check how they are coded."
_UNLIKELY = 0.002  # how often a study of pure guesses may be doubted


def check_task(protocol: Protocol, signed: bool | None = None) -> Task:
    """The task of a protocol whose result is one count of correct answers."""
    curve = task(protocol, signed=signed)
    if curve.needs_reference:
        raise ValueError(
            "A-not-A has no single count of correct answers: its d′ compares two samples. "
            "Analyse it with tg.anota(hits, n_a, false_alarms, n_not_a)."
        )
    return curve


def check_protocol(protocol: Protocol, signed: bool | None = None) -> links.ThurstoneLink:
    """`check_task`, as a link for a model."""
    return links.link(check_task(protocol, signed))


def check_trials(name: str, values: Any) -> Array:
    """Return numbers of trials as floats, if all are whole and at least 1."""
    trials = check_counts(name, values)
    if np.count_nonzero(trials) < trials.size:
        raise ValueError(f"{name} must be at least 1: a test needs some trials.")
    return trials


def check_hypothesis(curve: Task, test: str, **limit: Any) -> tuple[str, Array]:
    """The test's name, and the pc under its null, from `dprime0`, `pd0` or `pc0`."""
    test = check_choice("test", test, TESTS)
    pc0 = limit_pc(curve, **limit)
    if test == "similarity" and (pc0 <= curve.chance).any():
        raise ValueError(
            "A similarity test needs a limit above chance, the largest difference that does not "
            "matter: give dprime0 or pd0 above 0, or pc0."
        )
    return test, pc0


def broadcast(**arrays: Any) -> list[Array]:
    """Broadcast arguments together, naming them if their shapes clash."""
    if not any(getattr(values, "ndim", True) for values in arrays.values()):
        return list(arrays.values())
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


def far_below_chance(correct: Any, total: Any, chance: float) -> Array:
    """Which counts deserve `DOUBT`. A d′ without a sign shows them only as 0."""
    return tail(correct, total, chance, "similarity") * np.size(correct) < _UNLIKELY


def pvalue(
    correct: Any, total: Any, pc0: Any, test: str, statistic: str = "exact", floor: float = 0.0
) -> Array:
    """The one-sided p-value against pc = `pc0`; 0 or 1 for a count that cannot occur."""
    if statistic == "exact":
        return tail(correct, total, pc0, test)
    side = 1 if test == "difference" else -1
    count = np.clip(correct, 0, total)
    pc = count / total
    if statistic == "likelihood":
        best = np.maximum(pc, floor)
        gain = xlogy(count, best / pc0) + xlog1py(total - count, (pc0 - best) / (1 - pc0))
        root = np.sign(best - pc0) * np.sqrt(2 * np.maximum(gain, 0))
        p = np.where((best == floor) & (pc0 == floor), 1.0, ndtr(-side * root))
    else:
        se = _wald_se(count, total) if statistic == "wald" else np.sqrt(pc0 * (1 - pc0) / total)
        p = ndtr(-side * (pc - pc0) / se)
    return np.where(count == correct, p, side * correct < side * count)


def critical(
    total: Any, pc0: Any, alpha: Any, test: str, statistic: str = "exact", floor: float = 0.0
) -> Array:
    """The least (difference) or most (similarity) correct answers that are significant.

    If no count is, it is ``total + 1`` or −1.
    """
    side = 1 if test == "difference" else -1
    z = -side * ndtri(alpha)
    skew = (z * z - 1) * (1 - 2 * pc0) / 6
    count = np.rint(total * pc0 + z * np.sqrt(total * pc0 * (1 - pc0)) + skew + side)
    level = np.minimum(alpha * ROUNDING, (1 + alpha) / 2)  # at 1, the walk would never end
    # Walk from this close guess until a count rejects and the one before it does not.
    while True:
        pair = np.array([count, count - side])
        rejects = pvalue(pair, total, pc0, test, statistic, floor) <= level
        steps = 1 - rejects[0] - rejects[1]
        if not np.count_nonzero(steps):
            return count
        count = count + side * steps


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
