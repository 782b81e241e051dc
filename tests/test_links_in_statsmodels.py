"""The links inside unmodified statsmodels."""

import pickle
import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from support import dataset, reference

import thurstone_glm as tg
from thurstone_glm.links import PROTOCOLS, ChanceFloorWarning


def stock(formula, data, protocol, **options):
    family = sm.families.Binomial(tg.link(protocol))
    return smf.glm(formula, pd.DataFrame(data), family=family, **options)


def products(correct, total=30):
    names = list("ABCD")[: len(correct)]
    return pd.DataFrame({"product": names, "correct": correct, "wrong": total - np.array(correct)})


def trial_rows(counts):
    rows = counts.loc[counts.index.repeat(counts.correct + counts.wrong)]
    return rows.assign(y=(rows.groupby(level=0).cumcount() < rows.correct) * 1).reset_index()


def floor_warnings(call):
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        result = call()
    return result, [w for w in caught if "tg.glm" in str(w.message)]


@pytest.fixture
def doses():
    return pd.DataFrame({"x": [1, 2, 3, 4.0], "correct": [25, 27, 33, 36], "wrong": [15, 13, 7, 4]})


@pytest.mark.parametrize(
    ("protocol", "dprime", "se"),
    [
        ("3afc", 1.115907, 0.435915),
        ("triangle", 2.321377, 0.6510397),
        ("2afc", 0.6091404, 0.4734123),
    ],
)
def test_brockhoffs_single_tests(protocol, dprime, se):
    fit = stock("y ~ 1", trial_rows(products([10], 15)), protocol).fit()
    assert_allclose([fit.params.iloc[0], fit.bse.iloc[0]], [dprime, se], atol=2e-5)


@pytest.mark.parametrize(
    ("protocol", "correct", "total", "difference", "se"),
    [("3afc", [6, 10], 15, 0.887053, 0.6072979), ("anota", [43, 58], 100, 0.3782676, 0.1784065)],
)
def test_brockhoffs_differences(protocol, correct, total, difference, se):
    fit = stock("y ~ product", trial_rows(products(correct, total)), protocol).fit()
    assert_allclose([fit.params.iloc[1], fit.bse.iloc[1]], [difference, se], atol=2e-5)


@pytest.mark.parametrize("protocol", [*PROTOCOLS, "double-triangle", "double-2afc"])
def test_every_count_above_chance_converges_quietly_from_trial_rows(protocol):
    link = tg.link(protocol)
    for correct in range(int(30 * link.chance + 1e-9) + 1, 30, 2):
        y = (np.arange(30) < correct) * 1.0
        fit = sm.GLM(y, np.ones(30), family=sm.families.Binomial(link)).fit()
        assert_allclose(fit.params[0], link.dprime(correct, 30), atol=1e-5)


def test_odour_triangles():
    data = dataset("odour_triangles.csv")
    fit = stock("y ~ overlap", data.assign(y=(data.response == "right") * 1), "triangle").fit()
    assert_allclose(fit.params, [2.5137622, -0.0165234], atol=1e-5)


@pytest.mark.parametrize("protocol", ["triangle", "duotrio", "hexad"])
def test_leverages_where_the_observed_information_is_negative(protocol):
    first = int(30 * tg.link(protocol).chance) + 2
    fit = stock("y ~ product", trial_rows(products([first, 22])), protocol).fit()
    assert fit.model.hessian_factor(fit.params).min() < 0
    assert_allclose(fit.get_influence().hat_matrix_diag, 1 / 30)
    assert np.isfinite(fit.get_influence().summary_frame()).all(axis=None)


@pytest.mark.parametrize("protocol", ["triangle", "duotrio", "3afc"])
def test_post_estimation(doses, protocol):
    link = tg.link(protocol)
    model = stock("correct + wrong ~ x", doses, link)
    fit = model.fit()
    eta = model.exog @ fit.params.to_numpy()
    assert type(link).__name__ in str(fit.summary())
    assert_allclose(fit.predict(doses), link.inverse(eta))
    assert_allclose(fit.get_prediction(doses).summary_frame()["mean"], link.inverse(eta))
    slope = (link.inverse(eta + 1e-5) - link.inverse(eta - 1e-5)) / 2e-5
    assert_allclose(fit.get_margeff().margeff, slope.mean() * fit.params["x"], rtol=1e-6)
    assert np.isfinite(fit.get_margeff().margeff_se).all()
    assert_allclose(fit.get_influence().hat_matrix_diag.sum(), 2)
    assert_allclose(fit.t_test("x = 0").pvalue, fit.pvalues["x"])
    assert_allclose(model.fit_constrained("x = 0").params, [link(121 / 160), 0], atol=1e-6)
    assert_allclose(model.fit(method="newton").params, fit.params, atol=1e-5)
    assert np.isfinite(model.fit(cov_type="HC0").bse).all()
    assert_allclose(pickle.loads(pickle.dumps(fit)).predict(doses), fit.predict(doses))


def test_gee(doses):
    rows = trial_rows(doses)
    family = sm.families.Binomial(tg.Triangle())
    fit = smf.gee("y ~ x", np.arange(len(rows)) % 20, rows, family=family).fit()
    assert_allclose(fit.params, stock("y ~ x", rows, "triangle").fit().params, atol=1e-4)


@pytest.mark.parametrize("rows", [False, True])
@pytest.mark.parametrize(
    ("link", "correct"),
    [
        (tg.Triangle(), [20, 9, 15]),
        (tg.Triangle(), [20, 10, 15]),
        (tg.Triangle(), [3, 4]),
        (tg.DuoTrio(), [20, 15]),
        (tg.DuoTrio(), [15, 15]),
        (tg.ThreeAFC(signed=False), [20, 6]),
    ],
)
def test_one_warning_for_each_fit_that_meets_the_floor(link, correct, rows):
    counts = products(correct)
    if rows:
        model = stock("y ~ product", trial_rows(counts), link)
    else:
        model = stock("correct + wrong ~ product", counts, link)
    for _ in range(2):
        fit, caught = floor_warnings(model.fit)
        assert [(w.category, w.filename) for w in caught] == [(ChanceFloorWarning, __file__)]
    _, caught = floor_warnings(
        lambda: (
            fit.summary(),
            fit.predict(counts),
            fit.get_prediction(counts),
            fit.get_influence(),
        )
    )
    assert not caught


def test_the_null_model_of_a_summary_does_not_warn():
    model = stock(
        "correct + wrong ~ product", products([3, 4, 5]), "triangle", offset=[0, 0.1, 0.2]
    )
    fit, _ = floor_warnings(model.fit)
    assert not floor_warnings(fit.summary)[1]


def test_a_signed_link_has_no_floor():
    fit = stock("y ~ 0 + product", trial_rows(products([20, 6])), "3afc").fit()
    assert_allclose(fit.params, tg.ThreeAFC().dprime([20, 6], 30), atol=1e-6)


def test_small_studies_never_raise_and_never_stall_unwarned():
    for case in reference("glm_cases"):
        model = stock(case["formula"], case["data"], case["protocol"])
        fit, caught = floor_warnings(model.fit)
        assert len(caught) <= 1
        if not fit.converged or fit.mu.min() <= model.family.link.chance:
            assert caught, case
