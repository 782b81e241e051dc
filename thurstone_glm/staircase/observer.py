"""The curve that a staircase assumes."""

from collections.abc import Callable
from numbers import Real
from typing import Any

import numpy as np
from scipy.optimize import brentq

from thurstone_glm._types import Array
from thurstone_glm.sigmoids import get_sigmoid

LEAST_LAPSE = 1e-10  # keeps every response possible under every curve
LANDMARKS = np.array([-1e3, -30, -3, -1, -0.3, 0, 0.3, 1, 3, 30, 1e3])


class OwnSigmoid:
    """A user's distribution function, with what a staircase needs of a sigmoid."""

    name = None
    logarithmic = False

    def __init__(self, function: Callable[[Array], Array]) -> None:
        self.function = function
        try:
            values = self(LANDMARKS)
        except TypeError as error:
            raise ValueError(
                f"sigmoid must take one numpy array, z, and return F(z): {error}."
            ) from error
        if (np.diff(values) < -1e-12).any() or not values[0] < 0.5 < 0.75 < values[-1]:
            raise ValueError(
                "sigmoid must rise from 0 to 1. For a falling curve make the scales negative."
            )

    def __call__(self, z: Array) -> Array:
        # Textbook forms such as 1 / (1 + exp(-z)) overflow harmlessly in the tails.
        with np.errstate(over="ignore"):
            values = np.asarray(self.function(z), dtype=float)
        if values.shape != z.shape or not ((values >= 0) & (values <= 1)).all():
            raise ValueError("sigmoid must return a probability, 0 to 1, for each element of z.")
        return values

    def quantile(self, share: float) -> float:
        return brentq(lambda z: self(np.array([z]))[0] - share, LANDMARKS[0], LANDMARKS[-1])

    def to_axis(self, stimulus: Any) -> Array:
        return np.asarray(stimulus, dtype=float)

    from_axis = to_axis

    def check_levels(self, name: str, levels: Array) -> None:
        """Every level is allowed."""


class Observer:
    """p = low + (high − low) × F((probe − location) / scale)."""

    def __init__(self, sigmoid: Any, guess: float, lapse: float) -> None:
        for name, rate in (("guess", guess), ("lapse", lapse)):
            if not (isinstance(rate, Real) and 0 <= rate < 1):
                raise ValueError(f"{name} must be a probability from 0 to below 1, not {rate!r}.")
        if guess + lapse >= 1:
            raise ValueError(f"guess + lapse must be below 1, not {guess} + {lapse}.")
        function = getattr(sigmoid, "cdf", sigmoid)
        self.sigmoid = OwnSigmoid(function) if callable(function) else get_sigmoid(sigmoid)
        self.guess, self.lapse = float(guess), float(lapse)
        slips = max(self.lapse, LEAST_LAPSE)
        self.low, self.high = (self.guess, 1 - slips) if guess else (slips / 2, 1 - slips / 2)
        self._median = self.sigmoid.quantile(0.5)
        self._quartile = self.sigmoid.quantile(0.75)

    def probability(self, probe: float, location: Array, scale: Array) -> Array:
        """The chance of a positive response under each curve."""
        z = (self.sigmoid.to_axis(probe) - self.sigmoid.to_axis(location)) / scale
        return self.low + (self.high - self.low) * self.sigmoid(z)

    def pse(self, location: Any, scale: Any) -> Array:
        """The stimulus at which F is a half."""
        return self.sigmoid.from_axis(self.sigmoid.to_axis(location) + scale * self._median)

    def dl(self, location: Any, scale: Any) -> Array:
        """The step from the location to where F is three quarters."""
        step = scale * self._quartile
        return location * np.expm1(step) if self.sigmoid.logarithmic else step

    def fingerprint(self) -> list[float]:
        """Values by which to recognise the sigmoid again."""
        return self.sigmoid(LANDMARKS).tolist()
