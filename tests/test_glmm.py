"""The mixed model's estimates, against references and independent integrals."""

import numpy as np
import pandas as pd
import pytest
from panels import INTERCEPT, grid_llf, simulate
from scipy.optimize import minimize, minimize_scalar
from scipy.special import log_softmax, logsumexp, softmax
from scipy.stats import binom, chi2, norm
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from support import dataset, reference

import thurstone_glm as tg
from thurstone_glm.models.glmm.integration.laplace import Laplace, MatchedMoments
from thurstone_glm.models.glmm.integration.lattice import Lattice
from thurstone_glm.models.glmm.integration.methods import likelihood_of
from thurstone_glm.models.glmm.integration.quadrature import Quadrature
from thurstone_glm.models.glmm.integration.smoothing import smoothed_rows
from thurstone_glm.models.glmm.integration.sparse import Layout, Precision


def sds(fit):
    return fit.variance_components(None)["sd"].to_numpy()


@pytest.mark.parametrize("case", reference("glmm_cases"), ids=lambda case: case["protocol"])
def test_reference_panels(case):
    fit = tg.glmm(case["formula"], case["data"], case["protocol"]).fit()
    assert fit.llf == pytest.approx(case["loglik"], abs=1e-5)
    assert fit.fe_params.to_numpy() == pytest.approx(case["fixed"], rel=1e-3, abs=1e-4)
    assert sds(fit)[0] == pytest.approx(case["sd"], rel=1e-3, abs=0)


@pytest.mark.parametrize("case", reference("real_data")["glmm"], ids=lambda case: case["formula"])
def test_real_data(case):
    fit = tg.glmm(case["formula"], dataset(case["file"]), case["protocol"]).fit()
    expected = [sd for group in case["sd"].values() for sd in group.values()]
    assert fit.llf == pytest.approx(case["loglik_bernoulli"], abs=1e-3)
    assert fit.fe_params.to_numpy() == pytest.approx(list(case["fixed"].values()), abs=1e-4)
    assert sds(fit) == pytest.approx(expected, abs=1e-3)
    if "se" in case:
        assert fit.bse_fe.to_numpy() == pytest.approx(case["se"], abs=1e-3)


def test_odour_triangles_with_crossed_tests():
    formula = "response ~ overlap + (1 | subject) + (1 | test)"
    fit = tg.glmm(formula, dataset("odour_triangles.csv"), "triangle").fit()
    assert fit.converged
    assert fit.llf > -4512.607897 + 50
    assert 0.3 < sds(fit)[0] < sds(fit)[1] < 1


def test_brockhoffs_pql():
    trials = pd.DataFrame({"judge": np.repeat(range(5), 3)})
    trials["correct"] = np.arange(15) % 3 < np.repeat([0, 2, 2, 3, 3], 3)
    fit = tg.glmm("correct ~ 1 + (1 | judge)", trials, "2afc").fit(method="pql")
    assert fit.fe_params.iloc[0] == pytest.approx(0.7761957, abs=2e-5)
    assert fit.bse_fe.iloc[0] == pytest.approx(0.8395696, abs=2e-5)
    assert np.sqrt(fit.scale) == pytest.approx(0.7879, abs=1e-4)
    assert tg.estimable(fit, [1])["method"].iloc[0] == "wald"
    with pytest.raises(ValueError, match="no likelihood"):
        fit.variance_test()


@pytest.mark.parametrize("random", ["(1 | judge)", "(1 | judge) + (1 | session)"])
def test_pql_lands_near_the_likelihood_under_a_floor(random):
    model = tg.glmm(f"correct + wrong ~ product + {random}", simulate(0, sessions=4), "triangle")
    quasi, fit = model.fit("pql"), model.fit()
    assert (abs(quasi.fe_params - fit.fe_params) < fit.bse_fe).all()


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("triangle", {"mean": 0.2, "sd": 1.5}),
        ("triangle", {"mean": 0.5, "trials": 5000}),
        ("duotrio", {"mean": 0, "sd": 8, "trials": 200}),
        ("tetrad", {"products": 14, "trials": 1, "mean": -1}),
        ("3afc", {"sd": 4, "trials": 3}),
        (tg.TwoAFC(signed=False), {"mean": 0.2, "trials": 400}),
    ],
)
def test_one_intercept_is_integrated_exactly(protocol, options):
    panel = simulate(1, protocol, judges=12, **options)
    fit = tg.glmm("correct + wrong ~ dose + (1 | judge)", panel, protocol).fit()

    def llf(point):
        return grid_llf(panel, protocol, point[0] + point[1] * panel["dose"], point[2], 20_001)

    point = np.append(fit.fe_params, sds(fit))
    assert fit.llf == pytest.approx(llf(point), abs=2e-4)
    assert all(llf(point + step) < fit.llf + 2e-4 for step in np.r_[np.eye(3), -np.eye(3)] / 50)


