import warnings

import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from numpy.testing import assert_allclose
from scipy import stats
from scipy.optimize import minimize_scalar
from support import dataset, reference

import thurstone_glm as tg

INF = np.inf


def products(correct, total=30):
    table = pd.DataFrame({"product": list("ABCDEFG")[: len(correct)], "correct": correct})
    return table.assign(wrong=total - table["correct"])


def fitted(correct, total=30, protocol="triangle", terms="product"):
    return tg.glm(f"correct + wrong ~ {terms}", products(correct, total), protocol).fit()


def stock_fit(formula, data, protocol="triangle"):
    with warnings.catch_warnings(action="ignore"):
        return smf.glm(formula, data, family=sm.families.Binomial(tg.link(protocol))).fit()


@pytest.fixture(params=["ours", "stock"])
def five(request):
    table = products([5, 8, 15, 22, 30])
    if request.param == "stock":
        return stock_fit("correct + wrong ~ product", table)
    return tg.glm("correct + wrong ~ C(product, tg.Helmert)", table, "triangle").fit()


@pytest.fixture
def sites():
    parts = {"x": [30, 41, 36], "y": [37, 50, 39]}
    return pd.concat(
        [products(k, 60).assign(site=site) for site, k in parts.items()], ignore_index=True
    )


@pytest.fixture
def soup():
    return tg.glm("different ~ C(PRODID) + SOUPTYPE", dataset("soup.csv"), "anota").fit()


def test_likelihood_intervals_of_single_products(five):
    expected = [
        [0, 0, 0.925458],
        [0, 0, 1.216002],
        [1.466263, 0, 2.357227],
        [2.696217, 1.774828, 3.687533],
        [INF, 4.570800, INF],
    ]
    assert_allclose(tg.dprimes(five, "product")[["dprime", "lower", "upper"]], expected, atol=2e-6)


def test_likelihood_intervals_of_differences(five):
    table = tg.estimable(five, ["D - B", "D - C", "C - B"], factor="product")
    expected = [
        [2.696217, 1.11909, 3.68753],
        [1.229955, -0.05810, 2.96673],
        [1.466263, -0.41370, 2.35723],
    ]
    assert_allclose(table[["estimate", "lower", "upper"]], expected, atol=1e-5)
    assert_allclose(table["pvalue"], [0.000317, 0.061482, 0.090044], atol=1e-6)


@pytest.mark.parametrize("method", ["likelihood", "wald"])
@pytest.mark.parametrize("adjust", [None, "holm", "tukey", "single-step"])
def test_no_row_is_nan_at_chance_or_at_100_percent(method, adjust):
    table = tg.pairwise(fitted([5, 10, 20, 22, 30, 30]), "product", method=method, adjust=adjust)
    assert table.drop(columns="se").notna().all(axis=None)
    assert table.loc["A - B", ["estimate", "pvalue"]].tolist() == [0, 1]
    assert table.loc["E - F", ["estimate", "pvalue", "lower", "upper"]].tolist() == [
        0,
        1,
        -INF,
        INF,
    ]
    assert table.loc["C - E", "estimate"] == -INF
    assert table.loc["C - D", "method"] == method
    assert (
        (table["pvalue"] < 0.05) == (table["lower"] * table["upper"] > 0)
    ).all() or adjust == "holm"


@pytest.mark.parametrize("counts", [(15, 15), (13, 14), (16, 12), (12, 11), (17, 17), (14, 29)])
def test_limits_of_a_difference_follow_the_global_profile(counts):
    link, grid = tg.Triangle(), np.linspace(0, 9, 9001)
    first, second = (stats.binom.logpmf(k, 30, link.inverse(grid)) for k in counts)
    room = first.max() + second.max() - stats.chi2.ppf(0.95, 1) / 2
    inside = first[::3, None] + second[::3] >= room
    differences = (grid[::3, None] - grid[::3])[inside]
    row = tg.pairwise(fitted(counts), "product").iloc[0]
    assert_allclose([row["lower"], row["upper"]], [differences.min(), differences.max()], atol=4e-3)


def test_an_interval_takes_in_a_second_maximum():
    # Either arm of the U can be given up, so the slope may have either sign.
    table = products([19, 10, 9, 10, 20]).assign(dose=range(5))
    limits = tg.glm("correct + wrong ~ dose", table, "triangle").fit().profile_conf_int()
    assert limits.loc["dose"].tolist() == [-INF, INF]


