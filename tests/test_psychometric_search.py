"""Remote maxima of simulated curves, and many curves. The bounds are a general optimiser's."""

import numpy as np
import pandas as pd
import pytest
from scipy import optimize, special, stats

import thurstone_glm as tg
from thurstone_glm.models.psychometric import search

pytestmark = pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
EACH = "0 + C(dose)"


def fitted(levels, correct, total, sigmoid, **options):
    """Curves on a ratio scale, a dose each, at these log levels."""
    dose, place = np.divmod(np.arange(len(correct)), len(levels))
    data = pd.DataFrame({"x": np.exp(levels)[place], "dose": dose, "y": list(map(int, correct))})
    return tg.psychometric("y ~ x", data, sigmoid, total=total, **options).fit(small_sample=False)


def numbers(text):
    return np.array(text.split(), dtype=float)


def test_an_interval_takes_in_steps_with_the_opposite_trend():
    levels = numbers("""-0.302 -1.023 -1.59 -0.902 -0.123 2.3 -0.239 1.485 -1.423 0.218 1.147 -0.736
        1.613 -2.828 -0.612 -1.369 1.322 -0.394 2.736 0.299 -2.543 -0.966 -0.227 0.314 -1.555 0.845
        1.758 0.268 3.838 -1.829 -0.669 -0.07 0.535 1.598 -0.737 -2.016 0.946 0.683 -1.199 0.273""")
    correct = (
        "110111110101101111110111111110111110111101111101111111101111"
        "001111011111110110011111111110111010101111111111111011110101"
    )
    fit = fitted(levels, correct, 1, "quick", location="dose", guess=0.5, lapse="1")
    assert np.log(fit.pse().lower[1]) < -1.85  # the maxima near the fit reach only -0.3


def test_a_jnd_takes_in_a_maximum_with_two_steps_on_levels():
    correct = [0, 3, 8, 10, 10, 10, 0, 1, 10, 10, 10, 10, 0, 4, 9, 10, 10, 10, 0, 0, 1, 10, 10, 10]
    options = {"location": "dose", "slope": EACH, "lapse": 0.02}
    table = fitted(np.arange(-2.5, 3), correct, 10, "weibull", **options).jnd(conf_int=0.99)
    assert table.lower[1] / table.jnd[1] == pytest.approx(0.272, abs=3e-3)  # or else 0.408


def test_finds_steps_above_a_high_guess_rate():
    levels = numbers("""1.007 0.778 -1.101 0.229 -0.385 0.703 0.285 -0.643 1.891 2.26 0.336 -1.435
        1.62 -0.192 -0.55 0.332 -0.273 -0.788 -0.605 -2.528 1.495 -1.127 0.552 1.179 4.98 -0.369
        -0.142 0.525 0.523 1.599 0.146 0.949 0.958 -0.662 -0.412 1.628 0.427 -1.494 -0.209 0.344""")
    correct = "11010111110011111100101110110111100100011111110111111111100010111011110110111001"
    fit = fitted(levels, correct, 1, "quick", location=EACH, guess="1", lapse="1")
    assert fit.llf > -31.1  # the smooth maximum is -32.0


def test_a_slope_is_tested_against_flat_curves_with_the_location_s_trend():
    correct = np.array([8, 9, 12, 13, 6, 9, 9, 12, 6, 5, 9, 10])
    fit = fitted(np.arange(4.0), correct, 20, "weibull", location="dose")

    def loss(line):
        heights = -np.expm1(-np.exp(line[0] + line[1] * np.repeat([0, 1, 2], 4)))
        return -stats.binom.logpmf(correct, 20, heights).sum()

    lost = 2 * (fit.llf + optimize.minimize(loss, [0, 0]).fun)
    assert fit.pvalues["slope"] == pytest.approx(stats.chi2.sf(lost, 1), rel=1e-4)


def test_a_location_that_rules_out_the_answers_is_rejected_quietly():
    data = {"x": 1000 + np.arange(5.0), "y": [10, 9, 6, 2, 1]}
    fit = tg.psychometric("y ~ x", data, "logquick", slope=-0.4, lapse="1", total=10).fit()
    assert fit.pvalues["location"] < 1e-100


