import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import optimize, special, stats
from support import reference

import thurstone_glm as tg
from thurstone_glm.models.psychometric.by_width import ByWidth
from thurstone_glm.models.psychometric.limits import focus
from thurstone_glm.models.psychometric.limits.among import Among
from thurstone_glm.models.psychometric.limits.by_threshold import ByThreshold
from thurstone_glm.models.psychometric.limits.recoded import on_axis
from thurstone_glm.models.psychometric.quantities import Crossing

CASES = {case["name"]: case for case in reference("psychometric")}
FORMULA = "correct + wrong ~ x"
CRITICAL = stats.chi2.ppf(0.95, 1)


def fitted(name, **changes):
    data = pd.DataFrame(CASES[name]["data"])
    return data, tg.psychometric(FORMULA, data, **CASES[name]["arguments"] | changes).fit(
        small_sample=False
    )


def lost(fit, data, chance, start):
    """The deviance of a restricted model, by a general optimiser."""
    x, correct, trials = data.x.values, data.correct.values, (data.correct + data.wrong).values
    constant = np.log(special.comb(trials, correct)).sum()

    def loss(values):
        p = np.clip(chance(x, *values), 1e-12, 1 - 1e-12)
        return -(correct @ np.log(p) + (trials - correct) @ np.log1p(-p))

    options = {"xatol": 1e-6, "fatol": 1e-8}
    return 2 * (
        fit.llf
        - constant
        + optimize.minimize(loss, start, method="Nelder-Mead", options=options).fun
    )


def test_limits_of_a_four_parameter_curve():
    data, fit = fitted("normal_four_free")
    for limit in fit.threshold(0.8)[["lower", "upper"]].iloc[0]:

        def chance(x, slope, guess, lapse, limit=limit):
            span = 1 - guess - lapse
            return guess + span * special.ndtr(
                slope * (x - limit) + special.ndtri((0.8 - guess) / span)
            )

        assert lost(fit, data, chance, [0.8, 0.05, 0.03]) == pytest.approx(CRITICAL, abs=1e-4)


def test_limits_of_a_weibull_threshold_and_jnd():
    data, fit = fitted("weibull_2afc")

    def weibull(x, location, slope, lapse):
        return 0.5 - (0.5 - lapse) * np.expm1(-((x / location) ** slope))

    for side in ("lower", "upper"):
        threshold, jnd = fit.threshold()[side].item(), fit.jnd()[side].item()

        def by_threshold(x, slope, lapse, limit=threshold):
            return weibull(
                x, limit / (-np.log(1 - 0.25 / (0.5 - lapse))) ** (1 / slope), slope, lapse
            )

        def by_jnd(x, slope, lapse, limit=jnd):
            return weibull(
                x,
                2 * limit / (np.log(4) ** (1 / slope) - np.log(4 / 3) ** (1 / slope)),
                slope,
                lapse,
            )

        for chance in (by_threshold, by_jnd):
            assert lost(fit, data, chance, [2.3, 0.03]) == pytest.approx(CRITICAL, abs=1e-3)


def test_limits_where_curves_share_parameters():
    data, fit = fitted("four_durations_linear_only")
    steps = data.condition.values - 4
    for limit in fit.threshold(0.9).loc[4, ["lower", "upper"]]:

        def chance(x, trend, slope, lapse, limit=limit):
            z = slope * (x - limit - trend * steps) + special.logit(0.4 / (0.5 - lapse))
            return 0.5 + (0.5 - lapse) * special.expit(z)

        assert lost(fit, data, chance, [0.5, 2, 0.02]) == pytest.approx(CRITICAL, abs=1e-4)


def test_limits_with_a_fixed_location_or_slope():
    _, fit = fitted("normal_plain_probit", location=-0.2)
    slopes = fit.profile_conf_int().loc["slope"].to_numpy()
    widths = special.ndtri(0.75) / slopes[::-1]
    assert_allclose(fit.threshold()[["lower", "upper"]].iloc[0], widths - 0.2, rtol=1e-4)
    assert_allclose(fit.jnd()[["lower", "upper"]].iloc[0], widths, rtol=1e-4)
    _, fit = fitted("normal_plain_probit", slope=1.2)
    assert_allclose(fit.pse()[["lower", "upper"]], fit.profile_conf_int(), rtol=1e-4)
    assert fit.jnd().lower.item() == fit.jnd().upper.item()


