"""Same-different, 2-AC, degree of difference, A-not-A, compare, and their planning."""

from functools import partial
from math import erfc, exp, pi, sqrt
from operator import attrgetter

import numpy as np
import pandas as pd
import patsy
from scipy.special import ndtr, ndtri

import thurstone_glm as tg
from benchmarks.speed.links import senspy_call
from benchmarks.timing import Floor, Job, Python, R

ENVIRONMENT = patsy.EvalEnvironment([{}])


def vector(values):
    return f"c({', '.join(map(repr, values))})"


def with_limits(function, *arguments):
    return lambda: attrgetter("lower", "pvalue")(function(*arguments))


def peers(call, function, *arguments, **options):
    return {"sensR": R("sensR", call), "sensPy": senspy_call(function, *arguments, **options)}


def single_tests():
    for times in (1, 10):
        four = [times * count for count in (33, 27, 11, 49)]
        call = f"samediff({', '.join(map(str, four))})"
        size = f"{sum(four)} trials"
        yield Job(
            "samediff", "arrays", size, partial(tg.samediff, *four), peers(call, "samediff", *four)
        )
        summary = {"sensR": R("sensR", f"summary({call})")}
        yield Job(
            "samediff summary", "arrays", size, lambda c=four: tg.samediff(*c).estimates(), summary
        )
        three = [times * count for count in (26, 12, 82)]
        others = peers(f"twoAC({vector(three)})", "twoac", three)
        yield Job("twoac", "arrays", size, with_limits(tg.twoac, three), others)
    for categories in (4, 9):
        same, different = tg.simulate_criterion(
            "dod", 120, dprime=1.5, categories=categories, rng=0
        ).tolist()
        others = peers(f"dod({vector(same)}, {vector(different)})", "dod", same, different)
        yield Job(
            "dod", "arrays", f"{categories} ratings", with_limits(tg.dod, same, different), others
        )
    counts = 58, 100, 43, 100
    yield Job(
        "anota",
        "arrays",
        "200 trials",
        lambda: tg.anota(*counts).pvalue,
        peers(f"AnotA{counts}", "anota", *counts),
    )
    profiled = {"sensR": R("sensR", f"confint(AnotA{counts})")}
    yield Job(
        "anota likelihood limits", "arrays", "200 trials", with_limits(tg.anota, *counts), profiled
    )


def areas():
    columns, rates = pd.Index([*"abcd"]), np.linspace(0, 1, 1000)

    def one_row():
        reach = 0.2 * float(ndtri(0.025))
        low, area, high = erfc(-0.5 - reach / 2) / 2, erfc(-0.5) / 2, erfc(-0.5 + reach / 2) / 2
        figures = np.array([[area, 0.2 * exp(-0.25) / sqrt(4 * pi), low, high]])
        return pd.DataFrame(figures, None, columns, copy=False)

    others = {"sensR": R("sensR", "AUC(1, 0.2)")}
    floor = Floor("four figures in a DataFrame", one_row)
    yield Job("auc", "arrays", "one d′", partial(tg.auc, 1, 0.2), others, floor=floor)
    others = {"sensR": R("sensR", "AUC(1)")}
    yield Job("auc without limits", "arrays", "one d′", partial(tg.auc, 1), others)
    # Unless it draws them, sensR does not compute the limits of the curve.
    floor = Floor(
        "ndtri, ndtr and a DataFrame",
        lambda: pd.DataFrame(ndtr(ndtri(rates) + 1), rates, columns[:1], copy=False),
    )
    for name, arguments in {"roc": (1, 0.2), "roc without limits": (1,)}.items():
        others = {
            "sensR": R(
                "sensR", f"ROC({', '.join(map(str, arguments))}, length = 1000, fig = FALSE)"
            )
        }
        ours = partial(tg.roc, *arguments, points=1000)
        yield Job(name, "arrays", "1,000 points", ours, others, floor=floor)
    ratings = [10, 20, 30, 40], [35, 30, 25, 10]
    for method in ("auc", "r_index"):
        ours = getattr(tg.anota(*ratings), method)
        yield Job(f"{method} of ratings", "arrays", "4 ratings", ours)


def comparisons():
    for times in (1, 10):
        studies = (
            [45, 43, 54, 38] * times,
            [55, 85, 66, 80] * times,
            ["threeAFC", "triangle"] * 2 * times,
        )
        call, size = f"dprime_compare({', '.join(map(vector, studies))})", f"{4 * times} studies"
        yield Job(
            "compare",
            "arrays",
            size,
            partial(tg.compare, *studies),
            peers(call, "dprime_compare", *studies),
        )
        if times == 1:

            def prepare(studies=studies):
                import senspy

                return lambda: senspy.posthoc(senspy.dprime_compare(*studies))

            others = {"sensR": R("sensR", f"posthoc({call})"), "sensPy": Python("senspy", prepare)}
            yield Job(
                "compare and pairwise p-values",
                "arrays",
                size,
                lambda s=studies: tg.compare(*s).pairwise(conf_int=None),
                others,
            )


