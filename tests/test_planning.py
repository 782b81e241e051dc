"""Power, sample size, sequential tests and simulated counts."""

import pickle

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import stats
from support import reference

import thurstone_glm as tg


@pytest.mark.parametrize("case", reference("sensr")["power"])
def test_sensr(case):
    plan = {name: case[name] for name in ("protocol", "dprime", "dprime0", "test", "alpha")}
    assert tg.power(n=case["n"], **plan) == pytest.approx(case["power"], abs=1e-6)
    assert tg.sample_size(power=case["target"], stable=False, **plan) == case["first_n"]
    assert tg.sample_size(power=case["target"], **plan) == case["stable_n"]


@pytest.mark.parametrize(
    ("method", "powers", "sizes"),
    [
        ("normal", [0.8998141, 0.7761591], [50, 118]),
        ("continuity", [0.8725976, 0.7405936], [55, 125]),
    ],
)
def test_sensrs_normal_approximations(method, powers, sizes):
    plans = [{"pd": 0.3}, {"pd": 0.1, "pd0": 0.3, "test": "similarity"}]
    for plan, n, power, size in zip(plans, [50, 80], powers, sizes, strict=True):
        assert tg.power("triangle", n, method=method, **plan) == pytest.approx(power, abs=1e-7)
        # sensR's own size can fall one short of the target, as 50 does with 0.8998.
        short = tg.power("triangle", size, method=method, **plan) < 0.9
        assert tg.sample_size("triangle", power=0.9, method=method, **plan) == size + short


def test_published_figures():
    assert_array_equal(
        tg.critical_count("triangle", [6, 12, 24, 36, 60, 96]), [5, 8, 13, 18, 27, 41]
    )
    assert tg.sample_size("triangle", dprime=0.9, stable=False) == 297
    assert tg.sample_size("triangle", dprime=0.9) == 318
    assert tg.power("triangle", 300, dprime=0.9) == pytest.approx(0.774, abs=5e-4)
    assert tg.sample_size("triangle", dprime=0, dprime0=1, test="similarity", stable=False) == 206


def test_a_test_that_cannot_reject():
    similarity = {"pd0": 0.1, "test": "similarity"}
    assert tg.critical_count("triangle", 4, alpha=0.01) == 5
    assert tg.critical_count("triangle", 5, **similarity) == -1
    assert tg.power("triangle", 4, pd=1, alpha=0.01) == 0
    assert tg.power("triangle", 5, pd=0, **similarity) == 0
    assert tg.detectable_dprime("triangle", 4, alpha=0.01) == np.inf
    assert np.isnan(tg.detectable_dprime("triangle", [5, 50], **similarity)).all()


def test_a_pvalue_equal_to_alpha_is_significant():
    assert tg.critical_count("2afc", 5, alpha=1 / 32) == 5
    assert tg.critical_count("hexad", [1, 2, 3], alpha=[0.1, 0.01, 0.001]).tolist() == [1, 2, 3]


@pytest.mark.parametrize("alpha", [1e-12, 0.001, 0.05, 0.7])
def test_critical_counts_against_scipy(alpha):
    n = np.array([*range(1, 200), 10**4, 10**8])[:, None]
    pc0 = np.array([0.11, 0.47, 0.999])
    least = tg.critical_count("hexad", n, pc0=pc0, alpha=alpha)
    most = tg.critical_count("hexad", n, pc0=pc0, alpha=alpha, test="similarity")
    null, alpha = stats.binom(n, pc0), alpha * (1 + 1e-12)
    assert ((null.sf(least - 1) <= alpha) & (null.sf(least - 2) > alpha)).all()
    assert ((null.cdf(most) <= alpha) & (null.cdf(most + 1) > alpha)).all()


@pytest.mark.parametrize("seed", range(60))
def test_sample_sizes_against_trying_every_n(seed):
    rng = np.random.default_rng(seed)
    low = rng.choice([0, rng.uniform(0, 0.8)])
    high = min(low + rng.uniform(0.08, 0.6), 0.99)
    plan = {"pd": high, "pd0": low} if seed % 2 else {"pd": low, "pd0": high, "test": "similarity"}
    plan |= {
        "protocol": rng.choice(["2afc", "triangle", "26afc"]),
        "alpha": rng.choice([0.001, 0.05, 0.2]),
    }
    target = rng.choice([0.21, 0.5, 0.8, 0.999])
    first, stable = (tg.sample_size(power=target, stable=s, **plan) for s in (False, True))
    n = np.arange(1, 2 * stable + 200)
    enough = tg.power(n=n, **plan) >= target
    assert (first, stable) == (n[enough][0], n[~enough].max(initial=0) + 1)


def test_plans_broadcast():
    sizes = tg.sample_size("tetrad", dprime=[[1], [np.inf]], power=[0.8, 0.9])
    assert_array_equal(sizes, [[65, tg.sample_size("tetrad", dprime=1, power=0.9)], [3, 3]])
    powers = tg.power("tetrad", [[30], [60]], dprime=[0, 1, 2])
    assert powers[1, 1] == tg.power("tetrad", 60, pc=tg.Tetrad().inverse(1))
    assert (powers[:, 0] <= 0.05).all()


@pytest.mark.parametrize("plan", [{}, {"dprime0": 0.5}, {"dprime0": 2, "test": "similarity"}])
def test_the_detectable_dprime_has_the_power(plan):
    n = np.array([60, 100, 5000])
    dprime = tg.detectable_dprime("duotrio", n, power=0.9, **plan)
    assert_allclose(tg.power("duotrio", n, dprime=dprime, **plan), 0.9, rtol=1e-8)


