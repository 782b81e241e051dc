"""A table of ordered answers, as counts."""

import re
from collections.abc import Mapping, Sequence
from typing import Any

import numpy as np
import pandas as pd

from thurstone_glm._checks import check_counts, listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.design.response import FAILURE_WORDS, SUCCESS_WORDS, Column, answer_word
from thurstone_glm.models.ordinal.rules import Rule

_MOST_CATEGORIES = 200
_SAME_DIFFERENT = {"same": 0, "s": 0, "different": 1, "diff": 1, "d": 1}
_NEITHER = {"no difference", "no preference", "none", "neither", "equal", "tie"}
_PREFERENCES = {"a": 0, "prefer a": 0, "b": 2, "prefer b": 2} | dict.fromkeys(_NEITHER, 1)
_NO_YES = dict.fromkeys(FAILURE_WORDS - {"incorrect", "wrong"}, 0) | dict.fromkeys(
    SUCCESS_WORDS - {"correct", "right"}, 1
)


def answer_counts(
    rule: Rule, response: Sequence[Column], rows: pd.Index, categories: Any
) -> tuple[Array, list[Any]]:
    """Each row's count of each answer, and the answers' names, lowest first."""
    if len(response) == 1:
        codes, names = _ordered_codes(rule, response[0], rows, categories)
        counts = np.eye(len(names)).take(codes, axis=0)
    elif categories is not None:
        raise ValueError("categories= applies to one column of answers; leave it out for counts.")
    else:
        names = [column.name for column in response]
        counts = np.column_stack([check_counts(f"Column {n!r}", v, rows) for n, v in response])
        if rule.folded and len(names) == 2 and _says_same(names[1]) and not _says_same(names[0]):
            raise ValueError(f"Put the 'same' answers first: '{names[1]} + {names[0]} ~ ...'.")
    return counts, names


def counts_in_order(rule: Rule, name: str, counts: Any) -> list[float]:
    """One sample's counts, lowest answer first; pandas lists them by frequency or by alphabet."""
    values = check_counts(name, counts)
    if not isinstance(counts, pd.Series):
        return values.tolist()
    index, words = counts.index, [answer_word(answer) for answer in counts.index]
    places = _PREFERENCES if rule.mirrored else _SAME_DIFFERENT if rule.folded else _NO_YES
    if sorted(places.get(word, -1) for word in words) == list(range(len(words))):
        return values[np.argsort([places[word] for word in words])].tolist()
    ordered = index.dtype.kind in "biuf" or getattr(index.dtype, "ordered", False)
    tallied = (index.name or counts.name == "count") and not re.search(r"\d", "".join(words))
    if ordered and not index.is_monotonic_increasing:
        fault, remedy = "is not in the order of its answers", "sort_index()"
    elif rule.mirrored and _NEITHER.intersection(words[::2]):
        fault, remedy = "lacks 'no difference' in the middle", "reindex([first, neither, second])"
    elif tallied and not ordered and index.is_monotonic_increasing:
        fault, remedy = "lists its answers by alphabet", "reindex([lowest, ..., highest])"
    else:
        return values.tolist()
    raise ValueError(
        f"{name} {fault} ({listing(index)}). Pass {name}.{remedy}, or {name}.to_numpy() to keep "
        "this order."
    )


def _says_same(name: str) -> bool:
    return "same" in name.casefold() and "diff" not in name.casefold()


def _ordered_codes(
    rule: Rule, column: Column, rows: pd.Index, categories: Any
) -> tuple[Array, list[Any]]:
    codes, distinct = pd.factorize(column.values)
    seen = distinct.tolist()
    words = [answer_word(answer) for answer in seen]
    if categories is None:
        categories, places = _usual_order(rule, column, seen, words)
    else:
        categories = list(categories)
        places = {answer_word(name): place for place, name in enumerate(categories)}
        if len(places) < len(categories):
            raise ValueError(f"categories names an answer twice: {listing(categories)}.")
    if len(categories) > _MOST_CATEGORIES:
        raise ValueError(
            f"Column {column.name!r} has {len(categories)} different answers, and each needs a "
            "threshold. Group them into a few ordered categories, as with pandas.cut."
        )
    for code, word in enumerate(words):
        if word not in places:
            place = f"in row {rows[int(np.argmax(codes == code))]} of column {column.name!r}:"
            raise unknown(f"answer {place}", seen[code], categories)
    return np.array([places[word] for word in words])[codes], categories


def _usual_order(
    rule: Rule, column: Column, seen: list[Any], words: list[str]
) -> tuple[list[Any], Mapping[str, int]]:
    """The order of numbers, or of words that have only one."""
    if rule.folded and set(words) <= _SAME_DIFFERENT.keys():
        return ["same", "different"], _SAME_DIFFERENT
    if rule.mirrored and set(words) <= _PREFERENCES.keys():
        return ["prefer A", "no difference", "prefer B"], _PREFERENCES
    binary = not rule.mirrored and set(words) <= _NO_YES.keys()
    if binary and re.search("correct|right", column.name, re.IGNORECASE):
        raise ValueError(
            f"Column {column.name!r} seems to say whether each answer was correct, but the "
            "response is the answer itself. Give that, or confirm the order with categories=."
        )
    if binary and rule.folded and _says_same(column.name):
        return ["same", "different"], {word: 1 - place for word, place in _NO_YES.items()}
    if binary and not rule.folded:
        return ["no", "yes"], _NO_YES
    numbers = pd.to_numeric(np.asarray(seen), errors="coerce")
    if np.asarray(seen).dtype.kind in "mM" or np.isnan(numbers).any():
        raise ValueError(
            f"The answers in column {column.name!r} ({listing(seen)}) have no known order. "
            "List them with categories=, lowest first."
        )
    order = sorted(set(numbers.tolist()))
    if binary:
        return ["same", "different"], _NO_YES
    if rule.mirrored and -1 in order and set(order) <= {-1, 0, 1}:
        order = [-1, 0, 1]
    return order, dict(zip(words, np.searchsorted(order, numbers).tolist(), strict=True))
