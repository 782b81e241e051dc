"""The analysis of one study's counts in a protocol with a criterion."""

from functools import cached_property
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import ndtri

from thurstone_glm._checks import check_probability
from thurstone_glm._types import Array
from thurstone_glm.inference.criterion import statistics
from thurstone_glm.inference.hypothesis import Hypothesis
from thurstone_glm.models.ordinal.criteria import Criteria
from thurstone_glm.models.ordinal.likelihood import REFERENCE
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.ordinal.rules import A_NOT_A, Rule
from thurstone_glm.models.summary import Summary

_DPRIME = np.ones((1, 1))
_ROWS = {
    "samediff": pd.Index(["same pairs", "different pairs"]),
    "dod": pd.Index(["same pairs", "different pairs"]),
    "anota": pd.Index(["not A", "A"]),
    "twoac": pd.Index(["all"]),
}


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
    """

    def __init__(
        self,
        rule: Rule,
        counts: Array,
        categories: list[Any],
        hypothesis: Hypothesis,
        *,
        statistic: str | None,
        conf_int: float,
        unequal: bool = False,
    ) -> None:
        self.hypothesis, self.conf_int = hypothesis, check_probability("conf_int", conf_int)
        self.method = statistics.choose_statistic(statistic, rule, len(categories), hypothesis)
        rows = _ROWS[rule.name]
        for row, trials in zip(rows, counts.sum(axis=1), strict=True):
            if not trials:
                where = "" if rule.mirrored else f" to the {row!r} samples"
                raise ValueError(f"There are no answers{where}, so d′ cannot be estimated.")
        cells = np.array([0] if rule.mirrored else [REFERENCE, 0])
        shared = Criteria.shared(len(cells))
        fit = OrdinalModel(rule, counts, categories, cells, shared, rows, unequal).fit()
        super().__init__(fit.model, fit.solution, fit.llf - fit.solution.maximum.value)
        self.dprime = float(self.solution.estimates(_DPRIME)[0])
        self.se = float(self.solution.standard_errors(_DPRIME)[0])
        # As in a table of contrasts, the likelihood stands in where Wald has nothing to say.
        if self.method == "wald" and np.isnan(self.se):
            self.method = "likelihood"

    @property
    def statistic(self) -> float:
        """The test's standard score; for the exact test, the count of hits."""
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
        hypothesis, maximum = self.hypothesis, self.solution.maximum
        if self.method in ("exact", "wilcoxon"):
            return statistics.compare_samples(self.model.counts[None], self.method, hypothesis)
        if self.method == "wald":
            scores = [np.array([self.dprime - null]) / self.se for null in hypothesis.nulls]
        else:
            top = self._likelihood, maximum.point[None], np.array([maximum.value])
            scores = [statistics.compare_fits(*top, self.method, null) for null in hypothesis.nulls]
        return hypothesis.conclude(scores, np.isnan(self.se))

    @cached_property
    def _limits(self) -> list[float]:
        if self.method == "wald":
            reach = ndtri((1 + self.conf_int) / 2) * self.se
            limits = self.dprime + np.array([-reach, reach])
        else:
            limits = self.solution.limits(_DPRIME, self.conf_int)[0]
        return (np.maximum(limits, 0) if self.solution.floored else limits).tolist()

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
        text = self.hypothesis.verdict(self.pvalue)
        one_sided = self.hypothesis.test == "similarity" and len(self.hypothesis.nulls) == 1
        if one_sided and self.significant and self.lower < -self.hypothesis.dprime0:
            text += (
                " This test is one-sided, and d′ may be beyond the limit in the other direction."
            )
        return text

    def estimates(self) -> pd.DataFrame:
        """d′ and the thresholds, with standard errors and limits."""
        rows, labels = self._threshold_terms()
        rows = np.vstack([np.eye(1, rows.shape[1]), rows])
        table = self._table(rows, ["dprime", *labels], self.conf_int)
        if self.method == "wald":
            table.loc["dprime", ["lower", "upper"]] = self._limits
        return table

    def summary(self) -> Summary:  # type: ignore[override]
        """The counts, the estimates and the verdict."""
        model = self.model
        sides = "two-sided" if self.hypothesis.alternative == "two-sided" else "one-sided"
        sides = "two one-sided" if len(self.hypothesis.nulls) == 2 else sides
        counts = pd.DataFrame(model.counts.astype(int), model.row_labels, model.categories)
        facts = {"Test": f"{statistics.STATISTICS[self.method]}, {sides}"}
        estimates = f"Estimates, with two-sided {100 * self.conf_int:g}% limits"
        tables = {"Answers": counts, estimates: self.estimates()}
        title = f"{self.hypothesis.test.capitalize()} test, {model.rule.title} protocol"
        return Summary(title, facts, tables, [*self.notes(), self.verdict])
