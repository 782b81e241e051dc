"""Coverage and size of the beta-binomial model's defaults, from 10 to 60 judges.

Panels are fitted in batches, which is fifty times as quick as one by one. The first of each
batch goes through the public functions too, and any disagreement is printed.
"""

import sys
from functools import partial
from itertools import product

import numpy as np
from scipy import stats

import thurstone_glm as tg
from benchmarks.scenarios import PROTOCOLS, Scenario
from thurstone_glm.fitting.maximise import maximise
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.solution import as_wald
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood, Outcomes

PANELS = 2000
BATCH = 500
SIZES = [(10, 4), (10, 20), (24, 8), (60, 3)]
WALD = stats.norm.ppf(0.975)


class Batch:
    """Simulated panels, whose judges take turns at the `cells`."""

    def __init__(self, protocol, judges, replicates, dprime, gamma, rng):
        self.link, self.replicates, self.judges = (
            tg.link(protocol, signed=False),
            replicates,
            judges,
        )
        truth = {"dprime": dprime, "gamma": gamma, "size": (BATCH, judges), "rng": rng}
        self.correct = tg.simulate_discrim(protocol, replicates, **truth)

    def likelihood(self, cells):
        width = self.replicates + 1
        outcome = np.arange(self.judges) % cells * width + self.correct
        tallies = np.eye(cells * width)[outcome].sum(axis=1)
        cell, correct = np.divmod(np.arange(cells * width), width)
        outcomes = Outcomes(cell, correct, np.full(cell.size, self.replicates), tallies)
        return BetaBinomialLikelihood(self.link, Predictor.identity(cells), outcomes, True)

    def best(self, likelihood):
        """Each panel's maximum, and Wald's covariance with any parameter on a bound held there."""
        own = self.link.dprime(self.correct.sum(axis=1) + 0.5, self.judges * self.replicates + 1)
        starts = np.tile(np.maximum(own, 0.3)[:, None], likelihood.lower.size)
        found = []
        for share in (0.1, 0.8):
            starts[:, -1] = share * likelihood.upper[-1]
            found.append(maximise(likelihood, starts, tolerance=1e-8))
        points = np.where((found[0].values >= found[1].values)[:, None], *(f.points for f in found))
        with np.errstate(all="ignore"):
            values, _, curvatures = likelihood.evaluate(points)
        held = (points < likelihood.lower + 1e-3) | (points >= likelihood.upper)
        curvatures = np.where(held[:, None] | held[..., None], np.eye(held.shape[1]), curvatures)
        covariances = np.linalg.inv(curvatures + 1e-12 * np.eye(held.shape[1]))
        return points, values, np.where(held[:, None] | held[..., None], np.nan, covariances)

    def first_fit(self, cells=1):
        exog = np.eye(cells)[np.arange(self.judges) % cells]
        model = tg.ThurstoneBetaBinomial(self.correct[0], exog, self.link, total=self.replicates)
        return model.fit()

    def compare(self, batched, public):
        if not np.isclose(float(batched), float(public), atol=0.02):
            panel = f"{self.link}, {self.correct[0]} of {self.replicates}"
            print(f"{panel}: {batched} in the batch, but {public} alone", file=sys.stderr)


def judged(batch, row, truth):
    """Whether the default test and Wald's reject the truth; Wald's covers only if it exists."""
    cells, judges = len(row), batch.judges
    points, values, covariances = batch.best(batch.likelihood(cells))
    null = batch.likelihood(1)
    if cells == 1:
        null = null.constrained(np.ones((1, 1)), np.array([truth]))
    lost = 2 * np.maximum(values - batch.best(null)[1], 0)
    inflation = np.exp(points[:, -1] * (points[:, :-1] > 1e-3).any(axis=1))  # γ is 0 at chance
    wrong = (batch.replicates - batch.correct).sum(axis=1) / inflation
    lost /= np.where(wrong < 8 - 1e-6, 1 + 0.5 / np.maximum(wrong, 1), 1)
    roots = np.sqrt(as_wald(lost, np.array(judges), np.array(judges - cells)))
    public = tg.estimable(batch.first_fit(cells), row, beta0=truth, conf_int=None)
    batch.compare(roots[0] ** 2, public["statistic"].item() ** 2)
    rejected = roots > stats.t.ppf(0.975, judges - cells)
    with np.errstate(invalid="ignore"):
        wald = np.abs(points[:, :-1] @ row - truth) / np.sqrt(covariances[:, :-1, :-1] @ row @ row)
    found = {"covered": ~rejected, "wald_covered": wald <= WALD}
    return found | ({"rejected": rejected, "wald_rejected": wald > WALD} if truth == 0 else {})