def test_the_limits_of_a_threshold_just_beside_a_fixed_location():
    x, correct = np.exp(np.linspace(-2.5, 2.5, 7)), [19, 27, 25, 40, 40, 40, 40]
    fit = tg.Psychometric(correct, x, "weibull", 1.1, guess=0.5, total=40).fit(small_sample=False)
    slopes = fit.profile_conf_int(0.99).loc["slope"].to_numpy()
    limits = fit.threshold(0.8, conf_int=0.99)[["lower", "upper"]].iloc[0]
    assert_allclose(limits, 1.1 * (-np.log(0.4)) ** (1 / slopes), rtol=1e-4)


def test_no_upper_limit_if_the_curve_may_never_get_there():
    _, fit = fitted("weibull_2afc")
    assert fit.profile_conf_int().upper["lapse"] > 0.05
    table = fit.threshold([0.9, 0.95])
    assert np.isinf(table.upper).tolist() == [False, True]
    assert table.lower.is_monotonic_increasing
    assert fit.threshold(0.96, method="bootstrap", n_boot=100, rng=0).upper.item() == np.inf


@pytest.mark.parametrize("p", [0.5, 0.3, 0.99])
def test_a_threshold_outside_the_range_is_refused(p):
    with pytest.raises(ValueError, match=r"outside the curve's range.*0\.5 to 0\.98"):
        fitted("logistic_fixed_asymptotes")[1].threshold(p)


@pytest.mark.parametrize("name", ["normal_plain_probit", "four_durations_linear_only"])
def test_the_methods_agree_on_plentiful_data(name):
    _, fit = fitted(name)
    likelihood = fit.threshold()
    for method in ("wald", "bootstrap"):
        other = fit.threshold(method=method, n_boot=300, rng=0)
        assert ((other - likelihood).abs().max(axis=1) < 0.5 * likelihood.se).all()


@pytest.mark.parametrize("name", ["normal_four_free", "two_conditions_mean_difference"])
def test_a_batch_of_refits_equals_single_fits(name):
    data, fit = fitted(name)
    rng, trials = np.random.default_rng(0), data.correct + data.wrong
    responses = [fit.draw_response(rng) for _ in range(4)]
    *refits, flat = fit.refit_each([*responses, 1.0 * trials.values])
    assert flat is None
    for correct, refit in zip(responses, refits, strict=True):
        new = data.assign(correct=correct, wrong=trials - correct)
        alone = tg.psychometric(FORMULA, new, **CASES[name]["arguments"]).fit()
        assert refit.llf == pytest.approx(alone.llf)
        assert_allclose(refit.params, alone.params, atol=1e-5)
    assert_allclose(tg.bootstrap(fit, n_boot=100, rng=0).table.se, fit.bse, rtol=0.3)


def test_few_trials_widen_the_intervals_and_many_do_not():
    x, correct = np.linspace(-2, 2, 5), np.array([1, 2, 5, 8, 9])
    for times, factor in ((1, 1.176), (4, 1)):
        fit = tg.Psychometric(times * correct, x, total=10 * times).fit()
        limits = fit.pse()[["lower", "upper"]].iloc[0]
        assert_allclose(limits, fit.profile_conf_int().loc["location"], atol=1e-6)
        held = tg.Psychometric(times * correct, x, location=limits.upper, total=10 * times).fit()
        assert 2 * (fit.llf - held.llf) == pytest.approx(factor * CRITICAL, rel=1e-3)
        assert tg.estimable(fit, [1, 0], beta0=limits.upper).pvalue.item() == pytest.approx(0.05)


def test_the_jnd_of_a_weibull_step_starts_at_zero():
    with pytest.warns(UserWarning, match="step"):
        fit = tg.Psychometric(
            [10, 9, 10, 20, 20], range(1, 6), "weibull", guess=0.5, total=20
        ).fit()
    jnd, _, lower, upper = fit.jnd().iloc[0]
    assert jnd == lower == 0
    assert 0.2 < upper < 0.8


