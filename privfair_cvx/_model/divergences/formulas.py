"""A function of t as a tree of listed atoms, and as the text that declares it.

A tree is `"t"`, a float, or a tuple of an atom's name and its arguments. `ATOMS` spells out each
atom's arguments: "f" for a tree, "c" for a number, and "+" for any number of further trees.
`("inverse_ratio", g)` is t·g(1/t). Text is parsed, and never evaluated.
"""

from __future__ import annotations

import ast
import math
from collections.abc import Callable, Iterator
from typing import Any

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.divergences.jets import is_even, value_at

Tree = Any
Lookup = Callable[[str, float | None], Tree | None]

ATOMS = {
    "add": "ff+",
    "scale": "cf",
    "multiply": "ff",
    "power": "fc",
    "exp": "f",
    "log": "f",
    "entr": "f",
    "abs": "f",
    "maximum": "ff+",
    "minimum": "ff+",
    "huber": "fc",
    "rel_entr": "ff",
    "quad_over_lin": "ff",
    "inverse_ratio": "f",
}
MAX_CHARACTERS, MAX_WRITTEN = 4_000, 200  # The limits on text: its length, and its parts.
MAX_NODES, MAX_DEPTH = 1_000, 50  # The limits on a tree, which are also the verifier's.

_CONSTANTS = {"e": math.e, "pi": math.pi}
_MODULES = ("cp", "np", "numpy", "math")  # Any of these may stand before a function's name.
_TYPESET = str.maketrans(
    {"^": "**", "−": "-", "–": "-", "×": "*", "·": "*", "⋅": "*", "÷": "/", "²": "**2", "³": "**3"}
)


def is_atom(tree: Tree, name: str) -> bool:
    return isinstance(tree, tuple) and tree[0] == name


def subtrees(tree: Tree) -> Iterator[Tree]:
    """Every atom of the tree, with its arguments."""
    if isinstance(tree, tuple):
        yield tree
        for part in tree[1:]:
            yield from subtrees(part)


def is_listed(tree: Tree) -> bool:
    """Whether the tree has only listed atoms, so that a file can hold it."""
    return all(part[0] != "unlisted" for part in subtrees(tree))


def require_small(tree: Tree) -> Tree:
    """The tree, once it is within the limits. A part that it holds twice counts twice."""
    level, count = [tree], 1
    for _ in range(MAX_DEPTH):
        level = [part for node in level if isinstance(node, tuple | list) for part in node[1:]]
        if (count := count + len(level)) > MAX_NODES:
            raise InputError(f"Written out in full, f is past the limit of {MAX_NODES:,} parts.")
        if not level:
            return tree
    raise InputError(f"f is nested past the limit of {MAX_DEPTH} deep.")


def add(*parts: Tree) -> Tree:
    """The sum, flattened, with its constants gathered at the end."""
    flat = [item for part in parts for item in (part[1:] if is_atom(part, "add") else [part])]
    constant = float(sum(item for item in flat if isinstance(item, float)))
    kept = [item for item in flat if not isinstance(item, float)]
    kept += [constant] if constant or not kept else []
    return kept[0] if len(kept) == 1 else ("add", *kept)


def scale(factor: float, tree: Tree) -> Tree:
    if isinstance(tree, float) or factor == 0:
        return factor * tree if factor else 0.0
    if is_atom(tree, "scale"):
        return scale(factor * tree[1], tree[2])
    return tree if factor == 1 else ("scale", factor, tree)


def subtract(left: Tree, right: Tree) -> Tree:
    return add(left, scale(-1.0, right))


def _factor_out(tree: Tree) -> tuple[float, Tree]:
    """A number and a tree whose product is this tree."""
    if isinstance(tree, float):
        return tree, 1.0
    return tree[1:] if is_atom(tree, "scale") else (1.0, tree)


