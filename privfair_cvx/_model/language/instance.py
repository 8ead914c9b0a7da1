"""A program as the methods see it: numbers and measures, on the symbols of positive probability.

Here the objective is always maximised, and every constraint is `weighted sum <= limit`.
"""

from __future__ import annotations

import math
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import InputError
from privfair_cvx._model.language.statement import Statement
from privfair_cvx._model.sources.outcomes import orthonormal
from privfair_cvx._model.terms.algebra import Constraint, Sum, label
from privfair_cvx._model.terms.forms import Conic
from privfair_cvx._model.terms.roles import Cap, CodeEntropy, Cone, LevelledCost, Linear, Measure

# Both tolerances are shares of a budget's limit. A budget that a constant channel meets can be
# restored exactly, by mixing that channel in.
BUDGET_TOLERANCE = 1e-12
# Any other may leave no room at all, and is then met only as finely as a solver can.
ELASTIC_TOLERANCE = 1e-9
_ROUNDING = 1e-14  # The share of its magnitude that a computed term may be off by.
# A term that varies by less than a hundredth of its magnitude, as an information does on a nearly
# independent source, is judged on the scale of its range. Under a millionth, rounding takes over.
_NARROW, _NARROWEST = 1e-2, 1e-6
NEAR_MISS = 1e-6  # A channel that misses by a smaller share of a budget's scale is nearly feasible.
# A verifier's intervals are a few roundings wide, so it proves a budget met only with this much
# room. An elastic budget gets more, since mixing in a constant channel for the others wears it.
_ROOM, _ELASTIC_ROOM = 10 * _ROUNDING, 1e-11
_MOST_GIVEN_UP = 1e-7  # Room never takes a larger share of a tiny budget, whose price is high.
_TRACE = 1e-7  # A solver cannot tell a smaller probability from zero.
FEW_PARTS = 16  # Of a cost with more parts, the subproblem poses only those that come to matter.
_REVEALED = 256  # Symbols whose own codes are enough to rank those parts at the start.
_MOST_HEADROOM = 10.0  # It stands for the range of a reward that can be huge or infinite.


class Reading(NamedTuple):
    """The objective of a channel, and the value of each of the instance's terms."""

    objective: float
    values: Array


class Case(NamedTuple):
    """One of the sums whose least is a worst-case objective."""

    weights: Array
    constant: float


@dataclass(frozen=True, eq=False)
class Budget:
    """Σ coefficients × terms ≤ limit.

    Attributes:
        alone: The position of its term, if it has only one and that is a cost.
        cone: The same constraint as a condition on each code, where it is one.
        elastic: Whether mixing in a constant channel may fail to restore it.
        scale: The size of its weighted terms. A solver divides the constraint by this, so that
            multiplying it by a positive number changes nothing.
        rounding: How far its computed excess may be off.
        room: How far inside its limit a channel should stay, to be provably feasible. It is
            negative where even a constant channel is at the limit.
        tolerance: The excess that still counts as meeting it. That is a share of the limit, or of
            the terms' own units if the limit is zero, and never of a term's extreme.
    """

    name: str
    coefficients: Array
    limit: float
    alone: int | None
    cone: Cone | None
    elastic: bool
    scale: float
    rounding: float
    room: float
    tolerance: float

    def excess(self, values: Array) -> float:
        return weigh(self.coefficients, values) - self.limit


def weigh(weights: Array, values: Array) -> float:
    """The weighted sum, in which an infinite term with no weight counts nothing."""
    pairs = zip(weights.tolist(), values.tolist(), strict=True)
    return sum((weight * value for weight, value in pairs if weight), 0.0)


