"""Read terms from the text that declares them. The text is parsed, and never evaluated."""

from __future__ import annotations

import ast
import inspect
import operator
import re
from collections.abc import Callable, Mapping
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.expressions.functions import FUNCTIONS, call
from privfair_cvx._model.expressions.parser import COMMENT, CONSTANTS, QUOTED, Scope, name_of
from privfair_cvx._model.terms.algebra import Combines, Constraint, name_text, named
from privfair_cvx._model.terms.catalog import KINDS
from privfair_cvx._model.terms.shannon import entropy, mutual_information
from privfair_cvx._model.terms.worst_case import maximum, minimum

# What each name stands for: a number, or a text such as a divergence, an axis or a term.
Values = Mapping[str, float | str]

_TERMS: dict[str, Any] = {**KINDS, "entropy": entropy, "mutual_information": mutual_information}
_TERMS |= {"minimum": minimum, "maximum": maximum}
TERMS: dict[str, Callable[..., Any]] = dict(sorted(_TERMS.items()))

_WORST_CASES = {"min": minimum, "minimum": minimum, "max": maximum, "maximum": maximum}
_COMPARISONS: dict[type, Callable[[Any, Any], Any]] = {
    ast.LtE: operator.le,
    ast.GtE: operator.ge,
    ast.Eq: operator.eq,  # Only an affine function of the channel makes a constraint of this.
    ast.Lt: operator.lt,  # A term refuses these two, and says why.
    ast.Gt: operator.gt,
}
_AXIS_ARGUMENTS = ("of", "given", "a", "b")

# I(...) and H(...). A quotation or a comment is matched only so that it is passed over.
_NOTATION = re.compile(
    rf"""{QUOTED} | ['"].* | {COMMENT} | (?<![\w.]) ([IH]) \s* \( ((?:{QUOTED} | [^()'"])*+) \)""",
    re.DOTALL | re.VERBOSE,
)
# Any lines of comment, a name, a colon, and the rest.
_NAME = re.compile(rf"""(?:\s*{COMMENT}+)*+([^:()\[\]{{}}'"<>=]+):(.*)""", re.DOTALL)


def read_objective(text: str, numbers: Values | None = None) -> Combines:
    """A term or a weighted sum, such as `I(S;U) - 0.1 * information(Y, divergence=js)`."""
    found = _ProgramScope(numbers or {}).read(text)
    if not isinstance(found, Combines):
        raise InputError(f"{text[:80]!r} is not a term, such as I(S;U), or a sum of terms.")
    return found


def read_constraint(text: str, numbers: Values | None = None) -> Constraint:
    """A constraint, such as `total_variation(Z) <= 0.03`, perhaps after a name and a colon."""
    name, text = split_name(text)
    found = _ProgramScope(numbers or {}).read(text)
    if not isinstance(found, Constraint):
        raise InputError(f"{text[:80]!r} is not a constraint, such as total_variation(Z) <= 0.03.")
    return named(found, name)


def split_name(text: str) -> tuple[str | None, str]:
    """The name that a constraint's text begins with, if any, and the rest."""
    parts = _NAME.fullmatch(text)
    return (parts[1].strip() or None, parts[2].strip()) if parts else (None, text)


def syntax_tree(text: str) -> ast.expr:
    """The text as a Python expression, with I(X;Y|U) and H(S|U) spelt out as calls."""
    return _ProgramScope({}).parse(text)


def _in_python(found: re.Match[str]) -> str:
    letter, inside = found.groups()
    if letter is None:
        return found[0]
    # Each piece is a name and the sign after it. The first with no sign is the last.
    pieces = re.findall(rf"""((?:{QUOTED}|[^,;|'"])*+)([,;|]|\Z)""", inside)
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


