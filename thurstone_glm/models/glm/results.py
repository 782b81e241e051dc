"""statsmodels' GLM results, corrected for the chance floor and for grouped trials."""

import copy
from functools import cached_property
from html import escape
from textwrap import wrap
from typing import Any

import numpy as np
import pandas as pd
from statsmodels.genmod.generalized_linear_model import GLMResults, GLMResultsWrapper
from statsmodels.iolib.summary import Summary, summary_params
from statsmodels.stats.outliers_influence import GLMInfluence

from thurstone_glm._checks import check_probability
from thurstone_glm._tables import text_index
from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.new_rows import NewRows
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.models.glm.sandwich import adopt_sandwich, leverages
from thurstone_glm.models.glm.solve import pool, solve
from thurstone_glm.models.results import Fitted

_WALD_NOTE = (
    "Rows with a standard error are Wald's, as in statsmodels. tg.estimable, tg.anova and "
    "profile_conf_int use the likelihood throughout, which is more accurate on this scale."
)


class _Summary(Summary):
    def as_html(self) -> str:
        # statsmodels' HTML does not escape the names of levels.
        return f"<pre>{escape(self.as_text())}</pre>"


class _Influence(GLMInfluence):
    @property
    def d_fittedvalues_scaled(self) -> Array:
        """NaN for a row at chance, whose fitted value has no standard error."""
        with np.errstate(invalid="ignore"):
            return super().d_fittedvalues_scaled


