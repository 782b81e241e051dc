import numpy as np
import pytest
from patsy import ModelDesc

from thurstone_glm.design.random_effects import RandomTerm, split_random_terms


@pytest.mark.parametrize(
    ("formula", "fixed", "terms"),
    [
        ("y ~ x + (1 | g)", "y ~ x", ["(1 | g)"]),
        ("a + b ~ (1|g)", "a + b ~ 1", ["(1 | g)"]),
        ("y~(1|g)+x-1", "y ~ x -1", ["(1 | g)"]),
        ("y ~ (1|g) - 1 + x", "y ~ - 1 + x", ["(1 | g)"]),
        ("(x || g)", "1", ["(x || g)"]),
        ("0 + c + (0 + x | g) + (1 | h)", "0 + c", ["(0 + x | g)", "(1 | h)"]),
        ("(1 | a/b/c)", "1", ["(1 | a)", "(1 | a:b)", "(1 | a:b:c)"]),
        ("(1 | a/b) + (1 | b:a) + (1 | a)", "1", ["(1 | a)", "(1 | a:b)"]),
        ("(x | g) + (1 + x | g)", "1", ["(x | g)"]),
        ("((1 | g)) + (x + (1 | h))", "(x)", ["(1 | g)", "(1 | h)"]),
        ("y ~ I(a | b) + (I(a | b) | g)", "y ~ I(a | b)", ["(I(a | b) | g)"]),
        ("y ~ (a + b) * c +\n (1 | g)", "y ~ (a + b) * c", ["(1 | g)"]),
        ("Q('a~b') ~ Q('(1|x)') + (1 | g)", "Q('a~b') ~ Q('(1|x)')", ["(1 | g)"]),
        ("(C(c, Tree(('|', [')', 'B']))) | g)", "1", ["(C(c, Tree(('|', [')', 'B']))) | g)"]),
        ("y ~ x  + I(a | b)", "y ~ x  + I(a | b)", []),
    ],
)
def test_splits(formula, fixed, terms):
    found_fixed, found_terms = split_random_terms(formula)
    assert (found_fixed, [str(term) for term in found_terms]) == (fixed, terms)


def test_groups_are_named_after_their_columns():
    _, (term,) = split_random_terms('(1 | Q("the panel"):C(judge))')
    assert term.group == "the panel:judge"


@pytest.mark.parametrize(
    ("formula", "message"),
    [
        ("y ~ x + 1 | g", "in parentheses"),
        ("y ~ x + (1 | g", "is missing"),
        ("y ~ x + 1 | g)", "no opening"),
        ("y ~ (1 | Q('g))", "quotation mark"),
        ("y ~ x * (1 | g)", "only be added"),
        ("y ~ x - (1 | g)", "only be added"),
        ("y ~ (1 | g) (1 | h)", "only be added"),
        ("y ~ (1 | g | h)", "one '|'"),
        ("y ~ (1 | (1 | g))", "inside another"),
        ("y ~ ( | g)", "no effect"),
        ("y ~ (0 | g)", "no effect"),
        ("y ~ (1 | )", "column of groups"),
        ("y ~ (1 | 1)", "column of groups"),
        ("y ~ (x + | g)", "Cannot read"),
        ("y ~ (1 | my judge)", "my column"),
        ("y ~ (1 | I(g // 2))", "must be columns"),
        ("(1 | g) ~ x", "right of"),
        (None, "must be text"),
    ],
)
def test_errors_name_the_cause(formula, message):
    with pytest.raises(ValueError, match=message):
        split_random_terms(formula)


def test_random_formulas_come_apart_into_what_they_were_built_from():
    rng = np.random.default_rng(0)
    effects = ["x", "a:b", "(a + b):x", "I(u | v)", "Q('p | q')", 'C(a, M([[1, -1]], ")"))']
    groups = ["g", "h", "i + j", "it's (k"]
    for _ in range(200):
        fixed = [str(term) for term in rng.permutation(effects)[: rng.integers(4)]]
        random = [
            RandomTerm(str(rng.choice(["1", *effects])), (str(group),), bool(rng.integers(2)))
            for group in rng.permutation(groups)[: rng.integers(1, 4)]
        ]
        plus = rng.choice(["+", " + ", "\t+  "])
        formula = "y ~ " + plus.join(rng.permutation([*fixed, *map(str, random)]))
        found_fixed, found_terms = split_random_terms(formula)
        assert set(found_terms) == set(random)
        assert set(ModelDesc.from_formula(found_fixed).rhs_termlist) == set(
            ModelDesc.from_formula(" + ".join(["1", *fixed])).rhs_termlist
        )


def test_scrambled_formulas_are_read_or_refused_with_a_value_error():
    rng = np.random.default_rng(1)
    tokens = [*"()|+-*/:~[]{},'\"\\#.=01xg \n", "||", "(1|g)", "Q(", "C(", "**", "é", "if"]
    read = 0
    for _ in range(3000):
        parts = ["y", "~", "x", "+", "(", "1", "+", "x", "|", "g", "/", "h", ")"]
        for _ in range(rng.integers(1, 4)):
            position = rng.integers(len(parts))
            parts[position : position + rng.integers(2)] = [rng.choice(tokens)]
        try:
            fixed, terms = split_random_terms("".join(parts))
        except ValueError:
            continue
        read += 1
        assert split_random_terms(fixed) == (fixed, ())
        for term in terms:
            assert term.group
            assert split_random_terms(str(term))[1] == (term,)
    assert read > 100
