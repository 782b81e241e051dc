"""The prior of one number, and its tabulation for the sampler's inner loop."""

from collections.abc import Mapping
from math import floor, isfinite, nan, pi, sqrt
from numbers import Real
from typing import Any

import numpy as np
from scipy.special import erfcx, log_expit, log_ndtr

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.models.bayes.scales import Scale

_MARKS = (0.001, 0.25, 0.75, 0.999)
_LEAST_TAIL = 0.025  # a prior further off contradicts the model, and a cut would hide that
_CELLS_A_UNIT = 32
_CELLS_A_BLOCK = 128
# From the values at -1, 0, 1 and 2 to the coefficients of the cubic through them.
_TO_CUBIC = np.linalg.inv(np.vander([-1.0, 0, 1, 2], increasing=True)).T


class Prior:
    """A scipy.stats distribution, cut to the values that its parameter can take.

    Attributes
    ----------
    lower, upper, spread : float
        On the parameter's scale: the bounds, and a robust sd.
    text : str
        The distribution as the summary prints it.
    """

    def __init__(self, name: str, distribution: Any, scale: Scale, least: float = -np.inf) -> None:
        self.distribution, self.scale = distribution, scale
        try:
            quantile = getattr(distribution, "ppf", None) or distribution.icdf
            low, high = map(float, distribution.support())
            usable = low < high and np.ndim(distribution.logpdf(quantile(0.5))) == 0
        except AttributeError, TypeError, ValueError:
            usable = False
        if not usable or (hasattr(distribution, "pmf") and distribution.pmf(quantile(0.5)) > 0):
            raise ValueError(
                f"The prior of {name!r} must be one continuous scipy.stats distribution with "
                f"valid arguments, such as stats.norm(0, 1); not {_describe(distribution)}."
            )
        allowed = max(scale.support[0], least), scale.support[1]
        ends = np.clip([low, high], *allowed)
        below, above = distribution.cdf(ends)
        if not (above > _LEAST_TAIL and below < 1 - _LEAST_TAIL and above > below):
            raise ValueError(
                f"{name!r} lies between {allowed[0]:g} and {allowed[1]:g}, where its prior, "
                f"{_describe(distribution)}, has little mass. Choose a prior over that range, "
                "on the scale that the name shows."
            )
        with np.errstate(divide="ignore"):
            self.lower, self.upper = np.sort(scale.of(ends)).tolist()
            marks = scale.of(quantile(below + (above - below) * np.array(_MARKS)))
        # The quartiles of a vague prior, such as gamma(0.001), may round to its bounds.
        least, first, third, most = np.sort(np.nan_to_num(marks, neginf=-300, posinf=300))
        self._plausible = least, most
        self.spread = float(max((third - first) / 1.349, min((most - least) / 1000, 1))) or 10.0
        self.text = _describe(distribution)
        if (low, high) != tuple(ends):
            self.text += f", cut to ({ends[0]:g}, {ends[1]:g})"

    def start(self, typical: float) -> float:
        """The plausible value nearest to a typical one. A vague prior's median may be absurd."""
        return float(np.clip(typical, *self._plausible))

    def log_density(self, y: Array) -> Array:
        """On the parameter's scale, up to a constant."""
        return self.distribution.logpdf(self.scale.natural(y)) + self.scale.log_slope(y)


def _describe(distribution: Any) -> str:
    if not hasattr(distribution, "dist"):
        return getattr(distribution, "name", None) or str(distribution)
    arguments = [("", value) for value in distribution.args]
    arguments += [(f"{name}=", value) for name, value in distribution.kwds.items()]
    shown = (
        f"{name}{value:.4g}" if isinstance(value, Real) else f"{name}{value}"
        for name, value in arguments
    )
    return f"{distribution.dist.name}({', '.join(shown)})"


