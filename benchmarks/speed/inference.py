"""Contrasts, d′ tables, anova and the bootstrap on simulated studies, against R."""

from functools import partial

import numpy as np

import thurstone_glm as tg
from benchmarks.speed.glm import study
from benchmarks.timing import Job, R


def peer(package, call, terms, data):
    setup = f"library(sensR); m <- glm(cbind(correct, wrong) ~ {terms}, sensR::triangle(), d)"
    return {package: R(package, call, data, setup)}


def table_jobs(products, terms):
    data = study(products * (3 if "site" in terms else 1), products=products, trials=60)
    fit = tg.glm(f"correct + wrong ~ {terms}", data, "triangle").fit()
    size = f"{products} products" + " × 3 sites" * ("site" in terms)

    def job(feature, ours, package=None, call=None, **goal):
        peers = {} if package is None else peer(package, call, terms, data)
        return Job(feature, "formula", size, ours, peers, **goal)

    means = "emmeans(m, 'product', tran = 'identity')"
    wald = {"method": "wald"}
    yield job(
        "dprimes, Wald", lambda: tg.dprimes(fit, "product", **wald), "emmeans", f"summary({means})"
    )
    yield job("dprimes, likelihood", lambda: tg.dprimes(fit, "product"))
    for adjust in ("holm", "tukey"):
        call = f"summary(pairs({means}, adjust = '{adjust}'), infer = TRUE)"
        ours = lambda adjust=adjust: tg.pairwise(fit, "product", adjust=adjust, **wald)  # noqa: E731
        yield job(f"pairwise, Wald, {adjust}", ours, "emmeans", call)
    limit = 1 if products == 20 else None
    yield job("pairwise, likelihood", lambda: tg.pairwise(fit, "product"), limit=limit)
    rows = np.eye(len(fit.params))
    call = "estimable(m, diag(length(coef(m))), conf.int = 0.95)"
    ours = partial(tg.estimable, fit, rows, **wald)
    yield job("estimable, Wald", ours, "gmodels", call)
    yield job("estimable, likelihood", lambda: tg.estimable(fit, rows), "MASS", "confint(m)")
    letters = "multcomp::cld(multcomp::glht(m, multcomp::mcp(product = 'Tukey')))"
    ours = lambda: tg.letters(fit, "product")  # noqa: E731
    yield job("letters", ours, *(("multcomp", letters) if products < 10 else ()))
    yield job("profile_conf_int", fit.profile_conf_int, "MASS", "confint(m)")
    yield job("anova", lambda: tg.anova(fit), "stats", "drop1(m, test = 'LRT')")


def jobs():
    for products, terms in [
        (4, "product"),
        (20, "product"),
        (4, "product + site"),
        (20, "product + site"),
    ]:
        yield from table_jobs(products, terms)

    for products in (20, 90):
        data = study(3 * products, products=products, trials=60)
        fit = tg.glm("correct + wrong ~ product + site", data, "triangle").fit()
        ours = partial(tg.pairwise, fit, "product", conf_int=None)
        yield Job("tests of all pairs", "formula", f"{products} products × 3 sites", ours)

    data = study(4, products=4, trials=60)
    fit = tg.glm("correct + wrong ~ product", data, "triangle").fit()
    refit = "glm(cbind(k, 60 - k) ~ product, sensR::triangle(), d)"
    refits = f"for (i in 1:200) {{ k <- rbinom(4, 60, fitted(m)); {refit} }}"
    ours = lambda: tg.bootstrap(fit, n_boot=200, rng=0)  # noqa: E731
    yield Job("bootstrap", "formula", "200 refits", ours, peer("sensR", refits, "product", data))
    ours = lambda: tg.simulate_power(fit, [0, 1, 0, 0], n_sims=200, rng=0)  # noqa: E731
    # The test of one contrast needs a second fit, with its two products merged.
    tests = f"{refits[:-1]}; {refit.replace('product', 'merged')} }}"
    peers = peer("sensR", tests, "product", data.assign(merged=list("aabc")))
    yield Job("simulate_power", "formula", "200 tests", ours, peers)

    for products in (2, 20):
        data = study(6 * products, products=products, trials=60)
        fit = tg.glm("correct + wrong ~ product + x", data, "triangle").fit()
        size = f"{products} products × 6"
        yield Job("crossing", "formula", size, partial(tg.crossing, fit, "x", 2, by="product"))
        smaller = tg.glm("correct + wrong ~ x", data, "triangle").fit()
        peers = peer("stats", "anova(s, m, test = 'LRT')", "product + x", data)
        peers["stats"].setup += "; s <- update(m, . ~ x)"
        ours = partial(tg.anova, smaller, fit)
        yield Job("anova of two fits", "formula", size, ours, peers)
