import itertools
import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import dataset, reference

import thurstone_glm as tg
from thurstone_glm.fitting.search import find_maximum

SENSR = reference("sensr")
INF = np.inf
HALF_CHI = stats.chi2.ppf(0.95, 1) / 2
RATINGS = {"hits": [10, 20, 30, 40], "false_alarms": [35, 30, 25, 10]}


def assert_matches(result, case):
    for name in case.keys() & {"dprime", "se", "lower", "upper", "pvalue", "tau"}:
        assert_allclose(getattr(result, name), case[name], rtol=1e-4, err_msg=name)


@pytest.mark.parametrize("case", SENSR["samediff"])
def test_samediff_matches_sensr(case):
    assert_matches(tg.samediff(*case["counts"]), case)


@pytest.mark.parametrize("case", SENSR["twoac"])
def test_twoac_matches_sensr(case):
    assert_matches(tg.twoac(case["counts"]), case)


@pytest.mark.parametrize("case", SENSR["dod"])
def test_dod_matches_sensr(case):
    assert_matches(tg.dod(case["same"], case["different"]), case)


def test_other_figures_of_sensr():
    table = tg.samediff(8, 5, 4, 9, statistic="likelihood").estimates()
    assert_allclose(table, [[1.885, 0.7035, 0, 3.2062], [1.2296, 0.349, 0.6379, 1.9925]], atol=1e-3)
    counts = [40, 31, 23, 26], [35, 19, 29, 37]
    assert_matches(tg.dod(*counts), {"lower": 0, "upper": 1.452134})
    assert_matches(tg.dod(*counts, statistic="pearson"), {"pvalue": 0.02906691})
    assert_matches(tg.dod(*counts, statistic="wald"), {"pvalue": 0.0002463887})
    assert_matches(tg.dod(*counts, test="similarity", dprime0=1.5), {"pvalue": 0.01464559})
    assert_allclose(tg.auc(1, 0.2).iloc[0, [0, 2, 3]], [0.7602499, 0.6663753, 0.8375129], 1e-6)


def test_anota_from_counts():
    result = tg.anota(58, 100, 43, 100)
    figures = {"dprime": 0.3782676, "se": 0.1784065, "lower": 0.0293913, "upper": 0.7289068}
    assert_matches(result, figures | {"pvalue": 0.02371745})
    hit, alarm = special.ndtri([0.58, 0.43])
    assert_allclose([result.criterion, result.tau], [-(hit + alarm) / 2, -alarm])
    g = stats.chi2_contingency([[58, 42], [43, 57]], False, "log-likelihood")
    assert tg.anota(58, 100, 43, 100, statistic="likelihood").pvalue == pytest.approx(g.pvalue / 2)


def test_anota_without_false_alarms():
    result = tg.anota(10, 20, 0, 20)
    assert result.dprime == result.upper == result.criterion == INF
    assert np.isnan(result.se)
    assert result.pvalue == pytest.approx(stats.fisher_exact([[10, 10], [0, 20]], "greater")[1])

    lower = tg.anota(10, 20, 0, 20, statistic="likelihood").lower
    assert 0 < result.lower < lower

    def loss(tau):
        return -stats.binom.logpmf([10, 0], 20, special.ndtr([lower - tau, -tau])).sum()

    assert result.llf + optimize.minimize_scalar(loss, (0, 2)).fun == pytest.approx(HALF_CHI, 1e-5)


@pytest.mark.parametrize(
    ("call", "dprime", "tau", "finite_limits"),
    [
        (lambda: tg.samediff(10, 0, 10, 0), 0, INF, [True, False]),
        (lambda: tg.samediff(0, 10, 0, 10), 0, 0, [True, False]),
        (lambda: tg.samediff(10, 0, 5, 5), INF, INF, [True, False]),
        (lambda: tg.samediff(5, 5, 0, 10), INF, 0.953873, [True, False]),
        (lambda: tg.samediff(0, 10, 10, 0), 0, 0.953873, [True, True]),
        (lambda: tg.twoac([0, 5, 0]), 0, INF, [False, False]),
        (lambda: tg.twoac([5, 5, 0]), -INF, INF, [False, True]),
        (lambda: tg.twoac([5, 0, 15]), 0.953873, 0, [True, True]),
        (lambda: tg.anota(0, 20, 10, 20), -INF, 0, [False, True]),
        (lambda: tg.anota(20, 20, 20, 20), 0, -INF, [False, False]),
        (
            lambda: tg.dod([1, 0, 0, 1, 0], [0, 0, 0, 1, 0]),
            INF,
            [*[0.953873] * 3, INF],
            [True, False],
        ),
        (lambda: tg.dod([0, 5, 5, 0], [0, 0, 5, 5]), INF, [0, 0.953873, INF], [True, False]),
    ],
)
def test_empty_cells(call, dprime, tau, finite_limits):
    result = call()
    assert_allclose([result.dprime, *np.ravel(result.tau)], [dprime, *np.ravel(tau)], atol=1e-5)
    assert np.isfinite([result.lower, result.upper]).tolist() == finite_limits
    assert dprime != 0 or result.pvalue == 1
    assert "products" in str(result)


