"""How far each approximation moves a floored mixed model's estimates, in standard errors.

Run ``python -m benchmarks.laplace_error``. The panels are simulated. The yardstick is the
maximum of an importance-sampled likelihood, which shares no integration code with the package.
"""

import argparse
from itertools import cycle

import numpy as np
import pandas as pd
from scipy import stats
from scipy.interpolate import CubicSpline
from scipy.optimize import brentq
from scipy.special import log_softmax, logsumexp, ndtri, softmax
from scipy.stats import qmc

import thurstone_glm as tg
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.models.glmm.integration.laplace import Laplace

# The random terms, and the numbers of products and sessions.
DESIGNS = {
    "two effects": ("(product | judge)", 2, 1),
    "three effects": ("(product | judge)", 3, 1),
    "nested": ("(1 | judge/session)", 2, 3),
    "crossed": ("(1 | judge) + (1 | session)", 2, 4),
    "four effects": ("(product | judge)", 4, 1),
    "crossed and nested": ("(1 | judge) + (1 | session) + (1 | judge:product)", 2, 3),
    "crossed, near chance": ("(1 | judge) + (1 | session)", 2, 4),
}
INFLATION = 1.12  # of the draws' standard deviations
DRAWS = 1024  # of the sessions' differences


def simulate(rng, design, protocol):
    random, products, sessions = DESIGNS[design]
    judges, trials = rng.choice([12, 20, 40]), rng.choice([3, 6, 12])
    judge, product, session = np.indices((judges, products, sessions)).reshape(3, -1)
    other = {
        "nested": judge * sessions + session,
        "crossed": session,
        "crossed, near chance": session,
        "crossed and nested": judge * products + product,
    }.get(design, range(judge.size))
    eta = (
        rng.uniform(0.8, 2.2)
        - 1.3 * ("chance" in design)
        + 0.3 * product
        + rng.uniform(0.4, 1.3) * rng.normal(size=judges)[judge]
    )
    eta += rng.uniform(0.2, 0.7) * rng.normal(size=judge.size)[other]
    eta += (design == "crossed and nested") * 0.3 * rng.normal(size=sessions)[session]
    panel = {"judge": judge, "product": product.astype(str), "session": session}
    panel["correct"] = rng.binomial(trials, tg.link(protocol).inverse(eta))
    return tg.glmm(f"correct ~ 0 + product + {random}", panel, protocol, total=trials)


def sampled(rng, panel, point):
    """The log-likelihood and its gradient, by quasi-random draws of each judge's effects."""
    judge, effects = panel.codes[0], panel.owner.size
    within = [codes - codes[np.searchsorted(judge, judge)] for codes in panel.codes]
    keys = [within[grouping] * effects + effect for effect, grouping in enumerate(panel.owner)]
    places = np.unique(keys, return_inverse=True)[1].reshape(effects, -1).T
    standard = ndtri(qmc.Sobol(places.max() + 1, rng=rng).random(2**15))
    priors = ((1 - INFLATION**2) * standard**2 / 2 + np.log(INFLATION)).sum(axis=1, keepdims=True)
    u = INFLATION * standard[:, places]
    eta = panel.predictor.eta(point)[panel.cell] + (u * panel.loadings(point)).sum(axis=2)
    logs = panel.link.log_probabilities(eta, 1)
    heights, slopes = logs[:, 0] * panel.correct + logs[:, 1] * panel.wrong
    heights = np.add.reduceat(heights, np.unique(judge, return_index=True)[1], axis=1) + priors
    slopes *= softmax(heights, axis=0)[:, judge]
    by_root = panel.effects.T @ np.einsum("dr,drk->rk", slopes, u)
    gradient = np.append(panel.by_cell(slopes.sum(axis=0)), by_root[panel.free])
    return logsumexp(heights - np.log(len(u)), axis=0).sum(), gradient


