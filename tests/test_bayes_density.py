"""The posterior density and the priors, which need no sampler."""

import sys

import numpy as np
import pandas as pd
import pytest
from scipy import stats

import thurstone_glm as tg
from thurstone_glm.models.bayes.density import Density
from thurstone_glm.models.bayes.hierarchy import Hierarchy
from thurstone_glm.models.bayes.priors import Coordinate, Prior
from thurstone_glm.models.bayes.scales import Log10, Logit, Scale
from thurstone_glm.models.bayes.specify import specify
from thurstone_glm.models.bayes.standardise import first_guess


def panel(judges=6):
    levels = {"judge": range(judges), "product": list("ABC"), "x": [1.0, 2.0, 4.0]}
    data = pd.MultiIndex.from_product(levels.values(), names=list(levels)).to_frame(index=False)
    k = np.random.default_rng(0).binomial(10, 0.35 + 0.12 * data.x)
    return data.assign(k=k, m=10 - k, n=3, team=data.judge % 2, age=20 + 3 * data.judge)


PANEL = panel()


def density_of(model, priors=None):
    """Fitted to scattered draws, so that no part of the standardisation is trivial."""
    hierarchy = Hierarchy(*specify(model), priors)
    first = Density(hierarchy, first_guess(hierarchy))
    return Density(hierarchy, first.draws(np.random.default_rng(0).normal(size=(20, first.size))))


def curves(sigmoid="logistic", data=PANEL, **formulas):
    return tg.psychometric("k + m ~ x", data, sigmoid, **formulas)


MODELS = {
    "cells": lambda: tg.glm("k + m ~ product", PANEL, "triangle"),
    "line": lambda: tg.glm("k + m ~ x + product", PANEL, "hexad", offset="team", freq_weights="n"),
    "betabin": lambda: tg.betabin("k + m ~ product", PANEL, "duotrio"),
    "plain betabin": lambda: tg.betabin("k + m ~ x", PANEL, "2afc", corrected=False),
    "correlated": lambda: tg.glmm("k + m ~ x + (product | judge) + (1 | x)", PANEL, "3afc"),
    "nested": lambda: tg.glmm("k + m ~ x + (x || team/judge)", PANEL, "tetrad"),
    "many judges": lambda: tg.glmm("k + m ~ product + (x | judge)", panel(450), "3afc"),
    "weibull": lambda: curves(
        "weibull", location="age + (1 | judge)", slope="product", guess="1 + (1 | judge)", lapse="1"
    ),
    "symmetric": lambda: curves(slope="1 + (product | judge)", lapse="product", symmetric=True),
    "dod": lambda: tg.dod("k + m + n ~ product", PANEL, reference="A"),
    "ratings": lambda: tg.anota("k + m + n ~ product", PANEL, reference="A", variance="unequal"),
}


@pytest.mark.parametrize("name", MODELS)
def test_the_gradient_is_that_of_the_density(name):
    density, rng = density_of(MODELS[name]()), np.random.default_rng(1)
    point = rng.normal(size=density.size) / 2
    gradient = density(point)[1]
    for step in 1e-6 * rng.normal(size=(5, density.size)):
        change = (density(point + step)[0] - density(point - step)[0]) / 2
        assert change == pytest.approx(gradient @ step, rel=1e-4, abs=1e-10)


@pytest.mark.parametrize("name", [name for name in MODELS if name != "many judges"])
def test_the_wild_points_of_a_diverging_trajectory_raise_nothing(name):
    model = MODELS[name]()
    first = specify(model)[0][0]
    density = density_of(model, {first.scale.prefix + first.names[-1]: stats.uniform(-5, 10)})
    direction = np.random.default_rng(4).normal(size=density.size)
    usual = density(0 * direction)[0]
    for size in (1e3, -1e3, 1e30, -1e30, 1e300, np.inf, np.nan):
        with np.errstate(all="ignore"):
            value, gradient = density(size * direction)
        assert not (value > usual and np.isfinite(value))
        assert gradient.shape == direction.shape


