"""Posteriors against quadrature, JAGS and maximum likelihood, and what their results offer."""

import pickle
from importlib.util import find_spec

import numpy as np
import pandas as pd
import pytest
from scipy import stats
from statsmodels.tools.sm_exceptions import ConvergenceWarning
from support import dataset, reference

import thurstone_glm as tg
from thurstone_glm.fitting.sample import library

pytestmark = pytest.mark.skipif(not find_spec("nutpie"), reason="needs the bayes extra")

PRODUCTS = pd.DataFrame({"product": list("ABC"), "correct": [22, 8, 30], "wrong": [8, 22, 0]})
HELMERT = "C(condition, tg.Helmert)"
SHORT = {"draws": 400, "chains": 2, "rng": 0, "progress": False}


def on_grid(values, log_density):
    weights = np.exp(log_density - log_density.max())
    mean = np.average(values, weights=weights)
    return mean, np.sqrt(np.average((values - mean) ** 2, weights=weights))


def assert_close(draws, mean, sd):
    assert abs(draws.mean() - mean) < 0.15 * sd
    assert draws.std() == pytest.approx(sd, rel=0.15)


def five_observers(location):
    return tg.psychometric(
        "correct + wrong ~ x",
        dataset("five_observers.csv"),
        location=location,
        slope="0 + C(condition) + (0 + C(condition) || observer)",
        lapse="1 + (1 | observer)",
        symmetric=True,
    )


@pytest.fixture(scope="module")
def products():
    return tg.glm("correct + wrong ~ product", PRODUCTS, "triangle").sample(rng=0, progress=False)


@pytest.fixture(scope="module")
def observers():
    return five_observers(f"{HELMERT} + ({HELMERT} | observer)").sample(rng=0, progress=False)


@pytest.fixture(scope="module")
def judges():
    case = reference("glmm_cases")[0]
    return tg.glmm(case["formula"], case["data"], case["protocol"]).sample(rng=0, progress=False)


def test_cells_at_chance_and_at_100_percent_match_quadrature(products):
    grid = np.linspace(0, 25, 5001)
    table = tg.dprimes(products, by="product")
    exact = [
        on_grid(grid, stats.binom.logpmf(k, 30, tg.Triangle().inverse(grid)) - grid**2 / 32)
        for k in PRODUCTS.correct
    ]
    means, sds = np.transpose(exact)
    assert (np.abs(table["dprime"] - means) < 0.08 * sds).all()
    np.testing.assert_allclose(table["se"], sds, rtol=0.08)
    difference = tg.pairwise(products, "product").loc["A - B"]
    assert difference["estimate"] == pytest.approx(table["dprime"]["A"] - table["dprime"]["B"])
    assert difference["method"] == "posterior"


def test_a_bounded_prior_on_one_coefficient_matches_quadrature():
    model = tg.glm("correct + wrong ~ product", PRODUCTS[:2], "2afc")
    posterior = model.sample(**SHORT, priors={"product[T.B]": stats.uniform(-1.5, 3)})
    a, b = np.meshgrid(np.linspace(-3, 4, 300), np.linspace(-1.5, 1.5, 600))
    pc = tg.TwoAFC().inverse
    logs = stats.binom.logpmf(22, 30, pc(a)) + stats.binom.logpmf(8, 30, pc(a + b)) - a**2 / 18
    assert_close(posterior.draws["Intercept"], *on_grid(a, logs))
    assert_close(posterior.draws["product[T.B]"], *on_grid(b, logs))
    assert posterior.priors["product[T.B]"] == "uniform(-1.5, 3)"


def test_doses_far_past_100_percent_leave_the_slope_to_the_data():
    doses, correct = 2 ** np.arange(11), [18, 9, 22, 28, 39, *[40] * 6]
    posterior = tg.glm("k ~ x", {"x": doses, "k": correct}, "triangle", total=40).sample(**SHORT)
    a, b = np.meshgrid(np.linspace(-3, 3, 150), np.linspace(0, 1, 150))
    pc = tg.Triangle().inverse(a[..., None] + b[..., None] * doses)
    flat_prior = stats.binom.logpmf(correct, 40, pc).sum(axis=-1)
    mean, sd = on_grid(b, flat_prior)
    assert posterior.params["x"] == pytest.approx(mean, abs=0.3 * sd)
    with pytest.raises(ValueError, match="goes with new rows"):
        posterior.predict(offset=1)


