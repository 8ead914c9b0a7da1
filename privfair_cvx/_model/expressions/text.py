"""A function of a vector from its formula, such as `norm(q, 2)`. It is parsed, not evaluated."""

from __future__ import annotations

import ast
import operator
from dataclasses import dataclass
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.divergences.formulas import parse

MAX_PARTS = 5_000
_FUNCTIONS = (
    "abs pos neg max min maximum minimum norm norm1 norm_inf sum sum_squares quad_over_lin power "
    "square sqrt inv_pos huber exp log log1p entr rel_entr kl_div logistic log_sum_exp multiply"
)
_OPERATORS = {ast.Add: operator.add, ast.Sub: operator.sub, ast.MatMult: operator.matmul}


@dataclass(frozen=True)
class Formula:
    """CVXPY's functions of the variable `letter`, with `*` taken entry by entry."""

    text: str
    letter: str

    @classmethod
    def of(cls, text: str, letter: str) -> Formula:
        root = parse(text.replace("^", "**"), f"a function of {letter}")
        if sum(isinstance(node, ast.expr) for node in ast.walk(root)) > MAX_PARTS:
            raise InputError(f"{text[:60]!r}... is past the limit of {MAX_PARTS:,} parts.")
        try:
            return cls(ast.unparse(root), letter)
        except RecursionError as error:
            raise InputError(f"{text[:60]!r}... is nested too deeply.") from error

    def __str__(self) -> str:
        return self.text

    def __call__(self, variable: Any) -> Any:
        return self._build(parse(self.text, "a function"), variable)

    def _build(self, node: ast.expr, variable: Any) -> Any:
        import cvxpy as cp

        def built(part: ast.expr) -> Any:
            return self._build(part, variable)

        match node:
            case ast.Constant(value=int() | float() as number) if not isinstance(number, bool):
                return np.float64(number)
            case ast.Name(id=self.letter):
                return variable
            case ast.List(elts=items):
                parts = [built(item) for item in items]
                is_varying = any(isinstance(part, cp.Expression) for part in parts)
                return cp.hstack(parts) if is_varying else np.array(parts)
            case ast.UnaryOp(op=ast.USub()):
                return -built(node.operand)
            case ast.BinOp(op=ast.Mult()):
                return cp.multiply(built(node.left), built(node.right))
            case ast.BinOp(op=ast.Div()):
                return built(node.left) / built(node.right)
            case ast.BinOp(op=ast.Pow()):
                return cp.power(built(node.left), _number(built(node.right)), approx=False)
            case ast.BinOp(op=op) if type(op) in _OPERATORS:
                return _OPERATORS[type(op)](built(node.left), built(node.right))
            case ast.Subscript():
                return built(node.value)[_index(node.slice)]
            case ast.Call(func=ast.Name(id=name), keywords=[]):
                if name not in _FUNCTIONS.split():
                    raise unknown("function", name, _FUNCTIONS.split())
                first, *later = map(built, node.args)
                has_number = name in ("norm", "power", "huber")
                return getattr(cp, name)(first, *(map(_number, later) if has_number else later))
        raise InputError(
            f"{ast.unparse(node)[:60]!r} cannot stand in a function of {self.letter}. Use numbers, "
            f"lists, {self.letter} and its entries, + - * / ** @, and functions such as norm."
        )


def _number(value: Any) -> float:
    return float(getattr(value, "value", value))


def _index(node: ast.expr | None) -> Any:
    match node:
        case None:
            return None
        case ast.Tuple(elts=items):
            return tuple(map(_index, items))
        case ast.Slice():
            return slice(_index(node.lower), _index(node.upper), _index(node.step))
        case ast.Constant(value=int() as position):
            return position
        case ast.UnaryOp(op=ast.USub(), operand=ast.Constant(value=int() as position)):
            return -position
    raise InputError(f"{ast.unparse(node)[:60]!r} is not a position or a slice.")
