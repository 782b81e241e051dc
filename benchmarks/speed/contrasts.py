"""Contrast matrices and the single-step adjustment."""

from functools import partial
from itertools import combinations

import numpy as np
import pandas as pd
import patsy
from scipy import stats
from scipy.linalg import lapack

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
    """The matrix's fewest numpy or LAPACK calls, its labels and its wrapper, with no checks."""
    levels, shape = tuple(range(count)), (count, count - 1)
    square = np.random.default_rng(0).normal(size=(count, count))

    def baseline():
        matrix, first = np.empty(shape), f"{levels[0]}"
        matrix.fill(-1 / count)
        matrix.ravel()[count - 1 :: count] = 1 - 1 / count
        return matrix, [f"[{level} - {first}]" for level in levels[1:]]

    def grand_mean():
        matrix = np.zeros(shape)
        matrix[-1], matrix.ravel()[:-1:count] = -1, 1
        whole = ", ".join(map(str, levels)) if count < 9 else f"{levels[0]}, ..., {levels[-1]}"
        return matrix, [f"[{level} - mean({whole})]" for level in levels[:-1]]

    def helmert():
        values, lengths = np.zeros(2 * count - 2), np.empty(2 * count - 2, int)
        values[1::2] = shares = np.reciprocal(np.arange(-count, -1.0))
        lengths[::2] = lengths[::-2] = np.arange(1, count)
        matrix, texts = values.repeat(lengths), [f"{level}" for level in levels]
        matrix[:: count + 1] = shares + 1
        labels = [f"[{texts[i]} - mean({texts[i + 1]}, ..., {texts[-1]})]" for i in levels[:-9]]
        labels += [f"[{texts[i]} - mean({', '.join(texts[i + 1 :])})]" for i in levels[-9:-1]]
        return matrix.reshape(-1, count).T, labels

    def polynomial():
        bordered = np.diag(np.array((0, *levels), float))
        bordered[1:, 0] = 1
        reflectors, _, leads, factors, _ = lapack.dsytrd(bordered, lower=True)
        trends = lapack.dorghr(reflectors, factors)[0][1:, 2:]
        sizes = np.copysign(np.abs(trends).sum(axis=0) / 2, leads.cumprod()[1:])
        return trends * sizes, [f"[degree {k}]" for k in levels[1:]]

    def inverse():
        return np.linalg.inv(square)[:, 1:], [f"[{k} - {k - 1}]" for k in levels[1:]]

    def blank():
        return np.zeros(shape), [f"[{k} - {k - 1}]" for k in levels[1:]]

    name, code = {
        tg.Baseline: ("filling the matrix", baseline),
        tg.GrandMean: ("filling the matrix", grand_mean),
        tg.Helmert: ("filling the matrix", helmert),
        tg.Polynomial: ("LAPACK's orthogonalisation", polynomial),
        tg.ModelMatrix: ("numpy's inv", inverse),
    }.get(type(contrast), ("numpy's zeros", blank))
    return Floor(f"{name}, labels, ContrastMatrix", lambda: patsy.ContrastMatrix(*code()))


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
