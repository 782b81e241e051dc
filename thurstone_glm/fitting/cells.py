"""Likelihoods that depend on the parameters through each cell's d′, which may be floored."""

import copy
from abc import abstractmethod
from collections.abc import Sequence
from functools import cached_property
from typing import NamedTuple, Self

import numpy as np
from scipy.special import expit

from thurstone_glm._types import Array
from thurstone_glm.fitting.boundary import AT_FLOOR, Boundary, settle
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, Maximum, maximise
from thurstone_glm.fitting.misfit import misfits
from thurstone_glm.fitting.predictor import MANY_LEVELS, Predictor
from thurstone_glm.fitting.ramps import Ramps
from thurstone_glm.fitting.restriction import Linear, Restriction
from thurstone_glm.fitting.rivals import (
    FEW_CELLS,
    PROFILE_MARGIN,
    SMALL_TABLE,
    CellGuesses,
    across_kinks,
    cliffs,
    floor_rivals,
    steep_ramps,
    within_reach,
)
from thurstone_glm.fitting.search import find_maximum, runners_up

_NEARLY_FLOORED, _ROUNDING = 0.05, 1e-4
_STEEP_CELLS = 256  # with more, no step fits well enough to matter
_RAMPS_AMONG_PLATEAUS = 24
_WORTH_LOOKING_PAST = 1.0  # how much lower a rival may be, in log-likelihood


class CellTerms(NamedTuple):
    """A log-likelihood, and its derivatives by the cells' d′ and any extra parameters."""

    value: Array  # (batch,)
    slopes: Array  # (batch, cells)
    bends: Array  # (batch, cells): second derivatives
    extra_slopes: Array | None = None  # (batch, extras)
    cross_bends: Array | None = None  # (batch, extras, cells)
    extra_bends: Array | None = None  # (batch, extras, extras)


