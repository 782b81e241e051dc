import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import dataset, reference

import thurstone_glm as tg
from thurstone_glm.models.psychometric.rows import positions, row_log_likelihood
from thurstone_glm.sigmoids import SIGMOIDS

CASES = {case["name"]: case for case in reference("psychometric")}
FORMULA = "correct + wrong ~ x"
EACH = "0 + C(condition)"


def table(name):
    return pd.DataFrame(CASES[name]["data"])


def fit_case(name, data=None, formula=FORMULA, **changes):
    data = table(name) if data is None else data
    return tg.psychometric(formula, data, **CASES[name]["arguments"] | changes).fit()


def counts(correct, total, x=None):
    x = np.arange(1.0, len(correct) + 1) if x is None else x
    return pd.DataFrame({"x": x, "correct": correct, "wrong": total - np.array(correct)})


@pytest.mark.parametrize("name", CASES)
def test_reaches_palamedes_maximum(name):
    fit = fit_case(name)
    assert fit.converged
    assert fit.llf == pytest.approx(CASES[name]["loglik"], abs=1e-6)
    assert_allclose(fit.curves(), CASES[name]["location_slope_guess_lapse"], atol=1e-5)
    data = table(name)
    direct = stats.binom.logpmf(data.correct, data.correct + data.wrong, fit.predict(data)).sum()
    assert direct == pytest.approx(fit.llf)
    assert fit.aic == pytest.approx(2 * len(fit.params) - 2 * fit.llf)


@pytest.mark.parametrize("name", CASES)
def test_row_order_units_and_trial_rows_change_nothing(name):
    rng, data, fit = np.random.default_rng(0), table(name), fit_case(name)
    expected = fit.threshold(0.7)
    origin = 0 if "weibull" in name else 1000
    for unit in (1e-7, 1e6):
        moved = data.assign(x=(data.x + origin) * unit).sample(frac=1, random_state=rng)
        found = fit_case(name, moved).threshold(0.7) / unit - [origin, 0, origin, origin]
        assert_allclose(found, expected, atol=2e-5)
    trials = pd.concat(
        data.loc[data.index.repeat(data[column])].assign(answer=column)
        for column in ("correct", "wrong")
    )
    by_trial = fit_case(name, trials.sample(frac=1, random_state=rng), "answer ~ x")
    assert_allclose(by_trial.threshold(0.7), expected, atol=1e-6)
    assert by_trial.deviance == pytest.approx(fit.deviance)


@pytest.mark.parametrize("name", ["normal_four_free", "gumbel_4afc", "four_durations_linear_only"])
def test_falling_curves_mirror_rising_ones(name):
    rising, falling = fit_case(name), fit_case(name, formula="correct + wrong ~ I(-x)")
    assert_allclose(falling.curves(), rising.curves() * [-1, -1, 1, 1], atol=1e-6)
    assert_allclose(falling.threshold().lower, -rising.threshold().upper, atol=1e-5)
    assert_allclose(falling.jnd(), rising.jnd(), atol=1e-5)


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_recovers_each_sigmoid(sigmoid):
    shape, x = SIGMOIDS[sigmoid], np.linspace(0, 4, 13)
    p = 0.25 + 0.72 * shape(2 * (shape.to_axis(x) - shape.to_axis(1.8)))
    data = counts(np.rint(1e7 * p), 1e7, x)
    fit = tg.psychometric(FORMULA, data, sigmoid, guess="1", lapse="1").fit()
    assert_allclose(fit.curves(), [[1.8, 2, 0.25, 0.03]], rtol=1e-4)
    assert fit.predict(fit.threshold([0.5, 0.9]).threshold).tolist() == pytest.approx([0.5, 0.9])
    low, high = fit.threshold([0.43, 0.79], conf_int=None).threshold
    assert fit.jnd().jnd.item() == pytest.approx((high - low) / 2, rel=1e-4)
    assert fit.predict(fit.pse().pse).item() == pytest.approx(0.61, rel=1e-4)


