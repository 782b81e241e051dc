"""Fitted psychometric curves."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from scipy.special import chdtrc, ndtri, xlogy

from thurstone_glm._checks import check_choice, check_integer, check_probability
from thurstone_glm._types import Array, Seed
from thurstone_glm.fitting.parallel import map_seeded
from thurstone_glm.models.binomial import log_coefficients
from thurstone_glm.models.psychometric import intervals
from thurstone_glm.models.psychometric.quantities import Crossing, Width
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    LOCATION,
    PARAMETERS,
    SLOPE,
    positions,
)
from thurstone_glm.models.psychometric.solution import CurveSolution
from thurstone_glm.models.results import Fitted, Results
from thurstone_glm.models.summary import Summary

_MOST_CURVES_SHOWN = 100  # a covariate makes a curve of every row
_REFITS_A_CHUNK = 250


class _Refits(NamedTuple):
    n_boot: int
    rng: Seed
    n_jobs: int
    progress: bool


class PsychometricResults(Results):
    """The maximum-likelihood fit of psychometric curves.

    Attributes
    ----------
    steps : ndarray
        For each condition, whether its best curve is a step, with an infinite slope.
    """

    solution: CurveSolution

    def __init__(self, model: Any, solution: CurveSolution, steps: Array) -> None:
        super().__init__(model, solution, float(log_coefficients(model.correct, model.wrong).sum()))
        self.steps = steps
        self._values = solution.likelihood.layout.values(solution.maximum.point)
        self._values[:, GUESS:] = np.maximum(self._values[:, GUESS:], 0)
        self._fitted = self._probability(self._values[model.levels.curve], model.levels.position)

    def curves(self) -> pd.DataFrame:
        """Each condition's ``location``, ``slope``, ``guess`` and ``lapse``."""
        values = self._values[self.model.condition_curves]
        values[self.steps, SLOPE] *= np.inf
        return pd.DataFrame(values, self.model.conditions, list(PARAMETERS))

    def coefficients(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Estimates, infinite where they are, and standard errors."""
        table = pd.DataFrame(self.solution.coefficients(), self.solution.names, ["estimate", "se"])
        return table if names is None else table.loc[list(names)]

    def threshold(
        self,
        p: float | Sequence[float] = 0.75,
        *,
        conf_int: float | None = 0.95,
        method: str = "likelihood",
        n_boot: int = 1000,
        rng: Seed = None,
        n_jobs: int = 1,
        progress: bool = True,
    ) -> pd.DataFrame:
        """The stimulus level at which each condition's curve reaches the probability `p`.

        Parameters
        ----------
        p : float or list of float
            Between the guess rate and 1 − lapse. A list adds the index level ``p``.
        conf_int : float or None
            The confidence level; None leaves the interval out.
        method : {"likelihood", "bootstrap", "wald"}
            Profile likelihood, percentiles of a parametric bootstrap, or the delta method.
        n_boot, rng, n_jobs, progress
            For the bootstrap, as in `bootstrap`.

        Returns
        -------
        DataFrame
            Columns ``threshold``, ``se``, ``lower`` and ``upper``, a row a condition. A limit
            that the data do not set is infinite.
        """
        levels = [check_probability("p", level) for level in np.ravel(p).tolist() or [p]]
        crossings = [Crossing(self.model.sigmoid, level) for level in levels]
        for crossing in crossings:
            short = np.isinf(crossing.z(self._values))
            if short.any():
                guess, lapse = self._values[short.argmax(), GUESS:]
                raise ValueError(
                    f"p = {crossing.level:g} is outside the curve's range"
                    f"{self.model.describe(short)}, which runs from {guess:.4g} to "
                    f"{1 - lapse:.4g}. Choose p between them."
                )
        refits = _Refits(n_boot, rng, n_jobs, progress)
        tables = self._tables("threshold", crossings, conf_int, method, refits)
        return pd.concat(tables, keys=levels, names=["p"]) if np.ndim(p) else tables[0]

    def pse(
        self,
        *,
        conf_int: float | None = 0.95,
        method: str = "likelihood",
        n_boot: int = 1000,
        rng: Seed = None,
        n_jobs: int = 1,
        progress: bool = True,
    ) -> pd.DataFrame:
        """The point of subjective equality: where each curve is midway between its asymptotes.

        The options and the table are as for `threshold`, with the first column ``pse``.
        """
        refits = _Refits(n_boot, rng, n_jobs, progress)
        middle = Crossing(self.model.sigmoid, 0.5, relative=True)
        return self._tables("pse", [middle], conf_int, method, refits)[0]

    def jnd(
        self,
        *,
        conf_int: float | None = 0.95,
        method: str = "likelihood",
        n_boot: int = 1000,
        rng: Seed = None,
        n_jobs: int = 1,
        progress: bool = True,
    ) -> pd.DataFrame:
        """The just-noticeable difference: half the distance from 25% to 75% of each curve's rise.

        The options and the table are as for `threshold`, with the first column ``jnd``.
        """
        refits = _Refits(n_boot, rng, n_jobs, progress)
        return self._tables("jnd", [Width(self.model.sigmoid)], conf_int, method, refits)[0]

    def _tables(
        self,
        name: str,
        quantities: Sequence[Crossing | Width],
        conf_int: float | None,
        method: str,
        refits: _Refits,
    ) -> list[pd.DataFrame]:
        method = check_choice("method", method, intervals.METHODS)
        level = None if conf_int is None else check_probability("conf_int", conf_int)
        if method == "bootstrap" and level:
            resampled = self.model.layout.values(self._resample(refits)[0])
        tables = []
        for quantity in quantities:
            estimates = quantity(self._values)
            errors = intervals.standard_errors(self.solution, quantity)
            if level is None:
                limits = np.empty((len(estimates), 0))
            elif method == "wald":
                limits = estimates[:, None] + np.outer(errors, [-1, 1]) * ndtri((1 + level) / 2)
            elif method == "bootstrap":
                with np.errstate(all="ignore"):
                    table = intervals.bootstrap_table(estimates, quantity(resampled), level)
                errors, limits = table[:, 0], table[:, 1:]
            else:
                limits = intervals.likelihood_limits(self.solution, quantity, errors, level)
            figures = np.column_stack([estimates, errors, limits])[self.model.condition_curves]
            if isinstance(quantity, Width):
                figures[self.steps, ::2] = 0  # the estimate and the lower limit
            columns = [name, "se", "lower", "upper"][: figures.shape[1]]
            tables.append(pd.DataFrame(figures, self.model.conditions, columns))
        return tables

    @property
    def deviance(self) -> float:
        """Twice the log-likelihood lost against a free rate for each curve at each level."""
        solution = self.solution
        return float(self._deviances(solution.likelihood.success, solution.maximum.value)[0])

    @property
    def df_resid(self) -> int:
        """The number of distinct levels of all the curves, less the number of parameters."""
        return len(self._fitted) - self.solution.maximum.point.size

    def goodness_of_fit(
        self,
        *,
        method: str = "bootstrap",
        n_boot: int = 1000,
        rng: Seed = None,
        n_jobs: int = 1,
        progress: bool = True,
    ) -> pd.DataFrame:
        """Test the deviance. A small p-value says that the curves do not fit.

        Parameters
        ----------
        method : {"bootstrap", "chi2"}
            Compare it with the deviances of refitted simulations, or with the χ² distribution,
            which holds only where every level expects several of each answer.
        n_boot, rng, n_jobs, progress
            As in `bootstrap`.

        Returns
        -------
        DataFrame
            One row, with the columns ``statistic``, ``df`` and ``pvalue``.
        """
        if check_choice("method", method, ("bootstrap", "chi2")) == "chi2":
            pvalue = chdtrc(self.df_resid, self.deviance) if self.df_resid > 0 else np.nan
        else:
            simulated = self._resample(_Refits(n_boot, rng, n_jobs, progress))[1]
            pvalue = (1 + (simulated >= self.deviance - 1e-6).sum()) / (1 + len(simulated))
        figures = {"statistic": self.deviance, "df": self.df_resid, "pvalue": pvalue}
        return pd.DataFrame(figures, ["deviance"])

    def _deviances(self, success: Array, values: Array | float) -> Array:
        trials = self.model.levels.trials
        best = sum(
            xlogy(count, count / trials).sum(axis=1) for count in (success, trials - success)
        )
        return np.maximum(2 * (best - values), 0)

    def _resample(self, refits: _Refits) -> tuple[Array, Array]:
        """The working parameters and the deviance of each of many simulated studies."""
        count, rng, n_jobs, progress = refits
        count, chunk = check_integer("n_boot", count, 2), _REFITS_A_CHUNK
        found = map_seeded(
            self._refit_simulated, count, rng=rng, n_jobs=n_jobs, chunk=chunk, progress=progress
        )
        return np.array(found)[:, 1:], np.array(found)[:, 0]

    def _refit_simulated(self, rng: np.random.Generator, count: int) -> Array:
        trials = self.model.levels.trials.astype(int)
        success = 1.0 * rng.binomial(trials, self._fitted, (count, len(trials)))
        maxima = self.model.maximise_each(success)
        return np.column_stack([self._deviances(success, maxima.values), maxima.points])

    def predict(self, exog: Any = None) -> pd.Series:
        """The probability of a success.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows; by default those fitted. Stimulus levels alone will do for a single curve.
            A model built from arrays takes a dict of ``stimulus`` and the model matrices.
        """
        model = self.model
        if exog is None:
            return pd.Series(self._fitted[model.levels.rows.codes], model.row_labels)
        table, stimulus, matrices = model.new_rows(exog)
        model.sigmoid.check_levels("the stimulus", stimulus[~np.isnan(stimulus)])
        values = np.tile(self._values[0], (len(stimulus), 1))
        for name, (cells, codes, _) in matrices.items():
            params = self.solution.params[model.columns(name)]
            values[:, PARAMETERS.index(name)] = (cells @ params)[codes]
        if model.symmetric:
            values[:, GUESS] = values[:, LAPSE]
        values[:, GUESS:] = np.clip(values[:, GUESS:], 0, 1)
        if model.sigmoid.logarithmic and (values[:, LOCATION] <= 0).any():
            raise ValueError(
                f"The location's trend falls to 0 or below in row "
                f"{table.index[(values[:, LOCATION] <= 0).argmax()]}, where the "
                f"{model.sigmoid.name} curve is not defined. Predict nearer to the data."
            )
        return pd.Series(self._probability(values, positions(model.sigmoid, stimulus)), table.index)

    def _probability(self, values: Array, position: Array) -> Array:
        sigmoid, (location, slope, guess, lapse) = self.model.sigmoid, values.T
        rise = sigmoid(slope * (position - sigmoid.to_axis(location)))
        return np.clip(guess + (1 - guess - lapse) * rise, 0, 1)

    def observed(self) -> pd.DataFrame:
        """The data pooled by condition and level.

        The columns are ``stimulus``, ``correct``, ``total``, ``proportion`` and ``fitted``.
        """
        model, fitted = self.model, self.predict().to_numpy()
        columns = {"correct": model.correct, "total": model.correct + model.wrong, "fitted": fitted}
        groups = pd.DataFrame(columns).groupby([model.condition_rows.codes, model.stimulus])
        pooled = groups.agg({"correct": "sum", "total": "sum", "fitted": "first"})
        pooled.insert(0, "stimulus", pooled.index.get_level_values(1))
        pooled.insert(3, "proportion", pooled.correct / pooled.total)
        return pooled.set_axis(model.conditions[pooled.index.get_level_values(0)])

    def lacking_in(self, other: Fitted) -> Iterator[str]:
        fixed = self.model.fixed
        yield from (f"a free {name}" for name in other.model.fixed if name not in fixed)
        tied = self.model.symmetric or fixed.get("guess", np.nan) == fixed.get("lapse")
        if other.model.symmetric and not tied:
            yield "a difference between guess and lapse"

    def draw_response(self, rng: np.random.Generator) -> Array:
        trials = (self.model.correct + self.model.wrong).astype(int)
        return 1.0 * rng.binomial(trials, self._fitted[self.model.levels.rows.codes])

    def refit(self, response: Array) -> PsychometricResults:
        maxima = self.model.maximise_each(self.model.levels.rows.sum(response)[None])
        return self.model.results_at(response, maxima.first(), bool(self.solution.bartlett))

    def refit_each(self, responses: Sequence[Array]) -> list[Fitted | None]:
        model, corrected = self.model, bool(self.solution.bartlett)
        maxima = model.maximise_each(np.array([model.levels.rows.sum(r) for r in responses]))
        fits: list[Fitted | None] = []
        for member, response in enumerate(responses):
            try:
                fits.append(model.results_at(response, maxima.take([member]).first(), corrected))
            except ValueError:
                fits.append(None)
        return fits

    def boundary_note(self) -> str:
        if not self.steps.any():
            return "Some locations lie between two levels and have only a likelihood interval."
        curves = np.isin(np.arange(len(self._values)), self.model.condition_curves[self.steps])
        return (
            f"The data cannot identify the slope{self.model.describe(curves)}: the best curve is a "
            "step, so the slope is infinite and the location is known only by its likelihood "
            "interval. Test more levels near the step, or fix or share the slope."
        )

    def summary(self, conf_int: float | None = None) -> Summary:
        """The coefficients and the curves, laid out for reading.

        Parameters
        ----------
        conf_int : float, optional
            Add the coefficients' likelihood intervals of this level. With curves that share
            parameters they take far longer than the fit.
        """
        model = self.model
        facts = {
            "Stimulus": model.stimulus_name,
            "Trials": int(model.levels.trials.sum()),
            "Log-likelihood": self.llf,
            "AIC": self.aic,
            "Deviance": f"{self.deviance:.4f} on {self.df_resid} df",
        }
        tables = {"Coefficients": self.coefficients()}
        if conf_int is not None:
            tables["Coefficients"] = tables["Coefficients"].join(self.profile_conf_int(conf_int))
            facts["Intervals"] = f"{100 * conf_int:g}%"
        if len(model.conditions) <= _MOST_CURVES_SHOWN:
            tables["Curves"] = self.curves()
        return Summary(f"Psychometric function ({model.sigmoid.name})", facts, tables, self.notes())
