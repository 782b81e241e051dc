"""The links against their definitions."""

import pickle
from fractions import Fraction
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import integrate, special, stats
from statsmodels.genmod.families.links import CDFLink
from support import reference

import thurstone_glm as tg
from thurstone_glm.links import PROTOCOLS, Task, integrals, task

LINKS = [tg.link(name) for name in [*PROTOCOLS, "26afc", "double-triangle", "double-3afc"]]
LINKS.append(tg.TwoAFC(signed=False))
every_link = pytest.mark.parametrize("link", LINKS, ids=repr)
METHODS = [
    "__call__",
    "inverse",
    "deriv",
    "deriv2",
    "inverse_deriv",
    "inverse_deriv2",
    "complement",
]


def slope_of(function, x, step=1e-5):
    return (function(x + step) - function(x - step)) / (2 * step)


@pytest.mark.parametrize("name", reference("links"))
def test_reference_values(name):
    link, table = tg.link(name), pd.DataFrame(reference("links")[name])
    assert_allclose(link.inverse(table.dprime), table.pc, rtol=1e-12)
    assert_allclose(link.complement(table.dprime), table.miss, rtol=1e-11)
    assert_allclose(link.inverse_deriv(table.dprime), table.slope, rtol=1e-9, atol=1e-300)
    held = table[table.miss > 1e-4]
    assert_allclose(link(held.pc), held.dprime, atol=1e-10)


def test_closed_forms_between_grid_points_and_far_into_the_tails():
    d = np.random.default_rng(1).uniform(0, 45, 2000)
    miss = 4 * special.owens_t(d / np.sqrt(6), np.sqrt(3))
    assert_allclose(tg.Triangle().complement(d), miss, rtol=1e-11)
    assert_allclose(tg.TwoAFC().inverse(-d), special.ndtr(-d / np.sqrt(2)), rtol=1e-11)
    assert_allclose(
        tg.Tetrad().inverse(d), 1 - 8 * special.owens_t(d / 2**0.5, 3**-0.5), rtol=1e-12
    )
    p = 10.0 ** -np.arange(1, 300)
    assert_allclose(tg.ANotA()(p), special.ndtri(p), rtol=1e-10)


@pytest.mark.parametrize("m", [5, 100, 10_000])
def test_many_alternatives(m):
    for d in (-1, 0.7, 4):

        def integrand(z, d=d):
            return np.exp((m - 1) * special.log_ndtr(z) - (z - d) ** 2 / 2) / np.sqrt(2 * np.pi)

        expected = integrate.quad(integrand, -8, 14, epsabs=0, epsrel=1e-12)[0]
        assert_allclose(tg.MAFC(m).inverse(d), expected, rtol=1e-10)


@pytest.mark.parametrize("d", [1, 2, 3, 5])
def test_two_out_of_five_against_simulated_judges(d):
    odd = np.array([0, 0, 0, 1, 1])
    percepts = np.random.default_rng(d).normal(size=(200_000, 5)) + d * odd
    gaps, kinds = np.diff(np.sort(percepts)), odd[np.argsort(percepts)]
    odd_set_apart = np.where(gaps[:, 1] > gaps[:, 2], kinds[:, :2].sum(1), kinds[:, 3:].sum(1))
    for forgiveness, correct in [(False, odd_set_apart == 2), (True, odd_set_apart != 1)]:
        pc = tg.TwoOutOfFive(forgiveness).inverse(d)
        assert stats.binomtest(int(correct.sum()), len(correct), pc).pvalue > 1e-3


def test_two_out_of_five_in_the_tail_against_a_finer_and_wider_rule(monkeypatch):
    d = np.array([0.5, 8, 17, 21.9])
    misses = [tg.TwoOutOfFive(forgiveness).complement(d) for forgiveness in (True, False)]
    finer = integrals._ordered_pairs_rule(32, 64, 18)
    monkeypatch.setattr(integrals, "_ordered_pairs_rule", lambda **_: finer)
    assert_allclose(misses, np.cumsum(integrals.two_of_five_errors(d), axis=0), rtol=1e-9)


@every_link
def test_the_definition_gives_chance_at_zero(link):
    assert_allclose(np.exp(link.define_log_miss(np.zeros(1))), 1 - link.chance, rtol=1e-13)
    assert link.inverse(0) == link.chance
    assert link(link.chance) == 0