class ThurstoneGLMResults(Fitted, GLMResults):
    """The results of `glm`: a statsmodels ``GLMResults``.

    ``params`` stay finite where a d′ is infinite. ``bse`` is NaN for a coefficient that
    depends on a result at chance or at 100%, whose variance in ``cov_params()`` is huge.
    """

    def __init__(
        self,
        model: Any,
        solution: Solution,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
    ) -> None:
        self.solution = solution
        self._options = {"scale": model.scaletype, "cov_type": cov_type, "use_t": use_t}
        self._options |= {"cov_kwds": cov_kwds, "small_sample": solution.bartlett is not None}
        scale = solution.dispersion
        cov_type = "nonrobust" if cov_type.lower() == "eim" else cov_type
        normalized = solution.cov_params() / scale
        GLMResults.__init__(self, model, solution.params, normalized, scale, use_t=use_t)
        size = solution.size
        self.df_model, self.df_resid = size - 1, model.wnobs - size
        self.method, self.converged = "Newton", solution.maximum.converged
        self.fit_history = {"iteration": solution.maximum.iterations}
        self.mle_settings = {"optimizer": self.method}
        if cov_type != "nonrobust":
            self.__dict__.update(adopt_sandwich(model, solution, cov_type, cov_kwds, use_t))
        if self.use_t:
            solution.wald_df = getattr(self, "df_resid_inference", self.df_resid)

    @cached_property
    def bse(self) -> Array:
        """Standard errors, by expected information unless they are robust."""
        return self.solution.standard_errors(np.eye(len(self.params)))

    @cached_property
    def null(self) -> Array:
        """The fitted values of one d′ for all rows, which cannot fall below the floor."""
        model, rows = self.model, self.nobs
        predictor, groups = pool(
            np.ones((1, 1)), group_rows([], rows), model.rows.extras.get("offset")
        )
        assert self.solution.responses is not None
        level = solve(model.protocol, predictor, groups, self.solution.responses, names=["const"])
        return model.protocol.inverse(predictor.eta(level.maximum.point))[groups.codes]

    @cached_property
    def resid_working(self) -> Array:
        """Residuals on the d′ scale. statsmodels' are too large by the squared trials."""
        return (self.model.endog - self.mu) * self.family.link.deriv(self.mu)

    def cov_params(self, r_matrix: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in statsmodels; for `r_matrix`, NaN where a row has no standard error."""
        covariance = GLMResults.cov_params(self, r_matrix, *args, **kwargs)
        if np.ndim(r_matrix) != 2 or args or any(value is not None for value in kwargs.values()):
            return covariance
        blank = 0 * self.solution.standard_errors(np.asarray(r_matrix, dtype=float))
        return covariance + blank + blank[:, None]

    def wald_test(self, r_matrix: Any, cov_p: Any = None, *args: Any, **kwargs: Any) -> Any:
        """As in statsmodels. Cells at chance or at 100% add nothing to it; see `tg.anova`."""
        cov_p = self.cov_params() if cov_p is None else cov_p
        return GLMResults.wald_test(self, r_matrix, cov_p, *args, **kwargs)

    def _new_rows(self, exog: Any, transform: bool, options: dict[str, Any]) -> dict[str, Any]:
        """statsmodels' arguments for these rows: NaN where the design cannot predict."""
        if exog is None:
            return {"exog": None, **options}
        rows = self.model.rows
        table, matrix, offset = NewRows.of(rows, exog, options.get("offset"), transform)
        matrix[~self.solution.estimable(np.nan_to_num(matrix))] = np.nan
        labelled = isinstance(exog, pd.Series | pd.DataFrame) or (transform and rows.design)
        exog = pd.DataFrame(matrix, table.index, text_index(rows.columns)) if labelled else matrix
        return options | {"exog": exog, "offset": offset}

    def predict(self, exog: Any = None, transform: bool = True, **kwargs: Any) -> Any:
        """The probability of a correct answer; with ``which="linear"``, the linear predictor."""
        return GLMResults.predict(self, transform=False, **self._new_rows(exog, transform, kwargs))

    def get_prediction(self, exog: Any = None, *, transform: bool = True, **kwargs: Any) -> Any:
        """Predictions with Wald intervals, as in statsmodels."""
        arguments = self._new_rows(exog, transform, kwargs)
        # With average=True, statsmodels applies a model's formula in spite of transform=False.
        results = copy.copy(self)
        results.model = copy.copy(self.model)
        vars(results.model).pop("formula", None)
        return GLMResults.get_prediction(results, transform=False, **arguments)

    def get_distribution(
        self, exog: Any = None, *, offset: Any = None, n_trials: Any = 1, **options: Any
    ) -> Any:
        """SciPy's distribution of the correct answers out of `n_trials`, for each row."""
        chances = self.predict(exog, offset=offset)
        return self.family.get_distribution(chances, n_trials=n_trials, **options)

    def get_hat_matrix_diag(self, observed: bool = False) -> Array:
        """Leverages, by expected information: a row's observed one can be negative."""
        return leverages(self.model, self.solution, observed)

    def get_influence(self, observed: bool = False) -> Any:
        """Influence measures, by expected information: a row's observed one can be negative."""
        stock = GLMResults.get_influence(self, observed)
        parts = {name: getattr(stock, name) for name in ("endog", "exog", "resid")}
        return _Influence(self, hat_matrix_diag=stock.hat_matrix_diag, **parts)

    def draw_response(self, rng: np.random.Generator) -> Array:
        return self._draw_responses(rng, 1)[:, 0]

    def _draw_responses(self, rng: np.random.Generator, count: int) -> Array:
        weighted = self.model.n_trials * self.model.iweights
        trials = np.rint(weighted).astype(int)[:, None]
        if np.abs(weighted - trials[:, 0]).max() > 1e-8:
            raise ValueError(
                "Weights that do not count whole trials cannot be simulated. Give the counts as "
                "'correct + wrong' instead."
            )
        # numpy sets up its sampler once for a row's run of draws.
        return rng.binomial(trials, self.mu[:, None], (len(trials), count))

    def refit(self, response: Array) -> Any:
        model = self.model.with_response(response / self.model.iweights)
        if held := getattr(self, "constraints", None):
            return model.fit_constrained(held, **self._options)
        return model.fit(**self._options)

    def boundary_note(self) -> str:
        return "Results at chance or at 100% have no standard error, and are tested by likelihood."

    def summary(
        self,
        yname: Any = None,
        xname: Any = None,
        title: str | None = None,
        alpha: float = 0.05,
        *,
        conf_int: float | None = None,
    ) -> Summary:
        """statsmodels' summary and notes, with the likelihood's figures where Wald has none."""
        if conf_int is not None:
            alpha = round(1 - check_probability("conf_int", conf_int), 12)
        summary = _Summary()
        summary.__dict__ = vars(
            GLMResults.summary(self, yname, xname, title or "Thurstonian GLM Results", alpha)
        )
        estimates = self.solution.estimates(np.eye(len(self.params)))
        limits = self._parameter_limits("wald", 1 - alpha).to_numpy()
        figures = estimates, self.bse, *self._parameter_tests("wald"), limits
        summary.tables[1] = summary_params((self, *figures), yname, xname, alpha, self.use_t)
        notes = [summary.extra_txt] if summary.extra_txt else []
        own = [*self.notes(), *[_WALD_NOTE] * (self.solution.default_method == "likelihood")]
        notes += [line for note in own for line in wrap(note, 78)]
        if notes:
            summary.add_extra_txt(notes)
        return summary


class ThurstoneGLMResultsWrapper(GLMResultsWrapper):
    """Puts pandas labels on the results, and shows their summary."""

    def __repr__(self) -> str:
        return str(self.summary())

    def _repr_html_(self) -> str:
        return self.summary().as_html()