def blurred(heights, grid, sd):
    """The logs of functions on an even grid, after a normal effect with this sd is added."""
    gaps = (grid[:, None] - grid) / (grid[1] - grid[0])
    variance, steps = (sd / (grid[1] - grid[0])) ** 2 + 1e-12, np.arange(-9, 10) ** 2
    if variance < 2:  # a narrow curve needs another width to have the right variance on the grid
        variance = brentq(lambda v: softmax(-steps / v / 2) @ steps - variance, 1e-3, 3)
    peaks = heights.max(axis=-1, keepdims=True)
    kernel = softmax(-(gaps**2) / variance / 2, axis=0)
    return np.log(np.exp(np.maximum(heights - peaks, -200)) @ kernel) + peaks


def convolved(rng, panel, point, errors):
    """The same for crossed intercepts.

    Only the differences between the sessions are drawn, from a t distribution that is fitted to
    its own weights. Their mean and the judges' effects are convolutions on a fine grid.
    """
    size, (judge, session), leaf = panel.predictor.size, panel.codes[:2], panel.codes[-1]
    nested, sessions = len(panel.codes) == 3, session.max() + 1
    leaf = leaf if nested else judge
    counts = np.zeros((leaf.max() + 1, 2, size, sessions))
    counts[leaf, :, panel.cell, session] = np.column_stack([panel.correct, panel.wrong])
    by_judge = np.eye(judge.max() + 1)[judge[np.unique(leaf, return_index=True)[1]]].T
    reach = 5.5 * np.linalg.norm(point[size:]) + 1
    grid = np.linspace(-reach, reach, int(np.clip(reach / 0.075, 50, 400)))
    differences, t = np.linalg.svd(np.ones((1, sessions)))[2][1:], np.linspace(-5, 5, 101)
    standard = stats.t.ppf(qmc.Sobol(sessions - 1, rng=rng).random(DRAWS), 5)

    def log_weights(point, mean, root):
        u, sds = mean + standard @ root.T, np.abs(point[size:])
        eta = point[:size, None] + sds[1] * (u @ differences)[:, None]
        logs = panel.link.log_probabilities(eta[..., None] + grid, 0)[0]
        heights = np.tensordot(counts, logs, ((1, 2, 3), (0, 2, 3)))
        if nested:
            heights = np.tensordot(by_judge, blurred(heights, grid, sds[2]), 1)
        curves = CubicSpline(grid, blurred(heights, grid, sds[0]).sum(axis=0), axis=1)
        values = logsumexp(curves(sds[1] * t / np.sqrt(sessions)) + log_softmax(-t * t / 2), axis=1)
        ratios = (stats.norm.logpdf(u) - stats.t.logpdf(standard, 5)).sum(axis=1)
        return values + ratios + np.linalg.slogdet(root)[1] - np.log(DRAWS), u

    mean, root = np.zeros(sessions - 1), np.eye(sessions - 1)
    for _ in range(4):
        logs, u = log_weights(point, mean, root)
        mean = (weights := softmax(logs)) @ u
        spread = (u - mean).T * weights @ (u - mean) + weights @ weights * root @ root.T
        root = 0.9 * np.linalg.cholesky(spread)
    steps = np.clip(errors / 20, 1e-3, 0.1)
    points = point + np.vstack([np.diag(steps), -np.diag(steps), 0 * steps])
    *values, value = (logsumexp(log_weights(each, mean, root)[0]) for each in points)
    return value, np.subtract(*np.reshape(values, (2, -1))) / (2 * steps)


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
    se = np.sqrt(np.diag(covariance))
    crossed = "crossed" in design
    value, gradient = convolved(rng, panel, point, se) if crossed else sampled(rng, panel, point)
    step = covariance @ gradient
    truth, top = estimates(panel, point + step), value + gradient @ step / 2
    found = {"default": default.maximum[:2], "laplace": model.fit("laplace").solution.maximum[:2]}
    found["plain Laplace"] = maximise(Laplace(panel), point[None] + 0.05, maxiter=40).first()[:2]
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
