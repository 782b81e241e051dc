"""Simulated panels of judges, and their likelihood on a dense grid."""

import numpy as np
import pandas as pd
from scipy.special import gammaln, log_softmax, logsumexp

import thurstone_glm as tg

INTERCEPT = "correct + wrong ~ product + (1 | judge)"


def simulate(
    seed,
    protocol="triangle",
    judges=16,
    products=3,
    sessions=1,
    trials=12,
    mean=1.5,
    sd=0.8,
    extra=0,
):
    """Judges differ by `sd`, and every row by a further `extra`."""
    rng = np.random.default_rng(seed)
    judge, dose, session = np.indices((judges, products, sessions)).reshape(3, -1)
    eta = (
        mean + 0.3 * dose + sd * rng.normal(size=judges)[judge] + extra * rng.normal(size=dose.size)
    )
    correct = rng.binomial(trials, tg.link(protocol).inverse(eta))
    panel = {"judge": judge, "product": [chr(65 + n) for n in dose], "dose": dose}
    return pd.DataFrame(panel | {"session": session, "correct": correct, "wrong": trials - correct})


def grid_posterior(panel, protocol, eta, sd, nodes=1001):
    """A grid of judge effects, and each judge's log of prior mass times likelihood on it."""
    grid = np.linspace(-8, 8, nodes)
    distinct, cell = np.unique(np.broadcast_to(eta, len(panel)), return_inverse=True)
    counts = np.zeros((panel["judge"].max() + 1, 2, distinct.size))
    np.add.at(counts, (panel["judge"], slice(None), cell), panel[["correct", "wrong"]].to_numpy())
    logs = tg.link(protocol).log_probabilities(distinct[:, None] + sd * grid, 0)[0]
    return sd * grid, np.tensordot(counts, logs) + log_softmax(-(grid**2) / 2)


def grid_llf(panel, protocol, eta, sd, nodes=1001):
    correct, wrong = panel["correct"].to_numpy(), panel["wrong"].to_numpy()
    constant = gammaln(correct + wrong + 1) - gammaln(correct + 1) - gammaln(wrong + 1)
    heights = grid_posterior(panel, protocol, eta, sd, nodes)[1]
    return logsumexp(heights, axis=1).sum() + constant.sum()
