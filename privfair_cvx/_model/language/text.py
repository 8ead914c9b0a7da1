"""Read terms from the text that declares them. The text is parsed, and never evaluated."""

from __future__ import annotations

import ast
import inspect
import math
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.units import BIT
from privfair_cvx._model.terms.algebra import Combines, Constraint, name_text, named
from privfair_cvx._model.terms.catalog import KINDS
from privfair_cvx._model.terms.shannon import entropy, mutual_information
from privfair_cvx._model.terms.worst_case import maximum, minimum

# What each name stands for: a number, or a text such as a divergence, an axis or a term.
Values = Mapping[str, float | str]

_TERMS: dict[str, Any] = {**KINDS, "entropy": entropy, "mutual_information": mutual_information}
_TERMS |= {"minimum": minimum, "maximum": maximum}
TERMS: dict[str, Callable[..., Any]] = dict(sorted(_TERMS.items()))
CONSTANTS = {"BIT": BIT, "inf": math.inf}
MAX_CHARACTERS = 2_000_000  # Room for a matrix of 100,000 entries, which reads in seconds.

_FUNCTIONS = {"exp": math.exp, "log": math.log, "sqrt": math.sqrt}  # Of numbers only.
_WORST_CASES = {"min": minimum, "minimum": minimum, "max": maximum, "maximum": maximum}
_OPERATORS: dict[type, Callable[[Any, Any], Any]] = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.Pow: math.pow,
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
    ast.Lt: operator.lt,  # A term refuses these two, and says why.
    ast.Gt: operator.gt,
}
_AXIS_ARGUMENTS = ("of", "given", "a", "b")

_QUOTED = r"""(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")"""
_SIGNS = {"^": "**", "≤": "<=", "≥": ">=", "\N{MINUS SIGN}": "-", "×": "*", "·": "*"}
_SIGNS["\N{EN DASH}"] = "-"  # A word processor turns a hyphen between spaces into this.
_SIGNS |= dict.fromkeys("\xa0\u2009\u202f", " ")  # The spaces of a typeset page.
# What Python's parser would misread. A quotation is matched only so that it is passed over.
_NOTATION = re.compile(
    rf"""{_QUOTED} | ['"].*
    | (?<![\w.]) ([IH]) \s* \( ((?:{_QUOTED} | [^()'"])*+) \)
    | [{re.escape("".join(_SIGNS))}]""",
    re.DOTALL | re.VERBOSE,
)
_NAME = re.compile(r"""([^:()\[\]{}'"<>=]+):(.*)""", re.DOTALL)


def read_objective(text: str, numbers: Values | None = None) -> Combines:
    """A term or a weighted sum, such as `I(S;U) - 0.1 * information(Y, divergence=js)`."""
    found = _read(text, numbers or {})
    if not isinstance(found, Combines):
        raise InputError(f"{text[:80]!r} is not a term, such as I(S;U), or a sum of terms.")
    return found


def read_constraint(text: str, numbers: Values | None = None) -> Constraint:
    """A constraint, such as `total_variation(Z) <= 0.03`, perhaps after a name and a colon."""
    name, text = split_name(text)
    found = _read(text, numbers or {})
    if not isinstance(found, Constraint):
        raise InputError(f"{text[:80]!r} is not a constraint, such as total_variation(Z) <= 0.03.")
    return named(found, name)


def split_name(text: str) -> tuple[str | None, str]:
    """The name that a constraint's text begins with, if any, and the rest."""
    parts = _NAME.fullmatch(text)
    return (parts[1].strip() or None, parts[2].strip()) if parts else (None, text)


