"""One d′, and the difference of two.

With so few outcomes, every likely one is analysed and weighted by its probability, so these
rates are exact and each setting is one "study".
"""

import itertools
from functools import cache, partial

import numpy as np
from scipy.stats import binom, norm

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario
from thurstone_glm.fitting.functions import Functions

DPRIMES = (0, 0.5, 1, 1.5, 2, 2.5, 3)
TOTALS = (24, 50, 100, 200)
Z = norm.ppf(0.975)


@cache
def every_count(protocol, total):
    """A fit with a cell for each possible number correct."""
    correct = np.arange(total + 1)
    return tg.ThurstoneGLM(correct, np.eye(total + 1), protocol, total=total).fit().solution


def chances(protocol, total, dprime):
    return binom.pmf(np.arange(total + 1), total, tg.link(protocol).inverse(dprime))


def rates(solution, rows, truth, probabilities):
    """An interval holds the truth just when the test of it does not reject."""
    functions = Functions(solution, rows, "likelihood")
    roots = functions.statistics(np.full(len(rows), float(truth)))[0]
    # Without a standard error Wald has no interval, which counts as a miss, and no test.
    with np.errstate(invalid="ignore"):
        wald = (functions.estimates - truth) / functions.errors
    share = partial(np.average, weights=probabilities)
    return roots, wald, share


def single(protocol, total, dprime, rng):
    rows, probabilities = np.eye(total + 1), chances(protocol, total, dprime)
    roots, wald, share = rates(every_count(protocol, total), rows, dprime, probabilities)
    found = {"covered": share(np.abs(roots) <= Z), "wald_covered": share(np.abs(wald) <= Z)}
    if dprime == 0:
        found |= {"rejected": share(np.abs(roots) > Z), "wald_rejected": share(np.abs(wald) > Z)}
    return found


def exact(protocol, total, dprime, rng):
    found, weights = {}, chances(protocol, total, dprime)
    for prefix, statistic in (("", "exact"), ("wald_", "wald")):
        result = tg.discrim(np.arange(total + 1), total, protocol, statistic=statistic)
        found[f"{prefix}covered"] = weights @ ((result.lower <= dprime) & (dprime <= result.upper))
        if dprime == 0:
            found[f"{prefix}rejected"] = weights @ (result.pvalue <= 0.05)
    return found


def difference(protocol, total, first, second, rng):
    joint = np.outer(chances(protocol, total, first), chances(protocol, total, second))
    a, b = np.nonzero(joint > 1e-5)
    (left, i), (right, j) = (np.unique(counts, return_inverse=True) for counts in (a, b))
    cells = np.eye(len(left) + len(right))
    solution = tg.ThurstoneGLM(np.append(left, right), cells, protocol, total=total).fit().solution
    rows = cells[i] - cells[len(left) + j]
    roots, wald, share = rates(solution, rows, first - second, joint[a, b])
    found = {"covered": share(np.abs(roots) <= Z), "wald_covered": share(np.abs(wald) <= Z)}
    if first == second:
        found |= {"rejected": share(np.abs(roots) > Z), "wald_rejected": share(np.abs(wald) > Z)}
    return found


def scenarios():
    for protocol, total, dprime in itertools.product(PROTOCOLS, TOTALS, DPRIMES):
        setting = f"{protocol}, {total} trials, d′ {dprime}"
        yield Scenario("d′ by discrim", setting, partial(exact, protocol, total, dprime), 1)
        yield Scenario("d′ by glm", setting, partial(single, protocol, total, dprime), 1)
        for other in (dprime, dprime - 1)[: 1 + (dprime >= 1)]:
            trial = partial(difference, protocol, total, dprime, other)
            yield Scenario("difference by glm", f"{setting} and {other}", trial, 1)
