"""Each judge's d′, and the share of judges who discriminate."""

from collections.abc import Sequence
from typing import Any

import numpy as np
import pandas as pd
from scipy.sparse import csr_array
from scipy.special import betaincinv, ndtr

from thurstone_glm._checks import unknown
from thurstone_glm._types import Array
from thurstone_glm.design.columns import with_spellings
from thurstone_glm.design.groups import parents
from thurstone_glm.design.random_design import RandomDesign, number_levels
from thurstone_glm.fitting.boundary import Boundary
from thurstone_glm.fitting.solution import Solution
from thurstone_glm.links import ThurstoneLink
from thurstone_glm.models.glmm.effect_limits import Targets, effect_limits
from thurstone_glm.models.glmm.panel import LARGEST_SD

type By = str | Sequence[str] | None
# More conditions on a boundary than this come from a covariate, whose profiles seldom end.
_MOST_PROFILES = 8
_WIDE_SD = 5.0


def individual_dprimes(
    model: Any, solution: Solution, by: By, group: str | None, reference: Any, conf_int: float
) -> pd.DataFrame:
    link, panel = model.protocol, model.structure.panel
    labels, targets, counts = _averages(model, solution, _term(model, group), by, reference)
    estimate, se, lower, upper = effect_limits(panel, solution, targets, conf_int)
    # Where everybody guesses or is perfect, the data do not say how alike the judges are. So a
    # judge's interval takes in both the panel's and that of his or her own trials.
    if (stuck := _stuck(solution, targets.fixed)).any():
        fixed = targets.fixed[stuck]
        own = estimate[stuck] - fixed @ _fixed(model, solution)
        figures = _panel_figures(model, solution, fixed, conf_int, counts is not None)
        estimate[stuck], lower[stuck], upper[stuck] = figures + own
        se[stuck] = np.nan
        if counts is not None:
            least, most = _own_limits(link, counts[:, stuck], conf_int)
            lower[stuck], upper[stuck] = np.fmin(lower[stuck], least), np.fmax(upper[stuck], most)
    # Judges who differ this widely tell nothing of each other, and the delta method fails.
    sds = np.linalg.norm(targets.effects @ panel.root(solution.maximum.point), axis=1)
    if counts is not None and (apart := (sds > _WIDE_SD) & ~stuck).any():
        lower[apart], upper[apart] = _own_limits(link, counts[:, apart], conf_int)
        estimate[(sds >= LARGEST_SD / 2) & (counts[1] == 0) & (estimate > 0)] = np.inf
        estimate[apart], se[apart] = np.clip(estimate, lower, upper)[apart], np.nan
    if not link.signed and reference is None:
        se[estimate <= 1e-9] = np.nan
        estimate, lower, upper = np.maximum([estimate, lower, upper], 0)
    table = pd.DataFrame({"dprime": estimate, "se": se, "lower": lower, "upper": upper}, labels)
    return table.assign(pc=link.inverse(estimate), pd=link.discriminators(estimate))


def share_above(
    model: Any, solution: Solution, by: By, group: str | None, reference: Any, dprime0: float
) -> pd.Series | float:
    if not np.isfinite(dprime0) or (dprime0 < 0 and not model.protocol.signed):
        raise ValueError(f"dprime0 must be a d′ that the protocol can have, not {dprime0!r}.")
    term = _term(model, group)
    labels, targets, _ = _averages(model, solution, term, by, reference)
    excess = targets.fixed @ _fixed(model, solution) + targets.offset - dprime0
    sd = np.linalg.norm(
        targets.effects @ model.structure.panel.root(solution.maximum.point), axis=1
    )
    # Averaging over the judges' own rows allows for predictors such as their age.
    shares = pd.Series(ndtr((excess - 1e-9) / (sd + 1e-15)), labels, name="share")
    levels = list(labels.names[term.levels.nlevels :])
    return shares.groupby(level=levels).mean() if levels else float(shares.mean())


def _panel_figures(
    model: Any, solution: Solution, fixed: Array, conf_int: float, has_own_limits: bool
) -> Array:
    """The estimates and limits of functions of the working fixed effects: (3, functions)."""
    distinct, which = np.unique(fixed.round(12), axis=0, return_inverse=True)
    rows = distinct @ np.linalg.pinv(model.structure.panel.predictor.to_params, rcond=0)
    figures = np.tile(solution.estimates(rows), (3, 1))
    if len(rows) <= _MOST_PROFILES:
        figures[1:] = solution.limits(rows, conf_int).T
    elif not has_own_limits:
        figures[1:] = [[-np.inf], [np.inf]]
    return (figures - rows @ solution.coordinates.shift)[:, which.ravel()]