def test_every_small_same_different_table_reaches_its_closed_form():
    for same, different in itertools.product(range(5), repeat=2):
        result = tg.samediff(same, 4 - same, different, 4 - different)
        rates = [same / 4, different / 4] if same > different else (same + different) / 8
        best = stats.binom.logpmf([same, different], 4, rates).sum()
        assert result.llf == pytest.approx(best, abs=1e-7)
        assert (result.dprime > 0) == (result.pvalue < 1) == (same > different)


@pytest.mark.parametrize("place", range(4))
def test_an_unused_rating_changes_nothing(place):
    counts = np.array([[20, 12, 8], [9, 14, 17]])
    for analyse in (tg.dod, lambda low, high: tg.anota(high, low)):
        full, gappy = analyse(*counts), analyse(*np.insert(counts, place, 0, axis=1))
        kept = np.delete(gappy.estimates().to_numpy(), min(place, 2) + 1, axis=0)
        assert_allclose(kept[:, :2], full.estimates().iloc[:, :2], atol=2e-5)
        assert_allclose([gappy.lower, gappy.upper], [full.lower, full.upper], atol=2e-5)
        assert gappy.pvalue == pytest.approx(full.pvalue, rel=1e-5)


def test_tests_agree_with_the_limits():
    for analyse in (
        lambda **options: tg.samediff(40, 10, 22, 28, **options),
        lambda **options: tg.dod([30, 15, 5], [12, 18, 20], **options),
        lambda **options: tg.anota(35, 50, 15, 50, **options),
        lambda **options: tg.twoac([10, 12, 28], alternative=None, **options),
        lambda **options: tg.samediff(10, 2, 2, 10, **options),
        lambda **options: tg.dod([8, 3, 1, 0], [1, 2, 3, 6], **options),
        lambda **options: tg.anota(11, 12, 3, 12, **options),
        lambda **options: tg.twoac([2, 0, 22], alternative=None, **options),
    ):
        result = analyse(conf_int=0.9)
        assert analyse(dprime0=result.lower).pvalue == pytest.approx(0.05, abs=1e-6)
        assert analyse(test="similarity", dprime0=result.upper).pvalue == pytest.approx(
            0.05, abs=1e-6
        )


def test_twoac_similarity_looks_both_ways():
    for counts in ([80, 10, 10], [10, 10, 80]):
        assert tg.twoac(counts, test="similarity", dprime0=0.5).pvalue > 0.99
    assert (
        "are similar (|d′| < 0.5)" in tg.twoac([40, 20, 42], test="similarity", dprime0=0.5).verdict
    )


@pytest.fixture(scope="module")
def ratings():
    rng = np.random.default_rng(5)
    table = pd.DataFrame(
        {"product": rng.choice(["same", "A", "B"], 600), "x": rng.normal(size=600)}
    )
    table["day"] = rng.choice(["Mon", "Tue"], 600)
    dprime = table["product"].map({"same": 0, "A": 1.5, "B": 2.5})
    table["rating"] = np.digitize(np.abs(rng.normal(dprime, np.sqrt(2))), [0.7, 1.5, 2.5])
    return table


@pytest.mark.parametrize(
    "build",
    [
        lambda data: tg.dod("rating ~ product + x", data, criteria="day"),
        lambda data: tg.twoac("np.minimum(rating, 2) ~ product + x", data),
        lambda data: tg.anota("rating ~ product * x", data, reference="same", variance="unequal"),
    ],
)
def test_derivatives_and_predictions(ratings, build):
    model = build(ratings)
    likelihood = model.likelihood()
    point = likelihood.starts()[0] + 0.05
    here, nudges = likelihood.evaluate(point[None]), 1e-5 * np.eye(point.size)
    above, below = likelihood.evaluate(point + nudges), likelihood.evaluate(point - nudges)
    assert_allclose(here.gradient[0], (above.value - below.value) / 2e-5, atol=1e-5)
    assert_allclose(here.curvature[0], (below.gradient - above.gradient) / 2e-5, atol=1e-4)
    fit = pickle.loads(pickle.dumps(model.fit()))
    assert special.xlogy(model.counts, fit.predict(ratings).to_numpy()).sum() == pytest.approx(
        fit.llf
    )
    assert_allclose(
        fit.simulate(100, rng=0).T.groupby("category").mean().T.mean(),
        fit.predict().mean(),
        atol=0.01,
    )
    assert fit.refit(model.counts).llf == fit.llf


def test_rows_counts_codings_and_words_change_nothing(ratings):
    expected = tg.dprimes(tg.dod("rating ~ product", ratings).fit())
    assert expected.loc["same", "dprime"] == 0
    counts = pd.crosstab(ratings["product"], ratings["rating"]).add_prefix("r").reset_index()
    words = ["none", "slight", "clear", "large"]
    worded = ratings.assign(rating=np.array(words)[ratings["rating"]])
    ordered = worded.assign(rating=pd.Categorical(worded["rating"], [*words, "unused"], True))
    for model in (
        tg.dod("r0 + r1 + r2 + r3 ~ 0 + product", counts),
        tg.dod(
            formula="RATING ~ C(product, Sum)", data=ratings[::-1], reference={"product": "same"}
        ),
        tg.dod("rating ~ product", worded, categories=words),
        tg.dod("rating ~ product", data=ordered),
    ):
        assert_allclose(tg.dprimes(model.fit()), expected, atol=1e-5)


