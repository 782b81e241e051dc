"""Every form of response, turned into counts of correct and wrong answers."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_counts, listing
from thurstone_glm._types import Array

SUCCESS_WORDS = frozenset({"correct", "right", "yes", "true", "y", "1"})
FAILURE_WORDS = frozenset({"incorrect", "wrong", "no", "false", "n", "0"})
_TOTAL_NAME = re.compile(
    r"(n|num|number|no|total)?[ _.]*(of)?[ _.]?(tot|totals?|trials?|tests|answers|responses"
    r"|tasters|judges|assessors|panell?ists|subjects)(_?n)?|n|size"
)
_SWAPPED_NAMES = re.compile(
    r"(n_?)?(wrong|incorrect|failures?|errors?) (n_?)?(correct|right|success(es)?)"
)
_FAILURE_NAME = re.compile(r"wrong|incorrect|fail|miss|error|no|false")


class Column(NamedTuple):
    """Values, with the name by which a message calls them."""

    name: str
    values: Any


def response_counts(
    response: Sequence[Column],
    rows: Any,
    extras: Mapping[str, Array],
    *,
    success: Any = None,
    total_name: str = "total",
) -> tuple[Array, Array]:
    """Correct and wrong answers in each of `rows`, which have no missing values.

    `extras` may hold the ``total`` trials of each row. If it holds weights, they can stand
    for the trials, and one column may then be the share correct.
    """
    total = Column(total_name, extras["total"]) if "total" in extras else None
    proportions = bool(row_weights(extras, rows))
    if not 1 <= len(response) <= 2:
        raise ValueError(
            f"The response has {len(response)} columns. Write 'correct + wrong ~ ...' for "
            "counts, or name one column of answers."
        )
    first = response[0]
    if len(response) == 1 and total is None:
        correct = _single_trials(first, rows, success, proportions)
        return correct, 1 - correct
    if success is not None:
        raise ValueError("success= applies to a column of answers, not to counts; leave it out.")
    correct = check_counts(f"Column {first.name!r}", first.values, rows)
    if total is None:
        wrong = check_counts(f"Column {response[1].name!r}", response[1].values, rows)
        _refuse_mistaken(first.name, response[1].name, correct, wrong)
        return correct, wrong
    if len(response) == 2:
        raise ValueError("Give either 'correct + wrong ~ ...' or total=, not both.")
    wrong = check_counts(f"Column {total.name!r}", total.values, rows) - correct
    if (wrong < 0).any():
        row = int(np.argmax(wrong < 0))
        raise ValueError(
            f"Row {rows[row]} has more correct answers ({first.name!r} is {correct[row]:g}) than "
            f"trials ({total.name!r} is {correct[row] + wrong[row]:g}). Check that row."
        )
    return correct, wrong


def row_weights(extras: Mapping[str, Array], rows: Any) -> list[Array]:
    """The frequency and variance weights among `extras`, checked."""
    weights = {name: values for name, values in extras.items() if name.endswith("_weights")}
    for name, values in weights.items():
        fine = np.isfinite(values) & (values >= 0) if values.dtype.kind in "biuf" else values == -1
        if not fine.all():
            row = int(np.argmin(fine))
            raise ValueError(
                f"{name} is {listing([values[row]])} in row {rows[row]}, but weights are "
                "numbers, 0 or more."
            )
    return list(weights.values())


def no_trials(correct: Array, wrong: Array, extras: Mapping[str, Array]) -> Array:
    """The rows that have no answers, or no weight."""
    weights = row_weights(extras, range(len(correct)))
    return np.any([values == 0 for values in (correct + wrong, *weights)], axis=0)


def _refuse_mistaken(first: str, second: str, correct: Array, wrong: Array) -> None:
    """Catch 'wrong + correct' and 'correct + total', which would put most products at chance."""
    if _SWAPPED_NAMES.fullmatch(f"{first} {second}".casefold()):
        raise ValueError(f"The correct answers come first: write '{second} + {first} ~ ...'.")
    if (wrong < correct).any():
        return
    name = second.casefold()
    named = _TOTAL_NAME.fullmatch(name) and (first.casefold(), name) != ("y", "n")
    level = len(wrong) > 2 and np.ptp(wrong) == 0 < np.ptp(correct)
    if named or (level and not _FAILURE_NAME.search(name)):
        raise ValueError(
            f"{second!r} looks like the total number of trials, but the second response column "
            f"counts wrong answers. Write '{first} ~ ...' with total={second!r}, or, if it does "
            "count wrong answers, name it 'wrong'."
        )


def answer_word(value: Any) -> str:
    """An answer as it is compared: without case, outer spaces or a needless '.0'."""
    return re.sub(r"^(-?\d+)\.0*$", r"\1", str(value).strip().casefold())


def _single_trials(column: Column, rows: Any, success: Any, proportions: bool) -> Array:
    """1 for each success and 0 for each failure."""
    if success is None and getattr(column.values.dtype, "kind", "O") in "biuf":
        numbers = np.asarray(column.values, dtype=float)
        bad = (numbers < 0) | (numbers > 1) if proportions else (numbers != 0) & (numbers != 1)
        if bad.any():
            row = int(np.argmax(bad))
            raise ValueError(
                f"Column {column.name!r} has {numbers[row]:g} in row {rows[row]}, but one response "
                "column holds 0 or 1. For counts write 'correct + wrong ~ ...' or pass total=; "
                "for other codes pass success=."
            )
        return numbers

    codes, answers = pd.factorize(column.values)
    words = [answer_word(answer) for answer in answers]
    successes, failures = SUCCESS_WORDS, FAILURE_WORDS
    if success is not None:
        named = success if isinstance(success, list | tuple | set) else [success]
        successes = frozenset(map(answer_word, named))
        if successes <= SUCCESS_WORDS and set(words) <= SUCCESS_WORDS | FAILURE_WORDS:
            successes = SUCCESS_WORDS
        failures = frozenset(words) - successes
        suspect = len(failures) > 1 or successes.isdisjoint(words)
        if suspect and not (failures <= FAILURE_WORDS or named is success):
            raise ValueError(
                f"With success={success!r}, column {column.name!r} should hold that answer and "
                f"one other, but holds {listing(sorted(set(words)))}. Correct them, or pass a "
                "list of the successes to count all else as wrong."
            )
    for position, word in enumerate(words):
        if word not in successes and word not in failures:
            raise ValueError(
                f"Column {column.name!r} has the unknown answer {listing([answers[position]])} in "
                f"row {rows[int(np.argmax(codes == position))]}. Use correct/incorrect, "
                "right/wrong, yes/no, true/false or 1/0, or name the correct answer with success=."
            )
    return np.array([word in successes for word in words], dtype=float)[codes]
