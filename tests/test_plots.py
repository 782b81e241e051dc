"""What the plots draw, read back from their artists."""

import io
import pickle
import subprocess
import sys

import matplotlib as mpl
import numpy as np
import pandas as pd
import pytest
import statsmodels.api as sm
import statsmodels.formula.api as smf
from drawn import artists, at_rung, band, legend, line, new_axes, rungs
from matplotlib import pyplot
from numpy.testing import assert_allclose
from scipy.special import expit, ndtr
from support import dataset

import thurstone_glm as tg
from thurstone_glm.plots.panel import judge_table

TRIANGLE = tg.Triangle()
STUDY = pd.DataFrame({"product": list("ABCD"), "correct": [22, 8, 30, 15], "total": 30})
DOSES = pd.DataFrame(
    {
        "sex": np.repeat(["f", "m"], 4),
        "dose": [1, 2, 4, 8] * 2,
        "correct": [16, 19, 27, 37, 14, 17, 20, 29],
    }
)


@pytest.fixture(scope="module")
def products():
    return tg.glm("correct ~ product", STUDY, "triangle", total="total").fit()


@pytest.fixture(scope="module")
def panel():
    rng = np.random.default_rng(3)
    table = pd.DataFrame({"judge": np.repeat(list("stuvwxyz"), 2), "product": ["A", "B"] * 8})
    skill = np.repeat(rng.normal(1.5, 1, 8), 2)
    return table.assign(correct=rng.binomial(12, TRIANGLE.inverse(skill)), x=[0, 1] * 8)


def test_dprimes_draw_the_published_intervals_and_mark_the_boundaries(products):
    ax = products.plot()
    right = ax.get_xlim()[1]
    assert rungs(ax) == list("ABCD")
    assert ax.yaxis_inverted()
    expected = [[1.774828, 3.687533], [0, 1.216002], [4.5708, right], [0, 2.357227]]
    assert_allclose(
        np.array(artists(ax, "interval")[0].get_segments())[..., 0], expected, atol=1e-4
    )
    assert at_rung(ax, "estimate") == pytest.approx({"A": 2.696217, "D": 1.466263}, abs=1e-5)
    assert at_rung(ax, "floored") == {"B": 0}
    assert at_rung(ax, "infinite") == {"C": right}
    assert artists(ax, "floored")[0].get_markerfacecolor() == "white"
    assert legend(ax) == ["at chance: d′ = 0", "infinite"]


def test_a_table_is_drawn_as_its_fit_and_is_not_changed(products):
    table = tg.dprimes(products)
    before = table.copy()
    ax = tg.plots.dprimes(table, limit=1.5, sort=True)
    assert rungs(ax) == list("CADB")
    assert at_rung(ax, "estimate") == at_rung(products.plot(), "estimate")
    zone = artists(ax, "limit")[0].get_window_extent().transformed(ax.transData.inverted())
    assert_allclose(zone.intervalx, [0, 1.5], atol=1e-9)
    pd.testing.assert_frame_equal(table, before)


def test_single_tests_and_comparisons_are_drawn():
    for result in (tg.discrim(10, 15, "triangle"), tg.twoac([20, 15, 45])):
        assert_allclose(line(tg.plots.dprimes(result), "estimate")[0], [result.dprime])
    for result in (tg.discrim([10, 0], 15, "3afc"), tg.compare([10, 0], [15, 15], "3afc")):
        ax = tg.plots.dprimes(result)
        assert_allclose(line(ax, "estimate")[0], [1.115907], atol=2e-5)
        assert line(ax, "infinite")[0] == ax.get_xlim()[0]


def test_the_axis_names_the_level_of_a_single_tests_interval():
    for result in (
        tg.discrim(10, 15, "triangle", conf_int=0.9),
        tg.twoac([20, 15, 45], conf_int=0.9),
        tg.compare([10, 7], 15, "3afc", conf_int=0.9),
    ):
        assert tg.plots.dprimes(result).get_xlabel() == "d′, with 90% interval"


def test_contrasts_show_infinite_estimates_and_limits():
    figures = {
        "estimate": [1, -np.inf, 0],
        "lower": [0.5, -np.inf, -np.inf],
        "upper": [np.inf, -1, 2],
    }
    ax = tg.plots.contrasts(pd.DataFrame(figures, list("abc")), limit=3)
    left, right = ax.get_xlim()
    assert left < -3 and right > 3
    assert at_rung(ax, "estimate") == {"a": 1, "c": 0}
    assert at_rung(ax, "infinite") == {"b": left}
    assert at_rung(ax, "unbounded") == {"a": right, "c": left}