def test_a_vague_gamma_prior_matches_quadrature():
    model, prior = tg.glm("k ~ 1", {"k": [27]}, "triangle", total=30), stats.gamma(1e-3, scale=1e3)
    grid = np.linspace(0.01, 15, 1500)
    logs = stats.binom.logpmf(27, 30, tg.Triangle().inverse(grid)) + prior.logpdf(grid)
    draws = model.sample(**SHORT, priors={"dprime": prior}).draws
    assert_close(draws["Intercept"], *on_grid(grid, logs))


def test_betabin_matches_quadrature_and_leaves_out_trials_exactly():
    correct = np.array([3, 9, 6, 8, 2, 10, 6, 7])
    posterior = tg.ThurstoneBetaBinomial(correct, None, "2afc", False, total=10).sample(**SHORT)
    d, gamma = np.meshgrid(np.linspace(-2, 3, 100), np.arange(0.005, 1, 0.01))
    a, b = (tg.TwoAFC().inverse(sign * d) * (1 / gamma - 1) for sign in (1, -1))
    each = np.array([stats.betabinom.logpmf(k, 10, a, b) for k in correct])
    logs = each.sum(axis=0) - d**2 / 18
    assert_close(posterior.draws["const"], *on_grid(d, logs))
    assert_close(posterior.draws["gamma"], *on_grid(gamma, logs))
    elpd = sum(
        -count * np.log(on_grid((a + b + 9) / (shape + count - 1), logs)[0])
        for k in correct
        for count, shape in ((k, a), (10 - k, b))
        if count
    )
    assert posterior.loo()["elpd"] == pytest.approx(elpd, abs=0.2)
    assert posterior.goodness_of_fit()["pvalue"].item() > 0.1


def test_five_observers_match_jags_under_its_priors():
    location, shift = "location:Intercept", f"location:{HELMERT}[1 - 2]"
    slopes = [f"log10_slope:C(condition)[{c}]" for c in (1, 2)]
    priors = {
        location: stats.norm(0, 72**0.5),
        shift: stats.norm(0, 288**0.5),
        f"sd({location} | observer)": stats.uniform(0, 72**0.5),
        f"sd({shift} | observer)": stats.uniform(0, 288**0.5),
        "lapse": stats.beta(1, 10),
    }
    for slope in slopes:
        priors |= {slope: stats.norm(-0.107, 1.5), f"sd({slope} | observer)": stats.uniform(0, 1.5)}
    model = five_observers(f"{HELMERT} + ({HELMERT} || observer)")
    means = model.sample(rng=0, priors=priors, progress=False).summary()["mean"]
    means[shift] *= -1
    names = {"location_mean": location, "location_difference": shift}
    names |= {"log10_slope_1": slopes[0], "log10_slope_2": slopes[1]}
    ours = {f"mu_{theirs}": name for theirs, name in names.items()} | {"mu_lapse": "lapse"}
    ours |= {f"sigma_{theirs}": f"sd({name} | observer)" for theirs, name in names.items()}
    for theirs, name in ours.items():
        jags = reference("hierarchical")["posterior"][theirs]
        assert abs(means[name] - jags["mean"]) < 0.15 * jags["sd"], name


def test_the_model_matrix_decides_whether_the_shift_is_seen(observers):
    shift = tg.estimable(observers, {2: 1, 1: -1}, factor="condition").iloc[0]
    figures = shift[["estimate", "lower", "upper"]].tolist()
    np.testing.assert_allclose(figures, [0.95, 0.51, 1.39], atol=0.07)
    separate = five_observers("0 + C(condition) + (0 + C(condition) || observer)").sample(rng=1)
    shift = tg.estimable(separate, {2: 1, 1: -1}, factor="condition").iloc[0]
    assert shift["lower"] < -1 and shift["upper"] > 3


