"""From a mixed model to its solution, by the method asked for."""

from typing import Any, NamedTuple

import numpy as np

from thurstone_glm.fitting.solution import Coordinates, Part, Solution
from thurstone_glm.models.glmm.maximum import fit_panel
from thurstone_glm.models.glmm.pql import QuasiFit, fit_quasi
from thurstone_glm.models.glmm.small_sample import SmallSample
from thurstone_glm.models.glmm.solution import FlooredSolution, MixedSolution


class Solved(NamedTuple):
    solution: Solution
    method: str  # as used, which may not be as asked
    quasi: QuasiFit | None


def solve(model: Any, method: str, maxiter: int) -> Solved:
    """Fit the model. Where "pql" has no estimate, the default method takes its place."""
    rows, panel = model.rows, model.structure.panel
    to_params, shift, aliased = Coordinates.of(panel.predictor)
    to_params = np.pad(to_params, [(0, 0), (0, panel.free[0].size)])
    names = rows.columns, Coordinates(to_params, shift, aliased)
    facts: dict[str, Any] = {
        "parts": {"dprime": Part(rows.design, slice(len(shift)))} if rows.design else {},
        "link": panel.link,
        "floored": not panel.link.signed,
        "responses": np.column_stack([rows.correct, rows.wrong]),
        "variances": panel.diagonal.size,
    }
    quasi = fit_quasi(panel, maxiter) if method == "pql" else None
    if quasi:
        facts |= {"known_covariance": quasi.covariance, "default_method": "wald"}
        solution = Solution(*names, quasi.maximum, **facts)
    else:
        likelihood, maximum, boundary = fit_panel(panel, method.replace("pql", "auto"), maxiter)
        method = likelihood.method
        own_dprimes = facts["floored"] and panel.predictor.saturated and not shift.any()
        kind = FlooredSolution if own_dprimes else MixedSolution
        solution = kind(*names, maximum, likelihood, boundary, **facts)
    solution.small_sample = small_sample = SmallSample(panel, solution.maximum.point)
    solution.bartlett = None if quasi else small_sample.bartlett
    return Solved(solution, method, quasi)
