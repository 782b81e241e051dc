"""Random sets of studies under mixed protocols, against a dense grid of d′."""

import numpy as np
from scipy import stats

import thurstone_glm as tg
from benchmarks.robustness.betabin import NAMES
from benchmarks.robustness.ordinal import LOST

STUDIES = 500
TOLERANCE = 1e-4
GRID = np.linspace(-12, 24, 7201)


def shortfall(rng):
    names = rng.choice([name for name in NAMES if name != "anota"], rng.choice([2, 3, 6]))
    links, total = [tg.link(name) for name in names], rng.choice([2, 10, 30, 300], len(names))
    dprimes = rng.choice([0, 1, 4]) + rng.choice([0, 1]) * rng.normal(size=len(names))
    correct = rng.binomial(total, [link.inverse(d) for link, d in zip(links, dprimes, strict=True)])
    result = tg.compare(correct, total, links)
    pairs = result.pairwise(control=1, adjust=None)
    for table in (pairs, result.against_others(), result.tests().dropna()):
        assert table["pvalue"].between(0, 1).all(), table

    def loglike(study, dprimes):
        wrong, link = total[study] - correct[study], links[study]
        values = stats.binom.logpmf(wrong, total[study], link.complement(dprimes))
        return np.where(link.signed | (dprimes >= 0), values, -np.inf)

    own = [loglike(study, GRID) for study in range(len(links))]
    common, best = sum(own), [values.max() for values in own]
    ours = sum(loglike(study, np.clip(result.dprime, -50, 50)) for study in range(len(links)))
    outside = GRID.clip(result.lower, result.upper) != GRID
    gaps = [common.max() - ours, common[outside].max(initial=-np.inf) - (ours - LOST)]
    # No difference at a limit of the first pair may fit better than the limit allows.
    for limit in pairs.iloc[0][["lower", "upper"]]:
        if np.isfinite(limit):
            held = (own[0] + loglike(1, GRID + limit + np.sign(limit) * 1e-9)).max()
            at_bound = abs(limit) < 1e-6
            gaps.append(-np.inf if at_bound else held - (best[0] + best[1] - LOST) - 1e-2)
    return max(gaps)
