"""Beta-binomial fits, from a small panel to a million trials."""

from functools import partial

import numpy as np
import pandas as pd
from scipy.special import digamma, gammaln, owens_t, zeta

import thurstone_glm as tg
from benchmarks.speed.links import senspy_call
from benchmarks.timing import Floor, Job, R

CURVATURE = np.eye(2)


def panel(judges, replicates):
    rng = np.random.default_rng(0)
    options = {"dprime": 1.5, "gamma": 0.2, "size": judges, "rng": rng}
    correct = tg.simulate_discrim("triangle", replicates, **options)
    products, ages = rng.choice(list("ABCD"), judges), rng.uniform(20, 60, judges)
    return pd.DataFrame({"correct": correct, "n": replicates, "product": products, "age": ages})


def from_arrays(correct, total, corrected):
    return tg.ThurstoneBetaBinomial(correct, None, "triangle", corrected, total=total).fit().bse


def from_formula(formula, table, corrected=True, **options):
    return tg.betabin(formula, table, "triangle", corrected, **options).fit().bse


def peers(table, corrected):
    counts = table[["correct", "n"]]
    call = f'betabin(as.matrix(d), method = "triangle", corrected = {str(corrected).upper()})'
    return {
        "sensR": R("sensR", call, counts),
        "sensPy": senspy_call("betabin", counts.to_numpy(), "triangle", corrected),
    }


def least(table, formula):
    """A tally, and three evaluations: two for Newton's method and one for the standard errors."""
    correct, shapes = table["correct"].to_numpy(), np.linspace(1, 9, 3 * table["correct"].nunique())

    def call():
        np.bincount(table["correct"] if formula else correct)
        for _ in range(3):
            owens_t(0.6, 1.7), gammaln(shapes), digamma(shapes), zeta(2, shapes)
            step = np.linalg.solve(CURVATURE, shapes[:2])
        return pd.Series(step)

    return Floor("bincount, and gamma functions and solve for 3 steps", call)


def jobs():
    for judges, corrected in [(15, True), (100, True), (100, False), (1000, True)]:
        table, size = panel(judges, 10), f"{judges} judges × 10"
        name, others = f"betabin, {'corrected' if corrected else 'plain'}", peers(table, corrected)
        ours = partial(from_arrays, table["correct"].to_numpy(), 10, corrected)
        yield Job(name, "arrays", size, ours, others, 3, floor=least(table, formula=False))
        ours = partial(from_formula, "correct ~ 1", table, corrected, total="n")
        yield Job(name, "formula", size, ours, others, 3, floor=least(table, formula=True))

    table = panel(100, 10)
    fit = tg.betabin("correct ~ product", table, "triangle", total="n").fit()
    yield Job("betabin summary", "formula", "100 judges, 4 products", fit.summary)
    yield Job(
        "betabin pairwise",
        "formula",
        "100 judges, 4 products",
        partial(tg.pairwise, fit, "product"),
    )
    ours = partial(from_formula, "correct ~ 1", panel(100, 5000), total="n")
    yield Job("betabin, corrected", "formula", "100 judges × 5,000", ours)
    for judges in (100, 1000, 10_000):
        ours = partial(from_formula, "correct ~ product + age", panel(judges, 10), total="n")
        yield Job("betabin with a covariate", "formula", f"{judges:,} judges × 10", ours)
    for judges in (1000, 10_000):
        table = panel(judges, 100)
        trials = table.loc[table.index.repeat(100)].rename_axis("judge").reset_index()
        trials["answer"] = np.tile(np.arange(100), judges) < trials["correct"]
        ours = partial(from_formula, "answer ~ product", trials, groups="judge")
        yield Job("betabin on trial rows", "formula", f"{judges:,} judges × 100", ours)
    for judges in (20, 200):
        ours = partial(tg.replicated_power, "triangle", judges, 6, dprime=1, gamma=0.2, rng=0)
        yield Job("replicated_power", "arrays", f"2,000 panels of {judges} × 6", ours)
