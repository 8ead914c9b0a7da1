"""What the package knows about a privacy metric, and how a user declares one."""

from __future__ import annotations

from collections.abc import Callable
from dataclasses import dataclass, replace
from functools import lru_cache, partial
from typing import Any

import numpy as np
from numpy.typing import ArrayLike

from privfair_cvx._base.checks import Array, as_number
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records.statements import CUSTOM
from privfair_cvx._model.divergences.formulas import read_formula
from privfair_cvx._model.divergences.survey import survey
from privfair_cvx._model.divergences.tangents import Tangents, exact_lines
from privfair_cvx._model.divergences.tracing import tree_of
from privfair_cvx._model.expressions.jets import jet, limit_at_zero, overflows, value
from privfair_cvx._model.expressions.own_functions import Snapshot
from privfair_cvx._model.expressions.trees import (
    Tree,
    add,
    formula_text,
    is_listed,
    multiply,
    require_small,
    scale,
)

TINY = 1e-300  # The logarithm of this is finite, so that 0·log 0 comes out as 0.
_AS_ZERO = 1e-30  # If a formula's parts overflow at a ratio under this, f is taken at its limit.

Function = Callable[[Array], Array]


@dataclass(frozen=True, eq=False)
class Forms:
    """Every form of one f that a method or a certificate uses.

    Attributes:
        formula: f as text or as a tree. It is None for the f that a file could not hold.
        value, slope, curvature: f, f′ and f″ on arrays. At a kink f′ is a subgradient, and there
            is no f″.
        tilt: f′(1), where the conjugate is that of f(t) − tilt·(t − 1). That f has the same
            information, and small slopes near t = 1, so a large price loses no digits.
        conjugate: f*(x) = sup over t ≥ 0 of x·t − f(t), for x below `slope_limit`.
        lines: In place of `conjugate`, the exact pieces of a piecewise linear f.
        perspective: Given CVXPY and two vectors p and q, the expression q·f(p/q) and the
            constraints that it needs. Without it, they are found from the formula.
        domain: f is infinite outside these ends.
        flat: The ratios between which f is affine around 1, and so counts nothing.
        switches: The ratios at which a user's formula may have a kink.
    """

    name: str
    formula: Any
    value: Function
    slope: Function
    curvature: Function | None = None
    tilt: float = 0.0
    conjugate: Function | None = None
    slope_limit: float = np.inf
    lines: Tangents | None = None
    perspective: Callable[[Any, Any, Any], tuple[Any, list[Any]]] | None = None
    domain: tuple[float, float] = (0.0, np.inf)
    flat: tuple[float, float] = (1.0, 1.0)
    switches: tuple[float, ...] = ()

    @property
    def smooth(self) -> bool:
        return self.curvature is not None

    @property
    def tree(self) -> Tree:
        if self.formula is None:
            _absent(np.ones(1))
        return read_formula(self.formula) if isinstance(self.formula, str) else self.formula

    def is_infinite_at(self, t: Array) -> bool:
        """Whether f is infinite at one of these ratios, and not only too large for a float."""
        with np.errstate(all="ignore"):
            candidates = np.unique(t[self.value(t) == np.inf])
        return not all(overflows(value, self.tree, np.array([x])) for x in candidates)

    @property
    def is_data(self) -> bool:
        """Whether a file can hold this f."""
        return self.formula is not None and is_listed(self.tree)