def test_the_reference_needs_no_product(ratings):
    same = ratings["product"] == "same"
    table = ratings.assign(
        pair=np.where(same, "Same", "other"), product=ratings["product"].mask(same)
    )
    table.loc[(~same).idxmax(), "product"] = None
    fit = tg.dod("rating ~ product", table).fit()
    assert fit.dropped.tolist() == ["missing product"]
    assert fit.llf == pytest.approx(
        tg.dod("rating ~ product", ratings.drop(fit.dropped.index)).fit().llf
    )


def test_shared_inference(ratings):
    small, large = (tg.dod(f"rating ~ {terms}", ratings).fit() for terms in ("1", "product"))
    pairs = tg.pairwise(large, "product", adjust=None)
    assert list(pairs.index) == ["A - B", "A - same", "B - same"]
    assert tg.anova(small, large)["pvalue"].item() == pytest.approx(
        pairs.loc["A - B", "pvalue"], 1e-4
    )
    counts = pd.crosstab(ratings["product"], ratings["rating"]).sum()
    gain = large.llf - special.xlogy(counts, counts / counts.sum()).sum()
    assert tg.anova(large).loc["product", ["statistic", "df"]].tolist() == pytest.approx(
        [2 * gain, 2]
    )


def test_same_different_in_every_layout():
    wide = pd.DataFrame([[33, 27, 11, 49], [47, 13, 27, 33]], columns=["ss", "ds", "sd", "dd"])
    singles = [tg.samediff(*row) for row in wide.to_numpy()]
    wide["product"] = ["A", "B"]
    fit = tg.samediff("ss + ds + sd + dd ~ product", wide, criteria="product").fit()
    assert_allclose(tg.dprimes(fit).iloc[:, :4], [one.estimates().iloc[0] for one in singles], 1e-5)
    assert_allclose(fit.tau, [one.tau for one in singles])
    trials = pd.DataFrame({"pair": np.repeat(["same", "AB"], 60)})
    trials["answer"] = np.repeat(["Same", "different"] * 2, [33, 27, 11, 49])
    trials["said_same"], trials["different"] = (
        trials["answer"] == "Same",
        trials["answer"] != "Same",
    )
    for response in ("answer", "said_same", "different"):
        assert tg.samediff(
            f"{response} ~ 1", trials[["pair", response]]
        ).fit().params.item() == pytest.approx(singles[0].dprime)


def test_twoac_formula_is_the_counts():
    trials = {"choice": np.repeat([-1, 0, 1], [26, 12, 82])}
    assert_allclose(
        tg.dprimes(tg.twoac("choice ~ 1", trials).fit()).iloc[0, :4],
        tg.twoac([26, 12, 82]).estimates().iloc[0],
    )
    assert tg.twoac("choice ~ 1", {"choice": [-1, 1, 1]}).fit().tau == 0


def test_binary_anota_is_the_glm(ratings):
    table = ratings.assign(answer=np.where(ratings["rating"] > 1, "yes", "no"))
    ours = tg.anota("answer ~ product + day + x", table, reference="same").fit()
    glm = tg.glm("answer ~ product + day + x", table, "anota").fit()
    assert ours.llf == pytest.approx(glm.llf)
    columns = ["estimate", "pvalue", "lower", "upper"]
    assert_allclose(*(tg.pairwise(fit, "product")[columns] for fit in (ours, glm)), atol=1e-5)


def test_soup_matches_ordinal():
    soup = dataset("soup.csv")
    equal, unequal = (
        tg.anota("SURENESS ~ PROD", soup, variance=v).fit() for v in ("equal", "unequal")
    )
    found = equal.params.iloc[1], equal.bse.iloc[1], unequal.params.iloc[1], np.log(unequal.scale)
    assert_allclose(found, [0.668547, 0.053084, 0.826558, 0.216704], atol=2e-6)
    assert_allclose([equal.llf, unequal.llf], [-2695.0258, -2688.7767], atol=1e-4)
    assert tg.anova(equal, unequal)["statistic"].item() == pytest.approx(12.4982, abs=1e-3)
    days = tg.anota("SURENESS ~ PROD * C(DAY)", soup).fit()
    assert_allclose(days.params.iloc[[1, 3]], [0.6004717, 0.1374962], atol=1e-6)
    assert_allclose(days.thresholds().iloc[-1, :2], [-0.2315145, 0.07893901], atol=1e-6)


def test_r_index_is_the_share_of_pairs_won():
    high, low = (np.repeat(np.arange(4), counts) for counts in RATINGS.values())
    wins = (np.sign(high[:, None] - low) + 1) / 2
    variance = (wins.mean(axis=0).var(ddof=1) + wins.mean(axis=1).var(ddof=1)) / 100
    test = stats.mannwhitneyu(high, low, use_continuity=False, alternative="greater")
    result = tg.anota(**RATINGS, statistic="wilcoxon")
    found = result.r_index().iloc[0]
    assert_allclose(found[["estimate", "se", "pvalue"]], [wins.mean(), variance**0.5, test.pvalue])
    assert result.pvalue == found["pvalue"]
    points = result.roc()
    alarms, hits = ([1, *points[name], 0] for name in ("false_alarm", "hit"))
    assert -np.diff(alarms) @ np.add(hits[1:], hits[:-1]) / 2 == pytest.approx(wins.mean())
    perfect = tg.anota([0, 0, 12], [5, 5, 0]).r_index().iloc[0]
    assert_allclose(perfect[["estimate", "lower", "upper"]], [1, 0.025**0.1, 1])


