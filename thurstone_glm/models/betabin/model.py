"""The beta-binomial model class and its formula interface."""

import copy
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.design.rows import Rows
from thurstone_glm.design.terms import caller_names
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, warn_unless
from thurstone_glm.links import Protocol, link
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood, Outcomes
from thurstone_glm.models.betabin.results import BetaBinomialResults
from thurstone_glm.models.betabin.small_sample import AmongJudges, FewWrongAnswers
from thurstone_glm.models.binomial import log_coefficients
from thurstone_glm.models.cell_fit import solve_cells
from thurstone_glm.models.glm.solve import pool
from thurstone_glm.models.sampling import Sampling

_MOST_REPLICATES = 1_000_000


class ThurstoneBetaBinomial(Sampling):
    """A beta-binomial model on the d′ scale, from arrays. `betabin` builds one from a formula.

    Parameters
    ----------
    endog : array_like
        Two columns, of correct and wrong answers; one column of correct answers, with
        `total`; or, with `groups`, one column of 0/1, booleans or words.
    exog : array_like or None
        The model matrix, to which no constant is added; None for one d′.
    protocol : str or link
        The discrimination test, such as ``"triangle"``.
    corrected, groups, total, success, offset
        As for `betabin`, but given as values rather than columns' names.

    Attributes
    ----------
    groups : Groups
        Each row's judge; ``group_labels`` holds their names.
    units : Groups
        The rows that share one draw of the beta variable: a judge's, in one condition.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> correct = [3, 2, 6, 8, 3, 4, 6, 0, 9, 9, 0, 2, 1, 2, 8, 9, 5, 7]
    >>> fit = tg.ThurstoneBetaBinomial(correct, None, "duotrio", total=10).fit()
    >>> print(f"{fit.params['const']:.3f} {fit.gamma:.3f}")
    0.875 0.541
    """

    def __init__(
        self,
        endog: Any,
        exog: Any,
        protocol: Protocol,
        corrected: bool = True,
        *,
        groups: Any = None,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
    ) -> None:
        extras = {"groups": groups, "offset": offset}
        rows = Rows.from_arrays(endog, exog, total=total, success=success, extras=extras)
        self._take(rows, protocol, corrected, [] if groups is None else [rows.extras["groups"]])

    @classmethod
    def from_formula(
        cls,
        formula: str,
        data: Any,
        protocol: Protocol,
        corrected: bool = True,
        *,
        groups: Any = None,
        total: Any = None,
        success: Any = None,
        offset: Any = None,
        names: Mapping[str, Any] | None = None,
    ) -> ThurstoneBetaBinomial:
        """The same as `betabin`. The formula may use `names`, by default those of the caller."""
        protocol = link(protocol)
        names = caller_names() if names is None else names
        columns = _group_columns(groups, data)
        extras = {"groups": None if columns else groups, "offset": offset}
        rows = Rows.from_formula(
            formula, data, names, total=total, success=success, columns=columns, extras=extras
        )
        assert rows.design is not None
        labels = [rows.design.table[name] for name in columns]
        if "groups" in rows.extras:
            labels = [rows.extras["groups"]]
        model = cls.__new__(cls)
        model._take(rows, protocol, corrected, labels)
        return model

    def _take(self, rows: Rows, protocol: Protocol, corrected: bool, labels: list[Any]) -> None:
        if corrected not in (True, False):
            raise ValueError(f"corrected must be True or False, not {corrected!r}.")
        self.rows, self.protocol = rows, link(protocol)
        # An A-not-A answer has no guessing rate to correct for.
        self.corrected = bool(corrected) and not self.protocol.needs_reference
        if self.corrected:
            self.protocol = link(self.protocol, signed=False)
        self.design, self.dropped, self.row_labels = rows.design, rows.dropped, rows.labels
        self.formula = None if rows.design is None else rows.design.formula
        self.predictor, self.cells = pool(rows.cells, rows.groups, rows.extras.get("offset"))
        count = len(rows.correct)
        self.units = self.groups = Groups(np.arange(count), np.arange(count))
        self.group_labels = rows.labels
        if labels:
            self.groups = group_rows(labels, count)
            self.units = group_rows([self.groups.codes, self.cells.codes], count)
            named = [pd.Index(column)[self.groups.first] for column in labels]
            self.group_labels = named[0] if len(named) == 1 else pd.MultiIndex.from_arrays(named)
        self._check_replication(grouped=bool(labels))

    def _check_replication(self, grouped: bool) -> None:
        most = self.units.sum(self.rows.correct + self.rows.wrong).max()
        if len(self.groups.first) == 1:
            raise ValueError(
                "The data hold a single judge, so judges cannot be seen to differ. "
                "Give a row or a group for each judge, or use tg.glm."
            )
        if most > _MOST_REPLICATES:
            raise ValueError(
                f"A judge has {most:,.0f} trials in one condition, and the most that can be "
                f"fitted is {_MOST_REPLICATES:,}. Check the totals."
            )
        if most <= 1:
            if not grouped:
                raise ValueError(
                    "Each row is one trial, so overdispersion cannot be seen. Name the judges "
                    "with groups=, or give each judge's counts."
                )
            raise ValueError(
                "No group has more than one trial under the same conditions, so overdispersion "
                "cannot be seen. Use tg.glm for one trial a judge, and tg.glmm where conditions "
                "change from trial to trial."
            )
        if len(self.units.first) <= self.predictor.size:
            raise ValueError(
                "The formula has a coefficient for every judge, which leaves nothing to estimate "
                "gamma from. Give a row for each judge, keep judges out of the formula, or use "
                "tg.glm."
            )

    def with_response(self, correct: Array) -> ThurstoneBetaBinomial:
        """The same model with other numbers of correct answers."""
        model, rows = copy.copy(self), self.rows
        model.rows = rows._replace(correct=correct, wrong=rows.correct + rows.wrong - correct)
        return model

    def likelihood(self) -> BetaBinomialLikelihood:
        """The likelihood of the judges' counts, over the working parameters."""
        rows, units = self.rows, self.units
        counts = units.sum(rows.correct), units.sum(rows.correct + rows.wrong)
        outcomes = Outcomes.tally(self.cells.codes[units.first], *counts)
        return BetaBinomialLikelihood(self.protocol, self.predictor, outcomes, self.corrected)

    def fit(self, *, maxiter: int = MAX_ITERATIONS) -> BetaBinomialResults:
        """Find the global maximum, in at most `maxiter` Newton steps from any start."""
        rows, judges, likelihood = self.rows, len(self.units.first), self.likelihood()
        solution = solve_cells(
            likelihood,
            rows.columns,
            self.design,
            maxiter,
            link=self.protocol,
            responses=np.column_stack([rows.correct, rows.wrong]),
            variances=1,
            assumptions={
                "correction for chance": self.corrected,
                "sets of replicates (give both fits groups= with all their factors)": judges,
            },
            small_sample=AmongJudges(judges, judges - self.predictor.size),
        )
        solution.bartlett = FewWrongAnswers(likelihood, float(np.exp(solution.maximum.point[-1])))
        warn_unless(solution.maximum.converged)
        return BetaBinomialResults(self, solution, log_coefficients(rows.correct, rows.wrong).sum())


