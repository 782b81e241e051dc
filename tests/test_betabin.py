import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import integrate, optimize, stats
from support import reference

import thurstone_glm as tg

BOTH = pytest.mark.parametrize("corrected", [True, False])


def fit_counts(correct, total, protocol="triangle", corrected=True):
    return tg.ThurstoneBetaBinomial(correct, None, protocol, corrected, total=total).fit()


def shapes(mean, gamma):
    return mean * (1 / gamma - 1), (1 - mean) * (1 / gamma - 1)


def loglike(correct, total, link, corrected, dprime, gamma):
    """The definition: beta-binomial discriminations, then binomial guesses."""
    correct = np.asarray(correct)
    if not corrected:
        return stats.betabinom.logpmf(correct, total, *shapes(link.inverse(dprime), gamma)).sum()
    known = np.arange(total + 1)
    first = stats.betabinom.pmf(known, total, *shapes(link.discriminators(dprime), gamma))
    return np.log(
        stats.binom.pmf(correct[:, None] - known, total - known, link.chance) @ first
    ).sum()


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"judge": np.repeat(np.arange(14), 3), "product": list("ABC") * 14})
    table["age"], table["n"] = rng.uniform(20, 60, 14)[table["judge"]], rng.integers(6, 14, 42)
    dprime = np.tile([1, 1.8, 2.6], 14)
    table["correct"] = tg.simulate_discrim(
        "triangle", table["n"], dprime=dprime, gamma=0.3, rng=rng
    )
    return table.assign(wrong=table["n"] - table["correct"])


@pytest.fixture(scope="module")
def trials(panel):
    rows = panel.loc[panel.index.repeat(panel["n"])]
    right = rows.groupby(level=0).cumcount() < rows["correct"]
    return rows.assign(answer=np.where(right, "Right", "wrong")).sample(frac=1, random_state=0)


@pytest.mark.parametrize("case", reference("sensr")["betabin"])
def test_matches_sensr(case):
    data = {"correct": case["correct"]}
    model = tg.betabin(
        "correct ~ 1", data, case["protocol"], case["corrected"], total=case["total"]
    )
    fit = model.fit()
    found = fit.gamma, fit.params.item(), fit.bse.item(), fit.llf
    assert_allclose(found, [case[k] for k in ("gamma", "dprime", "se", "loglik")], atol=1e-4)


def test_table_and_tests_match_sensr():
    fit = fit_counts([3, 2, 6, 8, 3, 4, 6, 0, 9, 9, 0, 2, 1, 2, 8, 9, 5, 7], 10, "duotrio")
    table, tests = fit.estimates(), fit.tests()
    assert list(table.index) == ["gamma", "pc", "pd", "dprime"]
    assert_allclose(table["estimate"], [0.54097, 0.56476, 0.12951, 0.87519], atol=1e-4)
    assert_allclose(table["se"], [0.18500, 0.03755, 0.07509, 0.27626], atol=1e-4)
    # sensR gives 5.26 for the first, against a binomial below chance that the model cannot reach.
    assert_allclose(tests["statistic"], [6.063, 6.063], atol=1e-3)
    one, two = stats.chi2.sf(tests["statistic"].to_numpy(), [[1], [2]])
    assert_allclose(tests["pvalue"], [one[0] / 2, one[1] / 2 + two[1] / 4])


@BOTH
@pytest.mark.parametrize("protocol", ["triangle", "3afc"])
def test_derivatives(panel, protocol, corrected):
    likelihood = tg.betabin(
        "correct + wrong ~ product + age", panel, protocol, corrected
    ).likelihood()
    point = likelihood.starts()[0]
    here, nudges = likelihood.evaluate(point[None]), 1e-5 * np.eye(point.size)
    above, below = likelihood.evaluate(point + nudges), likelihood.evaluate(point - nudges)
    assert_allclose(here.gradient[0], (above.value - below.value) / 2e-5, atol=1e-6)
    assert_allclose(here.curvature[0], (below.gradient - above.gradient) / 2e-5, atol=1e-5)


@BOTH
def test_limits_lie_on_the_profile(corrected):
    correct, link = [4, 9, 3, 12, 5, 11, 4, 6, 10, 3, 8, 4], tg.Triangle()
    fit = fit_counts(correct, 12, corrected=corrected)
    table, lost = fit.estimates(), 6 * np.log1p(stats.t.ppf(0.975, 11) ** 2 / 11)

    def best(function, bounds):
        return -optimize.minimize_scalar(lambda x: -function(x), bounds=bounds).fun

    for side in ("lower", "upper"):
        dprime, gamma = table.loc[["dprime", "gamma"], side]
        tops = [
            best(lambda g, d=dprime: loglike(correct, 12, link, corrected, d, g), (1e-4, 0.999)),
            best(lambda d, g=gamma: loglike(correct, 12, link, corrected, d, g), (0.01, 6)),
        ]
        assert_allclose(tops, fit.llf - lost, atol=1e-4)


