"""What a fitted ordinal model reports."""

from collections.abc import Iterator
from functools import cached_property
from itertools import pairwise
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import logit, ndtri

from thurstone_glm._checks import check_choice, check_probability, listing
from thurstone_glm._tables import text_index
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame, with_spellings
from thurstone_glm.design.groups import parents
from thurstone_glm.models.cell_fit import COLUMNS, CellResults
from thurstone_glm.models.conditions import conditions, label_rows
from thurstone_glm.models.ordinal import roc
from thurstone_glm.models.ordinal.criteria import Criteria
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.reference import among
from thurstone_glm.models.ordinal.samples import REFERENCE
from thurstone_glm.models.results import Fitted
from thurstone_glm.models.summary import Summary

_MOST_SHOWN = 24


class OrdinalResults(CellResults[OrdinalLikelihood]):
    """A fit of ordered answers. ``params`` are on the d′ scale, and leave out the thresholds."""

    @property
    def _threshold_rows(self) -> Array:
        """Each τ as a function of the working parameters, (sets, thresholds, parameters)."""
        cuts = self._likelihood.to_cuts[:, 1 + self.model.rule.mirrored : -1]
        return np.concatenate([np.zeros((*cuts.shape[:2], self.model.predictor.size)), cuts], 2)

    @property
    def _cuts(self) -> list[str]:
        return [f"{below}|{above}" for below, above in pairwise(self.model.categories)]

    @cached_property
    def tau(self) -> Any:
        """The threshold, or an array of them; with `criteria`, a row for each set."""
        rows = self._threshold_rows
        values = self._working.estimates(rows.reshape(-1, rows.shape[2])).reshape(rows.shape[:2])
        values = values[:, 0] if rows.shape[1] == 1 and self.model.rule.name != "dod" else values
        return values[0] if self.model.criteria.levels is None else values

    @property
    def scale(self) -> float:
        """The other samples' standard deviation over the reference's: 1 unless estimated."""
        return float(np.exp(self.solution.maximum.point[-1])) if self.model.unequal else 1.0

    def thresholds(self, conf_int: float = 0.95) -> pd.DataFrame:
        """The thresholds, and any shifts and log scale, with likelihood limits at `conf_int`."""
        return self._profiled(*self._threshold_terms(), conf_int)

    def _threshold_terms(self) -> tuple[Array, list[str]]:
        """The rows of `thresholds` over the working parameters, and their labels."""
        model, rows = self.model, self._threshold_rows
        labels = [f"tau {cut}" for cut in self._cuts] if rows.shape[1] > 1 else ["tau"]
        if model.criteria.levels is not None:
            labels = [f"{t}[{s}]" for s in label_rows(model.criteria.levels) for t in labels]
        rows = rows.reshape(len(labels), -1)
        if (shift := model.criteria.shift) is not None:
            moving = np.flatnonzero(np.abs(shift.to_params).sum(axis=1))
            extra = np.eye(rows.shape[1])[model.predictor.size :][self._likelihood.shift_columns]
            labels += [f"shift {shift.design.columns[column]}" for column in moving]
            rows = np.vstack([rows, shift.to_params[moving] @ extra])
        if model.unequal:
            labels, rows = [*labels, "log scale"], np.vstack([rows, np.eye(rows.shape[1])[-1]])
        return rows, labels

    def _profiled(self, rows: Array, labels: list[str], conf_int: float) -> pd.DataFrame:
        limits = self._working.limits(rows, check_probability("conf_int", conf_int))
        return self._table(rows, labels, limits)

    def _table(self, rows: Array, labels: list[str], limits: Array) -> pd.DataFrame:
        figures = np.column_stack([self._working.estimates(rows), self._spreads(rows), limits])
        return pd.DataFrame(figures, text_index(labels), COLUMNS)

    def _dprimes(self, conf_int: float) -> pd.DataFrame:
        order, labels = conditions(self.model.design, self.model.cells.max() + 1)
        cells = self.model.predictor.matrix[order]
        rows = np.pad(cells, [(0, 0), (0, self.solution.size - cells.shape[1])])
        table = self._profiled(rows, labels, conf_int)
        if self.model.rule.folded:
            table["se"] = table["se"].where(table["estimate"] > 0)
            table = table.clip(lower=0)
        return table

    def _spreads(self, rows: Array) -> Array:
        """Standard errors that, unlike the solution's, survive two thresholds being tied."""
        solution = self.solution
        errors = np.sqrt(np.maximum(((rows @ solution.covariance) * rows).sum(axis=1), 0))
        assert solution.boundary is not None
        return np.where(
            solution.boundary.loadings(rows).any(axis=1) | (errors == 0), np.nan, errors
        )

    def _probabilities(self, eta: Array, tested: Array, criteria: Criteria) -> Array:
        rule, size = self.model.rule, self.model.predictor.size
        likelihood, extras = self._likelihood, self.solution.maximum.point[size:]
        cuts = (likelihood.to_cuts[:, 1:-1] @ extras)[criteria.sets]
        cuts -= (criteria.shifts @ extras[likelihood.shift_columns])[:, None]
        cuts[criteria.sets < 0] = np.nan
        dprimes = np.where(tested, np.maximum(eta, 0) if rule.folded else eta, 0)
        return rule.probabilities(dprimes, cuts, np.where(tested, self.scale, 1))

    @property
    def _fitted_rows(self) -> tuple[Array, Array, Criteria]:
        model = self.model
        eta = model.predictor.eta(self.solution.maximum.point)[model.cells]
        return eta, model.cells != REFERENCE, model.criteria

    def predict(self, exog: Any = None, *, which: str = "mean") -> pd.DataFrame | pd.Series:
        """The probability of each answer.

        Parameters
        ----------
        exog : DataFrame, optional
            New rows; by default those fitted. A row is the reference only if it says so.
        which : {"mean", "linear"}
            The probabilities, or the linear predictor of d′.

        Returns
        -------
        DataFrame or Series
            A row for each row, and for probabilities a column for each answer.
        """
        linear = check_choice("which", which, ("mean", "linear")) == "linear"
        if exog is None:
            index, (eta, tested, criteria) = self.model.row_labels, self._fitted_rows
        else:
            table = as_frame(exog)
            index, (eta, tested) = table.index, self._new_rows(table)
            criteria = self.model.criteria if linear else self.model.criteria.of_new(table)
        if linear:
            return pd.Series(np.where(tested, eta, 0), index)
        probabilities = self._probabilities(eta, tested, criteria)
        return pd.DataFrame(probabilities, index, self.model.categories)

    def _new_rows(self, table: pd.DataFrame) -> tuple[Array, Array]:
        model = self.model
        if model.design is None:
            raise ValueError("A fit to counts has no formula to predict new rows from.")
        eta, tested = np.zeros(len(table)), np.ones(len(table), dtype=bool)
        table = with_spellings(table, [model.reference[0]] if model.reference else [])
        if model.reference and model.reference[0] in table:
            tested = ~among(table[model.reference[0]], model.reference[1])
        eta[tested] = self._linear(model.design.transform(table[tested]))
        return eta, tested

    def lacking_in(self, other: Fitted) -> Iterator[str]:
        if parents(other.model.criteria.situations(), self.model.criteria.situations()) is None:
            yield "a difference in thresholds"
        if self.model.unequal and not other.model.unequal:
            yield "an unequal variance"

    def draw_response(self, rng: np.random.Generator) -> Array:
        trials = self.model.counts.sum(axis=1).astype(int)
        return rng.multinomial(trials, self._probabilities(*self._fitted_rows))

    def roc(self) -> pd.DataFrame:
        """The observed and fitted ROC points, a row for each condition and threshold.

        Returns
        -------
        DataFrame
            ``false_alarm`` and ``hit`` are the shares of answers above the threshold, for the
            reference and for the condition; ``fitted_false_alarm`` and ``fitted_hit`` are the
            model's; ``dprime`` is z(hit) − z(false alarm), and ``log_odds_ratio`` its logit form.
        """
        tested, reference, labels = self._against_reference()
        first, counts = self.model.samples.first, self._likelihood.samples.counts
        fitted = self._probabilities(*self._fitted_rows)[first]
        columns = {
            prefix + name: roc.shares_above(answers[samples]).ravel()
            for prefix, answers in (("", counts), ("fitted_", fitted))
            for name, samples in (("false_alarm", reference), ("hit", tested))
        }
        with np.errstate(invalid="ignore"):
            columns["dprime"] = ndtri(columns["hit"]) - ndtri(columns["false_alarm"])
            columns["log_odds_ratio"] = logit(columns["hit"]) - logit(columns["false_alarm"])
        index = pd.MultiIndex.from_product([labels, self._cuts], names=["condition", "threshold"])
        return pd.DataFrame(columns, index)

    def roc_curve(self, points: int = 201) -> pd.DataFrame:
        """The fitted ROC curves: hit rates, a column a condition, by the false-alarm rate."""
        order, labels = self._conditions()
        eta = self.model.predictor.eta(self.solution.maximum.point)[order]
        return roc.curves(self.model.rule, eta, self.scale, points, labels)

    def auc(self, conf_int: float = 0.95) -> pd.DataFrame:
        """The area under each condition's fitted ROC curve, with likelihood limits."""
        order, labels = self._conditions()
        level = check_probability("conf_int", conf_int)
        figures = roc.fitted_areas(self._working, self._likelihood, order, level)
        return pd.DataFrame(figures, pd.Index(labels, name="condition"), COLUMNS)

    def r_index(self, conf_int: float = 0.95) -> pd.DataFrame:
        """The R-index: how often a condition is rated above the reference, ties counting half.

        It is the area under the observed ROC points, and assumes no distribution.

        Returns
        -------
        DataFrame
            ``estimate``, as a proportion; DeLong's ``se``; ``lower`` and ``upper`` at the level
            `conf_int`; and the one-sided ``pvalue`` of the Mann–Whitney test.
        """
        tested, reference, labels = self._against_reference()
        counts, level = self._likelihood.samples.counts, check_probability("conf_int", conf_int)
        figures = roc.r_index(counts[reference], counts[tested], level)
        return pd.DataFrame(figures, pd.Index(labels, name="condition"), [*COLUMNS, "pvalue"])

    def _conditions(self) -> tuple[Array, list[str]]:
        """The cells to compare with the reference, in order, and their labels."""
        if self.model.rule.mirrored:
            raise ValueError("2-AC has no reference sample, and so no ROC curve or R-index.")
        return conditions(self.model.design, self.model.cells.max() + 1)

    def _against_reference(self) -> tuple[Array, Array, list[str]]:
        """The samples in order, the reference that shares each one's thresholds, and labels."""
        order, names = self._conditions()
        cells, first = self._likelihood.samples.cells, self.model.samples.first
        place, tested = np.argsort(order), np.flatnonzero(cells != REFERENCE)
        tested = tested[np.argsort(place[cells[tested]], kind="stable")]
        labels = [names[at] for at in place[cells[tested]]]
        if described := self.model.criteria.describe(first[tested]):
            labels = [f"{name} [{more}]" for name, more in zip(labels, described, strict=True)]
        # The reference's samples come first.
        situations = self.model.criteria.situations()[first]
        reference = pd.Index(situations[cells == REFERENCE]).get_indexer(situations[tested])
        if (reference < 0).any():
            raise ValueError(
                f"{labels[reference.argmin()]} has no answers to the reference beside it, so no "
                "observed ROC points or R-index. auc() and roc_curve() give the fitted ones."
            )
        return tested, reference, labels

    def boundary_note(self) -> str:
        return (
            "An estimate that is 0 on the floor, infinite, or left open by empty categories has "
            "no standard error; its likelihood interval holds."
        )

    def summary(self, conf_int: float = 0.95) -> Summary:
        """The coefficients, each condition's d′ and the thresholds."""
        model = self.model
        facts: dict[str, Any] = {}
        if model.reference:
            facts["Reference (d′ = 0)"] = f"{model.reference[0]} is {listing(model.reference[1])}"
        facts["Answers, lowest first"] = ", ".join(map(str, model.categories))
        estimated = self.coefficients()[model.predictor.to_params.any(axis=1)]
        tables, notes = {"Coefficients, on the d′ scale": estimated}, self.notes()
        intervals = f"with {100 * conf_int:g}% likelihood intervals"
        if model.cells.max() < _MOST_SHOWN:
            tables[f"d′, {intervals}"] = self._dprimes(conf_int)
        if self._likelihood.to_cuts.shape[2] <= _MOST_SHOWN:
            tables[f"Thresholds, {intervals}"] = self.thresholds(conf_int)
        else:
            notes.append("There are too many thresholds to show; see thresholds().")
        return Summary(f"{model.rule.title} model", self._facts(facts, model.counts), tables, notes)
