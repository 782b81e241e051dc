"""Simulated studies whose likelihoods have several maxima."""

from itertools import product

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.optimize import minimize
from scipy.stats import binom

import thurstone_glm as tg


def test_a_maximum_on_the_kink_of_a_floored_directional_link():
    table = pd.DataFrame({"dose": range(4), "correct": [9, 22, 22, 26], "wrong": [21, 8, 8, 4]})
    link = tg.link("2afc", signed=False)
    fit = tg.glm("correct + wrong ~ dose", table, link).fit()

    def cost(beta):
        return -binom.logpmf(
            table["correct"], 30, link.inverse(beta[0] + beta[1] * table["dose"])
        ).sum()

    best = minimize(cost, [0.2, 0.5], method="Nelder-Mead", options={"xatol": 1e-9, "fatol": 1e-12})
    assert fit.llf == pytest.approx(-best.fun, abs=1e-6)
    assert fit.params["Intercept"] == pytest.approx(0, abs=1e-6)


def test_a_run_of_luck_at_the_edge_can_be_the_maximum():
    table = pd.DataFrame({"x": range(40), "correct": [0, 1, 0] * 12 + [1] * 4})
    fit = tg.glm("correct ~ x", table, "triangle").fit()
    assert fit.llf == pytest.approx(12 * np.log(1 / 3) + 24 * np.log(2 / 3), abs=1e-6)


def test_a_maximum_that_lies_beyond_a_lesser_one():
    table = pd.DataFrame(product("ABCD", "xyz", "12"), columns=["product", "site", "day"])
    table["correct"] = [
        6,
        10,
        7,
        6,
        13,
        7,
        7,
        9,
        10,
        10,
        9,
        10,
        7,
        4,
        6,
        8,
        10,
        8,
        9,
        12,
        11,
        11,
        5,
        13,
    ]
    fit = tg.glm("correct ~ product + site + day", table, "tetrad", total=24).fit()
    assert fit.llf == pytest.approx(-50.776364, abs=1e-5)  # the best of many starts of scipy's BFGS


@pytest.mark.parametrize("seed", range(12))
def test_single_trials_on_a_covariate_reach_the_best_of_a_grid(seed):
    rng, link = np.random.default_rng(seed), tg.Triangle()
    table = pd.DataFrame({"product": np.resize(list("ABC"), 60), "x": rng.normal(size=60)})
    table["correct"] = rng.binomial(1, link.inverse(rng.uniform(0, 2.5, 3)[np.arange(60) % 3]))
    slopes = np.outer([-1, 1], np.geomspace(0.05, 500, 40)).reshape(-1, 1, 1)
    best = 0
    for _, own in table.groupby("product"):
        x, correct = own["x"].to_numpy(), own["correct"].to_numpy() == 1
        feet = np.append(x, np.linspace(-6, 6, 25))[:, None]
        logs = link.log_probabilities(slopes * (x - feet), 0)[0]
        best += np.where(correct, *logs).sum(axis=2).max(axis=1)
    fit = tg.glm("correct ~ product + x", table, link).fit()
    assert fit.llf > best.max() - 1e-6
    assert not fit.profile_conf_int().isna().any(axis=None)


def test_a_maximum_just_across_a_kink():
    table = pd.DataFrame(product("fm", [1, 2, 4, 8, 16]), columns=["gender", "conc"])
    table["correct"] = [3, 1, 1, 2, 2, 2, 4, 3, 2, 3]
    link = tg.TwoAFC(signed=False)
    fit = tg.glm("correct ~ gender + conc", table, link, total=4).fit()
    rival = 0.0244 + 0.795 * (table["gender"] == "m") - 0.0122 * table["conc"]
    assert fit.llf >= binom.logpmf(table["correct"], 4, link.inverse(rival)).sum()


def test_a_line_that_fits_badly_is_no_reason_to_skip_the_search():
    table = {"conc": range(1, 7), "correct": [17, 16, 14, 8, 9, 21]}
    fit = tg.glm("correct ~ conc", table, "tetrad", total=30).fit()
    assert_allclose(fit.fittedvalues, [1 / 3] * 5 + [0.7], atol=1e-6)