class FDivergence:
    """A privacy metric: the leakage Σ p(y) p(u) f(p(u|y) / p(u)) of a convex f with f(1) = 0.

    Calling the object evaluates f on an array. Divergences add, and scale by a positive number.
    `divergence` gives the built-in ones, and reads a formula from text.

    Args:
        f: A function of the ratio t, written with NumPy or with CVXPY. It need not follow the DCP
            rules. It is turned into a formula, which files hold. A function that cannot be, such as
            one that calls `math.log`, works too, but must be passed again to `load` and `verify`.
        derivative: f′ as a NumPy function. Both derivatives are derived from the formula, so they
            are needed only by `newton`, and only where there is no formula.
        second_derivative: f″ as a NumPy function.

    Raises:
        InputError: If f is not convex, if f(1) ≠ 0, if f is not defined on both sides of 1, or if
            a derivative disagrees with finite differences.

    Examples:
        >>> import numpy as np
        >>> import privfair_cvx as pf
        >>> hellinger = pf.FDivergence(lambda t: (np.sqrt(t) - 1) ** 2)
        >>> print(hellinger)
        (t ** 0.5 - 1) ** 2
        >>> hellinger([0, 1, 9]).tolist()
        [1.0, 0.0, 4.0]

    References:
        Csiszár, "Information-type measures of difference of probability distributions and indirect
        observations", 1967.
    """

    _forms: Forms

    def __init__(
        self,
        f: Callable[[Any], Any],
        *,
        derivative: Function | None = None,
        second_derivative: Function | None = None,
    ) -> None:
        if (derivative is None) != (second_derivative is None):
            raise InputError("Give both derivative and second_derivative, or neither.")
        self._forms = forms = from_tree(tree_of(f))._forms
        slope = _checked_derivative("derivative", derivative, forms.value)
        curvature = _checked_derivative("second_derivative", second_derivative, slope)
        if slope is not None and forms.domain == (0.0, np.inf):
            self._forms = replace(forms, slope=slope, curvature=curvature)

    @classmethod
    def from_ratio(cls, h: Callable[[Any], Any]) -> FDivergence:
        """The leakage written as E[h(p(u|y) / p(u))].

        Args:
            h: A function of the ratio, written with NumPy or with CVXPY.

        Returns:
            The divergence of f(t) = t·h(t), which must be convex.

        Examples:
            >>> import numpy as np
            >>> import privfair_cvx as pf
            >>> pf.FDivergence.from_ratio(np.log2)([2, 4]).round(9).tolist()
            [2.0, 8.0]
        """
        return from_tree(multiply("t", tree_of(h)))

    @classmethod
    def from_inverse_ratio(cls, g: Callable[[Any], Any]) -> FDivergence:
        """The leakage written as E[g(p(y) / p(y|u))].

        Args:
            g: A convex function with g(1) = 0, written with NumPy or with CVXPY. Minus the
                logarithm gives I(Y;U).

        Returns:
            The divergence of f(t) = t·g(1/t).

        Examples:
            >>> import privfair_cvx as pf
            >>> pf.FDivergence.from_inverse_ratio(lambda r: (r - 1) ** 2)([0, 2]).tolist()
            [inf, 0.5]
        """
        return from_tree(("inverse_ratio", tree_of(g)))

    @property
    def name(self) -> str:
        """What `privacy=` calls this metric, or `"custom"` for a user's own."""
        return self._forms.name

    def __call__(self, t: ArrayLike) -> Array:
        with np.errstate(divide="ignore", over="ignore"):
            return self._forms.value(np.asarray(t, dtype=float))

    def __add__(self, other: object) -> FDivergence:
        if not isinstance(other, FDivergence):
            return NotImplemented
        return from_tree(add(self._forms.tree, other._forms.tree))

    def __radd__(self, other: object) -> FDivergence:
        return self if other == 0 else NotImplemented  # So that `sum` works.

    def __mul__(self, factor: float) -> FDivergence:
        weight = as_number("The weight of a divergence", factor, positive=True)
        return from_tree(scale(weight, self._forms.tree))

    __rmul__ = __mul__

    def __eq__(self, other: object) -> bool:
        return isinstance(other, FDivergence) and other._forms.formula == self._forms.formula

    def __hash__(self) -> int:
        return hash(self._forms.formula)

    def __str__(self) -> str:
        """The name, or the formula of a user's own f: what `divergence` reads."""
        own = self.name == CUSTOM and self._forms.formula is not None
        return formula_text(self._forms.tree) if own else self.name

    def __repr__(self) -> str:
        return f"<FDivergence {self}>"


def from_tree(tree: Tree) -> FDivergence:
    """The divergence of a formula's tree, once that is checked."""
    if not isinstance(require_small(tree), tuple):
        raise InputError(f"f(t) = {formula_text(tree)} measures nothing: f must bend somewhere.")
    return _wrap(_forms_of(tree))