def test_a_second_factor_is_shown_by_colour():
    fit = tg.glm("correct ~ C(dose) * sex", DOSES, "triangle", total=40).fit()
    ax = fit.plot()
    assert (rungs(ax), legend(ax)) == (["1", "2", "4", "8"], ["f", "m"])
    assert_allclose(line(ax, "estimate", 1)[0], TRIANGLE(DOSES.correct[4:] / 40), atol=1e-5)


@pytest.mark.parametrize("size", [None, (5, 4)])
def test_the_labels_of_many_levels_never_overlap(size):
    counts = np.random.default_rng(0).integers(5, 27, 264)
    ax = tg.plots.dprimes(tg.discrim(counts, 26, "triangle"), ax=size and new_axes(size))
    ax.figure.draw_without_rendering()
    boxes = np.array([label.get_window_extent().intervaly for label in ax.get_yticklabels()])
    assert (boxes[:-1, 0] >= boxes[1:, 1] - 1e-6).all()
    assert len(boxes) == 264 if size is None else 15 < len(boxes) < 264
    assert (np.diff(counts[list(map(int, rungs(ax)))]) <= 0).all()


def test_users_text_stays_text():
    names = ["$5 or $6", "_hidden", r"$\undefined{$", r"a\$b"]
    table = pd.DataFrame({"$x_$": np.repeat(names, 2), "$d^$": [1, 2] * 4, "k": [14, 22] * 4})
    curves = tg.glm('k ~ Q("$x_$") + Q("$d^$")', table, "triangle", total=30).fit()
    levels = tg.glm('k ~ Q("$x_$")', table, "triangle", total=30).fit()
    plots = curves.plot(), levels.plot(), tg.plots.profile(levels), tg.plots.distributions(levels)
    for ax in plots:
        with mpl.rc_context({"svg.fonttype": "none"}):
            ax.figure.savefig(page := io.StringIO(), format="svg")
        assert all(name in page.getvalue() for name in names)


def test_plots_use_the_given_axes_and_leave_global_state_alone(products):
    settings, ax = dict(mpl.rcParams), new_axes()
    assert products.plot(ax=ax) is ax
    assert not pyplot.get_fignums()
    assert dict(mpl.rcParams) == settings
    assert rungs(pickle.loads(pickle.dumps(ax))) == list("ABCD")


def test_importing_the_package_loads_no_matplotlib():
    code = "import sys, thurstone_glm as tg; tg.Triangle; print('matplotlib' in sys.modules)"
    assert subprocess.check_output([sys.executable, "-c", code], text=True).strip() == "False"


def test_a_covariate_gives_curves_over_the_data_with_likelihood_bands():
    fit = tg.glm("correct ~ sex + np.log(dose)", DOSES, "triangle", total=40).fit()
    ax = fit.plot(conf_int=0.9)
    assert (ax.get_xscale(), ax.get_xlabel(), legend(ax)) == ("log", "dose", ["f", "m"])
    x, p = line(ax, "curve", 1)
    assert_allclose(p, fit.predict({"sex": ["m"] * len(x), "dose": x}), atol=1e-9)
    assert_allclose(artists(ax, "data")[1].get_offsets(), DOSES.iloc[4:, 1:] / [1, 40])
    table = tg.dprimes(fit, [], at={"sex": "m", "dose": x[[5, 105, 195]]}, conf_int=0.9)
    limits = TRIANGLE.inverse(table[["lower", "upper"]])
    assert_allclose(band(ax, x[[5, 105, 195]], 1), limits, atol=2e-3)


def test_at_picks_the_data_and_by_pools_it():
    fit = tg.glm("correct ~ sex + dose", DOSES, "triangle", total=40).fit()
    (women,) = artists(fit.plot(at={"sex": "f"}), "data")
    assert_allclose(women.get_offsets()[:, 1], DOSES.correct[:4] / 40)
    ax = fit.plot(by=[], conf_int=None)
    assert_allclose(artists(ax, "data")[0].get_offsets()[:, 1], np.array([30, 36, 47, 66]) / 80)
    assert not artists(ax, "band")


