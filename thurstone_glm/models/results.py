"""What the results of every model have in common."""

from collections.abc import Iterable, Iterator, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer, check_probability
from thurstone_glm._tables import text_index
from thurstone_glm._types import Array, Seed
from thurstone_glm.design.study import describe_dropped
from thurstone_glm.fitting.functions import Functions
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.summary import Summarised


class Fitted:
    """Likelihood intervals, simulation and plots, for results that have a `Solution`.

    The results' model has ``row_labels``, the index of the rows fitted, and ``dropped``.
    """

    model: Any
    solution: Solution

    @property
    def dropped(self) -> pd.Series:
        """Why each row that was left out of the fit was left out, by its label."""
        return self.model.dropped.copy()

    def draw_response(self, rng: np.random.Generator) -> Array:
        """One new response for each of the fitted rows, drawn from the fitted model."""
        raise NotImplementedError

    def _draw_responses(self, rng: np.random.Generator, count: int) -> Array:
        return np.stack([self.draw_response(rng) for _ in range(count)], axis=1)

    def refit(self, response: Array) -> Fitted:
        """The same model, fitted to a response like those that `draw_response` gives."""
        raise NotImplementedError

    def refit_each(self, responses: Sequence[Array]) -> list[Fitted | None]:
        """A refit for each response; None where the response does not identify the model."""
        fits: list[Fitted | None] = []
        for response in responses:
            try:
                fits.append(self.refit(response))
            except ValueError:
                fits.append(None)
        return fits

    def comparable_with(self, other: Fitted) -> Fitted:
        """This fit, with its likelihood approximated as that of `other` is."""
        return self

    def lacking_in(self, other: Fitted) -> Iterator[str]:
        """What this model has, beside coefficients, that another of the same rows cannot mimic."""
        return iter(())

    def simulate(self, n_sims: int = 1, *, rng: Seed = None) -> pd.DataFrame:
        """Simulate new responses from the fitted model.

        Parameters
        ----------
        n_sims : int
            How many studies to simulate.
        rng : int or numpy.random.Generator, optional
            The source of randomness.

        Returns
        -------
        DataFrame
            The number of correct answers, a row for each row fitted and a column for each
            study. A model of several categories has a column for each study and category.
        """
        generator = np.random.default_rng(rng)
        count = check_integer("n_sims", n_sims)
        draws = self._draw_responses(generator, count)
        columns = pd.RangeIndex(count, name="simulation")
        if draws.ndim == 3:
            categories = pd.Index(self.model.categories, name="category")
            columns = pd.MultiIndex.from_product([columns, categories])
        counts = draws.reshape(len(draws), -1).astype(int, copy=False)
        return pd.DataFrame(counts, self.model.row_labels, columns, copy=False)

    def profile_conf_int(
        self, conf_int: float = 0.95, *, alpha: float | None = None
    ) -> pd.DataFrame:
        """Profile-likelihood intervals for the parameters.

        Parameters
        ----------
        conf_int : float
            The confidence level.
        alpha : float, optional
            One minus the level, as statsmodels' ``conf_int`` takes it.

        Returns
        -------
        DataFrame
            Columns ``lower`` and ``upper``. A limit that does not exist is infinite.
        """
        if self.solution.linear.likelihood is None:
            raise ValueError(
                "This fit has no likelihood to profile; tg.estimable gives its intervals."
            )
        if alpha is not None:
            conf_int = 1 - check_probability("alpha", alpha)
        return self._parameter_limits("likelihood", check_probability("conf_int", conf_int))

    def _parameters(self, method: str) -> tuple[Array, Functions]:
        """Which of the parameters are estimable, and those as functions."""
        solution = self.solution.linear
        rows = np.eye(len(solution.names))
        known = solution.estimable(rows)
        return known, Functions(solution, rows[known], method)

    def _parameter_limits(self, method: str, conf_int: float) -> pd.DataFrame:
        known, functions = self._parameters(method)
        limits = np.tile([-np.inf, np.inf], (len(known), 1))
        limits[known] = functions.limits(conf_int)
        return pd.DataFrame(limits, self.solution.names, ["lower", "upper"])

    def _parameter_tests(self, method: str) -> Array:
        """Each parameter's statistic against 0 and its p-value, (2, parameters)."""
        known, functions = self._parameters(method)
        tests = np.full((2, len(known)), np.nan)
        tests[:, known] = functions.against_zero()
        # The model itself fixes some parameters, so the data say nothing of them.
        free = abs(self.solution.linear.coordinates.to_params).sum(axis=1) > 0
        return np.where(free, tests, np.nan)

    def plot(self, ax: Any = None, **options: Any) -> Any:
        """Draw the fit on `ax`, and return the axes. See `plots.fit` for the options."""
        from thurstone_glm import plots

        return plots.fit(self, ax=ax, **options)

    def boundary_note(self) -> str:
        """What it means for this model that its maximum is not an interior one."""
        return (
            "Results at chance or at 100% have no standard error; tg.dprimes and "
            "profile_conf_int give their likelihood intervals."
        )

    def notes(self) -> list[str]:
        """What a reader of the summary must know about the data and the maximum."""
        solution = self.solution
        notes = [describe_dropped(self.dropped)]
        if not solution.maximum.converged:
            notes.append("The fit did not converge, so these figures may be wrong.")
        if solution.coordinates.aliased.any():
            notes.append("Some coefficients are aliased: the design cannot tell them apart.")
        if solution.boundary is not None and solution.boundary.directions.size:
            notes.append(self.boundary_note())
        return [note for note in notes if note]


