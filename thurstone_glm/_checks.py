"""Checks of arguments, made once at the entrance."""

from collections.abc import Iterable
from difflib import get_close_matches
from numbers import Integral, Real
from typing import Any

import numpy as np

from thurstone_glm._types import Array

_MOST_COUNTED = 1e15  # floats soon stop counting by ones


def listing(values: Iterable[Any], most: int = 8) -> str:
    """Quote the first few values for a message."""
    quoted = [repr(v.item() if isinstance(v, np.generic) else v) for v in values]
    rest = f" and {len(quoted) - most} more" if len(quoted) > most else ""
    return ", ".join(quoted[:most]) + rest


def unknown(kind: str, value: Any, known: Iterable[Any]) -> ValueError:
    """The error for a name that is not among `known`, suggesting the nearest."""
    by_text = {str(name).casefold(): name for name in known}
    nearest = get_close_matches(str(value).casefold(), by_text, n=1)
    hint = f" Did you mean {listing([by_text[nearest[0]]])}?" if nearest else ""
    choices = f" Choose from {listing(by_text.values(), 16)}." if by_text else ""
    return ValueError(f"Unknown {kind} {listing([value])}.{hint}{choices}")


def check_choice(name: str, value: Any, choices: Iterable[str]) -> str:
    """Return the option that `value` names, in any letter case."""
    if isinstance(value, str) and value.casefold() in choices:
        return value.casefold()
    raise unknown(name, value, choices)


def check_probability(name: str, value: Any) -> float:
    """Return `value` if it lies strictly between 0 and 1."""
    if isinstance(value, float | Real) and 0 < float(value) < 1:
        return float(value)
    example = "0.05 for 5%" if name.endswith(("alpha", "beta")) else "0.95 for 95%"
    raise ValueError(f"{name} must be a number between 0 and 1 ({example}), not {value!r}.")


def check_integer(name: str, value: Any, least: int = 1) -> int:
    """Return `value` if it is a whole number of at least `least`."""
    if isinstance(value, Integral) and not isinstance(value, bool) and int(value) >= least:
        return int(value)
    raise ValueError(f"{name} must be a whole number of at least {least}, not {value!r}.")


def check_counts(name: str, values: Any, rows: Any = None) -> Array:
    """Return `values` as floats if all are whole and not negative; `rows` labels them."""
    if type(values) is int and 0 <= values <= _MOST_COUNTED:
        return np.array(float(values))
    try:
        counts = np.asarray(values, dtype=float)
    except (TypeError, ValueError) as error:
        raise ValueError(f"{name} must hold counts: {error}.") from None
    whole = np.rint(counts)
    with np.errstate(invalid="ignore"):
        bad = ~((whole >= 0) & (whole <= _MOST_COUNTED) & (np.abs(counts - whole) < 1e-7))
    if bad.any():
        first = int(np.flatnonzero(bad)[0])
        value = counts.flat[first]
        faults = {
            "negative": value < 0,
            "fractional": value <= _MOST_COUNTED,
            "far too large": value > 0,
        }
        fault = next((name for name, applies in faults.items() if applies), "missing")
        place = ""
        if rows is not None:
            place = f" in row {rows[first]}"
        elif counts.ndim:
            place = f" at position {first}"
        raise ValueError(
            f"{name} has a {fault} count, {value:g}{place}. Counts are whole numbers, "
            "at least 0 and at most 1e15."
        )
    return whole
