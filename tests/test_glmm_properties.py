"""How a panel is written down never changes a mixed model's d′ or contrasts."""

import numpy as np
import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from panels import simulate

import thurstone_glm as tg


def as_trials(panel, trials):
    rows = panel.loc[panel.index.repeat(trials)]
    return rows.assign(hit=np.arange(len(rows)) % trials < rows["correct"])


def inference(fixed, table, protocol, names=("A", "B", "C")):
    fit = tg.glmm(f"{fixed} + (1 | judge)", table, protocol).fit()
    levels = tg.dprimes(fit, "product").loc[list(names), ["dprime", "lower", "upper"]]
    contrast = tg.estimable(fit, {names[0]: 1, names[2]: -1}, factor="product")
    return np.append(levels, contrast[["estimate", "pvalue", "lower", "upper"]])


@pytest.mark.parametrize("others", ["", " + age"])
@settings(max_examples=4)
@given(st.integers(0, 2**32), st.sampled_from(["triangle", "duotrio", "tetrad", "3afc"]))
def test_intervals_and_tests(others, seed, protocol):
    rng = np.random.default_rng(seed)
    panel = simulate(seed, protocol, judges=14, mean=rng.uniform(0.5, 2.5), sd=rng.uniform(0, 1))
    panel["age"] = rng.integers(20, 70, 14)[panel["judge"]]
    expected = inference(f"correct + wrong ~ product{others}", panel, protocol)

    names = ("z", "10", "é b")
    other = as_trials(panel, 12).sample(frac=1, random_state=seed % 1000)
    other["product"] = other["product"].map(dict(zip("ABC", names, strict=True)))
    other["judge"] = [f"J{5 * judge % 14}" for judge in other["judge"]]
    other["age"] = other["age"] * rng.choice([1e-6, -3, 1e5]) + rng.choice([0, 2e-3])
    coding = rng.choice(["0 + product", "C(product, Sum)", "C(product, tg.Helmert)"])
    found = inference(f"hit ~ {coding}{others}", other, protocol, names)
    np.testing.assert_allclose(found, expected, atol=1e-3)


@pytest.mark.parametrize(
    ("random", "tolerance"),
    [("(1 | judge)", 1e-6), ("(dose | judge)", 5e-3), ("(1 | judge) + (1 | session)", 5e-3)],
)
def test_estimates_with_any_random_terms(random, tolerance):
    panel = simulate(8, judges=10, sessions=3, trials=4, extra=0.5).eval("age = 20 + judge ** 2")

    def figures(table, fixed="correct + wrong ~ product"):
        fit = tg.glmm(f"{fixed} + age + {random}", table, "triangle").fit()
        found = tg.dprimes(fit, "product", conf_int=None)["dprime"]
        return np.append(found, fit.solution.maximum.value)

    variants = [
        figures(panel.sample(frac=1, random_state=0)),
        figures(panel.assign(judge=[f"J{7 * judge % 10}" for judge in panel["judge"]])),
        figures(panel.assign(age=panel["age"] * 365e3, dose=1e3 * panel["dose"] + 50)),
        figures(panel, "correct + wrong ~ C(product, tg.Helmert)"),
        figures(as_trials(panel, 4), "hit ~ product"),
    ]
    np.testing.assert_allclose(variants, np.tile(figures(panel), (5, 1)), atol=tolerance)