def test_a_regression_profile_agrees_with_direct_maximisation():
    table = products([14, 17, 22, 26]).assign(dose=range(4))
    fit = tg.glm("correct + wrong ~ dose", table, "triangle").fit()
    for slope in fit.profile_conf_int(0.9).loc["dose"]:

        def cost(intercept, slope=slope):
            pc = tg.Triangle().inverse(intercept + slope * table["dose"])
            return -stats.binom.logpmf(table["correct"], 30, pc).sum()

        lost = fit.llf + minimize_scalar(cost, bounds=(-1, 3)).fun
        assert 2 * lost == pytest.approx(stats.chi2.ppf(0.9, 1), abs=1e-6)


@pytest.mark.parametrize("case", reference("glm_cases")[::7])
def test_a_stock_fit_that_stopped_short_gives_the_right_table(case):
    data = pd.DataFrame(case["data"])
    ours = tg.dprimes(tg.glm(case["formula"], data, case["protocol"]).fit())
    assert_allclose(tg.dprimes(stock_fit(case["formula"], data, case["protocol"])), ours, atol=1e-6)


def test_brockhoffs_contrast():
    row = tg.estimable(fitted([10, 6], 15, "3afc", "0 + product"), [1, -1], df=28).iloc[0]
    expected = [0.887053, 0.6072979, -0.3569403, 2.131046]
    assert_allclose(row[["estimate", "se", "lower", "upper"]].astype(float), expected, atol=2e-5)
    assert (row["method"], row["df"]) == ("wald", 28)


def test_brockhoffs_a_not_a():
    fit = fitted([43, 58], 100, "anota")
    table = tg.dprimes(fit, "product", reference="A")
    assert_allclose(table.loc["B", ["dprime", "se", "pc"]], [0.3782676, 0.1784065, 0.58], atol=2e-5)
    with pytest.raises(ValueError, match="reference="):
        tg.dprimes(fit, "product")


@pytest.mark.parametrize(
    ("adjust", "expected", "tolerance"),
    [  # R's emmeans
        (None, [0.00278570521, 0.81043971734, 0.08718218252, 0.08875176351], 1e-5),
        ("holm", [0.0222856417, 1, 0.5230930951, 0.5230930951], 1e-5),
        ("sidak", [0.0409805163, 1, 0.7454567243, 0.7519435565], 1e-5),
        ("fdr", [0.00522319727, 0.81043971734, 0.12102513205, 0.12102513205], 1e-5),
        ("tukey", [0.0332148663, 0.9998923223, 0.5247522369, 0.5303752195], 1e-5),
    ],
)
def test_soup_pairs_match_emmeans(soup, adjust, expected, tolerance):
    table = tg.pairwise(soup, "PRODID", adjust=adjust, method="wald")
    table = table.loc[["2 - 3", "2 - 4", "2 - 5", "4 - 5"]]
    assert_allclose(
        table["estimate"], [-0.3939512245, 0.0289181626, -0.2153393324, -0.244257495], atol=1e-6
    )
    assert_allclose(table["se"], [0.131736619, 0.120563273, 0.125896101, 0.14351042], atol=1e-6)
    assert_allclose(table["pvalue"], expected, rtol=tolerance)


def test_soup_matches_gmodels_and_drop1(soup):
    named = {"C(PRODID)[T.2]": 1, "C(PRODID)[T.3]": -1}
    row = tg.estimable(soup, named, beta0=-0.2, method="wald").iloc[0]
    assert_allclose([row["statistic"] ** 2, row["pvalue"]], [2.16756448, 0.140949308], rtol=1e-5)
    both = tg.estimable(
        soup, [{2: 1, 3: -1}, {2: 1, 4: -1}], factor="PRODID", joint_test=True, method="wald"
    )
    assert_allclose(
        both[["statistic", "df", "pvalue"]], [[10.4334679, 2, 0.00542501857]], rtol=1e-5
    )
    assert_allclose(tg.anova(soup)[["statistic", "df"]], [[161.12227, 5], [8.18847, 2]], rtol=1e-5)


