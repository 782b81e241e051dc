"""Scales on which a bounded parameter may take any value."""

from math import log

import numpy as np
from scipy.special import expit, log_expit, logit

from thurstone_glm._types import Array

LN10 = log(10)


class Scale:
    """The parameter as it is. `prefix` goes before its name on the scale."""

    prefix = ""
    support = (-np.inf, np.inf)

    def natural(self, y: Array) -> Array:
        return y

    def of(self, value: Array) -> Array:
        """The inverse of `natural`."""
        return value

    def log_slope(self, y: Array) -> Array:
        """The log of the size of the derivative of `natural`, up to a constant."""
        return np.zeros_like(y)

    def chain(self, derivative: Array, value: Array) -> Array:
        """A derivative by the natural `value`, as one on this scale."""
        return derivative


class Log10(Scale):
    """For a parameter of known sign."""

    prefix = "log10_"

    def __init__(self, sign: float = 1.0) -> None:
        self.sign = sign
        self.support = (0.0, np.inf) if sign > 0 else (-np.inf, 0.0)

    def natural(self, y: Array) -> Array:
        return self.sign * np.exp(LN10 * y)

    def of(self, value: Array) -> Array:
        return np.log10(np.abs(value))

    def log_slope(self, y: Array) -> Array:
        return LN10 * y

    def chain(self, derivative: Array, value: Array) -> Array:
        return derivative * value * LN10


class Logit(Scale):
    """For a probability. A prior that is given for it is cut at `most`."""

    prefix = "logit_"

    def __init__(self, most: float = 1.0) -> None:
        self.support = (0.0, most)

    def natural(self, y: Array) -> Array:
        return expit(y)

    def of(self, value: Array) -> Array:
        return logit(value)

    def log_slope(self, y: Array) -> Array:
        return log_expit(y) + log_expit(-y)

    def chain(self, derivative: Array, value: Array) -> Array:
        return derivative * (value - value * value)


class Fisher(Scale):
    """For a correlation."""

    prefix = "atanh_"
    support = (-1.0, 1.0)

    def natural(self, y: Array) -> Array:
        return np.tanh(y)

    def of(self, value: Array) -> Array:
        return np.arctanh(value)

    def log_slope(self, y: Array) -> Array:
        return log_expit(2 * y) + log_expit(-2 * y)
