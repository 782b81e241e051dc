"""What a mixed model's results offer, its array interface and its errors."""

import pickle

import numpy as np
import pandas as pd
import pytest
from panels import INTERCEPT, grid_posterior, simulate
from scipy.special import softmax
from scipy.stats import binom, chi2, norm

import thurstone_glm as tg

PANEL = simulate(0, products=2, judges=20, mean=2, sd=1.5)


@pytest.fixture(scope="module")
def fit():
    return tg.glmm(INTERCEPT, PANEL, "triangle").fit()


def test_each_judge_has_the_exact_posterior_widened_by_the_parameters_doubt(fit):
    eta, sd = fit.predict(effects="median", which="linear"), np.sqrt(fit.cov_re.iloc[0, 0])
    effects, heights = grid_posterior(PANEL, "triangle", eta, sd, 16_001)
    weights = softmax(heights, axis=1)
    lower, median, upper = (
        np.maximum(eta.mean() + effects[(weights.cumsum(axis=1) < share).sum(axis=1)], 0)
        for share in (0.025, 0.5, 0.975)
    )
    table = fit.individual_dprimes()
    assert fit.random_effects["judge"]["Intercept"].to_numpy() == pytest.approx(weights @ effects)
    assert table["dprime"].to_numpy() == pytest.approx(median, abs=2e-3)
    assert (table["upper"] > upper - 2e-3).all()
    assert (table["lower"] < lower + 2e-3).all()
    by_product = fit.individual_dprimes("product")["dprime"].unstack()
    assert (by_product["B"] - by_product["A"]).median() == pytest.approx(fit.fe_params.iloc[1])


@pytest.mark.parametrize(("seed", "sd", "alike"), [(3, 0.0, True), (0, 0.7, False)])
def test_judges_limits_are_near_those_of_a_posterior_over_the_mean_and_sd(seed, sd, alike):
    panel = simulate(seed, "3afc", products=1, judges=12, mean=1, sd=sd)
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge)", panel, "3afc").fit()
    assert (fit.cov_re.iloc[0, 0] == 0) == alike

    dprime = np.linspace(-4, 7, 1101)
    pc = tg.ThreeAFC().inverse(dprime)
    own = binom.pmf(panel[["correct"]].to_numpy(), 12, pc)
    means, sds = np.meshgrid(np.linspace(-0.5, 2.5, 31), np.arange(0.02, 2.5, 0.04))
    priors = norm.pdf(dprime, means.reshape(-1, 1), sds.reshape(-1, 1))
    evidence = own @ priors.T
    shares = np.cumsum(own * (evidence.prod(axis=0) / evidence @ priors), axis=1)
    expected = [dprime[(shares < p * shares[:, -1:]).sum(axis=1)] for p in (0.025, 0.975)]
    limits = fit.individual_dprimes()[["lower", "upper"]].to_numpy()
    assert (abs(limits.T - expected) < 0.1 * np.diff(expected, axis=0)).all()


def test_judges_in_a_panel_at_chance_are_not_held_to_the_panels_limit():
    panel = simulate(0, products=1, judges=30).assign(correct=4, wrong=8)
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge)", panel, "triangle").fit()
    alone = tg.discrim(4, 12, "triangle")
    assert fit.individual_dprimes()["upper"].to_numpy() == pytest.approx(alone.upper)


def test_a_not_a_judges_are_measured_from_the_reference():
    panel = simulate(1, "anota", products=2, mean=-0.2, extra=0.5, trials=30)
    fit = tg.glmm("correct + wrong ~ product + (product | judge)", panel, "anota").fit()
    table = fit.individual_dprimes("product", reference="A")
    slope, sd = fit.fe_params.iloc[1], np.sqrt(fit.cov_re.iloc[1, 1])
    expected = slope + fit.random_effects["judge"]["product[T.B]"]
    assert table["dprime"].to_numpy() == pytest.approx(expected)
    assert fit.share_discriminating("product", reference="A")["B"] == pytest.approx(
        norm.cdf(slope / sd)
    )
    assert fit.correlations()["correlation"].iloc[0] == pytest.approx(
        fit.cov_re.iloc[0, 1] / sd / np.sqrt(fit.cov_re.iloc[0, 0])
    )
    with pytest.raises(ValueError, match="reference="):
        fit.individual_dprimes()


def test_a_nested_judge_keeps_the_effect_of_the_site():
    panel = simulate(2, "3afc", products=1, judges=24, trials=40).eval("site = judge // 4")
    panel["correct"] -= 6 * (panel["site"] % 2) * (panel["correct"] > 6)
    fit = tg.glmm("correct ~ 1 + (1 | site/judge)", panel, "3afc", total=40).fit()
    judges = fit.individual_dprimes(group="site:judge")["dprime"]
    assert judges.to_numpy() == pytest.approx(fit.predict(panel, which="linear"))
    assert judges.index.names == ["site", "judge"]