@pytest.mark.parametrize("sigmoid", SIGMOIDS)
def test_derivatives(sigmoid):
    data = table("two_conditions_mean_difference").assign(x=lambda d: d.x + 3)
    fit = tg.psychometric(FORMULA, data, sigmoid, EACH, "1", "1", EACH).fit()
    likelihood, point = fit.solution.likelihood, fit.solution.maximum.point + 0.05
    shifts = 1e-6 * np.eye(point.size)
    here, up, down = (likelihood.evaluate(p) for p in (point[None], point + shifts, point - shifts))
    assert_allclose(here.gradient[0], (up.value - down.value) / 2e-6, atol=1e-5)
    assert_allclose(here.curvature[0], (down.gradient - up.gradient) / 2e-6, atol=1e-4)

    shape, values = SIGMOIDS[sigmoid], np.array([2.5, 1.2, 0.1, 0.05])
    rows = shape, positions(shape, data.x.values), data.correct.values, data.wrong.values
    for shift, slope in zip(1e-6 * np.eye(4), row_log_likelihood(*rows, *values)[1], strict=True):
        up, down = (row_log_likelihood(*rows, *at)[0] for at in (values + shift, values - shift))
        assert_allclose(slope, (up - down) / 2e-6, atol=1e-5)


def test_matches_psyphy_on_letter_detection():
    data = dataset("ecc2.csv").query("task == 'DET' and Size == 12.4")
    fit = tg.psychometric("Correct + Incorrect ~ np.log10(Contr)", data, "normal", guess=0.25).fit()
    location, slope = fit.params
    assert_allclose([-location * slope, slope, fit.deviance], [7.015854, 7.973545, 3.473432], 2e-5)


def test_all_lightness_runs_in_one_model():
    data, formula = dataset("lightness.csv"), "chosen + not_chosen ~ lightness"
    fit = tg.psychometric(formula, data, "normal", "C(run)", "C(run)").fit()
    assert fit.curves().index.tolist() == list(range(1, 73))
    for run in (1, 18, 72):
        alone = tg.psychometric(formula, data[data.run == run], "normal").fit()
        assert_allclose(fit.threshold().loc[[run]], alone.threshold(), rtol=1e-5)
    shared = tg.psychometric(formula, data, "normal", "C(run)", "C(run)", lapse="1").fit()
    assert shared.converged and shared.llf >= fit.llf - 1e-8


def test_fits_a_staircase_history():
    rng = np.random.default_rng(0)
    stair = tg.Staircase(
        np.linspace(-8, 8, 65), np.linspace(-4, 4, 33), [0.5, 1, 2, 4], rng=0, max_trials=200
    )
    for probe in stair:
        stair.update(rng.random() < 0.025 + 0.95 * special.ndtr((probe - 1) / 2))
    fit = tg.psychometric(
        "response ~ probe", stair.history, "normal", lapse=0.025, symmetric=True
    ).fit()
    assert fit.pse().lower.item() < 1 < fit.pse().upper.item()
    assert fit.curves().guess.item() == 0.025


def test_finds_the_steep_maximum_beyond_the_shallow_one():
    data = counts([20, 21, 19, 26, 35, 34, 36, 33, 39, 40], 40)

    def loss(values):
        p = 0.5 + (0.5 - values[2]) * special.expit(values[1] * (data.x - values[0]))
        return -stats.binom.logpmf(data.correct, 40, p).sum()

    bounds = [(0, 9), (0.1, 9), (1e-12, 0.3)]
    starts = [5, 0.7, 1e-3], [4, 3, 0.1]
    local = [-optimize.minimize(loss, start, bounds=bounds).fun for start in starts]
    assert abs(local[0] - local[1]) > 0.01
    fit = tg.psychometric(FORMULA, data, guess=0.5, lapse="1").fit()
    assert fit.llf == pytest.approx(max(local), abs=1e-5)


