"""How a study is written down never changes a d′ or a contrast."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import example, given
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import thurstone_glm as tg


def as_trials(table):
    answers = [[True] * row.correct + [False] * row.wrong for row in table.itertuples()]
    trials = table.assign(correct=answers).explode("correct")
    return trials.assign(correct=trials["correct"].astype(int), wrong=1 - trials["correct"])


def results(terms, table, protocol, names=("A", "B", "C")):
    fit = tg.glm(f"correct + wrong ~ {terms}", table, protocol).fit()
    levels = tg.dprimes(fit, "product").loc[list(names), ["dprime", "lower", "upper"]]
    contrast = tg.estimable(fit, {names[0]: 1, names[2]: -1}, factor="product")
    return np.append(levels, contrast[["estimate", "pvalue", "lower", "upper"]])


@pytest.mark.parametrize("others", ["", " + dose", " * C(dose)"])
@given(st.integers(0, 2**32), st.sampled_from(["triangle", "duotrio", "tetrad", "3afc"]))
@example(seed=70203531, protocol="3afc")  # several perfect cells on both sides of a contrast
def test_glm(others, seed, protocol):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(itertools.product("ABC", [1, 2, 4]), columns=["product", "dose"])
    truth = rng.uniform(-0.5, 3, 3).repeat(3) + 0.1 * table["dose"]
    table["correct"] = rng.binomial(24, tg.link(protocol).inverse(truth))
    table["wrong"] = 24 - table["correct"]
    expected = results(f"product{others}", table, protocol)

    names = ("z", "10", "é b")
    other = as_trials(table).sample(frac=1, random_state=seed % 1000)
    other["product"] = other["product"].map(dict(zip("ABC", names, strict=True)))
    other["dose"] = other["dose"] * rng.choice([1e-6, -3, 1e5]) + rng.choice([0, 2e-3])
    coding = rng.choice(["0 + product", "C(product, Sum)", "C(product, tg.Helmert)"])
    assert_allclose(results(f"{coding}{others}", other, protocol, names), expected, atol=1e-4)


@pytest.mark.parametrize("other", ["x", "judge"])
@given(st.integers(0, 2**32))
def test_the_maximum_of_single_trials(other, seed):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(itertools.product("ABCD", "abcdefgh"), columns=["product", "judge"])
    table["x"] = rng.normal(size=32)
    table["correct"] = rng.binomial(1, tg.Triangle().inverse(rng.uniform(0, 2.5, 4).repeat(8)))
    expected = tg.glm(f"correct ~ product + {other}", table, "triangle").fit().llf

    table = table.sample(frac=1, random_state=seed % 1000)
    table["x"] = table["x"] * rng.choice([1e-6, -3, 1e5]) + rng.choice([0, 2e-3])
    coding = rng.choice(["0 + product", "C(product, Poly)", "C(product, tg.Helmert)"])
    fit = tg.glm(f"correct ~ {other} + {coding}", table, "triangle").fit()
    assert fit.llf == pytest.approx(expected, abs=1e-5)
