"""Many simulated curves in one model: the same figures as in small ones, in little memory."""

import tracemalloc

import numpy as np
import pandas as pd
import pytest
from numpy.testing import assert_allclose
from scipy.special import ndtr

import thurstone_glm as tg
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.psychometric import search
from thurstone_glm.models.psychometric.limits.among import Among
from thurstone_glm.models.psychometric.limits.focus import Focus
from thurstone_glm.models.results import Results

pytestmark = pytest.mark.filterwarnings("ignore:The data cannot identify the slope")
EACH = "C(run)"


def study(curves, trials=30):
    rng = np.random.default_rng(0)
    run, x = np.repeat(np.arange(curves), 9), np.tile(np.arange(-4.0, 5), curves)
    correct = rng.binomial(trials, 0.05 + 0.92 * ndtr(0.8 * (x - rng.normal(0, 0.4, curves)[run])))
    columns = {"run": run, "observer": run // 2, "x": x}
    return pd.DataFrame(columns | {"correct": correct, "wrong": trials - correct})


def fitted(data, location=EACH, slope=EACH, **options):
    return tg.psychometric("correct + wrong ~ x", data, "normal", location, slope, **options).fit()


@pytest.mark.parametrize(
    ("curves", "trials", "options"),
    [
        (110, 8, {"lapse": "1", "symmetric": True}),
        (20, 30, {"slope": "run", "guess": "1", "lapse": EACH}),
        (4, 30, {"location": "run", "slope": "C(observer)"}),
    ],
)
def test_errors_are_those_of_the_whole_information_matrix(curves, trials, options):
    fit = fitted(study(curves, trials), **options)
    plain = Solution(
        **{name: getattr(fit.solution, name) for name in Solution.__dataclass_fields__}
    )
    assert_allclose(fit.solution.covariance, plain.covariance, atol=1e-8)
    pd.testing.assert_frame_equal(fit.coefficients(), Results(fit.model, plain).coefficients())


def test_an_observer_who_shares_nothing_has_the_figures_of_a_fit_alone(monkeypatch):
    monkeypatch.setattr(search, "_MOST_SHARED", 2)
    data, options = study(4, 60), {"slope": "C(observer)", "guess": 0.05, "lapse": "C(observer)"}
    both, alone = fitted(data, **options), fitted(data[data.observer == 1], **options)
    assert_allclose(both.threshold().loc[2:], alone.threshold(), rtol=1e-4)


def test_a_contrast_of_two_among_many_curves_is_that_of_the_two_alone():
    data, name = study(110), "slope:C(run)[T.1]"
    many, two = fitted(data).solution, fitted(data[data.run < 2]).solution
    rows = [1.0 * (np.array([each.names]) == name) for each in (many, two)]
    assert_allclose(many.limits(rows[0], 0.95), two.limits(rows[1], 0.95), rtol=1e-5)
    roots = many.signed_roots(rows[0], np.zeros(1)), two.signed_roots(rows[1], np.zeros(1))
    assert_allclose(*roots, rtol=1e-5)


def test_steps_among_many_curves_do_not_force_a_profile_of_the_whole_model():
    fit = fitted(study(100, 10), lapse="1", symmetric=True)
    focus = Focus.of(fit.solution.likelihood, fit.solution.maximum.point, np.arange(1), 2.3)
    assert fit.steps.any() and isinstance(focus.base, Among)


def test_many_curves_need_little_more_memory_than_their_coding():
    data = study(800)
    tracemalloc.start()
    fit = fitted(data)
    fit.threshold(), fit.summary()
    predicted, peak = fit.predict(data), tracemalloc.get_traced_memory()[1]
    tracemalloc.stop()
    assert peak < 10 * 8 * 800**2
    assert_allclose(predicted, fit.predict(), atol=1e-9)