def test_a_point_that_all_but_rules_out_an_answer_is_impossible():
    likelihood = fit_case("gumbel_4afc").solution.likelihood
    no_lapses, some = likelihood.evaluate(np.array([[-3, 4, 0.0], [-3, 4, 0.1]])).value
    assert no_lapses == -np.inf < some


def test_steps_that_share_a_location_can_each_match_the_level_beside_it():
    correct = [2, 0, 3, 4, 6, 10, 10, 10, 10, 4, 2, 1, 1, 8, 5, 10, 10, 10, 4, 5, 1, 7, *[10] * 5]
    data = counts(correct, 10, np.tile(np.exp(np.linspace(-2.5, 2.5, 9)), 3))
    data["condition"] = np.repeat([0, 1, 2], 9)
    with pytest.warns(UserWarning, match="step"):
        fit = tg.psychometric(FORMULA, data, "weibull", "1", EACH, 0.25, EACH).fit()
    assert fit.curves().location.tolist() == pytest.approx([1] * 3, abs=1e-3)
    assert fit.llf > -38.19805  # a general optimiser's best; the smooth maximum is -38.442


def test_steps_that_share_a_location_are_tried_on_other_levels():
    correct = [5, 5, 5, 5, 4, 3, 3, 3, 4, 5, 5, 4, 3, 1, 4, 2, 2, 3, 5, 5, 5, 5, 4, 3, 3, 1, 3]
    data = counts(correct, 5, np.tile(np.linspace(-2.5, 2.5, 9), 3))
    data["condition"] = np.repeat([0, 1, 2], 9)
    with pytest.warns(UserWarning, match="step"):
        fit = tg.psychometric(FORMULA, data, "normal", slope=EACH, guess=0.5).fit()
    assert fit.llf > -24.7375  # a general optimiser's best; on the next level it is -24.995


def test_finds_a_remote_maximum_of_sparse_curves_with_a_trend():
    correct = [5, 3, 5, 4, 3, 4, 3, 5, 5, 4, 5, 4, 4, 3, 4, 3, 3, 5, 2, 2, 3]
    data = counts(correct, 5, np.tile(np.linspace(-2.5, 2.5, 7), 3))
    data["dose"] = np.repeat([0, 1, 2], 7)
    with pytest.warns(UserWarning, match="step"):
        fit = tg.psychometric(FORMULA, data, location="dose", guess=0.5, lapse="1").fit()
    assert fit.solution.maximum.value > -54.8729  # a general optimiser's best; another is -54.949


def test_a_lapse_on_its_boundary():
    fit = fit_case("logistic_lapse_on_boundary").model.fit(small_sample=False)
    assert fit.params["lapse"] == 0
    assert fit.bse.isna().tolist() == [False, False, True]
    lower, upper = fit.profile_conf_int().loc["lapse"]
    assert lower == pytest.approx(0, abs=1e-9)
    held = fit_case("logistic_lapse_on_boundary", lapse=upper)
    assert 2 * (fit.llf - held.llf) == pytest.approx(3.841459, abs=1e-4)


def test_a_trend_in_the_lapse_never_goes_below_zero():
    data = pd.concat(
        counts([20, 22, 30, 35, top, top, top], 40).assign(block=block)
        for block, top in enumerate([40, 40, 35])
    )
    fit = tg.psychometric(FORMULA, data, guess=0.5, lapse="block").fit()
    through_zero = tg.psychometric(FORMULA, data, guess=0.5, lapse="0 + block").fit()
    assert fit.converged
    assert_allclose(fit.curves(), through_zero.curves(), atol=1e-5)
    assert fit.llf == pytest.approx(through_zero.llf, abs=1e-5)


