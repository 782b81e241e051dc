"""Contrast matrices and the single-step adjustment."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import patsy
from scipy import stats

import thurstone_glm as tg
from benchmarks.timing import Floor, Job, Python, R
from thurstone_glm.inference.multiplicity import adjust_pvalues, simultaneous_level


def single_step(pvalues, correlation):
    simultaneous_level(0.95, "single-step", len(pvalues), correlation, 40)
    return adjust_pvalues(pvalues, "single-step", correlation, 40)


def studentized_range(statistics, count):
    def run():
        stats.studentized_range.ppf(0.95, count, 40)
        return stats.studentized_range.sf(statistics * np.sqrt(2), count, 40)

    return run


def patsy_coding(name, levels):
    return partial(getattr(patsy, name)().code_without_intercept, levels)


def codings(count):
    """Ours, each beside patsy's nearest coding or what gmodels makes of the same rows."""
    levels = tuple(range(count))
    for contrast, name in (
        (tg.Helmert(), "Helmert"),
        (tg.Polynomial(), "Poly"),
        (tg.Baseline(), "Treatment"),
        (tg.GrandMean(), "Sum"),
    ):
        yield contrast, {"patsy": Python("patsy", partial(patsy_coding, name, levels))}
    tree = tg.Tree(halves(levels))
    own = tg.ModelMatrix(np.diff(np.eye(count), axis=0))
    for contrast in (tree, tg.Factorial(2, count // 2), own):
        rows = contrast.effects(levels)
        yield contrast, {"gmodels": R("gmodels", "make.contrasts(m)", rows, "m <- as.matrix(d)")}


def halves(levels):
    middle = len(levels) // 2
    return (halves(levels[:middle]), halves(levels[middle:])) if middle else levels[0]


def floor(contrast, count):
    """A filled and labelled matrix; trends must be orthogonalised first, and own rows inverted."""
    square = np.random.default_rng(0).normal(size=(count, count))
    name, fill = {
        tg.Polynomial: ("qr", lambda: np.linalg.qr(square)[0][:, 1:]),
        tg.ModelMatrix: ("inv", lambda: np.linalg.inv(square)[:, 1:]),
    }.get(type(contrast), ("full", lambda: np.full((count, count - 1), 0.5)))
    return Floor(
        f"numpy's {name}, labels, patsy.ContrastMatrix",
        lambda: patsy.ContrastMatrix(fill(), [f"[{k} - {k - 1}]" for k in range(1, count)]),
    )


def new_factorial(count):
    """A Factorial keeps its rows, as gmodels is handed them; here both must build them first."""
    call = (
        f"a <- t(contr.helmert(2)); b <- t(contr.helmert({count // 2})); "
        "make.contrasts(rbind(a %x% matrix(1, 1, ncol(b)), matrix(1, 1, 2) %x% b, a %x% b))"
    )
    return Job(
        "Factorial built and coded",
        "arrays",
        f"{count} levels",
        lambda: tg.Factorial(2, count // 2).code_without_intercept(tuple(range(count))),
        {"gmodels": R("gmodels", call)},
    )


def jobs():
    for count in (4, 12, 120):
        for contrast, peers in codings(count):
            code = partial(contrast.code_without_intercept, tuple(range(count)))
            name, least = f"{type(contrast).__name__} coding", floor(contrast, count)
            yield Job(name, "arrays", f"{count} levels", code, peers, floor=least)
        yield new_factorial(count)
    for count in (3, 6, 20):
        pairs = np.array([first - second for first, second in combinations(np.eye(count), 2)])
        correlation = pairs @ pairs.T / 2
        statistics = np.linspace(0.5, 4, len(pairs))
        peers = {"scipy": Python("scipy", partial(studentized_range, statistics, count))}
        # mvtnorm, the peer for any correlations, is too slow to repeat on the largest family.
        if count <= 6:
            peers["mvtnorm"] = R(
                "mvtnorm",
                "qmvt(0.95, tail = 'both', df = 40, corr = r); "
                "for (t in seq(0.5, 4, length = k)) pmvt(rep(-t, k), rep(t, k), df = 40, corr = r)",
                pd.DataFrame(correlation),
                "r <- unname(as.matrix(d)); k <- nrow(r)",
            )
        ours = partial(single_step, 2 * stats.t.sf(statistics, 40), correlation)
        yield Job("single-step adjustment", "arrays", f"{len(pairs)} pairs", ours, peers)
