"""Reading a formula: its sides, and the columns and other names that it uses."""

import ast
import keyword
import sys
from collections.abc import Collection, Container, Iterable, Mapping
from functools import lru_cache
from typing import Any

import numpy as np
import patsy
import patsy.builtins
from patsy.parse_formula import parse_formula

from thurstone_glm import contrasts
from thurstone_glm._checks import unknown
from thurstone_glm.design.columns import workable

# These work in any formula, whatever the caller has imported.
_STANDARD_NAMES = {"np": np, "tg": contrasts, "thurstone_glm": contrasts}
_INSTEAD_OF_R = {
    "cbind": "'correct + wrong ~ ...', or 'correct ~ ...' with total=",
    "factor": "C(x)",
    "relevel": "C(x, Treatment('level'))",
    "offset": "the argument offset=",
    "poly": "x + I(x**2), or C(x, tg.Polynomial)",
    **{name: f"np.{name}(x)" for name in ("log", "log2", "log10", "exp", "sqrt")},
}


def caller_names(depth: int = 0) -> dict[str, Any]:
    """The names in sight of whoever called the function that calls this, `depth` further up."""
    frame = sys._getframe(depth + 2)
    return {**frame.f_globals, **frame.f_locals}


def parse(formula: str) -> patsy.ModelDesc:
    """patsy's reading of a formula or of a right-hand side."""
    if not isinstance(formula, str):
        raise ValueError(
            f'A formula is text, such as "correct + wrong ~ product", not {type(formula).__name__}.'
        )
    return _parse(formula)


@lru_cache(maxsize=256)
def _parse(formula: str) -> patsy.ModelDesc:
    try:
        tree = parse_formula(formula)
        sides = patsy.ModelDesc.from_formula(tree)
    except (patsy.PatsyError, SyntaxError) as error:
        cause = getattr(error, "message", error)
        raise ValueError(f"Cannot read the formula {formula!r}: {cause}.") from None
    if len(tree.args) == 2 and not _is_sum(tree.args[0]):
        # patsy would read correct / total as two columns, just as it reads correct + wrong.
        raise ValueError(
            f"The response of {formula!r} may only list columns with +. Write 'correct + wrong "
            "~ ...', or 'correct ~ ...' with total=; put any arithmetic inside I()."
        )
    return sides


def _is_sum(node: Any) -> bool:
    return node.type == "PYTHON_EXPR" or (node.type == "+" and all(map(_is_sum, node.args)))


def factor_codes(terms: Iterable[patsy.Term]) -> list[str]:
    """The Python expressions in these terms, each once."""
    return list(dict.fromkeys(factor.code for term in terms for factor in term.factors))


def quote(column: str) -> str:
    """A column's name as a formula must spell it."""
    plain = column.isascii() and column.isidentifier() and column not in vars(patsy.builtins)
    return column if plain and not keyword.iskeyword(column) else f"Q({column!r})"


@lru_cache(maxsize=1024)
def _tree(code: str) -> ast.expr:
    try:
        return ast.parse(code.strip(), mode="eval").body
    except SyntaxError:
        raise ValueError(
            f"Cannot read {code!r} in the formula. Write a column name with spaces or "
            f"punctuation as Q({code!r})."
        ) from None


def _name(node: ast.AST) -> str | None:
    """The name that a node stands for, plainly or as Q("name")."""
    match node:
        case ast.Name(id=name):
            return name
        case ast.Call(func=ast.Name(id="Q"), args=[ast.Constant(value=str(name))]):
            return name
    return None


@lru_cache(maxsize=1024)
def _names(node: ast.AST) -> tuple[str, ...]:
    return tuple(dict.fromkeys(name for part in ast.walk(node) if (name := _name(part))))


def column_of(code: str) -> str | None:
    """The column that an expression merely names, if it does."""
    return _name(_tree(code))


def is_plain(code: str) -> bool:
    """Whether an expression merely names a column, or codes one with ``C``."""
    match _tree(code):
        case ast.Call(func=ast.Name(id="C"), args=[first, *_]):
            return _name(first) is not None
    return column_of(code) is not None


def variables_in(code: str, constants: Container[str] = ()) -> list[str]:
    """The names in an expression that may be columns: not functions, modules or `constants`."""
    return [name for name in _operands(code) if name not in constants] or list(_operands(code))


@lru_cache(maxsize=1024)
def _operands(code: str) -> tuple[str, ...]:
    tree = _tree(code)
    if isinstance(tree, ast.BinOp) and isinstance(tree.op, ast.BitOr):
        raise ValueError(f"({code}) is a random effect, which only tg.glmm can fit.")
    called = {id(part.func) for part in ast.walk(tree) if isinstance(part, ast.Call)}
    names = (_name(part) for part in ast.walk(tree) if id(part) not in called)
    return tuple(dict.fromkeys(name for name in names if name is not None))


def columns_in(code: str, columns: Collection[Any]) -> list[str]:
    """The columns that an expression uses. It must use one."""
    if used := [name for name in _operands(code) if name in columns]:
        return used
    raise unknown("column", [*variables_in(code, _STANDARD_NAMES), code][0], columns)


def other_names(
    codes: Iterable[str], columns: Container[Any], names: Mapping[str, Any]
) -> dict[str, Any]:
    """The functions and constants that the expressions need, looked up in `names`."""
    found = {}
    for code in codes:
        for name in _names(_tree(code)):
            if name in columns:
                continue
            # A caller's variable called C or I is never meant to hide patsy's.
            if name in names and name not in ("C", "I", "Q"):
                found[name] = names[name]
            elif name in _STANDARD_NAMES:
                found[name] = _STANDARD_NAMES[name]
    return found


def refuse_r_functions(codes: Iterable[str], names: Mapping[str, Any]) -> None:
    """Say what to write for a function that only R has."""
    for code in codes:
        for name in _names(_tree(code)):
            called = name not in _operands(code)
            if called and name in _INSTEAD_OF_R and not callable(names.get(name)):
                raise ValueError(f"Formulas have no function {name}; use {_INSTEAD_OF_R[name]}.")


def evaluate(code: str, variables: Mapping[str, Any], names: Mapping[str, Any]) -> Any:
    """The value of one expression."""
    if (column := column_of(code)) is not None:
        return variables[column]
    try:
        columns = {name: workable(variables[name], code) for name in columns_in(code, variables)}
        return patsy.EvalEnvironment([columns, names, vars(patsy.builtins)]).eval(code)
    except Exception as error:
        raise ValueError(f"Cannot evaluate {code!r} in the formula: {error}.") from error


def is_rowwise(code: str, columns: Container[Any]) -> bool:
    """Whether an expression's value in a row surely depends on that row alone."""

    def constant(node: ast.AST) -> bool:
        return not any(name in columns for name in _names(node))

    def rowwise(node: ast.AST) -> bool:
        if _name(node) is not None or constant(node):
            return True
        match node:
            case ast.BinOp() | ast.UnaryOp() | ast.Compare():
                return all(map(rowwise, ast.iter_child_nodes(node)))
            case ast.Call(func=ast.Name(id="C" | "I"), args=[first, *rest], keywords=keywords):
                return rowwise(first) and all(map(constant, [*rest, *keywords]))
            case ast.Call(func=ast.Attribute(value=ast.Name(id="np"), attr=function), args=args):
                return isinstance(getattr(np, function, None), np.ufunc) and all(map(rowwise, args))
        return False

    return rowwise(_tree(code))
