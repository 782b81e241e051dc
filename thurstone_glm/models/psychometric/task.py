"""What a survey maximises: a likelihood, with any quantities held at or beyond their targets."""

from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Evaluation, Likelihood
from thurstone_glm.fitting.restriction import Linear, Restriction, Smooth
from thurstone_glm.models.psychometric.form import Form
from thurstone_glm.models.psychometric.rows import SLOPE

_STIFFNESS = 1e7  # a softer penalty would let climbs slide over the cliff beside a step


@dataclass
class Task(Likelihood):
    """For each member of a batch, a form and the conditions on its curves.

    Attributes
    ----------
    held : Restriction or None
        If it has several quantities, their gradients are orthogonal.
    sides : ndarray
        0 holds a member at its target; ±1 also allows anything on that side of it.
    signs : ndarray or None
        (members, curves): the signs that the slopes must keep, or 0.
    """

    form: Form
    sides: Array
    held: Restriction | None = None
    signs: Array | None = None

    def __post_init__(self) -> None:
        self.lower, self.upper = self.form.lower, self.form.upper

    @classmethod
    def holding(
        cls,
        form: Form,
        quantity: Linear | Smooth,
        targets: Array,
        scales: Array,
        sides: Array | int = 0,
        signs: Array | None = None,
    ) -> Task:
        """Hold quantities of which `scales` are rough standard errors."""
        held = Restriction(quantity, targets, _STIFFNESS / scales**2)
        return cls(form, sides + np.zeros(len(targets)), held, signs)

    def _gaps(self, points: Array) -> tuple[Array, Array, Array]:
        """The quantities less their targets, the gradients, and which are not safely beyond."""
        assert self.held is not None
        values, rows = self.held.quantity(points)
        gaps = values - self.held.targets
        return gaps, rows, (self.sides * self.held.strength**0.5)[:, None] * gaps < 1e-5

    def evaluate(self, points: Array) -> Evaluation:
        value, gradient, curvature = evaluation = self.form.evaluate(points)
        if self.held is None:
            return evaluation
        (gaps, rows, short), strength = self._gaps(points), self.held.strength[:, None]
        pull = strength * gaps * short
        # From beyond its target, a step towards it should land there, not overshoot.
        force = (rows @ gradient[..., None])[..., 0] / (rows * rows).sum(axis=2)
        stiffness = np.where(short, strength, np.fmin(np.fmax(-0.9 * force / gaps, 0), strength))
        stiffness *= self.sides[:, None] * force <= 0  # nothing hinders a step farther beyond
        return Evaluation(
            value - (pull * gaps).sum(axis=1) / 2,
            gradient - (pull[:, None] @ rows)[:, 0],
            curvature + rows.swapaxes(1, 2) * stiffness[:, None] @ rows,
        )

    def confine(self, points: Array) -> Array:
        """The nearest points that meet the targets, to first order and within the bounds."""
        if self.held is not None:
            gaps, rows, short = self._gaps(points)
            moves = gaps * short / np.maximum((rows * rows).sum(axis=2), 1e-300)
            points = points - (moves[:, None] @ rows)[:, 0]
        return super().confine(points)

    def judge(self, points: Array) -> tuple[Array, Array]:
        """The points brought to the targets, and their values."""
        points = self.confine(points)
        values = self.form.value(points)
        if self.held is not None:
            gaps, _, short = self._gaps(points)
            values = values - self.held.strength * (short * gaps**2).sum(axis=1)
        return points, np.fmax(values, -np.inf)

    def reversed(self, points: Array) -> Array:
        """Which points have a slope of a forbidden sign."""
        if self.signs is None:
            return np.zeros(len(points), dtype=bool)
        return np.min(self.signs * self.form.to_curves(points)[..., SLOPE], axis=1) < 0

    def take(self, members: Array) -> Task:
        held = None if self.held is None else self.held.take(members)
        signs = None if self.signs is None else self.signs[members]
        return Task(self.form.take(members), self.sides[members], held, signs)

    def repeat(self, times: int) -> Task:
        return self.take(np.arange(len(self.sides)).repeat(times))

    def starts(self) -> Array:
        return self.form.starts()

    def stages(self) -> Sequence[Task]:
        return [replace(self, form=stage) for stage in self.form.stages()]

    def footprint(self) -> int:
        return self.form.footprint()