@dataclass(frozen=True, eq=False)
class Instance:
    """Channels here are [y, u] over the possible symbols only.

    Attributes:
        support: Which of the source's symbols are possible.
        p: Their probabilities.
        measures, weights: Each distinct term, and its weight in the objective.
        cases: The objective also holds the least of these sums, if there are any.
        phase_one: Whether the aim is only to find a feasible channel. The objective is then the
            least slack of the elastic budgets, each as a share of its scale.
        names: Where a term names the codes and they are split for the bound's sake, the name of
            each column.
        absorbs: Whether a bound may leave out the multipliers of one cost on the data.
    """

    statement: Statement
    support: Array
    p: Array
    measures: tuple[Any, ...]
    weights: Array
    constant: float
    budgets: tuple[Budget, ...]
    floor: float
    cases: tuple[Case, ...] = ()
    phase_one: bool = False
    names: Array | None = None
    absorbs: bool = True

    @classmethod
    def of(cls, statement: Statement) -> Instance:
        p_y, gain = statement.source.p_y, statement._gain
        named = zip(statement._constraint_names, statement.subject_to, strict=True)
        instance = cls(
            statement,
            support=p_y > 0,
            p=p_y[p_y > 0],
            measures=tuple(_limited(statement, j) for j in range(len(statement._terms))),
            weights=_weights(statement, gain),
            constant=gain.constant,
            budgets=tuple(_budget(statement, name, constraint) for name, constraint in named),
            floor=statement.floor,
            cases=tuple(Case(_weights(statement, c), c.constant) for c in statement._worst),
        )
        for j in instance.rewards:
            if instance.has_limited_domain(j) and instance.extremes[1, j] == np.inf:
                raise InputError(
                    f"{instance.describe(j)} is a reward, but a channel can leave the domain of "
                    "its f and so earn an infinite amount. Choose an f that is finite for t > 0."
                )
        return instance

    def in_phase_one(self) -> Instance:
        """The search for a feasible channel."""
        return replace(self, weights=0 * self.weights, constant=0.0, cases=(), phase_one=True)

    @cached_property
    def mean_weights(self) -> Array:
        """The objective's weights with all its cases counted alike, as a guide to sizes."""
        return self.weights + sum(case.weights / len(self.cases) for case in self.cases)

    @cached_property
    def avoided(self) -> Array | None:
        """The pairs [y, column] that the solvers keep at exactly zero, if there are any."""
        pairs = _avoided_pairs(self.statement)
        return pairs if pairs is None or self.names is None else pairs[:, self.names]

    @property
    def minimised_cap(self) -> int | None:
        """The objective's one term, if that is a cap."""
        weighted = np.flatnonzero(self.weights).tolist()
        return next((j for j in weighted if isinstance(self.measures[j], Cap | LevelledCost)), None)

    def with_limit(self, j: int, limit: float) -> Instance:
        """The instance with no objective, and a last budget on a cap that is tighter than any."""
        statement, measures = self.statement, list(self.measures)
        constraint = statement._terms[j] <= limit
        measures[j] = _limited(statement, j, constraint)
        budgets = (*self.budgets, _budget(statement, label(constraint), constraint))
        return replace(
            self, measures=tuple(measures), weights=0 * self.weights, constant=0.0, budgets=budgets
        )

    def describe(self, j: int) -> str:
        return label(self.statement._terms[j])

    @cached_property
    def _uses(self) -> Array:
        """[use, term]: positive where more of a term is better."""
        soft = [-budget.coefficients for budget in self.budgets if budget.cone is None]
        return np.array([self.weights, *(case.weights for case in self.cases), *soft])

    @cached_property
    def rewards(self) -> list[int]:
        """The terms that make the problem hard: convex ones of which more is better."""
        wanted = self._uses.max(axis=0) > 0
        return [j for j, m in enumerate(self.measures) if wanted[j] and not m.names_codes]

    @cached_property
    def reward_dimension(self) -> int:
        """How many numbers of a code the rewards depend on."""
        return sum(self.measures[j].outcomes.freedom for j in self.rewards)

    @cached_property
    def costs(self) -> list[int]:
        """The terms that stay exact in the convex subproblem, cones aside."""
        unwanted, used = self._uses.min(axis=0) < 0, np.abs(self._uses).max(axis=0) > 0
        found = [j for j, m in enumerate(self.measures) if (used if m.names_codes else unwanted)[j]]
        return [j for j in found if j != self.entropy]

    @cached_property
    def entropy(self) -> int | None:
        """The position of H(U), if it counts. It is concave, and so is not among the `costs`."""
        used = np.flatnonzero(self._uses.any(axis=0)).tolist()
        return next((j for j in used if isinstance(self.measures[j], CodeEntropy)), None)

    @cached_property
    def n_named_codes(self) -> int:
        """How many codes there are if a term tells them apart, and else zero."""
        named = any(measure.names_codes for measure in self.measures)
        return (self.statement.n_codes or 0) if named else 0

    @property
    def codes_allowed(self) -> int:
        """The program's own limit, or else as many codes as the floor has room for."""
        return self.statement.n_codes or int(min(1 / (self.floor + 1e-300), 1e9))

    @cached_property
    def absorbing(self) -> int | None:
        """The cost on the data itself whose multipliers a bound need not store."""
        on_data = [j for j in self.costs if self.absorbs and self.is_leakage(j)]
        return max(on_data, key=lambda j: (self.measures[j].smooth, -self.weights[j]), default=None)

    def is_leakage(self, j: int) -> bool:
        information = self.measures[j].f_information
        return information is not None and information.outcomes.is_data

    def has_limited_domain(self, j: int) -> bool:
        information = self.measures[j].f_information
        return information is not None and information.f.domain != (0.0, np.inf)

    @cached_property
    def independent(self) -> list[int]:
        """The terms whose budgets make the code independent of their variables."""
        alone = [(b.alone, b.limit) for b in self.budgets if b.alone is not None]
        return [j for j, limit in alone if self.measures[j].forces_independence(limit)]

    @property
    def forces_constant(self) -> bool:
        """Whether a budget allows only constant channels."""
        return any(self.measures[j].outcomes.is_data for j in self.independent)

    @cached_property
    def equations(self) -> Array:
        """Scores E[j, y], orthonormal under p, that the budgets of zero hold at zero."""
        variables = [self.measures[j].outcomes for j in self.independent]
        rows = [outcomes.independence for outcomes in variables if not outcomes.is_data]
        return orthonormal(np.vstack(rows), self.p) if rows else np.empty((0, len(self.p)))

    @cached_property
    def working_parts(self) -> dict[int, Array]:
        """For each cost with many parts, those that have so far come near to being its largest.
        The subproblem adds to these, and leaves the others out."""
        many = [j for j in self.costs if not self.measures[j].names_codes]
        many = [j for j in many if self.measures[j].n_parts > FEW_PARTS]
        revealing = np.eye(len(self.p), min(len(self.p), _REVEALED))
        return {
            j: np.argsort(-self.measures[j].by_code(revealing).sum(1))[:FEW_PARTS] for j in many
        }

    def gathered(self, channel: Array) -> Array:
        """The channel with the columns of each name added up."""
        return channel if self.names is None else channel @ np.eye(self.n_named_codes)[self.names]

    def value(self, j: int, channel: Array) -> float:
        measure = self.measures[j]
        return measure.value(self.gathered(channel) if measure.names_codes else channel)

    def read(self, channel: Array) -> Reading:
        values = np.array([self.value(j, channel) for j in range(len(self.measures))])
        return Reading(self.objective(values), values)

    def objective(self, values: Array) -> float:
        if self.phase_one:
            return -self.miss(values)
        worst = [case.constant + weigh(case.weights, values) for case in self.cases] or [0.0]
        total = self.constant + weigh(self.weights, values) + float(np.min(worst))
        return -np.inf if math.isnan(total) else total

    def miss(self, values: Array) -> float:
        """The largest excess of an elastic budget, as a share of its scale."""
        return max((b.excess(values) / b.scale for b in self.budgets if b.elastic), default=-np.inf)

    def broken(self, values: Array) -> list[str]:
        """The names of the budgets that these values exceed."""
        return [b.name for b in self.budgets if not b.excess(values) <= b.tolerance]

    def is_strictly_feasible(self, values: Array) -> bool:
        """Whether these values break no budget, and leave the elastic ones their room."""
        has_room = all(b.excess(values) <= -b.room for b in self.budgets if b.elastic)
        return has_room and not self.broken(values)

    def is_nearly_feasible(self, values: Array) -> bool:
        """Whether these values meet the budgets, but for a near miss of elastic ones."""
        wider = NEAR_MISS / ELASTIC_TOLERANCE
        return all(
            b.excess(values) <= b.tolerance * (wider if b.elastic else 1) for b in self.budgets
        )

    @cached_property
    def extremes(self) -> Array:
        """The least and the greatest value of each term, as [2, term]."""
        return np.reshape([measure.extremes() for measure in self.measures], (-1, 2)).T

    @cached_property
    def at_constant(self) -> Reading | None:
        """What every constant channel scores, if they all score alike and meet the budgets."""
        if self.n_named_codes:
            return None
        reading = self.read(np.ones((len(self.p), 1)))
        return None if self.broken(reading.values) else reading

    @property
    def objective_sizes(self) -> list[float]:
        """The magnitude of each of the objective's weighted terms."""
        return [size for size in self.term_sizes.tolist() if size]

    @property
    def term_sizes(self) -> Array:
        """The magnitude of each term in the objective, at its largest weight there."""
        weights = np.abs([self.weights, *(case.weights for case in self.cases)]).max(axis=0)
        pairs = zip(weights.tolist(), self.measures, strict=True)
        return np.array([weight and weight * _sizes(measure)[0] for weight, measure in pairs])

    @property
    def headroom(self) -> float:
        """How much the rewards can add to the objective, as a scale for tolerances."""
        ranges = np.diff(self.extremes, axis=0)[0][self.rewards]
        return weigh(self.mean_weights[self.rewards].clip(0), np.minimum(ranges, _MOST_HEADROOM))

    def decoders(self, channel: Array) -> list[Array]:
        """Each reward's tangents at the channel's codes. That is Lemma 1 of the slides."""
        return [self.measures[j].tangent(channel) for j in self.rewards]

    def reward_scores(self, decoders: list[Array], weights: Array) -> Array:
        """The scores [y, u] of the decoders, with a weight for each term."""
        pairs = zip(self.rewards, decoders, strict=True)
        return sum(weights[j] * self.measures[j].decoder_scores(d) for j, d in pairs)  # type: ignore[return-value]

    def gradient(self, channel: Array) -> Array:
        """g[y, u]: the objective's gradient with each row divided by p(y)."""
        total = np.zeros_like(channel)
        for weight, measure in zip(self.weights, self.measures, strict=True):
            if weight:
                total += weight * measure.gradient(channel)
        return total

    def linear_gap(self, channel: Array, gradient: Array) -> float:
        """The most that moving mass within rows could gain, to first order."""
        shortfall = gradient.max(axis=1, keepdims=True) - gradient
        return float(self.p @ (shortfall * (channel - self.floor)).sum(axis=1))

    def expand(self, channel: Array) -> Array:
        """Add a row for each impossible symbol. It gets p(u), and so tells nothing."""
        full = np.empty((len(self.support), channel.shape[1]))
        full[self.support] = channel
        full[~self.support] = np.clip(self.p @ channel, channel.min(axis=0), channel.max(axis=0))
        return full


