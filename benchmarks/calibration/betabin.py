"""Coverage and size of the beta-binomial model's defaults, from 10 to 60 judges."""

from functools import partial
from itertools import cycle, product

import numpy as np

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario

WALD = 1.959964


def panel(rng, protocol, judges, replicates, dprime, gamma):
    options = {"dprime": dprime, "gamma": gamma, "size": judges, "rng": rng}
    return tg.simulate_discrim(protocol, replicates, **options)


def fit_one(protocol, judges, replicates, dprime, gamma, rng):
    correct = panel(rng, protocol, judges, replicates, dprime, gamma)
    return tg.ThurstoneBetaBinomial(correct, None, protocol, total=replicates).fit()


def judge(fit, row, truth):
    """Whether the default test and Wald's reject the truth, which their intervals then miss."""
    found = tg.estimable(fit, row, beta0=truth, conf_int=None).iloc[0]
    return found["pvalue"] <= 0.05, abs(found["estimate"] - truth) > WALD * found["se"]


def single(protocol, judges, replicates, dprime, gamma, rng):
    fit = fit_one(protocol, judges, replicates, dprime, gamma, rng)
    missed, wald_missed = judge(fit, [1], dprime)
    return {"covered": not missed, "wald_covered": not wald_missed}


def contrast(protocol, judges, replicates, dprime, gamma, rng):
    correct = panel(rng, protocol, judges, replicates, dprime, gamma)
    exog = np.eye(2)[np.arange(judges) % 2]
    fit = tg.ThurstoneBetaBinomial(correct, exog, protocol, total=replicates).fit()
    rejected, wald_rejected = judge(fit, [1, -1], 0)
    sizes = {"rejected": rejected, "wald_rejected": wald_rejected}
    return sizes | {"covered": not rejected, "wald_covered": not wald_rejected}


def spread(protocol, judges, replicates, dprime, gamma, rng):
    fit = fit_one(protocol, judges, replicates, dprime, gamma, rng)
    lower, upper = fit.gamma_conf_int()
    wald_missed = abs(fit.gamma - gamma) > WALD * fit.gamma_se
    return {"covered": lower <= gamma <= upper, "wald_covered": not wald_missed}


def null(test, *setting):
    return {"rejected": fit_one(*setting).tests().loc[test, "pvalue"] <= 0.05}


def scenarios():
    sizes = [(10, 6), (10, 20), (24, 8), (60, 3)]
    studies = [
        ("d′", single, [(0.5, 0.1), (1.5, 0), (1.5, 0.3), (3, 0.3)], 300),
        ("contrast", contrast, [(0, 0), (1.5, 0.1), (2.5, 0.3)], 300),
        ("γ", spread, [(1.5, 0.1), (2.5, 0.4)], 300),
        ("overdispersion", partial(null, "overdispersion"), [(1, 0), (2.5, 0)], 400),
        ("any difference", partial(null, "difference"), [(0, 0)], 600),
    ]
    protocols = cycle([*PROTOCOLS, PROTOCOLS[0]])
    for name, trial, truths, trials in studies:
        for (dprime, gamma), (judges, replicates) in product(truths, sizes):
            protocol = next(protocols)
            yield Scenario(
                f"beta-binomial {name}",
                f"{protocol}, {judges} judges × {replicates}, d′ {dprime}, γ {gamma}",
                partial(trial, protocol, judges, replicates, dprime, gamma),
                trials,
            )
