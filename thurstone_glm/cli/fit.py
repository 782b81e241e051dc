"""The command that analyses a study in a file."""

from argparse import Namespace
from pathlib import Path
from typing import Any

import pandas as pd

import thurstone_glm as tg
from thurstone_glm._checks import check_probability, listing
from thurstone_glm.cli.comparisons import compare, find_level, levels_of
from thurstone_glm.cli.notes import on_blanks, on_pooling, on_replicates, on_variables
from thurstone_glm.cli.outputs import check_outputs, write_outputs
from thurstone_glm.cli.study import FileStudy, read_study
from thurstone_glm.design.terms import quote
from thurstone_glm.files.names import named_as
from thurstone_glm.inference.binomial import check_hypothesis
from thurstone_glm.report.findings import Findings, Model
from thurstone_glm.report.text import as_text


def fit(options: Namespace) -> str:
    link = tg.link(options.protocol)
    limit = _limit(link, options)
    check_probability("conf_int", options.conf_int)
    if options.reference is not None and not link.needs_reference:
        raise ValueError("--reference is for A-not-A. To compare with one level, give --control.")
    check_outputs(options)
    study = read_study(options)
    notes: list[str] = []
    kind, formula, assessor = _choose_model(study, options, notes)
    model = _build(kind, formula, study, link, options)
    design = model.design
    results = model.fit()
    factor = next(iter(study.by or design.levels), None)
    if strangers := [name for name in study.by if name not in design.variables]:
        raise ValueError(f"--by {strangers[0]!r} must be among the formula's fixed effects.")
    if study.assessor is None and not any(named_as("assessor", group) for group in study.groups):
        notes += on_replicates(study, results)
    if options.formula is not None:
        notes += on_variables(design)
    elif not study.by:
        notes += on_pooling(study)
    reference = _reference(design, factor, options, notes) if link.needs_reference else None
    dropped = results.dropped[~results.dropped.index.duplicated()]  # --count repeats a line
    notes += on_blanks(study, results)
    if study.sheet.dropped:
        dropped = pd.concat([dropped, pd.Series(study.sheet.dropped, dtype=object)])
    findings = Findings(
        fit=results,
        model=kind,
        formula=formula,
        source=Path(options.file).name,
        layout=study.layout.describe(options.success),
        by=study.by or ([factor] if reference is not None and factor else None),
        assessor=assessor,
        reference=reference,
        limit=limit,
        alpha=options.alpha,
        conf_int=options.conf_int,
        dropped=dropped.sort_index(key=lambda lines: lines.map(_line_number), kind="stable"),
        shows_coefficients=options.formula is not None,
        contrasts=compare(results, factor, options),
        notes=notes,
    )
    text = as_text(findings)
    written = write_outputs(findings, options)
    return "\n\n".join([text, f"Wrote {', '.join(map(str, written))}"] if written else [text])


def _line_number(label: Any) -> int:
    """In a wide layout, a row's label goes on to name its column."""
    return int(str(label).split()[0])


def _limit(link: tg.ThurstoneLink, options: Namespace) -> float | None:
    """The similarity limit as d′."""
    scales = {name: getattr(options, name) for name in ("dprime0", "pd0", "pc0")}
    if all(value is None for value in scales.values()):
        return None
    if link.needs_reference and options.dprime0 is None:
        raise ValueError("A-not-A has no chance rate, so give its limit as d′, with --limit.")
    pc0 = check_hypothesis(link, "similarity", **scales)[1]
    return options.dprime0 or float(link(pc0))


def _choose_model(
    study: FileStudy, options: Namespace, notes: list[str]
) -> tuple[Model, str, str | None]:
    """The kind of model, its formula, and its group of judges."""
    assessor, formula = study.assessor, study.formula
    if options.model == "beta-binomial" and study.groups:
        raise ValueError("A beta-binomial model takes no random terms; give --assessor instead.")
    if assessor is None and not study.groups:
        if options.model is not None:
            raise ValueError(f"--model {options.model} needs --assessor, the column of judges.")
        return "independent", formula, None
    columns = [name for group in study.groups for name in group]
    if assessor is None or assessor in columns:
        # The judges may be nested in something else, as in (1 | panel/judge).
        judge = assessor or (named_as("assessor", columns) or columns)[0]
        group = min((group for group in study.groups if judge in group), key=len)
        return "mixed", formula, ":".join(group)
    judges = study.table[assessor].dropna()
    one_trial_a_row = study.layout.total in (None, 1) and len(study.layout.response) == 1
    if not study.groups and judges.nunique() == 1:
        notes.append(f"{assessor!r} has one level, so the results describe that judge alone.")
    elif not study.groups and one_trial_a_row and judges.is_unique and len(judges):
        notes.append(f"Each level of {assessor!r} has one trial, so nothing is replicated.")
    elif options.model == "beta-binomial":
        return "beta-binomial", formula, assessor
    else:
        return "mixed", f"{formula} + (1 | {quote(assessor)})", assessor
    return "independent", formula, None


def _build(kind: Model, formula: str, study: FileStudy, link: Any, options: Namespace) -> Any:
    # One word leaves room for only one other, so that a slip of the pen is caught.
    success = options.success[0] if len(options.success) == 1 else options.success or None
    settings: dict[str, Any] = {"total": study.layout.total, "success": success, "names": {}}
    if kind == "mixed":
        return tg.ThurstoneGLMM.from_formula(formula, study.table, link, **settings)
    if kind == "beta-binomial":
        model = tg.ThurstoneBetaBinomial
        return model.from_formula(formula, study.table, link, groups=study.assessor, **settings)
    return tg.ThurstoneGLM.from_formula(formula, study.table, link, **settings)


def _reference(design: Any, factor: str | None, options: Namespace, notes: list[str]) -> Any:
    if factor is None:
        raise ValueError(
            "In A-not-A, d′ compares two samples. Name the column that tells them apart with --by."
        )
    levels = levels_of(design, factor)
    if options.reference is not None:
        level = find_level(options.reference, levels, factor)
        notes.append(f"Each d′ is measured from the reference, {listing([level])}.")
        return level
    notes.append(
        f"Each d′ is measured from the reference, {listing(levels[:1])}, which is the first level "
        f"of {factor!r}. Choose another with --reference."
    )
    return levels[0]
