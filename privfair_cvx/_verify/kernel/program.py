"""The program that a file states, and what it makes of a channel.

Here every sum of terms is a `Total` of which more is better. The objective is the least of the
`aims`, and each constraint says that its total is at least 0. Weights are exact fractions.
"""

from __future__ import annotations

import copy
from dataclasses import dataclass
from fractions import Fraction
from functools import reduce

import numpy as np

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.kernel.catalog import Setting, term_of
from privfair_cvx._verify.kernel.checks import STEPS_PER_CALL, Array, require, shaped
from privfair_cvx._verify.kernel.entropies import as_written
from privfair_cvx._verify.kernel.intervals import Interval, exact, hull, minimum
from privfair_cvx._verify.kernel.own_f.divergences import Function
from privfair_cvx._verify.kernel.source import Source
from privfair_cvx._verify.kernel.terms import Cap, Linear

Weights = dict[int, Fraction]

_ROW_TOLERANCE = 1e-12  # A saved channel's rows were normalised once already.
_FLOOR_TOLERANCE = 1e-15


def as_program(record: saved.Problem | saved.Program) -> saved.Program:
    """A `Problem` in terms: the utility, the leakage, the unfairness, and then any caps."""
    if isinstance(record, saved.Program):
        return record
    for weight, budget in (
        (record.beta, record.max_leakage),
        (record.alpha, record.max_unfairness),
    ):
        require(weight is None or budget is None, "a term has both a weight and a budget")
    require(record.joint.ndim == 3, "it is not a table of S, Z and Y")
    require(record.joint.any(axis=(1, 2)).sum() >= 2, "the label has only one class")
    f, given = saved.Divergence(record.privacy, record.formula), record.fairness == "equalized_odds"
    limited = {
        "max_leakage": saved.Term("information", {"of": "Y", "divergence": f}),
        "max_unfairness": saved.Term("information", {"of": "Z", "given": "S" if given else None}),
        "max_total_variation": saved.Term("total_variation", {"of": "Z"}),
        "ldp_epsilon": saved.Term("ldp", {}),
    }
    terms, constraints = [saved.Term("information", {"of": "S"})], []
    for name, term in limited.items():
        limit = getattr(record, name)
        if limit is not None:
            constraints.append(saved.Constraint(saved.Sum([(len(terms), 1.0)]), "<=", limit, name))
        if limit is not None or term.kind == "information":
            terms.append(term)
    values = record.classes, record.groups, record.symbols
    return saved.Program(
        joint=record.joint,
        axes=list(map(saved.Axis, "SZY", values)),
        terms=terms,
        aim="maximize",
        objective=saved.Sum([(0, 1.0), (1, -(record.beta or 0)), (2, -(record.alpha or 0))]),
        subject_to=constraints,
        n_codes=record.n_codes,
        floor=record.floor,
    )


@dataclass(frozen=True)
class Total:
    """constant + Σ_j weights[j] × term j. For `term <= limit`, that is the limit less the term.

    A constant that holds an entropy of the source is rounded up, by at most `doubt`.
    """

    weights: Weights
    constant: Fraction
    doubt: Fraction = Fraction(0)
    name: str = ""

    @property
    def alone(self) -> int | None:
        """Its term, if it has only one and less of that is better."""
        only = list(self.weights.items())
        return only[0][0] if len(only) == 1 and only[0][1] < 0 else None

    def at(self, values: list[Interval]) -> Interval:
        constant = hull(exact(self.constant - self.doubt), exact(self.constant))
        return sum((exact(weight) * values[j] for j, weight in self.weights.items()), constant)


