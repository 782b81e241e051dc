import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy.stats import binom
from statsmodels.genmod.generalized_linear_model import GLMResults
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from support import dataset, reference

import thurstone_glm as tg


def products(correct, total=30):
    table = pd.DataFrame({"product": list("ABCDEFG")[: len(correct)], "correct": correct})
    return table.assign(wrong=total - table["correct"])


@pytest.fixture
def doses():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"dose": np.tile([1.0, 2, 3, 4], 6), "judge": np.repeat(range(6), 4)})
    table["correct"] = rng.binomial(20, tg.Triangle().inverse(0.9 + 0.5 * table["dose"]))
    return table.assign(wrong=20 - table["correct"])


def stock(formula, data, link=None, **options):
    return smf.glm(formula, data, family=sm.families.Binomial(link or tg.Triangle()), **options)


@pytest.mark.parametrize("case", reference("glm_cases"))
def test_reaches_the_global_maximum(case):
    fit = tg.glm(case["formula"], case["data"], case["protocol"]).fit()
    assert fit.converged
    assert fit.llf >= case["loglik"] - 1e-6
    correct = np.array(case["data"]["correct"])
    pc = tg.link(case["protocol"]).inverse(fit.model.exog @ fit.params)
    assert fit.llf == pytest.approx(
        binom.logpmf(correct, correct + case["data"]["wrong"], pc).sum()
    )
    assert fit.null_deviance >= fit.deviance - 1e-8


@pytest.mark.parametrize(
    ("protocol", "dprime", "se"),
    [
        ("3afc", 1.115907, 0.435915),
        ("triangle", 2.321377, 0.6510397),
        ("2afc", 0.6091404, 0.4734123),
    ],
)
def test_brockhoffs_single_tests(protocol, dprime, se):
    fit = tg.glm("correct + wrong ~ 1", products([10], 15), protocol).fit()
    assert_allclose([fit.params.iloc[0], fit.bse.iloc[0]], [dprime, se], atol=2e-5)


@pytest.mark.parametrize("case", reference("real_data")["glm"], ids=lambda case: case["file"])
def test_real_data(case):
    fit = tg.glm(case["formula"], dataset(case["file"]), case["protocol"]).fit()
    assert_allclose(fit.params, list(case["params"].values()), atol=1e-5)
    assert fit.llf == pytest.approx(case["loglik"], abs=1e-5)
    if "se" in case:
        assert_allclose(fit.bse, case["se"], atol=1e-5)


@pytest.mark.parametrize(
    "terms",
    [
        "product",
        "0 + product",
        "C(product, Sum)",
        "C(product, tg.Helmert)",
        "C(product, Treatment('B'))",
    ],
)
def test_a_product_below_chance_has_dprime_zero_under_every_coding(terms):
    fit = tg.glm(f"correct + wrong ~ {terms}", products([20, 9, 15]), "triangle").fit()
    assert_allclose(fit.predict(which="linear"), [2.321377, 0, 1.466263], atol=2e-5)
    table = tg.dprimes(fit, by="product")
    assert table.loc["B", ["dprime", "lower", "pd"]].tolist() == [0, 0, 0]
    assert table["se"].isna().tolist() == [False, True, False]


def test_floored_cells_of_a_regression_lie_as_near_zero_as_they_can():
    table = products([8, 9, 7, 22]).assign(dose=[1, 2, 3, 4])
    fit = tg.glm("correct + wrong ~ dose", table, "triangle").fit()
    assert_allclose(fit.predict(which="linear")[2:], [0, 2.696217], atol=1e-5)
    assert fit.profile_conf_int().loc["dose", "upper"] == np.inf


def test_a_regression_exactly_at_chance_is_flat_at_zero():
    fit = tg.glm(
        "correct + wrong ~ dose", products([10] * 4).assign(dose=range(4)), "triangle"
    ).fit()
    assert_allclose(fit.params, 0, atol=1e-6)
    assert fit.bse.isna().all()


def test_a_perfect_product_is_infinite_in_tables_and_finite_in_params():
    table = pd.concat(
        [products([20, 30, 15]).assign(site="x"), products([23, 30, 16]).assign(site="y")]
    )
    fit = tg.glm("correct + wrong ~ product + site", table, "triangle").fit()
    rest = tg.glm(
        "correct + wrong ~ product + site", table.query("product != 'B'"), "triangle"
    ).fit()
    assert np.isfinite(fit.params).all()
    assert_allclose(fit.bse[rest.params.index], rest.bse, rtol=1e-6)
    assert tg.dprimes(fit, "product").loc["B", ["dprime", "upper"]].tolist() == [np.inf, np.inf]
    assert "inf" in next(line for line in str(fit.summary()).splitlines() if "[T.B]" in line)


