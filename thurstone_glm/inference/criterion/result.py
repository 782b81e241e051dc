"""The analysis of one study's counts in a protocol with a criterion."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.inference.criterion import statistics
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.ordinal.closed_form import closed_form
from thurstone_glm.models.ordinal.criteria import Criteria
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.ordinal.rules import A_NOT_A, Rule
from thurstone_glm.models.ordinal.samples import REFERENCE
from thurstone_glm.models.summary import Summary

_DPRIME = np.ones((1, 1))
_PAIRS, _SAMPLES, _ALL = map(pd.Index, (["same pairs", "different pairs"], ["not A", "A"], ["all"]))


class CriterionResult(OrdinalResults):
    """The result of `samediff`, `dod`, `twoac` or `anota` on counts.

    It is also a fit, with ``thresholds()``, ``roc()``, ``auc()``, ``r_index()`` and
    ``simulate()``.

    Attributes
    ----------
    dprime, se, lower, upper : float
        d′, its standard error and its two-sided limits. The standard error is NaN where d′ is
        on the floor, infinite or undetermined.
    tau : float or ndarray
        The threshold or thresholds.
    level : float
        The ``conf_int`` that was asked for.
    method : str
        The statistic that gives `pvalue`.
    """

    def __init__(
        self,
        rule: Rule,
        counts: list[list[float]],
        categories: list[Any],
        hypothesis: Hypothesis,
        *,
        statistic: str | None,
        conf_int: float,
        unequal: bool = False,
    ) -> None:
        self.hypothesis, self.level = hypothesis, check_probability("conf_int", conf_int)
        self.method = statistics.check_statistic(statistic, rule, len(categories), hypothesis)
        self._study = rule, counts, categories, unequal
        if not unequal and (estimates := closed_form(rule, counts)):
            self.dprime, self.se, self.tau = estimates
        else:
            self.dprime = float(self.solution.estimates(_DPRIME)[0])
            self.se = float(self.solution.standard_errors(_DPRIME)[0])
        # As in a table of contrasts, the likelihood stands in where Wald has nothing to say.
        if self.method == "wald" and np.isnan(self.se):
            self.method = "likelihood"
        self._by_default = statistic is None

    @cached_property
    def _fit(self) -> OrdinalResults:
        """The general model's fit, which a closed form puts off until more is asked for."""
        rule, counts, categories, unequal = self._study
        rows = _PAIRS if rule.folded else _ALL if rule.mirrored else _SAMPLES
        for row, answers in enumerate(counts):
            if not any(answers):
                where = "" if rule.mirrored else f" to the {rows[row]!r} samples"
                raise ValueError(f"There are no answers{where}, so d′ cannot be estimated.")
        cells = np.array([0] if rule.mirrored else [REFERENCE, 0])
        shared = Criteria.shared(len(cells))
        table = np.array(counts, dtype=float)
        return OrdinalModel(rule, table, categories, cells, shared, rows, unequal).fit()

    @cached_property
    def model(self) -> OrdinalModel:
        return self._fit.model

    @cached_property
    def solution(self) -> Solution:  # type: ignore[override]
        return self._fit.solution

    @cached_property
    def llf(self) -> float:  # type: ignore[override]
        return self._fit.llf

    @cached_property
    def converged(self) -> bool:  # type: ignore[override]
        return self._fit.converged

    @property
    def statistic(self) -> float:
        """The test's standard score; for exact and mid-p tests, the count of the last answer."""
        return float(self._test[0][0])

    @property
    def pvalue(self) -> float:
        """The test's p-value."""
        return float(self._test[1][0])

    @property
    def significant(self) -> bool:
        """Whether `pvalue` is at most ``alpha``."""
        return bool(self.hypothesis.rejects(self.pvalue))

    @cached_property
    def _test(self) -> tuple[Array, Array]:
        return self._run(self.method, self.hypothesis)

    def _run(self, method: str, hypothesis: Hypothesis) -> tuple[Array, Array]:
        if method in statistics.NEED_NO_FIT:
            return statistics.compare_samples(np.array([self._study[1]]), method, hypothesis)
        if method == "wald":
            scores = [np.array([self.dprime - null]) / self.se for null in hypothesis.nulls]
        else:
            maximum = self.solution.maximum
            top = self._likelihood, maximum.point[None], np.array([maximum.value])
            scores = [statistics.compare_fits(*top, method, null) for null in hypothesis.nulls]
        return hypothesis.conclude(scores, np.isnan(self.se))

    @cached_property
    def _limits(self) -> list[float]:
        return self._limits_at(self.level)

    def _limits_at(self, level: float, likely: Array | None = None) -> list[float]:
        """The limits of d′, from the `likely` ones of `_profile` if those are at hand."""
        if self.method == "wald":
            limits = self.dprime + ndtri((1 + level) / 2) * np.array([-self.se, self.se])
        else:
            dprime = np.eye(1, self.solution.size)
            limits = self._profile(dprime, level)[0] if likely is None else likely
        lower, upper = (np.maximum(limits, 0) if self.solution.floored else limits).tolist()
        if self._by_default and not lower <= 0 <= upper and self._allows_zero(level):
            return [min(lower, 0.0), max(upper, 0.0)]
        return [lower, upper]

    def _profile(self, rows: Array, level: float) -> Array:
        """The likelihood limits of working `rows`; the first is d′, and has any correction."""
        roots = np.outer(self._working.critical_roots(rows, level), [1, 1])
        if self._by_default or self.method == "corrected":
            roots[0] += np.ravel(statistics.corrections(self.model.counts[None]))
        signed = (roots * [-1, 1]).ravel()
        return self._working.limits_at(np.repeat(rows, 2, axis=0), signed).reshape(-1, 2)

    def _allows_zero(self, level: float) -> bool:
        """Whether the default test of d′ = 0 is Fisher's, and fails to reject."""
        side = "less" if self.dprime < 0 else "greater"
        tail = Hypothesis("difference", 0, (1 - level) / 2, side)
        method = statistics.check_statistic(None, self.model.rule, len(self.model.categories), tail)
        return method == "exact" and not tail.rejects(self._run(method, tail)[1][0])

    @property
    def lower(self) -> float:
        """The lower confidence limit of d′."""
        return self._limits[0]

    @property
    def upper(self) -> float:
        """The upper confidence limit of d′."""
        return self._limits[1]

    @property
    def criterion(self) -> Any:
        """A-not-A's bias c: `tau` measured from midway between the samples.

        For two answers it is −(z(hit) + z(false alarm))/2, and above 0 for a reluctance to say
        "A". It is NaN where the data leave it open.
        """
        if self.model.rule != A_NOT_A:
            raise AttributeError("Only A-not-A has a criterion about a midpoint; use tau.")
        rows = self._threshold_rows[0]
        rows[:, 0] = -0.5
        values = self._working.estimates(rows)
        values[np.isfinite(values) & np.isnan(self._spreads(rows))] = np.nan
        return values.item() if len(values) == 1 else values

    @property
    def verdict(self) -> str:
        """The conclusion in words."""
        return self.hypothesis.verdict(self.pvalue, lambda level: self._limits_at(level)[0])

    def estimates(self, conf_int: float | None = None) -> pd.DataFrame:
        """d′ and the thresholds, with standard errors and limits, by default at ``level``."""
        level = self.level if conf_int is None else check_probability("conf_int", conf_int)
        thresholds, labels = self._threshold_terms()
        rows = np.vstack([np.eye(1, self.solution.size), thresholds])
        limits = self._profile(rows, level)
        limits[0] = self._limits_at(level, limits[0])
        return self._table(rows, ["dprime", *labels], limits)

    def summary(self, conf_int: float | None = None) -> Summary:
        """The counts, the estimates and the verdict."""
        model, level = self.model, self.level if conf_int is None else conf_int
        sides = "two-sided" if self.hypothesis.alternative == "two-sided" else "one-sided"
        sides = "two one-sided" if len(self.hypothesis.nulls) == 2 else sides
        counts = pd.DataFrame(model.counts.astype(int), model.row_labels, model.categories)
        names = statistics.STATISTICS | (statistics.SIGN_TESTS if model.rule.mirrored else {})
        facts = {"Test": f"{names[self.method]}, {sides}"}
        estimates = f"Estimates, with two-sided {100 * level:g}% limits"
        tables = {"Answers": counts, estimates: self.estimates(level)}
        title = f"{self.hypothesis.test.capitalize()} test, {model.rule.title} protocol"
        return Summary(title, facts, tables, [*self.notes(), self.verdict])
