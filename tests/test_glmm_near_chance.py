"""Simulated panels in which the floor makes a second maximum, or a sharp kink."""

import numpy as np
import pandas as pd
import pytest
from panels import grid_llf, simulate
from scipy.special import log_softmax, logsumexp
from scipy.stats import binom

import thurstone_glm as tg

FLOORED = tg.ThreeAFC(signed=False)
GRID = np.linspace(-6, 6, 241)
PRIOR = log_softmax(-(GRID**2) / 2)


def table(total, *products):
    """A row for each product and judge, from each product's counts."""
    dose, judge = np.indices(np.shape(products)).reshape(2, -1)
    correct = np.ravel(products)
    columns = {"judge": judge, "dose": 2**dose, "correct": correct, "wrong": total - correct}
    return pd.DataFrame(columns)


def on_plane(panel, eta):
    """Each row's log-likelihood at `eta`, which runs over two effects."""
    correct, wrong = (panel[name].to_numpy()[:, None, None] for name in ("correct", "wrong"))
    return binom.logpmf(correct, correct + wrong, FLOORED.inverse(eta))


def test_a_lesser_maximum_of_the_pooled_model_wins_with_some_variance():
    first, second = [21, 16, 21, 25, 19, 22, 20, 20, 22, 27], [9, 8, 13, 10, 10, 11, 14, 14, 13, 7]
    panel = table(30, first, second).assign(age=[57, 57, 60, 57, 20, 32, 53, 28, 42, 64] * 2)
    fit = tg.glmm("correct + wrong ~ dose + age + (1 | judge)", panel, "triangle").fit()
    eta = 1.979 - 5.397 * (panel["dose"] == 2) + 0.811 * panel["age"] / 64
    assert fit.llf > grid_llf(panel, "triangle", eta, 0.247) - 1e-4


def test_a_faint_fit_clear_of_the_floor_is_searched():
    products = [list(map(int, row)) for row in ("3001241010", "2100100100", "1112200120")]
    panel = table(4, *products)
    fit = tg.glmm("correct + wrong ~ dose + (1 | judge)", panel, "double-triangle").fit()
    eta = 3.508 - 10.524 * panel["dose"] / 4
    assert fit.llf > grid_llf(panel, "double-triangle", eta, 2.082) - 1e-4


def test_a_correlation_may_change_its_sign_under_a_sharp_kink():
    panel = table(20, [15, 18, 16, 18, 18, 18, 20, 17], [18, 18, 19, 17, 20, 17, 14, 17])
    fit = tg.glmm("correct + wrong ~ C(dose) + (dose | judge)", panel, FLOORED).fit()
    loadings = np.where(panel["dose"] == 1, -0.27, 0.32)[:, None, None]
    rows = on_plane(panel, 2.096 + loadings * GRID).reshape(2, 8, -1)
    assert fit.llf > logsumexp(rows.sum(axis=0) + PRIOR, axis=1).sum() - 1e-4


@pytest.mark.parametrize("seed", range(2))
def test_nested_effects_are_integrated_across_a_sharp_kink(seed):
    panel = simulate(seed, FLOORED, 20, 1, sessions=3, trials=60, mean=1.5, sd=2, extra=0.6)
    fit = tg.glmm("correct + wrong ~ 1 + (1 | judge/session)", panel, FLOORED).fit()
    outer, inner = fit.variance_components(None)["sd"]
    rows = on_plane(panel, fit.fe_params.iloc[0] + outer * GRID[:, None] + inner * GRID)
    judges = logsumexp(rows + PRIOR, axis=2).reshape(20, 3, -1).sum(axis=1)
    assert fit.llf == pytest.approx(logsumexp(judges + PRIOR, axis=1).sum(), abs=5e-3)