class Choices:
    """The user's priors, and a record of the priors in force."""

    def __init__(self, given: Mapping[str, Any] | None) -> None:
        if given is not None and not isinstance(given, Mapping):
            raise ValueError(
                "priors must be a dict from names to scipy.stats distributions, such as "
                f"{{'Intercept': stats.norm(1, 1)}}; not {given!r}."
            )
        self._given = dict(given or {})
        self._offered: dict[str, None] = {}
        self.in_force: dict[str, str] = {}

    def given(self, *names: str) -> Any:
        """The user's prior under the first of these names that has one, or None."""
        self._offered.update(dict.fromkeys(names))
        return next((self._given[name] for name in names if name in self._given), None)

    def adopt(self, name: str, distribution: Any, scale: Scale, least: float = -np.inf) -> Prior:
        prior = Prior(name, distribution, scale, least)
        self.in_force[name] = prior.text
        return prior

    def refuse_unknown(self) -> None:
        for name, distribution in self._given.items():
            if name not in self._offered:
                raise unknown("prior", name, self._offered)
            if distribution is None:
                raise ValueError(f"The prior of {name!r} is None. Leave it out for the default.")


class Coordinate:
    """An unbounded coordinate t for a parameter, with its prior density.

    On the parameter's scale the value is ``centre + stretch t − skew log Φ(∓t)``, bent inside
    the prior's bounds within about `softness` of them. A skew of −1 suits the log of an sd that
    may well be 0. scipy's logpdf is slow and has no gradient, so value and density are cubics on
    a fine grid, which grows to wherever it is asked.
    """

    def __init__(
        self,
        prior: Prior,
        softness: float,
        *,
        centre: float = 0.0,
        stretch: float = 1.0,
        skew: float = 0.0,
        natural: bool = False,
    ) -> None:
        self.prior, self.natural = prior, natural
        self.softness = min(softness, (prior.upper - prior.lower) / 4)
        self.centre, self.stretch, self.skew = centre, stretch, skew
        self.bounded = bool(np.isfinite([prior.lower, prior.upper]).any())
        detail = min(self.softness, prior.spread, 0.5 if prior.scale.prefix else np.inf)
        self._rate = float(_CELLS_A_UNIT * (stretch + abs(skew)) / detail)
        self._cubics: dict[int, list[float]] = {}

    def exact(self, t: Array) -> tuple[Array, Array]:
        """The value on the parameter's scale, and the log of its derivative."""
        outwards = -np.copysign(1, self.skew) * t
        y = self.centre + self.stretch * t - self.skew * log_ndtr(outwards)
        hazard = sqrt(2 / pi) / erfcx(-outwards / sqrt(2))
        log_slope = np.log(self.stretch + abs(self.skew) * hazard)
        if not self.bounded:
            return y, log_slope
        lower, upper, softness = self.prior.lower, self.prior.upper, self.softness
        inside = log_expit((y - lower) / softness), log_expit((upper - y) / softness)
        near = softness * np.log1p(np.exp(-np.abs([y - lower, upper - y]) / softness))
        return np.clip(y, lower, upper) + near[0] - near[1], log_slope + inside[0] + inside[1]

    def __call__(self, t: float) -> tuple[float, float, float, float]:
        """The value, its derivative, the log density of t and its derivative."""
        rate = self._rate
        place = t * rate
        if not isfinite(place):  # as on a diverging trajectory
            return nan, nan, nan, nan
        cell = floor(place)
        try:
            a, b, c, d, e, f, g, h = self._cubics[cell]
        except KeyError:
            self._tabulate(cell - cell % _CELLS_A_BLOCK)
            return self(t)
        x = place - cell
        return (
            a + x * (b + x * (c + x * d)),
            rate * (b + x * (2 * c + 3 * x * d)),
            e + x * (f + x * (g + x * h)),
            rate * (f + x * (2 * g + 3 * x * h)),
        )

    def _tabulate(self, first: int) -> None:
        y, log_slope = self.exact((float(first) + np.arange(-1, _CELLS_A_BLOCK + 2)) / self._rate)
        values = self.prior.scale.natural(y) if self.natural else y
        windows = np.lib.stride_tricks.sliding_window_view(
            [values, self.prior.log_density(y) + log_slope], 4, axis=1
        )
        cubics = np.hstack(list(windows @ _TO_CUBIC)).tolist()
        self._cubics.update(zip(range(first, first + _CELLS_A_BLOCK), cubics, strict=True))
