"""From any columns to a good channel within the program's limits. Nothing here proves anything.

A partition is improved by Lloyd's steps, which give each symbol to its best decoder, and then by
Hartigan's, which move one symbol or merge two codes. A soft channel is improved by a local method.

Reference: Slonim, Friedman and Tishby, "Unsupervised document classification using sequential
information maximization", SIGIR (2002).
"""

from __future__ import annotations

from contextlib import suppress

import numpy as np
from scipy.special import entr

from privfair_cvx._base.checks import Array
from privfair_cvx._base.errors import SolverError
from privfair_cvx._model.language.feasible import restore_feasibility
from privfair_cvx._model.language.instance import Instance
from privfair_cvx._model.terms.roles import Reward
from privfair_cvx._solve.column_generation.effort import Effort
from privfair_cvx._solve.incumbent import TIE, Incumbent, within_limits
from privfair_cvx._solve.local import methods
from privfair_cvx._solve.local.run import Run
from privfair_cvx._solve.sets.master import is_linear, most_columns, solve_conic

_LLOYD_STEPS, _SOFT_STEPS = 100, 30  # Either usually settles within ten.
_PENALTIES = (2.0, 1e3)  # What a missed budget is charged in turn, in units of the objective.
_WORK_PER_ENTRY, _WORK_PER_MOVE = 0.06, 600  # In the units of `Effort`.
_WORK_PER_STEP = {"newton": 60, "joint": 2_000}  # For each entry of the channel.
_EMPTY = 1e-9  # A code with less probability is a solver's noise.


def takes_partitions(instance: Instance) -> bool:
    """Whether every term of a partition is finite, and follows from its codes' rates."""
    used = [instance.measures[j] for j in {*instance.rewards, *instance.costs}]
    is_free = not any(budget.cone for budget in instance.budgets) and not instance.n_named_codes
    is_finite = bool(np.isfinite(instance.extremes[1, instance.rewards + instance.costs]).all())
    return is_free and is_finite and all(isinstance(m, Reward) and m.n_parts == 1 for m in used)


def offer_rounded(best: Incumbent, columns: Array, effort: Effort, *, softly: bool = True) -> None:
    """Offer what local methods reach from these columns, which are no more than are allowed."""
    instance = best.instance
    if takes_partitions(instance):
        partition = _Partitions(instance, effort).improved(columns)
        best.offer(within_limits(instance, partition))
    if is_linear(instance) or not softly:
        return
    if instance.entropy is not None:
        for start in [columns, partition] if takes_partitions(instance) else [columns]:
            _offer_soft(best, start, effort)
    elif not methods.refusal(name := methods.fastest(instance), instance, columns.shape[1]):
        steps = best.solve_from(columns, effort.deadline)
        effort.spend(steps * _WORK_PER_STEP[name] * columns.size, 0)


def _offer_soft(best: Incumbent, channel: Array, effort: Effort) -> None:
    """The convex-concave procedure, with H(U) under its tangent."""
    instance, last = best.instance, -np.inf
    with suppress(SolverError):  # These decoders may be unable to meet the constraints.
        for _ in range(_SOFT_STEPS if channel.shape[1] <= most_columns(instance) else 0):
            found = solve_conic(instance, channel, np.arange(channel.shape[1]), None, effort)
            is_used = (instance.p @ found.channel > _EMPTY) | bool(instance.n_named_codes)
            channel = restore_feasibility(instance, found.channel[:, is_used])
            best.offer(channel, Run(channel, status="converged", prices=found.prices))
            objective = instance.read(channel).objective
            if objective < last + effort.tolerance / 10 or effort.expired:
                return
            last = objective


class _Partitions:
    """Local search over the partitions of the symbols. A code is held as its stacked rates."""

    def __init__(self, instance: Instance, effort: Effort) -> None:
        self.instance, self.effort = instance, effort
        self._terms = sorted({*instance.rewards, *instance.costs})
        tables = [instance.measures[j].outcomes.given_k for j in self._terms]
        self._rates = np.vstack([*tables, instance.p])
        self._ends = np.cumsum([len(table) for table in tables], dtype=int)

    def improved(self, columns: Array) -> Array:
        """The partition that the search reaches from these columns' decoders, as a channel."""
        instance, channel, labels = self.instance, columns, np.empty(0, int)
        for _ in range(_LLOYD_STEPS if is_linear(instance) else 1):
            scores = instance.reward_scores(instance.decoders(channel), instance.mean_weights)
            if instance.entropy is not None:
                charge = -instance.mean_weights[instance.entropy]
                scores = scores + charge * np.log(instance.p @ channel) + np.zeros_like(channel)
            scores = scores if is_linear(instance) else channel
            before, labels = labels, np.unique(scores.argmax(axis=1), return_inverse=True)[1]
            channel = np.eye(labels.max() + 1)[labels]
            self.effort.spend(_WORK_PER_ENTRY * channel.size + _WORK_PER_MOVE, 0)
            if np.array_equal(before, labels):
                break
        for penalty in _PENALTIES if instance.budgets else [0.0]:
            while not self.effort.expired and self._move(labels, penalty):
                labels = np.unique(labels, return_inverse=True)[1]
        return np.eye(labels.max() + 1)[labels]

    def _values(self, rates: Array) -> Array:
        """Each term of the codes with these rates [k, ...], as [term, ...]."""
        instance, flat = self.instance, np.maximum(rates, 0.0).reshape(len(rates), -1)
        *parts, mass = np.split(flat, self._ends)
        values = np.zeros((len(instance.measures), flat.shape[1]))
        for j, part in zip(self._terms, parts, strict=True):
            values[j] = instance.measures[j].worth(part)
        if instance.entropy is not None:
            values[instance.entropy] = entr(mass[0])
        self.effort.spend(_WORK_PER_ENTRY * flat.size + _WORK_PER_MOVE / 4, 0)
        return values.reshape(len(values), *rates.shape[1:])

    def _merit(self, values: Array, penalty: float) -> Array:
        instance = self.instance
        merit = instance.weights @ values
        if instance.cases:
            merit += np.min([case.constant + case.weights @ values for case in instance.cases], 0)
        unit = max(instance.objective_sizes, default=1.0)
        for budget in instance.budgets:
            excess = budget.coefficients @ values - budget.limit + budget.room
            merit -= penalty * unit / budget.scale * np.maximum(excess, 0.0)
        return merit

    def _move(self, labels: Array, penalty: float) -> bool:
        """Move a symbol or a whole code to the code where that gains most. Say if any gains."""
        n_symbols, n_codes = len(labels), labels.max() + 1
        members = np.eye(n_codes, min(n_codes + 1, self.instance.codes_allowed))[labels]
        codes = self._rates @ members
        # What may move is each symbol, and then each code.
        moved = np.hstack([self._rates, codes[:, :n_codes]])
        origin, own = np.append(labels, np.arange(n_codes)), self._values(codes)
        left = own.sum(axis=1)[:, None] + self._values(codes[:, origin] - moved) - own[:, origin]
        joined = self._values(moved[:, :, None] + codes[:, None]) - own[:, None]
        after = (left[:, :, None] + joined).reshape(len(own), -1)
        merits = self._merit(after, penalty).reshape(len(origin), -1)
        merits[np.arange(len(origin)), origin] = -np.inf
        k, code = np.unravel_index(merits.argmax(), merits.shape)
        unit = max(self.instance.objective_sizes, default=1.0) * max(penalty, 1.0)
        if not merits[k, code] > self._merit(own.sum(axis=1), penalty) + TIE * unit / 100:
            return False
        labels[k if k < n_symbols else labels == origin[k]] = code
        return True