@pytest.mark.parametrize(
    ("contrasts", "factor"),
    [
        ([0, 1, -1], None),
        (np.array([[0, 1, -1]]), None),
        ({"product[T.B]": 1, "product[T.C]": -1}, None),
        (pd.Series({"product[T.C]": -1, "product[T.B]": 1}), None),
        (pd.DataFrame({"product[T.C]": [-1], "product[T.B]": [1], "(Intercept)": [None]}), None),
        ("product[T.B] = product[T.C]", None),
        ({"mine": [0, 1, -1]}, None),
        ([0, 1, -1], "product"),
        ({"mine": {"C": -1, "B": 1}}, "product"),
        ("B - C", "product"),
    ],
)
def test_every_way_of_writing_a_contrast(contrasts, factor):
    table = tg.estimable(fitted([20, 22, 15]), contrasts, factor=factor)
    assert_allclose(table[["estimate", "pvalue"]], [[1.229955, 0.061482]], atol=1e-6)


@pytest.mark.parametrize(
    ("contrasts", "options", "message"),
    [
        ([1, -1], {}, "2 weights, but needs 3"),
        ({"A": 1, "B": -1}, {}, "pass factor="),
        ({"A": 1, "Z": -1}, {"factor": "product"}, "Unknown level of 'product' 'Z'"),
        ({"A": 1}, {"factor": "prodcut"}, "Did you mean 'product'"),
        ("A - Z", {"factor": "product"}, "Cannot read the contrast"),
        ([0, 0, 0], {}, "not all 0"),
        ([], {}, "empty"),
        (tg.Helmert, {}, "pass factor="),
        ([0, 1, 0], {"beta0": [1, 2]}, "beta0"),
        ([0, 1, 0], {"conf_int": 95}, "conf_int"),
        ([0, 1, 0], {"method": "likelihood", "df": 3}, "Wald"),
        ([0, 1, 0], {"test": "similarity"}, "limit="),
        ([[0, 1, 0], [0, 2, 0]], {"joint_test": True, "beta0": [0, 1]}, "contradicts"),
    ],
)
def test_bad_contrasts_name_their_cause(contrasts, options, message):
    with pytest.raises(ValueError, match=message):
        tg.estimable(fitted([20, 22, 15]), contrasts, **options)


@pytest.mark.parametrize("fitter", ["ours", "stock", "ols"])
def test_a_missing_cell_cannot_be_estimated(fitter):
    table = pd.concat([products([20, 22, 25]).assign(a=list("AAB"), b=list("uvu"))] * 2)
    with warnings.catch_warnings(action="ignore"):
        fit = {
            "ours": lambda: tg.glm("correct + wrong ~ a * b", table, "triangle").fit(),
            "stock": lambda: stock_fit("correct + wrong ~ a * b", table),
            "ols": lambda: smf.ols("correct ~ a * b", table).fit(),
        }[fitter]()
    for contrast, factor in [([1, 1, 1, 1], None), ({("B", "v"): 1}, ["a", "b"]), ("A - B", "a")]:
        with pytest.raises(ValueError, match="cannot estimate"):
            tg.estimable(fit, contrast, factor=factor)
    expected = -5 if fitter == "ols" else tg.Triangle()(20 / 30) - tg.Triangle()(25 / 30)
    assert tg.estimable(fit, "A - B", factor="a", at={"b": "u"})[
        "estimate"
    ].item() == pytest.approx(expected)


def test_any_statsmodels_result_by_wald(sites):
    fit = smf.ols("correct ~ product + site", sites).fit()
    ours, theirs = tg.estimable(fit, "B - C", factor="product").iloc[0], fit.t_test([0, 1, -1, 0])
    expected = [theirs.effect[0], theirs.pvalue, *theirs.conf_int()[0], 2]
    assert_allclose(ours[["estimate", "pvalue", "lower", "upper", "df"]].astype(float), expected)
    assert_allclose(tg.anova(fit)["pvalue"], sm.stats.anova_lm(fit, typ=2)["PR(>F)"].iloc[:2])
    poisson = sm.Poisson(sites["correct"].to_numpy(), np.ones(6)).fit(disp=0)
    assert tg.estimable(poisson, [1])["se"].item() == pytest.approx(poisson.bse[0])
    with pytest.raises(ValueError, match="no likelihood"):
        tg.estimable(fit, [0, 1, 0, 0], method="likelihood")


def test_marginal_means_weigh_other_levels_equally(sites):
    fit = tg.glm(
        "correct + wrong ~ product * site", pd.concat([sites, sites[:1]]), "triangle"
    ).fit()
    cells = tg.dprimes(fit)["dprime"]
    assert_allclose(cells.sort_index(level="site"), tg.Triangle()(sites["correct"] / 60))
    assert_allclose(tg.dprimes(fit, "product")["dprime"], cells.groupby("product").mean())
    assert tg.dprimes(fit, [])["dprime"].item() == pytest.approx(cells.mean())
    within = tg.pairwise(fit, "product", by="site", control="A", adjust="bonferroni")
    assert within.loc[("y", "C - A"), "estimate"] == pytest.approx(
        cells["C", "y"] - cells["A", "y"]
    )
    raw = tg.pairwise(fit, "product", by="site", control="A", adjust=None)["pvalue"]
    assert_allclose(within["pvalue"], np.minimum(2 * raw, 1))