def test_an_offset_is_part_of_the_curve():
    fit = tg.glm("correct ~ dose", DOSES, "triangle", total=40, offset=np.full(8, 0.7)).fit()
    assert_allclose(line(fit.plot(), "curve")[1][[0, -1]], fit.fittedvalues[[0, 3]])


def test_array_and_stock_fits_need_no_arguments():
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 3, 300)
    answers, exog = rng.random(300) < TRIANGLE.inverse(x), np.vander(x, 3, increasing=True)
    straight = tg.ThurstoneGLM(answers, exog[:, :2], "triangle").fit()
    ax = straight.plot()
    grid, p = line(ax, "curve")
    assert_allclose(p, straight.predict(np.vander(grid, 2, increasing=True)))
    binned = artists(ax, "data")[0].get_offsets()
    assert (len(binned), binned[:, 1].mean()) == (10, pytest.approx(answers.mean()))
    eta, p = line(tg.ThurstoneGLM(answers, exog, "triangle").fit().plot(), "curve")
    assert_allclose(p, TRIANGLE.inverse(eta))
    cells = tg.ThurstoneGLM([[22, 8], [15, 15]], np.eye(2), "triangle").fit()
    stock = smf.glm(
        "correct + I(30 - correct) ~ product",
        pd.DataFrame({"product": list("AADD"), "correct": [21, 23, 14, 16]}),
        family=sm.families.Binomial(TRIANGLE),
    ).fit()
    for fit in (cells, stock):
        assert_allclose(line(tg.plots.fit(fit), "estimate")[0], [2.696217, 1.466263], atol=1e-5)


def test_a_formula_without_values_between_its_rows_is_drawn_along_its_predictor():
    fit = tg.glm("correct ~ I(dose - dose.mean())", DOSES, "triangle", total=40).fit()
    assert_allclose(line(fit.plot(), "curve")[1][[0, -1]], fit.fittedvalues[[0, 3]])


def test_anota_shows_proportions_until_it_has_a_reference():
    fit = tg.glm(
        "no ~ sample", {"sample": ["A", "not A"], "no": [43, 58]}, "anota", total=100
    ).fit()
    assert at_rung(fit.plot(), "estimate") == pytest.approx({"A": 0.43, "not A": 0.58})
    assert at_rung(fit.plot(reference="A"), "estimate") == pytest.approx({"not A": 0.3782676})


@pytest.mark.parametrize(
    "build, formula", [(tg.betabin, "correct ~ x"), (tg.glmm, "correct ~ x + (1 | judge)")]
)
def test_replicated_models_draw_the_d_prime_of_their_coefficients(panel, build, formula):
    fit = build(formula, panel, "triangle", total=12).fit()
    x, p = line(fit.plot(conf_int=None), "curve")
    assert_allclose(p, TRIANGLE.inverse(fit.params.iloc[0] + fit.params.iloc[1] * x))


def test_judges_are_ranked(panel):
    mixed = tg.glmm("correct ~ product + (1 | judge)", panel, "triangle", total=12).fit()
    own, ax = mixed.individual_dprimes()["dprime"], tg.plots.judges(mixed)
    assert own[rungs(ax)].is_monotonic_decreasing
    assert at_rung(ax, "estimate") == pytest.approx(own[own > 0].to_dict())
    assert legend(tg.plots.judges(mixed, "product"))[:2] == ["A", "B"]


def test_judges_of_other_models_have_their_own_answers(panel):
    own = TRIANGLE(panel.groupby("judge")["correct"].sum() / 24)
    beta = tg.betabin("correct ~ product", panel, "triangle", total=12, groups="judge").fit()
    fixed = tg.glm("correct ~ judge", panel, "triangle", total=12).fit()
    for ax in (tg.plots.judges(beta), tg.plots.judges(fixed, group="judge")):
        assert at_rung(ax, "estimate") == pytest.approx(own[own > 0].to_dict(), abs=1e-5)


def test_anota_judges_show_their_bias(panel):
    fit = tg.glmm("correct ~ product + (1 | judge)", panel, "anota", total=12).fit()
    effects = fit.random_effects["judge"]["Intercept"].to_dict()
    assert at_rung(tg.plots.judges(fit), "estimate") == pytest.approx(effects)


