"""From a user's CVXPY expression to an `Expression`.

Each atom that is not affine is replaced by a new variable, from the leaves up. What is left, and
each atom's argument, is then affine, and CVXPY's gradient gives its coefficients.
"""

from __future__ import annotations

import math
from collections.abc import Callable
from typing import Any

import cvxpy as cp
import numpy as np
from scipy import sparse

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions import atoms
from privfair_cvx._model.expressions.cvxpy_nodes import NotListed, atom_of, fold, power, value_at
from privfair_cvx._model.expressions.expression import Expression, Layer
from privfair_cvx._model.expressions.jets import is_even

LISTED = (
    "abs, pos, neg, max, min, maximum, minimum, norm, sum_squares, quad_over_lin, power, square, "
    "sqrt, inv_pos, huber, exp, log, log1p, entr, rel_entr, kl_div, logistic and log_sum_exp"
)
_AGREEMENT = 1e-9  # Relative, between the expression and its data at a trial point.


def build(function: Callable[[Any], Any], argument: Any, name: str) -> tuple[Any, bool]:
    """A user's function of `argument`, with each Parameter at its present value, and whether it
    had any."""
    try:
        expression = function(argument)
    except InputError:
        raise
    except Exception as error:
        raise InputError(
            f"Its function must build a CVXPY expression from {name}, of shape {argument.shape}. "
            f"It raised {type(error).__name__}: {' '.join(str(error).split())[:200]}"
        ) from error
    if not isinstance(expression, cp.Expression):
        raise InputError(f"Its function must return a scalar CVXPY expression, not {expression!r}.")
    if {v.id for v in expression.variables()} - {v.id for v in argument.variables()}:
        raise InputError(f"Its function must depend on {name} and on no other Variable.")
    if any(parameter.value is None for parameter in expression.parameters()):
        raise InputError("Its function holds a Parameter with no value.")
    (variable,) = argument.variables()
    return fold(expression, variable, _simplified, _constant), bool(expression.parameters())


def _constant(node: Any) -> Any:
    with np.errstate(all="ignore"):
        value = node.value
    if not np.isfinite(value.data if sparse.issparse(value) else value).all():
        raise InputError(f"Its function holds {str(node)[:80]}, which is not finite.")
    return cp.Constant(value)


def _simplified(node: Any, arguments: list[Any]) -> Any:
    """The atom of these arguments, with x¹ as x, and as a constant if it does not vary."""
    match atom_of(node):
        case "power", 0, _:
            return cp.Constant(np.ones(node.shape))
        case "power", 1, _:
            return arguments[0]
        case "multiply" | "matmul", _, _ if any(
            a.is_zero() and not a.variables() for a in arguments
        ):
            return cp.Constant(np.zeros(node.shape))
        case "power", float(exponent), _:
            copied = power(arguments[0], exponent)
        case "huber", threshold, _:
            copied = cp.huber(arguments[0], threshold)
        case _ if isinstance(node, cp.upper_tri):  # CVXPY gives its value another shape than it.
            copied = cp.reshape(node.copy(arguments), node.shape, order="C")
        case _:
            copied = node.copy(arguments)
    return copied if copied.variables() else _constant(copied)


def require_convex(expression: Any) -> None:
    if not expression.is_convex():
        verdict = "concave" if expression.is_concave() else "not convex by the DCP rules"
        raise InputError(f"{str(expression)[:120]} is {verdict}, and it must be convex.")


def read(expression: Any, variable: Any, name: str) -> Expression:
    """A convex scalar expression of one variable as data. Its entries count in row-major order."""
    reader = _Reader(variable)
    reader.rows.append(fold(expression, variable, reader.affine, lambda node: node))
    for own in reader.variables:
        own.value = np.zeros(own.shape)
    with np.errstate(all="ignore"):
        table = _coefficients(reader.rows, reader.variables)
    size = variable.size
    inputs, links = table[:, [*range(size), -1]], table[:, size:-1]
    found = Expression(name, tuple(reader.layers), inputs, links)
    _require_agreement(found, expression, variable.shape)
    return found


def _coefficients(rows: list[Any], variables: list[Any]) -> Any:
    """Of affine vectors, as [entry, each variable's entries and then the constant]."""
    places, width = {}, 0
    for variable in variables:  # CVXPY counts a matrix's entries by columns.
        by_rows = np.arange(variable.size).reshape(variable.shape)
        places[variable.id], width = width + by_rows.ravel(order="F"), width + variable.size
    entries, height = [], 0
    for row in rows:
        for variable, slope in row.grad.items():
            if not sparse.issparse(slope):
                slope = np.reshape(slope, (variable.size, row.size))
            own, entry, values = sparse.find(slope)
            entries.append((values, height + entry, places[variable.id][own]))
        constants = np.ravel(row.value)
        entries.append((constants, height + np.arange(row.size), np.full(row.size, width)))
        height += row.size
    values, *positions = map(np.concatenate, zip(*entries, strict=True))
    table = sparse.csr_array((values, positions), shape=(height, width + 1))
    table.eliminate_zeros()
    return table