def test_dprimes_at_chosen_covariate_values(sites):
    fit = tg.glm(
        "correct + wrong ~ product + np.log(dose)", sites.assign(dose=[1] * 3 + [4] * 3), "triangle"
    ).fit()
    table = tg.dprimes(fit, "product", at={"dose": [2, 8]})
    expected = fit.predict({"product": ["B"], "dose": [8]}, which="linear").item()
    assert table.loc[("B", 8), "dprime"] == pytest.approx(expected)
    assert_allclose(tg.dprimes(fit, "product"), tg.dprimes(fit, "product", at={"dose": 2.5}))


@pytest.mark.parametrize("method", ["likelihood", "wald"])
def test_one_sided_and_similarity_tests_agree_with_the_intervals(method):
    def row(**options):
        return tg.estimable(
            fitted([22, 20]), "A - B", factor="product", method=method, **options
        ).iloc[0]

    lower, upper = row(conf_int=0.9)[["lower", "upper"]]
    assert row(test="similarity", limit=upper)["pvalue"] == pytest.approx(0.05, abs=1e-6)
    greater = row(alternative="greater", beta0=lower)
    assert_allclose(
        greater[["pvalue", "lower", "upper"]].astype(float), [0.05, lower, INF], atol=1e-6
    )


def test_an_estimate_on_the_null_boundary_has_p_one():
    table = tg.estimable(fitted([8, 20]), {"A": 1}, factor="product", alternative="greater")
    assert table["pvalue"].item() == 1


@pytest.mark.parametrize("correct", [[30, 41, 36, 37, 50, 39], [12, 19, 45, 21, 40, 58]])
def test_anova_by_term_is_the_comparison_of_nested_fits(sites, correct):
    table = sites.assign(correct=correct, wrong=60 - np.array(correct))

    def fit(terms):
        return tg.glm(f"correct + wrong ~ {terms}", table, "triangle").fit()

    pairs = [
        ("site", "product + site"),
        ("product", "product + site"),
        ("product + site", "product * site"),
    ]
    nested = pd.concat([tg.anova(fit(small), fit(large)) for small, large in pairs])
    assert_allclose(
        nested["statistic"], [2 * (fit(b).llf - fit(a).llf) for a, b in pairs], atol=1e-6
    )
    for terms in ("product * site", "0 + product * C(site, Sum)"):
        assert_allclose(tg.anova(fit(terms)), nested[["statistic", "df", "pvalue"]], atol=1e-6)
    assert nested["aic"].iloc[0] == pytest.approx(fit("product + site").aic)
    assert nested["aic_smaller"].iloc[0] == pytest.approx(fit("site").aic)


def test_anova_refuses_fits_that_are_not_nested(sites):
    def fit(terms, table=sites, protocol="triangle"):
        return tg.glm(f"correct + wrong ~ {terms}", table, protocol).fit()

    for smaller, message in [
        (fit("1", sites[1:]), "different rows"),
        (fit("1", protocol="tetrad"), "protocol"),
        (fit("site"), "not nested"),
    ]:
        with pytest.raises(ValueError, match=message):
            tg.anova(smaller, fit("product"))


def test_crossing_gives_fiellers_interval():
    table = products([22, 27, 35, 44], 60).assign(days=[10, 20, 30, 40])
    fit = tg.glm("correct + wrong ~ days", table, "triangle").fit()
    (a, b), cov, z = fit.params, fit.cov_params().to_numpy(), stats.norm.ppf(0.975)
    quadratic = [
        b**2 - z**2 * cov[1, 1],
        2 * (b * (a - 2) - z**2 * cov[0, 1]),
        (a - 2) ** 2 - z**2 * cov[0, 0],
    ]
    found = tg.crossing(fit, "days", 2, method="wald").iloc[0]
    assert_allclose(
        found[:3].astype(float), [(2 - a) / b, *np.sort(np.roots(quadratic))], rtol=1e-6
    )
    lower = tg.crossing(fit, "days", 2)["lower"].item()
    assert tg.dprimes(fit, at={"days": lower})["upper"].item() == pytest.approx(2, abs=1e-5)