def test_share_and_predictions(fit):
    eta, sd = fit.fe_params.cumsum().to_numpy(), np.sqrt(fit.cov_re.iloc[0, 0])
    shares = fit.share_discriminating("product", dprime0=1)
    assert shares.to_numpy() == pytest.approx(norm.cdf((eta - 1) / sd))

    pc = tg.Triangle().inverse
    population = [norm(mean, sd).expect(pc, lb=-8, ub=12, points=[0]) for mean in eta]
    own = pc(eta[0] + fit.random_effects["judge"].loc[3, "Intercept"])
    new = pd.DataFrame({"product": ["A", "B", None], "judge": [3, None, 3]}, index=[7, 8, 9])
    assert fit.predict(new).tolist() == pytest.approx([own, population[1], np.nan], nan_ok=True)
    assert fit.predict(new, effects="population")[:2].tolist() == pytest.approx(population)
    assert fit.predict(new, effects="median")[:2].tolist() == pytest.approx(pc(eta))
    assert fit.predict({"product": "A"})[0] == pytest.approx(population[0])
    pd.testing.assert_series_equal(fit.predict(PANEL), fit.fittedvalues)
    with pytest.raises(ValueError, match="Unknown level of 'judge'"):
        fit.predict({"product": "A", "judge": 99})


def test_simulation_draws_new_judges(fit):
    draws = fit.simulate(200, rng=0)
    assert draws.equals(fit.simulate(200, rng=0))
    expected = fit.predict(effects="population").mean()
    assert draws.to_numpy().mean() / 12 == pytest.approx(expected, abs=0.01)
    assert np.corrcoef(draws.iloc[:3])[0, 1] > 0.3 > abs(np.corrcoef(draws.iloc[:3])[0, 2])
    assert fit.refit(PANEL["correct"].to_numpy()).llf == pytest.approx(fit.llf)


def test_pooling_table_and_variance_test(fit):
    pooled = tg.glm("correct + wrong ~ product", PANEL, "triangle").fit()
    unpooled = tg.glm("correct + wrong ~ product + C(judge)", PANEL, "triangle").fit()
    table, test = fit.compare_pooling(), fit.variance_test().iloc[0]
    assert table["llf"].tolist() == pytest.approx([pooled.llf, unpooled.llf, fit.llf])
    assert table["aic"].tolist() == pytest.approx([pooled.aic, unpooled.aic, fit.aic])
    assert test["pvalue"] == pytest.approx(chi2.sf(2 * (fit.llf - pooled.llf), 1) / 2)
    assert tg.anova(pooled, fit)["pvalue"].iloc[0] == pytest.approx(test["pvalue"])


def test_each_variance_is_tested_and_profiled_whatever_its_place():
    panel = simulate(3, "3afc", products=2, extra=0.8, trials=20)

    def fitted(random):
        return tg.glmm(f"correct + wrong ~ dose + {random}", panel, "3afc").fit("laplace")

    fit, smaller = fitted("(dose | judge)"), fitted("(1 | judge)")
    test, gain = fit.variance_test().iloc[1], 2 * (fit.llf - smaller.llf)
    assert test["pvalue"] == pytest.approx(chi2.sf(gain, [1, 2]).mean(), rel=1e-4)
    panel["one"] = 1.0
    limits, swapped = (
        each.variance_components()[["sd", "lower", "upper"]].to_numpy()
        for each in (fit, fitted("(0 + dose + one | judge)"))
    )
    assert limits == pytest.approx(swapped[::-1], abs=1e-3)


def test_fits_by_different_methods_are_compared_by_one():
    panel = simulate(4, "2afc", sessions=4, trials=1, sd=1.5, judges=40)
    smaller = tg.glmm(INTERCEPT, panel, "2afc").fit()
    larger = tg.glmm(f"{INTERCEPT} + (1 | session)", panel, "2afc").fit()
    expected = larger.variance_test()["pvalue"].iloc[1]
    assert tg.anova(smaller, larger)["pvalue"].iloc[0] == pytest.approx(expected, abs=1e-3)


def test_arrays_give_what_the_formula_gives():
    panel = simulate(5, "3afc", sessions=3, extra=0.5)
    exog = np.column_stack([np.ones(len(panel)), panel["dose"]])
    groups = panel[["judge", "session"]]
    counts = panel[["correct", "wrong"]].to_numpy()
    fit = tg.ThurstoneGLMM(counts, exog, "3afc", groups, exog_re=exog, correlated=False).fit()
    twin = tg.glmm("correct + wrong ~ dose + (dose || judge) + (1 | session)", panel, "3afc").fit()
    assert fit.llf == pytest.approx(twin.llf)
    assert fit.predict(exog, groups=groups, exog_re=exog).to_numpy() == pytest.approx(
        twin.predict()
    )
    assert tg.dprimes(fit, conf_int=None)["dprime"].to_numpy() == pytest.approx(
        twin.fe_params @ exog[[0, 3, 6]].T
    )


