"""The statement of a program, validated. `Program` adds the ways to solve it."""

from __future__ import annotations

import math
from collections import Counter
from collections.abc import Iterable, Mapping
from dataclasses import KW_ONLY, dataclass, replace
from functools import cached_property
from typing import Any, ClassVar

from privfair_cvx._base.checks import ROUNDING, as_count, as_number
from privfair_cvx._base.errors import InputError
from privfair_cvx._base.records.statements import MAX_COEFFICIENT, MAX_WEIGHT
from privfair_cvx._model.language.text import read_constraint, read_objective, split_name
from privfair_cvx._model.sources.source import Source
from privfair_cvx._model.terms.algebra import (
    CAP,
    COST,
    REWARD,
    Combines,
    Constraint,
    Sum,
    Term,
    as_real,
    as_sum,
    label,
    measure_of,
    refuse_cvxpy,
)
from privfair_cvx._model.terms.roles import Linear, Measure
from privfair_cvx._model.terms.shannon import CodeEntropy, Shannon, expanded, expansion
from privfair_cvx._model.terms.worst_case import cases, split


class Stated:
    """A `Program`, or a `Problem`, which stands for one."""

    source: Source
    n_codes: int | None
    floor: float

    @property
    def program(self) -> Statement:
        raise NotImplementedError