@pytest.mark.parametrize(
    "call",
    [
        lambda: tg.anota(**RATINGS),
        lambda: tg.anota([15, 10, 15, 60], [35, 30, 25, 10], variance="unequal"),
        lambda: tg.dod([35, 30, 25, 10], [10, 20, 30, 40]),
    ],
)
def test_auc_is_the_area_under_the_curve(call):
    result = call()
    curve, (area, se, lower, upper) = result.roc_curve(2001).iloc[:, 0], result.auc().iloc[0]
    assert np.diff(curve.index) @ curve.rolling(2).mean().iloc[1:] == pytest.approx(area, abs=1e-5)
    assert lower < area < upper
    assert (upper - lower) / 3.92 == pytest.approx(se, rel=0.03)
    points = result.roc()
    assert_allclose(
        np.interp(points["fitted_false_alarm"], curve.index, curve), points["fitted_hit"], 1e-5
    )


def test_roc_and_auc_of_a_dprime():
    result = tg.anota([15, 10, 15, 60], [35, 30, 25, 10], variance="unequal")
    assert tg.auc(result.dprime, scale=result.scale) == pytest.approx(result.auc().iloc[0, 0])
    assert_allclose(tg.roc(result.dprime, scale=result.scale), result.roc_curve())
    assert tg.auc([0, INF]).tolist() == [0.5, 1]
    assert_allclose(tg.roc(1, 0.5, points=3).iloc[1], special.ndtr([1, 0.020018, 1.979982]), 1e-6)


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda t: tg.samediff(1, 2, 3), "different_on_different is None"),
        (lambda t: tg.samediff(1, -2, 3, 4), "different_on_same has a negative"),
        (lambda t: tg.samediff(0, 0, 3, 4), "no answers"),
        (lambda t: tg.samediff(1, 2, 3, 4, test="similarity"), "dprime0 above 0"),
        (lambda t: tg.samediff(1, 2, 3, 4, dprime0=-1), "cannot be negative"),
        (lambda t: tg.samediff(1, 2, 3, 4, criteria="day"), "goes with a formula"),
        (lambda t: tg.samediff("rating ~ product", t), "needs 2 kinds"),
        (lambda t: tg.samediff("different + same ~ 1", t.assign(different=1, same=2)), "first"),
        (lambda t: tg.samediff("correct ~ 1", t.assign(correct=t["x"] > 0)), "answer itself"),
        (lambda t: tg.twoac(pd.Series([1, 3, 3, 2, 3, 2]).value_counts()), "sort_index"),
        (lambda t: tg.dod("rating ~ product", t, reference=["same", "AA"]), "'aa'"),
        (lambda t: tg.dod(*[t["product"].value_counts().sort_index()] * 2), "by alphabet"),
        (lambda t: tg.auc(t["x"], t["x"].abs()[::-1]), "different indexes"),
        (lambda t: tg.twoac([1, 2]), "three numbers"),
        (lambda t: tg.twoac([1, 2, 3]).auc(), "no reference"),
        (lambda t: tg.twoac("product ~ 1", t), "categories="),
        (lambda t: tg.twoac("product ~ 1", t, categories=["A", "none", "B"]), "'same'"),
        (lambda t: tg.dod([1, 2, 3], [1, 2]), "equally many"),
        (lambda t: tg.dod([1, 2, 3], [3, 2, 1], statistic="exact"), "wilcoxon"),
        (lambda t: tg.dod("x ~ product", t), "pandas.cut"),
        (lambda t: tg.dod("rating ~ product", t, dprime0=1), "tg.estimable"),
        (lambda t: tg.dod("rating ~ 1", t, criteria="product"), "criteria is 'A'"),
        (lambda t: tg.dod("rating ~ 1", t, reference={"product": "sam"}), "mean 'same'"),
        (lambda t: tg.anota("rating ~ product", t), "reference="),
        (lambda t: tg.anota(3, 10**14, 1, 10**14).pvalue, "statistic='likelihood'"),
        (lambda t: tg.anota(21, 20, 3, 20), "hits is more than n_a"),
        (lambda t: tg.anota(12, 20, 3, 20, variance="unequal"), "3 categories"),
        (lambda t: tg.anota([0, 3, 9], [9, 3, 0], variance="unequal"), "variance='equal'"),
    ],
)
def test_refusals(ratings, call, message):
    with pytest.raises(ValueError, match=message):
        call(ratings)


def test_indefinite_curvature_at_a_bound_does_not_stall_the_fit():
    assert tg.dod([0, 0, 1, 0, 0], [1, 0, 0, 2, 0]).dprime == pytest.approx(1.841367)


def test_logit_form_matches_sensr():
    found = tg.anota(**RATINGS).roc()["log_odds_ratio"]
    assert_allclose(found, [1.578185, 1.466337, 1.791759], rtol=1e-6)