def test_offsets_dropped_rows_and_pickles(fit):
    table = pd.concat([PANEL, PANEL[:1].assign(judge=np.nan)], ignore_index=True).assign(step=0.5)
    before = table.copy()
    shifted = tg.glmm(INTERCEPT, table, "triangle", offset="step").fit()
    assert table.equals(before)
    assert shifted.dropped.to_dict() == {40: "missing judge"}
    assert shifted.fe_params.to_numpy() == pytest.approx(fit.fe_params - [0.5, 0])
    loaded = pickle.loads(pickle.dumps(shifted))
    assert loaded.predict(PANEL, offset=0.5).to_numpy() == pytest.approx(fit.predict())
    assert "Dropped 1 row" in str(loaded)
    assert tg.dprimes(pickle.loads(pickle.dumps(fit))).equals(tg.dprimes(fit))


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("correct + wrong ~ product + (1 | jugde)", "Did you mean 'judge'"),
        ("correct + wrong ~ product + (1 | session)", "single group"),
        ("hit ~ product + (1 | judge:product)", "one trial"),
        ("correct + wrong ~ product", "no random term"),
        ("correct + wrong ~ (1 | judge) + (dose | judge)", "two terms"),
        ("correct + wrong ~ (I(judge % 2) | judge)", "not vary within"),
        ("correct + wrong ~ (dose + I(2 * dose) | judge)", "combination of the others"),
    ],
)
def test_errors_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        tg.glmm(formula, PANEL.eval("hit = correct > 6"), "triangle")


def test_methods_are_checked():
    model = tg.glmm("correct + wrong ~ (product | judge)", simulate(0, products=5), "triangle")
    with pytest.raises(ValueError, match='Use method="auto"'):
        model.fit("quadrature")
    with pytest.raises(ValueError, match="Did you mean 'laplace'"):
        model.fit("lapalce")


def test_contrasts_of_coefficients_are_the_coefficients_at_the_floor_too():
    table = {
        "judge": list(range(6)) * 2,
        "product": ["A"] * 6 + ["B"] * 6,
        "correct": [20, 25, 14, 27, 18, 29, 9, 10, 8, 12, 9, 17],
    }
    fit = tg.glmm("correct ~ product + (1 | judge)", table, "triangle", total=30).fit()
    rows = tg.estimable(fit, np.eye(2))
    assert fit.fe_params.sum() < 0
    np.testing.assert_allclose(rows["estimate"], fit.fe_params)
    np.testing.assert_allclose(rows[["lower", "upper"]], fit.profile_conf_int())


def test_limits_are_not_nan_where_the_median_judge_guesses_at_both_products():
    digits = (
        "24167587566865685674658754798746478835375347966766c865976775"
        "768557676785744659568587566753663556467379888797635966454766"
    )
    table = {"judge": np.repeat(range(60), 2), "product": ["A", "B"] * 60}
    table["correct"] = [int(digit, 16) for digit in digits]
    fit = tg.glmm("correct ~ product + (1 | judge)", table, "duotrio", total=12).fit()
    assert tg.dprimes(fit)["upper"].tolist() == [0, 0]
    assert tg.pairwise(fit, "product")[["estimate", "lower", "upper"]].iloc[0].tolist() == [0, 0, 0]


def test_predictions_use_the_offset_column():
    table = {"judge": list(range(6)) * 2, "shift": [0.0] * 6 + [0.8] * 6}
    table["correct"] = [14, 20, 12, 23, 16, 25, 19, 24, 15, 27, 22, 28]
    fit = tg.glmm("correct ~ 1 + (1 | judge)", table, "triangle", total=30, offset="shift").fit()
    np.testing.assert_allclose(fit.predict(table), fit.predict())
    with pytest.raises(ValueError, match="'shift'"):
        fit.predict({"judge": [0]})
    with pytest.raises(ValueError, match="goes with new rows"):
        fit.predict(offset=1)


def test_new_rows_name_their_judge_in_any_case(fit):
    new = PANEL[:4].rename(columns=str.upper)
    assert fit.predict(new).to_numpy() == pytest.approx(fit.fittedvalues[:4])
    assert len(fit.individual_dprimes("Product")) == len(PANEL)
    with pytest.raises(ValueError, match="columns of the new data"):
        fit.predict({"product": ["A"]}, groups=[3])


def test_the_summary_has_likelihood_intervals_on_request(fit):
    lower = fit.profile_conf_int(0.9)["lower"].iloc[1], fit.variance_components(0.9)["lower"][0]
    assert all(f"{limit:.4f}" in str(fit.summary(0.9)) for limit in lower)


def test_groups_from_arrays_are_not_a_columns_name():
    with pytest.raises(ValueError, match="each row's group"):
        tg.ThurstoneGLMM(PANEL["correct"], np.ones(len(PANEL)), "triangle", "judge", total=12)
