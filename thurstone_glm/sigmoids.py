"""The sigmoids F of psychometric curves, as functions of z = slope × (stimulus − location)."""

from abc import ABC, abstractmethod
from dataclasses import dataclass
from math import log, pi, sqrt
from typing import Any

import numpy as np
from scipy import special

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array


@dataclass(frozen=True)
class Sigmoid(ABC):
    """A distribution function on the real line.

    Attributes
    ----------
    name : str
    logarithmic : bool
        Whether z is slope × log(stimulus / location).
    """

    name: str
    logarithmic: bool = False

    @abstractmethod
    def tails(self, z: Array) -> tuple[Array, Array]:
        """F and 1 − F, each without cancellation."""

    @abstractmethod
    def derivatives(self, z: Array, below: Array, above: Array) -> tuple[Array, Array]:
        """F′ and F″ / F′, given the `tails` at z."""

    @abstractmethod
    def quantile(self, share: Any) -> Array:
        """The z at which F equals `share`."""

    @property
    @abstractmethod
    def reach(self) -> tuple[float, float]:
        """The range of z within which neither tail falls far below 1e-130.

        Products of two such numbers neither underflow nor overflow when inverted.
        """

    def __call__(self, z: Array) -> Array:
        return self.tails(z)[0]

    def to_axis(self, stimulus: Any) -> Array:
        """Stimulus levels on the axis along which z is linear."""
        if not self.logarithmic:
            return np.asarray(stimulus, dtype=float)
        with np.errstate(divide="ignore"):
            return np.log(stimulus)

    def from_axis(self, position: Any) -> Array:
        """The inverse of `to_axis`."""
        if not self.logarithmic:
            return np.asarray(position, dtype=float)
        with np.errstate(over="ignore"):
            return np.exp(position)

    def check_levels(self, name: str, levels: Array) -> None:
        """Refuse stimulus levels that the sigmoid is not defined for."""
        if self.logarithmic and (levels < 0).any():
            twin = "gumbel" if self.name == "weibull" else "logquick"
            raise ValueError(
                f"The {self.name} sigmoid is not defined for negative stimulus levels, but {name} "
                f"goes down to {levels.min():g}. For levels in log units use sigmoid={twin!r}."
            )


class Logistic(Sigmoid):
    reach = (-300.0, 300.0)

    def tails(self, z: Array) -> tuple[Array, Array]:
        odds = np.exp(np.minimum(z, 700.0))
        above = 1 / (1 + odds)
        return odds * above, above

    def derivatives(self, z: Array, below: Array, above: Array) -> tuple[Array, Array]:
        return below * above, above - below

    def quantile(self, share: Any) -> Array:
        return special.logit(share)


class Normal(Sigmoid):
    reach = (-24.0, 24.0)

    def tails(self, z: Array) -> tuple[Array, Array]:
        smaller = special.ndtr(-np.abs(z))
        larger, left = 1 - smaller, z < 0
        return np.where(left, smaller, larger), np.where(left, larger, smaller)

    def derivatives(self, z: Array, below: Array, above: Array) -> tuple[Array, Array]:
        return np.exp(-0.5 * z * z) / sqrt(2 * pi), -z

    def quantile(self, share: Any) -> Array:
        return special.ndtri(share)


class HyperbolicSecant(Sigmoid):
    reach = (-190.0, 190.0)

    def tails(self, z: Array) -> tuple[Array, Array]:
        growth = np.exp(np.minimum(pi / 2 * z, 700.0))
        return 2 / pi * np.arctan(growth), 2 / pi * np.arctan2(1.0, growth)

    def derivatives(self, z: Array, below: Array, above: Array) -> tuple[Array, Array]:
        return 0.5 / np.cosh(pi / 2 * z), -pi / 2 * np.tanh(pi / 2 * z)

    def quantile(self, share: Any) -> Array:
        return 2 / pi * np.log(np.tan(pi / 2 * np.asarray(share)))


@dataclass(frozen=True)
class ExtremeValue(Sigmoid):
    """F = 1 − exp(−height × exp(rate × z))."""

    height: float = 1.0
    rate: float = 1.0

    @property
    def reach(self) -> tuple[float, float]:
        return -300 / self.rate, log(300 / self.height) / self.rate

    def _hazard(self, z: Array) -> Array:
        return self.height * np.exp(np.minimum(self.rate * z, 700.0))

    def tails(self, z: Array) -> tuple[Array, Array]:
        exponent = -self._hazard(z)
        return -np.expm1(exponent), np.exp(exponent)

    def derivatives(self, z: Array, below: Array, above: Array) -> tuple[Array, Array]:
        growth = self.rate * self._hazard(z)
        return growth * above, self.rate - growth

    def quantile(self, share: Any) -> Array:
        return np.log(-np.log1p(-np.asarray(share)) / self.height) / self.rate


SIGMOIDS = {
    sigmoid.name: sigmoid
    for sigmoid in (
        Logistic("logistic"),
        Normal("normal"),
        ExtremeValue("weibull", logarithmic=True),
        ExtremeValue("quick", logarithmic=True, height=log(2)),
        ExtremeValue("gumbel", rate=log(10)),
        ExtremeValue("logquick", height=log(2), rate=log(10)),
        HyperbolicSecant("hyperbolic_secant"),
    )
}


def get_sigmoid(name: Any) -> Sigmoid:
    """The sigmoid of this name, whatever its case, spaces, hyphens and underscores."""
    letters = "".join(filter(str.isalnum, str(name).casefold()))
    for known, sigmoid in SIGMOIDS.items():
        if letters == known.replace("_", ""):
            return sigmoid
    raise unknown("sigmoid", name, SIGMOIDS)