@pytest.mark.parametrize("statistic", ["likelihood", "wald"])
def test_the_table_of_estimates_agrees_with_the_attributes(statistic):
    result = tg.dod([40, 31, 23, 26], [20, 19, 29, 52], statistic=statistic, conf_int=0.9)
    table = result.estimates()
    assert_allclose(table.iloc[0], [result.dprime, result.se, result.lower, result.upper])
    assert_allclose(table.iloc[1:], result.thresholds(0.9))


def test_a_condition_that_was_never_served_is_not_predicted():
    table = pd.DataFrame({"a": [5, 8, 3], "b": 4, "c": [9, 2, 7], "u": [*"xxy"], "v": [*"pqp"]})
    fit = tg.twoac("a + b + c ~ u * v", table).fit()
    assert fit.predict({"u": ["y", "y"], "v": ["p", "q"]})["a"].isna().tolist() == [False, True]


@pytest.mark.parametrize("option", ["criteria", "categories"])
def test_a_number_is_no_list_of_names(option):
    table = {"pair": ["same", "A"], "rating": [1, 2]}
    with pytest.raises(ValueError, match=option):
        tg.dod("rating ~ pair", table, **{option: 3})


def test_a_limit_close_to_the_floor_from_an_infinite_estimate():
    result = tg.dod([0, 3, 0], [0, 4, 6], statistic="likelihood")
    assert result.lower == pytest.approx(0.73671, abs=1e-5)


@pytest.mark.parametrize("size", [10**3, 10**8, 10**12])
def test_an_empty_cell_is_infinite_among_any_number_of_trials(size):
    assert tg.samediff(5 * size, 0, 3 * size, 7 * size).dprime == INF
    assert tg.twoac([0, 3 * size, 5 * size]).dprime == INF


@pytest.mark.parametrize("most", [9, 200, 10**6])
def test_closed_forms_agree_with_the_general_fit(most):
    for a, b, c, d in np.random.default_rng(most).integers(1, most, (8, 4)):
        for result in (tg.samediff(a, b, c, d), tg.twoac([a, b, c]), tg.anota(a, a + b, c, c + d)):
            if np.isnan(result.se):
                continue
            point, value = find_maximum(result.model.likelihood())[:2]
            general = [*point, result.bse.item(), value]
            found = [result.dprime, result.tau, result.se, result.solution.maximum.value]
            assert_allclose(found, general, rtol=1e-6, atol=1e-8)


def u_shaped_trials(seed):
    rng = np.random.default_rng(seed)
    x = np.r_[np.zeros(150), np.linspace(-2, 2, 150)]
    tested = np.arange(x.size) >= 150
    different = np.abs(rng.normal(x * x, np.sqrt(2))) > 1.5
    return pd.DataFrame({"x": x, "pair": np.where(tested, "other", "same"), "different": different})


def best_line(table):
    """The greatest log-likelihood of same-different with a line for d′, by scipy."""
    x, tested = table["x"].to_numpy(), (table["pair"] != "same").to_numpy()
    different = table["different"].to_numpy()

    def loss(point):
        dprimes, tau = np.maximum(point[0] + point[1] * x, 0) * tested, abs(point[2])
        same = np.diff(special.ndtr(([[-tau], [tau]] - dprimes) / np.sqrt(2)), axis=0)[0]
        return -np.log(np.where(different, 1 - same, same) + 1e-300).sum()

    starts = [[1, 0, 1.5], [-4, 4, 1], [-4, -4, 1]]
    return -min(optimize.minimize(loss, start, method="Nelder-Mead").fun for start in starts)


@pytest.mark.parametrize("seed", [414, 424])
def test_a_line_through_a_u_shape_reaches_the_best_ramp(seed):
    table = u_shaped_trials(seed)
    assert tg.samediff("different ~ x", table).fit().llf == pytest.approx(
        best_line(table), abs=1e-4
    )


def test_preferences_tallied_by_frequency_are_put_in_order_or_refused():
    answers = pd.Series(["B"] * 18 + ["A"] * 8 + ["none"] * 3)
    assert tg.twoac(answers.value_counts()).dprime == tg.twoac([8, 3, 18]).dprime
    with pytest.raises(ValueError, match="in the middle"):
        tg.twoac(answers.replace({"A": "old", "B": "new"}).value_counts())


def test_the_other_statistics_of_a_sparse_table():
    plain = stats.chi2_contingency([[15, 0], [13, 2]], False, "log-likelihood")
    factor = 1 + (30 / 15 + 30 / 15 - 1) * (30 / 28 + 30 / 2 - 1) / (6 * 30)
    found = [
        tg.samediff(15, 0, 13, 2, statistic=s).pvalue for s in ("likelihood", "williams", "mid-p")
    ]
    corrected = stats.norm.sf(np.sqrt(plain.statistic / factor))
    assert_allclose(found, [plain.pvalue / 2, corrected, 15 / 30 * 14 / 29 / 2])
    ratio = 2 * 6 * np.log(2) / (1 + 1 / 12)
    assert tg.twoac([0, 21, 6], statistic="williams").statistic ** 2 == pytest.approx(ratio)


