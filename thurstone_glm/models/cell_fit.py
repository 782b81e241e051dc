"""The fit of cells with a d′ and some further parameters: a spread, or thresholds."""

import copy
from functools import cached_property
from typing import Any, Self, cast

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_integer
from thurstone_glm._types import Array
from thurstone_glm.design.matrix import Design
from thurstone_glm.fitting.cells import CellLikelihood
from thurstone_glm.fitting.solution import Coordinates, Part, Solution
from thurstone_glm.models.results import Results

COLUMNS = pd.Index(["estimate", "se", "lower", "upper"])


def solve_cells(
    likelihood: CellLikelihood, names: list[str], design: Design | None, maxiter: int, **record: Any
) -> Solution:
    """The global maximum, reporting only the coefficients of d′. `record` goes to `Solution`."""
    maximum, boundary = likelihood.fit(maxiter=check_integer("maxiter", maxiter, 0))
    predictor, to_params = likelihood.predictor, np.zeros((len(names), maximum.point.size))
    to_params[:, : predictor.size] = predictor.to_params
    return Solution(
        names,
        Coordinates(to_params, predictor.shift, predictor.aliased),
        maximum,
        likelihood,
        boundary,
        parts={} if design is None else {"dprime": Part(design, slice(len(names)))},
        floored=likelihood.floored,
        **record,
    )


class CellResults[Cells: CellLikelihood](Results):
    """The results of `solve_cells`, for a model with ``design`` and ``with_response``."""

    @property
    def _likelihood(self) -> Cells:
        return cast(Cells, self.solution.likelihood)

    @cached_property
    def _working(self) -> Solution:
        """The solution, reporting its working parameters as they are."""
        solution = copy.copy(self.solution)
        solution.coordinates = Coordinates.of(solution.size)
        solution.known_covariance = self.solution.covariance
        return solution

    def _linear(self, matrix: Array) -> Array:
        """The linear predictor of these rows of the model matrix; NaN where it is not known."""
        known = self.solution.estimable(np.nan_to_num(matrix))
        return np.where(known, matrix @ self.solution.params, np.nan)

    def _facts(self, facts: dict[str, Any], trials: Array) -> dict[str, Any]:
        """The head of a summary, around these facts."""
        design = self.model.design
        formula = {} if design is None else {"Formula": design.formula}
        fit = {"Trials": int(trials.sum()), "Log-likelihood": self.llf, "AIC": self.aic}
        return formula | facts | fit

    def refit(self, response: Array) -> Self:
        return self.model.with_response(response * 1.0).fit()
