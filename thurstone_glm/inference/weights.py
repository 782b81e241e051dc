"""Every way of writing contrasts, read into labelled rows of weights."""

import re
from collections.abc import Mapping, Sequence
from typing import Any, NamedTuple

import numpy as np
import pandas as pd
from patsy import DesignInfo, PatsyError

from thurstone_glm._checks import listing, unknown
from thurstone_glm._types import Array
from thurstone_glm.contrasts import as_contrast

_NUMBER = r"(?:\d+\.?\d*|\.\d+)(?:[eE][-+]?\d+)?"


class Weights(NamedTuple):
    """Hypotheses ``rows @ values == nulls``."""

    labels: list[Any]
    rows: Array
    nulls: Array


def read_weights(contrasts: Any, names: Sequence[Any], kind: str) -> Weights:
    """Read `contrasts` over the things called `names`, which a message calls `kind`."""
    if as_contrast(contrasts) is not None:
        raise ValueError("A contrast class compares the levels of a factor; pass factor=.")
    parts = [_read(label, item, names, kind) for label, item in _items(contrasts, names)]
    if not parts:
        raise ValueError("contrasts is empty; give at least one.")
    return Weights(
        [label for part in parts for label in part.labels],
        np.vstack([part.rows for part in parts]),
        np.concatenate([part.nulls for part in parts]),
    )


def _items(contrasts: Any, names: Sequence[Any]) -> list[tuple[Any, Any]]:
    """The separate contrasts, each with the user's label or None."""
    if isinstance(contrasts, pd.DataFrame):
        labelled = not isinstance(contrasts.index, pd.RangeIndex)
        named = _are_names(contrasts.columns, names)
        return [
            (label if labelled else None, row.dropna() if named else row.to_numpy())
            for label, row in contrasts.iterrows()
        ]
    if isinstance(contrasts, pd.Series):
        named = _are_names(contrasts.index, names)
        return [(contrasts.name, contrasts if named else contrasts.to_numpy())]
    if isinstance(contrasts, Mapping):
        several = any(map(_is_contrast, contrasts.values()))
        return list(contrasts.items()) if several else [(None, contrasts)]
    if isinstance(contrasts, np.ndarray) and contrasts.dtype.kind in "biuf":
        return [(None, contrasts)] if contrasts.size else []
    if isinstance(contrasts, list | tuple | np.ndarray) and all(map(_is_contrast, contrasts)):
        return [(None, item) for item in contrasts]
    return [(None, contrasts)]


def _are_names(labels: pd.Index, names: Sequence[Any]) -> bool:
    """Whether labels are more than pandas' default numbering, which the levels may be too."""
    return not labels.equals(pd.RangeIndex(len(labels))) or set(labels) == set(names)


def _is_contrast(item: Any) -> bool:
    return isinstance(item, str | Mapping) or np.ndim(item) > 0


def _read(label: Any, item: Any, names: Sequence[Any], kind: str) -> Weights:
    if isinstance(item, str):
        rows, nulls = _from_text(item, names, kind)
    else:
        named = isinstance(item, Mapping | pd.Series)
        rows = _by_name(item, names, kind)[None] if named else _by_position(item, names, kind)
        nulls = np.zeros(len(rows))
    if not (fine := np.isfinite(rows).all(axis=1) & rows.any(axis=1)).all():
        shown = item if len(rows) == 1 else rows[fine.argmin()].tolist()
        raise ValueError(f"A contrast needs finite weights that are not all 0, not {shown!r}.")
    labelled = label is not None and len(rows) == 1
    return Weights([label] if labelled else [describe(row, names) for row in rows], rows, nulls)


def _from_text(text: str, names: Sequence[Any], kind: str) -> tuple[Array, Array]:
    texts = [level_text(name) for name in names]
    try:
        if any(re.fullmatch(_NUMBER, name) for name in texts):
            constraint = _among_numbers(text, names, kind)
        else:
            constraint = DesignInfo(texts).linear_constraint(text)
    except PatsyError as error:
        hint = "; for levels, pass factor=" if kind == "coefficient" else ""
        raise ValueError(
            f"Cannot read the contrast {text!r}: {error.message}. "
            f"It may use {listing(names)}{hint}."
        ) from None
    return constraint.coefs, constraint.constants[:, 0]