@pytest.mark.parametrize("alternative", ["two-sided", "greater", "less"])
def test_the_sign_test(alternative):
    result = tg.twoac([8, 3, 18], alternative=alternative, statistic="exact")
    assert result.pvalue == pytest.approx(stats.binomtest(18, 26, alternative=alternative).pvalue)
    assert "exact sign test" in str(result)


@pytest.mark.parametrize("few", [3, 5, 8, 12])
def test_without_ties_the_default_is_nearly_the_exact_binomial_test_at_its_tolerance(few):
    result = tg.twoac([few, 0, 24 - few], conf_int=0.9)
    shares = special.ndtr(-np.array([result.lower, result.upper]) / 2**0.5)
    tails = stats.binom.cdf(few, 24, shares[0]), stats.binom.sf(few - 1, 24, shares[1])
    assert_allclose(tails, special.ndtr(special.ndtri(0.05) + 1 / 8), rtol=0.1)


def test_the_correction_of_two_by_two_counts():
    cells = np.array([10, 2, 3, 9]) + 1 / 4
    error = np.sqrt((1 / cells).sum())  # of the log odds ratio
    skewness = (np.array([1, -1, -1, 1]) / cells**2).sum() / error**3
    for dprime0, side in ((0.5, 1), (5, -1)):
        plain, default = (
            tg.samediff(10, 2, 3, 9, dprime0=dprime0, statistic=s) for s in ("likelihood", None)
        )
        expected = error / 4 - side * skewness / 6 - 1 / 8
        assert plain.statistic - default.statistic == pytest.approx(side * expected)
    assert default.method == "corrected"


@pytest.mark.parametrize(
    "study",
    [
        lambda k, **options: tg.twoac([k, 5, 13 - k], **options),
        lambda k, **options: tg.samediff(9, 0, 9 - k, k, **options),
        lambda k, **options: tg.samediff(12, 6, 10 - k, 8 + k, **options),
        lambda k, **options: tg.dod([12, 0, 0], [12 - k, k, 0], **options),
        lambda k, **options: tg.anota(k, 10, 0, 10, **options),
    ],
)
def test_the_default_test_and_interval_agree(study):
    for count in range(1, 7):
        result = study(count)
        if result.hypothesis.alternative != "two-sided":
            result = study(count, conf_int=0.9)
        assert result.significant == (result.lower > 0)
        assert result.estimates().loc["dprime", "lower"] == pytest.approx(result.lower, abs=1e-5)


@pytest.mark.parametrize(
    ("protocol", "n", "tau"),
    [
        ("samediff", 12, 1),
        ("samediff", 16, 2.5),
        ("samediff", 40, 3),
        ("samediff", (20, 100), 2.5),
        ("samediff", (60, 30), 0.1),
        ("samediff", 18, 0.954),
        ("samediff", (25, 27), 0.76),
        ("samediff", (2, 193), 0.5),
        ("twoac", 26, 0.001),
        ("dod", 12, [2, 3]),
        ("anota", 12, [1.3, 2]),
        ("twoac", 24, 1.2),
        ("twoac", 24, 1.8),
        ("twoac", 100, 3),
    ],
)
def test_the_default_keeps_its_level(protocol, n, tau):
    plan = {"dprime": 0, "tau": tau}
    assert tg.criterion_power(protocol, n, **plan) < 0.065
    assert tg.criterion_power(protocol, n, statistic="likelihood", **plan) > 0.066


@pytest.mark.parametrize(
    ("protocol", "n", "tau", "limit", "test"),
    [
        ("samediff", 12, 2.3, 1.4, "difference"),
        ("samediff", (36, 12), 0.5, 1.8, "difference"),
        ("anota", 12, 1, 2, "difference"),
        ("anota", 100, -0.55, 1.6, "difference"),
        ("anota", 12, 1.9, 0.5, "similarity"),
        ("anota", (36, 12), 1.7, 0.5, "similarity"),
        ("anota", 12, [0, 1], 2, "difference"),
        ("dod", 12, [2, 3], 2, "difference"),
        ("twoac", 24, 0.01, 2, "difference"),
        ("twoac", 24, 0.001, 1.85, "similarity"),
    ],
)
def test_the_default_keeps_its_level_at_a_limit(protocol, n, tau, limit, test):
    plan = {"dprime": limit, "dprime0": limit, "tau": tau, "test": test}
    assert tg.criterion_power(protocol, n, **plan) < 0.065
    assert tg.criterion_power(protocol, n, statistic="likelihood", **plan) > 0.066


def test_the_table_can_have_another_level():
    result = tg.twoac([26, 12, 82])
    assert_allclose(result.estimates(0.9), tg.twoac([26, 12, 82], conf_int=0.9).estimates())
    assert "90% limits" in str(result.summary(0.9))


def test_ways_to_name_the_reference_and_the_answers(ratings):
    expected = tg.dprimes(tg.dod("rating ~ product", ratings).fit())
    text = ratings.assign(rating=(ratings["rating"] * 4).astype(str))
    for model in (
        tg.dod("rating ~ product", ratings, reference={"PRODUCT": np.array(["same"])}),
        tg.dod("rating ~ product", text, reference=["same"]),
    ):
        pd.testing.assert_frame_equal(tg.dprimes(model.fit()), expected)
    words = {"choice": np.repeat(["B", "No preference", "A"], [82, 12, 26])}
    found = tg.twoac("choice ~ 1", words).fit().params.item()
    assert found == pytest.approx(tg.twoac([26, 12, 82]).dprime)