@pytest.mark.parametrize("protocol", ["triangle", "3afc", tg.TwoAFC(signed=False)])
@pytest.mark.parametrize(
    ("random", "method"),
    [
        ("(1 | judge)", "quadrature"),
        ("(dose | judge)", "quadrature"),
        ("(1 | judge/session)", "quadrature"),
        ("(dose | judge) + (1 | session)", "quadrature"),
        ("(1 | judge) + (dose | session)", "quadrature"),
        ("(dose | judge) + (1 | session) + (1 | judge:session)", "laplace"),
    ],
)
def test_derivatives_are_those_of_the_likelihood(protocol, random, method):
    panel = simulate(2, protocol, judges=5, sessions=3, trials=4, extra=0.7)
    structure = tg.glmm(f"correct + wrong ~ dose + {random}", panel, protocol).structure
    point = np.append([1.6, 1.2], np.linspace(0.6, 0.3, structure.panel.free[0].size))
    likelihood = likelihood_of(structure.panel, method, point)
    direction = np.random.default_rng(0).normal(size=point.size)
    value, gradient, curvature = likelihood.evaluate(point + np.outer([0, 1e-3, -1e-3], direction))
    assert (value[1] - value[2]) / 2e-3 == pytest.approx(gradient[0] @ direction, abs=0.02)
    if likelihood.exact_curvature:
        # On a grid, the step in the curvature at a sharp kink is spread over the nodes beside it.
        spread = protocol == tg.TwoAFC(signed=False) and random != "(1 | judge)"
        step, share = 1e-3, 0.03 if spread else 0.01
        above, below = likelihood.evaluate(point + np.outer([step, -step], direction)).gradient
        change = (below - above) / (2 * step)
        assert change == pytest.approx(curvature[0] @ direction, abs=share * abs(change).max())


def plane_llf(panel, protocol, eta, loadings, inner):
    """A dense grid over two effects; the second is drawn afresh for each `inner` group."""
    grid = np.linspace(-5, 5, 61)
    prior = norm.logpdf(grid) - logsumexp(norm.logpdf(grid))
    eta = eta[:, None, None] + loadings[:, :1, None] * grid[:, None] + loadings[:, 1:, None] * grid
    logs = tg.link(protocol).log_probabilities(eta, 0)[0]
    correct, wrong = panel["correct"].to_numpy(), panel["wrong"].to_numpy()
    rows = logs[0] * correct[:, None, None] + logs[1] * wrong[:, None, None]
    judges = np.zeros((panel["judge"].nunique(), grid.size))
    for (judge, *_), members in panel.groupby(["judge", inner], sort=False).indices.items():
        judges[judge] += logsumexp(rows[members].sum(axis=0) + prior, axis=1)
    constant = binom.logpmf(correct, correct + wrong, 0.5) + (correct + wrong) * np.log(2)
    return logsumexp(judges + prior, axis=1).sum() + constant.sum()


@pytest.mark.parametrize("method", ["auto", "quadrature", "laplace"])
def test_slopes_under_a_floor_match_a_dense_grid(method):
    panel = simulate(3, products=2, mean=1, extra=0.8).assign(whole=0)
    fit = tg.glmm("correct + wrong ~ dose + (dose | judge)", panel, "triangle").fit(method)
    exog = np.column_stack([np.ones(len(panel)), panel["dose"]])
    values, vectors = np.linalg.eigh(fit.cov_re)
    loadings = exog @ vectors * np.sqrt(np.maximum(values, 0))
    exact = plane_llf(panel, "triangle", exog @ fit.fe_params.to_numpy(), loadings, "whole")
    assert fit.llf == pytest.approx(exact, abs=5e-3)


def test_nested_groups_match_a_dense_grid_and_laplace_is_corrected():
    panel = simulate(4, products=2, sessions=3, mean=1, sd=1.1, extra=0.6)
    model = tg.glmm("correct + wrong ~ 1 + (1 | judge/session)", panel, "triangle")
    fit, laplace = model.fit(), model.fit("laplace")
    eta, loadings = np.full(len(panel), fit.fe_params.iloc[0]), np.tile(sds(fit), (len(panel), 1))
    assert fit.method == "quadrature"
    assert fit.llf == pytest.approx(
        plane_llf(panel, "triangle", eta, loadings, "session"), abs=5e-3
    )
    assert (abs(laplace.fe_params - fit.fe_params) < 0.1 * fit.bse_fe).all()


def test_sparse_algebra_matches_dense():
    rng = np.random.default_rng(0)
    table = simulate(0, judges=6, sessions=4).eval("site = judge // 2")
    formula = "(dose | session) + (1 | site) + (dose | judge) + (1 | judge:product)"
    panel = tg.glmm(f"correct + wrong ~ dose + {formula}", table, "3afc").structure.panel
    loadings, weights = rng.normal(size=panel.effects.shape), rng.random(panel.cell.size)
    places = np.column_stack([panel.codes[g] * 99 + e for e, g in enumerate(panel.owner)])
    places = np.unique(places, return_inverse=True)[1].reshape(places.shape)
    dense = np.zeros((len(places), places.max() + 1))
    np.put_along_axis(dense, places, loadings, axis=1)
    inverse = np.linalg.inv(np.eye(dense.shape[1]) + dense.T * weights @ dense)

    precision, values = Precision(Layout(panel), loadings, weights), rng.normal(size=len(places))
    assert len(precision.layout.tiers) == 3
    assert precision.log_determinant == pytest.approx(-np.linalg.slogdet(inverse)[1])
    assert precision.solve(values) == pytest.approx((inverse @ dense.T @ values)[places])
    assert precision.covariances() == pytest.approx(inverse[places[:, :, None], places[:, None]])
    expected = values @ np.linalg.solve(np.diag(1 / weights) + dense @ dense.T, values)
    assert precision.information(values[:, None]) == pytest.approx(expected)