def _among_numbers(text: str, names: Sequence[Any], kind: str) -> Any:
    """Read a constraint over levels that are numbers, as its weights and constants are too.

    A number is a weight before ``*`` or after ``/``. Alone after ``=`` it is a constant, if the
    left side is a comparison already. Elsewhere on the left it must be a level.
    """
    places = {level_text(name): place for place, name in enumerate(names)}
    numerals = {name: place for name, place in places.items() if re.fullmatch(_NUMBER, name)}
    values = {float(name): place for name, place in numerals.items()}
    words = sorted(places.keys() - numerals, key=len, reverse=True)
    token = "|".join([*(rf"{re.escape(word)}(?![\w.])" for word in words), _NUMBER])
    info = DesignInfo([f"<{place}>" for place in range(len(names))])

    def place_of(typed: str) -> int | None:
        return places[typed] if typed in places else values.get(float(typed))

    def mark(match: re.Match[str]) -> str:
        typed, before, after = match[0], text[: match.start()].rstrip(), text[match.end() :]
        place = place_of(typed)
        if typed not in words:
            factor = re.match(rf"\s*\*\s*({token})?", after)
            weighs = factor and (not factor[1] or place_of(factor[1]) is not None)
            if weighs or before.endswith("/"):
                return typed
            if place is None:
                if before.endswith("*") or "=" in before.rpartition(",")[2]:
                    return typed
                raise unknown(kind, typed, names)
        return f"<{place}>"

    constraints = []
    for constraint in re.sub(rf"(?<![\w.])(?:{token})", mark, text).split(","):
        lone = re.fullmatch(r"([^=]+)=([-+\s]*)<(\d+)>\s*", constraint)
        if lone and (number := level_text(names[int(lone[3])])) in numerals:
            weights = info.linear_constraint(lone[1]).coefs
            if abs(weights.sum()) < 0.02 * np.abs(weights).max():
                constraint = f"{lone[1]}={lone[2]}{number}"
        constraints.append(constraint)
    return info.linear_constraint(constraints)


def _by_name(weights: Any, names: Sequence[Any], kind: str) -> Array:
    positions = {level_text(name): index for index, name in enumerate(names)}
    positions |= {name: index for index, name in enumerate(names)}
    row, seen = np.zeros(len(names)), set()
    for name, weight in weights.items():
        spellings = name, level_text(name), "Intercept" if name == "(Intercept)" else name
        position = next((positions[one] for one in spellings if one in positions), None)
        if position is None:
            hint = " For weights over a factor's levels, pass factor=." * (kind == "coefficient")
            raise ValueError(f"{unknown(kind, name, names)}{hint}")
        if position in seen:
            raise ValueError(f"A contrast weighs {listing([name])} twice; name it once.")
        seen.add(position)
        row[position] = _numbers(weight)
    return row


def _by_position(weights: Any, names: Sequence[Any], kind: str) -> Array:
    rows = np.atleast_2d(_numbers(weights))
    if rows.shape[1:] != (len(names),):
        raise ValueError(
            f"A contrast has {rows[0].size} weights, but needs {len(names)}, one for each {kind} "
            f"in this order: {listing(names)}."
        )
    return rows


def _numbers(weights: Any) -> Array:
    try:
        return np.asarray(weights, dtype=float)
    except TypeError, ValueError:
        raise ValueError(f"A contrast's weights must be numbers, not {weights!r}.") from None


def level_text(level: Any) -> str:
    """A level, or a combination of several factors' levels, as text."""
    return ":".join(map(str, level)) if isinstance(level, tuple) else str(level)


def describe(row: Array, names: Sequence[Any]) -> str:
    """A contrast written out, its positive terms first: ``B - 0.5*A - 0.5*C``."""
    used = row.nonzero()[0]
    weights = sorted(zip(used.tolist(), row[used].tolist(), strict=True), key=lambda w: w[1] < 0)
    terms = [
        (" - " if weight < 0 else " + ")
        + ("" if abs(weight) == 1 else f"{abs(weight):.4g}*")
        + level_text(names[index])
        for index, weight in weights
    ]
    return "".join(terms).removeprefix(" + ").strip()
