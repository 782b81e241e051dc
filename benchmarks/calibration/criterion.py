"""Coverage and size of the defaults of samediff, dod, twoac, anota and compare.

An interval holds the truth just when neither one-sided test of it rejects at 2.5%, so the rates
are powers. The rows of limits hold tests of similarity and of difference from a true dprime0.
They are exact sums for up to three answers, and simulated for ratings: 4,000 studies for coverage
and 20,000 for size. Those of `compare` are from 20,000 sets of studies.
"""

from functools import partial
from itertools import cycle, islice, product

import numpy as np
from scipy.special import xlogy
from scipy.stats import chi2

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario
from thurstone_glm.models.glm.small_sample import williams_factor

TOTALS = (24, 50, 100, 200)
DPRIMES = (0, 0.5, 1, 2, 3)
LIMITS, TESTS = (0.5, 1, 1.5, 2), ("similarity", "difference")
SETS, STEP = 20_000, 0.0125
GRID = STEP * np.arange(641)
THRESHOLDS = {
    "samediff": [0.5, 1, 2],
    "dod": [[0.6, 1.2, 2]],
    "twoac": [0.01, 0.2, 0.6, 1.2],
    "anota": [0, 1, [-0.5, 0.5, 1.5]],
}


def rates(protocol, tau, total, dprime, rng):
    n = total if protocol == "twoac" else total // 2
    n_sims = 4000 if np.ndim(tau) else None
    power = partial(tg.criterion_power, protocol, n, dprime=dprime, tau=tau, n_sims=n_sims, rng=rng)
    limit = partial(power, dprime0=dprime)
    if protocol == "twoac":
        missed = limit()
    elif dprime:
        missed = limit(alpha=0.025) + limit(alpha=0.025, test="similarity")
    else:
        missed = limit(alpha=0.025) * (2 if protocol == "anota" else 1)
    return {"covered": 1 - missed} | ({} if dprime else {"rejected": power(n_sims=n_sims and SETS)})


def size_at_limit(protocol, tau, total, limit, test, rng):
    """One-sided, which in 2-AC is the most that the two-sided test of similarity can reject."""
    truth = {"dprime": limit, "dprime0": limit, "test": test}
    if protocol in PROTOCOLS:
        return {"rejected": tg.power(protocol, total, **truth)}
    n = total if protocol == "twoac" else total // 2
    if protocol == "twoac":
        truth["alternative"] = "less" if test == "similarity" else "greater"
    n_sims = SETS if np.ndim(tau) else None
    return {"rejected": tg.criterion_power(protocol, n, tau=tau, n_sims=n_sims, rng=rng, **truth)}


def comparison(protocols, total, dprime, rng):
    """Many sets of studies on a grid of d′; the first few go through `compare` too, as a check."""
    links = [tg.link(name) for name in protocols]
    correct = rng.binomial(total, [link.inverse(dprime) for link in links], (SETS, len(links)))
    wrong, df = total - correct, len(links) - 1
    logs = np.log([[link.inverse(GRID), link.complement(GRID)] for link in links])
    common = correct @ logs[:, 0] + wrong @ logs[:, 1]
    best, top = common.max(axis=1), common.argmax(axis=1)
    own = np.maximum(correct / total, [0 if link.signed else link.chance for link in links])
    lost = 2 * ((xlogy(correct, own) + xlogy(wrong, 1 - own)).sum(axis=1) - best)
    pvalues = chi2.sf(lost / williams_factor(wrong.sum(axis=1), df), df)
    inner = np.clip(top, 1, len(GRID) - 2)[:, None] + [-1, 0, 1]
    information = -np.take_along_axis(common, inner, axis=1) @ [1, -2, 1] / STEP**2
    for row in range(5):
        public = tg.compare(correct[row], total, protocols)
        assert abs(public.pvalue - pvalues[row]) < 0.01 or public.statistic < 0.01, correct[row]
    critical = chi2.ppf(0.95, 1)
    wald = ((GRID[top] - dprime) ** 2 * information <= critical) & (top == inner[:, 1])
    covered = 2 * (best - common[:, round(dprime / STEP)]) <= critical
    rates = {"covered": covered, "wald_covered": wald, "rejected": pvalues <= 0.05}
    return {name: values.mean() for name, values in rates.items()}


def scenarios():
    for protocol, thresholds in THRESHOLDS.items():
        for tau, total, dprime in product(thresholds, TOTALS, DPRIMES):
            trial = partial(rates, protocol, tau, total, dprime)
            yield Scenario(f"d′ by {protocol}", f"τ {tau}, {total} trials, d′ {dprime}", trial, 1)
    for protocol, thresholds in (THRESHOLDS | dict.fromkeys(PROTOCOLS, (None,))).items():
        function = "discrim" if protocol in PROTOCOLS else protocol
        for setting in product([protocol], thresholds, TOTALS, LIMITS, TESTS):
            label = "{}, τ {}, {} trials, limit {}, {}".format(*setting).replace(" τ None,", "")
            yield Scenario(f"limits by {function}", label, partial(size_at_limit, *setting), 1)
    names = cycle(PROTOCOLS)
    for studies, total, dprime in product((2, 3, 6), (24, 100), (0, 1, 2, 3)):
        protocols = list(islice(names, studies + 1))[:studies]
        setting = f"{' '.join(protocols)}, {total} trials each, d′ {dprime}"
        trial = partial(comparison, protocols, total, dprime)
        yield Scenario("common d′ and equality by compare", setting, trial, 1)