@BOTH
def test_five_thousand_replicates(corrected):
    rng, link = np.random.default_rng(1), tg.Triangle()
    correct = tg.simulate_discrim(link, 5000, dprime=1.5, gamma=0.1, size=8, rng=rng)
    fit = fit_counts(correct, 5000, corrected=corrected)
    floor = corrected / 3
    rate = stats.beta(*shapes((link.inverse(fit.params.item()) - floor) / (1 - floor), fit.gamma))
    grid = np.linspace(0, 1, 4001)[1:-1]
    mixed = stats.binom.pmf(correct[:, None], 5000, floor + (1 - floor) * grid) * rate.pdf(grid)
    assert fit.llf == pytest.approx(np.log(integrate.trapezoid(mixed, grid)).sum(), abs=1e-6)
    assert (
        np.abs(fit.solution.likelihood.evaluate(fit.solution.maximum.point[None])[1]).max() < 1e-4
    )


@BOTH
@pytest.mark.parametrize("total", [10, 5000])
def test_alike_judges_give_the_glm(total, corrected):
    data = {"correct": total * 6 // 10 + np.array([0, 1, -1, 0, 0])}
    fit = tg.betabin("correct ~ 1", data, "triangle", corrected, total=total).fit()
    glm = tg.glm("correct ~ 1", data, "triangle", total=total).fit()
    assert fit.gamma == 0 == fit.gamma_conf_int()[0]
    assert np.isnan(fit.gamma_se)
    found = [fit.params.item(), fit.bse.item(), fit.llf]
    assert_allclose(found, [glm.params.item(), glm.bse.item(), glm.llf], atol=1e-6)
    assert fit.tests().loc["overdispersion"].tolist() == [0, 1, 1]


def test_all_or_nothing_judges_are_single_trials():
    fit = fit_counts([10, 0, 10, 10, 0, 10], 10, corrected=False)
    assert fit.gamma == 1 == fit.gamma_conf_int()[1]
    assert fit.params.item() == pytest.approx(tg.Triangle()(4 / 6))
    assert fit.llf == pytest.approx(4 * np.log(4 / 6) + 2 * np.log(2 / 6))


@BOTH
@pytest.mark.parametrize("protocol", ["triangle", "2afc"])
def test_all_judges_at_an_extreme(protocol, corrected):
    none, every = (fit_counts([count] * 6, 10, protocol, corrected) for count in (0, 10))
    low, high = (fit.estimates().loc["dprime"] for fit in (none, every))
    assert (
        low["estimate"] == low["lower"] == (0 if corrected or protocol == "triangle" else -np.inf)
    )
    assert np.isfinite(low["upper"])
    assert 0 < high["lower"] < high["estimate"] == high["upper"] == np.inf
    assert every.gamma == 0
    assert every.gamma_conf_int() == (0, 1)
    assert (none.tests()["statistic"] >= 0).all()
    if corrected:
        assert none.tests()["pvalue"].tolist() == [1, 1]


def test_one_good_judge_lifts_a_panel_below_chance():
    correct = [2, 3, 2, 3, 2, 1, 3, 12, 2, 3]
    fit = fit_counts(correct, 12)
    grid = [(d, g) for d in np.linspace(0.1, 2, 12) for g in (0.1, 0.5, 0.9, 0.9999)]
    assert fit.llf >= max(loglike(correct, 12, tg.Triangle(), True, *point) for point in grid)
    assert fit.params.item() > 0.8


def test_a_cell_leaves_the_floor_at_a_distant_gamma():
    data = {"correct": [1, 10, 10, 2], "x": [-0.69, 0.68, -0.12, -0.37]}
    floored = tg.link("specified-tetrad", signed=False)
    best = stats.binom.logpmf([1, 2], 10, [floored.chance, 0.2]).sum()
    assert tg.betabin("correct ~ x", data, floored, total=10).fit().llf == pytest.approx(
        best, abs=1e-6
    )


def test_a_not_a_has_nothing_to_correct(panel):
    fits = [tg.betabin("correct + wrong ~ product", panel, "anota", c).fit() for c in (True, False)]
    assert fits[0].llf == fits[1].llf
    assert list(fits[0].tests().index) == ["overdispersion"]


def test_trial_rows_and_codings_change_nothing(panel, trials):
    counts = tg.betabin("correct + wrong ~ product + age", panel, "triangle").fit()
    expected = tg.dprimes(counts, by="product")
    for formula, groups in [
        ("answer ~ product + age", "judge"),
        ("answer ~ C(product, Sum) + I(age * 1e4)", ["judge", "product"]),
        ("answer ~ 0 + product + age", trials["judge"].map("J{}".format).tolist()),
    ]:
        fit = tg.betabin(formula, trials, "triangle", groups=groups).fit()
        assert fit.gamma == pytest.approx(counts.gamma, abs=1e-6)
        assert_allclose(tg.dprimes(fit, by="product"), expected, atol=1e-5)
    exog = counts.model.design.matrix[trials.index]
    arrays = tg.ThurstoneBetaBinomial(trials["answer"], exog, "triangle", groups=trials["judge"])
    assert_allclose(arrays.fit().params, counts.params, atol=1e-6)
    assert arrays.group_labels.tolist() == trials["judge"].unique().tolist()


def test_an_offset_moves_the_coefficient(panel):
    plain, moved = (
        tg.betabin("correct + wrong ~ 1", panel, "triangle", offset=offset).fit()
        for offset in (None, 0.5)
    )
    assert moved.params.item() == pytest.approx(plain.params.item() - 0.5)
    assert_allclose(moved.estimates(), plain.estimates(), atol=1e-6)


def test_shared_inference(panel, trials):
    small, large = (
        tg.betabin(f"correct + wrong ~ {t}", panel, "triangle").fit() for t in ("1", "product")
    )
    assert tg.anova(large)["pvalue"].item() == pytest.approx(
        tg.anova(small, large)["pvalue"].item()
    )
    table = large.estimates()
    assert_allclose(tg.dprimes(large).iloc[:, :4], table.loc[[f"dprime[{p}]" for p in "ABC"]])
    assert tg.pairwise(large, "product")["df"].tolist() == [39] * 3
    glm = tg.glm("correct + wrong ~ product", panel, "triangle").fit()
    assert tg.anova(glm, large)["pvalue"].item() == pytest.approx(large.tests()["pvalue"].iloc[0])
    pooled = (
        tg.betabin(f"answer ~ {t}", trials, "triangle", groups="judge").fit()
        for t in ("1", "product")
    )
    with pytest.raises(ValueError, match="sets of replicates"):
        tg.anova(*pooled)


@BOTH
def test_simulation_has_the_fitted_mean_and_spread(panel, corrected):
    fit = tg.betabin("correct + wrong ~ 1", panel, "triangle", corrected).fit()
    draws, n, pc = fit.simulate(600, rng=0), panel["n"], fit.predict().iloc[0]
    floor = corrected / 3
    between = fit.gamma * (pc - floor) * (1 - pc)
    assert draws.sum().mean() == pytest.approx(pc * n.sum(), rel=0.01)
    variance = n * pc * (1 - pc) + n * (n - 1) * between
    assert draws.var(axis=1).sum() == pytest.approx(variance.sum(), rel=0.03)
    assert fit.refit(panel["correct"].to_numpy()).llf == fit.llf


def test_results_predict_print_and_pickle(panel):
    gappy = panel.assign(product=panel["product"].replace({"C": "<C>"}).mask(panel.index == 4))
    fit = pickle.loads(pickle.dumps(tg.betabin("correct + wrong ~ product", gappy, "2afc").fit()))
    assert_allclose(fit.predict(gappy.dropna()), fit.predict())
    assert fit.aic == pytest.approx(8 - 2 * fit.llf)
    assert "Dropped 1 row" in str(fit)
    assert "<C>" not in fit._repr_html_()


@pytest.mark.parametrize(
    ("formula", "groups", "message"),
    [
        ("answer ~ 1", None, "groups="),
        ("answer ~ 1", "jugde", "Did you mean 'judge'"),
        ("answer ~ 1", ["jugde", "product"], "Did you mean 'judge'"),
        ("answer ~ product", "site", "single judge"),
        ("answer ~ 1", "trial", "more than one trial"),
        ("answer ~ trial", "judge", "tg.glmm"),
        ("answer ~ C(judge)", "judge", "every judge"),
    ],
)
def test_refusals(trials, formula, groups, message):
    with pytest.raises(ValueError, match=message):
        tg.betabin(
            formula, trials.assign(site=1, trial=range(len(trials))), "triangle", groups=groups
        )


def test_the_higher_of_two_maxima_beside_a_kink():
    x = [70, 45, -72, -7, 15, -77, -124, -97, 160, 109]
    x += [108, -95, 44, -64, -23, 52, -36, 52, 47, 111]
    n = [15, 23, 4, 11, 3, 23, 18, 5, 14, 14, 7, 2, 13, 10, 24, 16, 5, 14, 2, 6]
    k = [14, 13, 2, 8, 1, 14, 8, 2, 12, 8, 6, 2, 13, 6, 11, 15, 3, 12, 2, 6]
    fit = tg.betabin("k ~ x", {"k": k, "x": x}, "2afc", total=n).fit()
    link = fit.model.protocol

    def loss(point):
        rows = zip(k, n, np.maximum(point[0] + point[1] * np.array(x) / 100, 1e-9), strict=True)
        return -sum(loglike([a], b, link, True, dprime, point[2]) for a, b, dprime in rows)

    assert fit.llf == pytest.approx(-loss([*fit.params * [1, 100], fit.gamma]), abs=1e-6)
    assert fit.llf > -loss([0.66, 0.67, 0.285]) > -loss([0.63, 0.72, 0.29])


@pytest.mark.parametrize("protocol", ["twofivef", "triangle", "2afc"])
def test_all_correct_with_a_covariate(protocol):
    x, n = [-0.69, 0.02, -2.65, -1.21, -0.51, 2.35, -0.38, -1.21], [3, 6, 2, 7, 4, 8, 10, 6]
    fit = tg.betabin("n ~ x", {"n": n, "x": x}, protocol, total="n").fit()
    table = fit.estimates().filter(like="dprime", axis=0)
    assert (table["estimate"] == np.inf).all()
    assert np.isfinite(table["lower"]).all()


def test_new_rows_keep_their_offset(panel):
    table = panel.assign(dose=panel["age"] / 50)
    fit = tg.betabin("correct ~ product", table, "triangle", total="n", offset="dose").fit()
    assert_allclose(fit.predict(table), fit.predict())
    with pytest.raises(ValueError, match="need the column 'dose'"):
        fit.predict(panel)


def test_a_condition_that_was_never_served_is_not_predicted(panel):
    table = panel.assign(late=panel["judge"] > 6)
    served = ~(table["late"] & (table["product"] == "C"))
    fit = tg.betabin("correct ~ product * late", table[served], "triangle", total="n").fit()
    assert (fit.predict(table).notna() == served).all()


def test_absurd_totals_are_refused():
    with pytest.raises(ValueError, match="Check the totals"):
        fit_counts([1, 2, 3], 10**12)


def test_a_cell_returns_to_the_floor_when_judges_are_all_or_nothing():
    table = {"correct": [2, 0, 1, 2], "product": list("AABC")}
    fit = tg.betabin("correct ~ product", table, "double-triangle", total=2).fit()
    assert fit.gamma == 1
    # Half of A's judges are perfect, B's only guesses, and C's is perfect.
    assert fit.llf == pytest.approx(np.log(0.5 * 0.5 * (64 / 80) * (16 / 81)))


def test_few_wrong_answers_widen_the_limits():
    correct = [8] * 21 + [7] * 3
    fit, link = fit_counts(correct, 8, "tetrad"), tg.Tetrad()
    lower = tg.dprimes(fit)["lower"].item()
    held = optimize.minimize_scalar(
        lambda gamma: -loglike(correct, 8, link, True, lower, gamma), bounds=(1e-6, 0.999)
    )
    lost = 12 * np.log1p(stats.t.ppf(0.975, 23) ** 2 / 23) * (1 + 1 / (2 * 3))
    assert fit.gamma == 0
    assert fit.llf + held.fun == pytest.approx(lost, abs=1e-4)


def test_a_limit_may_be_cheapest_where_judges_are_all_or_nothing():
    panel = {"correct": [2, 1, 0, 0, 0, 0, 1, 0], "n": [4, 3, 2, 2, 2, 4, 3, 4], "g": [*"AB"] * 4}
    link = tg.link("double-triangle")
    fit = tg.betabin("correct ~ g", panel, link, total="n").fit()
    share = link.discriminators(tg.dprimes(fit).loc["B", "upper"])
    # No judge is perfect, so at γ = 1 all guess, and B pays for each judge who might not have.
    guessing = stats.binom.logpmf(panel["correct"], panel["n"], link.chance).sum()
    lost = fit.llf - guessing - 4 * np.log1p(-share)
    assert lost == pytest.approx(4 * np.log1p(stats.t.ppf(0.975, 6) ** 2 / 6), abs=1e-4)


def test_a_limit_of_a_small_panel_may_put_other_cells_on_the_floor():
    panel = {"correct": [3, 0, 8, 4, 7], "n": [4, 2, 9, 8, 9], "g": [*"ABABA"]}
    panel["x"] = [-0.48, -0.39, -0.2, 1.19, -0.15]
    fit = tg.betabin("correct ~ g + x", panel, "twofivef", total="n").fit()
    # The first judge leaves the floor at the maximum, and on that branch the limit would be 3.86.
    assert tg.estimable(fit, [1, 0, -0.15])["upper"].item() > 4.1


def test_a_top_just_short_of_all_or_nothing():
    fit = tg.betabin("correct ~ 1", {"correct": [5, 5, 7, 10, 7]}, "duotrio", total=10).fit()
    # By scipy's optimiser on ratios of beta functions; at γ = 1 the likelihood is −9.5901.
    assert (fit.llf, fit.params.item()) == pytest.approx((-9.58365, 1.3415), abs=2e-4)