def test_the_psychometric_band_is_the_glm_band_for_a_plain_logistic():
    x, correct = np.arange(1.0, 6), np.array([2, 6, 11, 16, 19])
    counts = np.column_stack([correct, 20 - correct])
    ax = tg.Psychometric(counts, x).fit().plot()
    grid, p = line(ax, "curve")
    stock = sm.GLM(counts, sm.add_constant(x), sm.families.Binomial()).fit()
    expected = stock.get_prediction(sm.add_constant(grid))
    assert_allclose(p, expected.predicted_mean, atol=1e-6)
    assert_allclose(band(ax, grid), expected.conf_int(), atol=1e-5)


def test_psychometric_conditions_have_a_curve_each():
    table = DOSES.assign(correct=[23, 28, 35, 39, 20, 23, 29, 37])
    options = {"location": "sex", "guess": 0.5, "lapse": "1", "total": 40}
    fit = tg.psychometric("correct ~ dose", table, "weibull", **options).fit()
    assert (legend(fit.plot()), fit.plot().get_xscale()) == (["f", "m"], "log")
    ax = fit.plot(at={"sex": "m"})
    x, p = line(ax, "curve")
    assert_allclose(p, fit.predict({"dose": x, "sex": ["m"] * len(x)}))
    lower, upper = band(ax, x).T
    assert ((lower >= 0.5) & (lower <= p) & (p <= upper) & (upper <= 1)).all()


def test_a_step_is_drawn_as_a_step_without_a_band():
    with pytest.warns(UserWarning, match="step"):
        fit = tg.Psychometric([[0, 9], [0, 9], [9, 0], [9, 0]], [1, 2, 3, 4]).fit()
    ax = fit.plot()
    p = line(ax, "curve")[1]
    assert (np.minimum(p, 1 - p) > 1e-9).sum() <= 1
    assert not artists(ax, "band")


def test_protocols_follow_their_definitions():
    ax = tg.plots.protocols(["2afc", tg.Triangle], dprime=(0, 3))
    d, pc = line(ax, "curve")
    assert_allclose(pc, ndtr(d / np.sqrt(2)))
    assert (d[-1], legend(ax)) == (3, ["2-AFC", "triangle"])
    assert_allclose(
        line(tg.plots.protocols("2afc", scale="pd"), "curve")[1][[0, -1]], [0, 0.99959], atol=1e-5
    )


def moments(x, density):
    mean = np.average(x, weights=density)
    return mean, np.sqrt(np.average((x - mean) ** 2, weights=density))


def test_distributions_lie_a_d_prime_apart(products):
    ax = tg.plots.distributions(1.5)
    assert_allclose(
        [moments(*line(ax, "density", n)) for n in (0, 1)], [[0, 1], [1.5, 1]], atol=0.01
    )
    assert "C: d′ = ∞" in legend(tg.plots.distributions(products))
    result = tg.twoac([20, 15, 45])
    ax = result.plot()
    assert_allclose(moments(*line(ax, "density", 1)), [result.dprime, np.sqrt(2)], atol=0.01)
    assert [cut.get_xdata()[0] for cut in artists(ax, "threshold")] == [result.tau, -result.tau]


def test_profiles_are_the_binomial_likelihoods(products):
    ax = tg.plots.profile(products)
    for number, correct in enumerate(STUDY.correct):
        d, height = line(ax, "profile", number)
        pc, best = TRIANGLE.inverse(d), max(correct / 30, 1 / 3)
        exact = (
            pc**correct * (1 - pc) ** (30 - correct) / best**correct / (1 - best) ** (30 - correct)
        )
        assert_allclose(height, exact, atol=5e-3)
    assert ax.get_xlim()[0] == 0
    assert artists(ax, "estimate")[2].get_marker() == ">"


def test_a_profile_meets_the_line_at_the_limits(products, panel):
    mixed = tg.glmm("correct ~ product + (1 | judge)", panel, "3afc", total=12).fit()
    for fit in (products, mixed):
        limits = tg.estimable(fit, "A - B", factor="product", conf_int=0.9)[["lower", "upper"]]
        ax = tg.plots.profile(fit, "A - B", factor="product", conf_int=0.9)
        heights = np.interp(limits.iloc[0], *line(ax, "profile"))
        assert_allclose(heights, line(ax, "cutoff")[1], atol=3e-3)