def _own_limits(link: ThurstoneLink, counts: Array, conf_int: float) -> Array:
    """Clopper and Pearson's limits, on the d′ scale."""
    (correct, wrong), tail = counts, (1 - conf_int) / 2
    least = np.where(correct > 0, betaincinv(correct, wrong + 1, tail), 0)
    most = np.where(wrong > 0, betaincinv(correct + 1, wrong, 1 - tail), 1)
    return link(np.array([least, most]))


def _stuck(solution: Solution, fixed: Array) -> Array:
    """Which functions of the fixed effects have no standard error."""
    return (
        np.count_nonzero(Boundary(solution.undetermined[: fixed.shape[1]]).loadings(fixed), 1) > 0
    )


def _fixed(model: Any, solution: Solution) -> Array:
    return solution.maximum.point[: model.structure.panel.predictor.size]


def _term(model: Any, group: str | None) -> RandomDesign:
    terms = {term.group: term for term in model.terms}
    if group is not None and group not in terms:
        raise unknown("group", group, terms)
    return model.terms[0] if group is None else terms[group]


def _averages(
    model: Any, solution: Solution, term: RandomDesign, by: By, reference: Any
) -> tuple[pd.Index, Targets, Array | None]:
    """The mean η of each judge's trials at each level of `by`, less that at `reference`.

    Without a reference, the numbers of those trials that are correct and wrong come too.
    """
    names = [by] if isinstance(by, str) else list(by or ())
    require_reference(model.protocol, reference)
    table = pd.DataFrame() if model.design is None else with_spellings(model.design.table, names)
    if strangers := [name for name in names if name not in table.columns]:
        raise unknown("column of the model's formula", strangers[0], table.columns)
    judges = {name: term.levels.get_level_values(name)[term.codes] for name in term.levels.names}
    labels, codes = number_levels(judges | {name: table[name] for name in names})

    panel, alike = model.structure.panel, model.structure.alike
    fixed = panel.predictor.matrix
    stuck = _stuck(solution, fixed)[panel.cell[alike.codes]]
    weights = model.rows.correct + model.rows.wrong
    weights = weights * (~stuck | (np.bincount(codes, ~stuck) == 0)[codes])
    means = csr_array((weights / np.bincount(codes, weights)[codes], (codes, alike.codes)))
    row = np.empty(len(labels), dtype=int)
    row[codes] = alike.codes
    counts: Array | None = np.array(
        [np.bincount(codes, n) for n in (model.rows.correct, model.rows.wrong)]
    )
    if reference is not None:
        counts, (kept, base) = None, with_reference(labels, len(judges), reference)
        labels, row, means = labels[kept], row[kept], means[kept] - means[base]

    # A judge keeps the effects of the groups that he or she is nested in, and no others.
    own = [parents(term.codes[alike.first], outer) is not None for outer in panel.codes]
    effects = means @ panel.effects * np.array(own)[panel.owner]
    offset = means @ panel.predictor.offset[panel.cell]
    return labels, Targets(row, means @ fixed[panel.cell], offset, effects), counts


def require_reference(link: ThurstoneLink, reference: Any) -> None:
    """Refuse judges' d′ without a reference, in a protocol that measures from one."""
    if link.needs_reference and reference is None:
        raise ValueError(
            f"In {link.name}, d′ is a difference between two samples. Give by= and "
            "reference=, the level to measure from."
        )


def with_reference(labels: pd.Index, depth: int, reference: Any) -> tuple[Array, Array]:
    """The labels that have a partner whose first level of `by` is `reference`, and those."""
    if labels.nlevels == depth:
        raise ValueError("reference= is a level of by=, so give by= too.")
    levels = labels.get_level_values(depth)
    if reference not in levels:
        raise unknown(f"level of {levels.name!r}:", reference, levels.unique())
    is_base, others = np.asarray(levels == reference), labels.droplevel(depth)
    partner = others[is_base].get_indexer(others)
    kept = np.flatnonzero(~is_base & (partner >= 0))
    if not kept.size:
        raise ValueError(f"No group has trials both of {reference!r} and of another level.")
    return kept, np.flatnonzero(is_base)[partner[kept]]
