"""The built-in privacy metrics. Each is declared here and nowhere else."""

from __future__ import annotations

import math
import numbers
from collections.abc import Callable
from typing import Any

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._model.divergences.fdivergence import TINY, FDivergence, Forms, from_tree
from privfair_cvx._model.divergences.formulas import read_formula
from privfair_cvx._model.divergences.tangents import Tangents
from privfair_cvx._model.expressions.trees import Tree


def _log(t: Array) -> Array:
    """A logarithm for which 0·log 0 = 0."""
    return np.log(np.maximum(t, TINY))


def _square_over(cp: Any, x: Any, d: Any) -> tuple[Any, list[Any]]:
    """x²/d for every entry at once: w·d ≥ x² is the cone ‖(2x, w − d)‖ ≤ w + d."""
    w = cp.Variable(x.shape, name="f_terms")
    return w, [cp.SOC(w + d, cp.vstack([2 * x, w - d]), axis=0)]


def _hellinger(cp: Any, p: Any, q: Any) -> tuple[Any, list[Any]]:
    root = cp.Variable(p.shape, name="sqrt_pq")
    return p + q - 2 * root, [cp.SOC(p + q, cp.vstack([2 * root, p - q]), axis=0)]


def _hockey_stick(gamma: float) -> Forms:
    if gamma < 1:
        raise InputError(f"The hockey stick needs γ ≥ 1, so that f(1) = 0: got {gamma}.")
    return Forms(
        f"hockey_stick:{gamma!r}",
        f"maximum(t - {gamma!r}, 0)",
        value=lambda t: np.maximum(t - gamma, 0.0),
        slope=lambda t: (t > gamma).astype(float),
        flat=(0.0, gamma) if gamma > 1 else (1.0, 1.0),
        lines=Tangents(np.array([0.0, 1.0]), np.array([0.0, gamma])),
        perspective=lambda cp, p, q: (cp.pos(p - gamma * q), []),
    )


def _power(a: float) -> Forms:
    if a in (0, 1):  # The family's limits, up to a multiple of t − 1 that leaks nothing.
        return FIXED["kl" if a else "reverse_kl"]
    if min(abs(a), abs(a - 1)) < 1e-3 or abs(a) > 10:
        raise InputError(
            f"The power family loses its digits at order {a}. Use an order from -10 to 10 that "
            "is 0, 1, or at least 0.001 from both."
        )
    return Forms(
        f"power:{a!r}",
        f"(t ** {a!r} - 1 - {a!r} * (t - 1)) / {a * (a - 1)!r}",
        value=lambda t: (t**a - 1 - a * (t - 1)) / (a * (a - 1)),
        slope=lambda t: (t ** (a - 1) - 1) / (a - 1),
        curvature=lambda t: t ** (a - 2),
        conjugate=lambda x: (
            np.expm1(np.log1p(np.maximum((a - 1) * x, 1e-16 - 1)) * a / (a - 1)) / a
        ),
        slope_limit=np.inf if a > 1 else 1 / (1 - a),
    )


_DECLARED = [
    Forms(
        "kl",
        "-entr(t)",
        value=lambda t: t * _log(t),
        slope=lambda t: np.log(t) + 1,
        curvature=lambda t: 1 / t,
        tilt=1.0,
        conjugate=np.expm1,
        perspective=lambda cp, p, q: (cp.rel_entr(p, q), []),
    ),
    Forms(
        "reverse_kl",
        "-log(t)",
        value=lambda t: -np.log(t),
        slope=lambda t: -1 / t,
        curvature=lambda t: 1 / t**2,
        tilt=-1.0,
        conjugate=lambda x: -np.log1p(-x),
        slope_limit=1.0,
        perspective=lambda cp, p, q: (cp.rel_entr(q, p), []),
    ),
    Forms(
        "js",
        "(rel_entr(t, (t + 1) / 2) - log((t + 1) / 2)) / 2",
        value=lambda t: (t * _log(2 * t / (1 + t)) + np.log(2 / (1 + t))) / 2,
        slope=lambda t: np.log(2 * t / (1 + t)) / 2,
        curvature=lambda t: 1 / (2 * t * (1 + t)),
        conjugate=lambda x: -np.log1p(-np.expm1(2 * x)) / 2,
        slope_limit=math.log(2) / 2,
        perspective=lambda cp, p, q: (
            (cp.rel_entr(p, (p + q) / 2) + cp.rel_entr(q, (p + q) / 2)) / 2,
            [],
        ),
    ),
    Forms(
        "hellinger",
        "t + 1 - 2 * sqrt(t)",
        value=lambda t: (np.sqrt(t) - 1) ** 2,
        slope=lambda t: 1 - 1 / np.sqrt(t),
        curvature=lambda t: 1 / (2 * t * np.sqrt(t)),
        conjugate=lambda x: x / (1 - x),
        slope_limit=1.0,
        perspective=_hellinger,
    ),
    Forms(
        "chi2",
        "(t - 1) ** 2",
        value=lambda t: (t - 1) ** 2,
        slope=lambda t: 2 * (t - 1),
        curvature=lambda t: np.full_like(t, 2.0),
        conjugate=lambda x: np.where(x > -2, x + x * x / 4, -1.0),
        perspective=lambda cp, p, q: _square_over(cp, p - q, q),
    ),
    Forms(
        "neyman",
        "t - 2 + 1 / t",
        value=lambda t: (t - 1) ** 2 / t,
        slope=lambda t: 1 - 1 / t**2,
        curvature=lambda t: 2 / (t * t**2),
        conjugate=lambda x: 2 * x / (1 + np.sqrt(1 - x)),
        slope_limit=1.0,
        perspective=lambda cp, p, q: _square_over(cp, p - q, p),
    ),
    Forms(
        "le_cam",
        "quad_over_lin(t - 1, 2 * t + 2)",
        value=lambda t: (t - 1) ** 2 / (2 * (t + 1)),
        slope=lambda t: 0.5 - 2 / (t + 1) ** 2,
        curvature=lambda t: 4 / ((t + 1) * (t + 1) ** 2),
        conjugate=lambda x: np.where(x > -1.5, 4 * x / (1 + np.sqrt(1 - 2 * x)) - x, -0.5),
        slope_limit=0.5,
        perspective=lambda cp, p, q: _square_over(cp, p - q, 2 * (p + q)),
    ),
    Forms(
        "tv",
        "abs(t - 1) / 2",
        value=lambda t: np.abs(t - 1) / 2,
        slope=lambda t: np.sign(t - 1) / 2,
        lines=Tangents(np.array([-0.5, 0.5]), np.array([-0.5, 0.5])),
        perspective=lambda cp, p, q: (cp.abs(p - q) / 2, []),
    ),
]
FIXED = {forms.name: forms for forms in _DECLARED}
FAMILIES: dict[str, Callable[[float], Forms]] = {"hockey_stick": _hockey_stick, "power": _power}


