"""The compact letter display of pairwise comparisons."""

from collections.abc import Hashable, Iterable
from string import ascii_letters

import numpy as np

from thurstone_glm._types import Array


def compact_letters(
    levels: Iterable[Hashable], differing_pairs: Iterable[tuple[Hashable, Hashable]]
) -> dict[Hashable, str]:
    """Letters that two levels share exactly when they do not differ.

    Letters are handed out in the order of `levels`: a to z, then A to Z, then a2, b2 and so on.
    Where there are more than 52, spaces separate them.
    """
    position = {level: i for i, level in enumerate(levels)}
    alike = np.ones((len(position), len(position)), dtype=bool)
    for first, second in differing_pairs:
        alike[position[first], position[second]] = alike[position[second], position[first]] = False
    groups = sorted(_covering_groups(alike), key=lambda group: group.tolist())
    letters: list[list[str]] = [[] for _ in position]
    for number, group in enumerate(groups):
        lap, letter = divmod(number, len(ascii_letters))
        for member in group:
            letters[member].append(ascii_letters[letter] + (str(lap + 1) if lap else ""))
    separator = " " if len(groups) > len(ascii_letters) else ""
    return {level: separator.join(letters[i]) for level, i in position.items()}


def _covering_groups(alike: Array) -> list[Array]:
    """Groups of mutually alike levels that hold every alike pair, none of them needless.

    Each group grows greedily from a pair not yet held; listing all the largest groups instead
    can take exponential time.
    """
    shared = np.zeros(alike.shape, dtype=int)
    groups = []
    for first, second in np.argwhere(np.triu(alike)):
        if shared[first, second]:
            continue
        members = np.zeros(len(alike), dtype=bool)
        members[[first, second]] = True
        candidates = alike[first] & alike[second] & ~members
        while candidates.any():
            new_pairs = (shared[members] == 0).sum(axis=0)
            best = np.where(candidates, new_pairs, -1).argmax()
            members[best] = True
            candidates &= alike[best] & ~members
        groups.append(np.flatnonzero(members))
        shared[np.ix_(members, members)] += 1
    needed = []
    for group in groups:
        pairs = np.ix_(group, group)
        if (shared[pairs] > 1).all():
            shared[pairs] -= 1
        else:
            needed.append(group)
    return needed