@dataclass(eq=False)
class _Steep(Linear):
    """A linear term whose `steep` pairs would swamp a conic solver, which so avoids them. Its
    value and its bound still count them as they are."""

    steep: Any = None

    def conic(self, cp: Any, channel: Any) -> Conic:
        avoided = self.steep if self.forbidden is None else self.steep | self.forbidden
        gentle = Linear(self.outcomes, np.where(avoided, 0.0, self.scores), self.constant, avoided)
        return gentle.conic(cp, channel)


def _limited(statement: Statement, j: int, *added: Constraint) -> Measure:
    """Term j's measure. A cap that stands for a cost becomes that cost, at its tightest limit."""
    measure, term = statement._measures[j], statement._terms[j]
    limits = [c.limit for c in (*statement.subject_to, *added) if term in dict(c.term._sum().parts)]
    if isinstance(measure, Cap) and limits:
        cost = measure.under(min(limits))
        return cost if isinstance(cost, LevelledCost) else measure
    if isinstance(measure, Linear) and (steep := _steep_pairs(statement, j)) is not None:
        return _Steep(measure.outcomes, measure.scores, measure.constant, measure.forbidden, steep)
    return measure


def _budget(statement: Statement, name: str, constraint: Constraint) -> Budget:
    coefficients, limit = _inequality(statement, constraint)
    used = {int(j): statement._measures[j] for j in np.flatnonzero(coefficients)}
    only_costs = bool((coefficients >= 0).all())
    alone = next(iter(used)) if len(used) == 1 and only_costs else None
    if len(used) > 1 and only_costs and limit == 0 and any(m.cone(0) for m in used.values()):
        raise InputError(f"{name} holds only if each term is zero. Give each its own constraint.")
    cone = None if alone is None else used[alone].cone(limit)
    sizes = [_sizes_near(limit, coefficients[j], measure) for j, measure in used.items()]
    magnitude, scale, floor = np.max(sizes, axis=0).tolist() if sizes else [abs(limit) or 1.0] * 3
    rounding = _ROUNDING * magnitude

    elastic = not only_costs or any(measure.names_codes for measure in used.values())
    # H(U) is concave, so a mixture of two channels may break a limit that both meet.
    elastic |= any(isinstance(measure, CodeEntropy) for measure in used.values())
    avoided = _avoided_pairs(statement)
    if cone is None and avoided is not None and avoided.any(axis=0).all():
        elastic = True  # No constant channel is allowed.
    if not elastic:
        constant = np.ones((np.count_nonzero(statement.source.p_y), 1))
        spent = sum(coefficients[j] * measure.value(constant) for j, measure in used.items())
        elastic = bool(spent > limit + rounding)
        spare = _MOST_GIVEN_UP * (limit - spent)
        room = min(_ROOM * magnitude, spare) if limit - spent > rounding else -rounding
    if elastic:
        room = max(_ELASTIC_ROOM * scale, _ROOM * magnitude)
    share = ELASTIC_TOLERANCE if elastic else BUDGET_TOLERANCE
    tolerance = max(share * min(abs(limit) or floor, scale), 2 * rounding)
    return Budget(name, coefficients, limit, alone, cone, elastic, scale, rounding, room, tolerance)


