import pickle

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats
from support import reference

import thurstone_glm as tg

MIXED = [45, 43, 54, 38], [55, 85, 66, 80], ["3afc", "triangle"] * 2


@pytest.mark.parametrize("case", reference("sensr")["compare"])
def test_matches_sensr(case):
    result = tg.compare(case["correct"], case["total"], case["protocol"])
    expected = [case[name] for name in ("common_dprime", "statistic", "pvalue")]
    assert_allclose([result.dprime, result.statistic, result.pvalue], expected, atol=1e-5)


def test_follow_up_matches_sensr():
    result = tg.compare(*MIXED, dprime0=1.4)
    assert_allclose([result.se, result.dprime_pvalue], [0.1282, 0.05595], atol=5e-5)
    pvalues = [0.5214, 1, 0.2965, 0.5045, 0.6917, 0.2782]
    assert_allclose(result.pairwise(adjust=None)["pvalue"], pvalues, atol=5e-5)
    assert tg.estimable(result, [1, -1, 0, 0])["pvalue"].item() == pytest.approx(0.5214, abs=5e-5)


@pytest.mark.parametrize("protocol", ["triangle", "2afc"])
@pytest.mark.parametrize("correct", [[8, 15, 30], [0, 5, 10], [30, 30, 30], [0, 0, 0], [22, 15, 8]])
def test_one_protocol_is_the_glm(correct, protocol):
    result = tg.compare(pd.Series(correct, list("ABC")), 30, protocol)
    data = {"correct": correct, "study": list("ABC")}
    one, each = (tg.glm(f"correct ~ {t}", data, protocol, total=30).fit() for t in ("1", "study"))
    common = [result.dprime, result.se, result.lower, result.upper]
    assert_allclose(common, tg.dprimes(one).iloc[0, :4], atol=1e-5)
    assert result.statistic == pytest.approx(2 * (each.llf - one.llf), abs=1e-7)
    assert_allclose(result.studies().iloc[:, 3:], tg.dprimes(each).iloc[:, :4], atol=1e-5)
    for options in ({}, {"control": "B", "adjust": "bonferroni"}):
        expected = tg.pairwise(each, "study", **options)
        pd.testing.assert_frame_equal(result.pairwise(**options), expected, atol=1e-4)
    assert result.letters().tolist() == tg.letters(each, "study")["letters"].tolist()


def test_the_common_dprime_is_the_global_maximum():
    rng, grid = np.random.default_rng(0), np.linspace(0, 8, 1601)
    for _ in range(40):
        protocols = ["triangle", *rng.choice(["2afc", "duotrio", "tetrad", "hexad", "3afc"], 2)]
        total = rng.choice([5, 30, 300], 3)
        correct = rng.binomial(total, rng.uniform(0.1, 0.9, 3))
        result = tg.compare(correct, total, protocols)
        pc = np.array([tg.link(name).inverse([result.dprime, *grid]) for name in protocols])
        values = stats.binom.logpmf(correct, total, pc.T).sum(axis=1)
        assert values[0] >= values.max() - 1e-8
        inside = grid[values[1:] > values[0] - stats.chi2.ppf(0.95, 1) / 2]
        assert_allclose([result.lower, result.upper], inside[[0, -1]], atol=0.006)
        assert result.pairwise()["pvalue"].between(0, 1).all()


def test_signs():
    studies = [5, 8], 30, ["2afc", "triangle"]
    signed, floored = tg.compare(*studies), tg.compare(*studies, signed=False)
    assert signed.dprime == floored.dprime == floored.statistic == 0
    assert signed.dprime_pvalue == 1
    assert signed.studies()["dprime"].iloc[0] < 0 < signed.statistic
    assert tg.compare([5, 4], 30, ["2afc", "3afc"]).dprime < 0


def test_prints_and_pickles():
    result = pickle.loads(pickle.dumps(tg.compare(*MIXED, labels=["<a>", "b", "c", "d"])))
    assert "not shown to differ" in result.verdict
    assert "<a>" not in result._repr_html_()
    assert "pairwise()" in str(tg.compare([8, 15, 30], 30, "triangle"))


