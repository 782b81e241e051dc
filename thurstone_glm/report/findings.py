"""Everything that is reported about a study, worked out once for every kind of output."""

from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

import numpy as np
import pandas as pd

import thurstone_glm as tg
from thurstone_glm.inference.dprimes import dprime_rows
from thurstone_glm.report import verdicts

Model = Literal["independent", "mixed", "beta-binomial"]
_MOST_COEFFICIENTS_PROFILED = 30


@dataclass
class Findings:
    """A fit, the questions put to it, and the answers.

    Attributes
    ----------
    source, layout : str
        The file's name, and where its responses were.
    by : list of str or None
        The variables of the d′ table; None for all the model's.
    assessor : str or None
        The group of judges in a replicated model.
    limit : float or None
        The similarity limit, as d′.
    dropped : Series
        Why each line was left out.
    shows_coefficients : bool
        Whether the user wrote the formula, and so knows what its coefficients mean.
    """

    fit: Any
    model: Model
    formula: str
    source: str
    layout: str
    by: list[str] | None
    assessor: str | None
    reference: Any
    limit: float | None
    alpha: float
    conf_int: float
    dropped: pd.Series
    shows_coefficients: bool
    contrasts: pd.DataFrame | None = None
    notes: list[str] = field(default_factory=list)

    @property
    def link(self) -> tg.ThurstoneLink:
        return self.fit.model.protocol

    @property
    def n_trials(self) -> int:
        return int(self.fit.solution.responses.sum())

    @cached_property
    def n_judges(self) -> int:
        return len(self._counts(self._judge_columns))

    @cached_property
    def judges_differ_in_bias(self) -> bool:
        """Whether judges differ only in their intercepts, which A-not-A's d′ does not depend on."""
        if self.model != "mixed" or self.reference is None:
            return False
        return list(self.fit.random_effects[self.assessor]) == ["Intercept"]

    @property
    def _judge_columns(self) -> list[str]:
        if self.model == "mixed":
            return list(self.fit.random_effects[self.assessor].index.names)
        return [str(self.assessor)]

    @cached_property
    def tests(self) -> verdicts.Tests:
        """How the verdicts are tested. Counts serve unless a d′ borrows from other rows' answers.

        Under an unsigned protocol, no difference means that every answer is a guess. A count
        that pools judges, or another factor's levels, is then an exact test too.
        """
        design, index = self.fit.model.design, self._estimates.index
        rank = len(design.columns) - self.fit.solution.coordinates.aliased.shape[1]
        own_counts = set(design.variables) <= set(index.names) and len(index) == rank
        if own_counts and self.model == "independent" and self.reference is None:
            return "exact"
        pooled = own_counts or self.averaged_over
        return "both" if pooled and not self.link.signed else "model"

    @property
    def averaged_over(self) -> list[str]:
        """The model's factors that the d′ table lacks."""
        shown = self._estimates.index.names
        return [name for name in self.fit.model.design.levels if name not in shown]

    @property
    def _base(self) -> dict[str, Any] | None:
        """The reference, which is a level of the first variable."""
        return {self.by[0]: self.reference} if self.by and self.reference is not None else None

    @cached_property
    def _estimates(self) -> pd.DataFrame:
        return tg.dprimes(self.fit, self.by, reference=self._base, conf_int=self.conf_int)

    @cached_property
    def dprimes(self) -> pd.DataFrame:
        """Each product's counts, d′, pc and pd with their intervals, p-values and verdict."""
        table = self._with_counts(self._estimates)
        _, rows, base = dprime_rows(self.fit, self.by, self._base)
        limits = table[["lower", "upper"]].to_numpy()
        if base is None:
            table[["pc_lower", "pc_upper"]] = self.link.inverse(limits)
            table[["pd_lower", "pd_upper"]] = self.link.discriminators(limits)
        else:
            # A-not-A's pc is one sample's own rate, so it has no part of the interval of d′.
            own = self.fit.solution.limits(rows, self.conf_int)
            table[["pc_lower", "pc_upper"]] = self.link.inverse(own)
            table = table.drop(columns="pd")
        measured = rows if base is None else rows - base
        pvalues = verdicts.pvalues(self.tests, self.fit.solution, table, measured, self.limit)
        table["p_difference"] = pvalues[0]
        if self.limit is not None:
            table["p_similarity"] = pvalues[1]
        table["verdict"] = verdicts.verdicts(pvalues[0], pvalues[1], self.alpha)
        return table if any(table.index.names) else table.rename_axis("trials")

    @cached_property
    def reasons(self) -> list[str]:
        """Each verdict in words."""
        rows = self.dprimes.reset_index(drop=True).itertuples()
        has_reference = self.reference is not None
        reasons = [verdicts.explain(row, self.limit, self.alpha, has_reference) for row in rows]
        if self.link.signed or has_reference:
            return reasons
        doubts = verdicts.doubts(self.dprimes, self.link.chance)
        return [reason + doubt for reason, doubt in zip(reasons, doubts, strict=True)]

    @cached_property
    def coefficients(self) -> pd.DataFrame:
        """The estimates and standard errors; if they are few, with likelihood limits and tests."""
        solution = self.fit.solution
        rows = np.eye(len(solution.names))
        figures = {"estimate": solution.estimates(rows), "se": solution.standard_errors(rows)}
        table = pd.DataFrame(figures, pd.Index(solution.names, name="coefficient"))
        known = solution.estimable(rows)
        if len(rows) <= _MOST_COEFFICIENTS_PROFILED and known.any():
            tests = tg.estimable(self.fit, rows[known], conf_int=self.conf_int)
            table = table.join(tests[["lower", "upper", "pvalue"]].set_axis(table.index[known]))
        return table

    @cached_property
    def variation(self) -> pd.DataFrame | None:
        """How much the judges, and any other groups, differ."""
        if self.model == "mixed":
            return self.fit.variance_components(self.conf_int).set_index(["group", "term"])
        if self.model == "beta-binomial":
            figures = [[self.fit.gamma, *self.fit.gamma_conf_int(self.conf_int)]]
            index = pd.Index([self.assessor], name="group")
            return pd.DataFrame(figures, index, ["gamma", "lower", "upper"])
        return None

    @cached_property
    def judges(self) -> pd.DataFrame | None:
        """Each judge's counts, and in a mixed model their d′ or bias, shrunk to the panel's."""
        if self.model == "independent":
            return None
        if self.model == "beta-binomial":
            counts = self._counts(self._judge_columns)
            return counts.assign(pc=counts["correct"] / counts["total"])
        if self.judges_differ_in_bias:
            return self._with_counts(
                self.fit.random_effects[self.assessor].set_axis(["bias"], axis=1)
            )
        by = None if self.reference is None else list(self._estimates.index.names)[:1]
        table = self.fit.individual_dprimes(
            by, group=self.assessor, reference=self.reference, conf_int=self.conf_int
        )
        return self._with_counts(table[["dprime", "se", "lower", "upper"]])

    def _counts(self, names: list[str]) -> pd.DataFrame:
        responses = self.fit.solution.responses.astype(np.int64)
        counts = pd.DataFrame({"correct": responses[:, 0], "total": responses.sum(axis=1)})
        keys = [self.fit.model.design.table[name].reset_index(drop=True) for name in names]
        return counts.groupby(keys or np.full(len(counts), "all"), observed=True).sum()

    def _with_counts(self, table: pd.DataFrame) -> pd.DataFrame:
        counts = self._counts([name for name in table.index.names if name is not None])
        return pd.concat([counts.reindex(table.index), table], axis=1)

    def tables(self) -> dict[str, pd.DataFrame]:
        """The tables that apply, by the names under which they are written."""
        tables = {
            "dprimes": self.dprimes,
            "coefficients": self.coefficients if self.shows_coefficients else None,
            "contrasts": self.contrasts,
            "variation": self.variation,
            "judges": self.judges,
            "dropped": self.dropped.rename_axis("line").to_frame("reason"),
        }
        return {name: table for name, table in tables.items() if table is not None and len(table)}
