"""Random panels, against SciPy's beta-binomial and many starts of a general optimiser."""

import numpy as np
import pandas as pd
from scipy import optimize, special, stats

import thurstone_glm as tg
from thurstone_glm.links import PROTOCOLS

STUDIES = 500
TOLERANCE = 1e-4
NAMES = [*PROTOCOLS, "double-triangle", "double-2afc"]


def simulate(rng, link, corrected):
    judges, most = rng.choice([4, 8, 15, 40]), rng.choice([2, 4, 10, 24])
    panel = pd.DataFrame(
        {"product": np.arange(judges) % rng.integers(2, 4), "x": rng.normal(size=judges)}
    )
    panel["n"] = most if rng.random() < 0.6 else rng.integers(2, most + 1, judges)
    dprimes = rng.choice([0, 0.5, 1, 2, 4], 3)[panel["product"]] + rng.choice([0, 0.7]) * panel["x"]
    floor = link.chance * corrected
    means = np.clip((link.inverse(dprimes.to_numpy()) - floor) / (1 - floor), 1e-6, 1 - 1e-6)
    precision = 1 / rng.choice([1e-6, 0.05, 0.3, 0.7, 0.999]) - 1
    rates = rng.beta(means * precision, (1 - means) * precision)
    return panel.assign(correct=rng.binomial(panel["n"], floor + (1 - floor) * rates))


def independent(model, panel, rng):
    """The best log-likelihood of many starts, from ratios of beta functions."""
    link, exog = model.protocol, model.design.matrix
    floor, k, n = link.chance * model.corrected, panel[["correct"]].values, panel[["n"]].values
    known = np.minimum(np.arange(n.max() + 1), n) if floor else k
    guesses = stats.binom.pmf(k - known, n - known, floor) * special.comb(n, known)
    guesses *= known <= k if not floor else np.arange(n.max() + 1) <= k

    def loss(point):
        means = np.clip((link.inverse(exog @ point[:-1]) - floor) / (1 - floor), 1e-13, 1 - 1e-13)
        a, b = np.exp(point[-1]) * np.array([means, 1 - means])[..., None]
        moments = np.exp(special.betaln(a + known, b + (n - known)) - special.betaln(a, b))
        return -np.log((guesses * moments).sum(axis=1) + 1e-300).sum()

    size = exog.shape[1]
    bounds = [(-30, 30)] * size + [(-14, 12)]
    starts = np.column_stack([rng.normal(np.eye(size)[0], 1.2, (12, size)), rng.uniform(-3, 5, 12)])
    return -min(optimize.minimize(loss, start, bounds=bounds).fun for start in starts)


def shortfall(rng):
    link, corrected = tg.link(rng.choice(NAMES)), bool(rng.random() < 0.6)
    panel = simulate(rng, link, corrected)
    terms = rng.choice(["1", "C(product)", "x", "C(product) + x"])
    try:
        model = tg.betabin(f"correct ~ {terms}", panel, link, corrected, total="n")
    except ValueError:
        if len(panel) > 4:
            raise
        return None
    fit = model.fit()
    table = fit.estimates()
    assert (table["lower"] <= table["estimate"] + 1e-6).all(), table
    assert (table["upper"] >= table["estimate"] - 1e-6).all(), table
    assert (fit.tests()["statistic"] >= 0).all()
    return independent(model, panel, rng) - fit.llf
