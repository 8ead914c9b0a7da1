"""Entropy and mutual information as textbooks write them, with U for the code.

On a source, each is a constant, plus informations I(K;U|C), plus a multiple of H(U). That follows
from the chain rule and from H(K|U,C) = H(K|C) − I(K;U|C).
"""

from __future__ import annotations

import math
from collections.abc import Iterable, Mapping
from fractions import Fraction
from typing import Any, NamedTuple, NoReturn

import numpy as np

from privfair_cvx._base.checks import ROUNDING, Array
from privfair_cvx._base.errors import InputError, unknown
from privfair_cvx._base.records.statements import CODE
from privfair_cvx._model.sources.outcomes import Outcomes
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms import roles
from privfair_cvx._model.terms.algebra import (
    COST,
    REWARD,
    Sum,
    Term,
    as_axes,
    measure_of,
    name_text,
)
from privfair_cvx._model.terms.catalog.information import information

Names = tuple[str, ...]


def entropy(of: Any, given: Any = None) -> Term:
    """The entropy H(K|C), in nats. As text it is `H(S|U)`.

    H(U) itself is a cost, as in the deterministic bottleneck. A sum may hold any entropies, so
    long as H(U) cancels in it or is left as a cost. `Result.value` takes any entropy.

    Args:
        of: The variable K: an axis name, `"U"` for the code, or a list of them.
        given: The variable C, likewise.

    Returns:
        A term that can be a reward or a cost.

    Examples:
        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import entropy
        >>> print(entropy("S", given="U"))
        H(S|U)
        >>> source = pf.Source([[9, 1], [1, 9]], axes=["S", "Y"])
        >>> result = pf.Program(source, minimize=entropy("S", given="U")).solve()
        >>> round(result.objective / pf.BIT, 3)
        0.469

    References:
        Cover and Thomas, Elements of Information Theory, second edition (2006), chapter 2.
    """
    return Shannon([_variable("entropy", "of", of)], _condition("entropy", given))


def mutual_information(a: Any, b: Any, given: Any = None) -> Term:
    """The mutual information I(A;B|C), in nats. As text it is `I(X;Y|U)` or `I(X,Y;U)`.

    I(K;U|C) is the same term as `information(K, given=C)`.

    Args:
        a: The variable A: an axis name, `"U"` for the code, or a list of them.
        b: The variable B, likewise.
        given: The variable C, likewise.

    Returns:
        A term that can be a reward or a cost.

    Examples:
        >>> import numpy as np
        >>> import privfair_cvx as pf
        >>> from privfair_cvx.terms import mutual_information
        >>> left = mutual_information("S", "Y", given="U")
        >>> print(left)
        I(S;Y|U)
        >>> program = pf.Program(pf.Source(np.eye(2), axes=["S", "Y"]), minimize=left)
        >>> round(program.evaluate([[1], [1]]).objective / pf.BIT, 6)  # A constant code leaves it.
        1.0

    References:
        Cover and Thomas, Elements of Information Theory, second edition (2006), chapter 2.
    """
    kind = "mutual_information"
    sides, condition = [_variable(kind, "a", a), _variable(kind, "b", b)], _condition(kind, given)
    for code, other in (sides, sides[::-1]):
        if code == (CODE,) and CODE not in (*other, *condition) and not {*other} & {*condition}:
            return WithCode(other, condition)
    return Shannon(sides, condition)


def _variable(kind: str, name: str, value: object) -> Names:
    return tuple(dict.fromkeys(as_axes(kind, name, value)))


def _condition(kind: str, given: object) -> Names:
    if isinstance(given, Mapping) and given:
        raise InputError(
            f"{kind} is given whole variables. To condition on one value, write "
            f"information(K, given={dict(given)})."
        )
    is_empty = given is None or (isinstance(given, list | tuple | Mapping) and not given)
    return () if is_empty else _variable(kind, "given", given)


def _notation(sides: Iterable[Iterable[str]], condition: Iterable[str]) -> str:
    *written, given = (",".join(map(name_text, names)) for names in (*sides, condition))
    letter, inside = "H" if len(written) == 1 else "I", ";".join(written)
    return f"{letter}({inside}|{given})" if given else f"{letter}({inside})"


class WithCode(information):
    """An `information` that prints as I(K;U|C)."""

    _kind = "information"

    def _text(self, *, brief: bool) -> str:
        has_value = any(value is not None for value in self.given.values())
        if has_value or self.of is None or self.divergence.name != "kl":
            return super()._text(brief=brief)
        return _notation([self.of, [CODE]], self.given)

    def _on(self, source: Source, n_codes: int | None) -> Any:
        _require_no_axis_for_code(source)
        return super()._on(source, n_codes)


class Shannon(Term):
    """H(A|C) or I(A;B|C). A program holds its expansion in its place.

    Attributes:
        sides, condition: A or A and B, and C. Each may include the code.
        of, given: The source's axes among them, as other terms hold theirs.
    """

    _roles = (REWARD, COST)
    _in_nats = True

    def __init__(self, sides: Iterable[Names], condition: Names) -> None:
        self.sides, self.condition = tuple(sides), condition
        self.of = tuple(dict.fromkeys(_without(sum(self.sides, ()), [CODE])))
        self.given = dict.fromkeys(_without(condition, [CODE]))

    def _arguments(self) -> dict[str, Any]:
        return {"sides": self.sides, "condition": self.condition}

    def _text(self, *, brief: bool) -> str:
        return _notation(self.sides, self.condition)

    def _on(self, source: Source, n_codes: int | None) -> NoReturn:
        raise InputError(f"{self} is a sum of several terms. Here it takes one, such as I(S;U).")


