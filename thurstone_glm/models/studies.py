"""Binomial studies, each under a protocol of its own."""

import copy
from collections.abc import Sequence
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import settle
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import Maximum, warn_unless
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.search import find_maximum
from thurstone_glm.fitting.solution import Coordinates, Solution
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import link_extremes

_SCAN = np.linspace(0, 1, 33)


class Studies(Likelihood):
    """The likelihood of a d′ for each study. `kinds` says which of `links` each has.

    The arrays are (studies,) or, for a batch of sets of studies, (batch, studies).
    """

    def __init__(
        self, links: Sequence[ThurstoneLink], kinds: Array, correct: Array, wrong: Array
    ) -> None:
        self.links, self.kinds, self.correct, self.wrong = links, kinds, correct, wrong
        self.floored = np.array([not link.signed for link in links])[kinds]
        self.lower = np.where(np.atleast_2d(self.floored)[0], 0, -np.inf)
        self.upper = np.full(kinds.shape[-1], np.inf)

    def terms(self, dprimes: Array) -> Array:
        """Each study's log-likelihood and two derivatives, (3, batch, studies)."""
        logs, kinds = np.empty((3, 2, *dprimes.shape)), np.broadcast_to(self.kinds, dprimes.shape)
        for kind, link in enumerate(self.links):
            if (chosen := kinds == kind).any():
                logs[:, :, chosen] = link.log_probabilities(dprimes[chosen])
        return logs[:, 0] * self.correct + logs[:, 1] * self.wrong

    def evaluate(self, points: Array) -> Evaluation:
        values, slopes, bends = self.terms(points)
        return Evaluation(values.sum(axis=1), slopes, -bends[:, None] * np.eye(points.shape[1]))

    def starts(self) -> Array:
        """Each study's own estimate, kept finite."""
        point = np.empty(len(self.kinds))
        for kind, link in enumerate(self.links):
            correct, wrong = self.correct[self.kinds == kind], self.wrong[self.kinds == kind]
            own = link.dprime(correct, correct + wrong)
            point[self.kinds == kind] = np.clip(own, *link_extremes(link))
        return point[None]

    def rivals(self, point: Array, thorough: bool) -> Array:
        # Held a distance apart, two studies may do best with a floored one on or off its floor.
        floored = point[self.lower == 0]
        return point + np.array([[-floored.min()], [1.0]]) if floored.size else point[None][:0]

    def take(self, members: Array) -> Likelihood:
        if self.kinds.ndim == 1:
            return self
        part = copy.copy(self)
        for name in ("kinds", "correct", "wrong"):
            setattr(part, name, getattr(self, name)[members])
        return part

    def isolate(self, columns: Array) -> Likelihood | None:
        return Studies(self.links, self.kinds[columns], self.correct[columns], self.wrong[columns])

    def separate(self, names: list[str]) -> Solution:
        """The fit of a d′ for each study."""
        point = self.starts()
        maximum = Maximum(point[0], float(self.terms(point)[0].sum()))
        return _solution(self, names, maximum, self.wrong == 0, self.correct == 0)

    def without(self, study: int) -> Studies:
        """The other studies."""
        arrays = (np.delete(array, study) for array in (self.kinds, self.correct, self.wrong))
        return Studies(self.links, *arrays)

    def pearson(self, dprime: float) -> float:
        """Pearson's X² between the studies' own fits, which are not below a floor, and one d′."""
        links, trials = self.links, self.correct + self.wrong
        chances = np.exp([link.log_probabilities(np.array([dprime]), 0)[0] for link in links])
        pc, miss = chances[self.kinds, :, 0].T
        floors = np.array([link.chance for link in links])[self.kinds] * self.floored
        own = np.maximum(self.correct / trials, floors)
        return float((trials * (own - pc) ** 2 / (pc * miss)).sum())

    def common(self) -> Solution:
        """The fit of one d′ for all."""
        likelihood = _Common(self)
        maximum = find_maximum(likelihood)
        warn_unless(maximum.converged)
        extreme = (np.array([not counts.any()]) for counts in (self.wrong, self.correct))
        return _solution(likelihood, ["dprime"], maximum, *extreme)


class _Common(Likelihood):
    """One d′, floored if any study's is."""

    def __init__(self, studies: Studies) -> None:
        self.studies = studies
        self.lower, self.upper = studies.lower.max(keepdims=True), studies.upper[:1]

    def evaluate(self, points: Array) -> Evaluation:
        dprimes = np.repeat(points, len(self.studies.kinds), axis=1)
        values, slopes, bends = self.studies.terms(dprimes).sum(axis=2)
        return Evaluation(values, slopes[:, None], -bends[:, None, None])

    @cached_property
    def _scan(self) -> tuple[Array, Array]:
        """The peaks and the top of a scan between the studies' own estimates, where maxima lie."""
        own = np.maximum(self.studies.starts(), self.lower)
        scan = (own.min() + np.ptp(own) * _SCAN**2)[:, None]
        values, slopes, _ = self.evaluate(scan)
        rising = np.concatenate([[True], slopes[:, 0] >= 0, [False]])
        # The floor itself may be level, so the climb starts from the far side of each peak.
        beyond = np.flatnonzero(rising[:-1] & ~rising[1:])
        return scan[np.minimum(beyond, len(scan) - 1)], scan[values.argmax()]

    def starts(self) -> Array:
        return np.vstack(self._scan)

    def near_rivals(self, point: Array, margin: float) -> Array:
        peaks = self._scan[0]
        return peaks if len(peaks) > 1 else super().near_rivals(point, margin)


def _solution(
    likelihood: Likelihood, names: list[str], maximum: Maximum, rising: Array, falling: Array
) -> Solution:
    predictor, floored = Predictor.identity(len(names)), likelihood.lower == 0
    ends = maximum.point, maximum.point  # those that run off are already far enough out
    point, boundary = settle(predictor, maximum.point, rising, falling, floored, ends)  # type: ignore[arg-type]
    return Solution(
        names, Coordinates.of(predictor), maximum._replace(point=point), likelihood, boundary
    )