@dataclass(frozen=True, eq=False, repr=False)
class Statement(Stated):
    source: Source
    _: KW_ONLY
    maximize: Any = None
    minimize: Any = None
    subject_to: Any = ()
    n_codes: int | None = None
    floor: float = 0.0
    # What a preset calls a term's value and its weight, for tables and advice.
    _names: ClassVar[tuple[tuple[Term, tuple[str, str]], ...]] = ()

    def __post_init__(self) -> None:
        if not isinstance(self.source, Source):
            raise InputError(
                f"source must be a Source, not {type(self.source).__name__}. "
                "Wrap a table as Source(joint)."
            )
        if (self.maximize is None) == (self.minimize is None):
            raise InputError("Give one of maximize and minimize, as in maximize=information('S').")
        aim = "maximize" if self.minimize is None else "minimize"
        objective = as_objective(aim, getattr(self, aim))
        object.__setattr__(self, aim, on_source(objective, self.source))
        constraints = as_constraints(self.subject_to)
        sums = [self._gain, *self._worst, *(constraint.term._sum() for constraint in constraints)]
        fixed = [count for total in sums for t, _ in total.parts if (count := t._fixed_codes())]
        if self.n_codes is not None or fixed:
            n_codes = fixed[0] if self.n_codes is None else self.n_codes
            object.__setattr__(self, "n_codes", as_count("n_codes", n_codes))
        object.__setattr__(self, "subject_to", tuple(map(self._settled, constraints)))
        alone = len(self._gain.parts) == 1 and not self._worst
        for term, weight in (part for total in (self._gain, *self._worst) for part in total.parts):
            _check_weight(term, weight, MAX_WEIGHT)
            _check_role(term, weight, f"in {aim}=", alone=alone)
        for constraint in self.subject_to:
            _check_constraint(constraint)

        object.__setattr__(self, "floor", as_number("floor", self.floor))
        codes = self.n_codes or 2
        if self.floor * codes > 1:
            raise InputError(
                f"floor × codes = {self.floor:g} × {codes} is above 1, so no row can sum to 1. "
                "Lower floor or n_codes."
            )
        for term, measure in zip(self._terms, self._measures, strict=True):
            if self.floor and isinstance(measure, Linear) and measure.forbidden is not None:
                raise InputError(
                    f"{label(term)} forbids a pair, and floor={self.floor:g} makes every pair "
                    "possible. Drop the floor, or give that pair a finite distortion."
                )
        for constraint in self.subject_to:
            self._check_cap(constraint)

    def _check_cap(self, constraint: Constraint) -> None:
        """A cap has no proof of infeasibility, so a limit that no code can meet is refused."""
        for term, _ in constraint.term._sum().parts:
            if CAP in term._roles:
                least = self._measures[self._terms.index(term)].extremes()[0]
                if constraint.limit < least and not math.isclose(
                    constraint.limit, least, rel_tol=1e-12
                ):
                    lowest = f"below {least:.6g}" if least else "negative"
                    raise InputError(
                        f"{label(term)} is never {lowest}, so {label(constraint)} cannot hold."
                    )

    def _settled(self, constraint: Constraint) -> Constraint:
        """The constraint on this source. A limit within rounding of zero becomes zero, since only
        an exact zero is imposed code by code."""
        constraint = _with_bare_cap(constraint)
        term = on_source(constraint.term, self.source)
        total, constraint = term._sum(), replace(constraint, term=term)
        room, weights = constraint.limit - total.constant, {t: w for t, w in total.parts if w}
        if not weights or not (room or total.written):
            return constraint
        allowed = ROUNDING * abs(total.constant)
        if abs(room) < allowed + ROUNDING * min(map(abs, weights.values())):
            sizes = [abs(w) * _size(t, self.source, self.n_codes) for t, w in weights.items()]
            allowed += ROUNDING * min(sizes)
        if not abs(room) < allowed:
            return constraint
        if total.written is None:
            return replace(constraint, limit=total.constant + 0.0)
        # The constant is an entropy, which no number equals. So it is taken off by name.
        fixed = [part for part in expansion(total.written, self.source).fixed.parts if part[1]]
        if len({weight > 0 for weight in weights.values()}) > 1:
            return constraint
        bare = Sum(total.written.parts) - Sum(tuple(fixed)) if fixed else Sum(total.written.parts)
        return replace(constraint, term=on_source(bare, self.source), limit=0.0)

    @property
    def program(self) -> Statement:
        """The program itself, so that `result.problem.program` is one for a `Problem` too."""
        return self

    @property
    def _sign(self) -> float:
        """What the objective is multiplied by to give something to maximise."""
        return 1.0 if self.minimize is None else -1.0

    @cached_property
    def _objective(self) -> tuple[Sum, tuple[Sum, ...]]:
        """The objective's plain part, and the cases of its minima and maxima, if it has any."""
        plain, worst = split((self.maximize if self.minimize is None else self.minimize)._sum())
        found = cases(worst, int(self._sign)) if worst.parts else []
        plain, *found = (on_source(total, self.source)._sum() for total in (plain, *found))
        return plain, tuple(found)

    @property
    def _gain(self) -> Sum:
        """What is maximised is this, plus the least of `_worst`."""
        return self._objective[0] if self.minimize is None else -self._objective[0]

    @property
    def _worst(self) -> tuple[Sum, ...]:
        return tuple(case if self.minimize is None else -case for case in self._objective[1])

    @cached_property
    def _terms(self) -> tuple[Term, ...]:
        """The distinct terms, in order of first appearance."""
        sums = [self._gain, *self._worst, *(c.term._sum() for c in self.subject_to)]
        return tuple(dict.fromkeys(term for total in sums for term, _ in total.parts))

    @cached_property
    def _measures(self) -> tuple[Measure, ...]:
        """Each term on the source. One that does not fit is refused when the program is stated."""
        return tuple(measure_of(term, self.source, self.n_codes) for term in self._terms)

    def __getstate__(self) -> dict[str, Any]:
        """The measures hold functions that do not pickle, and are built again when needed."""
        return {name: value for name, value in vars(self).items() if name != "_measures"}

    @property
    def _term_names(self) -> list[str]:
        """What tables call each term."""
        names = dict(self._names)
        return _distinct([names.get(term, [label(term)])[0] for term in self._terms])

    @property
    def _constraint_names(self) -> list[str]:
        return _distinct([label(constraint) for constraint in self.subject_to])

    def __str__(self) -> str:
        aim = f"maximize   {self.maximize}" if self._sign > 0 else f"minimize   {self.minimize}"
        named = [f"{c._name}: {c}" if c._name else c for c in self.subject_to]
        lines = [f"{'' if k else 'subject to':<11}{text}" for k, text in enumerate(named)]
        extras = [
            f"{name}={getattr(self, name)}" for name in ("n_codes", "floor") if getattr(self, name)
        ]
        return "\n".join([aim, *lines, f"on         {', '.join([repr(self.source), *extras])}"])

    __repr__ = __str__


def on_source(item: Combines, source: Source) -> Combines:
    """The same, with any entropies and mutual informations expanded for this source."""
    total = item._sum().written or item._sum()
    has_entropies = any(isinstance(term, Shannon) for term, _ in total.parts)
    return expanded(total, source) if has_entropies else item


def _with_bare_cap(constraint: Constraint) -> Constraint:
    """A limit on a multiple of a cap, as a limit on the cap itself."""
    total = constraint.term._sum()
    if len(total.parts) != 1:
        return constraint
    ((term, weight),) = total.parts
    is_limit = weight > 0 if constraint.sense == "<=" else weight < 0
    if CAP not in term._roles or not is_limit:
        return constraint
    room = constraint.limit - total.constant
    limit = 0.0 if abs(room) < ROUNDING * abs(total.constant) else room / weight + 0.0
    return replace(constraint, term=term, sense="<=", limit=as_real("A limit", limit))


