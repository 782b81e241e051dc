"""The likelihood of curves that may share parameters."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.fitting.likelihood import Evaluation
from thurstone_glm.models.psychometric.form import Form, Frame
from thurstone_glm.models.psychometric.layout import Layout, Matrix, dense
from thurstone_glm.models.psychometric.levels import Levels
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    MOST_RATES,
    SLOPE,
    curve_terms,
    curve_values,
    screened,
)
from thurstone_glm.models.psychometric.solo import Solo
from thurstone_glm.sigmoids import Sigmoid

# For rates below 0 that no box can rule out; per trial, in ever stiffer stages.
_PENALTIES = (1e1, 1e4, 1e8)
_NUMBERS_IN_CACHE = 12_000


@dataclass
class Linked(Form):
    """All the curves of a study.

    `success` is (members, levels): one row for the data, or a row for each resample.
    """

    sigmoid: Sigmoid
    levels: Levels
    layout: Layout
    success: Array
    penalty: float = _PENALTIES[-1]

    def __post_init__(self) -> None:
        self.lower, self.upper = self.layout.lower, self.layout.upper
        self.failure = self.levels.trials - self.success
        self._rates = [kind for kind in (GUESS, LAPSE) if kind in self.layout.blocks]
        bases = self.layout.bases
        self._unboxed = [kind for kind in self._rates if kind in bases and bases[kind].min() < 0]

    @property
    def noise(self) -> float:
        # The ridge that leads to a step bends ever more sharply, for ever smaller gains.
        return 1e-7

    def arguments(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """At each level: z, the distance from the location, guess and lapse."""
        location, slope, guess, lapse = self._at_levels(self.on_axis(values))
        distance = self.levels.position - location
        return slope * distance, distance, guess, lapse

    def _at_levels(self, values: Array) -> Array:
        return np.moveaxis(values, -1, 0).repeat(self.levels.sizes, axis=-1)

    def value(self, points: Array) -> Array:
        if len(points) > 1 and len(points) * self.levels.position.size > _NUMBERS_IN_CACHE:
            halves = np.array_split(np.arange(len(points)), 2)
            return np.concatenate([self.take(half).value(points[half]) for half in halves])
        values = self.layout.values(points)
        deficits = np.minimum(values[..., GUESS:], 0)
        values[..., GUESS:] -= deficits
        z, _, guess, lapse = self.arguments(values)
        fit = curve_values(self.sigmoid, z, self.success, self.failure, guess, lapse)
        return fit - self.penalty * (deficits**2).sum(axis=2) @ self.layout.weights / 2

    def evaluate(self, points: Array) -> Evaluation:
        value, gradient, curvature = self.terms(self.layout.values(points))
        return screened(np.isfinite(value), value, *self.layout.chain(gradient, curvature))

    def terms(self, values: Array) -> tuple[Array, Array, Array]:
        """The log-likelihood, and its gradient and curvature in each curve's four values."""
        z, distance, guess, lapse = self.arguments(values)
        value, gradient, curvature = curve_terms(
            self.sigmoid,
            z,
            distance,
            self.success,
            self.failure,
            guess,
            lapse,
            self.levels.total,
            bool(self._rates),
        )
        self._from_intercept(values, gradient, curvature)
        for kind in self._unboxed:
            stiffness = self.penalty * self.layout.weights
            deficit = np.minimum(values[..., kind], 0)
            value = value - stiffness * deficit**2 / 2
            gradient[..., kind] -= stiffness * deficit
            curvature[..., kind, kind] += stiffness * (deficit < 0)
        possible = (values[..., GUESS] + values[..., LAPSE]).max(axis=1) <= MOST_RATES
        return np.where(possible, value.sum(axis=1), -np.inf), gradient, curvature

    def _from_intercept(self, values: Array, gradient: Array, curvature: Array) -> None:
        """Turn derivatives in the intercept of z into those in the location, in place."""
        stretch = 1 / values[..., LOCATION] if self.sigmoid.logarithmic else 1.0
        factor, twist = -values[..., SLOPE] * stretch, gradient[..., LOCATION] * stretch
        gradient[..., LOCATION] *= factor
        curvature[..., LOCATION, :] *= factor[..., None]
        curvature[..., :, LOCATION] *= factor[..., None]
        curvature[..., LOCATION, SLOPE] += twist
        curvature[..., SLOPE, LOCATION] += twist
        if self.sigmoid.logarithmic:
            curvature[..., LOCATION, LOCATION] += twist * factor

    @cached_property
    def frame(self) -> Frame:
        layout, levels = self.layout, self.levels
        places = levels.position[levels.padded[0]]
        return Frame(layout.free, layout.uses, places[None], levels.standard[1])

    def to_curves(self, points: Array) -> Array:
        return self.on_axis(self.layout.values(points))

    def from_curves(self, curves: Array) -> Array:
        values = curves.copy()
        values[..., LOCATION] = self.sigmoid.from_axis(values[..., LOCATION])
        return self.layout.through(values)

    def alone(self, points: Array) -> tuple[Solo, Array]:
        curves = self.to_curves(points)
        solo = self.as_solo(curves, (True, *self.layout.free[SLOPE:]))[0]
        return solo, solo.from_curves(self.standardised(curves))

    def as_solo(
        self, curves: Array, free: tuple[bool, ...], pooled: tuple[Levels, Array] | None = None
    ) -> tuple[Solo, Array, Array]:
        """Every member's curves as a batch of single ones, and the centre and unit of each axis.

        What is not `free` stays as in `curves` (members, curves, 4). `pooled` replaces the data.
        """
        (levels, success), count = pooled or (self.levels, self.success), len(curves)
        curves = curves.reshape(-1, 4)
        centre, unit = (np.tile(figure, count) for figure in levels.standard)
        centre = centre if free[LOCATION] else curves[:, LOCATION].copy()
        places, real = levels.padded
        position = (np.tile(levels.position[places], (count, 1)) - centre[:, None]) / unit[:, None]
        success = np.broadcast_to(success[:, places] * real, (count, *places.shape))
        success = success.reshape(position.shape)
        failure = np.tile(levels.trials[places] * real, (count, 1)) - success
        standard = curves.copy()
        standard[:, LOCATION], standard[:, SLOPE] = 0, curves[:, SLOPE] * unit
        solo = Solo.of(self.sigmoid, position, success, failure, standard, free, self.layout.tied)
        return solo, centre, unit

    def standardised(self, curves: Array) -> Array:
        """The curves on the axes of `as_solo` with free locations, (members × curves, 1, 4)."""
        (centre, unit), curves = self.levels.standard, curves.copy()
        curves[..., LOCATION] = (curves[..., LOCATION] - centre) / unit
        curves[..., SLOPE] *= unit
        return curves.reshape(-1, 1, 4)

    def on_axis(self, values: Array) -> Array:
        """The layout's values as curves, with their locations on the sigmoid's axis."""
        curves = values.copy()
        curves[..., LOCATION] = self.sigmoid.to_axis(values[..., LOCATION])
        return curves

    def only(self, curves: Array) -> tuple[Linked, Array]:
        """The likelihood of some whole families, and which working parameters it keeps."""
        levels, (layout, kept) = self.levels, self.layout.only(curves)
        own = np.isin(levels.curve, curves)
        places = np.searchsorted(curves, levels.curve[own])
        levels = Levels(levels.position[own], places, levels.trials[own])
        return Linked(self.sigmoid, levels, layout, self.success[:, own]), kept

    def narrowed(self, kind: int, blends: Array) -> Linked:
        """The smaller model in which one parameter's anchors are a mix of the columns `blends`."""
        layout = self.layout
        parameters: list[float | Matrix] = layout.offset[0].tolist()
        for each, block in layout.blocks.items():
            basis = dense(layout.matrix[each::4, block]) / layout.units[block]
            basis = basis @ blends if each == kind else basis
            key = basis @ np.random.default_rng(0).uniform(1, 2, basis.shape[1])
            alike = group_rows([np.round(key / np.abs(key).max(), 10)], len(key))
            parameters[each] = Matrix(basis[alike.first], alike.codes, [])
        smaller = Layout.of(self.sigmoid, self.levels, parameters, layout.tied)
        return Linked(self.sigmoid, self.levels, smaller, self.success)

    def stages(self) -> Sequence[Linked]:
        return [replace(self, penalty=p) for p in _PENALTIES] if self._unboxed else [self]

    def take(self, members: Array) -> Linked:
        return self if len(self.success) == 1 else replace(self, success=self.success[members])

    def footprint(self) -> int:
        size = self.lower.size
        return 30 * self.levels.position.size + 4 * size**2 + self.layout.matrix.size
