"""The mathematics that every protocol inherits. It needs neither statsmodels nor pandas."""

from collections.abc import Callable
from fractions import Fraction
from functools import cache, cached_property
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from thurstone_glm._types import Array
from thurstone_glm.links.curve import Curve
from thurstone_glm.links.table import in_blocks

EPSILON = np.finfo(float).eps
# Any larger, and IRLS throws floored coefficients so far that the others lose their digits.
FLOOR_DERIV = 1e3


class Task:
    """What a judge is asked to do, as the curve between d′ and pc.

    A `ThurstoneLink`, which documents the interface, is a task that statsmodels accepts. Single
    tests and their plans need only the task, and so are spared the loading of statsmodels.
    """

    name: str
    guessing: Fraction
    directional = False
    needs_reference = False
    # Past this d′, where 1 − pc has underflowed, the log odds continue as a parabola.
    reach = 56.0

    def __init__(self, *, signed: bool | None = None) -> None:
        if signed not in (None, True, False):
            raise ValueError(f"signed must be True or False, not {signed!r}.")
        if signed and not self.directional:
            raise ValueError(
                f"The {self.name} protocol cannot be signed: d′ and −d′ give the same answers."
            )
        self.signed = self.directional if signed is None else bool(signed)
        self.chance = float(self.guessing)

    def define_log_miss(self, d: Array) -> Array:
        """Define log(1 − pc) for a vector of d′, not negative unless directional."""
        raise NotImplementedError

    def define_log_correct(self, d: Array) -> Array:
        """Define log pc. A directional protocol overrides this, since its pc tends to 0."""
        return np.log(-np.expm1(self.define_log_miss(d)))

    def __call__(self, p: ArrayLike) -> Any:
        """The d′ at which pc is `p`; 0 at or below chance unless the link is signed."""
        return self._elementwise(lambda p: self._dprime(p, 1 - p), p)

    def dprime(self, correct: ArrayLike, total: ArrayLike) -> Any:
        """The maximum-likelihood d′ from counts: inf if all are correct, NaN if there are none."""
        k, n = np.broadcast_arrays(np.asarray(correct, float), np.asarray(total, float))
        with np.errstate(invalid="ignore", divide="ignore"):
            pc, miss = (k / n).ravel(), ((n - k) / n).ravel()
        return self._dprime(pc, miss).reshape(k.shape)[()]

    def inverse(self, z: ArrayLike) -> Any:
        """The probability of a correct answer at d′ = `z`."""
        return self._elementwise(lambda eta: self._share(self.chance, -self._gain(eta)), z)

    def complement(self, dprime: ArrayLike) -> Any:
        """1 − pc, precise however small it is."""
        return self._elementwise(lambda eta: self._share(1 - self.chance, self._gain(eta)), dprime)

    def discriminators(self, dprime: ArrayLike) -> Any:
        """The proportion pd = (pc − chance)/(1 − chance), precise however small it is."""

        def proportion(eta: Array) -> Array:
            excess = self.chance * np.expm1(np.minimum(self._gain(eta), 700))
            return excess / (1 + excess)

        return self._elementwise(proportion, dprime)

    def inverse_deriv(self, z: ArrayLike) -> Any:
        """The slope of pc in d′."""
        return self._elementwise(lambda eta: self._slopes(eta, 1)[0], z)

    def inverse_deriv2(self, z: ArrayLike) -> Any:
        """The second derivative of pc in d′."""
        return self._elementwise(lambda eta: self._slopes(eta, 2)[1], z)

    def deriv(self, p: ArrayLike) -> Any:
        """The slope of d′ in pc.

        It is finite everywhere, as statsmodels requires. On the chance floor it is large, so
        that floored rows have almost no weight. Below chance, where only a starting value
        can be, it is moderate, so that failures count in the first iteration.
        """

        def rate(p: Array) -> Array:
            slope = self._slopes(self._working_dprime(p), 1)[0]
            return np.where(self._floored(p) & (p == self.chance), FLOOR_DERIV, 1 / slope)

        return self._elementwise(rate, p)

    def deriv2(self, p: ArrayLike) -> Any:
        """The second derivative of d′ in pc; 0 at or below the chance floor."""

        def curvature(p: Array) -> Array:
            slope, bend = self._slopes(self._working_dprime(p), 2)
            return np.where(self._floored(p), 0.0, -bend / slope / slope / slope)

        return self._elementwise(curvature, p)

    def log_probabilities(self, eta: ArrayLike, order: int = 2) -> Array:
        """log pc and log(1 − pc), with their derivatives in the linear predictor.

        Parameters
        ----------
        eta : array_like
            Linear predictors, of any shape. The results are finite for all of them.
        order : {0, 1, 2, 3}
            The highest derivative.

        Returns
        -------
        ndarray of shape (order + 1, 2) + eta.shape
            ``[k, 0]`` is the k-th derivative of log pc, and ``[k, 1]`` of log(1 − pc). Unless
            the link is signed, derivatives are 0 below η = 0, and right-handed at 0.
        """
        curve, signed = self._curve, self.signed
        return in_blocks(
            lambda x: curve.log_probabilities(x, signed, order), np.asarray(eta, dtype=float)
        )

    def _elementwise(self, function: Callable[[Array], Array], values: Any) -> Any:
        """Apply a function of a vector to values of any shape, keeping a scalar a scalar."""
        return in_blocks(function, np.asarray(values, dtype=float))[()]

    def _gain(self, eta: Array) -> Array:
        return self._curve.gain(eta, self.signed)[0]

    @staticmethod
    def _share(at_chance: float, log_odds_against: Array) -> Array:
        with np.errstate(over="ignore"):
            return at_chance / (at_chance + (1 - at_chance) * np.exp(log_odds_against))

    def _slopes(self, eta: Array, order: int) -> list[Array]:
        """The first `order` (1 or 2) derivatives of pc."""
        gain = self._curve.gain(eta, self.signed, order)
        log_odds = gain[0] + self._curve.chance_log_odds
        odds = np.exp(-np.abs(log_odds))
        variance = odds / (1 + odds) ** 2
        slopes = [variance * gain[1]]
        if order == 2:
            slopes.append(variance * (2 * gain[2] - np.tanh(log_odds / 2) * gain[1] ** 2))
        return slopes

    def _dprime(self, pc: Array, miss: Array) -> Array:
        chance = self.chance
        excess = pc - chance
        if not self.signed:
            np.maximum(excess, 0.0, out=excess)
        smaller = np.minimum(chance * miss, (1 - chance) * (pc if self.signed else 1.0))
        with np.errstate(divide="ignore", over="ignore"):
            gain = np.log1p(np.abs(excess) / np.maximum(smaller, 0.0))
        return self._curve.dprime(np.copysign(gain, excess))

    def _floored(self, p: Array) -> Array:
        return (p <= self.chance) & (not self.signed)

    def _working_dprime(self, p: Array) -> Array:
        """The d′ at which to differentiate: one where the slope is not 0."""
        p = np.clip(p, 1e-100, 1 - EPSILON / 2)
        p[self._floored(p)] = (1 + self.chance) / 2
        return self._dprime(p, 1 - p)

    @cached_property
    def _curve(self) -> Curve:
        return _tabulate(self)

    def _options(self) -> dict[str, Any]:
        """The constructor's arguments, where they are not the defaults."""
        return {} if self.signed == self.directional else {"signed": self.signed}

    def _identity(self) -> tuple[Any, ...]:
        # A subclass that redefines a protocol but keeps its name must not share its table.
        return self.name, self.signed, type(self).define_log_miss

    def __repr__(self) -> str:
        options = ", ".join(f"{name}={value!r}" for name, value in self._options().items())
        return f"{type(self).__name__}({options})"

    def __eq__(self, other: object) -> bool:
        if not isinstance(other, Task):
            return NotImplemented
        return self._identity() == other._identity()

    def __hash__(self) -> int:
        return hash(self._identity())

    def __getstate__(self) -> dict[str, Any]:
        return {name: value for name, value in vars(self).items() if name != "_curve"}


@cache
def _tabulate(task: Task) -> Curve:
    def log_odds(d: Array) -> Array:
        return task.define_log_correct(d) - task.define_log_miss(d)

    return Curve(log_odds, task.chance, task.reach, even=not task.directional)
