"""The mixed model's intervals and tests, on simulated panels of 10 to 60 judges.

A likelihood interval holds the values that its test accepts, so the true value is tested, which
takes a fraction of the time. At the floor the reported intervals are, if anything, wider.
"""

from functools import partial
from itertools import cycle, product

import numpy as np

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario

JUDGES = (10, 20, 60)
# The median judge's d′, the judges' sd, and each judge's trials of each product.
PANELS = ((0, 0.5, 12), (1, 0.5, 12), (1.5, 1.0, 6), (2, 0.3, 24), (3, 0.8, 12))
STUDIES = 900
SD_STUDIES = 350  # each takes two fits and an interval


def fit_panel(rng, protocol, judges, panel, factor=None):
    """A panel in which neither the products nor the two halves of the judges differ."""
    dprime, sd, trials = panel
    judge, sample = np.indices((judges, 1 + (factor == "product"))).reshape(2, -1)
    pc = tg.link(protocol).inverse(dprime + sd * rng.normal(size=judges)[judge])
    columns = {None: [], "product": [sample], "half": [judge % 2]}[factor]
    exog = np.column_stack([np.ones(judge.size), *columns])
    return tg.ThurstoneGLMM(rng.binomial(trials, pc), exog, protocol, judge, total=trials).fit()


def covers(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).mean()


def one_dprime(protocol, judges, panel, rng):
    fit, dprime = fit_panel(rng, protocol, judges, panel), panel[0]
    test = tg.estimable(fit, [1], beta0=dprime, conf_int=None).iloc[0]
    floored = dprime == 0 and not fit.model.protocol.signed and test["estimate"] <= 0
    return {
        "covered": floored or test["pvalue"] >= 0.05,
        "wald_covered": covers(tg.dprimes(fit, method="wald"), dprime),
    }


def contrast(factor, protocol, judges, panel, rng):
    fit, outcome = fit_panel(rng, protocol, judges, panel, factor), {}
    for prefix, method in ("", None), ("wald_", "wald"):
        rejected = tg.estimable(fit, [0, 1], conf_int=None, method=method)["pvalue"].iloc[0] < 0.05
        outcome |= {f"{prefix}covered": not rejected, f"{prefix}rejected": rejected}
    return outcome


def judges_sd(protocol, judges, panel, rng):
    fit = fit_panel(rng, protocol, judges, panel)
    alike = fit_panel(rng, protocol, judges, (panel[0], 0, panel[2]))
    return {
        "covered": covers(fit.variance_components(), panel[1]),
        "rejected": alike.variance_test()["pvalue"].iloc[0] < 0.05,
    }


def scenarios():
    quantities = {
        "GLMM d′": one_dprime,
        "GLMM contrast within judges": partial(contrast, "product"),
        "GLMM contrast between judges": partial(contrast, "half"),
        "GLMM sd of the judges": judges_sd,
    }
    protocols = cycle(PROTOCOLS)
    for (quantity, trial), judges, panel in product(quantities.items(), JUDGES, PANELS):
        protocol, studies = next(protocols), SD_STUDIES if trial is judges_sd else STUDIES
        setting = "{}, {} judges, d′ {}, sd {}, {} trials".format(protocol, judges, *panel)
        yield Scenario(quantity, setting, partial(trial, protocol, judges, panel), studies)