def test_crossing_on_a_log_scale_with_a_weak_trend():
    table = products([19, 20, 22]).assign(dose=[1, 10, 100])
    fit = tg.glm("correct + wrong ~ np.log(dose)", table, "triangle").fit()
    found = tg.crossing(fit, "dose", 2.4).iloc[0]
    expected = np.exp((2.4 - fit.params.iloc[0]) / fit.params.iloc[1])
    assert found.tolist() == [pytest.approx(expected), 0, INF, False]


@pytest.mark.parametrize(
    ("levels", "text", "weights", "constant"),
    [
        ([0, 10, 20], "20 - 10 = 0", [0, -1, 1], 0),
        ([0, 10, 20], "20 = 0", [-1, 0, 1], 0),
        ([0, 10, 20], "0.5*20 + 10 * 0.5 - 0", [-1, 0.5, 0.5], 0),
        ([0, 10, 20], "0 - 10 = -0.5", [1, -1, 0], -0.5),
        ([1, 2, 3], "3 - 2 = 1", [0, -1, 1], 1),
        ([1, 2, 3], "1 - (2 + 3)/2", [1, -0.5, -0.5], 0),
        ([1, 2, 3], "2*1 = 2 + 3", [2, -1, -1], 0),
        ([-1.0, 1.0, 2.0], "2 - 1", [0, -1, 1], 0),
        ([-1, 0, 1], "1 - -1", [-1, 0, 1], 0),
        (["007", "7", "A-7"], "A-7 - 007", [-1, 0, 1], 0),
    ],
)
def test_constraints_over_levels_that_are_numbers(levels, text, weights, constant):
    fit = tg.glm("k ~ C(dose)", {"dose": levels, "k": [15, 20, 25]}, "triangle", total=30).fit()
    found = tg.estimable(fit, text, factor="dose", method="wald")
    expected = tg.estimable(fit, weights, factor="dose", beta0=constant, method="wald")
    pd.testing.assert_frame_equal(found, expected)


def test_a_mistyped_number_is_not_a_constant():
    fit = tg.glm("k ~ C(dose)", {"dose": [10, 20], "k": [15, 20]}, "triangle", total=30).fit()
    with pytest.raises(ValueError, match="Unknown level of 'dose' '15'"):
        tg.estimable(fit, "20 - 15", factor="dose")


def shelf_life(days, correct, total, protocol="triangle", terms="days"):
    study = {"days": days, "correct": correct}
    return tg.glm(f"correct ~ {terms}", study, protocol, total=total).fit()


@pytest.mark.parametrize(
    ("study", "target", "limits"),
    [  # the smooth limits are from a grid over the slope
        (([16, 19, 20, 21, 45, 60], [4, 6, 7, 6, 4, 12], 20), 0.5, [25.629, 60]),
        (([13, 15, 28, 33, 45, 60], [6, 6, 6, 6, 3, 3], 6, "duotrio"), 1, [33, 55.228]),
        (([17, 24, 46], [33, 30, 55], 60, "duotrio"), 1, [20.590, 46]),
        (([10, 30, 59], [20, 8, 7], 20, "tetrad"), 2, [10, 30]),
    ],
)
def test_a_crossing_that_may_be_a_step_ends_at_a_tested_value(study, target, limits):
    found = tg.crossing(shelf_life(*study), "days", target)
    assert_allclose(found[["lower", "upper"]].iloc[0], limits, atol=1e-3)


@pytest.mark.parametrize(
    ("terms", "inverse"),
    [
        ("I(1 / days)", lambda z: 1 / z),
        ("I(1 / (days + 3))", lambda z: 1 / z - 3),
        ("np.exp(days / 10)", lambda z: 10 * np.log(z)),
        ("np.log(50 - days)", lambda z: 50 - np.exp(z)),
    ],
)
def test_a_crossing_is_found_up_to_the_edge_of_the_formula_and_not_at_a_pole(terms, inverse):
    fit = shelf_life([10, 20, 30, 40], [15, 19, 26, 33], 40, terms=terms)
    expected = inverse((4 - fit.params.iloc[0]) / fit.params.iloc[1])
    assert tg.crossing(fit, "days", 4, method="wald")["estimate"].item() == pytest.approx(expected)


