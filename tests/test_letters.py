from itertools import combinations

import numpy as np
import pytest

from thurstone_glm.inference.letters import compact_letters


def test_overlapping_groups_are_lettered_in_the_order_of_the_levels():
    differing = [("A", "C"), ("D", "A"), ("B", "D")]
    assert compact_letters("ABCD", differing) == {"A": "a", "B": "ab", "C": "bc", "D": "c"}
    assert compact_letters("DCBA", differing) == {"D": "a", "C": "ab", "B": "bc", "A": "c"}
    assert compact_letters("AB", []) == {"A": "a", "B": "a"}


@pytest.mark.parametrize(("count", "share"), [(5, 0.5), (9, 0.2), (12, 0.5), (30, 1), (40, 0.6)])
def test_levels_share_a_letter_exactly_when_they_do_not_differ(count, share):
    rng = np.random.default_rng(count)
    for _ in range(5):
        differing = {pair for pair in combinations(range(count), 2) if rng.random() < share}
        shown = compact_letters(range(count), differing)
        spaced = any(" " in text for text in shown.values())
        letters = {level: set(text.split() if spaced else text) for level, text in shown.items()}
        assert all(letters.values())
        for first, second in combinations(range(count), 2):
            assert letters[first].isdisjoint(letters[second]) == ((first, second) in differing)


def test_letters_do_not_run_out():
    shown = compact_letters(range(60), combinations(range(60), 2))
    assert [shown[i] for i in (25, 26, 52, 59)] == ["z", "A", "a2", "h2"]
