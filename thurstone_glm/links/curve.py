"""A protocol's curve and its inverse, tabulated from the definition."""

from collections.abc import Callable
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.links.table import HUGE, Table

SIGNS = np.array([[1.0], [-1.0]])


class Curve:
    """The *gain*: the log odds of a correct answer at d′, less the log odds of chance.

    This one function gives pc, 1 − pc and pc − chance, each without cancellation, and it
    tends to a parabola in both tails. Methods take vectors.

    Parameters
    ----------
    log_odds : callable
        The definition.
    chance : float
        The probability at d′ = 0.
    reach : float
        How far to follow the definition.
    even : bool
        Whether d′ and −d′ have the same probability.
    """

    def __init__(
        self, log_odds: Callable[[Array], Array], chance: float, reach: float, even: bool
    ) -> None:
        self.chance, self.reach, self.even = chance, reach, even
        self.chance_log_odds = np.log(chance / (1 - chance))
        self.table = Table(
            lambda d: log_odds(np.abs(d) if even else d) - self.chance_log_odds,
            reach,
            two_sided=not even,
            even=even,
        )

    def gain(self, eta: Array, signed: bool, order: int = 0) -> list[Array]:
        """The gain and its k-th derivatives over k!; flat below 0 unless `signed`."""
        d = np.maximum(eta, -HUGE if signed else 0.0)
        terms = self.table.derivatives(np.minimum(d, HUGE, out=d), order)
        if order and not signed:
            rising = eta >= 0
            for term in terms[1:]:
                term *= rising
        return terms

    def log_probabilities(self, eta: Array, signed: bool, order: int) -> Array:
        """log pc and log(1 − pc) with their derivatives, by the chain rule through the logit."""
        gain = self.gain(eta, signed, order)
        out = np.empty((order + 1, 2, eta.size))
        log_odds = gain[0] + self.chance_log_odds
        logs = np.minimum(SIGNS * log_odds, 0.0)
        np.subtract(logs, np.log1p(np.exp(logs[0] + logs[1])), out=out[0])
        if order == 0:
            return out
        # The derivatives of the two logs in the log odds: 1 − pc and −pc.
        rates = np.exp(out[0])[::-1] * SIGNS
        first = np.multiply(rates, gain[1], out=out[1])
        if order > 1:
            curvature = rates * (2 * gain[2])
            second = np.add(curvature, first[0] * first[1], out=out[2])
        if order > 2:
            shared = first[0] * (curvature[1] + second[1]) + first[1] * second[0]
            np.add(rates * (6 * gain[3]), shared, out=out[3])
        return out

    def dprime(self, gain: Array) -> Array:
        """The d′ that has each gain, which an even curve needs to be 0 or more."""
        bounded = np.clip(gain, -HUGE, HUGE)
        d = self._inverse_table.derivatives(self._straighten(bounded), 0)[0]
        np.copyto(d, gain, where=np.isinf(gain))
        return d

    def _straighten(self, gain: Array) -> Array:
        """A smooth function of the gain that is nearly linear in d′."""
        return np.sqrt(gain) if self.even else gain / np.sqrt(np.sqrt(gain * gain + 16))

    @cached_property
    def _inverse_table(self) -> Table:
        grid = np.linspace(0 if self.even else -self.reach, self.reach, 1001)
        straight = self._straighten(self.table.derivatives(grid, 0)[0])

        def solve(u: Array) -> Array:
            if self.even:
                target, d = u**2, np.interp(np.abs(u), straight, grid)
            else:
                target = u * np.sqrt((u**2 + np.sqrt(u**4 + 64)) / 2)
                d = np.interp(u, straight, grid)
            for _ in range(4):
                gain, slope = self.table.derivatives(d, 1)
                d -= (gain - target) / slope
            return np.copysign(d, u)

        # No probability that a float can hold has log odds beyond 745, which is 27.3².
        return Table(solve, min(straight[-1], 28), two_sided=not self.even)
