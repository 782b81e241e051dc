"""The models' own likelihoods, as functions of each cell's linear predictors."""

from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
from scipy import stats

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.bayes.scales import Logit, Scale
from thurstone_glm.models.betabin.likelihood import BetaBinomialLikelihood
from thurstone_glm.models.betabin.results import draw_rates
from thurstone_glm.models.betabin.sequences import blocks
from thurstone_glm.models.glmm.rows import row_terms
from thurstone_glm.models.psychometric.rows import (
    GUESS,
    LAPSE,
    PARAMETERS,
    chances,
    row_log_likelihood,
)
from thurstone_glm.sigmoids import Sigmoid

type Terms = tuple[float, Array, Sequence[float]]
_NUMBERS_A_BATCH = 1_000_000


class Observations(ABC):
    """Counts of answers, pooled into cells whose rows share every predictor.

    Batches of predictors have the shape (draws, formulas, cells). Where a method takes `cells`,
    the batch has a column for each of those.

    Attributes
    ----------
    counts : ndarray
        (answers, rows). A binary model's answers are success and failure.
    units : Groups
        The sets of rows that are independent of each other, given the parameters.
    exchangeable : Groups
        The largest sets of rows whose trials can be pooled without loss.
    extras : mapping
        The default prior and the scale of each parameter that has no formula.
    """

    extras: Mapping[str, tuple[Any, Scale]] = {}

    def __init__(self, cells: Groups, counts: Sequence[Array] | Array) -> None:
        self.cells = self.exchangeable = cells
        self.counts = np.array(counts)
        self.trials = self.counts.sum(axis=0)
        self.units = Groups(np.arange(self.trials.size), np.arange(self.trials.size))
        self._totals = self.pooled(cells)

    def pooled(self, groups: Groups) -> Array:
        """The counts of groups of rows, (answers, groups)."""
        return np.array([groups.sum(answers) for answers in self.counts])

    @property
    def whole(self) -> bool:
        """Whether the rows have whole numbers of trials, as weights may prevent."""
        return bool(np.allclose(self.trials, np.rint(self.trials), rtol=0, atol=1e-6))

    @abstractmethod
    def evaluate(self, eta: Array, extras: list[float]) -> Terms:
        """The log-likelihood at flattened predictors, and its derivatives by them and `extras`."""

    @abstractmethod
    def log_chances(self, eta: Array, extras: Array, cells: Array) -> Array:
        """The log probability of each answer, (answers, draws, cells)."""

    @abstractmethod
    def information(self, eta: Array, extras: Array) -> Array:
        """Roughly Fisher's information, averaged over the draws: (formulas, formulas, cells)."""

    def _fisher(self, by_success: Array, by_failure: Array) -> Array:
        """`information`, from the derivatives of the two answers' log probabilities."""
        products = np.einsum("dfc,dgc->fgc", by_success, by_failure)
        return -products * self._totals.sum(axis=0) / len(by_success)

    def reported(self, extras: Array) -> dict[str, Array]:
        """Draws of the parameters that have no formula, by name."""
        return dict(zip(self.extras, extras.T, strict=True))

    def log_sequences(self, eta: Array, extras: Array, cells: Array, counts: Array) -> Array:
        """The log probability of units' answers in any one order, (draws, units)."""
        return np.einsum("adu,au->du", self.log_chances(eta, extras, cells), counts)

    def log_last(
        self, eta: Array, extras: Array, cells: Array, counts: Array, last: Array
    ) -> Array:
        """The log probability of each unit's `last` answer, given its other answers."""
        return self.log_chances(eta, extras, cells)[last, :, np.arange(cells.size)].T

    def simulate(self, eta: Array, extras: Array, pools: Groups, rng: np.random.Generator) -> Array:
        """A new study for each draw, (answers, draws, pools), by pools of exchangeable rows."""
        if not self.whole:
            raise ValueError(
                "The weights give rows a fractional number of trials, which cannot be simulated. "
                "Give whole weights, or the counts as 'correct + wrong'."
            )
        shares = np.moveaxis(self._new_chances(eta, extras, pools.first, rng), 0, -1)
        trials = np.rint(pools.sum(self.trials)).astype(int)
        return np.moveaxis(rng.multinomial(trials, shares / shares.sum(-1, keepdims=True)), -1, 0)

    def _new_chances(
        self, eta: Array, extras: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        return np.exp(self.log_chances(eta, extras, self.cells.codes[rows]))


class Discriminations(Observations):
    """Binomial counts under a Thurstonian link."""

    def __init__(self, link: ThurstoneLink, *counts: Any) -> None:
        super().__init__(*counts)
        self.link, (self._correct, self._wrong) = link, self._totals

    def evaluate(self, eta: Array, extras: list[float]) -> Terms:
        logs, slopes = row_terms(self.link, eta, self._correct, self._wrong, 1)
        return np.add.reduce(logs), slopes, ()

    def log_chances(self, eta: Array, extras: Array, cells: Array) -> Array:
        return self.link.log_probabilities(eta[:, 0], 0)[0]

    def information(self, eta: Array, extras: Array) -> Array:
        return self._fisher(*self.link.log_probabilities(eta, 1)[1])


class Replicates(Discriminations):
    """Beta-binomial counts."""

    def __init__(self, likelihood: BetaBinomialLikelihood, units: Groups, *counts: Any) -> None:
        super().__init__(likelihood.link, *counts)
        self.likelihood, self.units, self.exchangeable = likelihood, units, units
        self.extras = {"gamma": (stats.uniform(0, 1), Logit())}
        self._guessing = self.link.chance * likelihood.corrected

    def evaluate(self, eta: Array, extras: list[float]) -> Terms:
        means, complements, slope = self.likelihood.beta_means(eta[None], 1)
        sums = self.likelihood.cell_sums(means, complements, np.array([extras]), bends=False)[:, 0]
        value, _, by_gamma = sums.sum(axis=1).tolist()
        return value, sums[1] * slope[0], (by_gamma,)

    def log_sequences(self, eta: Array, extras: Array, cells: Array, counts: Array) -> Array:
        first, cells = np.unique(cells, return_index=True, return_inverse=True)[1:]
        means, complements = self.likelihood.beta_means(eta[:, 0, first], 0)
        correct, trials = counts[0].astype(int), counts.sum(axis=0).astype(int)
        logs, some = np.zeros((len(eta), cells.size)), np.flatnonzero(trials)
        for members, block in blocks(cells[some], correct[some], trials[some], self._guessing):
            batches = min(len(eta) * block.footprint // _NUMBERS_A_BATCH + 1, len(eta))
            for part in np.array_split(np.arange(len(eta)), batches):
                found = block.log_probabilities(
                    means[part], complements[part], extras[part], bends=False
                )
                logs[np.ix_(part, some[members])] = found[0]
        return logs

    def log_last(
        self, eta: Array, extras: Array, cells: Array, counts: Array, last: Array
    ) -> Array:
        before = self.log_sequences(eta, extras, cells, counts - np.eye(2)[last].T)
        return self.log_sequences(eta, extras, cells, counts) - before

    def _new_chances(
        self, eta: Array, extras: Array, rows: Array, rng: np.random.Generator
    ) -> Array:
        units, first = group_rows([self.units.codes[rows]], rows.size)
        means = self.likelihood.beta_means(eta[:, 0, first], 0)[0]
        rates = np.array([draw_rates(rng, *pair) for pair in zip(means, extras[:, 0], strict=True)])
        misses = (1 - self._guessing) * (1 - rates[:, units])
        return np.array([1 - misses, misses])


class Curves(Observations):
    """Binomial counts under psychometric curves.

    `scales` has the scale of each parameter that has a formula, and `fixed` the others' values.
    """

    def __init__(
        self,
        sigmoid: Sigmoid,
        position: Array,
        scales: Mapping[str, Scale],
        fixed: Mapping[str, float],
        *counts: Any,
    ) -> None:
        super().__init__(*counts)
        self.sigmoid, self.position = sigmoid, position[self.cells.first]
        self._success, self._failure = self._totals
        self._known = [fixed.get(name) for name in PARAMETERS]
        self._tied = "guess" not in scales and "guess" not in fixed
        self._formulas = [(PARAMETERS.index(name), scale) for name, scale in scales.items()]

    def values(self, eta: Array) -> list[Any]:
        """Location, slope, guess and lapse, from predictors whose first axis is the formulas'."""
        values: list[Any] = self._known.copy()
        for place, (kind, scale) in enumerate(self._formulas):
            values[kind] = scale.natural(eta[place])
        if self._tied:
            values[GUESS] = values[LAPSE]
        return values

    def _terms(self, eta: Array, success: Any, failure: Any) -> tuple[Array, list[Array]]:
        values = self.values(eta)
        logs, gradient = row_log_likelihood(self.sigmoid, self.position, success, failure, *values)
        slopes = []
        for kind, scale in self._formulas:
            tied = self._tied and kind == LAPSE
            slope = gradient[GUESS] + gradient[LAPSE] if tied else gradient[kind]
            slopes.append(scale.chain(slope, values[kind]))
        return logs, slopes

    def evaluate(self, eta: Array, extras: list[float]) -> Terms:
        eta = eta.reshape(-1, self.position.size)
        logs, slopes = self._terms(eta, self._success, self._failure)
        return logs.sum(), np.concatenate(slopes), ()

    def chances(self, eta: Array, position: Array) -> Array:
        """Of a success and of a failure at these positions, (2, draws, rows)."""
        location, slope, guess, lapse = self.values(eta.swapaxes(0, 1))
        tails = self.sigmoid.tails(slope * (position - self.sigmoid.to_axis(location)))
        return np.array(chances(*tails, guess, lapse))

    def log_chances(self, eta: Array, extras: Array, cells: Array) -> Array:
        return np.log(self.chances(eta, self.position[cells]))

    def information(self, eta: Array, extras: Array) -> Array:
        slopes = [self._terms(eta.swapaxes(0, 1), *answer)[1] for answer in ((1, 0), (0, 1))]
        return self._fisher(*np.swapaxes(slopes, 1, 2))