@pytest.mark.parametrize(("middle", "location"), [(0, 3.5), (8, 3)])
def test_a_step_has_an_infinite_slope_and_says_so(middle, location):
    data = counts([0, 0, middle, 20, 20, 20], 20)
    with pytest.warns(UserWarning, match="best curve is a step"):
        fit = tg.psychometric(FORMULA, data).fit()
    assert fit.llf == pytest.approx(stats.binom.logpmf(middle, 20, middle / 20), abs=1e-8)
    assert fit.curves().slope.item() == fit.coefficients().estimate["slope"] == np.inf
    pse, error, lower, upper = fit.pse().iloc[0]
    assert pse == pytest.approx(location, abs=0.02) and np.isnan(error)
    assert 2.7 < lower < pse < upper < 4.01
    assert fit.jnd().jnd.item() == 0 < fit.jnd().upper.item() < 1
    lower, upper = fit.profile_conf_int().loc["slope"]
    assert 1 < lower < upper == np.inf
    assert "step" in str(fit.summary())


def test_contrasts_and_model_comparison():
    name = "two_conditions_mean_difference"
    fit, same = fit_case(name), fit_case("two_conditions_same_location")
    locations, slopes = np.array(CASES[name]["location_slope_guess_lapse"]).T[:2]
    assert_allclose(fit.params.iloc[:2], [locations.mean(), locations[1] - locations[0]], atol=1e-5)
    comparison = tg.anova(same, fit).iloc[-1]
    assert comparison.statistic == pytest.approx(2 * (40.3824194 - 29.9882765))
    contrast = tg.estimable(fit, {1: -1, 2: 1}, factor="condition", parameter="location").iloc[0]
    assert contrast.estimate == pytest.approx(locations[1] - locations[0], abs=1e-5)
    assert contrast.pvalue == pytest.approx(comparison.pvalue, rel=1e-3)
    pair = tg.pairwise(fit, "condition", parameter="slope").iloc[0]
    assert pair.estimate == pytest.approx(slopes[0] - slopes[1], abs=1e-5)
    assert pair.pvalue == pytest.approx(
        tg.anova(fit_case(name, slope="1"), fit).pvalue.iloc[-1], rel=1e-3
    )
    with pytest.raises(ValueError, match="sigmoid"):
        tg.anova(same, fit_case(name, sigmoid="normal"))


def test_arrays_agree_with_formulas():
    name = "two_conditions_mean_difference"
    data, expected = table(name), fit_case(name)
    cells = np.eye(2)[data.condition - 1]
    options = {"location": cells, "slope": cells, "lapse": "1", "symmetric": True}
    fit = tg.Psychometric(data.correct, data.x, total=80, **options).fit()
    assert_allclose(fit.curves(), expected.curves(), atol=1e-7)
    assert_allclose(
        fit.predict({"stimulus": data.x, "location": cells, "slope": cells}), expected.predict()
    )
    with pytest.raises(ValueError, match="model matrix too"):
        fit.predict([0, 1])


def test_labels_dropped_rows_and_pickling():
    data = table("two_conditions_mean_difference")
    data["light"] = pd.Categorical.from_codes(data.condition - 1, ["dim", "bright"], ordered=True)
    data.loc[3, "x"] = np.nan
    before = data.copy()
    fit = tg.psychometric(
        "correct + wrong ~ np.log(x + 4)", data[::-1], location="C(light, tg.Helmert)"
    ).fit()
    pd.testing.assert_frame_equal(data, before)
    assert fit.curves().index.tolist() == ["dim", "bright"]
    assert fit.dropped.index.tolist() == [3] and "Dropped 1 row" in str(fit)
    assert fit.observed().loc["dim"].correct.tolist() == [1, 7, 22, 65, 78, 79]
    restored = pickle.loads(pickle.dumps(fit))
    assert_allclose(restored.predict(data), fit.predict().reindex(data.index))
    assert_allclose(restored.threshold(), fit.threshold())


def test_random_terms_are_kept_for_sampling():
    location = "C(condition, tg.Helmert) + (C(condition, tg.Helmert) | observer)"
    model = tg.psychometric(FORMULA, dataset("five_observers.csv"), location=location)
    assert model.random_terms["location"][0].group == "observer"
    with pytest.raises(ValueError, match=r"\.sample\(\)"):
        model.fit()