def test_the_group_that_never_crosses_is_named():
    table = {"days": [10, 20, 30] * 2, "pack": list("aaabbb"), "k": [15, 22, 30, 12, 13, 12]}
    fit = tg.glm("k ~ days * pack", table, "triangle", total=40).fit()
    with pytest.raises(ValueError, match="along 'days' for 'b'"):
        tg.crossing(fit, "days", 1.5, by="pack")
    assert len(tg.crossing(fit, "days", 1.5, at={"pack": ["a"]})) == 1


def test_a_reference_that_two_factors_have_must_name_its_factor():
    table = {"judge": [1, 1, 2, 2], "sample": [1, 2, 1, 2], "k": [10, 20, 12, 30]}
    expected = np.diff(stats.norm.ppf(np.reshape(table["k"], (2, 2)) / 40)).ravel()
    fit = tg.glm("k ~ C(judge) * C(sample)", table, "anota", total=40).fit()
    with pytest.raises(ValueError, match="a level of each of 'judge', 'sample'"):
        tg.dprimes(fit, reference=1)
    assert_allclose(tg.dprimes(fit, reference={"sample": 1})["dprime"], expected)
    # A covariate that takes the same value is not in question.
    fit = tg.glm("k ~ judge * C(sample)", table, "anota", total=40).fit()
    assert_allclose(tg.dprimes(fit, ["judge", "sample"], reference=1)["dprime"], expected)


def trials(correct):
    answers = [number < k for k in correct for number in range(30)]
    table = pd.DataFrame({"product": np.repeat(list("ABC"), 30), "right": answers})
    return table.assign(judge=np.arange(90) % 10, y=table["right"].astype(int))


@pytest.mark.parametrize("answers", [(False, True), ("no", "yes"), ("wrong", "right")])
def test_true_and_yes_are_the_success_in_a_stock_fit_too(answers):
    table = trials([22, 8, 30])
    fit = stock_fit("answer ~ product", table.assign(answer=np.array(answers)[table["y"]]))
    assert_allclose(tg.dprimes(fit)["dprime"], [2.696217, 0, INF], atol=1e-6)


@pytest.mark.parametrize(("second", "dprime"), [(8, 0), (30, INF), (15, 1.466263)])
def test_a_gee_is_right_at_chance_and_at_100_percent(second, dprime):
    family = sm.families.Binomial(tg.Triangle())
    with warnings.catch_warnings(action="ignore"):
        fit = smf.gee("y ~ product", "judge", trials([22, second, 15]), family=family).fit()
    table = tg.dprimes(fit)
    assert_allclose(table["dprime"], [2.696217, dprime, 1.466263], atol=1e-5)
    assert table.loc["A", "se"] == pytest.approx(fit.bse["Intercept"], rel=1e-3)
    assert table.loc["B", "upper"] - table.loc["B", "lower"] > 0.5


def test_clusters_still_count_in_a_contrast_with_a_floored_product():
    table = pd.DataFrame({"product": np.repeat(["A", "B"], 10), "judge": list(range(10)) * 2})
    table["correct"] = [20] * 4 + [4] * 6 + [6] * 10
    model = tg.glm("correct ~ product", table, "triangle", total=20)
    plain, robust = model.fit(), model.fit(cov_type="cluster", cov_kwds={"groups": table["judge"]})
    effect = (robust.bse.iloc[0] / plain.bse.iloc[0]) ** 2
    statistics = [tg.pairwise(fit, "product")["statistic"].item() for fit in (plain, robust)]
    assert statistics[1] == pytest.approx(statistics[0] / np.sqrt(effect))


@pytest.mark.parametrize("total", [24, 50, 84, 130])
def test_equal_products_near_100_percent_are_rarely_told_apart(total):
    wrong = np.arange(16)
    cells = np.eye(2 * wrong.size)
    fit = tg.ThurstoneGLM(total - np.tile(wrong, 2), cells, "3afc", total=total).fit()
    rows = (cells[: wrong.size, None] - cells[None, wrong.size :]).reshape(-1, len(cells))
    rejected = tg.estimable(fit, rows, conf_int=None)["pvalue"].to_numpy() < 0.05
    for expected in np.linspace(0.5, 5, 10):
        chances = stats.binom.pmf(wrong, total, expected / total)
        assert np.outer(chances, chances).ravel() @ rejected < 0.065


