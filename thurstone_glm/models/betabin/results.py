"""What a fitted beta-binomial model reports."""

from collections.abc import Iterator
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice, check_probability
from thurstone_glm._types import Array
from thurstone_glm.design.new_rows import NewRows, refuse_lone_offset
from thurstone_glm.fitting.pvalues import ratio_pvalue
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood
from thurstone_glm.models.binomial import BinomialLikelihood
from thurstone_glm.models.cell_fit import COLUMNS, CellResults
from thurstone_glm.models.conditions import conditions
from thurstone_glm.models.results import Fitted
from thurstone_glm.models.summary import Summary

_MOST_CONDITIONS_SHOWN = 12


def draw_rates(rng: np.random.Generator, means: Array, gamma: float) -> Array:
    """A beta variable for each of these means."""
    if gamma == 0:
        return means
    if gamma == 1:
        return (rng.random(means.shape) < means) * 1.0
    inside = (means > 0) & (means < 1)
    safe, precision = np.where(inside, means, 0.5), 1 / gamma - 1
    return np.where(inside, rng.beta(safe * precision, (1 - safe) * precision), means)


class BetaBinomialResults(CellResults[BetaBinomialLikelihood]):
    """The results of `betabin`. ``params`` are on the d′ scale, and leave out γ."""

    @property
    def gamma(self) -> float:
        """The judges' spread, from 0 to 1; 0 also where the data say nothing of it."""
        return float(self._likelihood.gamma(self.solution.maximum.point[-1]))

    @property
    def gamma_se(self) -> float:
        """The standard error of γ; NaN at 0 and at 1."""
        error = self._working.standard_errors(self._inflation)[0]
        return float(error * self._likelihood.gamma_slope(self.solution.maximum.point[-1]))

    def gamma_conf_int(self, conf_int: float = 0.95) -> tuple[float, float]:
        """The profile-likelihood interval of γ."""
        level = check_probability("conf_int", conf_int)
        limits = self._working.limits(self._inflation, level)[0]
        lower, upper = self._likelihood.gamma(limits).tolist()
        return min(lower, self.gamma), max(upper, self.gamma)

    @property
    def _inflation(self) -> Array:
        """The row that picks the working parameter behind γ."""
        return np.eye(self.solution.size)[-1:]

    def estimates(self, conf_int: float = 0.95) -> pd.DataFrame:
        """γ, and each condition's pc, pd and d′, with likelihood intervals at the level `conf_int`.

        Returns
        -------
        DataFrame
            Columns ``estimate``, ``se``, ``lower`` and ``upper``. The rows are ``gamma``,
            ``pc``, ``pd`` and ``dprime``; with several conditions, ``dprime[A]`` and so on.
            Beyond 12 conditions, and for A-not-A, there is only γ: use `dprimes`.
        """
        rows = {"gamma": [self.gamma, self.gamma_se, *self.gamma_conf_int(conf_int)]}
        model, solution, link = self.model, self.solution, self.model.protocol
        if len(model.cells.first) <= _MOST_CONDITIONS_SHOWN and not link.needs_reference:
            first, suffixes = self._conditions()
            cells = model.rows.cells[model.rows.groups.codes[first]]
            values = np.column_stack([solution.estimates(cells), solution.limits(cells, conf_int)])
            if "offset" in model.rows.extras:
                values += model.rows.extras["offset"][first, None]
            errors = solution.standard_errors(cells)
            if solution.floored:
                errors, values = np.where(values[:, 0] > 0, errors, np.nan), np.maximum(values, 0)
            pc_errors = errors * link.inverse_deriv(values[:, 0])
            scales = {
                "pc": (link.inverse(values), pc_errors),
                "pd": (link.discriminators(values), pc_errors / (1 - link.chance)),
                "dprime": (values, errors),
            }
            for name, (figures, spread) in scales.items():
                labels = [name + suffix for suffix in suffixes]
                rows |= zip(labels, np.insert(figures, 1, spread, axis=1).tolist(), strict=True)
        return pd.DataFrame(list(rows.values()), list(rows), COLUMNS)

    def _conditions(self) -> tuple[Array, list[str]]:
        """A row of each cell, in order, and a label: its variables' values, or else its number."""
        model, first = self.model, self.model.cells.first
        if len(first) == 1:
            return first, [""]
        if model.design is None or "offset" in model.rows.extras:
            return first, [f"[row {row}]" for row in first]
        order, labels = conditions(model.design)
        return first[order], [f"[{label}]" for label in labels]

    def tests(self) -> pd.DataFrame:
        """Likelihood-ratio tests for overdispersion, and for any difference at all.

        Returns
        -------
        DataFrame
            Columns ``statistic``, ``df`` and ``pvalue``. The null of ``overdispersion`` is
            γ = 0; that of ``difference`` is that every judge guesses. Both lie on a boundary,
            so the p-values come from mixtures of χ² with up to ``df`` degrees of freedom.
        """
        likelihood, model = self._likelihood, self.model
        link, predictor = model.protocol, model.predictor
        correct, wrong = likelihood.correct, likelihood.wrong
        alike = BinomialLikelihood(link, predictor, correct, wrong).fit()[0]
        guessing = correct.sum() * np.log(link.chance) + wrong.sum() * np.log1p(-link.chance)
        statistics = 2 * (self.solution.maximum.value - np.array([alike.value, guessing]))
        statistics[statistics < 1e-7] = 0
        statistics[0] *= self.gamma > 0
        one_sided = predictor.size if likelihood.floored and predictor.saturated else 0
        pvalues = [
            ratio_pvalue(statistics[0], 1, bounded=1),
            ratio_pvalue(statistics[1], 1 + predictor.size, bounded=1 + one_sided),
        ]
        figures = {"statistic": statistics, "df": [1, 1 + predictor.size], "pvalue": pvalues}
        table = pd.DataFrame(figures, ["overdispersion", "difference"])
        # In A-not-A, a rate other than one half is a bias and not a difference.
        return table[:1] if link.needs_reference else table

    def predict(self, exog: Any = None, *, which: str = "mean", offset: Any = None) -> pd.Series:
        """The probability of a correct answer, averaged over the population of judges.

        Parameters
        ----------
        exog : DataFrame or array_like, optional
            New rows; by default those fitted.
        which : {"mean", "linear"}
            The probability, or the linear predictor.
        offset : array_like, optional
            The new rows' offset; by default their column of the name that was fitted.

        Returns
        -------
        Series
            A value for each row; NaN where the design cannot predict it.
        """
        model = self.model
        linear = check_choice("which", which, ("mean", "linear")) == "linear"
        if exog is None:
            refuse_lone_offset(offset)
            eta = model.predictor.eta(self.solution.maximum.point)[model.cells.codes]
            index = model.row_labels
        else:
            new = NewRows.of(model.rows, exog, offset)
            eta, index = self._linear(new.matrix) + new.offset, new.table.index
        return pd.Series(eta if linear else model.protocol.inverse(eta), index)

    def lacking_in(self, other: Fitted) -> Iterator[str]:
        if not isinstance(other, BetaBinomialResults):
            yield "an overdispersion"

    def draw_response(self, rng: np.random.Generator) -> Array:
        model, likelihood = self.model, self._likelihood
        eta = model.predictor.eta(self.solution.maximum.point)
        means = likelihood.beta_means(eta, 0)[0]
        rates = draw_rates(rng, means[model.cells.codes[model.units.first]], self.gamma)
        chance = model.protocol.chance * model.corrected
        trials = (model.rows.correct + model.rows.wrong).astype(int)
        return rng.binomial(trials, np.minimum(chance + (1 - chance) * rates, 1)[model.units.codes])

    def summary(self, conf_int: float = 0.95) -> Summary:
        """The estimates with their likelihood intervals, and the tests."""
        model, rows = self.model, self.model.rows
        facts = {"Protocol": model.protocol.name, "Sets of replicates": len(model.units.first)}
        tables = {
            "Coefficients, on the d′ scale": self.coefficients(),
            f"Estimates, with {100 * conf_int:g}% likelihood intervals": self.estimates(conf_int),
            "Likelihood-ratio tests": self.tests(),
        }
        notes = self.notes()
        if len(model.units.first) > len(model.groups.first):
            notes.append(
                "Each judge has a separate rate in each condition; tg.glmm ties them together."
            )
        kind = "Chance-corrected beta-binomial" if model.corrected else "Beta-binomial"
        return Summary(
            f"{kind} model", self._facts(facts, rows.correct + rows.wrong), tables, notes
        )