def test_a_signed_link_goes_to_minus_infinity():
    table = tg.dprimes(tg.glm("correct + wrong ~ product", products([0, 10]), "2afc").fit())
    assert table["dprime"].tolist() == [-np.inf, pytest.approx(-0.609140, abs=1e-5)]
    assert table.loc["A", "upper"] == pytest.approx(
        tg.TwoAFC()(1 - np.exp(-1.920729 / 30)), abs=1e-5
    )


def test_null_deviance_respects_the_floor_and_the_offset(doses):
    below = tg.glm("correct + wrong ~ product", products([5, 8]), "triangle").fit()
    assert below.null_deviance == pytest.approx(below.deviance)
    fit = tg.glm("correct + wrong ~ C(judge)", doses, "triangle", offset=doses["dose"] / 2).fit()
    null = tg.glm("correct + wrong ~ 1", doses, "triangle", offset=doses["dose"] / 2).fit()
    assert fit.null_deviance == pytest.approx(null.deviance)


def test_dispersion_counts_the_trials(doses):
    plain = tg.glm("correct + wrong ~ dose", doses, "triangle").fit()
    quasi = plain.model.fit(scale="X2")
    expected = 20 * plain.fittedvalues
    pearson = ((doses["correct"] - expected) ** 2 / (expected * (1 - expected / 20))).sum()
    assert quasi.scale == pytest.approx(pearson / 22)
    assert_allclose(quasi.bse, plain.bse * np.sqrt(quasi.scale))
    assert tg.anova(quasi)["statistic"].item() == pytest.approx(
        tg.anova(plain)["statistic"].item() / quasi.scale
    )
    slope = tg.Triangle().inverse_deriv(plain.predict(which="linear"))
    assert_allclose(plain.resid_working, (doses["correct"] / 20 - plain.fittedvalues) / slope)


@pytest.mark.parametrize("option", ["offset", "freq_weights", "var_weights"])
def test_offsets_and_weights_agree_with_statsmodels(doses, option):
    values = {option: (1 + doses["judge"].to_numpy() % 2) / (4 if option == "offset" else 1)}
    ours = tg.glm("correct + wrong ~ dose", doses, "triangle", **values).fit()
    theirs = stock("correct + wrong ~ dose", doses, **values).fit(tol=1e-13)
    for name in ("params", "bse", "llf", "df_resid", "deviance"):
        assert_allclose(getattr(ours, name), getattr(theirs, name), rtol=1e-5)


@pytest.mark.parametrize("cov_type", ["HC0", "cluster"])
def test_robust_covariances_agree_with_statsmodels(doses, cov_type):
    options = {
        "cov_type": cov_type,
        "cov_kwds": {"groups": doses["judge"]} if cov_type == "cluster" else None,
    }
    ours = tg.glm("correct + wrong ~ dose", doses, "triangle").fit(**options)
    theirs = stock("correct + wrong ~ dose", doses).fit(tol=1e-13, **options)
    assert_allclose(ours.cov_params(), theirs.cov_params(), rtol=1e-5)
    for fit in (ours, theirs):
        row = tg.estimable(fit, [0, 1]).iloc[0]
        assert (row["method"], row["se"]) == ("wald", pytest.approx(theirs.bse["dose"], rel=1e-5))


def test_robust_covariance_beside_a_floored_product_and_dropped_rows():
    table = pd.concat(
        [products([k, 7]).assign(judge=name) for k, name in [(20, "a"), (25, "b"), (18, "c")]]
    )
    table = pd.concat([table, pd.DataFrame({"product": ["A"], "judge": ["d"]})], ignore_index=True)
    fits = [
        tg.glm("correct + wrong ~ 0 + product", rows, "triangle").fit(
            cov_type="cluster", cov_kwds={"groups": rows["judge"], "use_correction": False}
        )
        for rows in (table, table.query("product == 'A'"))
    ]
    assert fits[0].bse.iloc[0] == pytest.approx(fits[1].bse.iloc[0])
    assert np.isnan(fits[0].bse.iloc[1])


def test_the_hosts_methods_work(doses):
    ours = tg.glm("correct + wrong ~ dose", doses, "triangle").fit()
    theirs = stock("correct + wrong ~ dose", doses).fit(tol=1e-13)
    assert isinstance(ours._results, GLMResults)
    new = pd.DataFrame({"dose": [1.5, 5]}, index=["low", "high"])
    for result in (
        lambda fit: fit.predict(new),
        lambda fit: fit.get_prediction(new).summary_frame(),
        lambda fit: fit.get_margeff().summary_frame(),
        lambda fit: fit.get_influence(observed=False).cooks_distance[0],
        lambda fit: fit.t_test("dose = 0.4").pvalue,
        lambda fit: fit.wald_test_terms(scalar=True).table["statistic"].astype(float),
        lambda fit: fit.model.fit_constrained("dose = 0.4").params,
        lambda fit: fit.model.hessian(fit.params),
        lambda fit: [fit.aic, fit.llnull, fit.pearson_chi2, fit.df_model],
    ):
        assert_allclose(result(ours), result(theirs), rtol=1e-4)
    assert ours.predict(new).index.tolist() == ["low", "high"]


