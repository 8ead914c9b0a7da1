"""The one parser. Text is read as a Python expression, and is never evaluated by Python.

Numbers, operators and functions are spelt alike everywhere. A `Scope` adds its own names: the terms
in a program, the ratio t in a divergence, or the vector in `expected` and `convex`.
"""

from __future__ import annotations

import ast
import math
import operator
import re
from collections.abc import Callable
from functools import partial
from typing import Any

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.units import BIT
from privfair_cvx._model.expressions.functions import FUNCTIONS, call, stack

CONSTANTS = {"BIT": BIT, "e": math.e, "pi": math.pi, "inf": math.inf}
MODULES = ("cp", "np", "numpy", "math")  # Any of these may stand before a name.
MAX_CHARACTERS = 2_000_000  # Room for a matrix of 100,000 entries, which reads in seconds.

QUOTED = r"""(?:'(?:\\.|[^'\\])*+'|"(?:\\.|[^"\\])*+")"""
COMMENT = r"\#[^\n\r]*"
_SIGNS = {"^": "**", "≤": "<=", "≥": ">=", "×": "*", "·": "*", "⋅": "*", "÷": "/"}
_SIGNS |= dict.fromkeys("\N{MINUS SIGN}\N{EN DASH}", "-")  # A word processor makes a hyphen a dash.
_SIGNS |= dict.fromkeys("\xa0\u2009\u202f", " ")  # The spaces of a typeset page.
_LOWERED = str.maketrans("⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "-0123456789")
# What Python's parser would misread. A quotation is matched only so that it is passed over.
_TYPESET = re.compile(
    rf"""{QUOTED} | ['"].* | (?P<comment> {COMMENT})
    | (?P<exponent> ⁻?[⁰¹²³⁴⁵⁶⁷⁸⁹]+) (?P<more> \s* (?: \^ | \*\* | [⁻⁰¹²³⁴⁵⁶⁷⁸⁹]))?
    | [{re.escape("".join(_SIGNS))}]""",
    re.DOTALL | re.VERBOSE,
)
_OPERATORS: dict[type, Callable[..., Any]] = {
    ast.UAdd: lambda x: x,
    ast.USub: operator.neg,
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: partial(call, "multiply"),
    ast.Div: operator.truediv,
    ast.Pow: partial(call, "power"),
    ast.MatMult: operator.matmul,
}


class Scope:
    """The arithmetic that every text shares. A subclass adds names, and other forms of node.

    Attributes:
        what: What the text is meant to be, as errors call it.
        example: How to write one.
        max_parts: The limit on its size.
    """

    what: str
    example: str
    max_parts: float = math.inf

    def parse(self, text: str) -> ast.expr:
        if len(text) > MAX_CHARACTERS:
            raise InputError(
                f"A text of {len(text):,} characters is past the limit of {MAX_CHARACTERS:,}. "
                f"State {self.what} of that size in Python."
            )
        python = _TYPESET.sub(_in_python, self.spell_out("\n".join(text.splitlines())))
        try:
            root = ast.parse(python.replace("\n", " ").strip(), mode="eval").body
        except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
            reason = getattr(error, "msg", f"it is past the limit of how deep {self.what} may nest")
            raise InputError(
                f"Cannot read {text[:80]!r} as {self.what}: {reason}. Write it as in {self.example}"
            ) from error
        if sum(isinstance(node, ast.expr) for node in ast.walk(root)) > self.max_parts:
            raise InputError(f"{text[:60]!r}... is past the limit of {self.max_parts:,} parts.")
        return root

    def spell_out(self, text: str) -> str:
        """The text, with any notation of the scope's own written as Python."""
        return text

    def read(self, text: str) -> Any:
        """What the text stands for."""
        try:
            return self.finished(self.value(self.parse(text)))
        except InputError:
            raise
        except (ArithmeticError, LookupError, RecursionError, TypeError, ValueError) as error:
            raise InputError(f"Cannot read {text[:80]!r} as {self.what}: {error}.") from error

    def finished(self, value: Any) -> Any:
        """The value of a whole text, in the form that the caller needs."""
        return value

    def value(self, node: ast.expr) -> Any:
        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return float(number)
            case ast.UnaryOp(op=op, operand=x) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(x))
            case ast.BinOp(op=op, left=x, right=y) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](self.value(x), self.value(y))
            case ast.List(elts=items) | ast.Tuple(elts=items):
                return stack([self.value(item) for item in items])
            case ast.Call(func=function, args=items, keywords=[]) if name := name_of(function):
                arguments = [self.value(item) for item in items]
                return call(name, *arguments) if name in FUNCTIONS else self.named(name, arguments)
        if name := name_of(node):
            return CONSTANTS[name] if name in CONSTANTS else self.named(name, [])
        raise InputError(
            f"{ast.unparse(node)[:60]!r} cannot be part of {self.what}. Write it as in "
            f"{self.example}"
        )

    def named(self, name: str, arguments: list[Any]) -> Any:
        """What one of the scope's own names stands for, with the arguments that follow it."""
        raise unknown(f"name in {self.what}:", name, [*FUNCTIONS, *CONSTANTS])


def name_of(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in MODULES:
            return name
    return None


def _in_python(found: re.Match[str]) -> str:
    if found["more"]:
        raise InputError(f"{found[0]!r} is a power of a power. Put the first in brackets.")
    if found["exponent"]:
        return f"**({int(found['exponent'].translate(_LOWERED))})"
    return "" if found["comment"] else _SIGNS.get(found[0], found[0])
