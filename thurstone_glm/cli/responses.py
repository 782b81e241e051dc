"""Which of a sheet's columns hold the responses, and in what layout."""

import re
from argparse import Namespace
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from difflib import get_close_matches

import numpy as np

from thurstone_glm._checks import listing
from thurstone_glm.files import cells, layouts
from thurstone_glm.files.names import is_usual_name, named_as
from thurstone_glm.files.sheet import Sheet

_FRACTION = re.compile(r"\d+ ?(/|of|out of) ?\d+", re.IGNORECASE)
_MARKS_MISTAKES = re.compile(
    r"(is)?(wrong|incorrect|errors?|mistakes?|miss(ed)?|fail(ed|ures?)?)\??"
)


@dataclass
class Layout:
    """Where the responses are. `response` names one column, or those of correct and wrong."""

    response: list[str]
    total: str | int | None = None
    count: str | None = None  # how many gave each row's answer
    choice: tuple[str, str] | None = None  # the chosen sample and the odd one
    wide: str | None = None
    wide_columns: list[str] = field(default_factory=list)

    def describe(self, success: Sequence[str]) -> str:
        """The layout in words, with the answers that the user counts as correct."""
        times = "" if self.count is None else f", each as many times as {self.count!r} says"
        counted = f", counting {listing(success)} as correct" if success else ""
        return self._place() + times + counted

    def _place(self) -> str:
        out_of = "" if self.total is None else f" out of {self.total!r}"
        if self.wide is not None:
            kind = "answers" if self.total is None else "counts of correct answers"
            return (
                f"{kind}{out_of}, a column for each {self.wide}: {listing(self.wide_columns, 40)}"
            )
        if self.choice is not None:
            return "correct where {!r} matches {!r}".format(*self.choice)
        if len(self.response) == 2:
            return "counts of correct answers in {!r}, and of wrong ones in {!r}".format(
                *self.response
            )
        kind = "an answer a row" if self.total is None else "counts of correct answers"
        return f"{kind} in {listing(self.response)}{out_of}"


def find_layout(
    options: Namespace, sheet: Sheet, predictors: Sequence[str], response: Sequence[str] = ()
) -> Layout:
    """The layout that the options and a formula's `response` state, or else that the names show."""
    if options.count is None:
        _refuse_transposed(sheet, predictors)
        layout = _find_responses(options, sheet, predictors, response)
        if not (options.success or layout.choice):
            _refuse_fractions(sheet, layout.wide_columns or layout.response)
        return layout
    layout = _find_responses(options, sheet, [*predictors, options.count], response)
    if layout.total is not None or len(layout.response) > 1 or layout.wide:
        raise ValueError("--count goes with one answer a row; for counts, see --total and --wrong.")
    return replace(layout, count=options.count)


def _find_responses(
    options: Namespace, sheet: Sheet, predictors: Sequence[str], response: Sequence[str]
) -> Layout:
    total = options.total
    if total is not None and not sheet.find(total):
        total = int(total) if total.isdecimal() else sheet.require(total)
    stated = [name for name in (options.response, options.wrong) if name is not None]
    if stated and response:
        raise ValueError("The formula names the response; leave out --response and --wrong.")
    if (options.chosen is None) != (options.odd is None):
        raise ValueError("Give both --chosen and --odd, or neither.")
    if options.wide_columns and options.wide is None:
        raise ValueError("With --wide-columns, say what they stand for, as in --wide judge.")
    if sum(map(bool, (stated, options.chosen, options.wide))) > 1:
        raise ValueError("Give only one of --response, --chosen and --wide.")
    if len(response) > 1 and (options.chosen or options.wide):
        raise ValueError("With --chosen or --wide, the formula's response is one new name.")
    used = [*predictors, *([total] if isinstance(total, str) else [])]
    taken = {sheet.find(name) for name in used}
    # In lower case, so that the output does not depend on the header's.
    free = [name for name in sheet.names if name not in taken]
    free = [
        name.lower() if is_usual_name(name) and _is_unique(name, sheet) else name for name in free
    ]
    made = list(response) or [_new_name(used)]
    if options.chosen:
        return Layout(made, total, choice=(options.chosen, options.odd))
    if options.wide:
        columns = options.wide_columns or layouts.wide_columns(sheet, used)
        return Layout(made, total, wide=options.wide, wide_columns=columns)
    if len(response) == 1 and not sheet.find(response[0]):
        chosen, odd = _only("chosen", free, "--chosen"), _only("odd", free, "--odd")
        if chosen and odd:
            return Layout(made, total, choice=(chosen, odd))
    if response or (options.response and (options.wrong or total is not None)):
        return Layout(list(response) or stated, total)
    if options.response:
        return _with_trials(sheet, options.response, free, options.success)
    correct = _only("correct", free, "--correct")
    if options.wrong or total is not None:
        if correct is None:
            raise ValueError("Name the column of correct answers with --correct.")
        return Layout([correct, *stated], total)
    layout = _guess(options, sheet, free, correct) or _guess_wide(options, sheet, free, made)
    if layout.total is None and len(layout.response) == 1 and not layout.wide:
        _refuse_tallies(sheet, free, "--chosen and --odd" if layout.choice else "--response")
    return layout


