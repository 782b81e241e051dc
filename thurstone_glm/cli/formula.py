"""A formula as typed at the command line, where columns need no quoting."""

import ast
import keyword
import re
import unicodedata
from typing import NamedTuple

from thurstone_glm.design import terms
from thurstone_glm.design.random_effects import split_random_terms
from thurstone_glm.files.sheet import Sheet

_STRING = r""""(?:[^"\\]|\\.)*"|'(?:[^'\\]|\\.)*'"""


class Formula(NamedTuple):
    """A formula, and the columns that it uses under the names that it gives them."""

    text: str
    response: list[str]
    predictors: list[str]
    factors: list[str]  # the predictors in a plain C(), and the groups of random terms
    coded: list[str]  # the predictors in any C()
    computed: list[str]  # those in any other expression, or in a C() with arguments
    groups: list[tuple[str, ...]]  # the columns of each random term's group


def read_formula(typed: str, sheet: Sheet, made: list[str]) -> Formula:
    """Read a formula over the sheet's columns and those that will be `made` from them."""
    text, names = _respell(typed, sheet)
    fixed, random = split_random_terms(text)
    sides = terms.parse(fixed)
    if not sides.lhs_termlist:
        raise ValueError(
            f"The formula {typed!r} has no response. Write it as 'correct + wrong ~ product'."
        )
    known = [*(name for name in names if sheet.find(name)), *made, *sheet.names]
    left, right = terms.factor_codes(sides.lhs_termlist), terms.factor_codes(sides.rhs_termlist)
    right += [
        c for term in random for c in terms.factor_codes(terms.parse(term.effects).rhs_termlist)
    ]
    uses = {code: terms.columns_in(code, known) for code in right}
    grouping = [name for term in random for name in term.factors]
    # A response that is made from other columns may have any name.
    response = [
        name
        for code in left
        for name in terms.columns_in(code, [*known, terms.column_of(code) or ""])
    ]
    coded = [code for code in right if code.startswith("C(")]
    plain = [code for code in coded if terms.column_of(f"({code[2:]}") is not None]
    return Formula(
        text,
        list(dict.fromkeys(response)),
        list(dict.fromkeys([*(name for used in uses.values() for name in used), *grouping])),
        [*(uses[code][0] for code in plain), *grouping],
        [name for code in coded for name in uses[code]],
        [
            n
            for code in right
            if code not in plain and not terms.column_of(code)
            for n in uses[code]
        ],
        [term.factors for term in random],
    )


def _respell(typed: str, sheet: Sheet) -> tuple[str, list[str]]:
    """The formula with awkward columns' names quoted, and everything in it that may be a name."""
    awkward = [
        name for name in sheet.names if not name.isidentifier() and re.search(r"[^\W\d]", name)
    ]
    spelled = (r"[\s_]+".join(map(re.escape, name.split())) for name in awkward)
    token = re.compile(
        rf"\bQ\(\s*(?P<q>{_STRING})\s*\)|`(?P<ticked>[^`]+)`|(?<![\w.])(?P<bare>"
        + "|".join([*sorted(spelled, key=len, reverse=True), r"[^\W\d]\w*(?![.(\w])"])
        + rf")(?!\w)|{_STRING}",
        re.IGNORECASE,
    )
    names: list[str] = []

    def respell(match: re.Match[str]) -> str:
        name = ast.literal_eval(match["q"]) if match["q"] else match["ticked"] or match["bare"]
        if name is None or (match["bare"] and not sheet.find(name)):
            return match[0]
        if re.match(r"\s*=[^=]", typed[match.end() :]) or (
            keyword.iskeyword(name) and name not in sheet.names
        ):
            return match[0]
        names.append(name)
        return terms.quote(name)

    typed = unicodedata.normalize("NFC", typed)
    try:
        return token.sub(respell, typed), names
    except SyntaxError as error:
        raise ValueError(f"Cannot read the formula {typed!r}: {error.msg}.") from None
