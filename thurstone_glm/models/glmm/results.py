"""A fitted mixed model."""

from collections.abc import Iterator, Sequence
from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_probability
from thurstone_glm._types import Array
from thurstone_glm.models.binomial import log_coefficients
from thurstone_glm.models.glmm import individuals, pooling, prediction, variances
from thurstone_glm.models.glmm.nesting import uncontained
from thurstone_glm.models.glmm.posterior_effects import Effects
from thurstone_glm.models.glmm.solve import solve
from thurstone_glm.models.results import Fitted, Results
from thurstone_glm.models.summary import Summary


class ThurstoneGLMMResults(Results):
    """The results of `glmm`.

    The coefficients describe the median group: with a floored link, its d′ is max(0, η).

    Attributes
    ----------
    method : str
        How the random effects were integrated out: "quadrature", "laplace" or "pql".
    llf : float
        The marginal log-likelihood; NaN for "pql".
    scale : float
        The dispersion, which only "pql" estimates.
    """

    def __init__(self, model: Any, method: str, maxiter: int) -> None:
        solution, self.method, self._quasi = solve(model, method, maxiter)
        rows, self._asked = model.rows, method
        super().__init__(model, solution, log_coefficients(rows.correct, rows.wrong).sum())
        self.scale = self._quasi.scale**2 if self._quasi else 1.0

    @property
    def fe_params(self) -> pd.Series:
        """The fixed effects; the same as `params`."""
        return self.params

    @property
    def bse_fe(self) -> pd.Series:
        """Their standard errors; the same as `bse`."""
        return self.bse

    @cached_property
    def _root(self) -> Array:
        return self.model.structure.root(self.solution.maximum.point)

    @cached_property
    def _level_effects(self) -> list[Array]:
        """For each term, the predicted effects (levels, columns)."""
        structure, found, point = self.model.structure, [], self.solution.maximum.point
        standardised = self._quasi.mean if self._quasi else Effects(structure.panel).means(point)
        effects = standardised @ self._root.T + 0.0
        for number, term in enumerate(self.model.terms):
            found.append(np.empty((len(term.levels), len(term.columns))))
            found[-1][term.codes[structure.alike.first]] = effects[:, structure.term == number]
        return found

    @property
    def _labels(self) -> pd.DataFrame:
        pairs = [(term.group, column) for term in self.model.terms for column in term.columns]
        return pd.DataFrame(pairs, columns=["group", "term"])

    @property
    def random_effects(self) -> dict[str, pd.DataFrame]:
        """For each group, the posterior means of its effects: a row a level, a column a term."""
        tables: dict[str, list[pd.DataFrame]] = {}
        for term, effects in zip(self.model.terms, self._level_effects, strict=True):
            table = pd.DataFrame(effects, term.levels, term.columns)
            tables.setdefault(term.group, []).append(table)
        return {group: pd.concat(parts, axis=1).copy() for group, parts in tables.items()}

    @property
    def cov_re(self) -> pd.DataFrame:
        """The covariance matrix of the random effects, labelled by group and term."""
        labels = pd.MultiIndex.from_frame(self._labels)
        return pd.DataFrame(self._root @ self._root.T, labels, labels)

    def variance_components(self, conf_int: float | None = 0.95) -> pd.DataFrame:
        """The standard deviations of the random effects, on the d′ scale.

        Parameters
        ----------
        conf_int : float or None
            The level of the profile-likelihood intervals; None leaves them out.

        Returns
        -------
        DataFrame
            Columns ``group``, ``term``, ``sd``, ``lower`` and ``upper``. A "pql" fit has no
            limits.
        """
        structure, maximum = self.model.structure, self.solution.maximum
        table = self._labels.assign(sd=variances.sds(structure, maximum.point))
        if conf_int is not None and self.method != "pql":
            level = check_probability("conf_int", conf_int)
            table[["lower", "upper"]] = [
                variances.sd_limits(structure, self.method, maximum, effect, level)
                for effect in table.index
            ]
        return table

    def correlations(self) -> pd.DataFrame:
        """The correlations that the model estimates between random effects.

        Returns
        -------
        DataFrame
            Columns ``group``, ``term``, ``other`` and ``correlation``, which is NaN where a
            standard deviation is 0.
        """
        first, second, values = variances.correlations(self.model.structure, self._root)
        table = self._labels.iloc[first].reset_index(drop=True)
        return table.assign(other=self._labels["term"].array[second], correlation=values)

    def variance_test(self) -> pd.DataFrame:
        """Test whether each random effect varies at all.

        The likelihood ratio against the model without the effect is referred to the
        half-and-half mixture of χ² on ``df`` − 1 and on ``df`` degrees of freedom.

        Returns
        -------
        DataFrame
            Columns ``group``, ``term``, ``statistic``, ``df`` and ``pvalue``.
        """
        self._need_likelihood()
        fit = self.model.structure, self.method, self.solution.maximum
        tests = [variances.variance_test(*fit, effect) for effect in range(len(self._root))]
        return self._labels.join(pd.DataFrame(tests, columns=["statistic", "df", "pvalue"]))

    def compare_pooling(self) -> pd.DataFrame:
        """This fit beside one that ignores the groups and one that fits each group freely.

        Returns
        -------
        DataFrame
            Rows ``pooled``, ``unpooled`` and ``hierarchical``. Columns ``parameters``, ``llf``,
            ``aic`` and ``bic``, then each coefficient and its standard error. The unpooled
            coefficients are means over the groups; NaN for a predictor of the groups themselves.
        """
        self._need_likelihood()
        model = self.model
        return pooling.compare_pooling(
            model.protocol, model.rows, model.terms, self.solution.linear
        )

    def _need_likelihood(self) -> None:
        if self.method == "pql":
            raise ValueError('A "pql" fit has no likelihood. Fit with the default method instead.')

    def individual_dprimes(
        self,
        by: str | Sequence[str] | None = None,
        *,
        group: str | None = None,
        reference: Any = None,
        conf_int: float = 0.95,
    ) -> pd.DataFrame:
        """Each judge's d′, shrunk towards the panel's, for screening assessors.

        Parameters
        ----------
        by : str or list of str, optional
            Give a d′ for each level of these columns. Otherwise η is averaged over all of the
            judge's own trials, leaving out conditions in which everybody guesses or is perfect.
        group : str, optional
            The group whose levels are the judges; by default the formula's first.
        reference : object, optional
            The level of `by` whose η is subtracted, as A-not-A requires.
        conf_int : float
            The level of the intervals, which include the doubt about the model's parameters.

        Returns
        -------
        DataFrame
            Columns ``dprime`` (the posterior median), ``se``, ``lower``, ``upper``, ``pc``
            and ``pd``.
        """
        level = check_probability("conf_int", conf_int)
        return individuals.individual_dprimes(
            self.model, self.solution.linear, by, group, reference, level
        )

    def share_discriminating(
        self,
        by: str | Sequence[str] | None = None,
        *,
        group: str | None = None,
        reference: Any = None,
        dprime0: float = 0.0,
    ) -> pd.Series | float:
        """The share of the population of judges whose d′ exceeds `dprime0`.

        Parameters
        ----------
        by, group, reference
            As for `individual_dprimes`.
        dprime0 : float
            The d′ above which a judge is said to discriminate.

        Returns
        -------
        float, or Series by the levels of `by`
        """
        return individuals.share_above(self.model, self.solution, by, group, reference, dprime0)

    def predict(
        self,
        exog: Any = None,
        *,
        effects: str = "known",
        which: str = "mean",
        offset: Any = None,
        groups: Any = None,
        exog_re: Any = None,
    ) -> pd.Series:
        """The probability of a correct answer.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows; by default those fitted.
        effects : {"known", "population", "median"}
            "known" uses each group's predicted effects, and averages over the population where
            a row gives no group. "population" always averages. "median" sets the effects to 0.
        which : {"mean", "linear"}
            The probability, or the linear predictor.
        offset : str or array_like, optional
            The new rows' offset; by default their column of the name that was fitted.
        groups, exog_re : array_like, optional
            For a model built from arrays, the new rows' groups and random-effects columns.

        Returns
        -------
        Series
        """
        linear = check_choice("which", which, ("mean", "linear")) == "linear"
        new = prediction.new_rows(self.model, exog, offset, groups, exog_re, effects)
        roots = [self._root[self.model.structure.term == n] for n in range(len(self.model.terms))]
        eta, sd = new.linear(self.solution.params, roots, lambda: self._level_effects)
        values = eta if linear else prediction.mean_pc(self.model.protocol, eta, sd)
        return pd.Series(values, new.labels)

    def lacking_in(self, other: Fitted) -> Iterator[str]:
        others = other.model.terms if isinstance(other, ThurstoneGLMMResults) else ()
        return (f"a random effect of {group!r}" for group in uncontained(self.model.terms, others))

    def draw_response(self, rng: np.random.Generator) -> Array:
        """New answers from new groups, drawn from the fitted population."""
        return self._draw_responses(rng, 1)[:, 0]

    def _draw_responses(self, rng: np.random.Generator, count: int) -> Array:
        return prediction.draw_responses(self.model, self.solution.maximum.point, rng, count)

    def refit(self, response: Array) -> ThurstoneGLMMResults:
        return self.model.with_response(response * 1.0).fit(self.method)

    def comparable_with(self, other: Any) -> ThurstoneGLMMResults:
        """This fit, by Laplace's method if `other` was, so that the error largely cancels."""
        differ = self.method == "quadrature" and getattr(other, "method", None) == "laplace"
        return self.model.fit("laplace") if differ else self

    def notes(self) -> list[str]:
        notes, components = super().notes(), self.variance_components(None)
        if self._asked == "pql" != self.method:
            notes.append(
                "PQL has no estimate here, as happens with results at chance or at 100%, so this "
                "is the maximum-likelihood fit."
            )
        if self._asked == "quadrature" != self.method:
            notes.append('Quadrature would need too many nodes here, so this fit is by "laplace".')
        if (components["sd"] == 0).any():
            notes.append("An sd of 0 means that those groups differ no more than chance explains.")
        if np.isinf(components["sd"]).any():
            notes.append(
                "An sd is infinite: each group seems either to guess or never to miss, so the "
                "coefficients have no scale. Use share_discriminating() and predict()."
            )
        return notes

    def boundary_note(self) -> str:
        if self.bse.notna().all():
            return ""
        return (
            "Results at chance or at 100% in every group, and any that the data leave open, have "
            "no standard error; tg.dprimes gives their likelihood intervals."
        )

    def summary(self, conf_int: float | None = None) -> Summary:
        """The fit, laid out for reading.

        Parameters
        ----------
        conf_int : float, optional
            Add likelihood intervals of this level, and each coefficient's test against 0. With
            several random effects they take far longer than the fit.
        """
        model = self.model
        sizes = {term.group: len(term.levels) for term in model.terms}
        facts = {"Formula": model.formula} if model.formula else {}
        facts |= {
            "Protocol": model.protocol.name,
            "Method": self.method,
            "Trials": int((model.rows.correct + model.rows.wrong).sum()),
            "Groups": ", ".join(f"{group} ({size})" for group, size in sizes.items()),
        }
        if self.method == "pql":
            facts["Residual scale"] = np.sqrt(self.scale)
        else:
            facts |= {"Log-likelihood": self.llf, "AIC": self.aic}
        fixed, components = self.coefficients(), self.variance_components(conf_int)
        if conf_int is not None:
            level = check_probability("conf_int", conf_int)
            fixed = fixed.join(self.conf_int(1 - level)).assign(pvalue=self.pvalues)
            facts["Intervals"] = f"{100 * level:g}%"
        tables = {"Fixed effects": fixed, "Random effects": components.set_index(["group", "term"])}
        if len(correlations := self.correlations()):
            tables["Correlations"] = correlations.set_index(["group", "term", "other"])
        return Summary("Thurstonian mixed model", facts, tables, self.notes())