def test_the_end_of_one_groups_doses_can_be_the_maximum():
    table = pd.DataFrame(product("fm", [1, 2, 4, 8, 16]), columns=["gender", "conc"])
    table["correct"] = [9, 8, 10, 9, 7, 8, 8, 10, 7, 10]
    fit = tg.glm("correct ~ gender + conc", table, "triangle", total=24).fit()
    assert_allclose(fit.fittedvalues, [1 / 3] * 9 + [10 / 24], atol=1e-6)


def test_a_parabola_through_the_last_cells_can_be_the_maximum():
    table = {"conc": range(1, 8), "correct": [11, 12, 13, 14, 14, 17, 14]}
    fit = tg.glm("correct ~ conc + I(conc**2)", table, "duotrio", total=24).fit()
    assert_allclose(24 * fit.fittedvalues, [12, 12, 12, 12, 14, 17, 14], atol=1e-5)


def panel(products, correct):
    rows = np.arange(len(correct))
    labels = {"product": (rows % products).astype(str), "judge": (rows // products).astype(str)}
    return pd.DataFrame(labels).assign(correct=[int(count) for count in correct])


# The best of 40 starts, each of which alternated climbs with a dense scan of every judge.
@pytest.mark.parametrize(
    ("protocol", "products", "total", "correct", "best"),
    [
        (
            "double-triangle",
            4,
            6,
            "110212113001301101012111311012120113000001110100211011112101"
            "101000021101133102001101021232101202100110103210011210101202",
            -129.586377,
        ),
        (
            "duotrio",
            6,
            6,
            "525444444355354542643322543355545534345334532243243443343341"
            "312564352534454331263353624434332242344535633531435335534432",
            -178.594185,
        ),
    ],
    ids=["four products", "six products"],
)
def test_each_judge_is_on_the_best_of_their_own_peaks(protocol, products, total, correct, best):
    fit = tg.glm("correct ~ product + judge", panel(products, correct), protocol, total=total).fit()
    assert fit.llf == pytest.approx(best, abs=1e-5)


@pytest.mark.parametrize("terms", ["product + judge", "judge + half + product", "judge * dose"])
def test_many_judges_fit_alike_in_a_sparse_coding_and_a_dense_one(terms):
    table = panel(5, np.random.default_rng(0).binomial(60, 0.7, 200))
    table = table.assign(dose=table["product"].astype(float), half=table["judge"] < "25")
    sparse, dense = (
        tg.glm(f"correct ~ {terms}".replace("judge", judge), table, "triangle", total=60).fit()
        for judge in ("judge", "C(judge, Helmert)")
    )
    assert_allclose(sparse.fittedvalues, dense.fittedvalues, atol=1e-7)
    assert_allclose(*(tg.anova(fit)["statistic"].sum() for fit in (sparse, dense)), rtol=1e-6)
    assert_allclose(*(fit.get_prediction().se_mean for fit in (sparse, dense)), rtol=1e-5)


@pytest.mark.parametrize("day", [33.1, 34, 36])
def test_a_held_dprime_may_sit_on_a_step(day):
    days, correct = np.array([33, 38, 40, 41, 46]), [20, 13, 14, 12, 12]
    fit = tg.glm("correct ~ days", {"days": days, "correct": correct}, "duotrio", total=20).fit()
    slopes = np.outer([-1, 1], np.geomspace(1e-3, 1e3, 5000)).reshape(-1, 1)
    best = binom.logpmf(correct, 20, tg.DuoTrio().inverse(1 + slopes * (days - day))).sum(axis=1)
    root = tg.estimable(fit, [1, day], beta0=1, conf_int=None)["statistic"].item()
    assert root**2 == pytest.approx(2 * (fit.llf - best.max()), abs=1e-4)


@pytest.mark.parametrize("seed", range(8))
def test_a_parabola_through_the_origin_reaches_the_best_of_a_grid(seed):
    rng, link = np.random.default_rng(seed), tg.DuoTrio()
    x = rng.normal(size=200)
    correct = rng.binomial(1, link.inverse(rng.uniform(1, 3) + rng.normal(0, 0.6) * x))
    fit = tg.glm("correct ~ 0 + x + I(x**2)", {"x": x, "correct": correct}, link).fit()
    angles = np.linspace(0, 2 * np.pi, 90)[:, None]
    eta = np.geomspace(0.3, 30, 15)[:, None, None] * (np.cos(angles) * x + np.sin(angles) * x**2)
    assert fit.llf > np.where(correct, *link.log_probabilities(eta, 0)[0]).sum(axis=2).max()


def test_a_maximum_with_two_cells_barely_across_a_kink():
    table = pd.DataFrame(product("fm", [1, 2, 4, 8, 16]), columns=["gender", "conc"])
    table["correct"] = [12, 9, 7, 11, 7, 12, 20, 21, 15, 17]
    fit = tg.glm("correct ~ gender + conc", table, tg.ThreeAFC(signed=False), total=30).fit()
    assert fit.llf == pytest.approx(-24.283793, abs=1e-5)  # the best of scipy's Nelder–Mead


def test_a_maximum_beyond_the_kinks_of_single_trials():
    x = """-0.509 -0.082 -1.098 -0.155 0.757 1.329 -0.356 0.356 1.366 -0.168 0.918 1.895 -0.706
        0.628 -0.346 0.045 1.2 0.212 0.761 -0.118 0.834 -1.552 -0.501 0.804 0.286 1.274 -0.185
        0.446 -1.779 1.619 0.082 -0.065 0.887 -0.575 -1.567 1.335 0.924 0.071 0.17 -0.824 -1.934
        1.918 0.732 -0.363 0.551 -0.728 1.856 0.742 0.462 -1.372 -0.729 0.417 0.232 -1.215 -0.3
        -1.404 -0.217 -0.162 1.476 -0.637"""
    correct = "110101110100101001011111110110000111011110101110100011111100"
    table = pd.DataFrame({"x": map(float, x.split()), "correct": map(int, correct)})
    link = tg.ThreeAFC(signed=False)
    rival = binom.logpmf(table["correct"], 1, link.inverse(1.053 - 0.549 * table["x"])).sum()
    assert tg.glm("correct ~ x", table, link).fit().llf >= rival


def test_a_limit_takes_in_the_plateau_on_which_one_perfect_cell_runs_off():
    table = pd.DataFrame(product("ABCD", "xy"), columns=["product", "site"])
    table["correct"], table["total"] = [3, 3, 3, 1, 0, 3, 1, 2], [6, 4, 5, 2, 1, 4, 1, 4]
    fit = tg.glm("correct ~ product + site", table, "triangle", total="total").fit()
    plateau = [1 / 2, 1 / 3, 3 / 5, 1 / 3, 1 / 3, 1 / 3, 1, 1 / 2]
    assert binom.logpmf(table["correct"], table["total"], plateau).sum() > fit.llf - 1.92
    assert tg.dprimes(fit, "product").loc["D", "upper"] == np.inf


def test_a_plateau_beyond_a_lesser_maximum_can_be_the_highest():
    table = pd.DataFrame(product("ABC", "xy", [1, 2, 3]), columns=["product", "site", "dose"])
    table["correct"] = list(map(int, "501525142004110504"))
    table["total"] = list(map(int, "522555344144261635"))
    fit = tg.glm("correct ~ product + site + dose", table, "tetrad", total="total").fit()
    eta = table["product"].map({"A": 0, "B": -11.88, "C": -9.63}) + 1.23 * (table["site"] == "y")
    rival = tg.Tetrad().inverse(eta + 21.91 - 11.26 * table["dose"])
    assert fit.llf > binom.logpmf(table["correct"], table["total"], rival).sum() - 1e-6


@pytest.mark.parametrize("seed", [0, 155])
def test_a_null_can_be_met_on_a_plateau_with_the_opposite_trend(seed):
    table = pd.DataFrame(product("ABC", "xy", [1, 2, 3]), columns=["product", "site", "dose"])
    table["correct"] = list(map(int, "100122110022202131"))
    table["total"] = list(map(int, "255254431565425161"))
    rates = np.full(18, 1 / 3)
    rates[[5, 11, 14, 16, 17]] = 4 / 9, 4 / 9, 2 / 5, 1 / 2, 1
    plateau = binom.logpmf(table["correct"], table["total"], rates).sum()
    shuffled = table.sample(frac=1, random_state=seed)
    fit = tg.glm("correct ~ C(product, Sum) + site + dose", shuffled, "tetrad", total="total")
    fit = fit.fit(small_sample=False)
    root = tg.estimable(fit, "A - B", factor="product", conf_int=None)["statistic"].item()
    assert root**2 == pytest.approx(2 * (fit.llf - plateau), abs=1e-4)


def test_a_limit_takes_in_a_steep_fall_beside_a_perfect_product():
    table = pd.DataFrame(product("ABC", [1, 2, 4, 8]), columns=["product", "dose"])
    table["correct"] = list(map(int, "611321134320"))
    table["total"] = list(map(int, "611321145541"))
    fit = tg.glm("correct ~ product + dose", table, "duotrio", total="total").fit()
    eta = table["product"].map({"A": 30, "B": 4.07, "C": 4.15}) - 1.31 * table["dose"]
    rival = binom.logpmf(table["correct"], table["total"], tg.DuoTrio().inverse(eta)).sum()
    test = tg.estimable(fit, "B - C", factor="product", beta0=-0.08).iloc[0]
    assert test["statistic"] ** 2 < 2 * (fit.llf - rival)
    assert test["lower"] < -0.08


def best_ramp(x, correct, total, link, feet):
    """The highest log-likelihood on a grid of ramps that leave the floor at `feet`."""
    slopes = np.outer([-1, 1], np.geomspace(0.3, 8, 25)).reshape(-1, 1, 1)
    return binom.logpmf(correct, total, link.inverse(slopes * (x - feet[:, None]))).sum(-1).max()


@pytest.mark.parametrize(("rows", "total"), [(2000, 1), (90, 10)])
@pytest.mark.parametrize("long_tail", [False, True])
def test_a_line_through_a_u_gives_one_side_up(rows, total, long_tail):
    rng, link = np.random.default_rng(3), tg.Triangle()
    scores = rng.normal(size=rows)
    x = np.exp(scores) - 1 if long_tail else scores
    correct = rng.binomial(total, link.inverse(3 * (np.abs(scores) - 0.6)))
    fit = tg.glm("correct ~ x", {"x": x, "correct": correct}, link, total=total).fit()
    assert fit.llf >= best_ramp(x, correct, total, link, np.linspace(-1, 1, 9))


@pytest.mark.parametrize("seed", [11, 14, 30, 33])
def test_a_line_through_the_origin_takes_the_better_side_of_a_v(seed):
    rng, link = np.random.default_rng(seed), tg.Tetrad()
    x = rng.normal(size=90)
    correct = rng.binomial(10, link.inverse(2 * np.abs(x)))
    fit = tg.glm("correct ~ 0 + x", {"x": x, "correct": correct}, link, total=10).fit()
    assert fit.llf >= best_ramp(x, correct, 10, link, np.zeros(1))


def test_perfect_cells_do_not_hide_a_rival_among_the_others():
    table = pd.DataFrame(product("ABCD", [1, 2, 4]), columns=["product", "conc"])
    table["correct"] = [4, 4, 4, 4, 1, 2, 2, 3, 3, 4, 4, 4]
    fit = tg.glm("correct ~ product + conc", table, "tetrad", total=4).fit()
    # As the slope falls without end, each product can be perfect, then free, then at chance.
    rates = [1, 1, 1, 1, 1 / 3, 1 / 3, 1 / 2, 1 / 3, 1 / 3, 1, 1, 1]
    assert fit.llf == pytest.approx(binom.logpmf(table["correct"], 4, rates).sum(), abs=1e-6)