class _BuiltIn(FDivergence):
    """Travels by name, so that it pickles although its forms are lambdas."""

    def __init__(self, forms: Forms) -> None:
        self._forms = forms

    def __getstate__(self) -> str:
        return self.name

    def __setstate__(self, name: str) -> None:
        vars(self).update(vars(divergence(name)))


def divergence(name: str | Callable[[Any], Any], parameter: float | None = None) -> FDivergence:
    """A privacy metric as an object, from its name, a formula or a function.

    Args:
        name: `"kl"`, `"reverse_kl"`, `"js"`, `"hellinger"`, `"chi2"`, `"neyman"`, `"le_cam"`,
            `"tv"`, `"hockey_stick"` or `"power"`. Or any convex formula in t, such as
            `"t * log(2 * t / (1 + t))"`, which may also name those: `"kl + 0.5 * hockey_stick(2)"`.
            Or a function of t, as `FDivergence` takes.
        parameter: The hockey stick's γ ≥ 1, or the power family's order. It may also follow the
            name after a colon, as in `"power:1.5"`.

    Returns:
        The divergence, which evaluates f when it is called.

    Raises:
        InputError: If the name is unknown, or the formula is not a convex f with f(1) = 0.

    Examples:
        >>> import privfair_cvx as pf
        >>> pf.divergence("chi2")([0, 3]).tolist()
        [1.0, 4.0]
        >>> pf.divergence("(t - 1) * log(t)")([0, 1]).tolist()
        [inf, 0.0]
    """
    if callable(name):
        if parameter is not None:
            raise InputError("A divergence that is given as a function takes no parameter.")
        return name if isinstance(name, FDivergence) else FDivergence(name)
    family, colon, written = str(name).strip().lower().partition(":")
    if family in FIXED:
        if colon or parameter is not None:
            raise InputError(f"The divergence {family!r} takes no parameter.")
        return _BuiltIn(FIXED[family])
    if family not in FAMILIES:
        if parameter is None and not family.isidentifier() and (not colon or "#" in family):
            return from_tree(read_formula(str(name), _named_formula))
        raise unknown("divergence", name, [*FIXED, *FAMILIES])
    if colon:
        try:
            parameter = float(written) if parameter is None else None
        except ValueError:
            parameter = None
    if not isinstance(parameter, numbers.Real) or not math.isfinite(parameter):
        raise InputError(f"The divergence {family!r} needs one finite number, as in '{family}:2'.")
    return _BuiltIn(FAMILIES[family](float(parameter)))


def _named_formula(name: str, parameter: float | None) -> Tree | None:
    """The f of a built-in divergence that a formula names, or None if it names none."""
    return divergence(name, parameter)._forms.tree if name in (*FIXED, *FAMILIES) else None


def as_divergence(privacy: object) -> FDivergence:
    """What a caller gave as `privacy=` or `divergence=`, as an object."""
    if isinstance(privacy, str) or callable(privacy):
        return divergence(privacy)
    raise InputError(
        f"A divergence must be a name, a formula, a function or an FDivergence, not {privacy!r}."
    )