def _require_agreement(found: Expression, expression: Any, shape: tuple[int, ...]) -> None:
    """A proof is about the data, so the data must be the user's function."""
    rng = np.random.default_rng(0)
    for point in rng.dirichlet(np.full(shape[-1], 5.0), (3, *shape[:-1])):
        theirs = value_at(expression, point)
        ours = found.value(found.inputs @ np.append(point, 1.0)[:, None])[0]
        if np.isfinite([theirs, ours]).all() and abs(ours - theirs) > _AGREEMENT * (1 + abs(ours)):
            raise NotListed(f"{str(expression)[:120]} cannot be read as a sum of listed atoms.")


class _Reader:
    """Gathers the layers, the variables that stand for their outputs, and their arguments."""

    def __init__(self, variable: Any) -> None:
        self.variables, self.layers, self.rows = [variable], [], []  # type: ignore[var-annotated]

    def affine(self, node: Any, arguments: list[Any]) -> Any:
        """The node as an affine function of the variables, given its arguments as such."""
        if node.is_atom_affine():
            return node.copy(arguments)
        atom = atom_of(node)
        if atom is None or atom.name == "xexp":
            raise NotListed(f"{str(node)[:80]} is not among the listed atoms: {LISTED}.")
        name, number, axis = atom.name, atom.number or 0.0, atom.axis
        by_size = name in ("abs", "huber", "norm", "quad_over_lin") or (
            name == "power" and number > 1
        )
        if by_size and not node.args[0].is_convex():  # Its negative is convex, and as large.
            arguments[0] = -arguments[0]
        if name in ("max", "min", "norm", "log_sum_exp", "quad_over_lin"):
            found = self._reduction(node, name, number, axis, *arguments)
        else:
            found = self._elementwise(node, name, number, *(_spread(x, node) for x in arguments))
        return _shaped(found, node.shape)

    def _layer(self, atom: atoms.Atom, count: int, *arguments: Any) -> Any:
        """The outputs of `count` uses of an atom. An argument is a number, or has whole runs of
        `count` entries."""
        rows = [
            cp.Constant(np.full(count, a)) if isinstance(a, float) else _flat(a) for a in arguments
        ]
        self.rows += rows
        self.layers.append(Layer(atom, sum(row.size for row in rows) // count, count))
        self.variables.append(cp.Variable(count))
        return self.variables[-1]

    def _elementwise(self, node: Any, name: str, number: float, x: Any, *others: Any) -> Any:
        count, relative_entropy = node.size, atoms.RelativeEntropy()
        match name:
            case "abs":
                return self._layer(atoms.Norm(2.0), count, x)
            case "huber":
                return self._layer(atoms.Huber(number), count, x, 1.0)
            case "power" if number < 0:
                return self._layer(atoms.Power(1 - number), count, 1.0, x)
            case "power" if number < 1:
                return -self._layer(atoms.GeometricMean(number), count, x, 1.0)
            case "power" if is_even(number) or node.args[0].is_nonneg():
                return self._layer(atoms.Power(number), count, x, 1.0)
            case "maximum":
                return self._layer(atoms.Max(), count, x, *others)
            case "minimum":
                return -self._layer(atoms.Max(), count, -x, *(-other for other in others))
            case "exp":
                return self._layer(atoms.Exponential(), count, x, 1.0)
            case "logistic":
                return self._layer(atoms.LogSumExp(), count, x, 0.0, 1.0)
            case "log" | "log1p":
                return -self._layer(relative_entropy, count, 1.0, x + float(name == "log1p"))
            case "entr":
                return -self._layer(relative_entropy, count, x, 1.0)
            case "rel_entr":
                return self._layer(relative_entropy, count, x, others[0])
            case "kl_div":
                return self._layer(relative_entropy, count, x, others[0]) + _flat(others[0] - x)
        # What is left is a power for which CVXPY forbids a negative base.
        raise NotListed(
            f"The base {str(node.args[0])[:80]} may be negative. Wrap it in abs or pos."
        )

    def _reduction(
        self, node: Any, name: str, number: float, axis: Any, x: Any, *others: Any
    ) -> Any:
        count = node.size
        if x.ndim > 2 or not (axis is None or isinstance(axis, int)):
            raise NotListed(f"{str(node)[:80]} works along more than two axes.")
        x = x.T if x.ndim == 2 and axis in (1, -1) else x  # Each run of `count` is one argument.
        if name in ("max", "min"):
            sign = 1 if name == "max" else -1
            return sign * self._layer(atoms.Max(), count, sign * x)
        if name == "log_sum_exp":
            return self._layer(atoms.LogSumExp(), count, x, 1.0)
        if name == "quad_over_lin":
            each = self._layer(atoms.Power(2.0), x.size, x, _spread(_shaped(others[0], ()), x))
        elif number in (1, math.inf):
            each = self._layer(atoms.Norm(2.0), x.size, x)
        elif number > 1:
            return self._layer(atoms.Norm(number), count, x)
        else:
            raise NotListed(f"{str(node)[:80]} is a norm of an order below 1, which is not listed.")
        if number == math.inf:
            return self._layer(atoms.Max(), count, each)
        return cp.sum(each if count == 1 else _shaped(each, (-1, count)), axis=0)


def _shaped(node: Any, shape: tuple[int, ...]) -> Any:
    """Each atom adds to the cost of CVXPY's gradient, so these helpers add none in vain."""
    return node if node.shape == shape else cp.reshape(node, shape, order="C")


def _flat(node: Any) -> Any:
    return _shaped(node, (node.size,))


def _spread(node: Any, like: Any) -> Any:
    return node if node.shape == like.shape else cp.multiply(np.ones(like.shape), node)