@pytest.mark.parametrize("terms", ["product", "C(product, Sum)", "product + site"])
def test_williams_correction_is_the_same_in_every_table(terms):
    study = {"product": list("AABB"), "site": list("xyxy"), "correct": [15, 14, 12, 12]}
    model = tg.glm(f"correct ~ {terms}", study, "triangle", total=15)
    fit, plain = model.fit(), model.fit(small_sample=False)
    ratio = tg.anova(plain)["statistic"].iloc[0]
    pvalue = stats.chi2.sf(ratio / (1 + 1 / (2 * 7)), 1)
    pair = tg.pairwise(fit, "product")
    smaller = tg.glm("correct ~ 1" + " + site" * ("site" in terms), study, "triangle", total=15)
    for table in (pair, tg.anova(fit), tg.anova(smaller.fit(), fit)):
        assert table["pvalue"].iloc[0] == pytest.approx(pvalue, rel=1e-5)
    at_limit = tg.estimable(fit, "A - B", factor="product", beta0=pair["lower"].item())
    assert at_limit["pvalue"].item() == pytest.approx(0.05, abs=1e-5)
    assert_allclose(tg.dprimes(fit, "product"), tg.dprimes(plain, "product"))


def test_factors_and_references_are_named_as_users_name_them():
    fit = tg.glm("correct + wrong ~ product", products([10, 20, 25]), "anota").fit()
    expected = tg.dprimes(fit, "product", reference="B")
    pd.testing.assert_frame_equal(tg.dprimes(fit, "Product", reference={"product": "B"}), expected)


def test_the_bootstrap_gives_an_infinite_estimate_no_finite_limit():
    fit = tg.glm("correct + wrong ~ 0 + product", products([30, 20]), "triangle").fit()
    table = tg.bootstrap(fit, n_boot=20, rng=0).table
    assert table["lower"].isna().tolist() == [True, False]


def test_other_models_have_statsmodels_pvalues_and_intervals():
    table = pd.concat([products(counts, 10) for counts in ([9, 4], [6, 7], [10, 3], [7, 5])])
    fit = tg.betabin("correct + wrong ~ product", table, "triangle").fit()
    expected = tg.estimable(fit, np.eye(2), conf_int=0.9)
    assert_allclose(fit.pvalues, expected["pvalue"])
    assert_allclose(fit.conf_int(0.1), expected[["lower", "upper"]])
    assert_allclose(fit.fittedvalues, fit.predict())


def test_fits_from_arrays_are_compared_as_those_from_formulas_are():
    table = products([30, 27, 28])
    counts, x = table[["correct", "wrong"]].to_numpy(), np.array([[1, 0], [1, 1], [1, 5]])
    level, apart = (
        tg.ThurstoneGLM(counts, exog, "triangle").fit() for exog in (x[:, :1], np.eye(3))
    )
    expected = tg.anova(tg.glm("correct + wrong ~ product", table, "triangle").fit())
    assert tg.anova(level, apart)["pvalue"].item() == pytest.approx(expected["pvalue"].item())
    curved, straight = (tg.ThurstoneGLM(counts, e, "triangle").fit() for e in (x[:, 1] ** 2, x))
    with pytest.raises(ValueError, match="not nested"):
        tg.anova(curved, straight)


def test_a_limit_at_the_foot_of_a_cliff_errs_outwards():
    panel = {"product": list("ABCAB"), "x": [-0.17, 0, 0.49, 1.97, -1.14]}
    panel["correct"] = [10, 3, 2, 10, 3]
    fit = tg.betabin("correct ~ product + x", panel, "specified-tetrad", total=10).fit()
    # The profile falls as log d′, and reaches its bar at about 0.00001.
    assert -0.003 < tg.estimable(fit, [1, 0, 0, 1.97])["lower"].item() < 2e-5


def test_a_mean_over_perfect_and_floored_levels_is_infinite():
    correct = [1, 0, 2, 2, 0, 1, 1, 1, 0, 1, 1, 1, 1, 2, 1]
    total = [1, 2, 2, 3, 1, 2, 3, 1, 1, 1, 1, 3, 1, 2, 1]
    data = {"correct": correct, "total": total, "judge": range(15)}
    fit = tg.glm("correct ~ C(judge)", data, "triangle", total="total").fit()
    assert tg.dprimes(fit, [])["dprime"].item() == np.inf


@pytest.mark.parametrize("coding", ["product", "C(product, tg.Helmert)", "C(product, Sum)"])
def test_a_main_effect_of_a_sparse_table_is_tested_as_in_the_additive_fit(coding):
    data = pd.DataFrame({"product": list("AABBCC"), "site": list("uvuvuv")})
    data = data.assign(correct=[4, 19, 1, 4, 6, 2], total=[4, 20, 3, 6, 6, 5])

    def anova(terms):
        return tg.anova(tg.glm(f"correct ~ {terms}", data, "2afc", total="total").fit())

    assert_allclose(anova(f"{coding} * site")[:2], anova("product + site"), rtol=1e-5)


