"""The same idea has the same name, default and behaviour in every function and model."""

import inspect
import pickle
import re
from functools import cache
from importlib.util import find_spec
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from drawn import new_axes
from numpy.testing import assert_allclose

import thurstone_glm as tg

ROOT = Path(__file__).parents[1]
TABLE = ["estimate", "se", "statistic", "df", "pvalue", "lower", "upper", "method"]


def simulated_study():
    """Awkward labels, an index that is not the rows' positions, and a row with a gap."""
    rng = np.random.default_rng(8)
    levels = {"judge": list("abcdef"), "product": ["S2", "S10", "é x"], "x": [1.0, 2.0, 4.0]}
    data = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    data["shift"] = rng.uniform(0, 0.5, len(data))
    eta = data["product"].map({"S2": -0.8, "S10": -0.2, "é x": 0.3}) + 0.4 * data["x"]
    eta += np.repeat(rng.normal(0, 0.4, 6), 9)
    data["correct"] = rng.binomial(20, tg.ThreeAFC().inverse(eta))
    data["wrong"], data["neither"] = 20 - data["correct"], rng.integers(1, 5, len(data))
    data.loc[4, "x"] = np.nan
    return data.set_axis(100 - 3 * data.index)


DATA = simulated_study()
KEPT = DATA.dropna()
FORMULA = "correct + wrong ~ product + x"
BINOMIAL = {
    "glm": lambda **options: tg.glm(FORMULA, DATA, "3afc", **options),
    "betabin": lambda **options: tg.betabin(FORMULA, DATA, "3afc", False, **options),
    "glmm": lambda **options: tg.glmm(FORMULA + " + (1 | judge)", DATA, "3afc", **options),
}
MODELS = BINOMIAL | {
    "psychometric": lambda: tg.psychometric("correct + wrong ~ x", DATA, location="product"),
    "twoac": lambda: tg.twoac("wrong + neither + correct ~ product + x", DATA),
}
POSTERIOR = pytest.mark.skipif(not find_spec("nutpie"), reason="needs the bayes extra")
FITS = [(name, "fit") for name in MODELS]
EVERY = FITS + [pytest.param((name, "sample"), marks=POSTERIOR) for name in MODELS]


def estimate(model, how):
    if how == "fit":
        return model.fit()
    # A short run is enough to check names and shapes.
    with pytest.warns(UserWarning, match="worth only"):
        return model.sample(20, 1, 0, progress=False)


@cache
def results_of(name, how):
    return estimate(MODELS[name](), how)


@pytest.fixture(params=EVERY, ids="-".join)
def results(request):
    return results_of(*request.param)


@pytest.fixture(params=FITS, ids="-".join)
def fit(request):
    return results_of(*request.param)


def signatures():
    """Of the public functions and classes, and of the models' and results' own methods."""
    found = {name: getattr(tg, name) for name in tg.__all__}
    found |= {f"plots.{name}": getattr(tg.plots, name) for name in tg.plots.__all__}
    fits = [getattr(results_of(*key), "_results", results_of(*key)) for key in FITS]
    for kind in {type(one) for fit in fits for one in (fit, fit.model)}:
        for name, method in inspect.getmembers(kind, inspect.isfunction):
            if not name.startswith("_") and method.__module__.startswith("thurstone_glm"):
                found[f"{kind.__name__}.{name}"] = method
    return {
        name: inspect.signature(value).parameters
        for name, value in found.items()
        if callable(value) and name != "ChanceFloorWarning"
    }


@pytest.mark.parametrize(
    ("argument", "default"),
    [
        ("conf_int", 0.95),
        ("alpha", 0.05),
        ("power", 0.8),
        ("test", "difference"),
        ("n_jobs", 1),
        ("progress", True),
        ("n_boot", 1000),
        ("rng", None),
        ("ax", None),
        ("by", None),
        ("at", None),
        ("offset", None),
    ],
)
def test_an_argument_has_one_default(argument, default):
    defaults = {
        name: parameters[argument].default
        for name, parameters in signatures().items()
        if argument in parameters
    }
    assert len(defaults) > 1
    allowed = (default, None, inspect.Parameter.empty)
    assert {name: value for name, value in defaults.items() if value not in allowed} == {}


def test_no_argument_has_a_second_spelling():
    others = {"seed", "random_state", "level", "conf_level", "confidence", "d_prime", "workers"}
    others |= {"nsim", "n_sim", "nboot", "verbose", "axes", "trials", "max_iter"}
    found = {name: others & set(parameters) for name, parameters in signatures().items()}
    assert {name: spellings for name, spellings in found.items() if spellings} == {}


def test_work_that_runs_in_parallel_is_seeded_and_shows_progress():
    parallel = {name: set(p) for name, p in signatures().items() if "n_jobs" in p}
    assert [name for name, given in parallel.items() if not {"rng", "progress"} <= given] == []


def test_the_manual_has_every_public_name_and_no_other():
    documented = re.findall(r"auto(?:function|class):: (\w+)$", read("docs/api.rst"), re.MULTILINE)
    assert set(documented) == set(tg.__all__) - {"plots"}
    pages = [ROOT / "README.rst", *ROOT.glob("docs/*.rst"), *ROOT.glob("notebooks/*.ipynb")]
    text = "".join(map(read, pages))
    assert set(re.findall(r"\btg\.(\w+)", text)) <= set(tg.__all__)
    assert set(re.findall(r"\btg\.plots\.(\w+)", text)) <= set(tg.plots.__all__)


def read(path):
    return (ROOT / path).read_text(encoding="utf-8")


