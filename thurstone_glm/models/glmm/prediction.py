"""Predictions for known groups and for the population, and simulated answers."""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_choice
from thurstone_glm._types import Array
from thurstone_glm.design.groups import group_rows
from thurstone_glm.design.new_rows import NewRows, as_matrix, refuse_lone_offset
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.integration.smoothing import smoothed_rows
from thurstone_glm.models.glmm.panel import dots

EFFECTS = ("known", "population", "median")


class MixedRows(NamedTuple):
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
) -> MixedRows:
    """The rows that `predict` was asked about."""
    effects = check_choice("effects", effects, EFFECTS)
    terms = [] if effects == "median" else model.terms
    if (groups is not None or exog_re is not None) and (exog is None or model.design is not None):
        raise ValueError(
            "groups= and exog_re= go with the new rows of a model built from arrays. For a "
            "formula, the groups are columns of the new data."
        )
    if exog is None:
        refuse_lone_offset(offset)
        rows, known = model.rows, effects == "known"
        parts = [(t.codes if known else np.full(t.codes.size, -1), t.matrix) for t in terms]
        return MixedRows(rows.labels, rows.exog, rows.extras.get("offset", 0.0), parts)

    table, fixed, offset = NewRows.of(model.rows, exog, offset)
    if model.design is None:
        table = pd.DataFrame(index=table.index)
        for term, (_, column) in zip(model.terms, pd.DataFrame(groups).items(), strict=False):
            if len(column) != len(table):
                raise ValueError(f"groups needs a value for each of the {len(table)} new rows.")
            table[term.group] = column.to_numpy()
        matrices = [np.ones((len(fixed), 1)) for _ in terms]
        if terms and not np.array_equal(terms[0].matrix, np.ones((model.rows.correct.size, 1))):
            matrices[0] = as_matrix("exog_re", exog_re, terms[0].columns)
    else:
        matrices = [term.design.transform(table) for term in terms]
    levels = [t.codes_of(table) if effects == "known" else np.full(len(table), -1) for t in terms]
    return MixedRows(table.index, fixed, offset, list(zip(levels, matrices, strict=True)))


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


def draw_responses(model: Any, point: Array, rng: np.random.Generator, count: int) -> Array:
    """Each row's correct answers in `count` studies, each with groups drawn anew."""
    panel, alike, *_ = model.structure
    eta = panel.predictor.eta(point)[panel.cell]
    for grouping, loadings in zip(panel.owner, panel.loadings(point).T, strict=True):
        codes = panel.codes[grouping]
        eta = eta + loadings * rng.standard_normal((count, codes.max() + 1))[:, codes]
    trials = (model.rows.correct + model.rows.wrong).astype(int)
    return rng.binomial(trials, panel.link.inverse(eta)[:, alike.codes]).T
