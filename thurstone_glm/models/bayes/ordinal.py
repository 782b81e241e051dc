"""Ordered answers: their likelihood, their thresholds' priors and their predictions."""

from itertools import pairwise
from typing import Any, cast

import numpy as np
import pandas as pd
from scipy import stats

from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame, with_spellings
from thurstone_glm.design.groups import group_rows
from thurstone_glm.models.bayes import checks
from thurstone_glm.models.bayes.observations import Observations, Terms
from thurstone_glm.models.bayes.results import PosteriorResults
from thurstone_glm.models.bayes.scales import Log10, Scale
from thurstone_glm.models.conditions import label_rows
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.ordinal.samples import REFERENCE

_LEAST_CHANCE = 1e-300
_STEP = 0.01  # of d′


class Ratings(Observations):
    """Counts of ordered answers. The extras are the likelihood's: steps, shifts, log scale."""

    def __init__(self, model: OrdinalModel) -> None:
        super().__init__(model.samples, model.counts.T)
        self.rule, self.unequal, self.likelihood = model.rule, model.unequal, model.likelihood()
        _, cells, *self._criteria = self.likelihood.samples
        self._shift = model.criteria.shift
        self._tested = cells != REFERENCE
        self._first_of_cell = np.searchsorted(cells, np.arange(cells.max() + 1))

        cuts = [f"tau {below}|{above}" for below, above in pairwise(model.categories)]
        cuts = ["tau"] if len(cuts) == 1 or model.rule.mirrored else cuts
        levels = model.criteria.levels
        self._thresholds, extras = [], {}
        for label in [""] if levels is None else [f"[{row}]" for row in label_rows(levels)]:
            first, *later = (cut + label for cut in cuts)
            self._thresholds += [first, *later]
            extras[first] = stats.norm(0, 3), Scale()
            if model.rule.folded or model.rule.mirrored:
                extras[first] = stats.halfnorm(0, 4), Log10()
            extras |= {f"step to {cut}": (stats.halfnorm(0, 2), Log10()) for cut in later}
        for number in range(model.criteria.shifts.shape[1]):
            extras[f"shift component {number + 1}"] = stats.norm(0, 3), Scale()
        self.extras = extras | (
            {"log scale": (stats.norm(0, 0.5), Scale())} if self.unequal else {}
        )

    def evaluate(self, eta: Array, extras: list[float]) -> Terms:
        dprimes, slopes = eta[self._first_of_cell], np.zeros(eta.size)
        rising = dprimes > 0 if self.rule.folded else 1.0
        terms = self.likelihood.terms((dprimes * rising)[None], np.array([extras]))
        assert terms.extra_slopes is not None
        slopes[self._first_of_cell] = terms.slopes[0] * rising
        return terms.value[0], slopes, terms.extra_slopes[0].tolist()

    def chances(
        self, eta: Array, extras: Array, tested: Array, sets: Array, shifts: Array
    ) -> Array:
        """Of each answer, (draws, rows, answers), from the rows' predictors (draws, rows)."""
        cuts = np.einsum("rce,de->drc", self.likelihood.to_cuts[sets, 1:-1], extras)
        cuts -= (extras[:, self.likelihood.shift_columns] @ shifts.T)[..., None]
        dprimes = (np.maximum(eta, 0) if self.rule.folded else eta) * tested
        scales = np.exp(extras[:, -1:] * tested) if self.unequal else 1.0
        return self.rule.probabilities(dprimes, cuts, scales)

    def log_chances(self, eta: Array, extras: Array, cells: Array) -> Array:
        kinds = (values[cells] for values in (self._tested, *self._criteria))
        chances = self.chances(eta[:, 0], extras, *kinds)
        return np.log(np.maximum(np.moveaxis(chances, -1, 0), _LEAST_CHANCE))

    def information(self, eta: Array, extras: Array) -> Array:
        cells = np.arange(eta.shape[2])
        here, there = (self.log_chances(at, extras, cells) for at in (eta, eta + _STEP))
        each = (np.exp(here) * ((there - here) / _STEP) ** 2).sum(axis=0).mean(axis=0)
        return (self._totals.sum(axis=0) * each)[None, None]

    def reported(self, extras: Array) -> dict[str, Array]:
        cuts = self.likelihood.to_cuts[:, 1 + self.rule.mirrored : -1]
        values = cuts.reshape(len(self._thresholds), -1) @ extras.T
        found = dict(zip(self._thresholds, values, strict=True))
        if (shift := self._shift) is not None:
            values = shift.to_params @ extras[:, self.likelihood.shift_columns].T
            for column in np.flatnonzero(shift.to_params.any(axis=1)):
                found[f"shift {shift.design.columns[column]}"] = values[column]
        return found | ({"log scale": extras[:, -1]} if self.unequal else {})


class PosteriorRatings(PosteriorResults):
    """The posterior of a model of ordered answers."""

    def _title(self) -> str:
        return f"Bayesian fit on the d′ scale ({self.model.rule.title})"

    def predict(self, exog: Any = None) -> pd.DataFrame:  # type: ignore[override]
        """The posterior mean probability of each answer, for new rows or those fitted."""
        model, ratings = self.model, cast(Ratings, self._hierarchy.observations)
        extras = self._draws.scalars
        if exog is None:
            pieces = checks.by_cells(
                self._hierarchy, self._draws, np.arange(ratings.cells.first.size)
            )
            means = np.hstack([np.exp(ratings.log_chances(*p)).mean(axis=1) for _, p in pieces])
            return pd.DataFrame(means.T[ratings.cells.codes], model.row_labels, model.categories)
        if model.design is None:
            raise ValueError("A fit to counts has no formula to predict new rows from.")
        column, references = model.reference or ("", [])
        table = with_spellings(as_frame(exog), [column])
        tested = np.ones(len(table), dtype=bool)
        if column in table:
            tested = ~table[column].isin(references).to_numpy()
        sets, shifts = model.criteria.of_new(table)[:2]
        matrix = np.zeros((len(table), len(self.params)))
        matrix[tested] = model.design.transform(table[tested])
        matrix[~self.solution.estimable(matrix)] = np.nan
        codes, first = group_rows([tested, sets, *shifts.T, *matrix.T], len(table))
        coefficients, parts = self.draws[self.solution.names].to_numpy(), []
        for rows in checks.batches(first, len(extras) * len(model.categories)):
            eta = coefficients @ matrix[rows].T
            parts.append(
                ratings.chances(eta, extras, tested[rows], sets[rows], shifts[rows]).mean(axis=0)
            )
        return pd.DataFrame(np.vstack(parts)[codes], table.index, model.categories)