@pytest.mark.parametrize("weights", [{2: 1, 1: -1}, {0: 0, 1: -1, 2: 1}, {2: 1, 1: -1, 0: 0}])
def test_a_series_weighs_numbered_levels_by_name(weights):
    table = products([15, 18, 25]).assign(product=pd.Categorical([1, 2, 0], [1, 2, 0]))
    fit = tg.glm("correct + wrong ~ product", table, "triangle").fit()
    expected = tg.Triangle()(18 / 30) - tg.Triangle()(15 / 30)
    for given in (pd.Series(weights), pd.Series(weights).to_frame().T):
        estimate = tg.estimable(fit, given, factor="product")["estimate"].item()
        assert estimate == pytest.approx(expected)


def test_nulls_go_with_the_contrasts_of_their_labels():
    fit, contrasts = fitted([15, 18, 25]), {"near": "B - A", "far": "C - A"}
    named = tg.estimable(fit, contrasts, factor="product", beta0=pd.Series({"far": 1, "near": 0}))
    pd.testing.assert_frame_equal(
        named, tg.estimable(fit, contrasts, factor="product", beta0=[0, 1])
    )
    for partial in ({"far": 1}, {"far": 1, "neer": 0}):
        with pytest.raises(ValueError, match="must name each contrast once"):
            tg.estimable(fit, contrasts, factor="product", beta0=pd.Series(partial))


@pytest.fixture
def ages():
    table = pd.DataFrame({"product": list("AB") * 4, "age": np.repeat([20, 25, 30, 60], 2)})
    return table.assign(correct=[25, 33, 28, 36, 27, 40, 38, 52], wrong=lambda t: 60 - t["correct"])


def test_the_bins_of_a_number_are_averaged_with_equal_weights(ages):
    binned, ready = (
        tg.glm(f"correct + wrong ~ product + {term}", ages.assign(old=ages["age"] > 40), "2afc")
        for term in ("C(age > 40)", "old")
    )
    assert_allclose(tg.dprimes(binned.fit(), "product"), tg.dprimes(ready.fit(), "product"))
    with pytest.raises(ValueError, match="make it a column"):
        tg.pairwise(binned.fit(), "C(age > 40)")


def test_an_interaction_contains_a_factor_however_it_is_coded(ages):
    coded, plain = (
        tg.anova(tg.glm(f"correct + wrong ~ {main} + age + product:age", ages, "2afc").fit())
        for main in ("C(product, tg.Helmert)", "product")
    )
    assert_allclose(coded, plain, 1e-6)


def test_letters_list_each_group_together(ages):
    fit = tg.glm("correct + wrong ~ product * age", ages, "2afc").fit()
    table = tg.letters(fit, "product", at={"age": [20, 60]})
    assert table.index.tolist() == [(20, "A"), (20, "B"), (60, "A"), (60, "B")]
    assert_allclose(table.loc[60, "estimate"], tg.dprimes(fit, "product", at={"age": 60})["dprime"])


def test_a_stock_fit_does_not_read_a_table_that_has_changed(ages):
    fit = stock_fit("correct + wrong ~ product + age", ages)
    ages["age"] *= 12
    with pytest.raises(ValueError, match="has changed"):
        tg.estimable(fit, "A", factor="product")


def test_a_stock_fit_takes_levels_of_mixed_types(ages):
    ages["product"] = [101, "control"] * 4
    ours = tg.glm("correct + wrong ~ product", ages, "triangle").fit()
    stock = stock_fit("correct + wrong ~ product", ages)
    pd.testing.assert_frame_equal(tg.dprimes(stock, "product"), tg.dprimes(ours, "product"))


def test_a_gee_with_missing_values_knows_its_factors():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"product": list("AB") * 60, "judge": np.repeat(range(12), 10)})
    table["correct"] = np.append(np.nan, rng.random(119) < 0.75)
    family = sm.families.Binomial(tg.TwoAFC())
    fit = smf.gee("correct ~ product", "judge", table, family=family).fit()
    pair = tg.pairwise(fit, "product").iloc[0]
    assert_allclose([-pair["estimate"], pair["se"]], [fit.params.iloc[1], fit.bse.iloc[1]])