class Program:
    """`sign` is −1 if the file minimises. There is one aim for each worst case, or else one."""

    def __init__(self, record: saved.Program, source: Source, own_f: Function | None) -> None:
        self.record, self.source, self.p, self.work = record, source, source.p, source.work
        self.floor, self.n_codes = record.floor, record.n_codes
        require(self.floor * (self.n_codes or 2) <= 1, "no row can reach the floor and sum to 1")
        size = len(record.terms) * (1 + len(record.worst))
        size += sum(1 + len(c.sum.parts) for c in record.subject_to) + len(record.worst)
        self.work.plan("the program", steps=100 * STEPS_PER_CALL * size)
        self.setting = Setting(source, self.n_codes, own_f)
        self.terms = [term_of(term, self.setting) for term in record.terms]
        self.names_codes = any(term.names_codes for term in self.terms)
        self.sign = 1 if record.aim == "maximize" else -1
        cases = [[record.objective, case] for case in record.worst] or [[record.objective]]
        may_cap = not record.worst and len(record.objective.parts) == 1
        self.aims = [self._total(sums, self.sign, 0.0, "", may_cap=may_cap) for sums in cases]
        self.constraints = [self._constraint(k, c) for k, c in enumerate(record.subject_to)]
        self._set_limits()

    def _constraint(self, k: int, record: saved.Constraint) -> Total:
        sign, name = -1 if record.sense == "<=" else 1, record.name or f"constraint {k}"
        is_bare = [weight for _, weight in record.sum.parts] == [1] and not record.sum.constant
        return self._total([record.sum], sign, record.limit, name, may_cap=is_bare)

    def _total(
        self, sums: list[saved.Sum], sign: int, limit: float, name: str, *, may_cap: bool
    ) -> Total:
        """sign × (the sums − the limit)."""
        weights: Weights = {}
        constant, doubt = -sign * Fraction(limit), Fraction(0)
        for total in sums:
            own, ends = as_written(total, self.record.terms, self.source)
            weights |= {j: weights.get(j, 0) + sign * weight for j, weight in own.items()}
            constant, doubt = constant + max(sign * end for end in ends), doubt + ends[1] - ends[0]
        for j, weight in weights.items():
            term = self.terms[j]
            require(term.is_reward or weight <= 0, f"term {j} is a cost, but is rewarded")
            is_misplaced = isinstance(term, Cap) and not may_cap
            require(not is_misplaced, f"term {j} does not stand alone under a limit")
        return Total({j: weight for j, weight in weights.items() if weight}, constant, doubt, name)

    def _set_limits(self) -> None:
        self.terms = list(self.terms)
        for j, term in enumerate(self.terms):
            limits = [total.constant for total in self.constraints if total.alone == j]
            if isinstance(term, Cap) and limits:
                self.terms[j] = term.under(min(limits))

    def without_objective(self, *more: Total) -> Program:
        """With any further constraints. A feasible channel scores 0, so a bound below 0 proves
        that there is none."""
        program = copy.copy(self)
        program.aims = [Total({}, Fraction(0))]
        program.constraints = [*self.constraints, *more]
        program._set_limits()
        return program

    def forbidden(self) -> Array:
        """The pairs [y, u] whose use would break a constraint, or make the objective −∞."""
        used = {j for total in (*self.aims, *self.constraints) for j in total.weights}
        masks = [term.forbidden for j in used if isinstance(term := self.terms[j], Linear)]
        return reduce(np.logical_or, masks, np.array(False))

    def channel(self, rows: Array, n_symbols: int) -> Interval:
        """A saved channel over all the symbols or the possible ones, normalised exactly."""
        require(rows.ndim == 2, "the channel is not a table")
        n_codes = shaped(rows, n_symbols, rows.shape[1]).shape[1]
        is_normalised = abs(rows.sum(axis=1) - 1) <= _ROW_TOLERANCE
        require(is_normalised, "a row of the channel does not sum to 1")
        require(rows >= max(self.floor - _FLOOR_TOLERANCE, 0), "an entry is below the floor")
        require(n_codes <= (self.n_codes or n_codes), "the channel has too many codes")
        require(not self.names_codes or n_codes == self.n_codes, "the channel lacks a named code")
        return rows / exact(rows).sum(1)[:, None]

    def values(self, channel: Interval) -> list[Interval]:
        n_codes = channel.shape[1]
        for j, term in enumerate(self.terms):
            steps = 4 * term.outcomes.steps(term.width, term.steps) * n_codes
            height = term.outcomes.height(term.width)
            entries = height * n_codes if height > len(channel) else 0
            self.work.plan(
                f"the value of term {j}", steps=steps + 100 * STEPS_PER_CALL, entries=entries
            )
        rows = channel[self.source.possible] if len(channel) > len(self.p) else channel
        return [term.value(channel if term.covers_every_symbol else rows) for term in self.terms]

    def objective(self, values: list[Interval]) -> Interval:
        return reduce(minimum, (aim.at(values) for aim in self.aims))
