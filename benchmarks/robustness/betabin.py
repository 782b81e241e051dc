"""Random panels, against SciPy's beta-binomial and many starts of a general optimiser."""

import numpy as np
import pandas as pd
from scipy import special, stats

import thurstone_glm as tg
from benchmarks.robustness._regression import Regression
from thurstone_glm.links import PROTOCOLS

STUDIES = 500
TOLERANCE = 1e-4
MISSPECIFIED = 0.25
NAMES = [*PROTOCOLS, "double-triangle", "double-2afc"]


def simulate(rng, link, corrected):
    judges, most = rng.choice([5, 8, 15, 40]), rng.choice([2, 4, 10, 24])
    panel = pd.DataFrame(
        {"product": np.arange(judges) % rng.integers(2, 4), "x": rng.normal(size=judges)}
    )
    panel["n"] = most if rng.random() < 0.6 else rng.integers(2, most + 1, judges)
    dprimes = rng.choice([0, 0.5, 1, 2, 4], 3)[panel["product"]] + rng.choice([0, 0.7]) * panel["x"]
    if rng.spawn(1)[0].random() < MISSPECIFIED:
        dprimes = 2 * panel["x"].abs() - dprimes / 2  # a U, which no fitted model has
    floor = link.chance * corrected
    means = np.clip((link.inverse(dprimes.to_numpy()) - floor) / (1 - floor), 1e-6, 1 - 1e-6)
    precision = 1 / rng.choice([1e-6, 0.05, 0.3, 0.7, 0.999]) - 1
    rates = rng.beta(means * precision, (1 - means) * precision)
    return panel.assign(correct=rng.binomial(panel["n"], floor + (1 - floor) * rates))


def independent(model, panel, rng):
    """The likelihood as ratios of beta functions."""
    link = model.protocol
    floor, k, n = link.chance * model.corrected, panel[["correct"]].values, panel[["n"]].values
    known = np.minimum(np.arange(n.max() + 1), n) if floor else k
    guesses = stats.binom.pmf(k - known, n - known, floor) * special.comb(n, known)
    guesses *= known <= k if not floor else np.arange(n.max() + 1) <= k

    def loglike(eta, log_precision):
        means = np.clip((link.inverse(eta) - floor) / (1 - floor), 1e-13, 1 - 1e-13)
        a, b = np.exp(log_precision) * np.array([means, 1 - means])[..., None]
        moments = np.exp(special.betaln(a + known, b + (n - known)) - special.betaln(a, b))
        return np.log((guesses * moments).sum(axis=1) + 1e-300).sum()

    return Regression(loglike, model.design.matrix, rng.uniform(-3, 5, (10, 1)), [(-14, 12)], rng)


def shortfall(rng):
    link, corrected = tg.link(rng.choice(NAMES)), bool(rng.random() < 0.6)
    panel = simulate(rng, link, corrected)
    terms = rng.choice(["1", "C(product)", "x", "C(product) + x"])
    fit = tg.betabin(f"correct ~ {terms}", panel, link, corrected, total="n").fit()
    table = fit.estimates()
    assert (table["lower"] <= table["estimate"] + 1e-6).all(), table
    assert (table["upper"] >= table["estimate"] - 1e-6).all(), table
    assert (fit.tests()["statistic"] >= 0).all()
    df = len(panel) - len(fit.params)
    lost = len(panel) / 2 * np.log1p(stats.t.ppf(0.975, df) ** 2 / df)
    return independent(fit.model, panel, rng).shortfall(fit, lost, not fit.model.protocol.signed)