def _refuse_transposed(sheet: Sheet, predictors: Sequence[str]) -> None:
    """With a row of correct answers and a row of wrong ones, a table would pass for two trials."""
    first, *others = sheet.names
    if not 1 < len(sheet.lines) < 6 or not others or len(set(sheet.names)) < len(sheet.names):
        return
    rows, taken = sheet[first].texts, {sheet.find(name) for name in predictors}
    named = named_as("correct", rows) and (named_as("wrong", rows) or named_as("total", rows))
    answers = all(cells.is_answer(text) and not _is_count(text) for text in rows)
    counts = all(
        name not in taken and not is_usual_name(name) and sheet[name].share(_is_count) == 1
        for name in others
    )
    if len(rows) == len(sheet.lines) and (named or answers) and counts:
        raise ValueError(
            f"The table is on its side: {listing(rows)} are rows. Transpose it, so that "
            f"{listing(others, 3)} each have a row, with the counts in columns."
        )


def _refuse_fractions(sheet: Sheet, names: Sequence[str]) -> None:
    for column in (sheet[name] for name in names if sheet.find(name)):
        if column.share(lambda text: bool(_FRACTION.fullmatch(text))) > 0.5:
            text = next(filter(_FRACTION.fullmatch, column.texts))
            raise ValueError(
                f"Column {column.name!r} has two counts in a cell, as {text!r} in line "
                f"{column.line_of(text)}. Keep the correct answers there, and give the trials "
                "with --total, as another column or a number."
            )


def _refuse_tallies(sheet: Sheet, free: Sequence[str], option: str) -> None:
    """A table of frequencies would pass for a study with a handful of trials."""
    for name in [*named_as("count", free), *named_as("total", free)]:
        if (sheet[name].values > 1).any():
            raise ValueError(
                f"{name!r} may say how many gave each row's answer. If it does, give --count "
                f"{name!r}; if a row is one trial, name the answers with {option}."
            )


def _is_unique(name: str, sheet: Sheet) -> bool:
    return [known.lower() for known in sheet.names].count(name.lower()) == 1


def _new_name(used: Sequence[str]) -> str:
    return "answer" if "response" in map(str.casefold, used) else "response"


def _only(role: str, names: Sequence[str], option: str) -> str | None:
    found = named_as(role, names)
    if len(found) > 1:
        raise ValueError(f"The columns {listing(found)} may be meant. Name one with {option}.")
    return found[0] if found else None