def test_many_curves_that_share_a_lapse():
    data, one = fitted("weibull_2afc")
    runs = pd.concat(data.assign(run=run, x=data.x * (1 + run)) for run in range(16))
    many = tg.psychometric(FORMULA, runs, "weibull", "C(run)", "C(run)", 0.5, "1").fit()
    assert many.llf == pytest.approx(16 * one.llf)
    table = many.threshold().div(np.arange(1, 17), axis=0)
    assert_allclose(table, table.iloc[[0] * 16], rtol=1e-5)
    # The other runs tell much about the lapse, but not all.
    known = fitted("weibull_2afc", lapse=one.params["lapse"])[1]
    assert known.threshold().upper.item() < table.upper[0] < one.threshold().upper.item()


def test_goodness_of_fit():
    _, good = fitted("normal_plain_probit")
    _, bad = fitted("normal_four_free", slope=0.3)
    chi2 = good.goodness_of_fit(method="chi2").iloc[0]
    assert (chi2.df, chi2.pvalue) == (7, pytest.approx(stats.chi2.sf(good.deviance, 7)))
    assert good.goodness_of_fit(rng=0).pvalue.item() == pytest.approx(chi2.pvalue, abs=0.1)
    assert bad.goodness_of_fit(n_boot=199, rng=0).pvalue.item() == 1 / 200


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
@pytest.mark.parametrize("seed", range(8))
def test_limits_of_sparse_data_leave_out_no_well_fitting_curve_beside_them(seed):
    rng, x = np.random.default_rng(seed), np.linspace(-2, 2, 7)
    correct = rng.binomial(12, 0.5 + 0.48 * special.expit(4 * x))
    fit = tg.Psychometric(correct, x, guess=0.5, lapse=0.02, total=12).fit(small_sample=False)
    lower, upper = fit.pse()[["lower", "upper"]].iloc[0]
    slopes = np.geomspace(0.05, 500, 2000)[:, None]

    def deviance(location):
        p = 0.5 + 0.48 * special.expit(slopes * (x - location))
        return 2 * (fit.llf - stats.binom.logpmf(correct, 12, p).sum(axis=1).max())

    assert deviance(lower - 0.01) > CRITICAL > deviance(lower + 0.01)
    assert deviance(upper + 0.01) > CRITICAL > deviance(upper - 0.01)


def conditions(x, total, *correct):
    """Counts at the same levels for each of several conditions."""
    tables = [pd.DataFrame({"g": g, "x": x, "correct": row}) for g, row in enumerate(correct)]
    return pd.concat(tables, ignore_index=True).eval(f"wrong = {total} - correct")


def weibull(z):
    return -np.expm1(-np.exp(np.minimum(z, 50)))


def test_the_slope_limit_of_a_weibull_curve_whose_location_runs_off():
    data = conditions([0, 1, 2, 3], 96, [33, 38, 58, 60])
    fit = tg.psychometric(FORMULA, data, "weibull", guess=1 / 3).fit(small_sample=False)
    assert fit.profile_conf_int(0.999).lower["slope"] == pytest.approx(0, abs=1e-8)
    assert fit.jnd(conf_int=0.999).upper.item() == np.inf
    slope = fit.profile_conf_int(0.998).lower["slope"]
    deviance = lost(fit, data, lambda x, c: 1 - 2 / 3 * np.exp(-np.exp(c) * x**slope), [0])
    assert deviance == pytest.approx(stats.chi2.ppf(0.998, 1), abs=1e-3)


def test_the_limits_of_a_shared_slope_pass_through_zero():
    data = conditions(np.arange(4.0), 10, [7, 8, 7, 9], [2, 3, 2, 3])
    fit = tg.psychometric(FORMULA, data, location="C(g)").fit(small_sample=False)
    slope = fit.profile_conf_int().lower["slope"]
    assert slope < 0

    def chance(x, first, second):
        return special.expit(np.where(data.g, second, first) + slope * x)

    assert lost(fit, data, chance, [1, -1]) == pytest.approx(CRITICAL, abs=1e-3)


