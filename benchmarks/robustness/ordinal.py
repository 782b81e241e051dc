"""Random studies with a criterion, often with empty cells, against a general optimiser."""

import numpy as np
import pandas as pd
from scipy import special

import thurstone_glm as tg
from benchmarks.robustness._regression import Regression

STUDIES = 500
TOLERANCE = 1e-4
LOST = special.ndtri(0.975) ** 2 / 2


def probabilities(protocol, dprimes, steps, scales=1.0):
    """Each row's probability of each answer, straight from the protocol's definition."""
    d = dprimes[:, None]
    if protocol == "anota":
        below = special.ndtr((np.cumsum(steps) - d) / np.reshape(scales, (-1, 1)))
    elif protocol == "twoac":
        below = special.ndtr((steps * [-1, 1] - d) / np.sqrt(2))
    else:
        cuts, d = np.cumsum(steps), np.maximum(d, 0)
        below = special.ndtr((cuts - d) / np.sqrt(2)) - special.ndtr((-cuts - d) / np.sqrt(2))
    return np.maximum(np.diff(below, prepend=0, append=1), 0)


def independent(protocol, counts, exog, unequal, rng):
    """The multinomial likelihood. The reference's rows of `exog` are 0."""
    tested, steps = exog.any(axis=1), 1 if protocol == "twoac" else counts.shape[1] - 1
    orders = special.gammaln(counts.sum(axis=1) + 1).sum() - special.gammaln(counts + 1).sum()

    def loglike(eta, extras):
        shares = probabilities(protocol, eta, extras[:-1], np.exp(extras[-1] * tested * unequal))
        return orders + special.xlogy(counts, shares + 1e-300).sum()

    bounds = [(-40 * (protocol == "anota"), 40), *[(0, 40)] * (steps - 1), (-4, 4)]
    starts = np.column_stack([rng.uniform(0.2, 1.5, (8, steps)), np.zeros(8)])
    return Regression(loglike, exog, starts, bounds, rng)


def shortfall(rng):
    protocol = rng.choice(["samediff", "dod", "twoac", "anota"])
    steps = 1 if protocol in ("samediff", "twoac") else rng.integers(1, 6)
    rows = rng.choice([5, 7, 13, 25, 60])
    table = pd.DataFrame(
        {"product": np.arange(rows) % rng.integers(2, 4), "x": rng.normal(size=rows)}
    )
    tested = (np.arange(rows) > 0) | (protocol == "twoac")
    dprimes = rng.choice([-0.5, 0, 0.5, 1, 2, 5], 3)[table["product"]]
    # The line that is fitted may be far from the truth, and one row may lie far out.
    x = table["x"].to_numpy(copy=True)
    trends = [0 * x, x, x, x * x, 3 * np.exp(-2 * x * x), 3 * (np.abs(x) > 1), 2 * np.sin(3 * x)]
    dprimes = (dprimes + rng.choice(trends)) * tested
    table.loc[rows - 1, "x"] *= rng.choice([1, 1, 1, 10])
    dprimes *= rng.choice([0.2, 1, 1])
    shares = probabilities(protocol, dprimes, rng.exponential(rng.choice([0.5, 1.5]), steps))
    trials = rng.choice([1, 3, 10, 100] if rows > 13 else [3, 10, 40, 400])
    counts = rng.multinomial(np.where(tested, trials, max(trials, rows // 2)), shares)
    answers = [f"answer{number}" for number in range(counts.shape[1])]
    table[answers], table["pair"] = counts, np.where(tested, "different", "same")

    options = {} if protocol == "twoac" else {"reference": "same"}
    unequal = protocol == "anota" and steps > 1 and rng.random() < 0.5
    if unequal:
        options["variance"] = "unequal"
    terms = rng.choice(["1", "C(product)", "x", "C(product) + x"])
    model = getattr(tg, protocol)(f"{' + '.join(answers)} ~ {terms}", table, **options)
    try:
        fit = model.fit()
    except ValueError as error:
        # An answer that two samples each got, and got others on both sides of, fixes their spreads.
        inner = (counts > 0) & (counts.cumsum(axis=1) > counts)
        inner &= counts.cumsum(axis=1) < counts.sum(axis=1, keepdims=True)
        assert unequal and not (inner[0] & inner[1:]).any(), error
        return None
    for found in (fit.thresholds(), tg.dprimes(fit).rename(columns={"dprime": "estimate"})):
        assert (found["lower"] <= found["estimate"] + 1e-5).all(), found
        assert (found["upper"] >= found["estimate"] - 1e-5).all(), found
    exog = np.zeros((rows, len(fit.params)))
    exog[tested] = model.design.matrix
    check = independent(protocol, counts, exog, unequal, rng)
    return check.shortfall(fit, LOST, protocol in ("samediff", "dod"))