def test_likelihood_limits_are_those_of_a_brute_force_profile():
    panel = simulate(5, products=1, judges=14, trials=20)
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge)", panel, "triangle").fit()

    def deviance(llf):
        return 2 * (fit.llf + minimize_scalar(lambda x: -llf(x), bounds=(0, 5)).fun)

    for sd in fit.variance_components().loc[0, ["lower", "upper"]]:
        lost = deviance(lambda mean, sd=sd: grid_llf(panel, "triangle", mean, sd))
        assert lost == pytest.approx(chi2.ppf(0.95, 1), abs=2e-3)
    # A balanced panel of 14 is judged as by t on 13 df.
    for mean in tg.dprimes(fit).iloc[0][["lower", "upper"]]:
        lost = deviance(lambda sd, mean=mean: grid_llf(panel, "triangle", mean, sd))
        assert lost == pytest.approx(14 * np.log1p(2.160369**2 / 13), abs=2e-3)


@pytest.mark.parametrize(("judges", "factor"), [(20, 1), (10, 1.1)])
def test_a_contrast_within_judges_is_tested_by_chi_square(judges, factor):
    panel = simulate(6, "3afc", products=2, judges=judges)
    fit = tg.glmm(INTERCEPT, panel, "3afc").fit()
    null = minimize(lambda point: -grid_llf(panel, "3afc", *point), [1, 1])
    expected = chi2.sf(2 * (fit.llf + null.fun) / factor, 1)
    assert tg.pairwise(fit, "product")["pvalue"].iloc[0] == pytest.approx(expected, rel=1e-3)
    assert tg.anova(fit)["pvalue"].iloc[0] == pytest.approx(expected, rel=1e-3)