def test_power_lies_along_whichever_varies_most():
    n, power = line(tg.plots.power("triangle", range(290, 320), dprime=0.9), "power")
    assert power[n == 300] == pytest.approx(0.774, abs=5e-4)
    ax = tg.plots.power(["triangle", "3afc"], [30, 60], pd=np.linspace(0, 0.6, 7), alpha=0.01)
    assert legend(ax)[2] == "3-AFC, n = 30"
    effects, power = line(ax, "power", 2)
    assert_allclose(power, tg.power("3afc", 30, pd=effects, alpha=0.01))


def test_the_sequential_chart_follows_the_answers():
    test = tg.SequentialTest("triangle", pd=0.5, power=0.9)
    test.update([1, 1, 0, 1])
    ax = tg.plots.sequential(test)
    assert line(ax, "count")[1].tolist() == [0, 1, 2, 2, 3]
    n, upper = line(ax, "upper")
    assert_allclose(upper, test.upper_intercept + test.slope * n)


def test_roc_points_are_the_cumulative_ratings():
    table = pd.DataFrame({"sample": np.repeat(["ref", "new"], 30)})
    table["rating"] = np.repeat([1, 2, 3] * 2, [15, 9, 6, 6, 9, 15])
    fit = tg.anota("rating ~ sample", table, reference="ref").fit()
    ax = fit.plot()
    assert_allclose(line(ax, "data"), [[0.5, 0.2], [0.8, 0.5]])
    assert legend(tg.plots.profile(fit)) == ["new", "95% interval"]
    assert len(artists(tg.plots.distributions(fit), "density")) == 2
    false_alarms, hits = line(tg.plots.roc(fit, scale="z"), "curve")
    assert_allclose((hits - false_alarms)[1:-1], tg.dprimes(fit).loc["new", "dprime"], atol=1e-6)


def test_ordered_answers_along_a_covariate_give_the_trend_of_d_prime():
    table = {"days": [0, 10, 20], "a": [20, 12, 6], "none": [10, 10, 8], "b": [20, 28, 36]}
    fit = tg.twoac("a + none + b ~ days", table).fit()
    days, d = line(fit.plot(), "curve")
    assert_allclose(d, fit.params.iloc[0] + fit.params.iloc[1] * days)


def run_staircase(scales=(0.5, 1, 2, 4), locations=range(-5, 6)):
    stair = tg.Staircase(range(-9, 10), locations, scales, first=0, max_trials=25)
    rng = np.random.default_rng(2)
    for probe in stair:
        stair.update(rng.random() < expit(probe - 1))
    return stair


def test_the_track_parts_the_responses():
    stair = run_staircase()
    ax, history = tg.plots.staircase(stair), stair.history
    for response, kind in enumerate(["negative", "positive"]):
        assert_allclose(line(ax, kind), history[history.response == response][["trial", "probe"]].T)
    assert line(ax, "location")[1][0] == stair.estimate().location
    both = tg.InterleavedStaircases({"_one": stair, "two": tg.Staircase([0, 1], [0, 1], [1])})
    assert legend(tg.plots.staircase(both))[:2] == ["_one", "two"]


def test_the_staircase_posterior_is_sorted_and_outlined():
    stair = run_staircase(scales=(4, 2, 1, 0.5))
    ax = tg.plots.staircase_posterior(stair)
    assert_allclose(artists(ax, "posterior")[0].get_array(), stair.posterior.T[::-1])
    assert ax.get_yscale() == "log"
    x = line(ax, "region")[0]
    inside = (stair.locations > np.nanmin(x)) & (stair.locations < np.nanmax(x))
    assert 0.95 <= stair.posterior[inside].sum() < 0.9999
    single = run_staircase(scales=[2])
    assert_allclose(
        line(tg.plots.staircase_posterior(single), "posterior")[1], single.posterior[:, 0]
    )