def test_the_table():
    table = tg.sample_size_table(dprime=[0.9, 1.5])
    assert table.loc["triangle"].iloc[0][["dprime", "first", "stable"]].tolist() == [0.9, 297, 318]
    for protocol, row in table.iterrows():
        assert row.critical == tg.critical_count(protocol, row.stable)
        assert row.power == pytest.approx(tg.power(protocol, row.stable, dprime=row.dprime))


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.sample_size("triangle", dprime=1, power=0.05), "above alpha"),
        (lambda: tg.sample_size("triangle", dprime=1, power=80), "power must be a number between"),
        (lambda: tg.sample_size("triangle", dprime=0), "above the limit"),
        (lambda: tg.sample_size("2afc", pd=0.3, pd0=0.2, test="similarity"), "below the limit"),
        (lambda: tg.sample_size("triangle", dprime=0.001), "10,000,000"),
        (lambda: tg.sample_size_table(dprime=0.01), "triangle protocol"),
        (lambda: tg.sample_size_table([], dprime=1), "empty"),
        (lambda: tg.sample_size("triangle", dprime=0.003, power=0.0501), "must differ"),
        (lambda: tg.power("samediff", 100, dprime=1), "tg.criterion_power"),
        (lambda: tg.power("triangle", 1e30, dprime=1), "at most 1e15"),
        (lambda: tg.power("triangle", 30), "exactly one"),
        (lambda: tg.power("triangle", 0, dprime=1), "n must be at least 1"),
        (lambda: tg.power("triangle", [10, 20], dprime=[1, 2, 3]), "do not broadcast"),
        (lambda: tg.detectable_dprime("triangle", 30, power=0.01), "above alpha"),
        (lambda: tg.SequentialTest("triangle", pd=0), "above the limit"),
        (lambda: tg.SequentialTest("triangle", pd=1), "short of every"),
        (lambda: tg.SequentialTest("triangle", pd=0.3).update(5), "total="),
        (lambda: tg.SequentialTest("triangle", pd=0.3).update("corect"), "Did you mean 'correct'"),
        (lambda: tg.simulate_discrim("triangle", 5, pd=0.3, sd=1, gamma=0.1), "not both"),
        (lambda: tg.simulate_discrim("triangle", 5, pd=0.3, sd=-1), "sd must"),
    ],
)
def test_bad_plans(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_the_sequential_lines_are_walds_likelihood_ratios():
    test = tg.SequentialTest("triangle", pd=0.5, alpha=0.05, power=0.9)
    lines = test.boundaries([10, 20])
    for line, ratio in [("lower", 0.1 / 0.95), ("upper", 0.9 / 0.05)]:
        assert_allclose(2.0 ** (2 * lines[line] - lines.index), ratio)


def test_a_sequential_decision_stands():
    test = tg.SequentialTest("triangle", pd=0.5, power=0.9)
    assert test.to_frame().empty
    assert test.update(False) == "continue"
    test = pickle.loads(pickle.dumps(test))
    assert test.update(["Wrong", "no", "incorrect"] + ["right"] * 20) == "not different"
    assert (test.correct, test.total, test.unused) == (0, 4, 20)
    assert test.to_frame().index.tolist() == [1, 2, 3, 4]
    assert "not counted: 20" in repr(test)


@pytest.mark.parametrize(
    ("pd", "wrong", "risk"), [(0, "different", 0.05), (0.4, "not different", 0.2)]
)
def test_sequential_risks(pd, wrong, risk):
    answers = tg.simulate_discrim("duotrio", 1, pd=pd, size=(1500, 250), rng=1)
    decisions = [tg.SequentialTest("duotrio", pd=0.4).update(row) for row in answers]
    assert "continue" not in decisions
    assert risk / 2 < decisions.count(wrong) / len(decisions) < risk * 1.1


@pytest.mark.parametrize(
    ("options", "mean", "variance"),
    [
        ({"protocol": "triangle", "pd": 0.25}, 5, 2.5),
        ({"protocol": "2afc", "pd": 0.4, "gamma": 0.3}, 7, 2.1 + 90 * 0.25 * 0.24 * 0.3),
        ({"protocol": "2afc", "pd": 0.4, "gamma": 1}, 7, 2.1 + 90 * 0.25 * 0.24),
        ({"protocol": "2afc", "pd": 0, "gamma": 0.3}, 5, 2.5),
        # From 100,000 judges of sensR's discrimSim.
        ({"protocol": "triangle", "dprime": 0.5, "sd": 1}, 4.070, 3.360),
        ({"protocol": "2afc", "dprime": 0.5, "sd": 1, "signed": False}, 6.636, 4.401),
    ],
)
def test_simulated_moments(options, mean, variance):
    counts = tg.simulate_discrim(total=10, size=100_000, rng=1, **options)
    assert_allclose(counts.mean(), mean, atol=0.03)
    assert_allclose(counts.var(), variance, rtol=0.03)


def test_simulation_is_seeded_and_shaped():
    first, second = (tg.simulate_discrim("tetrad", [5, 500], dprime=1, sd=1, rng=3) for _ in "ab")
    assert_array_equal(first, second)
    assert first.shape == (2,)
    assert isinstance(tg.simulate_discrim("tetrad", 5, dprime=1), int)


def test_approximate_power_of_a_certain_result_is_a_number():
    assert 0 <= tg.power("2afc", 1, pd=1, method="continuity", alpha=0.5) <= 1
    assert tg.power("triangle", [1, 5], pd=1, method="normal").tolist() == [0, 1]
