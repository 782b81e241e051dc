"""The smallest likelihood in which a quantity of one curve can be profiled."""

from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.restriction import Linear
from thurstone_glm.models.psychometric.by_width import KNEE, ByWidth
from thurstone_glm.models.psychometric.form import Form
from thurstone_glm.models.psychometric.limits.among import Among, can_tabulate
from thurstone_glm.models.psychometric.limits.recoded import on_axis
from thurstone_glm.models.psychometric.linked import Linked
from thurstone_glm.models.psychometric.rows import LOCATION, SLOPE
from thurstone_glm.models.psychometric.solo import Solo
from thurstone_glm.models.psychometric.survey import survey
from thurstone_glm.models.psychometric.task import Task


@dataclass
class Focus:
    """For each member of a batch, a curve and the maximum of a likelihood that it is part of.

    Attributes
    ----------
    base : Solo or Linked
    points, top : ndarray
        Each member's maximum, and the log-likelihood there.
    rows, offset : ndarray
        The curve's four values are ``rows @ point + offset``. In a `Solo` the first is the
        intercept.
    centre, unit : ndarray
        Position x of the base lies at ``centre + unit * x`` on the sigmoid's axis.
    """

    base: Solo | Linked
    points: Array
    top: Array
    rows: Array
    offset: Array
    centre: Array
    unit: Array
    which: Array  # curve of the whole model

    @classmethod
    def of(cls, linked: Linked, point: Array, curves: Array, root: float) -> Focus:
        """The focus on `curves`, good for likelihood roots up to `root`."""
        linked, point = on_axis(linked, point)
        if linked.layout.separable or can_tabulate(linked.layout):
            focus = cls.alone(linked, point)
            assert isinstance(focus.base, Solo)
            if linked.layout.separable:
                return focus.take(curves)
            if base := Among.tabulate(linked, point, focus.base, focus.points, root):
                top = base.evaluate(focus.points).value
                return replace(focus, base=base, top=top).take(curves)
        return cls.whole(linked, point, curves)

    @classmethod
    def alone(cls, linked: Linked, point: Array) -> Focus:
        """Every curve, as if it shared nothing."""
        values = linked.to_curves(point)
        solo, centre, unit = linked.as_solo(values[None], linked.layout.free)
        # About its own location a steep curve can turn without losing its place.
        location = (values[:, LOCATION] - centre) / unit
        shift = np.clip(location, -3, 3)
        solo = replace(solo, position=solo.position - shift[:, None])
        values[:, SLOPE] *= unit
        values[:, LOCATION] = (shift - location) * values[:, SLOPE]
        points, rows = solo.points(values), np.tile(solo.mapping.T, (len(unit), 1, 1))
        top = solo.evaluate(points).value
        return cls(
            solo, points, top, rows, solo.fixed, centre + unit * shift, unit, np.arange(len(unit))
        )

    @classmethod
    def whole(cls, linked: Linked, point: Array, curves: Array) -> Focus:
        """The curves within the whole model."""
        layout, zeros = linked.layout, np.zeros(len(curves))
        points, top = np.tile(point, (len(curves), 1)), linked.evaluate(point[None]).value + zeros
        rows = layout.rows(np.arange(4), curves[:, None])
        return cls(linked, points, top, rows, layout.offset[curves], zeros, zeros + 1, curves)

    def take(self, members: Array) -> Focus:
        arrays = self.points, self.top, self.rows, self.offset, self.centre, self.unit, self.which
        return Focus(self.base.take(members), *(array[members] for array in arrays))

    def values(self, points: Array) -> Array:
        return (self.rows @ points[..., None])[..., 0] + self.offset

    def curves(self, points: Array) -> tuple[Array, Array]:
        """Each curve's location on the axis, slope, guess and lapse; and their gradients."""
        values, rows = self.values(points), self.rows.copy()
        location, slope = values[:, LOCATION, None], values[:, SLOPE, None]
        if isinstance(self.base, Solo):
            location /= -slope
            rows[:, LOCATION] = -(rows[:, LOCATION] + location * rows[:, SLOPE]) / slope
        elif self.base.sigmoid.logarithmic:
            rows[:, LOCATION] /= location
            location[:] = np.log(location)
        stretch = self.unit[:, None] ** [1, -1, 0, 0]
        values *= stretch
        values[:, LOCATION] += self.centre
        return values, rows * stretch[..., None]

    def may_have(self, rows: Array, targets: Array, floor: Array) -> tuple[Array, Array]:
        """Whether the likelihood can pass `floor` with ``rows @ point == targets``, and where."""
        form = self.by_width(self.base)
        task = Task.holding(form, Linear(rows), targets, np.full(len(rows), 0.1))
        points, values = survey(task, form.encode(self.points)[:, None], floor)
        return values[:, 0] > floor, form.decode(points[:, 0])

    def signs(self) -> Array:
        """The sign of each member's curve's slope, and of those that share it; 0 for the rest."""
        if isinstance(self.base, Solo):
            return np.sign(self.values(self.points)[:, SLOPE, None])
        layout = self.base.layout
        same = layout.codes[SLOPE] == layout.codes[SLOPE, self.which, None]
        return np.sign(layout.values(self.points)[..., SLOPE]) * same

    def by_width(self, likelihood: Form, knee: float = KNEE) -> ByWidth:
        """A likelihood over the base's parameters, with widths in place of steep slopes."""
        if isinstance(self.base, Linked):
            return ByWidth.of(likelihood, self.base, knee)
        columns = np.flatnonzero(self.base.mapping[:, SLOPE])
        return ByWidth(likelihood, columns, np.ones(columns.size), knee)