def test_an_unfinished_fit_says_so():
    with pytest.warns(UserWarning, match="did not converge"):
        fit = tg.psychometric(FORMULA, table("normal_four_free"), lapse="1").fit(maxiter=1)
    assert not fit.converged


RISING = counts([11, 12, 15, 18, 19], 20)
TWO = pd.concat([RISING.assign(condition="a"), counts([20] * 5, 20).assign(condition="b")])


@pytest.mark.parametrize(
    ("data", "options", "message"),
    [
        (counts([5, 9], 20, [1, 1]), {}, "too few distinct"),
        (RISING[:3], {"guess": "1", "lapse": "1"}, "too few distinct"),
        (TWO[:6], {"location": EACH, "slope": EACH}, "condition = 'b'.*too few"),
        (counts([20] * 5, 20), {}, "do not change"),
        (counts([0] * 5, 20), {"lapse": "1"}, "do not change"),
        (counts([14] * 5, 20), {}, "do not change"),
        (counts([10] * 5, 20), {}, "do not change"),
        (counts([14] * 5, 20), {"sigmoid": "weibull"}, "do not change"),
        (counts([14] * 5, 20), {"guess": "1", "lapse": "1"}, "do not change"),
        (counts([10, 9, 10, 8, 10], 20), {"guess": 0.5}, "do not change"),
        (TWO, {"location": EACH, "guess": 0.5}, "condition = 'b'.*do not change"),
        (RISING.assign(x=RISING.x - 3), {"sigmoid": "weibull"}, "negative.*gumbel"),
        (RISING.assign(x=RISING.x - 1), {"sigmoid": "weibull"}, "at level 0"),
        (RISING.assign(x=list("abcde")), {}, "column of numbers"),
        (RISING, {"location": "x"}, "cannot identify"),
        (RISING, {"location": "correct ~ x"}, "right-hand side"),
        (RISING, {"sigmoid": "probit"}, "Unknown sigmoid"),
        (RISING, {"lapse": 1}, "in quotes"),
        (RISING, {"lapse": "0.02"}, "without quotes"),
        (RISING, {"guess": 0.5, "lapse": 0.5}, "below 1"),
        (RISING, {"guess": 0.5, "symmetric": True}, "ties guess to lapse"),
        (RISING, {"slope": None}, "must be a number"),
        (RISING, {"location": 1, "slope": 1}, "Every parameter is fixed"),
        (TWO, {"formula": "correct + wrong ~ x + condition"}, "just the stimulus"),
        (TWO, {"location": "conditon"}, "Did you mean 'condition'"),
    ],
)
def test_clear_errors(data, options, message):
    with pytest.raises(ValueError, match=message):
        tg.psychometric(**{"formula": FORMULA, "data": data} | options).fit()


def test_one_level_is_enough_with_a_shared_slope():
    data = pd.concat([RISING.assign(condition="a"), counts([15], 20, [7.0]).assign(condition="b")])
    fit = tg.psychometric(FORMULA, data, location=EACH, guess=0.5).fit()
    assert fit.curves().location["b"] == pytest.approx(7)


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
@pytest.mark.parametrize(
    ("correct", "total", "options"),
    [
        ([0, 0, 0, 1, 0, 3, 4, 4, 4, 1, 1, 0, 0, 1, 5, 4, 5, 4], 5, {"symmetric": True}),
        ([4, 7, 10, 10, 10, 7, 7, 9, 10, 10], 10, {"slope": EACH, "guess": 0.5}),
    ],
)
def test_a_test_of_sparse_curves_equals_the_comparison_of_two_fits(correct, total, options):
    levels = len(correct) // 2
    data = counts(correct, total, np.tile(np.linspace(-2.5, 2.5, levels), 2))
    data["condition"] = np.repeat(["a", "b"], levels)
    same, apart = (
        tg.psychometric(FORMULA, data, "logquick", location, lapse="1", **options).fit()
        for location in ("1", EACH)
    )
    expected = tg.anova(same, apart).iloc[0]
    assert tg.anova(apart).statistic.iloc[0] == pytest.approx(expected.statistic, abs=1e-5)
    pair = tg.pairwise(apart, "condition", parameter="location", conf_int=None)
    assert pair.pvalue.item() == pytest.approx(expected.pvalue, abs=1e-3)


