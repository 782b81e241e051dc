"""Single tests."""

import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import reference

import thurstone_glm as tg
from thurstone_glm.inference.binomial import STATISTICS

FIGURES = ("dprime", "se", "lower", "upper", "pvalue")


@pytest.mark.parametrize("case", reference("sensr")["discrim"])
def test_sensr(case):
    options = {name: case[name] for name in ("statistic", "test", "dprime0")}
    result = tg.discrim(case["correct"], case["total"], case["protocol"], signed=False, **options)
    for name in FIGURES:
        if case[name] is not None:
            assert getattr(result, name) == pytest.approx(case[name], abs=1e-3)
    assert result.pvalue == pytest.approx(case["pvalue"], rel=1e-3, abs=1e-15)


@pytest.mark.parametrize(
    ("protocol", "correct", "dprime", "variance"),
    [
        ("2afc", 76, 0.9989, 0.037748),
        ("3afc", 64, 1.0218, 0.027862),
        ("triangle", 42, 1.0125, 0.0985),
        ("duotrio", 58, 0.9831, 0.1140),
        ("tetrad", 49, 0.9863, 0.032627),
        ("specified-tetrad", 46, 0.9926, 0.02123),
    ],
)
def test_bi_and_kuesten(protocol, correct, dprime, variance):
    result = tg.discrim(correct, 100, protocol)
    assert_allclose([result.dprime, result.se**2], [dprime, variance], atol=1e-4)


def test_brockhoff():
    result = tg.discrim(10, 15, "3afc")
    assert_allclose([result.dprime, result.se], [1.115907, 0.435915], atol=2e-5)
    assert_allclose(result.pvalue, 0.008504271, rtol=1e-7)


def test_a_tiny_pvalue_is_not_zero():
    assert_allclose(tg.discrim(190, 200, "triangle").pvalue, 8.887e-77, rtol=1e-4)


def test_likelihood_intervals_at_chance_and_at_all_correct():
    result = tg.discrim([5, 8, 15, 22, 30], 30, "triangle", statistic="likelihood")
    assert_allclose(result.dprime, [0, 0, 1.466263, 2.696217, np.inf], atol=1e-6)
    assert_allclose(result.lower, [0, 0, 0, 1.774828, 4.5708], atol=1e-6)
    assert_allclose(result.upper, [0.925458, 1.216002, 2.357227, 3.687533, np.inf], atol=1e-6)
    assert_array_equal(np.isnan(result.se), [True, True, False, False, True])
    assert_array_equal(result.pvalue[:2], 1)


@pytest.mark.parametrize(("statistic", "method"), [("exact", "exact"), ("score", "wilson")])
@pytest.mark.parametrize("correct", [0, 1, 9, 20])
def test_intervals_against_scipy(statistic, method, correct):
    result = tg.discrim(correct, 20, "2afc", statistic=statistic, conf_int=0.9)
    expected = stats.binomtest(correct, 20).proportion_ci(0.9, method)
    assert_allclose(result.scales().loc["pc", ["lower", "upper"]], expected, atol=1e-10)


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize("protocol", ["triangle", "2afc", "hexad"])
@pytest.mark.parametrize("options", [{}, {"pd0": 0.9}, {"test": "similarity", "dprime0": 1.5}])
def test_every_count(statistic, protocol, options):
    total, correct = (values[1:] for values in np.tril_indices(41))
    result = tg.discrim(correct, total, protocol, statistic=statistic, **options)
    assert_array_equal(result.significant, result.pvalue <= 0.05)
    assert ((result.lower <= result.dprime) & (result.dprime <= result.upper)).all()
    assert ((result.lower < np.inf) & (result.upper > -np.inf)).all()
    single = tg.discrim(correct[500], total[500], protocol, statistic=statistic, **options)
    pd.testing.assert_series_equal(
        single.to_frame().iloc[0], result.to_frame().iloc[500], check_names=False
    )


@pytest.mark.parametrize("statistic", STATISTICS)
@pytest.mark.parametrize(("correct", "total"), [(25, 40), (999, 1000), (5 * 10**7, 10**8)])
def test_limits_are_where_the_test_turns(statistic, correct, total):
    result = tg.discrim(correct, total, "triangle", statistic=statistic)
    again = tg.discrim(correct, total, "triangle", statistic=statistic, dprime0=result.lower)
    assert_allclose(again.pvalue, 0.025, rtol=1e-6)


def test_signed_protocols_go_below_zero():
    assert_allclose(tg.discrim(5, 15, "2afc").dprime, -0.6091404, atol=2e-5)
    floored = tg.discrim(5, 15, "2afc", signed=False)
    assert (floored.dprime, floored.pc, floored.pd, floored.lower) == (0, 0.5, 0, 0)


def test_the_limit_on_any_scale_and_broadcasting():
    limits = tg.rescale("tetrad", dprime=[0.5, 1, 1.5])
    results = [
        tg.discrim([[20], [25]], 60, "tetrad", test="similarity", **{f"{scale}0": limits[scale]})
        for scale in limits
    ]
    expected = stats.binom.cdf([[20], [25]], 60, limits.pc)
    for result in results:
        assert_allclose(result.pvalue, expected)
        assert result.to_frame().pvalue[1, 2] == result.pvalue[1, 2]


def test_labels_and_pickling():
    correct = pd.Series([10, 14], index=["<a>", "b"], dtype="Int64")
    result = pickle.loads(pickle.dumps(tg.discrim(correct, 24, "triangle")))
    assert list(result.to_frame().index) == ["<a>", "b"]
    assert "&lt;a&gt;" in result._repr_html_()
    assert tg.discrim([], [], "triangle").to_frame().empty


