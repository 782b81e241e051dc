"""The minimum-expected-entropy staircase."""

import math
import os
import warnings
from collections import Counter
from collections.abc import Iterable, Iterator
from numbers import Real
from typing import Any, Self

import numpy as np
import pandas as pd
from numpy.typing import ArrayLike

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._types import Array, Seed
from thurstone_glm.staircase import storage
from thurstone_glm.staircase.grid import MIRROR_CURVES, Grid, check_axis, normalise
from thurstone_glm.staircase.observer import Observer
from thurstone_glm.staircase.summaries import Estimate, credible_table, mean_and_sd, posterior_mode
from thurstone_glm.staircase.trials import Trial, check_response, check_subset, draw, subset_size

# The odds for the opposite sign that draw a warning, alone and with other symptoms.
ALARMING_LOG_ODDS = math.log(300)
SUSPICIOUS_LOG_ODDS = math.log(5)


class Staircase:
    """A Bayesian staircase that shows the probe expected to teach it the most.

    The chance of a positive response is ``low + (high - low) * F((probe - location) / scale)``.
    Each probe minimises the expected entropy of the posterior over location and scale.

    Parameters
    ----------
    probes : array_like
        The stimulus levels that can be shown.
    locations, scales : array_like
        The grid of candidate curves. Negative scales make a falling curve.
    sigmoid : str or callable
        F: any sigmoid of `psychometric`, a function of an array that rises from 0 to 1,
        or a scipy distribution.
    guess, lapse : float
        The curve runs from `guess` to ``1 - lapse``; if `guess` is 0, from ``lapse / 2`` to
        ``1 - lapse / 2``.
    prior : array_like, optional
        Weights, ``prior[location, scale]``, which may be 0. Uniform by default.
    first : float, optional
        The first probe. By default it is drawn from `probes`.
    rng : int or numpy.random.Generator, optional
        Seeds the first probe and the subsets.
    subset : float or int, optional
        Choose each probe from a random part of the history: a proportion (0.8), a number of
        trials (20), or all but some (-3). The estimate still uses every trial.
    subset_after : int
        Subsets are drawn once there are more trials than this.
    max_trials : int, optional
        Finish after this many trials.
    precision : float, optional
        Finish once the posterior standard deviation of the location is this small.
    min_trials : int
        Do not finish on `precision` before this many trials.
    memory_limit : float
        Refuse a grid that needs more bytes than this.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> stair = tg.Staircase(range(-9, 10), range(-5, 6), [0.5, 1, 2, 4], first=0, max_trials=20)
    >>> for probe in stair:
    ...     stair.update(probe > 2)
    >>> stair.estimate().scale
    0.5
    """

    def __init__(
        self,
        probes: ArrayLike,
        locations: ArrayLike,
        scales: ArrayLike,
        sigmoid: Any = "normal",
        guess: float = 0,
        lapse: float = 0.05,
        prior: ArrayLike | None = None,
        first: float | None = None,
        rng: Seed = None,
        *,
        subset: float | None = None,
        subset_after: int = 10,
        max_trials: int | None = None,
        precision: float | None = None,
        min_trials: int = 1,
        memory_limit: float = 2e9,
    ) -> None:
        self.probes = check_axis("probes", probes)
        self.locations = check_axis("locations", locations)
        self.scales = check_axis("scales", scales)
        self._observer = Observer(sigmoid, guess, lapse)
        self.first = None if first is None else self._check_probe("first", first)
        self.subset = check_subset(subset)
        self.subset_after = check_integer("subset_after", subset_after, 0)
        self.max_trials = None if max_trials is None else check_integer("max_trials", max_trials)
        self.min_trials = check_integer("min_trials", min_trials, 0)
        if precision is not None and not (isinstance(precision, Real) and 0 < precision < math.inf):
            raise ValueError(f"precision must be a positive number, not {precision!r}.")
        self.precision = None if precision is None else float(precision)
        self._grid = Grid(
            self.probes, self.locations, self.scales, self._observer, prior, memory_limit
        )
        self._rng = storage.own_generator(rng)
        self._trials: list[Trial] = []
        self._tally: Counter[Trial] = Counter()
        self._pending: float | None = None
        # Logs, never normalised, so that no curve is lost to underflow.
        self._log_posterior = self._grid.log_prior.copy()
        self._log_mirror = np.full(MIRROR_CURVES, -math.log(MIRROR_CURVES))
        self._watch_sign = bool(self.scales.min() > 0 or self.scales.max() < 0)

    def next_probe(self) -> float:
        """The level to show next. It stays the same until a response is given."""
        if self._pending is None:
            if self._trials:
                log_posterior = self._log_posterior_of_subset()
                self._pending = self._grid.best_probe(log_posterior, normalise(log_posterior)[0])
            elif self.first is None:
                self._pending = float(self._rng.choice(self.probes))
            else:
                self._pending = self.first
        return self._pending

    def update(self, response: Any, probe: float | None = None) -> None:
        """Record a response.

        Parameters
        ----------
        response : bool or int
            True, 1 or +1 for the response whose probability the curve gives; else False, 0 or -1.
        probe : float, optional
            The level shown, if not the one suggested. It may lie off the grid.
        """
        if probe is None and self._pending is None:
            raise ValueError(
                "No probe is waiting for a response. Call next_probe() first, or pass probe=."
            )
        self._record([self._pending if probe is None else probe], [response])
        self._warn_of_misfit()

    def load_history(self, probes: Iterable[float], responses: Iterable[Any]) -> None:
        """Add earlier trials to those recorded so far. If any is invalid, none is added."""
        self._record(list(probes), list(responses))
        self._warn_of_misfit()

    def estimate(self) -> Estimate:
        """The ``location``, ``scale``, ``dl`` and ``pse`` at the posterior mode."""
        return posterior_mode(self._grid, self._log_posterior)

    def credible_interval(self, conf_int: float = 0.95) -> pd.DataFrame:
        """Equal-tailed credible intervals, beside the posterior mode, mean and sd."""
        level = check_probability("conf_int", conf_int)
        return credible_table(self._grid, self.posterior.ravel(), self.estimate(), level)

    @property
    def posterior(self) -> Array:
        """The probability of each curve, ``posterior[location, scale]``."""
        return normalise(self._log_posterior)[0].reshape(self._grid.shape)

    @property
    def history(self) -> pd.DataFrame:
        """The columns ``trial``, ``probe`` and ``response`` (0 or 1), ready for `psychometric`."""
        probe, response = np.reshape(self._trials, (-1, 2)).T
        trial = np.arange(1, self.n_trials + 1)
        return pd.DataFrame({"trial": trial, "probe": probe, "response": response.astype(int)})

    @property
    def n_trials(self) -> int:
        """The number of responses recorded."""
        return len(self._trials)

    @property
    def finished(self) -> bool:
        """Whether `max_trials` or `precision` has been reached."""
        if self.max_trials is not None and self.n_trials >= self.max_trials:
            return True
        if self.precision is None or self.n_trials < self.min_trials:
            return False
        return mean_and_sd(self.locations, self.posterior.sum(axis=1))[1] <= self.precision

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the whole state as JSON. A crash leaves the previous file intact."""
        storage.write(path, "thurstone_glm.Staircase", self._state())

    @classmethod
    def load(cls, path: str | os.PathLike[str], *, sigmoid: Any = None) -> Self:
        """Resume exactly where `save` left off. A `sigmoid` of your own must be passed again."""
        return storage.read(
            path, "thurstone_glm.Staircase", lambda state: cls._restore(state, sigmoid)
        )

    def __iter__(self) -> Iterator[float]:
        while not self.finished:
            yield self.next_probe()

    def __repr__(self) -> str:
        mode = self.estimate()
        return (
            f"<Staircase after {self.n_trials} trials: location {mode.location:.4g}, "
            f"scale {mode.scale:.4g}>"
        )

    def _check_probe(self, name: str, probe: Any) -> float:
        if isinstance(probe, np.ndarray) and probe.size == 1:
            probe = probe.item()
        if not (isinstance(probe, Real) and math.isfinite(probe)):
            raise ValueError(f"{name} must be a finite number, not {probe!r}.")
        if probe < 0:
            self._observer.sigmoid.check_levels(name, np.array(probe))
        return float(probe)

    def _record(self, probes: list[Any], responses: list[Any]) -> None:
        if len(probes) != len(responses):
            raise ValueError(f"There are {len(probes)} probes but {len(responses)} responses.")
        trials = [
            (self._check_probe("probe", probe), check_response(response))
            for probe, response in zip(probes, responses, strict=True)
        ]
        for trial in trials:
            upright, mirrored = self._grid.log_likelihood(*trial)
            self._log_posterior += upright
            self._log_mirror += mirrored
            self._trials.append(trial)
            self._tally[trial] += 1
            self._pending = None

    def _log_posterior_of_subset(self) -> Array:
        if self.subset is None or self.n_trials <= self.subset_after:
            return self._log_posterior
        kept = subset_size(self.subset, self.n_trials)
        if 2 * kept < self.n_trials:
            logs, sign, size = self._grid.log_prior.copy(), 1, kept
        else:
            logs, sign, size = self._log_posterior.copy(), -1, self.n_trials - kept
        for trial, count in draw(self._tally, size, self._rng):
            logs += sign * count * self._grid.log_likelihood(*trial)[0]
        return logs

    def _sign_is_contradicted(self) -> bool:
        mirror = normalise(self._log_mirror)[1]
        if mirror - self._log_posterior.max() < SUSPICIOUS_LOG_ODDS:
            return False
        log_odds = mirror - normalise(self._log_posterior)[1]
        if log_odds > ALARMING_LOG_ODDS:
            return True
        # The wrong sign often drives the staircase to an end of the grid, where it gets one
        # answer only and the odds stop growing.
        return log_odds > SUSPICIOUS_LOG_ODDS and self.n_trials >= 15 and self._is_cornered()

    def _is_cornered(self) -> bool:
        """Whether most of the posterior is at an end of the locations that the prior allows."""
        allowed = np.isfinite(self._grid.log_prior).reshape(self._grid.shape).any(axis=1)
        locations, marginal = self.locations[allowed], self.posterior.sum(axis=1)[allowed]
        return marginal.size > 4 and marginal[[locations.argmin(), locations.argmax()]].max() > 0.5

    def _warn_of_misfit(self) -> None:
        if self._watch_sign and self._sign_is_contradicted():
            self._watch_sign = False
            assumed, seen = ("rises", "falls") if self.scales[0] > 0 else ("falls", "rises")
            warnings.warn(
                f"The responses contradict the sign of the scales: the staircase assumes a curve "
                f"that {assumed} with the probe, but one that {seen} fits better. Negate the "
                "scales or swap the responses; if both are right, widen the range of locations.",
                UserWarning,
                stacklevel=3,
            )
        elif self.finished and self._is_cornered():
            warnings.warn(
                "The staircase finished at an end of its locations, so the threshold may lie "
                "beyond the estimate and its interval. Widen the range of locations, and check "
                "that the responses are not swapped.",
                UserWarning,
                stacklevel=3,
            )

    def _state(self) -> dict[str, Any]:
        options = ("first", "subset", "subset_after", "max_trials", "precision", "min_trials")
        return {
            "settings": {
                "probes": self.probes.tolist(),
                "locations": self.locations.tolist(),
                "scales": self.scales.tolist(),
                "guess": self._observer.guess,
                "lapse": self._observer.lapse,
                "prior": None if self._grid.prior is None else self._grid.prior.tolist(),
                "memory_limit": self._grid.memory_limit,
                **{name: getattr(self, name) for name in options},
            },
            "sigmoid": self._observer.sigmoid.name,
            "sigmoid_values": self._observer.fingerprint(),
            "shown": [probe for probe, _ in self._trials],
            "responses": [int(response) for _, response in self._trials],
            "pending": self._pending,
            "watch_sign": self._watch_sign,
            "rng": storage.generator_state(self._rng),
        }

    @classmethod
    def _restore(cls, state: dict[str, Any], sigmoid: Any) -> Self:
        if sigmoid is None and state["sigmoid"] is None:
            raise ValueError(
                "This staircase used a sigmoid of your own, and a saved file holds no code. "
                "Pass it again: load(path, sigmoid=...)."
            )
        stair = cls(sigmoid=state["sigmoid"] if sigmoid is None else sigmoid, **state["settings"])
        if not np.allclose(stair._observer.fingerprint(), state["sigmoid_values"], 0, 1e-9):
            raise ValueError("sigmoid is not the function that this staircase was saved with.")
        stair._record(state["shown"], state["responses"])
        if state["pending"] is not None:
            stair._pending = stair._check_probe("The pending probe", state["pending"])
        stair._watch_sign = state["watch_sign"]
        storage.restore_generator(stair._rng, state["rng"])
        return stair