@pytest.mark.parametrize("slope", ["1", EACH])
@pytest.mark.parametrize("sigmoid", ["logistic", "weibull"])
def test_climbing_what_curves_share_reaches_the_whole_model_s_maximum(sigmoid, slope, monkeypatch):
    rng, levels = np.random.default_rng(5), np.linspace(-1, 1, 7)
    rise = special.expit(4 * (levels - rng.normal(0, 0.2, (16, 1))))
    arguments = levels, rng.binomial(80, 0.25 + 0.7 * rise).ravel(), 80, sigmoid
    options = {"location": EACH, "slope": slope, "guess": "1", "lapse": "C(dose % 2)"}
    whole = fitted(*arguments, **options)
    monkeypatch.setattr(search, "_MANY_CURVES", 16)
    apart = fitted(*arguments, **options)
    assert apart.converged and apart.llf == pytest.approx(whole.llf, abs=1e-6)
    pd.testing.assert_frame_equal(apart.curves(), whole.curves(), atol=1e-4)
    first = tg.bootstrap(apart, n_boot=3, rng=1, progress=False)
    assert first.failed == 0
    monkeypatch.undo()
    second = tg.bootstrap(whole, n_boot=3, rng=1, progress=False)
    pd.testing.assert_frame_equal(first.draws, second.draws, atol=1e-3)


def test_an_interval_takes_in_steps_that_share_a_slope():
    correct = [3, 1, 5, 5, 9, 9, 9, 2, 1, 5, 6, 6, 9, 7, 3, 4, 4, 5, 9, 8, 10, 2, 1, 8, 8, 7, 8, 8]
    data = {
        "x": np.tile(np.linspace(-2.5, 2.5, 7), 4),
        "dose": np.repeat(range(4), 7),
        "y": correct,
    }
    model = tg.psychometric("y ~ x", data, location=EACH, lapse="1", symmetric=True, total=10)
    assert model.fit(small_sample=False).threshold(0.567).lower[3] < -1.6


def test_a_smaller_model_is_tried_with_steps_on_other_levels():
    correct = [103, 133, 198, *[200] * 3, 96, 108, 121, *[200] * 3, 111, 166, *[200] * 4]
    data = {"x": np.tile(np.arange(-2.5, 3), 3), "dose": np.repeat(range(3), 6), "y": correct}
    fit = tg.psychometric("y ~ x", data, "logquick", "1", EACH, "1", "1", total=200).fit()
    assert fit.llf > -77.16  # on the nearest level it is -80.05


def test_steps_on_a_shared_level_converge():
    correct = "1302555555" + "4242155555" + "3123445555" + "2233455555"
    fit = fitted(np.linspace(-2.5, 2.5, 10), correct, 5, "quick", slope=EACH, guess=0.5)
    assert fit.converged and fit.llf > -30.169


def test_a_curve_that_may_be_flat_has_the_pse_of_its_shared_location():
    correct = numbers("""6 8 7 5 6 9 7 8 10 8 8 4 8 4 8 10 5 8 9 9 10 10
        4 4 7 6 4 5 7 8 6 10 9 6 6 5 4 3 3 8 10 10 9 10""")
    data = {
        "x": np.tile(np.linspace(-2.5, 2.5, 11), 4),
        "dose": np.repeat(range(4), 11),
        "y": correct,
    }
    model = tg.psychometric("y ~ x", data, "hyperbolic_secant", "1", EACH, 0.5, 0.06, total=10)
    limits = model.fit(small_sample=False).pse(conf_int=0.99)[["lower", "upper"]]
    assert limits.to_numpy() == pytest.approx(np.tile([0, 0.8334], (4, 1)), abs=2e-3)


def test_a_limit_reaches_the_edge_of_a_remote_set_of_steps():
    correct = "53452351231" + "55554342401" + "45443221201" + "54543234411"
    data = {"x": np.tile(np.linspace(-2.5, 2.5, 11), 4), "dose": np.repeat(range(4), 11)}
    data["y"] = list(map(int, correct))
    model = tg.psychometric("y ~ x", data, location=EACH, guess=0.25, lapse="1", total=5)
    assert model.fit(small_sample=False).threshold(0.7, conf_int=0.99).upper[0] > 0.999


