"""What a model must supply to be maximised and profiled."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thurstone_glm._types import Array

if TYPE_CHECKING:
    from thurstone_glm.fitting.restriction import Restriction


class Evaluation(NamedTuple):
    """A log-likelihood at a batch of points."""

    value: Array  # (batch,); -inf or NaN where a point is impossible
    gradient: Array  # (batch, size)
    curvature: Array  # (batch, size, size): minus the Hessian, which may be indefinite


class Likelihood(ABC):
    """A log-likelihood over working parameters, evaluated at many points at once.

    Working parameters are scaled so that a change of 1 is large but not absurd, whatever
    the units of the data. Starts, profile limits and resamples all travel as one batch,
    which is what makes small fits quick in numpy.

    Attributes
    ----------
    lower, upper : ndarray
        Bounds on the working parameters, infinite where there are none.
    exact_curvature : bool
        If false, the curvature is only a positive definite first guess, which the
        maximiser refines from the gradients.
    noise : float
        How far values may disagree with gradients, as when quadrature nodes move.
    resolution : float
        A step that promises to gain less than this is not worth an evaluation.
    farthest : float
        A limit beyond this many working units does not exist.
    """

    lower: Array
    upper: Array
    exact_curvature: bool = True
    resolution: float = 0.0
    farthest: float = 300.0

    @property
    def noise(self) -> float:
        return 0.0

    @abstractmethod
    def evaluate(self, points: Array) -> Evaluation:
        """The log-likelihood and its derivatives at `points`, of shape (batch, size)."""

    @abstractmethod
    def starts(self) -> Array:
        """Points to climb from, of shape (count, size)."""

    def confine(self, points: Array) -> Array:
        """The points brought back to where a climb may go."""
        return np.minimum(np.maximum(points, self.lower), self.upper)

    def contested(self, points: Array, restriction: Restriction | None) -> Array:
        """Which of these local maxima could have a rival. The others are spared the search."""
        return np.ones(len(points), dtype=bool)

    def rivals(self, point: Array, thorough: bool) -> Array:
        """Starts from which a maximum higher than the one at `point` might be reached.

        `thorough` is true when fitting, and false for the many maxima along a profile.
        """
        return np.empty((0, point.size))

    def rivals_of_each(self, points: Array, thorough: bool) -> tuple[Array, Array]:
        """The `rivals` of a batch of maxima: the member that owns each start, and the starts."""
        members = np.arange(len(points))
        found = [self.take(m).rivals(points[m[0]], thorough) for m in members[:, None]]
        return members.repeat(list(map(len, found))), np.concatenate(found)

    def near_rivals(self, point: Array, margin: float) -> Array:
        """Starts that might reach other maxima within `margin` of the global one at `point`.

        Intervals must take those in, or they would be too narrow.
        """
        return np.empty((0, point.size))

    def steep_starts(self, points: Array, values: Array) -> tuple[Array, Array]:
        """Owners and far starts which, moved onto a restriction, might beat its maxima."""
        return np.empty(0, dtype=int), points[:0]

    def footprint(self) -> int:
        """Roughly how many numbers one point needs, which sets the size of a batch."""
        return self.lower.size**2

    def stages(self) -> Sequence[Likelihood]:
        """Ever sharper smooth stand-ins to climb in turn, if this likelihood has kinks."""
        return (self,)

    def take(self, members: Array) -> Likelihood:
        """The likelihood for these members of the batch, if each has data of its own."""
        return self

    def isolate(self, columns: Array) -> Likelihood | None:
        """The terms that involve only `columns` (batch, count), if they stand apart."""
        return None

    def information(self, point: Array) -> Array:
        """The information matrix behind standard errors: observed, unless overridden."""
        if self.exact_curvature:
            return self.evaluate(point[None]).curvature[0]
        shifts = 1e-4 * np.eye(point.size)
        above = np.minimum(point + shifts, self.upper)
        below = np.maximum(point - shifts, self.lower)
        change = self.evaluate(below).gradient - self.evaluate(above).gradient
        slopes = change / np.diag(above - below)[:, None]
        return (slopes + slopes.T) / 2
