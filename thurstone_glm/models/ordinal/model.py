"""The ordinal model class."""

import copy
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pandas as pd
from scipy.special import gammaln

from thurstone_glm._checks import listing
from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups
from thurstone_glm.design.matrix import Design
from thurstone_glm.fitting.maximise import MAX_ITERATIONS, warn_unless
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.models.cell_fit import solve_cells
from thurstone_glm.models.ordinal.criteria import Criteria
from thurstone_glm.models.ordinal.likelihood import OrdinalLikelihood
from thurstone_glm.models.ordinal.reference import DesignFromReference
from thurstone_glm.models.ordinal.results import OrdinalResults
from thurstone_glm.models.ordinal.rules import Rule
from thurstone_glm.models.ordinal.samples import REFERENCE, Samples
from thurstone_glm.models.sampling import Sampling

_NOTHING_DROPPED = pd.Series([], name="reason", dtype=object)
_MOST_LOG_SCALE_ERROR = 10.0


@dataclass(eq=False, repr=False)
class OrdinalModel(Sampling):
    """Ordered answers with a d′ and thresholds, as `samediff`, `dod`, `twoac` and `anota` build.

    Attributes
    ----------
    rule : Rule
        How the protocol cuts a percept into answers.
    counts : ndarray
        Each row's answers, (rows, categories).
    categories : list
        The answers' names, lowest first.
    cells : ndarray
        Each row's row of ``design.cells``; −1 for the reference, whose d′ is 0.
    criteria : Criteria
        Each row's thresholds.
    unequal : bool
        Whether the other samples' standard deviation may differ from the reference's.
    design : Design or None
        The formula, over the rows that are not the reference. None for a single d′.
    reference : tuple or None
        The column that marks the reference, and its levels that do.
    """

    rule: Rule
    counts: Array
    categories: list[Any]
    cells: Array
    criteria: Criteria
    row_labels: pd.Index
    unequal: bool = False
    design: Design | None = None
    reference: tuple[str, list[Any]] | None = None
    dropped: pd.Series = field(default_factory=lambda: _NOTHING_DROPPED)

    def __post_init__(self) -> None:
        found, needed = len(self.categories), self.rule.categories
        if found != needed and (needed or found < 2):
            raise ValueError(
                f"{self.rule.title} needs {needed or 'at least 2'} kinds of answer, not {found} "
                f"({listing(self.categories)}). Give a count for each, or list them in categories=."
            )
        if self.unequal and found < 3:
            raise ValueError("Unequal variances need ratings in at least 3 categories.")
        self.predictor = Predictor.identity(1)
        self.samples = Groups(np.arange(len(self.cells)), np.arange(len(self.cells)))
        if self.design is not None:
            self.predictor = _predictor(self.design.cells[: self.cells.max() + 1], self.design)
            situations = self.criteria.situations()
            key = self.cells * (situations.max() + 1) + situations
            _, first, codes = np.unique(key, return_index=True, return_inverse=True)
            self.samples = Groups(codes, first)

    @property
    def formula(self) -> str | None:
        """The formula, if the model has one."""
        return None if self.design is None else self.design.formula

    def with_response(self, counts: Array) -> OrdinalModel:
        """The same model with other answers."""
        model = copy.copy(self)
        model.counts = counts
        return model

    def likelihood(self) -> OrdinalLikelihood:
        """The likelihood of the answers, over the working parameters."""
        counts, first = self.counts, self.samples.first
        if self.design is not None:
            counts = np.column_stack([self.samples.sum(column) for column in counts.T])
        sets, shifts = self.criteria[:2]
        samples = Samples(counts, self.cells[first], sets[first], shifts[first])
        return OrdinalLikelihood(self.rule, self.predictor, samples, self.unequal)

    def fit(self, *, maxiter: int = MAX_ITERATIONS) -> OrdinalResults:
        """Find the global maximum, in at most `maxiter` Newton steps from any start."""
        names = ["dprime"] if self.design is None else self.design.columns
        shared = {"cut rule": self.rule.name, "reference": (self.cells == REFERENCE).sum()}
        record = {"responses": self.counts, "assumptions": shared}
        with np.errstate(divide="ignore"):
            solution = solve_cells(self.likelihood(), names, self.design, maxiter, **record)
        if self.unequal and not 0 < solution.covariance[-1, -1] < _MOST_LOG_SCALE_ERROR**2:
            raise ValueError(
                "The samples' ratings overlap in too few categories to compare their spreads. "
                "Use variance='equal'."
            )
        warn_unless(solution.maximum.converged)
        totals = np.einsum("rc->r", self.counts)
        orders = gammaln(totals[totals > 1] + 1).sum()
        orders -= gammaln(self.counts[self.counts > 1] + 1).sum()
        return OrdinalResults(self, solution, orders)


def _predictor(cells: Array, design: Design) -> Predictor:
    """The predictor; a coefficient that only the reference could have is 0, not aliased."""
    used: Array = np.abs(cells).sum(axis=0) > 0
    if not isinstance(design, DesignFromReference) or used.all():
        return Predictor.of(cells)
    found, place = Predictor.of(cells[:, used]), np.eye(len(used))[:, used]
    to_params, shift, aliased = (place @ m for m in (found.to_params, found.shift, found.aliased))
    return Predictor(found.basis, found.offset, to_params, shift, aliased, cells)
