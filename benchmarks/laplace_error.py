"""How far each approximation moves a floored mixed model's estimates, in standard errors.

Run ``python -m benchmarks.laplace_error``. The panels are simulated. The yardstick is the
maximum of an importance-sampled likelihood, which shares no integration code with the package.
"""

import argparse
from itertools import cycle

import numpy as np
import pandas as pd
from scipy.special import log_softmax, logsumexp, ndtri, softmax
from scipy.stats import qmc

import thurstone_glm as tg
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.models.glmm.laplace import Laplace, MatchedMoments

# The random terms, and the numbers of products and sessions.
DESIGNS = {
    "two effects": ("(product | judge)", 2, 1),
    "three effects": ("(product | judge)", 3, 1),
    "nested": ("(1 | judge/session)", 2, 3),
    "crossed": ("(1 | judge) + (1 | session)", 2, 4),
    "four effects": ("(product | judge)", 4, 1),
    "crossed and nested": ("(1 | judge) + (1 | session) + (1 | judge:product)", 2, 3),
}
INFLATION = 1.4  # of the proposals' standard deviations


def simulate(rng, design, protocol):
    random, products, sessions = DESIGNS[design]
    judges, trials = rng.choice([12, 20, 40]), rng.choice([3, 6, 12])
    judge, product, session = np.indices((judges, products, sessions)).reshape(3, -1)
    other = {
        "nested": judge * sessions + session,
        "crossed": session,
        "crossed and nested": judge * products + product,
    }.get(design, range(judge.size))
    eta = (
        rng.uniform(0.8, 2.2)
        + 0.3 * product
        + rng.uniform(0.4, 1.3) * rng.normal(size=judges)[judge]
    )
    eta += rng.uniform(0.2, 0.7) * rng.normal(size=judge.size)[other]
    eta += (design == "crossed and nested") * 0.3 * rng.normal(size=sessions)[session]
    panel = {"judge": judge, "product": product.astype(str), "session": session}
    panel["correct"] = rng.binomial(trials, tg.link(protocol).inverse(eta))
    return tg.glmm(f"correct ~ 0 + product + {random}", panel, protocol, total=trials)


def draws(rng, count, mean, sd):
    """Quasi-random normal draws, and the log of the prior over their density."""
    standard = ndtri(qmc.Sobol(mean.size, seed=rng).random(count))
    values = mean + INFLATION * sd * standard
    logs = ((standard**2 - values**2) / 2 + np.log(INFLATION * sd)).sum(axis=1)
    return values, logs - np.log(count)


def sampled(rng, panel, point, crossed):
    """The log-likelihood and its gradient: judge by judge, given any crossed effects."""
    judge, effects = panel.codes[0], panel.owner.size
    # Each row's effects, numbered within its judge. The crossed one, the second, comes last.
    within = [codes - codes[np.searchsorted(judge, judge)] for codes in panel.codes]
    keys = [
        within[g] * effects + e + 1000 * (crossed and e == 1) for e, g in enumerate(panel.owner)
    ]
    places = np.unique(keys, return_inverse=True)[1].reshape(effects, -1).T
    own = places[:, 1].min() if crossed else places.max() + 1
    inner, inner_logs = draws(rng, 2**10 if crossed else 2**15, np.zeros(own), np.full(own, 0.8))
    if own == 1:
        inner = np.linspace(-5, 5, 101)[:, None]
        inner_logs = log_softmax(-(inner[:, 0] ** 2) / 2)
    outer, outer_logs = np.empty((1, 0)), np.zeros(1)
    if crossed:
        mean, covariance = MatchedMoments(panel).moments(point)
        rows = np.unique(places[:, 1], return_index=True)[1]
        count = 1024 if own == 1 else 256
        outer, outer_logs = draws(rng, count, mean[rows, 1], np.sqrt(covariance[rows, 1, 1]))

    fixed, loadings = panel.predictor.eta(point)[panel.cell], panel.loadings(point)
    firsts, gradients = np.unique(judge, return_index=True)[1], []
    for number, shared in enumerate(outer):
        u = np.hstack([inner, np.tile(shared, (len(inner), 1))])[:, places]
        logs = panel.link.log_probabilities(fixed + (u * loadings).sum(axis=2), 1)
        heights, slopes = logs[:, 0] * panel.correct + logs[:, 1] * panel.wrong
        heights = np.add.reduceat(heights, firsts, axis=1) + inner_logs[:, None]
        outer_logs[number] += logsumexp(heights, axis=0).sum()
        slopes *= softmax(heights, axis=0)[:, judge]
        by_root = panel.effects.T @ np.einsum("dr,drk->rk", slopes, u)
        gradients.append(np.append(panel.by_cell(slopes.sum(axis=0)), by_root[panel.free]))
    return logsumexp(outer_logs), softmax(outer_logs) @ gradients


def estimates(panel, point):
    """The coefficients and Λ, whose columns' signs mean nothing."""
    root = panel.root(point)
    root *= np.where(np.diag(root) < 0, -1, 1)
    return np.append(point[: panel.predictor.size], root[panel.free])


def errors(rng, design, protocol):
    """Each method's greatest shift of an estimate, and its error in the log-likelihood."""
    model = simulate(rng, design, protocol)
    panel, default = model.structure.panel, model.fit().solution
    if default.undetermined[: panel.predictor.size].any():
        return []
    point = default.maximum.point
    covariance = np.linalg.inv(default.likelihood.information(point))
    value, gradient = sampled(rng, panel, point, "crossed" in design)
    step = covariance @ gradient
    truth, top = estimates(panel, point + step), value + gradient @ step / 2
    found = {"default": default.maximum[:2], "corrected": model.fit("laplace").solution.maximum[:2]}
    for name, rough in ("matched moments", MatchedMoments), ("plain Laplace", Laplace):
        maxima = maximise(rough(panel), point[None] + 0.05, maxiter=40)
        found[name] = maxima.points[0], maxima.values[0]
    se = np.sqrt(np.diag(covariance))
    return [
        (design, name, np.abs((estimates(panel, at) - truth) / se).max(), abs(reached - top))
        for name, (at, reached) in found.items()
    ]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--panels", type=int, default=15, help="for each design")
    parser.add_argument("--only", default="", help="run the designs that contain this text")
    arguments = parser.parse_args()
    designs = [design for design in DESIGNS if arguments.only in design]
    protocols = list(zip(range(arguments.panels), cycle(["triangle", "duotrio", "tetrad"])))
    studies = (
        errors(np.random.default_rng([number, *design.encode()]), design, protocol)
        for design in designs
        for number, protocol in protocols
    )
    columns = ["design", "method", "shift", "llf"]
    table = pd.DataFrame([row for study in studies for row in study], columns=columns)
    summary = table.groupby(["design", "method"], sort=False).agg(
        panels=("shift", "size"),
        median_shift=("shift", "median"),
        greatest_shift=("shift", "max"),
        over_a_tenth=("shift", lambda shifts: (shifts > 0.1).sum()),
        greatest_llf_error=("llf", "max"),
    )
    print(summary.round(3).to_csv(), end="")


if __name__ == "__main__":
    main()
