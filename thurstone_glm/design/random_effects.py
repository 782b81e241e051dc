"""Split random-effects terms in lme4's syntax off a formula."""

import ast
import re
from collections.abc import Iterator
from tokenize import TokenError
from typing import NamedTuple

from patsy import ModelDesc, PatsyError

from thurstone_glm.design.terms import column_of, quote

_STRING = re.compile(r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'""")
_CLOSING = {"(": ")", "[": "]", "{": "}"}
_EXAMPLE = "as in 'correct ~ product + (1 | judge)'"


class RandomTerm(NamedTuple):
    """Effects that vary over the levels of a group, as in ``(1 + dose | judge)``."""

    effects: str  # a right-hand side, with an intercept unless it says otherwise
    factors: tuple[str, ...]  # the columns whose combinations are the group's levels
    correlated: bool  # false for ``||``, which makes every column independent

    @property
    def group(self) -> str:
        """The group's name: its columns' names joined by colons."""
        return ":".join(self.factors)

    def __str__(self) -> str:
        bar = "|" if self.correlated else "||"
        return f"({self.effects} {bar} {':'.join(map(quote, self.factors))})"


def split_random_terms(formula: str) -> tuple[str, tuple[RandomTerm, ...]]:
    """Separate a formula, or a bare right-hand side, into its fixed part and random terms.

    Examples
    --------
    >>> fixed, terms = split_random_terms("correct ~ dose + (dose || panel/judge)")
    >>> fixed, [str(term) for term in terms]
    ('correct ~ dose', ['(dose || panel)', '(dose || panel:judge)'])
    """
    if not isinstance(formula, str):
        raise ValueError(f"The formula must be text, {_EXAMPLE}, not {formula!r}.")
    response, tilde, right = "", "", formula
    if (position := _outline(formula).find("~")) >= 0:
        response, tilde, right = formula[:position].strip(), " ~ ", formula[position + 1 :]
    if _has_bar(response):
        raise ValueError(f"Random terms belong to the right of '~', {_EXAMPLE}.")
    fixed, terms = _split_sum(right)
    if not terms:
        return formula, ()
    distinct: dict[tuple[frozenset[object], frozenset[str], bool], RandomTerm] = {}
    for term in terms:
        effects = frozenset(_terms(term.effects, str(term)))
        distinct.setdefault((effects, frozenset(term.factors), term.correlated), term)
    return f"{response}{tilde}{fixed or '1'}".strip(), tuple(distinct.values())


def _outline(text: str) -> str:
    """`text` with strings and all that is inside brackets blanked, keeping positions."""
    blanked = _STRING.sub(lambda string: "_" * len(string[0]), text)
    if "'" in blanked or '"' in blanked:
        raise ValueError(f"A quotation mark is never closed in {text!r}.")
    awaited: list[str] = []
    outline = []
    for character in blanked:
        if character in _CLOSING.values() and (not awaited or awaited.pop() != character):
            raise ValueError(f"{character!r} has no opening bracket in {text!r}.")
        outline.append("_" if awaited else character)
        if character in _CLOSING:
            awaited.append(_CLOSING[character])
    if awaited:
        raise ValueError(f"A closing {awaited[-1]!r} is missing in {text!r}.")
    return "".join(outline)


def _has_bar(text: str) -> bool:
    """Whether `text` has a bar of the formula's own, rather than Python's as in ``I(a | b)``."""
    outline = _outline(text)
    groupings = re.finditer(r"(?:^|(?<=[-+*/:~]))\s*\((_*)\)", outline)
    return "|" in outline or any(_has_bar(text[slice(*found.span(1))]) for found in groupings)


def _split_sum(text: str) -> tuple[str, list[RandomTerm]]:
    """The fixed part of a sum of terms, which may be empty, and its random terms."""
    outline = _outline(text)
    if "|" in outline:
        raise ValueError(f"Put each random term of {text.strip()!r} in parentheses, {_EXAMPLE}.")
    fixed: list[str] = []
    terms: list[RandomTerm] = []
    for found in re.finditer(r"([-+\s]*)([^-+]*)", outline):
        sign, summand = found[1], text[slice(*found.span(2))].strip()
        if not _has_bar(summand):
            fixed.append(sign + summand)
        elif "-" in sign or not re.fullmatch(r"\(_*\)\s*", found[2]):
            raise ValueError(
                f"A random term can only be added to the others with '+', {_EXAMPLE}; "
                f"found {(sign + summand).strip()!r}."
            )
        elif "|" in _outline(summand[1:-1]):
            terms += _parse_term(summand)
        else:
            inner, inner_terms = _split_sum(summand[1:-1])
            fixed += [f"{sign}({inner})"] if inner else []
            terms += inner_terms
    return " ".join(part.strip() for part in fixed).strip().removeprefix("+").strip(), terms


def _parse_term(text: str) -> Iterator[RandomTerm]:
    """One term for each group that ``(effects | groups)`` names."""
    inside = text[1:-1]
    bar = re.fullmatch(r"[^|~]*(\|\|?)[^|~]*", _outline(inside))
    if bar is None:
        raise ValueError(f"The random term {text} must have one '|' or '||' and no '~'.")
    effects, groups = inside[: bar.start(1)].strip(), inside[bar.end(1) :].strip()
    if _has_bar(effects) or _has_bar(groups):
        raise ValueError(
            f"{text} has one random term inside another. Write nested groups as (1 | panel/judge)."
        )
    if not effects or not _terms(effects, text):
        raise ValueError(f"{text} has no effect before the bar. A random intercept is (1 | judge).")
    combinations = [factors for factors in _terms(groups, text) if factors]
    if not combinations:
        raise ValueError(f"{text} must name a column of groups after the bar, as in (1 | judge).")
    for factors in combinations:
        columns = dict.fromkeys(_column_name(factor, text) for factor in factors)
        yield RandomTerm(effects, tuple(columns), correlated=bar[1] == "|")


def _terms(side: str, whole: str) -> list[tuple[str, ...]]:
    """The factors of each term that patsy finds in `side`; the intercept has none."""
    try:
        terms = ModelDesc.from_formula(side).rhs_termlist
        factors = [tuple(factor.code for factor in term.factors) for term in terms]
        for code in {code for codes in factors for code in codes}:
            ast.parse(code, mode="eval")
    except (PatsyError, SyntaxError, TokenError, AssertionError) as error:
        # patsy's tokeniser asserts on some stray operators, with no message.
        cause = error.message if isinstance(error, PatsyError) else "invalid syntax"
        raise ValueError(
            f"Cannot read {side!r} in the random term {whole}: {cause}. "
            'Write a column name that has spaces or symbols as Q("my column").'
        ) from None
    return factors


def _column_name(factor: str, whole: str) -> str:
    """The column that ``judge``, ``C(judge)`` or ``Q("the judge")`` stands for."""
    match ast.parse(factor, mode="eval").body:
        case ast.Call(ast.Name("C"), [column, *_]):
            factor = ast.unparse(column)
    if not (name := column_of(factor)):
        raise ValueError(
            f"The groups of {whole} must be columns of the data, and {factor!r} is not one. "
            "Compute it as a column first."
        )
    return name
