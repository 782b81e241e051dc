"""The grid of candidate curves, and what each probe would tell about them."""

from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.staircase.observer import Observer

# Each probe has a row of probabilities, one of entropies and two of log-likelihoods.
ROWS_A_PROBE = 4
WORKING_ROWS = 16
NEGLIGIBLE_LOG = -300.0
SETTLED = 1e-9
MIRROR_CURVES = 251


def check_axis(name: str, values: Any) -> Array:
    """A read-only copy of one axis of the grid."""
    try:
        axis = np.array(values, dtype=float, ndmin=1)
    except TypeError, ValueError:
        raise ValueError(f"{name} must be a list of numbers, not {values!r}.") from None
    if axis.ndim != 1 or not axis.size or not np.isfinite(axis).all():
        raise ValueError(f"{name} must be a flat list of finite numbers, and not empty.")
    axis.flags.writeable = False
    return axis


def check_prior(prior: Any, shape: tuple[int, int]) -> Array:
    """A copy of the prior's weights."""
    try:
        weights = np.array(prior, dtype=float)
    except TypeError, ValueError:
        raise ValueError("prior must be a table of weights, or None for a uniform one.") from None
    if weights.ndim != 2 or any(n not in (1, m) for n, m in zip(weights.shape, shape, strict=True)):
        raise ValueError(
            f"prior must have a row a location and a column a scale, {shape}, not {weights.shape}."
        )
    if not (np.isfinite(weights).all() and weights.min() >= 0 and weights.max() > 0):
        raise ValueError("prior must hold finite weights, none negative and not all zero.")
    return weights


def normalise(log_weights: Array) -> tuple[Array, float]:
    """Weights that sum to 1, and the log of their former sum."""
    top = log_weights.max()
    weights = np.exp(np.maximum(log_weights - top, NEGLIGIBLE_LOG))
    # Exact zeros, since subnormal numbers slow a matrix product many times over.
    weights[log_weights <= top + NEGLIGIBLE_LOG] = 0
    total = weights.sum()
    weights /= total
    return weights, top + np.log(total)


def cross_entropy(p: Array, q: Array) -> Array:
    return -p * np.log(q) - (1 - p) * np.log1p(-q)


class Grid:
    """Every pair of location and scale, flattened with the scale running fastest."""

    def __init__(
        self,
        probes: Array,
        locations: Array,
        scales: Array,
        observer: Observer,
        prior: Any,
        memory_limit: float,
    ) -> None:
        self.shape = (locations.size, scales.size)
        curves = locations.size * scales.size
        needed = 8 * curves * (ROWS_A_PROBE * probes.size + WORKING_ROWS)
        if not isinstance(memory_limit, int | float | np.number):
            raise ValueError(f"memory_limit must be a number of bytes, not {memory_limit!r}.")
        if not needed <= memory_limit:
            raise ValueError(
                f"{probes.size} probes × {locations.size} locations × {scales.size} scales need "
                f"{needed / 1e9:.3g} GB of memory, above the limit of {memory_limit / 1e9:.3g} GB. "
                "Use coarser grids, or raise memory_limit (in bytes)."
            )
        if not scales.all():
            raise ValueError("scales must not include 0. Start the grid just above it.")
        observer.sigmoid.check_levels("probes", probes)
        if observer.sigmoid.logarithmic and locations.min() <= 0:
            raise ValueError(f"The {observer.sigmoid.name} sigmoid needs locations above 0.")

        self.probes, self.observer = probes, observer
        self.memory_limit = float(min(memory_limit, 1e18))  # JSON has no infinity
        self.prior = None if prior is None else check_prior(prior, self.shape)
        weights = np.broadcast_to(1.0 if self.prior is None else self.prior, self.shape).ravel()
        with np.errstate(divide="ignore"):
            self.log_prior = np.log(weights)
        weights, log_total = normalise(self.log_prior)
        self.log_prior -= log_total
        self.location = np.repeat(locations, scales.size)
        self.scale = np.tile(scales, locations.size)
        # An even sample of the prior, on which the opposite sign of the scales is tried.
        shares = (np.arange(MIRROR_CURVES) + 0.5) / MIRROR_CURVES
        self._mirrored = np.searchsorted(np.cumsum(weights), shares)

        self._tables = np.empty((2, probes.size, curves))
        for row, probe in enumerate(probes):
            p = observer.probability(probe, self.location, self.scale)
            self._tables[:, row] = p, cross_entropy(p, p)
        self._rows = {probe: row for row, probe in enumerate(probes.tolist())}
        self._remembered: dict[tuple[float, bool], tuple[Array, Array]] = {}
        # Spare memory serves probes that lie off the grid.
        spare = min(memory_limit - needed, 1e8)
        self._most_remembered = 2 * probes.size + int(spare / (8 * (curves + MIRROR_CURVES)))

    def log_likelihood(self, probe: float, response: bool) -> tuple[Array, Array]:
        """One trial's log-likelihood under every curve, and under a sample turned upside down."""
        if (probe, response) in self._remembered:
            return self._remembered[probe, response]
        if probe in self._rows:
            p = self._tables[0, self._rows[probe]]
        else:
            p = self.observer.probability(probe, self.location, self.scale)
        mirror = self.observer.low + (self.observer.high - p[self._mirrored])
        logs = (np.log(p), np.log(mirror)) if response else (np.log(1 - p), np.log(1 - mirror))
        if len(self._remembered) < self._most_remembered:
            self._remembered[probe, response] = logs
        return logs

    def best_probe(self, log_posterior: Array, posterior: Array) -> float:
        """The probe whose response shares the most information with the curve."""
        mode = posterior.argmax()
        settled = posterior[mode] > 1 - SETTLED
        if settled:
            # The information would now be lost in rounding. Its limit is proportional to the
            # mean divergence of the other curves from the best one.
            others = log_posterior.copy()
            others[mode] = -np.inf
            if others.max() > -np.inf:
                posterior = normalise(others)[0]
        p, entropy = self._tables @ posterior
        information = cross_entropy(p, self._tables[0, :, mode] if settled else p) - entropy
        return float(self.probes[np.argmax(information >= information.max() - 1e-14)])