def test_the_location_limit_of_a_nearly_flat_weibull_curve():
    data = conditions(np.geomspace(1, 100, 5), 20, [14, 16, 18, 18, 19])
    fit = tg.psychometric(FORMULA, data, "weibull").fit(small_sample=False)
    location = fit.profile_conf_int().lower["location"]
    assert 0 < location < 1e-4
    deviance = lost(fit, data, lambda x, b: weibull(b * np.log(x / location)), [0.1])
    assert deviance == pytest.approx(CRITICAL, abs=1e-3)


def test_a_step_that_holds_a_shared_location_on_a_level():
    data = conditions(range(-2, 3), 200, [0, 0, 190, 200, 200], [14, 30, 70, 125, 170])
    with pytest.warns(UserWarning, match="g = 0: the best curve is a step"):
        fit = tg.psychometric(FORMULA, data, slope="C(g)").fit(small_sample=False)
    alone = tg.psychometric(FORMULA, data[5:], location=0).fit(small_sample=False)
    limits = ["lower", "upper"]
    assert_allclose(fit.threshold()[limits].iloc[1], alone.threshold()[limits].iloc[0], rtol=1e-3)
    location = fit.profile_conf_int().loc["location"]
    assert -0.2 < location.lower < -0.001 < location.upper < 1e-4


def test_a_curve_that_may_be_flat_has_no_far_limit():
    data = conditions(np.geomspace(1, 100, 5), 10, [1, 3, 6, 9, 10], [6, 6, 7, 6, 7])
    fit = tg.psychometric(FORMULA, data, "weibull", slope="C(g)").fit()
    assert fit.threshold(0.4).lower[1] == 0
    assert fit.threshold(0.8).upper[1] == fit.jnd().upper[1] == np.inf
    assert np.isfinite(fit.jnd().upper[0])


def test_the_jnd_of_weibull_steps_that_share_a_slope():
    data = conditions(np.geomspace(1, 16, 5), 10, [0, 0, 10, 10, 10], [0, 0, 0, 10, 10])
    with pytest.warns(UserWarning, match="step"):
        fit = tg.psychometric(FORMULA, data, "weibull", "C(g)").fit(small_sample=False)
    jnd = fit.jnd().iloc[0]

    def chance(x, slope, second):
        first = 2 * jnd.upper / np.ptp((-np.log([0.75, 0.25])) ** (1 / slope))
        return weibull(slope * np.log(x / np.where(data.g, second, first)))

    assert jnd.lower == 0
    assert lost(fit, data, chance, [5, 6]) == pytest.approx(CRITICAL, abs=0.01)


@pytest.mark.parametrize("sigmoid", ["normal", "weibull"])
@pytest.mark.parametrize("unit", [1e-12, 1e12])
def test_limits_follow_the_stimulus_units(sigmoid, unit):
    data = conditions(np.arange(1.0, 6), 40, [2, 9, 22, 33, 38], [1, 4, 12, 27, 37])
    plain, scaled = (
        tg.psychometric(FORMULA, table, sigmoid, "C(g)", "C(g)", lapse="1").fit()
        for table in (data, data.assign(x=data.x * unit))
    )
    assert_allclose(scaled.jnd() / unit, plain.jnd(), rtol=1e-4)
    assert_allclose(scaled.threshold() / unit, plain.threshold(), rtol=1e-4)


def check_derivatives(likelihood, point):
    likelihood, steps = likelihood.take(np.zeros(point.size, dtype=int)), 1e-6 * np.eye(point.size)
    here, up, down = (likelihood.evaluate(point + side * steps) for side in (0, 1, -1))
    assert_allclose((up.value - down.value) / 2e-6, here.gradient[0], atol=1e-5)
    assert_allclose((down.gradient - up.gradient) / 2e-6, here.curvature[0], 1e-6, 1e-5)


