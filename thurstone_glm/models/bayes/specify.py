"""Each model as formulas and observations, with default priors scaled to its data."""

from collections.abc import Sequence
from functools import singledispatch
from typing import Any

import numpy as np
from scipy.special import ndtri

from thurstone_glm._types import Array
from thurstone_glm.design.groups import Groups, group_rows
from thurstone_glm.design.random_design import RandomDesign
from thurstone_glm.design.rows import Rows
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.bayes.effects import Defaults, Formula
from thurstone_glm.models.bayes.extremes import BETWEEN, CEILING, standings
from thurstone_glm.models.bayes.observations import (
    Curves,
    Discriminations,
    Observations,
    Replicates,
)
from thurstone_glm.models.bayes.ordinal import Ratings
from thurstone_glm.models.bayes.scales import LN10, Log10, Logit, Scale
from thurstone_glm.models.betabin.model import ThurstoneBetaBinomial
from thurstone_glm.models.glm.model import ThurstoneGLM
from thurstone_glm.models.glm.solve import pool
from thurstone_glm.models.glmm.model import ThurstoneGLMM
from thurstone_glm.models.ordinal.model import OrdinalModel
from thurstone_glm.models.psychometric.model import Psychometric
from thurstone_glm.models.psychometric.rows import ZERO_POSITION, positions

type Specification = tuple[list[Formula], Observations]
_FALSE_ALARMS = 0.005  # among studies whose curves are all flat


@singledispatch
def specify(model: Any) -> Specification:
    """The formula of each of the model's parameters, and its likelihood."""
    raise NotImplementedError


@specify.register
def _(model: ThurstoneGLM) -> Specification:
    rows = model.rows
    counts = np.array([rows.correct, rows.wrong]) * model.iweights
    formula = _dprime(model.protocol, rows, counts)
    observations = Discriminations(model.protocol, formula.cells, counts)
    if np.any(model.iweights != 1):
        # A weighted row may hold just those who gave one answer, and so is no sample.
        observations.units = formula.cells
    return [formula], observations


@specify.register
def _(model: ThurstoneBetaBinomial) -> Specification:
    counts = model.rows.correct, model.rows.wrong
    observations = Replicates(model.likelihood(), model.units, model.cells, counts)
    return [_dprime(model.protocol, model.rows, counts)], observations


@specify.register
def _(model: ThurstoneGLMM) -> Specification:
    counts = model.rows.correct, model.rows.wrong
    formulas = [_dprime(model.protocol, model.rows, counts, model.terms)]
    return formulas, Discriminations(model.protocol, _cells(formulas), counts)


@specify.register
def _(model: Psychometric) -> Specification:
    position, formulas = positions(model.sigmoid, model.stimulus), []
    for name, exog in model.exog.items():
        alike = group_rows(exog.T[::-1], len(exog))
        random = model.random_terms.get(name, ())
        terms = [RandomDesign.of(term, model.study) for term in random] if model.study else []
        formulas.append(
            Formula(
                name,
                *_curve_defaults(model, name, position),
                *pool(exog[alike.first], alike, None),
                model.exog_names[name],
                exog,
                model.designs.get(name),
                terms,
            )
        )
    for formula in formulas:
        if formula.parameter == "slope":
            formula.scale = Log10(_direction(model, position, formula, _cells(formulas)))
    _check_blanks(model, position, formulas)
    scales = {formula.parameter: formula.scale for formula in formulas}
    counts = _cells(formulas, position), (model.correct, model.wrong)
    return formulas, Curves(model.sigmoid, position, scales, model.fixed, *counts)


@specify.register
def _(model: OrdinalModel) -> Specification:
    design, floored = model.design, model.rule.folded
    # The reference's rows borrow the first cell, whose d′ the likelihood ignores for them.
    codes = np.maximum(model.cells, 0)
    below_top = model.counts[:, :-1].sum(axis=1) * (model.cells == codes)
    formula = Formula(
        "dprime",
        Scale(),
        _dprime_defaults(floored, random=False),
        model.predictor,
        Groups(codes, np.unique(codes, return_index=True)[1]),
        ["dprime"] if design is None else design.columns,
        np.ones((codes.size, 1)) if design is None else design.cells[codes],
        design,
        floored=floored,
        standing=np.where(np.bincount(codes, below_top), BETWEEN, CEILING),
    )
    return [formula], Ratings(model)