@pytest.mark.parametrize(
    ("result", "phrases"),
    [
        (tg.discrim(13, 24, "triangle"), ["are different at the 5%", "critical count is 13"]),
        (tg.discrim(12, 24, "triangle"), ["not shown to be different", "at least"]),
        (tg.discrim(4, 4, "triangle", alpha=0.01), ["1% level", "no result could"]),
        (tg.discrim(20, 60, "triangle", test="similarity", pd0=0.3), ["are similar", "at most"]),
        (tg.discrim(5, 60, "2afc", test="similarity", dprime0=1), ["other direction"]),
        (tg.discrim([12, 13], 24, "triangle"), ["1 of 2 tests show a difference"]),
    ],
    ids=lambda _: "",
)
def test_verdicts(result, phrases):
    assert all(phrase in str(result) for phrase in phrases)


@pytest.mark.parametrize(
    ("arguments", "options", "message"),
    [
        ((11, 10), {}, "more than total"),
        (([1, 11], 10), {}, "position 1"),
        ((-1, 10), {}, "negative"),
        ((0.5, 10), {}, "fractional"),
        ((0, 0), {}, "total must be at least 1"),
        (([1, 2], [5, 5, 5]), {}, "do not broadcast"),
        ((pd.Series([1, 2]), pd.Series([5, 6], [1, 0])), {}, "different indexes"),
        ((5, 10), {"test": "similarity"}, "needs a limit"),
        ((5, 10), {"dprime0": 1, "pd0": 0.2}, "exactly one"),
        ((5, 10), {"pd0": 30}, "not a percentage"),
        ((5, 10), {"pd0": 1}, "between 0 and 1"),
        ((5, 10), {"pc0": 0.2}, "at least chance"),
        ((5, 10), {"dprime0": np.nan}, "dprime0 must"),
        ((5, 10), {"statistic": "exakt"}, "Did you mean 'exact'"),
        ((5, 10), {"conf_int": 95}, "conf_int"),
        ((5, 10), {"protocol": "anota"}, "tg.anota"),
    ],
)
def test_bad_input(arguments, options, message):
    with pytest.raises(ValueError, match=message):
        tg.discrim(*arguments, **{"protocol": "triangle"} | options)


def test_a_large_difference_the_other_way_is_not_called_similar():
    assert "are similar" in tg.discrim(50, 100, "2afc", test="similarity", dprime0=1).verdict
    reversed_result = tg.discrim(5, 100, "2afc", test="similarity", dprime0=1)
    assert "not shown to be similar" in reversed_result.verdict


@pytest.mark.parametrize(
    "analyse",
    [
        lambda k, **test: tg.discrim(k, 100, "2afc", **test),
        lambda k, **test: tg.discrim([50, k], 100, "2afc", **test),
        lambda k, **test: tg.anota(k, 100, 50, 100, **test),
        lambda k, **test: tg.compare([k, k], 100, "2afc", **test),
    ],
)
def test_every_one_sided_verdict_of_similarity_looks_below_zero(analyse):
    near, far = (analyse(k, test="similarity", dprime0=1).verdict for k in (50, 5))
    assert "are similar" in near or "2 of 2 tests show similarity" in near
    assert "other direction" in far
    assert "are similar" not in far


def test_power_for_similarity_is_the_chance_of_a_significant_result():
    test = {"test": "similarity", "dprime0": 1}
    counts = np.arange(21)
    significant = tg.discrim(counts, 20, "2afc", **test).significant
    chances = stats.binom.pmf(counts, 20, 0.5)
    power = tg.power("2afc", 20, dprime=0, **test)
    assert chances @ significant == pytest.approx(power)
    similar = ["are similar" in tg.discrim(k, 20, "2afc", **test).verdict for k in counts]
    assert chances @ similar == pytest.approx(2 * power - 1)


def test_the_summary_is_text_that_a_notebook_shows_as_printed():
    result = tg.discrim(10, 15, "triangle")
    assert isinstance(result.summary(), str)
    assert repr(result.summary()) == str(result) == repr(result)
    assert isinstance(result.link, tg.Triangle)


def test_labels_that_contradict_the_positions_are_refused():
    ab, ba = pd.Series([10, 4], ["a", "b"]), pd.Series([0.1, 0.5], ["b", "a"])
    table = pd.DataFrame({"x": ab, "y": [3, 9]})
    for call in (
        lambda: tg.discrim(ab, 30, "triangle", pd0=ba),
        lambda: tg.discrim(table, ab + 20, "triangle"),
        lambda: tg.power("triangle", ab, pd=ba),
        lambda: tg.critical_count("triangle", ab, pd0=ba),
        lambda: tg.detectable_dprime("triangle", ab, pd0=ba),
        lambda: tg.sample_size("triangle", dprime=ab, pd0=ba),
        lambda: tg.rescale("triangle", dprime=ab, se=ba),
    ):
        with pytest.raises(ValueError, match="paired by position"):
            call()
    found = tg.discrim(table, (ab + 20).to_frame(), "triangle").to_frame()
    assert found.loc[("b", "y"), ["correct", "total"]].tolist() == [9, 24]


def test_a_count_far_below_chance_is_doubted():
    similarity = {"test": "similarity", "dprime0": 1}
    assert "check how they are coded" in tg.discrim(3, 60, "triangle", **similarity).verdict
    assert "coded" not in tg.discrim(14, 60, "triangle", **similarity).verdict
    assert "coded" not in tg.discrim(3, 60, "2afc").verdict