def test_the_density_is_the_posterior_written_out_times_the_jacobian():
    priors = {
        "Intercept": stats.uniform(-1, 5),
        "x": stats.t(3, 0, 2),
        "sd(Intercept | judge)": stats.gamma(2),
        "sd(x | judge)": stats.uniform(0, 2),
        "corr(Intercept, x | judge)": stats.triang(0.7, -1, 2),
    }
    density = density_of(tg.glmm("k + m ~ x + (x | judge)", PANEL, "3afc"), priors)

    def unknowns(points):
        draws, hierarchy = density.draws(points), density.hierarchy
        named = hierarchy.coefficients(draws) | hierarchy.others(draws)
        return np.column_stack([*(named[name] for name in priors), draws.random])

    def written_out(point):
        steps = 1e-5 * np.eye(point.size)
        jacobian = unknowns(point + steps) - unknowns(point - steps)
        values = unknowns(point[None])[0]
        (intercept, slope, one, other, r), effects = values[:5], values[5:].reshape(2, -1)
        eta = intercept + effects[0, PANEL.judge] + (slope + effects[1, PANEL.judge]) * PANEL.x
        covariance = np.outer([one, other], [one, other]) * [[1, r], [r, 1]]
        return (
            stats.binom.logpmf(PANEL.k, 10, tg.ThreeAFC().inverse(eta)).sum()
            + stats.multivariate_normal.logpdf(effects.T, cov=covariance).sum()
            + sum(p.logpdf(value) for p, value in zip(priors.values(), values, strict=False))
            + np.linalg.slogdet(jacobian)[1]
        )

    points = np.random.default_rng(2).normal(size=(6, density.size))
    assert np.ptp([density(point)[0] - written_out(point) for point in points]) < 1e-5


@pytest.mark.parametrize(
    ("distribution", "scale"),
    [
        (stats.cauchy(1, 2), Scale()),
        (stats.uniform(0, 5), Scale()),
        (stats.gamma(0.5, scale=3), Scale()),
        (stats.halfcauchy(0, 25), Log10()),
        (stats.uniform(0.1, 2), Log10()),
        (stats.beta(1, 10), Logit()),
    ],
)
def test_a_tabulated_prior_is_the_distribution_itself(distribution, scale):
    coordinate = Coordinate(Prior("p", distribution, scale), 0.4, skew=-0.3, natural=True)
    values, slopes, logs, _ = np.transpose([coordinate(t) for t in np.linspace(-3, 4, 57) + 1e-3])
    assert np.ptp(logs - distribution.logpdf(values) - np.log(slopes)) < 1e-3


@pytest.mark.parametrize(
    "sides",
    [
        ("product", "0 + product", "C(product, tg.Helmert)"),
        ("x + product", "I(1000 * x + 5e4) + C(product, Sum)", "x + I(2 * x) + product"),
    ],
)
def test_the_default_prior_does_not_depend_on_the_coding(sides):
    found = []
    for side in sides:
        hierarchy = Hierarchy(*specify(tg.glm(f"k + m ~ {side}", PANEL, "3afc")), None)
        rows = hierarchy.matrix.toarray()[hierarchy.observations.cells.codes]
        found.append(np.vstack([rows @ hierarchy.mean, rows @ hierarchy.covariance @ rows.T]))
    np.testing.assert_allclose(found[1:], [found[0]] * 2, atol=1e-7)


@pytest.mark.parametrize(
    ("correct", "slope"),
    [
        ([18, 22, 28, 39, 40, 40, 40], 0.3),
        ([11, 22, 40, 40, 40, 40, 40], 2),
        ([26, 40, 40, 40, 40, 40, 40], 3),
        ([34, 30, 22, 14, 15, 12, 13], -0.4),
    ],
)
def test_far_doses_at_100_percent_or_at_chance_do_not_narrow_the_prior(correct, slope):
    data = pd.DataFrame({"x": [0, 1, 3, 10, 30, 100, 1000], "k": correct, "p": "A", "j": 0})
    data = pd.concat([data, data.assign(j=1), data.assign(p="B", k=40)], ignore_index=True)
    for model in (
        tg.glm("k ~ x + p", data, "triangle", total=40),
        tg.betabin("k ~ x", data[:14], "triangle", total=40),
        tg.glmm("k ~ x + (x || j)", data[:14], "triangle", total=40),
    ):
        hierarchy = Hierarchy(*specify(model), None)
        block = hierarchy.fixed["dprime"]
        row = block.to_params[block.names.index("x")]
        assert np.sqrt(row @ block.covariance @ row) > abs(slope) / 2
    assert hierarchy.scalar_priors[1].distribution.mean() > abs(slope) / 4