@every_link
def test_the_six_methods_agree(link):
    d = np.linspace(-2 if link.signed else 0.1, 3.5, 41)
    pc = link.inverse(d)
    assert_allclose(link(pc), d, atol=1e-9)
    assert_allclose(pc + link.complement(d), 1, rtol=1e-15)
    assert_allclose(link.inverse_deriv(d), slope_of(link.inverse, d), atol=1e-8)
    assert_allclose(link.inverse_deriv2(d), slope_of(link.inverse_deriv, d), atol=1e-7)
    assert_allclose(link.deriv(pc) * link.inverse_deriv(d), 1, rtol=1e-8)
    bend = slope_of(lambda x: link.deriv(link.inverse(x)), d) * link.deriv(pc)
    assert_allclose(link.deriv2(pc), bend, rtol=1e-4, atol=1e-5)


@every_link
def test_log_probabilities_and_their_derivatives(link):
    eta = np.array([[0.013, 0.4, 1.7], [6.1, 30.3, 500]]) * np.array([[[1]], [[-1]]])
    logs = link.log_probabilities(eta, order=3)
    assert logs.shape == (4, 2, 2, 2, 3)
    assert_allclose(np.exp(logs[0]), [link.inverse(eta), link.complement(eta)], atol=1e-14)
    numeric = slope_of(lambda x: link.log_probabilities(x, order=2), eta)
    assert_allclose(logs[1:], numeric, rtol=1e-5, atol=1e-6)
    assert np.isfinite(link.log_probabilities([-1e308, 1e308], order=3)).all()


def test_the_floor():
    logs = tg.ThreeAFC(signed=False).log_probabilities([-1, 0])
    assert_allclose(np.exp(logs[0, :, 0]), [1 / 3, 2 / 3])
    assert_array_equal(logs[1:, :, 0], 0)
    assert_array_equal(logs[..., 1], tg.ThreeAFC().log_probabilities(0))
    assert_array_equal(tg.Triangle()([0, 0.2, 1 / 3]), 0)
    assert tg.Triangle().inverse(-2) == 1 / 3


@every_link
def test_the_ends(link):
    lowest = (0, -np.inf) if link.signed else (link.chance, 0)
    assert_array_equal(link.inverse([-np.inf, np.inf, np.nan]), [lowest[0], 1, np.nan])
    assert_array_equal(link([0, 1, np.nan]), [lowest[1], np.inf, np.nan])
    assert_array_equal(link.dprime([0, 9, 0], [9, 9, 0]), [lowest[1], np.inf, np.nan])
    assert link.dprime(link.guessing.numerator * 7, link.guessing.denominator * 7) == 0
    assert_allclose(link.complement(link.dprime(1e15 - 1, 1e15)), 1e-15, rtol=1e-8)
    ends = np.array([0, link.chance, 1])
    assert np.isfinite([link.deriv(ends), link.deriv2(ends)]).all()
    assert (np.diff(link.inverse(np.linspace(-70, 120, 20_001))) >= 0).all()


def test_precision_just_above_chance():
    d = 10.0 ** -np.arange(4, 12)
    assert_allclose(tg.DuoTrio().discriminators(d), d**2 / (np.pi * np.sqrt(3)), rtol=1e-8)
    excess = 2.0 ** -np.arange(30, 53)
    assert_allclose(tg.DuoTrio()(0.5 + excess), np.sqrt(2 * np.pi * 3**0.5 * excess), rtol=1e-8)


def test_double():
    d = np.linspace(-2, 6, 17)
    assert_allclose(tg.Double("3afc").inverse(d), tg.ThreeAFC().inverse(d) ** 2, rtol=1e-12)
    assert (tg.Double(tg.Triangle).chance, tg.Double("triangle").signed) == (1 / 9, False)
    assert tg.link("double-2afc", signed=False) == tg.Double(tg.TwoAFC(), signed=False)
    assert tg.link(tg.Double(tg.TwoAFC(signed=False)), signed=True).signed


@pytest.mark.parametrize("method", METHODS)
def test_scalars_arrays_and_pandas(method):
    function = getattr(tg.Triangle(), method)
    assert isinstance(function(0.5), float)
    assert function([]).shape == (0,)
    big = np.linspace(0.4, 0.9, 20_000).reshape(100, 200).T
    before = big.copy()
    assert function(big)[-1, 3] == function(big[-1, 3])
    assert_array_equal(big, before)
    result = function(pd.Series([0.5, None], index=["a", "b"], dtype="Float64"))
    pd.testing.assert_series_equal(result, pd.Series([function(0.5), np.nan], index=["a", "b"]))


@every_link
def test_links_are_values(link):
    link.inverse(1)
    stored = pickle.dumps(link)
    assert len(stored) < 600
    assert {pickle.loads(stored), eval(repr(link), {n: getattr(tg, n) for n in CLASSES})} == {link}
    assert tg.link(link.name, signed=link.signed) == link
    assert LINKS.count(link) == 1


CLASSES = {type(link).__name__ for link in LINKS}


