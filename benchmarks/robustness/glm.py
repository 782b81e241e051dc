"""Small simulated studies near chance and near 100%, against many starts of scipy's BFGS."""

import itertools

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.stats import binom

import thurstone_glm as tg

STUDIES = 5000
TOLERANCE = 1e-4
PROTOCOLS = [
    *("triangle", "duotrio", "tetrad") * 3,
    *("hexad", "twofive", "twofivef", "double-triangle", "double-2afc"),
    *("2afc", "3afc", "4afc", "specified-tetrad", "anota"),
    *(tg.link(name, signed=False) for name in ("2afc", "3afc")),
]
DESIGNS = {
    "product": {"product": "ABCD"},
    "gender * conc": {"gender": "fm", "conc": [1, 2, 3, 4]},
    "gender + conc": {"gender": "fm", "conc": [1, 2, 4, 8, 16]},
    "product + site": {"product": "ABC", "site": "xyz"},
    "product + site + day": {"product": "ABCD", "site": "xyz", "day": "12"},
    "product * conc": {"product": "ABC", "conc": [1, 2, 3]},
    "conc": {"conc": [1, 2, 3, 4, 5, 6]},
    "conc + I(conc**2)": {"conc": [1, 2, 3, 4, 5, 6, 7]},
    "conc + age": {"conc": [1, 2, 3, 4], "age": [20, 40, 60]},
    "product + judge": {"product": "ABC", "judge": "abcdefghij"},
    "x": None,  # a row a trial, with a continuous covariate
    "product + x": None,
    "product * x": None,
}


def simulate(rng):
    link = tg.link(PROTOCOLS[rng.integers(len(PROTOCOLS))])
    terms = rng.choice(list(DESIGNS))
    if DESIGNS[terms] is None:
        rows = rng.choice([30, 60, 200, 600])
        data = pd.DataFrame({"x": rng.normal(size=rows), "product": np.resize(list("ABC"), rows)})
        total = 1
    else:
        data = pd.DataFrame(itertools.product(*DESIGNS[terms].values()), columns=DESIGNS[terms])
        total = rng.choice([4, 10, 24, 30, 100])
    truth = rng.choice([0, 0.5, 1, 1.5, 3]) + rng.normal(0, rng.choice([0, 0.4]), len(data))
    for _, column in data.items():
        if column.dtype.kind in "if":
            scores = (column - column.mean()).to_numpy() / column.std()
            truth += rng.normal(0, 0.6) * scores
            if rng.random() < 0.3:  # a U or a hump, which the model may not be able to follow
                truth += rng.normal(0, 1.5) * (np.abs(scores) - 0.8)
        else:
            truth += rng.normal(0, 0.6, column.nunique())[pd.factorize(column)[0]]
    data["correct"] = rng.binomial(total, link.inverse(truth))
    data["wrong"] = total - data["correct"]
    return f"correct + wrong ~ {terms}", data, link


def best_loglik(exog, correct, wrong, link, rng):
    """Polish the best of many exact fits to a few rows, one for each set of floored rows."""

    def cost(coefficients):
        eta = coefficients @ exog.T
        pc, miss = np.maximum([link.inverse(eta), link.complement(eta)], 1e-300)
        slopes = (correct / pc - wrong / miss) * link.inverse_deriv(eta)
        return -(np.log(pc) @ correct + np.log(miss) @ wrong), -slopes @ exog

    exog = np.linalg.qr(exog)[0] * np.sqrt(len(exog))
    rough = link((correct + 0.5) / (correct + wrong + 1)) + rng.normal(0, 0.3, (600, len(exog)))
    targets = np.where(rng.random(rough.shape) < rng.random((600, 1)) ** 2, -2, rough)
    weighted = exog.T * rng.exponential(size=(600, 1, len(exog))) ** 3
    starts = np.linalg.solve(
        weighted @ exog + 1e-9 * np.eye(exog.shape[1]), weighted @ targets[..., None]
    )[..., 0]
    starts = starts[np.argsort(cost(starts)[0])]
    first = np.sort(np.unique(starts @ exog.T > 0, axis=0, return_index=True)[1])
    with np.errstate(all="ignore"):
        least = np.nanmin([minimize(cost, start, jac=True).fun for start in starts[first[:6]]])
    total = correct + wrong
    return binom.logpmf(correct, total, 0.5).sum() + np.log(2) * total.sum() - least


def shortfall(rng):
    formula, data, link = simulate(rng)
    fit = tg.glm(formula, data, link).fit()
    if fit.profile_conf_int().isna().any(axis=None):
        raise AssertionError("an interval is NaN")
    counts = data["correct"].to_numpy(), data["wrong"].to_numpy()
    return best_loglik(fit.model.exog, *counts, link, rng) - fit.llf