@pytest.mark.parametrize("name", ["observers", "judges"])
def test_the_defaults_mix(name, request):
    posterior = request.getfixturevalue(name)
    assert posterior.summary()["rhat"].max() < 1.01
    assert posterior.divergences <= 4
    assert posterior.converged


def test_a_small_panel_near_the_floor_matches_quadrature():
    case = reference("glmm_cases")[12]
    posterior = tg.glmm(case["formula"], case["data"], "triangle").sample(rng=0, progress=False)
    mean, sd = np.meshgrid(np.linspace(-6, 7, 80), np.arange(0.05, 10, 0.1))
    nodes = stats.norm.ppf(np.arange(0.5, 200) / 200)
    pc = tg.Triangle().inverse(mean[..., None] + sd[..., None] * nodes)
    logs = -((mean - 1.5) ** 2 + sd**2) / 8
    for k, count in enumerate(np.bincount(case["data"]["correct"])):
        logs += count * np.log((pc**k * (1 - pc) ** (3 - k)).mean(axis=-1))
    assert_close(posterior.draws["Intercept"], *on_grid(mean, logs))
    assert_close(posterior.draws["sd(Intercept | judge)"], *on_grid(sd, logs))


def test_a_large_panel_predicts_as_maximum_likelihood_does(judges):
    case = reference("glmm_cases")[0]
    new = pd.DataFrame({"product": ["A", "C"]})
    for effects in ("population", "median"):
        expected = judges.model.fit().predict(new, effects=effects)
        np.testing.assert_allclose(judges.predict(new, effects=effects), expected, atol=0.015)
    rows = pd.DataFrame(case["data"])
    np.testing.assert_allclose(judges.predict(rows), judges.predict())
    np.testing.assert_allclose(judges.predictive_check()["expected"], 30 * judges.predict())


@pytest.mark.parametrize(("sigmoid", "order"), [("weibull", -1), ("gumbel", 1), ("normal", 1)])
def test_plentiful_data_give_the_maximum_likelihood_curve(sigmoid, order):
    correct = np.array([1010, 1060, 1250, 1560, 1840, 1950, 1960])[::order]
    model = tg.Psychometric(correct, np.arange(1, 8), sigmoid, guess=0.5, lapse="1", total=2000)
    posterior, fit = model.sample(**SHORT), model.fit()
    assert ((posterior.params - fit.params).abs() < 0.7 * posterior.bse).all()
    for name in ("threshold", "jnd", "pse"):
        ours, theirs = getattr(posterior, name)(), getattr(fit, name)()
        np.testing.assert_allclose(ours, theirs, atol=0.7 * theirs["se"].item())
    assert posterior.notes() == [f"Every curve is taken to {'rise' if order > 0 else 'fall'}."]
    np.testing.assert_allclose(posterior.predict([2.5, 4]), fit.predict([2.5, 4]), atol=0.005)


def test_ordered_answers_agree_with_maximum_likelihood():
    data = pd.DataFrame({"sample": ["A", "B"], "no": [300, 120], "maybe": 200, "yes": [100, 280]})
    model = tg.anota("no + maybe + yes ~ sample", data, reference="A", variance="unequal")
    posterior, fit = model.sample(**SHORT), model.fit()
    table, thresholds = posterior.summary(), fit.thresholds()
    np.testing.assert_allclose(table["mean"][thresholds.index], thresholds["estimate"], atol=0.02)
    np.testing.assert_allclose(
        tg.dprimes(posterior)["dprime"], tg.dprimes(fit)["dprime"], atol=0.03
    )
    np.testing.assert_allclose(posterior.predict(data), fit.predict(data), atol=0.005)
    np.testing.assert_allclose(posterior.predict(), posterior.predict(data))
    assert posterior.predictive_check()["pvalue"].min() > 0.5