def least_for_ratings(table, terms):
    """patsy's model matrix of the distinct rows, and four Newton steps' densities and solves."""
    termlist = patsy.ModelDesc.from_formula(terms).rhs_termlist
    distinct = table.drop_duplicates(terms.split(" + "))
    columns = {"product": pd.Categorical(distinct["product"]), "x": distinct["x"].to_numpy()}
    answers = len(table.drop_duplicates([*terms.split(" + "), "rating"]))
    edges, jacobian = np.linspace(-2, 2, 2 * answers), np.random.default_rng(0).random((answers, 8))
    infos = patsy.design_matrix_builders([termlist], lambda: iter([columns]), ENVIRONMENT)

    def call():
        pd.factorize(table["product"]), pd.factorize(table["rating"])
        patsy.build_design_matrices(infos, columns)
        for _ in range(4):
            ndtr(edges), np.exp(edges)
            step = np.linalg.solve(jacobian.T @ jacobian, jacobian[0])
        return pd.Series(step)

    return Floor("factorize, patsy, and ndtr and solve for 4 steps", call)


def regressions():
    rng = np.random.default_rng(0)
    for rows in (200, 2000, 20_000):
        table = pd.DataFrame(
            {"product": rng.choice(["ref", "A", "B", "C"], rows), "x": rng.normal(size=rows)}
        )
        percepts = rng.normal((table["product"] != "ref") * (1.5 + 0.3 * table["x"]), 1.3)
        table["rating"] = np.digitize(percepts, [-0.5, 0.3, 1, 1.7, 2.5])
        table["size"] = np.digitize(np.abs(percepts), [0.6, 1.3, 2.2])
        for terms in ("product", "product + x"):
            clm = R("ordinal", f'clm(ordered(rating) ~ {terms}, data = d, link = "probit")', table)
            yield Job(
                f"anota ratings ~ {terms}",
                "formula",
                f"{rows:,} trials",
                lambda t=table, f=terms: tg.anota(f"rating ~ {f}", t).fit().bse,
                {"ordinal": clm},
                floor=least_for_ratings(table, terms),
            )
        if rows == 2000:
            yield from other_regressions(table, percepts)
        yield Job(
            "dod ~ product + x",
            "formula",
            f"{rows:,} trials",
            lambda t=table: tg.dod("size ~ product + x", t, reference="ref").fit().bse,
        )


def other_regressions(table, percepts):
    table = table.assign(choice=np.digitize(percepts, [-0.5, 0.5]), different=table["size"] > 0)
    size, scale = f"{len(table):,} trials", '~ I(product != "ref")'
    call = f'clm(ordered(rating) ~ product, scale = {scale}, data = d, link = "probit")'
    yield Job(
        "anota ratings, unequal variances",
        "formula",
        size,
        lambda: tg.anota("rating ~ product", table, variance="unequal").fit().bse,
        {"ordinal": R("ordinal", call, table)},
    )
    yield Job(
        "twoac ~ product",
        "formula",
        size,
        lambda: tg.twoac("choice ~ product", table).fit().bse,
        {
            "ordinal": R(
                "ordinal", 'clm(ordered(choice) ~ product, data = d, link = "probit")', table
            )
        },
    )
    yield Job(
        "samediff ~ product",
        "formula",
        size,
        lambda: tg.samediff("different ~ product", table, reference="ref").fit().bse,
    )


def planning():
    truth = {"dprime": 1, "tau": 1}
    ours = partial(tg.simulate_criterion, "samediff", 100, size=1000, rng=0, **truth)
    others = {"sensR": R("sensR", "samediffSim(1000, 1, 1, 100, 100)")}
    floor = Floor(
        "numpy's binomial draws",
        lambda: np.random.default_rng(0).binomial(100, [[0.52], [0.42]], (2, 1000)),
    )
    yield Job("simulate_criterion", "arrays", "1,000 studies", ours, others, floor=floor)
    ours = partial(tg.answer_probabilities, "samediff", **truth)
    yield Job("answer_probabilities", "arrays", "one d′", ours)
    for n in (100, 1000):
        ours = partial(tg.criterion_power, "samediff", n, dprime=1, tau=1, n_sims=1000, rng=0)
        others = peers(f"samediffPwr(1000, 1, 1, {n}, {n})", "samediff_power", 1000, 1, 1, n, n)
        yield Job("samediff power", "arrays", f"1,000 runs of {n} + {n}", ours, others, limit=0.15)
    ours = partial(tg.criterion_power, "twoac", 50, dprime=0.7, tau=0.5)
    yield Job(
        "twoac power",
        "arrays",
        "exact, 50 trials",
        ours,
        peers("twoACpwr(0.5, 0.7, 50)", "twoac_power", 0.5, 0.7, 50),
    )
    ours = partial(tg.criterion_power, "dod", 100, dprime=1, tau="power", n_sims=200, rng=0)
    others = peers("dodPwr(1, sample.size = 100, nsim = 200)", "dod_power", 1, nsim=200)
    yield Job("dod power", "arrays", "200 runs of 100 + 100", ours, others)
    for method, theirs in {"equal": "equi.prob", "power": "LR.max", "precision": "se.min"}.items():
        call = f'optimal_tau(1, ncat = 4, method = "{theirs}")'
        others = peers(call, "optimal_tau", 1, ncat=4, method=theirs.replace(".", "_"))
        yield Job(
            f"optimal_tau, {method}",
            "arrays",
            "4 ratings",
            partial(tg.optimal_tau, "dod", 1, method=method),
            others,
        )


def jobs():
    for group in (single_tests, areas, comparisons, regressions, planning):
        yield from group()
