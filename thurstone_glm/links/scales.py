"""The three scales of an effect: pc, pd and d′."""

from itertools import permutations
from typing import Any

import numpy as np

from thurstone_glm._types import Array
from thurstone_glm.links.base import Task


def one_scale(**given: Any) -> tuple[str, Any]:
    """The name and value of the one argument that is not None."""
    named = [(name, value) for name, value in given.items() if value is not None]
    if len(named) != 1:
        raise ValueError(f"Give exactly one of {', '.join(f'{name}=' for name in given)}.")
    return named[0]


def check_aligned(*arguments: Any) -> None:
    """Refuse Series and DataFrames whose labels would pair them otherwise than their positions."""
    labelled = [values for values in arguments if hasattr(type(values), "iloc")]
    for first, second in permutations(labelled, 2):
        # Arrays broadcast from their last axes, so a Series meets a DataFrame's columns.
        pairs = list(zip(first.axes[::-1], second.axes[::-1], strict=False))
        if first.ndim > second.ndim and first.index.equals(second.index):
            misplaced = not first.columns.equals(second.index)
        else:
            misplaced = any(not a.equals(b) and set(a) == set(b) for a, b in pairs)
        if misplaced:
            raise ValueError(
                "The arguments are paired by position, and their labels say otherwise. Put the "
                "Series in the same order, or beside a DataFrame, use series.to_frame()."
            )


def check_effect(curve: Task, name: str, value: Any, missing: bool = False) -> Array:
    """Return `value` as floats if it is possible on the scale that `name` begins with."""
    try:
        values: Any = np.asarray(value, dtype=float)[()]
    except TypeError, ValueError:
        raise ValueError(f"{name} must be a number or an array of them, not {value!r}.") from None
    if name.startswith("dprime"):
        low, high = -np.inf if curve.signed else 0.0, np.inf
    elif name.startswith("pd"):
        low, high = -curve.chance / (1 - curve.chance) if curve.signed else 0.0, 1.0
    else:
        low, high = 0.0, 1.0
    # The slack admits a limit that was itself computed with rounding.
    possible = (values >= low - 1e-12) & (values <= high)
    if missing:
        possible |= np.isnan(values)
    if np.count_nonzero(possible) < values.size:
        first = np.extract(~possible, values)[0]
        hint = " Give a proportion, not a percentage." if first > high else ""
        raise ValueError(
            f"{name} must lie between {low:.4g} and {high:g} for the {curve.name} protocol, "
            f"not {first:g}.{hint}"
        )
    return np.maximum(values, low)


def to_pc(curve: Task, name: str, values: Array) -> Array:
    """The probability of a correct answer, from checked values on the scale `name`."""
    if name.startswith("dprime"):
        return curve.inverse(values)
    if name.startswith("pd"):
        return np.maximum(curve.chance + (1 - curve.chance) * values, 0.0)
    return values


def effect_pc(curve: Task, **given: Any) -> Array:
    """The pc that the one given argument (``dprime``, ``pd0``, …) states."""
    if all(value is None for value in given.values()):
        raise ValueError(
            "Give the true difference that you expect, as exactly one of dprime=, pd= and pc=. "
            "To plan for similarity it may be dprime=0."
        )
    name, value = one_scale(**given)
    pc = to_pc(curve, name, check_effect(curve, name, value))
    # 1 − 2/3 means chance too.
    pc = np.where(np.abs(pc - curve.chance) < 1e-15, curve.chance, pc)
    if not curve.signed and (pc < curve.chance).any():
        raise ValueError(
            f"{name} must be at least chance, {curve.guessing}, for the {curve.name} protocol, "
            f"not {pc.min():g}."
        )
    return pc


def limit_pc(curve: Task, **given: Any) -> Array:
    """The pc of the limit (``dprime0``, ``pd0`` or ``pc0``), which is chance if none is given."""
    if all(value is None for value in given.values()):
        return np.array(curve.chance)
    pc0 = effect_pc(curve, **given)
    if ((pc0 <= 0) | (pc0 >= 1)).any():
        raise ValueError("The limit (dprime0, pd0 or pc0) must give a pc between 0 and 1.")
    return pc0