@pytest.mark.parametrize(
    ("name", "link"),
    [
        ("Duo-Trio", tg.DuoTrio()),
        ("threeAFC", tg.MAFC(3)),
        ("twofiveF", tg.TwoOutOfFive(forgiveness=True)),
        ("A not A", tg.ANotA()),
        ("12_AFC", tg.MAFC(12)),
        ("Double triangle", tg.Double(tg.Triangle())),
        (tg.Hexad, tg.Hexad()),
    ],
)
def test_names(name, link):
    assert tg.link(name) == link


@pytest.mark.parametrize(
    ("call", "message"),
    [
        (lambda: tg.link("triangel"), "Did you mean 'triangle'"),
        (lambda: tg.link("double-tetrd"), "Did you mean 'double-tetrad'"),
        (lambda: tg.link("triangle", signed=True), "cannot be signed"),
        (lambda: tg.link("triangle", m=3), "options are signed"),
        (lambda: tg.link(tg.MAFC), "options are m, signed"),
        (lambda: tg.link("1afc"), "at least 2"),
        (lambda: tg.link(3), "protocol must be a name"),
        (lambda: tg.Double("anota"), "no double"),
        (lambda: tg.rescale("triangle"), "exactly one"),
        (lambda: tg.rescale("triangle", pc=0.5, pd=0.2), "exactly one"),
        (lambda: tg.rescale("triangle", pc=60), "not a percentage"),
        (lambda: tg.rescale("triangle", dprime=-1), "dprime must lie between 0"),
        (lambda: tg.rescale("triangle", dprime=1, se=-1), "se must"),
    ],
)
def test_bad_input(call, message):
    with pytest.raises(ValueError, match=message):
        call()


def test_a_new_protocol_is_one_small_class():
    class Folded(tg.ThurstoneLink):
        name = "folded"
        guessing = Fraction(1, 2)

        def define_log_miss(self, d):
            return np.log(0.5) - d**2 / 4

    assert_allclose(Folded()(0.9), 2 * np.sqrt(np.log(5)))

    class Steeper(Folded):
        def define_log_miss(self, d):
            return super().define_log_miss(2 * d)

    assert_allclose(Steeper()(0.9), Folded()(0.9) / 2)
    assert_allclose(tg.Double(Steeper())(0.81), tg.Double(Folded())(0.81) / 2)


def test_rescale():
    row = tg.rescale("triangle", pc=10 / 15, se=np.sqrt(2 / 9 / 15))
    assert_allclose(
        row[["dprime", "se_dprime", "pd"]].iloc[0], [2.321377, 0.6510397, 0.5], atol=2e-5
    )
    for scale in ("pd", "dprime"):
        again = tg.rescale("triangle", **{scale: row[scale]}, se=row[f"se_{scale}"])
        assert_allclose(again, row, rtol=1e-10)
    ends = tg.rescale("triangle", pc=pd.Series([0.2, 1, np.nan], index=list("abc")), se=0.1)
    assert_array_equal(ends.loc["a", ["pc", "pd", "dprime"]], [1 / 3, 0, 0])
    assert ends.dprime["b"] == np.inf
    assert ends.se_dprime.isna().all()
    assert tg.rescale("2afc", pc=0.4).dprime[0] < 0
    assert tg.rescale("2afc", pc=0.4, signed=False).dprime[0] == 0


@every_link
def test_a_link_is_its_task_in_a_class_that_statsmodels_accepts(link):
    light = task(link.name, signed=link.signed)
    assert (isinstance(link, CDFLink), isinstance(light, CDFLink)) == (True, False)
    assert light == link
    assert type(tg.link(light)) is type(link)
    assert isinstance(tg.ThreeAFC(), tg.MAFC)


def test_a_protocol_gets_a_name_from_one_entry(monkeypatch):
    class Folded(Task):
        name = "folded"
        guessing = Fraction(1, 2)

        def define_log_miss(self, d):
            return np.log(0.5) - d**2 / 4

    monkeypatch.setitem(PROTOCOLS, "folded", Folded)
    assert isinstance(tg.link("double Folded"), tg.Double)
    fit = tg.glm("k ~ 1", {"k": [9]}, "folded", total=10).fit()
    assert_allclose([fit.params.iloc[0], tg.discrim(9, 10, "folded").dprime], 2 * np.log(5) ** 0.5)


def test_links_pickled_by_the_first_release_are_still_links():
    stored = pickle.loads((Path(__file__).parent / "data" / "links_0.1.0.pickle").read_bytes())
    names = ["triangle", tg.MAFC(5, signed=False), "double-duotrio", "twofivef"]
    assert stored == [tg.link(name) for name in names]
    assert all(isinstance(link, tg.ThurstoneLink) for link in stored)
