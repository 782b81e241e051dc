"""The model class and its formula interface."""

import copy
from collections.abc import Mapping
from typing import Any

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError
from statsmodels.genmod.families import Binomial
from statsmodels.genmod.generalized_linear_model import GLM

from thurstone_glm._checks import check_choice, check_integer
from thurstone_glm._tables import text_index
from thurstone_glm._types import Array
from thurstone_glm.design.rows import Rows
from thurstone_glm.design.terms import caller_names
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, warn_unless
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.links import Protocol, link
from thurstone_glm.models.glm.results import ThurstoneGLMResults, ThurstoneGLMResultsWrapper
from thurstone_glm.models.glm.solve import pool, solve
from thurstone_glm.models.sampling import Sampling


class ThurstoneGLM(Sampling, GLM):
    """A binomial GLM on the d′ scale, from arrays. `glm` builds one from a formula.

    Parameters
    ----------
    endog : array_like
        Two columns, of correct and wrong answers; one column of correct answers, with
        `total`; or one column of 0/1, booleans or words.
    exog : array_like
        The model matrix. No constant is added.
    protocol : str or link
        The discrimination test, such as ``"triangle"``.
    total, success, offset, freq_weights, var_weights
        As for `glm`, but given as values rather than columns' names.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> counts = [[20, 10], [9, 21], [15, 15]]
    >>> tg.ThurstoneGLM(counts, [[1, 0, 0], [0, 1, 0], [0, 0, 1]], "triangle").fit().params.round(3)
    array([2.321, 0.   , 1.466])
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        protocol: Protocol,
        *,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        **rebuilt: Any,
    ) -> None:
        # statsmodels rebuilds a model from proportions and the keywords that it registered.
        if unexpected := set(rebuilt) - {"family", "exposure", "n_trials", "hasconst"}:
            raise TypeError(f"ThurstoneGLM has no argument {unexpected.pop()!r}.")
        if (trials := rebuilt.get("n_trials")) is not None and (trials != 1).any():
            endog, total = np.rint(endog * trials), trials
        extras = {"offset": offset, "freq_weights": freq_weights, "var_weights": var_weights}
        rows = Rows.from_arrays(endog, exog, total=total, success=success, extras=extras)
        labelled = any(isinstance(array, pd.Series | pd.DataFrame) for array in (endog, exog))
        self._take(rows, protocol, labelled)

    def _take(self, rows: Rows, protocol: Protocol, labelled: bool) -> None:
        self.rows, self.protocol = rows, link(protocol)
        self.design, self.dropped, self.row_labels = rows.design, rows.dropped, rows.labels
        extras = {name: rows.extras.get(name) for name in ("offset", "freq_weights", "var_weights")}
        self._predictor, self._groups = pool(rows.cells, rows.groups, extras["offset"])
        endog: Any = rows.correct
        if (rows.correct + rows.wrong != 1).any():
            endog = np.column_stack([rows.correct, rows.wrong])
        exog: Any = rows.exog
        if labelled:
            exog = pd.DataFrame(exog, rows.labels, text_index(rows.columns), copy=False)
        constant = len(rows.cells) == self._predictor.size or _spans_constant(rows.cells)
        super().__init__(endog, exog, Binomial(self.protocol), hasconst=False, **extras)
        self.k_constant = self.data.k_constant = int(constant)
        ones = np.flatnonzero((rows.cells == 1).all(axis=0))
        self.data.const_idx = int(ones[0]) if ones.size else None
        self.data.xnames = rows.columns
        self.data.ynames = "correct"
        self._init_keys.append("protocol")
        self._attach_design()

    def _attach_design(self) -> None:
        if self.design is not None:
            self.formula, self.data.frame = self.design.formula, self.design.table
            self.data.model_spec = self.design.info

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        protocol: Protocol,
        *,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
        freq_weights: Any = None,
        var_weights: Any = None,
        names: Mapping[str, Any] | None = None,
    ) -> ThurstoneGLM:
        """The same as `glm`. The formula may use `names`, by default those of the caller."""
        protocol = link(protocol)
        names = caller_names() if names is None else names
        extras = {"offset": offset, "freq_weights": freq_weights, "var_weights": var_weights}
        rows = Rows.from_formula(formula, data, names, total=total, success=success, extras=extras)
        model = cls.__new__(cls)
        model._take(rows, protocol, labelled=True)
        return model

    def with_response(self, correct: Array) -> ThurstoneGLM:
        """The same model with other numbers of correct answers."""
        model = copy.copy(self)
        model.rows = self.rows._replace(correct=correct, wrong=self.n_trials - correct)
        model.endog = correct / self.n_trials
        return model

    def initialize(self) -> None:
        """Count degrees of freedom from the cells' rank, which is already known."""
        self.df_model = self._predictor.size - 1
        self.wnobs = len(self.endog) if self.freq_weights is None else self.freq_weights.sum()
        self.df_resid = self.wnobs - self._predictor.size

    def fit(
        self,
        start_params: Any = None,
        maxiter: int = MAX_ITERATIONS,
        *,
        scale: str | float | None = None,
        cov_type: str = "nonrobust",
        cov_kwds: dict[str, Any] | None = None,
        use_t: bool | None = None,
        small_sample: bool = True,
        method: str | None = None,
        tol: float | None = None,
        disp: bool = False,
        full_output: bool = True,
    ) -> ThurstoneGLMResultsWrapper:
        """Find the global maximum of the likelihood.

        Parameters
        ----------
        start_params : array_like, optional
            One more start for the search, which needs none.
        maxiter : int
            The most Newton steps from any start.
        scale : {"X2", "dev"} or float, optional
            The dispersion: Pearson's, the deviance's or a given one. By default 1.
        cov_type, cov_kwds, use_t
            As in statsmodels, for example ``cov_type="cluster", cov_kwds={"groups": judges}``.
            "HC1" to "HC3" have their small-sample factors, which statsmodels' GLM leaves out.
        small_sample : bool
            Whether to apply Williams's correction to likelihood comparisons that rest on fewer
            than eight wrong answers for each degree of freedom.
        method, tol, disp, full_output
            Accepted as by statsmodels, and without effect: the fit is always to full precision.

        Returns
        -------
        GLMResults
            With `profile_conf_int`, `simulate`, `plot` and `dropped` besides.
        """
        options = {"cov_type": cov_type, "cov_kwds": cov_kwds, "use_t": use_t}
        return self._fit(self._predictor, start_params, maxiter, scale, small_sample, **options)

    def fit_constrained(
        self, constraints: Any, start_params: Any = None, **fit_kwds: Any
    ) -> ThurstoneGLMResultsWrapper:
        """Fit under linear constraints on the coefficients, such as ``"x1 = x2"`` or ``(R, q)``."""
        try:
            held = DesignInfo(self.exog_names).linear_constraint(constraints)
        except PatsyError as error:
            raise ValueError(f"Cannot read the constraints: {error.message}") from None
        predictor = self._predictor.constrained(held.coefs, held.constants[:, 0])
        results = self._fit(predictor, start_params, **fit_kwds)
        results._results.constraints = held
        results._results.k_constr = self._predictor.size - predictor.size
        return results

    def fit_regularized(
        self, *args: Any, start_params: Any = None, refit: bool = False, **kwargs: Any
    ) -> Any:
        """As in statsmodels, but from the maximum, since at 0 the likelihood may be flat."""
        start = self.fit().params if start_params is None else start_params
        shrunk = super().fit_regularized(*args, start_params=np.array(start), **kwargs)
        if not refit:
            return shrunk
        removed = np.eye(len(start))[np.asarray(shrunk.params) == 0]
        return self.fit_constrained(removed) if len(removed) else self.fit()

    def _fit(
        self,
        predictor: Predictor,
        start_params: Any,
        maxiter: int = MAX_ITERATIONS,
        scale: str | float | None = None,
        small_sample: bool = True,
        **options: Any,
    ) -> ThurstoneGLMResultsWrapper:
        rows = self.rows
        solution = solve(
            self.protocol,
            predictor,
            self._groups,
            (np.array([rows.correct, rows.wrong]) * self.iweights).T,
            names=rows.columns,
            design=self.design,
            start_params=start_params,
            maxiter=check_integer("maxiter", maxiter, 0),
        )
        warn_unless(solution.maximum.converged)
        if not small_sample:
            solution.bartlett = None
        df_resid = self.wnobs - predictor.size
        self.scaletype = scale
        if isinstance(scale, str):
            self.scaletype = check_choice("scale", scale, ("x2", "dev"))
            if df_resid < 1:
                raise ValueError("The model has a coefficient for every row, so no dispersion.")
            scale = self.estimate_scale(self.predict(solution.params)) * self.df_resid / df_resid
        elif scale is not None:
            self.scaletype = scale = float(scale)
        if scale is not None and not scale > 0:
            raise ValueError(f"The dispersion must be positive, not {scale:g}; leave scale out.")
        solution.dispersion = 1.0 if scale is None else scale
        return ThurstoneGLMResultsWrapper(ThurstoneGLMResults(self, solution, **options))

    def _estimate_x2_scale(self, mu: Array) -> float:
        """Pearson's dispersion. statsmodels leaves out the numbers of trials."""
        squares = (self.endog - mu) ** 2 / self.family.variance(mu)
        return float(squares @ (self.iweights * self.n_trials)) / self.df_resid

    def _log_probabilities(self, params: Array) -> Array:
        eta = self.predict(params, which="linear")
        return self.protocol.log_probabilities(eta) * (self.iweights * self.n_trials)

    def score_factor(self, params: Array, scale: float | None = None) -> Array:
        """The derivative of each row's log-likelihood by its linear predictor."""
        up, down = self._log_probabilities(params)[1]
        return (self.endog * up + (1 - self.endog) * down) / (scale or 1)

    def hessian_factor(
        self, params: Array, scale: float | None = None, observed: bool = True
    ) -> Array:
        """Each row's information on its linear predictor."""
        logs, trials = self._log_probabilities(params), self.iweights * self.n_trials
        factor = -logs[1, 0] * logs[1, 1] / trials
        if observed:
            factor = -self.endog * logs[2, 0] - (1 - self.endog) * logs[2, 1]
        # statsmodels inverts the Hessian, so rows at chance or at 100% keep a trace of weight.
        return np.where(np.abs(factor) > 1e-10 * trials, factor, 1e-10 * trials) / (scale or 1)

    def __getstate__(self) -> dict[str, Any]:
        # statsmodels would evaluate the formula again on loading, out of its scope.
        data = object.__new__(type(self.data))
        vars(data).update({k: v for k, v in vars(self.data).items() if k != "model_spec"})
        return vars(self) | {"data": data}

    def __setstate__(self, state: dict[str, Any]) -> None:
        self.__dict__.update(state)
        self._attach_design()