@pytest.mark.parametrize(
    "call, message",
    [
        (lambda fit: tg.plots.fit(fit.model), r"\.fit\(\) first"),
        (lambda fit: tg.plots.dprimes(STUDY), "column 'dprime'"),
        (lambda fit: tg.plots.dprimes(tg.dprimes(fit), "product"), "need a fit"),
        (lambda fit: tg.plots.dprimes(fit, limit=-1), "positive"),
        (lambda fit: tg.plots.dprimes(fit, ax=[1, 2]), "one matplotlib Axes"),
        (lambda fit: tg.plots.contrasts(fit), "tg.estimable"),
        (lambda fit: tg.plots.judges(fit), "knows no judges"),
        (lambda fit: tg.plots.roc(fit), "tg.anota"),
        (lambda fit: tg.plots.staircase(fit), "tg.Staircase"),
        (lambda fit: tg.plots.power("triangle", 30, dprime=1), "several values"),
        (lambda fit: tg.plots.distributions(np.nan), "missing"),
        (lambda fit: fit.plot(x="product"), "numeric covariate"),
        (lambda fit: fit.plot(limt=1), "Did you mean 'limit'"),
    ],
)
def test_bad_input_is_refused_before_a_figure_opens(products, call, message):
    with pytest.raises(ValueError, match=message):
        call(products)
    assert not pyplot.get_fignums()


def test_violins_of_a_table_hold_its_quantiles():
    draws = pd.DataFrame(
        np.random.default_rng(0).normal([0, 5], [1, 2], (4000, 2)), columns=["a", "b"]
    )
    ax = tg.plots.violins(draws, conf_int=0.8)
    assert at_rung(ax, "estimate") == pytest.approx(draws.median().to_dict())
    assert_allclose(
        np.array(artists(ax, "interval")[0].get_segments())[..., 0], draws.quantile([0.1, 0.9]).T
    )
    x, y = artists(ax, "violin")[1].get_paths()[0].vertices.T
    assert_allclose(np.abs(y - 1) / np.abs(y - 1).max(), np.exp(-((x - 5) ** 2) / 8), atol=0.1)


@pytest.fixture(scope="module")
def observers():
    pytest.importorskip("nutpie")
    location = "C(condition, tg.Helmert) + (C(condition, tg.Helmert) | observer)"
    model = tg.psychometric(
        "correct + wrong ~ x",
        dataset("five_observers.csv"),
        location=location,
        guess=0.03,
        lapse=0.03,
    )
    return model.sample(rng=1, progress=False)


def test_violins_show_the_population_and_each_observer(observers):
    ax = tg.plots.violins(observers, effect="1 - 2")
    shifts = observers.effect_draws().iloc[:, 6:].median().droplevel("effect").rename(str)
    assert rungs(ax) == ["population", *"12345"]
    assert at_rung(ax, "estimate") == pytest.approx(shifts.to_dict())
    both = tg.plots.judges(observers)
    assert legend(both) == ["location:Intercept", "location:condition[1 - 2]"]
    assert (both.get_ylabel(), len(artists(both, "violin"))) == ("observer", 12)


def test_posterior_curves_are_the_median_observers_or_one_observers(observers):
    ax = observers.plot()
    assert (len(artists(ax, "curve")), len(artists(ax, "member"))) == (2, 10)
    ax = observers.plot(at={"observer": 3}, conf_int=0.9)
    x = line(ax, "curve", 1)[0][::50]
    new = pd.DataFrame({"x": x, "observer": 3, "condition": 2})
    assert_allclose(band(ax, x, 1), observers.predict(new, conf_int=0.9)[["lower", "upper"]])
    own = dataset("five_observers.csv").query("observer == 3 and condition == 2")
    assert_allclose(artists(ax, "data")[1].get_offsets()[:, 1], own.correct / 40)


@pytest.mark.parametrize("by, axis", [(None, 1), (["observer", "x"], 0)])
def test_the_predictive_check_rings_what_lies_outside(observers, by, axis):
    table = observers.predictive_check(by, conf_int=0.5)
    outside = table.query("observed < lower or observed > upper")
    ringed = line(tg.plots.predictive_check(observers, by, conf_int=0.5), "outside")[axis]
    assert len(outside) > 0
    assert_allclose(ringed, outside.observed / outside.total)


def test_a_posterior_ranks_its_judges_by_dprime(panel):
    pytest.importorskip("nutpie")
    model = tg.glmm("correct ~ 0 + product + (1 | judge)", panel, "3afc", total=12)
    posterior = model.sample(500, 2, 1, progress=False)
    own = posterior.individual_dprimes()["dprime"]
    assert at_rung(tg.plots.judges(posterior), "estimate") == pytest.approx(own.to_dict())
    ax = tg.plots.violins(posterior)
    assert rungs(ax) == list("stuvwxyz") and "less the population's" in ax.get_xlabel()


