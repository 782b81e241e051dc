"""Holding functions of the parameters at given values while the rest are maximised."""

from collections.abc import Callable
from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation


@dataclass
class Linear:
    """For each member of a batch, linear functions with `rows` (batch, count, size)."""

    rows: Array
    stiffness = 1e6

    def __call__(self, points: Array) -> tuple[Array, Array]:
        return (self.rows @ points[..., None])[..., 0], self.rows

    def take(self, members: Array) -> Linear:
        return Linear(self.rows[members])


@dataclass
class Smooth:
    """For each member of a batch, one smooth function of the parameters.

    ``function(points, which)`` returns values (batch,) and gradients (batch, size), where
    `which` holds each point's entry of `labels`.
    """

    function: Callable[[Array, Array], tuple[Array, Array]]
    labels: Array
    # A stiff penalty along a curved valley would allow only tiny steps.
    stiffness = 1e2

    def __call__(self, points: Array) -> tuple[Array, Array]:
        values, gradients = self.function(points, self.labels)
        return values[:, None], gradients[:, None]

    def take(self, members: Array) -> Smooth:
        return Smooth(self.function, self.labels[members])


class Restriction(NamedTuple):
    """A quadratic penalty that pulls quantities towards targets.

    Wherever the penalised maximum lands, it is exactly a point of the profile likelihood,
    whose slope there is the penalty's pull. So no start has to be feasible, and bounds
    need no special care.
    """

    quantity: Linear | Smooth
    targets: Array  # (batch, count)
    strength: Array  # (batch,)

    def take(self, members: Array) -> Restriction:
        return Restriction(
            self.quantity.take(members), self.targets[members], self.strength[members]
        )

    def penalty(self, points: Array) -> Array:
        gaps = self.quantity(points)[0] - self.targets
        return self.strength * (gaps * gaps).sum(axis=1) / 2

    def approach(self, points: Array, movable: Array) -> Array:
        """The nearest points that meet the targets by changing only `movable` parameters."""
        values, rows = self.quantity(points)
        inverse = np.linalg.pinv(np.nan_to_num(rows * movable[:, None]))
        return points + (inverse @ np.nan_to_num(self.targets - values)[..., None])[..., 0]

    def apply(self, points: Array, evaluation: Evaluation) -> Evaluation:
        values, rows = self.quantity(points)
        gaps = values - self.targets
        pull = self.strength[:, None] * gaps
        return Evaluation(
            evaluation.value - (pull * gaps).sum(axis=1) / 2,
            evaluation.gradient - (pull[:, None] @ rows)[:, 0],
            evaluation.curvature + self.strength[:, None, None] * (np.swapaxes(rows, 1, 2) @ rows),
        )