def test_tests_of_values_far_from_the_data():
    data = RISING.assign(x=RISING.x + 1000)
    fit, far = (tg.psychometric(FORMULA, data, location=at).fit() for at in ("1", 0))
    pvalue = fit.model.fit(small_sample=False).pvalues["location"]
    assert pvalue == pytest.approx(stats.chi2.sf(2 * (fit.llf - far.llf), 1), rel=1e-4)
    weibull = tg.psychometric(FORMULA, RISING, "weibull", guess=0.5).fit()
    assert weibull.pvalues.isna().tolist() == [True, False]


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
@pytest.mark.parametrize("seed", range(4))
def test_level_names_and_coding_change_no_curve_or_contrast(seed):
    rng, x = np.random.default_rng(seed), np.tile(np.linspace(1, 7, 7), 3)
    level = np.repeat([0, 1, 2], 7)
    data = counts(rng.binomial(60, 0.5 + 0.47 * special.expit(1.5 * (x - 3.5 - level / 3))), 60, x)
    sigmoid, shared = rng.choice(["normal", "weibull"]), rng.random() < 0.5

    def figures(table, names, coding, unit):
        table = table.assign(g=np.array(names)[level[table.index]], x=table.x * unit)
        options = {"location": coding, "slope": "1" if shared else coding, "lapse": "1"}
        fit = tg.psychometric(FORMULA, table, sigmoid, guess=0.5, **options).fit()
        test = tg.estimable(fit, {names[0]: 1, names[2]: -1}, factor="g", parameter="location")
        lengths = fit.threshold().loc[names], fit.jnd().loc[names], test[["lower", "upper"]]
        return np.append(np.concatenate(lengths, axis=None) / unit, test.pvalue)

    coding = rng.choice(["0 + g", "C(g, Sum)", "C(g, tg.Helmert)"])
    other = figures(data.sample(frac=1, random_state=rng), ["z", "10", "é b"], coding, 1e-5)
    assert_allclose(other, figures(data, ["A", "B", "C"], "g", 1), atol=1e-4)


def test_formulas_and_new_rows_that_leave_no_curve():
    data = pd.concat(counts(RISING.correct, 20, RISING.x * (1 + g)).assign(g=g) for g in range(3))
    with pytest.raises(ValueError, match="slope 0 for g = 0"):
        tg.psychometric(FORMULA, data, slope="0 + g").fit()
    with pytest.raises(ValueError, match="every location above 0"):
        tg.psychometric(FORMULA, data, "weibull", "0 + I(g - 1.5)").fit()
    fit = tg.psychometric(FORMULA, data, "weibull", "g", guess=0.5).fit(small_sample=False)
    with pytest.raises(ValueError, match="falls to 0 or below in row 1"):
        fit.predict({"x": [1, 1], "g": [0, -2]})
    again = fit.refit(data.correct.to_numpy(float))
    assert_allclose(again.pse(), fit.pse())


def test_an_array_model_matches_new_columns_by_name():
    data = table("two_conditions_mean_difference")
    cells = pd.get_dummies(data.condition.map({1: "a", 2: "b"}))
    fit = tg.Psychometric(data.correct, data.x, location=cells, total=80).fit()
    assert_allclose(fit.predict({"stimulus": data.x, "location": cells[["b", "a"]]}), fit.predict())
    with pytest.raises(ValueError, match="'stimulus'"):
        fit.predict({"x": data.x, "location": cells})