def _inequality(statement: Statement, constraint: Constraint) -> tuple[Array, float]:
    """The constraint as coefficients · terms ≤ limit."""
    sign, total = (1 if constraint.sense == "<=" else -1), constraint.term._sum()
    return sign * _weights(statement, total), sign * (constraint.limit - total.constant)


def _weights(statement: Statement, total: Sum) -> Array:
    """The weight that a sum gives each of the program's terms."""
    return np.array([dict(total.parts).get(term, 0.0) for term in statement._terms])


def _avoided_pairs(statement: Statement) -> Array | None:
    """The pairs [y, u] that are forbidden, or that a limit leaves almost no room for."""
    masks = []
    for j, measure in enumerate(statement._measures):
        if isinstance(measure, Linear):
            masks += [measure.forbidden, _steep_pairs(statement, j)]
    found = [mask for mask in masks if mask is not None and mask.any()]
    return np.logical_or.reduce(found) if found else None


def _steep_pairs(statement: Statement, j: int) -> Array | None:
    """Where a linear term costs so much that its own limit allows only a trace of probability."""
    measure: Any = statement._measures[j]
    for constraint in () if statement.floor else statement.subject_to:
        coefficients, limit = _inequality(statement, constraint)
        if coefficients[j] > 0 and np.count_nonzero(coefficients) == 1:
            room = limit / coefficients[j] - measure.extremes()[0]
            allowed = True if measure.forbidden is None else ~measure.forbidden
            least = measure.scores.min(axis=1, keepdims=True, where=allowed, initial=np.inf)
            steep = (measure.scores - least) * measure.outcomes.p[:, None] * _TRACE > room
            if room > 0 and steep.any():
                return steep
    return None


