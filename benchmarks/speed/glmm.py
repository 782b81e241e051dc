"""Mixed models against lme4, which fits the probit link to the same rows."""

from functools import partial
from pathlib import Path

import numpy as np
import pandas as pd

import thurstone_glm as tg
from benchmarks.timing import PUBLIC_DATA, Job, R

INTERCEPT = "correct + wrong ~ product + (1 | judge)"


def simulate(judges, products=3, sessions=1, trials=12):
    rng = np.random.default_rng(0)
    judge, product, session = np.indices((judges, products, sessions)).reshape(3, -1)
    eta = 1.5 + 0.3 * product + 0.8 * rng.normal(size=judges)[judge]
    eta += 0.4 * (rng.normal(size=sessions)[session] + rng.normal(size=judge.size))
    correct = rng.binomial(trials, tg.Triangle().inverse(eta))
    panel = {"judge": judge, "product": np.array(list("ABCD"))[product], "session": session}
    return pd.DataFrame(panel | {"correct": correct, "wrong": trials - correct})


def fit(formula, data, protocol, method="auto"):
    """The fit with its standard errors, which glmer also computes."""
    results = tg.glmm(formula, data, protocol).fit(method)
    return results, results.bse_fe


def against_glmer(feature, size, formula, data, protocol, target=2, nodes=1):
    theirs = formula.replace("correct + wrong", "cbind(correct, wrong)")
    peer = R("lme4", f'glmer({theirs}, d, binomial("probit"), nAGQ = {nodes})', data)
    ours = partial(fit, formula, data, protocol)
    return Job(feature, "formula", size, ours, {"glmer": peer}, target)


def real_data():
    crossed = pd.read_csv(Path(__file__).parents[2] / "tests" / "data" / "crossed.csv")
    formula = "correct ~ product + (1 | judge) + (1 | batch)"
    yield against_glmer("glmm, probit, crossed", "crossed.csv", formula, crossed, "anota", 3)
    if not PUBLIC_DATA.exists():
        return
    soup = pd.read_csv(PUBLIC_DATA / "soup.csv")
    formula = "different ~ PROD + (1 | RESP)"
    yield against_glmer("glmm, probit", "soup.csv", formula, soup, "anota", 3, nodes=15)
    formula = "different ~ PROD + (PROD | RESP)"
    yield against_glmer("glmm, probit, slopes", "soup.csv", formula, soup, "anota")
    odour = pd.read_csv(PUBLIC_DATA / "odour_triangles.csv").eval("right = response == 'right'")
    odour["right"] = odour["right"].astype(int)
    for feature, extra in ("glmm, triangle", ""), ("glmm, triangle, crossed", " + (1 | test)"):
        formula = f"right ~ overlap + (1 | subject){extra}"
        yield against_glmer(feature, "odour_triangles.csv", formula, odour, "triangle")
    for tests in 26, 264:
        some = odour[odour["test"].isin(odour["test"].unique()[:tests])]
        ours = partial(tg.dprimes, fit("right ~ C(test) + (1 | subject)", some, "triangle")[0])
        yield Job("glmm, d′ intervals", "formula", f"odour_triangles.csv, {tests} tests", ours)


def jobs():
    yield from real_data()
    for judges in 10, 30, 300:
        size, panel = f"{judges} judges", simulate(judges)
        job = against_glmer("glmm, triangle", size, INTERCEPT, panel, "triangle")
        yield job
        arrays = panel[["correct", "wrong"]].to_numpy(), np.tile(np.eye(3), (judges, 1))
        model = partial(tg.ThurstoneGLMM, *arrays, "triangle", panel["judge"].to_numpy())
        yield Job(job.feature, "arrays", size, lambda model=model: model().fit().bse_fe, job.peers)

    for feature, random, panel in (
        ("slopes", "(product | judge)", simulate(30, products=2)),
        ("nested", "(1 | judge/session)", simulate(30, sessions=4)),
        ("crossed", "(1 | judge) + (1 | session)", simulate(30, sessions=4)),
    ):
        formula = f"correct + wrong ~ product + {random}"
        yield against_glmer(f"glmm, triangle, {feature}", "30 judges", formula, panel, "triangle")

    panel = simulate(30)
    results = fit(INTERCEPT, panel, "triangle")[0]
    setup = 'm <- glmer(cbind(correct, wrong) ~ 0 + product + (1 | judge), d, binomial("probit"))'
    pooled = 'glm(cbind(correct, wrong) ~ product, binomial("probit"), d)'
    for feature, ours, theirs in (
        ("d′ intervals", partial(tg.dprimes, results), 'confint(m, "beta_", quiet = TRUE)'),
        ("sd interval", results.variance_components, 'confint(m, "theta_", quiet = TRUE)'),
        ("anova", partial(tg.anova, results), "anova(update(m, . ~ 1 + (1 | judge)), m)"),
        ("variance test", results.variance_test, f"anova(m, {pooled})"),
        ("predict", partial(results.predict, panel), 'predict(m, d, type = "response")'),
        ("simulate", partial(results.simulate, 100), "simulate(m, 100)"),
    ):
        peer = R("lme4", theirs, panel, setup)
        yield Job(f"glmm, {feature}", "formula", "30 judges", ours, {"glmer": peer})
    for feature, ours in (
        ("pairs", partial(tg.pairwise, results, "product")),
        ("each judge's d′", results.individual_dprimes),
        ("share discriminating", results.share_discriminating),
        ("pooling table", results.compare_pooling),
    ):
        yield Job(f"glmm, {feature}", "formula", "30 judges", ours)
    theirs = 'cbind(correct, wrong) ~ product, ~ 1 | judge, binomial("probit"), d, verbose = FALSE'
    ours, peer = (
        partial(fit, INTERCEPT, panel, "triangle", "pql"),
        R("MASS", f"glmmPQL({theirs})", panel),
    )
    yield Job("glmm, pql", "formula", "30 judges", ours, {"glmmPQL": peer})

    for judges in 1000, 10_000:
        trials = simulate(judges, products=4, sessions=25, trials=1)
        ours = partial(fit, "correct ~ product + (1 | judge)", trials, "triangle")
        yield Job("glmm, triangle", "formula", f"{judges:,} judges, {len(trials):,} trials", ours)
