"""Which pairs of fits `anova` takes as nested, by what they have beside their coefficients."""

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thurstone_glm as tg


def simulated():
    rng = np.random.default_rng(7)
    levels = {"judge": range(8), "product": ["A", "B"], "day": ["mon", "tue"], "x": range(4)}
    table = pd.MultiIndex.from_product(levels.values(), names=levels).to_frame(index=False)
    eta = 0.7 * table["x"] - 1 + 0.8 * (table["product"] == "B")
    eta += rng.normal(0, 0.3, 8)[table["judge"]]
    shares = np.diff(stats.norm.cdf([-np.inf, 0, 1, np.inf], eta.to_numpy()[:, None]))
    table[["low", "mid", "high"]] = rng.multinomial(12, shares)
    return table.assign(correct=12 - table["low"])


DATA = simulated()


def glm(terms):
    return tg.glm(f"correct ~ {terms}", DATA, "2afc", total=12)


def glmm(terms):
    return tg.glmm(f"correct ~ {terms}", DATA, "2afc", total=12)


def betabin(terms):
    return tg.betabin(f"correct ~ {terms}", DATA, "2afc", corrected=False, total=12)


def curves(**options):
    return tg.psychometric("correct ~ x", DATA, total=12, **options)


def twoac(terms, **options):
    return tg.twoac(f"low + mid + high ~ {terms}", DATA, **options)


def ratings(terms, **options):
    return tg.anota(f"low + mid + high ~ {terms}", DATA, reference="A", **options)


@pytest.mark.parametrize(
    ("smaller", "larger", "extra"),
    [
        (betabin("1"), glm("product + x"), "an overdispersion"),
        (betabin("1"), glmm("x + (1 | judge)"), "an overdispersion"),
        (glmm("1 + (1 | judge)"), glm("product + x"), "a random effect of 'judge'"),
        (glmm("1 + (1 | judge)"), glm("C(judge)"), "a random effect of 'judge'"),
        (glmm("1 + (1 | judge)"), glmm("x + (1 | day)"), "a random effect of 'judge'"),
        (glmm("1 + (1 | judge)"), glmm("x + (0 + x | judge)"), "a random effect of 'judge'"),
        (glmm("1 + (x | judge)"), glmm("product + x + (x || judge)"), "a random effect"),
        (glmm("1 + (1 | judge:day)"), glmm("x + (1 | judge)"), "a random effect of 'judge:day'"),
        (curves(lapse="1"), curves(location="product + day"), "a free lapse"),
        (curves(lapse="1", symmetric=True), curves(location="product", lapse="1"), "a free guess"),
        (curves(guess=0.01), curves(lapse="1", symmetric=True), "a difference between guess"),
        (twoac("1", criteria="day"), twoac("product + x"), "a difference in thresholds"),
        (ratings("product", variance="unequal"), ratings("product * x"), "an unequal variance"),
    ],
)
def test_fits_that_are_not_nested_are_refused(smaller, larger, extra):
    with pytest.raises(ValueError, match=f"not nested: .* has {extra}"):
        tg.anova(smaller.fit(), larger.fit())


@pytest.mark.parametrize(
    ("smaller", "larger"),
    [
        (glm("x"), betabin("product + x")),
        (glmm("x + (1 | judge)"), glmm("x + (0 + day | judge)")),
        (glmm("x + (x || judge)"), glmm("x + (x | judge)")),
        (glmm("x + (1 | judge/day)"), glmm("x + (day | judge)")),
        (curves(), curves(lapse="1", symmetric=True)),
        (curves(lapse="1", symmetric=True), curves(guess="1", lapse="1")),
        (twoac("x", criteria="day"), twoac("x", criteria=["day", "product"])),
        (ratings("product * day"), ratings("product * day", criteria="day")),
    ],
)
def test_nested_fits_are_compared(smaller, larger):
    smaller, larger = smaller.fit(), larger.fit()
    statistic = tg.anova(smaller, larger)["statistic"].item()
    assert statistic == pytest.approx(2 * (larger.llf - smaller.llf), abs=0.05)
