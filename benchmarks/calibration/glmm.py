"""The mixed model's intervals and tests, on simulated panels of 10 to 60 judges."""

from functools import partial
from itertools import cycle, product

import numpy as np
import pandas as pd

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario

JUDGES = (10, 20, 60)
# The median judge's d′, the judges' sd, and each judge's trials of each product.
PANELS = ((0, 0.5, 12), (1, 0.5, 12), (1.5, 1.0, 6), (2, 0.3, 24), (3, 0.8, 12))
STUDIES = 110


def fit_panel(rng, protocol, judges, panel, fixed, products):
    """A panel in which neither the products nor the two halves of the judges differ."""
    dprime, sd, trials = panel
    judge, sample = np.indices((judges, products)).reshape(2, -1)
    pc = tg.link(protocol).inverse(dprime + sd * rng.normal(size=judges)[judge])
    table = {"judge": judge, "product": sample, "half": judge % 2}
    table = pd.DataFrame(table | {"correct": rng.binomial(trials, pc)})
    return tg.glmm(f"correct ~ {fixed} + (1 | judge)", table, protocol, total=trials).fit()


def covers(table, truth):
    return ((table["lower"] <= truth) & (truth <= table["upper"])).mean()


def one_dprime(protocol, judges, panel, rng):
    fit = fit_panel(rng, protocol, judges, panel, "1", 1)
    return {
        "covered": covers(tg.dprimes(fit), panel[0]),
        "wald_covered": covers(tg.dprimes(fit, method="wald"), panel[0]),
    }


def contrast(factor, protocol, judges, panel, rng):
    fit = fit_panel(rng, protocol, judges, panel, f"C({factor})", 1 + (factor == "product"))
    outcome = {}
    for prefix, method in ("", None), ("wald_", "wald"):
        table = tg.pairwise(fit, factor, method=method)
        outcome[f"{prefix}covered"] = covers(table, 0)
        outcome[f"{prefix}rejected"] = table["pvalue"].iloc[0] < 0.05
    return outcome


def judges_sd(protocol, judges, panel, rng):
    fit = fit_panel(rng, protocol, judges, panel, "1", 1)
    alike = fit_panel(rng, protocol, judges, (panel[0], 0, panel[2]), "1", 1)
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
        protocol = next(protocols)
        setting = "{}, {} judges, d′ {}, sd {}, {} trials".format(protocol, judges, *panel)
        yield Scenario(quantity, setting, partial(trial, protocol, judges, panel), STUDIES)