def test_counts_indexed_by_the_usual_words_may_have_any_order():
    counts = pd.Series(np.repeat(["A", "No difference", "B"], [26, 12, 82])).value_counts()
    for given in (counts, counts.sort_index()):
        assert tg.twoac(given).dprime == tg.twoac([26, 12, 82]).dprime
    pairs = pd.DataFrame({"different": [27, 49], "same": [33, 11]})
    assert tg.dod(pairs.iloc[0], pairs.iloc[1]).dprime == tg.samediff(33, 27, 11, 49).dprime


def test_a_row_without_its_criterion_is_not_predicted(ratings):
    fit = tg.dod("rating ~ product", ratings, criteria="day").fit()
    found = fit.predict({"product": ["A", "A"], "day": ["Tue", None]})
    assert found.isna().sum(axis=1).tolist() == [0, 4]
    with pytest.raises(ValueError, match="'Wed'"):
        fit.predict({"product": ["A", "A"], "day": [None, "Wed"]})


@pytest.mark.parametrize("protocol", [tg.anota, tg.dod])
def test_a_level_that_only_the_reference_has_gets_no_coefficient(ratings, protocol):
    table = ratings.assign(day=ratings["day"].where(ratings.index > 50, "Sun"))
    table = table[(table["day"] != "Sun") | (table["product"] == "same")]
    fit = protocol("rating ~ product + day", table, reference="same", criteria="day").fit()
    assert not fit.params.index.str.contains("Mon").any()


def test_the_summary_has_each_condition(ratings):
    fit = tg.dod("rating ~ product", ratings).fit()
    table = fit.summary().tables["d′, with 95% likelihood intervals"]
    assert_allclose(table, tg.dprimes(fit).loc[table.index].iloc[:, :4], atol=1e-6)


@pytest.mark.parametrize(
    ("product", "x", "same", "trials", "reference_counts", "best"),
    [
        # The reference alone would put τ at infinity.
        ([0] * 3, [1, 2, 4], [6, 9, 9], 10, [4, 0], [3.745, -1.556, 2.549]),
        # Three cells at one edge leave the floor, rather than fifteen.
        (
            np.arange(16) // 4,
            [1, 2, 4, 6] * 4,
            [6, 14, 13, 7, 11, 13, 12, 11, 10, 8, 10, 9, 16, 14, 9, 10],
            24,
            [183, 201],
            [3.411, -1.33, -0.946, -1.706, -1.706, 0.894],
        ),
        # A cliff lifts the only cells in which nobody said "same".
        ([0] * 8, range(8), [1, 1, 2, 1, 2, 1, 0, 0], 3, [5, 4], [-44, 9, 0.9]),
    ],
)
def test_the_global_maximum_near_chance(product, x, same, trials, reference_counts, best):
    table = pd.DataFrame({"product": product, "x": x, "same": same, "pair": "AB"})
    table["different"] = trials - table["same"]
    table.loc[len(table)] = [0, 0, reference_counts[0], "same", reference_counts[1]]
    fit = tg.samediff("same + different ~ C(product) + x", table).fit()

    def loss(point):
        dprimes = np.append(np.maximum(fit.model.design.matrix @ point[:-1], 0), 0)
        shares = np.diff(special.ndtr((np.outer([-1, 1], point[-1]) - dprimes) / 2**0.5), axis=0)
        return -stats.binom.logpmf(table["same"], table["same"] + table["different"], shares).sum()

    found = optimize.minimize(loss, best, bounds=[(-200, 200)] * (len(best) - 1) + [(0.1, 9)])
    assert fit.llf == pytest.approx(-found.fun, abs=1e-5)


def test_many_answers_are_summed_in_blocks(ratings):
    many = pd.concat([ratings] * 4, ignore_index=True)
    many["x"] += 1e-9 * np.arange(len(many))
    small, large = (
        tg.anota("rating ~ product * x", table, reference="same", variance="unequal").fit()
        for table in (ratings, many)
    )
    assert_allclose([large.params, 2 * large.bse], [small.params, small.bse], atol=1e-5)


def test_a_limit_at_the_edge_may_floor_every_other_cell():
    x = [-319, -167, -161, -149, -143, -134, -114, -102, -84, -75, -68, -46]
    x += [-31, -30, -27, -10, 11, 20, 26, 33, 57, 65, 88, 98, *[0] * 12]
    different = list(map(int, "010111100101111111010100" + "0" * 5 + "1" * 7))
    table = {"x": x, "different": different, "pair": ["AB"] * 24 + ["same"] * 12}
    fit = tg.samediff("different ~ x", table).fit()
    upper = tg.estimable(fit, [1, 98])["upper"].item()

    def loss(tau):
        rest, edge = np.diff(special.ndtr((np.c_[-tau, tau] - [[0], [upper]]) / 2**0.5))[:, 0]
        return -np.log(edge * rest**13 * (1 - rest) ** 22)

    lost = fit.llf + optimize.minimize_scalar(loss, bounds=(0.1, 3)).fun
    assert lost == pytest.approx(HALF_CHI, abs=1e-4)