def _spans_constant(cells: Array) -> bool:
    if (cells[:, 0] == 1).all():
        return True
    ones = np.ones(len(cells))
    return np.allclose(cells @ np.linalg.lstsq(cells, ones, rcond=None)[0], ones)


def glm(
    formula: str,
    data: Any,
    protocol: Protocol,
    *,
    total: Any = None,
    success: Any = None,
    offset: Any = None,
    freq_weights: Any = None,
    var_weights: Any = None,
) -> ThurstoneGLM:
    """A Thurstonian model of independent trials, whose coefficients are on the d′ scale.

    Parameters
    ----------
    formula : str
        A patsy formula. The response is ``correct + wrong`` counts, one column of correct
        answers with `total`, or one column of 0/1, booleans or words (correct/incorrect,
        right/wrong, yes/no, true/false). True and "yes" are the success.
    data : DataFrame
        Rows with missing values or no trials are left out, and listed in ``dropped``.
    protocol : str or link
        The discrimination test, such as ``"triangle"``.
    total : str, int or array_like, optional
        The number of trials in each row, or the column that holds it.
    success : object or list, optional
        The answer or answers that count as correct.
    offset : str or array_like, optional
        Added to the linear predictor.
    freq_weights, var_weights : str or array_like, optional
        As in statsmodels.

    Returns
    -------
    ThurstoneGLM
        The model; call its ``fit()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> study = {"product": ["A", "B", "C"], "correct": [20, 9, 15], "wrong": [10, 21, 15]}
    >>> fit = tg.glm("correct + wrong ~ 0 + product", study, "triangle").fit()
    >>> fit.params.round(3).tolist()
    [2.321, 0.0, 1.466]
    """
    return ThurstoneGLM.from_formula(
        formula,
        data,
        protocol,
        total=total,
        success=success,
        offset=offset,
        freq_weights=freq_weights,
        var_weights=var_weights,
        names=caller_names(),
    )