@pytest.mark.parametrize("spread", [0, 1, 4])
def test_a_contrast_between_judges_has_their_df_even_at_an_sd_of_0(spread):
    judge = np.arange(10)
    panel = {"judge": judge, "half": judge % 2, "correct": 15 + spread * (judge // 2 - 2)}
    fit = tg.glmm("correct ~ C(half) + (1 | judge)", panel, "triangle", total=24).fit()
    assert (sds(fit)[0] == 0) == (spread < 4)
    assert tg.pairwise(fit, "half")["df"].iloc[0] == pytest.approx(8, abs=0.01)


def test_a_contrast_between_judges_keeps_their_df_if_half_never_miss():
    judge = np.arange(10)
    panel = {"judge": judge, "half": judge % 2, "correct": [8, 12, 12, 12, 11, 12, 5, 12, 11, 12]}
    fit = tg.glmm("correct ~ C(half) + (1 | judge)", panel, "tetrad", total=12).fit()
    assert tg.pairwise(fit, "half")["df"].iloc[0] == pytest.approx(8, abs=0.01)


def test_the_correction_fades_where_crossed_effects_are_in_great_doubt():
    rng = np.random.default_rng(0)
    panel = simulate(0, judges=8, products=2, sessions=3, trials=3)
    panel["correct"] = np.where(panel["session"] == 0, 3, rng.binomial(3, 1 / 3, len(panel)))
    formula = "correct ~ 1 + (1 | judge) + (1 | session) + (1 | judge:product)"
    structure = tg.glmm(formula, panel, "tetrad", total=3).structure
    near, far = np.array([1.0, 1, 2, 2]), np.array([-40.0, 15, 40, 60])
    corrected = likelihood_of(structure.panel, "laplace", near).at(far)[0]
    assert corrected == pytest.approx(MatchedMoments(structure.panel).at(far)[0], abs=1e-3)


def test_products_at_chance_and_at_100_percent_for_every_judge():
    panel = simulate(7, products=4)
    panel.loc[panel["product"] == "A", ["correct", "wrong"]] = 3, 9
    panel.loc[panel["product"] == "D", ["correct", "wrong"]] = 12, 0
    fit = tg.glmm(INTERCEPT, panel, "triangle").fit()
    middle = tg.glmm(INTERCEPT, panel.query("product in ['B', 'C']"), "triangle").fit()
    table, pairs = tg.dprimes(fit, "product"), tg.pairwise(fit, "product")
    assert np.isfinite(fit.fe_params).all()
    assert table["dprime"].tolist() == pytest.approx([0, *tg.dprimes(middle)["dprime"], np.inf])
    assert table["se"].isna().tolist() == [True, False, False, True]
    assert table.loc["A", "lower"] == 0 < table.loc["A", "upper"] < 1
    assert 5 < table.loc["D", "lower"] < table.loc["D", "upper"] == np.inf
    assert pairs.loc["A - B", "estimate"] == pytest.approx(-table.loc["B", "dprime"])
    assert -3 < pairs.loc["A - B", "lower"] < pairs.loc["A - B", "upper"] < 0


@pytest.mark.parametrize("random", ["(1 | judge)", "(dose | judge)", "(1 | judge) + (1 | product)"])
@pytest.mark.parametrize(("correct", "dprime"), [(2, 0), (8, 2.321377), (12, np.inf)])
def test_judges_who_are_all_alike_have_no_variance(random, correct, dprime):
    panel = simulate(0, judges=6).assign(correct=correct, wrong=12 - correct)
    fit = tg.glmm(f"correct + wrong ~ 1 + {random}", panel, "triangle").fit()
    assert not sds(fit).any()
    assert fit.llf == pytest.approx(tg.glm("correct + wrong ~ 1", panel, "triangle").fit().llf)
    assert tg.dprimes(fit, conf_int=None)["dprime"].iloc[0] == pytest.approx(dprime)
    assert fit.individual_dprimes()["dprime"].to_numpy() == pytest.approx(dprime)
    assert "An sd of 0" in str(fit)


def test_judges_who_guess_or_never_miss_have_an_infinite_sd():
    panel = {"judge": range(10), "correct": [30] * 4 + [10] * 6}
    fit = tg.glmm("correct ~ 1 + (1 | judge)", panel, "triangle", total=30).fit()
    assert sds(fit)[0] == np.inf
    assert fit.share_discriminating() == pytest.approx(0.4, abs=0.05)
    judges, alone = fit.individual_dprimes(), tg.discrim(panel["correct"], 30, "triangle")
    for column in "dprime", "lower", "upper":
        assert judges[column].to_numpy() == pytest.approx(getattr(alone, column))


def from_digits(trials, products):
    """A panel from each product's counts, a hexadecimal digit a judge; "-" is missing."""
    rows = [
        (judge, product, 2**product, int(digit, 16))
        for product, digits in enumerate(products.split())
        for judge, digit in enumerate(digits)
        if digit != "-"
    ]
    panel = pd.DataFrame(rows, columns=["judge", "product", "dose", "correct"])
    return panel.assign(wrong=trials - panel["correct"])


@pytest.mark.parametrize(
    ("protocol", "fixed", "trials", "products", "rival"),
    [
        ("twofivef", "C(product)", 2, "01212100011120011011 01200100101011011111", (-38, 0, 20)),
        ("double-triangle", "C(product)", 4, "00002 11000", (-1.42, -9, 1.6)),
        ("double-triangle", "C(product)", 2, "11000 00120", (-37.8, 34.2, 8.1)),
        ("triangle", "C(product)", 2, "0010100110 0111021110 0110120100", (-430, 298, 298, 100)),
        ("twofive", "C(product)", 2, "20022 20202", (-3.09, 10.88, 20)),
        ("double-triangle", "dose", 10, "--a77 06652 05312", (4.13, -0.86, 1.1)),
    ],
)
def test_other_readings_of_results_near_chance_are_found(protocol, fixed, trials, products, rival):
    panel = from_digits(trials, products)
    fit = tg.glmm(f"correct + wrong ~ {fixed} + (1 | judge)", panel, protocol).fit()
    eta = fit.model.rows.exog @ rival[:-1]
    assert fit.llf > grid_llf(panel, protocol, eta, rival[-1], 40_001) - 1e-3


def test_a_ripple_in_the_likelihood_does_not_hide_a_wider_sd():
    panel = simulate(0, judges=10)
    panel["correct"] = np.ravel(
        [
            [9, 10, 8, 9, 9, 9, 10, 11, 13, 29, 30, 30, 8, 14, 13],
            [9, 12, 11, 10, 12, 12, 26, 30, 30, 24, 30, 30, 16, 20, 23],
        ]
    )
    panel["wrong"] = 30 - panel["correct"]
    eta = np.array([-1.724, 0.392, 0.608])[panel["dose"]]
    fit = tg.glmm(INTERCEPT, panel, "tetrad").fit()
    assert fit.llf > grid_llf(panel, "tetrad", eta, 3.531, 8001) - 1e-3


def test_an_effect_that_varies_in_one_product_alone_is_found():
    panel = from_digits(3, "11213113 30122221")
    fit = tg.glmm("correct + wrong ~ C(product) + (C(product) | judge)", panel, "triangle").fit()
    exog = fit.model.rows.exog
    loadings = exog @ [8.896, -9.146]  # so the second product hardly varies
    eta, grid = exog @ [-3.695, 5.372], np.linspace(-8, 8, 4001)
    pc = tg.Triangle().inverse(eta[:, None] + loadings[:, None] * grid)
    rows = binom.logpmf(panel[["correct"]].to_numpy(), 3, pc).reshape(2, 8, -1).sum(axis=0)
    assert fit.llf > logsumexp(rows + log_softmax(-(grid**2) / 2), axis=1).sum() - 1e-3


def test_crossed_groups_are_never_fitted_worse_than_the_judges_alone():
    link = tg.link("4afc", signed=False)
    panel = simulate(0, link, judges=6, products=2, sessions=2, trials=20, mean=-2, sd=2)
    fit = tg.glmm(f"{INTERCEPT} + (1 | session)", panel, link).fit()
    assert fit.llf > tg.glmm(INTERCEPT, panel, link).fit().llf - 1e-3


def test_a_nested_pair_is_corrected_together():
    panel = simulate(4, products=2, sessions=3, mean=1, sd=1.1, extra=0.6)
    model = tg.glmm("correct + wrong ~ 1 + (1 | judge/session)", panel, "triangle")
    assert model.fit("laplace").llf == pytest.approx(model.fit().llf, abs=0.01)


def test_pql_gives_way_where_judges_swing_on_and_off_the_floor():
    link = tg.link("3afc", signed=False)
    panel = simulate(1, link, judges=10, trials=200, mean=0)
    assert tg.glmm(INTERCEPT, panel, link).fit("pql").method == "quadrature"


def test_a_fit_that_did_not_converge_says_so():
    with pytest.warns(ConvergenceWarning):
        fit = tg.glmm(INTERCEPT, simulate(0, "3afc", sd=3), "3afc").fit(maxiter=1)
    assert not fit.converged


def test_a_small_variance_beside_the_pooled_maximum_is_found():
    correct = [
        [80, 55, 63, 57, 70, 67, 68, 58, 68, 66, 58, 74, 67, 57, 60, 67, 76, 73, 74, 57],
        [64, 69, 54, 66, 68, 76, 70, 66, 77, None, 57, 64, 68, 73, None, 73, 66, None, 74, 57],
        [69, None, 61, 74, 81, None, 68, 66, 67, 83, 59, 64, 77, None, 71, 67, 61, None, None, 72],
    ]
    panel = pd.DataFrame({"judge": np.tile(range(20), 3), "dose": np.repeat([1, 2, 4], 20)})
    panel = panel.assign(correct=np.array(correct, float).ravel()).dropna()
    panel["wrong"] = 200 - panel["correct"]
    fit = tg.glmm("correct + wrong ~ dose + (1 | judge)", panel, "tetrad").fit()
    assert fit.llf > grid_llf(panel, "tetrad", 0.1134 * panel["dose"] - 0.2064, 0.1233) - 1e-4


@pytest.mark.parametrize(("correct", "dprime"), [(2, 0), (12, np.inf)])
def test_pql_gives_way_to_the_likelihood_at_chance_and_at_100_percent(correct, dprime):
    panel = simulate(0)
    panel.loc[panel["product"] == "A", ["correct", "wrong"]] = correct, 12 - correct
    fit = tg.glmm(INTERCEPT, panel, "triangle").fit("pql")
    assert tg.dprimes(fit)["dprime"].iloc[0] == dprime
    assert tg.pairwise(fit, "product")[["pvalue", "lower", "upper"]].notna().all(axis=None)
    assert "PQL has no estimate" in str(fit)


def test_one_perfect_judge_among_guessers_is_found_at_a_huge_sd():
    correct = [1, 2, 0, 4, 1, 0, 2, 2, 2, 0, 1, 0, 2, 2, 3, None, 2, 2, 1, 3]
    panel = pd.DataFrame({"judge": np.tile(range(10), 2), "product": np.repeat(["A", "B"], 10)})
    panel = panel.assign(correct=np.array(correct, float)).dropna().eval("wrong = 4 - correct")
    eta = np.where(panel["product"] == "A", -27.5, -100)
    fit = tg.glmm(INTERCEPT, panel, "twofivef").fit()
    assert fit.llf > grid_llf(panel, "twofivef", eta, 20, 20_001)


def test_products_differ_even_if_the_median_judge_may_guess_at_both():
    correct = [19, 7, 17, 6, 15, 8, 13, 6, 6, 7, 7, 5, 5, 7, 6, 6, 7, 8, 6, 6]
    panel = {"judge": np.repeat(range(10), 2), "product": ["A", "B"] * 10, "correct": correct}
    fit = tg.glmm("correct ~ product + (1 | judge)", panel, "triangle", total=20).fit()
    pair = tg.pairwise(fit, "product").iloc[0]
    assert pair["pvalue"] == pytest.approx(tg.anova(fit)["pvalue"].iloc[0], rel=1e-3)
    assert pair["pvalue"] < 1e-8
    assert pair["lower"] == 0 < pair["estimate"] < pair["upper"]


@pytest.mark.parametrize(("share", "trials"), [(1, 8), (0.3, 8), (1, 1)])
def test_slices_among_many_products_match_the_full_profile(share, trials, monkeypatch):
    panel = simulate(1, judges=10, products=32, mean=-1, trials=trials)
    panel = panel.sample(frac=share, random_state=0)
    fit = tg.glmm(INTERCEPT, panel, "triangle").fit()
    products = sorted(set(panel["product"]))

    def figures():
        table = tg.dprimes(fit, at={"product": products[:16:5]})
        pair = tg.estimable(fit, {products[9]: 1, products[12]: -1}, factor="product")
        return np.append(table[["lower", "upper"]], pair[["statistic", "lower", "upper"]])

    sliced = figures()
    monkeypatch.setattr("thurstone_glm.models.glmm.solution.MANY_COEFFICIENTS", 99)
    assert sliced == pytest.approx(figures(), abs=0.01)


@pytest.mark.parametrize("sd", [0, -0.9, 30])
@pytest.mark.parametrize(
    ("protocol", "products", "tolerance"),
    [("3afc", 14, 1e-4), ("triangle", 4, 1e-4), ("triangle", 14, 0.05)],
)
def test_the_lattice_has_the_derivatives_of_the_general_rule(protocol, products, tolerance, sd):
    table = simulate(2, protocol, products=products, mean=0, trials=3, sd=abs(sd))
    panel = tg.glmm(INTERCEPT, table, protocol).structure.panel
    point = np.append(np.linspace(0.1, 3, products), sd)
    (value, gradient, curvature), general = Lattice(panel).at(point), Quadrature(panel).at(point)
    assert value == pytest.approx(general[0], abs=tolerance / 100)
    assert gradient == pytest.approx(general[1], abs=tolerance)
    assert curvature == pytest.approx(general[2], abs=10 * tolerance, rel=2e-3)


def test_the_lattice_does_not_miss_an_able_judge_beyond_its_nodes():
    table = pd.DataFrame({"judge": range(3), "correct": [30, 35, 100], "wrong": [70, 65, 0]})
    panel = tg.glmm("correct + wrong ~ 1 + (1 | judge)", table, "triangle").structure.panel
    point = np.array([-9, 1.0])
    assert Lattice(panel).at(point)[0] == pytest.approx(Quadrature(panel).at(point)[0])


@pytest.mark.parametrize("trials", [1, 12, 200])
def test_single_rows_are_averaged_as_on_a_dense_grid(trials):
    rng, link, t = np.random.default_rng(0), tg.Triangle(), np.linspace(-12, 12, 4001)[:, None]
    mean, sd = rng.normal(1, 2, 60), np.sqrt(np.geomspace(0.05, 8, 60) / trials)
    correct = rng.binomial(trials, link.inverse(mean + 2 * sd * rng.normal(size=60))) * 1.0
    logs = link.log_probabilities(mean + sd * t, 0)[0]
    heights = correct * logs[0] + (trials - correct) * logs[1] + log_softmax(-t * t / 2)
    found = smoothed_rows(link, mean, sd, correct, trials - correct)
    assert found[0] == pytest.approx(logsumexp(heights, axis=0), abs=1e-5)
    assert found[1] * sd == pytest.approx((softmax(heights, axis=0) * t).sum(axis=0), abs=1e-4)


def test_crossed_groups_near_chance_match_a_dense_grid():
    panel = simulate(2, judges=30, products=1, sessions=2, trials=30, mean=0.5, sd=1, extra=0.1)
    later = simulate(2, judges=30, products=1, sessions=2, trials=30, mean=1.1, sd=1)
    panel[panel["session"] == 1] = later
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge) + (1 | session)", panel, "triangle").fit()
    shifts, effects = np.linspace(-2, 4, 91), np.linspace(-6, 6, 121)
    logs = tg.Triangle().log_probabilities(shifts[:, None] + effects, 0)[0]
    rows = np.exp(np.tensordot(panel[["correct", "wrong"]].to_numpy(), logs, 1))

    def llf(point):
        judges = rows[::2] * norm.pdf(effects, 0, point[1]) @ rows[1::2].transpose(0, 2, 1)
        prior = norm.logpdf(shifts, point[0], point[2])
        return logsumexp(np.log(judges).sum(axis=0) + prior + prior[:, None])

    ours = np.append(fit.fe_params, sds(fit))
    best = minimize(lambda point: -llf(point), ours, tol=1e-2).x
    assert (abs(ours - best) < 0.1 * np.sqrt(np.diag(fit.solution.covariance))).all()


def test_a_steep_trend_in_age_does_not_hide_the_judges_differences():
    products = ["AC", "ABC", "ABC", "ABC", "AC", "ABC", "BC", "ABC", "BC", "ABC"]
    panel = pd.DataFrame(
        {"product": map(list, products), "age": [64, 61, 65, 27, 50, 32, 24, 40, 62, 68]}
    )
    panel = panel.explode("product").reset_index(names="judge")
    panel["correct"] = [
        29,
        29,
        12,
        15,
        12,
        26,
        12,
        16,
        22,
        10,
        15,
        11,
        10,
        16,
        15,
        15,
        7,
        14,
        11,
        7,
        10,
        11,
        25,
        29,
        11,
        29,
    ]
    link = tg.link("3afc", signed=False)
    fit = tg.glmm("correct ~ product + age + (1 | judge)", panel, link, total=30).fit()
    assert fit.llf == pytest.approx(-68.6746, abs=1e-3)  # scipy's maximum of a dense-grid integral


@pytest.mark.parametrize(
    ("protocol", "trials", "products", "ages", "rival"),
    [
        ("tetrad", 2, "01102 02002 00002", [46, 30, 38, 29, 21], (1096, 177.6, -0.9, -43.78, 100)),
        ("twofive", 2, "00220 01100 00120", [37, 55, 68, 36, 64], (6.2, -50, -2.2, -0.116, 6.95)),
        ("twofive", 4, "30-12 00011 00-24", [43, 43, 56, 42, 48], (-13.55, -9, -0.08, 0.346, 0.41)),
    ],
)
def test_any_trend_in_a_covariate_is_found_near_chance(protocol, trials, products, ages, rival):
    panel = from_digits(trials, products)
    panel["age"] = np.take(ages, panel["judge"])
    fit = tg.glmm("correct + wrong ~ C(product) + age + (1 | judge)", panel, protocol).fit()
    eta = fit.model.rows.exog @ rival[:-1]
    assert fit.llf > grid_llf(panel, protocol, eta, rival[-1], 40_001) - 1e-3


def test_a_second_maximum_of_several_effects_is_found():
    panel = from_digits(6, "00101-10 0111121- 00003-01")
    formula = "correct + wrong ~ C(product) + (C(product) | judge)"
    fit = tg.glmm(formula, panel, "double-triangle").fit()
    exog, panel["whole"] = fit.model.rows.exog, 0
    loadings = exog @ [[0, 0.7875], [0, -0.7424], [0, 1.1197]]
    rival = plane_llf(panel, "double-triangle", exog @ [-0.868, 1.803, -0.632], loadings, "whole")
    assert fit.llf > rival - 1e-3


def two_sessions_llf(panel, protocol, means, sds):
    """A dense grid for judges crossed with two sessions, and their effects for each product."""
    shifts, (judge_sd, session_sd, own_sd) = np.linspace(-12, 12, 97), sds
    sessions = softmax(-((shifts / session_sd) ** 2) / 2)
    kept = np.flatnonzero(sessions > 1e-7)
    effects = np.linspace(-16, 16, 129)
    blur = softmax(-(((effects[:, None] - effects) / own_sd) ** 2) / 2, axis=0)
    eta = means[panel["dose"], None, None] + shifts[kept, None] + effects
    counts = panel[["correct"]].to_numpy()[..., None]
    pc = tg.link(protocol).inverse(eta)
    trials = (panel["correct"] + panel["wrong"]).iloc[0]
    rows = pc**counts * (1 - pc) ** (trials - counts)
    total = np.log(np.outer(sessions[kept], sessions[kept]))
    for products in rows.reshape(-1, means.size, 2, *rows.shape[1:]):
        both = (products[:, 0, :, None] * products[:, 1, None]) @ blur
        total += np.log(both.prod(axis=0) @ softmax(-((effects / judge_sd) ** 2) / 2))
    return logsumexp(total) + (binom.logpmf(counts, trials, 0.5) + trials * np.log(2)).sum()


@pytest.mark.parametrize("nested", [False, True])
def test_crossed_sessions_that_differ_widely_near_chance_are_integrated_exactly(nested):
    panel = simulate(0, judges=10, products=2, sessions=2)
    rng, link = np.random.default_rng(0), tg.Triangle()
    eta = 1.5 * rng.normal(size=10)[panel["judge"]] + 2 * panel["session"] - 0.7
    panel["correct"] = rng.binomial(20, link.inverse(eta + np.repeat(rng.normal(size=20), 2)))
    panel["wrong"] = 20 - panel["correct"]
    random = "(1 | judge) + (1 | session)" + nested * " + (1 | judge:product)"
    fit = tg.glmm(f"correct + wrong ~ 0 + product + {random}", panel, link).fit()

    def llf(point):
        return two_sessions_llf(panel, link, point[:2], np.append(point[2:], 1e-3)[:3])

    point, covariance = np.append(fit.fe_params, sds(fit)), fit.solution.covariance
    assert (point[2:] > 0.3).all()
    assert fit.llf == pytest.approx(llf(point), abs=0.01)
    gradient = (
        np.array([llf(point + step) for step in np.eye(point.size) / 1e4]) - llf(point)
    ) * 1e4
    assert gradient @ covariance @ gradient < 0.05**2


def test_the_labels_of_crossed_levels_do_not_matter():
    panel = simulate(1, judges=12, sessions=5, trials=4, mean=0.8, extra=0.5)
    panel["correct"] = np.minimum(panel["correct"] + (panel["session"] > 2), 4)
    formula = "correct ~ product + (1 | judge) + (1 | session)"
    fit, other = (
        tg.glmm(formula, panel.assign(session=panel["session"] * k % 5), "triangle", total=4).fit()
        for k in (1, 3)
    )
    assert sds(fit).all()
    assert other.fe_params.to_numpy() == pytest.approx(fit.fe_params.to_numpy(), abs=1e-8)


@pytest.mark.parametrize("protocol", ["triangle", "4afc"])
def test_judges_with_a_million_trials_are_a_normal_sample(protocol):
    panel = simulate(0, protocol, judges=10, products=1, trials=10**6, mean=2.5)
    dprimes = tg.link(protocol).dprime(panel["correct"], 10**6)
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge)", panel, protocol).fit()
    mean, sd, table = dprimes.mean(), dprimes.std(), tg.dprimes(fit).iloc[0]
    assert [table["dprime"], *sds(fit), table["se"]] == pytest.approx(
        [mean, sd, sd / np.sqrt(10)], rel=1e-4
    )
    assert table["upper"] == pytest.approx(mean + 2.262157 * sd / 3, abs=1e-3)  # t on 9 df