def test_a_nearly_flat_curve_widens_the_lapse_s_interval():
    fit = fitted(np.linspace(-2.5, 2.5, 5), "32552", 5, "weibull", guess=0.5, lapse="1")
    assert fit.profile_conf_int().lower["lapse"] < 0.01  # steps alone stop at 0.054


def test_a_threshold_takes_in_a_gentle_curve_beside_the_step_that_pins_its_location():
    correct = numbers("""189 190 190 182 140 114 108 105 97 107 97 189 184 180 190 183 146 124 119
        107 97 99 191 187 180 157 117 97 107 109 94 106 91""")
    options = {"slope": EACH, "guess": "1", "lapse": EACH}
    fit = fitted(np.linspace(-2.5, 2.5, 11), correct, 200, "weibull", **options)
    assert np.log(fit.threshold(0.744, conf_int=0.99).lower[2]) < -0.77  # the near branch: -0.61


def test_the_jnd_of_a_step_takes_in_a_gentle_curve():
    correct = [22, 23, 17, 35, 40, 40, 21, 13, 29, 37, 40, 37]
    data = {"x": np.tile(np.arange(-2.5, 3), 2), "dose": np.repeat([0, 1], 6), "y": correct}
    model = tg.psychometric("y ~ x", data, "gumbel", EACH, EACH, 0.5, "1", total=40)
    assert model.fit(small_sample=False).jnd().upper[0] > 0.4625  # the near branch: 0.4554


def test_the_limit_of_a_step_s_lapse_agrees_with_a_fit_at_that_lapse():
    fit = fitted(np.linspace(-2.5, 2.5, 10), "3554455455", 5, "quick", guess=0.5, lapse="1")
    upper = fit.profile_conf_int().upper["lapse"]
    held = fitted(np.linspace(-2.5, 2.5, 10), "3554455455", 5, "quick", guess=0.5, lapse=upper)
    assert 2 * (fit.llf - held.llf) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=0.02)


def test_the_pse_of_a_fixed_location_is_that_location():
    fit = tg.Psychometric([1, 3, 6, 9], range(4), "hyperbolic_secant", 0.1, total=10).fit()
    assert fit.pse().iloc[0].tolist() == [0.1, 0, 0.1, 0.1]


@pytest.mark.parametrize("count", [20, 110])
def test_no_fixed_lapse_suits_many_sparse_curves_better(count):
    rng, levels = np.random.default_rng(count), np.linspace(-2.5, 2.5, 9)
    rise = special.expit(3 * (levels - rng.normal(0, 0.5, (count, 1))))
    arguments = levels, rng.binomial(8, 0.25 + 0.7 * rise).ravel(), 8, "weibull"
    options = {"location": EACH, "slope": EACH, "guess": 0.25}
    fit = fitted(*arguments, lapse="1", **options)
    lapses = fit.params["lapse"] * np.array([0.5, 0.8, 1, 1.2, 2])
    best = max(fitted(*arguments, lapse=lapse, **options).llf for lapse in lapses)
    assert fit.converged and fit.llf == pytest.approx(best, abs=1e-5)


def test_many_curves_that_share_a_location_may_step_on_a_level():
    rng, levels = np.random.default_rng(6), np.linspace(-2.5, 2.5, 9)
    correct = rng.binomial(8, 0.25 + 0.73 * special.expit(2.5 * np.tile(levels - 0.1, 16)))
    options = {"slope": EACH, "guess": 0.25, "lapse": EACH}
    assert fitted(levels, correct, 8, "quick", **options).llf > -181.45  # beside it, -181.50


def test_a_step_that_is_no_match_for_the_fit_may_lie_within_a_wide_interval():
    levels = np.r_[-28, -27, -23:-18, -17, -15, -12:15, 17:20, 23:26] / 10
    correct = np.array(list("000000000000001100000010000011212123211211"), dtype=int)
    wrong = np.array(list("111121113111124232623523363351120100001000"), dtype=int)
    data = {"x": levels, "correct": correct, "wrong": wrong}
    model = tg.psychometric("correct + wrong ~ x", data, "gumbel", lapse="1", symmetric=True)
    fit = model.fit(small_sample=False)
    # A step through the level 0.8, where one answer in two was correct.
    rates = np.select([levels < 0.79, levels > 0.81], [0.09, 0.91], 0.5)
    step = stats.binom.logpmf(correct, correct + wrong, rates).sum()
    assert 2 * (fit.llf - step) < stats.chi2.ppf(0.99, 1)
    assert fit.jnd(conf_int=0.99)["lower"].item() == 0


