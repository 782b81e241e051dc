"""What a GLM inherits from statsmodels, under constraints, weights and robust covariances."""

import pickle

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from matplotlib.figure import Figure
from numpy.testing import assert_allclose

import thurstone_glm as tg

FORMULA = "correct + wrong ~ product + x"


@pytest.fixture
def panel():
    rng = np.random.default_rng(5)
    table = pd.DataFrame({"product": list("ABC") * 6, "judge": np.repeat(range(6), 3)})
    table = table.assign(x=rng.uniform(0, 2, 18), n=rng.integers(15, 60, 18))
    truth = tg.Triangle().inverse(1.4 + 0.5 * table["x"] + rng.normal(0, 0.3, 18))
    table["correct"] = rng.binomial(table["n"], truth)
    return table.assign(wrong=table["n"] - table["correct"], times=rng.integers(1, 4, 18))


def model(table, formula=FORMULA, **options):
    return tg.glm(formula, table, "triangle", **options)


def by_judge(table):
    return {"cov_type": "cluster", "cov_kwds": {"groups": table["judge"]}}


@pytest.mark.parametrize("cov_type", ["HC1", "HC2", "HC3"])
def test_sandwiches_have_their_small_sample_factors(panel, cov_type):
    plain = model(panel).fit()
    exog, params, pc = plain.model.exog, plain.params.to_numpy(), plain.mu
    slope, n = tg.Triangle().inverse_deriv(exog @ params), panel["n"].to_numpy()
    scores = (panel["correct"].to_numpy() - n * pc) * slope / (pc * (1 - pc))
    hat = n * slope**2 / (pc * (1 - pc)) * np.diag(exog @ plain.cov_params().to_numpy() @ exog.T)
    factor = {"HC1": 18 / 14, "HC2": 1 / (1 - hat), "HC3": 1 / (1 - hat) ** 2}[cov_type]
    bread = np.linalg.inv(plain.model.hessian(params))
    fit = pickle.loads(pickle.dumps(model(panel).fit(cov_type=cov_type)))
    assert_allclose(fit.cov_params(), bread @ (exog.T * scores**2 * factor) @ exog @ bread, 1e-6)
    repeated = panel.loc[panel.index.repeat(panel["times"])]
    weighted = model(panel, freq_weights="times").fit(cov_type=cov_type)
    assert_allclose(weighted.bse, model(repeated).fit(cov_type=cov_type).bse, 1e-6)


def test_constraints_and_aliases_count_in_sandwiches_and_leverages(panel):
    held = model(panel).fit_constrained("x = 0.3", **by_judge(panel))
    same = model(panel, "correct + wrong ~ product", offset=0.3 * panel["x"]).fit(**by_judge(panel))
    assert_allclose(held.bse, [*same.bse, 0], 1e-6)
    assert_allclose(held.get_hat_matrix_diag(), same.get_hat_matrix_diag(), 1e-6)
    aliased = model(panel, FORMULA + " + I(2 * x)").fit(**by_judge(panel))
    assert_allclose(aliased.bse[:3], model(panel).fit(**by_judge(panel)).bse[:3], 1e-6)


def test_sandwiches_without_residuals_are_refused(panel):
    with pytest.raises(ValueError, match="coefficient for every row"):
        model(panel[:3], "correct + wrong ~ product").fit(cov_type="HC0")
    with pytest.raises(ValueError, match="two clusters"):
        model(panel).fit(**by_judge(panel.assign(judge=1)))


@pytest.mark.parametrize("slope", [0, 0.3])
def test_anova_of_a_constrained_fit(panel, slope):
    held = model(panel).fit_constrained(f"x = {slope}")
    same = model(panel, "correct + wrong ~ product", offset=slope * panel["x"]).fit()
    pd.testing.assert_frame_equal(tg.anova(held), tg.anova(same))
    larger = model(panel).fit()
    assert_allclose(tg.anova(held, larger), tg.anova(same, larger), 1e-6)


def test_nesting_counts_offsets_and_constraints(panel):
    smaller, larger = model(panel, "correct + wrong ~ product").fit(), model(panel).fit()
    tied = model(panel).fit_constrained("product[T.B] = product[T.C], x = 0")
    assert tg.anova(tied, smaller)["statistic"].item() == pytest.approx(
        2 * (smaller.llf - tied.llf)
    )
    shifted = model(panel, "correct + wrong ~ product", offset=panel["times"]).fit()
    with pytest.raises(ValueError, match="an offset"):
        tg.anova(shifted, larger)