def test_slopes_too_sharp_for_quadrature_are_those_of_the_judges_own_dprimes():
    panel = simulate(2, judges=8, trials=10**6, mean=2.5, sd=0.6, extra=0.4)
    own = tg.Triangle().dprime(panel["correct"], 10**6).reshape(8, 3)
    formula = "correct + wrong ~ 0 + product + (0 + product | judge)"
    fit = tg.glmm(formula, panel, "triangle").fit("quadrature")
    assert "too many nodes" in str(fit)
    assert fit.fe_params.to_numpy() == pytest.approx(own.mean(axis=0), abs=5e-3)
    assert sds(fit) == pytest.approx(own.std(axis=0), abs=5e-3)


@pytest.mark.parametrize("random", ["(1 | judge)", "(dose | judge)", "(1 | judge/product)"])
def test_a_panel_in_several_parts_has_the_sum_of_their_likelihoods(random):
    table = simulate(0, judges=300, products=2, sessions=2, trials=3, extra=0.7)
    formula = f"correct + wrong ~ product + {random}"
    point = tg.glmm(formula, table, "triangle").fit().solution.maximum.point

    def figures(rows):
        panel = tg.glmm(formula, rows, "triangle").structure.panel
        return likelihood_of(panel, "quadrature", point).at(point)

    parts = [figures(rows) for _, rows in table.groupby(table["judge"] % 5)]
    (value, gradient, curvature), sums = figures(table), list(map(sum, zip(*parts, strict=True)))
    scales = np.sqrt(np.abs(np.diag(curvature)))  # so that 1 is about a standard error
    assert value == pytest.approx(sums[0], abs=0.02)
    assert (gradient - sums[1]) / scales == pytest.approx(0, abs=0.05)
    assert (curvature - sums[2]) / np.outer(scales, scales) == pytest.approx(0, abs=0.05)


