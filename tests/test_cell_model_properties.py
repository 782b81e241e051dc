"""How a study is written down never changes a beta-binomial or an ordinal d′ or contrast."""

import itertools

import numpy as np
import pandas as pd
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from numpy.testing import assert_allclose

import thurstone_glm as tg

NAMES = {"A": "z", "B": "10", "C": "é b", "same": "0 (control)"}
OTHERS = pytest.mark.parametrize("others", ["", " + dose", " * C(dose)"])
SEEDS = st.integers(0, 2**32)


def rewritten(table, counts, rng):
    """A shuffled row for each trial, with other names and units; and another coding."""
    answers = [np.repeat(np.arange(counts.shape[1]), row) for row in counts]
    trials = table.assign(answer=answers).explode("answer").astype({"answer": int})
    trials["product"] = trials["product"].map(NAMES)
    trials["dose"] = trials["dose"] * rng.choice([1e-6, -3, 1e5]) + rng.choice([0, 2e-3])
    coding = rng.choice(["0 + product", "C(product, Sum)", "C(product, tg.Helmert)"])
    return trials.sample(frac=1, random_state=rng), coding


def results(model, names="ABC"):
    fit = model.fit()
    levels = tg.dprimes(fit, "product").loc[list(names), ["dprime", "lower", "upper"]]
    contrast = tg.estimable(fit, {names[0]: 1, names[2]: -1}, factor="product")
    return np.append(levels, contrast[["estimate", "pvalue", "lower", "upper"]])


@OTHERS
@settings(max_examples=4)
@given(SEEDS, st.sampled_from(["triangle", "duotrio", "tetrad", "3afc"]), st.booleans())
def test_betabin(others, seed, protocol, corrected):
    rng = np.random.default_rng(seed)
    table = pd.DataFrame(
        itertools.product("ABC", [1, 4], range(5)), columns=["product", "dose", "judge"]
    )
    truth = rng.uniform(0, 2.5, 3).repeat(10) + 0.1 * table["dose"]
    correct = tg.simulate_discrim(protocol, 8, dprime=truth, gamma=0.2, rng=rng)
    counts = table.assign(correct=correct)
    expected = results(
        tg.betabin(f"correct ~ product{others}", counts, protocol, corrected, total=8)
    )
    trials, coding = rewritten(table.reset_index(), np.column_stack([8 - correct, correct]), rng)
    model = tg.betabin(f"answer ~ {coding}{others}", trials, protocol, corrected, groups="index")
    assert_allclose(results(model, list(NAMES.values())[:3]), expected, atol=1e-4)


@OTHERS
@settings(max_examples=6)
@given(SEEDS, st.sampled_from(["samediff", "dod", "twoac", "anota"]))
def test_ordinal(others, seed, protocol):
    rng, paired = np.random.default_rng(seed), protocol != "twoac"
    products = [*"ABC", *["same"] * paired]
    table = pd.DataFrame(itertools.product(products, [1, 2, 4]), columns=["product", "dose"])
    truth = rng.uniform(0, 2.5, len(products)).repeat(3) + 0.1 * table["dose"]
    tau = 1 if protocol in ("samediff", "twoac") else [0.5, 1.2, 2]
    counts = [
        tg.simulate_criterion(protocol, 24, dprime=dprime, tau=tau, rng=rng)
        for dprime in truth * (table["product"] != "same")
    ]
    counts = np.array(counts)[:, 1] if paired else np.array(counts)
    columns = [f"answer{number}" for number in range(counts.shape[1])]
    build, wide = getattr(tg, protocol), table.join(pd.DataFrame(counts, columns=columns))
    options = {"reference": "same"} if paired else {}
    expected = results(build(f"{' + '.join(columns)} ~ product{others}", wide, **options))
    trials, coding = rewritten(table, counts, rng)
    options = {name: NAMES[level] for name, level in options.items()}
    model = build(f"answer ~ {coding}{others}", trials, categories=range(len(columns)), **options)
    assert_allclose(results(model, list(NAMES.values())[:3]), expected, atol=1e-4)


def test_a_dose_that_rests_on_the_floor_has_no_standard_error():
    rng, dose = np.random.default_rng(84), np.tile([0, 1, 2, 3], 12)
    product = np.repeat(["A", "B"], 24)
    correct = rng.binomial(4, np.where(product == "A", 0.8, np.array([0.7, 0.4, 0.6, 0.55])[dose]))
    data = {"product": product, "dose": dose, "correct": correct}
    fit = tg.betabin("correct ~ product * dose", data, "duotrio", total=4).fit()
    table = tg.dprimes(fit, ["product", "dose"], conf_int=None)
    floored = table[table["dprime"] < 1e-4]
    assert len(floored) > 0
    assert floored["se"].isna().all()