def test_each_observer_has_effects_curves_and_thresholds(observers):
    draws, curves = observers.effect_draws("location"), observers.curves("observer")
    intercepts = draws["location:Intercept"]
    assert intercepts.columns.tolist() == ["population", 1, 2, 3, 4, 5]
    np.testing.assert_allclose(intercepts["population"], observers.draws["location:Intercept"])
    means = curves["location"].groupby("observer").mean()
    np.testing.assert_allclose(intercepts.mean().iloc[1:], means, atol=0.02)
    levels = observers.threshold(0.75, group="observer").rename(columns={"threshold": "x"})
    np.testing.assert_allclose(observers.predict(levels.reset_index()), 0.75, atol=0.01)
    with pytest.raises(ValueError, match="outside the curve's range"):
        observers.threshold(0.995)
    with pytest.raises(ValueError, match="Did you mean 'observer'"):
        observers.curves("observers")


def test_a_predictor_of_observers_has_its_effect():
    rng = np.random.default_rng(1)
    data = pd.DataFrame({"observer": np.repeat(range(12), 5), "x": np.tile(range(5), 12)})
    data["age"] = 20 + 4 * data.observer
    locations = 0.03 * data.age + 0.7 + rng.normal(0, 0.1, 12)[data.observer]
    data["k"] = rng.binomial(50, stats.norm.cdf(data.x - locations))
    model = tg.psychometric("k ~ x", data, "normal", location="age + (1 | observer)", total=50)
    row = model.sample(**SHORT).summary().loc["location:age"]
    assert 0.015 < row["lower"] < 0.03 < row["upper"] < 0.045


def test_the_summary_is_a_table_that_prints_its_priors(observers):
    table = pickle.loads(pickle.dumps(observers)).summary(0.9)
    assert list(table) == ["mean", "sd", "lower", "upper", "ess", "rhat"]
    np.testing.assert_allclose(table["lower"], observers.draws.quantile(0.05))
    assert observers.conf_int(0.1)["upper"]["lapse"] == pytest.approx(table["upper"]["lapse"])
    for text in (str(table), table._repr_html_(), repr(observers)):
        assert "sd(logit_lapse | observer) ~ halfnorm(0, 1)" in text
        assert "Divergences" in text
    assert type(table[["mean"]]) is pd.DataFrame
    np.testing.assert_allclose(np.diag(observers.cov_params()), observers.bse**2)


def test_the_same_seed_gives_the_same_draws_in_any_number_of_processes():
    model = tg.glm("correct + wrong ~ product", PRODUCTS, "3afc")
    draws = model.sample(**SHORT).draws
    again = model.sample(**SHORT | {"rng": np.random.default_rng(0)}, n_jobs=2)
    pd.testing.assert_frame_equal(draws, again.draws)
    assert not np.allclose(draws, model.sample(**SHORT | {"rng": 1}).draws)
    assert not np.allclose(draws.loc[0], draws.loc[1])


def test_poor_runs_say_so():
    model = tg.glm("correct + wrong ~ 1", PRODUCTS, "triangle")
    with pytest.warns(ConvergenceWarning, match="worth only"):
        short = model.sample(20, 1, 0)
    assert not short.converged
    assert "Raise draws" in " ".join(str(short).split())
    stuck = short._draws.take(np.zeros(20, dtype=int))
    frozen = type(short)(model, short._hierarchy, stuck, short._statistics, 0)
    assert "did not move" in frozen.faults()[0]
    with_a_gap = stats.rv_histogram(([1, 0, 1], [0, 2.4, 2.6, 5]), density=True)
    with pytest.warns(ConvergenceWarning, match="draws diverged"):
        model.sample(30, 1, 0, {"dprime": with_a_gap}, progress=False)


def test_loo_matches_quadrature_whatever_the_form_of_the_rows(products):
    grid, elpd = np.linspace(0, 20, 4001), 0
    chances = np.array([tg.Triangle().inverse(grid), tg.Triangle().complement(grid)])
    for counts in PRODUCTS[["correct", "wrong"]].to_numpy():
        for answer in np.flatnonzero(counts):
            logs = (counts - np.eye(2)[answer]) @ np.log(chances) - grid**2 / 32
            elpd += counts[answer] * np.log(on_grid(chances[answer], logs)[0])
    assert products.loo()["elpd"] == pytest.approx(elpd, abs=0.15)
    trials = PRODUCTS.melt("product")
    trials = trials.loc[trials.index.repeat(trials["value"])]
    single = tg.glm("variable ~ product", trials, "triangle").sample(rng=0, progress=False)
    pd.testing.assert_series_equal(single.loo(), products.loo())
    assert single.predictive_check()["observed"].tolist() == [22, 8, 30]
    with pytest.raises(ValueError, match="different rows"):
        products.compare(single)