def test_an_estimate_on_a_level_ridge_has_no_standard_error():
    trials = {
        "product": list("AAAABBB"),
        "judge": [1, 2, 3, 4, 1, 2, 3],
        "y": [1, 0, 1, 1, 0, 0, 1],
    }
    fit = tg.glmm("y ~ product + (1 | judge)", trials, "triangle").fit()
    table = tg.dprimes(fit, "product")
    assert table["se"].isna().all()
    assert table.loc["A", ["lower", "upper"]].tolist() == [0, np.inf]


def test_between_chance_and_perfect_rows_a_far_wider_sd_can_be_the_maximum():
    counts = {
        1: {0: 14, 1: 16, 2: 27, 5: 18, 6: 21, 7: 17, 8: 14, 9: 15},
        2: {0: 30, 1: 23, 2: 30, 3: 30, 5: 30, 6: 30, 7: 30, 8: 30, 9: 29},
        4: {0: 30, 1: 29, 2: 30, 3: 30, 4: 30, 5: 30, 6: 30, 8: 30, 9: 30},
    }
    rows = [(dose, *row) for dose, own in counts.items() for row in own.items()]
    panel = pd.DataFrame(rows, columns=["dose", "judge", "correct"]).eval("wrong = 30 - correct")
    link = tg.TwoAFC(signed=False)
    fit = tg.glmm("correct + wrong ~ dose + (1 | judge)", panel, link).fit()
    rival = grid_llf(panel, link, -5.054 + 4.199 * panel["dose"].to_numpy(), 3.291, 8001)
    assert fit.llf > rival > grid_llf(panel, link, -2.24 + 2.5 * panel["dose"].to_numpy(), 0.904)