def single(setting, rng):
    return judged(Batch(*setting, rng), np.ones(1), setting[3])


def contrast(setting, rng):
    return judged(Batch(*setting, rng), np.array([1.0, -1.0]), 0)


def spread(setting, rng):
    """The interval of γ, or where that is 0 the test of overdispersion."""
    batch, gamma = Batch(*setting, rng), setting[4]
    likelihood, fit = batch.likelihood(1), batch.first_fit()
    points, values, covariances = batch.best(likelihood)
    estimates, slopes = likelihood.gamma(points[:, 1]), likelihood.gamma_slope(points[:, 1])
    held = batch.likelihood(1)
    held.lower[1] = held.upper[1] = np.log1p(gamma * (batch.replicates - 1))
    lost = 2 * np.maximum(values - batch.best(held)[1], 0)
    if not gamma:
        batch.compare(lost[0], fit.tests()["statistic"].iloc[0])
        return {"rejected": lost > stats.chi2.ppf(0.9, 1)}
    squares = as_wald(lost, np.array(batch.judges), np.array(batch.judges - 1))
    covered = squares <= stats.t.ppf(0.975, batch.judges - 1) ** 2
    lower, upper = fit.gamma_conf_int()
    batch.compare(covered[0], lower <= gamma <= upper)
    with np.errstate(invalid="ignore"):
        wald = np.abs(estimates - gamma) / (slopes * np.sqrt(covariances[:, 1, 1]))
    return {"covered": covered, "wald_covered": wald <= WALD}


def any_difference(setting, rng):
    batch = Batch(*setting, rng)
    likelihood = batch.likelihood(1)
    lost = 2 * (batch.best(likelihood)[1] - likelihood.evaluate(np.zeros((BATCH, 2))).value)
    pvalues = np.where(lost > 1e-6, stats.chi2.sf(lost, 1) / 2 + stats.chi2.sf(lost, 2) / 4, 1)
    batch.compare(pvalues[0] <= 0.05, batch.first_fit().tests()["pvalue"].iloc[1] <= 0.05)
    return {"rejected": pvalues <= 0.05}


def similarity(protocol, size, limit, gamma, rng):
    """The one-sided test of the panel's mean, when that is at the limit."""
    truth = {"dprime": limit, "dprime0": limit, "gamma": gamma, "n_sims": PANELS, "rng": rng}
    return {"rejected": tg.replicated_power(protocol, *size, test="similarity", **truth)}


def one_at_a_time(study, setting, waiting, rng):
    if not waiting:
        found = study(setting, rng)
        waiting += [dict(zip(found, row, strict=True)) for row in zip(*found.values(), strict=True)]
    return waiting.pop()


def scenarios():
    means = [(0, 0), *product([0.5, 1, 2, 3], [0, 0.3])]
    studies = [
        ("d′", single, means),
        ("contrast", contrast, means),
        ("γ", spread, [(1, 0.1), (2, 0.3), (3, 0.1)]),
        ("overdispersion", spread, [(1, 0), (2.5, 0)]),
        ("any difference", any_difference, [(0, 0)]),
    ]
    for name, study, truths in studies:
        for protocol, size, truth in product(PROTOCOLS, SIZES, truths):
            setting = protocol, *size, *truth
            label = "{}, {} judges × {}, d′ {}, γ {}".format(*setting)
            trial = partial(one_at_a_time, study, setting, [])
            yield Scenario(f"beta-binomial {name}", label, trial, PANELS)
    for protocol, size, limit, gamma in product(PROTOCOLS, SIZES, (0.5, 1, 2), (0, 0.3)):
        label = "{}, {} judges × {}, limit {}, γ {}".format(protocol, *size, limit, gamma)
        trial = partial(similarity, protocol, size, limit, gamma)
        yield Scenario("beta-binomial similarity", label, trial, 1)