def _sizes_near(limit: float, weight: float, measure: Measure) -> tuple[float, float, float]:
    """A weighted term's `_sizes` near a limit, and the size that stands in for a limit of zero.

    In a user's units one entry may dwarf the rest, and then says nothing of values near the limit.
    """
    magnitude, scale = (abs(weight) * size for size in _sizes(measure))
    floor = min(scale, abs(weight))
    if not _has_units(measure):
        return magnitude, scale, floor
    span = abs(limit - weight * measure.extremes()[int(weight < 0)])
    near = max(abs(limit), min(span, abs(weight))) or floor
    return min(magnitude, near), min(scale, max(near, span)), floor


def _has_units(measure: Measure) -> bool:
    """Gains, distortions and a user's own functions are in the user's units. A term that is zero
    at a constant channel is a function of probabilities alone."""
    return bool(measure.names_codes or measure.n_actions or measure.extremes()[0])


def _sizes(measure: Measure) -> tuple[float, float]:
    """A term's magnitude, which sets its rounding, and the scale on which it varies."""
    least, most = measure.extremes()
    if isinstance(measure, Linear):  # A forbidden pair makes its greatest value infinite.
        least, most = replace(measure, forbidden=None).extremes()
    largest = max(abs(least), abs(most))
    magnitude = largest if _has_units(measure) and 0 < largest < np.inf else 1.0
    return magnitude, min(max((most - least) / _NARROW, _NARROWEST * magnitude), magnitude)
