from itertools import combinations

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from statsmodels.stats.multitest import multipletests

from thurstone_glm.inference.multiplicity import (
    adjust_pvalues,
    canonical_adjustment,
    simultaneous_level,
)

METHODS = ["bonferroni", "holm", "sidak", "fdr", "single-step"]


def all_pairs(count):
    return np.array([first - second for first, second in combinations(np.eye(count), 2)])


def correlation_of(contrasts, sizes=1):
    covariance = contrasts / sizes @ contrasts.T
    se = np.sqrt(np.diag(covariance))
    return covariance / np.outer(se, se)


def single_step(statistics, correlation, df):
    """The adjusted p-values of `statistics`, placed first in a family of the right size."""
    pvalues = np.resize(2 * stats.t.sf(np.abs(statistics), df), len(correlation))
    return adjust_pvalues(pvalues, "single-step", correlation, df)[: len(statistics)]


@pytest.mark.parametrize(
    ("ours", "theirs"),
    [("bonferroni", "bonferroni"), ("Holm", "holm"), ("Šidák", "sidak"), ("BH", "fdr_bh")],
)
def test_agrees_with_statsmodels(ours, theirs):
    pvalues = [0.04, 1e-20, 0.3, 0.04, 0.011, 0.9, 0]
    assert_allclose(adjust_pvalues(pvalues, ours), multipletests(pvalues, method=theirs)[1])


def test_names():
    assert [canonical_adjustment(name) for name in (None, "None")] == [None, None]
    assert {canonical_adjustment(n) for n in ("DUNNETT", "single_step")} == {"single-step"}
    with pytest.raises(ValueError, match="Did you mean 'bonferroni'"):
        canonical_adjustment("bonferoni")


@pytest.mark.parametrize("df", [np.inf, 8])
@pytest.mark.parametrize("levels", [3, 6, 20])
def test_all_pairs_follow_the_studentized_range(levels, df):
    statistics = np.array([2, 3, 5.5])
    found = single_step(statistics, correlation_of(all_pairs(levels)), df)
    expected = stats.studentized_range.sf(statistics * np.sqrt(2), levels, df)
    assert_allclose(found, expected, atol=1e-3, rtol=0)
    assert_allclose(found, expected, rtol=5e-3)


def test_comparisons_with_a_control_follow_dunnett():
    rng = np.random.default_rng(3)
    sizes = np.array([9, 4, 6, 12])
    control, *others = (rng.normal(0.4 * i, size=size) for i, size in enumerate(sizes))
    expected = stats.dunnett(*others, control=control, random_state=1)
    correlation = correlation_of(all_pairs(4)[:3], sizes)
    found = single_step(expected.statistic, correlation, sizes.sum() - 4)
    assert_allclose(found, expected.pvalue, atol=1e-3)


@pytest.mark.parametrize(
    ("df", "from_r_mvtnorm"),
    [(np.inf, [0.73977, 0.17935, 0.05661, 0.00710]), (12, [0.74337, 0.23255, 0.10571, 0.03184])],
)
def test_an_unbalanced_singular_family(df, from_r_mvtnorm):
    contrasts = np.vstack([all_pairs(4), [3, -1, -1, -1]])
    correlation = correlation_of(contrasts, np.array([3, 10, 25, 6]))
    assert_allclose(single_step([1, 2, 2.5, 3.2], correlation, df), from_r_mvtnorm, atol=2e-4)


@pytest.mark.parametrize("df", [np.inf, 3])
def test_single_step_is_monotone_and_between_raw_and_bonferroni(df):
    raw = np.r_[0, np.geomspace(1e-200, 1e-4, 8), np.linspace(1e-3, 1, 19)]
    adjusted = adjust_pvalues(raw, "single-step", correlation_of(all_pairs(8)), df)
    assert (np.diff(adjusted) >= 0).all()
    assert ((raw <= adjusted) & (adjusted <= np.minimum(28 * raw, 1))).all()


def test_rounding_in_the_correlations_does_not_move_the_result():
    correlation = correlation_of(all_pairs(9))
    noise = np.random.default_rng(0).normal(scale=1e-15, size=correlation.shape)
    disturbed = single_step([2, 3], correlation + noise + noise.T, np.inf)
    assert_allclose(disturbed, single_step([2, 3], correlation, np.inf), rtol=1e-6)


def test_repeated_comparisons_count_once():
    assert_allclose(adjust_pvalues([0.03, 0.03], "single-step", np.array([[1, -1], [-1, 1]])), 0.03)
    assert simultaneous_level(0.95, "single-step", 2, np.ones((2, 2))) == pytest.approx(0.95)
    twice = correlation_of(np.array([[1, 0], [0, 1], [-2, 0]]))
    assert_allclose(adjust_pvalues([0.03] * 3, "single-step", twice), 1 - 0.97**2, rtol=1e-5)


def test_unknown_correlations_are_taken_as_independent():
    correlation = np.eye(3)
    correlation[1] = correlation[:, 1] = np.nan
    assert_allclose(adjust_pvalues([0.03] * 3, "single-step", correlation), 1 - 0.97**3, rtol=1e-4)


@pytest.mark.parametrize("method", METHODS)
def test_a_missing_pvalue_spoils_no_other(method):
    found = adjust_pvalues([0.01, np.nan, 0.2], method, np.eye(3))
    assert_array_equal(found[::2], adjust_pvalues([0.01, 1, 0.2], method, np.eye(3))[::2])
    assert np.isnan(found[1])


@pytest.mark.parametrize("df", [np.inf, 10])
@pytest.mark.parametrize("method", ["bonferroni", "holm", "sidak", "single-step", None])
def test_an_interval_touches_the_null_where_the_adjusted_pvalue_is_alpha(method, df):
    correlation = correlation_of(all_pairs(5), np.arange(1, 6))
    level = simultaneous_level(0.9, method, 10, correlation, df)
    assert_allclose(adjust_pvalues([1 - level] * 10, method, correlation, df), 0.1, rtol=1e-10)


def test_the_fdr_keeps_the_plain_level():
    assert simultaneous_level(0.9, "fdr", 10) == 0.9