def multiply(left: Tree, right: Tree) -> Tree:
    (a, x), (b, y) = _factor_out(left), _factor_out(right)
    if y == ("log", x) or x == ("log", y):  # This atom is 0 at 0, where the product is 0 × ∞.
        return scale(-a * b, ("entr", x if y == ("log", x) else y))
    if is_atom(x, "power") and x[2] == 2 and is_atom(y, "power") and y[2] == -1:
        return scale(a * b, ("quad_over_lin", x[1], y[1]))
    return scale(a * b, y if x == 1 else x if y == 1 else ("multiply", x, y))


def divide(top: Tree, bottom: Tree) -> Tree:
    if bottom == 0:
        raise InputError("The formula has a division by zero.")
    return (
        top / bottom if float is type(top) is type(bottom) else multiply(top, power(bottom, -1.0))
    )


def power(base: Tree, exponent: Tree) -> Tree:
    """As in arithmetic, where a negative number has every whole power.

    A negative power is defined up to its pole, on the side where t = 1 lies.
    """
    if not isinstance(exponent, float):
        return atom("exp", multiply(exponent, atom("log", base)))
    require_small(base)
    if exponent == 1:
        return base
    if exponent % 1 or _is_never_negative(base) or is_even(exponent):
        return atom("power", base, exponent)
    if exponent < 0:
        sign = -1.0 if value_at(base, 1.0) < 0 else 1.0
        return scale(sign**exponent, atom("power", scale(sign, base), exponent))
    if exponent % 2 and exponent > 1:
        return multiply(base, power(base, exponent - 1))
    return atom("power", atom("abs", base), exponent)


def _is_never_negative(tree: Tree) -> bool:
    """Whether that is plain from the tree's form."""
    if not isinstance(tree, tuple):
        return bool(tree == "t" or tree >= 0)
    if tree[0] in ("add", "scale", "multiply", "minimum", "maximum"):
        return (any if tree[0] == "maximum" else all)(map(_is_never_negative, tree[1:]))
    return tree[0] in ("power", "exp", "abs", "huber", "quad_over_lin")


def atom(name: str, *arguments: Tree) -> Tree:
    """One of `ATOMS`, with its arguments checked. Of numbers alone, it is a number."""
    kinds = ATOMS[name].replace("+", "f" * (len(arguments) - 2))
    if len(kinds) != len(arguments):
        raise InputError(f"{name} takes {len(kinds)} arguments, not {len(arguments)}.")
    if any(k == "c" and not isinstance(x, float) for k, x in zip(kinds, arguments, strict=True)):
        raise InputError(f"{name} needs a number as its argument {kinds.index('c') + 1}.")
    if name == "huber" and arguments[1] < 0:
        raise InputError(f"huber needs a threshold of at least 0, not {arguments[1]}.")
    tree = (name, *arguments)
    if name != "inverse_ratio" and all(isinstance(argument, float) for argument in arguments):
        if not math.isfinite(number := value_at(tree, 1.0)):
            raise InputError(f"The formula holds {formula_text(tree)}, which is {number}.")
        return number
    return tree


def _logarithm(x: Tree, base: Tree | None = None) -> Tree:
    return atom("log", x) if base is None else divide(atom("log", x), atom("log", base))


def _exponentials(x: Tree, sign: float) -> Tree:
    return scale(0.5, add(atom("exp", x), scale(sign, atom("exp", scale(-1.0, x)))))


def log_sum_exp(*parts: Tree) -> Tree:
    """The part that is largest at a large ratio is taken out, so that nothing overflows."""
    top = max(parts, key=lambda part: value_at(part, 1e6))
    rest = [atom("exp", subtract(part, top)) for part in parts if part != top]
    return add(top, atom("log", add(*rest, float(parts.count(top)))))


