"""Thresholds and just-noticeable differences, as functions of a curve's four parameters."""

from dataclasses import dataclass, replace

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.models.psychometric.rows import GUESS, LAPSE, LOCATION, SLOPE
from thurstone_glm.sigmoids import Sigmoid


@dataclass
class Crossing:
    """Where curves reach `level`: a probability, or if `relative` a value of the sigmoid.

    Curves are rows of four values, (..., 4).
    """

    sigmoid: Sigmoid
    level: float
    relative: bool = False
    margin: float = 0.0

    def share(self, values: Array) -> Array:
        """The sigmoid's value there."""
        guess, span = values[..., GUESS], _span(values)
        return self.level + 0 * span if self.relative else (self.level - guess) / span

    def extended(self, values: Array) -> Crossing:
        """The same, with a `margin` that these curves stay well clear of."""
        share = self.share(values)
        return replace(self, margin=min(1e-5, share.min() / 10, (1 - share.max()) / 10))

    def z(self, values: Array) -> Array:
        """The sigmoid's argument there; infinite for a curve that falls short of the level."""
        share = self.share(values)
        inside = (share > 0) & (share < 1)
        z = self.sigmoid.quantile(np.where(inside, share, 0.5))
        return np.where(inside, _denoised(z), np.copysign(np.inf, share - 0.5))

    def endless_z(self, values: Array) -> Array:
        """`z`, going on in a straight line within `margin` of an asymptote and beyond it.

        That spares the maximiser a wall that it could only creep along.
        """
        return self._rise(values)[0]

    def _rise(self, values: Array) -> tuple[Array, Array, Array, Array]:
        """`endless_z`, the `share`, and F′ and F″ / F′ there."""
        share = self.share(values)
        inside = np.minimum(np.maximum(share, self.margin), 1 - self.margin)
        z = _denoised(self.sigmoid.quantile(inside))
        density, bend = self.sigmoid.derivatives(z, inside, 1 - inside)
        return z + (share - inside) / density, share, density, bend * (inside == share)

    def z_derivatives(self, values: Array) -> tuple[Array, Array, Array]:
        """`endless_z`, its gradient (batch, 4) and its Hessian (batch, 4, 4)."""
        z, share, density, bend = self._rise(values)
        gradient, hessian = np.zeros_like(values), np.zeros((len(values), 4, 4))
        if self.relative:
            return z, gradient, hessian
        span = _span(values)[:, None]
        gradient[:, GUESS:] = rates = (share[:, None] - [1, 0]) / (span * density[:, None])
        half = rates[:, None] * (1 / span - bend[:, None] * rates / 2)[..., None]
        hessian[:, GUESS:, GUESS:] = half + half.swapaxes(1, 2)
        return z, gradient, hessian

    def __call__(self, values: Array) -> Array:
        position = self.sigmoid.to_axis(values[..., LOCATION]) + self.z(values) / values[..., SLOPE]
        return self.sigmoid.from_axis(position)

    def gradient(self, values: Array) -> Array:
        gradient = self.step(values)[1]
        if not self.sigmoid.logarithmic:
            gradient[:, LOCATION] = 1
            return gradient
        gradient[:, LOCATION] = 1 / values[:, LOCATION]
        return self(values)[:, None] * gradient

    def step(self, values: Array) -> tuple[Array, Array, Array]:
        """The way from the location to the threshold, on the axis; with two derivatives."""
        z, gradient, hessian = self.z_derivatives(values)
        slope = values[:, SLOPE, None]
        gradient /= slope
        gradient[:, SLOPE] = -z / values[:, SLOPE] ** 2
        hessian /= slope[..., None]
        hessian[:, SLOPE] -= gradient / slope
        hessian[:, :, SLOPE] -= gradient / slope
        return z / values[:, SLOPE], gradient, hessian

    def intercept(self, values: Array) -> tuple[Array, Array, Array]:
        """The intercept of z, given the threshold's position; with two derivatives."""
        z, gradient, hessian = self.z_derivatives(values)
        gradient[:, LOCATION], gradient[:, SLOPE] = -values[:, SLOPE], -values[:, LOCATION]
        hessian[:, LOCATION, SLOPE] = hessian[:, SLOPE, LOCATION] = -1
        return z - values[:, LOCATION] * values[:, SLOPE], gradient, hessian


@dataclass
class Width:
    """Half the distance between the levels at which the sigmoid is 0.25 and 0.75."""

    sigmoid: Sigmoid

    def _ends(self) -> list[Crossing]:
        return [Crossing(self.sigmoid, level, relative=True) for level in (0.25, 0.75)]

    def __call__(self, values: Array) -> Array:
        # On a linear axis the location cancels, and would only cost digits.
        low, high = (end(values * [self.sigmoid.logarithmic, 1, 1, 1]) for end in self._ends())
        return np.abs(high - low) / 2

    def gradient(self, values: Array) -> Array:
        low, high = (end.gradient(values) for end in self._ends())
        return np.sign(values[:, SLOPE, None]) * (high - low) / 2


def _denoised(z: Array) -> Array:
    """Rounding error in a z of 0 would let a flat curve's threshold lie anywhere."""
    return z * (np.abs(z) > 1e-12)


def _span(values: Array) -> Array:
    return np.maximum(1 - values[..., GUESS] - values[..., LAPSE], 1e-9)