def test_a_threshold_takes_in_a_nearly_flat_curve_beside_steps_that_share_its_location():
    levels = numbers("""0.842 -0.138 0.344 -0.971 1.092 2.471 -0.405 -1.953 1.115 -0.225 -0.013
        0.343 -0.101 0.429 -0.119 1.045 2.847 -0.008 -0.802 -1.815 0.292 0.633 -0.553 0.739 0.412
        -0.384 -0.848 0.11 -1.015 0.012 0.294 -0.326 1.457 -0.674 -1.405 0.207 -0.042 1.156 0.435
        -2.565""")
    correct = (
        "11111111101101011101111101111111110111111111111011110100110111011001001111111110"
        "11101110101111111110111110101110101111101110111011111111111111111101111000111101"
    )
    fit = fitted(levels, correct, 1, "weibull", slope=EACH, guess=0.5, lapse=0.06)
    assert fit.threshold(0.764).lower[3] == 0  # the near branch stops at 0.026


def test_a_step_that_only_just_fits_ends_the_interval_at_the_next_level():
    levels = 0.723240931462784 * np.linspace(-2.5, 2.5, 11)
    correct = [3, 1, 0, 5, 6, 10, 10, 10, 10, 8, 9]
    model = tg.Psychometric(correct, levels, "logquick", guess=0.25, lapse="1", total=10)
    upper = model.fit(small_sample=False).threshold(0.67, conf_int=0.99).upper.item()
    assert upper == pytest.approx(0, abs=0.01)


@pytest.mark.parametrize("location", [1e-5, 1e-6, 1e-7])
def test_a_level_just_beside_a_fixed_location_is_fitted_quietly(location):
    fit = tg.Psychometric([0, 0, 3, 10, 10], range(-2, 3), location=location, total=10).fit()
    assert fit.params["slope"] == pytest.approx(-special.logit(0.3) / location, rel=1e-3)


def test_two_steps_on_a_trend_land_in_their_gaps_at_once():
    levels = numbers("""2.199 -0.765 1.192 -0.438 0.07 0.708 -0.14 2.075 0.592 -0.385 1.036 -0.401
        -0.154 -0.735 -1.224 0.018 -2.063 1.048 0.424 2.001 -1.081 -0.306 1.814 -0.467 0.064 -1.799
        0.176 0.151 3.017 -0.109 -0.58 0.41 0.4 -2.869 -0.384 -0.745 0.886 -1.684 0.914 -2.488 -1.07
        1.25 -0.545 0.432 -1.042 -2.684 0.254 1.436 -2.407 -0.59 -2.239 0.699 0.381 -0.517 0.357
        1.497 -1.874 -2.392 0.647 -0.021 2.473 2.815 0.665 2.085 0.016 -0.146 1.415 1.676 -0.012
        -0.027 0.884 0.402 0.394 -0.61 0.889 -0.633 2.064 -1.697 -1.012 -0.581 -0.859 0.009 -2.173
        0.301 2.686 2.327 0.562 -0.224 -0.92 1.685 0.866 1.675 -0.509 0.857 2.343 -0.196 -0.102
        -0.894 0.597 0.289""")
    correct = (
        "11110110111110001111010111111101100110100101101101001001111111111111111111111001"
        "01110110010111101011111111111111101110101111101110001110110111011111001110011110"
        "11111111111000111110111101111111111111111110111011111011101111111101111110110110"
        "00110110010100111001111111111101111110110111111111111110111111110111110011110111"
        "11110111111110101010101001111111111111110101110111111111111101101100100111011110"
    )
    data = {"x": np.tile(levels, 4), "dose": np.repeat(range(4), 100), "y": [*map(int, correct)]}
    model = tg.psychometric("y ~ x", data, location="dose", slope=EACH, guess=0.5, lapse="1")
    assert model.fit().llf > -204.119