def _forms_of(tree: Tree) -> Forms:
    # A function that is known only by its values may give other values the next time.
    return _surveyed(tree) if is_listed(tree) else _surveyed.__wrapped__(tree)


@lru_cache(maxsize=64)
def _surveyed(tree: Tree) -> Forms:
    found = survey(tree)
    at_zero = np.inf if found.domain[0] > 0 else limit_at_zero(tree)
    if not at_zero > -np.inf:
        raise InputError(f"f(t) = {formula_text(tree)} is not convex: it has no limit at t = 0.")
    f, slope = partial(_value, tree, at_zero), partial(_derivative, tree, 1)
    return Forms(
        CUSTOM,
        tree,
        f,
        slope,
        partial(_derivative, tree, 2) if found.is_smooth else None,
        lines=exact_lines(f, slope, found.switches) if found.is_polyhedral else None,
        domain=found.domain,
        flat=found.flat,
        switches=found.switches,
    )


def _value(tree: Tree, at_zero: float, t: Array) -> Array:
    with np.errstate(all="ignore"):
        found = value(tree, t)
    if np.isfinite(found).all():
        return found
    return np.where(np.isfinite(found), found, np.where(t < _AS_ZERO, at_zero, np.inf))


def _derivative(tree: Tree, order: int, t: Array) -> Array:
    """f′ or f″. Where the chain rule gives 0 × ∞, it is taken just beside t instead."""
    with np.errstate(all="ignore"):
        found = jet(tree, t)[order] + np.zeros_like(t)
        if np.isnan(found).any():
            beside = jet(tree, np.maximum(t * (1 + 1e-12), _AS_ZERO))[order]
            found = np.where(np.isnan(found), beside, found)
    return found if order == 1 else np.fmax(found, 0.0)  # Only rounding can make f″ negative.


def split_at_kinks(f: Forms) -> tuple[Forms | None, Array, Array]:
    """f as a smooth part plus Σ height × |t − corner|. The part is None if it is a line."""
    if f.lines is not None:
        jumps = np.diff(f.lines.slopes)
        return None, np.diff(f.lines.offsets) / jumps, jumps / 2
    corners = np.array(f.switches if is_listed(f.tree) else ())
    # At a true kink the slope jumps by the same amount, however near to it we look.
    jumps, wider = (f.slope(corners * (1 + d)) - f.slope(corners * (1 - d)) for d in (1e-14, 1e-11))
    is_kink = jumps > 0.999 * np.abs(wider)
    corners, heights = corners[is_kink], jumps[is_kink] / 2
    kinks = [
        scale(-height, add(("abs", add("t", -corner)), -abs(1 - corner)))
        for corner, height in zip(corners.tolist(), heights.tolist(), strict=True)
    ]
    return _forms_of(add(f.tree, *kinks)) if kinks else f, corners, heights


def absent() -> FDivergence:
    """Stands in for a user's f that a file does not hold, and says so when it is used."""
    return _wrap(Forms(CUSTOM, None, _absent, _absent))


def _absent(t: Array) -> Array:
    raise InputError(
        "This problem uses a user's own f, which the file does not hold. "
        "Load it with load(path, privacy=your_divergence)."
    )


def _wrap(forms: Forms) -> FDivergence:
    divergence = FDivergence.__new__(FDivergence)
    divergence._forms = forms
    return divergence


def _broadcast(function: Function, t: Array) -> Array:
    return np.zeros_like(t) + function(t)


def _checked_derivative(name: str, claimed: Any, primitive: Any) -> Function | None:
    if claimed is None:
        return None
    derivative = partial(_broadcast, Snapshot(claimed))
    t, step = np.geomspace(0.05, 20, 24), 1e-6
    try:
        given = derivative(t)
    except Exception as error:
        raise InputError(f"{name} must be a NumPy function of an array: {error}") from error
    measured = (primitive(t * (1 + step)) - primitive(t * (1 - step))) / (2 * step * t)
    wrong = ~np.isclose(given, measured, rtol=1e-4, atol=1e-5)
    if wrong.any():
        k = int(np.argmax(wrong))
        raise InputError(
            f"{name} gives {given[k]:.6g} at t = {t[k]:.4g}, where finite differences give "
            f"{measured[k]:.6g}."
        )
    return derivative