def _with_trials(sheet: Sheet, correct: str, free: Sequence[str], success: Sequence[str]) -> Layout:
    """A column of answers, or of counts beside the wrong answers or the trials."""
    others = [name for name in free if name.lower() != sheet.require(correct).lower()]
    if success or sheet[correct].share(_is_count) < 0.5:
        return Layout([correct])
    wrong, total = _only("wrong", others, "--wrong"), _only("total", others, "--total")
    if wrong is not None:
        if total is not None:
            _check_sum(sheet, correct, wrong, total)
        return Layout([correct, wrong])
    single = set(sheet[correct].texts) <= {"", "0", "1"}
    if total is not None and single and sheet[total].share("1".__eq__) < 1:
        raise ValueError(
            f"{correct!r} holds only 0 and 1, so {total!r} may not be each row's trials. If it is, "
            f"give --total {total!r}; if a row is one trial, give --total 1."
        )
    several = np.count_nonzero(sheet[correct].values > 1) > 1
    if total is None and several and named_as("correct", [correct]):
        raise ValueError(
            f"Column {sheet.require(correct)!r} holds counts. Give the trials in each row with "
            "--total, as a column or a number, or the wrong answers with --wrong."
        )
    return Layout([correct], total)


def _check_sum(sheet: Sheet, correct: str, wrong: str, total: str) -> None:
    right, missed, trials = (
        sheet[name].values[sheet[name].codes] for name in (correct, wrong, total)
    )
    if (differs := np.abs(right + missed - trials) > 0).any():
        raise ValueError(
            f"In line {sheet.lines[differs.argmax()]}, {correct!r} and {wrong!r} do not add up to "
            f"{total!r}. Correct it, or say which to use with --wrong or --total."
        )


def _is_count(text: str) -> bool:
    return text.lstrip("+-")[:1].isdigit()


def _guess(options: Namespace, sheet: Sheet, free: list[str], correct: str | None) -> Layout | None:
    chosen, odd = _only("chosen", free, "--chosen"), _only("odd", free, "--odd")
    if correct is not None:
        return _with_trials(sheet, correct, free, options.success)
    named = named_as("response", free)
    if not options.success:
        named = layouts.answer_columns(sheet, named) or ([] if odd else named)
    if odd is not None and not options.success:
        # Beside the odd sample, a column called "answer" holds the sample chosen.
        picks = [chosen] if chosen else [n for n in named_as("response", free) if n not in named]
        if len(picks) == 1:
            return Layout([_new_name(options.by)], choice=(picks[0], odd))
    return Layout(named) if len(named) == 1 else None


def _guess_wide(options: Namespace, sheet: Sheet, free: list[str], made: list[str]) -> Layout:
    """One column of answers under any name, or one for each judge or replicate."""
    answers = layouts.answer_columns(sheet, free)
    # A column of days or sessions can be mostly 1, so it takes both answers to be a response.
    varied = [name for name in answers if _has_both_answers(sheet, name)]
    numbered = layouts.numbered_columns(free)
    if len(varied) == 1 and varied[0] not in numbered:
        if _MARKS_MISTAKES.fullmatch(cells.name_key(varied[0])) and not options.success:
            raise ValueError(
                f"{varied[0]!r} seems to mark the wrong answers, so 1 or yes cannot count as "
                "correct. Say what it holds for a correct answer with --success, such as 0 or no."
            )
        return Layout(varied)
    columns = numbered if set(answers) <= set(numbered) else answers
    others = [name for name in free if name not in columns]
    # The columns stand for a factor that the file lacks, unless that is a slip for one it has.
    roles = {options.assessor: "assessor"} | dict.fromkeys(options.by, "product")
    lacking = [
        name
        for name, role in roles.items()
        if name
        and not (sheet.find(name) or named_as(role, others))
        and not get_close_matches(name, others, cutoff=0.7)
    ]
    if len(answers) > 1 and (columns == numbered or (not others and (lacking or len(free) > 2))):
        return Layout(made, wide=next(iter(lacking), "replicate"), wide_columns=columns)
    _refuse_fractions(sheet, free)
    raise ValueError(
        f"Cannot tell which of the columns {listing(sheet.names, 12)} hold the responses. Give "
        "--response; --correct with --wrong or --total; --chosen and --odd; or --wide."
    )


def _has_both_answers(sheet: Sheet, name: str) -> bool:
    return {"0", "1"} <= (texts := set(sheet[name].texts)) or not any(map(_is_count, texts))