def test_a_constrained_fit_finds_its_own_global_maximum():
    model = tg.glm("correct + wrong ~ 0 + product", products([20, 5, 22]), "triangle")
    fit = model.fit_constrained("product[A] = product[C]")
    assert_allclose(fit.params, np.array([1, 0, 1]) * tg.Triangle()(0.7), atol=1e-6)
    assert fit.df_resid == 1
    assert fit.refit(np.array([20, 5, 22])).params.tolist() == pytest.approx(fit.params.tolist())


def test_arrays_give_what_the_formula_gives(doses):
    expected = tg.glm("correct + wrong ~ dose", doses, "triangle").fit().params
    exog = np.column_stack([np.ones(24), doses["dose"]])
    for model in (
        tg.ThurstoneGLM(doses[["correct", "wrong"]].to_numpy(), exog, tg.Triangle()),
        tg.ThurstoneGLM(doses["correct"], sm.add_constant(doses[["dose"]]), "triangle", total=20),
    ):
        assert_allclose(model.fit().params, expected)
    assert len(tg.dprimes(model.fit())) == 4


def test_a_fit_that_stops_short_says_so(doses):
    with pytest.warns(ConvergenceWarning, match="did not converge") as caught:
        fit = tg.glm("correct + wrong ~ dose", doses, "triangle").fit(maxiter=0)
    assert caught[0].filename == __file__
    assert not fit.converged
    assert "did not converge" in str(fit.summary())


def test_pickles_outside_the_formulas_scope():
    def fitted():
        coding = tg.Baseline("B")  # noqa: F841
        formula = "correct + wrong ~ C(product, coding) + np.log(dose)"
        table = pd.concat([products([20, 19, 25]).assign(dose=dose) for dose in (1, 2)])
        return tg.glm(formula, table, "triangle").fit()

    fit = fitted()
    loaded = pickle.loads(pickle.dumps(fit))
    new = {"product": ["C"], "dose": [3]}
    assert loaded.predict(new).item() == fit.predict(new).item()
    pd.testing.assert_frame_equal(tg.pairwise(loaded, "product"), tg.pairwise(fit, "product"))


def test_each_odour_test_has_a_dprime():
    table = tg.dprimes(
        tg.glm("response ~ C(test)", dataset("odour_triangles.csv"), "triangle").fit()
    )
    assert (len(table), (table["dprime"] == 0).sum()) == (264, 33)
    assert (table["lower"] <= table["dprime"]).all()
    assert (table["dprime"] <= table["upper"]).all()


def test_the_hosts_tests_have_no_standard_error_at_chance():
    fit = tg.glm("correct + wrong ~ product", products([20, 9, 15]), "triangle").fit(tol=1e-10)
    assert_allclose(fit.t_test(np.eye(3)).sd, fit.bse)
    assert np.isnan(fit.bse.iloc[1])
    assert fit.wald_test("product[T.C] = 0", scalar=True).pvalue == pytest.approx(
        fit.pvalues.iloc[2]
    )


def test_a_regularized_fit_does_not_stick_at_zero(doses):
    model = tg.glm("correct + wrong ~ dose", doses, "triangle")
    assert_allclose(model.fit_regularized(alpha=1e-8).params, model.fit().params, atol=1e-3)


def test_predictions_use_the_offset_column(doses):
    table = doses.assign(shift=doses["judge"] / 10)
    fit = tg.glm("correct + wrong ~ dose", table, "triangle", offset="shift").fit()
    assert_allclose(fit.predict(table), fit.fittedvalues)
    assert fit.predict(table.iloc[-1]).item() == pytest.approx(fit.fittedvalues.iloc[-1])
    with pytest.raises(ValueError, match="'shift'"):
        fit.predict(doses)


def test_a_cell_without_data_is_not_predicted():
    table = products([20, 22, 25]).assign(a=list("AAB"), b=list("uvu"))
    fit = tg.glm("correct + wrong ~ a * b", table, "triangle").fit()
    assert_allclose(fit.predict({"a": ["B", "B"], "b": ["u", "v"]}), [25 / 30, np.nan])


def test_saves_without_the_hosts_data(doses, tmp_path):
    fit = tg.glm("correct + wrong ~ dose", doses, "triangle").fit()
    limits = fit.profile_conf_int(alpha=0.1)
    fit.save(tmp_path / "fit.pickle", remove_data=True)
    assert_allclose(sm.load(tmp_path / "fit.pickle").profile_conf_int(0.9), limits)


def test_the_summary_has_the_likelihoods_figures_where_wald_has_none():
    fit = tg.glm("correct + wrong ~ product", products([22, 8]), "triangle").fit()
    row = fit.summary().tables[1].data[2]
    assert [float(cell) for cell in row[4:]] == [0.0, -3.688, -1.119]