def test_evenly_spread_doses_have_one_prior_whatever_the_answers():
    found = []
    for correct in ([20] * 5, [12, 14, 13, 15, 30], [14, 22, 30, 38, 40], [40] * 5, [13] * 5):
        model = tg.glm("k ~ x", {"x": range(5), "k": correct}, "triangle", total=40)
        found.append(Hierarchy(*specify(model), None).covariance)
    np.testing.assert_allclose(found[1:], [found[0]] * 4, atol=1e-12)


def test_a_given_rate_leaves_room_for_the_other():
    for options, end in (({"guess": 0.25}, 0.75), ({"symmetric": True}, 0.5)):
        hierarchy = Hierarchy(*specify(curves(lapse="1", **options)), {"lapse": stats.uniform()})
        assert hierarchy.priors["lapse"] == f"uniform(), cut to (0, {end})"


def test_priors_that_contradict_the_model_are_refused():
    for priors in ({"lapse": stats.norm(-3, 1)}, {"slope": stats.norm(-0.3, 0.1)}):
        with pytest.raises(ValueError, match="little mass"):
            Hierarchy(*specify(curves(lapse="1")), priors)
    ratings = tg.anota("k + m + n ~ product", PANEL, reference="B")
    with pytest.raises(ValueError, match="takes no prior"):
        Hierarchy(*specify(ratings), {"Intercept": stats.norm()})


def test_default_priors_follow_the_units_of_the_stimulus():
    formulas = {"location": "1 + (1 | judge)", "slope": "1", "guess": 1 / 3}
    plain, scaled = (
        Hierarchy(*specify(curves(data=PANEL.assign(x=x), **formulas)), None)
        for x in (PANEL.x, PANEL.x * 1e3 + 7e3)
    )
    np.testing.assert_allclose(scaled.mean, plain.mean * [1e3, 1] + [7e3, -3])
    np.testing.assert_allclose(scaled.covariance, plain.covariance * [1e6, 1])
    sds = [hierarchy.scalar_priors[0].distribution.mean() for hierarchy in (plain, scaled)]
    assert sds[1] == pytest.approx(1e3 * sds[0])


@pytest.mark.parametrize(
    ("priors", "message"),
    [
        ({"sd(Intercept|judge)": stats.expon()}, r"Did you mean 'sd\(Intercept \| judge\)'"),
        ({"sd": stats.poisson(2)}, "continuous"),
        ({"sd": 2.0}, "continuous"),
        ({"sd": None}, "Leave it out"),
        ({"sd": stats.norm(0, -1)}, "valid arguments"),
        ({"Intercept": stats.norm([0, 1])}, "one continuous"),
        ({"sd": stats.uniform(-2, 1)}, "little mass"),
        ({"x": stats.norm()}, "aliased"),
        ({"dprime": stats.norm()}, "coefficients instead"),
        ([stats.norm()], "must be a dict"),
    ],
)
def test_bad_priors_are_refused(priors, message):
    model = tg.glmm("k + m ~ x + I(2 * x) + (1 | judge)", PANEL, "triangle")
    with pytest.raises(ValueError, match=message):
        Hierarchy(*specify(model), priors)


def test_impossible_curves_are_refused():
    opposed = PANEL.assign(x=PANEL.x * np.where(PANEL.team, 1, -1), k=PANEL.k * 9, m=PANEL.m * 9)
    with pytest.raises(ValueError, match="Some curves rise and others fall"):
        specify(curves(data=opposed, location="C(team)", slope="C(team)"))
    one_reversed = PANEL.assign(x=PANEL.x.where(PANEL.judge > 0, 5 - PANEL.x))
    one_reversed[["k", "m"]] *= 2
    for slope in ("C(judge)", "1 + (1 | judge)"):
        with pytest.raises(ValueError, match="Some curves rise and others fall"):
            specify(curves(data=one_reversed, slope=slope))
    with pytest.raises(ValueError, match="at level 0"):
        specify(curves("weibull", PANEL.assign(x=PANEL.x - 1), lapse="1"))
    with pytest.raises(ValueError, match="single group"):
        Hierarchy(*specify(curves(location="1 + (1 | n)")), None)


@pytest.mark.parametrize("name", ["cells", "betabin", "nested", "weibull", "dod"])
def test_without_the_extra_the_error_names_the_command(name, monkeypatch):
    monkeypatch.setitem(sys.modules, "nutpie", None)
    with pytest.raises(ImportError, match=r'pip install "\.\[bayes\]"'):
        MODELS[name]().sample()