def _dprime(
    link: ThurstoneLink, rows: Rows, counts: Any, terms: Sequence[RandomDesign] = ()
) -> Formula:
    floored, offset = not link.signed, rows.extras.get("offset", 0.0)
    predictor, cells = pool(rows.cells, rows.groups, rows.extras.get("offset"))
    correct, wrong = map(cells.sum, counts)
    return Formula(
        "dprime",
        Scale(),
        _dprime_defaults(floored, bool(terms)),
        predictor,
        cells,
        rows.columns,
        rows.exog,
        rows.design,
        terms,
        offset,
        floored,
        standing=standings(correct, wrong, link.chance * floored),
    )


def _dprime_defaults(floored: bool, random: bool) -> Defaults:
    if not floored:
        return Defaults(0.0, 3.0, 2.0)
    # With random effects a condition's η is its median judge's, which may lie below the floor.
    return Defaults(1.5, 2.0, 2.0) if random else Defaults(1.5, 3.0, 2.0, nonnegative=4.0)


def _cells(formulas: Sequence[Formula], *others: Array) -> Groups:
    """The rows that are alike in every formula, and in `others`."""
    columns = [*others, *(formula.cells.codes for formula in formulas)]
    for term in (term for formula in formulas for term in formula.terms):
        columns += [term.codes, *term.matrix.T]
    return group_rows(columns, len(columns[0]))


def _curve_defaults(model: Psychometric, name: str, position: Array) -> tuple[Scale, Defaults]:
    if name == "guess":
        return Logit(1 - model.fixed.get("lapse", 0)), Defaults(-1.5, 2.0, 1.0)
    if name == "lapse":
        guess = 0.5 if model.symmetric else model.fixed.get("guess", 0)
        return Logit(1 - guess), Defaults(-3.5, 1.25, 1.0)
    levels = position[position > ZERO_POSITION]
    if not levels.size or not np.ptp(levels):
        raise ValueError(
            "The data cannot identify the curve, nor set the scale of its priors: there are too "
            "few distinct stimulus levels. Add levels."
        )
    centre, span = float(levels.min() + levels.max()) / 2, float(np.ptp(levels))
    if name == "slope":
        # The typical curve rises from 25% to 75% over a sixth of the levels' range.
        width = np.ptp(model.sigmoid.quantile(np.array([0.25, 0.75])))
        typical = float(np.log10(6 * width / span))
        # A steep curve in the wrong place would all but rule out some of the answers.
        return Log10(), Defaults(typical, 0.75, 0.5, start=typical - 0.7)
    if model.sigmoid.logarithmic:
        return Log10(), Defaults(centre / LN10, span / LN10, span / LN10 / 2)
    return Scale(), Defaults(centre, span, span / 2)


def _check_blanks(model: Psychometric, position: Array, formulas: Sequence[Formula]) -> None:
    """Refuse answers that no curve allows at level 0, where a logarithmic one is at its end."""
    signs = [
        formula.scale.natural(np.zeros(())) for formula in formulas if formula.parameter == "slope"
    ]
    rising = (signs[0] if signs else model.fixed["slope"]) > 0
    rate, answers = ("guess", model.correct) if rising else ("lapse", model.wrong)
    if model.fixed.get(rate) == 0 and answers[position == ZERO_POSITION].any():
        raise ValueError(
            f"With {rate}=0 the {model.sigmoid.name} curve rules out answers that the data have "
            f'at level 0. Set {rate} to its true rate, or estimate it with {rate}="1".'
        )


def _direction(model: Psychometric, position: Array, slope: Formula, curves: Groups) -> float:
    """−1 if the responses clearly fall with the stimulus within the curves, and otherwise 1."""
    trials, codes = model.correct + model.wrong, curves.codes
    ranks = np.unique(position, return_inverse=True)[1] * 1.0
    ranks = ranks - (curves.sum(trials * ranks) / curves.sum(trials))[codes]
    rates = (curves.sum(model.correct) / curves.sum(trials))[codes]
    slopes = _cells([slope])
    scores = slopes.sum(ranks * model.correct)
    variances = slopes.sum(ranks**2 * trials * rates * (1 - rates)) + 1e-9
    sign = -1.0 if scores.sum() / np.sqrt(variances.sum()) < -2 else 1.0
    if (sign * scores / np.sqrt(variances)).min() < ndtri(_FALSE_ALARMS / scores.size):
        raise ValueError(
            "Some curves rise and others fall, but .sample() gives all slopes one sign. Reverse "
            "the stimulus or the response in the falling conditions, or sample them separately."
        )
    return sign
