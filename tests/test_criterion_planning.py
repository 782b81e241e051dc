import itertools

import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

import thurstone_glm as tg
from thurstone_glm.planning.replicated import _rejects


def test_matches_sensr():
    found = tg.criterion_power("2-AC", 50, dprime=[0.7, 0], tau=0.5, statistic="likelihood")
    assert_allclose(found, [0.8645723, 0.05324752], atol=1e-6)
    for method, expected in {
        "equal": [0.506553, 1.071478, 1.824221],
        "power": [1.244642, 2.109140, 3.098985],
        "precision": [1.081495, 1.859675, 2.788420],
    }.items():
        assert_allclose(tg.optimal_tau("dod", 1, method=method), expected, atol=1e-4)


@pytest.mark.parametrize(
    ("protocol", "options"),
    [
        ("samediff", {}),
        ("samediff", {"test": "similarity", "dprime0": 3}),
        ("samediff", {"statistic": "pearson", "dprime0": 0.5}),
        ("anota", {}),
        ("anota", {"test": "similarity", "dprime0": 2.5}),
    ],
)
def test_exact_power_sums_the_real_tests(protocol, options):
    shares, expected = tg.answer_probabilities(protocol, dprime=1.5, tau=1)[:, 1], 0
    for low, high in itertools.product(range(6), range(7)):
        counts = (high, 6, low, 5) if protocol == "anota" else (5 - low, low, 6 - high, high)
        significant = getattr(tg, protocol)(*counts, **options).significant
        expected += significant * stats.binom.pmf([low, high], [5, 6], shares).prod()
    assert expected > 0.05
    assert tg.criterion_power(protocol, (5, 6), dprime=1.5, tau=1, **options) == pytest.approx(
        expected
    )


def test_twoac_similarity_power_sums_the_real_tests():
    options = {"test": "similarity", "dprime0": 1.5}
    shares = tg.answer_probabilities("twoac", dprime=0.2, tau=0.6)
    outcomes = [(a, b, 8 - a - b) for a in range(9) for b in range(9 - a)]
    significant = [tg.twoac(counts, **options).significant for counts in outcomes]
    expected = stats.multinomial.pmf(outcomes, 8, shares) @ significant
    assert tg.criterion_power("twoac", 8, dprime=0.2, tau=0.6, **options) == pytest.approx(expected)


def test_simulated_power_is_near_the_exact_and_repeats():
    plan = {"dprime": 2, "categories": 3}
    exact = tg.criterion_power("dod", 12, **plan)
    first, second = (tg.criterion_power("dod", 12, n_sims=3000, rng=1, **plan) for _ in range(2))
    assert first == second == pytest.approx(exact, abs=0.03)


@pytest.mark.parametrize("protocol", ["samediff", "dod", "anota"])
def test_equal_thresholds_and_simulation(protocol):
    shares = tg.answer_probabilities(protocol, dprime=1.3)
    assert_allclose(shares.mean(axis=0), 1 / shares.shape[1])
    counts = tg.simulate_criterion(protocol, (50, 80), dprime=1.3, size=2000, rng=0)
    assert (counts.sum(axis=2) == [50, 80]).all()
    assert_allclose(counts.mean(axis=0) / [[50], [80]], shares, atol=0.005)


def test_best_thresholds_beat_equal_ones():
    plan = {"dprime": 0, "dprime0": 1.3, "test": "similarity"}
    best, equal = (
        tg.criterion_power("samediff", 100, tau=tau, **plan) for tau in ("power", "equal")
    )
    assert best > equal + 0.05


@pytest.mark.parametrize(
    ("protocol", "corrected", "test", "limit"),
    [
        ("triangle", True, "difference", 0),
        ("triangle", True, "difference", 0.6),
        ("triangle", True, "similarity", 2),
        ("2afc", False, "difference", 0),
    ],
)
def test_replicated_power_uses_the_real_tests(protocol, corrected, test, limit):
    panels = tg.simulate_discrim("triangle", 6, dprime=1.4, gamma=0.3, size=(25, 10), rng=2)
    found = _rejects(tg.link(protocol), corrected, test, limit, 0.2, panels, 6)
    assert 0 < found.mean() < 1
    for correct, rejected in zip(panels, found, strict=True):
        fit = tg.ThurstoneBetaBinomial(correct, None, protocol, corrected, total=6).fit()
        side = "greater" if test == "difference" else "less"
        table = tg.estimable(fit, [1], beta0=limit, alternative=side, conf_int=None)
        table = fit.tests() if corrected and not limit else table
        assert rejected == (table["pvalue"].iloc[-1] <= 0.2)


def test_replicated_power_corrects_for_few_wrong_answers():
    panel, link = np.array([[8] * 21 + [7] * 3]), tg.Tetrad()
    fit = tg.ThurstoneBetaBinomial(panel[0], None, link, total=8).fit()
    pvalue = tg.estimable(fit, [1], beta0=3, alternative="greater")["pvalue"].item()
    found = [_rejects(link, True, "difference", 3, pvalue * by, panel, 8) for by in (0.99, 1.01)]
    assert np.ravel(found).tolist() == [False, True]


def test_replicated_power_and_size():
    options = {"n_sims": 400, "rng": 0}
    grid = tg.replicated_power("triangle", [[10], [30]], [2, 8], dprime=1, gamma=0.2, **options)
    assert (np.diff(grid, axis=0) > 0).all()
    assert (np.diff(grid, axis=1) > 0).all()
    assert tg.replicated_power("triangle", 12, 6, dprime=0, **options) < 0.065
    assert tg.replicated_power("2afc", 12, 6, dprime=0, sd=1, **options) < 0.08


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.criterion_power("triangle", 50, dprime=1), "Choose from"),
        (lambda: tg.criterion_power("twoac", 50, dprime=1), "needs tau"),
        (lambda: tg.criterion_power("dod", 50, dprime=1, tau=[2, 1]), "rising"),
        (lambda: tg.criterion_power("samediff", 50, dprime=1, tau=[1, 2]), "number of thresholds"),
        (lambda: tg.criterion_power("samediff", 50, dprime=-1), "0 or more"),
        (lambda: tg.criterion_power("samediff", [5, 6, 7], dprime=1), "one for each"),
        (lambda: tg.replicated_power("triangle", 20, 1, dprime=1), "2 replicates"),
        (lambda: tg.replicated_power("triangle", 20, 4, dprime=1, sd=1, gamma=0.1), "not both"),
    ],
)
def test_refusals(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_power_takes_several_dprimes():
    expected = [tg.criterion_power("twoac", 20, dprime=one, tau=0.5) for one in (0, 1)]
    assert_allclose(tg.criterion_power("twoac", 20, dprime=[0, 1], tau=0.5), expected)


def test_thresholds_for_samples_that_are_never_confused():
    assert (np.diff(tg.optimal_tau("dod", 30, method="precision")) > 0).all()


def test_likelihood_at_given_parameters_matches_sensr():
    counts = np.array([[40, 31, 23, 26], [35, 19, 29, 37]])
    shares = tg.answer_probabilities("dod", dprime=1, tau=[0.6, 1.1, 1.8])
    assert (counts * np.log(shares)).sum() == pytest.approx(-328.0127, abs=1e-4)