class Results(Fitted, Summarised):
    """The results of a model that is not a statsmodels one.

    Parameters
    ----------
    model : object
        The model that was fitted.
    solution : Solution
        Its maximum.
    constant : float
        What the log-likelihood of the rows as given adds to the solution's value.
    """

    def __init__(self, model: Any, solution: Solution, constant: float = 0.0) -> None:
        self.model, self.solution = model, solution
        self.llf = solution.maximum.value + constant
        self.converged = solution.maximum.converged

    @property
    def nobs(self) -> int:
        """The number of rows fitted."""
        return len(self.model.row_labels)

    @property
    def params(self) -> pd.Series:
        """The estimates. They stay finite; the summary and the tables say inf."""
        return pd.Series(self.solution.params, text_index(self.solution.names))

    @property
    def bse(self) -> pd.Series:
        """Standard errors; NaN for an estimate on a boundary."""
        names = text_index(self.solution.names)
        return pd.Series(self.solution.linear.standard_errors(np.eye(len(names))), names)

    @property
    def pvalues(self) -> pd.Series:
        """Two-sided tests of each parameter against 0, by the default method of `estimable`."""
        tests = self._parameter_tests(self.solution.default_method)
        return pd.Series(tests[1], self.solution.names)

    def conf_int(self, alpha: float = 0.05) -> pd.DataFrame:
        """Intervals for the parameters, by the default method of `estimable`."""
        level = 1 - check_probability("alpha", alpha)
        return self._parameter_limits(self.solution.default_method, level)

    def predict(self) -> Any:
        """The probability of a correct answer, or of each answer, in the rows fitted."""
        raise NotImplementedError

    @property
    def fittedvalues(self) -> Any:
        """The same as `predict` for the rows fitted."""
        return self.predict()

    def cov_params(self) -> pd.DataFrame:
        """The covariance of the estimates."""
        return pd.DataFrame(self.solution.cov_params(), self.solution.names, self.solution.names)

    @property
    def aic(self) -> float:
        """Akaike's information criterion."""
        return -2 * self.llf + 2 * self.solution.size

    @property
    def bic(self) -> float:
        """The Bayesian information criterion."""
        return -2 * self.llf + np.log(self.nobs) * self.solution.size

    def coefficients(self, names: Iterable[str] | None = None) -> pd.DataFrame:
        """Estimates, infinite where they are, and standard errors."""
        solution = self.solution.linear
        rows = np.eye(len(solution.names))
        figures = {"estimate": solution.estimates(rows), "se": solution.standard_errors(rows)}
        table = pd.DataFrame(figures, solution.names)
        return table if names is None else table.loc[list(names)]
