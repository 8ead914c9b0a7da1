"""The program that a file states, and what it makes of a channel.

Here the objective is maximised, and each constraint is Σ coefficient × term ≤ limit. Weights and
limits are exact fractions.
"""

from __future__ import annotations

import copy
import itertools
import math
from collections.abc import Iterator
from dataclasses import dataclass
from fractions import Fraction

from privfair_cvx._base.records import statements as saved
from privfair_cvx._verify.checks import (
    STEPS_PER_CALL,
    Array,
    Rejected,
    require,
    shaped,
)
from privfair_cvx._verify.divergences import Function
from privfair_cvx._verify.intervals import Interval, exact
from privfair_cvx._verify.source import Source
from privfair_cvx._verify.terms import term_of
from privfair_cvx._verify.terms.roles import Cap, Linear, PiecewiseLinear, Reward, Setting, Term

Weights = dict[int, Fraction]

_ROW_TOLERANCE = 1e-12  # A saved channel's rows were normalised once already.
_FLOOR_TOLERANCE = 1e-15
# A budget that a constant channel meets can be met exactly, and any other as finely as a solver
# can. Each tolerance is a share of the size of the constraint's weighted terms.
_BUDGET_TOLERANCE, _ELASTIC_TOLERANCE = 1e-12, 1e-9
_ROUNDING = 1e-13  # The share of a limit, or of a term's magnitude, that is lost to rounding.
# A term with a narrow range is judged on this many times that range, in place of its magnitude.
_RANGES = 100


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


def weighed(weights: Weights, values: list[Interval]) -> Interval:
    return sum((exact(weight) * values[j] for j, weight in weights.items()), exact(0.0))


@dataclass(frozen=True)
class Budget:
    name: str
    coefficients: Weights
    limit: Fraction

    @property
    def alone(self) -> int | None:
        """Its term, if it has only one and less of that is better."""
        only = list(self.coefficients.items())
        return only[0][0] if len(only) == 1 and only[0][1] > 0 else None


