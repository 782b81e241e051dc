"""Mixed models, on simulated panels.

With one random intercept the rival is scipy's optimiser on a dense grid, which shares only
the link with us. With more effects it climbs our own likelihood from other starts. Laplace's
approximation has false maxima at large sds, so a gain on it counts only if quadrature agrees.
"""

import numpy as np
import pandas as pd
from scipy.optimize import minimize
from scipy.special import logsumexp

import thurstone_glm as tg
from thurstone_glm.links import PROTOCOLS
from thurstone_glm.models.glmm.integration.methods import likelihood_of

STUDIES = 500
TOLERANCE = 1e-3
MISSPECIFIED = 0.25
INTERCEPT = "(1 | judge)"
RANDOM_TERMS = [
    "(product | judge)",
    "(dose | judge)",
    "(dose || judge)",
    "(1 | judge/session)",
    "(1 | judge) + (1 | session)",
    "(1 | judge) + (1 | session) + (1 | judge:product)",
]


def misfit(rng, judge, product, age):
    """Something in the truth that no fitted model has."""
    judges = judge.max() + 1
    patterns = [
        (rng.random(judges) < 0.4)[judge] - 0.5,  # two kinds of judge
        1.0 * (judge == 0),
        np.abs(age - 45) / 15 - 1,
        np.abs(product - 1) - 0.7,
        rng.normal(size=judge.size) / 2,
    ]
    return rng.choice([-4, -2, 2, 4]) * patterns[rng.integers(len(patterns))]


def simulate(rng):
    """A panel, its link, and the fixed and random parts of a formula for it."""
    link = tg.link(rng.choice([*PROTOCOLS, "double-triangle"]))
    if link.signed and not link.needs_reference and rng.random() < 0.25:
        link = tg.link(link.name, signed=False)
    random = INTERCEPT if rng.random() < 0.8 else rng.choice(RANDOM_TERMS)
    fixed = rng.choice(["1", "product", "product", "dose", "product + age"])
    judges = rng.choice([5, 10, 20, 40] if random == INTERCEPT else [8, 15])
    shape = judges, rng.integers(2, 4), 3 if "session" in random else 1
    judge, product, session = np.indices(shape).reshape(3, -1)
    age = rng.integers(20, 70, judges)[judge]
    eta = rng.uniform(-0.5, 3) + rng.choice([0, 0.4, 0.8, 1.5, 3]) * rng.normal(size=judges)[judge]
    eta += rng.choice([0, 0.5, 2]) * rng.normal(size=3)[product] + 0.01 * (age - 45)
    if random != INTERCEPT:
        eta += rng.uniform(0, 0.7) * rng.normal(size=judge.size)
        eta += rng.uniform(0, 0.7) * rng.normal(size=3)[session]
    if (twist := rng.spawn(1)[0]).random() < MISSPECIFIED:
        eta += misfit(twist, judge, product, age)
    trials = rng.choice([2, 4, 10, 30, 200] if random == INTERCEPT else [3, 6, 20])
    correct = rng.binomial(trials, link.inverse(eta))
    panel = {"judge": judge, "product": np.array(list("ABC"))[product], "session": session}
    panel |= {"dose": 2.0**product, "age": age, "correct": correct, "wrong": trials - correct}
    used = rng.random(judge.size) > rng.choice([0, 0.15])
    return pd.DataFrame(panel)[used], link, fixed, random


def on_grid(panel, link, exog, nodes):
    """The log-likelihood in the coefficients and the sd, by the trapezoid rule."""
    grid = np.linspace(-8, 8, nodes)
    prior = -(grid**2) / 2 - logsumexp(-(grid**2) / 2)
    cells, cell = np.unique(exog, axis=0, return_inverse=True)
    judge = pd.factorize(panel["judge"])[0]
    counts = np.zeros((judge.max() + 1, 2, len(cells)))
    np.add.at(counts, (judge, slice(None), cell.ravel()), panel[["correct", "wrong"]].to_numpy())

    def log_likelihood(point):
        logs = link.log_probabilities((cells @ point[:-1])[:, None] + point[-1] * grid, 0)[0]
        heights = np.tensordot(counts, logs) + prior
        peaks = heights.max(axis=1, keepdims=True)
        return peaks.sum() + np.log(np.exp(heights - peaks).sum(axis=1)).sum()

    return log_likelihood


def intercept_shortfall(rng, panel, fit):
    exog, link = fit.model.rows.exog, fit.model.protocol
    sd = np.sqrt(fit.cov_re.iloc[0, 0])
    scales = np.append(np.abs(exog).max(axis=0), 1)
    coarse, fine = (on_grid(panel, link, exog / scales[:-1], n) for n in (301, 20_001))
    ours = np.append(fit.fe_params, sd) * scales
    gaps = [abs(fine(ours) - fit.solution.maximum.value)]
    bounds = [(None, None)] * exog.shape[1] + [(0, 20)]
    for mean, spread in (1.5, 0.3), (0.5, 1.5), (-2, 4):
        start = np.append(rng.normal(0, 0.7, exog.shape[1]), spread)
        start[0] += mean
        found = minimize(lambda x: -coarse(x), start, bounds=bounds, options={"maxiter": 60})
        gaps.append(fine(found.x) - fit.solution.maximum.value)
    return max(gaps)


def own_shortfall(rng, fit):
    likelihood, maximum = fit.solution.likelihood, fit.solution.maximum

    def loss(point):
        value, gradient, _ = likelihood.evaluate(point[None])
        return -value[0], -gradient[0]

    start = np.clip(maximum.point, -5, 5) + rng.normal(0, 0.4, maximum.point.size)
    bounds = [(-30, 30)] * start.size
    found = minimize(loss, start, jac=True, bounds=bounds, options={"maxfun": 40})
    gain = -found.fun - maximum.value
    if gain <= TOLERANCE or fit.method != "laplace":
        return gain
    theirs, ours = (
        likelihood_of(likelihood.panel, "quadrature", point).recall(point)[0]
        for point in (found.x, maximum.point)
    )
    return min(gain, theirs - ours)


def shortfall(rng):
    panel, link, fixed, random = simulate(rng)
    try:
        model = tg.glmm(f"correct + wrong ~ {fixed} + {random}", panel, link)
    except ValueError as error:
        if "cannot tell" in str(error):
            return None
        raise
    fit = model.fit()
    fit.summary()
    assert fit.predict(effects="population").between(0, 1).all()
    if not link.needs_reference:
        judges = fit.individual_dprimes()
        assert judges["dprime"].between(judges["lower"], judges["upper"]).all()
    if random != INTERCEPT:
        return own_shortfall(rng, fit)
    assert fit.profile_conf_int().eval("lower <= upper").all()
    if "product" in fixed:
        assert tg.pairwise(fit, "product").eval("lower <= estimate <= upper").all()
    assert fit.variance_components().eval("lower <= sd <= upper").all()
    return intercept_shortfall(rng, panel, fit)
