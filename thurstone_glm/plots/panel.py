"""The judges' own figures, from whichever model was fitted."""

from collections.abc import Mapping
from typing import Any

import pandas as pd

from thurstone_glm._checks import unknown
from thurstone_glm.design import margins
from thurstone_glm.inference.discrim import discrim
from thurstone_glm.inference.dprimes import dprimes
from thurstone_glm.inference.solutions import part_of


def judge_table(
    fit: Any, by: margins.Names, group: str | None, reference: Any, conf_int: float
) -> pd.DataFrame:
    """A row a judge, whose first column is ``dprime``, or ``bias`` where there is no d′."""
    names = [by] if isinstance(by, str) else list(by or ())
    if hasattr(fit, "individual_dprimes"):
        if fit.solution.link.needs_reference and reference is None and not names:
            effects = fit.random_effects
            if group is not None and group not in effects:
                raise unknown("group", group, effects)
            return effects[group or next(iter(effects))].iloc[:, 0].to_frame("bias")
        return fit.individual_dprimes(by, group=group, reference=reference, conf_int=conf_int)
    if hasattr(getattr(fit, "model", None), "group_labels"):
        if reference is not None or fit.solution.link.needs_reference:
            raise ValueError(
                "A beta-binomial model shows only each judge's own rate, not d′ from a reference. "
                "For those, fit tg.glmm with '+ (sample | judge)'."
            )
        return _from_own_answers(fit, names, conf_int)
    if group is None:
        raise ValueError(
            "This fit knows no judges. Fit tg.glmm with '+ (1 | judge)', or if the judges are a "
            "factor of the formula, name it with group=."
        )
    if names and not (reference is None or isinstance(reference, Mapping | tuple)):
        # As in a mixed model. A judge may have the same number as the sample.
        reference = {margins.variable_names(part_of(fit.solution).design, names)[0]: reference}
    return dprimes(fit, [group, *names], reference=reference, conf_int=conf_int)


def _from_own_answers(fit: Any, by: list[str], conf_int: float) -> pd.DataFrame:
    model = fit.model
    judges = model.group_labels[model.groups.codes]
    keys = [judges.get_level_values(level) for level in range(judges.nlevels)]
    if by:
        design = part_of(fit.solution).design
        keys += [pd.Index(design.table[name]) for name in margins.variable_names(design, by)]
    rows = pd.DataFrame({"correct": model.rows.correct, "wrong": model.rows.wrong})
    counts = rows.groupby(keys, observed=True).sum()
    test = discrim(counts["correct"], counts.sum(axis=1), model.protocol, conf_int=conf_int)
    return test.to_frame()[["dprime", "se", "lower", "upper"]]