# The functions that are written with other atoms, under their names in text, NumPy and CVXPY.
SHORTHANDS: dict[str, Callable[..., Tree]] = {
    "sqrt": lambda x: power(x, 0.5),
    "cbrt": lambda x: power(x, 1 / 3),
    "square": lambda x: power(x, 2.0),
    "inv_pos": lambda x: atom("power", x, -1.0),
    "hypot": lambda x, y: power(add(power(x, 2.0), power(y, 2.0)), 0.5),
    "pos": lambda x: atom("maximum", x, 0.0),
    "neg": lambda x: atom("maximum", scale(-1.0, x), 0.0),
    "max": lambda x, y, *more: atom("maximum", x, y, *more),
    "min": lambda x, y, *more: atom("minimum", x, y, *more),
    "log": _logarithm,
    "ln": lambda x: atom("log", x),
    "log2": lambda x: _logarithm(x, 2.0),
    "log10": lambda x: _logarithm(x, 10.0),
    "log1p": lambda x: atom("log", add(x, 1.0)),
    "xlogy": lambda x, y: multiply(x, atom("log", y)),
    "kl_div": lambda x, y: add(atom("rel_entr", x, y), scale(-1.0, x), y),
    "expm1": lambda x: add(atom("exp", x), -1.0),
    "xexp": lambda x: multiply(x, atom("exp", x)),
    "logistic": lambda x: log_sum_exp(x, 0.0),
    "logaddexp": lambda x, y: log_sum_exp(x, y),
    "cosh": lambda x: _exponentials(x, 1.0),
    "sinh": lambda x: _exponentials(x, -1.0),
}


def call(name: str, *arguments: Tree) -> Tree:
    """An atom or a shorthand."""
    try:
        return SHORTHANDS[name](*arguments) if name in SHORTHANDS else atom(name, *arguments)
    except TypeError:
        raise InputError(f"{name} was given the wrong number of arguments.") from None


def substitute(tree: Tree, argument: Tree) -> Tree:
    """The tree with another in the place of t. It must hold no `inverse_ratio`."""
    if not isinstance(tree, tuple):
        return argument if tree == "t" else tree
    return (tree[0], *(substitute(part, argument) for part in tree[1:]))


def with_cvxpys_powers(tree: Tree) -> Tree:
    """The tree in which an odd power is CVXPY's, which is undefined for a negative base."""
    match tree:
        case "multiply", x, ("power", y, exponent) if y in (x, ("abs", x)) and exponent % 2 == 0:
            return ("power", with_cvxpys_powers(x), exponent + 1)
        case name, *parts:
            return (name, *map(with_cvxpys_powers, parts))
    return tree


def summands(tree: Tree, factor: float = 1.0) -> Iterator[tuple[float, Tree]]:
    """The tree as a weighted sum of parts that are neither sums nor multiples."""
    if is_atom(tree, "add"):
        for part in tree[1:]:
            yield from summands(part, factor)
    elif is_atom(tree, "scale"):
        yield from summands(tree[2], factor * tree[1])
    else:
        yield factor, tree


def parse(text: str, what: str) -> ast.expr:
    """One Python expression as a syntax tree."""
    try:
        return ast.parse(" ".join(str(text).splitlines()).strip(), mode="eval").body
    except (SyntaxError, ValueError, RecursionError, MemoryError) as error:
        reason = getattr(error, "msg", "it is too long")
        raise InputError(f"Cannot read {str(text)[:80]!r} as {what}: {reason}.") from error


def read_formula(text: str, named: Lookup = lambda *_: None) -> Tree:
    """The tree of a formula in t. `named` gives the tree of any further name."""
    if len(text) > MAX_CHARACTERS:
        raise InputError(
            f"The formula {text[:60]!r}... is past the limit of {MAX_CHARACTERS:,} characters."
        )
    try:
        root = parse(text.translate(_TYPESET), "a formula in t")
    except InputError as error:
        raise InputError(f"{error} Write it as in Python: 2 * t * log(t) + abs(t - 1).") from None
    if sum(isinstance(node, ast.expr) for node in ast.walk(root)) > MAX_WRITTEN:
        raise InputError(f"The formula {text[:60]!r}... is past the limit of {MAX_WRITTEN} parts.")
    try:
        return _read(root, named)
    except OverflowError as error:
        raise InputError(f"Cannot read the formula {text[:80]!r}: {error}.") from error


_OPERATORS = {ast.Add: add, ast.Sub: subtract, ast.Mult: multiply, ast.Div: divide, ast.Pow: power}