def test_derivatives_in_widths():
    data = conditions(np.arange(1.0, 6), 40, [2, 9, 22, 33, 38], [20, 21, 19, 23, 24])
    fit = tg.psychometric(FORMULA, data, "weibull", "C(g)", "C(g)", lapse="1").fit()
    linked, point = on_axis(fit.solution.likelihood, fit.solution.maximum.point)
    by_width = ByWidth.of(linked, linked)
    point = by_width.encode(point)
    assert by_width.evaluate(point[None]).value == pytest.approx(fit.solution.maximum.value)
    check_derivatives(by_width, point + 0.1)


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
@pytest.mark.parametrize("seed", [12, 36, 37, 57])
def test_the_gentlest_slope_that_a_step_allows(seed):
    rng = np.random.default_rng(seed)
    x = np.sort(rng.normal(0, 1.2, 40))
    correct = rng.random(40) < 0.5 + 0.48 * special.expit(rng.choice([2, 8]) * (x - 0.5))
    fit = tg.Psychometric(correct, x, guess=0.5, lapse=0.02).fit(small_sample=False)
    lower, upper = fit.profile_conf_int().loc["slope"]
    assert upper == np.inf
    assert fit.jnd().upper.item() == pytest.approx(np.log(3) / lower, rel=1e-4)
    p = 0.5 + 0.48 * special.expit(lower * (x - np.linspace(-15, 15, 6000)[:, None]))
    best = stats.bernoulli.logpmf(correct, p).sum(axis=1).max()
    assert 2 * (fit.llf - best) == pytest.approx(CRITICAL, abs=1e-3)


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
def test_no_limits_to_the_slope_if_guess_and_lapse_may_meet():
    data = conditions(np.arange(1.0, 7), 5, [4, 3, 4, 5, 5, 4])
    fit = tg.psychometric(FORMULA, data, location=3.2, guess="1", lapse="1").fit()
    assert fit.profile_conf_int().loc["slope"].tolist() == [-np.inf, np.inf]
    assert fit.jnd()[["lower", "upper"]].iloc[0].tolist() == [0, np.inf]


def test_a_slope_limit_that_runs_to_the_opposite_step():
    # Simulated; so few answers allow a falling step as well as a rising one.
    steps = [
        0,
        10,
        12,
        13,
        14,
        15,
        17,
        18,
        19,
        24,
        25,
        26,
        27,
        28,
        29,
        30,
        31,
        36,
        38,
        42,
        43,
        45,
        47,
        50,
        52,
    ]
    data = {
        "x": 4.4529150462427385e-4 * np.exp(np.array(steps) / 10),
        "correct": list(map(int, "1130011121342210211121211")),
        "wrong": list(map(int, "0001100101000001000000000")),
    }
    fit = tg.psychometric(FORMULA, data, "quick", guess=0.5, lapse=0.06).fit()
    limits = fit.profile_conf_int()
    assert limits.loc["slope"].tolist() == [-np.inf, np.inf]


def test_an_interval_takes_in_a_step_that_owns_up_to_two_slips():
    data = conditions(np.geomspace(1 / 8, 8, 7), 200, [47, 47, 46, 85, 198, 200, 200])
    fit = tg.psychometric(FORMULA, data, "quick", guess=0.25, lapse="1").fit(small_sample=False)
    step = stats.binom.logpmf(data.correct, 200, [*[0.25] * 3, 85 / 200, *[598 / 600] * 3]).sum()
    assert fit.params["lapse"] == 0 < 2 * (fit.llf - step) < CRITICAL
    assert fit.pse().lower.item() == pytest.approx(1, abs=1e-4)


def test_an_interval_takes_in_a_second_maximum_of_linked_curves():
    correct = [0, 0, 3, 19, 172], [0, 0, 6, 136, 200], [0, 0, 4, 118, 200], [0, 1, 3, 87, 200]
    data = conditions(np.arange(-2.5, 3), 200, *([*row, 200] for row in correct))
    fit = tg.psychometric(FORMULA, data, "logquick", slope="C(g)", lapse="1")
    fit = fit.fit(small_sample=False)
    limit = fit.threshold(0.6, conf_int=0.99).lower[0]

    def chance(x, lapse, *slopes):
        location = limit - np.log10(-np.log2(1 - 0.6 / (1 - lapse))) / slopes[0]
        z = np.array(slopes)[data.g] * (x - location)
        return (1 - lapse) * (1 - 2 ** -(10**z))

    deviance = lost(fit, data, chance, [0.016, 4, 1.1, 1.2, 1.3])
    assert deviance == pytest.approx(stats.chi2.ppf(0.99, 1), abs=1e-3)


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
def test_the_limits_of_steps():
    x = np.linspace(-2.5, 2.5, 11)
    correct = [100, 102, 109, 100, 107, 93, 116, 200, 200, 200, 200]
    fit = tg.Psychometric(correct, x, "gumbel", guess=0.5, lapse="1", total=200).fit()
    assert fit.threshold(0.8).lower.item() == pytest.approx(0.5, abs=1e-4)
    # A falling step with one level on its far side fits too.
    correct, x = [3, 5, 5, 4, 4, 5, 5, 4, 5, 5], np.linspace(-2.5, 2.5, 10)
    fit = tg.Psychometric(correct, x, "normal", guess=0.5, lapse="1", total=5).fit()
    assert fit.profile_conf_int().loc["slope"].tolist() == [-np.inf, np.inf]


@pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
@pytest.mark.parametrize("seed", range(6))
def test_an_interval_holds_every_threshold_that_fits(seed):
    rng = np.random.default_rng([1, seed])
    x = np.sort(rng.normal(0, 1.2, 60)).round(2)
    correct = rng.random(60) < 0.5 + 0.48 * special.expit(2 * x)
    fit = tg.Psychometric(correct, x, guess=0.5, lapse=0.02).fit(small_sample=False)
    places, slopes = np.arange(-3.005, 3, 0.01), np.geomspace(0.2, 3000, 40)[:, None, None]
    p = 0.5 + 0.48 * special.expit(slopes * (x - places[:, None]))
    best = np.log(np.where(correct, p, 1 - p)).sum(axis=2).max(axis=0)
    good = places[2 * (fit.llf - best) < CRITICAL]
    assert_allclose(fit.pse()[["lower", "upper"]].clip(-3, 3), [good[[0, -1]]], atol=0.02)


def test_a_threshold_with_a_fixed_location_may_be_anywhere_on_a_flat_curve():
    data = conditions(np.arange(-2.0, 3), 20, [14, 15, 16, 17, 17])
    fit = tg.psychometric(FORMULA, data, "gumbel", location=0, guess=0.5, lapse="1").fit()
    assert fit.threshold(0.8)[["lower", "upper"]].iloc[0].tolist() == [-np.inf, np.inf]


def runs(count, **changes):
    rng, x = np.random.default_rng(0), np.linspace(-4, 4, 9)
    p = 0.04 + 0.93 * special.ndtr(0.8 * (x - rng.normal(0, 0.4, (count, 1))))
    data = conditions(np.exp(x), 40, *rng.binomial(40, p))
    options = {"sigmoid": "weibull", "location": "C(g)", "guess": 0.04, "lapse": "1"} | changes
    return tg.psychometric(FORMULA, data, **options).fit()


@pytest.mark.parametrize(("count", "slope"), [(17, "C(g)"), (30, "1")])
def test_a_table_of_the_other_curves_gives_the_limits_of_the_whole_model(count, slope, monkeypatch):
    fit = runs(count, slope=slope)
    linked, point = fit.solution.likelihood, fit.solution.maximum.point
    part = focus.Focus.of(linked, point, np.arange(1), np.sqrt(CRITICAL))
    assert isinstance(part.base, Among)
    check_derivatives(part.base, part.points[0] + 0.002)
    tabulated = fit.threshold(), fit.jnd()
    monkeypatch.setattr(focus, "can_tabulate", lambda layout: False)
    assert_allclose(tabulated, [fit.threshold(), fit.jnd()], rtol=1e-4)


def test_limits_along_a_trend_in_weibull_locations():
    fit = runs(3, location="g")
    data = fit.observed().reset_index().eval("x = stimulus").eval("wrong = total - correct")
    limit = fit.threshold(0.7).upper[1]

    def chance(x, trend, slope, lapse):
        middle = limit / (-np.log(1 - 0.66 / (0.96 - lapse))) ** (1 / slope)
        return 0.04 + (0.96 - lapse) * weibull(slope * np.log(x / (middle + trend * (data.g - 1))))

    assert lost(fit, data, chance, [0, 1, 0.03]) == pytest.approx(CRITICAL, abs=1e-3)
    linked, point = fit.solution.likelihood, fit.solution.maximum.point
    part = focus.Focus.whole(linked, point, np.array([1]))
    check_derivatives(ByThreshold(part, Crossing(linked.sigmoid, 0.7)), point * 1.05)