def test_long_names_leave_room_for_the_plot():
    names = [f"Reformulated recipe number {n}, with less salt and a new supplier" for n in (1, 2)]
    table = DOSES.assign(sex=np.repeat(names, 4))
    cells = tg.glm("correct ~ sex", table, "triangle", total=40).fit()
    trend = tg.glm("correct ~ sex + dose", table, "triangle", total=40).fit()
    for ax in (tg.plots.profile(cells), tg.plots.distributions(cells), trend.plot(), cells.plot()):
        ax.figure.draw_without_rendering()
        assert ax.bbox.width / ax.figure.dpi > 3.4
        assert ax.get_tightbbox().x1 <= ax.figure.bbox.x1 + 1


def test_a_new_figure_wraps_long_names():
    name = "Standard against 40% less salt, with yeast extract - Standard against a new supplier"
    table = pd.DataFrame({"estimate": [1.0, 2.0]}, [name, "short"])
    assert rungs(tg.plots.contrasts(table))[0].split() == name.split()


def test_a_lapse_rate_of_zero_still_widens_the_band():
    fit = tg.Psychometric([2, 19, 50, 84, 97, 100, 100], range(7), lapse="1", total=100).fit()
    assert fit.params["lapse"] == 0
    lower = band(fit.plot(), [6.0])[0][0]
    assert lower == pytest.approx(1 - fit.profile_conf_int()["upper"]["lapse"], abs=0.005)


def test_a_judge_is_not_taken_for_the_reference_sample():
    table = {"judge": [1, 1, 2, 2], "sample": [1, 2, 1, 2], "k": [10, 20, 12, 30]}
    fit = tg.glm("k ~ C(judge) * C(sample)", table, "anota", total=40).fit()
    found = judge_table(fit, "sample", "judge", 1, 0.95)
    assert found["dprime"].tolist() == pytest.approx([0.674490, 1.198890], abs=1e-6)


def test_a_curve_follows_an_offset_that_changes_along_it():
    study = DOSES[:4]
    fit = tg.glm("correct ~ dose", study, "triangle", total=40, offset=np.log(study.dose)).fit()
    ax = fit.plot()
    assert_allclose(np.interp(study.dose, *line(ax, "curve")), fit.fittedvalues, atol=2e-3)
    limits = tg.dprimes(fit, [], at={"dose": 8})[["lower", "upper"]] + np.log(8)
    assert band(ax, [8], 0)[0, 1] == pytest.approx(TRIANGLE.inverse(limits["upper"].item()))


def test_a_beta_binomial_does_not_label_own_answers_as_from_a_reference(panel):
    fit = tg.betabin("correct ~ product", panel, "3afc", total=12, groups="judge").fit()
    with pytest.raises(ValueError, match="not d′ from a reference"):
        tg.plots.judges(fit, "product", reference=panel["product"].iloc[0])


def test_distributions_keep_numbered_names():
    assert legend(tg.plots.distributions({1: 0.5, 2: 1.5}))[1:] == ["1: d′ = 0.50", "2: d′ = 1.50"]


def test_the_profile_of_a_coefficient_agrees_with_its_interval():
    correct = [3, 9, 2, 7, 4, 8, 3, 5, 1, 9, 3, 6, 2, 10, 4, 7]
    panel = {"judge": np.repeat(range(8), 2), "product": ["A", "B"] * 8, "correct": correct}
    fit = tg.glmm("correct ~ product + (1 | judge)", panel, "triangle", total=12).fit()
    ax = tg.plots.profile(fit, "product[T.B]")
    (x, height), (_, cutoff) = line(ax, "profile"), line(ax, "cutoff")
    lower, upper = fit.conf_int().loc["product[T.B]"]
    assert x[height > cutoff[0]][0] == pytest.approx(lower, abs=0.03)
    assert upper == np.inf
    assert height[-1] > cutoff[0]


def test_profiles_at_chosen_values_are_of_d_prime():
    fit = tg.glm("correct ~ dose", DOSES, "triangle", total=40).fit()
    ax = tg.plots.profile(fit, at={"dose": 3})
    assert_allclose(line(ax, "estimate")[0], tg.dprimes(fit, at={"dose": 3})["dprime"])