def three_sessions_llf(panel, protocol, eta, judge_sd, session_sd):
    """A dense grid for judges crossed with three sessions."""
    t = np.linspace(-5, 5, 41)
    weights = softmax(-t * t / 2)
    pc = tg.link(protocol).inverse(eta[:, None, None] + session_sd * t[:, None] + judge_sd * t)
    logs = np.zeros((panel["judge"].max() + 1, 3, t.size, t.size))
    rows = binom.logpmf(panel["correct"].to_numpy()[:, None, None], 3, pc)
    np.add.at(logs, (panel["judge"], panel["session"]), rows)
    judges = np.einsum("jan,jbn,jcn,n->jabc", *np.exp(logs).swapaxes(0, 1), weights, optimize=True)
    return np.log(judges.prod(axis=0) @ weights @ weights @ weights)


@pytest.mark.parametrize(
    ("protocol", "fixed", "digits", "rival"),
    [
        (
            "twofive",
            "dose",
            "001120200010030 002010111200220 010110100000100 "
            "011010201000000 001010000000001 010000000000001",
            [1.838, -1.299, 0.936, 0.445],
        ),
        (
            "tetrad",
            "C(product)",
            "311-1212233-312 11212-0-13002-- -111---11-1-303 "
            "11211---1322111 1112-0023222-21 2002021123-23-3",
            [-0.503, -1.078, 2.5, 0.968],
        ),
    ],
)
def test_a_second_maximum_of_crossed_groups_is_found(protocol, fixed, digits, rival):
    panel = from_digits(3, digits)
    panel["product"], panel["session"] = divmod(panel["product"], 3)
    panel["dose"] = 2 ** panel["product"]
    fit = tg.glmm(f"correct + wrong ~ {fixed} + (1 | judge) + (1 | session)", panel, protocol).fit()
    eta = fit.model.rows.exog @ rival[:2]
    assert fit.llf > three_sessions_llf(panel, protocol, eta, *rival[2:]) - 0.02


