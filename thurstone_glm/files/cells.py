"""What the text of a cell means: a blank, a number, an answer or a label."""

import math
import re
import unicodedata
from collections.abc import Iterable
from contextlib import suppress
from itertools import islice

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.design.response import FAILURE_WORDS, SUCCESS_WORDS, answer_word

ANSWER_WORDS = SUCCESS_WORDS | FAILURE_WORDS
MISSING_MARKS = frozenset(
    {"", "na", "n/a", "n.a.", "nan", "<na>", "null", "-", "–", "—", "--", "."}
    | {"#n/a", "#div/0!", "#value!", "#ref!", "#name?", "#num!", "#null!"}
)
_BLOCK = 500  # texts at a time, so that one unusual text slows only its neighbours
_PLAIN = bytes(range(ord(" "), ord("~") + 1))
_INVISIBLE = re.compile("[\x00-\x08\x0e-\x1f\x7f\xad\u200b\u2060\ufeff]")
# Full-width letters and digits, and the typographic minus.
_NARROW = {code: code - 0xFEE0 for code in range(0xFF01, 0xFF5F)} | {0x2212: ord("-")}


def _number(decimal: str, thousands: str) -> re.Pattern[str]:
    whole = rf"\d+|[1-9]\d{{0,2}}(?:[{thousands} '’]\d{{3}})+"
    return re.compile(
        rf"[-+]?(?:(?:{whole})(?:[{decimal}]\d*)?|[{decimal}]\d+)(?:[eE][-+]?\d+)?", re.ASCII
    )


NUMBER = {".": _number(".", ","), ",": _number(",", ".")}
_MEASURE = re.compile(r"(?P<number>[-+]?[0-9]+([.,][0-9]+)?) ?(?P<unit>[^\d .,]\D*)")
_TO_PYTHON = {".": str.maketrans("", "", ", '’"), ",": str.maketrans(",", ".", ". '’")}


def clean(text: str) -> str:
    """Text as it looks: single spaces, one spelling of each accent, nothing invisible."""
    if not (text.isascii() and text.isprintable()):
        text = unicodedata.normalize("NFC", _INVISIBLE.sub("", text)).translate(_NARROW)
    return " ".join(text.split())


def are_clean(texts: Iterable[str]) -> bool:
    """Whether `clean` would change none of these distinct texts, of which the first is blank."""
    joined = f"|{' '.join(texts)} |"
    if "  " in joined:
        return False
    return not joined.encode().translate(None, _PLAIN) or clean(joined) == joined


def name_key(name: str) -> str:
    """A column's name as it is matched: without case, spaces or underscores."""
    return clean(name).casefold().replace(" ", "").replace("_", "")


def is_missing(text: str) -> bool:
    """Whether text is a usual way to write that a number or an answer is missing."""
    return text.casefold() in MISSING_MARKS


def is_number(text: str) -> bool:
    """Whether text is a number under either decimal mark."""
    return bool(NUMBER["."].fullmatch(text) or NUMBER[","].fullmatch(text))


def is_answer(text: str) -> bool:
    """Whether text is a known way to write a correct or a wrong answer."""
    return answer_word(text.replace(",", ".")) in ANSWER_WORDS


def is_data(text: str) -> bool:
    """Whether text is a number or an answer."""
    return is_number(text) or is_answer(text)


def to_number(text: str, decimal: str) -> float:
    """The value of text that matches ``NUMBER[decimal]``."""
    return float(text.translate(_TO_PYTHON[decimal]))


def to_numbers(texts: list[str], decimal: str) -> Array:
    """The value of each text under a decimal mark, or NaN."""
    blocks = (texts[start : start + _BLOCK] for start in range(0, len(texts), _BLOCK))
    return np.concatenate([_block_to_numbers(block, decimal) for block in blocks])


def _block_to_numbers(texts: list[str], decimal: str) -> Array:
    joined = ";".join(texts)
    others = joined.encode().translate(None, f"0123456789+-eE{decimal}".encode())
    # Of texts in these characters, numpy takes just the numbers, and ten times as fast.
    if joined and others == b";" * (len(texts) - 1):
        with suppress(ValueError):
            return np.loadtxt([joined.replace(",", ".")], delimiter=";", ndmin=1)
    fits = NUMBER[decimal].fullmatch
    return np.array([to_number(text, decimal) if fits(text) else np.nan for text in texts])


def decimal_marks(texts: Iterable[str]) -> list[str]:
    """The marks of the first few texts that are numbers under one mark only, as 1,234 is not."""
    marked = (text for text in texts if "." in text or "," in text)
    fitting = ([mark for mark in NUMBER if NUMBER[mark].fullmatch(text)] for text in marked)
    return [*islice((marks[0] for marks in fitting if len(marks) == 1), 100)]


def value_of(text: str) -> float:
    """The value of a label that is a number, taking a lone mark as decimal; otherwise NaN."""
    marks = [mark for mark in NUMBER if NUMBER[mark].fullmatch(text)]
    return to_number(text, marks[-1 if "," in text else 0]) if marks else math.nan


def measure(label: str) -> tuple[float, str]:
    """The value and the unit of a label such as 0.5% or 10 mg; the value of any other is NaN."""
    if found := _MEASURE.fullmatch(label):
        return value_of(found["number"]), found["unit"]
    return value_of(label), ""


def natural_order(label: str) -> tuple[float, list[str | float], str]:
    """A sort key that puts numbers in order before words, P2 before P10, and 0.25% before 0.5%."""
    value, unit = measure(label)
    if not math.isnan(value):
        return math.inf if unit else value, ["", value, unit], label
    parts = re.split(r"([0-9]{1,18})", label)
    return math.inf, [*(int(part) if at % 2 else part for at, part in enumerate(parts))], label