def _group_columns(groups: Any, data: Any) -> Sequence[str]:
    """The columns that `groups` names; none if it holds the labels themselves."""
    if isinstance(groups, str):
        return [groups]
    if isinstance(groups, list | tuple) and groups and isinstance(groups[0], str):
        table = as_frame(data)
        labels = len(groups) == len(table) and not set(groups) <= set(table.columns)
        return [] if labels else groups
    return []


def betabin(
    formula: str,
    data: Any,
    protocol: Protocol,
    corrected: bool = True,
    *,
    groups: Any = None,
    total: Any = None,
    success: Any = None,
    offset: Any = None,
) -> ThurstoneBetaBinomial:
    """A model of replicated tests, in which each judge's rate of success is a beta variable.

    The mean probability of a correct answer is the protocol's, at the d′ that the formula
    gives. The judges' spread is γ = 1/(α + β + 1): 0 if they are alike, and 1 if each is
    at one extreme.

    Parameters
    ----------
    formula : str
        A patsy formula, with a response as for `glm`.
    data : DataFrame
        A row for each judge in each condition, or any finer rows with `groups`. Rows with
        missing values or no trials are left out, and listed in ``dropped``.
    protocol : str or link
        The discrimination test, such as ``"triangle"``.
    corrected : bool
        If true, the beta variable is the proportion of discriminators, so no judge is worse
        than chance and d′ ≥ 0 for every protocol. If false, it is the proportion correct.
        A-not-A has no guessing to correct for, and always takes the second form.
    groups : str, list of str or array_like, optional
        The column, columns or labels that tell the judges apart. A judge's rows are pooled
        wherever the formula gives them the same conditions.
    total, success, offset
        As for `glm`.

    Returns
    -------
    ThurstoneBetaBinomial
        The model; call its ``fit()``.

    Examples
    --------
    >>> import thurstone_glm as tg
    >>> panel = {"correct": [4, 9, 3, 12, 5, 11, 4, 6, 10, 3, 8, 4]}
    >>> fit = tg.betabin("correct ~ 1", panel, "triangle", total=12).fit()
    >>> print(f"{fit.params['Intercept']:.2f} {fit.gamma:.2f}")
    1.69 0.54
    """
    return ThurstoneBetaBinomial.from_formula(
        formula,
        data,
        protocol,
        corrected,
        groups=groups,
        total=total,
        success=success,
        offset=offset,
        names=caller_names(),
    )