@pytest.mark.parametrize(
    ("arguments", "message"),
    [
        (([5], 10, "triangle"), "two or more"),
        (([5, 12], 10, "triangle"), "in study 2"),
        (([5, 6], [10, 10, 10], "triangle"), "total needs"),
        (([5, 6], 10, ["triangle"] * 3), "protocol needs"),
        (([5, 6], 10, ["triangle", "anota"]), "tg.anota"),
    ],
)
def test_refusals(arguments, message):
    with pytest.raises(ValueError, match=message):
        tg.compare(*arguments)


def test_other_tests_of_equality_match_sensr():
    result = tg.compare([45, 43, 22], [55, 85, 60], ["3afc", "triangle", "tetrad"])
    expected = [[13.94336, 2, 0.0009380753], [13.4694, 2, 0.001188934], [7.336162, 2, 0.02552541]]
    assert_allclose(result.tests(), expected, rtol=1e-4)
    error = (result.studies()["se"] ** -2).sum() ** -0.5
    assert_allclose(result.weighted_average(), [1.419277, error], rtol=1e-5)


def test_studies_below_chance_do_not_differ():
    table = tg.compare([0, 5], 30, "triangle").tests()
    assert_allclose(table["statistic"], [0, 0, np.nan], atol=1e-9)


def test_each_study_against_the_others():
    correct = np.array([14, 18, 30])
    table = tg.compare(correct, 30, "triangle").against_others(adjust=None)
    for own, row in zip(correct, table.itertuples(), strict=True):
        rest = correct.sum() - own
        apart = stats.binom.logpmf([own, rest], [30, 60], [own / 30, rest / 60]).sum()
        lost = 2 * (apart - stats.binom.logpmf([own, rest], [30, 60], correct.mean() / 30).sum())
        assert row.statistic == pytest.approx(np.sign(2 * own - rest) * np.sqrt(lost))
        assert row.pvalue == pytest.approx(stats.chi2.sf(lost, 1))
        assert row.others == pytest.approx(tg.discrim(rest, 60, "triangle").dprime)
    pair = tg.compare([14, 22], 30, "2afc")
    assert_allclose(pair.against_others(adjust=None)["pvalue"], pair.pvalue)


@pytest.mark.parametrize("correct", [[30, 27], [30, 29, 25]])
def test_few_wrong_answers_are_judged_as_in_the_glm(correct):
    result = tg.compare(correct, 30, "3afc")
    data = {"correct": correct, "study": list("ABC")[: len(correct)]}
    expected = tg.anova(tg.glm("correct ~ study", data, "3afc", total=30).fit())["pvalue"].item()
    assert result.pvalue == result.tests()["pvalue"].iloc[0] == pytest.approx(expected)
    assert result.pvalue > stats.chi2.sf(result.statistic, result.df)
    if len(correct) == 2:
        assert_allclose(result.against_others(adjust=None)["pvalue"], expected)
        assert [result.letters(alpha=alpha).nunique() for alpha in (0.05, 0.2)] == [1, 2]


def test_a_pairs_interval_does_not_depend_on_a_third_study():
    protocols = ["twofive", "double-2afc", "triangle"]
    three, two = (tg.compare([3, 9, 3][:n], 10, protocols[:n]) for n in (3, 2))
    limits = [
        one.pairwise(control=1, adjust=None).iloc[0][["lower", "upper"]] for one in (three, two)
    ]
    assert limits[0].tolist() == pytest.approx(limits[1].tolist(), abs=1e-5)


def test_a_limit_may_floor_the_higher_of_two_studies():
    result = tg.compare([0, 132], [30, 300], ["specified-tetrad", "twofivef"])
    lower = result.pairwise(control=1)["lower"].item()
    pcs = [tg.SpecifiedTetrad().inverse(-lower), tg.link("twofivef").chance]
    held, best = (stats.binom.logpmf([0, 132], [30, 300], p).sum() for p in (pcs, [0, 0.44]))
    assert 2 * (best - held) == pytest.approx(stats.chi2.ppf(0.95, 1), abs=1e-4)


def test_the_common_interval_takes_in_a_second_peak_on_the_floor():
    correct, protocols = [3, 13, 27], ["specified-tetrad", "triangle", "tetrad"]
    result = tg.compare(correct, 30, protocols)
    rates = np.transpose([tg.link(name).inverse([0, 0.2, result.dprime]) for name in protocols])
    at_floor, dip, top = stats.binom.logpmf(correct, 30, rates).sum(axis=1)
    assert top > at_floor > max(dip, top - 1.92)
    assert result.lower == 0