class _ProgramScope(Scope):
    """The names are the terms, and those that the user has given a value."""

    what = "a term"
    example = (
        "I(S;U) - 0.1 * I(Y;U). An f-information is information(Y, divergence=...), and half a bit "
        "is 0.5 * BIT."
    )

    def __init__(self, values: Values) -> None:
        self._values = values
        self._texts = {name: value for name, value in values.items() if isinstance(value, str)}

    def spell_out(self, text: str) -> str:
        return _NOTATION.sub(_in_python, text)

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Name(id=name) if name in self._texts:
                # One text may not name another, so that reading ends.
                numbers = {k: v for k, v in self._values.items() if k not in self._texts}
                return _ProgramScope(numbers).read(self._texts[name])
            case ast.Name(id=name) if name in self._values:
                return self._values[name]
            case ast.Compare():
                return self._constraint(node)
            case ast.Call(func=ast.Name(id=name), args=items, keywords=[]) if name in _WORST_CASES:
                arguments = [self.value(item) for item in items]
                if any(isinstance(x, Combines) for each in arguments for x in np.ravel(each)):
                    return _WORST_CASES[name](*arguments)
                return call(name, *arguments)
            case ast.Call(func=ast.Name(id=name)) if name not in FUNCTIONS:
                return self._term(name, node)
        return super().value(node)

    def named(self, name: str, arguments: list[Any]) -> Any:
        raise InputError(
            f"{name!r} is not a term or a number. Combine terms such as information(S) with "
            "+, -, * and /, and limit them with <= or >=."
        )

    def _constraint(self, node: ast.Compare) -> Constraint:
        if len(node.ops) == 1 and (compare := _COMPARISONS.get(type(node.ops[0]))):
            found = compare(self.value(node.left), self.value(node.comparators[0]))
            if isinstance(found, Constraint):
                return found
        raise InputError(
            "A constraint takes a term and one <= or >=. Write a range as two constraints, and in "
            "place of == 0 write <= 0."
        )

    def _term(self, name: str, node: ast.Call) -> Combines:
        if name in ("I", "H"):
            raise InputError(f"{name}(...) takes only variables, as in I(X;Y|U) or H(S|U).")
        if name not in TERMS:
            raise unknown("term", name, [*TERMS, "I", "H", *FUNCTIONS])
        try:
            bound = inspect.signature(TERMS[name]).bind(
                *node.args, **{str(given.arg): given.value for given in node.keywords}
            )
        except TypeError as error:
            raise InputError(f"{ast.unparse(node)[:80]}: {error}.") from error
        arguments = {}
        for key, given in bound.arguments.items():
            if key in ("divergence", "function"):
                arguments[key] = self._formula(
                    given, {"expected": "q", "convex": "W"}.get(name, "t")
                )
            else:
                values = self._texts if key in _AXIS_ARGUMENTS else {**CONSTANTS, **self._values}
                arguments[key] = self._argument(given, values)
        return TERMS[name](**arguments)

    def _formula(self, node: ast.expr, letter: str) -> Any:
        """A divergence, or a user's function, may be a formula with no quotes around it."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name) if name in self._texts:
                return self._texts[name]
        return ast.unparse(_WithValues(self._values, letter).visit(node))

    def _argument(self, node: ast.expr | None, values: Values) -> Any:
        """A name with no value stands for itself, as an axis does."""
        match node:
            case ast.Constant(value=value):
                return value
            case ast.Name(id=name):
                return values.get(name, name)
            case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() | float() as number)):
                return -number
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return [self._argument(item, values) for item in items]
            case ast.Dict(keys=keys, values=items):
                pairs = zip(keys, items, strict=True)
                return {self._argument(k, {}): self._argument(item, values) for k, item in pairs}
            case ast.expr() if set(names_outside_terms(node)) <= values.keys():
                return self.value(node)
        shown = "**" if node is None else ast.unparse(node)[:60]
        raise InputError(f"{shown!r} cannot be a term's argument. Put a name with signs in quotes.")


class _WithValues(ast.NodeTransformer):
    """Puts each name's value in its place, but for the function's own variable."""

    def __init__(self, values: Values, letter: str) -> None:
        self.values, self.letter = values, letter

    def visit_Name(self, node: ast.Name) -> ast.expr:
        has_value = node.id in self.values and node.id != self.letter
        return syntax_tree(str(self.values[node.id])) if has_value else node


def names_outside_terms(node: ast.AST) -> list[str]:
    """The names that stand where a number or a whole term does."""
    match node:
        case ast.Name(id=name):
            return [name]
        case ast.Attribute():
            return []
        case ast.Call():
            parts: Any = node.args if name_of(node.func) in FUNCTIONS else []
        case _:
            parts = ast.iter_child_nodes(node)
    return [name for part in parts for name in names_outside_terms(part)]
