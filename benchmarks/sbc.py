"""Simulation-based calibration of the sampler: ``python -m benchmarks.sbc``.

Each study draws the parameters from the priors and the data from the model, by code that shares
only the links with the product. If the posterior is right, the true value's rank among the draws
is uniform (Talts et al. 2018), and 90% intervals cover it 90% of the time.
"""

import argparse
import warnings

import numpy as np
import pandas as pd
from scipy import stats
from scipy.special import expit, logit
from statsmodels.tools.sm_exceptions import ConvergenceWarning

import thurstone_glm as tg

DRAWS = 297
THINNING = 3  # leaves 99 draws, and so 100 ranks
BINS = 10


def drawn(priors, rng):
    return {name: prior.rvs(random_state=rng) for name, prior in priors.items()}


def crossed(**levels):
    return pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)


def products(rng):
    """The default priors, which often put a product near the floor or at 100%."""
    dprimes = np.abs(rng.normal(0, 4, 3))
    data = {"product": list("ABC"), "k": rng.binomial(24, tg.Triangle().inverse(dprimes))}
    truth = {"Intercept": dprimes[0], "product[T.B]": dprimes[1] - dprimes[0]}
    return tg.glm("k ~ product", data, "triangle", total=24), None, truth


def dose(rng):
    """A floored line, with a heavy-tailed and a bounded prior."""
    priors = {"Intercept": stats.t(4, 0.5, 1), "dose": stats.uniform(-0.2, 1.2)}
    truth, doses = drawn(priors, rng), np.arange(5)
    pc = tg.DuoTrio().inverse(truth["Intercept"] + truth["dose"] * doses)
    data = {"dose": doses, "k": rng.binomial(30, pc)}
    return tg.glm("k ~ dose", data, "duotrio", total=30), priors, truth


def replicates(rng):
    """The corrected beta-binomial under its default priors."""
    dprime, gamma = abs(rng.normal(0, 4)), rng.uniform()
    missed, precision = tg.Triangle().complement(dprime) * 1.5, 1 / gamma - 1
    misses = rng.beta(missed * precision, (1 - missed) * precision, 15)
    data = {"k": rng.binomial(6, 1 - misses / 1.5)}
    return (
        tg.betabin("k ~ 1", data, "triangle", total=6),
        None,
        {"Intercept": dprime, "gamma": gamma},
    )


def panel(rng):
    """Correlated intercepts and slopes on the triangle's floor, under the default priors."""
    data = crossed(judge=range(8), x=[-1, 1])
    means = rng.normal(1.5, 2, 2) + rng.normal(0, 2)
    sds, r = np.abs(rng.normal(0, 2, 2)), 2 * rng.beta(2, 2) - 1
    effects = sds * rng.multivariate_normal([0, 0], [[1, r], [r, 1]], 8)
    eta = means[(data.x + 1) // 2] + effects[data.judge, 0] + effects[data.judge, 1] * data.x
    data["k"] = rng.binomial(12, tg.Triangle().inverse(eta))
    truth = {
        "Intercept": means.mean(),
        "x": np.diff(means)[0] / 2,
        "sd(Intercept | judge)": sds[0],
        "sd(x | judge)": sds[1],
        "corr(Intercept, x | judge)": r,
    }
    return tg.glmm("k ~ x + (x | judge)", data, "triangle", total=12), None, truth


def observers(rng):
    """Five observers, each with a location, a slope and a lapse rate."""
    priors = {
        "location": stats.norm(0, 1),
        "slope": stats.lognorm(0.4, scale=1.5),
        "lapse": stats.beta(2, 50),
        "sd(location | observer)": stats.halfnorm(0, 1),
        "sd(log10_slope | observer)": stats.uniform(0, 0.3),
        "sd(logit_lapse | observer)": stats.expon(0, 0.4),
    }
    truth, data = drawn(priors, rng), crossed(observer=range(5), x=np.arange(-3, 4) * 1.5)
    shift, steepen, lapsing = rng.normal(0, list(truth.values())[3:], (5, 3))[data.observer].T
    rise = expit(truth["slope"] * 10**steepen * (data.x - truth["location"] - shift))
    lapse = expit(logit(truth["lapse"]) + lapsing)
    data["k"] = rng.binomial(20, lapse + (1 - 2 * lapse) * rise)
    formulas = dict.fromkeys(("location", "slope", "lapse"), "1 + (1 | observer)")
    return tg.psychometric("k ~ x", data, total=20, symmetric=True, **formulas), priors, truth


SCENARIOS = {f.__name__: f for f in (products, dose, replicates, panel, observers)}


def calibrate(scenario, studies, rng):
    ranks, divergent = [], 0
    for _ in range(studies):
        model, priors, truth = scenario(rng)
        with warnings.catch_warnings():
            # One short chain often fails the diagnostics; no study is left out for that.
            warnings.simplefilter("ignore", ConvergenceWarning)
            posterior = model.sample(DRAWS, 1, rng, priors, progress=False)
        ranks.append((posterior.draws[list(truth)][::THINNING] < pd.Series(truth)).sum())
        divergent += posterior.divergences
    ranks = pd.DataFrame(ranks)
    bins = ranks * BINS // (DRAWS // THINNING + 1)
    figures = {
        "90% coverage": ((ranks >= 5) & (ranks < 95)).mean(),
        "uniformity p": bins.apply(
            lambda b: stats.chisquare(np.bincount(b, minlength=BINS)).pvalue
        ),
        "divergent": divergent / studies / DRAWS,
    }
    return pd.DataFrame(figures)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("scenarios", nargs="*", default=list(SCENARIOS), help=", ".join(SCENARIOS))
    parser.add_argument("--studies", type=int, default=200)
    parser.add_argument("--seed", type=int, default=0)
    arguments = parser.parse_args()
    tables = {
        name: calibrate(SCENARIOS[name], arguments.studies, np.random.default_rng(arguments.seed))
        for name in arguments.scenarios
    }
    table = pd.concat(tables)
    print(table.round(4).to_string())
    return int(table["uniformity p"].min() < 0.01 / len(table))


if __name__ == "__main__":
    raise SystemExit(main())