def syntax_tree(text: str) -> ast.expr:
    """The text as a Python expression, with I(X;Y|U) and H(S|U) spelt out as calls."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"A text of {len(text):,} characters is past the limit of {MAX_CHARACTERS:,}. "
            "State so large a term in Python."
        )
    python = " ".join(_NOTATION.sub(_in_python, text).splitlines()).strip()
    try:
        return ast.parse(python, mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is nested too deep")
        raise InputError(
            f"Cannot read {text[:80]!r} as a term: {reason}. Write it as in I(S;U) - 0.1 * I(Y;U). "
            "An f-information is information(Y, divergence=...), and half a bit is 0.5 * BIT."
        ) from error


def _in_python(found: re.Match[str]) -> str:
    letter, inside = found.groups()
    if letter is None:
        return _SIGNS.get(found[0], found[0])
    # Each piece is a name and the sign after it. The first with no sign is the last.
    pieces = re.findall(rf"""((?:{_QUOTED}|[^,;|'"])*+)([,;|]|\Z)""", inside)
    pieces = pieces[: 1 + [sign for _, sign in pieces].index("")]
    signs = "".join(sign for _, sign in pieces).replace(",", "")
    names = [name.strip() for name, _ in pieces]
    if not all(names) or signs not in {"I": (";", ";|"), "H": ("", "|")}[letter]:
        raise InputError(
            f"Cannot read {found[0][:80]}. Write I(A;B), I(A;B|C), H(A) or H(A|C), where each "
            "variable is an axis, U for the code, or several of them with commas between."
        )
    if any("=" in name and name[0] not in "'\"" for name in names):
        raise InputError(
            f"{found[0][:80]} takes whole variables. For one value or another divergence, write "
            "information(Z, given={S: 1}) or information(Z, divergence=js)."
        )
    listed = "".join(
        (name if name[0] in "'\"" else name_text(name)) + {",": ", ", "": ""}.get(sign, "], [")
        for name, (_, sign) in zip(names, pieces, strict=True)
    )
    return f"{'entropy' if letter == 'H' else 'mutual_information'}([{listed}])"


def _read(text: str, numbers: Values) -> Any:
    try:
        return _value(syntax_tree(text), {**CONSTANTS, **numbers})
    except InputError:
        raise
    except (ArithmeticError, RecursionError, TypeError, ValueError) as error:
        raise InputError(f"Cannot read {text[:80]!r} as a term: {error}.") from error


def _value(node: ast.expr, numbers: Values) -> Any:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return float(number)
        case ast.Name(id=name) if name in numbers:
            value = numbers[name]
            if not isinstance(value, str):
                return value
            # One text may not name another, so that reading ends.
            return _read(value, {k: v for k, v in numbers.items() if not isinstance(v, str)})
        case ast.UnaryOp(op=ast.USub()):
            return -_value(node.operand, numbers)
        case ast.Compare(ops=[ast.Eq()], left=left, comparators=[right]):
            # Only an affine function of the channel makes a constraint of this.
            equation = _side(left, numbers) == _side(right, numbers)
            if isinstance(equation, Constraint):
                return equation
        case ast.Compare(ops=[op], left=left, comparators=[right]) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_side(left, numbers), _side(right, numbers))
        case ast.BinOp(op=op, left=left, right=right) if type(op) in _OPERATORS:
            return _OPERATORS[type(op)](_value(left, numbers), _value(right, numbers))
        case ast.Call(func=ast.Name(id=name), args=[only], keywords=[]) if name in _FUNCTIONS:
            return _FUNCTIONS[name](_value(only, numbers))
        case ast.Call(func=ast.Name(id=name), args=items, keywords=[]) if name in _WORST_CASES:
            return _WORST_CASES[name](*(_side(item, numbers) for item in items))
        case ast.Call(func=ast.Name(id=name)):
            return _term(name, node, numbers)
    if isinstance(node, ast.Compare):
        raise InputError(
            "A constraint takes one <= or >=. Write a range as two constraints, and in place of "
            "== 0 write <= 0."
        )
    raise InputError(
        f"{ast.unparse(node)[:60]!r} is not a term or a number. Combine terms such as "
        "information(S) with +, -, * and /, and limit them with <= or >=."
    )


def _side(node: ast.expr, numbers: Values) -> Any:
    """One side of a comparison, which may be a list of limits."""
    if isinstance(node, ast.List | ast.Tuple):
        return [_side(item, numbers) for item in node.elts]
    return _value(node, numbers)


def _term(name: str, call: ast.Call, numbers: Values) -> Combines:
    if name in ("I", "H"):
        raise InputError(f"{name}(...) takes only variables, as in I(X;Y|U) or H(S|U).")
    if name not in TERMS:
        raise unknown("term", name, [*TERMS, "I", "H"])
    try:
        bound = inspect.signature(TERMS[name]).bind(
            *call.args, **{str(given.arg): given.value for given in call.keywords}
        )
    except TypeError as error:
        raise InputError(f"{ast.unparse(call)[:80]}: {error}.") from error
    texts = {key: value for key, value in numbers.items() if isinstance(value, str)}
    arguments = {
        key: _divergence(node, numbers)
        if key in ("divergence", "function")
        else _argument(node, texts if key in _AXIS_ARGUMENTS else numbers)
        for key, node in bound.arguments.items()
    }
    return TERMS[name](**arguments)


def _divergence(node: ast.expr, numbers: Values) -> Any:
    """A divergence, or a user's function, may be a formula with no quotes around it."""
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name) if isinstance(numbers.get(name), str):
            return numbers[name]
    return ast.unparse(_WithValues(numbers).visit(node))


class _WithValues(ast.NodeTransformer):
    """Puts each name's value in its place."""

    def __init__(self, numbers: Values) -> None:
        self.numbers = numbers

    def visit_Name(self, node: ast.Name) -> ast.expr:
        has_value = node.id in self.numbers and node.id != "t"
        return syntax_tree(str(self.numbers[node.id])) if has_value else node


def _argument(node: ast.expr | None, numbers: Values) -> Any:
    match node:
        case ast.Constant(value=value):
            return value
        case ast.Name(id=name):
            return numbers.get(name, name)
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
            return -number
        case ast.List(elts=items) | ast.Tuple(elts=items):
            return [_argument(item, numbers) for item in items]
        case ast.Dict(keys=keys, values=values):
            pairs = zip(keys, values, strict=True)
            return {_argument(key, {}): _argument(value, numbers) for key, value in pairs}
        case ast.Call() | ast.BinOp() | ast.UnaryOp() if not _names_without_values(node, numbers):
            return _value(node, numbers)
    shown = "**" if node is None else ast.unparse(node)[:60]
    raise InputError(f"{shown!r} cannot be a term's argument. Put a name with signs in quotes.")


def _names_without_values(tree: ast.expr, numbers: Values) -> list[str]:
    return [name for name in names_outside_terms(tree) if name not in numbers]


def names_outside_terms(tree: ast.expr) -> list[str]:
    """The names that stand where a number or a whole term does."""
    calls = [node for node in ast.walk(tree) if isinstance(node, ast.Call)]
    arithmetic = {*_FUNCTIONS, *_WORST_CASES}
    terms = [call for call in calls if getattr(call.func, "id", None) not in arithmetic]
    inside = {node for call in terms for node in ast.walk(call)} | {call.func for call in calls}
    return [n.id for n in ast.walk(tree) if isinstance(n, ast.Name) and n not in inside]