@pytest.mark.parametrize("slope", [0, 0.3])
def test_robust_fits_are_compared_by_their_covariance(panel, slope):
    smaller = model(panel, "correct + wrong ~ product", offset=slope * panel["x"])
    fits = smaller.fit(**by_judge(panel)), model(panel).fit(**by_judge(panel))
    expected = fits[1].t_test(f"x = {slope}").pvalue
    assert tg.anova(*fits)["pvalue"].item() == pytest.approx(expected)


def test_bic_counts_repeated_rows(panel):
    formulas = "correct + wrong ~ product", FORMULA
    fits = [model(panel, formula, freq_weights="times").fit() for formula in formulas]
    assert_allclose(tg.anova(*fits).iloc[0][["bic_smaller", "bic"]], [fit.bic for fit in fits])


def test_weights_that_count_trials_are_simulated(panel):
    counts = model(panel).fit()
    shares = model(panel, "I(correct / n) ~ product + x", var_weights="n").fit()
    pd.testing.assert_frame_equal(shares.simulate(3, rng=1), counts.simulate(3, rng=1))
    assert_allclose(*(tg.bootstrap(fit, n_boot=5, rng=1).draws for fit in (shares, counts)), 1e-6)
    with pytest.raises(ValueError, match="whole trials"):
        model(panel, var_weights="x").fit().simulate()


def test_a_bootstrap_would_lose_the_extra_variation(panel):
    for options in ({"scale": "X2"}, by_judge(panel)):
        with pytest.raises(ValueError, match="betabin"):
            tg.bootstrap(model(panel).fit(**options))


def test_the_distribution_of_counts(panel):
    fit = model(panel).fit()
    assert_allclose(fit.get_distribution().mean(), fit.fittedvalues)
    assert_allclose(fit.get_distribution(panel[:2], n_trials=10).mean(), 10 * fit.mu[:2])


def test_a_lasso_is_refitted_without_its_zeros(panel):
    fit = model(panel).fit_regularized(alpha=np.array([0, 0, 0, 99.0]), refit=True, cnvrg_tol=1e-4)
    assert_allclose(fit.params, [*model(panel, "correct + wrong ~ product").fit().params, 0], 1e-6)


def test_diagnostics_of_counts_at_chance(panel):
    axes = Figure().subplots()
    model(panel).fit().plot_added_variable("x", ax=axes)
    assert axes.get_ylabel() == "correct residuals"
    floored = panel["product"] == "C"
    panel.loc[floored, "correct"] = 3
    measures = model(panel, "correct + wrong ~ product").fit().get_influence().summary_frame()
    assert (measures["dffits_internal"].isna() == floored).all()


def test_inference_from_a_stock_sandwich_keeps_its_errors(panel):
    fit = smf.glm(FORMULA, panel, family=sm.families.Binomial(tg.Triangle())).fit(cov_type="HC3")
    assert_allclose(tg.estimable(fit, np.eye(4))["se"], fit.bse, 1e-5)


def test_two_ways_of_clusters_may_be_text_and_lose_rows(panel):
    panel = panel.assign(x=panel["x"].mask(panel.index == 4), day=np.arange(18) % 4)
    groups = panel[["judge", "day"]]
    fit = model(panel).fit(cov_type="cluster", cov_kwds={"groups": groups.astype(str)})
    stock = smf.glm(FORMULA, panel.dropna(), family=sm.families.Binomial(tg.Triangle()))
    clusters = {"groups": groups.drop(4).to_numpy()}
    expected = stock.fit(tol=1e-12, cov_type="cluster", cov_kwds=clusters)
    assert_allclose(fit.cov_params(), expected.cov_params(), 1e-5)


def test_the_average_prediction_of_new_rows(panel):
    stock = smf.glm(FORMULA, panel, family=sm.families.Binomial(tg.Triangle())).fit(tol=1e-12)
    found, expected = (
        fit.get_prediction(panel[:4], which="mean", average=True).summary_frame()
        for fit in (model(panel).fit(), stock)
    )
    assert_allclose(found, expected, 1e-5)


def test_text_for_a_covariate_is_refused_in_new_rows(panel):
    with pytest.raises(ValueError, match="'x' of the new data must hold numbers"):
        model(panel).fit().predict({"product": ["A"], "x": ["1,5"]})
