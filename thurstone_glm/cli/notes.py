"""What the user may have overlooked, where the file allows another analysis than the one made."""

from collections.abc import Iterator
from typing import Any

from thurstone_glm._checks import listing
from thurstone_glm.cli.study import FileStudy
from thurstone_glm.design.terms import quote
from thurstone_glm.files import cells
from thurstone_glm.files.layouts import answer_columns
from thurstone_glm.files.names import is_usual_name, named_as
from thurstone_glm.files.sheet import REPEATED_HEADER

_MOST_LEVELS_SUGGESTED = 20


def on_replicates(study: FileStudy, results: Any) -> Iterator[str]:
    """Judges whom the model does not allow for."""
    judges = {name: len(study.sheet[name].texts) for name in named_as("assessor", _unused(study))}
    if (wide := study.layout.wide) and wide not in results.model.design.variables:
        judges |= dict.fromkeys(named_as("assessor", [wide]), len(study.layout.wide_columns))
    for name, count in judges.items():
        if 1 < count < results.solution.responses.sum():
            yield (
                f"The same {name.casefold()} gave several answers. If judges differ, these "
                f"intervals are too narrow: allow for it with --assessor {name.casefold()!r}."
            )


def on_pooling(study: FileStudy) -> Iterator[str]:
    """What may tell products apart, where one d′ stands for all the rows."""
    sheet, unused = study.sheet, _unused(study)
    answers = answer_columns(sheet, unused)
    factors = [
        name
        for name in unused
        if not (is_usual_name(name) or name in answers or "" in sheet[name].texts)
        and 1 < len(sheet[name].texts) <= _MOST_LEVELS_SUGGESTED
    ]
    if factors:
        yield (
            f"One d′ pools all the rows, whatever their {listing(factors)}. For a d′ for each "
            "level of a column, name it with --by."
        )
    if REPEATED_HEADER in sheet.dropped.values():
        yield (
            "One d′ pools the tables under all the headers. If they are of different products, "
            "add a column that names the product in each row."
        )


def on_variables(design: Any) -> Iterator[str]:
    """How a formula took the columns that could be numbers or labels."""
    if numbers := [name for name in design.variables if name not in design.levels]:
        yield f"Treated as numbers: {listing(numbers)}. For a factor, write C(name)."
    for name, levels in design.levels.items():
        if quote(name) in design.uses and all(str(level)[0].isdigit() for level in levels):
            _, unit = cells.measure(str(levels[-1]))
            remedy = f" For a trend, leave {unit!r} out of its cells." if unit else ""
            yield f"{name!r} was treated as a factor, with the levels {listing(levels, 4)}.{remedy}"


def on_blanks(study: FileStudy, results: Any) -> Iterator[str]:
    """Blanks that may be answers. Leaving those out would bias d′."""
    blank = study.table[study.layout.response].isna()
    if len(results.dropped) and not results.solution.responses[:, 1].any():
        yield "Every answer that was read is correct. If a blank means wrong, fill it in."
    elif (blank.any(axis=1) & ~blank.all(axis=1)).any():
        yield "Rows with one count blank were dropped. If a blank means 0, fill it in."


def _unused(study: FileStudy) -> list[str]:
    """The file's columns that play no part in the analysis."""
    names, layout = study.sheet.names, study.layout
    used = {*map(cells.name_key, [*study.table, *layout.wide_columns, *(layout.choice or ())])}
    return [name for name in names if cells.name_key(name) not in used and names.count(name) == 1]