def test_estimates_are_labelled_alike(results):
    names = results.params.index
    assert results.bse.index.equals(names)
    covariance = results.cov_params()
    assert covariance.index.equals(names) and covariance.columns.equals(names)
    assert_allclose(np.diag(covariance), results.bse**2, rtol=1e-6)
    assert results.conf_int(alpha=0.1).index.equals(names)
    assert "correct" in results.model.formula.split("~")[0]
    assert results.dropped.index.tolist() == [88]


def test_likelihood_fits_have_statsmodels_figures(fit):
    assert fit.converged and fit.nobs == len(KEPT)
    size = round((fit.aic + 2 * fit.llf) / 2, 9)
    assert size in range(len(fit.params), len(fit.params) + 2)
    assert fit.bic == pytest.approx(-2 * fit.llf + size * np.log(len(KEPT)))
    assert fit.pvalues.index.equals(fit.params.index)
    assert_allclose(fit.fittedvalues, fit.predict())
    for narrow, wide in (
        (fit.conf_int(alpha=0.5), fit.conf_int()),
        (fit.profile_conf_int(conf_int=0.5), fit.profile_conf_int()),
    ):
        ordered = [
            wide.iloc[:, 0],
            narrow.iloc[:, 0],
            fit.params,
            narrow.iloc[:, 1],
            wide.iloc[:, 1],
        ]
        assert (np.diff(ordered, axis=0) > 0).all()


def test_new_rows_keep_their_labels_and_their_gaps(results):
    new = DATA[::-1].rename(columns={"x": "X"})
    before, predicted = new.copy(), results.predict(exog=new)
    pd.testing.assert_frame_equal(new, before)
    assert predicted.index.equals(new.index)
    assert np.isnan(predicted.loc[88]).all()
    assert_allclose(predicted.loc[KEPT.index], results.predict())
    assert_allclose(results.predict(KEPT.iloc[0].to_dict()), predicted.loc[[100]])
    assert results.predict(KEPT[:0]).empty


@pytest.mark.parametrize(
    ("new", "message"),
    [({"product": "S3", "x": 1}, "Unknown level"), ({"x": 1}, "no column 'product'")],
)
def test_bad_new_rows_are_refused(results, new, message):
    with pytest.raises(ValueError, match=message):
        results.predict(new)


@pytest.mark.parametrize("how", ["fit", pytest.param("sample", marks=POSTERIOR)])
@pytest.mark.parametrize("name", BINOMIAL)
def test_an_offset_is_never_left_out_of_a_prediction(name, how):
    named = estimate(BINOMIAL[name](offset="shift"), how)
    assert_allclose(named.predict(KEPT), named.predict())
    linear = named.predict(KEPT, which="linear") - named.predict(KEPT, which="linear", offset=0)
    assert_allclose(linear, KEPT["shift"])
    with pytest.raises(ValueError, match="offset"):
        named.predict(KEPT.drop(columns="shift"))
    given = estimate(BINOMIAL[name](offset=DATA["shift"].to_numpy()), how)
    assert_allclose(given.predict(KEPT, offset=KEPT["shift"]), named.predict(), rtol=1e-6)
    with pytest.raises(ValueError, match="offset"):
        given.predict(KEPT)


def test_results_pickle_print_simulate_and_plot(results):
    copy = pickle.loads(pickle.dumps(results))
    assert_allclose(copy.predict(KEPT), results.predict(KEPT))
    assert "é x" in str(copy.summary()) and "é x" in repr(copy) and "é x" in copy._repr_html_()
    simulated = copy.simulate(2, rng=1)
    assert simulated.index.equals(KEPT.index)
    pd.testing.assert_frame_equal(simulated, results.simulate(2, rng=np.random.default_rng(1)))
    ax = new_axes()
    assert copy.plot(ax=ax, conf_int=None) is ax and ax.lines


def test_a_summary_takes_the_level_of_its_intervals(results):
    assert str(results.summary(conf_int=0.5)) != str(results.summary(conf_int=0.95))
    with pytest.raises(ValueError, match="conf_int"):
        results.summary(conf_int=95)


def test_inference_has_the_same_columns_and_agrees_with_itself(results):
    pairs = tg.pairwise(results, "product", adjust=None)
    one = tg.estimable(results, {"S10": 1, "S2": -1}, factor="product")
    assert list(pairs) == list(one) == TABLE
    assert pairs.index.tolist() == ["S10 - S2", "S10 - é x", "S2 - é x"]
    assert_allclose(one.iloc[0, :-1].astype(float), pairs.iloc[0, :-1].astype(float), atol=1e-4)
    assert list(tg.anova(results)) == ["statistic", "df", "pvalue"]
    if not isinstance(results.model, tg.Psychometric):
        table = tg.dprimes(results, "product")
        assert list(table) == ["dprime", "se", "lower", "upper", "pc", "pd"]
        assert table["dprime"]["S10"] - table["dprime"]["S2"] == pytest.approx(one.iloc[0, 0])


def test_every_likelihood_fit_is_bootstrapped(fit):
    result = tg.bootstrap(fit, n_boot=4, rng=1, progress=False)
    assert result.failed == 0
    assert result.draws.columns.equals(fit.params.index)
    assert (np.abs(result.draws - fit.params) < 5 * fit.bse).all(axis=None)


def test_every_public_signature_can_be_inspected():
    """Editors do that, and it evaluates annotations, whose names may be imported only on use."""
    public = [getattr(tg, name) for name in tg.__all__]
    classes = [*filter(inspect.isclass, public), type(tg.discrim(10, 15, "triangle"))]
    methods = [one for kind in classes for _, one in inspect.getmembers(kind, inspect.isfunction)]
    for function in [*filter(inspect.isfunction, public), *methods]:
        assert str(inspect.signature(function)).startswith("(")
