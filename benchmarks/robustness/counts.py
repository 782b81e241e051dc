"""Random tables for samediff, dod, twoac and anota, from 2 trials to millions, with each test."""

import numpy as np
from scipy import special

import thurstone_glm as tg
from benchmarks.robustness import ordinal

STUDIES = 500
TOLERANCE = 1e-4


def analyse(protocol, counts, **options):
    if protocol == "samediff":
        return tg.samediff(*counts.ravel(), **options)
    if protocol == "twoac":
        return tg.twoac(counts[0], **options)
    return tg.dod(*counts, **options) if protocol == "dod" else tg.anota(*counts[::-1], **options)


def shortfall(rng):
    protocol = rng.choice(["samediff", "dod", "twoac", "anota"])
    steps = 1 if protocol in ("samediff", "twoac") else rng.integers(1, 8)
    exog = np.ones((1, 1)) if protocol == "twoac" else np.array([[0.0], [1.0]])
    dprimes = exog[:, 0] * rng.choice([-1, 0, 0.5, 1, 2, 3, 6])
    thresholds = rng.exponential(rng.choice([0.3, 1, 2]), steps)
    sizes = rng.choice([2, 5, 12, 30, 100, 1000, 10**6], len(exog))
    counts = rng.multinomial(sizes, ordinal.probabilities(protocol, dprimes, thresholds))
    null = rng.choice([0, 0.5, 2])
    test = rng.choice(["difference", "similarity"]) if null else "difference"
    for statistic in (None, "pearson", "wald"):
        other = analyse(protocol, counts, test=test, dprime0=null, statistic=statistic)
        assert 0 <= other.pvalue <= 1 and other.lower <= other.dprime <= other.upper, other

    fit = analyse(protocol, counts, dprime0=null, statistic="likelihood")
    table = fit.estimates()
    np.testing.assert_allclose(table.iloc[0, :2], [fit.dprime, fit.se], rtol=1e-4, atol=1e-6)
    np.testing.assert_allclose(table["estimate"].iloc[1:], fit.tau, rtol=1e-4, atol=1e-6)
    assert (table["lower"] <= table["estimate"] + 1e-5).all(), table
    assert (table["upper"] >= table["estimate"] - 1e-5).all(), table
    check = ordinal.independent(protocol, counts, exog, False, rng)
    overstated = check.best(exog[-1], null) - (fit.llf - fit.statistic**2 / 2)
    assert fit.pvalue >= special.ndtr(-abs(fit.statistic))
    return max(overstated, check.shortfall(fit, ordinal.LOST, protocol in ("samediff", "dod")))