class CellLikelihood(Likelihood):
    """The floor, the chain rule and the global search, for any model of cells with a d′.

    The working parameters are the predictor's, followed by the model's extra ones. A
    subclass supplies `terms` and these attributes.

    Attributes
    ----------
    floored : bool
        Whether d′ = max(0, η).
    kinked : bool
        Whether the likelihood has a slope at the floor.
    guesses : CellGuesses
        What each cell's own data say of its d′.
    rising, falling : ndarray
        The cells whose likelihood grows for ever as d′ rises, or falls.
    extremes : tuple of float
        A low and a high d′ that are as good as infinite.
    extra_starts : ndarray
        Starting values (count, extras) of the extra parameters.
    extra_bounds : ndarray
        Their lower and upper bounds, (2, extras).
    """

    predictor: Predictor
    floored: bool
    kinked: bool = False
    guesses: CellGuesses
    rising: Array
    falling: Array
    extremes: tuple[float, float]
    extra_starts: Array = np.empty((1, 0))
    extra_bounds: Array = np.empty((2, 0))
    _kink_widths: tuple[float, ...] = (3e-2, 1e-3, 3e-5, 1e-6, 3e-8)  # of the rounded stand-ins
    _kink_width: float = 0.0

    @abstractmethod
    def terms(self, dprimes: Array, extras: Array) -> CellTerms:
        """The log-likelihood at `dprimes` (batch, cells) and `extras` (batch, extras)."""

    def might_give_up(self, value: float | Array) -> Array:
        """The cells above chance that a maximum higher than `value` might put on the floor."""
        return self.guesses.above_chance

    @cached_property
    def ramps(self) -> list[Ramps]:
        return Ramps.of(self.predictor)

    def ramp_rivals(self, point: Array, least: float, thorough: bool) -> tuple[Array, bool]:
        """Starts from a scan of ramps that might reach `least`, and whether the scan is whole."""
        return np.empty((0, point.size)), False

    def use(self, predictor: Predictor) -> Self:
        """Take this predictor, and the bounds that go with it."""
        self.predictor = predictor
        vars(self).pop("ramps", None)
        floor = 0.0 if self.floored and predictor.saturated else -np.inf
        self.lower = np.concatenate([np.full(predictor.size, floor), self.extra_bounds[0]])
        self.upper = np.concatenate([np.full(predictor.size, np.inf), self.extra_bounds[1]])
        return self

    def constrained(self, rows: Array, values: Array) -> Self:
        """The smaller model in which ``rows @ coefficients == values``."""
        return copy.copy(self).use(self.predictor.constrained(rows, values))

    def pooled(self) -> CellLikelihood:
        """A model with the same greatest value, whose cells are pooled if that makes it simpler."""
        return self

    def footprint(self) -> int:
        cells = self.predictor.offset.size
        return (self.lower.size + 8) * max(cells, self.lower.size)

    def evaluate(self, points: Array) -> Evaluation:
        dprimes, rate, turn = self._floor(self.predictor.eta(points))
        return self._chain(self.terms(dprimes, points[:, self.predictor.size :]), rate, turn)

    def _chain(self, terms: CellTerms, rate: Array | None, turn: Array | None) -> Evaluation:
        """From derivatives by d′ to derivatives by the working parameters."""
        predictor, size = self.predictor, self.predictor.size
        slopes, bends = terms.slopes, terms.bends
        if rate is not None:
            slopes, bends = slopes * rate, bends * rate
        if turn is not None:
            bends = bends * rate + terms.slopes * turn
        gradient, curvature = predictor.gradient(slopes), predictor.curvature(-bends)
        if terms.extra_slopes is None or terms.cross_bends is None or terms.extra_bends is None:
            return Evaluation(terms.value, gradient, curvature)
        cross = terms.cross_bends if rate is None else terms.cross_bends * rate[:, None]
        whole = np.empty((len(gradient), self.lower.size, self.lower.size))
        whole[:, :size, :size], whole[:, size:, size:] = curvature, -terms.extra_bends
        whole[:, size:, :size] = -predictor.gradient(cross)
        whole[:, :size, size:] = np.swapaxes(whole[:, size:, :size], 1, 2)
        return Evaluation(terms.value, np.hstack([gradient, terms.extra_slopes]), whole)

    def _floor(self, eta: Array) -> tuple[Array, Array | None, Array | None]:
        """d′, and its first and second derivatives by η unless they are 1 and 0."""
        if not self.floored or self.predictor.saturated:
            return eta, None, None
        if width := self._kink_width:
            rate = expit(eta / width)
            return width * np.logaddexp(0, eta / width), rate, rate * (1 - rate) / width
        return np.maximum(eta, 0), eta > 0, None

    def stages(self) -> Sequence[Likelihood]:
        if not (self.kinked and self.floored) or self.predictor.saturated:
            return (self,)
        stages = [copy.copy(self) for _ in self._kink_widths]
        for stage, width in zip(stages, self._kink_widths, strict=True):
            stage._kink_width = width
        return stages

    def starts(self) -> Array:
        point = self.predictor.nearest(self.guesses.dprimes[None], self.guesses.weights[None])
        return np.hstack([np.repeat(point, len(self.extra_starts), axis=0), self.extra_starts])

    def rivals(self, point: Array, thorough: bool) -> Array:
        margin = 0 if thorough else PROFILE_MARGIN
        return self._rivals(point, thorough or self._has_plateaus, margin)

    @property
    def _cells_compete(self) -> bool:
        """Whether the floor can give rival maxima, which a lone cell with its own d′ has not."""
        return self.floored and self.predictor.size > self.predictor.saturated

    @property
    def _has_plateaus(self) -> bool:
        """Whether a small table has perfect cells, which can run off in many ways."""
        return self.rising.size <= SMALL_TABLE and bool(self.rising.any())

    def near_rivals(self, point: Array, margin: float) -> Array:
        if self.predictor.saturated:
            return super().near_rivals(point, margin)
        return self._rivals(point, True, margin)

    def steep_starts(self, points: Array, values: Array) -> tuple[Array, Array]:
        predictor = self.predictor
        small = 1 < predictor.size <= MANY_LEVELS and predictor.offset.size <= _STEEP_CELLS
        if not (self.floored and small) or predictor.saturated:
            return super().steep_starts(points, values)
        # The cells can pivot about a held d′, and a climb may tip them the wrong way.
        doubtful = self.might_give_up(values[:, None]).any(axis=-1)
        members = np.flatnonzero(np.broadcast_to(doubtful, len(points)))
        count = _RAMPS_AMONG_PLATEAUS if self._has_plateaus else min(predictor.size - 2, 3)
        ramps = steep_ramps(predictor, points[members, : predictor.size], count)
        owners = members.repeat(ramps.shape[1])
        extras = points[owners, predictor.size :]
        return owners, np.hstack([ramps.reshape(-1, predictor.size), extras])

    def _within_reach(self, point: Array, thorough: bool, margin: float) -> tuple[Array, float]:
        """The cells that a rival might take across the floor, and the value that it must reach."""
        predictor, eta = self.predictor, self.predictor.eta(point)
        dprimes, rate, turn = self._floor(eta[None])
        terms = self.terms(np.maximum(dprimes, AT_FLOOR), point[None, predictor.size :])
        here = self._chain(terms, rate, turn)
        least = here.value[0] - margin
        cells = np.flatnonzero(self.might_give_up(least))
        if predictor.basis is None or not cells.size:
            return cells[np.argsort(np.abs(eta[cells]))], least
        near = within_reach(
            predictor, self.guesses, cells, eta, here.curvature[0], thorough, margin
        )
        if near.size or not thorough or eta.size <= FEW_CELLS or predictor.columns is None:
            return near, least
        wrong_shape = misfits(predictor.columns, eta, terms.slopes[0], self.guesses.weights)
        return cells if wrong_shape else near, least

    def _rivals(self, point: Array, thorough: bool, margin: float) -> Array:
        predictor, own = self.predictor, point[: self.predictor.size]
        if not self._cells_compete:
            return np.empty((0, point.size))
        cells, least = self._within_reach(point, thorough, margin)
        if not cells.size:
            return np.empty((0, point.size))
        starts, whole = self.ramp_rivals(own, least, thorough)
        # A whole scan finds the best ramps, but an interval needs every one that is good enough.
        if margin or not whole:
            more = [floor_rivals(predictor, self.guesses, cells, own, thorough)]
            if thorough and predictor.basis is not None:
                ones = np.ones((1, predictor.offset.size))
                more += [cliffs(predictor.basis, self.rising), predictor.nearest(-ones, ones)]
                if np.ptp(predictor.offset) or not self.ramps:  # no scan sees such a design whole
                    more += [steep := steep_ramps(predictor, own[None], 4)[0], steep / 10]
            elif predictor.basis is not None:
                # A limit at the design's edge may cost least with only that cell off the floor.
                eta = predictor.eta(own)
                more.append(predictor.gradient(100 * eta - 99 * eta.max()) / eta.size)
            starts = np.vstack([starts, *more])
        return _with_extras(starts, point)

    def fit(
        self, start: Array | None = None, *, maxiter: int = MAX_ITERATIONS
    ) -> tuple[Maximum, Boundary]:
        """The global maximum, chosen by the conventions at chance and at 100%."""
        maximum = find_maximum(self, start, maxiter=maxiter)
        if self.floored and not self.predictor.saturated and maximum.converged:
            maximum = self._cross_kinks(self._look_past_rivals(maximum))
        if not maximum.converged:
            # The way to a maximum at infinity can be slow, and settling goes straight there.
            settled = self.settle(self._snap_to_floor(maximum))[0]
            again = maximise(self, settled.point[None], maxiter=maxiter)
            again.iterations[0] += maximum.iterations
            maximum = again.first() if again.values[0] >= maximum.value - 1e-9 else maximum
        return self.settle(self._snap_to_floor(maximum))

    def settle(self, maximum: Maximum) -> tuple[Maximum, Boundary]:
        """Apply the conventions at chance and at 100% to a maximum."""
        point, boundary = settle(
            self.predictor, maximum.point, self.rising, self.falling, self.floored, self.extremes
        )
        if point is not maximum.point:
            value = float(self.evaluate(point[None]).value[0])
            maximum = maximum._replace(point=point, value=value)
        return maximum, boundary

    def _look_past_rivals(self, maximum: Maximum) -> Maximum:
        """With plateaus, or cells given up, a better choice may lie beyond a worse one."""
        given_up = self.guesses.above_chance & (self.predictor.eta(maximum.point) < AT_FLOOR)
        if not (self._has_plateaus or (given_up.sum() > 1 and given_up.size <= FEW_CELLS)):
            return maximum
        others = runners_up(self, maximum, _WORTH_LOOKING_PAST)
        if not others.values.size or others.values[0] <= maximum.value + 1e-7:
            return maximum
        return find_maximum(self, others.points[0])

    def _cross_kinks(self, maximum: Maximum) -> Maximum:
        """Step over the nearest kinks: each cell above chance has a slight maximum either side."""
        if not (self.kinked and self.predictor.size and self.guesses.above_chance.any()):
            return maximum
        sharp, size = copy.copy(self), self.predictor.size
        sharp._kink_widths = self._kink_widths[2:]  # wider ones would blur the slighter maxima
        for _ in range(5):
            point = self.settle(maximum)[0].point
            curvature = self.evaluate(point[None]).curvature[0]
            starts = across_kinks(self.predictor, self.guesses, point[:size], curvature)
            found = maximise(sharp, _with_extras(starts, point))
            if not (better := found.converged & (found.values > maximum.value + 1e-6)).any():
                break
            maximum = found.take(np.argsort(np.where(better, -found.values, np.inf))).first()
        return maximum

    def _snap_to_floor(self, maximum: Maximum) -> Maximum:
        """Finish the approach of cells to the floor, which is slow where the top is quartic."""
        eta = self.predictor.eta(maximum.point)
        if not self.floored or not ((eta > AT_FLOOR) & (eta < _NEARLY_FLOORED)).any():
            return maximum
        # A cell with any real hold on the maximum is not flat, and stops short only by rounding.
        size, curvature = self.predictor.size, self.evaluate(maximum.point[None]).curvature[0]
        flat = np.linalg.eigvalsh(curvature[:size, :size])[0] <= 0.1
        near = np.flatnonzero((eta > -AT_FLOOR) & (eta < (_NEARLY_FLOORED if flat else _ROUNDING)))
        if not (eta[near] > AT_FLOOR).any():
            return maximum
        rows = np.pad(self.predictor.matrix[near], [(0, 0), (0, self.extra_starts.shape[1])])
        held = Restriction(Linear(rows[None]), -self.predictor.offset[near][None], np.array([1e8]))
        snapped = maximise(self, maximum.point[None], held)
        if snapped.values[0] < maximum.value - 1e-9:
            return maximum
        return maximum._replace(point=snapped.points[0], value=float(snapped.values[0]))


def _with_extras(starts: Array, point: Array) -> Array:
    """Starts of the predictor's parameters, followed by the point's extra ones."""
    return np.hstack([starts, np.tile(point[starts.shape[1] :], (len(starts), 1))])
