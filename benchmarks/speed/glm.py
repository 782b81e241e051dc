"""tg.glm on simulated studies, against sensR, sensPy's links and stock statsmodels' probit."""

import numpy as np
import pandas as pd
import patsy
import statsmodels.api as sm
import statsmodels.formula.api as smf

import thurstone_glm as tg
from benchmarks.timing import Floor, Job, Python, R

SENSR_NAMES = {"triangle": "triangle", "3afc": "threeAFC"}


def study(rows, protocol="triangle", products=5, trials=1, seed=0):
    rng = np.random.default_rng(seed)
    product = np.arange(rows) % products
    data = pd.DataFrame({"product": [f"P{n:03}" for n in product], "x": rng.uniform(0, 2, rows)})
    data["site"] = [f"S{n}" for n in np.arange(rows) // products % 3]
    dprimes = 0.8 + product / products + 0.5 * data["x"]
    data["correct"] = rng.binomial(trials, tg.link(protocol).inverse(dprimes))
    data["wrong"] = trials - data["correct"]
    return data


def sensr(terms, data, protocol="triangle"):
    family = f"sensR::{SENSR_NAMES[protocol]}()"
    return R("sensR", f"glm(cbind(correct, wrong) ~ {terms}, {family}, d)", data)


def stock_probit(formula, data):
    def prepare():
        family = sm.families.Binomial(sm.families.links.Probit())
        return lambda: smf.glm(formula, data, family=family).fit()

    return Python("statsmodels", prepare)


def by_formula(formula, data, protocol="triangle"):
    return lambda: tg.glm(formula, data, protocol).fit()


def by_arrays(terms, data, protocol="triangle"):
    endog, exog = data[["correct", "wrong"]].to_numpy(), np.asarray(patsy.dmatrix(terms, data))
    return lambda: tg.ThurstoneGLM(endog, exog, protocol).fit()


def host_alone(terms, data):
    """What any statsmodels model from a known formula needs, without a fit."""
    info = patsy.dmatrix(terms, data).design_info
    levels = {name: pd.CategoricalDtype(sorted(set(data[name]))) for name in terms.split(" + ")}

    def call():
        columns = {
            name: pd.Categorical.from_codes(data[name].array.factorize()[0], dtype=dtype)
            for name, dtype in levels.items()
        }
        counts = np.column_stack([data["correct"], data["wrong"]])
        exog = np.asarray(patsy.dmatrix(info, columns, NA_action=patsy.NAAction(NA_types=[])))
        return sm.GLM(counts, exog, sm.families.Binomial(), hasconst=False)

    return Floor("pandas' coding, patsy, statsmodels' set-up", call)


def jobs():
    small = [("product", study(4, products=4, trials=30), "4 products")]
    small += [("product + site", study(12, products=4, trials=30), "4 products × 3 sites")]
    small += [("product + site", study(12, products=4, trials=200), "4 × 3, clear of chance")]
    for terms, data, size in small:
        peers = {"sensR": sensr(terms, data)}
        yield Job("glm, triangle", "arrays", size, by_arrays(terms, data), peers)
        formula = f"correct + wrong ~ {terms}"
        floor = host_alone(terms, data)
        yield Job("glm, triangle", "formula", size, by_formula(formula, data), peers, floor=floor)

    for protocol, rows, target in [
        ("triangle", 1000, 2),
        ("triangle", 10**4, 20),
        ("3afc", 10**4, 20),
    ]:
        data, terms = study(rows, protocol), "product + x"
        peers, size = {"sensR": sensr(terms, data, protocol)}, f"{rows:,} rows with a covariate"
        feature = f"glm, {protocol}"
        yield Job(feature, "arrays", size, by_arrays(terms, data, protocol), peers, target)
        ours = by_formula(f"correct ~ {terms}", data, protocol)
        yield Job(feature, "formula", size, ours, peers, target)

    for rows, target in [(200, 1), (400_000, 4)]:
        data = study(rows)
        for terms in ("product", "C(product)", "x", "product + x"):
            formula = f"correct ~ {terms}"
            peers = {"statsmodels probit": stock_probit(formula, data)}
            size = f"{rows:,} rows, ~ {terms}"
            goal = 2 if rows > 200 and "product" not in terms else target
            yield Job("glm, triangle", "formula", size, by_formula(formula, data), peers, goal)

    for products, judges in [(4, 20), (8, 100), (10, 280)]:
        data = study(products * judges, products=products, trials=6)
        data["judge"] = [f"J{n}" for n in np.arange(len(data)) // products]
        ours = by_formula("correct + wrong ~ product + judge", data)
        size = f"{products} products + {judges} judges"
        yield Job("glm, triangle", "formula", size, ours, {"sensR": sensr("product + judge", data)})

    for rows in (200, 2000, 20_000):
        yield from results_jobs(study(rows, trials=10), f"{rows:,} rows")


def results_jobs(data, size):
    formula, family = "correct + wrong ~ product + x", sm.families.Binomial(tg.Triangle())
    peers = {"sensR": sensr("product + x", data)} if len(data) <= 2000 else {}
    stock = lambda: smf.glm(formula, data, family=family).fit()  # noqa: E731
    yield Job("stock statsmodels, triangle", "formula", size, stock, peers)

    fit = tg.glm(formula, data, "triangle").fit()
    # The probit spares R the set-up; these calls do little with the link.
    setup = "m <- glm(cbind(correct, wrong) ~ product + x, binomial('probit'), d)"

    def matrix_alone():
        columns = {"product": pd.Categorical(data["product"]), "x": data["x"].to_numpy()}
        return patsy.build_design_matrices([fit.model.design.info], columns)

    matrix = Floor("pandas' coding, patsy", matrix_alone)
    rng, rates = np.random.default_rng(0), fit.mu[:, None]
    draws = Floor("numpy's binomial", lambda: rng.binomial(10, rates, (len(data), 100)))
    for feature, ours, call, floor in [
        ("glm predict", lambda: fit.predict(data), "predict(m, d, type = 'response')", matrix),
        ("glm simulate, 100", lambda: fit.simulate(100, rng=0), "simulate(m, 100)", draws),
    ]:
        peers = {"R glm": R("stats", call, data, setup)}
        yield Job(feature, "formula", size, ours, peers, floor=floor)