def _size(term: Term, source: Source, n_codes: int | None) -> float:
    """The scale of a term's values, up to 1. A term that names the codes has no cone at zero."""
    measure = measure_of(term, source, n_codes)
    return 0.0 if measure.names_codes else min(max(map(abs, measure.extremes())), 1.0)


def _distinct(names: list[str]) -> list[str]:
    seen = [names[:k].count(name) for k, name in enumerate(names)]
    return [f"{name} #{n + 1}" if n else name for name, n in zip(names, seen, strict=True)]


def as_objective(name: str, value: object) -> Combines:
    if isinstance(value, str):
        return read_objective(value)
    return value if isinstance(value, Combines) else as_sum(value, name)


def as_constraints(given: Any) -> tuple[Constraint, ...]:
    """Constraints from one, a list, or a dict that names them. Each may be its text."""
    if isinstance(given, Mapping):
        for name in given:
            if not isinstance(name, str) or not name.strip():
                raise InputError(f"A constraint's name must be a text, not {name!r}.")
        stated = [replace(_as_constraint(item), _name=name) for name, item in given.items()]
    else:
        single = isinstance(given, str) or not hasattr(given, "__iter__")
        items = [] if given is None else [given] if single else list(given)
        require_distinct_names(split_name(item)[0] for item in items if isinstance(item, str))
        stated = [_as_constraint(item) for item in items]
    return tuple(case for constraint in stated for case in _each_case(constraint))


def _each_case(constraint: Constraint) -> list[Constraint]:
    """A limit on the worst case is the same limit on every case."""
    total = constraint.term._sum()
    if not split(total)[1].parts:
        return [constraint]
    better = 1 if constraint.sense == ">=" else -1
    return [replace(constraint, term=case) for case in cases(total, better)]


def require_distinct_names(names: Iterable[str | None]) -> None:
    for name, count in Counter(filter(None, names)).items():
        if count > 1:
            raise InputError(f"{count} constraints are named {name!r}. Give each its own name.")


def _as_constraint(item: object) -> Constraint:
    if isinstance(item, str):
        return read_constraint(item)
    refuse_cvxpy("subject_to", item)
    if not isinstance(item, Constraint):
        raise InputError(
            f"subject_to takes constraints made with <= or >=, such as "
            f"information('Z') <= 0.01, not {item!r}."
            + (" In place of == 0, write <= 0." if isinstance(item, bool) else "")
        )
    return item


def _check_constraint(constraint: Constraint) -> None:
    total = constraint.term._sum()
    alone = len(total.parts) == 1 and total.parts[0][1] == 1 and not total.constant
    for term, weight in total.parts:
        _check_weight(term, weight, MAX_COEFFICIENT)
        signed = -weight if constraint.sense == "<=" else weight
        _check_role(term, signed, f"in {label(constraint)}", alone=alone)


def _check_weight(term: Term, weight: float, most: float) -> None:
    if not abs(weight) <= most:
        raise InputError(
            f"The weight {abs(weight):g} of {label(term)} is past the limit of {most:g}. "
            "To forbid the term, constrain it to <= 0."
        )


def _check_role(term: Term, weight: float, where: str, *, alone: bool) -> None:
    """A positive weight here means that more of the term is better."""
    if CAP in term._roles and not (alone and weight < 0):
        raise InputError(
            f"{label(term)} can only stand alone under <=, as in {label(term)} <= 1, or be "
            f"minimised alone, and not as it does {where}."
        )
    if weight < 0 and term._roles == (REWARD,):
        raise InputError(
            f"{label(term)} is a reward, but {where} less of it counts as better. "
            "Maximise it, or give it a floor with >=."
        )
    if weight > 0 and isinstance(term, CodeEntropy):
        raise InputError(
            f"H(U) is a cost, but {where} more of it counts as better. Splitting a code raises "
            "H(U) and changes no information, so it has no bound unless the codes are counted. "
            "Set n_codes, and subtract convex(lambda W: -cp.sum(cp.entr(source.p_y @ W)))."
        )
    if weight > 0 and REWARD not in term._roles and COST in term._roles:
        raise InputError(
            f"{label(term)} is a cost, but {where} more of it counts as better. "
            "Minimise it, subtract it from what is maximised, or limit it with <=."
        )