def test_checks_and_loo_find_the_judges_that_a_glm_ignores(judges):
    data = reference("glmm_cases")[0]["data"]
    pooled = tg.glm("correct + wrong ~ product", data, "triangle").sample(**SHORT)
    assert pooled.goodness_of_fit()["pvalue"].item() < 0.01
    assert judges.goodness_of_fit()["pvalue"].item() > 0.1
    table = pooled.compare(judges, names=["glm", "glmm"])
    assert table.index.tolist() == ["glmm", "glm"]
    assert table["difference"]["glm"] < -3 * table["difference_se"]["glm"] < 0
    check = judges.predictive_check("judge")
    assert (check["total"] == 90).all()
    assert check["observed"].between(check["lower"], check["upper"]).all()

    converted = library("arviz").loo(pooled.to_arviz())
    elpd = converted.elpd if hasattr(converted, "elpd") else converted.elpd_loo
    assert pooled.loo(unit="row")["elpd"] == pytest.approx(elpd, abs=0.05)


def test_arviz_reads_the_results(observers):
    data, arviz = observers.to_arviz(), library("arviz")
    assert data.posterior["logit_lapse | observer"].shape == (4, 1000, 5)
    assert arviz.ess(data)["lapse"].item() == pytest.approx(observers.summary()["ess"]["lapse"])
    assert data.sample_stats["diverging"].sum() == observers.divergences
    replicated = data.posterior_predictive["correct"].mean(["chain", "draw"])
    np.testing.assert_allclose(replicated, 40 * observers.predict(), atol=0.25)


def test_rows_have_their_binomial_likelihood(products):
    dprimes = products.draws.to_numpy() @ [[1, 1, 1], [0, 1, 0], [0, 0, 1]]
    expected = stats.binom.logpmf(PRODUCTS.correct, 30, tg.Triangle().inverse(dprimes))
    found = products.to_arviz().log_likelihood["correct"].to_numpy()
    np.testing.assert_allclose(found.reshape(-1, 3), expected, atol=1e-8)
    assert products.simulate(300, rng=0).mean(axis=1).tolist() == pytest.approx(
        30 * products.predict(), abs=0.6
    )


def test_what_needs_a_maximum_is_refused(products):
    with pytest.raises(ValueError, match=r"\.fit\(\)"):
        tg.bootstrap(products, n_boot=10)
    with pytest.raises(ValueError, match="no likelihood"):
        tg.dprimes(products, method="likelihood")


@pytest.mark.parametrize(
    "option", [{"draws": 0}, {"chains": 1.5}, {"target_accept": 1}, {"n_jobs": 0}]
)
def test_bad_options_are_refused(option):
    with pytest.raises(ValueError, match=next(iter(option))):
        tg.glm("correct + wrong ~ 1", PRODUCTS, "triangle").sample(**option)


def test_weighted_rows_are_checked_as_the_counts_that_they_stand_for():
    counts = tg.glm("correct + wrong ~ product", PRODUCTS[:2], "triangle").sample(**SHORT)
    table = PRODUCTS[:2].melt("product", value_name="n")
    shares = PRODUCTS[:2].assign(share=PRODUCTS.correct / 30)
    for model in (
        tg.glm("variable ~ product", table, "triangle", freq_weights="n"),
        tg.glm("share ~ product", shares, "triangle", var_weights=[30, 30]),
    ):
        posterior = model.sample(**SHORT)
        check, expected = posterior.predictive_check(), counts.predictive_check()
        assert check[["observed", "total"]].to_numpy().tolist() == [[22, 30], [8, 30]]
        np.testing.assert_allclose(check["expected"], expected["expected"], atol=0.3)
        assert posterior.loo()["elpd"] == pytest.approx(counts.loo()["elpd"], abs=0.3)
        assert posterior.summary().page.facts["Trials"] == 60
    vague = tg.glm("share ~ product", shares, "triangle", var_weights=[7.5, 9]).sample(**SHORT)
    with pytest.raises(ValueError, match="fractional number of trials"):
        vague.predictive_check()
    assert vague.to_arviz().log_likelihood["correct"].shape == (2, 400, 2)