@pytest.mark.parametrize("same", [1, 11, 108_957])
def test_a_vast_sample_beside_a_tiny_one(same):
    total = 10**7
    floored = tg.samediff(0, 3, same, total - same, dprime0=2)
    assert floored.dprime == 0 and floored.pvalue > 0.5 and floored.upper > 0
    assert floored.tau == pytest.approx(2**0.5 * special.ndtri(0.5 + same / (total + 3) / 2), 1e-4)
    large, vast = (tg.dod([1, 1, 1], np.multiply([11, 31, 58], n)) for n in (10**3, 10**6))
    assert vast.dprime == pytest.approx(large.dprime, abs=1e-3)


def test_thresholds_are_not_tied_around_an_answer():
    result = tg.anota([0, 0, 0, 0, 0, 7, 5, 9999988], [16, 0, 1, 1, 2, 7, 0, 3], dprime0=2)
    assert 10 < result.statistic < 25


def test_a_limit_may_suit_another_spread():
    counts = np.array([[7, 1, 2], [10, 0, 10], [5, 1, 4], [2, 1, 7]])
    table = pd.DataFrame(counts, columns=[*"abc"]).assign(product=["ref", "A", "B", "C"])
    fit = tg.anota("a + b + c ~ product", table, variance="unequal").fit()
    lower = tg.dprimes(fit).loc["C", "lower"]

    def loss(point):
        dprimes, scales = np.c_[[0, *point[:2], lower]], np.exp(np.c_[[0, 1, 1, 1]] * point[4])
        below = special.ndtr((point[2] + np.array([0, np.exp(point[3])]) - dprimes) / scales)
        shares = np.diff(below, prepend=0, append=1)
        return -stats.multinomial.logpmf(counts, counts.sum(axis=1), shares).sum()

    best = min(optimize.minimize(loss, [0.3, 0, 0.2, -1, scale]).fun for scale in (-1, 1))
    assert fit.llf + best == pytest.approx(HALF_CHI, abs=1e-4)


@pytest.mark.parametrize(("few", "many"), [(3, 10**6), (30, 10**8)])
def test_a_tiny_threshold_keeps_its_distant_limit(few, many):
    # Any τ suits the different pairs at some d′, so only the same pairs limit it.
    upper = 2**0.5 * special.ndtri(1 - np.exp(-HALF_CHI / few) / 2)
    assert tg.samediff(0, few, 1, many).thresholds()["upper"].item() == pytest.approx(upper, 1e-3)


def test_the_reference_is_found_in_arrow_text(ratings):
    pytest.importorskip("pyarrow")
    tables = ratings, ratings.convert_dtypes(dtype_backend="pyarrow")
    for formula in ("rating ~ product + x", "rating ~ 1"):
        assert_allclose(*(tg.dod(formula, table).fit().llf for table in tables))
    fits = (tg.anota("rating ~ product + day + x", t, reference="A").fit() for t in tables)
    assert_allclose(*(fit.params for fit in fits), atol=1e-8)


def test_a_term_that_only_shifts_the_thresholds_has_no_pvalue_as_a_dprime():
    rng = np.random.default_rng(0)
    table = pd.DataFrame({"sample": np.resize(["ref", "B"], 200), "x": rng.normal(size=200)})
    table["rating"] = np.digitize(table["x"] + rng.normal(size=200), [-0.5, 0.5])
    fit = tg.anota(formula="rating ~ sample + x", data=table).fit()
    assert np.isnan(fit.pvalues["x"])
    assert fit.thresholds().loc["shift x", "lower"] > 0.5


@pytest.mark.parametrize("gap", [1e-3, 3e-4])
def test_a_step_between_two_close_values_converges(gap):
    table = pd.DataFrame({"x": [0, -0.5, -0.5 + gap, -1, -0.9, -0.7, 0.2, 0.5, 1.1, 1.7]})
    table["pair"] = ["same"] + ["different"] * 9
    table["same"], table["different"] = [1, 1, 0, 1] + [0] * 6, [11, 0, 1, 0] + [1] * 6
    fit = tg.samediff("same + different ~ x", table).fit()
    # The reference and the four pairs up to the step share one rate, and the rest are certain.
    assert fit.converged
    assert fit.llf == pytest.approx(
        np.log(12) + 3 * np.log(3 / 16) + 13 * np.log(13 / 16), abs=1e-5
    )


@pytest.mark.parametrize("terms", ["pair + dose", "0 + pair + I(9 - dose)", "pair + C(dose, Sum)"])
def test_the_test_of_the_samples_does_not_depend_on_how_another_term_is_coded(terms):
    data = pd.DataFrame({"pair": ["same", "A", "A", "B", "B"], "dose": [1, 1, 2, 1, 2]})
    data = data.assign(low=[45, 20, 12, 18, 9], middle=[35, 19, 21, 20, 18], high=[9, 8, 19, 9, 22])

    def first_test(terms):
        return tg.anova(tg.dod(f"low + middle + high ~ {terms}", data).fit()).iloc[0]

    assert first_test(terms)["df"] == 2
    assert first_test(terms).tolist() == pytest.approx(first_test("pair").tolist())