def test_the_sign_of_an_sd_does_not_change_a_sampled_likelihood():
    panel = simulate(1, judges=12, sessions=3, trials=4, mean=0.8, extra=0.5)
    model = tg.glmm("correct + wrong ~ 1 + (1 | judge) + (1 | session)", panel, "triangle")
    point, signs = np.array([0.8, 1.0, 0.3]), np.array([1, -1, -1])
    likelihood = likelihood_of(model.structure.panel, "quadrature", point)
    values, gradients, _ = likelihood.evaluate(np.array([point, signs * point]))
    assert values[0] == values[1]
    assert gradients[0] == pytest.approx(signs * gradients[1])


def test_sharp_rows_that_pull_each_other_to_the_floor_are_fitted():
    panel = simulate(2, judges=8, products=2, sessions=3, trials=10**5, mean=0.8, extra=0.5)
    formula = "correct + wrong ~ 1 + (1 | judge) + (1 | session) + (1 | judge:product)"
    model = tg.glmm(formula, panel, "triangle")
    # With this many trials, Laplace's method errs only for the few rows at the floor.
    point, sharp = np.array([0.8, 1, 0.3, 0.3]), model.structure.panel
    at_mode = Laplace(sharp).at(point)[0]
    assert MatchedMoments(sharp).at(point)[0] == pytest.approx(at_mode, rel=1e-6)
    assert model.fit().converged


def test_a_grouping_too_skewed_to_correct_does_not_fail_the_fit():
    rng, (judge, session) = np.random.default_rng(42), np.indices((30, 4)).reshape(2, -1)
    eta = 1 + 1.2 * rng.normal(size=30)[judge] + 0.8 * rng.normal(size=4)[session]
    panel = {"judge": judge, "session": session, "n": rng.binomial(12, tg.Tetrad().inverse(eta))}
    model = tg.glmm("n ~ 1 + (1 | judge) + (1 | session)", panel, "tetrad", total=12)
    assert sds(model.fit("laplace")) == pytest.approx(sds(model.fit("quadrature")), abs=0.02)