def test_a_cell_without_data_has_no_prediction_and_no_interval():
    data = PRODUCTS.assign(a=list("AAB"), b=list("uvu"))
    posterior = tg.glm("correct + wrong ~ a * b", data, "2afc").sample(**SHORT)
    assert posterior.predict({"a": ["B", "A"], "b": "v"}).isna().tolist() == [True, False]
    assert posterior.summary()["upper"].isna().tolist() == [False, False, False, True]
    assert posterior.bse.isna().tolist() == [False, False, False, True]


def test_a_check_by_a_column_that_the_model_ignores_finds_the_judges():
    data = pd.DataFrame(reference("glmm_cases")[0]["data"])
    pooled = tg.glm("correct + wrong ~ product", data, "triangle").sample(**SHORT)
    check = pooled.predictive_check(data["judge"][::-1])
    assert check["observed"].tolist() == data.groupby("judge")["correct"].sum().tolist()
    assert (check["pvalue"] < 0.01).sum() > 3
    with pytest.raises(ValueError, match="pass the column itself"):
        pooled.predictive_check("judge")


def test_each_judge_has_a_dprime_as_in_the_likelihood_fit(judges):
    fit = judges.model.fit()
    for options in ({}, {"by": "product"}, {"by": "product", "reference": "A"}):
        ours, theirs = judges.individual_dprimes(**options), fit.individual_dprimes(**options)
        assert ours.index.equals(theirs.index) and list(ours) == list(theirs)
        np.testing.assert_allclose(ours["dprime"], theirs["dprime"], atol=0.15)
        np.testing.assert_allclose(ours["upper"], theirs["upper"], atol=0.15)
    column = pd.DataFrame(reference("glmm_cases")[0]["data"])["product"]
    assert judges.individual_dprimes(column).equals(judges.individual_dprimes("product"))


def test_checks_do_not_depend_on_the_size_of_their_batches(observers, monkeypatch):
    def figures():
        logs = observers.to_arviz().log_likelihood["correct"].mean(["chain", "draw"])
        return [*observers.loo(), *observers.predictive_check()["expected"], *logs.to_numpy()]

    whole = figures()
    monkeypatch.setattr("thurstone_glm.models.bayes.checks._NUMBERS_A_BATCH", 150_000)
    np.testing.assert_allclose(figures(), whole)


def test_the_draws_do_not_test_a_floor_that_the_prior_rules_out(products):
    table = tg.estimable(products, ["B", "-A", "A - B", "B = 0.5"], factor="product")
    assert table["pvalue"].isna().tolist() == [True, True, False, False]
    assert table["pvalue"].iloc[2] < 0.01 < table["pvalue"].iloc[3]
    similar = tg.estimable(products, "B", factor="product", test="similarity", limit=1.6)
    assert 0 < similar["pvalue"].item() < 0.05
    with pytest.raises(ValueError, match="cannot test"):
        tg.estimable(products, ["A", "B"], factor="product", joint_test=True)


def test_a_members_effect_includes_the_constant_of_a_model_matrix():
    model = tg.ThurstoneGLMM([18, 22, 25, 20], None, "2afc", list("abcd"), total=30)
    posterior = model.sample(rng=0, progress=False)
    effects = posterior.effects()["mean"]["const"]
    own = posterior.predict(which="linear")
    np.testing.assert_allclose(effects, [posterior.params.item(), *own])
    again = posterior.predict([1, 1], groups=["c", "a"], which="linear")
    np.testing.assert_allclose(again, own[[2, 0]])