class Program:
    def __init__(self, record: saved.Program, source: Source, own_f: Function | None) -> None:
        self.source, self.p, self.work = source, source.p, source.work
        self.floor, self.n_codes = record.floor, record.n_codes
        require(self.floor * (self.n_codes or 2) <= 1, "no row can reach the floor and sum to 1")
        size = len(record.terms) + sum(1 + len(c.sum.parts) for c in record.subject_to)
        self.work.plan("the program", steps=100 * STEPS_PER_CALL * size)
        self.terms = [term_of(term, Setting(source, self.n_codes, own_f)) for term in record.terms]
        self._unlimited = list(self.terms)
        self.names_codes = any(term.names_codes for term in self.terms)
        self.sign = 1 if record.aim == "maximize" else -1
        self.weights = self._weights(
            record.objective, self.sign, may_cap=len(record.objective.parts) == 1
        )
        self.minimised_cap = next((j for j in self.weights if isinstance(self.terms[j], Cap)), None)
        self.constant = self.sign * Fraction(record.objective.constant)
        self.budgets = [self._budget(k, c) for k, c in enumerate(record.subject_to)]
        self._set_limits()

    def with_limit(self, j: int, limit: Fraction) -> Program:
        """The program with no objective, and with `term j <= limit` as its last constraint."""
        capped = copy.copy(self)
        capped.weights, capped.constant, capped.minimised_cap = {}, Fraction(0), None
        capped.budgets = [
            *self.budgets,
            Budget("the minimised term's limit", {j: Fraction(1)}, limit),
        ]
        capped.terms = list(self._unlimited)
        capped._set_limits()
        return capped

    def _set_limits(self) -> None:
        for j, term in enumerate(self.terms):
            limits = [budget.limit for budget in self.budgets if budget.alone == j]
            if isinstance(term, Cap) and limits:
                self.terms[j] = term.under(min(limits))

    def _weights(self, total: saved.Sum, better: int, *, may_cap: bool) -> Weights:
        """The weights, signed so that more is better."""
        for j, weight in total.parts:
            term = self.terms[j]
            is_rewardable = isinstance(term, Reward | Linear)
            require(is_rewardable or better * weight <= 0, f"term {j} is a cost, but is rewarded")
            require(
                not isinstance(term, Cap) or may_cap, f"term {j} does not stand alone under a limit"
            )
        return {j: better * Fraction(weight) for j, weight in total.parts if weight}

    def _budget(self, k: int, record: saved.Constraint) -> Budget:
        sign, total = 1 if record.sense == "<=" else -1, record.sum
        bare = [weight for _, weight in total.parts] == [1] and not total.constant
        better = self._weights(total, -sign, may_cap=bare and sign > 0)
        limit = sign * (Fraction(record.limit) - Fraction(total.constant))
        return Budget(record.name or f"constraint {k}", {j: -w for j, w in better.items()}, limit)

    def assignments(self, count: int) -> Iterator[Program]:
        """The programs in which the rewarded accuracy has an action fixed for each named code.

        A channel scores the same in one of them as it does here, so their best is the optimum.
        """
        rewards = [j for j, weight in self.weights.items() if weight > 0]
        found = [(j, term) for j in rewards if isinstance(term := self.terms[j], PiecewiseLinear)]
        require(self.names_codes and len(found) == 1, "it has no one accuracy on named codes")
        (j, accuracy), n_codes = found[0], self.n_codes or 0
        choices = [range(scores.shape[1]) for scores in accuracy.actions]
        require(
            math.prod(map(len, choices)) ** n_codes == count,
            "there is not one proof for each assignment",
        )
        self.work.plan(
            f"{count:,} assignments", steps=100 * STEPS_PER_CALL * count * len(self.terms)
        )
        for actions in itertools.product(itertools.product(*choices), repeat=n_codes):
            taken = zip(accuracy.actions, zip(*actions, strict=True), strict=True)
            scores = sum((table[:, list(picks)] for table, picks in taken), exact(0.0))
            assigned = copy.copy(self)
            assigned.terms = list(self.terms)
            assigned.terms[j] = Linear(self.source.outcomes(None), scores)
            yield assigned

    def channel(self, rows: Array) -> Interval:
        """A saved channel over all the symbols or the possible ones, normalised exactly."""
        n_codes = rows.shape[1]
        require(
            abs(rows.sum(axis=1) - 1) <= _ROW_TOLERANCE, "a row of the channel does not sum to 1"
        )
        require(rows >= max(self.floor - _FLOOR_TOLERANCE, 0), "an entry is below the floor")
        require(n_codes <= (self.n_codes or n_codes), "the channel has too many codes")
        require(not self.names_codes or n_codes == self.n_codes, "the channel lacks a named code")
        return rows / exact(rows).sum(1)[:, None]

    def values(self, channel: Interval) -> list[Interval]:
        n_codes = channel.shape[1]
        for j, term in enumerate(self.terms):
            steps = 4 * self.steps_per_column(term) * n_codes + 100 * STEPS_PER_CALL
            height = max(term.width, term.outcomes.padded_size)
            entries = 0 if term.outcomes.is_data and height <= len(channel) else height * n_codes
            self.work.plan(f"the value of term {j}", steps=steps, entries=entries)
        rows = channel[self.source.possible] if len(channel) > len(self.p) else channel
        return [term.value(channel if term.covers_every_symbol else rows) for term in self.terms]

    def steps_per_column(self, term: Term) -> float:
        is_table = not term.outcomes.is_data or term.width != len(term.outcomes)
        products = is_table * max(term.width, len(term.outcomes)) * len(self.p) / 10
        return term.steps * max(term.width, term.outcomes.padded_size) + 4 * len(self.p) + products

    def objective(self, values: list[Interval]) -> Interval:
        return exact(self.constant) + weighed(self.weights, values)

    def require_feasible(self, values: list[Interval]) -> None:
        for budget in self.budgets:
            spent = weighed(budget.coefficients, values)
            if not (spent - exact(budget.limit)).high <= self._tolerance(budget):
                raise Rejected(
                    f"{budget.name} is {float(budget.limit)}, and it spends {float(spent.high)}"
                )

    def _tolerance(self, budget: Budget) -> float:
        parts = [(self.terms[j], weight) for j, weight in budget.coefficients.items()]
        is_firm = all(weight > 0 and not term.names_codes for term, weight in parts)
        is_firm = is_firm and sum(float(w) * term.least().low for term, w in parts) <= budget.limit
        share = _BUDGET_TOLERANCE if is_firm else _ELASTIC_TOLERANCE
        total = _ROUNDING * abs(float(budget.limit))
        for term, weight in parts:
            least, greatest = float(term.least().low), float(term.greatest().high)
            largest = max(abs(least), abs(greatest))
            # A gain, a distortion or a user's own function is in the user's units.
            is_offset = least > 0 or term.least().high < 0
            has_units = isinstance(term, Linear | PiecewiseLinear) or is_offset
            magnitude = largest if has_units and largest < math.inf else 1.0
            size = min(magnitude, _RANGES * (greatest - least))
            total += abs(float(weight)) * (share * size + _ROUNDING * magnitude)
        return total


def saved_channel(program: Program, rows: Array) -> Interval:
    """A channel with a row for each of the source's symbols."""
    require(rows.ndim == 2, "the channel is not a table")
    return program.channel(shaped(rows, len(program.source.possible), rows.shape[1]))
