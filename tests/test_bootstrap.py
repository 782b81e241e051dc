import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import thurstone_glm as tg


def fitted(correct, total=200, protocol="triangle"):
    table = {"product": list("ABC")[: len(correct)], "correct": correct}
    return tg.glm("correct ~ 0 + product", table, protocol, total=total).fit()


def test_simulation_follows_the_fit():
    draws = fitted([120, 50]).simulate(2000, rng=0)
    assert_allclose(draws.mean(axis=1), [120, 200 / 3], rtol=0.01)
    pd.testing.assert_frame_equal(draws, fitted([120, 50]).simulate(2000, rng=0))


def test_bootstrap_errors_agree_with_wald_in_a_large_study():
    fit = fitted([120, 150])
    assert_allclose(tg.bootstrap(fit, n_boot=400, rng=0).table["se"], fit.bse, rtol=0.1)


def test_results_do_not_depend_on_the_number_of_workers():
    alone, shared = (tg.bootstrap(fitted([120]), n_boot=60, rng=5, n_jobs=n).draws for n in (1, 2))
    pd.testing.assert_frame_equal(alone, shared)


def test_infinite_draws_give_infinite_limits():
    table = tg.bootstrap(fitted([9], 10), n_boot=50, rng=0).table.iloc[0]
    assert (table["se"], table["upper"]) == (np.inf, np.inf)
    assert 0 < table["lower"] < table["estimate"]


def test_failures_are_counted():
    fit = fitted([120])

    def fussy(refit):
        if refit.params.iloc[0] > fit.params.iloc[0]:
            raise ValueError("too high")
        return refit.params

    result = tg.bootstrap(fit, fussy, n_boot=50, rng=0)
    higher = tg.bootstrap(fit, n_boot=50, rng=0).draws.iloc[:, 0] > fit.params.iloc[0]
    assert result.failed == higher.sum() == 50 - len(result.draws)
    assert f"Failed refits: {result.failed}" in str(result)


def test_simulated_power_agrees_with_theory():
    plan = fitted([140, 120], protocol="2afc")
    shift = tg.estimable(plan, [1, -1])["statistic"].item()

    def study(rng):
        return fitted(rng.binomial(200, [0.7, 0.6]), protocol="2afc")

    for source in (plan, study):
        found = tg.simulate_power(source, [1, -1], n_sims=200, rng=1).iloc[0]
        assert found["power"] == pytest.approx(stats.norm.cdf(shift - 1.96), abs=3 * found["se"])
        assert found["failed"] == 0


@pytest.mark.parametrize("arrange", [pd.Series.sort_values, dict])
def test_a_statistic_is_collected_by_its_labels(arrange):
    fit = fitted([121, 120, 122])
    found = tg.bootstrap(fit, lambda refit: arrange(refit.params), n_boot=10, rng=0).draws
    expected = tg.bootstrap(fit, n_boot=10, rng=0).draws
    pd.testing.assert_frame_equal(found, expected, check_like=True)


def test_a_coefficient_without_data_has_no_bootstrap_interval():
    table = {"a": list("AAB"), "b": list("uvu"), "correct": [120, 130, 140]}
    fit = tg.glm("correct ~ a * b", table, "triangle", total=200).fit()
    lacking = tg.bootstrap(fit, n_boot=5, rng=0).table.isna()
    assert lacking.all(axis=1).tolist() == lacking.any(axis=1).tolist() == [0, 0, 0, 1]
