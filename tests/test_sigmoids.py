import numpy as np
import pytest
from numpy.testing import assert_allclose
from scipy import stats

from thurstone_glm.sigmoids import SIGMOIDS, get_sigmoid

DEFINITIONS = {
    "logistic": lambda x, a, b: 1 / (1 + np.exp(-b * (x - a))),
    "normal": lambda x, a, b: stats.norm.cdf(b * (x - a)),
    "weibull": lambda x, a, b: 1 - np.exp(-((x / a) ** b)),
    "quick": lambda x, a, b: 1 - 2 ** -((x / a) ** b),
    "gumbel": lambda x, a, b: 1 - np.exp(-(10 ** (b * (x - a)))),
    "logquick": lambda x, a, b: 1 - 2 ** -(10 ** (b * (x - a))),
    "hyperbolic_secant": lambda x, a, b: 2 / np.pi * np.arctan(np.exp(np.pi / 2 * b * (x - a))),
}
each_sigmoid = pytest.mark.parametrize("sigmoid", SIGMOIDS.values(), ids=list(SIGMOIDS))


@each_sigmoid
def test_follows_its_definition(sigmoid):
    x = np.linspace(0, 4, 17)
    below, above = sigmoid.tails(1.7 * (sigmoid.to_axis(x) - sigmoid.to_axis(1.5)))
    assert_allclose(below, DEFINITIONS[sigmoid.name](x, 1.5, 1.7), atol=1e-14)
    assert_allclose(below + above, 1, atol=1e-15)


@each_sigmoid
def test_derivatives_and_quantiles(sigmoid):
    shares = np.linspace(0.01, 0.99, 9)
    z, h = sigmoid.quantile(shares), 1e-4
    assert_allclose(sigmoid(z), shares)
    density, bend = sigmoid.derivatives(z, *sigmoid.tails(z))
    assert_allclose(density, (sigmoid(z + h) - sigmoid(z - h)) / (2 * h), rtol=1e-6)
    second = (sigmoid(z + h) - 2 * sigmoid(z) + sigmoid(z - h)) / h**2
    assert_allclose(density * bend, second, atol=1e-6)


@each_sigmoid
def test_tails_stay_representable_within_reach(sigmoid):
    below, above = sigmoid.tails(np.array(sigmoid.reach))
    assert 1e-135 < below[0] < 1e-120
    assert 1e-135 < above[1] < 1e-120
    assert_allclose(sigmoid(np.array([-np.inf, -1e9, 1e9, np.inf])), [0, 0, 1, 1])


def test_names():
    assert get_sigmoid("Hyperbolic Secant") is SIGMOIDS["hyperbolic_secant"]
    assert get_sigmoid("log-Quick") is SIGMOIDS["logquick"]
    with pytest.raises(ValueError, match="Did you mean 'weibull'"):
        get_sigmoid("weibul")
