"""Predictions for known groups and for the population, and simulated answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.design.columns import as_frame
from thurstone_glm.design.groups import group_rows
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.panel import dots
from thurstone_glm.models.glmm.smoothing import smoothed_rows


class NewRows(NamedTuple):
    labels: pd.Index
    fixed: Array
    offset: Array | float
    terms: list[tuple[Array, Array]]  # each term's levels (−1: any) and model matrix

    def linear(
        self, params: Array, roots: list[Array], effects: Callable[[], list[Array]]
    ) -> tuple[Array, Array]:
        """Each row's η, with known levels' `effects`, and its sd over the levels not named."""
        eta, variance = self.fixed @ params + self.offset, np.zeros(len(self.labels))
        for number, (codes, matrix) in enumerate(self.terms):
            if (codes >= 0).any():
                eta += dots(matrix, effects()[number][codes]) * (codes >= 0)
            loadings = matrix @ roots[number]
            variance += dots(loadings, loadings) * (codes < 0)
        return eta, np.sqrt(variance)


def new_rows(
    model: Any, exog: Any, offset: Any, groups: Any, exog_re: Any, effects: str
) -> NewRows:
    """The rows that `predict` was asked about."""
    terms = [] if effects == "median" else model.terms
    if exog is None:
        rows, known = model.rows, effects == "known"
        parts = [(t.codes if known else np.full(t.codes.size, -1), t.matrix) for t in terms]
        return NewRows(rows.labels, rows.exog, rows.extras.get("offset", 0.0), parts)

    if model.design is None:
        fixed = _matrix("exog", exog, len(model.rows.columns))
        labelled = isinstance(exog, pd.Series | pd.DataFrame)
        table = pd.DataFrame(index=exog.index if labelled else range(len(fixed)))
        given = pd.DataFrame(groups).items()
        for term, (_, column) in zip(model.terms, given, strict=False):
            table[term.group] = column.to_numpy()
        matrices = [np.ones((len(fixed), 1)) for _ in terms]
        if terms and not np.array_equal(terms[0].matrix, np.ones((model.rows.correct.size, 1))):
            matrices[0] = _matrix("exog_re", exog_re, len(terms[0].columns))
    else:
        table = as_frame(exog)
        fixed = model.design.transform(table)
        matrices = [term.design.transform(table) for term in terms]
    if offset is None:
        offset = model.rows.offset_in(table)
    elif isinstance(offset, str):
        if offset not in table.columns:
            raise unknown("column", offset, table.columns)
        offset = table[offset]
    levels = [t.codes_of(table) if effects == "known" else np.full(len(table), -1) for t in terms]
    offset = 0.0 if offset is None else np.asarray(offset, dtype=float)
    return NewRows(table.index, fixed, offset, list(zip(levels, matrices, strict=True)))


def _matrix(name: str, values: Any, width: int) -> Array:
    matrix = np.asarray(values, dtype=float)
    if values is None or (matrix.shape[-1:] != (width,) and (matrix.ndim, width) != (1, 1)):
        raise ValueError(f"{name} needs {width} column{'s' * (width > 1)}, as in the fit.")
    return matrix.reshape(-1, width)


def mean_pc(link: ThurstoneLink, eta: Array, sd: Array) -> Array:
    """The mean probability of a correct answer when the linear predictor is normal."""
    pc = np.where(np.isnan(sd), np.nan, link.inverse(eta))
    varies = np.flatnonzero((sd > 0) & np.isfinite(eta))
    if varies.size:
        alike = group_rows([eta[varies], sd[varies]], varies.size)
        rows, ones = varies[alike.first], np.ones(alike.first.size)
        logs = smoothed_rows(link, eta[rows], sd[rows], ones, 0 * ones)[0]
        pc[varies] = np.exp(np.minimum(logs, 0))[alike.codes]
    return pc


def draw_response(model: Any, point: Array, rng: np.random.Generator) -> Array:
    """Each row's correct answers, from groups drawn anew."""
    panel, alike, *_ = model.structure
    drawn = [rng.standard_normal(panel.codes[g].max() + 1)[panel.codes[g]] for g in panel.owner]
    eta = panel.predictor.eta(point)[panel.cell] + dots(panel.loadings(point), np.transpose(drawn))
    trials = (model.rows.correct + model.rows.wrong).astype(int)
    return rng.binomial(trials, panel.link.inverse(eta)[alike.codes])
