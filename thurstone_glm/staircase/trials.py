"""The record of a staircase's trials, and random subsets of it."""

from collections import Counter
from numbers import Integral, Real
from typing import Any

import numpy as np

type Trial = tuple[float, bool]


def check_response(response: Any) -> bool:
    """Whether the response is the positive one."""
    if isinstance(response, np.ndarray | np.generic) and response.size == 1:
        response = response.item()
    if isinstance(response, Real) and response in (1, 0, -1):
        return response == 1
    raise ValueError(f"A response must be True or False, 1 or 0, or +1 or -1, not {response!r}.")


def check_subset(subset: Any) -> int | float | None:
    if subset is None:
        return None
    if isinstance(subset, Integral):
        if subset != 0 and not isinstance(subset, bool):
            return int(subset)
    elif isinstance(subset, Real) and 0 < float(subset) <= 1:
        return float(subset)
    raise ValueError(
        "subset must be a proportion of the trials (0.8), a number of them (20), or minus the "
        f"number to leave out (-3), not {subset!r}."
    )


def subset_size(subset: int | float, trials: int) -> int:
    """How many of the trials a subset keeps."""
    if isinstance(subset, float):
        return max(round(subset * trials), 1)
    return min(subset, trials) if subset > 0 else max(trials + subset, 1)


def draw(tally: Counter[Trial], size: int, rng: np.random.Generator) -> list[tuple[Trial, int]]:
    """Draw trials without replacement, and count those that are alike."""
    counts = rng.multivariate_hypergeometric(list(tally.values()), size).tolist()
    return [(trial, count) for trial, count in zip(tally, counts, strict=True) if count]
