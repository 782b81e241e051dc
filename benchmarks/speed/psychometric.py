"""Psychometric fits, their intervals and their bootstrap, on simulated observers."""

from functools import partial

import numpy as np
import pandas as pd
import patsy
from scipy.special import ndtr

import thurstone_glm as tg
from benchmarks.timing import Floor, Job, Python, R

FORMULA = "correct + wrong ~ x"
FOUR = {"sigmoid": "normal", "guess": "1", "lapse": "1"}
PSYPHY = "psyfun.2asym(cbind(correct, wrong) ~ x, data = d, link = probit.2asym)"
QUIET = "capture.output(fit <- {})"


def study(levels, trials, curves=1):
    rng = np.random.default_rng(0)
    run, x = np.repeat(np.arange(curves), levels), np.tile(np.linspace(-4, 4, levels), curves)
    p = 0.05 + 0.92 * ndtr(0.8 * (x - rng.normal(0, 0.4, curves)[run]))
    correct = rng.binomial(trials, p)
    return pd.DataFrame({"run": run, "x": x, "correct": correct, "wrong": trials - correct})


def by_formula(data, **options):
    return tg.psychometric(FORMULA, data, **options).fit()


def by_arrays(counts, x):
    return tg.Psychometric(counts, x, **FOUR).fit()


def apart_by_arrays(counts, x, cells):
    return tg.Psychometric(counts, x, "normal", cells, cells).fit()


def least(data, formula):
    """Any coding of the conditions, and three Newton steps of all the curves at once."""
    terms, count = patsy.dmatrix("C(run)", data).design_info, data.run.nunique()
    z, curvature = data.x.to_numpy().reshape(count, -1), np.tile(np.eye(2), (count, 1, 1))

    def call():
        if formula:
            patsy.dmatrix(terms, {"run": pd.Categorical(data["run"])})
        for _ in range(3):
            np.log(ndtr(z)), np.exp(z), np.linalg.solve(curvature, z[:, :2, None])

    return Floor("patsy, " * formula + "ndtr and solve for 3 steps", call)


def psignifit(data):
    from psignifit import psignifit

    table = np.column_stack([data.x, data.correct, data.correct + data.wrong])
    return lambda: psignifit(table, sigmoid="norm", experiment_type="yes/no")


def psyphy_bootstrap(data, fit, refits):
    call = f"""for (i in 1:{refits}) {{
        d$correct <- rbinom(nrow(d), d$n, d$p); d$wrong <- d$n - d$correct
        try({QUIET.format(PSYPHY)}, silent = TRUE) }}"""
    return R(
        "psyphy", call, data.assign(n=data.correct + data.wrong, p=fit.predict()), "set.seed(1)"
    )


def one_curve():
    for levels, trials in ((6, 100), (9, 100), (90, 100), (1000, 1)):
        data, size = study(levels, trials), f"{levels} levels × {trials}"
        peers = {"psyphy": R("psyphy", QUIET.format(PSYPHY), data)}
        arrays = partial(by_arrays, data[["correct", "wrong"]].to_numpy(), data.x.to_numpy())
        yield Job("four-parameter fit", "arrays", size, arrays, peers, target=3)
        if levels == 9:
            peers = peers | {"psignifit": Python("psignifit", partial(psignifit, data))}
        yield Job(
            "four-parameter fit", "formula", size, partial(by_formula, data, **FOUR), peers, 3
        )

    data, size = study(9, 100), "9 levels × 100"
    fit = by_formula(data, **FOUR)
    yield Job("threshold, likelihood", "formula", size, fit.threshold)
    yield Job("pse, likelihood", "formula", size, fit.pse)
    yield Job("jnd, likelihood", "formula", size, fit.jnd)
    peers = {"psyphy": psyphy_bootstrap(data, fit, 400)}
    resample = partial(fit.threshold, method="bootstrap", n_boot=400, rng=0)
    yield Job("threshold, 400 refits", "formula", size, resample, peers, target=20)
    generic = partial(tg.bootstrap, fit, n_boot=400, rng=0, progress=False)
    yield Job("bootstrap, 400 refits", "formula", size, generic, peers, target=20)
    yield Job("goodness of fit, 1000 refits", "formula", size, partial(fit.goodness_of_fit, rng=0))


def many_curves():
    each = {"sigmoid": "normal", "location": "C(run)", "slope": "C(run)"}
    for curves in (4, 72, 720):
        data, size = study(11, 30, curves), f"{curves} curves"
        call = """for (part in split(d, d$run))
            glm(cbind(correct, wrong) ~ x, binomial("probit"), part)"""
        apart = partial(by_formula, data, **each)
        peers, cells = {"R glm": R("stats", call, data)}, np.eye(curves)[data.run]
        yield Job("curves apart", "formula", size, apart, peers, floor=least(data, True))
        counts = data[["correct", "wrong"]].to_numpy()
        arrays = partial(apart_by_arrays, counts, data.x.to_numpy(), cells)
        yield Job("curves apart", "arrays", size, arrays, peers, floor=least(data, False))
        yield Job("thresholds of curves apart", "formula", size, apart().threshold)


def linked_curves():
    each = {"sigmoid": "normal", "location": "C(run)", "slope": "C(run)"}
    for curves in (4, 72, 288):
        data, size = study(11, 30, curves), f"{curves} curves"
        linked = partial(by_formula, data, **each, lapse="1", symmetric=True)
        fit = linked()
        yield Job("curves sharing a lapse", "formula", size, linked)
        yield Job("thresholds of curves sharing a lapse", "formula", size, fit.threshold)
        if curves < 288:
            yield Job("anova of curves sharing a lapse", "formula", size, partial(tg.anova, fit))
            weights = {"contrasts": {0: 1, 1: -1}, "factor": "run", "parameter": "location"}
            yield Job(
                "contrast of two locations", "formula", size, partial(tg.estimable, fit, **weights)
            )


def many_observers():
    """Time and memory here should grow in step with the curves, but for patsy's dense coding."""
    each = {"sigmoid": "normal", "location": "0 + C(run)", "slope": "0 + C(run)"}
    for curves in (500, 2000):
        data, size = study(11, 30, curves), f"{curves:,} observers"
        linked = partial(by_formula, data, **each, lapse="1", symmetric=True)
        fit = linked()
        yield Job("curves sharing a lapse", "formula", size, linked)
        yield Job("thresholds of curves apart", "formula", size, by_formula(data, **each).threshold)
        yield Job("curves' predictions", "formula", size, partial(fit.predict, data))
        yield Job("curves' summary", "formula", size, fit.summary)


def jobs():
    yield from one_curve()
    yield from many_curves()
    yield from linked_curves()
    yield from many_observers()