class CodeEntropy(Term):
    """The H(U) that is left over in an expansion."""

    _kind = "entropy"
    _roles = (COST,)
    _in_nats = True

    def _arguments(self) -> dict[str, Any]:
        return {}

    def _text(self, *, brief: bool) -> str:
        return _notation([[CODE]], [])

    def _on(self, source: Source, n_codes: int | None) -> roles.CodeEntropy:
        return roles.CodeEntropy(Outcomes.of(source, None), n_codes)


class Expansion(NamedTuple):
    """A sum, split into three that add up to it.

    Attributes:
        varying: The other terms and the informations, with the plain constant.
        fixed: Entropies and mutual informations of the source alone.
        code_weight: The exact weight of H(U).
    """

    varying: Sum
    fixed: Sum
    code_weight: Fraction


def expansion(total: Sum, source: Source) -> Expansion:
    varying, fixed, code_weight = Sum((), total.constant), Sum(()), Fraction(0)
    for term, weight in total.parts:
        if not isinstance(term, Shannon):
            varying += weight * term
            continue
        _require_known(term, source)
        informations, constant, has_code = _by_chain_rule(term)
        for of, given, sign in informations:
            if of := _without(of, given):
                varying += sign * weight * WithCode(_ordered(of, source), _ordered(given, source))
        fixed += weight * constant if all(constant.sides) else 0
        code_weight += has_code * Fraction(weight)
    return Expansion(varying, fixed, code_weight)


def _by_chain_rule(term: Shannon) -> tuple[list[tuple[Names, Names, int]], Shannon, bool]:
    """The informations (K, C, sign), the part without the code, and whether H(U) is left over."""
    sides, given = [_without(side, [CODE]) for side in term.sides], tuple(term.given)
    holds_code = [CODE in side for side in term.sides]
    informations: list[tuple[Names, Names, int]] = []
    has_code = all(holds_code) and CODE not in term.condition
    if has_code:  # Take out H(U|C) = H(U) − I(C;U). What is left is given U.
        informations.append((given, (), -1))
    if has_code or CODE in term.condition:
        # I(A;B|C,U) = H(A|C,U) + H(B|C,U) − H(A,B|C,U).
        informations += [(sides[0] + sides[1], given, 1)] if len(sides) == 2 else []
        informations += [(side, given, -1) for side in sides]
    elif any(holds_code):  # I(A,U;B|C) = I(A;B|C) + I(B;U|A,C).
        beside, other = sides if holds_code[0] else sides[::-1]
        informations.append((other, beside + given, 1))
    return informations, Shannon(sides, given), has_code


def expanded(total: Sum, source: Source) -> Sum:
    """The sum in terms that a solver knows. It still prints as it was written."""
    varying, fixed, code_weight = expansion(total, source)
    weights = [abs(w) for term, w in total.parts if isinstance(term, Shannon)]
    if abs(code_weight) > ROUNDING * max(weights):
        varying += float(code_weight) * CodeEntropy()
        code_weight -= Fraction(float(code_weight))
    if code_weight:  # Only rounding is left, and a proof needs the weights to agree exactly.
        total = Sum((*total.parts, (entropy(CODE), -float(code_weight))), total.constant)
    return Sum(varying.parts, varying.constant + value_of_fixed(fixed, source), total)


def value_of(total: Sum, source: Source, channel: Array) -> float:
    """Any sum, at a channel [y, u] over the possible symbols."""
    varying, fixed, code_weight = expansion(total.written or total, source)
    varying += float(code_weight) * CodeEntropy()
    n_codes = channel.shape[1]
    values = [w * measure_of(t, source, n_codes).value(channel) for t, w in varying.parts if w]
    return float(varying.constant + sum(values) + value_of_fixed(fixed, source))


def value_of_fixed(fixed: Sum, source: Source) -> float:
    def joint(*variables: Names) -> float:
        return entropy_of(source.marginal(*dict.fromkeys(sum(variables, ()))))

    values = []
    for term, weight in fixed.parts:
        assert isinstance(term, Shannon)
        a, b, c = term.sides[0], term.sides[-1], term.condition  # H(A|C) is I(A;A|C).
        value = joint(a, c) - joint(c) + (joint(b, c) - joint(a, b, c))
        values.append(weight * max(value, 0.0))
    return math.fsum(values)


def entropy_of(distribution: Array) -> float:
    p = np.ravel(distribution)
    return float(-(p[p > 0] * np.log(p[p > 0])).sum()) if len(p) > 1 else 0.0


def _without(names: Iterable[str], left_out: Iterable[str]) -> Names:
    return tuple(name for name in names if name not in left_out)


def _ordered(names: Names, source: Source) -> Names:
    """One order for each set of axes, so that equal informations are one term."""
    is_data = set(names) == set(source.sees)
    return source.sees if is_data else tuple(axis for axis in source.axes if axis in names)


def _require_no_axis_for_code(source: Source) -> None:
    if CODE in source.axes:
        raise InputError(f"{CODE} stands for the code here, so rename the source's axis {CODE}.")


def _require_known(term: Shannon, source: Source) -> None:
    _require_no_axis_for_code(source)
    if strange := _without([*term.of, *term.given], source.axes):
        raise InputError(f"{term}: {unknown('variable', strange[0], [*source.axes, CODE])}")
