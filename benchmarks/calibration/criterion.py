"""Coverage and size of the defaults of samediff, dod, twoac, anota and compare.

An interval holds the truth just when neither one-sided test of it rejects at 2.5%, so the rates
are powers. They are exact sums for up to three answers, and from 4,000 studies for ratings.
"""

from functools import partial
from itertools import cycle, islice, product

import numpy as np
from scipy.stats import norm

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario

TOTALS = (24, 50, 100, 200)
DPRIMES = (0, 0.5, 1, 2, 3)
THRESHOLDS = {
    "samediff": [0.5, 1, 2],
    "dod": [[0.6, 1.2, 2]],
    "twoac": [0.2, 0.6, 1.2],
    "anota": [0, 1, [-0.5, 0.5, 1.5]],
}


def rates(protocol, tau, total, dprime, rng):
    n = total if protocol == "twoac" else total // 2
    n_sims = 4000 if np.ndim(tau) else None
    power = partial(tg.criterion_power, protocol, n, dprime=dprime, tau=tau, n_sims=n_sims, rng=rng)
    limit = partial(power, dprime0=dprime, statistic="likelihood")
    if protocol == "twoac":
        missed = limit()
    elif dprime:
        missed = limit(alpha=0.025) + limit(alpha=0.025, test="similarity")
    else:
        missed = limit(alpha=0.025) * (2 if protocol == "anota" else 1)
    return {"covered": 1 - missed} | ({} if dprime else {"rejected": power()})


def comparison(protocols, total, dprime, rng):
    correct = [tg.simulate_discrim(name, total, dprime=dprime, rng=rng) for name in protocols]
    result = tg.compare(correct, total, protocols, dprime0=dprime)
    covered = 0.025 < result.dprime_pvalue < 0.975 or result.dprime == dprime
    wald_covered = abs(result.dprime - dprime) <= norm.ppf(0.975) * result.se
    return {"covered": covered, "wald_covered": wald_covered, "rejected": result.pvalue <= 0.05}


def scenarios():
    for protocol, thresholds in THRESHOLDS.items():
        for tau, total, dprime in product(thresholds, TOTALS, DPRIMES):
            trial = partial(rates, protocol, tau, total, dprime)
            yield Scenario(f"d′ by {protocol}", f"τ {tau}, {total} trials, d′ {dprime}", trial, 1)
    names = cycle(PROTOCOLS)
    for studies, total, dprime in product((2, 3, 6), (24, 100), (0, 1, 2, 3)):
        protocols = list(islice(names, studies + 1))[:studies]
        setting = f"{' '.join(protocols)}, {total} trials each, d′ {dprime}"
        trial = partial(comparison, protocols, total, dprime)
        yield Scenario("common d′ and equality by compare", setting, trial, 1000)
