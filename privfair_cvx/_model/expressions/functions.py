"""The one table of functions: each name that a text may call, or a traced function may use.

An argument is a number, a `Symbolic` function of the ratio t, an array of those, or a CVXPY
expression. Each entry is written once for all of them.
"""

from __future__ import annotations

from collections.abc import Callable
from functools import partial
from typing import Any

import numpy as np

from privfair_cvx._base.errors import InputError
from privfair_cvx._model.expressions import trees
from privfair_cvx._model.expressions.trees import apply


def is_cvxpy(value: object) -> bool:
    """Whether it comes from CVXPY. This does not import that, which takes a second."""
    return str(getattr(value, "__module__", "")).partition(".")[0] == "cvxpy"


def call(name: str, *arguments: Any) -> Any:
    """One of `FUNCTIONS`."""
    if name in ("max", "min") and len(arguments) > 1:
        name = {"max": "maximum", "min": "minimum"}[name]
    if name in _IN_CVXPY and any(is_cvxpy(x) or _is_matrix(x) for x in arguments):
        return _by_cvxpy(name, *arguments)
    try:
        return FUNCTIONS[name](*arguments)
    except TypeError as error:
        raise TypeError(f"{name} cannot take these {len(arguments)} arguments") from error


def _is_matrix(x: Any) -> bool:
    return isinstance(x, np.ndarray) and x.ndim > 1 and x.dtype == float


def stack(items: list[Any]) -> Any:
    """What a list in a text stands for."""
    if any(map(is_cvxpy, items)):
        import cvxpy as cp

        return cp.hstack(items)
    return np.array(items)


def _by_cvxpy(name: str, first: Any, *later: Any) -> Any:
    import cvxpy as cp

    match name, *later:
        case "log", base:
            return cp.log(first) / call("log", base)
        case "power", exponent if is_cvxpy(exponent):
            return cp.exp(cp.multiply(exponent, call("log", first)))
        case "power", exponent:
            found = _power_in_cvxpy(cp, first, float(exponent))
        case _:
            found = getattr(cp, name)(first, *later)
    return found if found.variables() else found.value[()]


def _power_in_cvxpy(cp: Any, base: Any, exponent: float) -> Any:
    """As in arithmetic. CVXPY's own x⁶ would forbid a negative x without a word."""
    if exponent > 2 and exponent % 1 == 0 and is_cvxpy(base) and not base.is_nonneg():
        if exponent % 2:
            raise InputError(f"The base {str(base)[:80]} may be negative. Wrap it in abs or pos.")
        base = cp.abs(base)
    return cp.power(base, exponent, approx=False)


def _atom(name: str) -> Callable[..., Any]:
    return partial(apply, partial(trees.atom, name))


def _log(x: Any, base: Any = None) -> Any:
    return _atom("log")(x) if base is None else _log(x) / _log(base)


def _entries(x: Any) -> Any:
    return np.array(x, dtype=object).ravel()


def _of_entries(name: str, x: Any) -> Any:
    """The maximum or the minimum of a vector."""
    first, *later = _entries(x)
    return call(name, first, *later) if later else first


def _norm(x: Any, order: float = 2.0) -> Any:
    if order == np.inf:
        return call("max", call("abs", x))
    if order < 1:
        raise ValueError("a norm has an order of at least 1")
    sizes = x if order == 2 else call("abs", x)
    return call("power", call("sum", call("power", sizes, order)), 1 / order)


def _of_pairs(name: str, x: Any, y: Any) -> Any:
    """A function of a vector, applied to each pair of entries of x and y."""
    if not (is_cvxpy(x) or is_cvxpy(y)):
        pairs = np.broadcast(np.array(x, object), np.array(y, object))
        return np.reshape([call(name, stack(list(pair))) for pair in pairs], pairs.shape)[()]
    import cvxpy as cp

    ones = np.ones((x + y).shape)
    rows = cp.vstack([cp.vec(cp.multiply(ones, side), order="C") for side in (x, y)])
    return cp.reshape(getattr(cp, name)(rows, axis=0), ones.shape, order="C")


def _cube_root(x: Any) -> Any:
    if not is_cvxpy(x):
        return apply(trees.cube_root, x)
    if not x.is_nonneg():
        raise InputError(f"{str(x)[:80]} may be negative, where its cube root bends the other way.")
    return call("power", x, 1 / 3)


# CVXPY has these, under the same names. Each entry here serves the other kinds of argument.
_IN_CVXPY: dict[str, Callable[..., Any]] = {
    "abs": _atom("abs"),
    "exp": _atom("exp"),
    "log": _log,
    "entr": _atom("entr"),
    "rel_entr": _atom("rel_entr"),
    "maximum": _atom("maximum"),
    "minimum": _atom("minimum"),
    "huber": lambda x, threshold=1.0: _atom("huber")(x, threshold),
    "multiply": lambda x, y: x * y,
    "power": partial(apply, trees.power),
    "sqrt": lambda x: call("power", x, 0.5),
    "square": lambda x: call("power", x, 2.0),
    "inv_pos": lambda x: _atom("power")(x, -1.0),
    "pos": lambda x: call("maximum", x, 0.0),
    "neg": lambda x: call("maximum", -x, 0.0),
    "log1p": lambda x: call("log", x + 1),
    "kl_div": lambda x, y: call("rel_entr", x, y) - x + y,
    "xexp": lambda x: x * call("exp", x),
    "logistic": lambda x: call("logaddexp", x, 0.0),
    # The rest take a vector.
    "sum": lambda x: apply(trees.add, *_entries(x)),
    "max": partial(_of_entries, "maximum"),
    "min": partial(_of_entries, "minimum"),
    "norm": _norm,
    "norm1": lambda x: _norm(x, 1.0),
    "norm_inf": lambda x: _norm(x, np.inf),
    "sum_squares": lambda x: call("sum", call("square", x)),
    "quad_over_lin": lambda x, y: call("sum", _atom("quad_over_lin")(x, y)),
    "log_sum_exp": lambda x: apply(trees.log_sum_exp, *_entries(x)),
}
# These are written with the ones above. NumPy or SciPy has all but `ln`.
_OTHERS: dict[str, Callable[..., Any]] = {
    "ln": lambda x: call("log", x),
    "log2": lambda x: call("log", x, 2.0),
    "log10": lambda x: call("log", x, 10.0),
    "cbrt": _cube_root,
    "cosh": lambda x: 0.5 * (call("exp", x) + call("exp", -x)),
    "sinh": lambda x: 0.5 * (call("exp", x) - call("exp", -x)),
    "expm1": lambda x: call("exp", x) - 1,
    "xlogy": lambda x, y: -call("entr", x) if x is y else call("multiply", x, call("log", y)),
    "hypot": partial(_of_pairs, "norm"),
    "logaddexp": partial(_of_pairs, "log_sum_exp"),
}
FUNCTIONS = _IN_CVXPY | _OTHERS