def _read(node: ast.expr, named: Lookup) -> Tree:
    match node:
        case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
            return as_tree(number)
        case ast.UnaryOp(op=ast.USub() | ast.UAdd() as sign):
            return scale(-1.0 if isinstance(sign, ast.USub) else 1.0, _read(node.operand, named))
        case ast.BinOp(op=operator) if type(operator) in _OPERATORS:
            combine: Any = _OPERATORS[type(operator)]
            return require_small(combine(_read(node.left, named), _read(node.right, named)))
        case ast.Call(func=function, keywords=[]) if name := _name_of(function):
            return _named(name, [_read(argument, named) for argument in node.args], named)
    if name := _name_of(node):
        return "t" if name == "t" else _CONSTANTS.get(name) or _named(name, [], named)
    raise InputError(f"{ast.unparse(node)[:60]!r} cannot be part of a formula in t.")


def _name_of(node: ast.expr) -> str | None:
    match node:
        case ast.Name(id=name):
            return name
        case ast.Attribute(value=ast.Name(id=module), attr=name) if module in _MODULES:
            return name
    return None


def _named(name: str, arguments: list[Tree], named: Lookup) -> Tree:
    if name in SHORTHANDS or name in ATOMS:
        return require_small(call(name, *arguments))
    if name == "t":
        raise InputError("t is not a function. Write a product with its sign, as in t * (t - 1).")
    found = named(name, arguments[0] if arguments else None) if len(arguments) < 2 else None
    if found is None and len(name) == 1 and not arguments:
        raise InputError(f"A formula's variable is t, and {name!r} is not known.")
    if found is None:
        names = dict.fromkeys(["t", *_CONSTANTS, *SHORTHANDS, *list(ATOMS)[3:]])
        raise unknown("name in a formula:", name, list(names))
    return found


def as_tree(data: Any) -> Tree:
    """Nested lists, as a file holds them, checked against `ATOMS`."""
    if isinstance(data, int | float) and not isinstance(data, bool):
        if not math.isfinite(data):
            raise InputError(f"A formula holds the number {data}.")
        return float(data)
    if data == "t":
        return data
    if not isinstance(data, list | tuple) or not data or str(data[0]) not in ATOMS:
        raise InputError(f"{str(data)[:60]} is not one of a formula's atoms.")
    return atom(data[0], *map(as_tree, require_small(data)[1:]))


def number_text(number: float) -> str:
    """The shortest text that reads back as this number."""
    return repr(float(number)).removesuffix(".0")


_SUM, _PRODUCT, _POWER, _PRIMARY = range(4)  # How tightly a piece of text holds together.


def formula_text(tree: Tree, least: int = _SUM) -> str:
    """The text that `read_formula` turns back into this tree."""
    text, binding = _written(tree)
    return text if binding >= least else f"({text})"


def _written(tree: Tree) -> tuple[str, int]:
    if not isinstance(tree, tuple):
        text = tree if tree == "t" else number_text(tree)
        return text, _PRODUCT if text[0] == "-" else _PRIMARY
    name, *parts = tree
    match name, *parts:
        case "add", *_:
            first, *later = map(formula_text, parts)
            return first + "".join(f" - {x[1:]}" if x[0] == "-" else f" + {x}" for x in later), _SUM
        case "scale", factor, x:
            text = "-" if factor == -1 else f"{number_text(factor)} * "
            return text + formula_text(x, _PRODUCT), _PRODUCT
        case "multiply", x, ("power", y, -1):
            return f"{formula_text(x, _PRODUCT)} / {formula_text(y, _POWER)}", _PRODUCT
        case "multiply", x, y:
            return f"{formula_text(x, _PRODUCT)} * {formula_text(y, _POWER)}", _PRODUCT
        case "quad_over_lin", x, y:
            return f"{formula_text(x, _PRIMARY)} ** 2 / {formula_text(y, _POWER)}", _PRODUCT
        case "power", x, c if c % 1 or c < 0 or is_even(c) or (c != 1 and _is_never_negative(x)):
            return f"{formula_text(x, _PRIMARY)} ** {number_text(c)}", _POWER
        case "unlisted", function:
            return str(function), _PRIMARY
    return f"{name}({', '.join(map(formula_text, parts))})", _PRIMARY
