"""From the rows of a binomial GLM, ours or statsmodels', to its maximum."""

from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.design.matrix import Design
from thurstone_glm.fitting.maximise import MAX_ITERATIONS
from thurstone_glm.fitting.predictor import Predictor
from thurstone_glm.fitting.solution import Coordinates, Part, Solution
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.binomial import BinomialLikelihood
from thurstone_glm.models.glm.small_sample import Williams


def pool(cells: Array, groups: Groups, offset: Array | None) -> tuple[Predictor, Groups]:
    """The predictor of the rows that are alike in both model matrix and offset."""
    if offset is None:
        return Predictor.of(cells), groups
    if offset.dtype.kind not in "biuf" or not np.isfinite(offset).all():
        raise ValueError("offset must hold finite numbers, on the d′ scale.")
    alike = group_rows([offset, groups.codes], len(offset))
    return Predictor.of(cells[groups.codes[alike.first]], offset[alike.first] * 1.0), alike


def solve(
    link: ThurstoneLink,
    predictor: Predictor,
    groups: Groups,
    responses: Array,
    *,
    names: list[str],
    design: Design | None = None,
    start_params: Any = None,
    maxiter: int = MAX_ITERATIONS,
) -> Solution:
    """Maximise the likelihood of `responses`: weighted correct and wrong answers, (rows, 2)."""
    likelihood = BinomialLikelihood(link, predictor, *(groups.sum(part) for part in responses.T))
    start = None
    if start_params is not None:
        if np.shape(start_params) != (len(names),):
            raise ValueError(f"start_params needs a value for each of {len(names)} coefficients.")
        start = predictor.point(np.asarray(start_params, dtype=float))
    maximum, boundary = likelihood.fit(start, maxiter=maxiter)
    return Solution(
        names,
        Coordinates.of(predictor),
        maximum,
        likelihood,
        boundary,
        parts={} if design is None else {"dprime": Part.of(design, names)},
        link=link,
        floored=not link.signed,
        responses=responses,
        bartlett=Williams(likelihood),
    )
