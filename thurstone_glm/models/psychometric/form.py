"""What the likelihood of curves offers a search, in whichever coordinates it is written."""

from abc import abstractmethod
from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.fitting.likelihood import Likelihood

if TYPE_CHECKING:
    from thurstone_glm.models.psychometric.solo import Solo


class Frame(NamedTuple):
    """What may change in a form's curves, and where their levels lie on its axis."""

    free: tuple[bool, ...]  # which of location, slope, guess and lapse
    uses: Array  # as `Layout.uses`
    levels: Array  # (1 or members, curves, levels), ascending
    unit: Array  # (curves,): the spread of the levels


class Form(Likelihood):
    """A likelihood whose points stand for sets of curves.

    A curve is its location on the form's axis, its slope, its guess and its lapse.
    """

    @property
    @abstractmethod
    def frame(self) -> Frame: ...

    @abstractmethod
    def value(self, points: Array) -> Array:
        """The log-likelihood alone, which is far cheaper than `evaluate`."""

    @abstractmethod
    def to_curves(self, points: Array) -> Array:
        """The curves, (batch, curves, 4)."""

    @abstractmethod
    def from_curves(self, curves: Array) -> Array:
        """The points that have these curves, as far as the formulas allow."""

    @abstractmethod
    def alone(self, points: Array) -> tuple[Solo, Array]:
        """Every point's curves as a batch of single ones, and their points there."""

    @abstractmethod
    def take(self, members: Array) -> Form: ...

    def stages(self) -> Sequence[Form]:
        return (self,)

    def starts(self) -> Array:
        """The origin, which will do only for a `concave` form. Otherwise see `search`."""
        return np.zeros((1, self.lower.size))

    @property
    def concave(self) -> bool:
        """Whether there is one maximum, as for a GLM."""
        return False


class Recoded(Form):
    """The form `base` in other coordinates."""

    base: Form

    @abstractmethod
    def encode(self, points: Array) -> Array:
        """The base's points in these coordinates."""

    @abstractmethod
    def decode(self, points: Array) -> Array:
        """The base's points."""

    @property
    def frame(self) -> Frame:
        return self.base.frame

    def value(self, points: Array) -> Array:
        return self.base.value(self.decode(points))

    def to_curves(self, points: Array) -> Array:
        return self.base.to_curves(self.decode(points))

    def from_curves(self, curves: Array) -> Array:
        return self.encode(self.base.from_curves(curves).clip(self.base.lower, self.base.upper))

    def alone(self, points: Array) -> tuple[Solo, Array]:
        return self.base.alone(self.decode(points))

    @property
    def concave(self) -> bool:
        return self.base.concave

    @property
    def noise(self) -> float:
        return self.base.noise

    def footprint(self) -> int:
        return self.base.footprint()
